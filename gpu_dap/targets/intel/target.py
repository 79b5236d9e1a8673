"""The `intel` target."""

from __future__ import annotations

import re
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from gpu_dap.mi.commands import console, evaluate, with_options
from gpu_dap.mi.debugger import Debugger
from gpu_dap.mi.records import DebuggerError, Fields, Output, Record
from gpu_dap.model.breakpoints import Data
from gpu_dap.model.config import Config
from gpu_dap.model.errors import UserError
from gpu_dap.model.lanes import Dialect, Place
from gpu_dap.model.memory import MemoryAddress
from gpu_dap.model.stops import Halt
from gpu_dap.targets import parsing
from gpu_dap.targets.base import Observer
from gpu_dap.targets.checks import Check
from gpu_dap.targets.intel import system
from gpu_dap.targets.intel.device import HOST_GROUP, IntelDevice
from gpu_dap.targets.program import Program
from gpu_dap.targets.simd.kernels import uses_opencl, uses_sycl
from gpu_dap.targets.simd.target import SimdTarget, on_device
from gpu_dap.targets.simd.waves import Seat

_INACTIVE = "the lane is inactive, and Intel's GDB reads only active lanes"
_DEBUGGING = "ZET_ENABLE_PROGRAM_DEBUGGING"
# With this set, the script that attaches to the GPU leaves it to the front end to resume the program.
_NO_RESUME = "ECLIPSE"
_ATTACH_FAILED = "gdbserver-ze failed to start"
_COLOUR = re.compile(r"\x1b\[[0-9;]*m")
_QUALIFIER = re.compile(r" ?@([a-z_]+)\b ?")
# The GPU's memory as a whole. It is another inferior's, so the same address may be in the host's too.
_DEVICE = "device"


