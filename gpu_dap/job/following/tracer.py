"""Traces a tree of processes at next to no cost to them, and hands over, stopped, those that need a debugger."""

from __future__ import annotations

import asyncio
import contextlib
import enum
import os
import signal
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Protocol

from gpu_dap.job.following import ptrace
from gpu_dap.job.following.tracee import Ended, Tracee

# The system calls that a child makes on its way to an exec.
_FILES = (2, 3, 4, 5, 21, 32, 33, 72, 80, 81, 95, 257, 262, 292, 436)
_SIGNALS_IDS_AND_LIMITS = (13, 14, 39, 109, 110, 112, 157, 186, 203, 273, 302)
_EXEC_AND_EXIT = (59, 60, 231)
_PREPARING = frozenset([*_FILES, *_SIGNALS_IDS_AND_LIMITS, *_EXEC_AND_EXIT])
_FAULTS = (signal.SIGSEGV, signal.SIGBUS, signal.SIGFPE, signal.SIGILL)
_STOPPING = (signal.SIGSTOP, signal.SIGTSTP, signal.SIGTTIN, signal.SIGTTOU)
_LISTEN = 0x4208
_PREPARING_SECONDS = 0.2


class Fate(enum.Enum):
    # Only its children and execs are followed.
    PASS = enum.auto()
    # It is looked at again whenever it has loaded a library.
    WATCH = enum.auto()
    DEBUG = enum.auto()
    # For a fork: it is debugged, unless it is only on its way to an exec.
    DEBUG_IF_IT_WORKS = enum.auto()
    # It goes on untraced.
    RELEASE = enum.auto()


class Judge(Protocol):
    def at_exec(self, tracee: Tracee) -> Fate: ...

    def at_library(self, tracee: Tracee) -> Fate: ...

    def handed_over(self, pid: int) -> None:
        """It is untraced, and stopped by SIGSTOP."""

    def ended(self, pid: int, status: int) -> None: ...


@dataclass(eq=False)
class _Traced:
    tracee: Tracee
    fate: Fate = Fate.PASS
    # For one that is taken from a debugger: gives its fate at its first stop.
    first: Callable[[Tracee], Fate] | None = None
    # Whether a SIGCONT of ours is on its way.
    is_continued: bool = False
    # While it is being handed over: the thread that must not run on.
    held: int | None = None


