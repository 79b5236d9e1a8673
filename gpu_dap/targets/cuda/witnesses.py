"""Tells a warp that has come back to a breakpoint from one that never left it.

The GPU can be suspended with a warp on a breakpoint's instruction that it hasn't run yet. That warp traps
when the program goes on, whereas one that had trapped passes, and cuda-gdb's tables show both alike. So
while a warp that has been counted stands at a breakpoint, a witness stands just beyond: a breakpoint of
our own, at which the warp must be seen before it can come round again.
"""

from __future__ import annotations

from typing import TYPE_CHECKING

from gpu_dap.model.breakpoints import Breakpoint
from gpu_dap.model.lanes import Lane, Place
from gpu_dap.targets.cuda import sass
from gpu_dap.targets.cuda.tables import Warp

if TYPE_CHECKING:
    from gpu_dap.targets.cuda.target import CudaTarget


def _arrival(warp: Warp) -> Warp:
    """Its waiting lanes can change while the active ones stay where they are."""
    return warp._replace(divergent=0)


class Witnesses:
    def __init__(self, target: CudaTarget) -> None:
        self._target = target
        self._counted: dict[Breakpoint, set[Warp]] = {}
        self._places: dict[tuple[str, int], list[int]] = {}
        self._numbers: dict[int, str] = {}
        self._armed = False

    async def on_halt(self) -> None:
        """Forget the warps that have moved on."""
        if not self._armed:
            # A typed command ran the program, and any of them may have come round.
            self._counted.clear()
        self._armed = False
        blocks = ((warp.launch, warp.block) for warps in self._counted.values() for warp in warps)
        standing = set(map(_arrival, await self._target.device.warps_of(blocks))) if self._counted else set()
        self._counted = {point: still for point, warps in self._counted.items() if (still := warps & standing)}

    def count(self, point: Breakpoint, warps: list[Warp]) -> list[Warp]:
        """Those of the warps whose arrival is news."""
        fresh = [warp for warp in warps if _arrival(warp) not in self._counted.get(point, ())]
        if fresh:
            self._counted.setdefault(point, set()).update(map(_arrival, fresh))
        return fresh

    def drop(self, point: Breakpoint) -> None:
        self._counted.pop(point, None)

    async def arm(self, stepped: Lane | None, alone: bool) -> None:
        """A warp that is stepped is sure to move. If it moves `alone`, a witness would only be in its way."""
        if self._counted and stepped and (moving := await self._target.device.warp_of(stepped)):
            for warps in self._counted.values():
                warps.discard(_arrival(moving))
        self._armed = True
        wanted = {} if alone else await self._wanted()
        gone = [self._numbers.pop(address) for address in list(self._numbers) if address not in wanted]
        await self._target.mi.pipeline([f"-break-delete {number}" for number in gone])
        for address in sorted(wanted.keys() - self._numbers.keys()):
            (made,) = await self._target.at(Place(wanted[address]), [f"-break-insert *{address:#x}"])
            self._numbers[address] = made["bkpt"]["number"]

    async def _wanted(self) -> dict[int, Lane]:
        """Where the witnesses go, each with a lane that runs that code."""
        wanted: dict[int, Lane] = {}
        for warps in self._counted.values():
            for warp in sorted(warps, key=lambda warp: (warp.launch.key, warp.block, warp.number)):
                key = warp.launch.kernel, warp.address
                if key not in self._places:
                    listing = await self._target.listing(Place(warp.first_active), warp.address)
                    self._places[key] = sass.way_round(listing, warp.address)
                if warp.address in self._places[key]:
                    # In a loop of one instruction it has no other place to be seen at.
                    warps.discard(warp)
                else:
                    wanted |= {address: warp.first_active for address in self._places[key] if address not in wanted}
        return wanted
