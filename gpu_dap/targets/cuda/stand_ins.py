"""Puts routines of ours in the place of the driver's functions."""

from __future__ import annotations

import re
from collections.abc import Callable, Mapping, Sequence
from typing import NamedTuple, Protocol

from gpu_dap.mi.debugger import Debugger
from gpu_dap.mi.records import DebuggerError
from gpu_dap.model.lanes import HostThread
from gpu_dap.targets.host.assembler import Label
from gpu_dap.targets.host.hooks import Hooks
from gpu_dap.targets.host.origins.detours import CODE_SIZE, Detour
from gpu_dap.targets.host.origins.notes import Notes
from gpu_dap.targets.host.origins.noting import Area
from gpu_dap.targets.host.origins.routines import Routines
from gpu_dap.targets.host.symbols import Function, addresses_of

# cuda-gdb puts a function's breakpoint after these.
_FRAME_SET_UP = re.compile(rb"(?:\xf3\x0f\x1e\xfa)?\x55\x48\x89\xe5|")
_UNKNOWN = "this driver's calls can't be followed"


class StandIns(NamedTuple):
    # Writes the routines that they share.
    common: Callable[[Routines, Area], None]
    # By the function's name. Each writes a routine of that name, given the label by which to call the original.
    writers: Mapping[str, Callable[[Routines, Area, str], None]]
    # The bytes that they need of the memory that the GPU can read.
    size: int


class Source(Protocol):
    """Has stand-ins that go into the program together with those for launches, and whose memory follows theirs."""

    async def stand_ins(self) -> StandIns: ...

    def installed_at(self, area: Area) -> None: ...


async def driver_addresses(mi: Debugger, names: Sequence[str]) -> list[int]:
    if not all(found := await addresses_of(mi, names)):
        raise DebuggerError(_UNKNOWN)
    return found


async def install(mi: Debugger, hooks: Hooks, notes: Notes, thread: HostThread, parts: Sequence[StandIns]) -> None:
    """A function that this driver lacks gets none."""
    writers = {name: writer for part in parts for name, writer in part.writers.items()}
    addresses = await addresses_of(mi, list(writers))
    detours = {name: await _detour(hooks, address) for name, address in zip(writers, addresses, strict=True) if address}

    def write(asm: Routines, area: Area) -> None:
        for part in parts:
            part.common(asm, area)
        for name, detour in detours.items():
            if not detour.original:
                raise DebuggerError(_UNKNOWN)
            asm.put(Label(f"original {name}"))
            asm.put(detour.original)
            asm.put(detour.lead_in)
            writers[name](asm, area, f"original {name}")

    await notes.install(thread, sum(part.size for part in parts), write, detours.items())


async def _detour(hooks: Hooks, address: int) -> Detour:
    code = await hooks.read(address, CODE_SIZE)
    return Detour(Function(address, address + len(_FRAME_SET_UP.findall(code)[0])), code)
