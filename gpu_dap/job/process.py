"""One debugged process, put together: its debugger, its target, and the controller that runs it."""

from __future__ import annotations

import contextlib
import re
import signal
from collections.abc import Awaitable, Callable, Sequence
from contextlib import AbstractContextManager
from typing import TypeVar

import anyio

from gpu_dap.control import plans
from gpu_dap.control.breakpoints import Breakpoint
from gpu_dap.control.controller import Controller, Plan
from gpu_dap.control.debuggee import Debuggee
from gpu_dap.control.halts import START
from gpu_dap.control.snapshot import Snapshot
from gpu_dap.job import startup
from gpu_dap.job.binding import ProcessBreakpoints
from gpu_dap.job.forks import Takers, pass_on_children
from gpu_dap.job.hits import HitChecker
from gpu_dap.job.observer import ProcessObserver
from gpu_dap.job.read_ahead import ReadAhead
from gpu_dap.job.rescue.guard import Guard
from gpu_dap.job.stacks import ShownStacks
from gpu_dap.job.typed import TypedCommands
from gpu_dap.mi.commands import console
from gpu_dap.mi.records import Fields, Record
from gpu_dap.model.breakpoints import Data, ExceptionFilters
from gpu_dap.model.errors import UserError
from gpu_dap.model.lanes import HostThread, Thread
from gpu_dap.model.processes import Identity
from gpu_dap.model.run_state import State
from gpu_dap.model.stops import Exit, StepKind, Stop
from gpu_dap.targets.vendor import Vendor

_DETACH_SECONDS = 30
_HALT_SECONDS = 5
# A process that was attached to, or that saved its own core, is halted by one of these.
_NO_FAULTS = ("0", "SIGTRAP", "SIGSTOP", "SIGINT")
_UNKNOWN_NAME = re.compile(r'No (?:symbol|type|struct type named|namespace) "?(\w{3,})')

T = TypeVar("T")
# Gives the files that are the program's standard input, output and error.
OpenStreams = Callable[[], Awaitable[Sequence[str]]]


class EndedEarly(UserError):
    """It was killed while it waited for its debugger, so it has run nothing unchecked."""


