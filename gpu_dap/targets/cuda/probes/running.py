"""The probes of one process: armed before each resume, and read at each halt."""

from __future__ import annotations

from collections import defaultdict
from dataclasses import dataclass, field
from typing import TYPE_CHECKING

from gpu_dap.control.breakpoints import Binding, Hit
from gpu_dap.control.debuggee import Debuggee
from gpu_dap.control.halts import Hook
from gpu_dap.control.logged import LoggedRows
from gpu_dap.control.snapshot import Snapshots
from gpu_dap.mi.records import Fields
from gpu_dap.model import names
from gpu_dap.model.grid import vec3
from gpu_dap.model.lanes import Dialect, HostThread, Lane, Launch, Thread
from gpu_dap.model.mangling import demangled
from gpu_dap.targets.cuda.probes import table
from gpu_dap.targets.cuda.probes.arming import Arming
from gpu_dap.targets.cuda.probes.compiling import Log, Part
from gpu_dap.targets.cuda.probes.instance import Instance
from gpu_dap.targets.cuda.probes.instances import Instances, launch_number
from gpu_dap.targets.cuda.probes.interpreter import UNDECIDED_SHIFT
from gpu_dap.targets.cuda.probes.loading import DRIVER, Loader
from gpu_dap.targets.cuda.probes.ranges import Ranges
from gpu_dap.targets.cuda.snapshot import CudaSnapshot
from gpu_dap.targets.cuda.tables import WARP_SIZE
from gpu_dap.targets.host.hooks import Hooks
from gpu_dap.targets.host.origins.routines import PREFIX

if TYPE_CHECKING:
    from gpu_dap.targets.cuda.probes.records import Batch

# With more lanes than this, the user is told why a breakpoint has no probe.
SLOW_GRID = 4096
# After any of these a table may be gone, with its records.
_UNLOADING = {
    DRIVER: (
        *("cuLibraryUnload", "cuModuleUnload", "cuCtxDestroy_v2"),
        *("cuDevicePrimaryCtxReset", "cuDevicePrimaryCtxReset_v2"),
    ),
    "libc.so": ("exit", "_exit"),
}


@dataclass
class _Stopped:
    """The lanes that a breakpoint's probes have stopped."""

    matches: list[Lane] = field(default_factory=list)
    undecided: list[Lane] = field(default_factory=list)
    are_counted: bool = False


