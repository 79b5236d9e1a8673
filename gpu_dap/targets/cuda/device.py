"""What is running on the GPU at a halt. The work is bounded by the number of warps, never of lanes."""

from __future__ import annotations

import itertools
import re
from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator
from typing import Protocol

from gpu_dap.mi import parsing
from gpu_dap.mi.commands import console
from gpu_dap.mi.debugger import Debugger
from gpu_dap.mi.records import Fields
from gpu_dap.model import names
from gpu_dap.model.grid import Grid, Vec3, flatten, show, vec3
from gpu_dap.model.lanes import Dialect, HostThread, Lane, Launch
from gpu_dap.targets.cuda import grids, tables
from gpu_dap.targets.cuda.grids import TrueGrids
from gpu_dap.targets.cuda.tables import WARP_SIZE, Warp
from gpu_dap.targets.host.lanes import list_host_threads

# Beyond this many blocks, one query for all is cheaper than one for each.
MAX_BLOCK_QUERIES = 64
# For a list of threads, this many of the diverged warps are looked into.
_MAX_DIVERGED_SAMPLES = 32
_FOCUS = re.compile(r"kernel (?P<kernel>\d+),.* block (?P<blockIdx>\S+), thread (?P<threadIdx>\S+)")


class Additions(Protocol):
    """What the code that we have added to the kernels tells."""

    async def number_of(self, key: str, grid_id: int) -> int | None:
        """Which launch of its kernel a running one is."""

    async def rules_out_barrier(self, address: int) -> bool:
        """Whether a warp there is known not to wait at one, which spares a disassembly."""

    async def start_of_routine(self, address: int) -> int | None:
        """Of ours, if the address is in one."""

    def have_one_caller(self) -> bool:
        """Whether all the warps that are in a probe stand on one line."""


