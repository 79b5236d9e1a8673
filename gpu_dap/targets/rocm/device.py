"""Waves, lanes and dispatches as ROCgdb names them."""

from __future__ import annotations

import itertools
import math
import re
from collections.abc import Sequence

from gpu_dap.mi import parsing
from gpu_dap.mi.commands import console, evaluate, with_options
from gpu_dap.mi.debugger import Debugger
from gpu_dap.mi.records import Fields
from gpu_dap.model.filters import Box, Filter
from gpu_dap.model.grid import Grid, Vec3, unflatten
from gpu_dap.model.lanes import Dialect, Launch
from gpu_dap.targets.rocm.offsets import Offsets
from gpu_dap.targets.simd.conditions import Ids, filter_test
from gpu_dap.targets.simd.kernels import Kernels
from gpu_dap.targets.simd.waves import LaneSlot, Unplaced, Wave, WaveLanes

_WAVE_PREFIX = "AMDGPU Wave "
# No match where a part is `?`, nor in a cluster launch, whose triples are not the group's id.
_WAVE = re.compile(r"AMDGPU Wave (?P<dispatch>\d+:\d+:\d+):\d+ \((?P<group>\d+,\d+,\d+)\)/(?P<rank>\d+)")
_LOCAL = re.compile(r"\[(\d+,\d+,\d+)\]$")
# `-lane-info` builds a frame for every lane, so beyond this many waves only their masks are read.
_MAX_LANE_LISTINGS = 48
_MAX_DISPATCHES = 1024
_HIP_IDS = [
    Ids(f"blockIdx.{axis}", f"threadIdx.{axis}", f"blockDim.{axis}", f"gridDim.{axis}*blockDim.{axis}")
    for axis in "xyz"
]


def _begins_with(variable: str, text: str) -> str:
    """By characters, as `$_streq` needs Python."""
    return " && ".join(f"{variable}[{index}]=={ord(letter)}" for index, letter in enumerate(text))


def _spelled_test(variable: str, brackets: str, box: Box) -> str:
    """For a variable such as "(1,0,0)/0", which has `?` for what is unknown."""
    exact = [str(span.start) for span in itertools.takewhile(lambda span: len(span) == 1, box)]
    text = brackets[0] + ",".join(exact) + (brackets[1] if len(exact) == 3 else ",")
    return f"({_begins_with(variable, text)} || {_begins_with(variable, f'{brackets[0]}?')})" if exact else ""


def group_of(row: Fields) -> Vec3 | None:
    """In the hardware's order."""
    named = _WAVE.fullmatch(row["target-id"])
    return parsing.coordinates(named["group"]) if named else None


