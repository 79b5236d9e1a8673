"""Which work-items the runtime's worker threads are running, and what they truly hold."""

from __future__ import annotations

import itertools
import re
from dataclasses import dataclass, field, replace
from typing import TYPE_CHECKING

from gpu_dap.mi.commands import console, evaluate
from gpu_dap.model import names
from gpu_dap.model.grid import Grid, vec3
from gpu_dap.model.lanes import Dialect, Frame, HostThread, Lane, Launch, Place
from gpu_dap.model.memory import MemoryAddress
from gpu_dap.targets import parsing
from gpu_dap.targets.cpu.code import CodeCache
from gpu_dap.targets.cpu.geometry import ARGUMENTS_SIZE, find_grid
from gpu_dap.targets.cpu.machine_code import CompiledFunction, Slot

if TYPE_CHECKING:
    from gpu_dap.targets.base import Target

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
    set_by_user: set[tuple[int, str]] = field(default_factory=set)

    @property
    def barrier_calls(self) -> list[Call]:
        return [call for call in self.calls if call.code.has_barriers]


class Workers:
    def __init__(self, target: Target, code: CodeCache) -> None:
        self._target, self._code = target, code
        self._by_thread: dict[HostThread, Worker | None] = {}
        self._everyone_known = False
        self._kernel_names: dict[str, str] = {}
        self._arguments_register: str | None = None

    def forget(self) -> None:
        self._by_thread.clear()
        self._everyone_known = False

    async def all(self) -> list[Worker]:
        if not self._everyone_known:
            for thread in await self._target.host_threads():
                await self.on(thread)
            self._everyone_known = True
        return self._known()

    def _known(self) -> list[Worker]:
        return [worker for worker in self._by_thread.values() if worker]

    async def on(self, thread: HostThread) -> Worker | None:
        if thread not in self._by_thread:
            self._by_thread[thread] = await self._examine(thread)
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

    async def _numbers(self, thread: HostThread, frame: Frame, expressions: list[str]) -> list[int]:
        results = await self._target.at(Place(thread, frame.level), [evaluate(text) for text in expressions])
        return [parsing.integer(result["value"]) for result in results]

    async def _examine(self, thread: HostThread) -> Worker | None:
        stack = await self._target.stack(thread)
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
        (block,) = await self._numbers(thread, runner, [await self._arguments(runner)])
        found = await self.launch_at(block)
        if not found:
            return None
        worker = Worker(thread, found[0], stack[: runner.level], calls, runner.address)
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

    async def _arguments(self, runner: Frame) -> str:
        """The register in which RunGroup keeps the kernel's arguments."""
        if not self._arguments_register:
            listing = await self._target.mi.send(f"-data-disassemble -a {runner.address:#x} -- 0")
            kept = re.search(r"mov +%rsi,%(r1[2-5]|rb[xp])", listing.text)
            self._arguments_register = f"(long)${kept[1] if kept else 'rsi'}"
        return self._arguments_register

    async def launch_at(self, block: int) -> tuple[Launch, int] | None:
        """The launch whose arguments lie at `block`, and the address of its wrapper."""
        data = await self._target.read_memory(MemoryAddress(block), ARGUMENTS_SIZE)
        found = find_grid(data, last_fastest=False)
        wrapper = await self._code.function(found[1]) if found else None
        if not found or not wrapper:
            return None
        grid: Grid = found[0]
        is_sycl = wrapper.name.startswith(("_ZTS", "typeinfo name for "))
        if is_sycl:
            grid = (find_grid(data, last_fastest=True) or found)[0]
        name = await self._sycl_name(wrapper.name) if is_sycl else wrapper.name
        return Launch(hex(block), name, grid, Dialect.SYCL if is_sycl else Dialect.OPENCL), found[1]

    async def _sycl_name(self, symbol: str) -> str:
        if symbol not in self._kernel_names:
            result = (await self._target.mi.pipeline([console(f"demangle -l c++ -- {symbol}")]))[0]
            name = names.tidy((result.console.strip() or symbol).removeprefix("typeinfo name for "))
            while (wrapped := names.template(name))[0].startswith("sycl::") and wrapped[1]:
                name = wrapped[1][-1]
            # A kernel's name is often a class declared inside the command group.
            self._kernel_names[symbol] = names.function_name(name).rpartition("lambda::")[2]
        return self._kernel_names[symbol]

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
        turn = list(lane.launch.grid.items_of_group(lane.group)).index(lane.item)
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
        writes = [f"-data-write-memory-bytes {at:#x} {word.to_bytes(8, 'little').hex()}" for at, word in words]
        for result in await self._target.mi.pipeline(writes):
            result.check()

    async def unavailable(self, worker: Worker, lane: Lane, level: int) -> dict[str, str]:
        call = next((call for call in worker.calls if call.frame.level == level), None)
        if not call:
            return {}
        code, address = call.code, call.frame.address
        scope = await self._code.scope(address - (level > 0))
        is_waiting = lane != worker.lane
        if is_waiting and call is worker.barrier_calls[0]:
            address = (await self.waiting(worker))[lane].address
        uniform = await self._kernel_arguments(worker, call)
        reasons = {}
        for name, storage in scope.items():
            if (name in uniform and code.is_set_once(storage)) or (
                (level, name) in worker.set_by_user and not is_waiting
            ):
                continue
            shared = code.is_shared(storage)
            if (shared or storage.size <= 16) and code.is_unset(storage, address):
                reasons[name] = NOT_KEPT if is_waiting and address == code.start else NOT_SET
            elif shared and (is_waiting or code.is_stale(storage, address)):
                reasons[name] = NOT_KEPT
        return reasons

    def note_set(self, place: Place, name: str) -> None:
        for worker in self._known():
            if worker.lane == place.thread:
                worker.set_by_user.add((place.level, name))

    async def _kernel_arguments(self, worker: Worker, call: Call) -> set[str]:
        """They are the same for every item, so it doesn't matter whose are in the slots."""
        if call is not worker.calls[-1] or not call.code.has_barriers:
            return set()
        level = call.frame.level
        result = await self._target.at(Place(worker.thread), [f"-stack-list-arguments --no-values {level} {level}"])
        return set(result[0]["stack-args"][0]["args"])


def _word(slot: Slot, kind: str = "unsigned long") -> str:
    return f"*({kind}*)((long)${slot[0]}+{slot[1]})"
