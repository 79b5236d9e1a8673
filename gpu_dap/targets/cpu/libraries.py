"""Spares gdb the symbols of the runtime's compiler, which take longer to read than all the others together."""

from __future__ import annotations

import os
import re

from gpu_dap.mi.commands import console
from gpu_dap.mi.debugger import Debugger
from gpu_dap.mi.records import Record

_SKIPPED = ("libcommon_clang", "libsvml", "libocl_svml")


class Libraries:
    """gdb can't leave out one library, so it reads none by itself, and is told which at each load."""

    def __init__(self, mi: Debugger) -> None:
        self._mi = mi
        self._unread: list[str] = []
        self._selective = False

    async def be_selective(self) -> None:
        await self._mi.pipeline(["-gdb-set auto-solib-add off", "-gdb-set stop-on-solib-events 1"])
        self._selective = True

    def on_loaded(self, record: Record) -> None:
        if self._selective and not (name := os.path.basename(record["target-name"])).startswith(_SKIPPED):
            self._unread.append(name)

    async def read_new(self) -> None:
        if names := [re.sub(r"[^\w-]", ".*", name) for name in self._unread]:
            self._unread.clear()
            await self._mi.pipeline([console("sharedlibrary " + r"\|".join(f"/{name}$" for name in names))])
