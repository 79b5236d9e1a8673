"""The stop that the editor is shown, what is in focus there, and the numbers that it knows things by."""

from __future__ import annotations

from dataclasses import dataclass
from typing import NamedTuple

from gpu_dap.job.halting import ProcessStop
from gpu_dap.job.process import Process
from gpu_dap.model.breakpoints import Data
from gpu_dap.model.errors import UserError
from gpu_dap.model.handles import Handles
from gpu_dap.model.lanes import Frame, Lane, Place, Thread
from gpu_dap.model.stops import Stop
from gpu_dap.protocol.messages import Coordinates
from gpu_dap.values.reader import Reader
from gpu_dap.values.tree import Contents

_MAX_THREAD_IDS = 50_000


class Selection(NamedTuple):
    """A place, with the process that it is in."""

    process: Process
    place: Place

    def reader(self, hexadecimal: bool = False) -> Reader:
        return Reader(self.process.now, self.place, hexadecimal)


async def innermost(process: Process, thread: Thread) -> Selection:
    return _first_of(process, thread, await process.now.stacks.frames(thread))


def _first_of(process: Process, thread: Thread, frames: list[Frame]) -> Selection:
    return Selection(process, Place(thread, frames[0].level if frames else 0))


@dataclass(frozen=True)
class Container:
    """What a `variablesReference` stands for: the contents of a value, a scope by its name, or a Python frame."""

    selection: Selection
    contents: Contents | str | Frame


def coordinates(lane: Lane) -> Coordinates:
    return {
        "kernel": lane.launch.kernel,
        "global": list(lane.item),
        "group": list(lane.group),
        "local": list(lane.local),
    }


class View:
    def __init__(self) -> None:
        self.threads: Handles[tuple[Process, Thread]] = Handles("thread", "Ask for `threads` again.")
        self.frames: Handles[tuple[Process, Thread, Frame]] = Handles("frame", "Ask for `stackTrace` again.")
        self.containers: Handles[Container] = Handles("variables reference", "Ask for `scopes` again.")
        self.watchable: Handles[tuple[Process, Data]] = Handles("data id", "Ask for `dataBreakpointInfo` again.")
        self._shown: ProcessStop | None = None
        self._focus: Selection | None = None
        # Those that the user has gone to, the latest last.
        self._visited: dict[tuple[Process, Lane], None] = {}

    @property
    def shown(self) -> ProcessStop | None:
        return self._shown

    @property
    def foremost(self) -> set[Process]:
        """The process that has stopped, and the one in focus."""
        return {each.process for each in (self._shown, self._focus) if each}

    async def show(self, process: Process, stop: Stop) -> None:
        frames = await process.now.stacks.frames(stop.thread)
        self._shown, self._focus = ProcessStop(process, stop), _first_of(process, stop.thread, frames)
        process.read_ahead.on_stop(self._focus.place, frames[0].function if frames else "")
        if len(self.threads) > _MAX_THREAD_IDS:
            live = await process.now.lanes.launches()
            self.threads.forget(
                lambda key: (
                    key[0].has_ended or (key[0] is process and isinstance(key[1], Lane) and key[1].launch not in live)
                )
            )

    def leave(self) -> None:
        self._shown = self._focus = None
        self.frames.clear()
        self.containers.clear()

    def forget_processes(self) -> None:
        self.leave()
        for known in (self.threads, self.watchable, self._visited):
            known.clear()

    def selection(self, frame_id: int | None) -> Selection:
        """The frame that a request names, or else the one in focus."""
        if frame_id is None:
            assert self._focus
            return self._focus
        process, thread, frame = self.frames[frame_id]
        if frame.is_past:
            raise UserError("The host has gone on since the launch, so this frame's variables are gone.")
        if frame.python:
            raise UserError("A Python frame shows only its own variables, by name. Select a frame of compiled code.")
        if not frame.has_variables:
            raise UserError("The lane has left this function since the fault, so its variables are gone.")
        return Selection(process, Place(thread, frame.level))

    def focus_on(self, selection: Selection) -> None:
        self._focus = selection
        if lane := selection.place.lane:
            self._visited.pop((selection.process, lane), None)
            self._visited[selection.process, lane] = None

    async def visited_lanes(self, process: Process, limit: int) -> list[Lane]:
        """The latest that are still running. The others are forgotten."""
        lanes = [lane for owner, lane in self._visited if owner is process]
        running = await process.now.lanes.states(lanes[-limit:])
        self._visited = {key: None for key in self._visited if key[0] is not process or key[1] in running}
        return list(running)
