"""Waves and their lanes. No I/O."""

from __future__ import annotations

import functools
from dataclasses import dataclass

from gpu_dap.mi import parsing
from gpu_dap.mi.records import Fields
from gpu_dap.model.grid import ORIGIN, Vec3
from gpu_dap.model.lanes import Frame, HostThread, Lane, Launch, Thread


@dataclass(frozen=True)
class Unplaced(HostThread):
    """A lane whose work-item id is unknown or, without `index`, a whole wave. It has no coordinates to show."""

    index: int | None = None

    @property
    def name(self) -> str:
        return self.label if self.index is None else f"{self.label} lane {self.index}"


@dataclass(frozen=True, eq=False)
class Wave:
    """One thread of the debugger, at one halt. Without a `launch`, its lanes are `Unplaced`."""

    # Its entry in `-thread-info`.
    row: Fields
    label: str
    launch: Launch | None = None
    group: Vec3 = ORIGIN

    @property
    def number(self) -> int:
        return int(self.row["id"])

    @property
    def frame(self) -> Frame:
        return parsing.frame(self.row.get("frame", {}))

    def thread(self, index: int, hardware_local: Vec3 | None) -> Thread:
        if not self.launch or not hardware_local:
            return Unplaced(self.number, self.label, index)
        grid = self.launch.grid
        return Lane(self.launch, grid.item(self.group, grid.reorder(hardware_local)))


@dataclass(frozen=True, eq=False)
class WaveLanes:
    """The lanes of a wave that have a work-item, by their index. Bit N of `active` is lane N's."""

    wave: Wave
    threads: dict[int, Thread]
    active: int

    @functools.cached_property
    def indices(self) -> dict[Thread, int]:
        return {thread: index for index, thread in self.threads.items()}

    def among(self, mask: int) -> list[Thread]:
        return [thread for index, thread in self.threads.items() if mask >> index & 1]

    def placed(self, mask: int = -1) -> list[Lane]:
        return [thread for thread in self.among(mask) if isinstance(thread, Lane)]

    def first(self, mask: int = -1) -> Thread | None:
        """The lowest active lane in `mask`, or failing that any lane."""
        return next(iter(self.among(mask & self.active) or self.among(self.active) or self.threads.values()), None)


@dataclass(frozen=True)
class LaneSlot:
    """Where a lane is in the debugger's terms."""

    lanes: WaveLanes
    index: int

    @property
    def number(self) -> int:
        return self.lanes.wave.number

    @property
    def is_active(self) -> bool:
        return bool(self.lanes.active >> self.index & 1)


def on_device(thread: Thread) -> bool:
    return isinstance(thread, Lane | Unplaced)
