"""Values and memory as Intel's GDB has them."""

from __future__ import annotations

import re
from collections.abc import Sequence
from dataclasses import replace

from gpu_dap.control.debuggee import Debuggee
from gpu_dap.mi import parsing
from gpu_dap.mi.commands import evaluate, with_options, write_memory
from gpu_dap.mi.records import DebuggerError, Record
from gpu_dap.model.lanes import Place
from gpu_dap.model.memory import MemoryAddress
from gpu_dap.targets.host.memory import dump
from gpu_dap.targets.host.stacks import is_common_runtime
from gpu_dap.targets.host.variables import PlainVariables
from gpu_dap.targets.intel.device import INACTIVE, IntelWaves
from gpu_dap.targets.simd.device import Device
from gpu_dap.targets.simd.snapshot import SimdLanes, SimdMemory, SimdPlaces, SimdSnapshot, SimdStacks
from gpu_dap.targets.simd.waves import on_device

_QUALIFIER = re.compile(r" ?@([a-z_]+)\b ?")
# The GPU's memory as a whole. It is another inferior's, so the same address may be in the host's too.
_DEVICE = "device"
_NEED_NO_LANE = ("-exec-", "-stack-list-variables", "-data-disassemble", "-gdb-set")


class _Places(SimdPlaces):
    async def at(self, place: Place, commands: Sequence[str]) -> list[Record]:
        """An inactive lane can't be named, so it gets only the commands whose answer is the whole thread's."""
        slot = await self._device.slot(place.thread)
        if not slot or slot.is_active or not all(command.startswith(_NEED_NO_LANE) for command in commands):
            return await super().at(place, commands)
        options = f"--thread {slot.number} --frame {place.level}"
        nameless = (command.replace("--simple-values", "--no-values") for command in commands)
        return await self._mi.pipeline([with_options(command, options) for command in nameless])


class _Memory(SimdMemory):
    def address_of(self, place: Place, pointer: str, pointer_type: str, expression: str) -> MemoryAddress:
        if not on_device(place.thread):
            return MemoryAddress(parsing.address(pointer))
        qualifier = _QUALIFIER.search(pointer_type)
        return MemoryAddress(parsing.address(pointer), qualifier[1] if qualifier else _DEVICE, replace(place, level=0))

    async def read(self, address: MemoryAddress, count: int) -> bytes:
        place = address.place or await self._device.host_place()
        if address.space in ("", _DEVICE):
            return await self._read_at(place, f"{address.offset:#x}", address, count)
        await self._places.select(place)
        try:
            return await dump(self._mi, "value", f"{_byte(address)}@{count}")
        except DebuggerError:
            return b""

    async def read_bulk(self, address: MemoryAddress, count: int) -> bytes:
        if not address.place:
            await self._places.select(await self._device.host_place())
        return await super().read_bulk(address, count)

    async def write(self, address: MemoryAddress, data: bytes) -> None:
        if address.space in ("", _DEVICE):
            commands = [write_memory(address.offset, data)]
        else:
            commands = [evaluate(f"{_byte(address + index)}={byte}") for index, byte in enumerate(data)]
        for result in await self._places.at(address.place or await self._device.host_place(), commands):
            result.check()


def _byte(address: MemoryAddress) -> str:
    """Shared local memory is reached only through a pointer whose type says so."""
    return f"*(@{address.space} char*){address.offset:#x}"


class _Variables(PlainVariables):
    def __init__(self, places: SimdPlaces, device: Device) -> None:
        self._places, self._device = places, device

    async def unavailable(self, place: Place) -> dict[str, str]:
        slot = await self._device.slot(place.thread)
        return dict.fromkeys(await self._places.variable_names(place), INACTIVE) if slot and not slot.is_active else {}

    def plain_type(self, type_name: str) -> str:
        return re.sub(r"\*\s+(?=\*|$)", "*", _QUALIFIER.sub(" ", type_name)).strip()


def take_snapshot(debuggee: Debuggee, reader: IntelWaves) -> SimdSnapshot:
    device = Device(debuggee.mi, reader)
    places = _Places(debuggee.mi, device, reader)
    stacks = SimdStacks(debuggee, places, device, reader.noun, is_common_runtime)
    lanes, memory = SimdLanes(debuggee, device, reader, stacks), _Memory(debuggee, places, stacks, device)
    return SimdSnapshot(debuggee.program, places, stacks, lanes, memory, _Variables(places, device), device)
