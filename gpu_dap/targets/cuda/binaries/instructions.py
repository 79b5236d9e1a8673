"""The instructions on a line of PTX, and the memory that they touch. No I/O."""

from __future__ import annotations

import re
from collections.abc import Iterator
from typing import NamedTuple

# Inline assembly may have several on a line.
_INSTRUCTION = re.compile(
    r"(?:^|(?<=[{};:]))\s*(?P<all>(?:@(?P<predicate>!?%?\w+)\s+)?(?P<name>[a-z]\w*)(?P<options>(?:\.[\w:]+)*)"
    r"(?=[\s;])(?P<operands>[^;]*);)"
)
_OPERAND = re.compile(r"\{[^}]*\}|\[[^\]]*\]|[^\s,]+")
NAME = re.compile(r"[%$\w]+")
_NO_RESULT = frozenset(["st", "red", "bra", "brx", "cp", "prefetch", "nanosleep"])
_ADDRESS = re.compile(r"\[\s*([%\w$]+)\s*(?:\+\s*(-?\w+)\s*)?\]")
_TYPE = re.compile(r"[a-z]+(\d+)(?:x(\d))?")
_SPACES = {"global": "global", "shared": "shared", "shared::cta": "shared", "const": "const"}
_ELSEWHERE = frozenset(["param", "param::func", "param::entry", "local", "async", "bulk", "shared::cluster", "mmio"])


class Transfer(NamedTuple):
    """A load, a store or an atomic. A generic address has no `space`."""

    space: str
    base: str
    offset: str
    # Of each element, and how many there are.
    type: str
    width: int
    length: int


class Instruction(NamedTuple):
    # The index of its line, and where in that it stands.
    at: int
    span: tuple[int, int]
    # With `!` if it runs where that is false; empty if it always runs.
    predicate: str
    name: str
    options: tuple[str, ...]
    operands: tuple[str, ...]

    @property
    def has_result(self) -> bool:
        is_plain_barrier = self.name in ("bar", "barrier") and "red" not in self.options
        return bool(self.operands) and self.name not in _NO_RESULT and not is_plain_barrier

    @property
    def results(self) -> list[str]:
        return NAME.findall(self.operands[0]) if self.has_result else []

    @property
    def sources(self) -> tuple[str, ...]:
        return self.operands[self.has_result :]

    @property
    def addresses(self) -> list[tuple[str, str]]:
        """Each is a base and an offset."""
        return [(found[1], found[2] or "0") for each in self.operands if (found := _ADDRESS.fullmatch(each))]

    @property
    def transfer(self) -> Transfer | None:
        """None also for a lane's own memory, another block's, and a copy that ends later."""
        if self.name not in ("ld", "ldu", "st", "atom", "red") or not _ELSEWHERE.isdisjoint(self.options):
            return None
        kind = next(filter(None, map(_TYPE.fullmatch, reversed(self.options))), None)
        if not kind or not (addresses := self.addresses):
            return None
        space = next((_SPACES[option] for option in self.options if option in _SPACES), "")
        length = next((int(option[1:]) for option in self.options if re.fullmatch(r"v\d", option)), 1)
        return Transfer(space, *addresses[0], kind[0], int(kind[1]) // 8 * int(kind[2] or 1), length)


def instructions_in(line: str, at: int) -> Iterator[Instruction]:
    for parts in _INSTRUCTION.finditer(line.partition("//")[0]) if ";" in line else ():
        options, operands = parts["options"].split(".")[1:], _OPERAND.findall(parts["operands"])
        yield Instruction(
            at, parts.span("all"), parts["predicate"] or "", parts["name"], tuple(options), tuple(operands)
        )
