"""Which work-items the runtime's worker threads are running, and what they truly hold."""

from __future__ import annotations

import functools
import itertools
from dataclasses import dataclass, field, replace

from gpu_dap.control.snapshot import Places
from gpu_dap.mi import parsing
from gpu_dap.mi.commands import evaluate, write_memory
from gpu_dap.mi.debugger import Debugger
from gpu_dap.mi.records import DebuggerError
from gpu_dap.model.grid import vec3
from gpu_dap.model.lanes import Frame, HostThread, Lane, Launch, Place
from gpu_dap.targets.cpu.code import CodeCache
from gpu_dap.targets.cpu.kernels import Kernels
from gpu_dap.targets.cpu.machine_code import CompiledFunction, Slot, Storage
from gpu_dap.targets.host.lanes import list_host_threads
from gpu_dap.targets.host.stacks import HostStacks

RUN_GROUP = "Intel::OpenCL::DeviceBackend::Kernel::RunGroup"
NOT_KEPT = "not kept across a barrier"
NOT_SET = "not set yet"


@dataclass(frozen=True)
class Call:
    """A frame of compiled kernel code. Inlined frames have none of their own."""

    frame: Frame
    code: CompiledFunction


@dataclass
class Worker:
    """A thread that is running a work-group. `calls` are innermost first, and leave out the wrapper."""

    thread: HostThread
    launch: Launch
    # The address of the launch's arguments.
    block: int
    stack: list[Frame]
    calls: list[Call]
    # Where the thread comes out when the group is done.
    return_address: int
    # None between two items.
    lane: Lane | None = None
    # The group's other items that are alive, each with the frame in which it waits.
    waiting: dict[Lane, Frame] | None = None
    # For each pointer slot: its address, what it holds, where it points for item 0, and the stride.
    pointers: list[tuple[int, int, int, int]] | None = None
    aimed_at: Lane | None = None
    # The names of the kernel's arguments.
    arguments: set[str] | None = None
    set_by_user: set[tuple[int, str]] = field(default_factory=set)

    @property
    def barrier_calls(self) -> list[Call]:
        return [call for call in self.calls if call.code.has_barriers]

    def level_of(self, place: Place) -> int:
        """The frames inside the barrier's function are those of the item whose turn it is."""
        return place.level if self.lane == place.thread else max(place.level, self.barrier_calls[0].frame.level)


