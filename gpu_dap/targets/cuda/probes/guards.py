"""Where a module's guards go, and their PTX. No I/O."""

from __future__ import annotations

import re
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence, Set
from dataclasses import dataclass

from gpu_dap.targets.cuda.binaries.cubin import Address
from gpu_dap.targets.cuda.binaries.instructions import instructions_in
from gpu_dap.targets.cuda.binaries.line_tables import Position
from gpu_dap.targets.cuda.binaries.ptx import Function, Module, Statement, Unit
from gpu_dap.targets.cuda.probes import storage
from gpu_dap.targets.cuda.probes.interpreter import ENTER, FIRST_INPUT, PROBE
from gpu_dap.targets.cuda.probes.table import EPOCH, HELD, STORES, SWITCH, SWITCHES, WORD, Table

_INPUTS = "__gpu_dap_inputs"
# A store's guard is given the address and the size.
STORED_AT, STORED_SIZE = range(2)
_DECLARATION = re.compile(r"\.\w|[\w$]+:")


@dataclass(frozen=True)
class Guard:
    """Of a line."""

    switch: int
    unit: Unit
    function: str
    # In the module as it was.
    address: Address
    position: Position
    # What it hands to the interpreter, by `storage`'s names.
    inputs: tuple[str, ...]


# Whether a function's line is to have a guard.
Choice = Callable[[Unit, Function, Position], bool]


def _breakable(unit: Unit, function: Function, chosen: Choice) -> Iterator[Statement]:
    """The debugger binds a line to its first instruction in each block, past the function's prologue."""
    seen, outermost = set(), set(function.outermost)
    statements = [
        each for each in unit.statements(function) if each.position.line and chosen(unit, function, each.position)
    ]
    prologue = min(filter(None, unit.source_lines.rows.get(function.name, {})), default=0) if unit.is_debug else 0
    for statement in sorted(statements, key=lambda each: each.address) if unit.is_debug else statements:
        if statement.code in outermost and statement.address.offset >= prologue:
            key = statement.position, *unit.information.scopes(statement.address)[-1:]
            if key not in seen and not _DECLARATION.match(unit.lines[statement.code]):
                seen.add(key)
                yield statement


def first_instruction(unit: Unit, function: Function) -> int:
    return next(at for at in function.outermost if unit.lines[at] and not _DECLARATION.match(unit.lines[at]))


class Guards:
    def __init__(self, module: Module, chosen: Choice, names: Set[str], watches_stores: bool) -> None:
        """Variables with those `names` are handed over even where there are too many for all."""
        self._names, self.watches_stores = names, watches_stores
        self._stores: dict[Function, dict[int, _Store]] = {}
        # By the PTX line that each stands before.
        self.of_lines: dict[tuple[Unit, int], Guard] = {}
        self.kernels: dict[str, int] = {}
        for unit in module.units:
            for function in unit.functions:
                self._add(unit, function, chosen)

    def _add(self, unit: Unit, function: Function, chosen: Choice) -> None:
        inputs = storage.Inputs(unit, function)
        for statement in _breakable(unit, function, chosen):
            switch, own = STORES + 1 + len(self.of_lines), inputs.at(statement, self._names) if unit.is_debug else ()
            guard = Guard(switch, unit, function.name, statement.address, statement.position, own)
            self.of_lines[unit, statement.code] = guard
        lines = function.body if self.watches_stores else ()
        self._stores[function] = {at: store for at in lines if (store := _store(unit.lines[at], at))}
        if function.is_kernel:
            self.kernels.setdefault(function.name, len(self.kernels))

    @property
    def count(self) -> int:
        return len(self.of_lines) + sum(map(len, self._stores.values()))

    def additions(self, unit: Unit, table: Table, tries_stores: bool) -> tuple[dict[int, str], dict[int, str]]:
        """What goes just before lines of the PTX, and what just after."""
        before, after = defaultdict[int, list[str]](list), {}
        for function in unit.functions:
            own = {at: self.of_lines[unit, at] for at in function.body if (unit, at) in self.of_lines}
            stores = self._stores[function]
            if own or stores:
                words = FIRST_INPUT + max([STORED_SIZE + 1, *(len(guard.inputs) for guard in own.values())])
                # With more alignment, a function would round its stack pointer, and cuda-gdb lose its frame.
                before[function.body.start].append(f".local .align 8 .b64 {_INPUTS}[{words}];")
            if function.is_kernel:
                before[first_instruction(unit, function)].append(_entering(self.kernels[function.name]))
            for index, guard in own.items():
                saving = [storage.saving(name, function, _slot(slot)) for slot, name in enumerate(guard.inputs)]
                before[index].append(_guard(table, guard.switch, f"line{index}", saving))
            for index, store in stores.items():
                before[index].append(store.trial * tries_stores)
                after[index] = _guard(table, STORES, f"store{index}", store.saving, store.predicate)
        return {index: "\n".join(texts) for index, texts in before.items()}, after


