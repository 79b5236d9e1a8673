"""Makes a module's programs from the breakpoints at its guards, and remembers whose each record is."""

from __future__ import annotations

import itertools
import re
from collections.abc import Mapping, Sequence
from typing import NamedTuple

from gpu_dap.control.breakpoints import Binding
from gpu_dap.control.debuggee import Debuggee
from gpu_dap.expressions import probes
from gpu_dap.expressions.breakpoints import Compiled, why_slow
from gpu_dap.expressions.forms import Form
from gpu_dap.expressions.probes import NotCompilable
from gpu_dap.expressions.scalars import Scalar
from gpu_dap.expressions.tree import Node
from gpu_dap.mi.commands import console
from gpu_dap.model.errors import UserError
from gpu_dap.model.filters import Filter
from gpu_dap.model.lanes import Dialect, Frame
from gpu_dap.model.mangling import demangled
from gpu_dap.targets.cuda.probes import programs
from gpu_dap.targets.cuda.probes.guards import Guard
from gpu_dap.targets.cuda.probes.instance import Instance
from gpu_dap.targets.cuda.probes.programs import Probe
from gpu_dap.targets.cuda.probes.showing import ShowingLayout

_USUAL_PRINTERS = {"builtin", "libstdc++-v6", "glibc-pthread-locks"}


class Part(NamedTuple):
    """Whose a probe is."""

    binding: Binding
    # Whether the kernel counts its hits.
    counts: bool = False


class Log(NamedTuple):
    part: Part
    types: tuple[Scalar, ...]
    forms: tuple[Form, ...]


# A stop's record has a bit for each probe of its program. None stands for a probe that is nobody's.
Owner = Log | tuple[Part | None, ...]


class Compiler:
    def __init__(self, instance: Instance, debuggee: Debuggee) -> None:
        self._instance, self._mi = instance, debuggee.mi
        self._notices, self._sources = debuggee.notices, debuggee.program.sources
        self._numbers: dict[Owner, int] = {}
        self._counter = itertools.count(1)
        self.owners: dict[int, Owner] = {}
        # How many values each owner's records have.
        self.sizes: dict[int, int] = {}
        self._probes: dict[tuple[Binding, int, int | None], tuple[Probe, Part]] = {}
        self._programs: dict[tuple[object, ...], bytes] = {}

    def _number(self, owner: Owner) -> int:
        if owner not in self._numbers:
            number = self._numbers[owner] = next(self._counter)
            self.owners[number], self.sizes[number] = owner, len(owner.types) if isinstance(owner, Log) else 1
        return self._numbers[owner]

    async def for_line(
        self, guard: Guard, bindings: Sequence[Binding], counters: Mapping[Binding, int], passing: Sequence[list[Node]]
    ) -> bytes:
        """`counters` are offsets in the table. The lanes that meet one of `passing` are not looked at."""
        pairs: list[tuple[Probe, Part | None]] = [(Probe(tuple(tests), "end"), None) for tests in passing]
        for binding in bindings:
            key = binding, guard.switch, counters.get(binding)
            pairs.append(self._probes.get(key) or self._probes.setdefault(key, await self._probe(guard, *key[::2])))
        return self._program(pairs)

    def for_stores(self, watched: Mapping[Binding, list[Node]]) -> bytes:
        return self._program([(Probe(tuple(tests), "stop"), Part(binding)) for binding, tests in watched.items()])

    def _program(self, pairs: list[tuple[Probe, Part | None]]) -> bytes:
        key = tuple(pairs)
        if key not in self._programs:
            owner = self._number(tuple(part for _, part in pairs))
            self._programs[key] = programs.program([probe for probe, _ in pairs], owner)
        return self._programs[key]

    async def _probe(self, guard: Guard, binding: Binding, counter: int | None) -> tuple[Probe, Part]:
        point, instance = binding.breakpoint, self._instance
        assert instance.code
        file, line = next(((each.file, each.line) for each in binding.locations if each.file), (None, 0))
        layout = ShowingLayout(guard, instance.code.address_of, self._sources.text_of(file), self._has_printers)
        frame = Frame(0, demangled(guard.function), file=file, line=line)
        try:
            terms, shown = (
                [self._sources.meant(each, Dialect.CUDA, frame) for each in nodes]
                for nodes in (binding.condition.terms, point.shown)
            )
            compiled = await layout.compiled(terms, shown)
        except UserError:
            # The first lane stops, with the reason.
            compiled = Compiled()
        obstacle = compiled.obstacle
        # If the message is too much, the condition may still fit.
        for attempt in (compiled, compiled._replace(values=None), Compiled()):
            try:
                probe, part = self._with(binding, attempt, counter)
                programs.program([probe], 0)
                break
            except NotCompilable as error:
                obstacle = str(error)
        wanted = binding.condition.filter
        if obstacle and not (wanted and wanted.is_narrow):
            self._notices.say(why_slow(obstacle, binding.location), once=True)
        return probe, part

    async def _has_printers(self) -> bool:
        """Of the user's own, which only the debugger can apply."""
        (listing,) = await self._mi.pipeline([console("info pretty-printer")])
        return bool(set(re.findall(r"^  (\S+)", listing.console, re.MULTILINE)) - _USUAL_PRINTERS)

    def _with(self, binding: Binding, compiled: Compiled, counter: int | None) -> tuple[Probe, Part]:
        point = binding.breakpoint
        tests = (*programs.filter_tests(point.condition.filter or Filter()), *filter(None, [compiled.condition]))
        if not compiled.is_exact or compiled.values is None:
            return Probe(tests, "give up"), Part(binding)
        hit_test = programs.counting(counter, point.hit_count) if counter and point.hit_count else None
        part = Part(binding, counts=bool(hit_test))
        if point.message is None:
            return Probe(tests, "stop", hit_test=hit_test), part
        types = tuple(scalar for value in compiled.values if (scalar := probes.number(value).type))
        return Probe(tests, "log", compiled.values, self._number(Log(part, types, compiled.forms)), hit_test), part
