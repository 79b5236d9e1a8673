"""Where a module's PTX gets calls of the checking routines. No I/O."""

from __future__ import annotations

import bisect
import itertools
import re
from collections import defaultdict
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from gpu_dap.model.stops import Line
from gpu_dap.targets.cuda.binaries.line_tables import Position
from gpu_dap.targets.cuda.binaries.ptx import LABEL, Module, Unit
from gpu_dap.targets.cuda.checking import access_routine, accesses, arithmetic, layout, routines
from gpu_dap.targets.cuda.checking.accesses import Access
from gpu_dap.targets.cuda.checking.arithmetic import MADE, Doubts, Operation
from gpu_dap.targets.cuda.checking.instructions import Body, Instruction, Variable, variables
from gpu_dap.targets.cuda.checking.layout import Layout
from gpu_dap.targets.cuda.probes.coverage import is_users_file
from gpu_dap.targets.cuda.probes.guards import first_instruction
from gpu_dap.targets.cuda.probes.rebuilding import SITE, Edits
from gpu_dap.targets.cuda.probes.table import Table

_STATE = "__gpu_dap_state"
_TEMPORARIES = ".reg .pred %gpu_dap_p; .reg .b32 %gpu_dap_i; .reg .b64 " + ", ".join(f"%gpu_dap_{x}" for x in "abcde")
_CALLEE = re.compile(r"\bcall(?:\.uni)?\s+(?:\([^()]*\)\s*,\s*)?([%\w$]+)")
_IN_WARP = frozenset(["shfl", "vote", "match", "redux"])
# It reads what it then discards, and has lanes rely on each other in ways that it has made sure of.
_TRUSTED = "/cub/"
# It uses memory of the driver's.
_DRIVERS = "/cooperative_groups/details/"
# From this architecture on, the system's part of shared memory comes first.
_RESERVED_FIRST, _RESERVED = 90, 1024


class Site(NamedTuple):
    what: Access | Operation | None
    # False where the optimiser has left no instruction that tells the line.
    is_exact: bool


class Checked:
    """One module, with what its reports refer to."""

    def __init__(self, module: Module, checks: frozenset[str], ledger: int, cells: int) -> None:
        self.checks, self._module, self._ledger, self._cells = checks, module, ledger, cells * ("race" in checks)
        self.sites: list[Site] = []
        # Numbered from 1.
        self.lines: dict[Line, int] = {}
        self.called: set[str] = set()
        self.barriers = 0
        self.has_barriers = any("bar" in line and _has_barrier(line) for unit in module.units for line in unit.lines)
        statements = {each: unit.statements(each) for unit in module.units for each in unit.functions}
        self.without_lines = {each.name for each, own in statements.items() if not any(s.position.line for s in own)}
        self._edits: dict[Unit, Edits] = {}
        for unit in module.units:
            edits, known = self._edits.setdefault(unit, Edits({}, {})), variables(unit)
            for function in unit.functions:
                positions = [(each.start, each.position) for each in statements[function] if each.position.line]
                _Function(self, Body(unit, function), known, positions).write(edits)

    @property
    def room(self) -> int:
        return Layout(0, len(self.lines), self._cells).size

    def layout(self, table: Table) -> Layout:
        return Layout(table.extra_at, len(self.lines), self._cells)

    def edits(self, unit: Unit) -> Edits:
        return self._edits[unit]

    def common(self, unit: Unit, table: Table) -> str:
        units, architecture = self._module.units, unit.cubin.architecture
        if unit is not units[0]:
            return " ".join(f".extern {routines.heading(name)};" for name in sorted(self.called))
        start = _RESERVED * (architecture >= _RESERVED_FIRST) if any(each.shared_variables for each in units) else None
        uses_reserved = any("reserved_smem" in line for each in units for line in each.lines)
        context = routines.Context(
            table,
            self.layout(table),
            self.checks,
            self._ledger,
            start,
            not uses_reserved,
            architecture >= 90,
            self.barriers.bit_length(),
        )
        texts = routines.definitions(context) | {routines.ACCESS: access_routine.definition(context)}
        functions = (f"{'.visible' * (len(units) > 1)} {texts[name]}" for name in sorted(self.called))
        return "\n".join([f".extern .shared .align 4 .b8 {routines.DYNAMIC}[];" * (start is not None), *functions])


