"""Hooks that find symbols quickly. With the runtime loaded, one in an expression takes gdb several milliseconds."""

from __future__ import annotations

from gpu_dap.model.lanes import HostThread
from gpu_dap.targets.host.hooks import Hooks


class CpuHooks(Hooks):
    async def call(self, thread: HostThread, function: str | int, *arguments: int, alone: bool = True) -> int:
        address = await self.address_of(function) if isinstance(function, str) else function
        return await super().call(thread, hex(address), *arguments, alone=alone)