class Tracer:
    """`poll` must be called at each SIGCHLD."""

    def __init__(self, judge: Judge) -> None:
        self._judge, self._loop = judge, asyncio.get_running_loop()
        self._by_task: dict[int, _Traced] = {}
        self._awaited: set[int] = set()

    @property
    def pids(self) -> list[int]:
        """The oldest first."""
        return [*dict.fromkeys(each.tracee.pid for each in self._by_task.values()), *self._awaited]

    def traces(self, pid: int) -> bool:
        return pid in self._by_task

    def seize(self, pid: int) -> None:
        ptrace.request(ptrace.SEIZE, pid, ptrace.OPTIONS)
        self._by_task[pid] = _Traced(Tracee(pid))

    def take(self, pid: int, first: Callable[[Tracee], Fate]) -> None:
        """A process with one thread, which a debugger holds. It stops when that lets go, until we have it."""
        with contextlib.suppress(OSError):
            # gdb steps a child once as it detaches, which takes one of these.
            ptrace.signal_task(pid, signal.SIGSTOP)
            os.kill(pid, signal.SIGSTOP)
            self._awaited.add(pid)
            self._try_to_take(pid, first, 0.0005)

    def _try_to_take(self, pid: int, first: Callable[[Tracee], Fate], delay: float) -> None:
        try:
            if pid in self._awaited:
                self.seize(pid)
                self._by_task[pid].first = first
        except OSError:
            if _is_alive(pid):
                self._loop.call_later(delay, self._try_to_take, pid, first, min(1.2 * delay, 0.05))
                return
        self._awaited.discard(pid)

    def end(self, pid: int, fate: Fate) -> None:
        """Hand a process over, or release it, wherever it is."""
        if (traced := self._by_task.get(pid)) and not traced.first and not self._is_leaving(traced):
            with contextlib.suppress(OSError):
                self._begin_leaving(traced, fate)

    def poll(self) -> None:
        """`waitpid` is asked about each task, as the adapter has other children."""
        while sum(map(self._poll_task, list(self._by_task))):
            pass

    def _poll_task(self, task: int) -> bool:
        if not (traced := self._by_task.get(task)):
            return False
        try:
            found, status = os.waitpid(task, os.WNOHANG | ptrace.ALL_TASKS)
        except ChildProcessError:
            # A thread that execs takes the first one's id.
            self._forget(traced, task)
            return True
        if not found:
            return False
        # It may be killed at any moment, which its next status tells.
        with contextlib.suppress(OSError):
            if os.WIFSTOPPED(status):
                self._on_stop(traced, task, status >> 16, os.WSTOPSIG(status))
            else:
                self._on_end(traced, task, status)
        return True

    def _on_end(self, traced: _Traced, task: int, status: int) -> None:
        if task == traced.held:
            traced.held = None
        self._forget(traced, task)
        if task == traced.tracee.pid:
            self._judge.ended(task, status)

    def _forget(self, traced: _Traced, task: int) -> None:
        self._by_task.pop(task, None)
        traced.tracee.threads.discard(task)
        if traced.held and traced.tracee.threads == {traced.held}:
            self._hand_over(traced, traced.held)

    def _on_stop(self, traced: _Traced, task: int, event: int, number: int) -> None:
        tracee, passed, can_hold = traced.tracee, 0, True
        if first := traced.first:
            traced.first, traced.is_continued = None, True
            os.kill(tracee.pid, signal.SIGCONT)
            self._decide(traced, first(tracee))
        elif event == ptrace.EXEC:
            tracee.trap, traced.fate = None, Fate.PASS
            self._decide(traced, self._judge.at_exec(tracee))
        elif event in (ptrace.FORK, ptrace.VFORK, ptrace.CLONE):
            self._add_child(traced, ptrace.message(task))
            can_hold = False
        elif event:
            if number in _STOPPING and not traced.is_continued and not self._is_leaving(traced):
                ptrace.request(_LISTEN, task)
                return
            # The trap's signal is still to come.
            can_hold = not tracee.is_past_trap(task)
        else:
            passed = self._on_signal(traced, task, number)
        if self._is_leaving(traced) and can_hold and not passed:
            self._leave(traced, task)
            return
        ptrace.request(ptrace.TO_SYSCALL if traced.fate is Fate.DEBUG_IF_IT_WORKS else ptrace.CONTINUE, task, passed)
        if self._is_leaving(traced) and (passed or event != ptrace.STOP):
            ptrace.request(ptrace.INTERRUPT, task)

    def _on_signal(self, traced: _Traced, task: int, number: int) -> int:
        """Gives the signal to pass on."""
        tracee = traced.tracee
        if number == ptrace.SYSCALL_STOP:
            registers = ptrace.registers(task)
            is_entry = registers.rax == -ptrace.NO_RESULT_YET
            if is_entry and (registers.orig_rax not in _PREPARING or self._is_leaving(traced)):
                tracee.postpone_syscall(task)
                self._decide(traced, Fate.DEBUG)
        elif number == signal.SIGTRAP and tracee.is_past_trap(task):
            tracee.return_from_trap(task)
            if not self._is_leaving(traced) and self._judge.at_library(tracee) is Fate.DEBUG:
                self._decide(traced, Fate.DEBUG)
        elif number == signal.SIGCONT and traced.is_continued:
            traced.is_continued = False
        elif number in _FAULTS and traced.fate is Fate.DEBUG_IF_IT_WORKS:
            # The instruction faults again under the debugger.
            self._decide(traced, Fate.DEBUG)
        else:
            return number
        return 0

    def _add_child(self, parent: _Traced, child: int) -> None:
        if os.path.exists(f"/proc/{parent.tracee.pid}/task/{child}"):
            parent.tracee.threads.add(child)
            self._by_task[child] = parent
        else:
            tracee = Tracee(child)
            tracee.trap = parent.tracee.trap
            self._by_task[child] = _Traced(tracee)

    def _decide(self, traced: _Traced, fate: Fate) -> None:
        if fate in (Fate.DEBUG, Fate.RELEASE):
            self._begin_leaving(traced, fate)
            return
        traced.fate = fate
        if fate is Fate.WATCH:
            traced.tracee.watch_libraries()
        elif fate is Fate.DEBUG_IF_IT_WORKS:
            self._loop.call_later(_PREPARING_SECONDS, self._end_preparing, traced)

    def _end_preparing(self, traced: _Traced) -> None:
        if traced.fate is Fate.DEBUG_IF_IT_WORKS:
            self.end(traced.tracee.pid, Fate.DEBUG)

    def _is_leaving(self, traced: _Traced) -> bool:
        return traced.fate in (Fate.DEBUG, Fate.RELEASE)

    def _begin_leaving(self, traced: _Traced, fate: Fate) -> None:
        traced.fate = fate
        traced.tracee.remove_trap()
        for task in traced.tracee.threads:
            with contextlib.suppress(ProcessLookupError):
                ptrace.request(ptrace.INTERRUPT, task)

    def _leave(self, traced: _Traced, task: int) -> None:
        if traced.fate is Fate.DEBUG and not traced.held:
            traced.held = task
            if traced.tracee.threads == {task}:
                self._hand_over(traced, task)
        else:
            ptrace.request(ptrace.DETACH, task)
            self._forget(traced, task)

    def _hand_over(self, traced: _Traced, task: int) -> None:
        traced.held = None
        try:
            traced.tracee.allow_our_debuggers(task)
        except Ended as ended:
            self._on_end(traced, task, ended.status)
            return
        ptrace.signal_task(task, signal.SIGSTOP)
        ptrace.request(ptrace.DETACH, task)
        self._forget(traced, task)
        self._judge.handed_over(traced.tracee.pid)


def _is_alive(pid: int) -> bool:
    try:
        return Path(f"/proc/{pid}/stat").read_bytes().rpartition(b")")[2].split()[0] != b"Z"
    except OSError:
        return False
