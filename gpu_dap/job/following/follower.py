"""Starts a job's first process, and brings each descendant that matters to whoever will debug it."""

from __future__ import annotations

import asyncio
import contextlib
import os
import re
import signal
import subprocess
import sys
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Protocol

import anyio

from gpu_dap.control.program import Program, examine_running
from gpu_dap.job import interest
from gpu_dap.job.arrival import Child
from gpu_dap.job.following.tracee import Tracee
from gpu_dap.job.following.tracer import Fate, Tracer
from gpu_dap.model.config import Config
from gpu_dap.model.errors import UserError
from gpu_dap.model.processes import rank_in
from gpu_dap.targets import detect

_JOIN = re.compile(r"gpu[-_]dap['\"]?\s+join\b")
_RELEASE_SECONDS = 1


class Parent(Protocol):
    def on_child(self, child: Child) -> None:
        """It is stopped, and waits for a debugger."""

    def on_first_ended(self, exit_code: int) -> None:
        """For a signal, the code is its number's negative."""

    def invitation(self) -> Mapping[str, str]:
        """The variables by which `gpu-dap join` finds the session."""


class Follower:
    def __init__(self, config: Config, scratch: Path, parent: Parent, outside: Mapping[str, str]) -> None:
        """A rank that the environment `outside` has already is not the job's."""
        self._config, self._scratch, self._parent, self._outside = config, scratch, parent, outside
        self._tracer = Tracer(self)
        self._first: subprocess.Popen[bytes] | None = None
        self._launching: list[str] = []
        self._reaper: subprocess.Popen[bytes] | None = None
        # What we have added to a process's environment, of which /proc knows nothing.
        self._added: dict[int, dict[str, str]] = {}
        self._gate: int | None = None
        # Those that the job began in.
        self._sessions = {os.getsid(0)}
        self._is_closed = False
        asyncio.get_running_loop().add_signal_handler(signal.SIGCHLD, self._poll)

    @property
    def is_idle(self) -> bool:
        return not self._tracer.pids

    def launch(self, program: Program, streams: Sequence[str]) -> None:
        """It waits for `open_gate`. Without streams, it has our own descriptors and process group."""
        # Python may set this for itself.
        program.env = {"LC_CTYPE": os.environ.get("LC_CTYPE")} | program.env
        gate, self._gate = os.pipe()
        os.set_inheritable(gate, True)
        inherited = [gate, program.stdin] if isinstance(program.stdin, int) else [gate]
        self._launching = [*program.launcher(streams, self._scratch), "--after", str(gate)]
        try:
            self._first = subprocess.Popen(
                self._launching,
                close_fds=bool(streams),
                pass_fds=inherited if streams else (),
                start_new_session=bool(streams),
            )
            self._tracer.seize(self._first.pid)
            self._sessions.add(self._first.pid)
        except OSError as error:
            self.signal_first(signal.SIGKILL)
            raise UserError(
                f"{program.path} can't be traced: {error.strerror}. /proc/sys/kernel/yama/ptrace_scope must be 0 or 1, "
                "and a container needs the capability SYS_PTRACE."
            ) from None
        finally:
            os.close(gate)

    def open_gate(self) -> None:
        if self._gate is not None:
            os.close(self._gate)
        self._gate = None

    def signal_first(self, number: int) -> None:
        if self._first and self._first.returncode is None:
            os.kill(self._first.pid, number)

    def take_fork(self, pid: int, is_vfork: bool, has_breakpoints: bool) -> None:
        """Of a process that has a debugger. `has_breakpoints` tells whether the child might reach one at once."""

        def fate(tracee: Tracee) -> Fate:
            self._sessions.add(os.getsid(pid))
            if is_vfork:
                return Fate.PASS
            if has_breakpoints:
                return Fate.DEBUG
            if _has_used_cuda(pid):
                return Fate.PASS
            child = self._examine(pid)
            return Fate.DEBUG_IF_IT_WORKS if child and interest.matters(child.program, child.rank) else Fate.WATCH

        self._tracer.take(pid, fate)

    def take_exec(self, pid: int) -> None:
        """Of a process that has had a debugger, and has just become another program."""
        self._tracer.take(pid, self.at_exec)

    def hand_over_any(self) -> None:
        """For a pause when no process has a debugger. The newest is likely the one that the others wait for."""
        for pid in self._tracer.pids[-1:]:
            self._tracer.end(pid, Fate.DEBUG)

    def _poll(self) -> None:
        self._tracer.poll()
        first = self._first
        if first and first.returncode is None and not self._tracer.traces(first.pid) and first.poll() is not None:
            self._parent.on_first_ended(first.wait())

    def _examine(self, pid: int) -> Child | None:
        try:
            environment = interest.environment_of(pid) | self._added.get(pid, {})
            return Child(pid, rank_in(environment, self._outside), examine_running(pid, environment))
        except (OSError, UserError):
            return None

    # For the tracer

    def at_exec(self, tracee: Tracee) -> Fate:
        self._added.pop(tracee.pid, None)
        if self._is_closed or not (child := self._examine(tracee.pid)):
            return Fate.PASS
        program = child.program
        # It may be seized before its first exec is over.
        if self._launching and program.args == self._launching[1:]:
            return Fate.PASS
        if _JOIN.search(" ".join(program.args)):
            tracee.set_variables(self._parent.invitation())
            if program.is_python and any(_JOIN.search(" ".join(program.args[:count])) for count in (2, 3)):
                return Fate.RELEASE
        if interest.is_tracer(program):
            return Fate.RELEASE
        matters = interest.matters(program, child.rank)
        if matters or program.is_python:
            variables = detect.choose(self._config, program).environment(self._config, program, self._scratch)
            self._added[tracee.pid] = variables
            tracee.set_variables(variables)
        return Fate.DEBUG if matters else Fate.PASS if interest.is_launcher(program) else Fate.WATCH

    def at_library(self, tracee: Tracee) -> Fate:
        return Fate.DEBUG if any(map(interest.is_runtime, tracee.libraries())) else Fate.WATCH

    def handed_over(self, pid: int) -> None:
        self.end_with_us(pid)
        child = None if self._is_closed else self._examine(pid)
        self._added.pop(pid, None)
        if child:
            child.program.is_followed = True
            self._parent.on_child(child)
        else:
            os.kill(pid, signal.SIGCONT)

    def ended(self, pid: int, status: int) -> None:
        self._added.pop(pid, None)
        if self._first and pid == self._first.pid:
            self._first.returncode = os.waitstatus_to_exitcode(status)
            self._parent.on_first_ended(self._first.returncode)

    # Ending

    def end_with_us(self, pid: int) -> None:
        if not self._reaper:
            command = [sys.executable, "-I", "-S", str(Path(__file__).with_name("reaper.py"))]
            self._reaper = subprocess.Popen(
                command, stdin=subprocess.PIPE, stdout=subprocess.DEVNULL, bufsize=0, start_new_session=True
            )
        assert self._reaper.stdin
        self._reaper.stdin.write(f"{pid}\n".encode())

    async def close(self, spares_daemons: bool, spares_all: bool = False) -> None:
        """Ends every process. A daemon, which has left its parent's session, may go on untraced instead."""
        self._is_closed = True
        if not spares_all:
            self.signal_first(signal.SIGKILL)
        elif self._reaper:
            self._reaper.kill()
        self.open_gate()
        with anyio.move_on_after(_RELEASE_SECONDS, shield=True):
            while pids := self._tracer.pids:
                for pid in pids:
                    with contextlib.suppress(OSError):
                        if spares_all or (spares_daemons and os.getsid(pid) not in self._sessions):
                            self._tracer.end(pid, Fate.RELEASE)
                        else:
                            os.kill(pid, signal.SIGKILL)
                await anyio.sleep(0.002)
        if self._reaper:
            self._reaper.communicate()
        asyncio.get_running_loop().remove_signal_handler(signal.SIGCHLD)
        self._poll()


def _has_used_cuda(pid: int) -> bool:
    """Then its forks, such as PyTorch's data loaders, can run no kernel."""
    return any(os.path.realpath(each) == "/dev/nvidia-uvm" for each in Path(f"/proc/{pid}/fd").iterdir())
