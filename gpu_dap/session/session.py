"""The state of one debug session.

Concurrency: each request is a task, and takes its turn under `Session.lock`, in the order of arrival.
While the program runs, the `Runner`'s task waits for a halt without the lock, and takes it again to look
at the halt. So whoever holds the lock has the debugger to itself, and a response is always sent before
the events that its request causes. Only `pause`, `cancel`, `terminate` and `disconnect` don't wait.
"""

from __future__ import annotations

import contextlib
import itertools
import time
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from pathlib import Path

import anyio
from anyio.abc import TaskGroup

from gpu_dap.model.breakpoints import Data
from gpu_dap.model.config import Config
from gpu_dap.model.errors import UserError
from gpu_dap.model.handles import Handles
from gpu_dap.model.lanes import Frame, Lane, Place, Thread
from gpu_dap.model.stops import Stop
from gpu_dap.protocol.connection import Connection, present
from gpu_dap.protocol.dispatch import Arguments, Router
from gpu_dap.protocol.framing import Json
from gpu_dap.session.breakpoint_table import BreakpointTable
from gpu_dap.session.read_ahead import ReadAhead
from gpu_dap.session.runner import Runner
from gpu_dap.session.sources import Sources
from gpu_dap.session.task_pool import TaskPool
from gpu_dap.session.terminal import Terminal
from gpu_dap.targets.base import Target
from gpu_dap.values.tree import Contents

_MAX_THREAD_IDS = 50_000
_PROGRESS_DELAY = 0.5


class Editor(Arguments):
    """The arguments of `initialize`."""

    lines_start_at1: bool = True
    columns_start_at1: bool = True
    path_format: str = "path"
    supports_progress_reporting: bool = False
    supports_invalidated_event: bool = False
    supports_run_in_terminal_request: bool = False


@dataclass(frozen=True)
class Container:
    """What a `variablesReference` stands for: the contents of a value, or a scope by its name."""

    place: Place
    contents: Contents | str


