"""How a process is told to go on, and how that ends."""

from __future__ import annotations

import enum
from dataclasses import dataclass, field

from gpu_dap.model.lanes import Lane, Thread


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
    on_device: bool = False


@dataclass(frozen=True)
class Stop:
    """A stop that the user sees. `reason` is DAP's."""

    reason: str
    thread: Thread
    description: str
    breakpoint_ids: list[int] = field(default_factory=list)
    companions: tuple[Lane, ...] = ()
    fault: Fault | None = None

    @classmethod
    def at_fault(cls, fault: Fault) -> Stop:
        return cls("exception", fault.thread, fault.description, companions=fault.suspects, fault=fault)


@dataclass(frozen=True)
class Exit:
    """The process is no longer there to debug. It has no `code` if it was killed or let go by a typed command."""

    code: int | None = None


class StepKind(enum.Enum):
    OVER = "-exec-next"
    INTO = "-exec-step"
    OUT = "-exec-finish"
    OVER_INSTRUCTION = "-exec-next-instruction"
    INTO_INSTRUCTION = "-exec-step-instruction"

    @property
    def by_instruction(self) -> bool:
        return self in (StepKind.OVER_INSTRUCTION, StepKind.INTO_INSTRUCTION)
