"""Spares gdb the symbols of the runtime's compiler, which take longer to read than all the others together."""

from __future__ import annotations

import os
import re
from collections.abc import Iterable

from gpu_dap.mi.commands import console
from gpu_dap.mi.debugger import Debugger
from gpu_dap.mi.records import Record
from gpu_dap.model.lanes import Frame

_SKIPPED = ("libcommon_clang", "libsvml", "libocl_svml")


class Libraries:
    """gdb can't leave out one library, so it reads none by itself, and is told which at each load."""

    def __init__(self, mi: Debugger) -> None:
        self._mi = mi
        self._unread: set[str] = set()
        self._skipped: set[str] = set()
        self._selective = False

    async def be_selective(self) -> None:
        await self._mi.pipeline(["-gdb-set auto-solib-add off", "-gdb-set stop-on-solib-events 1"])
        self._selective = True

    def on_loaded(self, record: Record) -> None:
        if self._selective:
            name = os.path.basename(record["target-name"])
            (self._skipped if name.startswith(_SKIPPED) else self._unread).add(name)

    async def read_those_in(self, frames: Iterable[Frame]) -> bool:
        """Whether there were any. gdb can't unwind a stack through a library that it hasn't read."""
        needed = self._skipped & {frame.library_name for frame in frames}
        self._skipped -= needed
        self._unread |= needed
        if needed:
            await self.read_new()
        return bool(needed)

    async def read_new(self) -> None:
        if names := [re.sub(r"[^\w-]", ".*", name) for name in self._unread]:
            self._unread.clear()
            await self._mi.pipeline([console("sharedlibrary " + r"\|".join(f"/{name}$" for name in names))])
