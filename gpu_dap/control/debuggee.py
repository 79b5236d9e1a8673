"""What a target's parts are made from."""

from __future__ import annotations

from pathlib import Path
from typing import Protocol

from gpu_dap.control.arrivals import Arrivals
from gpu_dap.control.breakpoints import Bindings, Breakpoint
from gpu_dap.control.calls import Calls
from gpu_dap.control.inferior import Inferior
from gpu_dap.control.libraries import Libraries
from gpu_dap.control.logged import LoggedRows
from gpu_dap.control.program import Program
from gpu_dap.control.sites import Sites
from gpu_dap.mi.debugger import Debugger
from gpu_dap.model.config import Config


class Notices(Protocol):
    """How a process's parts reach the user."""

    def say(self, text: str, *, once: bool = False) -> None:
        """A line in the debug console."""

    def log_rows(self, rows: LoggedRows) -> None:
        """Many lines of a logpoint, to which it applies the hit count."""

    def is_saved(self, point: Breakpoint) -> bool:
        """Whether its lines go to a file, and so needn't keep their place among what the program prints."""

    def breakpoints_changed(self) -> None:
        """Some breakpoint's status may be another now."""


class Debuggee:
    """One process under its debugger, with the owners of its state. None of them knows the vendor."""

    def __init__(self, mi: Debugger, config: Config, program: Program, scratch: Path, notices: Notices) -> None:
        self.mi, self.config, self.program, self.scratch, self.notices = mi, config, program, scratch, notices
        self.inferior = Inferior(mi)
        self.bindings = Bindings(notices.breakpoints_changed)
        self.sites = sites = Sites(mi, self.bindings.adopt, self.bindings.on_sites_changed)
        self.libraries = Libraries(mi, program, sites, self.bindings)
        self.arrivals = Arrivals(lambda address: bool(sites.at(address)))
        self.calls = Calls(mi, self.inferior, sites, config.debugger_timeout / 2)
        # By address: what we have written over the program's code or tables, and what was there.
        self.patches: dict[int, tuple[bytes, bytes]] = {}

    @property
    def is_attached(self) -> bool:
        """Whether it ran before the session, on the debugger's machine, and is to run on after it."""
        return bool(self.config.process_id) and not self.program.is_followed

    @property
    def sees_the_start(self) -> bool:
        """Whether the debugger has it from before its first use of a GPU."""
        config = self.config
        return self.program.is_followed or not (config.process_id or config.server_address or self.program.core)
