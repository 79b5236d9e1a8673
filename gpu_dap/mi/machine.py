"""The machine that a debugger runs on, which may not be ours."""

from __future__ import annotations

import contextlib
import os
import re
import signal
from pathlib import Path
from typing import Protocol

_ALL_THREADS_PENDING = re.compile(rb"^ShdPnd:\t(\w+)", re.MULTILINE)
# In a `stat` file, counted from the state.
_WAIT_STATUS = 49


class Machine(Protocol):
    name: str
    is_ours: bool
    # A private folder there, for the files that go to and from the debugger.
    scratch: Path

    @property
    def is_lost(self) -> bool: ...

    def signal(self, pid: int, number: int) -> None:
        """A negative id names a group. One that has gone is no error."""

    async def ending(self, pid: int) -> int | None:
        """The exit code of a process that is dead, or has been killed; for a signal, minus its number."""

    async def read(self, path: Path) -> bytes:
        """Empty if it can't be read."""

    async def write(self, path: Path, data: bytes) -> None: ...


class OurMachine:
    is_ours, is_lost = True, False

    def __init__(self, scratch: Path) -> None:
        self.name, self.scratch = os.uname().nodename, scratch

    def signal(self, pid: int, number: int) -> None:
        with contextlib.suppress(ProcessLookupError, PermissionError):
            os.kill(pid, number)

    async def ending(self, pid: int) -> int | None:
        try:
            return _ending(Path(f"/proc/{pid}"))
        except OSError:
            return None if os.path.exists(f"/proc/{pid}") else -signal.SIGKILL

    async def read(self, path: Path) -> bytes:
        try:
            return path.read_bytes()
        except OSError:
            return b""

    async def write(self, path: Path, data: bytes) -> None:
        path.write_bytes(data)


def _ending(folder: Path) -> int | None:
    status = (folder / "status").read_bytes()
    # It stays pending for as long as the process takes to die, which has no memory by then and is no zombie yet.
    if (pending := _ALL_THREADS_PENDING.search(status)) and int(pending[1], 16) >> (signal.SIGKILL - 1) & 1:
        return -signal.SIGKILL
    if b"\nState:\tZ" not in status:
        return None
    # Its first thread alone may have ended.
    threads = [(task / "stat").read_bytes().rpartition(b")")[2].split() for task in (folder / "task").iterdir()]
    is_dead = {fields[0] for fields in threads} == {b"Z"}
    return os.waitstatus_to_exitcode(int(threads[-1][_WAIT_STATUS])) if is_dead else None