class Device:
    def __init__(self, mi: Debugger, has_host: bool, additions: Additions, grids: TrueGrids) -> None:
        """A GPU's core file has no host."""
        self._mi, self.has_host, self.additions, self._grids = mi, has_host, additions, grids
        self._grid_ids: dict[str, int] = {}
        self._launches: dict[str, Launch] | None = None
        self._blocks: dict[tuple[str, Vec3], list[Warp]] = {}
        self._warps: list[Warp] | None = None

    async def host_threads(self) -> list[HostThread]:
        return await list_host_threads(self._mi) if self.has_host else []

    async def launches(self) -> dict[str, Launch]:
        """By cuda-gdb's kernel number, which no two launches share."""
        if self._launches is None:
            launches = {}
            for row in tables.rows((await self._mi.pipeline(["-cuda-info-kernels"]))[0]):
                blocks, threads = (
                    parsing.coordinates(row["gridDim"], 1),
                    parsing.coordinates(row["blockDim"], 1),
                )
                if blocks == grids.SINGLE:
                    blocks = await self._grids.blocks_of(row["kernel"], threads)
                grid = Grid(vec3(count * size for count, size in zip(blocks, threads, strict=True)), threads)
                name = names.short_kernel_name(names.function_name(row["invocation"].partition("(,args=")[0]))
                key = row["kernel"]
                self._grid_ids[key] = int(row["grid"])
                number = await self.additions.number_of(key, self._grid_ids[key])
                launches[key] = Launch(key, name, grid, Dialect.CUDA, WARP_SIZE, number)
            self._launches = launches
        return self._launches

    async def grid_id(self, launch: Launch) -> int:
        """The GPU's own number for a running launch."""
        await self.launches()
        return self._grid_ids[launch.key]

    async def launches_of(self, grid_id: int, grid: Grid) -> list[Launch]:
        launches = (await self.launches()).values()
        return [each for each in launches if self._grid_ids[each.key] % (1 << 32) == grid_id and each.grid == grid]

    async def focused(self, focus: Fields) -> Lane | None:
        launch = (await self.launches()).get(focus.get("kernel", ""))
        return tables.lane_at(launch, focus["blockIdx"], focus["threadIdx"]) if launch else None

    async def selected(self) -> Lane | None:
        """`-cuda-focus-query` would answer in broken MI in cuda-gdb 12.4."""
        (said,) = await self._mi.pipeline([console("cuda kernel block thread")])
        focus = _FOCUS.search(said.console)
        return await self.focused(focus.groupdict()) if focus else None

    async def warps(self) -> list[Warp]:
        if self._warps is None:
            launches = sorted((await self.launches()).values(), key=lambda launch: int(launch.key))
            results = await self._mi.pipeline([f"-cuda-info-warps kernel {launch.key}" for launch in launches])
            self._warps = [warp for pair in zip(results, launches, strict=True) for warp in tables.warps(*pair)]
            self._blocks = {}
            for warp in self._warps:
                self._blocks.setdefault((warp.launch.key, warp.block), []).append(warp)
        return self._warps

    async def warps_of(self, blocks: Iterable[tuple[Launch, Vec3]]) -> list[Warp]:
        live = await self.launches()
        wanted = list(dict.fromkeys((launch.key, block) for launch, block in blocks if launch.key in live))
        missing = [block for block in wanted if block not in self._blocks] if self._warps is None else []
        if len(missing) > MAX_BLOCK_QUERIES:
            await self.warps()
        else:
            results = await self._mi.pipeline(
                [f"-cuda-info-warps kernel {key} block {show(at)}" for key, at in missing]
            )
            self._blocks |= {
                block: tables.warps(result, live[block[0]]) for block, result in zip(missing, results, strict=True)
            }
        return [warp for block in wanted for warp in self._blocks.get(block, [])]

    async def warp_of(self, lane: Lane) -> Warp | None:
        number = tables.rank(lane) // WARP_SIZE
        return next((warp for warp in await self.warps_of([(lane.launch, lane.group)]) if warp.number == number), None)

    async def standing(self, exact: bool) -> list[Standing]:
        """The lanes at each address. A routine of ours counts as one, since each costs a look at a stack."""
        warps = await self.warps()
        parts: dict[int, list[tuple[Warp, int]]] = defaultdict(list)
        for warp in warps:
            parts[warp.address].append((warp, warp.active))
        diverged = [warp for warp in warps if warp.divergent]
        if not exact:
            kinds = {(warp.address, warp.active, warp.divergent): warp for warp in reversed(diverged)}
            diverged = (
                diverged if len(diverged) <= _MAX_DIVERGED_SAMPLES else list(kinds.values())[:_MAX_DIVERGED_SAMPLES]
            )
        # The table of warps has no address for a lane that is waiting for its turn.
        blocks = list(dict.fromkeys((warp.launch, warp.block) for warp in diverged))
        results = await self._mi.pipeline(
            [f"-cuda-info-threads kernel {key.key} block {show(block)}" for key, block in blocks]
        )
        for block, result in zip(blocks, results, strict=True):
            masks: dict[int, int] = defaultdict(int)
            for row in tables.rows(result):
                size = block[0].grid.group_size
                first, last = (
                    flatten(parsing.coordinates(row[end]), size) for end in ("from_threadIdx", "to_threadIdx")
                )
                masks[int(row["virtual_pc"], 16)] |= (2 << last) - (1 << first)
            for warp, (address, mask) in itertools.product(await self.warps_of([block]), masks.items()):
                if waiting := mask >> warp.number * WARP_SIZE & warp.divergent:
                    parts[address].append((warp, waiting))
        merged: dict[int, list[tuple[Warp, int]]] = defaultdict(list)
        for address, found in parts.items():
            merged[await self.additions.start_of_routine(address) or address] += found
        return [Standing(found) for found in merged.values()]


class Standing:
    """Lanes at one address, as warps and masks."""

    def __init__(self, parts: list[tuple[Warp, int]]) -> None:
        self._parts = parts
        self.count = sum(mask.bit_count() for _, mask in parts)

    def __iter__(self) -> Iterator[Lane]:
        return (lane for warp, mask in self._parts for lane in warp.lanes(mask))

    @property
    def first(self) -> Lane:
        return next(iter(self))

    def split(self, lanes: Collection[Lane]) -> list[Standing]:
        """Those among `lanes`, and the others."""
        masks: dict[tuple[Launch, Vec3, int], int] = defaultdict(int)
        for lane in lanes:
            number, bit = divmod(tables.rank(lane), WARP_SIZE)
            masks[lane.launch, lane.group, number] |= 1 << bit
        among = [(warp, mask & masks[warp.launch, warp.block, warp.number]) for warp, mask in self._parts]
        others = [(warp, mask & ~own) for (warp, mask), (_, own) in zip(self._parts, among, strict=True)]
        return [Standing(parts) for each in (among, others) if (parts := [part for part in each if part[1]])]

    def by_warp(self) -> list[Standing]:
        return [Standing([part]) for part in self._parts]
