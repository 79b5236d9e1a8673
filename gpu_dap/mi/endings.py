"""Whether a process has ended, and how, by Linux's own account. A debugger that holds it halted doesn't notice."""

from __future__ import annotations

import contextlib
import fcntl
import os
import re
import signal
import struct
from pathlib import Path
from typing import Final, Literal, NamedTuple, TypeAlias

# A thread is on its way out, and may be taking the process with it. Its memory may be gone already.
DYING: Final = "dying"
# Its parent has collected it, with its exit code.
REAPED: Final = "reaped"
# The exit code, which for a signal is minus its number; or None for one that lives.
Ending: TypeAlias = int | Literal["dying", "reaped"] | None

_ALL_THREADS_PENDING = re.compile(rb"^ShdPnd:\t(\w+)", re.MULTILINE)
_KILL = 1 << (signal.SIGKILL - 1)
# In a `stat` file, counted from the state.
_FLAGS, _PENDING, _WAIT_STATUS = 6, 28, 49
_PF_EXITING, _PF_SIGNALED = 0x4, 0x400
# Of `struct pidfd_info`, the mask and the wait status.
_PIDFD_INFO, _PIDFD_GET_INFO, _PIDFD_INFO_EXIT = struct.Struct("=Q52xi"), 0xC040FF0B, 1 << 3


class _Thread(NamedTuple):
    is_halted: bool
    is_leaving: bool
    # Only if it is dead.
    wait_status: int | None


def ending_of(pid: int) -> Ending:
    folder = Path(f"/proc/{pid}")
    try:
        # This is asked at every halt, where the first thread is nearly always enough to tell.
        if (first := _thread(folder / "task" / str(pid))).is_halted and not first.is_leaving:
            return None
        status, threads = (folder / "status").read_bytes(), _threads(folder)
    except OSError:
        return None if os.path.exists(folder) else REAPED
    # It stays pending for as long as the process takes to die, which has no memory by then and is no zombie yet.
    if (pending := _ALL_THREADS_PENDING.search(status)) and int(pending[1], 16) & _KILL:
        return -signal.SIGKILL
    if any(thread.is_leaving for thread in threads):
        return DYING
    if not threads or any(thread.wait_status is None for thread in threads):
        return None
    # A thread that ended by itself, before the rest, has 0.
    return os.waitstatus_to_exitcode(max(thread.wait_status or 0 for thread in threads))


def _threads(folder: Path) -> list[_Thread]:
    threads = []
    for task in (folder / "task").iterdir():
        with contextlib.suppress(FileNotFoundError, ProcessLookupError):
            threads.append(_thread(task))
    return threads


def _thread(task: Path) -> _Thread:
    fields = (task / "stat").read_bytes().rpartition(b")")[2].split()
    if fields[0] == b"Z":
        return _Thread(is_halted=False, is_leaving=False, wait_status=int(fields[_WAIT_STATUS]))
    # Whatever ends a process, `exit` too, sends each other thread a SIGKILL of its own.
    is_leaving = int(fields[_PENDING]) & _KILL or int(fields[_FLAGS]) & (_PF_EXITING | _PF_SIGNALED)
    return _Thread(is_halted=fields[0] == b"t", is_leaving=bool(is_leaving), wait_status=None)


class KeptCode:
    """From 6.15, Linux keeps a reaped process's exit code for whoever has held a descriptor of it."""

    def __init__(self) -> None:
        self._descriptor: int | None = None

    def hold(self, pid: int) -> None:
        # A Python that was built for an old Linux lacks the call.
        with contextlib.suppress(OSError, AttributeError):
            self._descriptor = os.pidfd_open(pid)

    def read(self) -> int | None:
        with contextlib.suppress(OSError):
            if self._descriptor is not None:
                answer = fcntl.ioctl(self._descriptor, _PIDFD_GET_INFO, _PIDFD_INFO.pack(_PIDFD_INFO_EXIT, 0))
                mask, status = _PIDFD_INFO.unpack(answer)
                return os.waitstatus_to_exitcode(status) if mask & _PIDFD_INFO_EXIT else None
        return None

    def release(self) -> None:
        if self._descriptor is not None:
            os.close(self._descriptor)
            self._descriptor = None
