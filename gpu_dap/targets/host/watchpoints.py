"""Data breakpoints through the debugger's own watchpoints."""

from __future__ import annotations

import weakref

from gpu_dap.control.breakpoints import Binding, Hit
from gpu_dap.control.debuggee import Debuggee
from gpu_dap.control.halts import Halt
from gpu_dap.control.snapshot import Snapshot, Snapshots
from gpu_dap.mi.commands import quote
from gpu_dap.model.breakpoints import Data
from gpu_dap.model.errors import UserError
from gpu_dap.targets import changes
from gpu_dap.targets.host.stacks import frame_before

# x86's debug registers, each of which watches 1, 2, 4 or 8 aligned bytes.
_REGISTERS = 4


def _registers_needed(data: Data) -> int:
    start, end, needed = data.address.offset, data.address.offset + data.size, 0
    while start < end and needed <= _REGISTERS:
        start += next(size for size in (8, 4, 2, 1) if start % size == 0 and start + size <= end)
        needed += 1
    return needed


class Watchpoints:
    def __init__(self, debuggee: Debuggee, snapshots: Snapshots[Snapshot]) -> None:
        self._mi, self._sites, self._bindings, self._snapshots = (
            debuggee.mi,
            debuggee.sites,
            debuggee.bindings,
            snapshots,
        )
        self._last_seen: weakref.WeakKeyDictionary[Binding, bytes] = weakref.WeakKeyDictionary()

    def check(self, data: Data) -> None:
        if _registers_needed(data) > _REGISTERS:
            raise UserError(f"{data.label} has {data.size} bytes, and the hardware watches at most 32. Watch a part.")

    async def add(self, binding: Binding, data: Data) -> None:
        others = [other.location for other in self._bindings if other.sites and isinstance(other.location, Data)]
        if sum(map(_registers_needed, [data, *others])) > _REGISTERS:
            raise UserError("The hardware watches at most four aligned pieces of 8 bytes. Remove a data breakpoint.")
        # Without a frame or a type of its own, it outlives the kernel's code and the function's return.
        watched = f"*(char(*)[{data.size}]){data.address.offset:#x}"
        await self._sites.create(binding, [f"-break-watch --language c {quote(watched)}"])
        self._last_seen[binding] = await self._snapshots.now.memory.read(data.address, data.size)

    async def hits(self, halt: Halt) -> list[Hit]:
        found, now = [], self._snapshots.now
        for binding in (site.owner for site in halt.sites):
            if isinstance(binding, Binding) and isinstance(data := binding.location, Data):
                old, new = self._last_seen.get(binding, b""), await now.memory.read(data.address, data.size)
                self._last_seen[binding] = new
                frame = await frame_before(self._mi, now.stacks, halt.thread, 1)
                writers = [halt.thread] * binding.breakpoint.admits(halt.thread)
                found.append(Hit(binding, writers, changes.describe(data, old, new, halt.thread.name, frame)))
        return found
