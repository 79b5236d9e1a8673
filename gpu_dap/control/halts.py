"""A resume, and the halt that ends it. The debugger halts far more often than the user sees a stop."""

from __future__ import annotations

import enum
from collections.abc import Awaitable, Callable
from dataclasses import dataclass
from typing import NamedTuple

from gpu_dap.control.sites import Owner, Site
from gpu_dap.mi.records import Fields
from gpu_dap.model.lanes import Frame, HostThread, Place, Thread
from gpu_dap.model.stops import Stop

CONTINUE, START = "-exec-continue", "-exec-run"
# By these a parent or a pipeline dismisses a worker, which is no fault.
DISMISSALS = ("SIGTERM", "SIGHUP", "SIGPIPE")


class Resume(NamedTuple):
    """An MI command that makes the process run, and the place that it applies to."""

    command: str = CONTINUE
    place: Place | None = None
    # Whether all other host threads stand still.
    alone: bool = False


class Cause(enum.Enum):
    BREAKPOINT = enum.auto()
    WATCHPOINT = enum.auto()
    STEP = enum.auto()
    # A kernel's launch, at which the user wants to stop.
    LAUNCH = enum.auto()
    SIGNAL = enum.auto()
    INTERRUPT = enum.auto()
    # Nothing that the user asked for.
    INTERNAL = enum.auto()
    # A reason that we don't know, and so pass on.
    OTHER = enum.auto()


_CAUSES = {
    "": Cause.INTERNAL,
    "breakpoint-hit": Cause.BREAKPOINT,
    "watchpoint-trigger": Cause.WATCHPOINT,
    "end-stepping-range": Cause.STEP,
    "function-finished": Cause.STEP,
    "location-reached": Cause.STEP,
    "signal-received": Cause.SIGNAL,
}


def cause_of(record: Fields) -> Cause:
    reason = record.get("reason", "")
    # A catchpoint has a reason of its own kind, and its owner decides.
    unknown = Cause.BREAKPOINT if "bkptno" in record else Cause.OTHER
    return _CAUSES.get(reason[0] if isinstance(reason, list) else reason, unknown)


class Halt(NamedTuple):
    """One `*stopped` record."""

    cause: Cause
    # The debugger's thread, and the lane that it stands for, if any.
    host: HostThread
    thread: Thread
    frame: Frame
    record: Fields
    # The sites that wanted it, by the debugger's own account.
    sites: tuple[Site, ...] = ()
    # Whether the thread has come to its address since it was last looked at.
    is_arrival: bool = False

    @property
    def signal(self) -> str:
        return str(self.record.get("signal-name", "")) if self.cause is Cause.SIGNAL else ""


# Resumes the process and gives the next halt. If that is a stop for the user, or the end, it raises.
Go = Callable[[Resume], Awaitable[Halt]]


@dataclass(eq=False)
class Hook(Owner):
    """Sites of our own, in the program's runtime. After `serve` the process goes on, unless that gives a stop."""

    serve: Callable[[Halt], Awaitable[Stop | None]]
