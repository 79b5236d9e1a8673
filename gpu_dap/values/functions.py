"""Applies the language's maths and bit functions to what a lane holds."""

from __future__ import annotations

import math
import re
import zlib
from collections.abc import Sequence

from gpu_dap.expressions import geometry, lowering, maths
from gpu_dap.expressions.conversions import reads, typed
from gpu_dap.expressions.scalars import DOUBLE, FLOAT, Scalar, scalar_named
from gpu_dap.expressions.tree import (
    Binary,
    Braces,
    Builtin,
    Call,
    Conversion,
    Group,
    Index,
    Literal,
    Lowered,
    Node,
    ungrouped,
)
from gpu_dap.mi.commands import console, evaluate
from gpu_dap.model.errors import UserError
from gpu_dap.values.reader import Reader
from gpu_dap.values.small_floats import format_of
from gpu_dap.values.tree import Elements, Source


async def applied(reader: Reader, function: Builtin, arguments: Sequence[Node]) -> Node:
    """To vectors, it is applied to each component."""
    if any(map(lowering.calls, arguments)):
        return await _to_results(reader, function, arguments)
    if any(map(lowering.writes, arguments)):
        raise UserError(f"The arguments of `{function}` must not change the program.")
    rows = geometry.in_rows(function, [await _components(reader, each) for each in arguments])
    if maths.meaning_of(function).name in maths.GEOMETRIC:
        match geometry.written_out(function, rows):
            case Call(Builtin() as root, squares):
                return await _to_numbers(reader, root, squares)
            case total:
                return total
    results = [await _to_numbers(reader, function, row) for row in rows]
    return results[0] if len(rows) == 1 else Group(Braces(tuple(results)))


async def _to_results(reader: Reader, function: Builtin, arguments: Sequence[Node]) -> Node:
    """For arguments that call functions of the program's, which only the debugger can do, and only once."""
    kinds = [kind for each in arguments if (kind := await _type(reader, each))]
    name, are_numbers = maths.meaning_of(function).name, len(kinds) == len(arguments)
    if are_numbers and name in maths.OF_LIBM and (address := await reader.now.maths_function(reader.place, name)):
        common, scalar = maths.signature(function, kinds)
        callee = Lowered(f"((double(*)({','.join(['double'] * len(kinds))})){address:#x})")
        doubles = tuple(Conversion(Conversion(each, type=common), type=DOUBLE) for each in arguments)
        return Group(Conversion(Call(callee, doubles), type=scalar))
    if not are_numbers or not maths.has_formula(function):
        raise UserError(f"`{function}` can't be applied to the result of one of your functions.")
    kept = [Lowered(f"$gpu_dap_{zlib.crc32(str(each).encode()):x}_{index}") for index, each in enumerate(arguments)]
    result: Node = Call(function, tuple(Conversion(each, type=kind) for each, kind in zip(kept, kinds, strict=True)))
    for variable, argument in reversed(list(zip(kept, arguments, strict=True))):
        result = Group(Binary(Binary(variable, "=", Group(argument)), ",", result))
    return result


async def _components(reader: Reader, node: Node) -> list[Node]:
    if isinstance(inner := ungrouped(node), Braces):
        return list(inner.items)
    if await _type(reader, node):
        return [Group(node)]
    text = await reader.now.lowered(reader.place, node)
    if vector := re.search(
        r"(?:vector_size\(|^(?:u?(?:char|short|int|long)|half|float|double))(\d+)", await reader.exact_type(text)
    ):
        return [Index(Group(node), (Literal(str(index)),)) for index in range(int(vector[1]))]
    view = await reader.view(Source("", text))
    if view and view.number is not None:
        return [maths.literal(view.number, FLOAT)]
    if view and isinstance(view.contents, Elements) and "s0" in view.getters:
        return [Lowered(each.expression) for each in view.contents.page(range(view.contents.shape[0]))]
    # The debugger has the reason, if it can't be evaluated.
    value = await reader.text(text)
    if format_of(await reader.exact_type(text)):
        return [maths.literal(_number(value), FLOAT)]
    raise UserError(f"`{node}` is not a number.")


async def _type(reader: Reader, node: Node) -> Scalar | None:
    values = list(dict.fromkeys(reads(node)))
    await reader.ask(*((console(f"ptype/rmt {value}"),) for value in values))
    kinds = [scalar_named(await reader.exact_type(str(value))) for value in values]
    return typed(node, {value: kind for value, kind in zip(values, kinds, strict=True) if kind}).type


async def _to_numbers(reader: Reader, function: Builtin, arguments: Sequence[Node]) -> Node:
    kinds = [kind for each in arguments if (kind := await _type(reader, each))]
    _, result = maths.signature(function, kinds)
    if maths.has_formula(function):
        return Call(function, tuple(arguments))
    texts = [await reader.now.lowered(reader.place, each) for each in arguments]
    answers = await reader.now.places.at(reader.place, [evaluate(text) for text in texts])
    for argument, answer in zip(arguments, answers, strict=True):
        if not answer.ok or answer["value"].startswith("<"):
            # It fails again if the debugger comes to it, which it may not: `p && sqrt(*p) > 1`.
            return Group(Conversion(Binary(argument, "+", Literal("0")), type=result))
    return maths.computed(function, [(_number(each["value"]), kind) for each, kind in zip(answers, kinds, strict=True)])


def _number(text: str) -> float:
    word = {"true": "1", "false": "0"}.get(text) or re.sub(r"^@0x\w+: ", "", text).partition(" ")[0]
    if "nan" in word:
        return math.copysign(math.nan, -1 if word[0] == "-" else 1)
    return int(word) if re.fullmatch(r"-?[1-9]\d*|0", word) else float(word)
