"""Values and memory as ROCgdb has them."""

from __future__ import annotations

import os
import re
from collections.abc import Sequence
from dataclasses import dataclass, replace

from gpu_dap.control.debuggee import Debuggee
from gpu_dap.expressions.builtins import with_block_variables
from gpu_dap.expressions.tree import Node
from gpu_dap.mi import parsing
from gpu_dap.mi.commands import evaluate
from gpu_dap.mi.records import Record
from gpu_dap.model.lanes import Dialect, Frame, Place
from gpu_dap.model.memory import MemoryAddress
from gpu_dap.targets.host.stacks import is_common_runtime
from gpu_dap.targets.host.variables import PlainVariables
from gpu_dap.targets.rocm.device import RocmWaves
from gpu_dap.targets.simd.device import Device
from gpu_dap.targets.simd.snapshot import SimdLanes, SimdMemory, SimdPlaces, SimdSnapshot, SimdStacks
from gpu_dap.targets.simd.waves import on_device

_RUNTIME_SOURCE = re.compile(r"/include/hip/|/device-libs/|/lib/clang/\d+[^/]*/include/")
_RUNTIME_LIBRARIES = ("libamdhip64", "libhsa-runtime", "libamdocl")
_PREFIXED_POINTER = re.compile(r'\bvalue="([a-z_]+)#(0x[0-9a-f]+)')
_PREFIXED_REFERENCE = re.compile(r'\bvalue="@[a-z_]+#')
_SPACE = re.compile(r"0x[0-9a-f]+ <in ([a-z_]+)>")
_IN_A_REGISTER = "the lane is inactive, and its wave may have reused the register"


def _is_runtime(frame: Frame) -> bool:
    return (
        is_common_runtime(frame)
        or bool(_RUNTIME_SOURCE.search(os.path.normpath(frame.file or ".")))
        or frame.library_name.startswith(_RUNTIME_LIBRARIES)
    )


class _Places(SimdPlaces):
    async def at(self, place: Place, commands: Sequence[str]) -> list[Record]:
        """A pointer's value begins with its address, as it does in any other gdb: `local#0x10` is `0x10 <in local>`."""
        results = await super().at(place, commands)
        return [
            replace(result, text=_address_first(result.text)) if "#" in result.text else result for result in results
        ]


def _address_first(text: str) -> str:
    return _PREFIXED_REFERENCE.sub('value="@', _PREFIXED_POINTER.sub(r'value="\2 <in \1>', text))


class RocmMemory(SimdMemory):
    def address_of(self, place: Place, pointer: str, pointer_type: str) -> MemoryAddress:
        offset, space = parsing.address(pointer), _SPACE.search(pointer)
        if not space or space[1] == "global" or not on_device(place.thread):
            return MemoryAddress(offset)
        return MemoryAddress(offset, space[1], replace(place, level=0))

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


class _Variables(PlainVariables):
    def __init__(self, places: SimdPlaces, device: Device, reader: RocmWaves) -> None:
        self._places, self._device, self._reader = places, device, reader

    def with_builtins(self, place: Place, expression: Node) -> Node:
        lane = place.lane
        if lane and lane.launch.dialect is Dialect.HIP and lane.launch.key not in self._reader.with_builtins:
            return with_block_variables(expression, lane)
        return super().with_builtins(place, expression)

    async def unavailable(self, place: Place) -> dict[str, str]:
        """What an inactive lane keeps in memory is its own; a register may not be."""
        slot = await self._device.slot(place.thread)
        if not slot or slot.is_active:
            return {}
        names = await self._places.variable_names(place)
        addresses = await self._places.at(place, [evaluate(f"&{name}") for name in names])
        return {name: _IN_A_REGISTER for name, address in zip(names, addresses, strict=True) if not address.ok}


@dataclass
class RocmSnapshot(SimdSnapshot):
    memory: RocmMemory

    @classmethod
    def take(cls, debuggee: Debuggee, reader: RocmWaves) -> RocmSnapshot:
        device = Device(debuggee.mi, reader)
        places = _Places(debuggee.mi, device, reader)
        stacks = SimdStacks(debuggee, places, device, reader.noun, _is_runtime)
        lanes, memory = SimdLanes(debuggee, device, reader, stacks), RocmMemory(debuggee, places, stacks, device)
        return cls(debuggee.program, places, stacks, lanes, memory, _Variables(places, device, reader), device)