class IntelTarget(SimdTarget):
    name = "intel"
    debugger_name = "gdb-oneapi"
    install_hint = "Install the Intel Distribution for GDB, from the oneAPI Base Toolkit"
    never_bound_hint = (
        "A kernel needs `icpx -fsycl -g -O0`, and must run on the GPU through Level Zero. "
        "If the file has moved since it was built, set `sourceFileMap`."
    )
    signature = "thread-execution-mask"
    native_dialect = Dialect.OPENCL
    lane_variable = "$_simd_lane"
    wave_noun = "hardware thread"

    def __init__(self, mi: Debugger, config: Config, program: Program, scratch: Path, observer: Observer) -> None:
        super().__init__(mi, config, program, scratch, observer)
        self.device = IntelDevice(mi, self.kernels)
        self._host_has_exited = False
        self._exit: Fields | None = None
        self._complaint = ""

    @classmethod
    def claims(cls, program: Program) -> bool:
        if program.core:
            return False
        selector = program.variable("ONEAPI_DEVICE_SELECTOR") or ""
        wants_it = program.links("libze_loader") or (uses_sycl(program) and not selector.endswith(":cpu"))
        return wants_it and system.debugging_is_enabled() and bool(cls.find_debugger(program))

    @classmethod
    def find_debugger(cls, program: Program) -> str | None:
        return system.find_tool(cls.debugger_name)

    @classmethod
    def checks(cls) -> list[Check]:
        enabled = "enabled" if system.debugging_is_enabled() else None
        return [*super().checks(), Check("Intel GPU debugging", enabled, system.ENABLE_HINT)]

    async def configure(self) -> None:
        await super().configure()
        for options in ("--stopped --lid", "--stopped"):
            if (await self.mi.pipeline([f"-thread-info {options}"]))[0].ok:
                self.device.listing_command += f" {options}"
                break
        # The script looks at the debugger's record of the environment, not at the program's own.
        wanted = self.environment() | self.program.env
        shared = {name: value for name, value in wanted.items() if name == _DEBUGGING or name.startswith("INTELGT_")}
        settings = {name: value for name, value in shared.items() if value is not None} | {_NO_RESUME: "1"}
        await self.mi.pipeline([console(f"set environment {name}={value}") for name, value in settings.items()])
        self.program.env.setdefault(_NO_RESUME, self.program.variable(_NO_RESUME))
        if uses_opencl(self.program) and not self.program.links("libze_loader"):
            self.observer.say(
                "Intel's GDB attaches to the GPU when the program creates a Level Zero context, which a plain OpenCL "
                'program does not. If no kernel stops, debug it on the CPU with "target": "cpu".'
            )

    def environment(self) -> dict[str, str]:
        variables = {} if _DEBUGGING in self.program.env else {_DEBUGGING: "1"}
        if uses_sycl(self.program) and self.program.variable("ONEAPI_DEVICE_SELECTOR") is None:
            # Kernels that reach the GPU through OpenCL can't be debugged.
            variables["ONEAPI_DEVICE_SELECTOR"] = "level_zero:gpu"
        return variables

    async def save_core(self, path: str) -> None:
        if await self.device.waves():
            raise UserError("Intel's GDB can't save a GPU's state in a core file. Stop where no kernel is running.")
        await self.select(await self.host_place())
        await super().save_core(path)

    async def detach(self) -> None:
        await self.inferior.halt()
        self.forget()
        await self.select(await self.host_place())
        await super().detach()

    # The GPU as a second inferior

    def on_record(self, record: Record) -> None:
        if record.name == "library-loaded":
            self.has_device_code |= record.fields.get("thread-group", HOST_GROUP) != HOST_GROUP
        elif record.name == "thread-group-exited":
            self._host_has_exited |= record["id"] == HOST_GROUP
        elif record.name == "stopped" and self._host_has_exited:
            self._exit = self._exit or record.fields
        elif record.name == "running" and self.inferior.unread_halt:
            self.inferior.executing = True
        super().on_record(record)

    def on_output(self, output: Output) -> None:
        """The script prints its reason in colour, and then ends the debugger."""
        if self._complaint or _COLOUR.search(output.text) or _ATTACH_FAILED in output.text:
            self._complaint = (self._complaint + output.text)[-1000:]
        if _ATTACH_FAILED in output.text:
            reason = " ".join(_COLOUR.sub("", self._complaint).split())
            self.observer.say(f"Intel's GDB can't attach to the GPU: {reason} `gpu-dap doctor` checks the set-up.")
            self._complaint = ""

    async def settle(self) -> None:
        """After a silent halt, the script may resume the program by itself. Take it back, so that we resume it."""
        if (halt := self.inferior.unread_halt) and "reason" not in halt:
            # The answer comes only after the script has run.
            await self.mi.pipeline(["-list-features"])
            await self.inferior.halt()

    async def interpret(self, record: Fields) -> Halt:
        if str(record.get("reason")).startswith("exited") and not self._host_has_exited:
            # Only a GPU's inferior has ended.
            record = {}
        return await super().interpret(self._exit or record)

    # Lanes

    def lane_options(self, seat: Seat) -> str:
        if not seat.is_active:
            raise DebuggerError(f"No value can be read: {_INACTIVE}. Step it, or select an active lane.")
        return super().lane_options(seat)

    def lane_selection(self, seat: Seat) -> str:
        return f"-thread-select --thread {seat.number} {self.lane_options(seat)} {seat.number}"

    def hit_mask(self, record: Fields) -> int | None:
        return int(record["hit-lanes-mask"], 16) if "hit-lanes-mask" in record else None

    async def at(self, place: Place, commands: Sequence[str]) -> list[Record]:
        """An inactive lane can't be named, so it gets only the commands whose answer is the whole thread's."""
        seat = await self.device.seat(place.thread)
        if not seat or seat.is_active or not all(map(_needs_no_lane, commands)):
            return await super().at(place, commands)
        options = f"--thread {seat.number} --frame {place.level}"
        nameless = (command.replace("--simple-values", "--no-values") for command in commands)
        return await self.mi.pipeline([with_options(command, options) for command in nameless])

    # Values

    async def unavailable(self, place: Place) -> dict[str, str]:
        seat = await self.device.seat(place.thread)
        return dict.fromkeys(await self.variable_names(place), _INACTIVE) if seat and not seat.is_active else {}

    async def check_watchable(self, data: Data) -> None:
        if data.address.space:
            raise UserError("Intel's GDB can't watch a GPU's memory. Use a conditional breakpoint.")
        await self.select(await self.host_place())
        await super().check_watchable(data)

    def plain_type(self, type_name: str) -> str:
        return re.sub(r"\*\s+(?=\*|$)", "*", _QUALIFIER.sub(" ", type_name)).strip()

    def address_of(self, place: Place, pointer: str, pointer_type: str) -> MemoryAddress:
        if not on_device(place.thread):
            return MemoryAddress(parsing.address(pointer))
        qualifier = _QUALIFIER.search(pointer_type)
        return MemoryAddress(parsing.address(pointer), qualifier[1] if qualifier else _DEVICE, replace(place, level=0))

    async def read_memory(self, address: MemoryAddress, count: int) -> bytes:
        place = address.place or await self.host_place()
        if address.space in ("", _DEVICE):
            return await self.read_at(place, f"{address.offset:#x}", address, count)
        await self.select(place)
        try:
            return await self.dump("value", f"{_byte(address)}@{count}")
        except DebuggerError:
            return b""

    async def read_bulk(self, address: MemoryAddress, count: int) -> bytes:
        if not address.place:
            await self.select(await self.host_place())
        return await super().read_bulk(address, count)

    async def write_memory(self, address: MemoryAddress, data: bytes) -> None:
        if address.space in ("", _DEVICE):
            commands = [f"-data-write-memory-bytes {address.offset:#x} {data.hex()}"]
        else:
            commands = [evaluate(f"{_byte(address + index)}={byte}") for index, byte in enumerate(data)]
        for result in await self.at(address.place or await self.host_place(), commands):
            result.check()


def _needs_no_lane(command: str) -> bool:
    return command.startswith(("-exec-", "-stack-list-variables", "-data-disassemble", "-gdb-set"))


def _byte(address: MemoryAddress) -> str:
    """Shared local memory is reached only through a pointer whose type says so."""
    return f"*(@{address.space} char*){address.offset:#x}"
