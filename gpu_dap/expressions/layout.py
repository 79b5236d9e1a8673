"""Turns the variables of an expression into loads from memory, for a probe. Each target knows where they are."""

from __future__ import annotations

import abc
from dataclasses import replace
from typing import Generic, TypeVar

from gpu_dap.expressions import geometry, maths
from gpu_dap.expressions.probes import NotCompilable
from gpu_dap.expressions.tree import (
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
