"""The user's breakpoints, kept in step with the debugger's."""

from __future__ import annotations

import os
from collections.abc import Callable, Iterator, Sequence

from gpu_dap.mi.commands import quote
from gpu_dap.mi.debugger import Debugger
from gpu_dap.mi.records import Fields, Record
from gpu_dap.model.breakpoints import Breakpoint, Function, Instruction, Location, SourceLine
from gpu_dap.targets import parsing


def specifications(location: Location) -> list[str]:
    """The arguments of `-break-insert`, once for each name that the debugger may know the place by."""
    match location:
        case SourceLine(path, line):
            real = os.path.realpath(path)
            # gdb follows links by itself only while the file keeps its name.
            paths = [path] if os.path.basename(real) == os.path.basename(path) else [path, real]
            return [f"--source {quote(name)} --line {line}" for name in paths]
        case Function(name):
            return [f"--function {quote(name)}"]
        case Instruction(address):
            return [f"*{address:#x}"]
    return []


class BreakpointSet:
    def __init__(self, mi: Debugger, changed: Callable[[], None]) -> None:
        self._mi = mi
        self._changed = changed
        self._all: list[Breakpoint] = []
        self._by_number: dict[str, Breakpoint] = {}
        # Breakpoints that a typed command made or deleted, until the session has told the editor.
        self.typed: list[Fields] = []
        self.deleted: list[Breakpoint] = []

    def __iter__(self) -> Iterator[Breakpoint]:
        return iter(list(self._all))

    def numbered(self, number: str | None) -> Breakpoint | None:
        return self._by_number.get(number or "")

    def at(self, address: int) -> list[Breakpoint]:
        """The debugger names one breakpoint for a stop, however many share the address."""
        return [point for point in self._all if any(site.address == address for site in point.all_sites)]

    async def insert(self, point: Breakpoint, places: Sequence[str]) -> None:
        results = await self._mi.pipeline([f"-break-insert -f {place}" for place in places])
        made = [result.fields["bkpt"] for result in results if result.ok and "bkpt" in result.fields]
        for fields in made:
            self.adopt(point, fields)
        if not made:
            point.error = results[0].message or results[0].warnings.strip() or "The debugger made no breakpoint."

    def adopt(self, point: Breakpoint, fields: Fields) -> None:
        point.sites[fields["number"]] = parsing.sites(fields)
        self._by_number[fields["number"]] = point
        if point not in self._all:
            self._all.append(point)

    async def remove(self, point: Breakpoint) -> None:
        numbers = list(point.sites)
        self._forget(point)
        await self._mi.pipeline([f"-break-delete {number}" for number in numbers])

    async def refresh(self, point: Breakpoint) -> None:
        """The debugger doesn't announce a change that an MI command made."""
        for result in await self._mi.pipeline([f"-break-info {number}" for number in point.sites]):
            for fields in result["BreakpointTable"]["body"]:
                self.adopt(point, fields)

    def _forget(self, point: Breakpoint) -> None:
        for number in point.sites:
            self._by_number.pop(number, None)
        point.sites = {}
        if point in self._all:
            self._all.remove(point)

    def on_record(self, record: Record) -> None:
        if record.name == "breakpoint-created":
            self.typed.append(record["bkpt"])
        elif record.name == "breakpoint-deleted":
            if not (point := self.numbered(record["id"])):
                return
            self._forget(point)
            self.deleted.append(point)
        else:
            if not (point := self.numbered(record["bkpt"]["number"])):
                return
            before = point.all_sites
            self.adopt(point, record["bkpt"])
            if before == point.all_sites:
                return
        self._changed()
