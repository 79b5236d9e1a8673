"""What the checking routines keep, and share with the adapter. No I/O."""

from __future__ import annotations

import enum
import struct
from dataclasses import dataclass
from typing import NamedTuple


class Kind(enum.IntEnum):
    """Of a report."""

    # An address in no allocation that is known. Only the adapter can tell whether it is bad.
    STRAY = 1
    OVERRUN = enum.auto()
    RACE = enum.auto()
    UNWRITTEN = enum.auto()
    NAN = enum.auto()
    RETURNED = enum.auto()
    SPLIT = enum.auto()
    UNMASKED = enum.auto()


CHECKS = dict(zip(Kind, ["memory", "memory", "race", "init", "nan", *["barrier"] * 3], strict=True))
# A line's word has such a bit for each check that has stopped there.
FOLDED = {name: 1 << bit for bit, name in enumerate(dict.fromkeys(CHECKS.values()))}

# A lane's own state, in its kernel's frame. It has passed `EPOCH` barriers, and `CLOCK` is its warp's logical time.
# `CALLER` is the user's line that has called into the toolkit, and `STAMP` tells the launch from the module's others.
EPOCH, CLOCK, CALLER, STAMP, BLOCK, THREAD = range(0, 24, 4)
KIND, LINE, WORDS, STATE_SIZE = 24, 28, 32, 64


class Report(NamedTuple):
    """The end of a lane's state. Its kind is 0 unless the lane waits to be heard."""

    kind: int
    line: int
    words: tuple[int, ...]

    @classmethod
    def unpacked(cls, data: bytes) -> Report:
        kind, line, *words = struct.unpack("<2I4Q", data)
        return cls(kind, line, tuple(words))


# How a lane is remembered: its rank in the block, whether its access was atomic, and its line.
RANK_BITS, IS_ATOMIC, LINE_SHIFT = 10, 1 << 10, 11
# A launch's row has its grid id above the address of the state, and then its stamp once for each kind of memory
# that it orders by other means than barriers.
ROWS, ROW, ADDRESS_BITS, ORDERS_GLOBAL, ORDERS_SHARED = 1 << 16, 16, 24, 8, 12
RECENT, ALLOWED, BLOCKS, PAIR = 1 << 12, 1 << 10, 1 << 16, 16
# A cell remembers one place: its key and lock, the launch and the value written, the last write, and two reads.
CELL = 64


@dataclass(frozen=True)
class Layout:
    """Offsets in the module's table."""

    start: int
    lines: int
    # For each of global and shared memory. A power of two, or 0.
    cells: int

    @property
    def rows(self) -> int:
        return self.start

    @property
    def recent(self) -> int:
        """The allocations that accesses have last been found in."""
        return self.rows + ROWS * ROW

    @property
    def allowed(self) -> int:
        """The starts and sizes of other memory that the adapter has found sound, up to an empty pair."""
        return self.recent + RECENT * PAIR

    @property
    def blocks(self) -> int:
        """For each, a lane that isn't coming to a barrier."""
        return self.allowed + (ALLOWED + 8) * PAIR

    @property
    def shadow(self) -> int:
        return self.blocks + BLOCKS * PAIR

    @property
    def folds(self) -> int:
        return self.shadow + 2 * self.cells * CELL

    @property
    def size(self) -> int:
        return self.folds + 4 * (self.lines + 1) - self.start
