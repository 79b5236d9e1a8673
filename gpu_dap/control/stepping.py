"""A step that survives interruptions.

The debugger forgets a step as soon as anything halts the program: one of our hooks, another thread, a
breakpoint whose filter doesn't match. So after every halt the thread's position is compared with where
it began, and the rest of the step is asked for.
"""

from __future__ import annotations

from collections.abc import Callable
from typing import Protocol

from gpu_dap.control.halts import CONTINUE, Cause, Go, Halt, Resume
from gpu_dap.model.lanes import Frame, Place, Thread
from gpu_dap.model.stops import StepKind


class Position(Protocol):
    """Where the stepped thread stands after the latest halt."""

    async def stack(self, thread: Thread) -> list[Frame]:
        """Its innermost frames; none once it has ended."""

    async def depth(self, thread: Thread) -> int:
        """How many frames it has in all."""

    def is_users(self, frame: Frame) -> bool: ...


async def step(position: Callable[[], Position], go: Go, thread: Thread, kind: StepKind) -> Halt | None:
    """Returns None with the step done, or the last halt if the thread has ended."""
    now = position()
    stack = await now.stack(thread)
    # The editor shows the user's innermost frame, so that is the one to step.
    hidden = 0 if kind.by_instruction else _first_users(now, stack) or 0
    start, depth = stack[hidden], await now.depth(thread) - hidden
    if kind is StepKind.OUT and depth == 1:
        kind = StepKind.OVER
    order: tuple[int, str] | None = _first_order(kind, start, hidden)
    while order:
        level, command = order
        halt = await go(Resume(command, Place(thread, level)))
        now = position()
        if not (stack := await now.stack(thread)):
            return halt
        completed = halt.cause is Cause.STEP and halt.thread == thread and command != StepKind.OUT.value
        order = _next_order(now, kind, start, stack, await now.depth(thread) - depth, completed)
    return None


def _first_users(now: Position, stack: list[Frame]) -> int | None:
    return next((index for index, frame in enumerate(stack) if now.is_users(frame)), None)


def _is_stepped_over(frame: Frame) -> bool:
    """The debugger steps over these, and so over whatever they call."""
    return not frame.line or frame.is_dynamic_linker


def _first_order(kind: StepKind, start: Frame, deeper: int) -> tuple[int, str]:
    if kind is StepKind.OUT:
        return deeper, kind.value
    if deeper:
        return deeper - 1, StepKind.OUT.value
    return 0, kind.value if start.line or kind.by_instruction else CONTINUE


def _next_order(
    now: Position, kind: StepKind, start: Frame, stack: list[Frame], deeper: int, completed: bool
) -> tuple[int, str] | None:
    top, users = stack[0], _first_users(now, stack)
    if kind.by_instruction:
        if kind is StepKind.OVER_INSTRUCTION and deeper > 0 and not completed:
            return deeper - 1, StepKind.OUT.value
        return None if completed or top.address != start.address else (0, kind.value)
    if kind is StepKind.OUT and deeper >= 0:
        return deeper, kind.value
    if deeper > 0 and (kind is StepKind.OVER or any(map(_is_stepped_over, stack[1:deeper]))):
        return deeper - 1, StepKind.OUT.value
    if users is None:
        return None if top.line and completed else (0, CONTINUE)
    if users:
        # An inlined frame shares its caller's address, and has nothing to finish.
        inlined = stack[1].address == top.address
        return (0, StepKind.INTO.value) if inlined else (users - 1, StepKind.OUT.value)
    if deeper > 0:
        return None if completed else (0, StepKind.OVER.value)
    if deeper == 0 and (top.file, top.line) == (start.file, start.line):
        return 0, kind.value
    return None
