"""Turns the variables of an expression into loads from memory, for a probe. Each target knows where they are."""

from __future__ import annotations

import abc
from collections.abc import Sequence
from dataclasses import replace
from typing import Generic, NamedTuple, TypeVar

from gpu_dap.expressions import geometry, lowering, maths
from gpu_dap.expressions.builtins import with_maths
from gpu_dap.expressions.conversions import cast_to
from gpu_dap.expressions.forms import NUMBER, Form
from gpu_dap.expressions.probes import Invocation, NotCompilable
from gpu_dap.expressions.scalars import SIZE, Scalar
from gpu_dap.expressions.tree import (
    COMPARISONS,
    Binary,
    Builtin,
    Call,
    Cast,
    Choice,
    Group,
    Index,
    Literal,
    Logical,
    Member,
    Name,
    Node,
    Prefix,
    ungrouped,
)

FIRST = Literal("0")

# Something in memory, with its type.
Object = TypeVar("Object")


class Compiled(NamedTuple):
    """A breakpoint's expressions, as loads at one place in the code."""

    # None if there is none, or it can't be compiled.
    condition: Node | None = None
    # Whether that is all of the condition.
    is_exact: bool = False
    # The numbers that the log message needs, if all of them can be compiled.
    values: tuple[Node, ...] | None = None
    # The first part that can't be.
    obstacle: str = ""
    # For each expression of the message. They take the `values` in turn.
    forms: tuple[Form, ...] = ()


class Shown(NamedTuple):
    """One expression of a log message."""

    form: Form
    numbers: tuple[Node, ...]


def why_slow(obstacle: str, location: object) -> str:
    return (
        f"`{obstacle}` can't be evaluated inside the kernel, so the program halts for each work-item that needs it "
        f"at {location}, which is slow. Use numbers in variables, members and elements, or put a filter or such a "
        "test first."
    )


