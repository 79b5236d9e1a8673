"""The grid of a launch, read from the block of arguments that the runtime passes to a kernel. No I/O."""

from __future__ import annotations

import struct
from collections.abc import Sequence
from typing import NamedTuple

from gpu_dap.model.grid import Grid, vec3

# The kernel's own arguments, at most 4 KiB, come first.
ARGUMENTS_SIZE = 4096 + 512
# Then come the runtime's, in words of 8 bytes. The first ones are the grid, in the hardware's order.
DIMENSIONS, OFFSET, SIZE, GROUP_SIZE, GRID_WORDS = 0, 1, 4, 7, 10
# The runtime sets this word for each launch, and needs it only to choose a size for the groups.
SPARE = 30
ENTRY = 31
_WORDS = 33


class RuntimeArguments(NamedTuple):
    # Where they start in the block.
    start: int
    words: tuple[int, ...]

    @property
    def entry(self) -> int:
        """The address of the kernel's code."""
        return self.words[ENTRY]


def grid_in(words: Sequence[int], last_fastest: bool) -> Grid:
    vectors = [vec3(words[first : first + 3]) for first in (SIZE, GROUP_SIZE, OFFSET)]
    hardware = Grid(vectors[0], vectors[1], vectors[2], words[DIMENSIONS], last_fastest)
    size, group_size, offset = map(hardware.reorder, vectors)
    return Grid(size, group_size, offset, words[DIMENSIONS], last_fastest)


def find_arguments(block: bytes) -> RuntimeArguments | None:
    """Their place is known by the fields agreeing."""
    for start in range(0, len(block) - 8 * _WORDS + 1, 8):
        words = struct.unpack_from(f"<{_WORDS}Q", block, start)
        if not 1 <= words[DIMENSIONS] <= 3 or not all(words[SIZE:GRID_WORDS]):
            continue
        grid = grid_in(words, last_fastest=False)
        if (grid.groups, grid.size) == (words[13:16], words[18:21]):
            return RuntimeArguments(start, words)
    return None
