"""How the numbers that a probe has recorded become the text that the debugger shows for their value. No I/O."""

from __future__ import annotations

import abc
import itertools
import re
from collections.abc import Hashable, Iterator, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, Protocol

from gpu_dap.expressions.scalars import Scalar

if TYPE_CHECKING:
    import numpy as np
    from numpy.typing import NDArray

SUMMARY_LENGTH = 200
# What the debugger's own summary has when it shows a library's insides, base classes, or a reference's address.
INSIDES = re.compile(r"\b_M_|\bcommon_array|\bm_Data|\bData = |_vptr|> = \{|\b__\w+ = |\bm_map = |\bsizes_ = |= @0x")
# gdb folds a longer run of equal elements.
_LONGEST_RUN = 10
_ESCAPES = dict(zip(b"\a\b\t\n\v\f\r'\\", "abtnvfr'\\", strict=True))


@dataclass(frozen=True, eq=False)
class Recorded:
    """One number of many rows, as a register holds it. So a signed one is extended to 64 bits."""

    bits: NDArray[np.uint64]
    type: Scalar

    @property
    def numbers(self) -> NDArray[Any]:
        kind, size = {"floating": "f", "signed": "i", "unsigned": "u"}[self.type.kind], self.type.bits // 8
        return self.bits.astype(f"u{size}").view(f"{kind}{size}")


def number_format(scalar: Scalar) -> str:
    """For `%`, with as many digits as gdb prints."""
    return "%d" if scalar.kind != "floating" else "%.9g" if scalar.bits == 32 else "%.17g"


def number_texts(format_: str, numbers: Sequence[float]) -> list[str]:
    """One `%` for them all is several times as fast as a call for each."""
    return (f"{format_} " * len(numbers) % tuple(numbers)).split()


def _not_a_number(bits: int, width: int) -> str:
    return f"{'-' * (bits >> width - 1 & 1)}nan({bits % (1 << (23 if width == 32 else 52)):#x})"


class Form(Hashable, Protocol):
    def texts(self, recorded: Iterator[Recorded]) -> list[str]:
        """One for each row. It takes as many numbers as it has."""


@dataclass(frozen=True)
class _Number:
    def texts(self, recorded: Iterator[Recorded]) -> list[str]:
        column = next(recorded)
        numbers = column.numbers
        texts = number_texts(number_format(column.type), numbers.tolist())
        for row in (numbers != numbers).nonzero()[0].tolist():
            texts[row] = _not_a_number(int(column.bits[row]), column.type.bits)
        return texts


class _Whole(abc.ABC):
    """A whole number that isn't shown as one."""

    @abc.abstractmethod
    def text(self, number: int) -> str: ...

    def texts(self, recorded: Iterator[Recorded]) -> list[str]:
        numbers = next(recorded).numbers.tolist()
        return list(map({number: self.text(number) for number in set(numbers)}.__getitem__, numbers))


class _Address(_Whole):
    def text(self, number: int) -> str:
        return hex(number)


class _Character(_Whole):
    def text(self, number: int) -> str:
        code = number % 256
        plain = chr(code) if 32 <= code < 127 else f"\\{code:03o}"
        return "{} '{}'".format(number, f"\\{_ESCAPES[code]}" if code in _ESCAPES else plain)


class _Truth(_Whole):
    def text(self, number: int) -> str:
        return {0: "false", 1: "true"}.get(number) or str(number)


@dataclass(frozen=True)
class Enumeration(_Whole):
    enumerators: tuple[tuple[str, int], ...]

    def text(self, number: int) -> str:
        if exact := next((name for name, value in self.enumerators if value == number), None):
            return exact
        if not number or any(value < 0 or value.bit_count() > 1 for _, value in self.enumerators):
            return str(number)
        flags = []
        for name, value in self.enumerators:
            flags += [name] * bool(number & value)
            number &= ~value
        return f"({' | '.join([*flags, *[f'unknown: {number:#x}'] * bool(number)])})"


@dataclass(frozen=True)
class Braced:
    """A vector, an array or a struct."""

    parts: tuple[Form, ...]
    # A struct's members.
    names: tuple[str, ...] = ()
    prefix: str = ""

    def texts(self, recorded: Iterator[Recorded]) -> list[str]:
        rows = zip(*[part.texts(recorded) for part in self.parts], strict=True)
        if not self.names and len(self.parts) > _LONGEST_RUN:
            return [f"{self.prefix}{{{', '.join(_folded(row))}}}" for row in rows]
        holes = [f"{name} = %s" for name in self.names] or ["%s"] * len(self.parts)
        return list(map(f"{self.prefix}{{{', '.join(holes)}}}".__mod__, rows))


def _folded(elements: Sequence[str]) -> Iterator[str]:
    for text, equal in itertools.groupby(elements):
        run = list(equal)
        yield from [f"{text} <repeats {len(run)} times>"] if len(run) > _LONGEST_RUN else run


def cut_short(summary: str) -> str:
    return summary if len(summary) <= SUMMARY_LENGTH else f"{summary[:SUMMARY_LENGTH]}…}}"


NUMBER, ADDRESS, CHARACTER, TRUTH = _Number(), _Address(), _Character(), _Truth()
