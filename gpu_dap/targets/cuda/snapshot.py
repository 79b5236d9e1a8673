"""A halted GPU."""

from __future__ import annotations

import contextlib
import itertools
import os
import re
from collections.abc import Sequence
from dataclasses import dataclass, field

from gpu_dap.control.debuggee import Debuggee
from gpu_dap.control.snapshot import Snapshot
from gpu_dap.expressions.builtins import with_block_variables
from gpu_dap.expressions.outline import function_around
from gpu_dap.expressions.tree import Node, names_in
from gpu_dap.mi.commands import evaluate
from gpu_dap.mi.debugger import Debugger
from gpu_dap.mi.records import DebuggerError
from gpu_dap.model.grid import Vec3
from gpu_dap.model.lanes import Frame, HostThread, Lane, LaneGroup, LaneState, Launch, Place, Scope, Thread
from gpu_dap.model.memory import MemoryAddress
from gpu_dap.targets.cuda import sass
from gpu_dap.targets.cuda.barriers import Barriers, Distances
from gpu_dap.targets.cuda.device import MAX_BLOCK_QUERIES, Additions, Device, Standing
from gpu_dap.targets.cuda.diagnosis import Diagnosis
from gpu_dap.targets.cuda.grids import TrueGrids
from gpu_dap.targets.cuda.inlining import Inlining
from gpu_dap.targets.cuda.memory import CudaMemory
from gpu_dap.targets.cuda.placeholders import refuse_placeholders
from gpu_dap.targets.cuda.places import CudaPlaces
from gpu_dap.targets.cuda.pointers import Pointers
from gpu_dap.targets.cuda.tables import WARP_SIZE, Warp, rank
from gpu_dap.targets.cuda.variables import CudaVariables
from gpu_dap.targets.host.lanes import selected_host_place
from gpu_dap.targets.host.memory import HostMemory
from gpu_dap.targets.host.origins.routines import PREFIX
from gpu_dap.targets.host.stacks import HostStacks, frame_before, is_system

GPU_CORE = "EM_CUDA"
_SCANNED = 1 << 18
_TOOLKIT_SOURCE = re.compile(
    r"/(?:cuda[^/]*|targets/[\w-]+-linux|nvidia/[^/]+)/include/|/site-packages/(?:numba|triton)"
)
_STATIC_RUNTIME = re.compile(r"cuda[A-Z]|__cudart|libcudart_static|cudart::")


def is_runtime(frame: Frame) -> bool:
    if (not frame.file and _STATIC_RUNTIME.match(frame.function)) or is_system(frame):
        return True
    return bool(_TOOLKIT_SOURCE.search(os.path.normpath(frame.file or "."))) or frame.library_name.startswith("libcuda")


@dataclass
class Lasting:
    """What outlives a snapshot."""

    grids: TrueGrids
    distances: Distances = field(default_factory=dict)
    # Until the process goes on.
    diagnosis: Diagnosis | None = None


class CudaStacks(HostStacks):
    def __init__(self, debuggee: Debuggee, places: CudaPlaces, barriers: Barriers, known: Lasting) -> None:
        super().__init__(places, is_runtime, debuggee.libraries)
        self._mi, self._sources, self._barriers, self.known = debuggee.mi, debuggee.program.sources, barriers, known
        self.inlining, self._debuggee = Inlining(debuggee.mi), debuggee
        self._chains: dict[tuple[Frame, int], list[Frame]] = {}

    async def fetch(self, threads: Sequence[Thread]) -> None:
        for thread in threads:
            if (
                isinstance(thread, HostThread)
                and thread not in self._stacks
                and not self._debuggee.libraries.are_all_read
            ):
                with contextlib.suppress(DebuggerError):
                    await self._read_libraries_of(thread)
        await super().fetch(threads)

    async def _read_libraries_of(self, thread: HostThread) -> None:
        """cuda-gdb takes a frame in an unread library for a kernel's, and fails. So the stack's words are looked at."""
        top = await self._places.at(Place(thread), [evaluate(f"(long)${name}") for name in ("rip", "rsp", "fs_base")])
        code, stack, own = (int(each["value"]) for each in top)
        # All stacks but the first end at their thread's own memory.
        size = min(_SCANNED, own - stack) if own > stack else _SCANNED
        data = await HostMemory(self._debuggee).read(MemoryAddress(stack), size)
        await self._debuggee.libraries.read_those_at({code, *memoryview(data[: len(data) & ~7]).cast("Q")})

    async def frames(self, thread: Thread) -> list[Frame]:
        shown, diagnosis = await super().frames(thread), self.known.diagnosis
        if not shown or not isinstance(thread, Lane):
            return shown
        if diagnosis and thread in diagnosis.lanes:
            shown = diagnosis.as_at_fault(shown, await self.stack(thread), self.is_users)
        elif back := await self._barriers.distance(thread) or await self._trap_distance(thread):
            top = await frame_before(self._mi, self, thread, back)
            function = function_around(self._sources.text_of(top.file), top.line)
            if not top.hides_inlining and not (function and shown[0].line not in function):
                return [top, *await self._with_inlined(shown[1:])]
            here = [frame for frame in await self.stack(thread) if frame.address == top.address]
            chain = await self._chain(here[-1], top.address - back) or [top]
            return [*chain, *await self._with_inlined([frame for frame in shown if frame.level > chain[-1].level])]
        return await self._with_inlined(shown)

    async def _trap_distance(self, lane: Lane) -> int | None:
        """With -G, the trap is in a routine of the toolkit's."""
        return await self._barriers.trap_distance(lane) if self.is_users((await self.stack(lane))[0]) else None

    async def _with_inlined(self, frames: list[Frame]) -> list[Frame]:
        found = []
        for frame in frames:
            call = frame.address - sass.SIZE * bool(frame.level)
            found += (frame.hides_inlining and await self._chain(frame, call)) or [frame]
        return found

    async def _chain(self, real: Frame, address: int) -> list[Frame]:
        if (real, address) not in self._chains:
            frames = await self.inlining.frames_at(real, address)
            self._chains[real, address] = list(filter(self.is_users, frames)) or frames
        return self._chains[real, address]


