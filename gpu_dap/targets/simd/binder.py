"""Breakpoints at which one wave halts at a time."""

from __future__ import annotations

import re
from pathlib import Path

from gpu_dap.control.breakpoints import Binding, Hit
from gpu_dap.control.debuggee import Debuggee
from gpu_dap.control.halts import Cause, Halt
from gpu_dap.control.sources import read_text
from gpu_dap.expressions.outline import function_around
from gpu_dap.mi.commands import console
from gpu_dap.model.breakpoints import SourceLine, Status
from gpu_dap.model.filters import Filter
from gpu_dap.model.lanes import Lane, Thread
from gpu_dap.targets.host.binder import HostBinder, unbound
from gpu_dap.targets.simd.blame import only_candidate, some_lane
from gpu_dap.targets.simd.parts import SimdParts
from gpu_dap.targets.simd.waves import Unplaced, Wave, WaveLanes, on_device


class SimdBinder(HostBinder):
    awaits_lines = True

    def __init__(self, debuggee: Debuggee, parts: SimdParts) -> None:
        super().__init__(debuggee, parts.snapshots)
        self._snapshots, self._reader, self._program = parts.snapshots, parts.reader, debuggee.program
        self._conditions, self._entries = parts.conditions, parts.entries
        self.has_device_code = False

    @property
    def counts_launches(self) -> bool:
        return self._entries.can_count(may_have_launched=self.has_device_code)

    async def bind(self, binding: Binding) -> None:
        if binding.breakpoint.names_launches:
            await self._entries.watch()
        await super().bind(binding)

    def status(self, binding: Binding) -> Status:
        status, location = super().status(binding), binding.location
        has_moved = isinstance(location, SourceLine) and status.line != location.line
        # Until its code object loads, a kernel's line binds to some later line of the host's.
        return unbound(binding) if has_moved and not self.has_device_code and not binding.reached_line else status

    async def hits(self, halt: Halt, stepped: Thread | None) -> list[Hit]:
        if not on_device(halt.thread):
            return [hit for hit in await super().hits(halt, stepped) if not await self._is_astray(hit.binding, halt)]
        now = self._snapshots.now
        lanes = (await now.device.running_slot(halt.thread)).lanes
        hits = [await self._by_wave(hit, halt, lanes) for hit in await self._watchpoints.hits(halt)]
        for binding in self._bindings.at(halt.frame.address) if halt.cause in (Cause.BREAKPOINT, Cause.LAUNCH) else []:
            is_named = any(site.number == halt.record.get("bkptno") for site in binding.sites)
            mask = self._reader.hit_mask(halt.record) if is_named else None
            arrived = sorted(lanes.among(lanes.active if mask is None else mask), key=lambda each: each != halt.thread)
            if launch := lanes.wave.launch:
                self._bindings.note_grid(binding, launch.grid)
            if arrived:
                await self._conditions.offer(binding, now, arrived[0])
            if isinstance(stepped, Unplaced) and binding.breakpoint.message is None:
                # Others are kept from taking over a step only for a lane that has coordinates.
                arrived = [thread for thread in arrived if thread == stepped]
            hits.append(self._filtered(binding, lanes.wave, arrived))
        return hits

    def _filtered(self, binding: Binding, wave: Wave, arrived: list[Thread]) -> Hit:
        wanted = binding.condition.filter
        if wanted and wanted.names_launches and wave.launch and wave.launch.number is None:
            note = f"The launches of {wave.launch.kernel} can't be counted, as we saw no call that names it"
            self._notices.say(f"{note}. So the breakpoint at {binding.location} stops in each.", once=True)
            grid = wave.launch.grid
            matching = [lane for lane in arrived if isinstance(lane, Lane) and wanted.matches(grid, lane.item)]
            return Hit(binding, matching, note)
        if not wanted or wave.launch:
            return Hit(binding, list(filter(binding.breakpoint.admits, arrived)))
        if not self._may_hold(wave, wanted):
            return Hit(binding, [])
        note = f"The filter at {binding.location} can't be checked, as the lanes' ids are unknown"
        self._notices.say(f"{note}. So it stops in every {self._reader.noun} that may match.", once=True)
        return Hit(binding, arrived, note)

    def _may_hold(self, wave: Wave, wanted: Filter) -> bool:
        """Whether a wave without a launch may have a lane that matches."""
        return True

    async def _by_wave(self, hit: Hit, halt: Halt, lanes: WaveLanes) -> Hit:
        """Any of the wave's lanes may have made the store."""
        culprit, point = only_candidate(lanes, await self._reader.reports_memory_exactly()), hit.binding.breakpoint
        note = hit.note.replace(halt.thread.name, culprit.name if culprit else some_lane(lanes))
        candidates = [culprit] if culprit else lanes.among(lanes.active) or [halt.thread]
        matching = [thread for thread in candidates if point.admits(thread) or not lanes.wave.launch]
        return Hit(hit.binding, matching if point.condition.expression else matching[:1], note)

    async def _is_astray(self, binding: Binding, halt: Halt) -> bool:
        """Whether a kernel's line has bound to its stub, to a later function, or to the one around its lambda."""
        location, frame = binding.location, halt.frame
        if not isinstance(location, SourceLine):
            return False
        if "__device_stub__" in frame.function:
            return True
        text = read_text(Path(frame.file or location.path))
        own = function_around(text, location.line)
        outer = own and function_around(text, own.start)
        if frame.line <= location.line and not outer:
            return False
        first = await self._first_line_at(frame.address)
        if own and outer and outer.start <= first < own.start:
            # Unless it is a host's lambda that has been inlined there.
            return all(
                each.address != frame.address for each in (await self._snapshots.now.stacks.stack(halt.host))[1:2]
            )
        return frame.line > location.line and first > location.line

    async def _first_line_at(self, address: int) -> int:
        """Of the function that has the address. 0 if it isn't known."""
        symbol = (await self._mi.pipeline([console(f"info symbol {address:#x}")]))[0].console
        offset = re.search(r" \+ (\d+) in section", symbol)
        start = address - int(offset[1] if offset else 0)
        first = re.match(r"Line (\d+)", (await self._mi.pipeline([console(f"info line *{start:#x}")]))[0].console)
        return int(first[1]) if first else 0
