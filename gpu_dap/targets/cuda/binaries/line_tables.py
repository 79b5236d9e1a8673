"""A cubin's tables of lines, with NVIDIA's rows for inlined code. No I/O."""

from __future__ import annotations

import bisect
import os
import re
from typing import NamedTuple

from gpu_dap.targets.cuda.binaries.cubin import Address, Cubin
from gpu_dap.targets.cuda.binaries.dwarf import Cursor, unit_spans

SOURCE_LINES, PTX_LINES = ".debug_line", ".nv_debug_line_sass"

_END_SEQUENCE, _SET_ADDRESS, _INLINED = 1, 2, 0x90


class Position(NamedTuple):
    file: int
    line: int
    # For inlined code: the call, and where the function's name is among the strings.
    caller: Position | None = None
    name_at: int = 0


def _unescaped(path: str) -> str:
    """nvcc writes a letter that isn't ASCII in octal, which ptxas leaves so, and then splits at the last backslash."""

    def letters(run: re.Match[str]) -> str:
        return os.fsdecode(bytes(int(digits, 8) for digits in re.findall(r"\d+", run[0])))

    return re.sub(r"\\3[0-7]{2}(?:\\[23][0-7]{2})*[\\/]2[0-7]{2}", letters, path)


class Lines:
    """A table from instructions to lines, of the source or of the PTX."""

    def __init__(self) -> None:
        self.files: list[str] = []
        # For each function, in order. Of several rows for one instruction, the last counts.
        self.rows: dict[str, dict[int, Position]] = {}
        self._offsets: dict[str, list[int]] = {}

    @classmethod
    def of_units(cls, cubin: Cubin, section: str) -> dict[int, Lines]:
        """By their offsets."""
        data, relocations = cubin.section(section), cubin.relocations(section)
        return {span.start: cls()._read(data, span, relocations) for span in unit_spans(data)}

    @classmethod
    def of_all(cls, cubin: Cubin, section: str) -> Lines:
        """Files keep the numbers that their own units give them."""
        merged = cls()
        for unit in cls.of_units(cubin, section).values():
            merged.files += unit.files
            merged.rows |= unit.rows
        return merged

    def _read(self, data: bytes, span: range, relocations: dict[int, Address]) -> Lines:
        cursor, end = Cursor(data, span.start + 6), span.stop
        program = cursor.number(4) + cursor.at
        step, _, base, spread, first_special = cursor.take(5)
        cursor.at += first_special - 1
        folders = ["", *iter(cursor.string, "")]
        for name in iter(cursor.string, ""):
            self.files.append(_unescaped(os.path.join(folders[cursor.leb()], name)))
            cursor.leb(), cursor.leb()
        cursor.at = program
        rows: dict[int, Position] = {}
        sequence: list[Position] = []
        offset, file, line, context, name_at = 0, 1, 1, 0, 0
        while cursor.at < end:
            code = cursor.number(1)
            if code >= first_special:
                ahead, down = divmod(code - first_special, spread)
                offset, line = offset + ahead * step, line + down + base - 256 * (base > 127)
            elif code == 0:
                following = cursor.leb() + cursor.at
                if (kind := cursor.number(1)) == _END_SEQUENCE:
                    sequence, file, line, context = [], 1, 1, 0
                elif kind == _SET_ADDRESS:
                    # A function that nothing calls has been left out.
                    start = relocations.get(cursor.at)
                    rows, offset = self.rows.setdefault(start.symbol, {}) if start else {}, 0
                elif kind == _INLINED:
                    context, name_at = cursor.leb(), cursor.leb()
                cursor.at = following
            elif code == 2:
                offset += cursor.leb() * step
            elif code == 3:
                line += cursor.leb(signed=True)
            elif code == 4:
                file = cursor.leb()
            elif code == 5:
                cursor.leb()
            elif code == 8:
                offset += (255 - first_special) // spread * step
            elif code == 9:
                offset += cursor.number(2)
            if code == 1 or code >= first_special:
                rows[offset] = Position(file, line, sequence[context - 1], name_at) if context else Position(file, line)
                sequence.append(rows[offset])
        return self

    def at(self, address: Address) -> Position | None:
        rows = self.rows.get(address.symbol, {})
        offsets = self._offsets.get(address.symbol) or self._offsets.setdefault(address.symbol, sorted(rows))
        index = bisect.bisect_right(offsets, address.offset)
        return rows[offsets[index - 1]] if index else None