class _Lanes:
    def __init__(self, mi: Debugger, device: Device, stacks: CudaStacks, barriers: Barriers) -> None:
        self._mi, self._device, self._stacks, self._barriers = mi, device, stacks, barriers
        self.host_threads = device.host_threads

    async def launches(self) -> list[Launch]:
        return list((await self._device.launches()).values())

    async def by_place(self, exact: bool) -> list[LaneGroup]:
        found = await self._device.standing(exact)
        if diagnosis := self._stacks.known.diagnosis:
            found = [part for each in found for part in each.split(diagnosis.lanes)]
        await self._stacks.fetch([each.first for each in found])
        placed, probing = [], list[Standing]()
        for each in found:
            is_ours = any(PREFIX in frame.function for frame in await self._stacks.stack(each.first))
            # A probe's address doesn't tell which line it was called from.
            if is_ours and not self._device.additions.have_one_caller():
                probing += each.by_warp()
            else:
                placed.append(each)
        placed += probing if exact else probing[:MAX_BLOCK_QUERIES]
        await self._stacks.fetch([each.first for each in placed])
        shown = [(each, await self._stacks.frames(each.first)) for each in placed]
        # Lanes at one address share the calls that are inlined there, and perhaps no others.
        chains = [(each, [one for one in frames if one.address == frames[0].address]) for each, frames in shown]
        return [LaneGroup(chain[0], each.count, each.__iter__, tuple(chain[1:])) for each, chain in chains if chain]

    async def neighbours(self, lane: Lane, scope: Scope) -> list[Lane]:
        warps = await self._device.warps_of([(lane.launch, lane.group)])
        own = await self._device.warp_of(lane)
        return [
            other
            for warp in warps
            if scope == "group" or warp == own
            for other in warp.lanes(warp.active | warp.divergent)
        ]

    async def running_groups(self, launch: Launch) -> list[tuple[Lane, Frame]]:
        firsts: dict[Vec3, Warp] = {}
        for warp in await self._device.warps():
            if warp.launch == launch:
                firsts.setdefault(warp.block, warp)
        examples = {warp.address: warp for warp in firsts.values()}
        frames = {address: (await self._stacks.frames(warp.first_active))[0] for address, warp in examples.items()}
        return [(warp.first_active, frames[warp.address]) for warp in firsts.values()]

    async def states(self, lanes: Sequence[Lane]) -> dict[Lane, LaneState]:
        await self._device.warps_of((lane.launch, lane.group) for lane in lanes)
        states = {}
        for lane in lanes:
            if (warp := await self._device.warp_of(lane)) and warp.holds(lane, warp.active | warp.divergent):
                states[lane] = LaneState.ACTIVE if warp.holds(lane, warp.active) else LaneState.INACTIVE
                if await self._barriers.distance(lane):
                    states[lane] = LaneState.AT_BARRIER
        return states

    async def selected(self, before: Place) -> Place:
        if lane := await self._device.selected():
            return Place(lane, int((await self._mi.send("-stack-info-frame"))["frame"]["level"]))
        return await selected_host_place(self._mi)


@dataclass
class CudaSnapshot(Snapshot):
    places: CudaPlaces
    stacks: CudaStacks
    memory: CudaMemory
    mi: Debugger
    device: Device
    barriers: Barriers

    @classmethod
    def take(cls, debuggee: Debuggee, known: Lasting, additions: Additions) -> CudaSnapshot:
        mi = debuggee.mi
        device, places = Device(mi, debuggee.program.core_machine != GPU_CORE, additions, known.grids), CudaPlaces(mi)
        barriers = Barriers(device, places, debuggee.bindings, known.distances)
        stacks = CudaStacks(debuggee, places, barriers, known)
        lanes, memory = _Lanes(mi, device, stacks, barriers), CudaMemory(debuggee, places, stacks, device)
        variables = CudaVariables(mi, stacks, debuggee.program.sources)
        return cls(debuggee.program, places, stacks, lanes, memory, variables, mi, device, barriers)

    async def meant(self, place: Place, expression: Node) -> Node:
        meant, lane = await super().meant(place, expression), place.lane
        if not lane and names_in(meant):
            on_device = self.program.sources.definitions_at(await self.frame_at(place)).on_device
            await refuse_placeholders(self.places, place, meant, on_device)
        is_wrong = lane and self.stacks.known.grids.is_misreported(lane.launch.key)
        return with_block_variables(meant, lane, only="gridDim") if lane and is_wrong else meant

    async def lowered(self, place: Place, expression: Node) -> str:
        if place.lane:
            expression = await Pointers(self.mi, self.places, self.stacks, place).mended(expression)
        return await super().lowered(place, expression)

    async def in_step(self, lanes: Sequence[Lane]) -> dict[Lane, Lane]:
        found: dict[Lane, Lane] = {}
        for (launch, group, number), own in itertools.groupby(
            lanes, lambda lane: (lane.launch, lane.group, rank(lane) // WARP_SIZE)
        ):
            warp = next((each for each in await self.device.warps_of([(launch, group)]) if each.number == number), None)
            if active := [lane for lane in own if warp and warp.holds(lane, warp.active)]:
                found |= dict.fromkeys(active, active[0])
        return found
