"""The editor's breakpoints: reconciled with what it sends, and reported back as they bind."""

from __future__ import annotations

import itertools
import os
import weakref
from collections.abc import Hashable, Sequence
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING

from gpu_dap.mi.commands import quote
from gpu_dap.model.breakpoints import Binding, Breakpoint, Data, Function, HitCount, Location, SourceLine
from gpu_dap.model.errors import UserError
from gpu_dap.model.filters import parse_condition
from gpu_dap.protocol.connection import present
from gpu_dap.protocol.framing import Json
from gpu_dap.session import logpoints
from gpu_dap.targets import parsing
from gpu_dap.targets.base import Target

if TYPE_CHECKING:
    from gpu_dap.session.session import Session

# The group of those made in the console, which no `set…Breakpoints` request replaces.
TYPED = "typed"


@dataclass(frozen=True)
class Wish:
    """A breakpoint as the editor spells it. While that stays the same, so do its id and its hits."""

    location: Location
    condition: str = ""
    hit_condition: str = ""
    log_message: str | None = None
    temporary: bool = False


class BreakpointTable:
    def __init__(self, session: Session) -> None:
        self._session = session
        self._ids = itertools.count(1)
        self._groups: dict[Hashable, list[tuple[Wish, Breakpoint]]] = {}
        self._told: dict[Breakpoint, Binding] = {}
        self._ever_bound: weakref.WeakSet[Breakpoint] = weakref.WeakSet()
        self._announcing = False

    async def replace(self, group: Hashable, wishes: Sequence[Wish]) -> list[Json]:
        old = list(self._groups.get(group, []))
        new, added = [], []
        for wish in wishes:
            entry = next((entry for entry in old if entry[0] == wish), None)
            if entry:
                old.remove(entry)
            else:
                entry = wish, self._create(wish)
                added.append(entry[1])
            new.append(entry)
        self._groups[group] = new
        if (added or old) and (target := await self.paused_target()):
            for _, point in old:
                await target.remove_breakpoint(point)
            for point in added:
                await self._insert(target, point)
        for _, point in old:
            self._told.pop(point, None)
        return [self._describe(point) for _, point in new]

    async def add_typed(self, wish: Wish) -> Json:
        """A breakpoint that the editor doesn't know of yet."""
        point = self._create(wish)
        if point.error:
            raise UserError(point.error)
        self._groups.setdefault(TYPED, []).append((wish, point))
        if target := await self.paused_target():
            await self._insert(target, point)
        described = self._describe(point)
        self._session.defer(lambda: self._event("new", described))
        return described

    async def insert_all(self, target: Target) -> None:
        for point in self._all():
            await self._insert(target, point)

    def reset(self) -> None:
        """For a new run: the same breakpoints, unbound and never hit. An address means nothing in it."""
        for point in self._all():
            if point.foreign or isinstance(point.location, Data):
                self._drop(point)
        for entries in self._groups.values():
            for index, (wish, old) in enumerate(entries):
                entries[index] = wish, self._create(wish, old.id)
                self._told[entries[index][1]] = self._told.pop(old)

    async def remove(self, point: Breakpoint) -> None:
        await self._session.live_target().remove_breakpoint(point)
        self._drop(point)

    def _drop(self, point: Breakpoint) -> None:
        self._groups = {
            group: [entry for entry in entries if entry[1] is not point] for group, entries in self._groups.items()
        }
        if self._told.pop(point, None):
            self._event("removed", {"id": point.id, "verified": False})

    def _all(self) -> list[Breakpoint]:
        return [point for entries in self._groups.values() for _, point in entries]

    def _create(self, wish: Wish, identity: int | None = None) -> Breakpoint:
        point = Breakpoint(
            identity or next(self._ids), wish.location, log_message=wish.log_message, temporary=wish.temporary
        )
        try:
            point.condition = parse_condition(wish.condition)
            point.hit_count = HitCount.parse(wish.hit_condition) if wish.hit_condition.strip() else None
            logpoints.pieces(wish.log_message or "")
        except UserError as error:
            point.error = str(error)
        return point

    async def paused_target(self) -> Target | None:
        """A running program halts for the change, and the runner resumes it unseen."""
        target = self._session.target
        if not target or self._session.ended or target.mi.gone or target.closed:
            return None
        await target.inferior.halt()
        await target.settle()
        return target

    async def _insert(self, target: Target, point: Breakpoint) -> None:
        if target.program.core:
            point.error = point.error or "A core file doesn't run, so no breakpoint can be hit."
        if point.error:
            return
        if isinstance(point.location, SourceLine):
            point.location = replace(point.location, path=self._session.sources.built(point.location.path))
        try:
            await target.add_breakpoint(point)
        except UserError as error:
            point.error = str(error)
        if isinstance(point.location, SourceLine) and not point.all_sites and not point.error:
            point.hint = await self._why_unbound(target, point.location)

    async def _why_unbound(self, target: Target, location: SourceLine) -> str | None:
        name = os.path.basename(location.path)
        lines = (await target.mi.pipeline([f"-symbol-list-lines {quote(name)}"]))[0]
        if not lines.ok:
            return None
        files = (
            await target.mi.pipeline(["-file-list-exec-source-files --basename -- " + quote(name.replace("+", "."))])
        )[0]
        known = [entry.get("fullname", "") for entry in files.fields.get("files", [])]
        others = [path for path in known if os.path.basename(path) == name]
        if (
            others
            and os.path.isabs(location.path)
            and os.path.realpath(location.path) not in map(os.path.realpath, others)
        ):
            move = f'{{"{os.path.dirname(others[0])}": "{os.path.dirname(location.path)}"}}'
            return f"The program was built from {others[0]}. If that is this file, set `sourceFileMap` to {move}."
        return f"{name} has no code at or after line {location.line}. Choose a line with a statement."

    def _binding(self, point: Breakpoint) -> Binding:
        line = point.location.line if isinstance(point.location, SourceLine) else None
        if point.error:
            return Binding(False, line, point.error)
        if not self._session.target:
            return Binding(False, line, "It binds when the program is launched.", pending=True)
        binding = self._session.target.binding(point)
        wanted = point.condition.filter
        if wanted and point.grids and all(wanted.misses(grid) for grid in point.grids):
            message = f"The filter at {point.location} is outside the launched grid: {point.grids[-1].describe()}."
            return Binding(False, binding.line, message)
        return replace(binding, message=point.hint) if binding.pending and point.hint else binding

    def _describe(self, point: Breakpoint) -> Json:
        binding = self._told[point] = self._binding(point)
        if not binding.pending:
            self._ever_bound.add(point)
        sources = self._session.sources
        file = (
            point.location.path
            if isinstance(point.location, SourceLine)
            else next((site.file for site in point.all_sites), None)
        )
        return present(
            id=point.id,
            verified=binding.verified,
            message=binding.message,
            reason=None if binding.verified else "pending" if binding.pending else "failed",
            source=sources.describe(file) if file and binding.line and os.path.isabs(file) else None,
            line=binding.line and sources.line_out(binding.line),
        )

    def _event(self, reason: str, described: Json) -> None:
        self._session.connection.event("breakpoint", {"reason": reason, "breakpoint": described})

    def announce(self) -> None:
        """Tell the editor of whatever has changed since it was last told."""
        target = self._session.target
        if not target or self._session.ended:
            return
        while target.breakpoints.deleted:
            self._drop(target.breakpoints.deleted.pop())
        while target.breakpoints.typed:
            self._adopt(target, target.breakpoints.typed.pop(0))
        for point, told in list(self._told.items()):
            if (binding := self._binding(point)) != told:
                self._event("changed", self._describe(point))
                if binding.message and not binding.verified and not binding.pending:
                    self._session.say(binding.message, once=True)

    def _adopt(self, target: Target, fields: Json) -> None:
        site = next((site for site in parsing.sites(fields) if site.file), None)
        location = (
            SourceLine(site.file or "", site.line)
            if site
            else Function(fields.get("original-location") or fields.get("what", ""))
        )
        point = Breakpoint(next(self._ids), location, foreign=True)
        target.breakpoints.adopt(point, fields)
        self._groups.setdefault(TYPED, []).append((Wish(location), point))
        self._event("new", self._describe(point))

    def announce_soon(self) -> None:
        async def later() -> None:
            # Whoever holds the lock may owe a response, which comes first.
            async with self._session.lock:
                self._announcing = False
                if self._session.runner.active:
                    self.announce()

        if not self._announcing:
            self._announcing = True
            self._session.tasks.start_soon(later)

    def explain_unbound(self, target: Target) -> None:
        """At the program's end: a breakpoint that never bound must not pass in silence."""
        for point in self._all():
            if not point.error and not point.foreign and not point.reached_line and point not in self._ever_bound:
                cause = point.hint or target.never_bound_hint
                self._session.say(f"The breakpoint at {point.location} was never bound to any code. {cause}")
