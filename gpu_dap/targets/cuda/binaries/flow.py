"""The ways through a PTX function, and what its lines do to registers and to its frame. No I/O."""

from __future__ import annotations

import bisect
import functools
import itertools
import re
from collections import defaultdict
from collections.abc import Iterator

from gpu_dap.targets.cuda.binaries.cubin import Address
from gpu_dap.targets.cuda.binaries.ptx import LABEL, Function, Unit

_REGISTER = re.compile(r"%\w+")
_JUMP = re.compile(r"(@\S+\s+)?(bra|brx|ret|exit|trap)\b[.\w]*\s*([\w$]*)")
_LISTED_TARGET = re.compile(r"([\w$]+)\s*[,;]\s*")
# The first operand, of the instructions that write it.
_RESULT = re.compile(
    r"(?:^|[;{])\s*(?:@\S+\s+)?(?!bar(?:rier)?\.(?!red)|brx|nanosleep)[a-z][\w.:]*\s+(\{[^}]*\}|%[\w|%]+)"
)
_COPY = re.compile(r"mov\.\w+\s+%\w+,\s*(%\w+);\s*")
_IN_FRAME = re.compile(r"%SPL?\b(?:\s*[+,]\s*(\d+))?")
_ARITHMETIC = re.compile(r"(?:add|sub|mad|or|and|mov|selp|cvta?)\.")
_ONLY_READS = re.compile(r"(?:ld|setp)\.")
# A guard reads variables, and changes none.
_GUARD = "%gpu_dap_"


class Flow:
    """Lines go by their indices in the unit's text."""

    def __init__(self, unit: Unit, function: Function) -> None:
        self._function = function
        self._lines = {at: line for at in function.body if (line := unit.lines[at]) and _GUARD not in line}
        # The lines that write each register.
        self.writes: dict[str, list[int]] = defaultdict(list)
        for at, line in self._lines.items():
            for register in _REGISTER.findall(" ".join(_RESULT.findall(line))):
                self.writes[register].append(at)
        self.blocks = {lines.start: (lines, following) for lines, following in self._blocks()}
        rows = unit.ptx_lines.rows.get(function.name, {})
        self._rows = sorted((offset, row.line - 1) for offset, row in rows.items() if row.line - 1 in function.body)
        self._by_line = sorted((at, offset) for offset, at in self._rows)

    def _blocks(self) -> Iterator[tuple[range, list[int]]]:
        """Each with the first lines of those that may follow it. Inner braces are left only at their end."""
        lines = {at: self._lines[at] for at in self._function.outermost if at in self._lines}
        labels = {found[1]: at for at, line in lines.items() if (found := LABEL.fullmatch(line))}
        listed = [found[1] for line in lines.values() if (found := _LISTED_TARGET.fullmatch(line))]
        jumps = {}
        for at, line in lines.items():
            if found := _JUMP.match(line):
                targets = [labels[name] for name in (listed if found[2] == "brx" else [found[3]]) if name in labels]
                jumps[at + 1] = [*targets, at + 1] if found[1] else targets
        body = self._function.body
        for start, stop in itertools.pairwise(sorted({body.start, body.stop, *jumps}.union(*jumps.values()))):
            yield range(start, stop), [each for each in jumps.get(stop, [stop]) if each in body]

    @functools.cached_property
    def loops(self) -> list[tuple[int, int]]:
        """The first and the last line of each."""
        blocks = self.blocks.values()
        return [(head, lines.stop - 1) for lines, following in blocks for head in following if head <= lines.start]

    def is_needed(self, register: str, at: int) -> bool:
        """Whether some way from the line reads the register before it writes it."""
        reached = {at}
        for start in (pending := [at]):
            lines, following = next(block for block in self.blocks.values() if start in block[0])
            if (first := next((each for each in self._users[register] if start <= each < lines.stop), None)) is None:
                pending += set(following) - reached
                reached.update(following)
            elif _REGISTER.findall(self._lines[first]).count(register) > (first in self.writes[register]):
                return True
        return False

    def address_of(self, at: int) -> Address | None:
        """The first instruction of the line, or of the next that gave any."""
        index = bisect.bisect_left(self._by_line, (at,))
        return Address(self._function.name, self._by_line[index][1]) if index < len(self._by_line) else None

    def line_of(self, address: Address) -> int:
        """The one that gave the instruction."""
        index = bisect.bisect_left(self._rows, (address.offset + 1,))
        return self._rows[index - 1][1] if index else self._function.body.start

    def lines_before(self, address: Address) -> range:
        """From the one that gave the instruction before the address, up to the next that gave any."""
        index = bisect.bisect_left(self._rows, (address.offset,))
        stop = self._rows[index][1] if index < len(self._rows) else self._function.body.stop
        return range(self.line_of(address._replace(offset=address.offset - 1)), stop)

    def copied_at(self, at: int) -> str | None:
        """The register that the line copies, if that is all it does."""
        return found[1] if (found := _COPY.fullmatch(self._lines[at])) else None

    @functools.cached_property
    def _users(self) -> dict[str, list[int]]:
        """The lines that name each register."""
        users = defaultdict(list)
        for at, line in self._lines.items():
            for register in _REGISTER.findall(line):
                users[register].append(at)
        return users

    @functools.cached_property
    def frame_changes(self) -> dict[int, set[int]]:
        """For offsets in the frame, the lines that store there or through a pointer to there, or hand one on."""
        users, found = self._users, defaultdict(set)
        for first in {*users["%SP"], *users["%SPL"]} - {*self.writes["%SP"], *self.writes["%SPL"]}:
            for offset in _IN_FRAME.findall(self._lines[first]):
                reached = {first}
                for at in (pending := [first]):
                    if _ARITHMETIC.match(line := self._lines[at]):
                        new = {each for result in _RESULT.findall(line) for each in users[result]} - reached
                        reached |= new
                        pending += new
                    elif not _ONLY_READS.match(line):
                        found[int(offset or 0)].add(at)
        return found
