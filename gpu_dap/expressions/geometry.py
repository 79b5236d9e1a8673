"""`dot`, `length` and `distance`, as arithmetic on the components of their arguments."""

from __future__ import annotations

import functools
from collections.abc import Sequence

from gpu_dap.expressions import maths
from gpu_dap.expressions.tree import Binary, Builtin, Call, Group, Node
from gpu_dap.model.errors import UserError


def in_rows(function: Builtin, vectors: Sequence[Sequence[Node]]) -> list[list[Node]]:
    """The arguments for each component. A number serves for all of them."""
    width = max(map(len, vectors), default=0)
    if not width or any(len(vector) not in (1, width) for vector in vectors):
        raise UserError(f"`{function}` takes numbers, or vectors of one length.")
    return [[vector[index % len(vector)] for vector in vectors] for index in range(width)]


def written_out(function: Builtin, rows: list[list[Node]]) -> Group | Call:
    name = maths.meaning_of(function).name
    if len(rows[0]) != (count := 1 if name == "length" else 2):
        raise UserError(f"`{function}` takes {count} argument{'s' * (count > 1)}.")
    if name != "dot":
        rows = [[Group(Binary(row[0], "-", row[1])) if row[1:] else row[0]] * 2 for row in rows]
    products: list[Node] = [Binary(left, "*", right) for left, right in rows]
    total = Group(functools.reduce(lambda left, right: Binary(left, "+", right), products))
    return total if name == "dot" else Call(Builtin("sqrt", function.dialect), (total,))
