"""The copies of the loaded modules that cuda-gdb keeps, also for a core."""

from __future__ import annotations

import functools
import re
from pathlib import Path
from typing import NamedTuple

from gpu_dap.mi.commands import console
from gpu_dap.mi.debugger import Debugger
from gpu_dap.mi.machine import Machine
from gpu_dap.targets.cuda.binaries.cubin import LOADED, TEXT, Address, Cubin, Unsupported

# What the reading of a module that we don't understand may raise.
UNREADABLE = (Unsupported, LookupError, ValueError)
_KEPT = 8
# From other hosts, by host and path, the latest used last.
_fetched: dict[tuple[str, str], Cubin] = {}


class Symbol(NamedTuple):
    """What the debugger has at an address."""

    name: str = "??"
    section: str = ""
    # The path of the module's copy.
    module: str = ""

    @staticmethod
    def query(address: int) -> str:
        return console(f"info symbol {address:#x}")

    @classmethod
    def parse(cls, answer: str) -> Symbol:
        parts = re.match(r"(.*?)(?: \+ \d+)? in section (\S+)(?: of (.*))?", answer)
        return cls(*parts.groups("")) if parts else cls()

    async def copy(self, machine: Machine) -> Cubin | None:
        """Its sections have their addresses on the GPU. `maint info sections` would crash cuda-gdb."""
        try:
            cubin = self._read() if machine.is_ours else await self._fetch(machine)
        except (OSError, *UNREADABLE):
            return None
        return cubin if self.section in cubin.sections else None

    def _read(self) -> Cubin:
        status = Path(self.module).stat()
        return _copy(self.module, status.st_mtime_ns, status.st_ino)

    async def _fetch(self, machine: Machine) -> Cubin:
        """An earlier one serves if the section had its place by then."""
        known = _fetched.pop(key := (machine.name, self.module), None)
        if not known or known.sections[self.section].address <= LOADED:
            if not (data := await machine.read(Path(self.module))):
                raise FileNotFoundError(self.module)
            known = Cubin(data)
        _fetched[key] = known
        if len(_fetched) > _KEPT:
            del _fetched[next(iter(_fetched))]
        return known


@functools.lru_cache(maxsize=_KEPT)
def _copy(path: str, *version: int) -> Cubin:
    """The debugger writes the file anew whenever a function of the module is loaded."""
    return Cubin(Path(path).read_bytes())


async def symbol_at(mi: Debugger, address: int) -> Symbol:
    return Symbol.parse((await mi.pipeline([Symbol.query(address)]))[0].console)


async def located(mi: Debugger, address: int) -> tuple[Cubin, Address] | None:
    """The module that has an instruction, and where. None if its copy can't be read."""
    symbol = await symbol_at(mi, address)
    if not symbol.section.startswith(TEXT) or not (cubin := await symbol.copy(mi.machine)):
        return None
    function = symbol.section.removeprefix(TEXT)
    return cubin, Address(function, address - cubin.start_of(function))
