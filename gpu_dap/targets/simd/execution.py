"""Running waves. A step stays on its lane, and waits while the lane is masked off."""

from __future__ import annotations

import contextlib
from collections.abc import AsyncIterator

from gpu_dap.control.debuggee import Debuggee
from gpu_dap.control.halts import Cause, Go, Halt, Resume
from gpu_dap.control.settings import ONE_THREAD, values_in
from gpu_dap.mi.records import Fields
from gpu_dap.model.lanes import HostThread, Place, Thread
from gpu_dap.model.stops import StepKind
from gpu_dap.targets.host.execution import plain_step
from gpu_dap.targets.host.places import host_selection
from gpu_dap.targets.simd.parts import SimdParts
from gpu_dap.targets.simd.waves import on_device

_WAVE_ENDED = ("no-resumed", "unavailable")


class SimdExecution:
    def __init__(self, debuggee: Debuggee, parts: SimdParts) -> None:
        self._mi, self._notices, self._sites = debuggee.mi, debuggee.notices, debuggee.sites
        self._snapshots, self._reader = parts.snapshots, parts.reader
        self._conditions, self._entries, self._origins = parts.conditions, parts.entries, parts.origins
        self._stops_at_launches = debuggee.config.break_on_launch
        self._selection_is_gone = False

    async def prepare(self) -> None:
        await self._origins.update()
        if self._stops_at_launches:
            await self._entries.watch()
        locking = values_in(ONE_THREAD, *await self._mi.pipeline([f"-gdb-show {ONE_THREAD}"]))
        # That for calls, which Intel's GDB has apart, holds up no step.
        if locked := [name for name, value in locking.items() if value in ("on", "step") and not name.endswith("eval")]:
            await self._mi.pipeline([f"-gdb-set {name} off" for name in locked])
            self._notices.say(
                "scheduler-locking has been turned off again: with it, a step never gets past a barrier, and a "
                "pause can hang the debugger. A step stays on its lane without it."
            )
        await self._conditions.take_back_rejected()
        if self._selection_is_gone:
            # The debugger refuses to continue while a thread that has ended is selected.
            await self._mi.pipeline(host_selection(await self._snapshots.now.device.host_place())[:1])
            self._selection_is_gone = False

    @contextlib.asynccontextmanager
    async def running(self, order: Resume) -> AsyncIterator[Resume]:
        async with self._sites.suspended(self._entries.too_early()):
            yield await self._entries.in_place_of(order)

    async def interpret(self, halt: Halt, stepped: Thread | None) -> Halt:
        self._entries.note(halt)
        return await self._entries.review(await self._with_lane(halt, stepped))

    async def _with_lane(self, halt: Halt, stepped: Thread | None) -> Halt:
        device, record = self._snapshots.now.device, halt.record
        if "thread-id" not in record or record.get("reason") in _WAVE_ENDED:
            self._selection_is_gone = True
            return halt._replace(cause=Cause.INTERNAL, thread=(await device.host_place()).thread)
        device.halted_in = halt.host.number
        if not (lanes := await device.lanes_in(halt.host.number)):
            return halt
        if stepped in lanes.indices:
            return halt._replace(thread=stepped)
        mask = self._reader.hit_mask(record) or lanes.active
        current = 1 << int(record["lane-id"]) if "lane-id" in record else 0
        return halt._replace(thread=lanes.first(mask & current or mask) or halt.host)

    async def step(self, go: Go, thread: Thread, kind: StepKind) -> Halt | None:
        if not on_device(thread):
            return await plain_step(self._snapshots, go, thread, kind)
        wave, onward = (
            (await self._snapshots.now.device.running_slot(thread)).number,
            Resume(StepKind.OVER.value, Place(thread)),
        )

        async def is_waiting() -> bool:
            # The lane is still in the same wave, so no other need be listed.
            await self._snapshots.now.device.wave(wave)
            slot = await self._snapshots.now.device.slot(thread)
            return bool(slot and not slot.is_active and not kind.by_instruction)

        async def go_until_active(order: Resume) -> Halt:
            """The lines that the wave runs while the lane is masked off are not the lane's."""
            halt = await go(order)
            while await is_waiting():
                halt = await go(onward)
            return halt

        if not await is_waiting():
            return await plain_step(self._snapshots, go_until_active, thread, kind)
        halt = await go_until_active(onward)
        return None if await self._snapshots.now.device.slot(thread) else halt

    async def missed_halt(self) -> Fields | None:
        return await self._entries.missed_halt()

    async def running_threads(self) -> list[HostThread]:
        rows = (await self._mi.send("-thread-info"))["threads"]
        return [HostThread(int(row["id"]), row.get("name", "")) for row in rows if self._reader.is_host(row)]

    async def check_call(self) -> None:
        pass
