"""Applies the language's maths and bit functions to what a lane holds."""

from __future__ import annotations

import functools
import math
import re
from collections.abc import Sequence

from gpu_dap.expressions import lowering, maths
from gpu_dap.expressions.conversions import reads, typed
from gpu_dap.expressions.scalars import FLOAT, Scalar, scalar_named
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
    if any(map(lowering.writes, arguments)):
        raise UserError(f"The arguments of `{function}` must not change the program.")
    vectors = [await _components(reader, each) for each in arguments]
    width = max(map(len, vectors), default=0)
    if not width or any(len(vector) not in (1, width) for vector in vectors):
        raise UserError(f"`{function}` takes numbers, or vectors of one length.")
    rows = [[vector[index % len(vector)] for vector in vectors] for index in range(width)]
    if (name := maths.meaning_of(function).name) in maths.GEOMETRIC:
        return await _geometric(reader, function, name, rows)
    results = [await _to_numbers(reader, function, row) for row in rows]
    return results[0] if width == 1 else Group(Braces(tuple(results)))


async def _geometric(reader: Reader, function: Builtin, name: str, rows: list[list[Node]]) -> Node:
    if len(rows[0]) != (count := 1 if name == "length" else 2):
        raise UserError(f"`{function}` takes {count} argument{'s' * (count > 1)}.")
    if name != "dot":
        rows = [[Group(Binary(row[0], "-", row[1])) if row[1:] else row[0]] * 2 for row in rows]
    products: list[Node] = [Binary(left, "*", right) for left, right in rows]
    total = Group(functools.reduce(lambda left, right: Binary(left, "+", right), products))
    return total if name == "dot" else await _to_numbers(reader, Builtin("sqrt", function.dialect), [total])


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
