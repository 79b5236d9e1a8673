"""The user's expressions, and the variables of a frame."""

from __future__ import annotations

import contextlib
import itertools
import re
from collections.abc import Awaitable, Callable
from dataclasses import replace
from functools import partial
from typing import TypeVar

from gpu_dap.expressions import lowering
from gpu_dap.expressions.parser import operand, parse
from gpu_dap.expressions.tree import Binary, Group, Index, Literal, Lowered, Name, Node, Unparsed, whole_number
from gpu_dap.mi import parsing
from gpu_dap.mi.commands import console
from gpu_dap.mi.records import DebuggerError
from gpu_dap.model import builtins
from gpu_dap.model.errors import UserError
from gpu_dap.model.grid import Vec3
from gpu_dap.model.lanes import Lane
from gpu_dap.values import types
from gpu_dap.values.reader import Call, Reader
from gpu_dap.values.translation import lower, translate
from gpu_dap.values.tree import Elements, Listed, RawValue, Source, Variable
from gpu_dap.values.views import MAX_ELEMENTS

_results = itertools.count(1)
_FORMATTED_ELEMENTS = 200
_REFUSED = re.compile(r"operator|no member|Cannot call functions|non-pointer|not a structure|may be inlined")
# The letters that Visual Studio has, and gdb's for each.
_FORMATS = {"x": "x", "X": "x", "h": "x", "o": "o", "d": "d", "b": "t", "c": "c"}

Result = TypeVar("Result")


async def evaluate_expression(reader: Reader, text: str, call: Call | None = None) -> Variable:
    """Without `call` it has no side effects: it neither assigns nor calls a function of the program."""
    return await _again_if_refused(reader, parse(text), partial(_evaluate, reader, text, call))


async def _again_if_refused(reader: Reader, node: Node, attempt: Callable[[], Awaitable[Result]]) -> Result:
    """The debugger can't apply a library's operators, and cuda-gdb finds no inherited member."""
    try:
        return await attempt()
    except UserError as error:
        if reader.is_thorough or lowering.writes(node) or not _REFUSED.search(str(error)):
            raise
    reader.is_thorough = True
    return await attempt()


async def _evaluate(reader: Reader, text: str, call: Call | None) -> Variable:
    node = parse(text)
    if not call and lowering.writes(node):
        raise UserError(
            node.problem
            if isinstance(node, Unparsed)
            else "This expression would change the program, so it is evaluated only in the console or a watch."
        )
    if formatted := await _formatted(reader, text, node, call):
        return formatted
    if view := await _array_view(reader, text, node):
        return view
    try:
        lowered = await lower(reader, node)
    except UserError:
        if part := await _slice(reader, text, node):
            return part
        raise
    expression = await reader.now.lowered(reader.place, lowered)
    if call and (lowering.writes(lowered) or lowering.calls(lowered)):
        # Showing a value reads it several times, so keep the result.
        expression, once = f"$gpu_dap_{next(_results)}", expression
        await _run(reader, lowered, f"{expression} = ({once})", call)
        if isinstance(node, Binary) and isinstance(node.left, Name):
            reader.now.variables.note_set(reader.place, node.left.text)
    (variable,) = await reader.describe([Source(text, expression, text)])
    if not variable.type and variable.text.startswith("<") and variable.text != "<optimized out>":
        raise UserError(variable.text[1:-1])
    return variable


async def _run(reader: Reader, node: Node, expression: str, call: Call) -> str:
    try:
        return await reader.change(expression, call if lowering.calls(node) else None)
    except DebuggerError as error:
        if isinstance(node, Unparsed) and "syntax error" in str(error):
            raise UserError(node.problem) from None
        raise


async def _formatted(reader: Reader, text: str, node: Node, call: Call | None) -> Variable | None:
    """`flags,x`. After a pointer, a variable of that name is a count."""
    if not (isinstance(node, Binary) and node.operator == "," and (letter := _FORMATS.get(str(node.right)))):
        return None
    variable = await evaluate_expression(reader, str(node.left), call)
    if variable.type.endswith(("*", "]")) and await reader.has(str(node.right)):
        return None
    source = variable.source._replace(name=text)
    elements = variable.contents
    if isinstance(elements, Elements) and not elements.open_ended and elements.strides == (1,):
        shown = f"{elements.element(0).expression}@{min(elements.shape[0], _FORMATTED_ELEMENTS)}"
    else:
        shown = source.expression
    return variable._replace(
        source=source, text=(await reader.run([console(f"output/{letter} {shown}")]))[0].check().console
    )


