"""The addresses of the first nodes of libstdc++'s linked containers."""

from __future__ import annotations

import struct

from gpu_dap.mi.records import DebuggerError
from gpu_dap.model.memory import MemoryAddress
from gpu_dap.values.reader import Reader

_MAX_ENTRIES = 100_000
_MAX_DEPTH = 128
_PAGE, _KEPT_PAGES = 4096, 4096
# In a tree's node, after its colour and its parent.
_LEFT, _RIGHT = 16, 24


class _Pointers:
    """Nodes mostly lie close together, so a page is read for them all."""

    def __init__(self, reader: Reader) -> None:
        self._memory = reader.now.memory
        self._pages: dict[int, bytes] = {}

    async def at(self, address: int) -> int:
        offset = address % _PAGE
        if (page := self._pages.get(start := address - offset)) is None:
            if len(self._pages) == _KEPT_PAGES:
                self._pages.clear()
            page = self._pages[start] = await self._memory.read(MemoryAddress(start), _PAGE)
        if len(page) < offset + 8:
            raise DebuggerError(f"Cannot access memory at address {address:#x}")
        return int(struct.unpack_from("<Q", page, offset)[0])


def _check_count(count: int) -> None:
    if count > _MAX_ENTRIES:
        raise DebuggerError(f"Entries past the first {_MAX_ENTRIES:,} are not shown.")


async def of_list(reader: Reader, header: str, count: int) -> list[int]:
    _check_count(count)
    found, pointers = await reader.numbers(f"(unsigned long){header}._M_nxt"), _Pointers(reader)
    while found[-1] and len(found) < count:
        found.append(await pointers.at(found[-1]))
    return list(filter(None, found))


async def of_tree(reader: Reader, header: str, count: int) -> list[int]:
    """In order."""
    _check_count(count)
    (node,), pointers = await reader.numbers(f"(unsigned long){header}._M_parent"), _Pointers(reader)
    found: list[int] = []
    above: list[int] = []
    while len(found) < count and (node or above):
        if node:
            above.append(node)
            node = await pointers.at(node + _LEFT)
            if len(above) > _MAX_DEPTH:
                raise DebuggerError("The container is corrupt: its links form a loop.")
        else:
            found.append(above.pop())
            node = await pointers.at(found[-1] + _RIGHT)
    return found
