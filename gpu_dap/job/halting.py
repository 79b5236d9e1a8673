"""The stops that a job's processes have come to, and which of them the user sees next. No I/O."""

from __future__ import annotations

from collections import deque
from collections.abc import Container, Set
from typing import NamedTuple

from gpu_dap.job.process import Process
from gpu_dap.model.lanes import Lane
from gpu_dap.model.stops import Stop


class ProcessStop(NamedTuple):
    process: Process
    stop: Stop


class Stops:
    def __init__(self) -> None:
        # Those that came while the job was being halted for another wait here. Each is shown in place of a `continue`.
        self._waiting: deque[ProcessStop] = deque()
        self._paused: list[ProcessStop] = []
        self._is_unsorted = False

    def __bool__(self) -> bool:
        return bool(self._waiting or self._paused)

    def add(self, process: Process, stop: Stop, was_asked_for: bool) -> None:
        (self._paused if was_asked_for and stop.reason == "pause" else self._waiting).append(ProcessStop(process, stop))
        self._is_unsorted = True

    def take(self, stepped: Process | None) -> ProcessStop | None:
        """Faults come first, in their order. Of the processes that only paused, one in a kernel is the likeliest."""
        paused, self._paused = self._paused, []
        if self._is_unsorted:
            ranked = sorted(self._waiting, key=lambda each: (not each.stop.fault, each.process is not stepped))
            self._waiting, self._is_unsorted = deque(ranked), False
        while self._waiting:
            if not (first := self._waiting.popleft()).process.has_ended:
                return first
        live = (each for each in paused if not each.process.has_ended)
        return min(
            live, key=lambda each: (not isinstance(each.stop.thread, Lane), each.process.identity.order), default=None
        )

    def drop(self, breakpoint_ids: Set[int]) -> None:
        """Those that are only at these breakpoints, which have been removed."""
        self._waiting = deque(
            each for each in self._waiting if not (ids := each.stop.breakpoint_ids) or not breakpoint_ids >= set(ids)
        )

    def release(self, chosen: Container[Process]) -> list[Process]:
        """For a step, which may wait for the others. Only one that has faulted stays, as going on would end it."""
        released = [each.process for each in self._waiting if not each.stop.fault and each.process not in chosen]
        self._waiting = deque(each for each in self._waiting if each.stop.fault and each.process not in chosen)
        return released

    @property
    def held(self) -> set[Process]:
        return {each.process for each in self._waiting}
