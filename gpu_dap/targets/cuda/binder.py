"""Breakpoints in CUDA kernels, where one halt stands for many warps."""

from __future__ import annotations

from dataclasses import replace

from gpu_dap.control.breakpoints import Binding, Hit
from gpu_dap.control.debuggee import Debuggee
from gpu_dap.control.halts import Halt
from gpu_dap.control.snapshot import Snapshots
from gpu_dap.model.breakpoints import Data, SourceLine, Status
from gpu_dap.model.lanes import Lane, Thread
from gpu_dap.targets.cuda import arrivals
from gpu_dap.targets.cuda.conditions import DelegatedConditions
from gpu_dap.targets.cuda.departures import Departures
from gpu_dap.targets.cuda.snapshot import CudaSnapshot
from gpu_dap.targets.cuda.watches import DeviceWatches
from gpu_dap.targets.host.binder import HostBinder, unbound


class CudaBinder(HostBinder):
    never_bound_hint = (
        "A kernel needs `nvcc -G` or `-lineinfo`, a template must be instantiated, and the line must have code. "
        "If the file has moved since it was built, set `sourceFileMap`."
    )

    def __init__(
        self,
        debuggee: Debuggee,
        snapshots: Snapshots[CudaSnapshot],
        conditions: DelegatedConditions,
        departures: Departures,
        watches: DeviceWatches,
    ) -> None:
        super().__init__(debuggee, snapshots)
        self._snapshots, self._conditions, self._departures, self._watches = snapshots, conditions, departures, watches

    async def _on_device(self, data: Data) -> Data | None:
        memory = self._snapshots.now.memory
        address = await memory.resolved(data.address)
        return replace(data, address=address) if await memory.holds(address) else None

    async def check_watchable(self, data: Data) -> None:
        if on_device := await self._on_device(data):
            self._watches.check(on_device)
        else:
            await super().check_watchable(data)

    async def bind(self, binding: Binding) -> None:
        if not isinstance(binding.location, Data):
            await super().bind(binding)
            await self._conditions.offer(binding)
        elif on_device := await self._on_device(binding.location):
            binding.location = on_device
            await self._watches.add(binding, on_device)
        else:
            await super().bind(binding)

    async def unbind(self, binding: Binding) -> None:
        self._departures.drop(binding)
        await self._conditions.remove(binding)
        if binding in self._watches:
            await self._watches.remove(binding)
        await super().unbind(binding)

    def status(self, binding: Binding) -> Status:
        location, locations = binding.location, binding.locations
        if any(each.rejects_condition for each in locations) and not any(each.enabled for each in locations):
            return Status(
                False,
                getattr(location, "line", None),
                f"cuda-gdb can't evaluate `{binding.condition.expression}` at {location}, so the breakpoint is off. "
                "Use names that are in scope there.",
            )
        # Until its module loads, a kernel's line binds to a host stub or to some later line.
        status = super().status(binding)
        if isinstance(location, SourceLine) and status.line != location.line and not binding.reached_line:
            status = unbound(binding)
        if status.pending:
            cure = "A kernel needs `nvcc -G` or `-lineinfo`, and a template must be instantiated."
            return replace(status, message=f"{status.message} {cure}")
        return status

    async def hits(self, halt: Halt, stepped: Thread | None) -> list[Hit]:
        device, lane = self._snapshots.now.device, halt.thread if isinstance(halt.thread, Lane) else None
        hits = await self._watches.hits(halt)
        if not lane:
            hits += [hit for hit in await super().hits(halt, stepped) if not self._conditions.fails(hit.binding, halt)]
        for binding in self._bindings:
            if lane and binding.is_at(halt.frame.address):
                self._bindings.note_grid(binding, lane.launch.grid)
            is_step = isinstance(stepped, Lane)
            if hit := await arrivals.hit(device, self._conditions, self._departures, binding, halt, is_step):
                hits.append(hit)
        return hits
