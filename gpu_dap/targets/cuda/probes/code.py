"""The guards and the variables of a rebuilt module, by the debugger's copy of what was loaded. No I/O."""

from __future__ import annotations

import functools
import re

from gpu_dap.targets.cuda.binaries.cubin import LOADED, TEXT, Address, Cubin
from gpu_dap.targets.cuda.binaries.line_tables import PTX_LINES, SOURCE_LINES, Lines
from gpu_dap.targets.cuda.probes.guards import Guard
from gpu_dap.targets.cuda.probes.rebuilding import Rebuilt
from gpu_dap.targets.cuda.sass import SIZE

# BPT and LDG.
_TRAP, _LOAD = 0x15C, 0x181
_BARRIER = re.compile(r"\bbar(?:rier)?\.")


class LoadedCode:
    def __init__(self, rebuilt: Rebuilt, loaded: Cubin) -> None:
        self._rebuilt, self._loaded = rebuilt, loaded

    @functools.cached_property
    def _ptx_lines(self) -> Lines:
        return Lines.of_all(self._loaded, PTX_LINES)

    @functools.cached_property
    def _source_lines(self) -> Lines:
        return Lines.of_all(self._loaded, SOURCE_LINES)

    def guards_for(self, address: Address) -> list[Guard]:
        """Those that stand for a breakpoint at the address."""
        guards = self._rebuilt.guards
        if self._rebuilt.original.is_debug:
            row = self._ptx_lines.rows.get(address.symbol, {}).get(address.offset)
            return [guards[row.line]] if row and row.line in guards else []
        # The optimiser mixes a guard's instructions with the line's.
        row = self._source_lines.at(address)
        own = (
            guard
            for guard in guards.values()
            if guard.function == address.symbol or guard.function not in self._rebuilt.kernels
        )
        return [guard for guard in own if row and guard.position[:2] == row[:2]]

    def trap_at(self, address: Address) -> int | None:
        """For a warp that has trapped there, if it did so in our code: the line of the PTX."""
        places = (address._replace(offset=address.offset - back) for back in (0, SIZE))
        rows = (self._ptx_lines.at(each) for each in places if self._opcode(each) == _TRAP)
        return next((row.line for row in rows if row and row.line in self._rebuilt.traps), None)

    def offset_of_site(self, function: str, site: int) -> int | None:
        rows = self._ptx_lines.rows.get(function, {})
        return min((at for at, row in rows.items() if self._rebuilt.sites.get(row.line) == site), default=None)

    @functools.cached_property
    def variables(self) -> dict[str, range]:
        """Those of the program's in global memory."""
        return {name: span for name, span in self._loaded.variables.items() if name != self._rebuilt.table.name}

    def _opcode(self, address: Address) -> int:
        at = self._loaded.sections[TEXT + address.symbol].offset + address.offset
        return int.from_bytes(self._loaded.data[at : at + 2], "little") & 0x1FF

    def steps_to_switch(self, guard: Address) -> int:
        """How many instructions take a warp from a guard's start until it has read whether that is armed."""
        following = (guard._replace(offset=at) for at in range(guard.offset, guard.offset + 64 * SIZE, SIZE))
        return next((count for count, each in enumerate(following, 1) if self._opcode(each) == _LOAD), 0)

    def has_barriers(self, function: str) -> bool:
        """Of its own. An optimised kernel holds the functions that it calls."""
        return function in self._with_barriers or (bool(self._with_barriers) and not self._rebuilt.original.is_debug)

    @functools.cached_property
    def _with_barriers(self) -> set[str]:
        functions = ((unit, function) for unit in self._rebuilt.original.units for function in unit.functions)
        return {each.name for unit, each in functions if any(_BARRIER.search(unit.lines[at]) for at in each.body)}

    def address_of(self, name: str, is_constant: bool) -> int | None:
        """For a constant, from the start of its bank."""
        symbols = (Cubin(self._rebuilt.cubin) if is_constant else self._loaded).symbols
        return next(
            (each.value for each in symbols if each.name == name and (is_constant or each.value > LOADED)), None
        )
