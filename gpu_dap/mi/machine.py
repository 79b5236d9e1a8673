"""The machine that a debugger runs on, which may not be ours."""

from __future__ import annotations

import contextlib
import os
from pathlib import Path
from typing import Protocol

from gpu_dap.mi.endings import Ending, ending_of


class Machine(Protocol):
    name: str
    is_ours: bool
    # A private folder there, for the files that go to and from the debugger.
    scratch: Path

    @property
    def is_lost(self) -> bool: ...

    def signal(self, pid: int, number: int) -> None:
        """A negative id names a group. One that has gone is no error."""

    async def ending(self, pid: int) -> Ending: ...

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

    async def ending(self, pid: int) -> Ending:
        return ending_of(pid)

    async def read(self, path: Path) -> bytes:
        try:
            return path.read_bytes()
        except OSError:
            return b""

    async def write(self, path: Path, data: bytes) -> None:
        path.write_bytes(data)
