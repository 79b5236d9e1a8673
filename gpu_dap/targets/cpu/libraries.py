"""Spares gdb the symbols of the runtime's compiler, which take longer to read than all the others together."""

from __future__ import annotations

import os
import re
from collections.abc import Iterable

from gpu_dap.control.debuggee import Debuggee
from gpu_dap.control.sites import Owner
from gpu_dap.mi.commands import console
from gpu_dap.mi.records import Record
from gpu_dap.model.lanes import Frame
from gpu_dap.targets.cpu.runtime import SETUP

RUNTIME = "libintelocl"
_SKIPPED = ("libcommon_clang", "libsvml", "libocl_svml")


class Libraries:
    """gdb can't leave out one library, so it reads none by itself, and is told which at each load."""

    def __init__(self, debuggee: Debuggee) -> None:
        self._mi, self._sites, self._notices = debuggee.mi, debuggee.sites, debuggee.notices
        self._unread: set[str] = set()
        self._skipped: set[str] = set()
        self._selective = False
        self.has_runtime = False
        self._mi.subscribe("=library-loaded", self._on_loaded)

    async def be_selective(self) -> None:
        await self._mi.pipeline(["-gdb-set auto-solib-add off"])
        await self._sites.create(Owner(), ["-catch-load ."])
        self._selective = True

    def _on_loaded(self, record: Record) -> None:
        self.has_runtime |= RUNTIME in record.text
        if "libpocl" in record.text:
            self._notices.say(
                f"The program has loaded PoCL, whose kernels have no work-item ids to debug. {SETUP}, "
                "and remove OCL_ICD_VENDORS from `env`.",
                once=True,
            )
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
