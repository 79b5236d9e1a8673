"""The shapes that a value's children can have. They say what to read; `Reader` reads it."""

from __future__ import annotations

import math
import re
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import NamedTuple

from gpu_dap.expressions.parser import operand
from gpu_dap.mi.records import Fields
from gpu_dap.model.memory import MemoryAddress

# How many elements are shown at a time, of an array whose length is unknown.
POINTER_PAGE = 64


class Source(NamedTuple):
    """A value to read: its label, the debugger's expression, and the user's, if there is one."""

    name: str
    expression: str
    spelling: str | None = None
    # Show the members as they are, whatever the type.
    raw: bool = False

    def member(self, path: str, name: str | None = None) -> Source:
        spelling = self.spelling and f"{operand(self.spelling)}.{path}"
        return Source(name or path, f"{operand(self.expression)}.{path}", spelling)


class RawValue(NamedTuple):
    """What the debugger says of a value, before it is opened: `{...}` for a struct, `[N]` for an array."""

    source: Source
    type: str
    text: str
    # Whether the text is a pretty-printer's.
    is_printed: bool = False

    @classmethod
    def of(cls, source: Source, fields: Fields) -> RawValue:
        return cls(source, fields.get("type", ""), fields.get("value", ""), "dynamic" in fields)

    @property
    def length(self) -> int | None:
        return int(self.text[1:-1]) if not self.is_printed and re.fullmatch(r"\[\d+\]", self.text) else None

    @property
    def is_struct(self) -> bool:
        return self.is_printed or bool(re.match(r"(@0x\w+: )?(\{|<incomplete type>)", self.text))


class Variable(NamedTuple):
    source: Source
    text: str
    type: str = ""
    contents: Contents | None = None
    address: MemoryAddress | None = None


@dataclass(frozen=True)
class Members:
    """The members of a struct, or of the one that a pointer points to."""

    of: Source


@dataclass(frozen=True)
class Listed:
    entries: tuple[Source | Variable, ...]


@dataclass(frozen=True)
class Elements:
    """A window of one or more dimensions onto `data`, which the debugger can subscript."""

    data: str
    spelling: str | None
    shape: tuple[int, ...]
    strides: tuple[int, ...] = (1,)
    offset: int = 0
    extras: tuple[Source, ...] = ()
    # The label of the first element, when this is the rest of a longer list.
    first: int = 0
    # A bare pointer: the length is only how many to show at a time.
    open_ended: bool = False
    # The elements' type, if they are known to be plain numbers.
    number_type: str = ""

    @classmethod
    def window(cls, data: str, spelling: str | None, shape: list[int], whole: list[int], start: list[int]) -> Elements:
        """`shape` elements from `start`, in row-major memory of the size `whole`."""
        strides = tuple(math.prod(whole[axis + 1 :]) for axis in range(len(whole)))
        return cls(
            data,
            spelling,
            tuple(shape),
            strides,
            sum(at * step for at, step in zip(start, strides, strict=True)),
        )

    def spell(self, index: int) -> str | None:
        return self.spelling and f"{operand(self.spelling)}[{self.first + index}]"

    def element(self, index: int) -> Source:
        return self.page(range(index, index + 1))[0]

    def page(self, indices: range) -> list[Source]:
        data, spelling = operand(self.data), self.spelling and operand(self.spelling)
        offset, stride = self.offset, self.strides[0]
        labels = [f"[{self.first + index}]" for index in indices]
        return [
            Source(label, f"{data}[{offset + index * stride}]", spelling and spelling + label)
            for index, label in zip(indices, labels, strict=True)
        ]

    def row(self, index: int) -> Elements:
        return Elements(
            self.data,
            self.spell(index),
            self.shape[1:],
            self.strides[1:],
            self.offset + index * self.strides[0],
        )

    def rest(self, skipped: int) -> Elements:
        length = self.shape[0] if self.open_ended else self.shape[0] - skipped
        offset = self.offset + skipped * self.strides[0]
        return replace(self, shape=(length, *self.shape[1:]), offset=offset, first=self.first + skipped, extras=())


@dataclass(frozen=True)
class Nodes:
    """The entries of a `std::map` or `std::set`, or of an unordered one."""

    container: Source
    size: int
    has_values: bool
    is_hashed: bool = False


@dataclass(frozen=True)
class Printed:
    """What a pretty-printer gives, which has no expression: the children of the child at `path`."""

    root: Source
    path: tuple[int, ...] = ()


Contents = Members | Listed | Elements | Nodes | Printed


@dataclass(frozen=True)
class View:
    """How a type is shown in place of its members."""

    summary: str
    contents: Contents | None = None
    # The debugger's expressions for what its methods and operators give, such as `value`, `*` and `get<0>`.
    getters: Mapping[str, str] = field(default_factory=dict)
    # For one that stands for a floating-point number.
    number: float | None = None


def raw_child(source: Source) -> Source:
    return source._replace(name="[raw]", raw=True)


def braces(numbers: list[int]) -> str:
    return str(numbers[0]) if len(numbers) == 1 else "{" + ", ".join(map(str, numbers)) + "}"
