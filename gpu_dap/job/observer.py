"""What a job tells, and asks of, whoever is debugging it."""

from __future__ import annotations

from collections.abc import Callable
from contextlib import AbstractContextManager
from typing import NamedTuple, Protocol

from gpu_dap.control.breakpoints import Breakpoint
from gpu_dap.control.logged import LoggedRows
from gpu_dap.model.lanes import Thread
from gpu_dap.model.processes import Identity


class Origin(NamedTuple):
    identity: Identity
    # What the names of its threads begin with: nothing, if it is the only process.
    prefix: str


class Observer(Protocol):
    """The user's side of a job. `Notices` says what most of these mean."""

    def say(self, text: str, *, once: bool = False) -> None: ...

    def log(self, origin: Origin, thread: Thread, text: str, values: dict[str, str], point: Breakpoint) -> None: ...

    def log_rows(self, origin: Origin, rows: LoggedRows) -> None: ...

    def is_saved(self, point: Breakpoint) -> bool: ...

    def breakpoints_changed(self) -> None: ...

    def progress(self, title: str) -> AbstractContextManager[Callable[[float], bool]]:
        """Gives a function to report the fraction done; it returns False once the user has cancelled."""

    def built_path(self, path: str) -> str:
        """The name that a debugger has for one of the user's source files."""


class ProcessObserver:
    """The `Notices` of one process. What is said once is true of the whole job."""

    def __init__(self, observer: Observer, origin: Callable[[], Origin]) -> None:
        self._observer, self._origin = observer, origin
        self.is_saved, self.breakpoints_changed = observer.is_saved, observer.breakpoints_changed
        self.progress, self.built_path = observer.progress, observer.built_path

    def say(self, text: str, *, once: bool = False) -> None:
        prefix = "" if once else self._origin().prefix.strip()
        self._observer.say(f"[{prefix}] {text}" if prefix else text, once=once)

    def log(self, thread: Thread, text: str, values: dict[str, str], point: Breakpoint) -> None:
        self._observer.log(self._origin(), thread, text, values, point)

    def log_rows(self, rows: LoggedRows) -> None:
        self._observer.log_rows(self._origin(), rows)
