"""Thread-block clusters, whose blocks reach each other's shared memory. No I/O."""

from __future__ import annotations

import math
from typing import NamedTuple

from gpu_dap.model.grid import Vec3, unflatten, vec3

# A shared address has the rank of its block here, also as the low half of a generic one.
_RANK_AT = 24
RANK_BITS = 0xFF << _RANK_AT
# No cluster is so large. We set it in an address that cuda-gdb would take for one of the lane's own block.
ELSEWHERE = 0x80 << _RANK_AT
_X, _Y, _Z = (f"(long)::blockIdx.{axis} % ::clusterDim.{axis}" for axis in "xyz")
# For the debugger: those bits of the addresses in a lane's own block.
OWN_PART = f"({_X} + ::clusterDim.x * ({_Y} + ::clusterDim.y * ({_Z})) << {_RANK_AT})"


class Cluster(NamedTuple):
    # By their ranks.
    blocks: list[Vec3]

    @classmethod
    def around(cls, block: Vec3, shape: Vec3) -> Cluster:
        corner = [at - at % size for at, size in zip(block, shape, strict=True)]
        steps = (unflatten(rank, shape) for rank in range(math.prod(shape)))
        return cls([vec3(at + by for at, by in zip(corner, step, strict=True)) for step in steps])

    def owner(self, address: int) -> Vec3 | None:
        """The block whose shared memory it names."""
        rank = (address & RANK_BITS & ~ELSEWHERE) >> _RANK_AT
        return self.blocks[rank] if rank < len(self.blocks) else None
