"""Picks the target for a program, and starts its debugger."""

from __future__ import annotations

import asyncio
import os
import shutil
import subprocess
from collections.abc import Callable
from typing import TypeVar

from gpu_dap.control.program import Program
from gpu_dap.model.config import Config
from gpu_dap.model.errors import UserError
from gpu_dap.model.processes import has_peers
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
# A debugger that fails would dump its core in the program's folder, over the program's own, whatever `ulimit` says.
_MAINTENANCE = ("internal-error corefile no", "internal-warning corefile no")


def choose(config: Config, program: Program) -> Vendor:
    if config.target != "auto":
        return next(vendor for vendor in VENDORS if vendor.name == config.target)
    named = os.path.basename(config.debugger_path or "")
    by_debugger = (vendor for vendor in VENDORS[:-1] if named.startswith(vendor.debugger_name))
    return next(by_debugger, None) or next(vendor for vendor in VENDORS if vendor.claims(program))


def _refuse_checks(vendor: Vendor, config: Config, program: Program) -> None:
    if missing := [name for name in config.check if name not in vendor.finds]:
        able = " and ".join(f"`{each.name}`" for each in VENDORS if missing[0] in each.finds)
        raise UserError(f"The target `{vendor.name}` has no check `{missing[0]}`; {able} have. Remove it from `check`.")
    if config.check and (program.core or config.server_address or (config.process_id and not program.is_followed)):
        raise UserError(
            "Checks must see a program's kernels built and its buffers made, so they can't be run on a core file, "
            "after an attach or through a server. Launch the program, or remove `check`."
        )


P = TypeVar("P", bound=asyncio.SubprocessProtocol)


async def start_debugger(vendor: Vendor, config: Config, program: Program, scratch: str, make: Callable[[str], P]) -> P:
    """`make` gives what hears it, given its path."""
    _refuse_checks(vendor, config, program)
    if config.debugger_path:
        path = shutil.which(os.path.expanduser(config.debugger_path))
        if not path:
            raise UserError(f"The debugger {config.debugger_path} was not found. Correct or remove `debuggerPath`.")
    elif not (path := vendor.find_debugger(program)):
        raise UserError(f"{vendor.debugger_name} was not found. {vendor.install_hint}, or set `debuggerPath`.")
    path = os.path.abspath(path)
    # The debuggers of a job read their symbols side by side already.
    maintenance = [*_MAINTENANCE, *["worker-threads 0"] * (program.is_followed and has_peers(program.variable))]
    settings = [*(f"set {each}" for each in _SETTINGS), *(f"maintenance set {each}" for each in maintenance)]
    argv = [
        path,
        "--nx",
        "--quiet",
        "--interpreter=mi3",
        *(word for setting in settings for word in ("-iex", setting)),
        *vendor.arguments(config, program),
        *config.debugger_args,
    ]
    changes = {
        "SHELL": "/bin/sh",
        "DEBUGINFOD_URLS": "",
        "TMPDIR": vendor.temporary_folder(config, program) or scratch,
        # It runs tools that lie beside it, such as nvdisasm.
        "PATH": os.pathsep.join([os.path.dirname(path), os.environ.get("PATH", os.defpath)]),
        **vendor.debugger_environment(program),
        **config.debugger_env,
    }
    # The program inherits the debugger's environment, so undo what is meant for the debugger alone.
    altered = [*changes, "LINES", "COLUMNS", "LC_CTYPE"]
    program.env = {name: os.environ.get(name) for name in altered} | program.env
    inherited = [program.stdin] if isinstance(program.stdin, int) else []
    try:
        # Its own session keeps a terminal's Ctrl-C away, and lets us end all that it started.
        _, listener = await asyncio.get_running_loop().subprocess_exec(
            lambda: make(path),
            *argv,
            env={name: value for name, value in (os.environ | changes).items() if value is not None},
            cwd=program.cwd,
            stderr=subprocess.STDOUT,
            start_new_session=True,
            pass_fds=inherited,
        )
    except OSError as error:
        raise UserError(f"The debugger {path} can't be started: {error.strerror}. Check `debuggerPath`.") from None
    return listener
