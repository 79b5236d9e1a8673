"""Learns of each launch before its first work-item runs, while that is of any use."""

from __future__ import annotations

from typing import TYPE_CHECKING

from gpu_dap.mi.commands import quote
from gpu_dap.model.lanes import HostThread, Lane, Launch
from gpu_dap.targets.cpu.stepping import is_item
from gpu_dap.targets.cpu.workers import RUN_GROUP

if TYPE_CHECKING:
    from gpu_dap.targets.cpu.target import CpuTarget

_START = "Intel::OpenCL::CPUDevice::NDRange::Init"


class LaunchWatch:
    """The grid is complete only when a group runs. A hook there is on from a launch's start until then."""

    def __init__(self, target: CpuTarget) -> None:
        self._target = target
        self._numbers: tuple[str, str] | None = None
        self._starting: set[HostThread] = set()
        self._greeted: set[Launch] = set()
        self.entry_hooks: set[str] = set()

    async def arm(self) -> None:
        target = self._target
        wanted = target.config.break_on_launch or any(
            point.condition.filter or point.condition.expression for point in target.breakpoints
        )
        if wanted and not self._numbers:
            hooks = target.hooks
            self._numbers = (
                await hooks.on_function(_START, self._start),
                await hooks.on_function(RUN_GROUP, self._group),
            )
            # A launch may be past its start already.
            self._starting.add(HostThread(0))
        if self._numbers:
            await target.hooks.enable(self._numbers[0], wanted)
            await target.hooks.enable(self._numbers[1], wanted and bool(self._starting))
        if not wanted:
            self._starting = {HostThread(0)}

    async def _start(self, thread: HostThread) -> None:
        self._starting.add(thread)
        self._greeted.clear()

    async def _group(self, thread: HostThread) -> None:
        self._starting -= {thread, HostThread(0)}
        (block,) = await self._target.hooks.numbers(thread, "$rsi")
        found = await self._target.workers.launch_at(block)
        if not found:
            self._target.observer.say(
                "A kernel without debug information is running, and can't stop. Build OpenCL kernels from source "
                "(not from cached binaries), and SYCL programs with -g -O0.",
                once=True,
            )
        elif found[0] not in self._greeted:
            self._greeted.add(found[0])
            await self.note(*found)
            if self._target.config.break_on_launch:
                await self._break_at_entry(*found)

    async def note(self, launch: Launch, wrapper: int) -> None:
        """Tell the breakpoints in the launch's code about its grid."""
        functions = [function.code for function in await self._target.code.called_from(wrapper)]
        for point in self._target.breakpoints:
            if any(code.start <= site.address < code.end for code in functions for site in point.all_sites):
                point.note_grid(launch.grid)
        self._target.observer.breakpoints_changed()

    async def _break_at_entry(self, launch: Launch, wrapper: int) -> None:
        called = (await self._target.code.called_from(wrapper))[1:]
        code = next((function.code for function in called if self._target.is_users_code(function.code)), None)
        if not code:
            return

        async def entered(thread: HostThread) -> None:
            await self._target.hooks.remove(number)

        first_item = quote(is_item(code, Lane(launch, launch.grid.offset)))
        number = await self._target.hooks.add(f"-c {first_item} *{code.first_statement:#x}", entered)
        self.entry_hooks.add(number)
