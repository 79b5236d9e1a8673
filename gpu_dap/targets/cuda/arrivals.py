"""Which lanes stand at which breakpoints.

One halt stands for every warp that is at a breakpoint, and resuming passes them all. So a breakpoint
with a filter is a plain one to cuda-gdb, and each halt is searched for the lanes that the filter names.
"""

from __future__ import annotations

import itertools
from collections.abc import Iterator

from gpu_dap.model.filters import Filter, inside
from gpu_dap.model.grid import Grid, Vec3, unflatten, vec3
from gpu_dap.model.lanes import Lane, Launch
from gpu_dap.targets.cuda.device import MAX_BLOCK_QUERIES, Device
from gpu_dap.targets.cuda.tables import WARP_SIZE, Warp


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
    possible: dict[tuple[Grid, int], bool] = {}
    for warp in warps:
        grid = warp.launch.grid
        ranks = range(warp.number * WARP_SIZE, (warp.number + 1) * WARP_SIZE)
        # With the whole GPU at the breakpoint, most warps are ruled out by their place in the block.
        if (kind := (grid, warp.number)) not in possible:
            places = (unflatten(rank, grid.group_size) for rank in ranks)
            possible[kind] = any(inside(place, wanted.local) for place in places)
        if possible[kind]:
            yield from (lane for lane in warp.lanes(warp.active) if wanted.matches(grid, lane.item))
