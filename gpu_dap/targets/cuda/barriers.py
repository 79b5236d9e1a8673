"""Tells which warps wait at `__syncthreads()`, which cuda-gdb shows as ready and on a later line."""

from __future__ import annotations

from typing import TYPE_CHECKING

from gpu_dap.model.lanes import Lane, Place
from gpu_dap.targets.cuda import sass

if TYPE_CHECKING:
    from gpu_dap.targets.cuda.target import CudaTarget


class Barriers:
    def __init__(self, target: CudaTarget) -> None:
        self._target = target
        self._distances: dict[int, int | None] = {}
        # The lane that a step has just moved, which therefore isn't waiting.
        self.stepped: Lane | None = None

    async def distance(self, lane: Lane) -> int | None:
        """How many bytes back the barrier is at which the lane waits, if it does."""
        device = self._target.device
        warp = await device.warp_of(lane)
        if not warp or not warp.holds(lane, warp.active) or self._target.breakpoints.at(warp.address):
            return None
        block = await device.warps_of([(lane.launch, lane.group)])
        nobody_missing = all(other.address == warp.address and not other.divergent for other in block)
        if nobody_missing or (self.stepped and warp == await device.warp_of(self.stepped)):
            return None
        if warp.address not in self._distances:
            listing = await self._target.listing(Place(lane), warp.address)
            self._distances[warp.address] = sass.distance_to_barrier(listing, warp.address)
        return self._distances[warp.address]
