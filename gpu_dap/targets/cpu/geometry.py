"""The grid of a launch, read from the block of arguments that the runtime passes to a kernel. No I/O."""

from __future__ import annotations

import struct

from gpu_dap.model.grid import Grid, vec3

# The kernel's own arguments, at most 4 KiB, come first.
ARGUMENTS_SIZE = 4096 + 512
_WORDS = 33


def find_grid(block: bytes, last_fastest: bool) -> tuple[Grid, int] | None:
    """The grid and the address of the kernel's code. Their place is known by the fields agreeing."""
    for start in range(0, len(block) - 8 * _WORDS + 1, 8):
        words = struct.unpack_from(f"<{_WORDS}Q", block, start)
        dimensions, offset, size, group, counts = words[0], words[1:4], words[4:7], words[7:10], words[13:16]
        if not 1 <= dimensions <= 3 or not all(size) or not all(group) or size != words[18:21]:
            continue
        hardware = Grid(vec3(size), vec3(group), vec3(offset), dimensions, last_fastest)
        if hardware.groups == counts:
            flip = hardware.reorder
            grid = Grid(
                flip(hardware.size),
                flip(hardware.group_size),
                flip(hardware.offset),
                dimensions,
                last_fastest,
            )
            return grid, words[31]
    return None
