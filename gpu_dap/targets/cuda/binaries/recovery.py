"""Recovers PTX that ptxas can assemble from a cubin, which is all that many builds have.

The cubin keeps the PTX line for line, but with a blank in place of each `.loc` and of the DWARF. Both are made anew
from the cubin's own tables.
"""

from __future__ import annotations

import bisect
import functools
import os
import re
from collections import defaultdict
from collections.abc import Iterator, Mapping

from gpu_dap.targets.cuda.binaries import dwarf
from gpu_dap.targets.cuda.binaries.cubin import TEXT, Address, Cubin
from gpu_dap.targets.cuda.binaries.line_tables import SOURCE_LINES, Position
from gpu_dap.targets.cuda.binaries.ptx import IN_DEPOT, LABEL, Function, Unit

_ADDRESS_OF = 3


def recovered(unit: Unit, changed: Mapping[int, str]) -> list[tuple[int, str]]:
    """The whole PTX, with other text in place of the lines of those indices.

    Each line comes with the index of the one that it is, or stands by.
    """
    before: dict[int, list[str]] = defaultdict(list)
    for function in unit.functions:
        for index, directive in _positions(unit, function):
            before[index].append(directive)
    sections = list(_sections(unit, before))
    found = []
    for index, line in enumerate(unit.lines):
        parts = (*before.get(index, ()), *changed.get(index, line).split("\n"))
        found += [(index, each) for each in parts if each]
    files = (f'.file {number} "{_in_ascii(path)}"' for number, path in enumerate(unit.source_lines.files, 1))
    return found + [(len(unit.lines), line) for line in (*files, *sections)]


def _positions(unit: Unit, function: Function) -> Iterator[tuple[int, str]]:
    rows = unit.source_lines.rows.get(function.name, {})
    known = {each.start: each for each in unit.statements(function)}
    last = None
    for column, start in enumerate(unit.runs(function) if known else ()):
        first = rows.get(0) or next(iter(known.values())).position
        statement = known.get(start)
        # Optimised anew, lines that gave no instruction may give one, which must not pass for another line's.
        unknown = first if not last else last if unit.is_debug else Position(last.file, 0)
        position = statement.position if statement else unknown
        # A line may have several rows: a function's prologue ends at its second.
        if position != last or (statement and statement.address.offset in rows):
            yield from ((start, directive) for directive in _directives(position, column))
        last = position


def _sections(unit: Unit, before: dict[int, list[str]]) -> Iterator[str]:
    """Adds the labels that they need."""
    information, replaced = unit.information, defaultdict[str, dict[int, tuple[int, str]]](dict)
    functions = {function.name: function for function in unit.functions}
    labels: dict[Address, str] = {}
    parts = information.parts | {dwarf.INFO: range(len(information.data))}
    for name, relocations in information.relocations.items():
        for at, address in ((at, address) for at, address in relocations.items() if at in parts.get(name, ())):
            if address.symbol in functions and address not in labels:
                index = _line_at(unit, functions[address.symbol], address)
                own = LABEL.fullmatch(unit.lines[index])
                labels[address] = own[1] if own else f"$gpu_dap_at{len(labels)}"
                before[index][:0] = [] if own else [f"{labels[address]}:"]
            is_another_units = address not in labels and TEXT + address.symbol in unit.cubin.sections
            replaced[name][at] = 8, f".b64 {0 if is_another_units else labels.get(address, address.symbol)}"
    for at, name in information.pointers.items():
        distance = information.number_at(at) - parts[name].start if name in parts else 0
        replaced[dwarf.INFO][at] = 4, f".b32 {name}{f'+{distance}' * bool(distance)}"
    for function in (each for each in unit.functions if each.depot and each.name in information.functions):
        for variable in information.variables(information.functions[function.name]):
            for _, expression in information.locations(variable):
                if IN_DEPOT.match(expression.code):
                    replaced[expression.section][expression.at] = 9, f".b8 {_ADDRESS_OF}\n.b64 {function.depot}"
    strings = unit.cubin.section(dwarf.STRINGS)
    for string in re.finditer(rb"[^\0]+", strings):
        replaced[dwarf.STRINGS][string.start()] = 0, f"$gpu_dap_name{string.start()}:"
    for name, part in (parts | {dwarf.STRINGS: range(len(strings))}).items():
        data = information.data if name == dwarf.INFO else unit.cubin.section(name)
        if part:
            yield from (f".section {name}", "{", *_data(data, part, replaced[name]), "}")


def _line_at(unit: Unit, function: Function, address: Address) -> int:
    """That of the compiler's own label for the address, if it has one."""
    offsets, lines = _instructions(unit, function)
    index = bisect.bisect_left(offsets, address.offset)
    start = lines[index - 1] if index else function.body.start
    stop = lines[index] if index < len(lines) else function.body.stop
    labels = [at for at in range(start, stop) if LABEL.fullmatch(unit.lines[at])]
    labels = [at for at in labels if "__BB" not in unit.lines[at]] or labels
    if not labels:
        return function.outermost[bisect.bisect_right(function.outermost, stop) - 1]
    is_end = address.offset >= unit.cubin.sections[TEXT + function.name].size
    return labels[-1 if is_end or (address.offset and address.offset in offsets[index : index + 1]) else 0]


@functools.lru_cache(maxsize=64)
def _instructions(unit: Unit, function: Function) -> tuple[list[int], list[int]]:
    """Their offsets in order, and the lines that gave them."""
    rows = sorted(unit.ptx_lines.rows.get(function.name, {}).items())
    own = {offset: row.line - 1 for offset, row in rows if row.line - 1 in function.body}
    return list(own), list(own.values())


def _directives(position: Position, column: int) -> list[str]:
    own = f".loc {position.file} {position.line} {column}"
    if not (caller := position.caller):
        return [own]
    inlined = f"function_name $gpu_dap_name{position.name_at}, inlined_at {caller.file} {caller.line} {column}"
    return [*_directives(caller, column), f"{own}, {inlined}"]


def _in_ascii(path: str) -> str:
    """ptxas takes no other text. This is as long, so `with_paths` can put the real one in its place."""
    return "".join(
        chr(byte if 32 <= byte < 127 and byte not in b'"\\' else 65 + byte % 26) for byte in os.fsencode(path)
    )


def with_paths(cubin: Cubin, files: list[str]) -> Cubin:
    """For one that was assembled from `recovered`."""
    table = cubin.section(SOURCE_LINES)
    for part in {part for path in files for part in os.path.split(path) if _in_ascii(part) != part}:
        table = table.replace(f"{_in_ascii(part)}\0".encode(), os.fsencode(f"{part}\0"))
    return cubin if table == cubin.section(SOURCE_LINES) else Cubin(cubin.with_sections({SOURCE_LINES: table}))


def _data(data: bytes, part: range, replaced: Mapping[int, tuple[int, str]]) -> Iterator[str]:
    """`replaced` has, by offset, how many bytes to leave out and what stands for them."""
    start = part.start
    for at, (size, text) in [*sorted(replaced.items()), (part.stop, (0, ""))]:
        yield from (f".b8 {','.join(map(str, data[each : min(each + 64, at)]))}" for each in range(start, at, 64))
        yield from text.splitlines()
        start = at + size
