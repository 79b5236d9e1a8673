"""The `rocm` target."""

from __future__ import annotations

import os
import re
import shutil
import signal
from pathlib import Path

from gpu_dap.control.breakpoints import Binding
from gpu_dap.control.debuggee import Debuggee, Notices
from gpu_dap.control.program import Program
from gpu_dap.control.snapshot import Snapshots
from gpu_dap.control.target import Target
from gpu_dap.mi.records import Fields, Record
from gpu_dap.model.breakpoints import Data, ExceptionFilters
from gpu_dap.model.config import Config
from gpu_dap.model.errors import UserError
from gpu_dap.model.filters import Filter
from gpu_dap.model.lanes import Dialect, HostThread
from gpu_dap.targets.checks import Check
from gpu_dap.targets.host import opencl
from gpu_dap.targets.host.hooks import Hooks
from gpu_dap.targets.host.lifecycle import HostLifecycle
from gpu_dap.targets.host.signals import SignalMonitor
from gpu_dap.targets.host.throws import ThrowMonitor
from gpu_dap.targets.rocm import cores
from gpu_dap.targets.rocm.device import RocmWaves, group_of
from gpu_dap.targets.rocm.offsets import Offsets
from gpu_dap.targets.rocm.runtimes import NAMINGS, RUNTIMES
from gpu_dap.targets.rocm.snapshot import RocmSnapshot
from gpu_dap.targets.simd.binder import SimdBinder
from gpu_dap.targets.simd.blame import WaveMonitor
from gpu_dap.targets.simd.execution import SimdExecution
from gpu_dap.targets.simd.kernels import Kernels, uses_opencl, uses_sycl
from gpu_dap.targets.simd.parts import SimdParts
from gpu_dap.targets.simd.waves import Wave
from gpu_dap.targets.vendor import Vendor

_DRIVER = "/dev/kfd"
_IN_HIP = "--language hip"
_FRAMEWORKS = frozenset(["torch", "triton", "cupy", "jax", "hip"])
_INSTALL = "Install ROCm's debugger (the package rocm-gdb)"
_STOPPED_WAVE = re.compile(r"Thread (\d+) \(AMDGPU Wave .*\) stopped because of (SIG\w+)")
_NO_DEBUGGING = re.compile(r"amd[-_]dbgapi|AMD GPU .* not supported|agent is busy")


def has_driver() -> bool:
    return os.path.exists(_DRIVER)


class _Lifecycle(HostLifecycle):
    def __init__(self, debuggee: Debuggee, reader: RocmWaves, hooks: Hooks) -> None:
        super().__init__(debuggee)
        self._reader, self._hooks = reader, hooks

    async def configure(self) -> None:
        await super().configure()
        lanes, usage, waves = await self._mi.pipeline(
            ["-info-gdb-mi-command lane-info", "-thread-select", "-gdb-show debug amd-dbgapi"]
        )
        self._reader.has_hip_language = (await self._mi.pipeline([f"-list-features {_IN_HIP}"]))[0].ok
        # Some releases list lanes but can't choose one; only the usage message tells.
        self._reader.has_lanes = lanes["command"]["exists"] == "true" and "-l " in usage.message
        if self._reader.has_lanes:
            return
        if waves.ok or lanes["command"]["exists"] == "true":
            self._notices.say(
                "This debugger has no lane commands, so each wave is one thread, its values are not those of a "
                "chosen lane, and a filter can only pick blocks. Use the rocgdb of ROCm 5.6 or later for lanes."
            )
        else:
            self._notices.say(
                f"This debugger can't see AMD GPUs, so only host code will stop. {_INSTALL}, and correct "
                "or remove `debuggerPath`."
            )

    async def open_core(self, path: str) -> Fields:
        if self._program.core_machine == cores.GPU_ONLY:
            raise UserError(
                f"{path} holds only the GPU's state. Join it with the host's core, by "
                "`roccoremerge OUT HOSTCORE GPUCORE`, and open the result."
            )
        return await super().open_core(path)

    def _halt_of_core(self, result: Record) -> Fields:
        """The core's own signal is the host's: at a wave's fault, the runtime aborts."""
        record = super()._halt_of_core(result)
        if not (waves := _STOPPED_WAVE.findall(result.console)):
            return record
        number, name = min(waves, key=lambda wave: wave[1] == "SIGTRAP")
        meaning = signal.strsignal(signal.Signals[name])
        return {"reason": "signal-received", "signal-name": name, "signal-meaning": meaning, "thread-id": number}

    async def prepare_launch(self) -> None:
        async def mark(thread: HostThread) -> None:
            await opencl.mark_source(self._debuggee, self._hooks, thread)

        # The runtime compiles a temporary copy of the text.
        if uses_opencl(self._program):
            await self._hooks.on_function("clCreateProgramWithSource", mark, "libOpenCL")


