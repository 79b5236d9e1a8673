"""The waves at a halt. Each is asked about only when it is needed, and once."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Sequence

from gpu_dap.mi.debugger import Debugger
from gpu_dap.mi.records import Fields
from gpu_dap.model.grid import Vec3
from gpu_dap.model.lanes import HostThread, Lane, Launch, Thread
from gpu_dap.targets.simd.kernels import Kernels
from gpu_dap.targets.simd.waves import Roster, Seat, Unplaced, Wave


class Device:
    def __init__(self, mi: Debugger, kernels: Kernels) -> None:
        self.mi, self.kernels = mi, kernels
        self.listing_command = "-thread-info"
        # None for a thread that is no wave, or is gone.
        self._waves: dict[int, Wave | None] = {}
        self._groups: dict[tuple[Launch, Vec3], list[Wave]] = defaultdict(list)
        self._rosters: dict[int, Roster] = {}
        self._hosts: list[HostThread] | None = None
        # A step looks for the same lane after every halt, and it is still in the same wave.
        self._last_found: tuple[Lane, int] | None = None

    def is_wave(self, row: Fields) -> bool:
        raise NotImplementedError

    def is_host(self, row: Fields) -> bool:
        return not self.is_wave(row)

    async def describe(self, row: Fields) -> Wave:
        raise NotImplementedError

    async def read_rosters(self, waves: Sequence[Wave]) -> list[Roster]:
        raise NotImplementedError

    def forget(self) -> None:
        self._hosts = None
        for known in (self._waves, self._groups, self._rosters):
            known.clear()

    async def _list(self, command: str) -> list[Fields]:
        rows: list[Fields] = (await self.mi.pipeline([command]))[0].fields.get("threads", [])
        for row in rows:
            if (number := int(row["id"])) not in self._waves:
                wave = self._waves[number] = await self.describe(row) if self.is_wave(row) else None
                if wave and wave.launch:
                    self._groups[wave.launch, wave.group].append(wave)
        return rows

    async def hosts(self) -> list[HostThread]:
        if self._hosts is None:
            rows = await self._list(self.listing_command)
            self._hosts = [HostThread(int(row["id"]), row.get("name", "")) for row in rows if self.is_host(row)]
        return self._hosts

    async def waves(self) -> list[Wave]:
        await self.hosts()
        return sorted(filter(None, self._waves.values()), key=lambda wave: wave.number)

    async def wave(self, number: int) -> Wave | None:
        if number not in self._waves and self._hosts is None:
            await self._list(f"{self.listing_command} {number}")
        return self._waves.setdefault(number, None)

    async def group(self, launch: Launch, group: Vec3) -> list[Roster]:
        await self.hosts()
        return await self.rosters(sorted(self._groups.get((launch, group), []), key=lambda wave: wave.number))

    async def rosters(self, waves: Sequence[Wave]) -> list[Roster]:
        if missing := [wave for wave in waves if wave.number not in self._rosters]:
            self._rosters |= {roster.wave.number: roster for roster in await self.read_rosters(missing)}
        return [self._rosters[wave.number] for wave in waves]

    async def roster(self, number: int) -> Roster | None:
        wave = await self.wave(number)
        return (await self.rosters([wave]))[0] if wave else None

    async def seat(self, thread: Thread) -> Seat | None:
        """None for a host thread, and for a lane that isn't running now."""
        if isinstance(thread, Unplaced):
            roster = await self.roster(thread.number)
            return _seat_in([roster] if roster else [], thread)
        if not isinstance(thread, Lane):
            return None
        if self._last_found and self._last_found[0] == thread:
            await self.wave(self._last_found[1])
        known = await self.rosters(self._groups.get((thread.launch, thread.group), []))
        return _seat_in(known, thread) or _seat_in(await self.group(thread.launch, thread.group), thread)

    def remember(self, lane: Lane, seat: Seat) -> None:
        self._last_found = lane, seat.number


def _seat_in(rosters: Sequence[Roster], thread: Thread) -> Seat | None:
    return next((Seat(roster, roster.indices[thread]) for roster in rosters if thread in roster.indices), None)
