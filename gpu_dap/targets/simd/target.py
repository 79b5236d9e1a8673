"""The part of the Target protocol that is the same wherever the debugger's threads are waves."""

from __future__ import annotations

import itertools
import re
from collections import defaultdict
from collections.abc import Hashable, Iterator, Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import ClassVar

from gpu_dap.mi.commands import console, evaluate, with_options
from gpu_dap.mi.debugger import Debugger
from gpu_dap.mi.records import DebuggerError, Fields, Record
from gpu_dap.model import builtins
from gpu_dap.model.breakpoints import Binding, Breakpoint, SourceLine
from gpu_dap.model.config import Config
from gpu_dap.model.filters import Filter
from gpu_dap.model.grid import Vec3
from gpu_dap.model.lanes import Crowd, Dialect, Frame, HostThread, Lane, LaneState, Launch, Place, Thread
from gpu_dap.model.memory import MemoryAddress
from gpu_dap.model.stops import Cause, Fault, Halt, StepKind
from gpu_dap.targets import parsing, stepping
from gpu_dap.targets.base import MAX_FRAMES, Hit, Observer, Scope, Target, passes_filter
from gpu_dap.targets.program import Program
from gpu_dap.targets.simd.conditions import Conditions
from gpu_dap.targets.simd.device import Device
from gpu_dap.targets.simd.kernels import Kernels
from gpu_dap.targets.simd.waves import Roster, Seat, Unplaced, Wave

# For a list of threads, this many waves are looked into, besides one at each address.
_SAMPLED_WAVES = 16
_WAVE_ENDED = ("no-resumed", "unavailable")
_MEMORY_SIGNALS = ("SIGSEGV", "SIGBUS")


