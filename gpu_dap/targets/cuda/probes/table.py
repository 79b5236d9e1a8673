"""The layout of a module's table, which the kernels and the adapter share. No I/O."""

from __future__ import annotations

from dataclasses import dataclass

PREFIX = "__gpu_dap_table_"
WORD = 8

# The kernels write these: the next cell of the ring, and an address that a probe wants to read.
HEAD, WANTED = 0, 8
# A word for each hit count, and for each warp that is to pass a probe once.
COUNTERS, COUNTER_COUNT = 16, 62
# The adapter writes these. A warp that has trapped waits for another epoch. The ring is free up to its tail.
EPOCH, TAIL, RANGES = 512, 520, 528
# For each guard, where its program is; 0 while it isn't armed. All stores share the first.
SWITCHES, SWITCH = 640, 4
STORES = 0

# A slot for each grid id, modulo their number: the id, the launch's word, and counts of its blocks.
SLOTS, SLOT = 4096, 32
# A launch's word has its kernel's index above these bits, and in them its number plus 1.
NUMBER_BITS = 40
PROGRAM_BYTES = 1 << 19

# A record is a tag, its program and grid id, the launch's word, the block, the grid's size, the block's size and the
# lane's rank, and then values. It fills whole cells, and is complete once it has its tag.
CELL, HEADER_WORDS = 64, 6
TAG = 0x6470752D64617000
# The adapter sets this bit of a tag to have the lane wait on.
HELD = 1 << 63
# cuda-gdb fails to read up to the very end of a large variable, and to save a core unless that fills whole pages.
_MARGIN, _PAGE = 1 << 20, 2 << 20


def cells(values: int) -> int:
    return -(-(HEADER_WORDS + values) * WORD // CELL)


@dataclass(frozen=True)
class Table:
    name: str
    switches: int
    kernels: int
    # Of the ring, in cells. A power of two.
    capacity: int
    # The bytes that the checks need.
    extra: int = 0

    @property
    def launch_counts(self) -> int:
        return _aligned(SWITCHES + self.switches * SWITCH)

    @property
    def slots(self) -> int:
        return _aligned(self.launch_counts + self.kernels * WORD)

    @property
    def programs(self) -> int:
        return self.slots + SLOTS * SLOT

    @property
    def ring(self) -> int:
        return self.programs + PROGRAM_BYTES

    @property
    def extra_at(self) -> int:
        return self.ring + self.capacity * CELL

    @property
    def size(self) -> int:
        return _aligned(self.extra_at + self.extra + _MARGIN, _PAGE)


def _aligned(offset: int, unit: int = 128) -> int:
    """To a cache line, by default."""
    return -(-offset // unit) * unit
