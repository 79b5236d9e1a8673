"""Which work-items the runtime's worker threads are running, and where each stands."""

from __future__ import annotations

import itertools
import struct
from collections.abc import Collection, Sequence
from dataclasses import replace
from functools import partial

from gpu_dap.control.debuggee import Debuggee
from gpu_dap.expressions.tree import Node
from gpu_dap.mi import parsing
from gpu_dap.mi.commands import evaluate, write_memory
from gpu_dap.mi.records import DebuggerError, Record
from gpu_dap.model.grid import vec3
from gpu_dap.model.lanes import Frame, HostThread, Lane, Place
from gpu_dap.targets.cpu import reductions
from gpu_dap.targets.cpu.code import CodeCache, is_users_code
from gpu_dap.targets.cpu.kernels import Kernels
from gpu_dap.targets.cpu.places import ThreadPlaces
from gpu_dap.targets.cpu.stamps import packed
from gpu_dap.targets.cpu.waiting import Crowd, Stand
from gpu_dap.targets.cpu.worker import Call, Worker
from gpu_dap.targets.host.lanes import list_host_threads
from gpu_dap.targets.host.memory import bytes_read
from gpu_dap.targets.host.stacks import HostStacks

RUN_GROUP = "Intel::OpenCL::DeviceBackend::Kernel::RunGroup"


