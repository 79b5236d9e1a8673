"""One debug session: what the handlers share, and how a job's news reaches the editor.

Each request is a task, and takes its turn under `Session.lock`, in the order of arrival. A running job needs no turn,
but takes one to announce a stop or its end. So a response always comes before the events that its request causes.
Only `cancel`, `terminate` and `disconnect` don't wait; `pause` first cuts short what it would wait for.
"""

from __future__ import annotations

from dataclasses import replace
from pathlib import Path

import anyio
from anyio.abc import TaskGroup

from gpu_dap.control.controller import Plan
from gpu_dap.control.program import Program
from gpu_dap.job.halting import ProcessStop
from gpu_dap.job.job import Job
from gpu_dap.job.process import Process
from gpu_dap.job.task_pool import TaskPool
from gpu_dap.model.breakpoints import ExceptionFilters
from gpu_dap.model.config import Config
from gpu_dap.model.errors import UserError
from gpu_dap.model.lanes import HostThread, Lane, Thread
from gpu_dap.model.ranges import in_blocks
from gpu_dap.model.stops import Stop
from gpu_dap.protocol import messages
from gpu_dap.protocol.connection import Connection, present
from gpu_dap.protocol.dispatch import Router
from gpu_dap.session.assertions import Assertions
from gpu_dap.session.breakpoint_table import BreakpointTable
from gpu_dap.session.checks import Checks
from gpu_dap.session.editor import Editor
from gpu_dap.session.kept_traces import KeptTraces
from gpu_dap.session.logs import Logs
from gpu_dap.session.sources import Sources
from gpu_dap.session.terminal import Terminal
from gpu_dap.session.view import Selection, View


class Run:
    """One `launch`, `attach` or `restart`. A restart makes a new one."""

    def __init__(self, config: Config, program: Program, job: Job) -> None:
        self.config, self.program, self.job = config, program, job
        self.terminal: Terminal | None = None
        # It begins once it is ready and `configurationDone` has come.
        self.is_ready = self.has_begun = self.has_ended = False
        # Whether the editor has been told that the session is over, which may be later.
        self.is_over = False