@dataclass(frozen=True)
class _Store:
    operation: str
    predicate: str
    space: str
    base: str
    offset: int
    size: int

    @property
    def saving(self) -> list[str]:
        # A shared address may be a 32-bit register, or a name.
        is_narrow = self.base.startswith("%r") and not self.base.startswith("%rd")
        address = f"{'cvt.u64.u32' if is_narrow else 'mov.u64'} %gpu_dap_a, {self.base};"
        generic = f"cvta{self.space}.u64 %gpu_dap_a, %gpu_dap_a;" if self.space else ""
        return [
            f"{address} add.s64 %gpu_dap_a, %gpu_dap_a, {self.offset}; {generic}",
            f"st.local.u64 {_slot(STORED_AT)}, %gpu_dap_a; st.local.u64 {_slot(STORED_SIZE)}, {self.size};",
        ]

    @property
    def trial(self) -> str:
        """A warp runs on from a bad store, and soon forgets its address. At a load from there, it waits."""
        if self.space == ".shared" or self.operation == "atom":
            return ""
        kind, count = f"b{8 * min(self.size, 8)}", max(1, self.size // 8)
        vector, result = (f".v{count}", "{%gpu_dap_a, %gpu_dap_b}") if count > 1 else ("", "%gpu_dap_a")
        load = (
            f"ld.relaxed.cta{self.space}{vector}.{kind} {result}, [{self.base}{f'+{self.offset}' * bool(self.offset)}];"
        )
        return f"{{ .reg .b64 %gpu_dap_a, %gpu_dap_b; {self.predicate}{load} }}" if count <= 2 else ""


def _store(line: str, at: int) -> _Store | None:
    """One that begins its line, since what is added goes around the whole line."""
    each = next(instructions_in(line, at), None)
    if not each or each.span[0] or each.name not in ("st", "atom", "red"):
        return None
    if not (moved := each.transfer) or moved.base in ("%SP", "%SPL"):
        return None
    predicate, space = f"@{each.predicate} " * bool(each.predicate), f".{moved.space}" * bool(moved.space)
    return _Store(each.name, predicate, space, moved.base, int(moved.offset, 0), moved.width * moved.length)


def _slot(number: int) -> str:
    return f"[{_INPUTS}+{(FIRST_INPUT + number) * WORD}]"


def _guard(table: Table, switch: int, name: str, saving: Sequence[str], predicate: str = "") -> str:
    """A lane's stop is recorded here and not in the interpreter, so that it is seen in the user's own frame.

    The debugger may pass a trap in silence, so the warp traps again until the adapter has seen the record. A lane
    whose record the adapter hands back makes it again.
    """
    passed, recording, again = (f"$gpu_dap_{name}_{label}" for label in ("passed", "recording", "again"))
    unless = f"@!{predicate[1:]}".replace("!!", "") + f"bra {passed};" if predicate else ""
    return (
        "{ .reg .pred %gpu_dap_p; .reg .b32 %gpu_dap_i, %gpu_dap_j; .reg .b64 %gpu_dap_a, %gpu_dap_b, %gpu_dap_c;"
        f"ld.relaxed.cta.global.u32 %gpu_dap_i, [{table.name}+{SWITCHES + switch * SWITCH}];"
        f"setp.eq.u32 %gpu_dap_p, %gpu_dap_i, 0; @%gpu_dap_p bra.uni {passed}; {unless}"
        f"{' '.join(saving)} mov.u64 %gpu_dap_a, {_INPUTS};"
        "{ .param .b64 inputs; .param .b32 program; .param .b32 stops;"
        "st.param.b64 [inputs], %gpu_dap_a; st.param.b32 [program], %gpu_dap_i;"
        f"call.uni (stops), {PROBE}, (inputs, program); ld.param.b32 %gpu_dap_i, [stops]; }}"
        f"setp.eq.u32 %gpu_dap_p, %gpu_dap_i, 0; @%gpu_dap_p bra.uni {passed};"
        f"ld.local.u64 %gpu_dap_a, [{_INPUTS}]; {recording}: ld.local.u64 %gpu_dap_b, [{_INPUTS}+{WORD}];"
        "st.volatile.global.u64 [%gpu_dap_a], %gpu_dap_b;"
        f"ld.volatile.global.u32 %gpu_dap_j, [{table.name}+{EPOCH}];"
        f"{again}: brkpt; ld.volatile.global.u32 %gpu_dap_i, [{table.name}+{EPOCH}];"
        f"setp.eq.u32 %gpu_dap_p, %gpu_dap_i, %gpu_dap_j; @%gpu_dap_p bra.uni {again};"
        f"ld.volatile.global.u64 %gpu_dap_c, [%gpu_dap_a]; xor.b64 %gpu_dap_c, %gpu_dap_c, %gpu_dap_b;"
        f"setp.eq.u64 %gpu_dap_p, %gpu_dap_c, {HELD}; @%gpu_dap_p bra {recording};"
        f"{passed}: }}"
    )


def _entering(kernel: int) -> str:
    return (
        "{ .reg .pred %gpu_dap_p; .reg .b32 %gpu_dap_i, %gpu_dap_j;"
        "mov.u32 %gpu_dap_i, %tid.x; mov.u32 %gpu_dap_j, %tid.y; or.b32 %gpu_dap_i, %gpu_dap_i, %gpu_dap_j;"
        "mov.u32 %gpu_dap_j, %tid.z; or.b32 %gpu_dap_i, %gpu_dap_i, %gpu_dap_j;"
        "setp.ne.u32 %gpu_dap_p, %gpu_dap_i, 0; @%gpu_dap_p bra $gpu_dap_entered;"
        f"{{ .param .b32 kernel; st.param.b32 [kernel], {kernel}; call {ENTER}, (kernel); }}"
        "$gpu_dap_entered: bar.sync 0; }"
    )