async def _array_view(reader: Reader, text: str, node: Node) -> Variable | None:
    """`pointer,100` and `pointer[0]@100`, without reading all of it."""
    match node:
        case Binary(pointer, ",", count) if not lowering.is_array_view(count):
            spelling, start = str(pointer), parse(f"{operand(str(pointer))}[0]")
        case Binary(Index(pointer, (Literal("0"),)) as start, "@", count):
            spelling = str(pointer)
        case Binary(start, "@", count):
            spelling = f"(&{start})"
        case _:
            return None
    if lowering.writes(node):
        raise UserError("An array is read many times over, so its expression must not change the program.")
    first = await translate(reader, start)
    (length,) = await reader.numbers(await translate(reader, count))
    if not 0 < length <= MAX_ELEMENTS:
        raise UserError(f"The number of elements must be from 1 to {MAX_ELEMENTS:,}, not {length}.")
    # cuda-gdb can't always take an element's address and subscript it again.
    match parse(first):
        case Index(owner, (subscript,)) if (offset := whole_number(subscript)) is not None:
            elements = Elements(str(owner), spelling, (length,), offset=offset)
        case _:
            elements = Elements(f"(&{first})", spelling, (length,))
    summary, (element,) = await reader.preview(elements), await reader.describe([elements.element(0)])
    return Variable(
        Source(text, "", text), summary, f"{element.type} [{length}]", elements, await reader.address(first)
    )


async def _slice(reader: Reader, text: str, node: Node) -> Variable | None:
    """`cube[1]`: a part of a view that still has several dimensions, for which the debugger has no expression."""
    indices: list[int] = []
    while isinstance(node, Index) and len(node.subscripts) == 1:
        if (index := whole_number(node.subscripts[0])) is None:
            return None
        node, indices = node.owner, [index, *indices]
    if not indices or lowering.writes(node) or lowering.calls(node):
        return None
    view = await reader.view(Source("", await translate(reader, node)))
    if not view or not isinstance(part := view.contents, Elements) or len(part.shape) < len(indices) + 2:
        return None
    part = replace(part, spelling=str(node))
    for index in indices:
        if index >= part.shape[0]:
            raise UserError(f"The subscript {index} is outside `{part.spelling}`, whose range is {list(part.shape)}.")
        part = part.row(index)
    return Variable(Source(text, "", text), await reader.preview(part), contents=part)


async def is_true(reader: Reader, condition: Node, call: Call) -> bool:
    return await _again_if_refused(reader, condition, partial(_is_true, reader, condition, call))


async def _is_true(reader: Reader, condition: Node, call: Call) -> bool:
    lowered = await lower(reader, condition)
    expression = await reader.now.lowered(reader.place, lowered)
    return bool(parsing.integer(await _run(reader, lowered, str(lowering.truth(Lowered(expression))), call)))


async def assign(reader: Reader, source: Source, value: str) -> Variable:
    node = parse(value)
    if lowering.writes(node) and not isinstance(node, Unparsed):
        raise UserError("Give the new value alone, without an assignment.")
    if source.expression.isidentifier():
        # It refuses a name by which the debugger would change something else.
        await reader.now.variables.detours(reader.place, [source.expression])
    assignment = Binary(Lowered(source.expression), "=", Group(await lower(reader, node)))
    await reader.change(await reader.now.lowered(reader.place, assignment))
    reader.now.variables.note_set(reader.place, source.expression)
    return (await reader.describe([source]))[0]


async def local_variables(reader: Reader) -> list[Variable]:
    """The arguments, then the locals, then what a lambda has captured."""
    listed = (await reader.run(["-stack-list-variables --simple-values"]))[0].rows()
    unavailable = await reader.now.variables.unavailable(reader.place)
    readable = {fields["name"] for fields in listed} - unavailable.keys()
    detours = await reader.now.variables.detours(reader.place, readable)
    found: dict[str, Variable] = {}
    aggregates: list[tuple[Source, str]] = []
    for fields in listed:
        name = fields["name"]
        source = Source(name, detours.get(name, name), name)
        # The innermost of two variables with one name comes first, and is the one that the name means.
        if reader.now.variables.is_hidden(name) or name in found:
            continue
        kind = types.short(reader.now.variables.plain_type(fields.get("type", "")))
        found[name] = Variable(source, f"<unavailable: {unavailable.get(name)}>", kind)
        if name not in unavailable and name not in detours and "value" in fields:
            found[name] = await reader.complete(RawValue.of(source, fields))
        elif name not in unavailable:
            aggregates.append((source, fields.get("type", "")))
    found |= {variable.source.name: variable for variable in await reader.describe_aggregates(aggregates)}
    closure = "__closure" if "__closure" in found else "this" if "this" in found and await _is_lambda(reader) else None
    if closure and closure not in unavailable:
        del found[closure]
        with contextlib.suppress(DebuggerError):
            whole = (await reader.now.variables.detours(reader.place, [f"*{closure}"])).get(f"*{closure}")
            for capture in await reader.members(Source("", whole or f"(*{closure})")):
                name = capture.source.name.removeprefix("__")
                if name not in found:
                    (found[name],) = await reader.describe([Source(name, capture.source.expression, name)])
    arguments = {fields["name"] for fields in listed if "arg" in fields}
    return sorted(found.values(), key=lambda variable: variable.source.name not in arguments)


async def _is_lambda(reader: Reader) -> bool:
    stack = await reader.now.stacks.stack(reader.place.thread)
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
    commands = ["-data-list-register-names", "-data-list-register-values --skip-unavailable x"]
    names, values = await reader.now.places.at(reader.place, commands)
    pairs = ((names["register-names"][int(entry["number"])], entry["value"]) for entry in values["register-values"])
    return [
        Variable(Source(name, f"${name}", f"${name}"), value)
        for name, value in pairs
        if name and not value.startswith(("{", "<"))
    ]