class Workers:
    """At one halt. `places` and `stacks` are those of the host's threads."""

    def __init__(
        self, debuggee: Debuggee, places: ThreadPlaces, stacks: HostStacks, code: CodeCache, kernels: Kernels
    ) -> None:
        self._mi, self._is_attached = debuggee.mi, debuggee.is_attached
        self._places, self._stacks, self._code, self._kernels = places, stacks, code, kernels
        self._by_thread: dict[HostThread, Worker | None] = {}
        self._everyone_known = self.is_any_lost = False
        self._crowds: dict[Worker, Crowd] = {}
        self._aimed_at: dict[Worker, Lane | None] = {}
        self._waiting_stacks: dict[tuple[Worker, Stand], list[Frame]] = {}

    async def all(self) -> list[Worker]:
        if not self._everyone_known and self._kernels.can_run:
            for thread in await list_host_threads(self._mi):
                await self.on(thread)
            self._everyone_known = True
        return self.known

    @property
    def known(self) -> list[Worker]:
        return [worker for worker in self._by_thread.values() if worker]

    async def on(self, thread: HostThread) -> Worker | None:
        if thread not in self._by_thread:
            self._by_thread[thread] = await self._examine(thread) if self._kernels.can_run else None
        return self._by_thread[thread]

    async def running(self, lane: Lane) -> Worker | None:
        """The worker that is running the lane, or that holds it at a barrier."""
        for worker in self.known:
            if worker.lane == lane:
                return worker
        for worker in await self.all():
            is_its_group = worker.lane and (worker.launch, worker.lane.group) == (lane.launch, lane.group)
            if is_its_group and (worker.lane == lane or lane in await self.crowd(worker).waiting()):
                return worker
        return None

    async def of(self, lane: Lane) -> Worker:
        if worker := await self.running(lane):
            return worker
        raise DebuggerError(f"{lane.name} is not running now.")

    def crowd(self, worker: Worker) -> Crowd:
        if worker not in self._crowds:
            self._crowds[worker] = Crowd(worker, partial(self._numbers_in, worker.thread), self._words)
        return self._crowds[worker]

    async def _numbers(self, thread: HostThread, frame: Frame, expressions: Sequence[str]) -> list[int]:
        results = await self._places.at(Place(thread, frame.level), [evaluate(text) for text in expressions])
        return [parsing.integer(result["value"]) for result in results]

    async def _numbers_in(self, thread: HostThread, call: Call, nodes: Sequence[Node]) -> list[int]:
        return await self._numbers(thread, call.frame, [str(node) for node in nodes])

    async def _words(self, addresses: Collection[int]) -> dict[int, int]:
        runs = _runs(addresses)
        results = await self._mi.pipeline([f"-data-read-memory-bytes {run[0]:#x} {8 * len(run)}" for run in runs])
        found: dict[int, int] = {}
        for run, result in zip(runs, results, strict=True):
            if len(data := bytes_read(result, run[0])) < 8 * len(run):
                raise DebuggerError(f"Cannot access memory at address {run[0] + len(data):#x}")
            found.update(zip(run, struct.unpack(f"<{len(run)}Q", data), strict=True))
        return found

    async def _examine(self, thread: HostThread) -> Worker | None:
        stack = await self._stacks.stack(thread)
        runner = next((frame for frame in stack if frame.function.startswith(RUN_GROUP)), None)
        # Parts of the runtime's maths library have no frame information.
        self.is_any_lost |= not runner and any(frame.library_name.startswith("libocl_svml") for frame in stack)
        if not runner or not runner.level:
            return None
        calls = []
        for address, group in itertools.groupby(stack[: runner.level], lambda frame: frame.address):
            frames = list(group)
            if not frames[-1].library and (function := await self._code.function(address)):
                calls.append(Call(frames[-1], function.code, frames[0].level))
        if not calls or calls.pop().frame.level != runner.level - 1:
            return None
        (block,) = await self._numbers(thread, runner, [await self._kernels.arguments_register(runner)])
        if not (found := await self._kernels.launch_at(block)):
            return None
        worker = Worker(thread, found.launch, block, found.stamp, stack[: runner.level], calls, runner.address)
        if loop := await reductions.find_loop(self._code, calls):
            await self._renumber(worker, loop)
        elif not any(map(reductions.is_the_librarys, calls)) or any(is_users_code(call.code) for call in calls):
            await self._name_item(worker)
        return worker

    async def _name_item(self, worker: Worker) -> None:
        # A helper that has yet to store its ids runs for its caller's item; a function with turns may not.
        call = next(
            (call for call in worker.calls if call.code.turns or call.code.knows_item(call.frame.address)), None
        )
        if call and call.code.knows_item(call.frame.address):
            item = worker.launch.grid.reorder(vec3(await self._numbers_in(worker.thread, call, call.code.ids)))
            worker.lane = Lane(worker.launch, item) if worker.launch.grid.contains(item) else None
        if worker.lane and (call := next((each for each in worker.calls if each.code.id_storages[0].depth), None)):
            width = call.code.lane_turns and call.code.lane_turns.width
            (worker.width,) = await self._numbers_in(worker.thread, call, [width.node]) if width else [0]

    async def _renumber(self, worker: Worker, loop: Call) -> None:
        numbers = partial(self._numbers, worker.thread, loop.frame)
        linear, size = await numbers([reductions.LINEAR_ID, f"sizeof({reductions.RANGE})"])
        grid = reductions.users_grid(await numbers([f"{reductions.RANGE}[{axis}]" for axis in range(size // 8)]))
        worker.launch, worker.loop = replace(worker.launch, grid=grid), loop
        worker.calls = worker.calls[: worker.calls.index(loop)]
        worker.lane = Lane(worker.launch, grid.from_linear(linear)) if linear < grid.total else None

    # Looking at one lane

    async def stand(self, worker: Worker, lane: Lane) -> Stand | None:
        """None for the item whose turn it is."""
        return None if worker.lane == lane else (await self.crowd(worker).waiting())[lane]

    async def stack(self, worker: Worker, stand: Stand | None) -> list[Frame]:
        if not stand:
            return worker.stack
        if not stand.addresses:
            return worker.stack[stand.call.lowest :]
        if (worker, stand) not in self._waiting_stacks:
            self._waiting_stacks[worker, stand] = await self._list(worker, stand)
        return self._waiting_stacks[worker, stand]

    async def _list(self, worker: Worker, stand: Stand) -> list[Frame]:
        """Other functions may be inlined where it waits, so the levels are the debugger's own for that address."""
        lowest, address = stand.call.lowest, stand.in_scope
        command = f"-stack-list-frames {lowest} {lowest + len(worker.stack) + 16}"
        (listed,) = await self._places.moved(Place(worker.thread), stand.call, address, [command])
        frames = map(parsing.frame, listed.rows())
        inside = list(itertools.takewhile(lambda frame: not frame.function.startswith(RUN_GROUP), frames))
        own = [replace(frame, address=address) for frame in inside if frame.address == inside[0].address]
        return [*(own if len(stand.addresses) == 1 else [replace(own[-1], line=0)]), *inside[len(own) :]]

    async def at(self, lane: Lane, level: int, commands: Sequence[str]) -> list[Record]:
        return (await self.at_each([lane], level, commands))[0]

    async def in_step(self, lanes: Sequence[Lane]) -> dict[Lane, Lane]:
        """For each of them that waits, the first that waits at the same place in its group."""
        firsts: dict[tuple[Worker, Stand], Lane] = {}
        found = {}
        for worker in await self.all() if lanes[1:] else []:
            waiting = await self.crowd(worker).waiting()
            for lane in lanes:
                if stand := waiting.get(lane):
                    found[lane] = firsts.setdefault((worker, stand), lane)
        return found

    async def at_each(self, lanes: Sequence[Lane], level: int, commands: Sequence[str]) -> list[list[Record]]:
        """The lanes are in step, so the worker is moved once for all of them."""
        worker = await self.of(lanes[0])
        stand = await self.stand(worker, lanes[0])
        place = Place(worker.thread, max(level, (await self.stack(worker, stand))[0].level))
        await self.crowd(worker).find_pointers()
        aims = [self._aim(worker, lane) for lane in lanes]
        batch = [command for aim in aims for command in (*aim, *commands)]
        if stand and stand.addresses:
            results = iter(await self._places.moved(place, stand.call, stand.in_scope, batch))
        else:
            results = iter(await self._places.at(place, batch))
        answers = []
        for aim in aims:
            for stored in itertools.islice(results, len(aim)):
                stored.check()
            answers.append(list(itertools.islice(results, len(commands))))
        self._aimed_at[worker] = lanes[-1]
        if self._is_attached:
            # It runs on at once if the debugger is killed.
            await self.restore()
        return answers

    def _aim(self, worker: Worker, lane: Lane) -> list[str]:
        """The commands that point the worker at the lane's variables. Until they have succeeded, it is at nobody's."""
        was, self._aimed_at[worker] = self._aimed_at.get(worker), None
        return [] if was == lane else _stores(self.crowd(worker).aim(lane))

    async def aimed(self, place: Place) -> Place:
        """The worker's place for a lane's, with its pointers at the lane's own variables until `restore`."""
        assert place.lane
        worker = await self.of(place.lane)
        stack = await self.stack(worker, await self.stand(worker, place.lane))
        await self.crowd(worker).find_pointers()
        await self._store(self._aim(worker, place.lane))
        self._aimed_at[worker] = place.lane
        return Place(worker.thread, max(place.level, stack[0].level))

    async def restore(self) -> None:
        while self._aimed_at:
            await self._store(_stores(self.crowd(self._aimed_at.popitem()[0]).held))

    async def _store(self, commands: Sequence[str]) -> None:
        for result in await self._mi.pipeline(commands):
            result.check()


def _runs(addresses: Collection[int]) -> list[list[int]]:
    """Neighbouring words are read and written together."""
    runs = itertools.groupby(enumerate(sorted(addresses)), lambda pair: pair[1] - 8 * pair[0])
    return [[address for _, address in run] for _, run in runs]


def _stores(words: dict[int, int]) -> list[str]:
    return [write_memory(run[0], packed([words[address] for address in run])) for run in _runs(words)]
