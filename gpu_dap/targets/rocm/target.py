"""The `rocm` target."""

from __future__ import annotations

import os
import re
import shutil
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from gpu_dap.mi.commands import console, evaluate
from gpu_dap.mi.debugger import Debugger
from gpu_dap.mi.records import Fields, Record
from gpu_dap.model import builtins
from gpu_dap.model.breakpoints import Breakpoint, Data
from gpu_dap.model.config import Config
from gpu_dap.model.errors import UserError
from gpu_dap.model.filters import Filter
from gpu_dap.model.lanes import Dialect, Frame, Place
from gpu_dap.model.memory import MemoryAddress
from gpu_dap.model.stops import Halt
from gpu_dap.targets import parsing
from gpu_dap.targets.base import Observer
from gpu_dap.targets.checks import Check
from gpu_dap.targets.program import Program
from gpu_dap.targets.rocm import cores
from gpu_dap.targets.rocm.device import RocmDevice, group_of
from gpu_dap.targets.simd.kernels import uses_opencl, uses_sycl
from gpu_dap.targets.simd.target import SimdTarget, on_device
from gpu_dap.targets.simd.waves import Seat, Wave

_DRIVER = "/dev/kfd"
_FRAMEWORKS = frozenset(["torch", "triton", "cupy", "jax", "hip"])
_RUNTIME_SOURCE = re.compile(r"/include/hip/|/device-libs/|/lib/clang/\d+[^/]*/include/")
_RUNTIME_LIBRARIES = ("libamdhip64", "libhsa-runtime", "libamdocl")
_PREFIXED_POINTER = re.compile(r'\bvalue="([a-z_]+)#(0x[0-9a-f]+)')
_PREFIXED_REFERENCE = re.compile(r'\bvalue="@[a-z_]+#')
_SPACE = re.compile(r"0x[0-9a-f]+ <in ([a-z_]+)>")
_IN_A_REGISTER = "the lane is inactive, and its wave may have reused the register"


def has_driver() -> bool:
    return os.path.exists(_DRIVER)


