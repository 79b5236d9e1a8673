"""Breakpoints in kernels that the runtime compiles, and releases, as the program runs."""

from __future__ import annotations

from gpu_dap.control.breakpoints import Binding, Hit, places_of
from gpu_dap.control.debuggee import Debuggee
from gpu_dap.control.halts import Halt
from gpu_dap.control.snapshot import Snapshots
from gpu_dap.model.breakpoints import Function, Instruction
from gpu_dap.model.lanes import HostThread, Thread
from gpu_dap.targets.cpu.buffers import BufferWatch
from gpu_dap.targets.cpu.builds import Builds
from gpu_dap.targets.cpu.code import BODY_PREFIX, CodeCache
from gpu_dap.targets.cpu.conditions import Conditions
from gpu_dap.targets.cpu.counter import LaunchCounter
from gpu_dap.targets.cpu.hooks import CpuHooks
from gpu_dap.targets.cpu.launches import LaunchWatch
from gpu_dap.targets.cpu.planner import Planner
from gpu_dap.targets.cpu.snapshot import CpuSnapshot
from gpu_dap.targets.host.binder import HostBinder

# gdb's interface for compiled code: the runtime calls this function when it has made or released some.
CODE_EVENT = "__jit_debug_register_code"
# The second number in this tells which. Its first pointer is to an entry, whose third is to the object file.
_JIT_DESCRIPTOR, _REGISTERED = "__jit_debug_descriptor", 1


class CpuBinder(HostBinder):
    def __init__(
        self,
        debuggee: Debuggee,
        snapshots: Snapshots[CpuSnapshot],
        hooks: CpuHooks,
        code: CodeCache,
        builds: Builds,
        launches: LaunchWatch,
        counter: LaunchCounter,
        conditions: Conditions,
        planner: Planner,
    ) -> None:
        super().__init__(debuggee, snapshots)
        self._snapshots, self._code, self._launches, self._conditions = snapshots, code, launches, conditions
        self._hooks, self._counter, self._planner = hooks, counter, planner
        self._builds, self._buffers = builds, BufferWatch(debuggee, hooks)

    @property
    def counts_launches(self) -> bool:
        return self._counter.counts

    async def bind(self, binding: Binding) -> None:
        location = binding.location
        if isinstance(location, Function) and location.name.isidentifier():
            await self._sites.insert(binding, places_of(location) + places_of(Function(BODY_PREFIX + location.name)))
        else:
            await super().bind(binding)
        await self._buffers.update()
        if binding.wants_probe:
            for worker in await self._snapshots.now.workers.all():
                await self._launches.note(worker.launch, worker.stack[-1].address)

    async def unbind(self, binding: Binding) -> None:
        await super().unbind(binding)
        await self._buffers.update()

    async def on_code_event(self, thread: HostThread) -> None:
        """gdb keeps a breakpoint in a kernel that the program has released, and then can't resume."""
        descriptor = await self._hooks.address_of(_JIT_DESCRIPTOR)
        is_new = await self._hooks.numbers(thread, f"((int*){descriptor})[1]") == [_REGISTERED]
        await self._counter.on_code_event(is_new)
        if is_new:
            self._code.note_new_code()
            self._builds.note_module(*await self._hooks.numbers(thread, f"((long**){descriptor})[1][2]"))
            return
        gone = await self._code.released([each.address for binding in self._bindings for each in binding.locations])
        for binding in self._bindings:
            if not isinstance(binding.location, Instruction) and any(
                each.address in gone for each in binding.locations
            ):
                await self.unbind(binding)
                await self.bind(binding)

    async def hits(self, halt: Halt, stepped: Thread | None) -> list[Hit]:
        now, address = self._snapshots.now, halt.frame.address
        reached = self._bindings.at(address) if halt.is_arrival else []
        worker = await now.workers.on(halt.host) if reached else None
        if worker and not worker.calls:
            # A kernel's name, and its first and last lines, also bind to its wrapper, which is no item's.
            for site in (site for binding in reached if len(binding.locations) > 1 for site in binding.sites):
                if site.is_at(address):
                    await self._sites.disable_at(site, address)
            return await self._watchpoints.hits(halt)
        if (
            reached
            and not worker
            and any(each.condition.filter for each in reached)
            and await self._code.function(address)
        ):
            self._notices.say(
                "The work-items of a kernel that `enqueue_kernel` has started aren't known, so no filter can be "
                "checked. Each stops as its host thread.",
                once=True,
            )
            return [Hit(binding, [halt.thread]) for binding in reached]
        if worker and not worker.lane:
            self._notices.say("The work-item's id can't be read here, so no filter can be checked.")
            return [Hit(binding, [halt.thread]) for binding in reached]
        if worker and worker.lane:
            for binding in reached:
                self._bindings.note_grid(binding, worker.lane.launch.grid)
                await self._conditions.learn(binding, now, worker.lane)
                await self._planner.learn(binding, now, worker)
        return await super().hits(halt, stepped)
