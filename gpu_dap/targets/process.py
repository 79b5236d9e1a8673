"""The debugged process: starting it, resuming it, waiting for it and ending it."""

from __future__ import annotations

import asyncio
import contextlib
import marshal
import os
import shlex
import signal
import sys
from collections import deque
from collections.abc import Sequence
from pathlib import Path

import anyio

from gpu_dap.mi.commands import console, quote
from gpu_dap.mi.debugger import Debugger, DebuggerGone
from gpu_dap.mi.records import Fields, Record
from gpu_dap.targets.program import Program

_REMOTE_KILL_SECONDS = 5
_EXIT_SECONDS = 10


class Inferior:
    def __init__(self, mi: Debugger) -> None:
        self._mi = mi
        self._halts: deque[Fields] = deque()
        self._news = anyio.Event()
        self._overdue: asyncio.TimerHandle | None = None
        self._launched = False
        self._owed: set[str] = set()
        # Unlike gdb's SIGINT, this can't be blocked or caught, and can't kill a program that we leave.
        self.interrupt_signal = signal.SIGSTOP
        self.pid: int | None = None
        # False when the process isn't on this machine, so that only the debugger can signal it.
        self.is_local = True
        self.executing = False
        self.exit_code: int | None = None

    async def prepare(self, program: Program, streams: Sequence[str], scratch: Path) -> None:
        """Arrange that `-exec-run` starts the program with exactly its arguments, variables and streams."""
        orders = scratch / "launch"
        orders.write_bytes(marshal.dumps(([program.path, *program.args], program.cwd, program.env, list(streams))))
        wrapper = [sys.executable, "-I", "-S", str(Path(__file__).with_name("launcher.py")), str(orders)]
        await self._mi.send(console(f"set exec-wrapper {shlex.join(wrapper)}"))
        await self._mi.send(f"-inferior-tty-set {quote(streams[1])}")
        self._launched = True

    def on_record(self, record: Record) -> None:
        if record.marker == "*" and record.name == "stopped":
            self._note_halt(record.fields)
        elif record.marker == "^" and record.name == "error" and self.executing:
            # gdb may say that the program runs, and then find that it can't insert a breakpoint.
            halt = {"reason": " ".join(f"it can't resume. {record.warnings} {record.message}".split())}
            if "No such process" in record.message and not self._overdue:
                # One thread has ended the program before gdb had resumed them all. It tells of the exit next.
                self._overdue = asyncio.get_running_loop().call_later(_EXIT_SECONDS, self._note_halt, halt)
            else:
                # Only SIGKILL ends a halted program, and gdb doesn't notice.
                self._note_halt({"reason": "exited-signalled", "signal-name": "SIGKILL"} if self.is_dead else halt)
        elif record.name == "thread-group-started" and self.pid is None:
            self.pid = int(record["pid"])

    @property
    def is_dead(self) -> bool:
        """Whether every thread is a zombie. The first alone may be one while the program lives on."""
        with contextlib.suppress(OSError):
            tasks = Path(f"/proc/{self.pid}/task").glob("*/stat") if self.is_local else []
            return {task.read_bytes().rpartition(b")")[2].split()[0] for task in tasks} == {b"Z"}
        return False

    def _note_halt(self, halt: Fields) -> None:
        if self._overdue:
            self._overdue.cancel()
        self.executing, self._overdue = False, None
        self._halts.append(halt)
        self.wake()

    def wake(self) -> None:
        self._news.set()
        self._news = anyio.Event()

    def discard_halts(self) -> None:
        self._halts.clear()

    def resuming(self) -> None:
        self.discard_halts()
        self.executing = True

    @property
    def unread_halt(self) -> Fields | None:
        return self._halts[-1] if self._halts else None

    async def until_halted(self) -> None:
        while self.executing:
            if self._mi.gone:
                raise DebuggerGone(self._mi.gone)
            await self._news.wait()

    def take_halt(self) -> Fields:
        halt = self._halts.pop()
        self._halts.clear()
        return halt

    async def interrupt(self) -> None:
        """Make a running program halt soon."""
        if self.is_local and self.pid:
            self._owed.add(self.interrupt_signal.name)
            with contextlib.suppress(ProcessLookupError):
                os.kill(self.pid, self.interrupt_signal)
        elif self.executing:
            self._owed.add("SIGINT")
            await self._mi.pipeline(["-exec-interrupt"])

    def is_our_interrupt(self, signal_name: str) -> bool:
        """Ours may arrive late, after the program has halted for another reason and gone on."""
        name = "SIGINT" if signal_name == "0" and not self.is_local else signal_name
        ours = name in self._owed
        self._owed.discard(name)
        return ours

    async def collect_interrupt(self) -> None:
        """A SIGINT of ours that is still on its way would kill a program that we leave."""
        while self.is_local and "SIGINT" in self._owed:
            if self.is_our_interrupt((self.unread_halt or {}).get("signal-name", "")) and "SIGINT" not in self._owed:
                return
            self.resuming()
            await self._mi.send("-exec-continue")
            await self.until_halted()

    async def halt(self) -> None:
        if self.executing:
            await self.interrupt()
            await self.until_halted()

    def after_detach(self) -> None:
        if self.is_local and self.pid and self._owed:
            with contextlib.suppress(ProcessLookupError):
                os.kill(self.pid, signal.SIGCONT)
        self._launched = False
        self.pid = None

    async def kill(self) -> None:
        """End the process; for one that we launched, also whatever it started."""
        if not self.is_local and self.pid and self.exit_code is None:
            # A server takes no command while its program runs.
            with anyio.move_on_after(_REMOTE_KILL_SECONDS), contextlib.suppress(DebuggerGone):
                await self.halt()
                await self._mi.pipeline([console("kill")])
        elif self.is_local and self.pid:
            if self._launched:
                with contextlib.suppress(ProcessLookupError, PermissionError):
                    os.killpg(self.pid, signal.SIGKILL)
            if self.exit_code is None:
                with contextlib.suppress(ProcessLookupError):
                    os.kill(self.pid, signal.SIGKILL)