class Session:
    def __init__(self, connection: Connection, tasks: TaskGroup, scratch: Path) -> None:
        self.connection, self.tasks, self.scratch = connection, tasks, scratch
        self.pool = TaskPool(tasks)
        self.lock = anyio.Lock(fast_acquire=True)
        self.unanswered: dict[int, anyio.CancelScope] = {}
        self.editor = Editor()
        self.initialized = self.configured = self.ended = self.disconnected = False
        self.finished = anyio.Event()
        self.config = Config()
        self.target: Target | None = None
        self.terminal: Terminal | None = None
        # Run once both `launch` and `configurationDone` have come.
        self.begin: Callable[[], None] | None = None
        self.leaves_program_running = False
        self.fault_filters: set[str] | None = None
        self.sources = Sources(self)
        self.breakpoints = BreakpointTable(self)
        self.runner = Runner(self)
        self.read_ahead = ReadAhead()
        self.threads: Handles[Thread] = Handles("thread", "Ask for `threads` again.")
        self.frames: Handles[tuple[Thread, Frame]] = Handles("frame", "Ask for `stackTrace` again.")
        self.containers: Handles[Container] = Handles("variables reference", "Ask for `scopes` again.")
        self.watchable: Handles[Data] = Handles("data id", "Ask for `dataBreakpointInfo` again.")
        self.stop: Stop | None = None
        self.focus: Place | None = None
        self.focused_lanes: list[Lane] = []
        self.listed_threads: list[Json] = []
        self.cancelled_progress: set[str] = set()
        self._deferred: list[Callable[[], None]] = []
        self._said: set[str] = set()
        self._progress_ids = itertools.count(1)

    def defer(self, action: Callable[[], None]) -> None:
        """Do something once the current request has its response."""
        self._deferred.append(action)

    def after_response(self) -> None:
        while self._deferred:
            self._deferred.pop(0)()
        self.breakpoints.announce()

    def say(self, text: str, *, once: bool = False) -> None:
        if once and text in self._said:
            return
        if once:
            self._said.add(text)
        self.output("console", f"{text}\n")

    def output(self, category: str, text: str, **more: object) -> None:
        self.connection.event("output", present(category=category, output=text, **more))

    def breakpoints_changed(self) -> None:
        self.breakpoints.announce_soon()

    def live_target(self) -> Target:
        if self.target and self.target.mi.gone:
            raise UserError(self.target.mi.gone)
        if self.ended or (self.target and self.target.closed):
            raise UserError("The program has ended. Restart the session to debug it again.")
        if not self.target:
            raise UserError("No program is being debugged. Send `launch` or `attach` first.")
        return self.target

    def halted_target(self) -> Target:
        target = self.live_target()
        if not self.stop:
            raise UserError(
                "The program is running. Pause it first." if self.runner.active else "The program has not started."
            )
        return target

    def changeable_target(self) -> Target:
        target = self.halted_target()
        if target.program.core:
            raise UserError("A core file can't be run or changed. Launch the program to do that.")
        return target

    def place(self, frame_id: int | None) -> Place:
        """The frame that a request names, or else the one in focus."""
        self.halted_target()
        if frame_id is None:
            assert self.focus
            return self.focus
        thread, frame = self.frames[frame_id]
        if not frame.has_variables:
            raise UserError("The lane has left this function since the fault, so its variables are gone.")
        return Place(thread, frame.level)

    async def show_stop(self, stop: Stop) -> None:
        target = self.live_target()
        frames = await target.frames(stop.thread)
        self.stop, self.focus = stop, Place(stop.thread, frames[0].level if frames else 0)
        self.read_ahead.on_stop(target.mi, self.focus, frames[0].function if frames else "")
        if len(self.threads) > _MAX_THREAD_IDS:
            live = await target.launches()
            self.threads.forget(lambda thread: isinstance(thread, Lane) and thread.launch not in live)

    def announce_stop(self, stop: Stop) -> None:
        if self.terminal:
            self.terminal.drain()
        self.breakpoints.announce()
        body = present(
            reason=stop.reason,
            description=stop.description,
            text=stop.fault and stop.fault.description,
            threadId=self.threads.number(stop.thread),
            allThreadsStopped=True,
            hitBreakpointIds=stop.breakpoint_ids or None,
        )
        self.connection.event("stopped", body)

    def leave_stop(self) -> None:
        self.stop = self.focus = None
        self.frames.clear()
        self.containers.clear()

    def values_changed(self) -> None:
        if self.editor.supports_invalidated_event:
            self.defer(lambda: self.connection.event("invalidated", {"areas": ["variables"]}))

    def end(self, exit_code: int | None = None) -> None:
        if self.ended:
            return
        self.ended = True
        self.leave_stop()
        if self.terminal:
            self.terminal.drain()
        if exit_code is not None:
            self.connection.event("exited", {"exitCode": exit_code})
        self.connection.event("terminated")

    @contextlib.contextmanager
    def progress(self, title: str) -> Iterator[Callable[[float], bool]]:
        """Gives a function to report the fraction done; it returns False once the user has cancelled."""
        identity, start, shown = f"progress-{next(self._progress_ids)}", time.monotonic(), -1

        def report(fraction: float) -> bool:
            nonlocal shown
            percentage = int(100 * fraction)
            if (
                self.editor.supports_progress_reporting
                and time.monotonic() - start > _PROGRESS_DELAY
                and percentage > shown
            ):
                first = {"title": title, "cancellable": True} if shown < 0 else {}
                self.connection.event(
                    "progressStart" if first else "progressUpdate",
                    {"progressId": identity, "percentage": percentage} | first,
                )
                shown = percentage
            return identity not in self.cancelled_progress

        try:
            yield report
        finally:
            self.cancelled_progress.discard(identity)
            if shown >= 0:
                self.connection.event("progressEnd", {"progressId": identity})


router: Router[Session] = Router()