class Probes:
    def __init__(self, debuggee: Debuggee, snapshots: Snapshots[CudaSnapshot], hooks: Hooks, loader: Loader) -> None:
        self._debuggee, self._snapshots, self._hooks, self._loader = debuggee, snapshots, hooks, loader
        self.instances = Instances(debuggee, loader)
        self.arming = Arming(debuggee, self.instances)
        self._ranges = Ranges(debuggee, snapshots, hooks)
        self._unloading: list[Hook] = []
        self._is_unloading = False
        self._halted: Lane | None = None
        self._stopped: dict[Binding, _Stopped] = {}

    @property
    def are_possible(self) -> bool:
        return self._loader.is_installed

    @property
    def are_logging(self) -> bool:
        return any(binding.breakpoint.message is not None for binding in self.arming.replaced)

    @property
    def watch_all_stores(self) -> bool:
        """Whether no launch can come that a data breakpoint has yet to be prepared for."""
        return self._loader.guards_all_stores and self.instances.are_all_found

    async def number_of(self, key: str, grid_id: int) -> int | None:
        return await self.instances.number_of(key, grid_id)

    async def rules_out_barrier(self, address: int) -> bool:
        code = await self.instances.code_at(address)
        return bool(code and (code.is_trap or not code.has_barriers))

    async def start_of_routine(self, address: int) -> int | None:
        code = await self.instances.code_at(address)
        return code.start if code and code.address.symbol.startswith(PREFIX) else None

    def have_one_caller(self) -> bool:
        is_plain = not self.arming.watched and not self._debuggee.config.check
        return is_plain and sum(each.armed_guards for each in self.instances) <= 1

    async def prepare(self) -> None:
        if self._is_unloading:
            # The module may be loaded again, with a table that is blank. Its first arrival then halts.
            await self.arming.replace({})
            return
        if self.arming.watched:
            await self.instances.find_all()
        if self._halted:
            await self._look_ahead(self._halted)
        await self.arming.arm(self._ranges.listing)
        is_armed = any(instance.is_armed for instance in self.instances)
        if is_armed and not self._unloading:
            self._unloading = [
                await self._hooks.on_function(name, self._on_unload, library)
                for library, functions in _UNLOADING.items()
                for name in functions
            ]
        await self._debuggee.sites.enable((site for hook in self._unloading for site in hook.sites), is_armed)

    async def _look_ahead(self, lane: Lane) -> None:
        """A probe that must ask about memory costs a halt. The lane can often tell where its pointers lead."""
        for binding in self._debuggee.bindings:
            if binding not in self.arming.replaced and await self.arming.guarded(binding):
                nodes = [node for tree in binding.breakpoint.expressions for node in tree.walk()]
                await self._ranges.learn_from(lane, nodes)

    async def _on_unload(self, thread: HostThread) -> None:
        self._is_unloading = True
        await self._ranges.forget()

    async def has_trapped_at(self, address: int) -> bool:
        code = await self.instances.code_at(address)
        return bool(code and code.is_trap)

    async def collect(self, focus: Fields | None) -> Lane | None:
        """At each halt, first of all. Log lines are delivered, and stops kept for `hits`. Gives the halt's lane."""
        self._is_unloading, self._stopped = False, defaultdict(_Stopped)
        await self.instances.refresh()
        self.arming.read_counts()
        for instance in self.instances:
            compiler = self.arming.compiler(instance)
            if not compiler.owners:
                continue
            async for batch in instance.records(compiler.sizes):
                owner = compiler.owners[batch.owner]
                if isinstance(owner, Log):
                    self._log(instance, owner, batch)
                else:
                    await self._keep(instance, owner, batch)
            if wanted := instance.word(table.WANTED):
                await instance.set_word(table.WANTED, 0)
                await self._ranges.learn(~wanted % (1 << 64))
            await instance.release()
        self._halted = await self._snapshots.now.device.focused(focus) if focus else None
        return self._halted

    def _log(self, instance: Instance, log: Log, batch: Batch) -> None:
        symbol = instance.rebuilt.kernels[batch.launch >> table.NUMBER_BITS] if batch.launch else "kernel"
        name, number = names.demangled_kernel(demangled(symbol)), launch_number(batch.launch)
        launch = Launch(f"grid {batch.grid_id}", name, batch.grid, Dialect.CUDA, WARP_SIZE, number)
        self._debuggee.bindings.note_grid(log.part.binding, batch.grid)
        self._debuggee.notices.log_rows(
            LoggedRows(log.part.binding, launch, batch.items, batch.values, log.types, log.part.counts, log.forms)
        )

    async def _keep(self, instance: Instance, parts: tuple[Part | None, ...], batch: Batch) -> None:
        device = self._snapshots.now.device
        for launch in await device.launches_of(batch.grid_id, batch.grid):
            # For a while, cuda-gdb may not list some lanes of a warp that has diverged around a `printf`.
            is_listed = batch.are_in(await device.warps_of((launch, block) for block in batch.blocks))
            for tag in batch.tags[~is_listed].tolist():
                await instance.hand_back(tag)
            for bit, part in ((bit, part) for bit, part in enumerate(parts) if part):
                stopped = self._stopped[part.binding]
                stopped.are_counted = part.counts
                for shift, lanes in ((bit, stopped.matches), (bit + UNDECIDED_SHIFT, stopped.undecided)):
                    items = batch.items[is_listed & (batch.values[0] & 1 << shift != 0)].tolist()
                    lanes += (Lane(launch, vec3(item)) for item in sorted(items, key=lambda item: item[::-1]))

    def writers(self, binding: Binding) -> list[Lane]:
        """The lanes that have just stored to a data breakpoint's bytes."""
        return self._stopped[binding].matches if binding in self._stopped else []

    def hits(self, binding: Binding, trapped: Thread) -> list[Hit]:
        """The lanes of the warp that has made the halt come first: they stand at the trap."""
        stopped = self._stopped.get(binding) or _Stopped()
        if stopped.undecided:
            self._ranges.forget_refusals()

        def ordered(lanes: list[Lane]) -> list[Lane]:
            group = (trapped.launch.key, trapped.group) if isinstance(trapped, Lane) else None
            return sorted(lanes, key=lambda lane: (lane.launch.key, lane.group) != group)

        sure = Hit(binding, ordered(stopped.matches), is_met=True, is_counted=stopped.are_counted)
        unsure = Hit(binding, ordered(stopped.undecided), estimate=len(stopped.undecided))
        return [hit for hit in (sure, unsure) if hit.threads]

    def explain_slowness(self, binding: Binding) -> None:
        """For a breakpoint that has been reached where it has no guard."""
        if not self.are_possible:
            cause = "only a program that gpu-dap has launched gets probes"
        elif self._loader.obstacle:
            cause = f"a module can't be rebuilt: {self._loader.obstacle}"
        else:
            cause = "its module was loaded before it was set, and is large, optimised or recursive. Restart the session"
        effect = (
            "@launch never matches" if binding.breakpoint.names_launches else "each warp halts the GPU, which is slow"
        )
        self._debuggee.notices.say(
            f"The breakpoint at {binding.location} can't be checked inside the kernel, so {effect}. "
            f"That is because {cause}.",
            once=True,
        )
