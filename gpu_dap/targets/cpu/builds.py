"""Gives an unmodified OpenCL program's kernels debug information, as they are built."""

from __future__ import annotations

import struct
from typing import TYPE_CHECKING

from gpu_dap.model.lanes import HostThread
from gpu_dap.model.memory import MemoryAddress
from gpu_dap.targets import kernel_sources
from gpu_dap.targets.cpu.code import CodeCache
from gpu_dap.targets.hooks import Hooks

if TYPE_CHECKING:
    from gpu_dap.targets.base import Target

_DEBUG_OPTIONS = b" -g -cl-opt-disable"
_CPU, _GPU = 2, 4
_PROGRAM_DEVICES, _BUILD_LOG = 0x1163, 0x1183
_LOG_SIZE = 1 << 20


class Builds:
    """Each hook is at a function's entry, so the arguments are in $rdi, $rsi, $rdx and $rcx."""

    def __init__(self, target: Target, hooks: Hooks, code: CodeCache) -> None:
        self._target, self._hooks, self._code = target, hooks, code
        self._from_source = False

    async def install(self) -> None:
        for name, serve in (
            ("clCreateProgramWithSource", self._mark_source),
            ("clBuildProgram", self._build),
            ("clCompileProgram", self._build),
            ("clGetDeviceIDs", self._offer_cpu),
            ("clCreateContextFromType", self._offer_cpu),
        ):
            await self._hooks.on_function(name, serve, "libintelocl")

    async def _offer_cpu(self, thread: HostThread) -> None:
        if await self._hooks.numbers(thread, "$rsi") == [_GPU]:
            await self._hooks.numbers(thread, f"$rsi={_CPU}")
            if "libOpenCL" not in ((await self._target.stack(thread))[2].library or ""):
                self._target.observer.say("The program asks OpenCL for a GPU, and is given the CPU.", once=True)

    async def _mark_source(self, thread: HostThread) -> None:
        count, strings, lengths = await self._hooks.numbers(thread, "(unsigned)$rsi", "$rdx", "$rcx")
        parts = []
        for index in range(count if strings else 0):
            start, length = await self._hooks.numbers(
                thread, f"((long*){strings})[{index}]", f"((long*){lengths})[{index}]" if lengths else "0"
            )
            if not start:
                return
            parts.append(
                await self._target.read_memory(MemoryAddress(start), length)
                if length
                else await self._hooks.string(start)
            )
        if not (source := b"".join(parts).partition(b"\0")[0]):
            return
        self._from_source = True
        marked, _ = await kernel_sources.trace(self._target, thread, source)
        # One block holds the array of one string, then the string.
        block = await self._hooks.allocate(thread, 8 + len(marked) + 1)
        await self._target.write_memory(MemoryAddress(block), struct.pack("<Q", block + 8) + marked)
        await self._hooks.numbers(thread, "$rsi=1", f"$rdx={block}", "$rcx=0")

    async def _build(self, thread: HostThread) -> None:
        self._code.clear()
        if not self._from_source:
            return
        program, options = await self._hooks.numbers(thread, "$rdi", "$rcx")
        longer = await self._hooks.store(thread, await self._hooks.string(options) + _DEBUG_OPTIONS)
        await self._hooks.numbers(thread, f"$rcx={longer}")

        async def finished(thread: HostThread) -> None:
            await self._hooks.remove(returned)
            self._code.clear()
            if await self._hooks.numbers(thread, "(int)$rax") != [0]:
                log = await self._build_log(thread, program)
                self._target.observer.say(
                    f"The kernel failed to build, so it can't run or stop. Correct its source or options.\n{log}"
                )

        caller = (await self._target.stack(thread))[1]
        returned = await self._hooks.add(f"-p {thread.number} *{caller.address:#x}", finished)

    async def _build_log(self, thread: HostThread, program: int) -> str:
        space = await self._hooks.allocate(thread, _LOG_SIZE)
        await self._hooks.call(thread, "clGetProgramInfo", program, _PROGRAM_DEVICES, _LOG_SIZE, space, 0)
        (device,) = await self._hooks.numbers(thread, f"*(long*){space}")
        status = await self._hooks.call(
            thread, "clGetProgramBuildInfo", program, device, _BUILD_LOG, _LOG_SIZE, space, 0
        )
        return "" if status & 0xFFFFFFFF else (await self._hooks.string(space)).decode(errors="replace").strip()
