"""The matches that a probe has counted, or logged, since the last halt."""

from __future__ import annotations

import struct

from gpu_dap.control.breakpoints import Breakpoint
from gpu_dap.control.debuggee import Notices
from gpu_dap.expressions.messages import filled_in
from gpu_dap.expressions.probes import shown
from gpu_dap.expressions.tree import Node
from gpu_dap.mi.commands import write_memory
from gpu_dap.model.grid import vec3
from gpu_dap.model.lanes import Lane, Launch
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
        texts = [piece.text for piece in point.message if piece.expression]
        data = await self._hooks.read_bulk(self.address_of(0), count * self.size)
        for x, y, z, *numbers in struct.iter_unpack(f"<{self.size // 8}Q", data):
            if point.count_hit():
                values = dict(zip(texts, map(shown, numbers, self._types), strict=True))
                notices.log(
                    Lane(launch, launch.grid.reorder(vec3((x, y, z)))), filled_in(point.message, values), values
                )
