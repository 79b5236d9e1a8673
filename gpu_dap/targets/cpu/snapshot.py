"""A halted CPU runtime. Each lane is looked at through the worker thread that runs or holds it."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, replace

from gpu_dap.control.debuggee import Debuggee
from gpu_dap.control.snapshot import Snapshot
from gpu_dap.mi.debugger import Debugger
from gpu_dap.mi.records import Record
from gpu_dap.model.grid import Vec3
from gpu_dap.model.lanes import Frame, HostThread, Lane, LaneGroup, LaneState, Launch, Place, Scope, Thread
from gpu_dap.targets.cpu.code import BODY_PREFIX, ID_VARIABLES, CodeCache
from gpu_dap.targets.cpu.kernels import Kernels
from gpu_dap.targets.cpu.libraries import Libraries
from gpu_dap.targets.cpu.machine_code import CompiledFunction
from gpu_dap.targets.cpu.workers import Worker, Workers
from gpu_dap.targets.host.lanes import list_host_threads, selected_host_place
from gpu_dap.targets.host.memory import HostMemory
from gpu_dap.targets.host.places import HostPlaces
from gpu_dap.targets.host.stacks import HostStacks, is_common_runtime
from gpu_dap.targets.host.variables import PlainVariables


def is_runtime(frame: Frame) -> bool:
    return is_common_runtime(frame) or frame.library_name.startswith(("libintelocl", "libtbb"))


def is_users_code(code: CompiledFunction) -> bool:
    opening = code.instructions[0]
    return bool(opening.line) and not is_runtime(Frame(0, "", file=opening.file))


class _Places(HostPlaces):
    def __init__(self, mi: Debugger, workers: Workers) -> None:
        super().__init__(mi)
        self._workers = workers

    async def _on_host(self, place: Place) -> Place:
        if not (lane := place.lane):
            return place
        worker = await self._workers.of(lane)
        await self._workers.aim(worker, lane)
        return Place(worker.thread, worker.level_of(place))

    async def at(self, place: Place, commands: Sequence[str]) -> list[Record]:
        return await super().at(await self._on_host(place), commands)

    async def select(self, place: Place) -> None:
        await super().select(await self._on_host(place))


class _ThreadStacks(HostStacks):
    def __init__(self, places: HostPlaces, libraries: Libraries) -> None:
        super().__init__(places, is_runtime)
        self._libraries = libraries

    async def fetch(self, threads: Sequence[Thread]) -> None:
        await super().fetch(threads)
        while await self._libraries.read_those_in(frame for thread in threads for frame in self._stacks[thread]):
            self._stacks.clear()
            await super().fetch(threads)


class _Stacks:
    def __init__(self, threads: HostStacks, workers: Workers) -> None:
        self._threads, self._workers = threads, workers
        self.between, self.is_users = threads.between, threads.is_users

    async def stack(self, thread: Thread) -> list[Frame]:
        if isinstance(thread, HostThread):
            return await self._threads.stack(thread)
        if not (worker := await self._workers.running(thread)):
            return []
        if worker.lane == thread:
            return worker.stack
        frame = (await self._workers.waiting(worker))[thread]
        return [frame, *worker.stack[frame.level + 1 :]]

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
    inside = [frame for frame in stack if frame.level <= worker.calls[-1].frame.level]
    users = [frame for frame in inside if frame.file and not is_runtime(frame)] or inside
    return [replace(frame, function=frame.function.removeprefix(BODY_PREFIX)) for frame in users]


class _Lanes:
    def __init__(self, mi: Debugger, workers: Workers) -> None:
        self._mi, self._workers = mi, workers

    async def host_threads(self) -> list[HostThread]:
        return await list_host_threads(self._mi)

    async def launches(self) -> list[Launch]:
        return list(dict.fromkeys(worker.launch for worker in await self._workers.all()))

    async def by_place(self, exact: bool) -> list[LaneGroup]:
        standing: dict[Frame, list[Lane]] = defaultdict(list)
        for worker in await self._workers.all():
            if worker.lane:
                standing[_shown(worker.stack, worker)[0]].append(worker.lane)
                for lane, frame in (await self._workers.waiting(worker)).items():
                    standing[_shown([frame, *worker.stack[frame.level + 1 :]], worker)[0]].append(lane)
        return [LaneGroup(frame, len(lanes), lanes.__iter__) for frame, lanes in standing.items()]

    async def neighbours(self, lane: Lane, scope: Scope) -> list[Lane]:
        worker = await self._workers.of(lane)
        lanes = [*filter(None, [worker.lane]), *await self._workers.waiting(worker)]
        return sorted(lanes, key=lambda other: lane.launch.grid.linear(other.item))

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


class _Variables(PlainVariables):
    def __init__(self, workers: Workers) -> None:
        self._workers = workers

    async def unavailable(self, place: Place) -> dict[str, str]:
        return await self._workers.unavailable(place.lane, place.level) if place.lane else {}

    def note_set(self, place: Place, name: str) -> None:
        self._workers.note_set(place, name)

    def is_hidden(self, name: str) -> bool:
        return name in ID_VARIABLES


@dataclass
class CpuSnapshot(Snapshot):
    workers: Workers

    @classmethod
    def take(cls, debuggee: Debuggee, code: CodeCache, kernels: Kernels, libraries: Libraries) -> CpuSnapshot:
        mi = debuggee.mi
        host = HostPlaces(mi)
        threads = _ThreadStacks(host, libraries)
        workers = Workers(mi, host, threads, code, kernels)
        parts = _Places(mi, workers), _Stacks(threads, workers), _Lanes(mi, workers), _Memory(debuggee)
        return cls(debuggee.program, *parts, _Variables(workers), workers)

    async def undo(self) -> None:
        await self.workers.restore()
