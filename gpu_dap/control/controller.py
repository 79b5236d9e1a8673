"""Owns a running process: carries out a plan, one resume at a time, until there is a stop for the user."""

from __future__ import annotations

import contextlib
import logging
from collections import Counter
from collections.abc import AsyncIterator, Awaitable, Callable
from dataclasses import dataclass, field
from typing import NamedTuple, Protocol

import anyio

from gpu_dap.control.breakpoints import Binding, Hit
from gpu_dap.control.debuggee import Debuggee
from gpu_dap.control.halts import CONTINUE, DISMISSALS, Cause, Halt, Hook, Resume, cause_of
from gpu_dap.control.inferior import LOST_CODE
from gpu_dap.control.settings import ONE_THREAD
from gpu_dap.control.target import Target
from gpu_dap.mi import parsing
from gpu_dap.mi.debugger import DebuggerGone
from gpu_dap.mi.records import DebuggerError, Fields
from gpu_dap.model.breakpoints import ExceptionFilters
from gpu_dap.model.config import CHECK_NAMES
from gpu_dap.model.errors import UserError
from gpu_dap.model.lanes import HostThread, Thread
from gpu_dap.model.run_state import State
from gpu_dap.model.stops import Exit, Fault, Stop

_PAUSE_ATTEMPTS, _MOMENT_SECONDS = 40, 0.005


class Driver(Protocol):
    """What a plan has of the controller. Each raises at a stop for the user, or at the end; the plan lets that pass."""

    async def go(self, order: Resume) -> Halt:
        """Resume the process, and give its next halt."""

    async def follow(self) -> Halt:
        """Give the next halt of a process that a typed command has resumed."""


class Plan(NamedTuple):
    run: Callable[[Driver], Awaitable[Stop]]
    # The thread whose step it is. Other lanes' breakpoints don't take a step away from a lane.
    stepped: Thread | None = None


@dataclass
class Pause:
    wanted: bool = False
    attempts: int = 0


@dataclass
class Decision:
    stop: Stop | None = None
    # The breakpoints that other lanes passed while one was being stepped.
    passed: list[Binding] = field(default_factory=list)
    # The lanes that a pause left unchecked, or whose stop is to come. They stand still until the process goes on.
    unchecked: list[Hit] = field(default_factory=list)


# Applies conditions, hit counts and log messages to the hits of one halt.
Decide = Callable[[list[Hit], Thread | None, Pause], Awaitable[Decision]]


class _PlanEnded(Exception):
    def __init__(self, outcome: Stop | Exit) -> None:
        self.outcome = outcome


