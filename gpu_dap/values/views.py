"""What a view of a library's type is given, and how it is registered."""

from __future__ import annotations

from collections.abc import Awaitable, Callable, Sequence
from dataclasses import dataclass, replace
from typing import Protocol

from gpu_dap.control.snapshot import Snapshot
from gpu_dap.expressions.parser import operand
from gpu_dap.mi.records import DebuggerError, Record
from gpu_dap.model import names
from gpu_dap.model.lanes import Place
from gpu_dap.model.memory import MemoryAddress
from gpu_dap.values.tree import Elements, RawValue, Source, Variable, View

# More elements than any machine holds: a size beyond it is garbage.
MAX_ELEMENTS = 1 << 40


class Reads(Protocol):
    """What a view may ask of the `Reader` that is showing it."""

    now: Snapshot
    place: Place

    async def run(self, commands: Sequence[str]) -> list[Record]: ...

    async def numbers(self, *expressions: str) -> list[int]: ...

    async def has(self, expression: str) -> bool: ...

    async def exact_type(self, expression: str) -> str: ...

    async def address(self, expression: str) -> MemoryAddress | None: ...

    async def touch(self, expression: str) -> None: ...

    async def describe(self, sources: Sequence[Source]) -> list[Variable]: ...

    async def preview(self, elements: Elements) -> str: ...

    async def raw_members(self, parent: Source) -> list[RawValue]: ...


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

    def part(self, member: RawValue) -> Subject:
        return replace(self, source=member.source)

    async def find(self, *names: str) -> list[RawValue]:
        """The members of those names, however deep they lie; with no names, all that are not structs or static."""
        found = await self._find(self.source, names)
        if names or not (start := await self.reader.address(self.whole)):
            return found
        (size,) = await self.reader.numbers(f"sizeof({self.whole})")
        places = [(each, await self.reader.address(each.source.expression)) for each in found]
        return [each for each, place in places if place and 0 <= place.offset - start.offset < size]

    async def one(self, *names: str) -> RawValue:
        if len(found := await self.find(*names)) != 1:
            raise DebuggerError("Its layout is not known.")
        return found[0]

    async def _find(self, parent: Source, names: Sequence[str]) -> list[RawValue]:
        found = []
        for member in await self.reader.raw_members(parent):
            if member.source.name.rpartition("::")[2] in names or not (names or member.is_struct):
                found.append(member)
            elif member.is_struct:
                found += await self._find(member.source, names)
        return found

    async def reachable(self, pointer: RawValue) -> str:
        """On the host, it may point to the device's memory."""
        return await self.reader.now.memory.reachable(self.reader.place, pointer.source.expression, pointer.type)

    async def numbers_in(self, members: Sequence[RawValue]) -> list[int]:
        """With the elements of those that are arrays."""
        texts: list[str] = []
        for member in members:
            whole, length = member.source.expression, member.length
            texts += [whole] if length is None else [f"{whole}[{index}]" for index in range(length)]
        return await self.reader.numbers(*texts)


Show = Callable[[Subject], Awaitable[View]]
VIEWS: dict[str, Show] = {}


def shows(*type_names: str) -> Callable[[Show], Show]:
    def register(show: Show) -> Show:
        VIEWS.update(dict.fromkeys(type_names, show))
        return show

    return register


def corrupt(name: str) -> View:
    return View(f"{name} <uninitialised or corrupt>")
