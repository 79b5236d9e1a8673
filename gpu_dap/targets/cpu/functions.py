"""The language's maths and bit functions, as a probe on the CPU computes them. No I/O.

Each gives what `maths.computed` does, to the last bit.
"""

from __future__ import annotations

from dataclasses import dataclass

from gpu_dap.expressions.conversions import converted, typed
from gpu_dap.expressions.maths import OF_LIBM, meaning_of
from gpu_dap.expressions.probes import Invocation, NotCompilable, constant
from gpu_dap.expressions.scalars import DOUBLE
from gpu_dap.expressions.tree import Binary, Builtin, Call, Node
from gpu_dap.model.errors import UserError
from gpu_dap.targets.cpu.copying import Callee
from gpu_dap.targets.cpu.x86 import INSTRUCTIONS


@dataclass(frozen=True)
class Linked(Builtin):
    """With the C library's function for it."""

    callee: Callee


def needs_libm(function: Builtin) -> bool:
    return meaning_of(function).name in OF_LIBM.difference(INSTRUCTIONS)


def with_invocations(node: Node) -> Node:
    try:
        return typed(node, {}).rewritten(_invocation)
    except UserError:
        raise NotCompilable(str(node)) from None


def _invocation(node: Node) -> Node | None:
    if not (isinstance(node, Call) and isinstance(function := node.function, Builtin) and node.type):
        return None
    name, doubles = meaning_of(function).name, tuple(converted(each, DOUBLE) for each in node.arguments)
    if isinstance(function, Linked):
        return converted(Invocation(function.callee, doubles, type=DOUBLE), node.type)
    if name == "rsqrt":
        root = Call(Builtin("sqrt", function.dialect), doubles, type=DOUBLE)
        return converted(Binary(constant(1, DOUBLE), "/", root, type=DOUBLE), node.type)
    return None
