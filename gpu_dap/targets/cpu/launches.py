"""Tells breakpoints of the grids that their code runs on, and stops at each launch for `breakOnLaunch`."""

from __future__ import annotations

from gpu_dap.control.debuggee import Debuggee
from gpu_dap.control.halts import Halt, Hook
from gpu_dap.model.lanes import HostThread, Launch
from gpu_dap.model.stops import Stop
from gpu_dap.targets.cpu.code import CodeCache, is_users_code
from gpu_dap.targets.cpu.kernels import Kernels, Running
from gpu_dap.targets.cpu.workers import RUN_GROUP
from gpu_dap.targets.host.hooks import Hooks

_START = "Intel::OpenCL::CPUDevice::NDRange::Init"
# Stands for a thread whose launch may be past its start already.
_UNSEEN = HostThread(0)


class LaunchWatch:
    """The grid is complete only when a group runs. A hook there is on from a launch's start until then."""

    def __init__(self, debuggee: Debuggee, hooks: Hooks, code: CodeCache, kernels: Kernels) -> None:
        self._sites, self._bindings, self._notices = debuggee.sites, debuggee.bindings, debuggee.notices
        self._hooks, self._code, self._kernels = hooks, code, kernels
        self._stops_at_launches = debuggee.config.break_on_launch
        self._group_hook: Hook | None = None
        self._starting = {_UNSEEN}
        self._greeted: set[Launch] = set()
        self._last_starter: HostThread | None = None
        # The thread that starts a launch runs its first group. It goes ahead of the others.
        self.leader: HostThread | None = None

    async def update(self) -> None:
        if self._stops_at_launches and not self._group_hook:
            await self._hooks.on_function(_START, self._start)
            self._group_hook = await self._hooks.on_function(RUN_GROUP, self._group)
        if self._group_hook:
            await self._sites.enable(self._group_hook.sites, bool(self._starting))

    async def _start(self, thread: HostThread) -> None:
        self._starting.add(thread)
        self._last_starter = thread
        self._greeted.clear()

    async def _group(self, thread: HostThread) -> None:
        self._starting -= {thread, _UNSEEN}
        (block,) = await self._hooks.numbers(thread, "$rsi")
        found = await self._kernels.launch_at(block)
        if not found:
            if not await self._kernels.is_the_runtimes_own(block):
                self._notices.say(
                    "A kernel without debug information is running, and can't stop. Build OpenCL kernels from source "
                    "(not from cached binaries), and SYCL programs with -g -O0.",
                    once=True,
                )
        elif found.launch not in self._greeted:
            self._greeted.add(found.launch)
            await self.note_running(found)
            if self._last_starter:
                await self._stop_at_first_line(found.wrapper)

    async def note_running(self, running: Running) -> None:
        """Only one of its items can tell a reduction's grid."""
        if not running.is_reduction:
            await self.note(running.launch, running.wrapper)

    async def note(self, launch: Launch, wrapper: int) -> None:
        """Tell the breakpoints in the launch's code about its grid."""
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
