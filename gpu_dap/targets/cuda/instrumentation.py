"""Breakpoints of our own at every instruction of some kind, in each kernel that runs."""

from __future__ import annotations

from collections.abc import Callable
from functools import partial

from elftools.common.exceptions import ELFError
from elftools.elf.elffile import ELFFile

from gpu_dap.control.sites import Owner, Sites
from gpu_dap.mi.commands import console
from gpu_dap.model.lanes import Lane, Place
from gpu_dap.targets.cuda import sass
from gpu_dap.targets.cuda.snapshot import CudaSnapshot

# A function that hasn't been loaded onto the GPU still has its offset in the module for an address.
_LOADED = 1 << 24


def _loaded_functions(module: str) -> set[int]:
    """From cuda-gdb's own copy of the module. Its `maint info sections` would crash it."""
    try:
        with open(module, "rb") as file:
            sections = [section for section in ELFFile(file).iter_sections() if section.name.startswith(".text.")]
    except (OSError, ELFError):
        return set()
    return {section["sh_addr"] for section in sections if section["sh_addr"] > _LOADED}


class Instrumentation:
    def __init__(self, sites: Sites, chosen: Callable[[sass.Instruction], bool], distance: int) -> None:
        """The breakpoints go `distance` bytes after each chosen instruction."""
        self._sites, self._chosen, self._distance = sites, chosen, distance
        self._functions: set[int] = set()
        self._owner = Owner()
        # For each breakpoint's address: the code that ends with its chosen instruction.
        self.code: dict[int, list[sass.Instruction]] = {}

    async def cover_running(self, now: CudaSnapshot) -> None:
        for warp in {warp.launch: warp for warp in await now.device.warps()}.values():
            await self.cover(now, warp.first_active)

    async def cover(self, now: CudaSnapshot, lane: Lane) -> None:
        """The disassembly doesn't tell where calls go, so take each loaded function of the lane's module."""
        place = Place(lane)
        here = (await now.stacks.stack(lane))[-1].address
        symbol = (await now.places.at(place, [console(f"info symbol {here:#x}")]))[0].console
        for start in sorted((_loaded_functions(symbol.strip().rpartition(" of ")[2]) or {here}) - self._functions):
            self._functions.add(start)
            listing = await now.places.listing(place, start)
            code = list(listing.values())
            found = {
                address + self._distance: code[: index + 1][-sass.LOOK_BACK :]
                for index, (address, instruction) in enumerate(listing.items())
                if self._chosen(instruction)
            }
            places = [f"*{at:#x}" for at in found if at not in self.code]
            await self._sites.insert(self._owner, places, partial(now.places.at, place))
            self.code |= found

    async def clear(self) -> None:
        await self._sites.delete(self._owner.sites)
        self._functions, self.code = set(), {}
