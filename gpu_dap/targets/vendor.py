"""A kind of debugger: how to recognise its programs, find it, start it, and make its target."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

from gpu_dap.control.debuggee import Debuggee
from gpu_dap.control.program import Program
from gpu_dap.control.target import Target
from gpu_dap.model.config import CheckName, Config
from gpu_dap.targets.checks import Check, tool


@dataclass(frozen=True)
class Vendor:
    name: str
    debugger_name: str
    install_hint: str
    claims: Callable[[Program], bool]
    find_debugger: Callable[[Program], str | None]
    # What `gpu-dap doctor` looks for, besides the debugger.
    system_checks: Callable[[], list[Check]]
    make_target: Callable[[Debuggee], Target]
    # An MI command that only this vendor's debugger has.
    signature: str | None = None
    arguments: Callable[[Config, Program], list[str]] = lambda config, program: []
    # The variables that a program needs in order to be debugged, given a private folder.
    environment: Callable[[Config, Program, Path], dict[str, str]] = lambda config, program, scratch: {}
    # Changes to the debugger's own environment; None unsets.
    debugger_environment: Callable[[Program], dict[str, str | None]] = lambda program: {}
    # The debugger's TMPDIR, where that can't be a folder that goes with the session.
    temporary_folder: Callable[[Config, Program], str | None] = lambda config, program: None
    # The values of `check` that its target has a monitor for.
    finds: tuple[CheckName, ...] = ()

    def checks(self) -> list[Check]:
        debugger = tool(self.debugger_name, self.find_debugger(Program("")), f"{self.install_hint}.")
        return [debugger, *self.system_checks()]
