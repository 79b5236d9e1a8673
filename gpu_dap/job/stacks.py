"""The frames that are shown beyond the debugger's own: Python's, and those of a kernel's launch."""

from __future__ import annotations

import itertools
import os
from dataclasses import replace
from typing import NamedTuple

from gpu_dap.control.debuggee import Debuggee
from gpu_dap.control.snapshot import Snapshot
from gpu_dap.control.target import SeveralOrigins, Target
from gpu_dap.mi import parsing
from gpu_dap.mi.commands import evaluate
from gpu_dap.mi.debugger import DebuggerGone
from gpu_dap.model.errors import UserError
from gpu_dap.model.lanes import Frame, HostThread, Launch, Place, Thread
from gpu_dap.targets.host.python.interpreter import Halted, Interpreter
from gpu_dap.targets.host.python.merging import merged

_MAX_ALTERNATIVES = 4


class LaunchSite(NamedTuple):
    # The innermost first.
    frames: list[Frame]
    # Why there are none.
    obstacle: str = ""


class ShownStacks:
    def __init__(self, debuggee: Debuggee, target: Target) -> None:
        self._libraries, self._target, self._interpreter = debuggee.libraries, target, Interpreter(debuggee)
        self._of: Snapshot | None = None
        self._python: Halted | None = None
        self._sites: dict[Launch, LaunchSite] = {}

    def _now(self) -> Snapshot:
        if self._of is not self._target.snapshots.now:
            self._of, self._python, self._sites = self._target.snapshots.now, None, {}
        return self._target.snapshots.now

    async def _halted_python(self) -> Halted | None:
        self._now()
        self._python = self._python or await self._interpreter.halted()
        return self._python

    async def frames(self, thread: Thread) -> list[Frame]:
        now = self._now()
        frames = await now.stacks.frames(thread)
        if not frames or not isinstance(thread, HostThread):
            return frames
        if not (python := await self._halted_python()):
            return frames
        (identity,) = await now.places.at(Place(thread), [evaluate("$fs_base")])
        return merged(frames, await python.stack(parsing.integer(identity["value"])) if identity.ok else [])

    async def variables(self, frame: Frame) -> dict[str, str]:
        """Of a Python frame."""
        python = await self._halted_python()
        assert python
        return await python.variables(frame)

    async def value(self, frame: Frame, name: str) -> str:
        if (value := (await self.variables(frame)).get(name)) is None:
            raise UserError(
                f"A Python frame shows only its own variables, by name, and `{name[:200]}` is none of them."
            )
        return value

    async def launched_from(self, launch: Launch) -> LaunchSite:
        now = self._now()
        if launch not in self._sites:
            try:
                self._sites[launch] = LaunchSite(await self._launching(now, launch))
            except DebuggerGone:
                raise
            except UserError as error:
                self._sites[launch] = LaunchSite([], str(error))
        return self._sites[launch]

    async def _launching(self, now: Snapshot, launch: Launch) -> list[Frame]:
        try:
            return self._shown(now, await self._target.origins.stack_of(launch))
        except SeveralOrigins as several:
            shown = (self._shown(now, stack) for stack in several.stacks)
            distinct = {tuple((each.function, each.file, each.line) for each in stack): stack for stack in shown}
        first, *others = distinct.values()
        if others:
            raise UserError(f"it came from {_alternatives([first, *others])}, and the debugger can't tell which")
        return first

    def _shown(self, now: Snapshot, stack: list[Frame]) -> list[Frame]:
        """The program's own frames; where it has none with a line, the best that there are."""
        own = [each for each in stack if not each.is_in_package and not self._libraries.is_installed_at(each.address)]
        users = [each for each in own if now.stacks.is_users(each) and not _is_systems(each)]
        scripts = [each for each in stack if each.is_in_package and each.line]
        named = [each for each in own if not each.line and each.function not in ("??", "_start")]
        if not (shown := users or scripts or [each for each in named if not now.stacks.is_runtime(each)]):
            raise UserError("no function that it came through has a name. Build the program with -g")
        return [replace(each, level=index, is_past=True, has_variables=False) for index, each in enumerate(shown)]


def _alternatives(stacks: list[list[Frame]]) -> str:
    """Each by its place in the first frame in which they differ."""
    levels = itertools.zip_longest(*([each.place for each in stack] for stack in stacks))
    distinct = (list(dict.fromkeys(filter(None, level))) for level in levels)
    places = next((each for each in distinct if len(each) > 1), [f"{stacks[0][0].place} by one of several ways"])
    return " or ".join(places[:_MAX_ALTERNATIVES] + ["elsewhere"] * (len(places) > _MAX_ALTERNATIVES))


def _is_systems(frame: Frame) -> bool:
    """Such as the headers through which a thread is started."""
    return bool(frame.file) and "/include/c++/" in os.path.normpath(frame.file or "")
