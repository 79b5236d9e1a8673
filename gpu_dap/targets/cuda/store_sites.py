"""Breakpoints of our own just after each store of a kernel that has no guards."""

from __future__ import annotations

from functools import partial

from gpu_dap.control.sites import Owner, Sites
from gpu_dap.model.lanes import Lane, Place
from gpu_dap.targets.cuda import sass
from gpu_dap.targets.cuda.binaries.cubin import LOADED, TEXT
from gpu_dap.targets.cuda.snapshot import CudaSnapshot


class StoreSites:
    def __init__(self, sites: Sites) -> None:
        self._sites = sites
        self._functions: set[int] = set()
        self._owner = Owner()
        # For each breakpoint's address: the code that ends with its store.
        self.code: dict[int, list[sass.Instruction]] = {}

    async def cover(self, now: CudaSnapshot, lane: Lane) -> None:
        """The disassembly doesn't tell where calls go, so take each loaded function of the lane's module."""
        place = Place(lane)
        here = (await now.stacks.stack(lane))[-1].address
        copy = await (await now.places.symbol(place, here)).copy(now.mi.machine)
        sections = copy.sections if copy else {}
        loaded = {each.address for name, each in sections.items() if name.startswith(TEXT) and each.address > LOADED}
        for start in sorted((loaded or {here}) - self._functions):
            self._functions.add(start)
            listing = await now.places.listing(place, start)
            code = list(listing.values())
            found = {
                address + sass.SIZE: [*code[:index], store][-sass.LOOK_BACK :]
                for index, (address, instruction) in enumerate(listing.items())
                for store in instruction.accesses
                if store.writes_memory and store.address_terms and store.space != "local"
            }
            places = [f"*{at:#x}" for at in found if at not in self.code]
            await self._sites.insert(self._owner, places, partial(now.places.at, place))
            self.code |= found

    async def clear(self) -> None:
        await self._sites.delete(self._owner.sites)
        self._functions, self.code = set(), {}
