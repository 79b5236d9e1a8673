"""The process under the debugger. Only this module changes its run state, or sends it a signal."""

from __future__ import annotations

import asyncio
import contextlib
import os
import shlex
import signal
from collections import Counter
from collections.abc import AsyncIterator, Awaitable, Callable, Iterator, Sequence
from pathlib import Path

import anyio

from gpu_dap.control.program import Program
from gpu_dap.control.settings import ONE_THREAD
from gpu_dap.mi.commands import console
from gpu_dap.mi.debugger import GONE, Debugger, DebuggerGone
from gpu_dap.mi.endings import DYING, REAPED, Ending, KeptCode
from gpu_dap.mi.records import DebuggerError, Fields, Output, Record
from gpu_dap.model import run_state
from gpu_dap.model.run_state import Event, State

_EXIT_SECONDS = 10
_WATCH_SECONDS = 1
_DYING_SECONDS = 0.01
# In place of an exit code that only the debugger has seen, and can't tell.
LOST_CODE = -1
_LOST_THREAD = (
    "The debugger has lost the program, one of whose threads called `exec` just as another was being resumed. "
    "Run it again."
)


class Inferior:
    def __init__(self, mi: Debugger) -> None:
        self._mi = mi
        self._state = State.UNSTARTED
        self._news = anyio.Event()
        self._overdue: asyncio.TimerHandle | None = None
        self._launched = False
        # The debugger's name for the process. A GPU may be a second group, whose exit is not the program's.
        self._group: str | None = None
        self._group_lives = False
        self._newest_thread = "1"
        self._kept_code = KeptCode()
        # Our signals that have yet to halt it, and whether one has been sent since it last began to run.
        self._owed: Counter[str] = Counter()
        self._interrupted = False
        # Unlike gdb's SIGINT, this can't be blocked or caught, and can't kill a program that we leave.
        self.interrupt_signal = signal.SIGSTOP
        self.pid: int | None = None
        # False when the process isn't on the debugger's machine, so that only the debugger can signal it.
        self.is_local = True
        # The `*stopped` record of the present halt, if it has one.
        self.halt_record: Fields | None = None
        self._has_aborted = self._has_lost_thread = False
        self.exit_code: int | None = None
        # Called while it is halted, before any command that may resume it.
        self.before_resume: Callable[[], None] = lambda: None
        mi.subscribe("^running", lambda _: self._feed(Event.RUNNING))
        mi.subscribe("*running", lambda _: self._feed(Event.RUNNING))
        mi.subscribe("*stopped", lambda record: self._on_stopped(record.fields))
        mi.subscribe("^error", self._on_late_error)
        mi.subscribe("=thread-group-started", self._on_group_started)
        mi.subscribe("=thread-group-exited", self._on_group_exited)
        mi.subscribe("=thread-created", self._on_thread_created)
        mi.subscribe(GONE, self._on_debugger_gone)
        mi.subscribe_to_output(self._on_output)

    @property
    def state(self) -> State:
        return self._state

    def _feed(self, event: Event) -> None:
        before, self._state = self._state, run_state.after(self._state, event)
        if self._state is before:
            return
        self._has_lost_thread = False
        if self._state.is_final:
            self._kept_code.release()
        if before is State.HALTED or before is State.UNSTARTED:
            self._interrupted = False
        if self._state.is_moving:
            self.halt_record = None
        if before.is_moving and not self._state.is_moving:
            self._news.set()
            self._news = anyio.Event()

    # What the debugger says by itself

    def _on_group_started(self, record: Record) -> None:
        if not self._group:
            self._group, self._group_lives, self.pid = record["id"], True, int(record["pid"])
            if self.is_local and self._mi.machine.is_ours:
                self._kept_code.hold(self.pid)

    def _on_group_exited(self, record: Record) -> None:
        self._group_lives &= record["id"] != self._group

    def _on_thread_created(self, record: Record) -> None:
        self._newest_thread = record["id"]

    def _on_stopped(self, record: Fields) -> None:
        if self._overdue:
            self._overdue.cancel()
            self._overdue = None
        if self._state.is_final:
            return
        is_exit = str(record.get("reason")).startswith("exited")
        self.halt_record = {} if is_exit and self._group_lives else record
        if is_exit and not self._group_lives:
            number = getattr(signal, record.get("signal-name", ""), None)
            self.exit_code = 128 + number if number else int(record.get("exit-code", "0"), 8)
        self._feed(Event.STOPPED if self.exit_code is None else Event.EXITED)

    def _on_late_error(self, record: Record) -> None:
        """gdb may say that the program runs, and then find that it can't insert a breakpoint."""
        if not self._state.is_moving:
            return
        self._has_aborted = True
        halt = {"reason": " ".join(f"it can't resume. {record.warnings} {record.message}".split())}
        if "No such process" in record.message and not self._overdue:
            # One thread has ended the program before gdb had resumed them all. It tells of the exit next.
            self._overdue = asyncio.get_running_loop().call_later(_EXIT_SECONDS, self._on_stopped, halt)
        else:
            self._on_stopped(halt)

    def _on_output(self, output: Output) -> None:
        self._has_lost_thread |= output.is_warning and output.text.startswith("ptrace: No such process")

    # What the debugger fails to say

    async def notice_death(self) -> bool:
        """Of a process that the debugger holds halted, and so doesn't hear from."""
        while (ending := await self._ending()) == DYING:
            await anyio.sleep(_DYING_SECONDS)
        if ending is not None:
            await self._note_ending(ending)
        return self._state is State.EXITED

    async def watch_for_death(self) -> None:
        """For good. gdb gives up a run in silence if the process dies while it handles an event, or runs one thread."""
        while True:
            await anyio.sleep(_WATCH_SECONDS)
            had_lost_thread = self._has_lost_thread
            if not self._state.is_moving or (ending := await self._ending()) == DYING:
                continue
            if ending is not None:
                await self._note_ending(ending)
            elif had_lost_thread and self._has_lost_thread:
                # It no longer waits for the process, and can't resume it until it has.
                self._mi.abandon(_LOST_THREAD)

    async def _ending(self) -> Ending:
        with contextlib.suppress(DebuggerGone):
            if self.is_local and self.pid and not self._state.is_final:
                return await self._mi.machine.ending(self.pid)
        return None

    async def _note_ending(self, ending: Ending) -> None:
        # The debugger may only be slow to tell, or have died and taken the process with it.
        with contextlib.suppress(DebuggerGone):
            await self._mi.catch_up()
        if self._state.is_final:
            return
        self._group_lives = False
        if ending == REAPED:
            await self._ask_for_exit()
            ending = self._kept_code.read()
        name, code = "", LOST_CODE
        if isinstance(ending, int):
            name = next((each.name for each in signal.Signals if each == -ending), "")
            code = 128 - ending if ending < 0 else ending
        self._on_stopped({"reason": "exited", "signal-name": name, "exit-code": f"{code:o}"})

    async def _ask_for_exit(self) -> None:
        """gdb keeps an exit with the first thread until that is resumed. One that it had dropped, it has made anew."""
        resumes = [f"-exec-continue --thread {thread}" for thread in ("1", self._newest_thread)]
        with contextlib.suppress(DebuggerGone):
            results = await self._mi.pipeline([f"-gdb-set {ONE_THREAD} on", *resumes])
            if any(result.name == "running" for result in results):
                with anyio.move_on_after(_EXIT_SECONDS):
                    await self.until_halted()

    def note_gone(self) -> None:
        """It has no threads left, as after a typed `kill` or `detach`."""
        self._feed(Event.EXITED)

    def note_halted(self) -> None:
        """It was halted when the debugger got to it, without a word of that."""
        self._feed(Event.STOPPED)

    def note_core(self) -> None:
        """Its process id was somebody's once, and may be somebody else's now."""
        self.pid = None
        self.note_halted()

    def _on_debugger_gone(self, _: Record) -> None:
        if not self._launched and not self._state.is_final:
            self._take_back_signals()
        self._feed(Event.DEBUGGER_GONE)

    # Running

    async def prepare(self, program: Program, streams: Sequence[str], scratch: Path) -> None:
        """Arrange that `-exec-run` starts the program with exactly its arguments, variables and streams."""
        wrapper = program.launcher(streams, scratch)
        await self._mi.send(console(f"set exec-wrapper {shlex.join(wrapper)}"))
        # For a session of its own. A terminal would control it, and hang up its children when it ends.
        await self._mi.send(f"-inferior-tty-set {os.devnull}")
        self._launched = True

    async def resume(self, send: Callable[[], Awaitable[object]]) -> None:
        """`send` gives the debugger a command after which the process runs, or raises."""
        self._feed(Event.RESUME)
        self.before_resume()
        try:
            await send()
        except DebuggerError:
            self._feed(Event.REFUSED)
            raise
        if self._state is State.RESUMING:
            self._feed(Event.RUNNING)

    async def until_halted(self) -> None:
        while self._state.is_moving:
            await self._news.wait()
        if self._mi.gone:
            raise DebuggerGone(self._mi.gone)

    async def recover(self) -> None:
        """Having given a resume up, gdb may show one thread's frames as another's."""
        if self._has_aborted:
            self._has_aborted = False
            await self._mi.pipeline([console("maintenance flush register-cache")])

    @contextlib.contextmanager
    def in_call(self) -> Iterator[None]:
        """Meanwhile `halt_record` is that of a halt that has cut the call short."""
        self._feed(Event.CALL)
        before, self.halt_record = self.halt_record, None
        try:
            yield
        finally:
            self._feed(Event.RETURNED)
            if self._state is State.HALTED:
                self.halt_record = before

    # Interrupting

    async def interrupt(self) -> None:
        """Make it halt soon, if it runs."""
        if self._state is State.RUNNING and self._send_interrupt() and not self.is_local:
            await self._mi.pipeline(["-exec-interrupt"])

    @contextlib.asynccontextmanager
    async def interrupted_every(self, seconds: float | None) -> AsyncIterator[None]:
        """With None, never."""

        async def interrupt(period: float) -> None:
            while True:
                await asyncio.sleep(period)
                await self.interrupt()

        with contextlib.ExitStack() as stack:
            if seconds:
                stack.callback(asyncio.ensure_future(interrupt(seconds)).cancel)
            yield

    def interrupt_call(self) -> None:
        if self._state is State.CALLING and self._send_interrupt() and not self.is_local:
            self._mi.interrupt()

    def _send_interrupt(self) -> bool:
        """False if one is on its way."""
        number = self.interrupt_signal if self.is_local else signal.SIGINT
        # Two of SIGINT may arrive as one, and `detach` would wait for the second.
        if self._interrupted or (self.is_local and number is signal.SIGINT and self._owed[number.name]):
            return False
        self._interrupted = True
        self._owed[number.name] += 1
        self._signal(number)
        return True

    def claim_interrupt(self, halt: Fields) -> bool:
        """Whether a signal of ours made the halt. It may come late, after another halt and a resume."""
        name = str(halt.get("signal-name"))
        name = "SIGINT" if name == "0" and not self.is_local else name
        is_ours = self._owed[name] > 0
        self._owed[name] -= is_ours
        return is_ours

    def owe_interrupt(self) -> None:
        """One that was claimed is still to come."""
        self._owed[self.interrupt_signal.name] += 1

    async def halt(self) -> None:
        await self.interrupt()
        await self.until_halted()

    def _signal(self, number: signal.Signals) -> None:
        if self.is_local and self.pid:
            self._mi.machine.signal(self.pid, number)

    def _take_back_signals(self) -> None:
        if self._owed["SIGSTOP"]:
            self._signal(signal.SIGCONT)

    # Leaving

    async def detach(self) -> None:
        # A SIGINT of ours that is still on its way would kill the program.
        while self.is_local and self._owed["SIGINT"] and self._state is State.HALTED:
            await self.resume(lambda: self._mi.send("-exec-continue"))
            await self.until_halted()
            self.claim_interrupt(self.halt_record or {})
        await self._mi.send("-target-detach")
        self._feed(Event.DETACHED)
        self._take_back_signals()

    def kill(self) -> None:
        """End a local process; for one that we launched, also whatever it started."""
        if self.pid and self._launched:
            self._mi.machine.signal(-self.pid, signal.SIGKILL)
        if self.exit_code is None and self._state is not State.DETACHED:
            self._signal(signal.SIGKILL)
