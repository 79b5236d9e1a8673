"""The host's memory."""

from __future__ import annotations

from typing import Literal

from gpu_dap.control.debuggee import Debuggee
from gpu_dap.mi import parsing
from gpu_dap.mi.commands import console, write_memory
from gpu_dap.mi.debugger import Debugger
from gpu_dap.mi.records import DebuggerError, Record
from gpu_dap.model.lanes import Place
from gpu_dap.model.memory import MemoryAddress

# From this many bytes on, a file is the faster way to the debugger.
_BULK = 1 << 14


def bytes_read(result: Record, offset: int) -> bytes:
    """From the answer to `-data-read-memory-bytes`: as many as could be read, from the first."""
    blocks = result["memory"] if result.ok else []
    return bytes.fromhex(blocks[0]["contents"]) if blocks and parsing.address(blocks[0]["begin"]) == offset else b""


async def dump(mi: Debugger, kind: Literal["memory", "value"], what: str) -> bytes:
    """The bytes of an address range or of an expression, at the selected place. A file is far faster than MI."""
    file = mi.machine.scratch / "dump"
    await mi.send(console(f"dump binary {kind} {file} {what}"))
    return await mi.machine.read(file)


class HostMemory:
    is_shared_with_host = False

    def __init__(self, debuggee: Debuggee) -> None:
        self._mi, self._inferior = debuggee.mi, debuggee.inferior

    async def read(self, address: MemoryAddress, count: int) -> bytes:
        (result,) = await self._mi.pipeline([f"-data-read-memory-bytes {address.offset:#x} {count}"])
        return bytes_read(result, address.offset)

    async def read_bulk(self, address: MemoryAddress, count: int) -> bytes:
        if not self._inferior.is_local or address.space:
            data = await self.read(address, count)
        else:
            data = await dump(self._mi, "memory", f"{address.offset:#x} {address.offset + count:#x}")
        if len(data) < count:
            raise DebuggerError(f"Cannot access memory at address {address.offset + len(data):#x}")
        return data

    async def write(self, address: MemoryAddress, data: bytes) -> None:
        if len(data) < _BULK:
            await self._mi.send(write_memory(address.offset, data))
            return
        file = self._mi.machine.scratch / "restore"
        await self._mi.machine.write(file, data)
        await self._mi.send(console(f"restore {file} binary {address.offset:#x}"))

    def address_of(self, place: Place, pointer: str, pointer_type: str, expression: str) -> MemoryAddress:
        return MemoryAddress(parsing.address(pointer))

    async def reachable(self, place: Place, pointer: str, pointer_type: str = "") -> str:
        return pointer

    async def place_for_code(self, focus: Place, address: int) -> Place:
        return focus