def _has_barrier(line: str) -> bool:
    return bool(re.search(r"\bbar(?:rier)?\.(?:cta\.)?(?:sync|red)", line))


class _Function:
    def __init__(
        self, module: Checked, body: Body, known: dict[str, Variable], positions: list[tuple[int, Position]]
    ) -> None:
        self._module, self._body, self._positions = module, body, positions
        self._checks, self._function, self._lines = module.checks, body.function, body.unit.lines
        self._pointees = body.pointees(known)
        self._runs = body.unit.runs(body.function)
        self._doubts = Doubts(body) if "nan" in self._checks and not body.unit.is_debug else None
        self._exits = self._ways_out() if "barrier" in self._checks and module.has_barriers else set()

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
                before[at].append(self._call(at - 1, routines.LEAVE))
        top = before[function.body.start]
        if "race" in self._checks and any(accesses.VALUES in edits.replaced.get(at, "") for at in function.body):
            top.insert(0, f".local .align 8 .b8 {accesses.VALUES}[{accesses.VALUES_SIZE}];")
        first = first_instruction(self._body.unit, function)
        if self._doubts:
            top.insert(0, f".reg .b64 %gpu_dap_made<{len(MADE)}>;")
            before[first].append("".join(f"mov.u64 {each}, 0;" for each in MADE))
        if function.is_kernel:
            top.insert(0, f".local .align 8 .b8 {_STATE}[{layout.STATE_SIZE}];")
            before[first].append(self._call(first, routines.START, ["%gpu_dap_a"], f"mov.u64 %gpu_dap_a, {_STATE};"))
        edits.before.update({at: "\n".join(texts) for at, texts in before.items() if texts})

    # Places

    def _index(self, at: int) -> int:
        return max(0, bisect.bisect_right(self._positions, at, key=lambda pair: pair[0]) - 1)

    def _chain(self, at: int) -> Iterator[Line]:
        """The line's own position, and those that it is inlined at."""
        position = self._positions[self._index(at)][1] if self._positions else None
        while position:
            yield Line(self._body.unit.source_lines.files[position.file - 1], position.line)
            position = position.caller

    def _line(self, at: int) -> int:
        """The number of the user's line; 0 in the toolkit's functions, which count for their caller."""
        chain = list(self._chain(at))
        own = next((each for each in chain if is_users_file(each.file)), None)
        line = own or (self._function.is_kernel and (chain[-1] if chain else Line("", 0)))
        return self._module.lines.setdefault(line, len(self._module.lines) + 1) if line else 0

    def _is_exact(self, at: int) -> bool:
        own = self._positions[self._index(at) :][:2]
        run = self._runs[bisect.bisect_right(self._runs, at) - 1]
        return self._body.unit.is_debug or not own or own[0][0] == run or own[0][1][:2] == own[-1][1][:2]

    def _is_in(self, at: int, folder: str) -> bool:
        own = next(self._chain(at), None)
        return bool(own and folder in own.file and not is_users_file(own.file))

    def _site(self, at: int, what: Access | Operation | None = None) -> int:
        self._module.sites.append(Site(what, self._is_exact(at)))
        return len(self._module.sites) - 1

    # Calls of the routines

    def _call(
        self,
        at: int,
        name: str,
        arguments: Sequence[str] = (),
        setup: str = "",
        predicate: str = "",
        site: int | None = None,
        line: str = "",
    ) -> str:
        """It traps here and not in the routine, so that the lane is seen in the user's own frame."""
        self._module.called.add(name)
        site = self._site(at) if site is None else site
        again, passed = f"{SITE}{site}_again", f"{SITE}{site}_passed"
        words = dict(zip(routines.PARAMETERS[name], [line or str(self._line(at)), *arguments], strict=True))
        passing = "".join(f".param .b64 {each}; st.param.b64 [{each}], {word};" for each, word in words.items())
        can_stop = name not in (routines.START, routines.LEAVE, routines.CALL, routines.ORDER)
        waiting = f"setp.eq.u32 %gpu_dap_p, %gpu_dap_i, 0; @%gpu_dap_p bra {passed}; brkpt; bra {again};"
        return (
            f"{{ {_TEMPORARIES}; {_unless(predicate, passed)} {setup} {again}: {{ .param .b32 stops; {passing}"
            f"call (stops), {name}, ({', '.join(words)}); ld.param.b32 %gpu_dap_i, [stops]; }}"
            f"{waiting * can_stop} {passed}: }}"
        )

    def _around(self, each: Instruction, text: str) -> list[str]:
        before = [*self._for_memory(each), *self._for_order(each)]
        if each.at in self._exits and each.name in ("bra", "ret", "exit"):
            before.append(self._call(each.at, routines.LEAVE, predicate=each.predicate))
        if "nan" not in self._checks or self._function.name in self._module.without_lines:
            return [*before, text]
        settled = list(self._doubts.settled_by(each)) if self._doubts else []
        if made := arithmetic.operation(each):
            return [*before, *self._for_nan(each.at, made, text, each.predicate)]
        return [*before, text, *(self._settling(each, *pair) for pair in settled)]

    def _for_memory(self, each: Instruction) -> Iterator[str]:
        if self._checks.isdisjoint(["memory", "race", "init"]):
            return
        for access in accesses.accesses(self._body, each, self._pointees.get(each, {})):
            if self._is_in(each.at, _DRIVERS):
                continue
            if self._is_in(each.at, _TRUSTED):
                access = access._replace(flags=access.flags | access_routine.UNORDERED, needed=0)
            site = self._site(each.at, access)
            setup, words = accesses.arguments(self._body, access, site, "race" in self._checks, f"{SITE}{site}_passed")
            yield self._call(each.at, routines.ACCESS, words, setup, each.predicate, site)

    def _for_order(self, each: Instruction) -> Iterator[str]:
        """Barriers, a warp's own meetings, and the other means by which lanes wait for each other."""
        options, races, barriers = set(each.options), "race" in self._checks, "barrier" in self._checks
        is_barrier = each.name in ("bar", "barrier")
        if (is_barrier and "warp" in options and barriers) or (
            races and "sync" in options and (each.name in _IN_WARP or (is_barrier and "warp" in options))
        ):
            mask = f"mov.b32 %gpu_dap_i, {each.operands[-1]}; cvt.u64.u32 %gpu_dap_a, %gpu_dap_i;"
            yield self._call(each.at, routines.WARP, ["%gpu_dap_a"], mask, each.predicate)
        if "warp" in options:
            return
        is_whole = is_barrier and "cluster" not in options and len(each.sources) == 1 + ("red" in options)
        if barriers and is_whole:
            # Lanes may come to one that isn't aligned from different places.
            is_aligned = each.name == "bar" or "aligned" in options
            self._module.barriers += is_aligned
            site, code = self._site(each.at), str(self._module.barriers * is_aligned)
            if_first = f"setp.ne.u32 %gpu_dap_p, {each.sources[0]}, 0; @%gpu_dap_p bra {SITE}{site}_passed;"
            yield self._call(each.at, routines.MEET, [code], if_first, each.predicate, site)
        is_fence = each.name in ("membar", "fence") and "proxy" not in options
        is_fence = is_fence or not options.isdisjoint(["acquire", "release", "acq_rel"])
        if races and (is_barrier or is_fence or each.name == "mbarrier"):
            is_global = each.name != "mbarrier" and is_fence and options.isdisjoint(["cta", "cluster"])
            what = routines.BARRIER if is_whole else routines.GLOBAL_FENCE if is_global else routines.ANY_FENCE
            yield self._call(each.at, routines.ORDER, [str(what)], "", each.predicate)

    def _for_nan(self, at: int, made: Operation, text: str, predicate: str = "") -> Iterator[str]:
        """The operands are copied first, as the result may replace one."""
        bits, count = arithmetic.register_type(made.type), len(made.operands)
        names = {
            (half, index): f"%gpu_dap_x{half * count + index}"
            for half in arithmetic.halves(made.type)
            for index in range(count)
        }
        copies = (
            arithmetic.widened(name, made.operands[index], made.type, half) for (half, index), name in names.items()
        )
        yield f"{{ .reg .b{bits} %gpu_dap_x<6>; .reg .b16 %gpu_dap_h<2>; {''.join(copies)}"
        yield text
        for half in arithmetic.halves(made.type):
            site, own = self._site(at, made), [names[half, index] for index in range(count)]
            test = _unless_nan(made.result, made.type, half, site, own)
            doubles = [f"%gpu_dap_{name}" for name in "abc"[:count]]
            widen = "mov.b64" if bits == "64" else "cvt.f64.f32"
            test += "".join(f"{widen} {double}, {name};" for double, name in zip(doubles, own, strict=True))
            words = [str(site), *doubles, "0", "0"][:4]
            if self._doubts and self._doubts.defers(made):
                noted = zip(MADE, [str(self._line(at) + 1), *words], strict=True)
                moves, passed = "".join(f"mov.b64 {name}, {word};" for name, word in noted), f"{SITE}{site}_passed"
                yield f"{{ {_TEMPORARIES}; {_unless(predicate, passed)} {test} {moves} {passed}: }}"
            else:
                yield self._call(at, routines.NAN, words, test, predicate, site)
        yield "}"

    def _settling(self, each: Instruction, register: str, kind: str) -> str:
        calls = []
        for half in arithmetic.halves(kind):
            site = self._site(each.at)
            test = f".reg .b16 %gpu_dap_h<2>; {_unless_nan(register, kind, half, site, [])}"
            test += f"setp.eq.u64 %gpu_dap_p, {MADE[0]}, 0; @%gpu_dap_p bra {SITE}{site}_passed;"
            test += f"sub.u64 %gpu_dap_a, {MADE[0]}, 1;"
            calls.append(self._call(each.at, routines.NAN, MADE[1:], test, each.predicate, site, "%gpu_dap_a"))
        return "\n".join(calls)

    def _calls(self, before: dict[int, list[str]], edits: Edits) -> None:
        """Each is a block of its own, in which nothing else may stand."""
        function = self._function
        for start, stop in itertools.pairwise([*function.outermost, function.body.stop]):
            if stop - start < 3 or not (callee := _CALLEE.search(" ".join(self._lines[start:stop]))):
                continue
            if self._line(start):
                before[start].append(self._call(start, routines.CALL))
            without_lines = self._module.without_lines
            is_library = self._body.unit.is_debug and callee[1] in without_lines and function.name not in without_lines
            inner = self._body.between(start, stop) if is_library and "nan" in self._checks else []
            if made := arithmetic.library_call(callee[1], inner):
                first, _, *rest = self._for_nan(start, made, "")
                edits.replaced[stop - 1] = "\n".join([self._lines[stop - 1], first, *rest])

    def _ways_out(self) -> set[int]:
        """Of a kernel: the branches to its end, and the label or the instruction that it comes there by itself."""
        found, labels = set[int](), set[str]()
        instructions = {each.at: each for each in self._body.instructions} if self._function.is_kernel else {}
        for end in (each for each in instructions.values() if each.name in ("ret", "exit")):
            first = at = end.at
            while not end.predicate and (not self._lines[at - 1] or LABEL.fullmatch(self._lines[at - 1])):
                at -= 1
                if label := LABEL.fullmatch(self._lines[at]):
                    first = at
                    labels.add(label[1])
            found.add(first)
        return found | {each.at for each in instructions.values() if each.name == "bra" and each.operands[0] in labels}


def _unless(predicate: str, label: str) -> str:
    return f"@!{predicate} bra {label};".replace("!!", "") * bool(predicate)


def _unless_nan(result: str, kind: str, half: int, site: int, operands: Sequence[str]) -> str:
    """The site is passed unless the result is a NaN, and none of the operands is."""
    bits = arithmetic.register_type(kind)
    return (
        f".reg .b{bits} %gpu_dap_y; {arithmetic.widened('%gpu_dap_y', result, kind, half)}"
        f"setp.num.f{bits} %gpu_dap_p, %gpu_dap_y, %gpu_dap_y;"
        + "".join(f"setp.nan.or.f{bits} %gpu_dap_p, {each}, {each}, %gpu_dap_p;" for each in operands)
        + f"@%gpu_dap_p bra {SITE}{site}_passed;"
    )
