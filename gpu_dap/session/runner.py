"""Keeps the program going until there is a stop for the user."""

from __future__ import annotations

import logging
from collections import Counter
from collections.abc import Awaitable, Callable
from typing import TYPE_CHECKING

import anyio

from gpu_dap.mi.debugger import DebuggerGone
from gpu_dap.model.breakpoints import Breakpoint
from gpu_dap.model.errors import UserError
from gpu_dap.model.lanes import HostThread, Lane, Place, Thread
from gpu_dap.model.stops import Cause, Halt, StepKind, Stop
from gpu_dap.session.judge import judge
from gpu_dap.targets.base import Hit, Target
from gpu_dap.targets.stepping import CONTINUE

if TYPE_CHECKING:
    from gpu_dap.session.session import Session

DEVICE_FAULTS, PRECISE_FAULTS, API_ERRORS = "device", "precise", "api"


class _Stopped(Exception):
    """Ends whatever motion is under way."""

    def __init__(self, stop: Stop | None) -> None:
        self.stop = stop


class Runner:
    def __init__(self, session: Session) -> None:
        self._session = session
        self.active = False
        self.pausing = False
        self._stepped: Lane | None = None
        self._passed: Counter[Breakpoint] = Counter()
        self._unchecked: list[Hit] = []
        self._last: Thread = HostThread(1)

    def run(self, command: str = CONTINUE) -> None:
        async def motion() -> Stop:
            await self._go(None, command)
            while True:
                await self._go(None, CONTINUE)

        self._start(motion)

    def step(self, thread: Thread, kind: StepKind) -> None:
        async def motion() -> Stop:
            self._stepped = thread if isinstance(thread, Lane) else None
            halt = await self._session.live_target().step(self._go, thread, kind)
            if not halt:
                return Stop("step", thread, "Stepped")
            self._passed.clear()
            self._session.say(f"{thread.name} has ended.")
            return Stop("step", halt.thread, f"{thread.name} has ended")

        self._start(motion)

    def follow(self, stepped: Lane | None = None) -> None:
        """The debugger has resumed the program by itself, for a typed command or a call."""
        self._unchecked = []

        async def motion() -> Stop:
            halt = await self._next_halt()
            # A step that ends on a breakpoint for other lanes has ended all the same.
            while halt.cause is not Cause.STEP and halt.thread != stepped:
                halt = await self._go(None, CONTINUE)
            return Stop("step", halt.thread, "Stepped")

        self._start(motion)

    async def pause(self, target: Target) -> None:
        self.pausing = True
        if target.inferior.executing:
            await target.inferior.interrupt()

    def _start(self, motion: Callable[[], Awaitable[Stop]]) -> None:
        self._last = self._session.stop.thread if self._session.stop else self._last
        self._session.leave_stop()
        self.active = True
        self._session.pool.start_soon(lambda: self._drive(motion))

    async def _drive(self, motion: Callable[[], Awaitable[Stop]]) -> None:
        session = self._session
        async with session.lock:
            try:
                if stop := await self._outcome(motion):
                    await session.show_stop(stop)
            except UserError:
                # The session has ended, and whoever ended it tells the editor.
                stop = None
            finally:
                self.active = self.pausing = False
                self._stepped = None
            for point, count in self._passed.items():
                session.say(f"Other lanes passed the breakpoint at {point.location} {count} times during the step.")
            self._passed.clear()
            if stop:
                session.announce_stop(stop)
            elif session.target and session.target.inferior.exit_code is not None and not session.ended:
                session.breakpoints.explain_unbound(session.target)
                session.end(session.target.inferior.exit_code)

    async def _outcome(self, motion: Callable[[], Awaitable[Stop]]) -> Stop | None:
        try:
            return await motion()
        except _Stopped as stopped:
            return stopped.stop
        except DebuggerGone:
            raise
        except Exception as error:
            target = self._session.live_target()
            if not isinstance(error, UserError):
                logging.getLogger(__name__).exception("running the program failed")
            self._session.say(f"The program can't go on: {error}")
            await target.inferior.halt()
            if target.inferior.is_dead or not await target.host_threads():
                self._session.end()
                return None
            thread = self._last if await target.stack(self._last) else HostThread(1)
            return Stop("pause", thread, f"The program can't go on: {error}")

    async def _go(self, place: Place | None, command: str) -> Halt:
        target = self._session.live_target()
        if stop := await self._judge(target, [hit for hit in self._unchecked if hit.breakpoint in target.breakpoints]):
            raise _Stopped(stop)
        if self.pausing and command != "-exec-run":
            raise _Stopped(await self._paused(self._last))
        target.precise_faults = PRECISE_FAULTS in (self._session.fault_filters or ())
        await target.resume(place, command)
        if self.pausing:
            await self.pause(target)
        return await self._next_halt()

    async def _next_halt(self) -> Halt:
        session, target = self._session, self._session.live_target()
        session.lock.release()
        try:
            await target.inferior.until_halted()
        finally:
            with anyio.CancelScope(shield=True):
                await session.lock.acquire()
        session.live_target()
        await target.settle()
        halt = await target.interpret(target.inferior.take_halt())
        if halt.cause is Cause.EXIT:
            if name := halt.record.get("signal-name"):
                session.say(f"The program was ended by {name}.")
            raise _Stopped(None)
        self._last = halt.thread
        if stop := await self._stop_for(target, halt):
            raise _Stopped(stop)
        return halt

    async def _stop_for(self, target: Target, halt: Halt) -> Stop | None:
        if halt.cause is Cause.SIGNAL:
            filters = self._session.fault_filters
            if filters is not None and DEVICE_FAULTS not in filters and target.is_device_fault(halt):
                self._session.say(f"Device fault: {(await target.fault(halt)).description}")
                return None
            return await fault_stop(target, halt)
        if stop := await self._judge(target, await target.hits(halt, only_its_warp=self._stepped is not None)):
            return stop
        if halt.cause is Cause.LAUNCH:
            return Stop("entry", halt.thread, "A kernel has been launched")
        if halt.cause is Cause.ENTRY:
            return Stop("entry", halt.thread, "At the start of main")
        if halt.cause is Cause.OTHER:
            return Stop(
                "pause",
                halt.thread,
                f"Stopped by the debugger: {halt.record.get('reason', 'no reason given')}",
            )
        return await self._paused(halt.thread) if self.pausing else None

    async def _judge(self, target: Target, hits: list[Hit]) -> Stop | None:
        judgement = await judge(self._session, target, hits, self._stepped)
        self._passed.update(judgement.passed)
        self._unchecked = judgement.unchecked
        return judgement.stop

    async def _paused(self, thread: Thread) -> Stop:
        return Stop("pause", await likeliest(self._session.live_target(), self._stepped or thread, thread), "Paused")


async def likeliest(target: Target, wanted: Thread, fallback: Thread) -> Thread:
    """A running lane is more likely what the user came for than a host thread that waits for it."""
    if isinstance(wanted, Lane) and await target.states([wanted]):
        return wanted
    crowds = await target.crowds(exact=False)
    return next(crowds[0].lanes()) if crowds else fallback


async def fault_stop(target: Target, halt: Halt) -> Stop:
    fault = await target.fault(halt)
    return Stop("exception", fault.thread, fault.description, companions=fault.suspects, fault=fault)
