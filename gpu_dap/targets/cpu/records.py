"""The matches that a probe has counted, or logged, since the last halt."""

from __future__ import annotations

import struct

from gpu_dap.control.debuggee import Debuggee
from gpu_dap.control.logged import LoggedRows
from gpu_dap.mi.commands import write_memory
from gpu_dap.targets.cpu.counter import LaunchCounter
from gpu_dap.targets.cpu.planner import Patch
from gpu_dap.targets.cpu.probes import RECORDED_LAUNCH
from gpu_dap.targets.cpu.trampolines import RECORDS
from gpu_dap.targets.host.hooks import Hooks

BUFFER_SIZE = 1 << 23
# No request is answered while lines are being sent.
_MAX_LINES = 8192


class Records:
    """For one run. An item that finds no ticket left halts, and is dealt with as any other, so none is lost."""

    def __init__(self, debuggee: Debuggee, hooks: Hooks, counter: LaunchCounter, patch: Patch, buffer: int) -> None:
        assert patch.counts_for
        self._bindings, self._notices = debuggee.bindings, debuggee.notices
        self._hooks, self._counter, self._buffer, self._flag = hooks, counter, buffer, patch.flag
        self._binding, record = patch.counts_for, patch.probes[0].record or ()
        self._types = [value.type for value in record[RECORDED_LAUNCH.stop :] if value.type]
        self._forms = patch.probes[0].forms
        self.size = 8 * len(record) if patch.keeps_records else 0
        if self.size:
            room = (BUFFER_SIZE - RECORDS) // self.size
            self.quota = min(room, _MAX_LINES) if patch.flag else room
        else:
            point = self._binding.breakpoint
            self.quota = point.hit_count.misses_after(self._binding.hits) if point.hit_count else 0

    @property
    def reset_command(self) -> str:
        return write_memory(self._buffer, struct.pack("<QQ", 0, self.quota))

    def address_of(self, ticket: int) -> int:
        return self._buffer + RECORDS + ticket * self.size

    async def deliver(self) -> None:
        count = min(self.quota, int.from_bytes(await self._hooks.read(self._buffer, 8), "little"))
        if self._flag:
            await self._hooks.write(self._flag, bytes(8))
        if not self.size or not count:
            self._binding.hits += count
            return
        import numpy as np

        data = await self._hooks.read_bulk(self.address_of(0), count * self.size)
        records = np.frombuffer(data, np.uint64).reshape(count, -1)
        # Launches that ran at once are taken apart, in the order of their first records.
        _, firsts, launch_of = np.unique(records[:, RECORDED_LAUNCH.stop - 1], return_index=True, return_inverse=True)
        order = np.argsort(firsts[launch_of], kind="stable")
        for rows in np.split(order, np.flatnonzero(np.diff(launch_of[order])) + 1):
            launch = await self._counter.launch_of(records[rows[0], RECORDED_LAUNCH].tolist())
            self._bindings.note_grid(self._binding, launch.grid)
            items = records[rows, :3][:, launch.grid.reorder((0, 1, 2))]
            values = list(records[rows, RECORDED_LAUNCH.stop :].T)
            self._notices.log_rows(
                LoggedRows(self._binding, launch, items, values, self._types, are_counted=False, forms=self._forms)
            )
