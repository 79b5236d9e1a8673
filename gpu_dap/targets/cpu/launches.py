"""Learns of each launch before its first work-item runs, while that is of any use."""

from __future__ import annotations

from gpu_dap.control.breakpoints import Binding
from gpu_dap.control.debuggee import Debuggee
from gpu_dap.control.halts import Halt, Hook
from gpu_dap.model.lanes import HostThread, Launch
from gpu_dap.model.stops import Stop
from gpu_dap.targets.cpu.code import CodeCache
from gpu_dap.targets.cpu.kernels import Kernels
from gpu_dap.targets.cpu.probes import follows_the_grid
from gpu_dap.targets.cpu.snapshot import is_users_code
from gpu_dap.targets.cpu.workers import RUN_GROUP, Workers
from gpu_dap.targets.host.hooks import Hooks

_START = "Intel::OpenCL::CPUDevice::NDRange::Init"
_FINISH = "Intel::OpenCL::CPUDevice::NDRange::Finish"
# Stands for a thread whose launch may be past its start already.
_UNSEEN = HostThread(0)


def _needs_launches(binding: Binding) -> bool:
    """Any other breakpoint costs a launch nothing. A log line names its launch, and a filter's miss is reported."""
    is_missed = binding.is_outside_its_grids
    return binding.breakpoint.message is not None or is_missed or follows_the_grid(binding.condition, binding.grids)


class LaunchWatch:
    """The grid is complete only when a group runs. A hook there is on from a launch's start until then."""

    def __init__(self, debuggee: Debuggee, hooks: Hooks, code: CodeCache, kernels: Kernels) -> None:
        self._sites, self._bindings, self._notices = debuggee.sites, debuggee.bindings, debuggee.notices
        self._hooks, self._code, self._kernels = hooks, code, kernels
        self._stops_at_launches = debuggee.config.break_on_launch
        self._watch: tuple[Hook, Hook] | None = None
        self._finish_hook: Hook | None = None
        # How many launches are running, while their ends are watched.
        self._running: int | None = None
        self._latest: Launch | None = None
        self._starting = {_UNSEEN}
        self._greeted: set[Launch] = set()
        self._last_starter: HostThread | None = None
        # The thread that starts a launch runs its first group. For `breakOnLaunch` it goes ahead of the others.
        self.leader: HostThread | None = None

    @property
    def only_launch(self) -> Launch | None:
        """The one that is running, if it is sure that no other will without a halt."""
        return self._latest if self._running == 1 and not self._starting else None

    async def _watch_ends(self, wanted: bool, workers: Workers) -> None:
        """What a probe has recorded is read at a halt, which must come before the host goes on."""
        if wanted and self._running is None:
            self._finish_hook = self._finish_hook or await self._hooks.on_function(_FINISH, self._finish)
            self._running = len({worker.launch for worker in await workers.all()})
        self._running = self._running if wanted else None
        await self._sites.enable(self._finish_hook.sites if self._finish_hook else [], wanted)

    async def _finish(self, thread: HostThread) -> None:
        # If others are left, it isn't known which.
        self._running, self._latest = self._running and self._running - 1, None

    async def update(self, workers: Workers) -> None:
        watched = [
            each for each in self._bindings if _needs_launches(each) and await self._code.at_each(each.locations)
        ]
        counts = any(binding.breakpoint.needs_every_lane for binding in watched)
        if counts or self._finish_hook:
            await self._watch_ends(counts, workers)
        wanted = bool(watched) or self._stops_at_launches
        if wanted and not self._watch:
            self._watch = (
                await self._hooks.on_function(_START, self._start),
                await self._hooks.on_function(RUN_GROUP, self._group),
            )
        if self._watch:
            await self._sites.enable(self._watch[0].sites, wanted)
            await self._sites.enable(self._watch[1].sites, wanted and bool(self._starting))
        if not wanted:
            self._starting = {_UNSEEN}

    async def _start(self, thread: HostThread) -> None:
        self._starting.add(thread)
        self._running = None if self._running is None else self._running + 1
        self._last_starter = thread
        self._greeted.clear()

    async def _group(self, thread: HostThread) -> None:
        self._starting -= {thread, _UNSEEN}
        (block,) = await self._hooks.numbers(thread, "$rsi")
        found = await self._kernels.launch_at(block)
        if not found:
            self._latest = None
            if not await self._kernels.is_the_runtimes_own(block):
                self._notices.say(
                    "A kernel without debug information is running, and can't stop. Build OpenCL kernels from source "
                    "(not from cached binaries), and SYCL programs with -g -O0.",
                    once=True,
                )
        elif found[0] not in self._greeted:
            self._greeted.add(found[0])
            await self.note(*found)
            if self._stops_at_launches and self._last_starter:
                await self._stop_at_first_line(found[1])

    async def note(self, launch: Launch, wrapper: int) -> None:
        """Tell the breakpoints in the launch's code about its grid."""
        self._latest = launch
        functions = [function.code for function in await self._code.called_from(wrapper)]
        for binding in self._bindings:
            if any(code.start <= each.address < code.end for code in functions for each in binding.locations):
                self._bindings.note_grid(binding, launch.grid)

    async def _stop_at_first_line(self, wrapper: int) -> None:
        """Whichever item comes first stops, so none has run."""
        called = (await self._code.called_from(wrapper))[1:]
        if not (code := next((function.code for function in called if is_users_code(function.code)), None)):
            return

        async def entered(halt: Halt) -> Stop:
            self.leader = None
            await self._sites.delete(entry.sites)
            return Stop("entry", halt.thread, "A kernel has been launched")

        entry = Hook(entered)
        await self._sites.insert(entry, [f"*{code.first_statement:#x}"])
        self.leader = self._last_starter
