"""A halted CPU runtime. Each lane is looked at through the worker thread that runs or holds it."""

from __future__ import annotations

import contextlib
import itertools
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, replace

from gpu_dap.control.debuggee import Debuggee
from gpu_dap.control.snapshot import Snapshot
from gpu_dap.control.sources import Unit
from gpu_dap.expressions.probes import NotCompilable
from gpu_dap.expressions.tree import Node
from gpu_dap.mi.debugger import Debugger
from gpu_dap.mi.records import Record
from gpu_dap.model.errors import UserError
from gpu_dap.model.grid import Vec3
from gpu_dap.model.lanes import Frame, HostThread, Lane, LaneGroup, LaneState, Launch, Place, Scope, Thread
from gpu_dap.targets.cpu.builds import Builds
from gpu_dap.targets.cpu.callees import Callees
from gpu_dap.targets.cpu.code import BODY_PREFIX, CodeCache, is_runtime
from gpu_dap.targets.cpu.kernels import Kernels
from gpu_dap.targets.cpu.places import ThreadPlaces
from gpu_dap.targets.cpu.prototypes import with_prototypes
from gpu_dap.targets.cpu.variables import LaneVariables
from gpu_dap.targets.cpu.waiting import turn_of
from gpu_dap.targets.cpu.worker import Worker
from gpu_dap.targets.cpu.workers import Workers
from gpu_dap.targets.host.lanes import list_host_threads, selected_host_place
from gpu_dap.targets.host.memory import HostMemory
from gpu_dap.targets.host.places import HostPlaces
from gpu_dap.targets.host.stacks import HostStacks


class _Places(HostPlaces):
    def __init__(self, mi: Debugger, threads: ThreadPlaces, workers: Workers) -> None:
        super().__init__(mi)
        self._threads, self._workers = threads, workers

    async def at(self, place: Place, commands: Sequence[str]) -> list[Record]:
        if place.lane:
            return await self._workers.at(place.lane, place.level, commands)
        return await self._threads.at(place, commands)

    async def at_each(self, places: Sequence[Place], commands: Sequence[str]) -> list[list[Record] | UserError]:
        """Lanes that wait together are asked in one batch."""
        leaders = await self._workers.in_step([place.lane for place in places if place.lane])
        results: list[list[Record] | UserError] = []
        for (leader, level), run in itertools.groupby(
            places, lambda each: (each.lane and leaders.get(each.lane), each.level)
        ):
            own = list(run)
            if leader:
                results += await self._workers.at_each([each.lane for each in own if each.lane], level, commands)
            else:
                results += await super().at_each(own, commands)
        return results

    async def select(self, place: Place) -> None:
        await super().select(await self._workers.aimed(place) if place.lane else place)


class _Stacks:
    def __init__(self, threads: HostStacks, workers: Workers) -> None:
        self._threads, self._workers = threads, workers
        self.between, self.is_users, self.is_runtime = threads.between, threads.is_users, threads.is_runtime

    async def stack(self, thread: Thread) -> list[Frame]:
        if isinstance(thread, HostThread):
            return await self._threads.stack(thread)
        if not (worker := await self._workers.running(thread)):
            return []
        return await self._workers.stack(worker, await self._workers.stand(worker, thread))

    async def fetch(self, threads: Sequence[Thread]) -> None:
        await self._threads.fetch([thread for thread in threads if isinstance(thread, HostThread)])

    async def depth(self, thread: Thread) -> int:
        return await self._threads.depth(thread) if isinstance(thread, HostThread) else len(await self.stack(thread))

    async def frames(self, thread: Thread) -> list[Frame]:
        if isinstance(thread, HostThread):
            return await self._threads.frames(thread)
        stack = await self.stack(thread)
        return _shown(stack, await self._workers.of(thread)) if stack else []


def _shown(stack: list[Frame], worker: Worker) -> list[Frame]:
    outside = len(worker.stack) - 1 - worker.calls[-1].frame.level
    inside = stack[: len(stack) - outside]
    # A kernel's `printf` goes on into the C library.
    compiled = (frame for frame in inside if frame.level >= worker.calls[0].lowest)
    users = [frame for frame in compiled if frame.file and not is_runtime(frame)] or inside[-1:]
    return [replace(frame, function=frame.function.removeprefix(BODY_PREFIX)) for frame in users]