class SimdTarget(Target):
    native_dialect: ClassVar[Dialect]
    # The debugger's variable for the selected lane's index.
    lane_variable: ClassVar[str]
    # What the vendor calls a wave.
    wave_noun: ClassVar[str]
    device: Device

    def __init__(self, mi: Debugger, config: Config, program: Program, scratch: Path, observer: Observer) -> None:
        super().__init__(mi, config, program, scratch, observer)
        self.kernels = Kernels(mi, program, self.native_dialect, partial(observer.say, once=True))
        self.has_device_code = False
        self._conditions = Conditions(mi, self.breakpoints)
        self._wave_stacks: dict[int, list[Frame]] = {}
        self._stepped: Thread | None = None
        self._halted_in: int | None = None
        self._selection_is_gone = False

    # What a vendor supplies

    def lane_options(self, seat: Seat) -> str:
        """MI's options that name the lane, after `--thread`."""
        return f"--lane {seat.index}"

    def lane_selection(self, seat: Seat) -> str:
        raise NotImplementedError

    def hit_mask(self, record: Fields) -> int | None:
        """The lanes that made a breakpoint stop, if the debugger says."""
        raise NotImplementedError

    async def reports_memory_exactly(self) -> bool:
        """Whether a wave halts right at the access that faulted, and so with the lanes that made it."""
        return False

    async def configure(self) -> None:
        await super().configure()
        if self.config.break_on_launch:
            self.observer.say(
                f"{self.debugger_name} can't stop at every kernel launch, so `breakOnLaunch` does nothing. "
                "Set a function breakpoint on the kernel, or a breakpoint on its first line."
            )

    # Acting at a place

    async def seat(self, thread: Thread) -> Seat:
        if seat := await self.device.seat(thread):
            return seat
        raise DebuggerError(f"{thread.name} is not running now.")

    async def at(self, place: Place, commands: Sequence[str]) -> list[Record]:
        if not on_device(place.thread):
            return await super().at(place, commands)
        seat = await self.seat(place.thread)
        options = " ".join(filter(None, [f"--thread {seat.number}", self.lane_options(seat), f"--frame {place.level}"]))
        return await self.mi.pipeline([with_options(command, options) for command in commands])

    async def select(self, place: Place) -> None:
        if on_device(place.thread):
            await self.mi.send(self.lane_selection(await self.seat(place.thread)))
            await self.mi.send(f"-stack-select-frame {place.level}")
        else:
            await super().select(place)

    async def selected(self, before: Place, output: str) -> Place:
        number, lane, frame = await self.mi.pipeline(
            [evaluate("$_gthread"), evaluate(self.lane_variable), "-stack-info-frame"]
        )
        if not frame.ok:
            return before
        thread: Thread = HostThread(parsing.integer(number["value"]))
        if roster := await self.device.roster(parsing.integer(number["value"])):
            index = parsing.integer(lane["value"]) if lane.ok and lane["value"] != "void" else 0
            if index not in roster.threads:
                self.observer.say(f"Lane {index} has no work-item, so the editor stays where it was.")
                return before
            thread = roster.threads[index]
        return Place(thread, int(frame["frame"]["level"]))

    async def host_place(self) -> Place:
        return Place(next(iter(await self.device.hosts()), HostThread(1)))

    # Running

    def on_record(self, record: Record) -> None:
        # A wave's end and a silent breakpoint give a bare `*stopped`, which must not pass for no halt at all.
        is_bare = record.name == "stopped" and not record.text
        super().on_record(replace(record, text='stopped-threads="all"') if is_bare else record)

    async def restore(self) -> None:
        locking = (await self.mi.pipeline(["-gdb-show scheduler-locking"]))[0].fields.get("value", "")
        if locking in ("on", "step"):
            await self.mi.send("-gdb-set scheduler-locking off")
            self.observer.say(
                "scheduler-locking has been turned off again: with it, a step never gets past a barrier, and a "
                "pause can hang the debugger. A step stays on its lane without it."
            )

    async def arm(self, stepping_at: Place | None) -> None:
        await self._conditions.take_back_rejected()
        if self._selection_is_gone:
            # The debugger refuses to continue while a thread that has ended is selected.
            await self.mi.pipeline(self.selection(await self.host_place())[:1])
            self._selection_is_gone = False

    def forget(self) -> None:
        super().forget()
        self.device.forget()
        self._wave_stacks.clear()

    async def interpret(self, record: Fields) -> Halt:
        halt = await super().interpret(record)
        if halt.cause is not Cause.EXIT and ("thread-id" not in record or record.get("reason") in _WAVE_ENDED):
            self._selection_is_gone = True
            return replace(halt, cause=Cause.INTERNAL, thread=(await self.host_place()).thread)
        return halt

    async def thread_of(self, record: Fields) -> Thread:
        self._halted_in = int(record.get("thread-id", 1))
        if not (roster := await self.device.roster(self._halted_in)):
            return HostThread(self._halted_in)
        if self._stepped in roster.indices:
            return self._stepped
        mask = self.hit_mask(record) or roster.active
        current = 1 << int(record["lane-id"]) if "lane-id" in record else 0
        return roster.first(mask & current or mask) or HostThread(self._halted_in)

    async def step(self, go: stepping.Go, thread: Thread, kind: StepKind) -> Halt | None:
        if not on_device(thread):
            return await super().step(go, thread, kind)

        async def is_waiting() -> bool:
            seat = await self.device.seat(thread)
            return bool(seat and not seat.is_active and not kind.by_instruction)

        async def go_until_active(place: Place, command: str) -> Halt:
            """The lines that the wave runs while the lane is masked off are not the lane's."""
            halt = await go(place, command)
            while await is_waiting():
                halt = await go(Place(thread), StepKind.OVER.value)
            return halt

        if isinstance(thread, Lane):
            self.device.remember(thread, await self.seat(thread))
        self._stepped = thread
        try:
            if not await is_waiting():
                return await super().step(go_until_active, thread, kind)
            halt = await go_until_active(Place(thread), StepKind.OVER.value)
            return None if await self.device.seat(thread) else halt
        finally:
            self._stepped = None

    async def fault(self, halt: Halt) -> Fault:
        if not on_device(halt.thread):
            return await super().fault(halt)
        name = halt.record.get("signal-name", "signal")
        meaning = halt.record.get("signal-meaning", name)
        roster, is_memory = (await self.seat(halt.thread)).roster, name in _MEMORY_SIGNALS
        is_exact = not is_memory or await self.reports_memory_exactly()
        if culprit := _only_candidate(roster, is_exact):
            return Fault(name, f"{meaning} on the GPU", culprit, suspects=(culprit,))
        details = f"The debugger names the {self.wave_noun}, not the lane."
        details += "" if is_exact else f" {self.late_report_hint()}"
        return Fault(name, f"{meaning} on the GPU, by {self._some_lane(roster)}", halt.thread, details=details)

    def late_report_hint(self) -> str:
        return "It may have run on past the line that faulted."

    def _some_lane(self, roster: Roster) -> str:
        lanes = roster.lanes()
        span = f" ({lanes[0].position} to {lanes[-1].position})" if lanes else ""
        return f"an unknown lane of {roster.wave.label}{span}"

    def is_device_fault(self, halt: Halt) -> bool:
        return on_device(halt.thread)

    # Breakpoints

    def binding(self, point: Breakpoint) -> Binding:
        binding, location = super().binding(point), point.location
        has_moved = isinstance(location, SourceLine) and binding.line != location.line
        # Until its code object loads, a kernel's line binds to some later line of the host's.
        if has_moved and not self.has_device_code and not point.reached_line:
            return super().binding(replace(point, sites={}))
        return binding

    async def hits(self, halt: Halt, only_its_warp: bool) -> list[Hit]:
        if not on_device(halt.thread):
            hits = await super().hits(halt, only_its_warp)
            return [hit for hit in hits if not await self._has_strayed(hit.breakpoint, halt.frame)]
        roster = (await self.seat(halt.thread)).roster
        if halt.cause is Cause.WATCHPOINT:
            return [await self._by_wave(hit, halt, roster) for hit in await super().hits(halt, only_its_warp)]
        if halt.cause is not Cause.BREAKPOINT:
            return []
        hits = []
        for point in self.breakpoints.at(halt.frame.address):
            is_named = halt.record.get("bkptno") in point.sites
            if point.foreign and not is_named:
                continue
            if launch := roster.wave.launch:
                await self._note_launch(point, launch)
            mask = self.hit_mask(halt.record) if is_named else None
            arrived = roster.among(roster.active if mask is None else mask)
            hits.append(self._filtered(point, roster, sorted(arrived, key=lambda thread: thread != halt.thread)))
        return hits

    async def _note_launch(self, point: Breakpoint, launch: Launch) -> None:
        if launch.grid not in point.grids:
            point.note_grid(launch.grid)
            self.observer.breakpoints_changed()
        await self._conditions.offer(point, launch)

    def _filtered(self, point: Breakpoint, roster: Roster, arrived: list[Thread]) -> Hit:
        if isinstance(self._stepped, Unplaced) and point.log_message is None:
            # The session keeps others from taking over a step only for a lane that has coordinates.
            arrived = [thread for thread in arrived if thread == self._stepped]
        wanted = point.condition.filter
        if not wanted or roster.wave.launch:
            return Hit(point, [thread for thread in arrived if passes_filter(point, thread)])
        if not self.may_hold(roster.wave, wanted):
            return Hit(point, [])
        note = f"The filter at {point.location} can't be checked, as the lanes' ids are unknown"
        self.observer.say(f"{note}. So it stops in every {self.wave_noun} that may match.", once=True)
        return Hit(point, arrived, note)

    def may_hold(self, wave: Wave, wanted: Filter) -> bool:
        """Whether a wave without a launch may have a lane that matches."""
        return True

    async def _by_wave(self, hit: Hit, halt: Halt, roster: Roster) -> Hit:
        """Any of the wave's lanes may have made the store."""
        culprit = _only_candidate(roster, await self.reports_memory_exactly())
        note = hit.note.replace(halt.thread.name, culprit.name if culprit else self._some_lane(roster))
        candidates = [culprit] if culprit else roster.among(roster.active) or [halt.thread]
        matching = [thread for thread in candidates if passes_filter(hit.breakpoint, thread) or not roster.wave.launch]
        return Hit(hit.breakpoint, matching if hit.breakpoint.condition.expression else matching[:1], note)

    async def _has_strayed(self, point: Breakpoint, frame: Frame) -> bool:
        """Whether a line with no host code has bound to a kernel's stub, or to a later function."""
        location = point.location
        if not isinstance(location, SourceLine) or point.foreign:
            return False
        if "__device_stub__" in frame.function:
            return True
        if frame.line <= location.line:
            return False
        symbol = (await self.mi.pipeline([console(f"info symbol {frame.address:#x}")]))[0].console
        offset = re.search(r" \+ (\d+) in section", symbol)
        start = frame.address - int(offset[1] if offset else 0)
        first = re.match(r"Line (\d+)", (await self.mi.pipeline([console(f"info line *{start:#x}")]))[0].console)
        return bool(first and int(first[1]) > location.line)

    # Threads

    async def host_threads(self) -> list[HostThread]:
        """With them, what has no coordinates: the lanes of the wave that halted, and one of each other wave."""
        unplaced = [wave for wave in await self.device.waves() if not wave.launch]
        unplaced.sort(key=lambda wave: wave.number != self._halted_in)
        shown = [
            thread
            for roster in await self.device.rosters(unplaced[: self.config.max_lanes])
            for thread in (roster.among(roster.active) if roster.wave.number == self._halted_in else [roster.first()])
            if isinstance(thread, Unplaced)
        ]
        return [*shown[: self.config.max_lanes], *await self.device.hosts()]

    async def launches(self) -> list[Launch]:
        return list(dict.fromkeys(wave.launch for wave in await self.device.waves() if wave.launch))

    async def crowds(self, exact: bool) -> list[Crowd]:
        waves = [wave for wave in await self.device.waves() if wave.launch]
        if not exact:
            examples = {(wave.launch, wave.frame.address): wave for wave in reversed(waves)}
            waves = list(dict.fromkeys([*waves[:_SAMPLED_WAVES], *reversed(examples.values())]))
        standing: dict[Hashable, list[list[Lane]]] = defaultdict(list)
        waiting: dict[Hashable, list[list[Lane]]] = defaultdict(list)
        for roster, where in zip(await self.device.rosters(waves), await self._whereabouts(waves), strict=True):
            if active := roster.lanes(roster.active):
                standing[roster.wave.launch, where].append(active)
            if inactive := roster.lanes(~roster.active):
                waiting[roster.wave.launch].append(inactive)
        return [
            Crowd(frames[0], sum(map(len, parts)), partial(_all_of, parts))
            for parts in [*standing.values(), *waiting.values()]
            if (frames := await self.frames(parts[0][0]))
        ]

    async def _whereabouts(self, waves: Sequence[Wave]) -> list[Frame]:
        """Each wave's innermost frame of the user's. One inside a barrier's function may have any caller."""
        await self._fetch_wave_stacks([wave.number for wave in waves if not self.is_users(wave.frame)])
        return [next(filter(self.is_users, self._wave_stacks.get(wave.number, [])), wave.frame) for wave in waves]

    async def neighbours(self, lane: Lane, scope: Scope) -> list[Lane]:
        if scope == "group":
            return [other for roster in await self.device.group(lane.launch, lane.group) for other in roster.lanes()]
        seat = await self.device.seat(lane)
        return seat.roster.lanes() if seat else []

    async def running_groups(self, launch: Launch) -> list[tuple[Lane, Frame]]:
        firsts: dict[Vec3, Wave] = {}
        for wave in await self.device.waves():
            if wave.launch == launch:
                firsts.setdefault(wave.group, wave)
        waves = list(firsts.values())
        found = zip(await self.device.rosters(waves), await self._whereabouts(waves), strict=True)
        groups = [(lane, frame) for roster, frame in found if isinstance(lane := roster.first(), Lane)]
        return sorted(groups, key=lambda group: launch.grid.linear(group[0].item))

    async def states(self, lanes: Sequence[Lane]) -> dict[Lane, LaneState]:
        seats = {lane: await self.device.seat(lane) for lane in lanes}
        return {
            lane: LaneState.ACTIVE if seat.is_active else LaneState.INACTIVE for lane, seat in seats.items() if seat
        }

    async def _fetch_wave_stacks(self, numbers: Sequence[int]) -> None:
        missing = [number for number in dict.fromkeys(numbers) if number not in self._wave_stacks]
        commands = [f"-stack-list-frames --thread {number} 0 {MAX_FRAMES - 1}" for number in missing]
        for number, result in zip(missing, await self.mi.pipeline(commands), strict=True):
            self._wave_stacks[number] = [parsing.frame(fields) for fields in result.fields.get("stack", [])]

    async def fetch_stacks(self, threads: Sequence[Thread]) -> None:
        """A wave has one stack for all of its lanes."""
        seats = {thread: await self.device.seat(thread) for thread in threads if on_device(thread)}
        await self._fetch_wave_stacks([seat.number for seat in seats.values() if seat])
        self._stacks |= {thread: self._wave_stacks[seat.number] if seat else [] for thread, seat in seats.items()}
        await super().fetch_stacks(threads)

    async def frames(self, thread: Thread) -> list[Frame]:
        shown = await super().frames(thread)
        seat = await self.device.seat(thread)
        if not seat or seat.is_active or not shown:
            return shown
        self.observer.say(
            f"An [inactive] lane waits while its {self.wave_noun} runs another branch. The debugger doesn't know "
            "where, so the lane has no line until it is active again. Step it to get there.",
            once=True,
        )
        return [replace(shown[-1], line=0)]

    # Values

    def expand(self, place: Place, expression: str) -> str:
        return builtins.expand_work_item_calls(expression, place.lane) if place.lane else expression

    async def variable_names(self, place: Place) -> list[str]:
        """Without a lane, as their values are not read."""
        number = (await self.seat(place.thread)).number
        listed = await self.mi.send(f"-stack-list-variables --thread {number} --frame {place.level} --no-values")
        return [fields["name"] for fields in listed["variables"]]

    async def read_at(self, place: Place, spelled: str, address: MemoryAddress, count: int) -> bytes:
        """As many of the bytes as can be read, from the first."""
        result = (await self.at(replace(place, level=0), [f"-data-read-memory-bytes {spelled} {count}"]))[0]
        blocks = result["memory"] if result.ok else []
        readable = blocks and parsing.address(blocks[0]["begin"]) == address.offset
        return bytes.fromhex(blocks[0]["contents"]) if readable else b""

    async def place_for_code(self, focus: Place, address: int) -> Place:
        """The selected thread decides the instruction set, so find one that has this code on its stack."""
        known = [thread for thread, stack in self._stacks.items() if any(frame.address == address for frame in stack)]
        if not known or focus.thread in known:
            return focus
        seat = await self.device.seat(known[0])
        return Place((seat and seat.roster.first()) or known[0])


def on_device(thread: Thread) -> bool:
    return isinstance(thread, Lane | Unplaced)


def _only_candidate(roster: Roster, mask_is_of_the_event: bool) -> Lane | None:
    candidates = roster.lanes(roster.active if mask_is_of_the_event else -1)
    return candidates[0] if len(candidates) == 1 else None


def _all_of(parts: list[list[Lane]]) -> Iterator[Lane]:
    return itertools.chain.from_iterable(parts)
