"""Picks the target for a program, and starts its debugger."""

from __future__ import annotations

import os
import shutil
from typing import TextIO

from gpu_dap.control.program import Program
from gpu_dap.mi.debugger import Debugger
from gpu_dap.model.config import Config
from gpu_dap.model.errors import UserError
from gpu_dap.targets.cpu.target import CPU
from gpu_dap.targets.cuda.target import CUDA
from gpu_dap.targets.intel.target import INTEL
from gpu_dap.targets.rocm.target import ROCM
from gpu_dap.targets.vendor import Vendor

# The first to claim a program gets it; the CPU takes what is left.
VENDORS = (CUDA, ROCM, INTEL, CPU)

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


def choose(config: Config, program: Program) -> Vendor:
    if config.target != "auto":
        return next(vendor for vendor in VENDORS if vendor.name == config.target)
    named = os.path.basename(config.debugger_path or "")
    by_debugger = (vendor for vendor in VENDORS[:-1] if named.startswith(vendor.debugger_name))
    return next(by_debugger, None) or next(vendor for vendor in VENDORS if vendor.claims(program))


async def start_debugger(
    vendor: Vendor, config: Config, program: Program, scratch: str, log: TextIO | None
) -> Debugger:
    if config.debugger_path:
        path = shutil.which(os.path.expanduser(config.debugger_path))
        if not path:
            raise UserError(f"The debugger {config.debugger_path} was not found. Correct or remove `debuggerPath`.")
    elif not (path := vendor.find_debugger(program)):
        raise UserError(f"{vendor.debugger_name} was not found. {vendor.install_hint}, or set `debuggerPath`.")
    path = os.path.abspath(path)
    settings = [word for setting in _SETTINGS for word in ("-iex", f"set {setting}")]
    argv = [
        path,
        "--nx",
        "--quiet",
        "--interpreter=mi3",
        *settings,
        *vendor.arguments(config),
        *config.debugger_args,
    ]
    changes = {
        "SHELL": "/bin/sh",
        "DEBUGINFOD_URLS": "",
        "TMPDIR": vendor.temporary_folder(config, program) or scratch,
        # It runs tools that lie beside it, such as nvdisasm.
        "PATH": os.pathsep.join([os.path.dirname(path), os.environ.get("PATH", os.defpath)]),
    } | config.debugger_env
    # The program inherits the debugger's environment, so undo what is meant for the debugger alone.
    altered = [*changes, "LINES", "COLUMNS", "LC_CTYPE"]
    program.env = {name: os.environ.get(name) for name in altered} | program.env
    inherited = [program.stdin] if isinstance(program.stdin, int) else []
    return await Debugger.start(argv, os.environ | changes, program.cwd, config.debugger_timeout, log, inherited)
