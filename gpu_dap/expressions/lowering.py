"""What an expression may do, what a debugger may be left to evaluate, and the text that it is given."""

from __future__ import annotations

from collections.abc import Iterator, Set

from gpu_dap.expressions import maths
from gpu_dap.expressions.builtins import with_maths
from gpu_dap.expressions.conversions import Types, reads, typed, values_under
from gpu_dap.expressions.scalars import value_of_literal
from gpu_dap.expressions.tree import (
    ASSIGNMENTS,
    COMPARISONS,
    Binary,
    Builtin,
    Call,
    Choice,
    Group,
    Index,
    Literal,
    Logical,
    Name,
    Node,
    Postfix,
    Prefix,
    Unparsed,
    names_in,
)
from gpu_dap.model.lanes import Dialect

# They look like calls, and the debugger works them out by itself.
_OPERATORS = frozenset(["typeof", "decltype", "typeid", "static_cast", "reinterpret_cast", "const_cast"])
_TRUE, _FALSE = Literal("1"), Literal("0")


def written(node: Node) -> Iterator[Node]:
    """The operands of its assignments, increments and decrements."""
    for each in node.walk():
        match each:
            case Postfix(target) | Prefix("++" | "--", target):
                yield target
            case Binary(target, operator) if operator in ASSIGNMENTS:
                yield target


def writes(node: Node) -> bool:
    """Text that we can't parse may do anything."""
    return any(written(node)) or any(isinstance(each, Unparsed) for each in node.walk())


def calls(node: Node) -> bool:
    return any(isinstance(each, Unparsed) or (isinstance(each, Call) and _runs_code(each)) for each in node.walk())


def _runs_code(call: Call) -> bool:
    if isinstance(call.function, Builtin):
        return not maths.has_formula(call.function)
    return not isinstance(call.function, Name) or call.function.text.partition("<")[0] not in _OPERATORS


def is_array_view(node: Node) -> bool:
    """`pointer,100` or `first@100`."""
    return isinstance(node, Binary) and node.operator in (",", "@")


def delegable(node: Node, dialect: Dialect | None, lacking: Set[str] = frozenset()) -> Node | None:
    """The one rule for leaving an expression to the debugger, as a condition or in many lanes at once.

    It must change nothing, run no code, and need nothing that only we know: the meaning of a view or of a SYCL
    subscript, or a built-in that the debugger is `lacking`. Gives what `for_debugger` is then to lower.
    """
    node = with_maths(node)
    has_subscripts = dialect is Dialect.SYCL and any(isinstance(each, Index) for each in node.walk())
    needs_us = is_array_view(node) or has_subscripts or lacking & names_in(node)
    return None if needs_us or writes(node) or calls(node) else node


def values_to_type(node: Node, dialect: Dialect | None) -> list[Node]:
    """Those whose types `for_debugger` needs."""

    def matters(each: Node) -> bool:
        compares = isinstance(each, Binary) and each.operator in COMPARISONS
        is_negation = isinstance(each, Prefix) and each.operator == "-"
        return (compares and dialect is Dialect.OPENCL) or is_negation or _is_builtin(each)

    branches = [branch for each in node.walk() if isinstance(each, Choice) for branch in each.children[1:]]
    converted = (value for branch in branches for value in reads(branch))
    return list(dict.fromkeys([*values_under(node, matters), *converted]))


def _is_builtin(node: Node) -> bool:
    return isinstance(node, Call) and isinstance(node.function, Builtin)


def for_debugger(node: Node, dialect: Dialect | None, types: Types) -> str:
    """Text that means to the debugger what the expression means in the kernel."""
    if dialect is not Dialect.OPENCL:
        return str(_with_signed_zeros(_with_typed_choices(node, types), types))
    # In OpenCL C, gdb compares without C's conversions: `-1 < 3u` is true.
    return str(_without_logical_operators(_with_signed_zeros(typed(node, types), types)))


def _with_typed_choices(node: Node, types: Types) -> Node:
    """gdb gives the branch that is taken, in its own type."""

    def converted(each: Node) -> Node | None:
        differ = isinstance(each, Choice) and typed(each.then, types).type != typed(each.otherwise, types).type
        return typed(each, types) if differ or _is_builtin(each) else None

    return node.rewritten(converted)


def _with_signed_zeros(node: Node, types: Types) -> Node:
    """gdb negates by taking from 0, which never gives -0."""

    def as_product(node: Node) -> Node | None:
        match node:
            case Prefix("-", Literal(text)) if value_of_literal(text):
                return None
            case Prefix("-", operand) if (scalar := typed(operand, types).type) and scalar.kind == "floating":
                return Group(Binary(Group(operand), "*", Prefix("-", _TRUE)))
        return None

    return node.rewritten(as_product)


def truth(node: Node) -> Node:
    """An expression that is 1 or 0."""
    return Choice(Group(node), _TRUE, _FALSE)


def _without_logical_operators(node: Node) -> Node:
    """In OpenCL C, gdb also takes `0 && 1` for 1."""

    def as_choices(node: Node) -> Node | None:
        return _choices(node.operator, node.terms) if isinstance(node, Logical) else None

    return node.rewritten(as_choices)


def _choices(operator: str, terms: tuple[Node, ...]) -> Node:
    """By halves, so that a long run gives a shallow tree."""
    if len(terms) == 1:
        return Group(truth(terms[0]))
    middle = len(terms) // 2
    first, rest = (
        Group(terms[0]) if middle == 1 else _choices(operator, terms[:middle]),
        _choices(operator, terms[middle:]),
    )
    return Group(Choice(first, _TRUE, rest) if operator == "||" else Choice(first, rest, _FALSE))