class RocmWaves:
    noun, lane_variable, listing_command = "wave", "$_lane", "-thread-info"
    first_wave_test = _begins_with("$_wave_id", "(0,0,0)/0")

    def __init__(self, mi: Debugger, kernels: Kernels, offsets: Offsets) -> None:
        self._mi, self._kernels, self.numbers, self._offsets = mi, kernels, kernels.numbers, offsets
        self.has_lanes = self.has_hip_language = False
        self._with_builtins: set[str] = set()
        # By the launch: the bytes that each group has for its `__shared__` variables.
        self.group_memory: dict[str, int] = {}
        # A dispatch's id is never used again.
        self._launches: dict[str, Launch | None] = {}

    def on_new_halt(self) -> None:
        while self._kernels.unsure:
            self._launches.pop(self._kernels.unsure.pop(), None)

    def lane_options(self, slot: LaneSlot) -> str:
        return f"--lane {slot.index}" if self.has_lanes else ""

    def lane_selection(self, slot: LaneSlot) -> str:
        return f"-thread-select {f'-l {slot.index} ' * self.has_lanes}{slot.number}"

    def hit_mask(self, record: Fields) -> int | None:
        if "hit-lanes" not in record or not self.has_lanes:
            return None
        spans = re.findall(r"(\d+)(?:-(\d+))?", record["hit-lanes"])
        return sum((2 << int(last or first)) - (1 << int(first)) for first, last in spans)

    def has_builtins(self, launch: Launch) -> bool:
        return launch.dialect is Dialect.HIP and launch.key in self._with_builtins

    def filter_test(self, wanted: Filter, launch: Launch) -> str:
        if self.has_builtins(launch):
            return filter_test(wanted, launch.grid, _HIP_IDS)
        # Without them it knows no group's size, and so no global id.
        group = _spelled_test("$_wave_id", "()", wanted.group)
        tests = group, _spelled_test("$_lane_workgroup_pos", "[]", wanted.local)
        return "" if launch.grid.last_fastest else " && ".join(filter(None, tests))

    async def reports_memory_exactly(self) -> bool:
        return "currently enabled" in (await self._mi.pipeline([console("show amdgpu precise-memory")]))[0].console

    def is_host(self, row: Fields) -> bool:
        return not self.is_wave(row)

    def is_wave(self, row: Fields) -> bool:
        return str(row.get("target-id", "")).startswith(_WAVE_PREFIX)

    async def describe(self, row: Fields) -> Wave:
        label = f"wave {row['target-id'].removeprefix(_WAVE_PREFIX)}"
        named = _WAVE.fullmatch(row["target-id"])
        launch = await self._launch(named["dispatch"], int(row["id"])) if named and self.has_lanes else None
        if not named or not launch:
            return Wave(row, label)
        return Wave(row, label, launch, launch.grid.reorder(parsing.coordinates(named["group"])))

    async def _launch(self, key: str, thread: int) -> Launch | None:
        if key not in self._launches:
            if len(self._launches) > _MAX_DISPATCHES:
                self._with_builtins.discard(oldest := next(iter(self._launches)))
                self.group_memory.pop(oldest, None)
                del self._launches[oldest]
            self._launches[key] = await self._read_launch(key, thread)
        return self._launches[key]

    async def _read_launch(self, key: str, thread: int) -> Launch | None:
        commands = ["-dispatch-info", "-lane-info", evaluate("blockDim.x")]
        listed, lanes, builtin = await self._mi.pipeline(
            [with_options(text, f"--thread {thread}") for text in commands]
        )
        dispatches = listed.fields.get("dispatches", [])
        dispatch = next((entry for entry in dispatches if key in entry["target-id"].split()), None)
        if not dispatch or "lanes" not in lanes.fields:
            return None
        size, group_size = (parsing.coordinates(dispatch[name], 1) for name in ("grid", "workgroup"))
        if shared := re.search(r"Shared\((\d+)\)", dispatch.get("address-spaces", "")):
            self.group_memory[key] = int(shared[1])
        if builtin.fields.get("value") == str(group_size[0]):
            self._with_builtins.add(key)

        async def read_grid(dialect: Dialect) -> Grid:
            dimensions = dispatch["grid"].count(",") + 1 if dialect is Dialect.OPENCL else 3
            return Grid(size, group_size, await self._offsets.of(dispatch, thread, dialect), dimensions)

        return await self._kernels.launch(key, thread, len(lanes["lanes"]), read_grid)

    async def read_lanes(self, waves: Sequence[Wave]) -> list[WaveLanes]:
        if not self.has_lanes:
            return [WaveLanes(wave, {0: Unplaced(wave.number, wave.label)}, 1) for wave in waves]
        found = await self._from_masks(waves) if len(waves) > _MAX_LANE_LISTINGS else {}
        rest = [wave for wave in waves if wave not in found]
        results = await self._mi.pipeline([f"-lane-info --thread {wave.number}" for wave in rest])
        found |= {
            wave: _listed(wave, result.fields.get("lanes", [])) for wave, result in zip(rest, results, strict=True)
        }
        return [found[wave] for wave in waves]

    async def _from_masks(self, waves: Sequence[Wave]) -> dict[Wave, WaveLanes]:
        placed = [wave for wave in waves if wave.launch]
        results = await self._mi.pipeline(
            [with_options(evaluate("$exec"), f"--thread {wave.number}") for wave in placed]
        )
        masks = {wave: result.fields.get("value", "") for wave, result in zip(placed, results, strict=True)}
        return {wave: _computed(wave, int(mask, 0)) for wave, mask in masks.items() if re.fullmatch(r"\d+|0x\w+", mask)}


def _listed(wave: Wave, lanes: list[Fields]) -> WaveLanes:
    used = {int(lane["id"]): _LOCAL.search(lane["target-id"]) for lane in lanes if lane["state"] != "U"}
    threads = {index: wave.thread(index, local and parsing.coordinates(local[1])) for index, local in used.items()}
    return WaveLanes(wave, threads, sum(1 << int(lane["id"]) for lane in lanes if lane["state"] == "A"))


def _computed(wave: Wave, active: int) -> WaveLanes:
    """A group's work-items fill its waves in order, x fastest."""
    assert wave.launch and wave.launch.warp_size
    grid, width = wave.launch.grid, wave.launch.warp_size
    shape = grid.reorder(grid.size_of_group(wave.group))
    ranks = range(math.prod(shape))[int(wave.row["target-id"].rpartition("/")[2]) * width :][:width]
    return WaveLanes(
        wave, {index: wave.thread(index, unflatten(rank, shape)) for index, rank in enumerate(ranks)}, active
    )
