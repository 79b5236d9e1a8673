"""Device memory. `-data-read-memory-bytes` and host pointers give zeros for it, so casts are used."""

from __future__ import annotations

import re
from typing import TYPE_CHECKING

from gpu_dap.mi.commands import console, evaluate
from gpu_dap.mi.records import Record
from gpu_dap.model.lanes import Place
from gpu_dap.model.memory import MemoryAddress

if TYPE_CHECKING:
    from gpu_dap.targets.cuda.target import CudaTarget

SPACE = re.compile(
    r" ?@(register|local|shared|generic|parameter|global|constant|managed_global|managed|code|uniform_register)\b ?"
)
_CHUNK = 1 << 19


def _pointer(space: str, kind: str, offset: int) -> str:
    return f"(@{space or 'global'} {kind}*){offset:#x}"


class DeviceMemory:
    def __init__(self, target: CudaTarget) -> None:
        self._target = target

    async def _run(self, place: Place | None, commands: list[str]) -> list[Record]:
        if not place:
            return await self._target.mi.pipeline(commands)
        return await self._target.at(place, commands)

    async def can_read(self, place: Place | None, space: str, offset: int, size: int = 1) -> bool:
        ends = [offset, offset + size - 1]
        results = await self._run(place, [evaluate(f"*{_pointer(space, 'char', at)}") for at in ends])
        if space == "generic" and "syntax error" in results[0].fields.get("msg", ""):
            # cuda-gdb 13.0 can't name the generic space, but a plain pointer in a lane reads it.
            results = await self._run(place, [evaluate(f"*(char*){at:#x}") for at in ends])
        return all(result.ok for result in results)

    async def holds(self, address: MemoryAddress) -> bool:
        return bool(address.space) or await self.can_read(None, "global", address.offset)

    async def read(self, address: MemoryAddress, count: int) -> bytes:
        """As many of the bytes as can be read, from the first."""
        data = b""
        size = min(count, _CHUNK)
        dump = self._target.scratch / "dump"
        while len(data) < count and size:
            size = min(size, count - len(data))
            value = f"*{_pointer(address.space, 'char', address.offset + len(data))}@{size}"
            if address.place:
                await self._target.select(address.place)
            if (await self._target.mi.pipeline([console(f"dump binary value {dump} {value}")]))[0].ok:
                data += dump.read_bytes()
            else:
                size //= 2
        dump.unlink(missing_ok=True)
        return data

    async def write(self, address: MemoryAddress, data: bytes) -> None:
        stores = [
            f"*{_pointer(address.space, 'char', address.offset + index)}={byte}" for index, byte in enumerate(data)
        ]
        if address.place:
            await self._target.select(address.place)
        for result in await self._target.mi.pipeline([evaluate(store) for store in stores]):
            result.check()
