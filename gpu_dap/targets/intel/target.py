"""The `intel` target. The GPU is a second inferior, which a script of the debugger's attaches to."""

from __future__ import annotations

import re
from pathlib import Path

from gpu_dap.control.debuggee import Debuggee
from gpu_dap.control.program import Program
from gpu_dap.control.snapshot import Snapshots
from gpu_dap.control.target import Target
from gpu_dap.mi.commands import console
from gpu_dap.mi.records import Output, Record
from gpu_dap.model.breakpoints import Data
from gpu_dap.model.config import Config
from gpu_dap.model.errors import UserError
from gpu_dap.model.lanes import Dialect
from gpu_dap.targets.checks import Check
from gpu_dap.targets.host.lifecycle import HostLifecycle
from gpu_dap.targets.host.signals import SignalMonitor
from gpu_dap.targets.host.throws import ThrowMonitor
from gpu_dap.targets.intel import system
from gpu_dap.targets.intel.device import HOST_GROUP, IntelWaves
from gpu_dap.targets.intel.runtimes import NAMINGS, RUNTIMES
from gpu_dap.targets.intel.snapshot import take_snapshot
from gpu_dap.targets.simd.binder import SimdBinder
from gpu_dap.targets.simd.blame import WaveMonitor
from gpu_dap.targets.simd.execution import SimdExecution
from gpu_dap.targets.simd.kernels import Kernels, uses_opencl, uses_sycl
from gpu_dap.targets.simd.parts import SimdParts
from gpu_dap.targets.simd.snapshot import SimdSnapshot
from gpu_dap.targets.vendor import Vendor

_DEBUGGER = "gdb-oneapi"
_DEBUGGING = "ZET_ENABLE_PROGRAM_DEBUGGING"
_ATTACH_FAILED = "gdbserver-ze failed to start"
_COLOUR = re.compile(r"\x1b\[[0-9;]*m")


async def _select_host(now: SimdSnapshot) -> None:
    await now.places.select(await now.device.host_place())


class _Lifecycle(HostLifecycle):
    def __init__(self, debuggee: Debuggee, snapshots: Snapshots[SimdSnapshot], reader: IntelWaves) -> None:
        super().__init__(debuggee)
        self._snapshots, self._reader = snapshots, reader
        self._complaint = ""
        self._mi.subscribe_to_output(self._on_output)

    def _on_output(self, output: Output) -> None:
        """The script prints its reason in colour, and then ends the debugger."""
        if self._complaint or _COLOUR.search(output.text) or _ATTACH_FAILED in output.text:
            self._complaint = (self._complaint + output.text)[-1000:]
        if _ATTACH_FAILED in output.text:
            reason = " ".join(_COLOUR.sub("", self._complaint).split())
            self._notices.say(f"Intel's GDB can't attach to the GPU: {reason} `gpu-dap doctor` checks the set-up.")
            self._complaint = ""

    async def configure(self) -> None:
        await super().configure()
        program = self._program
        for options in ("--stopped --lid", "--stopped"):
            if (await self._mi.pipeline([f"-thread-info {options}"]))[0].ok:
                self._reader.listing_command += f" {options}"
                break
        # The script looks at the debugger's record of the environment, not at the program's own.
        if value := (_environment(self._debuggee.config, program, self._debuggee.scratch) | program.env)[_DEBUGGING]:
            await self._mi.pipeline([console(f"set environment {_DEBUGGING}={value}")])
        if uses_opencl(program) and not program.links("libze_loader"):
            self._notices.say(
                "Intel's GDB attaches to the GPU when the program creates a Level Zero context, which a plain OpenCL "
                'program does not. If no kernel stops, debug it on the CPU with "target": "cpu".'
            )

    async def save_core(self, path: str) -> None:
        if await self._snapshots.now.device.waves():
            raise UserError("Intel's GDB can't save a GPU's state in a core file. Stop where no kernel is running.")
        await _select_host(self._snapshots.now)
        await super().save_core(path)

    async def before_detach(self) -> None:
        await _select_host(self._snapshots.now)


class _Binder(SimdBinder):
    never_bound_hint = (
        "A kernel needs `icpx -fsycl -g -O0`, and must run on the GPU through Level Zero. "
        "If the file has moved since it was built, set `sourceFileMap`."
    )

    def on_library(self, record: Record) -> None:
        self.has_device_code |= record.fields.get("thread-group", HOST_GROUP) != HOST_GROUP

    async def check_watchable(self, data: Data) -> None:
        if data.address.space:
            raise UserError("Intel's GDB can't watch a GPU's memory. Use a conditional breakpoint.")
        await _select_host(self._snapshots.now)
        await super().check_watchable(data)


def _make_target(debuggee: Debuggee) -> Target:
    reader = IntelWaves(debuggee.mi, Kernels(debuggee, Dialect.OPENCL))
    snapshots = Snapshots(lambda: take_snapshot(debuggee, reader))
    parts = SimdParts(debuggee, snapshots, reader, NAMINGS, RUNTIMES)
    binder = _Binder(debuggee, parts)
    debuggee.mi.subscribe("=library-loaded", binder.on_library)
    return Target(
        snapshots,
        _Lifecycle(debuggee, snapshots, reader),
        SimdExecution(debuggee, parts),
        binder,
        [WaveMonitor(snapshots, reader), SignalMonitor(debuggee, snapshots), ThrowMonitor(debuggee, snapshots)],
        parts.origins,
    )


def _claims(program: Program) -> bool:
    if program.core:
        return False
    selector = program.variable("ONEAPI_DEVICE_SELECTOR") or ""
    wants_it = program.links("libze_loader") or (uses_sycl(program) and not selector.endswith(":cpu"))
    return wants_it and system.debugging_is_enabled() and bool(_find_debugger(program))


def _find_debugger(program: Program) -> str | None:
    return system.find_tool(_DEBUGGER)


def _checks() -> list[Check]:
    return [Check("Intel GPU debugging", "enabled" if system.debugging_is_enabled() else None, system.ENABLE_HINT)]


def _environment(config: Config, program: Program, scratch: Path) -> dict[str, str]:
    variables = {} if _DEBUGGING in program.env else {_DEBUGGING: "1"}
    if uses_sycl(program) and program.variable("ONEAPI_DEVICE_SELECTOR") is None:
        # Kernels that reach the GPU through OpenCL can't be debugged.
        variables["ONEAPI_DEVICE_SELECTOR"] = "level_zero:gpu"
    return variables


def _debugger_environment(program: Program) -> dict[str, str | None]:
    """The script that attaches to the GPU reads its settings as the debugger starts."""
    return {name: value for name, value in program.env.items() if name.startswith("INTELGT_")}


INTEL = Vendor(
    "intel",
    _DEBUGGER,
    "Install the Intel Distribution for GDB, from the oneAPI Base Toolkit",
    _claims,
    _find_debugger,
    _checks,
    _make_target,
    signature="thread-execution-mask",
    environment=_environment,
    debugger_environment=_debugger_environment,
)
