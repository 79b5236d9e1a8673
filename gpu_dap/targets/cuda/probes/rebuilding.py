"""Assembles a module anew with guards, and makes sure that it still does the same."""

from __future__ import annotations

import re
import struct
from dataclasses import dataclass
from typing import NamedTuple, Protocol

from gpu_dap.targets.cuda.binaries.cubin import (
    FRAME_SIZE,
    REGISTER_COUNT,
    STACK_SIZE,
    TEXT,
    UNBOUNDED,
    Cubin,
    Unsupported,
)
from gpu_dap.targets.cuda.binaries.line_tables import PTX_LINES, Lines
from gpu_dap.targets.cuda.binaries.ptx import Module, Unit
from gpu_dap.targets.cuda.binaries.recovery import recovered, with_paths
from gpu_dap.targets.cuda.probes import interpreter
from gpu_dap.targets.cuda.probes.assembler import Assembler
from gpu_dap.targets.cuda.probes.guards import Guard, Guards
from gpu_dap.targets.cuda.probes.table import PREFIX, STORES, Table
from gpu_dap.targets.cuda.sass import SIZE

# PTX may have been assembled for a newer GPU than it names.
_TARGET = r"(?<=\.target sm_)\d+"
_VERSION = r"\.version\s+(\d+)\.(\d+)"
# The first with all that the interpreter uses.
_PTX_VERSION = (8, 1)
# A block may have 1,024 threads while each has no more than this. Beyond it, registers are given out in eights.
_FREE_REGISTERS, _ALL_REGISTERS = 64, 255
# FMUL, FADD, FFMA, DMUL, DADD and DFMA.
_ROUNDING = {0x20, 0x21, 0x23, 0x28, 0x29, 0x2B}
_DEFAULT_STACK = 1024
_SMALL_RING, _LARGE_RING = 1 << 16, 1 << 21
# With its number, it begins the labels of a check's site.
SITE = "$gpu_dap_site"
_SITE = re.compile(rf"{re.escape(SITE)}(\d+)_")


class Edits(NamedTuple):
    """By the indices of the PTX's lines."""

    before: dict[int, str]
    replaced: dict[int, str]


class Checks(Protocol):
    """What the checks add to a module."""

    checks: frozenset[str]

    @property
    def room(self) -> int:
        """In its table."""

    def common(self, unit: Unit, table: Table) -> str:
        """The routines, or their declarations."""

    def edits(self, unit: Unit) -> Edits: ...


@dataclass(frozen=True)
class Rebuilt:
    number: int
    original: Module
    cubin: bytes
    table: Table
    kernels: list[str]
    # By the number of each one's line in the new PTX.
    guards: dict[int, Guard]
    # The numbers of the lines that have a trap of ours.
    traps: set[int]
    watches_stores: bool
    # The number of the check's site on each line that has one.
    sites: dict[int, int]
    rounds_alike: bool


async def rebuild(
    assembler: Assembler, module: Module, guards: Guards, number: int, logs: bool, checks: Checks | None = None
) -> Rebuilt:
    """`number` is one that no other module has. If it `logs`, it gets room for many records between two halts."""
    old, switches = module.cubin, STORES + 1 + len(guards.of_lines)
    capacity = _LARGE_RING if logs else _SMALL_RING
    table = Table(f"{PREFIX}{number}", switches, len(guards.kernels), capacity, checks.room if checks else 0)
    texts, origins, placed, traps, sites = [], list[int](), {}, set(), {}
    for unit in module.units:
        lines = _with_guards(unit, guards, table, checks)
        # Blank lines first, so that no two units' lines have the same number.
        text = "\n" * len(origins) + "\n".join(line for _, line in lines)
        text = re.sub(_VERSION, _recent_enough, text, count=1)
        texts.append(re.sub(_TARGET, str(old.architecture), text, count=1).encode(errors="surrogateescape"))
        for index, line in lines:
            origins.append(index + 1)
            if f"$gpu_dap_line{index}_" in line:
                placed[len(origins)] = guards.of_lines[unit, index]
            if "brkpt" in line and line != unit.lines[index]:
                traps.add(len(origins))
            if checks and (site := _SITE.search(line)):
                sites[len(origins)] = int(site[1])
    new = await _within_registers(assembler, texts, old)
    rounds_alike = module.is_debug or _roundings(old, None) == _roundings(new, origins)
    if not rounds_alike and not checks:
        raise Unsupported("the optimiser would round its results differently; build it with `-G`")
    new = with_paths(new, [path for unit in module.units for path in unit.source_lines.files])
    data = _with_room_on_the_stack(new, old)
    return Rebuilt(
        number, module, data, table, list(guards.kernels), placed, traps, guards.watches_stores, sites, rounds_alike
    )


