"""Recognises a launch from the block of arguments that the runtime passes to its kernel."""

from __future__ import annotations

import re
from collections.abc import Sequence
from typing import NamedTuple

from gpu_dap.control.debuggee import Debuggee
from gpu_dap.mi.commands import console
from gpu_dap.mi.records import Record
from gpu_dap.model import names
from gpu_dap.model.lanes import Dialect, Frame, Launch
from gpu_dap.model.mangling import demangled
from gpu_dap.model.memory import MemoryAddress
from gpu_dap.targets.cpu.code import BODY_PREFIX, CodeCache
from gpu_dap.targets.cpu.geometry import ARGUMENTS_SIZE, SPARE, RuntimeArguments, find_arguments, grid_in
from gpu_dap.targets.cpu.reductions import is_reduction
from gpu_dap.targets.cpu.runtime import RUNTIME, SETUP
from gpu_dap.targets.cpu.stamps import launch_number
from gpu_dap.targets.host.memory import HostMemory

_A_RUNTIME_KERNEL = f"{BODY_PREFIX}set_zero"
_PROLOGUE_SIZE = 80


class Running(NamedTuple):
    launch: Launch
    wrapper: int
    stamp: int
    # Then the user's items may not be the launch's.
    is_reduction: bool


class Kernels:
    def __init__(self, debuggee: Debuggee, code: CodeCache) -> None:
        self._mi, self._memory, self._code, self._notices = debuggee.mi, HostMemory(debuggee), code, debuggee.notices
        self._sycl_names: dict[str, str] = {}
        self._arguments_register: str | None = None
        self.can_run = False
        self._mi.subscribe("=library-loaded", self._on_loaded)

    def _on_loaded(self, record: Record) -> None:
        self.can_run |= RUNTIME in record.text
        if "libpocl" in record.text:
            self._notices.say(
                f"The program has loaded PoCL, whose kernels have no work-item ids to debug. {SETUP}, "
                "and remove OCL_ICD_VENDORS from `env`.",
                once=True,
            )

    async def arguments_register(self, runner: Frame) -> str:
        """The register in which RunGroup keeps the kernel's arguments."""
        if not self._arguments_register:
            place = (await self._mi.send(console(f"info symbol {runner.address:#x}"))).console
            offset = re.search(r" \+ (\d+) in section", place)
            start = runner.address - int(offset[1] if offset else 0)
            # gdb is slow to name the functions that the rest of it calls.
            listing = await self._mi.send(f"-data-disassemble -s {start:#x} -e {start + _PROLOGUE_SIZE:#x} -- 0")
            kept = re.search(r"mov +%rsi,%(r1[2-5]|rb[xp])", listing.text)
            self._arguments_register = f"(long)${kept[1] if kept else 'rsi'}"
        return self._arguments_register

    async def arguments_at(self, block: int) -> RuntimeArguments | None:
        return find_arguments(await self._memory.read(MemoryAddress(block), ARGUMENTS_SIZE))

    async def launch_at(self, block: int) -> Running | None:
        """The launch whose arguments lie at `block`."""
        found = await self.arguments_at(block)
        wrapper = await self._code.function(found.entry) if found else None
        if not found or not wrapper:
            return None
        stamp = found.words[SPARE]
        launch = await self.launch(hex(block), wrapper.name, found.words, stamp)
        return Running(launch, found.entry, stamp, is_reduction(wrapper.name))

    async def launch(self, key: str, symbol: str, grid_words: Sequence[int], stamp: int) -> Launch:
        is_sycl = symbol.startswith(("_ZTS", names.SYCL_KERNEL))
        name, dialect = (self._sycl_name(symbol), Dialect.SYCL) if is_sycl else (symbol, Dialect.OPENCL)
        return Launch(key, name, grid_in(grid_words, last_fastest=is_sycl), dialect, number=launch_number(stamp))

    async def is_the_runtimes_own(self, block: int) -> bool:
        """It copies and fills large buffers with kernels, which all lie in one object."""
        if not (found := await self.arguments_at(block)):
            return False
        places = await self._mi.pipeline([console(f"info symbol {each}") for each in (found.entry, _A_RUNTIME_KERNEL)])
        return len({place.console.partition(" in section ")[2] for place in places}) == 1

    def _sycl_name(self, symbol: str) -> str:
        if symbol not in self._sycl_names:
            self._sycl_names[symbol] = names.kernel_name(demangled(symbol))
        return self._sycl_names[symbol]
