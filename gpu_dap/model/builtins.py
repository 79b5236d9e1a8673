"""The ids and sizes that a kernel language gives each lane."""

from __future__ import annotations

from gpu_dap.model.grid import Vec3
from gpu_dap.model.lanes import Lane

BLOCK_VECTORS = ("threadIdx", "blockIdx", "blockDim", "gridDim")


def vectors(lane: Lane) -> dict[str, Vec3]:
    grid = lane.launch.grid
    if lane.launch.dialect.has_blocks:
        return dict(zip(BLOCK_VECTORS, (lane.local, lane.group, grid.group_size, grid.groups), strict=True))
    return {
        "get_global_id": lane.item,
        "get_local_id": lane.local,
        "get_group_id": lane.group,
        "get_global_size": grid.size,
        "get_local_size": grid.size_of_group(lane.group),
        "get_enqueued_local_size": grid.group_size,
        "get_num_groups": grid.groups,
        "get_global_offset": grid.offset,
    }


def scalars(lane: Lane) -> dict[str, int]:
    grid = lane.launch.grid
    if lane.launch.dialect.has_blocks:
        return {"warpSize": lane.launch.warp_size} if lane.launch.warp_size else {}
    return {
        "get_work_dim": grid.dimensions,
        "get_global_linear_id": grid.linear(lane.item),
        "get_local_linear_id": grid.local_linear(lane.item),
    }
