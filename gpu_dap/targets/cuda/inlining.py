"""The inlined calls that an instruction lies in. cuda-gdb tells them only where a lane is, and all only with -G."""

from __future__ import annotations

import functools
import os

from gpu_dap.mi.debugger import Debugger
from gpu_dap.model.lanes import Frame
from gpu_dap.model.mangling import demangled
from gpu_dap.targets.cuda.binaries import dwarf
from gpu_dap.targets.cuda.binaries.cubin import Address, Cubin, string_at
from gpu_dap.targets.cuda.binaries.line_tables import SOURCE_LINES, Lines
from gpu_dap.targets.cuda.copies import UNREADABLE, located

# A function, a file and a line.
_Position = tuple[str, str, int]


class Inlining:
    """It reads the copies of the modules that cuda-gdb keeps."""

    def __init__(self, mi: Debugger) -> None:
        self._mi = mi

    async def frames_at(self, real: Frame, address: int) -> list[Frame]:
        """Innermost first, in place of the debugger's one frame. Empty if they can't be told."""
        place = await located(self._mi, address)
        try:
            *inlined, (_, file, line) = _module(place[0]).positions(place[1]) if place else []
        except UNREADABLE:
            return []
        frames = [
            Frame(real.level, demangled(name), real.address, path, number, has_variables=False)
            for name, path, number in inlined
        ]
        is_same_file = os.path.basename(file) == os.path.basename(real.file or "")
        return [*frames, Frame(real.level, real.function, real.address, real.file if is_same_file else file, line)]


class _Module:
    def __init__(self, cubin: Cubin) -> None:
        self._cubin = cubin
        self._lines = Lines.of_units(self._cubin, SOURCE_LINES).values()

    @functools.cached_property
    def _units(self) -> list[dwarf.Information]:
        return [dwarf.Information(self._cubin, span) for span in dwarf.unit_spans(self._cubin.section(dwarf.INFO))]

    def positions(self, place: Address) -> list[_Position]:
        lines, at = next((unit, row) for unit in self._lines if (row := unit.at(place)))
        found: list[_Position] = []
        while at.caller:
            found.append((string_at(self._cubin.section(dwarf.STRINGS), at.name_at), lines.files[at.file - 1], at.line))
            at = at.caller
        file, line = at.file, at.line
        # A -G build has its calls among the scopes instead.
        for unit in [] if found else self._units:
            for scope in reversed(unit.scopes(place)):
                if scope.tag == "inlined_subroutine":
                    found.append((unit.get(scope, "name"), lines.files[file - 1], line))
                    file, line = scope.attributes["call_file"], scope.attributes["call_line"]
        return [*found, (place.symbol, lines.files[file - 1], line)]


@functools.lru_cache(maxsize=8)
def _module(cubin: Cubin) -> _Module:
    return _Module(cubin)
