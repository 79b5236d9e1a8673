"""Where a launch came from. Neither debugger ties a wave to a call, so it is known only for the kernel as a whole."""

from __future__ import annotations

import itertools
import os
import re
from collections.abc import Sequence

from gpu_dap.control.debuggee import Debuggee
from gpu_dap.control.sites import Owner
from gpu_dap.control.snapshot import Snapshots
from gpu_dap.control.target import SeveralOrigins
from gpu_dap.mi.records import DebuggerError, Record
from gpu_dap.model.errors import UserError
from gpu_dap.model.lanes import Frame, HostThread, Launch
from gpu_dap.targets.host import symbols
from gpu_dap.targets.host.hooks import Hooks
from gpu_dap.targets.host.origins.detours import CODE_SIZE, Detour
from gpu_dap.targets.host.origins.notes import NO_ROOM, Notes
from gpu_dap.targets.host.origins.noting import Area
from gpu_dap.targets.host.origins.routines import Routines
from gpu_dap.targets.host.origins.sycl import as_submitted
from gpu_dap.targets.simd import launchers
from gpu_dap.targets.simd.kernels import frames_of, kernel_frame
from gpu_dap.targets.simd.launchers import ANY_KERNEL, MAX_ROWS, ROW, ROWS_START, Launcher, Runtime
from gpu_dap.targets.simd.numbers import symbol_at
from gpu_dap.targets.simd.snapshot import SimdSnapshot

_MAX_STACKS = 32


class SimdOrigins:
    def __init__(self, debuggee: Debuggee, snapshots: Snapshots[SimdSnapshot], runtimes: Sequence[Runtime]) -> None:
        self._debuggee, self._snapshots, self._hooks = debuggee, snapshots, Hooks(debuggee, snapshots)
        # A GPU's code object has its file's name too, with `#` after it.
        self._runtimes = {f"/{each.library}[^#/]*$": each for each in runtimes}
        self._is_watching, self._numbers = False, itertools.count()
        # Each by a library's path. Intel's SYCL has a copy of the loader's functions, so there may be several.
        self._new: dict[str, Runtime] = {}
        self._notes: dict[str, Notes] = {}
        self._obstacles: dict[str, str] = {}
        debuggee.mi.subscribe("=library-loaded", self._on_loaded)
        debuggee.mi.subscribe("=library-unloaded", self._on_unloaded)

    def _on_loaded(self, record: Record) -> None:
        for pattern, runtime in self._runtimes.items():
            if re.search(pattern, path := record["target-name"]):
                self._new[path] = runtime

    def _on_unloaded(self, record: Record) -> None:
        for known in (self._new, self._notes, self._obstacles):
            known.pop(record["target-name"], None)

    async def update(self) -> None:
        """Before each resume. A runtime's load halts the program, so none of its launches comes first."""
        if not self._debuggee.sees_the_start:
            return
        if not self._is_watching:
            self._is_watching = True
            await self._debuggee.sites.catch(Owner(), "load " + r"\|".join(self._runtimes))
        while self._new:
            path, runtime = self._new.popitem()
            try:
                await self._stand_in(path, runtime)
            except DebuggerError as error:
                self._obstacles[path] = f"the launches of {os.path.basename(path)} can't be followed. {error}"

    async def _stand_in(self, path: str, runtime: Runtime) -> None:
        debuggee, detours = self._debuggee, dict[Launcher, Detour]()
        names = {each.function for launcher in runtime.launchers for each in (launcher, launcher.query) if each}
        functions = {
            name: found for name in sorted(names) if (found := await symbols.function_in(debuggee, name, path))
        }
        for launcher in (each for each in runtime.launchers if each.function in functions):
            function = functions[launcher.function]
            detours[launcher] = detour = Detour(function, await self._hooks.read(function.start, CODE_SIZE))
            if not detour.original:
                raise DebuggerError(f"`{launcher.function}` has no room for a jump")

        def write(asm: Routines, area: Area) -> None:
            launchers.write_noting(asm, area)
            for launcher, detour in detours.items():
                assert detour.original
                query = functions.get(launcher.query.function) if launcher.query else None
                asm.put(detour.lead_in)
                launchers.write_stand_in(asm, launcher, query.start if query else 0)
                asm.put(detour.original)

        if detours:
            notes = Notes(debuggee, self._snapshots, self._hooks, f"routines-{next(self._numbers)}")
            thread = HostThread(int((debuggee.inferior.halt_record or {}).get("thread-id", 1)))
            named = [(launcher.function, detour) for launcher, detour in detours.items()]
            await notes.install(thread, launchers.TABLE_SIZE, write, named)
            self._notes[path] = notes

    async def stack_of(self, launch: Launch) -> list[Frame]:
        if not self._debuggee.sees_the_start:
            raise UserError("gpu-dap didn't start the program")
        if self._obstacles:
            raise UserError(next(iter(self._obstacles.values())))
        kernel = launchers.hashed(await self._symbol_of(launch)) if self._notes else None
        rows = [(each, notes, note) for notes in self._notes.values() for each, note in await self._rows(notes)]
        if not any(each == kernel for each, _, _ in rows):
            raise UserError("no call has named this kernel. It may be a graph's node, or the runtime's own")
        possible = list(dict.fromkeys((notes, note) for each, notes, note in rows if each in (kernel, ANY_KERNEL)))
        if len(possible) > _MAX_STACKS:
            raise UserError(f"it may have come by any of {len(possible):,} stacks")
        stacks = [as_submitted(_without_stub(await notes.stack(note))) for notes, note in possible]
        if len(stacks) > 1:
            raise SeveralOrigins(stacks)
        return stacks[0]

    async def _symbol_of(self, launch: Launch) -> str:
        """Leaves the host selected: on Intel's GPUs, memory is the selected inferior's."""
        mi, now = self._debuggee.mi, self._snapshots.now
        wave = (await now.device.wave_of(launch)).number
        symbol = await symbol_at(mi, wave, kernel_frame(await frames_of(mi, wave)).address)
        await now.places.select(await now.device.host_place())
        return symbol

    async def _rows(self, notes: Notes) -> list[tuple[int, int]]:
        """Without those that are still being written, whose launches are yet to come."""
        assert notes.area
        count = int.from_bytes(await self._hooks.read(notes.area.own, 8), "little")
        if count > MAX_ROWS:
            raise UserError(NO_ROOM)
        table = await self._hooks.read_bulk(notes.area.own + ROWS_START, ROW.size * count) if count else b""
        return [(kernel, note) for kernel, note in ROW.iter_unpack(table) if note]


def _without_stub(stack: list[Frame]) -> list[Frame]:
    """hipcc turns `<<<…>>>` into a call of a function of its own, which has the kernel's lines."""
    return [frame for frame in stack if "__device_stub__" not in frame.function]
