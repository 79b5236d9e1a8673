"""Device memory. `-data-read-memory-bytes` and host pointers give zeros for it, so casts are used."""

from __future__ import annotations

import itertools
import re
from collections.abc import Sequence

from elftools.elf.elffile import ELFFile

from gpu_dap.control.debuggee import Debuggee
from gpu_dap.control.snapshot import Stacks
from gpu_dap.expressions.parser import operand
from gpu_dap.mi import parsing
from gpu_dap.mi.commands import console, evaluate
from gpu_dap.mi.debugger import Debugger
from gpu_dap.mi.records import DebuggerError, Record
from gpu_dap.model.lanes import Lane, Place
from gpu_dap.model.memory import MemoryAddress
from gpu_dap.targets.cuda.binaries.cubin import TEXT
from gpu_dap.targets.cuda.clusters import ELSEWHERE, RANK_BITS, Cluster
from gpu_dap.targets.cuda.copies import symbol_at
from gpu_dap.targets.cuda.device import Device
from gpu_dap.targets.cuda.places import CudaPlaces
from gpu_dap.targets.cuda.spaces import has_pointer_cast, pointee_space, without_spaces
from gpu_dap.targets.host.memory import HostMemory, dump

_GENERIC_NUMBERS = re.compile(r"[\w ]*@generic [\w ]*\b(?:char|short|int|long|float|double) \*[^*]*")
_SAVED_MEMORY = re.compile(r"\.cudbg\.(?:global|managed)")
_MAPPING = re.compile(r"^\s*(0x\w+)\s+(0x\w+)", re.MULTILINE)
_HOST_MAPPING = re.compile(_MAPPING.pattern + r"\s+\w+\s+\w+\s+r\S{3}(?!.*nvidia-uvm)", re.MULTILINE)
WINDOW = 1 << 24
# The GPU maps allocations in large pages. No mapping is finer than a small one.
LARGE_PAGE, _SMALL_PAGE = 2 << 20, 4 << 10
# In each direction, for one address.
_MAX_PAGES = 2048
_CHUNK, _UNITS_AT_ONCE = 1 << 19, 512
_UNITS = (("unsigned long", 8), ("unsigned int", 4), ("unsigned char", 1))


def _pointer(space: str, kind: str, offset: int) -> str:
    return f"(@{space or 'global'} {kind}*){offset:#x}"


async def _read(mi: Debugger, address: MemoryAddress, count: int) -> bytes:
    """At the place that is selected."""
    return await dump(mi, "value", f"*{_pointer(address.space, 'char', address.offset)}@{count}")


async def _write(mi: Debugger, address: MemoryAddress, data: bytes) -> None:
    kind, size = next(pair for pair in _UNITS if (address.offset | len(data)) % pair[1] == 0)
    units, stores = [hex(int.from_bytes(data[at : at + size], "little")) for at in range(0, len(data), size)], []
    # As arrays, since a probe's program may have thousands of words.
    for first in range(0, len(units), _UNITS_AT_ONCE):
        own, space = units[first : first + _UNITS_AT_ONCE], address.space or "global"
        stores.append(f"*(@{space} {kind}(*)[{len(own)}]){address.offset + first * size:#x}={{{','.join(own)}}}")
    for result in await mi.pipeline([evaluate(store) for store in stores]):
        result.check()


class GlobalMemory:
    """At any halt, for addresses that are known to be the device's."""

    def __init__(self, mi: Debugger) -> None:
        self._mi = mi

    async def read(self, address: int, count: int) -> bytes:
        pieces = ((MemoryAddress(address + at), min(_CHUNK, count - at)) for at in range(0, count, _CHUNK))
        return b"".join([await _read(self._mi, *piece) for piece in pieces])

    async def write(self, address: int, data: bytes) -> None:
        await _write(self._mi, MemoryAddress(address), data)


