"""The processes of one run of a session. They go on together, and a stop in one halts them all."""

from __future__ import annotations

import contextlib
import itertools
import os
from collections.abc import AsyncIterator, Sequence
from functools import partial
from pathlib import Path
from typing import Protocol, TextIO

import anyio

from gpu_dap.control import plans
from gpu_dap.control.breakpoints import Breakpoint
from gpu_dap.control.controller import Plan
from gpu_dap.control.debuggee import Debuggee
from gpu_dap.control.program import Program
from gpu_dap.job.observer import Observer
from gpu_dap.job.process import Process
from gpu_dap.job.task_pool import TaskPool
from gpu_dap.model.breakpoints import ExceptionFilters, Status
from gpu_dap.model.config import Config
from gpu_dap.model.errors import UserError
from gpu_dap.model.stops import Stop
from gpu_dap.targets import detect

_numbers = itertools.count(1)


class Outcomes(Protocol):
    """Who hears how a job's runs end. Nothing comes once the job is closed."""

    async def on_stop(self, process: Process, stop: Stop) -> None:
        """Every process is halted."""

    async def on_exit(self, job: Job) -> None:
        """Every process has ended."""

    async def on_failure(self, process: Process, reason: str) -> None:
        """Its debugger has gone."""


class Job:
    def __init__(self, pool: TaskPool, scratch: Path, observer: Observer, outcomes: Outcomes) -> None:
        self._pool, self._scratch, self._observer, self._outcomes = pool, scratch, observer, outcomes
        self.processes: list[Process] = []
        self._running: set[Process] = set()
        self._stops: list[tuple[Process, Stop]] = []
        # Stops that came while the job was being halted for another. Each is shown in place of a `continue`.
        self._held: list[tuple[Process, Stop]] = []
        self.is_closed = False

    @property
    def live(self) -> list[Process]:
        return [process for process in self.processes if not process.has_ended]

    @property
    def exit_code(self) -> int | None:
        """The first that isn't 0."""
        codes = [process.exit_code for process in self.processes if process.exit_code is not None]
        return next(filter(None, codes), 0) if codes else None

    async def add(self, config: Config, program: Program) -> Process:
        """Start a debugger for the program. The process has yet to `begin`."""
        vendor, number = detect.choose(config, program), next(_numbers)
        folder = self._scratch / str(number)
        folder.mkdir()
        mi = await detect.start_debugger(vendor, config, program, str(folder), _open_log(config))
        process = Process(number, vendor, Debuggee(mi, config, program, folder, self._observer), self._observer)
        self.processes.append(process)
        self._pool.start_soon(partial(self._listen, process))
        return process

    async def _listen(self, process: Process) -> None:
        await process.listen()
        if not self.is_closed:
            await self._outcomes.on_failure(process, process.debugger_failure or "")

    # Breakpoints

    async def set_breakpoints(self, points: Sequence[Breakpoint]) -> None:
        for process in self.live:
            await process.set_breakpoints(points)

    async def set_filters(self, filters: ExceptionFilters) -> None:
        for process in self.live:
            await process.set_filters(filters)

    def status(self, point: Breakpoint) -> Status | None:
        """The best that any process has."""
        found = filter(None, (process.breakpoints.status(point) for process in self.processes))
        return max(found, key=lambda status: (status.verified, not status.pending), default=None)

    def why_never_bound(self, point: Breakpoint) -> str | None:
        causes = [process.breakpoints.why_never_bound(point) for process in self.processes]
        return causes[0] if causes and all(causes) else None

    # Running

    def resume(self, chosen: dict[Process, Plan]) -> None:
        """A process that has no plan continues. Nothing is sent to a debugger before the caller next waits."""
        self._held = [(process, stop) for process, stop in self._held if process not in chosen]
        for process in chosen if self._held else self.live:
            self._running.add(process)
            process.expect_plan()
            self._pool.start_soon(partial(self._run, process, chosen.get(process) or plans.run()))
        if not self._running:
            self._pool.start_soon(self._report)

    async def _run(self, process: Process, plan: Plan) -> None:
        try:
            outcome = await process.run(plan)
        except UserError:
            # Its debugger has gone, which `_listen` tells.
            return
        finally:
            self._running.discard(process)
        if isinstance(outcome, Stop) and not (self._stops and outcome.reason == "pause"):
            self._stops.append((process, outcome))
        if not self._running:
            await self._report()
        elif self._stops:
            await self.pause()

    async def _report(self) -> None:
        waiting, self._stops = [*self._stops, *self._held], []
        self._held = waiting[1:]
        if self.is_closed:
            return
        if waiting:
            await self._outcomes.on_stop(*waiting[0])
        elif self.live:
            # The others were held back for a stop, whose process has ended since.
            self.resume({})
        else:
            await self._outcomes.on_exit(self)

    async def pause(self) -> None:
        for process in list(self._running):
            with contextlib.suppress(UserError):
                await process.pause()

    @contextlib.asynccontextmanager
    async def interrupting(self) -> AsyncIterator[None]:
        """Pause what runs, and let no call of an expression's hold anything up meanwhile."""
        with contextlib.ExitStack() as calls:
            for process in self.processes:
                calls.enter_context(process.abandoning_calls())
            await self.pause()
            yield

    async def close(self) -> None:
        self.is_closed = True
        with anyio.CancelScope(shield=True):
            async with anyio.create_task_group() as tasks:
                for process in self.processes:
                    tasks.start_soon(process.close)


def _open_log(config: Config) -> TextIO | None:
    if not config.log_file:
        return None
    try:
        descriptor = os.open(os.path.expanduser(config.log_file), os.O_WRONLY | os.O_CREAT | os.O_APPEND, 0o600)
    except OSError as error:
        raise UserError(f"`logFile` {config.log_file} can't be written: {error.strerror}.") from None
    return open(descriptor, "a", buffering=1, encoding="utf-8")
