"""An AMD GPU's address spaces."""

from __future__ import annotations

import re
from dataclasses import replace

from gpu_dap.mi import parsing
from gpu_dap.mi.commands import evaluate
from gpu_dap.model.lanes import Place
from gpu_dap.model.memory import MemoryAddress
from gpu_dap.targets.simd.snapshot import SimdMemory
from gpu_dap.targets.simd.waves import on_device

_SPACE = re.compile(r"0x[0-9a-f]+ <in ([a-z_]+)>")
# The generic addresses of a group's memory and of a lane's lie beyond all of a process's.
_APERTURES = 1 << 47


def _is_untyped_generic(value: str) -> bool:
    """Most compilers don't say that a pointer is generic, and ROCgdb then takes it for a global one."""
    return value.startswith("0x") and not _SPACE.match(value) and parsing.address(value) >= _APERTURES


def as_generic(pointer: str, value: str) -> str | None:
    """An expression for a pointer that has this value, if it needs one."""
    return f"((typeof({pointer}))generic#{parsing.address(value):#x})" if _is_untyped_generic(value) else None


class RocmMemory(SimdMemory):
    def address_of(self, place: Place, pointer: str, pointer_type: str, expression: str) -> MemoryAddress:
        offset, named = parsing.address(pointer), _SPACE.search(pointer)
        space = named[1] if named else "generic" if _is_untyped_generic(pointer) else "global"
        if space == "global" or not on_device(place.thread):
            return MemoryAddress(offset)
        return MemoryAddress(offset, space, replace(place, level=0))

    async def reachable(self, place: Place, pointer: str, pointer_type: str = "") -> str:
        if not on_device(place.thread):
            return pointer
        (result,) = await self._places.at(place, [evaluate(pointer)])
        return as_generic(pointer, result.fields.get("value", "")) or pointer

    async def resolved(self, address: MemoryAddress) -> MemoryAddress:
        """A generic address is global, unless it lies in the window of a group's or a lane's memory."""
        if address.space == "generic" and await super().read(MemoryAddress(address.offset), 1):
            return MemoryAddress(address.offset)
        return address

    async def read(self, address: MemoryAddress, count: int) -> bytes:
        address = await self.resolved(address)
        if not address.place:
            return await super().read(address, count)
        return await self._read_at(address.place, _spelled(address), address, count)

    async def read_bulk(self, address: MemoryAddress, count: int) -> bytes:
        return await super().read_bulk(await self.resolved(address), count)

    async def write(self, address: MemoryAddress, data: bytes) -> None:
        address = await self.resolved(address)
        if address.place:
            await self._places.act(address.place, f"-data-write-memory-bytes {_spelled(address)} {data.hex()}")
        else:
            await super().write(address, data)


def _spelled(address: MemoryAddress) -> str:
    return f"{address.space}#{address.offset:#x}"
