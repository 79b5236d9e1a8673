"""The processes of a job that have a debugger: their names, and what they make of the user's breakpoints."""

from __future__ import annotations

import itertools
import os
import weakref
from collections.abc import Iterator
from pathlib import Path
from typing import TextIO

from gpu_dap.control.breakpoints import Breakpoint
from gpu_dap.control.debuggee import Debuggee
from gpu_dap.job.arrival import Arrival
from gpu_dap.job.observer import Observer, Origin, ProcessObserver
from gpu_dap.job.process import Process
from gpu_dap.mi.machine import Machine
from gpu_dap.model.breakpoints import Status
from gpu_dap.model.errors import UserError
from gpu_dap.model.processes import has_peers

_numbers = itertools.count(1)


class Members:
    def __init__(self, observer: Observer) -> None:
        self._observer = observer
        # One that was followed leaves when it ends, as a test suite may start thousands.
        self._present: dict[Process, None] = {}
        self._first_of_rank: dict[int, Process] = {}
        self._last_status: weakref.WeakKeyDictionary[Breakpoint, Status] = weakref.WeakKeyDictionary()
        self._causes: weakref.WeakKeyDictionary[Breakpoint, str | None] = weakref.WeakKeyDictionary()

    def __iter__(self) -> Iterator[Process]:
        return iter(list(self._present))

    def __len__(self) -> int:
        return len(self._present)

    def __contains__(self, process: Process) -> bool:
        return process in self._present

    @property
    def is_any_live(self) -> bool:
        return not all(process.has_ended for process in self._present)

    async def make(self, arrival: Arrival, machine: Machine, folder: Path) -> Process:
        """Starts its debugger. It has yet to `begin`, and to be added."""
        child, config = arrival.child, arrival.config
        mi = await arrival.start_debugger(machine, _open_log(arrival))
        observer = ProcessObserver(self._observer, lambda: self.origin(process))
        debuggee = Debuggee(mi, config, child.program, folder, observer)
        process: Process = Process(next(_numbers), child.rank, arrival.vendor, debuggee, observer, arrival.takers)
        return process

    def add(self, process: Process) -> None:
        self._present[process] = None
        if process.rank is not None:
            self._first_of_rank.setdefault(process.rank, process)

    def remove(self, process: Process, points: list[Breakpoint]) -> None:
        for point in points:
            own = process.breakpoints.status(point)
            if status := _best([self._last_status.get(point), own]):
                self._last_status[point] = status
            if own and self._causes.get(point, "") is not None:
                self._causes[point] = process.breakpoints.why_never_bound(point)
        self._present.pop(process, None)
        if process.rank is not None and self._first_of_rank.get(process.rank) is process:
            del self._first_of_rank[process.rank]

    def origin(self, process: Process) -> Origin:
        pid, rank, _ = identity = process.identity
        if len(self) - (process in self) == 0 and not (rank is not None and has_peers(process.program.variable)):
            return Origin(identity, "")
        has_rank_alone = rank is not None and self._first_of_rank.get(rank, process) is process
        return Origin(identity, f"rank {rank} " * (rank is not None) + f"pid {pid} " * (not has_rank_alone))

    def status(self, point: Breakpoint) -> Status | None:
        """The best that any process has, or has had."""
        known = self._last_status.get(point)
        for process in self._present:
            if known and known.verified:
                break
            known = _best([process.breakpoints.status(point), known])
        return known

    def why_never_bound(self, point: Breakpoint) -> str | None:
        causes = [each.breakpoints.why_never_bound(point) for each in self if each.breakpoints.status(point)]
        causes += [self._causes[point]] if point in self._causes else []
        if causes or point.error or point.request.process:
            return causes[0] if causes and all(causes) else None
        if point.condition.ranks:
            return "No process had that rank."
        return "No process of the job loaded a GPU runtime or had debug information. Build the program with -g."


def _best(statuses: list[Status | None]) -> Status | None:
    return max(filter(None, statuses), key=lambda status: (status.verified, not status.pending), default=None)


def _open_log(arrival: Arrival) -> TextIO | None:
    if not (name := arrival.config.log_file):
        return None
    path = os.path.expanduser(name) + f".{arrival.child.pid}" * arrival.child.program.is_followed
    try:
        descriptor = os.open(path, os.O_WRONLY | os.O_CREAT | os.O_APPEND, 0o600)
    except OSError as error:
        raise UserError(f"`logFile` {name} can't be written: {error.strerror}.") from None
    return open(descriptor, "a", buffering=1, encoding="utf-8")
