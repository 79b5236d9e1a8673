"""Which lanes stand at which breakpoints.

One halt stands for every warp that is at a breakpoint, and resuming passes them all. So a breakpoint
with a filter is a plain one to cuda-gdb, and each halt is searched for the lanes that the filter names.
"""

from __future__ import annotations

import functools
import itertools
from collections.abc import Iterator
from typing import TYPE_CHECKING

from gpu_dap.model.breakpoints import Breakpoint
from gpu_dap.model.filters import Filter, inside
from gpu_dap.model.grid import Grid, Vec3, unflatten, vec3
from gpu_dap.model.lanes import Lane, Launch
from gpu_dap.model.stops import Halt
from gpu_dap.targets.base import Hit
from gpu_dap.targets.cuda.device import MAX_BLOCK_QUERIES, Device
from gpu_dap.targets.cuda.tables import WARP_SIZE, Warp

if TYPE_CHECKING:
    from gpu_dap.targets.cuda.target import CudaTarget


async def hit(target: CudaTarget, point: Breakpoint, halt: Halt, only_its_warp: bool) -> Hit | None:
    """The lanes that have come to the breakpoint since they were last looked at."""
    addresses = {site.address for site in point.all_sites if site.enabled}
    if target.conditions.fails(point, halt):
        addresses.discard(halt.frame.address)
    if not addresses:
        return None
    arrived = halt.thread if isinstance(halt.thread, Lane) and halt.frame.address in addresses else None
    wanted = point.condition.filter or Filter()
    # Other warps can't take a step away from the user, but they do log.
    if only_its_warp and point.log_message is None:
        own = await target.device.warp_of(arrived) if arrived else None
        warps = [own] if own else []
    else:
        warps = await warps_to_search(target.device, wanted)
    there = [warp for warp in warps if warp.address in addresses]
    if point.condition.filter or point.condition.expression or point.needs_every_lane:
        there = target.witnesses.count(point, [warp for warp in there if any(matching(wanted, [warp]))])
    lanes = matching(wanted, there)
    if point in target.conditions and arrived and await target.device.warp_of(arrived) in there:
        # cuda-gdb has put the focus on a lane that meets the condition.
        lanes = itertools.chain([arrived], (lane for lane in lanes if lane != arrived))
    return Hit(point, lanes, estimate=len(there) * len(list(matching(wanted, there[:1])))) if there else None


def _blocks(wanted: Filter, launch: Launch) -> Iterator[tuple[Launch, Vec3]]:
    """The blocks that may hold a match; of very many, enough to tell that they are."""
    bounds, grid = wanted.bounds(launch.grid), launch.grid
    if all(bounds):
        first, last = (grid.group_of(vec3(span[end] for span in bounds)) for end in (0, -1))
        x, y, z = (range(low, high + 1)[: MAX_BLOCK_QUERIES + 1] for low, high in zip(first, last, strict=True))
        yield from ((launch, vec3(block[::-1])) for block in itertools.product(z, y, x))


async def warps_to_search(device: Device, wanted: Filter) -> list[Warp]:
    named = (block for launch in (await device.launches()).values() for block in _blocks(wanted, launch))
    blocks = list(itertools.islice(named, MAX_BLOCK_QUERIES + 1))
    return await (device.warps() if len(blocks) > MAX_BLOCK_QUERIES else device.warps_of(blocks))


def matching(wanted: Filter, warps: list[Warp]) -> Iterator[Lane]:
    """A lane that is waiting for its turn has yet to hit the breakpoint, even at its address."""
    for warp in warps:
        grid = warp.launch.grid
        if _may_match(wanted, grid, warp.number):
            yield from (lane for lane in warp.lanes(warp.active) if wanted.matches(grid, lane.item))


@functools.lru_cache
def _may_match(wanted: Filter, grid: Grid, number: int) -> bool:
    """With the whole GPU at the breakpoint, most warps are ruled out by their place in the block."""
    ranks = range(number * WARP_SIZE, (number + 1) * WARP_SIZE)
    return any(inside(unflatten(rank, grid.group_size), wanted.local) for rank in ranks)
