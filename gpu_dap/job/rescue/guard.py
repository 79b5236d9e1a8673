"""Takes out of an attached program what a killed debugger has left there. It acts only while none is attached."""

from __future__ import annotations

import contextlib
import mmap
import os
import signal
import time
from collections.abc import Callable

import anyio

from gpu_dap.control.debuggee import Debuggee
from gpu_dap.job.following import ptrace
from gpu_dap.job.following.tracee import Tracee
from gpu_dap.job.rescue import handler
from gpu_dap.job.rescue.code import Code
from gpu_dap.job.rescue.handler import ACTION, MASK_SIZE, SIGACTION
from gpu_dap.job.rescue.holding import TRAP_BIT, held, status_of, tasks_of
from gpu_dap.model.run_state import State

_MMAP = 9
_SECONDS = 5


class Guard:
    def __init__(self, debuggee: Debuggee) -> None:
        pid = debuggee.config.process_id or 0
        self._debuggee, self._pid, self._tracee = debuggee, pid, Tracee(pid)
        self._code = Code(self._tracee)
        self._lock = anyio.Lock()
        self._is_on = self._was_stopped = False
        # The action that installs our handler, and the address of the program's own, which has room after it.
        self._action, self._old_action = b"", 0
        self._unblocked: set[int] = set()

    async def begin(self) -> None:
        async with self._lock:
            await self._in_thread(self._install)
        if self._is_on:
            self._debuggee.inferior.before_resume = self._copy_code

    async def end(self) -> None:
        """The debugger has detached, or is dying."""
        with anyio.CancelScope(shield=True):
            async with self._lock:
                if self._is_on and self._debuggee.inferior.exit_code is None:
                    self._is_on = False
                    await self._in_thread(self._remove)

    async def _in_thread(self, work: Callable[[], None]) -> None:
        """A process may end at any point, or never come to a stop."""
        with anyio.move_on_after(2 * _SECONDS), contextlib.suppress(OSError):
            await anyio.to_thread.run_sync(work, abandon_on_cancel=True)

    def _copy_code(self) -> None:
        with contextlib.suppress(OSError):
            self._code.copy({each.address for site in self._debuggee.sites for each in site.locations})

    def _install(self) -> None:
        tracee, status, own = self._tracee, status_of(self._pid), status_of("self")
        # A filter that we haven't ourselves may kill it for our system calls.
        if status["Seccomp"] != "0" and any(status.get(key) != own.get(key) for key in ("Seccomp", "Seccomp_filters")):
            return
        self._was_stopped = status["State"].startswith("T")
        with held(self._pid) as tasks:
            start, self._old_action = (self._map(tasks[0], use) for use in (mmap.PROT_EXEC, mmap.PROT_WRITE))
            code, self._action = handler.assemble(start, self._pid, self._old_action)
            tracee.write(start, code)
            tracee.write(self._old_action + ACTION.size, self._action)
            self._swap_action(tasks[0], self._old_action + ACTION.size, self._old_action)
            self._is_on = True
            # At a trap in a thread that blocks it, Linux would remove the handler.
            self._unblocked = {task for task in tasks if ptrace.blocked(task) & TRAP_BIT}
            for task in self._unblocked:
                ptrace.block(task, ptrace.blocked(task) & ~TRAP_BIT)

    def _map(self, task: int, use: int) -> int:
        kind = mmap.MAP_PRIVATE | mmap.MAP_ANONYMOUS
        if (address := self._tracee.system_call(task, _MMAP, 0, mmap.PAGESIZE, mmap.PROT_READ | use, kind, -1, 0)) < 0:
            raise OSError(-address, os.strerror(-address))
        return address

    def _swap_action(self, task: int, new: int, old: int) -> None:
        self._tracee.system_call(task, SIGACTION, signal.SIGTRAP, new, old, MASK_SIZE)

    def _remove(self) -> None:
        """The handler's pages stay, as a thread may be in it."""
        deadline = time.monotonic() + _SECONDS
        while self._is_traced() and time.monotonic() < deadline:
            time.sleep(0.001)
        is_abandoned = self._debuggee.inferior.state is not State.DETACHED
        with held(self._pid) as tasks:
            if is_abandoned:
                self._clean(tasks)
            self._swap_action(tasks[0], 0, present := self._old_action + ACTION.size)
            # The program may have set another since.
            if self._tracee.read(present, 8) == self._action[:8]:
                self._swap_action(tasks[0], self._old_action, 0)
                for task in self._unblocked.intersection(tasks):
                    ptrace.block(task, ptrace.blocked(task) | TRAP_BIT)
            # The debugger halts threads by SIGSTOP.
            if is_abandoned and not self._was_stopped:
                os.kill(self._pid, signal.SIGCONT)

    def _is_traced(self) -> bool:
        with contextlib.suppress(FileNotFoundError, ProcessLookupError):
            return any(status_of(task)["TracerPid"] != "0" for task in tasks_of(self._pid))
        return os.path.exists(f"/proc/{self._pid}")

    def _clean(self, tasks: list[int]) -> None:
        for task in tasks:
            ptrace.clear_watchpoints(task)
        self._code.remove_breakpoints(tasks[0])
        for address, (ours, original) in self._debuggee.patches.items():
            with contextlib.suppress(OSError):
                if self._tracee.read(address, len(ours)) == ours:
                    self._tracee.write(address, original)
