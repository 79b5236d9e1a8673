"""Picks the target for a program, and starts its debugger."""

from __future__ import annotations

import os
import shutil
from typing import TextIO

from gpu_dap.mi.debugger import Debugger
from gpu_dap.model.config import Config
from gpu_dap.model.errors import UserError
from gpu_dap.targets.base import Target
from gpu_dap.targets.cpu.target import CpuTarget
from gpu_dap.targets.cuda.target import CudaTarget
from gpu_dap.targets.intel.target import IntelTarget
from gpu_dap.targets.program import Program
from gpu_dap.targets.rocm.target import RocmTarget

# The first to claim a program gets it; the CPU takes what is left.
TARGETS: tuple[type[Target], ...] = (CudaTarget, RocmTarget, IntelTarget, CpuTarget)

# Given before anything is loaded: no script runs and nothing is downloaded unless the user asks.
_SETTINGS = (
    "auto-load gdb-scripts off",
    "auto-load python-scripts off",
    "auto-load local-gdbinit off",
    "debuginfod enabled off",
    "mi-async on",
    "confirm off",
    "style enabled off",
    "width 0",
    "height 0",
)


def choose(config: Config, program: Program) -> type[Target]:
    if config.target != "auto":
        return next(target for target in TARGETS if target.name == config.target)
    named = os.path.basename(config.debugger_path or "")
    by_debugger = (target for target in TARGETS[:-1] if named.startswith(target.debugger_name))
    return next(by_debugger, None) or next(target for target in TARGETS if target.claims(program))


async def start_debugger(
    kind: type[Target], config: Config, program: Program, scratch: str, log: TextIO | None
) -> Debugger:
    if config.debugger_path:
        path = shutil.which(os.path.expanduser(config.debugger_path))
        if not path:
            raise UserError(f"The debugger {config.debugger_path} was not found. Correct or remove `debuggerPath`.")
    elif not (path := kind.find_debugger(program)):
        raise UserError(f"{kind.debugger_name} was not found. {kind.install_hint}, or set `debuggerPath`.")
    path = os.path.abspath(path)
    settings = [word for setting in _SETTINGS for word in ("-iex", f"set {setting}")]
    argv = [
        path,
        "--nx",
        "--quiet",
        "--interpreter=mi3",
        *settings,
        *kind.arguments(config),
        *config.debugger_args,
    ]
    changes = {
        "SHELL": "/bin/sh",
        "DEBUGINFOD_URLS": "",
        "TMPDIR": kind.temporary_folder(config, program, scratch),
        # It runs tools that lie beside it, such as nvdisasm.
        "PATH": os.pathsep.join([os.path.dirname(path), os.environ.get("PATH", os.defpath)]),
    } | config.debugger_env
    # The program inherits the debugger's environment, so undo what is meant for the debugger alone.
    altered = [*changes, "LINES", "COLUMNS", "LC_CTYPE"]
    program.env = {name: os.environ.get(name) for name in altered} | program.env
    return await Debugger.start(argv, os.environ | changes, program.cwd, config.debugger_timeout, log)
