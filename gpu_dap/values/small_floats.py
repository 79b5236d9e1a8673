"""Floating-point numbers of 16 and 8 bits, which libraries keep in a struct."""

from __future__ import annotations

import math
from typing import Literal, NamedTuple

from gpu_dap.model import names
from gpu_dap.values.tree import View
from gpu_dap.values.views import Subject, shows


class Format(NamedTuple):
    exponent_bits: int
    fraction_bits: int
    # Those that aren't IEEE's have no infinity. Their NaN is all ones, or takes the place of -0.
    specials: Literal["IEEE", "ones", "zero"] = "IEEE"

    @property
    def size(self) -> int:
        return (1 + self.exponent_bits + self.fraction_bits) // 8

    def value(self, bits: int) -> float:
        top, whole = (1 << self.exponent_bits) - 1, 1 << self.fraction_bits
        rest, fraction = divmod(bits, whole)
        sign, exponent = -1 if rest >> self.exponent_bits & 1 else 1, rest & top
        if self.specials == "IEEE" and exponent == top:
            return math.nan if fraction else sign * math.inf
        if (self.specials, exponent, fraction) == ("ones", top, whole - 1):
            return math.nan
        if (self.specials, sign, exponent, fraction) == ("zero", -1, 0, 0):
            return math.nan
        bias = top // 2 + (self.specials == "zero")
        return sign * math.ldexp(fraction / whole + bool(exponent), max(exponent, 1) - bias)

    def view(self, bits: int) -> View:
        """With the digits that tell it from its neighbours."""
        value, digits = self.value(bits), 5 if self.fraction_bits > 7 else 4 if self.size > 1 else 6
        return View(f"{value:.{digits}g}", number=value)


HALF = Format(5, 10)
_FORMATS = {
    HALF: ("__half", "c10::Half", "cutlass::half_t"),
    Format(8, 7): ("__nv_bfloat16", "__hip_bfloat16", "c10::BFloat16", "cutlass::bfloat16_t"),
    Format(4, 3, "ones"): ("__nv_fp8_e4m3", "__hip_fp8_e4m3", "c10::Float8_e4m3fn"),
    Format(5, 2): ("__nv_fp8_e5m2", "__hip_fp8_e5m2", "c10::Float8_e5m2"),
    Format(4, 3, "zero"): ("__hip_fp8_e4m3_fnuz", "c10::Float8_e4m3fnuz"),
    Format(5, 2, "zero"): ("__hip_fp8_e5m2_fnuz", "c10::Float8_e5m2fnuz"),
}
_BY_NAME = {name: kind for kind, spellings in _FORMATS.items() for name in spellings}


def format_of(type_name: str) -> Format | None:
    return _BY_NAME.get(names.tidy(type_name))


@shows(*_BY_NAME)
async def _number(subject: Subject) -> View:
    member = "x" if subject.name.startswith("c10") else "storage" if subject.name.startswith("cutlass") else "__x"
    return _BY_NAME[subject.name].view(*await subject.reader.numbers(subject[member]))
