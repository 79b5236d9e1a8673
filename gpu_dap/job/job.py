"""The processes of one run of a session. They go on together, and a stop in one halts them all."""

from __future__ import annotations

import contextlib
import signal
import tempfile
import weakref
from collections.abc import AsyncIterator, Sequence
from functools import partial
from pathlib import Path
from typing import Protocol

import anyio

from gpu_dap.control import plans
from gpu_dap.control.breakpoints import Breakpoint
from gpu_dap.control.controller import Plan
from gpu_dap.control.program import Program
from gpu_dap.job import interest
from gpu_dap.job.arrival import Arrival, Child, here
from gpu_dap.job.family import Family, running_members
from gpu_dap.job.halting import ProcessStop, Stops
from gpu_dap.job.members import Members
from gpu_dap.job.observer import Observer
from gpu_dap.job.process import EndedEarly, OpenStreams, Process
from gpu_dap.job.task_pool import TaskPool
from gpu_dap.job.together import for_each
from gpu_dap.model.breakpoints import ExceptionFilters
from gpu_dap.model.config import Config
from gpu_dap.model.errors import UserError
from gpu_dap.model.processes import who
from gpu_dap.model.stops import Stop

# After the first process's end: how long its other descendants have to come to need a debugger.
_ORPHAN_SECONDS = 1


class Outcomes(Protocol):
    """Who hears how a job's runs end. Nothing comes once the job is closed."""

    async def on_stop(self, job: Job, process: Process, stop: Stop) -> None:
        """Every process is halted."""

    def on_arrival(self, process: Process) -> None:
        """At a stop, so it is halted."""

    async def on_exit(self, job: Job) -> None:
        """Every process has ended."""

    async def on_failure(self, job: Job, reason: str) -> None:
        """A debugger has gone, or a process that was to be checked has none."""


