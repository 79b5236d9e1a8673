"""Halts a program that has breakpoints in kernels before it ends, or becomes another."""

from __future__ import annotations

from gpu_dap.control.debuggee import Debuggee
from gpu_dap.control.halts import Hook
from gpu_dap.control.sites import Site
from gpu_dap.control.snapshot import Snapshot
from gpu_dap.model.lanes import HostThread
from gpu_dap.targets.cpu.patches import Patches
from gpu_dap.targets.host.hooks import Hooks

_EXEC = "execve"


class ExitWatch:
    def __init__(self, debuggee: Debuggee, hooks: Hooks, patches: Patches) -> None:
        self._sites, self._bindings, self._notices = debuggee.sites, debuggee.bindings, debuggee.notices
        self._hooks, self._patches = hooks, patches
        self._exit_hook: Hook | None = None
        self._exec_hook: Hook | None = None
        # The thread that is about to replace the program. Meanwhile there must be no patches.
        self.replacing: HostThread | None = None
        # gdb disables a breakpoint whose kernel goes with the old program.
        self._enabled: list[Site] = []

    async def update(self, now: Snapshot) -> None:
        if self.replacing and not any(
            _EXEC in frame.function for frame in (await now.stacks.stack(self.replacing))[:1]
        ):
            self.replacing = None
            await self._sites.enable(self._enabled, True)
        points = [binding.breakpoint for binding in self._bindings if binding.grids]
        if not self._exec_hook and points:
            self._exec_hook = await self._hooks.on_function(_EXEC, self._before_exec)
        # Rows that go to a file wait for a halt, and a launch's end makes none.
        if not self._exit_hook and any(point.message is not None and self._notices.is_saved(point) for point in points):
            self._exit_hook = await self._hooks.on_function("_exit", self._before_exit)

    async def _before_exit(self, thread: HostThread) -> None:
        """The halt itself has delivered the rows."""

    async def _before_exec(self, thread: HostThread) -> None:
        """gdb would keep the trampolines' breakpoints, and then couldn't resume."""
        self.replacing = thread
        self._enabled = [site for binding in self._bindings for site in binding.sites if site.enabled]
        await self._patches.abandon()
