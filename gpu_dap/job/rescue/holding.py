"""Stops every thread of a process that has no debugger, for a moment. It blocks."""

from __future__ import annotations

import contextlib
import os
import re
import signal
from collections.abc import Iterator
from pathlib import Path

from gpu_dap.job.following import ptrace

TRAP_BIT = 1 << signal.SIGTRAP - 1


def status_of(task: int | str) -> dict[str, str]:
    return dict(re.findall(r"^(\w+):\s*(.*)$", Path(f"/proc/{task}/status").read_text(errors="replace"), re.MULTILINE))


def tasks_of(pid: int) -> list[int]:
    return sorted(map(int, os.listdir(f"/proc/{pid}/task")))


@contextlib.contextmanager
def held(pid: int) -> Iterator[list[int]]:
    """Gives the threads. Raises OSError if there are none that we may trace."""
    tasks: list[int] = []
    tried: set[int] = set()
    try:
        while new := [task for task in tasks_of(pid) if task not in tried]:
            tried.update(new)
            tasks += filter(_hold, new)
        if not tasks:
            raise PermissionError
        yield tasks
    finally:
        for task in tasks:
            with contextlib.suppress(OSError):
                ptrace.request(ptrace.DETACH, task)


def _hold(task: int) -> bool:
    """A trap that it has made is delivered first, to the handler that is there now."""
    with contextlib.suppress(OSError):
        ptrace.request(ptrace.SEIZE, task, ptrace.MARK_SYSCALLS)
        ptrace.request(ptrace.INTERRUPT, task)
        while os.WIFSTOPPED(status := os.waitpid(task, ptrace.ALL_TASKS)[1]):
            if number := 0 if status >> 16 else os.WSTOPSIG(status):
                ptrace.request(ptrace.INTERRUPT, task)
            elif not int(status_of(task)["SigPnd"], 16) & ~ptrace.blocked(task) & TRAP_BIT:
                return True
            ptrace.request(ptrace.CONTINUE, task, number)
    return False
