"""A rebuilt module's table on one GPU."""

from __future__ import annotations

import struct
from collections.abc import AsyncIterator, Mapping
from typing import TYPE_CHECKING

from gpu_dap.mi.records import DebuggerError
from gpu_dap.targets.cuda.memory import GlobalMemory
from gpu_dap.targets.cuda.probes import table
from gpu_dap.targets.cuda.probes.code import LoadedCode
from gpu_dap.targets.cuda.probes.interpreter import INSTRUCTION, STACK_DEPTH
from gpu_dap.targets.cuda.probes.rebuilding import Rebuilt
from gpu_dap.targets.cuda.probes.table import CELL, WORD

if TYPE_CHECKING:
    from gpu_dap.targets.cuda.probes.records import Batch, Ring

# So that the adapter's memory doesn't grow with the ring.
_CELLS_AT_ONCE = 1 << 16


class Instance:
    def __init__(self, memory: GlobalMemory, rebuilt: Rebuilt, address: int) -> None:
        """`address` is that of its table."""
        self._memory, self.rebuilt, self._address = memory, rebuilt, address
        self._table = rebuilt.table
        # Known once some address has been found to be in it.
        self.code: LoadedCode | None = None
        self._epoch = 0
        self._switches: dict[int, int] = {}
        # What has been written among the programs, and where. A halted lane may be in the midst of an old one.
        self._stored: dict[bytes, int] = {}
        self._free = self._table.programs
        self._ranges = 0
        self._ring: Ring | None = None
        # As they were at the latest halt, or have been written since.
        self._words = [0] * (table.EPOCH // WORD)

    @property
    def is_armed(self) -> bool:
        return any(self._switches.values())

    @property
    def armed_guards(self) -> int:
        return sum(map(bool, self._switches.values()))

    async def refresh(self) -> bool:
        """False if the module has been unloaded, even if another is there now."""
        try:
            data = await self._memory.read(self._address, table.EPOCH + WORD)
        except DebuggerError:
            return False
        if int.from_bytes(data[table.EPOCH :], "little") != self._epoch:
            return False
        self._words = list(struct.unpack_from(f"<{len(self._words)}Q", data))
        return True

    def word(self, offset: int) -> int:
        return self._words[offset // WORD]

    async def set_word(self, offset: int, value: int) -> None:
        if self.word(offset) != value:
            self._words[offset // WORD] = value
            await self._write(offset, value)

    async def _write(self, offset: int, value: int, size: int = WORD) -> None:
        await self.write(offset, value.to_bytes(size, "little"))

    async def read(self, offset: int, count: int) -> bytes:
        return await self._memory.read(self._address + offset, count)

    async def write(self, offset: int, data: bytes) -> None:
        await self._memory.write(self._address + offset, data)

    async def release(self) -> None:
        """Let the warps go whose records have been read."""
        self._epoch += 1
        await self._write(table.EPOCH, self._epoch)

    async def _store(self, data: bytes) -> int:
        if data not in self._stored:
            if self._free + len(data) > self._table.ring:
                self._free = self._table.programs
            end = self._free + len(data)
            self._stored = {old: at for old, at in self._stored.items() if at + len(old) <= self._free or at >= end}
            await self._memory.write(self._address + self._free, data)
            self._stored[data], self._free = self._free, end + -end % INSTRUCTION
        return self._stored[data]

    async def arm(self, programs: Mapping[int, bytes], ranges: bytes) -> None:
        """`programs` are by their switches. All other guards are disarmed."""
        if programs and (at := await self._store(ranges)) != self._ranges:
            self._ranges = at
            await self._write(table.RANGES, at)
        for switch in sorted(self._switches.keys() | programs.keys()):
            at = await self._store(programs[switch]) if switch in programs else 0
            if at != self._switches.get(switch, 0):
                self._switches[switch] = at
                await self._write(table.SWITCHES + switch * table.SWITCH, at, table.SWITCH)

    async def launch_word(self, grid_id: int) -> int:
        """0 if it isn't one of this module's."""
        slot = self._address + self._table.slots + grid_id % table.SLOTS * table.SLOT
        data = await self._memory.read(slot, 2 * WORD)
        return int.from_bytes(data[WORD:], "little") if int.from_bytes(data[:WORD], "little") == grid_id else 0

    async def records(self, sizes: Mapping[int, int]) -> AsyncIterator[Batch]:
        """Those that are new. `sizes` has how many values each program records."""
        if not (head := self.word(table.HEAD)):
            return
        from gpu_dap.targets.cuda.probes.records import Ring

        ring = self._ring = self._ring or Ring()
        tail = ring.tail
        end = min(head, tail + self._table.capacity)
        for start in range(tail, end, _CELLS_AT_ONCE):
            count = min(_CELLS_AT_ONCE, end - start)
            data = await self._cells(start, min(end, start + count + table.cells(STACK_DEPTH)))
            for batch in ring.take(start, count, data, sizes):
                yield batch
        if ring.tail != tail:
            await self._write(table.TAIL, ring.tail)

    async def hand_back(self, tag: int) -> None:
        """While `records` are being read: the lane of this one is to stay, and to be heard of again."""
        assert self._ring
        self._ring.reopen(cell := tag ^ table.TAG)
        await self._write(self._table.ring + cell % self._table.capacity * CELL, tag | table.HELD)

    async def _cells(self, start: int, stop: int) -> bytes:
        capacity, ring = self._table.capacity, self._address + self._table.ring
        first = min(stop - start, capacity - start % capacity)
        data = await self._memory.read(ring + start % capacity * CELL, first * CELL)
        return data + await self._memory.read(ring, (stop - start - first) * CELL)
