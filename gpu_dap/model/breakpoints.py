"""What the user asked to stop at, and what the debugger made of it."""

from __future__ import annotations

import operator
import re
from collections.abc import Callable
from dataclasses import dataclass, field

from gpu_dap.model.errors import UserError
from gpu_dap.model.filters import Condition
from gpu_dap.model.grid import Grid
from gpu_dap.model.memory import MemoryAddress

MAX_GRIDS = 32


@dataclass(frozen=True)
class SourceLine:
    path: str
    line: int

    def __str__(self) -> str:
        return f"{self.path.rpartition('/')[2]}:{self.line}"


@dataclass(frozen=True)
class Function:
    name: str

    def __str__(self) -> str:
        return self.name


@dataclass(frozen=True)
class Instruction:
    address: int

    def __str__(self) -> str:
        return hex(self.address)


@dataclass(frozen=True)
class Data:
    """Watched bytes."""

    label: str
    type: str
    address: MemoryAddress
    size: int

    def __str__(self) -> str:
        return self.label


Location = SourceLine | Function | Instruction | Data


@dataclass(frozen=True)
class Site:
    """One address that the debugger bound a breakpoint to."""

    number: str
    address: int
    enabled: bool
    rejects_condition: bool
    function: str
    file: str | None
    line: int


@dataclass(frozen=True)
class Binding:
    """What the editor is told about a breakpoint."""

    verified: bool
    line: int | None = None
    message: str | None = None
    pending: bool = False


_COMPARISONS: dict[str, Callable[[int, int], bool]] = {
    "": operator.ge,
    ">=": operator.ge,
    "==": operator.eq,
    "=": operator.eq,
    ">": operator.gt,
    "<": operator.lt,
    "<=": operator.le,
    "%": lambda hits, every: hits % every == 0,
}


@dataclass(frozen=True)
class HitCount:
    comparison: str
    number: int

    @classmethod
    def parse(cls, text: str) -> HitCount:
        match = re.fullmatch(r"\s*(>=|<=|==|[=<>%]|)\s*([0-9]{1,18})\s*", text)
        if not match or (match[1] == "%" and int(match[2]) == 0):
            raise UserError(
                f"Malformed hit count `{text[:200]}`. Write 5 (the fifth hit and later ones), ==5, >5, <5 or %5."
            )
        return cls(match[1], int(match[2]))

    def accepts(self, hits: int) -> bool:
        return _COMPARISONS[self.comparison](hits, self.number)


@dataclass(eq=False)
class Breakpoint:
    id: int
    location: Location
    condition: Condition = field(default_factory=Condition)
    hit_count: HitCount | None = None
    log_message: str | None = None
    temporary: bool = False
    # Made by a command typed at the debugger, which alone decides when it stops.
    foreign: bool = False
    # Why it can't work; such a breakpoint is not in the debugger.
    error: str | None = None
    # The likely reason that it isn't bound.
    hint: str | None = None
    hits: int = 0
    # The debugger's breakpoints that stand for this one, by their numbers.
    sites: dict[str, list[Site]] = field(default_factory=dict)
    # The line that it last stopped on, which settles where it is bound.
    reached_line: int | None = None
    # The latest grids that its code was launched on, the oldest first.
    grids: list[Grid] = field(default_factory=list)

    def note_grid(self, grid: Grid) -> None:
        self.grids = [*(known for known in self.grids if known != grid), grid][-MAX_GRIDS:]

    @property
    def all_sites(self) -> list[Site]:
        return [site for sites in self.sites.values() for site in sites]

    @property
    def needs_every_lane(self) -> bool:
        return self.hit_count is not None or self.log_message is not None