class _Lanes:
    def __init__(self, mi: Debugger, workers: Workers) -> None:
        self._mi, self._workers = mi, workers

    async def host_threads(self) -> list[HostThread]:
        return await list_host_threads(self._mi)

    async def launches(self) -> list[Launch]:
        return list(dict.fromkeys(worker.launch for worker in await self._workers.all()))

    async def by_place(self, exact: bool) -> list[LaneGroup]:
        standing: dict[tuple[Frame, ...], list[Lane]] = defaultdict(list)
        for worker in await self._workers.all():
            if worker.lane:
                standing[tuple(_shown(worker.stack, worker))].append(worker.lane)
                for lane, stand in (await self._workers.crowd(worker).waiting()).items():
                    standing[tuple(_shown(await self._workers.stack(worker, stand), worker))].append(lane)
        return [LaneGroup(frames[0], len(lanes), lanes.__iter__, frames[1:]) for frames, lanes in standing.items()]

    async def neighbours(self, lane: Lane, scope: Scope) -> list[Lane]:
        worker = await self._workers.of(lane)
        crowd, grid = self._workers.crowd(worker), lane.launch.grid
        lanes = [*filter(None, [worker.lane]), *await crowd.waiting()]
        if scope == "warp" and (width := worker.width) > 1:
            own = turn_of(grid, lane.item, width).number
            lanes = [other for other in lanes if turn_of(grid, other.item, width).number == own]
        return sorted(lanes, key=lambda other: grid.linear(other.item))

    async def running_groups(self, launch: Launch) -> list[tuple[Lane, Frame]]:
        firsts: dict[Vec3, tuple[Lane, Frame]] = {}
        for group in await self.by_place(exact=False):
            for lane in group.lanes():
                if lane.launch == launch:
                    firsts.setdefault(lane.group, (lane, group.frame))
        return sorted(firsts.values(), key=lambda first: launch.grid.linear(first[0].item))

    async def states(self, lanes: Sequence[Lane]) -> dict[Lane, LaneState]:
        workers = {lane: await self._workers.running(lane) for lane in lanes}
        return {
            lane: LaneState.ACTIVE if worker.lane == lane else LaneState.AT_BARRIER
            for lane, worker in workers.items()
            if worker
        }

    async def selected(self, before: Place) -> Place:
        now, was = await selected_host_place(self._mi), before.thread
        assert isinstance(now.thread, HostThread)
        worker = await self._workers.on(now.thread)
        if now.thread == was or (worker and isinstance(was, Lane) and worker is await self._workers.running(was)):
            return Place(was, now.level)
        return Place(worker.lane, now.level) if worker and worker.lane else now


class _Memory(HostMemory):
    is_shared_with_host = True


@dataclass
class CpuSnapshot(Snapshot):
    variables: LaneVariables
    workers: Workers
    code: CodeCache
    builds: Builds
    callees: Callees

    @classmethod
    def take(
        cls, debuggee: Debuggee, code: CodeCache, kernels: Kernels, builds: Builds, callees: Callees
    ) -> CpuSnapshot:
        mi = debuggee.mi
        host = ThreadPlaces(mi)
        threads = HostStacks(host, is_runtime, debuggee.libraries)
        workers = Workers(debuggee, host, threads, code, kernels)
        places = _Places(mi, host, workers)
        parts = places, _Stacks(threads, workers), _Lanes(mi, workers), _Memory(debuggee)
        variables = LaneVariables(places, workers, code, debuggee.program.sources)
        return cls(debuggee.program, *parts, variables, workers, code, builds, callees)

    async def in_step(self, lanes: Sequence[Lane]) -> dict[Lane, Lane]:
        return await self.workers.in_step(lanes)

    async def has_lost_lanes(self) -> bool:
        await self.workers.all()
        return self.workers.is_any_lost

    async def running_on(self, thread: HostThread) -> Thread:
        worker = await self.workers.on(thread)
        return worker.lane if worker and worker.lane else thread

    async def unit_at(self, frame: Frame) -> Unit | None:
        function = await self.code.function(frame.address) if frame.file and self.workers.known else None
        return self.builds.unit_of(function.module, frame.file or "") if function else None

    async def maths_function(self, place: Place, name: str) -> int | None:
        thread = place.thread if isinstance(place.thread, HostThread) else (await self.workers.of(place.thread)).thread
        with contextlib.suppress(NotCompilable):
            return (await self.callees.of_libm(name, thread)).address
        return None

    async def lowered(self, place: Place, expression: Node) -> str:
        if place.lane:
            expression = await with_prototypes(self.places, place, expression)
        return await super().lowered(place, expression)

    async def undo(self) -> None:
        await self.workers.restore()