class Session:
    def __init__(self, connection: Connection, tasks: TaskGroup, scratch: Path) -> None:
        self.connection, self.scratch = connection, scratch
        self.pool = TaskPool(tasks)
        self.lock = anyio.Lock(fast_acquire=True)
        self.unanswered: dict[int, anyio.CancelScope] = {}
        self.finished = anyio.Event()
        self.editor = Editor(connection)
        self.sources = Sources(self.editor, scratch)
        self.breakpoints = BreakpointTable(self.editor, self.sources)
        self.view = View()
        self.assertions = Assertions(self.editor.output)
        self.traces = KeptTraces(self.editor, self.sources, self.pool)
        self.logs = Logs(connection, self.traces, self._drain_terminal)
        self.checks = Checks(self.editor)
        self.run: Run | None = None
        self.is_configured = False
        self._filters = ExceptionFilters()
        self._is_announcing = False
        self.say, self.progress, self.built_path = self.editor.say, self.editor.progress, self.sources.built
        self.log, self.log_rows, self.is_saved = self.logs.log, self.logs.log_rows, self.logs.is_saved

    # What a request may rely on

    @property
    def job(self) -> Job | None:
        """None before the launch, and after the end."""
        return self.run.job if self.run and not self.run.has_ended and not self.run.job.is_closed else None

    def live_job(self) -> Job:
        if not self.run:
            raise UserError("No program is being debugged. Send `launch` or `attach` first.")
        if not (job := self.job) or not job.is_alive:
            failures = filter(None, (process.debugger_failure for process in self.run.job.processes))
            raise UserError(next(failures, "The program has ended. Restart the session to debug it again."))
        return job

    def stopped(self) -> ProcessStop:
        self.live_job()
        if not self.view.shown:
            has_begun = self.run and self.run.has_begun
            raise UserError("The program is running. Pause it first." if has_begun else "The program has not started.")
        return self.view.shown

    def selection(self, frame_id: int | None) -> Selection:
        self.stopped()
        return self.view.selection(frame_id)

    def thread(self, thread_id: int) -> tuple[Process, Thread]:
        self.stopped()
        return self.view.threads[thread_id]

    def name_of(self, process: Process, thread: Thread) -> str:
        return self.live_job().processes.origin(process).prefix + thread.name

    def check_changeable(self) -> None:
        if self.stopped().process.program.core:
            raise UserError("A core file can't be run or changed. Launch the program to do that.")

    # Changes

    def filters(self, config: Config) -> ExceptionFilters:
        if config.no_debug:
            return ExceptionFilters()
        return replace(self._filters, api=self._filters.api or config.on_api_error == "stop")

    async def set_filters(self, filters: ExceptionFilters) -> None:
        self._filters = filters
        if self.run and (job := self.job):
            await job.set_filters(self.filters(self.run.config))

    async def bind_breakpoints(self) -> None:
        if (job := self.job) and not job.config.no_debug:
            await job.set_breakpoints(self.breakpoints.wanted)

    async def end_run_to_line(self) -> None:
        if self.breakpoints.head_for(None):
            await self.bind_breakpoints()

    def resume(self, chosen: dict[Process, Plan]) -> None:
        """It must be the last thing that a handler does."""
        job = self.live_job()
        self.view.leave()
        job.resume(chosen)

    def resume_unasked(self, selection: Selection, chosen: dict[Process, Plan]) -> None:
        """For a console command, after which the editor has to be told that the program runs."""
        thread_id = self.view.threads.number((selection.process, selection.place.thread))
        body = messages.ContinuedEvent(threadId=thread_id, allThreadsContinued=True)
        self.editor.defer(lambda: self.editor.event("continued", body))
        self.resume(chosen)

    def end_if_over(self) -> None:
        """After something that may have ended the program at a stop."""
        if (job := self.job) and not job.is_alive and not any(process.debugger_failure for process in job.processes):
            self.editor.defer(lambda: self.end(job.exit_code))

    # Events

    def after_response(self) -> None:
        self.editor.run_deferred()
        self._announce_breakpoints()

    def _announce_breakpoints(self) -> None:
        if job := self.job:
            self.breakpoints.announce(job)

    def _drain_terminal(self) -> None:
        if self.run and self.run.terminal:
            self.run.terminal.drain()
        self.assertions.release()

    def _with_assertion(self, job: Job, stop: Stop) -> Stop:
        """The ranks of a job share their output, so there it isn't known whose the other lanes are."""
        if not (fault := stop.fault) or not isinstance(lane := fault.thread, Lane) or "Assert" not in fault.name:
            return stop
        if self.run and self.run.terminal:
            self.run.terminal.drain()
        if not (failed := self.assertions.take(lane)):
            return stop
        assertion, lanes = failed
        count = f" ({len(lanes):,} lanes)" * (len(lanes) > 1) + " of the job" * (len(lanes) > 1 and len(job.live) > 1)
        description = f"Assertion `{assertion.text}` failed in {in_blocks(lanes)}{count}"
        return Stop.at_fault(replace(fault, description=description, details=f"The assertion is at {assertion.place}."))

    def announce_stop(self, process: Process, stop: Stop) -> None:
        self._drain_terminal()
        self._announce_breakpoints()
        self.editor.threads.introduce(thread_id := self.view.threads.number((process, stop.thread)))
        body = messages.StoppedEvent(
            reason=stop.reason,
            description=stop.description,
            text=stop.fault.description if stop.fault else None,
            threadId=thread_id,
            allThreadsStopped=True,
            hitBreakpointIds=stop.breakpoint_ids or None,
        )
        self.editor.event("stopped", present(body))

    def end(self, exit_code: int | None = None) -> None:
        """A program's own end leaves the session open if it has a trace, which would end with it."""
        if run := self.run:
            if run.is_over:
                return
            run.has_ended, run.is_over = True, exit_code is None or not self.traces
        self.view.leave()
        self._drain_terminal()
        if exit_code is not None:
            self.editor.event("exited", {"exitCode": exit_code})
        if not run or run.is_over:
            self.editor.event("terminated")
        else:
            self.editor.threads.end_all()
            self.say(f"The program exited with code {exit_code}. The session keeps its trace until you stop it.")

    async def close(self) -> None:
        """End the debuggers, and each process that isn't to be left running."""
        if run := self.run:
            await run.job.close()
            if run.terminal:
                run.terminal.close()

    # The job's observer

    def breakpoints_changed(self) -> None:
        async def announce() -> None:
            # Whoever holds the lock may owe a response, which comes first.
            async with self.lock:
                self._is_announcing = False
                self._announce_breakpoints()

        if not self._is_announcing:
            self._is_announcing = True
            self.pool.start_soon(announce)

    def on_arrival(self, process: Process) -> None:
        async def announce() -> None:
            async with self.lock:
                self.editor.threads.introduce(self.view.threads.number((process, HostThread(1))))

        self.pool.start_soon(announce)

    async def on_stop(self, job: Job, process: Process, stop: Stop) -> None:
        async with self.lock:
            if job is not self.job:
                return
            stop = self._with_assertion(job, stop)
            if job.config.no_debug and stop.fault:
                self.say(stop.fault.description)
                job.resume({})
                return
            self.breakpoints.note_stop(stop)
            try:
                await self.end_run_to_line()
                await self.view.show(process, stop)
            except UserError:
                # Its debugger has gone, which `on_failure` tells.
                if job.is_alive:
                    job.resume({})
                return
            await self.editor.threads.before_stop(self.view.threads.number((process, stop.thread)))
            self.announce_stop(process, stop)

    async def on_exit(self, job: Job) -> None:
        async with self.lock:
            if job is self.job:
                self.breakpoints.explain_unbound(job)
                self.end(job.exit_code)

    async def on_failure(self, job: Job, reason: str) -> None:
        async with self.lock:
            if job is self.job:
                self.editor.output("important", f"{reason}\n")
                if not job.is_alive:
                    await self.close()
                    self.end()


router: Router[Session] = Router()
