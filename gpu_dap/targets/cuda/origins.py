"""Where a CUDA launch came from: the one that a stream has come to, and that has its grid."""

from __future__ import annotations

import itertools
import re
import struct
from functools import partial

from gpu_dap.control.debuggee import Debuggee
from gpu_dap.control.halts import Hook
from gpu_dap.control.snapshot import Snapshot, Snapshots
from gpu_dap.mi.records import DebuggerError, Record
from gpu_dap.model.errors import UserError
from gpu_dap.model.lanes import Frame, HostThread, Launch
from gpu_dap.targets.cuda import stand_ins, streams
from gpu_dap.targets.cuda.probes.loading import DRIVER
from gpu_dap.targets.cuda.snapshot import GPU_CORE
from gpu_dap.targets.cuda.stand_ins import Source, StandIns
from gpu_dap.targets.cuda.streams import ENTRIES, ROW, Driver
from gpu_dap.targets.host.hooks import Hooks
from gpu_dap.targets.host.origins.notes import NO_ROOM, Notes
from gpu_dap.targets.host.origins.noting import Area
from gpu_dap.targets.host.origins.routines import Routines

_STUB = re.compile(r"__device_stub_")


class CudaOrigins:
    def __init__(self, debuggee: Debuggee, snapshots: Snapshots[Snapshot], hooks: Hooks, other: Source | None) -> None:
        self._debuggee, self._hooks, self._notes = debuggee, hooks, Notes(debuggee, snapshots, hooks)
        self._start: Hook | None = None
        self._other = other
        is_core = debuggee.program.core_machine == GPU_CORE
        self._obstacle = "a GPU core file has no host" if is_core else "gpu-dap didn't start the program"
        debuggee.mi.subscribe("=library-unloaded", self._on_unloaded)

    def _on_unloaded(self, record: Record) -> None:
        if DRIVER in record.text:
            self._notes.area, self._obstacle = None, "the program has loaded the driver a second time"

    async def install(self) -> None:
        self._start = await self._hooks.on_function("cuInit", self._on_start, DRIVER)

    async def _on_start(self, thread: HostThread) -> None:
        assert self._start
        await self._debuggee.sites.delete(self._start.sites)
        try:
            await self._stand_in(thread)
        except DebuggerError as error:
            self._notes.area, self._obstacle = None, str(error)

    async def _stand_in(self, thread: HostThread) -> None:
        mi = self._debuggee.mi
        driver = Driver(*await stand_ins.driver_addresses(mi, Driver._fields))

        def write(entry: streams.Entry, asm: Routines, area: Area, original: str) -> None:
            streams.write_stand_in(asm, area, driver, entry, original)

        writers = {entry.name: partial(write, entry) for entry in ENTRIES}
        parts = [StandIns(lambda asm, area: streams.write_marking(asm, area, driver), writers, streams.TABLE_SIZE)]
        parts += [await self._other.stand_ins()] if self._other else []
        await stand_ins.install(mi, self._hooks, self._notes, thread, parts)
        if self._other and self._notes.area:
            self._other.installed_at(self._notes.area)

    async def stack_of(self, launch: Launch) -> list[Frame]:
        if not (area := self._notes.area):
            raise UserError(self._obstacle)
        table = await self._hooks.read_bulk(area.own, streams.TABLE_SIZE)
        rows = itertools.takewhile(lambda row: row[0], ROW.iter_unpack(table[streams.ROWS_START :]))
        begun = {note for _, _, note in rows} - {streams.IDLE}
        if table[streams.HAS_OVERFLOWED]:
            raise UserError("some of the program's streams can't be followed")
        if streams.UNNOTED in begun:
            raise UserError(NO_ROOM)
        grid = struct.unpack("<3Q", struct.pack("<6I", *launch.grid.groups, *launch.grid.group_size))
        notes = [await self._notes.words(area.start + each) for each in sorted(begun)]
        # A graph may hold any kernel.
        stacks = [await self._notes.stack(each) for each in {note[0] for note in notes if note[1:] in (grid, ())}]
        if not stacks:
            raise UserError("the driver, or another kernel, has launched it")
        if any(stack != stacks[0] for stack in stacks):
            raise UserError("several streams have come to a launch of this size, from different places")
        return _without_stubs(stacks[0], launch)


def _without_stubs(stack: list[Frame], launch: Launch) -> list[Frame]:
    """nvcc turns `<<<…>>>` into calls of its own, the first of which has the kernel's name and lines."""
    stubs = [index for index, frame in enumerate(stack) if _STUB.search(frame.function)]
    rest = stack[stubs[-1] + 1 :] if stubs else stack
    kernel = _bare(launch.kernel)
    is_stub = (
        bool((stubs and not index) or not each.line) and _bare(each.function) == kernel
        for index, each in enumerate(rest)
    )
    return [each for each, is_one in zip(rest, is_stub, strict=True) if not is_one]


def _bare(function: str) -> str:
    return re.split(r"[<(]", function.removeprefix("void ").replace("(anonymous namespace)::", ""))[0]
