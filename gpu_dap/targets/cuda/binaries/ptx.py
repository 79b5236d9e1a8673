"""The PTX that a cubin with debug information keeps: its functions, and the instructions that each line gave."""

from __future__ import annotations

import functools
import itertools
import re
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import NamedTuple

from gpu_dap.targets.cuda.binaries import dwarf
from gpu_dap.targets.cuda.binaries.cubin import TEXT, Address, Cubin, Unsupported
from gpu_dap.targets.cuda.binaries.dwarf import Information
from gpu_dap.targets.cuda.binaries.line_tables import PTX_LINES, SOURCE_LINES, Lines, Position

SECTION = ".nv_debug_ptx_txt"

_HEADING = re.compile(
    r"(?:\.\w+\s+)*\.(entry|func)\b\s*(?:\.attribute\s*\(.*?\)\s*\)\s*)?(?:\([^()]*\)\s*)?([\w$]+)\s*(.*)"
)
_REGISTERS = re.compile(r"\.reg\s+\.(\w+)\s+(%\w+)<")
_DEPOT = re.compile(r"\.local\b.*?\b(__local_depot\w*)")
_SHARED = re.compile(r"(?:\.\w+\s+)*\.shared\s.*?([\w$]+)(?:\[\d*\])*;\s*")
LABEL = re.compile(r"([\w$]+):\s*")
# ptxas has put the frame's offset in place of the address of a function's `__local_depot`.
IN_DEPOT = re.compile(rb"\x91[\x80-\xff]*[\x00-\x7f]\x96+")


class Statement(NamedTuple):
    """A run of PTX lines that have one source position."""

    # The index of its first line, and of its first that is more than a label.
    start: int
    code: int
    position: Position
    # Its first instruction in the cubin.
    address: Address


@dataclass(eq=False)
class Function:
    name: str
    is_kernel: bool
    parameters: list[str]
    # All that follows its name.
    heading: str
    # The indices of the lines between its braces, and of those among them that are in no inner braces.
    body: range = range(0)
    outermost: list[int] = field(default_factory=list)
    # The type of each family of registers, such as `%rd`.
    registers: dict[str, str] = field(default_factory=dict)
    depot: str | None = None

    def type_of(self, register: str) -> str | None:
        return self.registers.get(register.rstrip("0123456789"))


class Module:
    def __init__(self, cubin: Cubin) -> None:
        self.cubin = cubin
        texts = [name for name in cubin.sections if name.startswith(SECTION)]
        if not texts or (len(texts) > 1 and not self.is_debug):
            raise Unsupported(
                "it is optimised and linked from several files" if texts else "it has no line information"
            )
        ptx_tables = Lines.of_units(cubin, PTX_LINES).values()
        source_tables, entries = Lines.of_units(cubin, SOURCE_LINES), dwarf.units_by_lines(cubin)
        self.units = []
        for name in texts:
            # A table names its text only if the file was compiled for linking.
            ptx_lines = next((table for table in ptx_tables if table.files in ([], [name])), Lines())
            # nvlink 12.4 leaves an inline function in the table of each file that has it.
            shares = {at: len(table.rows.keys() & ptx_lines.rows.keys()) for at, table in source_tables.items()}
            at = max(filter(shares.get, shares), key=shares.__getitem__, default=-1)
            self.units.append(Unit(self, name, ptx_lines, source_tables.get(at, Lines()), entries.get(at, range(0))))

    @property
    def is_debug(self) -> bool:
        """Whether it was built with `-G`, and so isn't optimised."""
        return dwarf.REGISTERS in self.cubin.sections

    @functools.cached_property
    def _live_registers(self) -> dict[str, dict[str, list[dwarf.Home]]]:
        return dwarf.live_registers(self.cubin)

    def homes(self, register: str, address: Address) -> list[dwarf.Home]:
        """Empty where it isn't live."""
        own = self._live_registers.get(address.symbol, {}).get(register, ())
        return [home for home in own if address.offset in home.offsets]


class Unit:
    """One of the files that a module was linked from; mostly, the only one."""

    def __init__(self, module: Module, section: str, ptx_lines: Lines, source_lines: Lines, entries: range) -> None:
        self.module, self.cubin, self.is_debug = module, module.cubin, module.is_debug
        self.ptx_lines, self.source_lines, self._entries = ptx_lines, source_lines, entries
        lines = self.cubin.section(section).decode(errors="surrogateescape").split("\0")
        self.lines = lines[: next((at for at, line in enumerate(lines) if line.startswith(".section")), None)]
        self.functions: list[Function] = []
        for function in list(self._functions()):
            if function.name in ptx_lines.rows or TEXT + function.name not in self.cubin.sections or not self.is_debug:
                self.functions.append(function)
            else:
                self._leave_to_other_unit(function)

    def _leave_to_other_unit(self, function: Function) -> None:
        """The linker has kept another's copy of a template or an inline function, and might now choose this one."""
        declaration = re.compile(rf"\.weak(?=\s+\.(?:func|entry)\b.*\s{re.escape(function.name)}\s*(?:\(|$))")
        for at, line in enumerate(self.lines):
            self.lines[at] = declaration.sub(".extern", line) if function.name in line else line
        self.lines[function.body.start - 1 : function.body.stop + 1] = [";", *[""] * (len(function.body) + 1)]

    @functools.cached_property
    def information(self) -> Information:
        return Information(self.cubin, self._entries)

    @functools.cached_property
    def shared_variables(self) -> list[str]:
        return [found[1] for line in self.lines if ".shared " in line and (found := _SHARED.fullmatch(line))]

    def _functions(self) -> Iterator[Function]:
        heading, function, depth = "", None, 0
        for index, line in enumerate(self.lines):
            if function:
                if depth == 1:
                    function.outermost.append(index)
                if "{" in line or "}" in line:
                    depth += line.count("{") - line.count("}")
                elif registers := _REGISTERS.match(line):
                    function.registers[registers[2]] = registers[1]
                elif depot := _DEPOT.match(line):
                    function.depot = depot[1]
                if not depth:
                    function.body = range(function.outermost[0], index)
                    yield function
                    heading, function = "", None
            elif line.startswith("{") and (parts := _HEADING.search(heading)):
                parameters = re.findall(r"([\w$]+)(?:\[\d*\])?\s*[,)]", parts[3].partition(")")[0] + ")")
                function, depth = Function(parts[2], parts[1] == "entry", parameters, parts[3]), 1
            else:
                heading = "" if line.rstrip().endswith(";") else f"{heading} {line}"

    def runs(self, function: Function) -> list[int]:
        """Where a `.loc` may have stood."""
        return [at for at in function.body if self.lines[at] and (not self.lines[at - 1] or at == function.body.start)]

    @functools.cached_property
    def _instructions(self) -> dict[int, Address]:
        """The first for each line that gave any. An optimised kernel has its own copies of the functions it calls."""
        rows = sorted((Address(name, at), row) for name, own in self.ptx_lines.rows.items() for at, row in own.items())
        return {row.line - 1: address for address, row in reversed(rows)}

    def statements(self, function: Function) -> list[Statement]:
        """In the text's order. Lines that gave no instruction are in none."""
        found = []
        for start, stop in itertools.pairwise([*self.runs(function), function.body.stop]):
            addresses = [self._instructions[at] for at in range(start, stop) if at in self._instructions]
            if addresses and (position := self.source_lines.at(min(addresses))):
                code = next((at for at in range(start, stop) if not LABEL.fullmatch(self.lines[at])), start)
                found.append(Statement(start, code, position, min(addresses)))
        return found