class Job:
    def __init__(self, config: Config, pool: TaskPool, scratch: Path, observer: Observer, outcomes: Outcomes) -> None:
        self.config, self._pool, self._scratch = config, pool, scratch
        self._observer, self._outcomes = observer, outcomes
        self.processes = Members(observer)
        self._family = Family(config, scratch, self.admit, lambda: pool.start_soon(self._settle), observer.say)
        self._points: list[Breakpoint] = []
        self._filters = ExceptionFilters()
        self._beginnings: dict[Process, Plan] = {}
        self._arriving = 0
        self._unready: set[Process] = set()
        self._running: set[Process] = set()
        # Those whose run has come to their end. One that ends at a stop has yet to be run to it, and to be let go.
        self._run_out: weakref.WeakSet[Process] = weakref.WeakSet()
        self._failures_told: set[Process] = set()
        self._stops = Stops()
        # The process that is being stepped, and the others that have passed a breakpoint meanwhile.
        self._stepped: Process | None = None
        self._passed: set[Process] = set()
        # From a resume until its outcome is told; and within that, from the first wish to stop.
        self._is_going = self._is_halting = False
        self._has_finished = self.is_closed = False

    @property
    def live(self) -> list[Process]:
        return [process for process in self.processes if not process.has_ended]

    @property
    def _runnable(self) -> list[Process]:
        return [each for each in self.processes if each not in self._run_out and not each.debugger_failure]

    @property
    def is_alive(self) -> bool:
        return self._family.is_running or bool(self._arriving) or self.processes.is_any_live

    @property
    def exit_code(self) -> int | None:
        """That of the first process, which is what a shell would give; after an attach, the first that isn't 0."""
        own = (process.exit_code for process in self.processes if not process.program.is_followed)
        codes = [code for code in (self._family.exit_code, *own) if code is not None]
        return next(filter(None, codes), 0) if codes else None

    # Processes coming and going

    async def start(self, program: Program, filters: ExceptionFilters, streams: OpenStreams) -> ProcessStop | None:
        """Gives the stop that the job is at, or None if it waits for `begin`."""
        config, self._filters = self.config, filters
        if interest.starts_a_job(program, config):
            self._family.launch(program, await streams())
            return None
        children = running_members(config, program) if config.process_id else [Child(None, None, program)]
        failures: list[UserError] = []

        async def start_one(child: Child) -> None:
            process = None
            try:
                self.processes.add(process := await self._make(here(child, config, self._family)))
                if isinstance(beginning := await process.begin(filters, streams), Stop):
                    self._stops.add(process, beginning, was_asked_for=True)
                else:
                    self._beginnings[process] = beginning
            except UserError as error:
                failures.append(error)
                if process:
                    await self._let_go(process)

        async with anyio.create_task_group() as tasks:
            for child in children:
                tasks.start_soon(start_one, child)
        if len(failures) == len(children):
            raise failures[0]
        for failure in failures:
            self._observer.say(str(failure))
        return self._stops.take(None)

    def begin(self) -> None:
        self._family.go()
        self._go(self._beginnings)

    async def _make(self, arrival: Arrival) -> Process:
        folder = Path(tempfile.mkdtemp(dir=self._scratch))
        machine = arrival.machine(folder)
        try:
            process = await self.processes.make(arrival, machine, folder)
        except UserError:
            if arrival.child.pid and arrival.child.program.is_followed:
                machine.signal(arrival.child.pid, signal.SIGCONT)
            raise
        self._pool.start_soon(partial(self._listen, process))
        return process

    def admit(self, arrival: Arrival) -> None:
        self._arriving += 1
        self._pool.start_soon(partial(self._admit, arrival))

    async def _admit(self, arrival: Arrival) -> None:
        process = None
        try:
            self._unready.add(process := await self._make(arrival))
            if self.is_closed:
                await process.close()
                return
            await process.take_over(is_stopping_at_entry=self.config.stop_at_entry and not self._beginnings)
            applied = None
            while applied != (applied := (self._points, self._filters)):
                await process.set_filters(applied[1])
                await process.set_breakpoints(applied[0])
            self.processes.add(process)
            self._observer.breakpoints_changed()
            if not self._is_going:
                self._outcomes.on_arrival(process)
            else:
                self._start_running(process, plans.run())
                if self._is_halting:
                    await process.pause()
        except UserError as error:
            problem = f"Process {arrival.child.pid}, {arrival.child.program.path}, isn't debugged. {error}"
            if self.config.check and not self.is_closed and not isinstance(error, EndedEarly):
                await self._outcomes.on_failure(self, problem)
            elif not self.is_closed:
                self._observer.say(problem)
            if process:
                process.is_left_running = not self.is_closed
                await self._let_go(process)
        finally:
            self._unready -= {process}
            self._arriving -= 1
        await self._settle()

    async def _let_go(self, process: Process) -> None:
        self.processes.remove(process, self._points)
        await process.close()

    async def _listen(self, process: Process) -> None:
        await process.listen()
        if self.is_closed or process.is_closed or process not in self.processes:
            return
        self._running.discard(process)
        if reason := process.debugger_failure:
            prefix = self.processes.origin(process).prefix
            if process.program.is_followed:
                await self._let_go(process)
            else:
                self._failures_told.add(process)
            if not process.is_host_lost:
                await self._outcomes.on_failure(self, f"[{prefix.strip()}] {reason}" if prefix else reason)
        await self._settle()

    # Breakpoints

    async def set_breakpoints(self, points: Sequence[Breakpoint]) -> None:
        if not self._is_going:
            self._stops.drop({point.id for point in set(self._points) - set(points)})
        self._points = list(points)
        await for_each(self.live, lambda process: process.set_breakpoints(points))

    async def set_filters(self, filters: ExceptionFilters) -> None:
        self._filters = filters
        await for_each(self.live, lambda process: process.set_filters(filters))

    # Running

    def resume(self, chosen: dict[Process, Plan]) -> None:
        """A process that has no plan continues. Nothing is sent to a debugger before the caller next waits."""
        self._stepped = next((process for process, plan in chosen.items() if plan.stepped), None)
        self._passed = set(self._stops.release(chosen)) if chosen else set()
        self._go(chosen)

    def _go(self, chosen: dict[Process, Plan]) -> None:
        self._is_going, self._is_halting = True, bool(self._stops) and not chosen
        held = self._stops.held if chosen else set()
        for process in [] if self._is_halting else self._runnable:
            if process not in held:
                self._start_running(process, chosen.get(process) or plans.run())
        if not self._running:
            self._pool.start_soon(self._settle_held)

    async def _settle_held(self) -> None:
        """A stop that has waited may be of a process that has been killed since."""
        await for_each(list(self._stops.held), lambda process: process.notice_death())
        await self._settle()

    def _start_running(self, process: Process, plan: Plan) -> None:
        self._running.add(process)
        process.expect_plan()
        self._pool.start_soon(partial(self._run, process, plan))

    async def _run(self, process: Process, plan: Plan) -> None:
        try:
            while isinstance(outcome := await process.run(plan), Stop) and self._passes(process, outcome):
                self._passed.add(process)
                plan = plans.run()
        except UserError:
            # Its debugger has gone, which `_listen` tells.
            return
        self._running.discard(process)
        if isinstance(outcome, Stop):
            self._stops.add(process, outcome, was_asked_for=self._is_halting)
            await self._halt()
        else:
            self._run_out.add(process)
            self._stepped = None if process is self._stepped else self._stepped
            if process.program.is_followed:
                self._pool.start_soon(partial(self._let_go, process))
        await self._settle()

    def _passes(self, process: Process, stop: Stop) -> bool:
        """As among lanes, a breakpoint that only others reach doesn't take a step away."""
        is_others = self._stepped is not None and process is not self._stepped
        return is_others and not self._is_halting and not stop.fault and stop.reason != "pause"

    async def _settle(self) -> None:
        """Tells the outcome, once there is one and nothing moves."""
        if self._running or self._arriving or not self._is_going or self.is_closed:
            return
        if found := self._stops.take(self._stepped):
            self._is_going = self._is_halting = False
            if self._passed:
                passed = who(process.identity for process in self._passed)
                self._observer.say(f"During the step, {passed} passed a breakpoint.")
            await self._outcomes.on_stop(self, *found)
        elif self._runnable:
            # The others were held back for a stop, whose process has ended since.
            self.resume({})
        elif not self._family.is_running:
            await self._finish()
        elif self._is_halting:
            self._family.hand_over_any()

    async def _finish(self) -> None:
        with anyio.move_on_after(_ORPHAN_SECONDS):
            while not self._family.is_idle and not self.is_alive:
                await anyio.sleep(0.005)
        is_failing = any(process.debugger_failure and process not in self._failures_told for process in self.processes)
        if not self.is_alive and not self.is_closed and not is_failing:
            self._has_finished = True
            await self._outcomes.on_exit(self)

    async def _halt(self) -> None:
        if not self._is_halting:
            self._is_halting = True
            for process in list(self._running):
                with contextlib.suppress(UserError):
                    await process.pause()

    async def pause(self) -> None:
        if self._is_going:
            await self._halt()
            self._pool.start_soon(self._settle)

    @contextlib.asynccontextmanager
    async def interrupting(self) -> AsyncIterator[None]:
        """Pause what runs, and let no call of an expression's hold anything up meanwhile."""
        with contextlib.ExitStack() as calls:
            for process in self.processes:
                calls.enter_context(process.abandoning_calls())
            await self.pause()
            yield

    def leave_running(self) -> None:
        """`close` is to end no process."""
        self._family.is_left_running = True
        for process in [*self.processes, *self._unready]:
            process.is_left_running = True

    async def close(self) -> None:
        if self.is_closed:
            return
        self.is_closed = True
        with anyio.CancelScope(shield=True):
            # A launcher would complain of its ranks' deaths.
            self._family.silence()
            await for_each([*self.processes, *self._unready], lambda process: process.close())
            await self._family.close(spares_daemons=self._has_finished)
