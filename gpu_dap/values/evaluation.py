"""The user's expressions, and the variables of a frame."""

from __future__ import annotations

import contextlib
import itertools
import re

from gpu_dap.mi.records import DebuggerError
from gpu_dap.model import builtins, expressions
from gpu_dap.model.errors import UserError
from gpu_dap.model.expressions import operand
from gpu_dap.model.grid import Vec3
from gpu_dap.model.lanes import Lane
from gpu_dap.targets import parsing
from gpu_dap.values import types
from gpu_dap.values.reader import Glance, Reader
from gpu_dap.values.translation import translate
from gpu_dap.values.tree import Elements, Listed, Source, Variable
from gpu_dap.values.views import MAX_ELEMENTS

_results = itertools.count(1)


def _calls(expression: str) -> bool:
    return "\0" in expressions.replace_calls(
        re.sub(r"(?:\.|->|::)(?=\w)", " ", expression),
        lambda name, _: None if name in ("sizeof", "alignof") else "\0",
    )


async def evaluate_expression(reader: Reader, text: str, may_change_program: bool) -> Variable:
    if not text.strip():
        raise UserError("The expression is empty.")
    if not may_change_program and expressions.writes(text):
        raise UserError("This expression would change the program, so it is evaluated only in the console or a watch.")
    if view := await _array_view(reader, text):
        return view
    expression = await translate(reader, text)
    if expressions.writes(expression) or (may_change_program and _calls(expression)):
        expression = await _evaluate_once(reader, expression)
        reader.target.was_set(reader.place, text.partition("=")[0].strip())
    source = Source(text, expression, text)
    (variable,) = await reader.describe([source])
    if not variable.type and variable.text.startswith("<") and variable.text != "<optimized out>":
        raise UserError(variable.text[1:-1])
    return variable


async def _evaluate_once(reader: Reader, expression: str) -> str:
    """Showing a value reads it several times, so keep the result of one with side effects."""
    kept = f"$gpu_dap_{next(_results)}"
    async with reader.target.calling() if _calls(expression) else contextlib.nullcontext():
        await reader.change(f"{kept} = ({expression})")
    return kept


async def _array_view(reader: Reader, text: str) -> Variable | None:
    """`pointer,100` and `pointer[0]@100`, without reading all of it."""
    commas, ats = expressions.split(text, ","), expressions.split(text, "@")
    if len(commas) == 2 and all(commas) and "<" not in commas[0]:
        pointer, count = commas
        first = await translate(reader, f"{operand(pointer)}[0]")
    elif len(ats) == 2 and all(ats):
        pointer, count = ats[0].removesuffix("[0]") if ats[0].endswith("[0]") else f"(&{ats[0]})", ats[1]
        first = await translate(reader, ats[0])
    else:
        return None
    (length,) = await reader.numbers(await translate(reader, count))
    if not 0 < length <= MAX_ELEMENTS:
        raise UserError(f"The number of elements must be from 1 to {MAX_ELEMENTS:,}, not {length}.")
    # cuda-gdb can't always take an element's address and subscript it again.
    numbered = re.fullmatch(r"(.*)\[(\d+)\]", first)
    data, offset = (numbered[1], int(numbered[2])) if numbered and operand(first) == first else (f"(&{first})", 0)
    elements = Elements(data, pointer, (length,), offset=offset)
    summary, (element,) = await reader.preview(elements), await reader.describe([elements.element(0)])
    return Variable(
        Source(text, "", text), summary, f"{element.type} [{length}]", elements, await reader.address(first)
    )


def as_number(condition: str) -> str:
    return f"({condition})?1:0"


async def is_true(reader: Reader, condition: str) -> bool:
    expression = await translate(reader, condition)
    async with reader.target.calling() if _calls(expression) else contextlib.nullcontext():
        return bool(parsing.integer(await reader.target.value(reader.place, as_number(expression))))


async def assign(reader: Reader, source: Source, value: str) -> Variable:
    if expressions.writes(value):
        raise UserError("Give the new value alone, without an assignment.")
    await reader.change(f"{source.expression} = ({await translate(reader, value)})")
    reader.target.was_set(reader.place, source.expression)
    return (await reader.describe([source]))[0]


async def local_variables(reader: Reader) -> list[Variable]:
    """The arguments, then the locals, then what a lambda has captured."""
    listed = (await reader.run(["-stack-list-variables --simple-values"]))[0].rows()
    unavailable = await reader.target.unavailable(reader.place)
    found: dict[str, Variable] = {}
    aggregates: list[tuple[Source, str]] = []
    for fields in listed:
        name = fields["name"]
        source = Source(name, name, name)
        # The innermost of two variables with one name comes first, and is the one that the name means.
        if reader.target.is_hidden(name) or name in found:
            continue
        kind = types.short(reader.target.plain_type(fields.get("type", "")))
        found[name] = Variable(source, f"<unavailable: {unavailable.get(name)}>", kind)
        if name not in unavailable and "value" in fields:
            found[name] = await reader.complete(Glance.of(source, fields))
        elif name not in unavailable:
            aggregates.append((source, fields.get("type", "")))
    found |= {variable.source.name: variable for variable in await reader.describe_aggregates(aggregates)}
    closure = "__closure" if "__closure" in found else "this" if "this" in found and await _is_lambda(reader) else None
    if closure and closure not in unavailable:
        del found[closure]
        with contextlib.suppress(DebuggerError):
            for capture in await reader.members(Source("", f"(*{closure})")):
                name = capture.source.name.removeprefix("__")
                if name not in found:
                    (found[name],) = await reader.describe([Source(name, capture.source.expression, name)])
    arguments = {fields["name"] for fields in listed if "arg" in fields}
    return sorted(found.values(), key=lambda variable: variable.source.name not in arguments)


async def _is_lambda(reader: Reader) -> bool:
    stack = await reader.target.stack(reader.place.thread)
    function = next((frame.function for frame in stack if frame.level == reader.place.level), "")
    return bool(re.search(r"(?:lambda|\$_\d+).*operator\(\)", function))


def builtin_variables(lane: Lane) -> list[Variable]:
    """The lane's ids and the grid's sizes, under the names that its language has for them."""
    has_blocks = lane.launch.dialect.has_blocks

    def vector(name: str, values: Vec3) -> Variable:
        spellings = [f"{name}.{axis}" for axis in "xyz"] if has_blocks else [f"{name}({axis})" for axis in range(3)]
        labels = "xyz" if has_blocks else ("[0]", "[1]", "[2]")
        parts = (
            Variable(Source(label, "", spelling), str(value))
            for label, spelling, value in zip(labels, spellings, values, strict=True)
        )
        return Variable(Source(name, ""), f"({', '.join(map(str, values))})", contents=Listed(tuple(parts)))

    scalars = builtins.scalars(lane).items()
    return [
        *(vector(name, values) for name, values in builtins.vectors(lane).items()),
        *(Variable(Source(name, "", name if has_blocks else f"{name}()"), str(value)) for name, value in scalars),
    ]


async def registers(reader: Reader) -> list[Variable]:
    values = await reader.target.registers(reader.place)
    return [Variable(Source(name, f"${name}", f"${name}"), value) for name, value in values.items()]
