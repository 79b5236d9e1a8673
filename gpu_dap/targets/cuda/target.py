"""The `cuda` target."""

from __future__ import annotations

import os
import re
import shutil
from pathlib import Path

from gpu_dap.control.debuggee import Debuggee
from gpu_dap.control.program import Program, own_libraries
from gpu_dap.control.snapshot import Snapshots
from gpu_dap.control.target import Target
from gpu_dap.model.config import CHECK_NAMES, Config
from gpu_dap.targets import toolchains
from gpu_dap.targets.checks import Check, first_line, tool
from gpu_dap.targets.cpu.runtime import uses_opencl
from gpu_dap.targets.cuda.arena import Arena
from gpu_dap.targets.cuda.binder import CudaBinder
from gpu_dap.targets.cuda.checking.allocations import Allocations
from gpu_dap.targets.cuda.checking.modules import Modules
from gpu_dap.targets.cuda.checking.monitor import CheckMonitor
from gpu_dap.targets.cuda.departures import Departures
from gpu_dap.targets.cuda.execution import CudaExecution
from gpu_dap.targets.cuda.grids import TrueGrids
from gpu_dap.targets.cuda.lifecycle import CudaLifecycle, debugger_arguments, has_driver
from gpu_dap.targets.cuda.monitor import CudaMonitor
from gpu_dap.targets.cuda.nvrtc import RuntimeCompiler
from gpu_dap.targets.cuda.origins import CudaOrigins
from gpu_dap.targets.cuda.probes.loading import Loader
from gpu_dap.targets.cuda.probes.running import Probes
from gpu_dap.targets.cuda.snapshot import GPU_CORE, CudaSnapshot, Lasting
from gpu_dap.targets.cuda.toolkit import find_tool, homes
from gpu_dap.targets.cuda.watches import DeviceWatches
from gpu_dap.targets.host.hooks import Hooks
from gpu_dap.targets.host.signals import SignalMonitor
from gpu_dap.targets.host.throws import ThrowMonitor
from gpu_dap.targets.vendor import Vendor

_UNCACHED = "PYTORCH_NO_CUDA_MEMORY_CACHING"
_KERNELS = ".nv_fatbin"
_FRAMEWORKS = frozenset(["numba", "triton", "cupy", "torch", "pycuda", "cuda", "jax", "warp"])


def _make_target(debuggee: Debuggee) -> Target:
    known = Lasting(TrueGrids(debuggee.mi))
    snapshots: Snapshots[CudaSnapshot] = Snapshots(lambda: CudaSnapshot.take(debuggee, known, probes))
    hooks = Hooks(debuggee, snapshots)
    arena = Arena(hooks)
    allocations = Allocations(debuggee, hooks) if debuggee.config.check else None
    modules = Modules(debuggee, hooks, allocations) if allocations else None
    loader = Loader(debuggee, hooks, arena, modules)
    probes: Probes = Probes(debuggee, snapshots, hooks, loader)
    departures, origins = Departures(debuggee.sites), CudaOrigins(debuggee, snapshots, hooks, allocations)
    watches = DeviceWatches(debuggee, snapshots, probes)
    checks = [CheckMonitor(snapshots, probes.instances, modules, allocations)] if modules and allocations else []
    return Target(
        snapshots,
        CudaLifecycle(debuggee, snapshots, RuntimeCompiler(debuggee, hooks, arena), loader, origins),
        CudaExecution(debuggee, snapshots, probes, departures, watches),
        CudaBinder(debuggee, snapshots, probes, departures, watches),
        [CudaMonitor(snapshots, hooks), *checks, SignalMonitor(debuggee, snapshots), ThrowMonitor(debuggee, snapshots)],
        origins,
    )


def _claims(program: Program) -> bool:
    if program.core:
        return program.core_machine == GPU_CORE
    if program.is_python and not program.links("libcuda."):
        return (
            not uses_opencl(program)
            and has_driver()
            and (bool(_FRAMEWORKS & program.modules) or bool(_find_debugger(program)))
        )
    if _KERNELS in program.sections or program.links("libcuda.", "libcudart", "libnvrtc"):
        return True
    return has_driver() and any(_KERNELS in sections for sections in own_libraries(program))


def _find_debugger(program: Program) -> str | None:
    toolkit = shutil.which("cuda-gdb") or shutil.which("cuda-gdb", path=homes())
    ours = toolchains.CUDA_CORE.tool("cuda-gdb")
    # A live program needs the debugger that matches its driver; a core, the newest.
    return (ours or toolkit) if program.core else (toolkit or ours)


def _checks() -> list[Check]:
    card = first_line("nvidia-smi", "--query-gpu=name,driver_version", "--format=csv,noheader")
    return [
        Check("NVIDIA GPU and driver", card, "Install NVIDIA's driver. GPU core files open without one."),
        tool(
            f"ptxas, for fast conditions and the checks ({', '.join(CHECK_NAMES)})",
            find_tool("ptxas", _find_debugger(Program("")) or ""),
            "Install the CUDA Toolkit.",
        ),
    ]


def _temporary_folder(config: Config, program: Program) -> str | None:
    """The driver finds cuda-gdb's pipes through the program's own TMPDIR."""
    if config.process_id:
        own = re.search(rb"(?:^|\0)TMPDIR=([^\0]+)", Path(f"/proc/{config.process_id}/environ").read_bytes())
        return os.fsdecode(own[1]) if own else "/tmp"
    return None if program.core else program.variable("TMPDIR") or "/tmp"


def _environment(config: Config, program: Program, scratch: Path) -> dict[str, str]:
    # CuPy would otherwise load a kernel built without debug information, or cache ours.
    variables = {"CUPY_CACHE_IN_MEMORY": "1"} if program.is_python else {}
    # PyTorch's cache would make one allocation of many tensors, and hand out memory that has been written before.
    if {"memory", "init"} & {*config.check} and program.variable(_UNCACHED) is None:
        variables[_UNCACHED] = "1"
    return variables


CUDA = Vendor(
    "cuda",
    "cuda-gdb",
    "Install the CUDA Toolkit or run `gpu-dap setup cuda-core`",
    _claims,
    _find_debugger,
    _checks,
    _make_target,
    signature="cuda-focus-switch",
    arguments=debugger_arguments,
    environment=_environment,
    temporary_folder=_temporary_folder,
    finds=CHECK_NAMES,
)
