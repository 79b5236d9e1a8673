"""Which modules are checked, and what is said of the others."""

from __future__ import annotations

import os
import re

from gpu_dap.control.debuggee import Debuggee
from gpu_dap.model.lanes import HostThread
from gpu_dap.model.stops import UNCHECKED, Fault, Stop
from gpu_dap.targets.cuda.binaries.cubin import Unsupported
from gpu_dap.targets.cuda.binaries.ptx import Module
from gpu_dap.targets.cuda.checking.allocations import Allocations
from gpu_dap.targets.cuda.checking.instrumenting import Checked
from gpu_dap.targets.cuda.probes.loading import Skipped
from gpu_dap.targets.host.hooks import Hooks

# How many places `race` remembers. A script may load hundreds of modules, so only the first have room for many.
_MANY_CELLS, _FEW_CELLS, _FIRST_MODULES = 1 << 21, 1 << 17, 4
_FRAMEWORKS_OWN = re.compile(r"cupy_|_ZN\d+cupy|_ZN2at6native")
_POOL = (
    "CuPy's pool rounds arrays up and hands out used memory again, which hides some bugs. To check each array by "
    "itself, begin the script with `cupy.cuda.set_allocator(None)`."
)
_CURE = "Build it with `nvcc -G` or `-lineinfo`; in Numba, with `lineinfo=True`."


class Modules:
    def __init__(self, debuggee: Debuggee, hooks: Hooks, allocations: Allocations) -> None:
        self._debuggee, self._hooks, self._allocations = debuggee, hooks, allocations
        # By the numbers of their tables.
        self.checked: dict[int, Checked] = {}
        self._libraries: set[str] = set()

    def add_to(self, module: Module, number: int) -> Checked:
        if not self._allocations.ledger:
            raise Unsupported("the program's allocations can't be followed")
        if "cupy" in self._debuggee.program.modules and {"memory", "init"} & {*self._debuggee.config.check}:
            self._debuggee.notices.say(_POOL, once=True)
        cells = _MANY_CELLS if number < _FIRST_MODULES else _FEW_CELLS
        self.checked[number] = Checked(module, frozenset(self._debuggee.config.check), self._allocations.ledger, cells)
        return self.checked[number]

    async def pass_over(self, thread: HostThread, number: int, skipped: Skipped) -> Stop | None:
        """A library's kernels have no PTX, and the user can't change that."""
        self.checked.pop(number, None)
        is_frameworks = bool(skipped.kernels) and all(map(_FRAMEWORKS_OWN.match, skipped.kernels))
        if not (library := skipped.library or "the framework" * is_frameworks):
            which = f"The kernel {skipped.kernels[0]}" if skipped.kernels else "A module"
            return _unchecked(thread, f"{which} can't be checked: {skipped.reason}. {_CURE}")
        if not self._libraries:
            await self._hooks.on_function("exit", self._on_exit, "libc.so")
        self._libraries.add(name := os.path.basename(library))
        self._debuggee.notices.say(f"The kernels of {name} have no PTX to rebuild, so they aren't checked.", once=True)
        return None

    async def _on_exit(self, thread: HostThread) -> Stop | None:
        names = ", ".join(sorted(self._libraries))
        return None if self.checked else _unchecked(thread, f"No kernel could be checked: all came from {names}.")


def _unchecked(thread: HostThread, reason: str) -> Stop:
    return Stop.at_fault(Fault(UNCHECKED, reason, thread))
