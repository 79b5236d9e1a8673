"""Hardware threads, their SIMD lanes and their work-items, as Intel's GDB reports them."""

from __future__ import annotations

import re
import struct
from collections.abc import Sequence
from functools import partial

from gpu_dap.mi import parsing
from gpu_dap.mi.commands import evaluate, with_options
from gpu_dap.mi.debugger import Debugger
from gpu_dap.mi.records import DebuggerError, Fields, Record
from gpu_dap.model.filters import Filter
from gpu_dap.model.grid import Grid, Vec3, vec3
from gpu_dap.model.lanes import Dialect, Launch
from gpu_dap.targets.host.memory import bytes_read
from gpu_dap.targets.simd.conditions import Ids, filter_test
from gpu_dap.targets.simd.kernels import Kernels
from gpu_dap.targets.simd.waves import LaneSlot, Wave, WaveLanes

HOST_GROUP = "i1"
INACTIVE = "the lane is inactive, and Intel's GDB reads only active lanes"
# A launch's id is the address of its implicit arguments. Of those: its dimensions, group size, size and offset.
_IMPLICIT, _OFFSET_WORD = struct.Struct("<2xBx3I3Q8x3Q"), 6
_VECTORS = ("thread_workgroup", "workitem_local_id", "workitem_local_size", "workitem_global_size")
# Not `$_workitem_global_id`, which leaves the offset out in the releases that are known.
_IDS = [
    Ids._make([*(f"$_{name}[{axis}]" for name in _VECTORS), f"((long*)$_kernel_instance_id)[{_OFFSET_WORD + axis}]"])
    for axis in range(3)
]


class IntelWaves:
    noun, lane_variable, listing_command = "hardware thread", "$_simd_lane", "-thread-info"
    # Without `&&`, which gdb gets wrong in OpenCL C.
    first_wave_test = f"({'|'.join(f'{each.group}|{each.local}' for each in _IDS)})==0"

    def __init__(self, mi: Debugger, kernels: Kernels) -> None:
        self._mi, self._kernels, self.numbers = mi, kernels, kernels.numbers
        self._launches: dict[str, Launch | None] = {}
        self._earlier_launches: dict[str, Launch | None] = {}
        # Before `--lid`, only an active lane's id can be read, so each thread's are kept while its work lasts.
        self._seen: dict[int, tuple[Launch, Vec3, dict[int, Vec3]]] = {}

    def on_new_halt(self) -> None:
        # A later launch may get the same instance id.
        self._earlier_launches, self._launches = self._launches or self._earlier_launches, {}

    def lane_options(self, slot: LaneSlot) -> str:
        if not slot.is_active:
            raise DebuggerError(f"No value can be read: {INACTIVE}. Step it, or select an active lane.")
        return f"--lane {slot.index}"

    def lane_selection(self, slot: LaneSlot) -> str:
        return f"-thread-select --thread {slot.number} {self.lane_options(slot)} {slot.number}"

    def hit_mask(self, record: Fields) -> int | None:
        return int(record["hit-lanes-mask"], 16) if "hit-lanes-mask" in record else None

    def has_builtins(self, launch: Launch) -> bool:
        return False

    def filter_test(self, wanted: Filter, launch: Launch) -> str:
        return filter_test(wanted, launch.grid, _IDS)

    async def reports_memory_exactly(self) -> bool:
        return False

    def is_wave(self, row: Fields) -> bool:
        return "execution-mask" in row and "frame" in row

    def is_host(self, row: Fields) -> bool:
        is_there = "frame" in row or row.get("state") == "running"
        return is_there and "execution-mask" not in row and row.get("thread-group", HOST_GROUP) == HOST_GROUP

    async def describe(self, row: Fields) -> Wave:
        label = f"thread {row['id']}"
        launch = await self._launch(row) if "thread-workgroup" in row else None
        if not launch:
            return Wave(row, f"{parsing.frame(row['frame']).function} {label}")
        return Wave(row, label, launch, launch.grid.reorder(parsing.coordinates(row["thread-workgroup"])))

    async def _launch(self, row: Fields) -> Launch | None:
        key, number = f"{row.get('thread-group')}:{row.get('kernel-instance-id', '')}", int(row["id"])
        if key not in self._launches:
            commands = [evaluate("$_workitem_global_size"), evaluate("$_workitem_local_size")]
            results = await self._mi.pipeline([with_options(command, f"--thread {number}") for command in commands])
            size, group_size = map(_vector, results)
            if not (size and group_size and all(size + group_size)):
                if not _active(row):
                    # A thread with no active lane may not tell; another of its launch will.
                    return self._earlier_launches.get(key)
                self._launches[key] = None
            else:
                read_grid = partial(self._read_grid, row, size, group_size)
                self._launches[key] = await self._kernels.launch(key, number, int(row["simd-width"]), read_grid)
        return self._launches[key]

    async def _read_grid(self, row: Fields, size: Vec3, group_size: Vec3, dialect: Dialect) -> Grid:
        if not (address := parsing.address(row.get("kernel-instance-id", ""))):
            raise DebuggerError("Intel's GDB leads to it from release 2024.1 on")
        command = f"-data-read-memory-bytes --thread {row['id']} {address:#x} {_IMPLICIT.size}"
        data = bytes_read((await self._mi.pipeline([command]))[0], address)
        dimensions, *numbers = _IMPLICIT.unpack(data.ljust(_IMPLICIT.size, b"\0"))
        if len(data) < _IMPLICIT.size or numbers[:6] != [*group_size, *size]:
            raise DebuggerError("its implicit arguments have a layout that isn't known")
        return Grid(size, group_size, vec3(numbers[6:]), dimensions)

    async def read_lanes(self, waves: Sequence[Wave]) -> list[WaveLanes]:
        return [
            WaveLanes(
                wave,
                {index: wave.thread(index, local) for index, local in (await self._locals(wave)).items()},
                _active(wave.row),
            )
            for wave in waves
        ]

    async def _locals(self, wave: Wave) -> dict[int, Vec3 | None]:
        width = int(wave.row["simd-width"])
        if not wave.launch:
            return dict.fromkeys(range(width))
        if "local-ids" not in wave.row:
            return dict(sorted((await self._locals_seen(wave, wave.launch)).items()))
        # Unused lanes, which come last, are left out.
        return dict(enumerate(map(parsing.coordinates, wave.row["local-ids"])))

    async def _locals_seen(self, wave: Wave, launch: Launch) -> dict[int, Vec3]:
        active = [index for index in range(int(wave.row["simd-width"])) if _active(wave.row) >> index & 1]
        results = await self._mi.pipeline(
            [
                with_options(evaluate("$_workitem_local_id"), f"--thread {wave.number} --lane {index}")
                for index in active
            ]
        )
        now = {index: local for index, local in zip(active, map(_vector, results), strict=True) if local}
        *work, before = self._seen.get(wave.number, (None, None, {}))
        if work == [launch, wave.group] and all(before.get(index, local) == local for index, local in now.items()):
            now = before | now
        self._seen[wave.number] = launch, wave.group, now
        return now


def _active(row: Fields) -> int:
    return int(row["execution-mask"], 16)


def _vector(result: Record) -> Vec3 | None:
    """Printed as `{1, 2, 3}` or, by a pretty-printer, `{<x>: 1, <y>: 2, <z>: 3}`."""
    numbers = re.findall(r"0x[0-9a-f]+|\d+", result.fields.get("value", ""))
    return vec3(map(parsing.integer, numbers)) if len(numbers) == 3 else None