class Process:
    def __init__(
        self,
        number: int,
        rank: int | None,
        vendor: Vendor,
        debuggee: Debuggee,
        observer: ProcessObserver,
        takers: Takers,
    ) -> None:
        self.number, self.rank, self.program, self.config = number, rank, debuggee.program, debuggee.config
        self._vendor, self._debuggee, self._takers = vendor, debuggee, takers
        self._mi, self._inferior = debuggee.mi, debuggee.inferior
        self._target = target = vendor.make_target(debuggee)
        checker = HitChecker(target, self.call, self.notice_death, observer, self.config.max_lanes)
        self._controller = Controller(debuggee, target, checker.decide)
        self.breakpoints = ProcessBreakpoints(debuggee, target.binder, observer)
        self.commands = TypedCommands(debuggee, target, self.call, self.breakpoints)
        self.stacks = ShownStacks(debuggee, target)
        self.read_ahead = ReadAhead(debuggee.mi)
        # Whether it outlasts the session.
        self.is_left_running = debuggee.is_attached or bool(self.config.server_address)
        self._guard = Guard(debuggee)
        self.is_closed = False

    @property
    def identity(self) -> Identity:
        return Identity(self._inferior.pid or self.config.process_id, self.rank, self._mi.machine.name)

    @property
    def is_host_lost(self) -> bool:
        return self._mi.machine.is_lost

    @property
    def now(self) -> Snapshot:
        """Only while it is halted."""
        return self._target.snapshots.now

    @property
    def has_ended(self) -> bool:
        return self._inferior.state.is_final

    @property
    def exit_code(self) -> int | None:
        return self._inferior.exit_code

    @property
    def debugger_failure(self) -> str | None:
        return self._mi.gone

    # Beginning

    async def listen(self) -> None:
        """Must run throughout. Returns when the debugger has gone."""
        async with anyio.create_task_group() as tasks:
            tasks.start_soon(self._inferior.watch_for_death)
            await self._mi.listen()
            tasks.cancel_scope.cancel()
        await self._guard.end()

    async def begin(self, filters: ExceptionFilters, open_streams: OpenStreams) -> Stop | Plan:
        """Gives the stop that it is at, or the plan that starts it."""
        debuggee, lifecycle, config = self._debuggee, self._target.lifecycle, self.config
        await startup.configure(debuggee, self._vendor, lifecycle)
        await self._controller.set_filters(filters)
        if self.program.core:
            record = await lifecycle.open_core(self.program.core)
            self._inferior.note_core()
            return await self._first_stop(record, "A core file")
        if config.process_id:
            await self._guard.begin()
            await lifecycle.attach(config.process_id)
            return await self._first_stop(self._inferior.halt_record or {}, "Attached")
        if not config.server_address:
            await startup.load(debuggee, self._vendor, lifecycle, await open_streams())
            if config.follow_children:
                await pass_on_children(debuggee, self._takers)
        elif await startup.connect(debuggee, lifecycle, config.server_address):
            self.is_left_running = False
        else:
            return await self._first_stop(self._inferior.halt_record or {}, "Attached")
        if config.stop_at_entry:
            await startup.stop_at_entry(debuggee)
        return plans.run() if config.server_address else plans.run(START)

    async def take_over(self, is_stopping_at_entry: bool) -> None:
        """In place of `begin`, for one that was followed. It is left halted."""
        debuggee, lifecycle = self._debuggee, self._target.lifecycle
        assert self.config.process_id
        try:
            await startup.configure(debuggee, self._vendor, lifecycle)
            await lifecycle.prepare_launch()
            await lifecycle.attach(self.config.process_id)
        except UserError as error:
            if self._mi.gone or await self._mi.machine.ending(self.config.process_id) is None:
                raise
            raise EndedEarly("It ended before its debugger had started.") from error
        finally:
            # It was handed over stopped, which would hold for its new threads, and without a debugger.
            self._mi.machine.signal(self.config.process_id, signal.SIGCONT)
        await pass_on_children(debuggee, self._takers)
        await self._controller.read_halt(self._inferior.halt_record or {})
        if is_stopping_at_entry:
            await startup.stop_at_entry(debuggee)

    async def _first_stop(self, record: Fields, description: str) -> Stop:
        halt = await self._controller.read_halt(record)
        if halt.signal and halt.signal not in _NO_FAULTS and (fault := await self._controller.finding(halt)):
            return Stop.at_fault(fault)
        return Stop("pause", await self.now.likeliest(halt.thread, halt.thread), description)

    # At any time

    async def set_breakpoints(self, points: Sequence[Breakpoint]) -> None:
        """A running process halts for the change, and goes on unseen."""
        wanted = [
            point
            for point in points
            if not point.error
            and point.request.process in (None, self.number)
            and point.condition.admits_rank(self.rank)
        ]
        if self.breakpoints.differ_from(wanted):
            async with self._controller.borrowed():
                if not self.has_ended:
                    await self.breakpoints.match(wanted)

    async def set_filters(self, filters: ExceptionFilters) -> None:
        async with self._controller.borrowed():
            if not self.has_ended:
                await self._controller.set_filters(filters)

    async def notice_death(self) -> bool:
        return await self._inferior.notice_death()

    async def running_threads(self) -> list[HostThread]:
        return await self._target.execution.running_threads()

    def abandoning_calls(self) -> AbstractContextManager[None]:
        return self._debuggee.calls.abandoning()

    # Running

    def step(self, thread: Thread, kind: StepKind) -> Plan:
        return plans.step(self._target, self._debuggee.notices, thread, kind)

    async def run(self, plan: Plan) -> Stop | Exit:
        outcome = await self._controller.run(plan)
        if not self.has_ended and self.breakpoints.retired:
            async with self._controller.borrowed():
                await self.breakpoints.drop_retired()
        return outcome

    def expect_plan(self) -> None:
        self._controller.expect_plan()

    async def pause(self) -> None:
        await self._controller.pause()

    # While it is halted

    async def call(self, send: Callable[[], Awaitable[Record]]) -> Record:
        await self._target.execution.check_call()
        return await self._debuggee.calls.for_user(send)

    async def with_symbols(self, evaluate: Callable[[], Awaitable[T]]) -> T:
        """A name that the debugger doesn't know may be in a library that it has yet to read."""
        while True:
            try:
                return await evaluate()
            except UserError as error:
                unknown = _UNKNOWN_NAME.search(str(error))
                if not unknown or not await self._debuggee.libraries.read_those_with(unknown[1]):
                    raise

    async def check_watchable(self, data: Data) -> None:
        await self._target.binder.check_watchable(data)

    async def save_core(self, path: str) -> None:
        await self._target.snapshots.end()
        await self._target.lifecycle.save_core(path)

    # Ending

    async def close(self) -> None:
        """End the debugger, and the process unless it is to be left running."""
        if self.is_closed:
            return
        self.is_closed, inferior = True, self._inferior
        with anyio.CancelScope(shield=True):
            if inferior.pid and not self.has_ended:
                await self._let_go()
            # A debugger that has attached lets it run on as it leaves.
            if inferior.is_local and not self.is_left_running and self.config.process_id:
                inferior.kill()
            await self._mi.close()
            await self._guard.end()
            if inferior.is_local and not self.is_left_running:
                inferior.kill()

    async def _let_go(self) -> None:
        """The plan that is under way ends first, and so takes out whatever it has put into the program."""
        inferior = self._inferior
        # A local program needs no debugger to be killed. But cuda-gdb crashes if that is done while it runs.
        if inferior.is_local and not self.is_left_running and (self._mi.busy or inferior.state is not State.RUNNING):
            return
        seconds = _DETACH_SECONDS if self.is_left_running else _HALT_SECONDS
        with anyio.move_on_after(seconds), contextlib.suppress(UserError), self.abandoning_calls():
            await self.pause()
            async with self._controller.borrowed():
                if self.is_left_running:
                    await self._target.snapshots.end()
                    await self._target.lifecycle.before_detach()
                    await inferior.detach()
                elif not inferior.is_local:
                    await self._mi.pipeline([console("kill")])
