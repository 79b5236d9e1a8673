"""Memory in the program for what we hand to it."""

from __future__ import annotations

from gpu_dap.model.lanes import HostThread
from gpu_dap.targets.host.hooks import Hooks

_SIZE, _ALIGNMENT = 1 << 28, 256


class Arena:
    """It is mapped once, before the first kernel: a call into the program lets the GPU run past breakpoints."""

    def __init__(self, hooks: Hooks) -> None:
        self._hooks, self._free = hooks, range(0)

    async def allocate(self, thread: HostThread, size: int) -> int:
        """Zeros, which stay the program's."""
        size += -size % _ALIGNMENT
        if len(self._free) < size:
            start = await self._hooks.allocate(thread, max(size, _SIZE))
            self._free = range(start, start + max(size, _SIZE))
        start, self._free = self._free.start, self._free[size:]
        return start

    async def store(self, thread: HostThread, data: bytes) -> int:
        """With a NUL after it."""
        address = await self.allocate(thread, len(data) + 1)
        await self._hooks.write(address, data)
        return address