class Workers:
    """At one halt. `places` and `stacks` are those of the host's threads."""

    def __init__(self, mi: Debugger, places: Places, stacks: HostStacks, code: CodeCache, kernels: Kernels) -> None:
        self._mi, self._places, self._stacks, self._code, self._kernels = mi, places, stacks, code, kernels
        self._by_thread: dict[HostThread, Worker | None] = {}
        self._everyone_known = False

    async def all(self) -> list[Worker]:
        if not self._everyone_known and self._kernels.can_run:
            for thread in await list_host_threads(self._mi):
                await self.on(thread)
            self._everyone_known = True
        return self._known()

    def _known(self) -> list[Worker]:
        return [worker for worker in self._by_thread.values() if worker]

    async def on(self, thread: HostThread) -> Worker | None:
        if thread not in self._by_thread:
            self._by_thread[thread] = await self._examine(thread) if self._kernels.can_run else None
        return self._by_thread[thread]

    async def running(self, lane: Lane) -> Worker | None:
        """The worker that is running the lane, or that holds it at a barrier."""
        for worker in self._known():
            if worker.lane == lane:
                return worker
        for worker in await self.all():
            if worker.lane and (worker.launch, worker.lane.group) == (lane.launch, lane.group):
                return worker if worker.lane == lane or lane in await self.waiting(worker) else None
        return None

    async def of(self, lane: Lane) -> Worker:
        if worker := await self.running(lane):
            return worker
        raise DebuggerError(f"{lane.name} is not running now.")

    async def _numbers(self, thread: HostThread, frame: Frame, expressions: list[str]) -> list[int]:
        results = await self._places.at(Place(thread, frame.level), [evaluate(text) for text in expressions])
        return [parsing.integer(result["value"]) for result in results]

    async def _examine(self, thread: HostThread) -> Worker | None:
        stack = await self._stacks.stack(thread)
        runner = next((frame for frame in stack if frame.function.startswith(RUN_GROUP)), None)
        if not runner or not runner.level:
            return None
        calls = []
        for frame, caller in itertools.pairwise(stack[: runner.level + 1]):
            inlined = frame.address == caller.address
            if not inlined and not frame.library and (function := await self._code.function(frame.address)):
                calls.append(Call(frame, function.code))
        if not calls or calls.pop().frame.level != runner.level - 1:
            return None
        (block,) = await self._numbers(thread, runner, [await self._kernels.arguments_register(runner)])
        found = await self._kernels.launch_at(block)
        if not found:
            return None
        worker = Worker(thread, found[0], block, stack[: runner.level], calls, runner.address)
        # A helper that has yet to store its ids runs for its caller's item; a function with barriers may not.
        call = next(
            (call for call in calls if call.code.has_barriers or call.code.knows_item(call.frame.address)),
            None,
        )
        if call and call.code.knows_item(call.frame.address):
            ids = await self._numbers(thread, call.frame, [_word(slot) for slot in call.code.ids])
            item = worker.launch.grid.reorder(vec3(ids))
            worker.lane = Lane(worker.launch, item) if worker.launch.grid.contains(item) else None
        return worker

    async def waiting(self, worker: Worker) -> dict[Lane, Frame]:
        if worker.waiting is None:
            worker.waiting = await self._find_waiting(worker) if worker.lane and worker.barrier_calls else {}
        return worker.waiting

    async def _find_waiting(self, worker: Worker) -> dict[Lane, Frame]:
        assert worker.lane
        call = worker.barrier_calls[0]
        code, is_kernel = call.code, call is worker.calls[-1]
        (passed,) = await self._numbers(worker.thread, call.frame, [_word(code.barrier_slot, "int")])
        behind, ahead = code.barrier_numbered(passed), code.barrier_ahead(call.frame.address)
        items = list(worker.launch.grid.items_of_group(worker.lane.group))
        turn = items.index(worker.lane.item)
        waiting: dict[Lane, Frame] = {}
        if not (is_kernel and ahead is code.advances[-1]):
            frame = replace(call.frame, line=ahead.line if ahead else 0, address=(ahead or call.frame).address)
            waiting |= {Lane(worker.launch, item): frame for item in items[:turn]}
        if behind or not is_kernel:
            stands = behind or code.instructions[0]
            frame = replace(call.frame, line=stands.line, address=stands.address)
            waiting |= {Lane(worker.launch, item): frame for item in items[turn + 1 :]}
        return waiting

    async def aim(self, worker: Worker, lane: Lane) -> None:
        """Point the debugger at the lane's own variables.

        The compiled code refreshes a variable's pointer only where it uses the variable, so the pointer
        may still be another item's. `restore` puts back what was there.
        """
        if worker.aimed_at == lane or not worker.barrier_calls:
            return
        if worker.pointers is None:
            worker.pointers = [
                pointer for call in worker.barrier_calls for pointer in await self._pointers(worker, call)
            ]
        turn = lane.launch.grid.local_linear(lane.item)
        worker.aimed_at = lane
        await self._store([(slot, first + turn * stride) for slot, _, first, stride in worker.pointers])

    async def _pointers(self, worker: Worker, call: Call) -> list[tuple[int, int, int, int]]:
        if not (buffer := call.code.buffer):
            return []
        slots = list(buffer.offsets)
        wanted = [
            _word(buffer.base),
            *map(_word, slots),
            *(f"(long)${name}+{offset}" for name, offset in slots),
        ]
        base, *numbers = await self._numbers(worker.thread, call.frame, wanted)
        return [
            (address, held, base + buffer.offsets[slot], buffer.stride)
            for slot, held, address in zip(slots, numbers, numbers[len(slots) :], strict=False)
        ]

    async def restore(self) -> None:
        for worker in self._known():
            if worker.aimed_at and worker.pointers:
                worker.aimed_at = None
                await self._store([(slot, held) for slot, held, _, _ in worker.pointers])

    async def _store(self, words: list[tuple[int, int]]) -> None:
        for result in await self._mi.pipeline([write_memory(at, word.to_bytes(8, "little")) for at, word in words]):
            result.check()

    async def unavailable(self, lane: Lane, level: int) -> dict[str, str]:
        worker = await self.of(lane)
        level = worker.level_of(Place(lane, level))
        call = next((call for call in worker.calls if call.frame.level == level), None)
        if not call:
            return {}
        code, address = call.code, call.frame.address
        scope = await self._code.scope(address - (level > 0))
        is_waiting = lane != worker.lane
        if is_waiting and call is worker.barrier_calls[0]:
            address = (await self.waiting(worker))[lane].address
        uniform = await self._kernel_arguments(worker, call)
        reasons = {
            name: _why_unavailable(code, storage, address, is_waiting, is_uniform=name in uniform)
            for name, storage in scope.items()
            if is_waiting or (level, name) not in worker.set_by_user
        }
        return {name: reason for name, reason in reasons.items() if reason}

    def note_set(self, place: Place, name: str) -> None:
        for worker in self._known():
            if worker.lane == place.thread:
                worker.set_by_user.add((place.level, name))

    async def _kernel_arguments(self, worker: Worker, call: Call) -> set[str]:
        """They are the same for every item, so it doesn't matter whose are in the slots."""
        if call is not worker.calls[-1] or not call.code.has_barriers:
            return set()
        if worker.arguments is None:
            command = f"-stack-list-arguments --no-values {call.frame.level} {call.frame.level}"
            (result,) = await self._places.at(Place(worker.thread), [command])
            worker.arguments = set(result["stack-args"][0]["args"])
        return worker.arguments


@functools.lru_cache(maxsize=4096)
def _why_unavailable(
    code: CompiledFunction, storage: Storage, address: int, is_waiting: bool, is_uniform: bool
) -> str | None:
    """Following the code takes milliseconds, and the answer is the same for every item there."""
    if is_uniform and code.is_set_once(storage):
        return None
    shared = code.is_shared(storage)
    if (shared or storage.size <= 16) and code.is_unset(storage, address):
        return NOT_KEPT if is_waiting and address == code.start else NOT_SET
    return NOT_KEPT if shared and (is_waiting or code.is_stale(storage, address)) else None


def _word(slot: Slot, kind: str = "unsigned long") -> str:
    return f"*({kind}*)((long)${slot[0]}+{slot[1]})"
