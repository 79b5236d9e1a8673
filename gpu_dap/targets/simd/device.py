"""The waves at a halt. Each is asked about only when it is needed, and once."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Sequence
from typing import Protocol

from gpu_dap.mi.debugger import Debugger
from gpu_dap.mi.records import DebuggerError, Fields
from gpu_dap.model.filters import Filter
from gpu_dap.model.grid import Vec3
from gpu_dap.model.lanes import HostThread, Lane, Launch, Place, Thread
from gpu_dap.targets.simd.numbers import LaunchNumbers
from gpu_dap.targets.simd.waves import LaneSlot, Unplaced, Wave, WaveLanes


class WaveReader(Protocol):
    """How a vendor's debugger tells of waves and their lanes, and how it is told of one. It outlives a halt."""

    # What the vendor calls a wave.
    noun: str
    # The debugger's variable for the selected lane's index.
    lane_variable: str
    listing_command: str
    # A condition that only the first wave of a launch meets.
    first_wave_test: str
    numbers: LaunchNumbers

    def on_new_halt(self) -> None: ...

    def is_wave(self, row: Fields) -> bool: ...

    def is_host(self, row: Fields) -> bool: ...

    async def describe(self, row: Fields) -> Wave: ...

    async def read_lanes(self, waves: Sequence[Wave]) -> list[WaveLanes]: ...

    def lane_options(self, slot: LaneSlot) -> str:
        """MI's options that name the lane, after `--thread`."""

    def lane_selection(self, slot: LaneSlot) -> str: ...

    def hit_mask(self, record: Fields) -> int | None:
        """The lanes that made a breakpoint stop, if the debugger says."""

    def has_builtins(self, launch: Launch) -> bool:
        """Whether the debugger evaluates `threadIdx` and its relatives by itself."""

    def filter_test(self, wanted: Filter, launch: Launch) -> str:
        """A condition that every lane that passes the filter meets. Empty if the debugger has none."""

    async def reports_memory_exactly(self) -> bool:
        """Whether a wave halts right at the access that faulted, and so with the lanes that made it."""


class Device:
    def __init__(self, mi: Debugger, reader: WaveReader) -> None:
        self._mi, self._reader = mi, reader
        # None for a thread that is no wave, or is gone.
        self._waves: dict[int, Wave | None] = {}
        self._groups: dict[tuple[Launch, Vec3], list[Wave]] = defaultdict(list)
        self._lanes: dict[int, WaveLanes] = {}
        self._hosts: list[HostThread] | None = None
        self.halted_in: int | None = None
        reader.on_new_halt()

    async def _list(self, command: str) -> list[Fields]:
        rows: list[Fields] = (await self._mi.pipeline([command]))[0].fields.get("threads", [])
        for row in rows:
            if (number := int(row["id"])) not in self._waves:
                wave = self._waves[number] = await self._reader.describe(row) if self._reader.is_wave(row) else None
                if wave and wave.launch:
                    self._groups[wave.launch, wave.group].append(wave)
        return rows

    async def hosts(self) -> list[HostThread]:
        if self._hosts is None:
            rows = await self._list(self._reader.listing_command)
            self._hosts = [HostThread(int(row["id"]), row.get("name", "")) for row in rows if self._reader.is_host(row)]
        return self._hosts

    async def waves(self) -> list[Wave]:
        await self.hosts()
        return sorted(filter(None, self._waves.values()), key=lambda wave: wave.number)

    async def wave(self, number: int) -> Wave | None:
        if number not in self._waves and self._hosts is None:
            await self._list(f"{self._reader.listing_command} {number}")
        return self._waves.setdefault(number, None)

    async def wave_of(self, launch: Launch) -> Wave:
        if not any(known == launch for known, _ in self._groups):
            await self.hosts()
        if wave := next((waves[0] for (known, _), waves in self._groups.items() if known == launch and waves), None):
            return wave
        raise DebuggerError("the launch has ended")

    async def group(self, launch: Launch, group: Vec3) -> list[WaveLanes]:
        await self.hosts()
        return await self.lanes_of(sorted(self._groups.get((launch, group), []), key=lambda wave: wave.number))

    async def lanes_of(self, waves: Sequence[Wave]) -> list[WaveLanes]:
        if missing := [wave for wave in waves if wave.number not in self._lanes]:
            self._lanes |= {lanes.wave.number: lanes for lanes in await self._reader.read_lanes(missing)}
        return [self._lanes[wave.number] for wave in waves]

    async def lanes_in(self, number: int) -> WaveLanes | None:
        wave = await self.wave(number)
        return (await self.lanes_of([wave]))[0] if wave else None

    async def slot(self, thread: Thread) -> LaneSlot | None:
        """None for a host thread, and for a lane that isn't running now."""
        if isinstance(thread, Unplaced):
            lanes = await self.lanes_in(thread.number)
            return _slot_in([lanes] if lanes else [], thread)
        if not isinstance(thread, Lane):
            return None
        known = await self.lanes_of(self._groups.get((thread.launch, thread.group), []))
        return _slot_in(known, thread) or _slot_in(await self.group(thread.launch, thread.group), thread)

    async def running_slot(self, thread: Thread) -> LaneSlot:
        if slot := await self.slot(thread):
            return slot
        raise DebuggerError(f"{thread.name} is not running now.")

    async def host_place(self) -> Place:
        return Place(next(iter(await self.hosts()), HostThread(1)))


def _slot_in(waves: Sequence[WaveLanes], thread: Thread) -> LaneSlot | None:
    return next((LaneSlot(lanes, lanes.indices[thread]) for lanes in waves if thread in lanes.indices), None)
