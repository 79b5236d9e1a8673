"""cuda-gdb's tables. They can have 100,000 rows, so they are read with one pattern instead of the parser."""

from __future__ import annotations

import re
from collections.abc import Iterator
from dataclasses import dataclass

from gpu_dap.mi.records import Record, unescape
from gpu_dap.model.grid import flatten, unflatten
from gpu_dap.model.lanes import Lane, Launch
from gpu_dap.targets import parsing

WARP_SIZE = 32

_ROW = re.compile(r'Row=\{((?:\w+="(?:[^"\\]++|\\.)*+",?)+)\}')
_FIELD = re.compile(r'(\w+)="((?:[^"\\]++|\\.)*+)"')


def rows(table: Record) -> Iterator[dict[str, str]]:
    """None at all when the debugger says that there is nothing to list."""
    for row in _ROW.findall(table.text if table.ok else ""):
        yield {name: unescape(value) for name, value in _FIELD.findall(row)}


def lane_at(launch: Launch, block: str, thread: str) -> Lane:
    return Lane(launch, launch.grid.item(parsing.coordinates(block), parsing.coordinates(thread)))


def rank(lane: Lane) -> int:
    """The lane's index in its block."""
    return flatten(lane.local, lane.launch.grid.group_size)


@dataclass(frozen=True)
class Warp:
    first_active: Lane
    active: int
    divergent: int
    address: int

    @classmethod
    def from_row(cls, row: dict[str, str], launch: Launch) -> Warp:
        return cls(
            lane_at(launch, row["blockIdx"], row["threadIdx"]),
            int(row["active_lanes_mask"], 16),
            int(row["divergent_lanes_mask"], 16),
            int(row["active_physical_pc"], 16),
        )

    @property
    def index(self) -> int:
        return rank(self.first_active) // WARP_SIZE

    def lanes(self, mask: int) -> Iterator[Lane]:
        launch, block = self.first_active.launch, self.first_active.group
        start = self.index * WARP_SIZE
        for bit in range(WARP_SIZE):
            if mask >> bit & 1:
                yield Lane(launch, launch.grid.item(block, unflatten(start + bit, launch.grid.group_size)))

    def holds(self, lane: Lane, mask: int) -> bool:
        """Whether the mask has a lane of this warp."""
        return bool(mask >> rank(lane) % WARP_SIZE & 1)
