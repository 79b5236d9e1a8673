"""The nodes of an expression. `str` gives a node as C text.

The user's brackets are nodes too, so the text has the tokens that were parsed, in their order. Whatever
takes a node's place must therefore bind at least as tightly, or be put in a `Group`.
"""

from __future__ import annotations

from collections.abc import Callable, Iterator
from dataclasses import dataclass, field, replace
from typing import Any

from gpu_dap.expressions.scalars import Scalar
from gpu_dap.model.lanes import Dialect

ASSIGNMENTS = frozenset(["=", "+=", "-=", "*=", "/=", "%=", "&=", "|=", "^=", "<<=", ">>="])
ARITHMETIC = frozenset("+-*/%&|^")
COMPARISONS = frozenset(["==", "!=", "<", "<=", ">", ">="])


@dataclass(frozen=True)
class Node:
    # Set by `conversions.typed`, for a number whose type is known.
    type: Scalar | None = field(default=None, compare=False, kw_only=True)

    @property
    def children(self) -> list[Node]:
        values = (value if isinstance(value, tuple) else (value,) for value in vars(self).values())
        return [child for group in values for child in group if isinstance(child, Node)]

    def with_children(self, change: Callable[[Node], Node]) -> Node:
        changed: dict[str, Any] = {
            name: change(value) if isinstance(value, Node) else tuple(map(change, value))
            for name, value in vars(self).items()
            if isinstance(value, Node | tuple)
        }
        return replace(self, **changed) if changed else self

    def rewritten(self, rule: Callable[[Node], Node | None]) -> Node:
        """Offer each node to `rule`, innermost first. None leaves it as it is."""
        node = self.with_children(lambda child: child.rewritten(rule))
        return rule(node) or node

    def walk(self) -> Iterator[Node]:
        waiting = [self]
        for node in waiting:
            waiting += node.children
            yield node


@dataclass(frozen=True)
class Leaf(Node):
    text: str

    def __str__(self) -> str:
        return self.text


class Name(Leaf):
    """A variable, function or register, perhaps with a scope or template arguments."""


@dataclass(frozen=True)
class Builtin(Leaf):
    """One of the functions that `maths` knows, as that language spells it."""

    dialect: Dialect | None


class Literal(Leaf):
    """A constant, or a question about a type such as `sizeof(int)`."""


class Lowered(Leaf):
    """Text that is already the debugger's, and that a subscript can follow."""


@dataclass(frozen=True)
class Unparsed(Leaf):
    """Text that isn't C or C++. The debugger may yet know it, in a frame of another language."""

    problem: str


@dataclass(frozen=True)
class Group(Node):
    inner: Node

    def __str__(self) -> str:
        return f"({self.inner})"


@dataclass(frozen=True)
class Braces(Node):
    items: tuple[Node, ...]

    def __str__(self) -> str:
        return f"{{{_listed(self.items)}}}"


@dataclass(frozen=True)
class Prefix(Node):
    operator: str
    operand: Node

    def __str__(self) -> str:
        operand = str(self.operand)
        would_join = operand[0] == self.operator[-1] or (self.operator.isalpha() and operand[0] != "(")
        return f"{self.operator}{' ' * would_join}{operand}"


@dataclass(frozen=True)
class Postfix(Node):
    operand: Node
    operator: str

    def __str__(self) -> str:
        return f"{self.operand}{self.operator}"


@dataclass(frozen=True)
class Binary(Node):
    """Also an assignment, a comma, and gdb's `first@count`."""

    left: Node
    operator: str
    right: Node

    def __str__(self) -> str:
        space = " " * (self.operator not in "@,")
        return f"{self.left}{space}{self.operator}{space}{self.right}"


@dataclass(frozen=True)
class Logical(Node):
    """A run of `&&` or of `||`."""

    operator: str
    terms: tuple[Node, ...]

    def __str__(self) -> str:
        return f" {self.operator} ".join(map(str, self.terms))


@dataclass(frozen=True)
class Choice(Node):
    condition: Node
    then: Node
    otherwise: Node

    def __str__(self) -> str:
        return f"{self.condition} ? {self.then} : {self.otherwise}"


@dataclass(frozen=True)
class Cast(Node):
    # With its brackets, which are braces in gdb's `{int}address`.
    target: str
    operand: Node

    def __str__(self) -> str:
        return f"{self.target}{self.operand}"


@dataclass(frozen=True)
class Conversion(Node):
    """One of C's implicit conversions, to `type`."""

    operand: Node

    def __str__(self) -> str:
        return f"({self.type})({self.operand})"


@dataclass(frozen=True)
class Member(Node):
    owner: Node
    operator: str
    name: str

    def __str__(self) -> str:
        return f"{self.owner}{self.operator}{self.name}"


@dataclass(frozen=True)
class Index(Node):
    owner: Node
    subscripts: tuple[Node, ...]

    def __str__(self) -> str:
        return f"{self.owner}[{_listed(self.subscripts)}]"


@dataclass(frozen=True)
class Call(Node):
    function: Node
    arguments: tuple[Node, ...]

    def __str__(self) -> str:
        return f"{self.function}({_listed(self.arguments)})"


def _listed(nodes: tuple[Node, ...]) -> str:
    return ", ".join(map(str, nodes))


def ungrouped(node: Node) -> Node:
    while isinstance(node, Group):
        node = node.inner
    return node


def names_in(node: Node) -> set[str]:
    return {each.text for each in node.walk() if isinstance(each, Name)}


def whole_number(node: Node) -> int | None:
    """The value of a plain decimal number."""
    node = ungrouped(node)
    is_plain = isinstance(node, Literal) and node.text.isascii() and node.text.isdecimal() and len(node.text) < 20
    return int(str(node)) if is_plain and (str(node) == "0" or str(node)[0] != "0") else None
