"""cuda-gdb's tables. That of the warps has thousands of rows, so it is read with a pattern of its own."""

from __future__ import annotations

import re
from collections.abc import Iterator
from typing import NamedTuple

from gpu_dap.mi import parsing
from gpu_dap.mi.records import DebuggerError, Record
from gpu_dap.model.grid import Vec3, flatten, unflatten
from gpu_dap.model.lanes import Lane, Launch

WARP_SIZE = 32

_WARP = re.compile(
    r'active_lanes_mask="(\w+)",divergent_lanes_mask="(\w+)",active_physical_pc="(\w+)",kernel="\d+",'
    r'blockIdx="\((\d+),(\d+),(\d+)\)",threadIdx="\((\d+),(\d+),(\d+)\)"'
)


def _text(table: Record) -> str:
    """A refused query must not look like an empty table: a breakpoint would pass in silence."""
    return table.check().text if table.ok or "filter" in table.message else ""


def rows(table: Record) -> list[dict[str, str]]:
    """Without the columns' descriptions."""
    return [row for row in table.rows() if "col_name" not in row] if _text(table) else []


def lane_at(launch: Launch, block: str, thread: str) -> Lane:
    return Lane(launch, launch.grid.item(parsing.coordinates(block), parsing.coordinates(thread)))


def rank(lane: Lane) -> int:
    """The lane's index in its block."""
    return flatten(lane.local, lane.launch.grid.group_size)


class Warp(NamedTuple):
    launch: Launch
    block: Vec3
    # Its place in its block.
    number: int
    active: int
    divergent: int
    address: int

    @property
    def first_active(self) -> Lane:
        return next(self.lanes(self.active or self.divergent))

    def lanes(self, mask: int) -> Iterator[Lane]:
        grid, start = self.launch.grid, self.number * WARP_SIZE
        for bit in range(WARP_SIZE):
            if mask >> bit & 1:
                yield Lane(self.launch, grid.item(self.block, unflatten(start + bit, grid.group_size)))

    def holds(self, lane: Lane, mask: int) -> bool:
        """Whether the mask has a lane of this warp."""
        return bool(mask >> rank(lane) % WARP_SIZE & 1)


def warps(table: Record, launch: Launch) -> list[Warp]:
    """In the order of their blocks, x fastest."""
    size = launch.grid.group_size
    found = [
        Warp(
            launch,
            (int(x), int(y), int(z)),
            flatten((int(i), int(j), int(k)), size) // WARP_SIZE,
            int(active, 16),
            int(divergent, 16),
            int(address, 16),
        )
        for active, divergent, address, x, y, z, i, j, k in _WARP.findall(_text(table))
    ]
    if len(found) != table.text.count("Row={"):
        raise DebuggerError(f"This cuda-gdb's table of warps has a form that gpu-dap doesn't know: {table.text[-300:]}")
    return sorted(found, key=lambda warp: (warp.block[::-1], warp.number))
