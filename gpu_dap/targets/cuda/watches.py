"""Data breakpoints on device memory, where cuda-gdb's own never fire.

A store to the watched bytes halts the GPU, in its guard. In a kernel that has no guards, every store instruction gets
a breakpoint just after it instead, and the writer is the lane whose store had that address. At each halt the bytes are
compared with what they were.
"""

from __future__ import annotations

from dataclasses import replace

from gpu_dap.control.breakpoints import Binding, Hit
from gpu_dap.control.debuggee import Debuggee
from gpu_dap.control.halts import Halt
from gpu_dap.control.snapshot import Snapshots
from gpu_dap.model.breakpoints import Data
from gpu_dap.model.errors import UserError
from gpu_dap.model.filters import Filter, exactly
from gpu_dap.model.lanes import Lane, Place
from gpu_dap.targets import changes
from gpu_dap.targets.cuda import faults, sass
from gpu_dap.targets.cuda.memory import WINDOW
from gpu_dap.targets.cuda.probes import programs
from gpu_dap.targets.cuda.probes.running import SLOW_GRID, Probes
from gpu_dap.targets.cuda.snapshot import CudaSnapshot
from gpu_dap.targets.cuda.store_sites import StoreSites
from gpu_dap.targets.cuda.tables import Warp
from gpu_dap.targets.host.stacks import frame_before

MAX_SIZE = 4096


class DeviceWatches:
    def __init__(self, debuggee: Debuggee, snapshots: Snapshots[CudaSnapshot], probes: Probes) -> None:
        self._notices, self._snapshots, self._probes = debuggee.notices, snapshots, probes
        self._values: dict[Binding, bytes] = {}
        # Those whose bytes had changed at the last halt, by a lane that may have been about to say so.
        self._unclaimed: set[Binding] = set()
        self._stores = StoreSites(debuggee.sites)

    def __bool__(self) -> bool:
        return bool(self._values)

    def __contains__(self, binding: Binding) -> bool:
        return binding in self._values

    def check(self, data: Data) -> None:
        if data.address.space not in ("", "shared"):
            raise UserError(
                f"{data.label} is in {data.address.space} memory, which only its own lane can write. "
                "Use a breakpoint with a filter and a condition."
            )
        if data.size > MAX_SIZE:
            raise UserError(f"{data.label} has {data.size} bytes, and at most {MAX_SIZE} can be watched. Watch a part.")

    async def add(self, binding: Binding, data: Data) -> None:
        self.check(data)
        now, address = self._snapshots.now, data.address
        self._values[binding] = await now.memory.read(address, data.size)
        tests = programs.store_tests(address.offset, data.size, is_shared=bool(address.space))
        if owner := address.place and address.place.lane:
            tests += programs.warp_tests(
                await now.device.grid_id(owner.launch), Filter(group=exactly(owner.group)), None
            )
        self._probes.arming.watched[binding] = tests
        for warp in {warp.launch: warp for warp in await now.device.warps()}.values():
            await self.cover(warp.first_active)

    async def cover(self, lane: Lane) -> None:
        """Prepare the lane's kernel, unless it has guards."""
        now = self._snapshots.now
        code = await self._probes.instances.code_at((await now.stacks.stack(lane))[-1].address)
        if not code or not code.instance.rebuilt.watches_stores:
            await self._stores.cover(now, lane)
            if lane.launch.grid.total > SLOW_GRID:
                self._probes.explain_slowness(next(iter(self._values)))

    async def remove(self, binding: Binding) -> None:
        del self._values[binding], self._probes.arming.watched[binding]
        if not self._values:
            await self._stores.clear()

    async def hits(self, halt: Halt) -> list[Hit]:
        found = []
        for binding, old in list(self._values.items()):
            data = binding.location
            assert isinstance(data, Data)
            new = await self._read(data)
            if len(new) < data.size:
                binding.error = f"The memory of {data.label} is gone, so its data breakpoint is off."
                await self.remove(binding)
                self._notices.breakpoints_changed()
            elif new != old and (hit := await self._hit(binding, data, old, new, halt)):
                self._values[binding] = new
                self._unclaimed.discard(binding)
                found.append(hit)
        return found

    async def _read(self, data: Data) -> bytes:
        address = data.address
        if address.place and address.place.lane:
            # Shared memory lives while any lane of its block does.
            block = await self._snapshots.now.lanes.neighbours(address.place.lane, "group")
            if not block:
                return b""
            address = replace(address, place=Place(block[0]))
        return await self._snapshots.now.memory.read_device(address, data.size)

    async def _hit(self, binding: Binding, data: Data, old: bytes, new: bytes, halt: Halt) -> Hit | None:
        changed = [index for index, (before, after) in enumerate(zip(old, new, strict=True)) if before != after]
        writers = self._probes.writers(binding) or await self._writers(data, data.address.offset + changed[0])
        may_follow = any(self._probes.instances) and await self._snapshots.now.device.launches()
        if not writers and may_follow and binding not in self._unclaimed:
            self._unclaimed.add(binding)
            return None
        if not writers:
            note = f"{changes.change(data, old, new)}, by a copy or by code that isn't watched"
            return Hit(binding, [halt.thread], note)
        wanted = [lane for lane in writers if binding.breakpoint.admits(lane)]
        writer = (wanted or writers)[0]
        frame = await frame_before(self._snapshots.now.mi, self._snapshots.now.stacks, writer, sass.SIZE)
        return Hit(binding, wanted, changes.describe(data, old, new, writer.name, frame))

    async def _writers(self, data: Data, byte: int) -> list[Lane]:
        """The lanes of the first warp found that have just stored to the byte."""
        if not self._stores.code:
            return []
        owner = data.address.place and data.address.place.lane
        device = self._snapshots.now.device
        everyone = await (device.warps_of([(owner.launch, owner.group)]) if owner else device.warps())
        warps = [warp for warp in everyone if warp.address in self._stores.code]

        def distance(address: int | None) -> int:
            return 1 << 64 if address is None else byte - (address % WINDOW if owner else address)

        # A warp's lanes mostly store next to each other, so its first lane tells where to look first.
        firsts = {warp: await self._addresses(warp, [warp.first_active]) for warp in warps}
        for warp in sorted(warps, key=lambda warp: abs(distance(firsts[warp].get(warp.first_active)))):
            store = self._stores.code[warp.address][-1]
            if store.space in ("generic", "shared" if owner else "global"):
                addresses = await self._addresses(warp, list(warp.lanes(warp.active)))
                if lanes := [lane for lane, address in addresses.items() if 0 <= distance(address) < store.width]:
                    return lanes
        return []

    async def _addresses(self, warp: Warp, lanes: list[Lane]) -> dict[Lane, int | None]:
        code = self._stores.code[warp.address]
        return await faults.addresses_accessed(self._snapshots.now, lanes, code, len(code) - 1)
