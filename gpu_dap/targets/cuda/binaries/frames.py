"""Mends the call frame information of a module that was built with `-rdc`.

There ptxas 13.0 points a function's entry some bytes past the common entry before it. cuda-gdb then drops the rest of
the section in silence, and shows other memory for the variables on those functions' stacks.
"""

from __future__ import annotations

import struct

from gpu_dap.targets.cuda.binaries.cubin import Cubin

FRAMES = ".debug_frame"
# A mark of the 64-bit format, the length from there on, and the offset of the common entry.
_HEADER = struct.Struct("<IQq")
_WIDE, _LENGTH_END, _COMMON = 0xFFFFFFFF, 12, -1


def with_true_frames(cubin: Cubin) -> Cubin:
    """The same object if nothing is wrong."""
    data, at, commons = bytearray(cubin.section(FRAMES)), 0, list[int]()
    while at + _HEADER.size <= len(data):
        mark, length, common = _HEADER.unpack_from(data, at)
        if mark != _WIDE:
            break
        if common == _COMMON:
            commons.append(at)
        elif commons and common != commons[-1] and common not in commons:
            _HEADER.pack_into(data, at, mark, length, commons[-1])
        at += _LENGTH_END + length
    return cubin if data == cubin.section(FRAMES) else Cubin(cubin.with_sections({FRAMES: bytes(data)}))
