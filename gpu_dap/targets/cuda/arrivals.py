"""Which lanes stand at which breakpoints, where no probe tells.

One halt stands for every warp that is at a breakpoint, and resuming passes them all. So a breakpoint
with a filter is a plain one to cuda-gdb, and each halt is searched for the lanes that the filter names.
"""

from __future__ import annotations

import functools
import itertools
from collections.abc import Iterator, Set

from gpu_dap.control.breakpoints import Binding, Hit
from gpu_dap.control.halts import Halt
from gpu_dap.model.filters import Filter, inside
from gpu_dap.model.grid import Grid, Vec3, unflatten, vec3
from gpu_dap.model.lanes import Lane, Launch
from gpu_dap.targets.cuda.departures import Departures
from gpu_dap.targets.cuda.device import MAX_BLOCK_QUERIES, Device
from gpu_dap.targets.cuda.tables import WARP_SIZE, Warp


async def hit(
    device: Device, departures: Departures, binding: Binding, addresses: Set[int], halt: Halt, is_step: bool
) -> Hit | None:
    """The lanes that have come to the breakpoint, at those addresses, since they were last looked at."""
    if not addresses:
        return None
    point = binding.breakpoint
    arrived = halt.thread if isinstance(halt.thread, Lane) and halt.frame.address in addresses else None
    wanted = point.condition.filter or Filter()
    # Other warps can't take a step away from the user, but they do log.
    if is_step and point.message is None:
        own = await device.warp_of(arrived) if arrived else None
        warps = [own] if own else []
    else:
        warps = await warps_to_search(device, wanted)
    there = [warp for warp in warps if warp.address in addresses]
    if point.condition or point.needs_every_lane:
        there = departures.count(binding, [warp for warp in there if any(matching(wanted, [warp]))])
    estimate = len(there) * len(list(matching(wanted, there[:1])))
    return Hit(binding, matching(wanted, there), estimate=estimate) if there else None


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
            yield from (lane for lane in warp.lanes(warp.active) if wanted.admits(lane))


@functools.lru_cache
def _may_match(wanted: Filter, grid: Grid, number: int) -> bool:
    """With the whole GPU at the breakpoint, most warps are ruled out by their place in the block."""
    ranks = range(number * WARP_SIZE, (number + 1) * WARP_SIZE)
    return any(inside(unflatten(rank, grid.group_size), wanted.local) for rank in ranks)
