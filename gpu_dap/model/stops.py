"""Why the debugger halted, and what of that the user is told."""

from __future__ import annotations

import enum
from dataclasses import dataclass, field
from typing import Any

from gpu_dap.model.lanes import Frame, Lane, Thread


class Cause(enum.Enum):
    BREAKPOINT = enum.auto()
    WATCHPOINT = enum.auto()
    STEP = enum.auto()
    LAUNCH = enum.auto()
    ENTRY = enum.auto()
    SIGNAL = enum.auto()
    INTERRUPT = enum.auto()
    # One of the target's own hooks, already served.
    INTERNAL = enum.auto()
    EXIT = enum.auto()
    # Something that a typed command asked for, such as a catchpoint.
    OTHER = enum.auto()


@dataclass(frozen=True)
class Halt:
    """One `*stopped` record. Most never reach the user."""

    cause: Cause
    thread: Thread
    frame: Frame
    record: dict[str, Any]


@dataclass(frozen=True)
class Fault:
    name: str
    description: str
    thread: Thread
    instruction: str | None = None
    address: int | None = None
    # Lanes that may be to blame. One means that the culprit is known.
    suspects: tuple[Lane, ...] = ()
    details: str = ""


@dataclass(frozen=True)
class Stop:
    """A stop that the user sees. `reason` is DAP's."""

    reason: str
    thread: Thread
    description: str
    breakpoint_ids: list[int] = field(default_factory=list)
    companions: tuple[Lane, ...] = ()
    fault: Fault | None = None


class StepKind(enum.Enum):
    OVER = "-exec-next"
    INTO = "-exec-step"
    OUT = "-exec-finish"
    OVER_INSTRUCTION = "-exec-next-instruction"
    INTO_INSTRUCTION = "-exec-step-instruction"

    @property
    def by_instruction(self) -> bool:
        return self in (StepKind.OVER_INSTRUCTION, StepKind.INTO_INSTRUCTION)
