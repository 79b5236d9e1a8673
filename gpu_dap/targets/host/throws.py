"""The exception filter `throw`."""

from __future__ import annotations

import re

from gpu_dap.control.debuggee import Debuggee
from gpu_dap.control.halts import Halt
from gpu_dap.control.sites import Owner
from gpu_dap.control.snapshot import Snapshot, Snapshots
from gpu_dap.mi.commands import console, evaluate
from gpu_dap.model import names
from gpu_dap.model.breakpoints import ExceptionFilters
from gpu_dap.model.lanes import Place
from gpu_dap.model.stops import Fault

# The classes of <stdexcept> keep a pointer to their message after that to their virtual table.
_HAS_MESSAGE = re.compile(r"std::(?:\w+_error|out_of_range|invalid_argument)")


class ThrowMonitor:
    def __init__(self, debuggee: Debuggee, snapshots: Snapshots[Snapshot]) -> None:
        self._sites, self._snapshots = debuggee.sites, snapshots
        self._catchpoint = Owner()

    async def configure(self, filters: ExceptionFilters) -> None:
        if not filters.throw:
            await self._sites.delete(self._catchpoint.sites)
        elif not self._catchpoint.sites:
            await self._sites.create(self._catchpoint, ["-catch-throw"])

    async def finding(self, halt: Halt) -> Fault | None:
        if not any(site.owner is self._catchpoint for site in halt.sites):
            return None
        # The arguments of `__cxa_throw`: gdb's `$_exception` needs debug information that few programs have.
        commands = [console("info symbol $rsi"), evaluate("*(char**)($rdi+8)")]
        symbol, text = await self._snapshots.now.places.at(Place(halt.host), commands)
        if not (kind := re.match(r"typeinfo for (.*?)(?:@\S*)? in section", symbol.console)):
            return Fault("C++ exception", "A C++ exception was thrown", halt.thread)
        name = names.tidy(kind[1])
        message = re.search(r'"(.*)"', text.fields.get("value", "")) if _HAS_MESSAGE.fullmatch(name) else None
        return Fault(name, f"{name} was thrown" + (f": {message[1]}" if message else ""), halt.thread)
