"""Data breakpoints through the debugger's own watchpoints."""

from __future__ import annotations

import weakref
from typing import TYPE_CHECKING

from gpu_dap.mi.commands import quote
from gpu_dap.model.breakpoints import Breakpoint, Data
from gpu_dap.model.errors import UserError
from gpu_dap.model.lanes import Thread
from gpu_dap.targets import watchpoints

if TYPE_CHECKING:
    from gpu_dap.targets.base import Target

# x86's debug registers, each of which watches 1, 2, 4 or 8 aligned bytes.
_REGISTERS = 4


def _registers_needed(data: Data) -> int:
    start, end, needed = data.address.offset, data.address.offset + data.size, 0
    while start < end and needed <= _REGISTERS:
        start += next(size for size in (8, 4, 2, 1) if start % size == 0 and start + size <= end)
        needed += 1
    return needed


class HardwareWatches:
    def __init__(self, target: Target) -> None:
        self._target = target
        self._last_seen: weakref.WeakKeyDictionary[Breakpoint, bytes] = weakref.WeakKeyDictionary()

    def check(self, data: Data) -> None:
        if _registers_needed(data) > _REGISTERS:
            raise UserError(f"{data.label} has {data.size} bytes, and the hardware watches at most 32. Watch a part.")

    async def add(self, point: Breakpoint, data: Data) -> None:
        target = self._target
        others = [other.location for other in target.breakpoints if isinstance(other.location, Data)]
        if sum(map(_registers_needed, [data, *others])) > _REGISTERS:
            raise UserError("The hardware watches at most four aligned pieces of 8 bytes. Remove a data breakpoint.")
        # Without a frame or a type of its own, it outlives the kernel's code and the function's return.
        watched = f"*(char(*)[{data.size}]){data.address.offset:#x}"
        result = await target.mi.send(f"-break-watch --language c {quote(watched)}")
        target.breakpoints.adopt(point, result["wpt"])
        self._last_seen[point] = await target.read_memory(data.address, data.size)

    async def describe_change(self, point: Breakpoint, data: Data, writer: Thread) -> str:
        old, new = self._last_seen.get(point, b""), await self._target.read_memory(data.address, data.size)
        self._last_seen[point] = new
        return watchpoints.describe(data, old, new, writer.name, await self._target.frame_before(writer, 1))
