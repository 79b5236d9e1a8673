"""A breakpoint's condition and log message, as the numbers that a probe is to test and to record."""

from __future__ import annotations

import abc
from collections.abc import Sequence
from typing import NamedTuple

from gpu_dap.expressions import forms, lowering
from gpu_dap.expressions.builtins import with_maths
from gpu_dap.expressions.conversions import cast_to
from gpu_dap.expressions.forms import Form
from gpu_dap.expressions.layout import Layout, Object
from gpu_dap.expressions.probes import Invocation, NotCompilable
from gpu_dap.expressions.scalars import SIZE, Scalar
from gpu_dap.expressions.tree import (
    COMPARISONS,
    Binary,
    Builtin,
    Call,
    Cast,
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

# The debugger's summary of more is not all of them.
_MAX_ELEMENTS = 16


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


def braced(parts: Sequence[Shown], names: Sequence[str] = (), prefix: str = "") -> Shown:
    form = forms.Braced(tuple(part.form for part in parts), tuple(names), prefix)
    return Shown(form, tuple(number for part in parts for number in part.numbers))


def single(number: Node, scalar: Scalar, byte_form: Form) -> Shown:
    """A byte is shown as more than its number."""
    return Shown(forms.NUMBER, (number,)) if scalar.bits > 8 else Shown(byte_form, (Cast("(int)", number),))


class BreakpointLayout(Layout[Object]):
    @abc.abstractmethod
    async def _laid_out(self, found: Object, is_component: bool = False) -> Shown:
        """With the text that the debugger gives it. A component is a vector's."""

    async def _form_of_truth(self) -> Form:
        return forms.TRUTH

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
        match ungrouped(node):
            case inner if self._built_in(inner):
                is_plain: Scalar | None = SIZE
            case Name() | Member() | Index() | Prefix("*"):
                return await self._laid_out(await self._object(node))
            case Logical() | Prefix("!"):
                return await self._truth(node)
            case Binary(_, operator) if operator in COMPARISONS:
                return await self._truth(node)
            case Binary():
                is_plain = SIZE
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
        return Shown(forms.NUMBER, (value,))

    async def _truth(self, node: Node) -> Shown:
        return (await self._shown(Cast("(int)", Group(node))))._replace(form=await self._form_of_truth())

    async def _elements(
        self, found: Object, text: str, count: int, are_components: bool = False, prefix: str = ""
    ) -> Shown:
        if not 0 < count <= _MAX_ELEMENTS:
            raise NotCompilable(text)
        elements = [await self._element(found, Literal(str(index))) for index in range(count)]
        return braced([await self._laid_out(each, are_components) for each in elements], prefix=prefix)

    async def _struct(self, found: Object, names: Sequence[str]) -> Shown:
        return braced([await self._laid_out(await self._member(found, name)) for name in names], names)
