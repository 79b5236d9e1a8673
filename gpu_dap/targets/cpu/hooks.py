"""Hooks that find symbols quickly. With the runtime loaded, one in an expression takes gdb several milliseconds."""

from __future__ import annotations

import re

from gpu_dap.control.debuggee import Debuggee
from gpu_dap.control.snapshot import Snapshot, Snapshots
from gpu_dap.mi.commands import console
from gpu_dap.mi.records import DebuggerError
from gpu_dap.model.lanes import HostThread
from gpu_dap.targets.host.hooks import Hooks


class CpuHooks(Hooks):
    def __init__(self, debuggee: Debuggee, snapshots: Snapshots[Snapshot]) -> None:
        super().__init__(debuggee, snapshots)
        self._mi = debuggee.mi

    async def address_of(self, symbol: str) -> int:
        answer = (await self._mi.send(console(f"info address {symbol}"))).console
        if not (found := re.search(r" is (?:at|a function at address|static storage at address) (0x\w+)", answer)):
            raise DebuggerError(f"`{symbol}` has no address of its own: {answer.strip()}")
        return int(found[1], 16)

    async def call(self, thread: HostThread, function: str, *arguments: int) -> int:
        return await super().call(thread, hex(await self.address_of(function)), *arguments)
