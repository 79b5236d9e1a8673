"""A module's PTX with calls of the checking routines. No I/O."""

from __future__ import annotations

import itertools
import re
from collections import defaultdict
from collections.abc import Iterator, Mapping

from gpu_dap.targets.cuda.binaries.instructions import Instruction
from gpu_dap.targets.cuda.binaries.ptx import LABEL, Module, Unit
from gpu_dap.targets.cuda.checking import access_routine, accesses, arithmetic, layout, ordering, routines
from gpu_dap.targets.cuda.checking.arithmetic import NanSites
from gpu_dap.targets.cuda.checking.bodies import Body, Variable, variables
from gpu_dap.targets.cuda.checking.layout import Layout
from gpu_dap.targets.cuda.checking.sites import Notes, Sites, passed
from gpu_dap.targets.cuda.probes.guards import first_instruction
from gpu_dap.targets.cuda.probes.rebuilding import Edits
from gpu_dap.targets.cuda.probes.table import Table

_STATE = "__gpu_dap_state"
_CALLEE = re.compile(r"\bcall(?:\.uni)?\s+(?:\([^()]*\)\s*,\s*)?([%\w$]+)")
# It reads what it then discards, and has lanes rely on each other in ways that it has made sure of.
_TRUSTED = "/cub/"
# It uses memory of the driver's.
_DRIVERS = "/cooperative_groups/details/"
# From this architecture on there are clusters, and the system's part of shared memory comes first.
_HOPPER, _RESERVED = 90, 1024


class Checked:
    """One module."""

    def __init__(self, module: Module, checks: frozenset[str], ledger: int, cells: int) -> None:
        self.checks, self._module, self._ledger, self._cells = checks, module, ledger, cells * ("race" in checks)
        self.notes = Notes()
        self.notes_exits = "barrier" in checks and ordering.has_barriers(module)
        statements = {each: unit.statements(each) for unit in module.units for each in unit.functions}
        # The maths functions and their like.
        self.without_lines = {each.name for each, own in statements.items() if not any(s.position.line for s in own)}
        self._edits = {unit: Edits({}, {}) for unit in module.units}
        for unit, edits in self._edits.items():
            known = variables(unit)
            for function in unit.functions:
                body = Body(unit, function)
                _Function(self, body, known, Sites(self.notes, body, statements[function])).write(edits)

    @property
    def room(self) -> int:
        return Layout(0, len(self.notes.lines), self._cells).size

    def layout(self, table: Table) -> Layout:
        return Layout(table.extra_at, len(self.notes.lines), self._cells)

    def edits(self, unit: Unit) -> Edits:
        return self._edits[unit]

    def common(self, unit: Unit, table: Table) -> str:
        units, is_recent, called = self._module.units, unit.cubin.architecture >= _HOPPER, sorted(self.notes.called)
        if unit is not units[0]:
            return " ".join(f".extern {routines.heading(name)};" for name in called)
        has_shared = any(each.shared_variables for each in units)
        context = routines.Context(
            table,
            self.layout(table),
            self.checks,
            self._ledger,
            shared_start=_RESERVED * is_recent if has_shared else None,
            is_shared_bounded=not any("reserved_smem" in line for each in units for line in each.lines),
            has_clusters=is_recent,
            barrier_bits=self.notes.barriers.bit_length(),
        )
        texts = routines.definitions(context) | {routines.ACCESS: access_routine.definition(context)}
        functions = (f"{'.visible' * (len(units) > 1)} {texts[name]}" for name in called)
        return "\n".join([f".extern .shared .align 4 .b8 {routines.DYNAMIC}[];" * has_shared, *functions])


class _Function:
    def __init__(self, module: Checked, body: Body, known: Mapping[str, Variable], sites: Sites) -> None:
        self._module, self._body, self._sites = module, body, sites
        self._checks, self._function, self._lines = module.checks, body.function, body.unit.lines
        self._has_accesses = not self._checks.isdisjoint(["memory", "race", "init"])
        self._pointees = body.pointees(known) if self._has_accesses else {}
        has_nans = "nan" in self._checks and body.function.name not in module.without_lines
        self._nans = NanSites(body, sites) if has_nans else None
        self._exits = ordering.ways_out(body) if module.notes_exits and body.function.is_kernel else set()

    def write(self, edits: Edits) -> None:
        before, function = defaultdict[int, list[str]](list), self._function
        for at, own in itertools.groupby(self._body.instructions, lambda each: each.at):
            line, parts, done = self._lines[at], [], 0
            for each in own:
                start, end = each.span
                parts += [line[done:start], *self._around(each, line[start:end])]
                done = end
            if "".join(parts) != line[:done]:
                edits.replaced[at] = "\n".join(filter(str.strip, [*parts, line[done:]]))
        self._calls(before, edits)
        for at in self._exits:
            if LABEL.fullmatch(self._lines[at]):
                before[at].append(self._sites.call(at - 1, routines.LEAVE))
        top, first = before[function.body.start], first_instruction(self._body.unit, function)
        if any(accesses.VALUES in edits.replaced.get(at, "") for at in function.body):
            top.insert(0, f".local .align 8 .b8 {accesses.VALUES}[{accesses.VALUES_SIZE}];")
        if self._nans and not self._body.unit.is_debug:
            top.insert(0, arithmetic.DECLARATION)
            before[first].append(arithmetic.CLEARING)
        if function.is_kernel:
            top.insert(0, f".local .align 8 .b8 {_STATE}[{layout.STATE_SIZE}];")
            setup = f"mov.u64 %gpu_dap_a, {_STATE};"
            before[first].append(self._sites.call(first, routines.START, ["%gpu_dap_a"], setup))
        edits.before.update({at: "\n".join(texts) for at, texts in before.items() if texts})

    def _around(self, each: Instruction, text: str) -> Iterator[str]:
        if self._has_accesses:
            yield from self._for_memory(each)
        if not self._checks.isdisjoint(["race", "barrier"]):
            yield from ordering.calls_before(self._sites, self._checks, each)
        if each.at in self._exits and each.name in ("bra", "ret", "exit"):
            yield self._sites.call(each.at, routines.LEAVE, predicate=each.predicate)
        yield from self._nans.around(each, text) if self._nans else [text]

    def _for_memory(self, each: Instruction) -> Iterator[str]:
        sites = self._sites
        for access in accesses.accesses(self._body, each, self._pointees.get(each, {})):
            if sites.is_in(each.at, _DRIVERS):
                continue
            if sites.is_in(each.at, _TRUSTED):
                access = access._replace(flags=access.flags | access_routine.UNORDERED, needed=0)
            site = sites.add(each.at, access)
            setup, words = accesses.arguments(self._body, access, site, "race" in self._checks, passed(site))
            yield sites.call(each.at, routines.ACCESS, words, setup, each.predicate, site)

    def _calls(self, before: dict[int, list[str]], edits: Edits) -> None:
        """Each is a block of its own, in which nothing else may stand."""
        for start, stop in itertools.pairwise([*self._function.outermost, self._function.body.stop]):
            if stop - start < 3 or not (callee := _CALLEE.search(" ".join(self._lines[start:stop]))):
                continue
            if self._sites.line(start):
                before[start].append(self._sites.call(start, routines.CALL))
            if self._nans and self._body.unit.is_debug and callee[1] in self._module.without_lines:
                testing = self._nans.after_call(start, callee[1], self._body.between(start, stop))
                edits.replaced[stop - 1] = "\n".join([self._lines[stop - 1], *testing])
