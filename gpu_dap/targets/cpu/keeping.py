"""Has the runtime's compiler keep every variable across barriers, and not only those that the kernel needs there."""

from __future__ import annotations

import contextlib

from gpu_dap.control.debuggee import Debuggee
from gpu_dap.control.sites import Owner
from gpu_dap.mi.records import DebuggerError
from gpu_dap.targets.host.hooks import Hooks

# It tells whether each item needs its own copy of a variable.
_QUESTION = "_ZN4llvm12DataPerValue20allocaCrossesBarrierEPNS_10AllocaInstERNS_17BarrierRegionInfoE"
# `mov $1,%al` and `ret` take the place of its `endbr64`.
_ENTRY, _YES = bytes.fromhex("f30f1efa"), bytes.fromhex("b001c390")


class Keeping:
    def __init__(self, debuggee: Debuggee, hooks: Hooks) -> None:
        self._sites, self._hooks = debuggee.sites, hooks
        self._changed: list[int] = []

    async def begin(self) -> None:
        """Before a build. With a runtime that lacks the function, the variables that aren't kept say so."""
        if self._changed and await self._hooks.read(self._changed[0], len(_YES)) == _YES:
            return
        # The runtime's other library has a copy, and only a site tells of both.
        finder = Owner()
        with contextlib.suppress(DebuggerError):
            await self._sites.insert(finder, [f"-d --qualified --function {_QUESTION}"])
        entries = [each.address & -16 for each in finder.locations]
        await self._sites.delete(finder.sites)
        self._changed = [entry for entry in entries if await self._hooks.read(entry, len(_ENTRY)) == _ENTRY]
        for entry in self._changed:
            await self._hooks.patch(entry, _YES, _ENTRY)

    async def end(self) -> None:
        while self._changed:
            await self._hooks.write(self._changed.pop(), _ENTRY)
