"""Data breakpoints on device memory, where cuda-gdb's own never fire.

Every store instruction of a running kernel gets a breakpoint just after it. At each halt the watched
bytes are compared; when they have changed, the writer is the lane whose store had that address.
"""

from __future__ import annotations

from dataclasses import replace

from gpu_dap.control.breakpoints import Binding, Hit
from gpu_dap.control.debuggee import Debuggee
from gpu_dap.control.halts import Halt
from gpu_dap.control.snapshot import Snapshots
from gpu_dap.model.breakpoints import Data
from gpu_dap.model.errors import UserError
from gpu_dap.model.lanes import Lane, Place
from gpu_dap.targets import changes
from gpu_dap.targets.cuda import faults, sass
from gpu_dap.targets.cuda.instrumentation import Instrumentation
from gpu_dap.targets.cuda.memory import WINDOW
from gpu_dap.targets.cuda.snapshot import CudaSnapshot
from gpu_dap.targets.cuda.tables import Warp
from gpu_dap.targets.host.stacks import frame_before

MAX_SIZE = 4096


class DeviceWatches:
    def __init__(self, debuggee: Debuggee, snapshots: Snapshots[CudaSnapshot]) -> None:
        self._notices, self._snapshots = debuggee.notices, snapshots
        self._values: dict[Binding, bytes] = {}
        self.stores = Instrumentation(
            debuggee.sites, lambda code: code.writes_memory and code.space != "local", sass.SIZE
        )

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
        self._values[binding] = await self._snapshots.now.memory.read(data.address, data.size)
        await self.stores.cover_running(self._snapshots.now)

    async def remove(self, binding: Binding) -> None:
        del self._values[binding]
        if not self._values:
            await self.stores.clear()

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
            elif new != old:
                self._values[binding] = new
                found.append(await self._hit(binding, data, old, new, halt))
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

    async def _hit(self, binding: Binding, data: Data, old: bytes, new: bytes, halt: Halt) -> Hit:
        changed = [index for index, (before, after) in enumerate(zip(old, new, strict=True)) if before != after]
        writers = await self._writers(data, data.address.offset + changed[0])
        if not writers:
            note = f"{changes.change(data, old, new)}, by a copy or by code that isn't watched"
            return Hit(binding, [halt.thread], note)
        wanted = [lane for lane in writers if binding.breakpoint.admits(lane)]
        writer = (wanted or writers)[0]
        frame = await frame_before(self._snapshots.now.mi, self._snapshots.now.stacks, writer, sass.SIZE)
        return Hit(binding, wanted, changes.describe(data, old, new, writer.name, frame))

    async def _writers(self, data: Data, byte: int) -> list[Lane]:
        """The lanes of the first warp found that have just stored to the byte."""
        owner = data.address.place and data.address.place.lane
        device = self._snapshots.now.device
        everyone = await (device.warps_of([(owner.launch, owner.group)]) if owner else device.warps())
        warps = [warp for warp in everyone if warp.address in self.stores.code]

        def distance(address: int | None) -> int:
            return 1 << 64 if address is None else byte - (address % WINDOW if owner else address)

        # A warp's lanes mostly store next to each other, so its first lane tells where to look first.
        firsts = {warp: await self._addresses(warp, [warp.first_active]) for warp in warps}
        for warp in sorted(warps, key=lambda warp: abs(distance(firsts[warp].get(warp.first_active)))):
            store = self.stores.code[warp.address][-1]
            if store.space in ("generic", "shared" if owner else "global"):
                addresses = await self._addresses(warp, list(warp.lanes(warp.active)))
                if lanes := [lane for lane, address in addresses.items() if 0 <= distance(address) < store.width]:
                    return lanes
        return []

    async def _addresses(self, warp: Warp, lanes: list[Lane]) -> dict[Lane, int | None]:
        code = self.stores.code[warp.address]
        return await faults.addresses_accessed(self._snapshots.now, lanes, code, len(code) - 1)
