"""A fat binary: one module's code for several architectures, as cubins and as PTX."""

from __future__ import annotations

import struct
from collections.abc import Sequence
from typing import NamedTuple

MAGIC = struct.pack("<I", 0xBA55ED50)
# What nvcc hands to the runtime. Its second word is the fat binary's address.
WRAPPER_MAGIC = struct.pack("<I", 0x466243B1)
HEADER, ENTRY = struct.Struct("<4xxxHQ"), struct.Struct("<HxxIQI8xI8xQ8xQ")

_PTX, _CUBIN = 1, 2
_DEBUG, _LZ4, _ZSTD, _THIS_ARCHITECTURE_ONLY, _THIS_FAMILY_ONLY = 0x2, 0x2000, 0x8000, 0x100000, 0x200000


class Entry(NamedTuple):
    address: int
    kind: int
    header_size: int
    size: int
    packed_size: int
    architecture: int
    flags: int
    unpacked_size: int

    @property
    def contents(self) -> range:
        return range(self.address + self.header_size, self.address + self.header_size + self.size)

    @property
    def is_debug(self) -> bool:
        return bool(self.flags & _DEBUG)

    def runs_on(self, device: int) -> bool:
        if self.flags & _THIS_ARCHITECTURE_ONLY:
            return self.architecture == device
        is_portable = self.kind == _PTX and not self.flags & _THIS_FAMILY_ONLY
        is_related = is_portable or self.architecture // 10 == device // 10
        return self.kind in (_PTX, _CUBIN) and is_related and self.architecture <= device

    def unpacked(self, contents: bytes) -> bytes:
        import cramjam

        if self.flags & _ZSTD:
            return bytes(cramjam.zstd.decompress(contents[: self.packed_size]))
        if self.flags & _LZ4:
            return bytes(cramjam.lz4.decompress_block(contents[: self.packed_size], self.unpacked_size))
        return contents


def chosen(entries: Sequence[Entry], device: int) -> Entry | None:
    """The one that the driver would load. None if there is none, or several that it would link."""
    able = {each: (each.kind, each.architecture, each.flags) for each in entries if each.runs_on(device)}
    best = [each for each, rank in able.items() if rank == max(able.values())]
    return best[0] if len(best) == 1 else None
