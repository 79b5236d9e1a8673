"""The matches that a probe has counted, or logged, since the last halt."""

from __future__ import annotations

import struct

from gpu_dap.control.breakpoints import Breakpoint
from gpu_dap.control.debuggee import Notices
from gpu_dap.control.logged import LoggedRows
from gpu_dap.expressions.tree import Node
from gpu_dap.mi.commands import write_memory
from gpu_dap.model.lanes import Launch
from gpu_dap.targets.cpu.trampolines import RECORDS
from gpu_dap.targets.host.hooks import Hooks

BUFFER_SIZE = 1 << 18


class Records:
    """For one run. An item that finds no ticket left halts, and is dealt with as any other, so none is lost."""

    def __init__(
        self, hooks: Hooks, buffer: int, point: Breakpoint, record: tuple[Node, ...], launch: Launch | None
    ) -> None:
        self._hooks, self._buffer, self._point, self._launch = hooks, buffer, point, launch
        self._types = [value.type for value in record[3:] if value.type]
        self.size = 0 if point.message is None else 8 * len(record)
        if self.size:
            self.quota = (BUFFER_SIZE - RECORDS) // self.size
        else:
            self.quota = point.hit_count.misses_after(point.hits) if point.hit_count else 0

    @property
    def reset_command(self) -> str:
        return write_memory(self._buffer, struct.pack("<QQ", 0, self.quota))

    def address_of(self, ticket: int) -> int:
        return self._buffer + RECORDS + ticket * self.size

    async def deliver(self, notices: Notices) -> None:
        point, launch = self._point, self._launch
        count = min(self.quota, int.from_bytes(await self._hooks.read(self._buffer, 8), "little"))
        if point.message is None or not count:
            point.hits += count
            return
        assert launch
        import numpy as np

        data = await self._hooks.read_bulk(self.address_of(0), count * self.size)
        words = np.frombuffer(data, np.uint64).reshape(count, -1)
        items = words[:, launch.grid.reorder((0, 1, 2))]
        notices.log_rows(LoggedRows(point, launch, items, list(words.T[3:]), self._types))