class CudaMemory(HostMemory):
    def __init__(self, debuggee: Debuggee, places: CudaPlaces, stacks: Stacks, device: Device) -> None:
        super().__init__(debuggee)
        self._places, self._stacks, self._device = places, stacks, device
        self._core = debuggee.program.core
        self._listing: str | None = None
        self._host_ranges: list[range] | None = None

    def address_of(self, place: Place, pointer: str, pointer_type: str, expression: str) -> MemoryAddress:
        offset = parsing.address(pointer)
        if not place.lane:
            return MemoryAddress(offset)
        # What has lost its memory in a cast may still be the lane's own.
        space = pointee_space(pointer_type, expression) or "generic" * has_pointer_cast(expression)
        if space in ("", "global", "managed_global", "managed"):
            return MemoryAddress(offset)
        # From 13.1 on, cuda-gdb tags such an address in its top bits.
        return MemoryAddress(offset if space == "generic" else offset & 0xFFFFFFFF, space, place)

    async def place_for_code(self, focus: Place, address: int) -> Place:
        section = (await symbol_at(self._mi, address)).section
        if not section.startswith(TEXT):
            hosts = await self._device.host_threads() if focus.lane and section else []
            return Place(hosts[0]) if hosts else focus
        warps = [] if focus.lane else await self._device.warps()
        return Place(warps[0].first_active) if warps else focus

    async def _run(self, place: Place | None, commands: list[str]) -> list[Record]:
        if not place:
            return await self._mi.pipeline(commands)
        return await self._places.at(place, commands)

    async def can_read(self, place: Place | None, space: str, offset: int, size: int = 1) -> bool:
        if space == "generic" or (space == "shared" and offset >= WINDOW):
            address = MemoryAddress(offset, space, place)
            return await self.resolved(address, size) != address
        commands = [evaluate(f"*{_pointer(space, 'char', at)}") for at in (offset, offset + size - 1)]
        return all(result.ok for result in await self._run(place, commands))

    async def _is_mapped(self, place: Place, offset: int) -> bool:
        """Whether a generic read works. Live, it gives zeros wherever the host has reserved the address."""
        result = (await self._places.at(place, [evaluate(f"*{_pointer('generic', 'char', offset)}")]))[0]
        if result.ok or "syntax error" not in result.message:
            return result.ok
        # A program that has a `generic` of its own, as Thrust does, hides the word. So copy a pointer's type.
        for frame in await self._stacks.stack(place.thread):
            there = Place(place.thread, frame.level)
            for variable in (await self._places.at(there, ["-stack-list-variables --simple-values"]))[0]["variables"]:
                if _GENERIC_NUMBERS.fullmatch(variable.get("type", "")):
                    return (await self._places.at(there, [evaluate(f"*(typeof({variable['name']})){offset:#x}")]))[0].ok
        return offset >= WINDOW

    async def holds(self, address: MemoryAddress) -> bool:
        """A cast to global memory also reads the host's, so the process's map has to tell them apart."""
        if address.space:
            return True
        return not await self._is_hosts(address.offset) and await self.can_read(None, "global", address.offset)

    async def _mappings(self) -> str:
        if self._listing is None:
            # With the focus on a lane, cuda-gdb has no map.
            hosts = (await self._device.host_threads())[:1]
            results = [await self._places.at(Place(host), [console("info proc mappings")]) for host in hosts]
            self._listing = results[0][0].console if results else ""
        return self._listing

    async def _is_hosts(self, offset: int) -> bool:
        if self._host_ranges is None:
            pairs = _HOST_MAPPING.findall(await self._mappings())
            self._host_ranges = [range(int(low, 16), int(high, 16)) for low, high in pairs]
        return any(offset in span for span in self._host_ranges)

    async def windows(self) -> set[int]:
        """The high halves that a good address may have. The process's map has the device's memory too, as reserved."""
        if self._core:
            with open(self._core, "rb") as file:
                saved = [each for each in ELFFile(file).iter_sections() if _SAVED_MEMORY.match(each.name)]
            spans = [(each["sh_addr"], each["sh_addr"] + each["sh_size"]) for each in saved]
        else:
            spans = [(int(low, 16), int(high, 16)) for low, high in _MAPPING.findall(await self._mappings())]
        return {window for low, high in spans for window in range(low >> 32, (high >> 32) + 1)}

    async def readable_around(self, address: int) -> range:
        """Of the host's memory or the device's. Empty if the address itself can't be read."""
        if await self._is_hosts(address):
            return next(span for span in self._host_ranges or () if address in span)
        return await self.pages_around(address) if await self.can_read(None, "global", address) else range(0)

    async def pages_around(self, address: int) -> range:
        """The device's memory that has no gap from a good address."""
        is_large = await self._whole_pages([address - address % LARGE_PAGE], LARGE_PAGE)
        size = LARGE_PAGE if is_large else _SMALL_PAGE
        page = address - address % size
        below, above = await self._pages_from(page - size, -size), await self._pages_from(page + size, size)
        return range(page - below * size, page + (above + 1) * size)

    async def _pages_from(self, first: int, step: int) -> int:
        """How many in a row can be read."""
        count, batch = 0, 4
        while count < _MAX_PAGES:
            pages = [first + index * step for index in range(count, count + batch)]
            count += (good := await self._whole_pages(pages, abs(step)))
            if good < batch:
                break
            batch = min(2 * batch, 32)
        return count

    async def _whole_pages(self, starts: Sequence[int], size: int) -> int:
        """How many of them, from the first, the device can read from end to end."""
        ends = [at for start in starts for at in (start, start + size - 1)]
        results = await self._mi.pipeline([evaluate(f"*{_pointer('global', 'char', at)}") for at in ends])
        good = [result.ok and not await self._is_hosts(at) for at, result in zip(ends, results, strict=True)]
        return sum(itertools.takewhile(bool, good)) // 2

    async def resolved(self, address: MemoryAddress, size: int = 1) -> MemoryAddress:
        """A generic address is global, or in its lane's local memory or a block's shared memory. A bad one stays."""
        place, is_generic = address.place, address.space == "generic"
        if not place or not (is_generic or (address.space == "shared" and address.offset >= WINDOW)):
            return address
        if is_generic and await self.can_read(place, "global", address.offset, size):
            return MemoryAddress(address.offset)
        # Each window is 16 MiB, and aligned. Shared memory starts at its bottom; the stack, at its top.
        offset = address.offset % WINDOW
        space = "shared" if offset < WINDOW // 2 else "local"
        if space == "shared" and place.lane and (cluster := await self._places.cluster_of(place.lane)):
            return await self._in_cluster(address, place.lane, cluster, size) or address
        if (
            is_generic
            and await self.can_read(place, space, offset, size)
            and await self._is_mapped(place, address.offset)
        ):
            return MemoryAddress(offset, space, place)
        return address

    async def _in_cluster(
        self, address: MemoryAddress, lane: Lane, cluster: Cluster, size: int
    ) -> MemoryAddress | None:
        """cuda-gdb reads a block's shared memory only through a lane of that block."""
        block, offset = cluster.owner(address.offset), address.offset % WINDOW
        if not block or not (warps := await self._device.warps_of([(lane.launch, block)])):
            return None
        owner = Place(lane if block == lane.group else warps[0].first_active)
        spellings = address.offset & ~RANK_BITS, address.offset & ~ELSEWHERE
        is_shared = address.space == "shared" or any([await self._is_mapped(owner, each) for each in spellings])
        is_there = is_shared and await self.can_read(owner, "shared", offset, size)
        return MemoryAddress(offset, "shared", owner) if is_there else None

    async def _is_mistaken(self, place: Place, pointer: str) -> bool:
        """In a core, cuda-gdb takes the shared memory of a cluster's first block for that of the lane's own."""
        lane = place.lane
        if not self._core or not lane or not (cluster := await self._places.cluster_of(lane)):
            return False
        text = (await self._places.at(place, [evaluate(pointer)]))[0].fields.get("value", "")
        offset = 0 if text.startswith("{") else parsing.address(text.partition('"')[0])
        if cluster.blocks[0] == lane.group or not offset >> 32 or offset & RANK_BITS:
            return False
        return (await self.resolved(MemoryAddress(offset, "generic", place))).space == "shared"

    async def reachable(self, place: Place, pointer: str, pointer_type: str = "") -> str:
        if await self._is_mistaken(place, pointer):
            return f"((typeof({pointer}))((long){operand(pointer)}|{ELSEWHERE:#x}))"
        if place.lane:
            # Numba's pointers name no address space, so cuda-gdb would read the host's.
            bare = re.fullmatch(r"(\w+) \*[^*]*", pointer_type)
            return f"((@generic {bare[1]}*)(long){operand(pointer)})" if bare else pointer
        value, kind = await self._places.at(place, [evaluate(pointer), console(f"whatis *{operand(pointer)}")])
        text = value.fields.get("value", "")
        offset = 0 if text.startswith("{") or not kind.ok else parsing.address(text.partition('"')[0])
        if not offset or not await self.holds(MemoryAddress(offset)):
            return pointer
        pointee = re.sub(r"\b(?:const|volatile) ", "", without_spaces(kind.console.removeprefix("type = ")))
        return f"({_pointer('global', pointee, offset)})"

    async def read(self, address: MemoryAddress, count: int) -> bytes:
        address = await self.resolved(address)
        return await (self.read_device(address, count) if await self.holds(address) else super().read(address, count))

    async def read_bulk(self, address: MemoryAddress, count: int) -> bytes:
        if not await self.holds(address):
            return await super().read_bulk(address, count)
        data = await self.read(address, count)
        if len(data) < count:
            raise DebuggerError(f"Cannot access device memory at address {address.offset + len(data):#x}")
        return data

    async def read_device(self, address: MemoryAddress, count: int) -> bytes:
        """As many of the bytes as can be read, from the first."""
        data, size = b"", _CHUNK * (address.space != "generic")
        while size := min(size, count - len(data)):
            if address.place:
                await self._places.select(address.place)
            try:
                data += await _read(self._mi, address + len(data), size)
            except DebuggerError:
                size //= 2
        return data

    async def write(self, address: MemoryAddress, data: bytes) -> None:
        address = await self.resolved(address)
        if not await self.holds(address):
            await super().write(address, data)
            return
        if address.place:
            await self._places.select(address.place)
        await _write(self._mi, address, data)