def _with_guards(unit: Unit, guards: Guards, table: Table, checks: Checks | None) -> list[tuple[int, str]]:
    units = unit.module.units
    if unit is units[0]:
        common = interpreter.definitions(table, unit.cubin.architecture, is_shared=len(units) > 1)
    else:
        common = interpreter.declarations(table)
    start = next(at for at, line in enumerate(unit.lines) if line.startswith(".address_size")) + 1
    # A store's trial would fault before the check had seen the address.
    before, after = guards.additions(unit, table, tries_stores=not checks or "memory" not in checks.checks)
    before[start] = f"{common}\n{checks.common(unit, table)}" if checks else common
    # A function of another unit is assembled without knowing its kernels' limits.
    limits = _register_limits(unit.cubin) if len(units) == 1 else {}
    for function in (each for each in unit.functions if each.name in limits and ".maxnreg" not in each.heading):
        before[function.body.start - 1] = f".maxnreg {limits[function.name]}"
    edits = checks.edits(unit) if checks else Edits({}, {})
    changed = {
        at: "\n".join(
            (before.get(at, ""), edits.before.get(at, ""), edits.replaced.get(at, unit.lines[at]), after.get(at, ""))
        )
        for at in {*before, *after, *edits.before, *edits.replaced}
    }
    return recovered(unit, changed)


def _recent_enough(version: re.Match[str]) -> str:
    return ".version {}.{}".format(*max(_PTX_VERSION, (int(version[1]), int(version[2]))))


def _register_limits(old: Cubin) -> dict[str, int]:
    """By kernel: how many it may have, so that each block that fitted still does."""
    return {
        name: min(_ALL_REGISTERS, max(_FREE_REGISTERS, -(-count // 8) * 8))
        for name, count in old.of_kernels(REGISTER_COUNT).items()
        if not old.bounds_its_blocks(name)
    }


async def _within_registers(assembler: Assembler, texts: list[bytes], old: Cubin) -> Cubin:
    """Linked units take one limit for all kernels, so the highest is tried first."""
    before, limits = old.of_kernels(REGISTER_COUNT), _register_limits(old)
    limit = max(limits.values(), default=_ALL_REGISTERS)
    while True:
        new = await assembler.assemble(texts, old.architecture, f"--maxrregcount={limit}")
        after = new.of_kernels(REGISTER_COUNT)
        if before.keys() - after.keys():
            raise Unsupported("some of its kernels have no debug information")
        if not (exceeded := [own for name, own in limits.items() if after[name] > own]):
            return new
        if min(exceeded) >= limit:
            raise Unsupported("its kernels would need more registers than their blocks may have")
        limit = min(exceeded)


def _with_room_on_the_stack(new: Cubin, old: Cubin) -> bytes:
    """An unbounded kernel gets the context's limit, which has no room for us. The driver raises that to a bound."""
    before = {symbol.name: size for symbol, size in old.of_functions(FRAME_SIZE)}
    growth = sum(max(0, size - before.get(symbol.name, 0)) for symbol, size in new.of_functions(FRAME_SIZE))
    data = bytearray(new.data)
    for value in new.attributes(".nv.info", STACK_SIZE):
        if struct.unpack_from("<4xI", data, value.start) == (UNBOUNDED,):
            struct.pack_into("<I", data, value.start + 4, _DEFAULT_STACK + growth)
    return bytes(data)


def _roundings(cubin: Cubin, origins: list[int] | None) -> set[tuple[int, int]]:
    """The floating-point operations that each line of the PTX became. ptxas fuses a product with a sum where it can."""
    found = set()
    added = [each for each in cubin.symbols if each.is_function and re.search(r"__gpu_dap|__internal", each.name)]
    for function, rows in Lines.of_all(cubin, PTX_LINES).rows.items():
        code, line, section = cubin.section(TEXT + function), 0, cubin.sections[TEXT + function]
        others = [
            range(each.value, each.value + each.size) for each in added if cubin.by_index[each.section] == section
        ]
        for offset in range(0, len(code), SIZE):
            line = rows[offset].line if offset in rows else line
            if code[offset] in _ROUNDING and not code[offset + 1] & 1 and not any(offset in span for span in others):
                found.add((origins[line - 1] if origins else line, code[offset]))
    return found
