"""A launch's kernel, language and order of coordinates, from the stack of one of its waves."""

from __future__ import annotations

import re
from collections.abc import Awaitable, Callable
from dataclasses import replace
from functools import partial

from gpu_dap.control.debuggee import Debuggee
from gpu_dap.control.program import Program
from gpu_dap.mi import parsing
from gpu_dap.mi.commands import console
from gpu_dap.mi.debugger import Debugger
from gpu_dap.mi.records import DebuggerError
from gpu_dap.model import names
from gpu_dap.model.grid import Grid, Vec3
from gpu_dap.model.lanes import Dialect, Frame, Launch
from gpu_dap.targets.simd.numbers import LaunchNumbers

_SYCL_INDEX = re.compile(r"sycl::(?:_V1::)?(?:nd_item|h_item|item|group|id)<([123])\b")


def uses_sycl(program: Program) -> bool:
    return program.links("libsycl", "libacpp-rt")


def uses_opencl(program: Program) -> bool:
    return not uses_sycl(program) and (program.links("libOpenCL") or "pyopencl" in program.modules)


async def frames_of(mi: Debugger, wave: int) -> list[Frame]:
    (stack,) = await mi.pipeline([f"-stack-list-frames --thread {wave}"])
    return [parsing.frame(fields) for fields in stack.fields.get("stack", [])]


def kernel_frame(frames: list[Frame]) -> Frame:
    return next((frame for frame in reversed(frames) if frame.function != "??"), Frame(0, "kernel"))


class Kernels:
    def __init__(self, debuggee: Debuggee, native: Dialect) -> None:
        self._mi, self._program, self._native = debuggee.mi, debuggee.program, native
        self.numbers = LaunchNumbers(debuggee.mi)
        # The launches whose dimensions are a guess. At a kernel's entry, no frame has the item's type yet.
        self.unsure: set[str] = set()
        self._say = partial(debuggee.notices.say, once=True)

    async def launch(
        self, key: str, thread: int, width: int, read_grid: Callable[[Dialect], Awaitable[Grid]]
    ) -> Launch | None:
        """`read_grid` gives it in the hardware's order, or raises if its offset is unknown. Then so are the ids."""
        kernel = kernel_frame(frames := await frames_of(self._mi, thread))
        dialect, name = self._dialect(kernel), await self._name(kernel.function)
        number = await self.numbers.number(key, thread, kernel.address)
        try:
            grid = await read_grid(dialect)
        except DebuggerError as error:
            self._say(f"The lanes of {name} have no ids, as the launch's global offset is unknown: {error}.")
            return None
        if dialect is Dialect.SYCL:
            grid = replace(
                grid, dimensions=await self._sycl_dimensions(key, thread, frames, grid.size), last_fastest=True
            )
            size, group_size, offset = map(grid.reorder, (grid.size, grid.group_size, grid.offset))
            grid = replace(grid, size=size, group_size=group_size, offset=offset)
        return Launch(key, name, grid, dialect, width, number)

    def _dialect(self, kernel: Frame) -> Dialect:
        if kernel.function.startswith(("_ZTS", names.SYCL_KERNEL)) or uses_sycl(self._program):
            return Dialect.SYCL
        is_opencl = (kernel.file or "").endswith(".cl") or (
            uses_opencl(self._program) and not self._program.links("libamdhip64")
        )
        return Dialect.OPENCL if is_opencl else self._native

    async def _sycl_dimensions(self, key: str, thread: int, frames: list[Frame], size: Vec3) -> int:
        """The hardware always has three, so ask the type of the kernel's argument."""
        arguments = (await self._mi.pipeline([f"-stack-list-arguments --thread {thread} --simple-values"]))[0]
        found = _SYCL_INDEX.findall(" ".join(frame.function for frame in frames)) or _SYCL_INDEX.findall(arguments.text)
        if found:
            return max(int(found[-1]), _dimensions_in_use(size))
        self.unsure.add(key)
        self._say("A SYCL kernel's item type was not found, so leading dimensions of size 1 are left out of its ids.")
        return _dimensions_in_use(size)

    async def _name(self, function: str) -> str:
        if function.startswith("_ZTS"):
            demangled = (await self._mi.pipeline([console(f"demangle -l c++ -- {function}")]))[0]
            function = demangled.console.strip() or function
        return names.kernel_name(function)


def _dimensions_in_use(size: Vec3) -> int:
    return max((axis + 1 for axis in range(3) if size[axis] > 1), default=1)
