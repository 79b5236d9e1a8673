"""A process that is to become part of a job, and how its debugger is started."""

from __future__ import annotations

from collections.abc import Awaitable, Callable
from pathlib import Path
from typing import NamedTuple, TextIO

from gpu_dap.control.program import Program
from gpu_dap.job.forks import Takers
from gpu_dap.mi.debugger import Debugger
from gpu_dap.mi.machine import Machine, OurMachine
from gpu_dap.model.config import Config
from gpu_dap.targets import detect
from gpu_dap.targets.vendor import Vendor


class Child(NamedTuple):
    # None for one that its debugger starts, or that isn't running.
    pid: int | None
    rank: int | None
    program: Program


class Arrival(NamedTuple):
    child: Child
    config: Config
    vendor: Vendor
    # Each is given a private folder of ours for the process.
    machine: Callable[[Path], Machine]
    start_debugger: Callable[[Machine, TextIO | None], Awaitable[Debugger]]
    takers: Takers


def own_configuration(child: Child, config: Config) -> Config:
    return config.model_copy(update={"process_id": child.pid}) if child.pid else config


def here(child: Child, job_config: Config, takers: Takers) -> Arrival:
    config = own_configuration(child, job_config)
    vendor = detect.choose(config, child.program)

    async def start(machine: Machine, log: TextIO | None) -> Debugger:
        def make(path: str) -> Debugger:
            return Debugger(path, machine, config.debugger_timeout, log)

        return await detect.start_debugger(vendor, config, child.program, str(machine.scratch), make)

    return Arrival(child, config, vendor, OurMachine, start, takers)
