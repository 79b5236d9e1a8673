"""Types a tree by C's rules, given the types of the values that it reads."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Mapping
from dataclasses import replace

from gpu_dap.expressions import maths
from gpu_dap.expressions.scalars import INT, SIZE, Scalar, scalar_named, type_of_literal
from gpu_dap.expressions.tree import (
    ARITHMETIC,
    ASSIGNMENTS,
    COMPARISONS,
    Binary,
    Builtin,
    Call,
    Cast,
    Choice,
    Conversion,
    Group,
    Index,
    Literal,
    Logical,
    Lowered,
    Member,
    Name,
    Node,
    Prefix,
)

# What is known of the values that an expression reads. Those that aren't numbers are left out.
Types = Mapping[Node, Scalar]


def _is_read(node: Node) -> bool:
    """Whether only the program's debug information knows the node's type."""
    match node:
        case Name() | Lowered() | Member() | Index() | Prefix("*"):
            return True
        case Call(function):
            return not isinstance(function, Builtin)
        case Cast(target):
            return not cast_to(target)
    return False


def cast_to(target: str) -> Scalar | None:
    return scalar_named(target[1:-1])


def reads(node: Node) -> Iterator[Node]:
    if _is_read(node):
        yield node
    else:
        for child in node.children:
            yield from reads(child)


def values_under(node: Node, matters: Callable[[Node], bool]) -> list[Node]:
    """The values whose types decide what those of the expression's operations mean."""
    return list(dict.fromkeys(read for each in node.walk() if matters(each) for read in reads(each)))


def typed(node: Node, types: Types) -> Node:
    """The tree with each number's `type`, and a `Conversion` wherever C converts an operand."""
    known = node.type or (types.get(node) if types else None)
    node = node.with_children(lambda child: typed(child, types))
    match node:
        case Binary(left, operator, right) if operator in ARITHMETIC | COMPARISONS and left.type and right.type:
            common = left.type.common_with(right.type)
            result = INT if operator in COMPARISONS else common
            return Binary(converted(left, common), operator, converted(right, common), type=result)
        case Choice(condition, then, otherwise) if then.type and otherwise.type:
            common = then.type.common_with(otherwise.type)
            return Choice(condition, converted(then, common), converted(otherwise, common), type=common)
        case Call(Builtin() as function, arguments) if all(given := [each.type for each in arguments]):
            if maths.has_formula(function):
                return typed(maths.formula(function, arguments), types)
            common, result = maths.signature(function, list(filter(None, given)))
            return Call(function, tuple(converted(each, common) for each in arguments), type=result)
    return replace(node, type=known or _result(node))


def _result(node: Node) -> Scalar | None:
    match node:
        case Literal(text):
            return SIZE if text.startswith(("sizeof", "alignof")) else type_of_literal(text)
        case Group(inner) | Binary(_, ",", inner):
            return inner.type
        case Cast(target):
            return cast_to(target)
        case Prefix("sizeof"):
            return SIZE
        # In OpenCL these give a vector if they are given one.
        case Prefix("!") | Logical() if all(child.type for child in node.children):
            return INT
        case Prefix("+" | "-" | "~", operand) | Binary(operand, "<<" | ">>"):
            return operand.type and operand.type.promoted
        case Binary(left, operator) if operator in ASSIGNMENTS:
            return left.type
    return None


def converted(node: Node, to: Scalar) -> Node:
    return node if node.type == to else Conversion(node, type=to)
