"""What the user asks to stop at, and what is said of it in return."""

from __future__ import annotations

import operator
import re
from collections.abc import Callable
from dataclasses import dataclass

from gpu_dap.model.errors import UserError
from gpu_dap.model.memory import MemoryAddress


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
class BreakpointRequest:
    """A breakpoint as the editor spells it. While that stays the same, so do its id and its hits."""

    location: Location
    condition: str = ""
    hit_condition: str = ""
    log_message: str | None = None
    temporary: bool = False
    # An address means something in one process alone: that with this number.
    process: int | None = None


@dataclass(frozen=True)
class ExceptionFilters:
    device: bool = True
    api: bool = False
    throw: bool = False


@dataclass(frozen=True)
class Status:
    """What the editor is told about a breakpoint."""

    verified: bool
    line: int | None = None
    message: str | None = None
    pending: bool = False
    # The source file, as the debugger has it.
    file: str | None = None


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

    def misses_after(self, hits: int) -> int:
        """How many of the next hits it won't accept."""
        following = hits + 1
        if self.comparison == "%":
            return -following % self.number
        candidates = (each for each in (following, self.number, self.number + 1) if each >= following)
        return next((each - following for each in candidates if self.accepts(each)), 1 << 62)
