"""The `cpu` target."""

from __future__ import annotations

import shutil

from gpu_dap.control.debuggee import Debuggee
from gpu_dap.control.program import Program
from gpu_dap.control.snapshot import Snapshots
from gpu_dap.control.target import Monitor, Target
from gpu_dap.model.config import CHECK_NAMES
from gpu_dap.model.errors import UserError
from gpu_dap.targets import toolchains
from gpu_dap.targets.checks import Check, tool
from gpu_dap.targets.cpu import runtime
from gpu_dap.targets.cpu.binder import CODE_EVENT, CpuBinder
from gpu_dap.targets.cpu.builds import Builds
from gpu_dap.targets.cpu.callees import Callees
from gpu_dap.targets.cpu.code import CodeCache
from gpu_dap.targets.cpu.conditions import Conditions
from gpu_dap.targets.cpu.counter import LaunchCounter
from gpu_dap.targets.cpu.execution import CpuExecution
from gpu_dap.targets.cpu.exits import ExitWatch
from gpu_dap.targets.cpu.hooks import CpuHooks
from gpu_dap.targets.cpu.kernels import Kernels
from gpu_dap.targets.cpu.launches import LaunchWatch
from gpu_dap.targets.cpu.origins import CpuOrigins
from gpu_dap.targets.cpu.patches import Patches
from gpu_dap.targets.cpu.planner import Planner
from gpu_dap.targets.cpu.sanitizers import SanitizerMonitor, is_sanitized
from gpu_dap.targets.cpu.snapshot import CpuSnapshot
from gpu_dap.targets.host.hooks import Hooks
from gpu_dap.targets.host.lifecycle import HostLifecycle
from gpu_dap.targets.host.signals import SignalMonitor
from gpu_dap.targets.host.throws import ThrowMonitor
from gpu_dap.targets.vendor import Vendor


class _Lifecycle(HostLifecycle):
    def __init__(
        self,
        debuggee: Debuggee,
        hooks: Hooks,
        builds: Builds,
        binder: CpuBinder,
        counter: LaunchCounter,
        patches: Patches,
        libraries: list[str],
    ) -> None:
        """`libraries` are those that have our sites."""
        super().__init__(debuggee)
        self._hooks, self._binder, self._libraries = hooks, binder, libraries
        self._counter, self._patches, self._builds = counter, patches, builds

    async def configure(self) -> None:
        await super().configure()
        if self._debuggee.is_attached:
            # A thread that runs a copy of its instruction would never find its way back if gdb were killed.
            await self._mi.send("-gdb-set displaced-stepping off")
        if not self._program.core:
            await self._builds.install()
            await self._hooks.on_function(CODE_EVENT, self._binder.on_code_event, "libintelocl")

    async def prepare_launch(self) -> None:
        program, is_needed = self._program, runtime.is_needed(self._program)
        if is_needed and not program.variable("OCL_ICD_VENDORS") and not program.is_followed:
            raise UserError(f"Intel's OpenCL runtime for CPUs, which runs the kernels, was not found. {runtime.SETUP}.")
        if is_needed or program.links("libmpi") or program.is_python:
            await self._debuggee.libraries.be_selective(*self._libraries)

    async def before_detach(self) -> None:
        await self._patches.drop_faults()
        await self._counter.remove()
        await self._builds.before_detach()


def _make_target(debuggee: Debuggee) -> Target:
    code = CodeCache(debuggee.mi)
    kernels = Kernels(debuggee, code)
    snapshots: Snapshots[CpuSnapshot] = Snapshots(lambda: CpuSnapshot.take(debuggee, code, kernels, builds, callees))
    hooks = CpuHooks(debuggee, snapshots)
    builds: Builds = Builds(debuggee, hooks)
    callees: Callees = Callees(debuggee, hooks, code)
    launches, conditions = LaunchWatch(debuggee, hooks, code, kernels), Conditions(debuggee, code)
    origins = CpuOrigins(debuggee, snapshots, hooks)
    counter = LaunchCounter(debuggee, hooks, code, kernels, launches, origins)
    planner, patches = Planner(debuggee, hooks, code, counter), Patches(debuggee, hooks, counter)
    exits = ExitWatch(debuggee, hooks, patches)
    binder = CpuBinder(debuggee, snapshots, hooks, code, builds, launches, counter, conditions, planner)
    monitors: list[Monitor] = [SignalMonitor(debuggee, snapshots), ThrowMonitor(debuggee, snapshots)]
    libraries = [runtime.RUNTIME]
    if is_sanitized(debuggee.program):
        monitors.append(SanitizerMonitor(debuggee, snapshots, hooks))
        libraries += SanitizerMonitor.LIBRARIES
    if debuggee.config.check:
        from gpu_dap.targets.cpu.checking.monitor import CheckMonitor

        monitors.append(CheckMonitor(debuggee, snapshots, hooks, kernels))
        libraries += CheckMonitor.LIBRARIES
    return Target(
        snapshots,
        _Lifecycle(debuggee, hooks, builds, binder, counter, patches, libraries),
        CpuExecution(debuggee, snapshots, code, kernels, launches, counter, exits, conditions, planner, patches),
        binder,
        monitors,
        origins,
    )


def _find_debugger(program: Program) -> str | None:
    toolchain = runtime.toolchain(program)
    return (toolchain and toolchain.tool("gdb")) or shutil.which("gdb")


def _checks() -> list[Check]:
    found = runtime.toolchain(None)
    icd = found.prefix if found else runtime.system_runtime()
    return [
        Check("OpenCL runtime for CPUs", str(icd) if icd else None, "Run `gpu-dap setup opencl`."),
        tool("SYCL compiler", toolchains.SYCL.tool("icpx") or shutil.which("icpx"), "Run `gpu-dap setup sycl`."),
        Check(
            f"checks ({', '.join(CHECK_NAMES)})",
            "for OpenCL and SYCL kernels on the CPU; the other targets refuse them" if icd else None,
            "They need only the OpenCL runtime for CPUs. Run `gpu-dap setup opencl`.",
        ),
    ]


CPU = Vendor(
    "cpu",
    "gdb",
    runtime.SETUP,
    lambda program: True,
    _find_debugger,
    _checks,
    _make_target,
    environment=runtime.environment,
    finds=CHECK_NAMES,
)
