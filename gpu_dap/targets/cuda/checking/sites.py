"""The places where a module calls a checking routine: their lines, and the PTX of the call. No I/O."""

from __future__ import annotations

import bisect
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

from gpu_dap.model.stops import Line
from gpu_dap.targets.cuda.binaries.ptx import Statement
from gpu_dap.targets.cuda.checking import routines
from gpu_dap.targets.cuda.checking.accesses import Access
from gpu_dap.targets.cuda.checking.bodies import Body
from gpu_dap.targets.cuda.probes.coverage import is_users_file
from gpu_dap.targets.cuda.probes.rebuilding import SITE

_TEMPORARIES = ".reg .pred %gpu_dap_p; .reg .b32 %gpu_dap_i; .reg .b64 " + ", ".join(f"%gpu_dap_{x}" for x in "abcde")
_NEVER_STOPPING = (routines.START, routines.LEAVE, routines.CALL, routines.ORDER)


class Operation(NamedTuple):
    """One that can make a NaN."""

    name: str
    type: str
    result: str
    operands: tuple[str, ...]


class Site(NamedTuple):
    what: Access | Operation | None
    # False where the optimiser has left no instruction that tells the line.
    is_exact: bool


@dataclass
class Notes:
    """What a module's reports refer to, and what its routines must allow for."""

    sites: list[Site] = field(default_factory=list)
    # Numbered from 1.
    lines: dict[Line, int] = field(default_factory=dict)
    called: set[str] = field(default_factory=set)
    barriers: int = 0


def passed(site: int) -> str:
    """The label at its end."""
    return f"{SITE}{site}_passed"


def block(site: int, predicate: str, code: str) -> str:
    """The code has registers of its own, and runs only where the predicate holds."""
    unless = f"@!{predicate} bra {passed(site)};".replace("!!", "") * bool(predicate)
    return f"{{ {_TEMPORARIES}; {unless} {code} {passed(site)}: }}"


class Sites:
    """Of one function. `at` is the index of a line of its PTX."""

    def __init__(self, notes: Notes, body: Body, statements: Sequence[Statement]) -> None:
        self.notes, self._unit, self._is_kernel = notes, body.unit, body.function.is_kernel
        self._statements = [each for each in statements if each.position.line]
        self._runs = body.unit.runs(body.function)

    def _from(self, at: int) -> list[Statement]:
        """The statement that is known last before it, and the next."""
        index = max(0, bisect.bisect_right(self._statements, at, key=lambda each: each.start) - 1)
        return self._statements[index : index + 2]

    def _chain(self, at: int) -> Iterator[Line]:
        """Its own position, and those that it is inlined at."""
        position = next((each.position for each in self._from(at)), None)
        while position:
            yield Line(self._unit.source_lines.files[position.file - 1], position.line)
            position = position.caller

    def line(self, at: int) -> int:
        """The number of the user's line; 0 in the toolkit's functions, which count for their caller."""
        chain = list(self._chain(at))
        own = next((each for each in chain if is_users_file(each.file)), None)
        line = own or (self._is_kernel and (chain[-1] if chain else Line("", 0)))
        return self.notes.lines.setdefault(line, len(self.notes.lines) + 1) if line else 0

    def is_in(self, at: int, folder: str) -> bool:
        """Of the toolkit's."""
        own = next(self._chain(at), None)
        return bool(own and folder in own.file and not is_users_file(own.file))

    def add(self, at: int, what: Access | Operation | None = None) -> int:
        near, run = self._from(at), self._runs[bisect.bisect_right(self._runs, at) - 1]
        is_known = self._unit.is_debug or not near or near[0].start == run
        self.notes.sites.append(Site(what, is_known or near[0].position[:2] == near[-1].position[:2]))
        return len(self.notes.sites) - 1

    def call(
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
        self.notes.called.add(name)
        site = self.add(at) if site is None else site
        again = f"{SITE}{site}_again"
        words = dict(zip(routines.PARAMETERS[name], [line or str(self.line(at)), *arguments], strict=True))
        passing = "".join(f".param .b64 {each}; st.param.b64 [{each}], {word};" for each, word in words.items())
        calling = f"call (stops), {name}, ({', '.join(words)}); ld.param.b32 %gpu_dap_i, [stops];"
        waiting = f"setp.eq.u32 %gpu_dap_p, %gpu_dap_i, 0; @%gpu_dap_p bra {passed(site)}; brkpt; bra {again};"
        code = f"{setup} {again}: {{ .param .b32 stops; {passing}{calling} }}{waiting * (name not in _NEVER_STOPPING)}"
        return block(site, predicate, code)
