from __future__ import annotations

from dataclasses import dataclass, replace

from gpu_dap.model.lanes import Place


@dataclass(frozen=True)
class MemoryAddress:
    """An empty `space` is the process's or the device's global memory. Any other belongs to `place`."""

    offset: int
    space: str = ""
    place: Place | None = None

    def __add__(self, distance: int) -> MemoryAddress:
        return replace(self, offset=self.offset + distance)
