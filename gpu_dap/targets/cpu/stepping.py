"""Steps that stay on their work-item.

At a barrier the compiled code goes on with the group's next item. So the step waits, with breakpoints
for its own ids, until that item's turn comes again.
"""

from __future__ import annotations

from contextlib import AbstractAsyncContextManager

from gpu_dap.control import stepping
from gpu_dap.control.halts import CONTINUE, Cause, Go, Halt, Resume
from gpu_dap.control.sites import Sites
from gpu_dap.control.snapshot import Snapshots
from gpu_dap.mi.commands import quote
from gpu_dap.model.lanes import Frame, Lane, Place, Thread
from gpu_dap.model.stops import StepKind
from gpu_dap.targets.cpu.code import CodeCache, is_users_code
from gpu_dap.targets.cpu.machine_code import CompiledFunction
from gpu_dap.targets.cpu.snapshot import CpuSnapshot
from gpu_dap.targets.cpu.worker import Worker


def _is_item(code: CompiledFunction, lane: Lane) -> str:
    """C text that is true while `code` runs for the lane."""
    ids = zip(code.ids, lane.launch.grid.reorder(lane.item), strict=True)
    return "&".join(f"({own}=={value}UL)" for own, value in ids)


class LaneStep:
    def __init__(
        self, snapshots: Snapshots[CpuSnapshot], sites: Sites, code: CodeCache, go: Go, lane: Lane, worker: Worker
    ) -> None:
        self._snapshots, self._sites, self._code, self._resume = snapshots, sites, code, go
        self._lane, self._start = lane, worker
        self._thread = worker.thread
        self._kernel = worker.calls[-1]
        self._ended = False

    async def _go(self, command: str = CONTINUE, level: int = 0) -> Halt:
        return await self._resume(Resume(command, Place(self._thread, level), alone=True))

    async def _worker(self) -> Worker | None:
        return await self._snapshots.now.workers.on(self._thread)

    async def run(self, kind: StepKind) -> Halt | None:
        # Stepping off the kernel's end would otherwise run the rest of the group.
        ends = [f"*{self._kernel.code.first_statement:#x}"] * (not self._kernel.code.turns)
        async with self._breakpoints([*ends, f"*{self._start.return_address:#x}"]):
            halt = await self._run(kind)
            # The next item's first line is a better place to stop than the runtime's loop.
            while halt and (worker := await self._worker()) and not self._is_in_users_code(worker):
                halt = await self._go(CONTINUE if ends or not worker.lane else StepKind.INTO.value)
            return halt

    def _is_in_users_code(self, worker: Worker) -> bool:
        return bool(worker.lane) and self.is_users(worker.stack[0])

    async def _run(self, kind: StepKind) -> Halt | None:
        if self._start.lane != self._lane:
            halt = await self._await_turn(await self._barrier_functions(self._start))
            if self._ended or halt.cause is Cause.STEP:
                return halt if self._ended else None
            kind = StepKind.OVER
        elif kind is StepKind.OUT and sum(map(self.is_users, await self.stack(self._lane))) <= 1:
            if not self._kernel.code.turns:
                return await self._run_to({})
            if not self._is_returning(self._start):
                halt = await self._run_to({self._kernel.code.closing_line: self._kernel.code})
                if self._ended:
                    return halt
            kind = StepKind.OVER
        return await stepping.step(lambda: self, self._go_keeping_lane, self._lane, kind)

    async def stack(self, thread: Thread) -> list[Frame]:
        worker = await self._worker()
        if not worker or worker.lane != self._lane or self._ended:
            return []
        return worker.stack[: worker.calls[-1].frame.level + 1]

    async def depth(self, thread: Thread) -> int:
        return len(await self.stack(thread))

    def is_users(self, frame: Frame) -> bool:
        return self._snapshots.now.stacks.is_users(frame)

    async def _go_keeping_lane(self, order: Resume) -> Halt:
        before = await self._worker()
        assert before and order.place
        functions = await self._barrier_functions(before)
        halt = await self._go(order.command, order.place.level)
        after = await self._worker()
        if not after or after.lane == self._lane or not functions or self._is_returning(before):
            return halt
        return await self._await_turn(functions)

    def _is_returning(self, worker: Worker) -> bool:
        """Whether the item stands on its kernel's closing line, after which it has no other turn."""
        code, top = self._kernel.code, worker.calls[0]
        if top.code is not code or not code.turns:
            return False
        last = code.turns.advances[-1]
        return top.frame.line == last.line and code.advances_ahead(code.turns, top.frame.address) == [last]

    async def _barrier_functions(self, worker: Worker) -> list[CompiledFunction]:
        start = self._kernel.code.start
        called = await self._code.called_from(start, only_with_turns=True) if worker.calls_with_turns else []
        return [each.code for each in called if each.code.turns and is_users_code(each.code)]

    async def _await_turn(self, functions: list[CompiledFunction]) -> Halt:
        return await self._run_to({address: code for code in functions for address in code.turn_points})

    async def _run_to(self, points: dict[int, CompiledFunction]) -> Halt:
        """Run the worker until the lane is at one of the addresses, or has ended."""
        async with self._breakpoints(
            [f"-c {quote(_is_item(code, self._lane))} *{at:#x}" for at, code in points.items()]
        ):
            while True:
                halt = await self._go()
                address = halt.frame.address
                if halt.thread == self._lane and address in points:
                    return halt._replace(cause=Cause.STEP) if points[address].starts_line(address) else halt
                worker = await self._worker()
                if not worker or (not points and worker.lane != self._lane):
                    self._ended = True
                    return halt

    def _breakpoints(self, places: list[str]) -> AbstractAsyncContextManager[None]:
        return self._sites.temporary(f"-p {self._thread.number} {place}" for place in places)
