"""What a view of a library's type is given, and how it is registered."""

from __future__ import annotations

from collections.abc import Awaitable, Callable, Sequence
from dataclasses import dataclass
from typing import Protocol

from gpu_dap.control.snapshot import Snapshot
from gpu_dap.expressions.parser import operand
from gpu_dap.mi.records import Record
from gpu_dap.model import names
from gpu_dap.model.lanes import Place
from gpu_dap.values.tree import Elements, Source, Variable, View

# More elements than any machine holds: a size beyond it is garbage.
MAX_ELEMENTS = 1 << 40


class Reads(Protocol):
    """What a view may ask of the `Reader` that is showing it."""

    now: Snapshot
    place: Place

    async def run(self, commands: Sequence[str]) -> list[Record]: ...

    async def numbers(self, *expressions: str) -> list[int]: ...

    async def has(self, expression: str) -> bool: ...

    async def touch(self, expression: str) -> None: ...

    async def describe(self, sources: Sequence[Source]) -> list[Variable]: ...

    async def preview(self, elements: Elements) -> str: ...


@dataclass(frozen=True)
class Subject:
    """An object to show, with its type's name and template arguments."""

    reader: Reads
    source: Source
    name: str
    arguments: list[str]

    @classmethod
    def of(cls, reader: Reads, source: Source, type_name: str) -> Subject:
        name, arguments = names.template(type_name)
        return cls(reader, source, names.tidy(name), arguments)

    @property
    def whole(self) -> str:
        return operand(self.source.expression)

    def __getitem__(self, member: str) -> str:
        return f"{self.whole}.{member}"


Show = Callable[[Subject], Awaitable[View]]
VIEWS: dict[str, Show] = {}


def shows(*type_names: str) -> Callable[[Show], Show]:
    def register(show: Show) -> Show:
        VIEWS.update(dict.fromkeys(type_names, show))
        return show

    return register


def corrupt(name: str) -> View:
    return View(f"{name} <uninitialised or corrupt>")
