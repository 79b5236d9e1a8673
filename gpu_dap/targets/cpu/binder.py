"""Breakpoints in kernels that the runtime compiles, and releases, as the program runs."""

from __future__ import annotations

from gpu_dap.control.breakpoints import Binding, Hit, places_of
from gpu_dap.control.debuggee import Debuggee
from gpu_dap.control.halts import Halt
from gpu_dap.control.snapshot import Snapshots
from gpu_dap.model.breakpoints import Function, Instruction, SourceLine, Status
from gpu_dap.model.lanes import HostThread, Thread
from gpu_dap.targets import kernel_sources
from gpu_dap.targets.cpu.code import BODY_PREFIX, CodeCache
from gpu_dap.targets.cpu.conditions import Conditions
from gpu_dap.targets.cpu.counter import LaunchCounter
from gpu_dap.targets.cpu.hooks import CpuHooks
from gpu_dap.targets.cpu.launches import LaunchWatch
from gpu_dap.targets.cpu.planner import Planner
from gpu_dap.targets.cpu.snapshot import CpuSnapshot
from gpu_dap.targets.host.binder import HostBinder, unbound

# gdb's interface for compiled code: the runtime calls this function when it has made or released some.
CODE_EVENT = "__jit_debug_register_code"
# The second number in this tells which.
_JIT_DESCRIPTOR, _REGISTERED = "__jit_debug_descriptor", 1


def _is_misbound(binding: Binding, line: int) -> bool:
    """gdb moves a breakpoint in a kernel's string to the next host line, until the kernel is built."""
    location = binding.location
    if not isinstance(location, SourceLine) or line == location.line:
        return False
    # The request may give only the file's name.
    paths = {location.path, *(each.file for each in binding.locations if each.file)}
    return any(kernel_sources.lies_in_string(path, location.line) for path in paths)


class CpuBinder(HostBinder):
    def __init__(
        self,
        debuggee: Debuggee,
        snapshots: Snapshots[CpuSnapshot],
        hooks: CpuHooks,
        code: CodeCache,
        launches: LaunchWatch,
        counter: LaunchCounter,
        conditions: Conditions,
        planner: Planner,
    ) -> None:
        super().__init__(debuggee, snapshots)
        self._snapshots, self._code, self._launches, self._conditions = snapshots, code, launches, conditions
        self._hooks, self._counter, self._planner = hooks, counter, planner

    @property
    def counts_launches(self) -> bool:
        return self._counter.counts

    async def bind(self, binding: Binding) -> None:
        location = binding.location
        if isinstance(location, Function) and location.name.isidentifier():
            await self._sites.insert(binding, places_of(location) + places_of(Function(BODY_PREFIX + location.name)))
        else:
            await super().bind(binding)
        if binding.wants_probe:
            for worker in await self._snapshots.now.workers.all():
                await self._launches.note(worker.launch, worker.stack[-1].address)

    async def on_code_event(self, thread: HostThread) -> None:
        """gdb keeps a breakpoint in a kernel that the program has released, and then can't resume."""
        descriptor = await self._hooks.address_of(_JIT_DESCRIPTOR)
        is_new = await self._hooks.numbers(thread, f"((int*){descriptor})[1]") == [_REGISTERED]
        await self._counter.on_code_event(is_new)
        if is_new:
            self._code.note_new_code()
            return
        gone = await self._code.released([each.address for binding in self._bindings for each in binding.locations])
        for binding in self._bindings:
            if not isinstance(binding.location, Instruction) and any(
                each.address in gone for each in binding.locations
            ):
                await self.unbind(binding)
                await self.bind(binding)

    def status(self, binding: Binding) -> Status:
        status = super().status(binding)
        is_astray = status.verified and not binding.reached_line and _is_misbound(binding, status.line or 0)
        return unbound(binding) if is_astray else status

    async def hits(self, halt: Halt, stepped: Thread | None) -> list[Hit]:
        now, address = self._snapshots.now, halt.frame.address
        reached = self._bindings.at(address) if halt.is_arrival else []
        worker = await now.workers.on(halt.host) if reached else None
        if worker and not worker.calls:
            # A kernel's first and last lines also bind to its wrapper, which runs for the group.
            for site in (site for binding in reached for site in binding.sites):
                if site.is_at(address) and len(site.locations) > 1:
                    await self._sites.disable_at(site, address)
            return await self._watchpoints.hits(halt)
        if worker and not worker.lane:
            self._notices.say("The work-item's id can't be read here, so no filter can be checked.")
            return [Hit(binding, [halt.thread]) for binding in reached]
        if worker and worker.lane:
            for binding in reached:
                self._bindings.note_grid(binding, worker.lane.launch.grid)
                await self._conditions.learn(binding, now, worker.lane)
                await self._planner.learn(binding, now, worker)
        hits = await super().hits(halt, stepped)
        return [hit for hit in hits if worker or not _is_misbound(hit.binding, halt.frame.line)]
