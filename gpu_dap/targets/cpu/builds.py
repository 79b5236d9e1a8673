"""Gives an unmodified OpenCL program's kernels debug information, as they are built."""

from __future__ import annotations

import struct

from gpu_dap.control.debuggee import Debuggee
from gpu_dap.control.halts import Halt, Hook
from gpu_dap.model.lanes import HostThread
from gpu_dap.targets import kernel_sources
from gpu_dap.targets.host.hooks import Hooks

_DEBUG_OPTIONS = b" -g -cl-opt-disable"
_CPU, _GPU = 2, 4
_PROGRAM_DEVICES, _BUILD_LOG = 0x1163, 0x1183
_LOG_SIZE = 1 << 20


class Builds:
    """Each hook is at a function's entry, so the arguments are in $rdi, $rsi, $rdx and $rcx."""

    def __init__(self, debuggee: Debuggee, hooks: Hooks) -> None:
        self._debuggee, self._hooks = debuggee, hooks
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
            if "libOpenCL" not in ((await self._hooks.stack(thread))[2].library or ""):
                self._debuggee.notices.say("The program asks OpenCL for a GPU, and is given the CPU.", once=True)

    async def _mark_source(self, thread: HostThread) -> None:
        count, strings, lengths = await self._hooks.numbers(thread, "(unsigned)$rsi", "$rdx", "$rcx")
        parts = []
        for index in range(count if strings else 0):
            start, length = await self._hooks.numbers(
                thread, f"((long*){strings})[{index}]", f"((long*){lengths})[{index}]" if lengths else "0"
            )
            if not start:
                return
            parts.append(await self._hooks.read(start, length) if length else await self._hooks.string(start))
        if not (source := b"".join(parts).partition(b"\0")[0]):
            return
        self._from_source = True
        marked, _ = kernel_sources.trace(self._debuggee, await self._hooks.stack(thread), source, ".cl")
        # One block holds the array of one string, then the string.
        block = await self._hooks.allocate(thread, 8 + len(marked) + 1)
        await self._hooks.write(block, struct.pack("<Q", block + 8) + marked)
        await self._hooks.numbers(thread, "$rsi=1", f"$rdx={block}", "$rcx=0")

    async def _build(self, thread: HostThread) -> None:
        if not self._from_source:
            return
        program, options = await self._hooks.numbers(thread, "$rdi", "$rcx")
        longer = await self._hooks.store(thread, await self._hooks.string(options) + _DEBUG_OPTIONS)
        await self._hooks.numbers(thread, f"$rcx={longer}")

        async def finished(halt: Halt) -> None:
            await self._debuggee.sites.delete(returned.sites)
            if await self._hooks.numbers(thread, "(int)$rax") != [0]:
                log = await self._build_log(thread, program)
                self._debuggee.notices.say(
                    f"The kernel failed to build, so it can't run or stop. Correct its source or options.\n{log}"
                )

        caller = (await self._hooks.stack(thread))[1]
        returned = Hook(finished)
        await self._debuggee.sites.insert(returned, [f"-p {thread.number} *{caller.address:#x}"])

    async def _build_log(self, thread: HostThread, program: int) -> str:
        space = await self._hooks.allocate(thread, _LOG_SIZE)
        await self._hooks.call(thread, "clGetProgramInfo", program, _PROGRAM_DEVICES, _LOG_SIZE, space, 0)
        (device,) = await self._hooks.numbers(thread, f"*(long*){space}")
        status = await self._hooks.call(
            thread, "clGetProgramBuildInfo", program, device, _BUILD_LOG, _LOG_SIZE, space, 0
        )
        return "" if status & 0xFFFFFFFF else (await self._hooks.string(space)).decode(errors="replace").strip()
