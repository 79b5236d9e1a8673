"""What differs by vendor while a process runs, as small parts. `snapshot` has those for a halted one."""

from __future__ import annotations

from collections.abc import Sequence
from contextlib import AbstractAsyncContextManager
from dataclasses import dataclass
from typing import Protocol

from gpu_dap.control.breakpoints import Binding, Hit
from gpu_dap.control.halts import Go, Halt, Resume
from gpu_dap.control.snapshot import Snapshot, Snapshots
from gpu_dap.mi.records import Fields
from gpu_dap.model.breakpoints import Data, ExceptionFilters, Status
from gpu_dap.model.lanes import Frame, HostThread, Launch, Thread
from gpu_dap.model.stops import Fault, StepKind


class Lifecycle(Protocol):
    """Gets the debugger onto a program, and off it."""

    async def configure(self) -> None:
        """Before the user's own commands, and before anything is loaded."""

    async def load_symbols(self) -> None: ...

    async def prepare_launch(self) -> None:
        """For a program that has yet to load its runtime, whose variables are set. Raises if it can't be debugged."""

    async def attach(self, pid: int) -> None:
        """Leaves the process halted."""

    async def open_core(self, path: str) -> Fields:
        """Gives the halt that the core was saved at, as a `*stopped` record."""

    async def save_core(self, path: str) -> None: ...

    async def before_detach(self) -> None: ...


class Execution(Protocol):
    """Runs the process, for the controller."""

    async def prepare(self) -> None:
        """Bring lasting arrangements up to date, before any command that may resume it."""

    async def missed_halt(self) -> Fields | None:
        """The record of one that the debugger has failed to report, and would lose at the next resume."""

    def running(self, order: Resume) -> AbstractAsyncContextManager[Resume]:
        """Holds the changes that last from one resume to its halt. Gives the order to send."""

    async def interpret(self, halt: Halt, stepped: Thread | None) -> Halt:
        """Name the halt's lane, and correct its cause."""

    async def step(self, go: Go, thread: Thread, kind: StepKind) -> Halt | None:
        """Returns None with the step done, or the halt to show instead if the thread has ended."""

    async def running_threads(self) -> list[HostThread]:
        """The host's threads, without a halt."""

    async def check_call(self) -> None:
        """Raise, with the reason, if a function of the program can't be called now."""


class Binder(Protocol):
    """Binds the user's breakpoints to one process, and tells who has reached them."""

    # The likely causes, for a breakpoint that never got any code.
    never_bound_hint: str
    # Whether a file that the host has lines of may get more, with device code that loads later.
    awaits_lines: bool

    @property
    def counts_launches(self) -> bool:
        """Whether it gives launches their numbers. If not, it is never asked to bind a filter with `@launch`."""

    async def bind(self, binding: Binding) -> None:
        """Raises if it can't work."""

    async def unbind(self, binding: Binding) -> None: ...

    def status(self, binding: Binding) -> Status: ...

    async def hits(self, halt: Halt, stepped: Thread | None) -> list[Hit]:
        """Each arrival is given once."""

    async def check_watchable(self, data: Data) -> None:
        """Raise, with the reason, if a data breakpoint there would never fire."""


class Monitor(Protocol):
    """Turns some halts into findings. It is shown every halt, unless a monitor before it has a finding."""

    async def configure(self, filters: ExceptionFilters) -> None: ...

    async def finding(self, halt: Halt) -> Fault | None: ...


class SeveralOrigins(Exception):
    """A launch has one of these stacks, and it isn't known which. They may differ only in frames that aren't shown."""

    def __init__(self, stacks: list[list[Frame]]) -> None:
        self.stacks = stacks


class Origins(Protocol):
    """Knows where the host stood at each launch."""

    async def stack_of(self, launch: Launch) -> list[Frame]:
        """Of a running launch, innermost first. If it isn't known, raises `SeveralOrigins`, or a clause with why."""


@dataclass(frozen=True)
class Target:
    snapshots: Snapshots[Snapshot]
    lifecycle: Lifecycle
    execution: Execution
    binder: Binder
    monitors: Sequence[Monitor]
    origins: Origins
