"""The values of one expression. A probe gives plain numbers as such, in bulk. All others come as text."""

from __future__ import annotations

import re
from collections.abc import Collection, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from gpu_dap.session.trace_file import form_of

Numbers = NDArray[Any]
Mask = NDArray[np.bool_]

# A character follows its code, and a symbol or a string its pointer.
_WHOLE = re.compile(r"""(-?(?:0|[1-9]\d{0,19})|0x[0-9a-f]{1,16})(?: ['"<].*)?""", re.ASCII)
_REAL = re.compile(r"(-?(?:\d+(?:\.\d+)?(?:e[-+]?\d+)?|inf|nan))(?:\(0x[0-9a-f]+\))?", re.ASCII)


def _number_in(text: str) -> float | None:
    if whole := _WHOLE.fullmatch(text):
        return int(whole[1], 0)
    return float(real[1]) if (real := _REAL.fullmatch(text)) else {"true": 1, "false": 0}.get(text)


def _type_for(numbers: Collection[float], known: np.dtype[Any] | None) -> np.dtype[Any]:
    if known is not None and known.kind == "f":
        return known
    if all(isinstance(each, int) for each in numbers):
        low, high = min(numbers, default=0), max(numbers, default=0)
        for kind in (*([] if known is None else [known]), np.dtype("i8"), np.dtype("u8")):
            if np.iinfo(kind).min <= low and high <= np.iinfo(kind).max:
                return kind
    return np.dtype("f8")


@dataclass(frozen=True, eq=False)
class Column:
    numbers: Numbers
    # False where the value is no number, such as a struct or an error.
    is_number: Mask
    # By row, for those that came as text.
    texts: Mapping[int, str]

    def text(self, row: int) -> str:
        return self.texts[row] if row in self.texts else form_of(self.numbers) % self.numbers[row]


class Growing:
    """An array that is added to in pieces, and joined only when it is read."""

    def __init__(self) -> None:
        self._parts: list[Numbers] = []
        self._singles: list[int] = []

    def add(self, value: int) -> None:
        self._singles.append(value)

    def extend(self, values: Numbers) -> None:
        self._close_singles()
        self._parts.append(values)

    def _close_singles(self) -> None:
        if self._singles:
            self._parts.append(narrowed(np.array(self._singles)))
            self._singles = []

    def joined(self, dtype: np.dtype[Any] | None = None) -> Numbers:
        """A new array each time, so an earlier one can still be read."""
        self._close_singles()
        with np.errstate(all="ignore"):
            self._parts = [np.concatenate(self._parts, dtype=dtype, casting="unsafe")]
        return self._parts[0]


def narrowed(indices: Numbers) -> Numbers:
    """Signed, because NumPy mixes its widest unsigned type with any signed one as floats."""
    return indices.astype(np.min_scalar_type(-1 - int(indices.max())))


class GrowingColumn:
    def __init__(self) -> None:
        self._numbers, self._length = Growing(), 0
        self._type: np.dtype[Any] | None = None
        self._texts: dict[int, str] = {}
        self._parsed: dict[int, float] = {}

    def takes(self, numbers: Numbers) -> bool:
        """The instances of a template may differ in type."""
        return self._type is None or numbers.dtype in (self._type, object)

    def extend(self, numbers: Numbers) -> None:
        """Or texts, as objects."""
        if numbers.dtype == object:
            for text in numbers.tolist():
                self.add(text)
            return
        self._type = numbers.dtype
        self._numbers.extend(numbers)
        self._length += len(numbers)

    def add(self, text: str) -> None:
        self._texts[self._length] = text
        if (number := _number_in(text)) is not None:
            self._parsed[self._length] = number
        self._numbers.add(0)
        self._length += 1

    def now(self) -> Column:
        numbers = self._numbers.joined(_type_for(self._parsed.values(), self._type))
        with np.errstate(over="ignore"):
            numbers[list(self._parsed)] = np.array(list(self._parsed.values()), numbers.dtype)
        is_number = np.ones(self._length, bool)
        is_number[list(self._texts.keys() - self._parsed.keys())] = False
        return Column(numbers, is_number, dict(self._texts))