class _Binder(SimdBinder):
    never_bound_hint = (
        "A kernel needs `hipcc -g -O0`, a template must be instantiated, and the line must have code. "
        "If the file has moved since it was built, set `sourceFileMap`."
    )
    _snapshots: Snapshots[RocmSnapshot]
    _reader: RocmWaves
    _precise_for_watchpoints = False

    def on_library(self, record: Record) -> None:
        self.has_device_code |= record.text.startswith(('id="file://', 'id="memory://'))

    def on_warning(self, text: str) -> None:
        """ROCgdb only warns of a GPU that it can't debug, and lets the kernels run."""
        if _NO_DEBUGGING.search(text):
            self._notices.say(f"ROCgdb warns: {text.strip().removeprefix('warning: ')}", once=True)
            if not self.has_device_code:
                self.never_bound_hint = (
                    "ROCgdb has warned that it can't debug the GPU. End any other debugger on that GPU, and use a "
                    "driver, a runtime and a rocgdb of one ROCm release."
                )

    def _places(self, binding: Binding) -> list[str]:
        """Whenever code loads, a condition is parsed again in its breakpoint's language. Only HIP has `threadIdx`."""
        language = f"{_IN_HIP} " if binding.condition and self._reader.has_hip_language else ""
        return [language + place for place in super()._places(binding)]

    def _may_hold(self, wave: Wave, wanted: Filter) -> bool:
        group = None if uses_sycl(self._program) else group_of(wave.row)
        return not group or all(value in span for value, span in zip(group, wanted.group, strict=True))

    async def check_watchable(self, data: Data) -> None:
        if space := (await self._snapshots.now.memory.resolved(data.address)).space:
            raise UserError(
                f"{data.label} is in {space.replace('_', ' ')} memory, where an address means something else in "
                "each lane or group. Only global memory can be watched; use a conditional breakpoint."
            )
        await super().check_watchable(data)

    async def bind(self, binding: Binding) -> None:
        await super().bind(binding)
        if not isinstance(binding.location, Data):
            return
        # Otherwise a wave halts some instructions after its store, on another line.
        if (await self._mi.pipeline(["-gdb-show amdgpu precise-memory"]))[0].fields.get("value") == "off":
            await self._mi.pipeline(["-gdb-set amdgpu precise-memory on"])
            self._precise_for_watchpoints = True

    async def unbind(self, binding: Binding) -> None:
        await super().unbind(binding)
        is_watching = any(other.sites and isinstance(other.location, Data) for other in self._bindings)
        if self._precise_for_watchpoints and not is_watching:
            await self._mi.pipeline(["-gdb-set amdgpu precise-memory off"])
            self._precise_for_watchpoints = False


class _Monitor(WaveMonitor):
    def __init__(self, snapshots: Snapshots[RocmSnapshot], reader: RocmWaves, notices: Notices) -> None:
        super().__init__(snapshots, reader, "For the exact line, put `set amdgpu precise-memory on` in `initCommands`.")
        self._notices = notices

    async def configure(self, filters: ExceptionFilters) -> None:
        if filters.api:
            self._notices.say("To stop at a failing HIP call, put `catch hiperr` in `initCommands`.", once=True)


def _make_target(debuggee: Debuggee) -> Target:
    reader = RocmWaves(debuggee.mi, Kernels(debuggee, Dialect.HIP), Offsets(debuggee))
    snapshots = Snapshots(lambda: RocmSnapshot.take(debuggee, reader))
    parts = SimdParts(debuggee, snapshots, reader, NAMINGS, RUNTIMES)
    binder = _Binder(debuggee, parts)
    debuggee.mi.subscribe("=library-loaded", binder.on_library)
    debuggee.mi.subscribe_to_warnings(binder.on_warning)
    host_monitors = SignalMonitor(debuggee, snapshots), ThrowMonitor(debuggee, snapshots)
    return Target(
        snapshots,
        _Lifecycle(debuggee, reader, Hooks(debuggee, snapshots)),
        SimdExecution(debuggee, parts),
        binder,
        [_Monitor(snapshots, reader, debuggee.notices), *host_monitors],
        parts.origins,
    )


def _claims(program: Program) -> bool:
    if program.core:
        return program.core_machine == cores.GPU_ONLY or cores.has_gpu_state(program.core)
    if ".hip_fatbin" in program.sections or program.links("libamdhip64", "libhsa-runtime64"):
        return True
    if uses_sycl(program):
        wants_it = any("amdgcn" in section for section in program.sections)
    else:
        wants_it = bool(_FRAMEWORKS & program.modules) or uses_opencl(program)
    return wants_it and has_driver() and bool(_find_debugger(program))


def _find_debugger(program: Program) -> str | None:
    homes = filter(None, [os.environ.get("ROCM_PATH"), "/opt/rocm"])
    return shutil.which("rocgdb") or shutil.which("rocgdb", path=":".join(f"{home}/bin" for home in homes))


def _checks() -> list[Check]:
    usable = _DRIVER if os.access(_DRIVER, os.R_OK | os.W_OK) else None
    fix = "Join the group `render`." if has_driver() else "Install the amdgpu driver. Core files open without it."
    return [Check("AMD GPU and driver", usable, fix)]


def _environment(config: Config, program: Program, scratch: Path) -> dict[str, str]:
    # The runtime builds OpenCL kernels, and the program rarely asks it for debug information.
    wanted = {"AMD_OCL_BUILD_OPTIONS_APPEND": "-g -O0", "PYOPENCL_NO_CACHE": "1"} if uses_opencl(program) else {}
    return {name: value for name, value in wanted.items() if program.variable(name) is None}


ROCM = Vendor("rocm", "rocgdb", _INSTALL, _claims, _find_debugger, _checks, _make_target, environment=_environment)