class RocmTarget(SimdTarget):
    name = "rocm"
    debugger_name = "rocgdb"
    install_hint = "Install ROCm's debugger (the package rocm-gdb)"
    never_bound_hint = (
        "A kernel needs `hipcc -g -O0`, a template must be instantiated, and the line must have code. "
        "If the file has moved since it was built, set `sourceFileMap`."
    )
    native_dialect = Dialect.HIP
    lane_variable = "$_lane"
    wave_noun = "wave"
    device: RocmDevice

    def __init__(self, mi: Debugger, config: Config, program: Program, scratch: Path, observer: Observer) -> None:
        super().__init__(mi, config, program, scratch, observer)
        self.device = RocmDevice(mi, self.kernels)
        self._precise_for_watchpoints = False

    @classmethod
    def claims(cls, program: Program) -> bool:
        if program.core:
            return program.core_machine == cores.GPU_ONLY or cores.has_gpu_state(program.core)
        if ".hip_fatbin" in program.sections or program.links("libamdhip64", "libhsa-runtime64"):
            return True
        if uses_sycl(program):
            wants_it = any("amdgcn" in section for section in program.sections)
        else:
            wants_it = bool(_FRAMEWORKS & program.modules) or uses_opencl(program)
        return wants_it and has_driver() and bool(cls.find_debugger(program))

    @classmethod
    def find_debugger(cls, program: Program) -> str | None:
        homes = filter(None, [os.environ.get("ROCM_PATH"), "/opt/rocm"])
        return shutil.which("rocgdb") or shutil.which("rocgdb", path=":".join(f"{home}/bin" for home in homes))

    @classmethod
    def checks(cls) -> list[Check]:
        usable = _DRIVER if os.access(_DRIVER, os.R_OK | os.W_OK) else None
        fix = "Join the group `render`." if has_driver() else "Install the amdgpu driver. Core files open without it."
        return [*super().checks(), Check("AMD GPU and driver", usable, fix)]

    async def configure(self) -> None:
        await super().configure()
        lanes, usage, waves = await self.mi.pipeline(
            ["-info-gdb-mi-command lane-info", "-thread-select", "-gdb-show debug amd-dbgapi"]
        )
        # Some releases list lanes but can't choose one; only the usage message tells.
        self.device.has_lanes = lanes["command"]["exists"] == "true" and "-l " in usage.message
        if self.device.has_lanes:
            return
        if waves.ok or lanes["command"]["exists"] == "true":
            self.observer.say(
                "This debugger has no lane commands, so each wave is one thread, its values are not those of a "
                "chosen lane, and a filter can only pick blocks. Use the rocgdb of ROCm 5.6 or later for lanes."
            )
        else:
            self.observer.say(
                f"This debugger can't see AMD GPUs, so only host code will stop. {self.install_hint}, and correct "
                "or remove `debuggerPath`."
            )

    def environment(self) -> dict[str, str]:
        # The runtime builds OpenCL kernels, and the program rarely asks it for debug information.
        wanted = (
            {"AMD_OCL_BUILD_OPTIONS_APPEND": "-g -O0", "PYOPENCL_NO_CACHE": "1"} if uses_opencl(self.program) else {}
        )
        return {name: value for name, value in wanted.items() if self.program.variable(name) is None}

    async def open_core(self, path: str) -> Halt:
        if self.program.core_machine == cores.GPU_ONLY:
            raise UserError(
                f"{path} holds only the GPU's state. Join it with the host's core, by "
                "`roccoremerge OUT HOSTCORE GPUCORE`, and open the result."
            )
        halt = await super().open_core(path)
        # The debugger selects the thread that got the signal, which may be a wave.
        current = (await self.mi.pipeline([evaluate("$_gthread")]))[0].fields.get("value", "1")
        return await self.interpret(halt.record | {"thread-id": str(parsing.integer(current))})

    async def set_api_errors(self, stop: bool) -> None:
        if stop:
            self.observer.say("To stop at a failing HIP call, put `catch hiperr` in `initCommands`.", once=True)

    def on_record(self, record: Record) -> None:
        if record.name == "library-loaded":
            self.has_device_code |= record.text.startswith(('id="file://', 'id="memory://'))
        super().on_record(record)

    # Lanes

    async def at(self, place: Place, commands: Sequence[str]) -> list[Record]:
        """A pointer's value begins with its address, as it does in any other gdb: `local#0x10` is `0x10 <in local>`."""
        results = await super().at(place, commands)
        return [
            replace(result, text=_address_first(result.text)) if "#" in result.text else result for result in results
        ]

    def lane_options(self, seat: Seat) -> str:
        return super().lane_options(seat) if self.device.has_lanes else ""

    def lane_selection(self, seat: Seat) -> str:
        return f"-thread-select {f'-l {seat.index} ' * self.device.has_lanes}{seat.number}"

    def hit_mask(self, record: Fields) -> int | None:
        if "hit-lanes" not in record or not self.device.has_lanes:
            return None
        spans = re.findall(r"(\d+)(?:-(\d+))?", record["hit-lanes"])
        return sum((2 << int(last or first)) - (1 << int(first)) for first, last in spans)

    def may_hold(self, wave: Wave, wanted: Filter) -> bool:
        group = None if uses_sycl(self.program) else group_of(wave.row)
        return not group or all(value in span for value, span in zip(group, wanted.group, strict=True))

    def is_runtime(self, frame: Frame) -> bool:
        return (
            super().is_runtime(frame)
            or bool(_RUNTIME_SOURCE.search(os.path.normpath(frame.file or ".")))
            or frame.library_name.startswith(_RUNTIME_LIBRARIES)
        )

    # Faults and watchpoints

    async def reports_memory_exactly(self) -> bool:
        return "currently enabled" in (await self.mi.pipeline([console("show amdgpu precise-memory")]))[0].console

    def late_report_hint(self) -> str:
        return f"{super().late_report_hint()} For the exact line, put `set amdgpu precise-memory on` in `initCommands`."

    async def check_watchable(self, data: Data) -> None:
        if space := (await self._resolved(data.address)).space:
            raise UserError(
                f"{data.label} is in {space.replace('_', ' ')} memory, where an address means something else in "
                "each lane or group. Only global memory can be watched; use a conditional breakpoint."
            )
        await super().check_watchable(data)

    async def add_watchpoint(self, point: Breakpoint, data: Data) -> None:
        await super().add_watchpoint(point, data)
        # Otherwise a wave halts some instructions after its store, on another line.
        if (await self.mi.pipeline(["-gdb-show amdgpu precise-memory"]))[0].fields.get("value") == "off":
            await self.mi.pipeline(["-gdb-set amdgpu precise-memory on"])
            self._precise_for_watchpoints = True

    async def remove_breakpoint(self, point: Breakpoint) -> None:
        await super().remove_breakpoint(point)
        if self._precise_for_watchpoints and not any(isinstance(other.location, Data) for other in self.breakpoints):
            await self.mi.pipeline(["-gdb-set amdgpu precise-memory off"])
            self._precise_for_watchpoints = False

    # Values

    def expand(self, place: Place, expression: str) -> str:
        lane = place.lane
        if lane and lane.launch.dialect is Dialect.HIP and lane.launch.key not in self.device.with_builtins:
            return builtins.expand_block_variables(expression, lane)
        return super().expand(place, expression)

    async def unavailable(self, place: Place) -> dict[str, str]:
        """What an inactive lane keeps in memory is its own; a register may not be."""
        seat = await self.device.seat(place.thread)
        if not seat or seat.is_active:
            return {}
        names = await self.variable_names(place)
        addresses = await self.at(place, [evaluate(f"&{name}") for name in names])
        return {name: _IN_A_REGISTER for name, address in zip(names, addresses, strict=True) if not address.ok}

    def address_of(self, place: Place, pointer: str, pointer_type: str) -> MemoryAddress:
        offset, space = parsing.address(pointer), _SPACE.search(pointer)
        if not space or space[1] == "global" or not on_device(place.thread):
            return MemoryAddress(offset)
        return MemoryAddress(offset, space[1], replace(place, level=0))

    async def _resolved(self, address: MemoryAddress) -> MemoryAddress:
        """A generic address is global, unless it lies in the window of a group's or a lane's memory."""
        if address.space == "generic" and await super().read_memory(MemoryAddress(address.offset), 1):
            return MemoryAddress(address.offset)
        return address

    async def read_memory(self, address: MemoryAddress, count: int) -> bytes:
        address = await self._resolved(address)
        if not address.place:
            return await super().read_memory(address, count)
        return await self.read_at(address.place, _spelled(address), address, count)

    async def read_bulk(self, address: MemoryAddress, count: int) -> bytes:
        return await super().read_bulk(await self._resolved(address), count)

    async def write_memory(self, address: MemoryAddress, data: bytes) -> None:
        address = await self._resolved(address)
        if address.place:
            (await self.at(address.place, [f"-data-write-memory-bytes {_spelled(address)} {data.hex()}"]))[0].check()
        else:
            await super().write_memory(address, data)


def _address_first(text: str) -> str:
    return _PREFIXED_REFERENCE.sub('value="@', _PREFIXED_POINTER.sub(r'value="\2 <in \1>', text))


def _spelled(address: MemoryAddress) -> str:
    return f"{address.space}#{address.offset:#x}"