class Layout(abc.ABC, Generic[Object]):
    """Whatever has no place that a probe can reach raises `NotCompilable`."""

    @abc.abstractmethod
    def _built_in(self, node: Node) -> Node | None:
        """What stands for one of the language's ids and sizes."""

    @abc.abstractmethod
    async def _named(self, name: str) -> Object: ...

    @abc.abstractmethod
    async def _member(self, owner: Object, name: str) -> Object: ...

    @abc.abstractmethod
    async def _element(self, owner: Object, subscript: Node) -> Object: ...

    @abc.abstractmethod
    async def _contents(self, found: Object, may_be_pointer: bool) -> Node: ...

    @abc.abstractmethod
    def _as_number(self, found: Object) -> Scalar | None:
        """Its type, if the debugger shows it as a number."""

    def _width(self, found: Object) -> int:
        """The number of its components, if it is a vector."""
        return 0

    async def _enumerator(self, name: str) -> Node | None:
        """Its value, if the name is one."""
        return None

    async def _function(self, function: Builtin) -> Builtin:
        """With what the target needs in order to call it."""
        return function

    async def _invocation(self, call: Call) -> Node:
        """For a function of the program's."""
        raise NotCompilable(str(call))

    async def compiled(self, terms: Sequence[Node], shown: Sequence[Node]) -> Compiled:
        """Of the terms that must all hold, and the values to log."""
        done: list[Node] = []
        values, obstacle, parts = None, "", []
        try:
            # What comes first in a run of `&&` rules items out, whatever follows.
            for term in terms:
                if lowering.writes(term):
                    raise NotCompilable(str(term))
                done.append(await self._value(with_maths(term), is_truth=True))
            parts = [await self._shown(expression) for expression in shown]
            values = tuple(number for part in parts for number in part.numbers)
        except NotCompilable as part:
            obstacle = str(part)
        condition = Logical("&&", tuple(done)) if done else None
        return Compiled(condition, len(done) == len(terms), values, obstacle, tuple(part.form for part in parts))

    async def _shown(self, node: Node) -> Shown:
        """Any target has those that the debugger would print as a number, and as nothing more."""
        match ungrouped(node):
            case inner if self._built_in(inner):
                is_plain: Scalar | None = SIZE
            case Name() | Member() | Index() | Prefix("*"):
                is_plain = self._as_number(await self._object(node))
            case Binary(_, operator):
                is_plain = None if operator in COMPARISONS else SIZE
            case Cast(target):
                is_plain = cast_to(target)
            case Prefix("-" | "+" | "~") | Call(Name() | Builtin(), _) if with_maths(node) == node:
                is_plain = SIZE
            case _:
                is_plain = None
        if not is_plain or is_plain.bits == 8:
            raise NotCompilable(str(node))
        value = await self._value(with_maths(node))
        # A log message calls no function of the program's.
        if any(isinstance(each, Invocation) for each in value.walk()):
            raise NotCompilable(str(node))
        return Shown(NUMBER, (value,))

    async def _value(self, node: Node, is_truth: bool = False) -> Node:
        """Only where all that matters is whether it is true, or equal, may it be a pointer or an enumeration."""
        match node:
            case Literal():
                return node
            case _ if built_in := self._built_in(node):
                return built_in
            case Name(name) if is_truth and (enumerator := await self._enumerator(name)):
                return enumerator
            case Name() | Member() | Index() | Prefix("*"):
                return await self._contents(await self._object(node), is_truth)
            case Group(inner):
                return Group(await self._value(inner, is_truth))
            case Prefix("+" | "-" | "~" | "!" as operator, inner):
                return Prefix(operator, await self._value(inner, operator == "!"))
            case Cast(target, inner) if "bool" not in target.lower():
                return Cast(target, await self._value(inner))
            case Binary(left, operator, right):
                is_equality = operator in ("==", "!=")
                return Binary(await self._value(left, is_equality), operator, await self._value(right, is_equality))
            case Logical(_, terms):
                return replace(node, terms=tuple([await self._value(term, True) for term in terms]))
            case Call(Builtin() as function, arguments) if maths.meaning_of(function).name in maths.GEOMETRIC:
                rows = geometry.in_rows(function, [await self._components(each) for each in arguments])
                return await self._value(geometry.written_out(function, rows))
            case Call(Builtin() as function, arguments):
                return Call(await self._function(function), tuple([await self._value(each) for each in arguments]))
            case Call():
                return await self._invocation(node)
            case Choice(condition, then, otherwise):
                return Choice(await self._value(condition, True), await self._value(then), await self._value(otherwise))
        raise NotCompilable(str(node))

    async def _components(self, node: Node) -> list[Node]:
        """Expressions for those of a vector, or the number itself."""
        match ungrouped(node):
            case Member(owner, ".", name) if set(name) <= set("xyzw") and self._width(await self._object(owner)):
                return [Member(owner, ".", letter) for letter in name]
            case Name() | Member() | Index() | Prefix("*") if width := self._width(await self._object(node)):
                return [Index(node, (Literal(str(index)),)) for index in range(width)]
            case Binary(left, "+" | "-" | "*" | "/" as operator, right):
                lefts, rights = await self._components(left), await self._components(right)
                if len(lefts) == len(rights):
                    return [Group(Binary(first, operator, second)) for first, second in zip(lefts, rights, strict=True)]
        return [Group(node)]

    async def _object(self, node: Node) -> Object:
        match node:
            case Group(inner):
                return await self._object(inner)
            case Name(name):
                return await self._named(name)
            case Prefix("*", pointer):
                return await self._object(Index(pointer, (FIRST,)))
            case Member(pointer, "->", name):
                return await self._member(await self._object(Index(pointer, (FIRST,))), name)
            case Member(owner, ".", name):
                return await self._member(await self._object(owner), name)
            case Index(owner, (subscript,)):
                return await self._element(await self._object(owner), await self._value(subscript))
        raise NotCompilable(str(node))
