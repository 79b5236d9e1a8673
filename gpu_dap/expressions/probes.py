"""Lowers a tree to the few forms that a probe's code is generated from, whatever the processor.

Those are `Constant`, `Register`, `Load`, `Conversion`, `Operation`, `Invocation`, a `Binary` whose operands have one
type, and a `Choice` on a whole number. Every node has its `type`.
"""

from __future__ import annotations

import struct
from dataclasses import dataclass

from gpu_dap.expressions.builtins import size_literal
from gpu_dap.expressions.conversions import converted, typed
from gpu_dap.expressions.maths import meaning_of
from gpu_dap.expressions.scalars import INT, SIZE, Scalar, value_of_literal
from gpu_dap.expressions.tree import (
    ARITHMETIC,
    COMPARISONS,
    Binary,
    Builtin,
    Call,
    Cast,
    Choice,
    Conversion,
    Group,
    Leaf,
    Literal,
    Logical,
    Node,
    Prefix,
)
from gpu_dap.model.errors import UserError


class NotCompilable(Exception):
    """Names the part of an expression that no probe can evaluate."""


class Register(Leaf):
    """The address in one of the frame's registers."""

    def __str__(self) -> str:
        return f"(unsigned long)${self.text}"


@dataclass(frozen=True)
class Load(Node):
    address: Node
    # The same as `type`, but it counts when trees are compared.
    scalar: Scalar

    def __str__(self) -> str:
        return f"*({self.scalar}*)({self.address})"


@dataclass(frozen=True)
class Constant(Node):
    # As a register holds it: a float's own bits, or a whole number extended to 64.
    bits: int


@dataclass(frozen=True)
class Operation(Node):
    """A function of `maths` that has no formula. Its operands have one type."""

    name: str
    operands: tuple[Node, ...]


@dataclass(frozen=True)
class Invocation(Node):
    """A call of code that the target has found, with arguments that have their parameters' types."""

    callee: object
    arguments: tuple[Node, ...]


def load(address: Node, scalar: Scalar = SIZE) -> Node:
    return Load(address, scalar, type=scalar)


def offset(address: Node, distance: int) -> Node:
    return Binary(address, "+", size_literal(distance % (1 << 64)))


def frame_address(register: str, distance: int) -> Node:
    return offset(Register(register, type=SIZE), distance)


def floating_bits(value: float, width: int = 64) -> int:
    return int.from_bytes(struct.pack("<f" if width == 32 else "<d", value), "little")


def constant(value: float, scalar: Scalar) -> Node:
    if scalar.kind != "floating":
        return Constant(int(value) % (1 << 64), type=scalar)
    try:
        return Constant(floating_bits(value, scalar.bits), type=scalar)
    except OverflowError:
        raise NotCompilable(str(value)) from None


def number(node: Node) -> Node:
    try:
        return _reduced(typed(node, {}))
    except UserError:
        raise NotCompilable(str(node)) from None


def test(node: Node) -> Node:
    """A whole number that is 0 if the expression is false."""
    return _truth(number(node))


def _truth(node: Node) -> Node:
    assert node.type
    is_truth = isinstance(node, Binary) and node.operator in COMPARISONS
    return node if is_truth else Binary(node, "!=", constant(0, node.type), type=INT)


def _reduced(node: Node) -> Node:
    scalar = node.type
    if not scalar or (scalar.kind == "floating" and scalar.bits < 32):
        raise NotCompilable(str(node))
    match node:
        case Literal(text) if (value := value_of_literal(text)) is not None:
            return constant(value, scalar)
        case Register() | Constant():
            return node
        case Invocation():
            return node.with_children(_reduced)
        case Load(address):
            return load(_reduced(address), scalar)
        case Group(inner) | Cast(_, inner) | Conversion(inner) | Prefix("+", inner):
            return converted(_reduced(inner), scalar)
        case Prefix("-", inner):
            # A product keeps the sign of a zero.
            return Binary(converted(_reduced(inner), scalar), "*", constant(-1, scalar), type=scalar)
        case Prefix("~", inner) if scalar.kind != "floating":
            return Binary(converted(_reduced(inner), scalar), "^", constant(-1, scalar), type=scalar)
        case Prefix("!", inner):
            return Binary(_truth(_reduced(inner)), "==", constant(0, INT), type=INT)
        case Call(Builtin() as function, arguments):
            name, operands = meaning_of(function).name, tuple(map(_reduced, arguments))
            return operands[0] if name == "same" else Operation(name, operands, type=scalar)
        case Logical(operator, terms):
            return _logical(operator, [_truth(_reduced(term)) for term in terms])
        case Choice(condition, then, otherwise):
            return Choice(_truth(_reduced(condition)), _reduced(then), _reduced(otherwise), type=scalar)
        case Binary(left, "<<" | ">>" as operator, right) if "floating" not in (
            scalar.kind,
            right.type and right.type.kind,
        ):
            return Binary(converted(_reduced(left), scalar), operator, converted(_reduced(right), scalar), type=scalar)
        case Binary(left, operator, right) if operator in COMPARISONS or (
            operator in ARITHMETIC and (scalar.kind != "floating" or operator in "+-*/")
        ):
            return Binary(_reduced(left), operator, _reduced(right), type=scalar)
    raise NotCompilable(str(node))


def _logical(operator: str, terms: list[Node]) -> Node:
    """By halves, so that a long run gives a shallow tree."""
    if len(terms) == 1:
        return terms[0]
    first, rest = _logical(operator, terms[: len(terms) // 2]), _logical(operator, terms[len(terms) // 2 :])
    outcomes = (constant(1, INT), rest) if operator == "||" else (rest, constant(0, INT))
    return Choice(first, *outcomes, type=INT)
