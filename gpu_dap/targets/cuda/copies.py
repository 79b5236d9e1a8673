"""The copies of the loaded modules that cuda-gdb keeps, also for a core."""

from __future__ import annotations

import functools
import re
from pathlib import Path
from typing import NamedTuple

from gpu_dap.mi.commands import console
from gpu_dap.mi.debugger import Debugger
from gpu_dap.targets.cuda.binaries.cubin import TEXT, Address, Cubin, Unsupported

# What the reading of a module that we don't understand may raise.
UNREADABLE = (Unsupported, LookupError, ValueError)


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

    def copy(self) -> Cubin | None:
        """Its sections have their addresses on the GPU. `maint info sections` would crash cuda-gdb."""
        try:
            status = Path(self.module).stat()
            cubin = _copy(self.module, status.st_mtime_ns, status.st_ino)
        except (OSError, *UNREADABLE):
            return None
        return cubin if self.section in cubin.sections else None


@functools.lru_cache(maxsize=8)
def _copy(path: str, *version: int) -> Cubin:
    """The debugger writes the file anew whenever a function of the module is loaded."""
    return Cubin(Path(path).read_bytes())


async def symbol_at(mi: Debugger, address: int) -> Symbol:
    return Symbol.parse((await mi.pipeline([Symbol.query(address)]))[0].console)


async def located(mi: Debugger, address: int) -> tuple[Cubin, Address] | None:
    """The module that has an instruction, and where. None if its copy can't be read."""
    symbol = await symbol_at(mi, address)
    if not symbol.section.startswith(TEXT) or not (cubin := symbol.copy()):
        return None
    function = symbol.section.removeprefix(TEXT)
    return cubin, Address(function, address - cubin.start_of(function))
