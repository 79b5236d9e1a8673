"""Which modules may run before the next halt. Only they need patches, however many builds the program keeps."""

from __future__ import annotations

from collections.abc import Set

from gpu_dap.model.lanes import HostThread
from gpu_dap.targets.cpu.stamps import LAST_KERNEL, thread_word
from gpu_dap.targets.host.hooks import Hooks

_FEW = 4


class AwakeModules:
    """A kernel that isn't in the counter's list halts the program before it runs a group. That wakes its module."""

    def __init__(self, hooks: Hooks) -> None:
        self._hooks = hooks
        # By the runtime's objects for their kernels.
        self._modules: dict[int, int] = {}
        self._slept: set[int] = set()
        self._limit = _FEW
        self.all: set[int] = set()

    def wake(self, kernel: int, module: int) -> None:
        self._modules[kernel] = module
        if module in self._slept and module not in self.all:
            # A program that goes round its builds would else halt for each launch.
            self._limit += 2
        self.all.add(module)

    def are_too_many(self, patched: Set[int]) -> bool:
        return len(self.all & patched) > self._limit

    async def keep_only_running(self, threads: list[HostThread]) -> None:
        """The counter's list must be emptied at the same halt."""
        last = [(await self._hooks.numbers(thread, thread_word(LAST_KERNEL)))[0] for thread in threads]
        self._slept |= self.all
        self.all = {self._modules[kernel] for kernel in last if kernel in self._modules}
        self._limit = max(self._limit, len(self.all) + _FEW)
