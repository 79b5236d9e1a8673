"""Data breakpoints on device memory, where cuda-gdb's own never fire.

Every store instruction of a running kernel gets a breakpoint just after it. At each halt the watched
bytes are compared; when they have changed, the writer is the lane whose store had that address.
"""

from __future__ import annotations

from dataclasses import replace
from typing import TYPE_CHECKING

from gpu_dap.model.breakpoints import Breakpoint, Data
from gpu_dap.model.errors import UserError
from gpu_dap.model.lanes import Lane, Place
from gpu_dap.model.stops import Halt
from gpu_dap.targets import watchpoints
from gpu_dap.targets.base import Hit, passes_filter
from gpu_dap.targets.cuda import faults, sass
from gpu_dap.targets.cuda.instrumentation import Instrumentation
from gpu_dap.targets.cuda.memory import WINDOW
from gpu_dap.targets.cuda.tables import Warp

if TYPE_CHECKING:
    from gpu_dap.targets.cuda.target import CudaTarget

MAX_SIZE = 4096


class DeviceWatches:
    def __init__(self, target: CudaTarget) -> None:
        self._target = target
        self._values: dict[Breakpoint, bytes] = {}
        self.stores = Instrumentation(target, lambda code: code.writes_memory and code.space != "local", sass.SIZE)

    def __bool__(self) -> bool:
        return bool(self._values)

    def __contains__(self, point: Breakpoint) -> bool:
        return point in self._values

    def check(self, data: Data) -> None:
        if data.address.space not in ("", "shared"):
            raise UserError(
                f"{data.label} is in {data.address.space} memory, which only its own lane can write. "
                "Use a breakpoint with a filter and a condition."
            )
        if data.size > MAX_SIZE:
            raise UserError(f"{data.label} has {data.size} bytes, and at most {MAX_SIZE} can be watched. Watch a part.")

    async def add(self, point: Breakpoint, data: Data) -> None:
        self.check(data)
        self._values[point] = await self._target.read_memory(data.address, data.size)
        await self.stores.cover_running()

    async def remove(self, point: Breakpoint) -> None:
        del self._values[point]
        if not self._values:
            await self.stores.clear()

    async def hits(self, halt: Halt) -> list[Hit]:
        found = []
        for point, old in list(self._values.items()):
            data = point.location
            assert isinstance(data, Data)
            new = await self._read(data)
            if len(new) < data.size:
                point.error = f"The memory of {data.label} is gone, so its data breakpoint is off."
                await self.remove(point)
                self._target.observer.breakpoints_changed()
            elif new != old:
                self._values[point] = new
                found.append(await self._hit(point, data, old, new, halt))
        return found

    async def _read(self, data: Data) -> bytes:
        address = data.address
        if address.place and address.place.lane:
            # Shared memory lives while any lane of its block does.
            block = await self._target.neighbours(address.place.lane, "group")
            if not block:
                return b""
            address = replace(address, place=Place(block[0]))
        return await self._target.memory.read(address, data.size)

    async def _hit(self, point: Breakpoint, data: Data, old: bytes, new: bytes, halt: Halt) -> Hit:
        changed = [index for index, (before, after) in enumerate(zip(old, new, strict=True)) if before != after]
        writers = await self._writers(data, data.address.offset + changed[0])
        if not writers:
            note = f"{watchpoints.change(data, old, new)}, by a copy or by code that isn't watched"
            return Hit(point, [halt.thread], note)
        wanted = [lane for lane in writers if passes_filter(point, lane)]
        writer = (wanted or writers)[0]
        frame = await self._target.frame_before(writer, sass.SIZE)
        return Hit(point, wanted, watchpoints.describe(data, old, new, writer.name, frame))

    async def _writers(self, data: Data, byte: int) -> list[Lane]:
        """The lanes of the first warp found that have just stored to the byte."""
        owner = data.address.place and data.address.place.lane
        device = self._target.device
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
        return await faults.addresses_accessed(self._target, lanes, code, len(code) - 1)
