"""Where a launch on the CPU came from. The thread that enqueues it makes its block of arguments."""

from __future__ import annotations

import struct

from gpu_dap.control.debuggee import Debuggee
from gpu_dap.control.snapshot import Snapshot, Snapshots
from gpu_dap.model.errors import UserError
from gpu_dap.model.lanes import Frame, HostThread, Launch
from gpu_dap.targets.host.assembler import Label, Memory
from gpu_dap.targets.host.hooks import Hooks
from gpu_dap.targets.host.origins.notes import Notes
from gpu_dap.targets.host.origins.noting import NOTE_STACK, Area
from gpu_dap.targets.host.origins.routines import Routines
from gpu_dap.targets.host.origins.sycl import as_submitted

# The virtual functions that make the block, each with its table.
MAKERS = (
    ("_ZN5Intel6OpenCL9Framework20NDRangeKernelCommand4InitEv", "_ZTVN5Intel6OpenCL9Framework20NDRangeKernelCommandE"),
    ("_ZN5Intel6OpenCL9Framework11TaskCommand4InitEv", "_ZTVN5Intel6OpenCL9Framework11TaskCommandE"),
)
# In a command.
_BLOCK = 0x158
# The latest launches are in a ring, after their number. Each has its block, its command, and its stack's note.
_ROW, _ROWS, _PAGE = struct.Struct("<3Q8x"), 1 << 16, 4096
_FIRST_READ = 64


class CpuOrigins:
    def __init__(self, debuggee: Debuggee, snapshots: Snapshots[Snapshot], hooks: Hooks) -> None:
        self._hooks, self._notes = hooks, Notes(debuggee, snapshots, hooks)

    async def stand_ins(self, thread: HostThread, makers: list[int]) -> list[int]:
        """Functions that do as the `makers` do, and note the launch."""

        def write(asm: Routines, area: Area) -> None:
            for maker in makers:
                with asm.routine(f"enqueue_{maker:x}"):
                    asm.move("rbx", "rdi")
                    asm.call(maker)
                    asm.move("r12", "rax")
                    asm.call(NOTE_STACK)
                    asm.move("rcx", area.own)
                    asm.move("rdx", 1)
                    asm("LOCK XADD_RM64_R64", Memory("rcx"), "rdx")
                    asm.apply("AND", "rdx", _ROWS - 1)
                    asm.apply("SHL", "rdx", _ROW.size.bit_length() - 1)
                    asm.apply("ADD", "rdx", area.own + _PAGE)
                    asm.store("rdx", Memory("rbx", _BLOCK), "rbx", "rax")
                    asm.move("rax", "r12")

        labels = await self._notes.install(thread, _PAGE + _ROW.size * _ROWS, write)
        return [labels[Label(f"enqueue_{maker:x}")] for maker in makers]

    async def stack_of(self, launch: Launch) -> list[Frame]:
        if not (area := self._notes.area):
            raise UserError("launches can't be followed in this OpenCL runtime, or it began before the attach")
        block = int(launch.key, 16)
        command, note = await self._latest(area, block)
        # The memory of a block is used again, also for a launch that no thread has enqueued.
        if not command or await self._word(command + _BLOCK) != block or not await self._is_alive(command):
            raise UserError(f"a kernel has enqueued it, or it came before the attach or the last {_ROWS:,} launches")
        return as_submitted(await self._notes.stack(note))

    async def _word(self, address: int) -> int:
        return int.from_bytes(await self._hooks.read(address, 8), "little")

    async def _is_alive(self, command: int) -> bool:
        """An object's table is its base's once it has been destroyed."""
        return await self._word(command) - 16 in [await self._hooks.address_of(table) for _, table in MAKERS]

    async def _latest(self, area: Area, block: int) -> tuple[int, int]:
        count = await self._word(area.own)
        end = count % _ROWS
        recent = max(0, end - _FIRST_READ)
        for rows in filter(None, (range(recent, end), range(recent), range(end, min(count, _ROWS)))):
            data = await self._hooks.read_bulk(area.own + _PAGE + _ROW.size * rows.start, _ROW.size * len(rows))
            if found := [row for row in _ROW.iter_unpack(data) if row[0] == block]:
                return found[-1][1], found[-1][2]
        return 0, 0