class Controller:
    def __init__(self, debuggee: Debuggee, target: Target, decide: Decide) -> None:
        self._mi, self._inferior, self._notices = debuggee.mi, debuggee.inferior, debuggee.notices
        self._sites, self._bindings, self._arrivals = debuggee.sites, debuggee.bindings, debuggee.arrivals
        self._libraries = debuggee.libraries
        self._target, self._decide, self._is_followed = target, decide, debuggee.program.is_followed
        # A plan holds this throughout, but for a moment before a resume if someone waits for it.
        self._turn = anyio.Lock(fast_acquire=True)
        self._borrowers = 0
        self._pause = Pause()
        self._filters = ExceptionFilters()
        self._stepped: Thread | None = None
        self._passed: Counter[Binding] = Counter()
        self._unchecked: list[Hit] = []
        self._last: Thread = HostThread(1)
        # The thread whose signal will end the process when it is next resumed.
        self._doomed: HostThread | None = None

    async def set_filters(self, filters: ExceptionFilters) -> None:
        self._filters = filters
        for monitor in self._target.monitors:
            await monitor.configure(filters)

    def expect_plan(self) -> None:
        """A pause that came too late for the last plan isn't meant for this one."""
        self._pause.wanted, self._pause.attempts = False, 0

    async def pause(self) -> None:
        """End the plan that is under way, or that is about to begin."""
        self._pause.wanted = True
        await self._inferior.interrupt()

    @contextlib.asynccontextmanager
    async def borrowed(self) -> AsyncIterator[None]:
        """The process is halted, with nothing of a run's in it. A plan that is under way goes on afterwards."""
        self._borrowers += 1
        try:
            await self._inferior.interrupt()
            await self._turn.acquire()
        finally:
            self._borrowers -= 1
        try:
            # A typed command may have resumed it, for a plan that has yet to begin.
            await self._inferior.halt()
            yield
        finally:
            self._turn.release()

    async def run(self, plan: Plan) -> Stop | Exit:
        """Raises only if the debugger has gone."""
        async with self._turn:
            self._stepped = plan.stepped
            try:
                outcome = await self._outcome(plan)
                # The debugger shows a killed process as halted, with whatever it remembers.
                if isinstance(outcome, Stop) and await self._inferior.notice_death():
                    outcome = self._exit()
            finally:
                self._stepped = None
            if isinstance(outcome, Stop) and (outcome.thread == plan.stepped or outcome.reason != "step"):
                for binding, count in self._passed.items():
                    self._notices.say(
                        f"Other lanes passed the breakpoint at {binding.location} {count} times during the step."
                    )
            self._passed.clear()
            return outcome

    async def _outcome(self, plan: Plan) -> Stop | Exit:
        try:
            # Told to resume one that was killed at a stop, gdb may lose its exit code.
            return self._exit() if await self._inferior.notice_death() else await plan.run(self)
        except _PlanEnded as ended:
            return ended.outcome
        except DebuggerGone:
            raise
        except Exception as error:
            if not isinstance(error, UserError):
                logging.getLogger(__name__).exception("running the program failed")
            if self._inferior.state.is_final or await self._inferior.notice_death():
                return self._exit()
            return await self._given_up(f"The program can't go on: {error}")

    async def _given_up(self, problem: str) -> Stop | Exit:
        self._notices.say(problem)
        now, thread = self._target.snapshots.now, self._last
        # What has failed may fail again, and the job waits for an outcome.
        with contextlib.suppress(DebuggerError):
            if not await now.lanes.host_threads():
                self._inferior.note_gone()
                return self._exit()
            if await now.stacks.stack(thread):
                return Stop("pause", thread, problem)
        return Stop("pause", HostThread(1), problem)

    def _exit(self) -> Exit:
        code, name = self._inferior.exit_code, (self._inferior.halt_record or {}).get("signal-name")
        if code == LOST_CODE:
            self._notices.say("The program has ended, but the debugger has lost its exit code.")
        elif code and name and not (self._is_followed and name in DISMISSALS):
            self._notices.say(f"The program was ended by {name}.")
        elif code and not name and self._is_followed:
            self._notices.say(f"The program exited with code {code}.")
        return Exit(code)

    # For plans

    async def go(self, order: Resume) -> Halt:
        while self._borrowers:
            self._turn.release()
            with anyio.CancelScope(shield=True):
                await anyio.lowlevel.checkpoint()
                await self._turn.acquire()
        if self._inferior.state.is_final:
            raise _PlanEnded(self._exit())
        if self._unchecked and (stop := await self._check([h for h in self._unchecked if h.binding in self._bindings])):
            raise _PlanEnded(stop)
        if self._pause.wanted and self._inferior.state is not State.UNSTARTED and await self._can_pause():
            raise _PlanEnded(await self._paused())
        await self._libraries.update()
        await self._target.execution.prepare()
        if missed := await self._target.execution.missed_halt():
            await self._target.snapshots.end()
            self._sites.triggered = []
            return await self._examine(missed)
        async with self._target.execution.running(order) as actual:
            await self._send(actual)
            await self._until_halted()
        return await self._examine()

    async def follow(self) -> Halt:
        self._unchecked = []
        self._arrivals.resuming(None, alone=False)
        await self._until_halted()
        await self._target.snapshots.end()
        return await self._examine()

    async def _send(self, order: Resume) -> None:
        command, place = order.command, order.place
        places = self._target.snapshots.now.places
        await self._target.snapshots.end()
        if order.alone and place and place.thread == self._doomed:
            # gdb reports the end only if every thread has been resumed.
            await self._mi.send(f"-gdb-set {ONE_THREAD} off")
        if not place or (command == CONTINUE and not order.alone):
            self._arrivals.resuming(None, alone=False)
            await self._inferior.resume(lambda: self._mi.send(command))
        else:
            number = place.thread.number if isinstance(place.thread, HostThread) else None
            self._arrivals.resuming(number, order.alone)
            await self._inferior.resume(lambda: places.act(place, command))

    async def _until_halted(self) -> None:
        inferior = self._inferior
        if self._pause.attempts:
            await anyio.sleep(_MOMENT_SECONDS)
        while inferior.state.is_moving or self._mi.gone:
            if self._pause.wanted or self._borrowers:
                await inferior.interrupt()
            await inferior.until_halted()
            await self._let_scripts_finish()
        await inferior.recover()
        if inferior.state is State.HALTED and inferior.halt_record is None:
            raise UserError("The debugger didn't resume it.")

    async def _let_scripts_finish(self) -> None:
        """A breakpoint's commands, or a vendor's script, may resume the process straight after a halt."""
        while self._inferior.state is State.HALTED and (
            "reason" not in ((record := self._inferior.halt_record) or {})
            or any("script" in site.fields for site in self._sites.triggered)
        ):
            await self._mi.catch_up()
            # The next halt may have come along with the answer, and its script has yet to run.
            if self._inferior.halt_record is record:
                return

    # From a halt to a stop

    async def read_halt(self, record: Fields) -> Halt:
        await self._libraries.update()
        cause, frame = cause_of(record), parsing.frame(record.get("frame", {}))
        host = HostThread(int(record.get("thread-id", 1)))
        by_signal = cause is Cause.SIGNAL
        if self._inferior.claim_interrupt(record):
            cause = Cause.INTERRUPT
        is_arrival = bool(frame.address) and self._arrivals.is_new(host.number, frame.address, by_signal)
        halt = Halt(cause, host, host, frame, record, tuple(self._sites.triggered), is_arrival)
        halt = await self._target.execution.interpret(halt, self._stepped)
        self._last = halt.thread
        return halt

    async def finding(self, halt: Halt) -> Fault | None:
        for monitor in self._target.monitors:
            if fault := await monitor.finding(halt):
                return fault
        return None

    async def _examine(self, missed: Fields | None = None) -> Halt:
        record = missed or self._inferior.halt_record or {}
        # One thread may have halted just as another ended the process.
        if self._inferior.state.is_final or ("thread-id" in record and await self._inferior.notice_death()):
            raise _PlanEnded(self._exit())
        halt = await self.read_halt(record)
        if halt.cause is Cause.INTERRUPT and (leaving := self._arrivals.leaving) and leaving[0] != halt.host.number:
            stack = await self._target.snapshots.now.stacks.stack(HostThread(leaving[0]))
            if stack and stack[0].address == leaving[1]:
                self._arrivals.held(*leaving)
        if stop := await self._stop_for(halt):
            raise _PlanEnded(stop)
        return halt

    async def _stop_for(self, halt: Halt) -> Stop | None:
        if fault := await self.finding(halt):
            self._doomed = halt.host if halt.signal not in ("", "SIGINT", "SIGTRAP", "SIGSTOP") else self._doomed
            if fault.name in CHECK_NAMES:
                # The program goes on from a finding, and other lanes may have come to breakpoints at the same halt.
                self._unchecked = await self._target.binder.hits(halt, self._stepped)
            if self._filters.device or not fault.on_device:
                return Stop.at_fault(fault)
            self._notices.say(f"Device fault: {fault.description}")
            return None
        served = [await hook.serve(halt) for hook in self._hooks_at(halt)]
        if self._inferior.state is State.DETACHED:
            return None
        hits = [*await self._target.binder.hits(halt, self._stepped), *self._typed_hits(halt)]
        if stop := (await self._check(hits) if hits else None) or next(filter(None, served), None):
            return stop
        if halt.cause is Cause.LAUNCH:
            return Stop("entry", halt.thread, "A kernel has been launched")
        if halt.cause is Cause.OTHER:
            return Stop("pause", halt.thread, f"Stopped by the debugger: {halt.record['reason']}")
        return await self._paused() if self._pause.wanted and await self._can_pause() else None

    def _hooks_at(self, halt: Halt) -> list[Hook]:
        """A thread that a signal halts right on a site doesn't trap there."""
        here = self._sites.at(halt.frame.address) if halt.is_arrival else []
        certain = [site for site in here if site.fields.get("thread", str(halt.host.number)) == str(halt.host.number)]
        sites = [*(site for site in halt.sites if halt.is_arrival or not site.locations), *certain]
        return list(dict.fromkeys(site.owner for site in sites if isinstance(site.owner, Hook)))

    def _typed_hits(self, halt: Halt) -> list[Hit]:
        owners = (site.owner for site in halt.sites if halt.is_arrival or not site.locations or not halt.frame.address)
        return [Hit(owner, [halt.thread]) for owner in owners if isinstance(owner, Binding) and owner.breakpoint.typed]

    async def _check(self, hits: list[Hit]) -> Stop | None:
        decision = await self._decide(hits, self._stepped, self._pause)
        self._passed.update(decision.passed)
        self._unchecked = decision.unchecked
        return decision.stop

    async def _can_pause(self) -> bool:
        """If not, it runs on for a moment."""
        self._pause.attempts += 1
        return self._pause.attempts > _PAUSE_ATTEMPTS or not await self._target.snapshots.now.has_lost_lanes()

    async def _paused(self) -> Stop:
        return Stop(
            "pause", await self._target.snapshots.now.likeliest(self._stepped or self._last, self._last), "Paused"
        )
