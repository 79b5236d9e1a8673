"""A step that survives interruptions.

The debugger forgets a step as soon as anything halts the program: one of our hooks, another thread, a
breakpoint whose filter doesn't match. So after every halt the thread's position is compared with where
it began, and the rest of the step is asked for.
"""

from __future__ import annotations

from collections.abc import Awaitable, Callable
from typing import Protocol

from gpu_dap.model.lanes import Frame, Place, Thread
from gpu_dap.model.stops import Cause, Halt, StepKind

CONTINUE = "-exec-continue"

# Resumes the program and gives the next halt, or raises if that is a stop for the user.
Go = Callable[[Place, str], Awaitable[Halt]]


class Stacks(Protocol):
    async def stack(self, thread: Thread) -> list[Frame]: ...

    def is_users(self, frame: Frame) -> bool: ...


async def step(target: Stacks, go: Go, thread: Thread, kind: StepKind) -> Halt | None:
    """Returns None with the step done, or the last halt if the thread has ended."""
    start = await target.stack(thread)
    if not kind.by_instruction:
        # The editor shows the user's innermost frame, so that is the one to step.
        start = start[_first_users(target, start) or 0 :]
    stack = await target.stack(thread)
    order: tuple[int, str] | None = _first_order(kind, start, stack)
    while order:
        level, command = order
        halt = await go(Place(thread, level), command)
        if not (stack := await target.stack(thread)):
            return halt
        completed = halt.cause is Cause.STEP and halt.thread == thread and command != StepKind.OUT.value
        order = _next_order(target, kind, start, stack, completed)
    return None


def _first_users(target: Stacks, stack: list[Frame]) -> int | None:
    return next((index for index, frame in enumerate(stack) if target.is_users(frame)), None)


def _first_order(kind: StepKind, start: list[Frame], stack: list[Frame]) -> tuple[int, str]:
    deeper = len(stack) - len(start)
    if kind is StepKind.OUT and len(start) > 1:
        return deeper, kind.value
    if deeper:
        return deeper - 1, StepKind.OUT.value
    if kind.by_instruction:
        return 0, kind.value
    if not start[0].line:
        return 0, CONTINUE
    return 0, StepKind.OVER.value if kind is StepKind.OUT else kind.value


def _next_order(
    target: Stacks, kind: StepKind, start: list[Frame], stack: list[Frame], completed: bool
) -> tuple[int, str] | None:
    deeper = len(stack) - len(start)
    top, users = stack[0], _first_users(target, stack)
    if kind.by_instruction:
        if kind is StepKind.OVER_INSTRUCTION and deeper > 0 and not completed:
            return deeper - 1, StepKind.OUT.value
        return None if completed or top.address != start[0].address else (0, kind.value)
    if kind is StepKind.OUT and deeper >= 0:
        return _first_order(kind, start, stack)
    if kind is StepKind.OVER and deeper > 0:
        return deeper - 1, StepKind.OUT.value
    if users is None:
        return None if top.line and completed else (0, CONTINUE)
    if users:
        # An inlined frame shares its caller's address, and has nothing to finish.
        inlined = stack[1].address == top.address
        return (0, StepKind.INTO.value) if inlined else (users - 1, StepKind.OUT.value)
    if deeper > 0:
        return None if completed else (0, StepKind.OVER.value)
    if deeper == 0 and (top.file, top.line) == (start[0].file, start[0].line):
        return 0, kind.value
    return None
