"""Tells a warp that has come back to a breakpoint from one that never left it.

The GPU can be suspended with a warp on a breakpoint's instruction that it hasn't run yet. That warp traps
when the program goes on, whereas one that had trapped passes, and cuda-gdb's tables show both alike. So
while a warp that has been counted stands at a breakpoint, a site of our own stands just
beyond, at which the warp must be seen before it can come round again.
"""

from __future__ import annotations

from functools import partial

from gpu_dap.control.breakpoints import Binding
from gpu_dap.control.sites import Owner, Sites
from gpu_dap.model.lanes import Lane, Place
from gpu_dap.targets.cuda import sass
from gpu_dap.targets.cuda.snapshot import CudaSnapshot
from gpu_dap.targets.cuda.tables import Warp


def _arrival(warp: Warp) -> Warp:
    """Its waiting lanes can change while the active ones stay where they are."""
    return warp._replace(divergent=0)


class Departures:
    def __init__(self, sites: Sites) -> None:
        self._sites, self._owner = sites, Owner()
        self._counted: dict[Binding, set[Warp]] = {}
        self._places: dict[tuple[str, int], list[int]] = {}
        self._is_watching = False

    async def on_halt(self, now: CudaSnapshot) -> None:
        """Forget the warps that have moved on."""
        if not self._is_watching:
            # A typed command ran the program, and any of them may have come round.
            self._counted.clear()
        self._is_watching = False
        blocks = ((warp.launch, warp.block) for warps in self._counted.values() for warp in warps)
        standing = set(map(_arrival, await now.device.warps_of(blocks))) if self._counted else set()
        self._counted = {binding: still for binding, warps in self._counted.items() if (still := warps & standing)}

    def count(self, binding: Binding, warps: list[Warp]) -> list[Warp]:
        """Those of the warps whose arrival is news."""
        fresh = [warp for warp in warps if _arrival(warp) not in self._counted.get(binding, ())]
        if fresh:
            self._counted.setdefault(binding, set()).update(map(_arrival, fresh))
        return fresh

    def drop(self, binding: Binding) -> None:
        self._counted.pop(binding, None)

    async def before_resume(self, now: CudaSnapshot, stepped: Lane | None, alone: bool) -> None:
        """A warp that is stepped is sure to move. If it moves `alone`, a site beyond would only be in its way."""
        if self._counted and stepped and (moving := await now.device.warp_of(stepped)):
            for warps in self._counted.values():
                warps.discard(_arrival(moving))
        self._is_watching = True
        wanted = {} if alone else await self._wanted(now)
        standing = {each.address: site for site in self._owner.sites for each in site.locations}
        await self._sites.delete(site for address, site in standing.items() if address not in wanted)
        for address in sorted(wanted.keys() - standing.keys()):
            await self._sites.insert(self._owner, [f"*{address:#x}"], partial(now.places.at, Place(wanted[address])))

    async def _wanted(self, now: CudaSnapshot) -> dict[int, Lane]:
        """Where the sites go, each with a lane that runs that code."""
        wanted: dict[int, Lane] = {}
        for warps in self._counted.values():
            for warp in sorted(warps, key=lambda warp: (warp.launch.key, warp.block, warp.number)):
                key = warp.launch.kernel, warp.address
                if key not in self._places:
                    listing = await now.places.listing(Place(warp.first_active), warp.address)
                    self._places[key] = sass.way_round(listing, warp.address)
                if warp.address in self._places[key]:
                    # In a loop of one instruction it has no other place to be seen at.
                    warps.discard(warp)
                else:
                    wanted |= {address: warp.first_active for address in self._places[key] if address not in wanted}
        return wanted
