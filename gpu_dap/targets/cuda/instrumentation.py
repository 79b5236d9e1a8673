"""Breakpoints of our own at every instruction of some kind, in each kernel that runs."""

from __future__ import annotations

from collections.abc import Callable
from typing import TYPE_CHECKING

from elftools.common.exceptions import ELFError
from elftools.elf.elffile import ELFFile

from gpu_dap.mi.commands import console
from gpu_dap.model.lanes import Lane, Place
from gpu_dap.targets.cuda import sass

if TYPE_CHECKING:
    from gpu_dap.targets.cuda.target import CudaTarget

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
    def __init__(self, target: CudaTarget, chosen: Callable[[sass.Instruction], bool], distance: int) -> None:
        """The breakpoints go `distance` bytes after each chosen instruction."""
        self._target, self._chosen, self._distance = target, chosen, distance
        self._functions: set[int] = set()
        self._numbers: list[str] = []
        # For each breakpoint's address: the code that ends with its chosen instruction.
        self.code: dict[int, list[sass.Instruction]] = {}

    async def cover_running(self) -> None:
        for warp in {warp.launch: warp for warp in await self._target.device.warps()}.values():
            await self.cover(warp.first_active)

    async def cover(self, lane: Lane) -> None:
        """The disassembly doesn't tell where calls go, so take each loaded function of the lane's module."""
        target, place = self._target, Place(lane)
        here = (await target.stack(lane))[-1].address
        symbol = (await target.at(place, [console(f"info symbol {here:#x}")]))[0].console
        for start in sorted((_loaded_functions(symbol.strip().rpartition(" of ")[2]) or {here}) - self._functions):
            self._functions.add(start)
            listing = await target.listing(place, start)
            code = list(listing.values())
            found = {
                address + self._distance: code[: index + 1][-sass.LOOK_BACK :]
                for index, (address, instruction) in enumerate(listing.items())
                if self._chosen(instruction)
            }
            results = await target.at(place, [f"-break-insert *{at:#x}" for at in found if at not in self.code])
            self._numbers += [result["bkpt"]["number"] for result in results]
            self.code |= found

    async def clear(self) -> None:
        await self._target.mi.pipeline([f"-break-delete {number}" for number in self._numbers])
        self._functions, self._numbers, self.code = set(), [], {}
