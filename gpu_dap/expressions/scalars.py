"""C's arithmetic types, with the sizes that every target has."""

from __future__ import annotations

import re
from dataclasses import dataclass
from typing import Literal

_INTEGERS = {8: "char", 16: "short", 32: "int", 64: "long"}
_FLOATS = {16: "half", 32: "float", 64: "double"}
_SYNONYMS = {"size_t": "ulong", "ptrdiff_t": "long", "bool": "uchar", "_Bool": "uchar", "_Float16": "half"}
_WHOLE = re.compile(r"(0[xX][0-9a-fA-F]+|0[bB][01]+|0[0-7]*|[1-9][0-9]{0,19})([uUlL]{0,3})")
_FRACTION = re.compile(r"(?:(?:\d+\.\d*|\.\d+)(?:[eE][-+]?\d+)?|\d+[eE][-+]?\d+)([fF]?)")


@dataclass(frozen=True)
class Scalar:
    kind: Literal["signed", "unsigned", "floating"]
    bits: int

    def __str__(self) -> str:
        if self.kind == "floating":
            return _FLOATS[self.bits]
        return "unsigned " * (self.kind == "unsigned") + _INTEGERS[self.bits]

    @property
    def promoted(self) -> Scalar:
        return INT if self.kind != "floating" and self.bits < INT.bits else self

    def common_with(self, other: Scalar) -> Scalar:
        """The usual arithmetic conversions."""
        pair = self.promoted, other.promoted
        return max(pair, key=lambda each: (each.kind == "floating", each.bits, each.kind == "unsigned"))


INT, SIZE = Scalar("signed", 32), Scalar("unsigned", 64)
FLOAT, DOUBLE = Scalar("floating", 32), Scalar("floating", 64)


def scalar_named(name: str) -> Scalar | None:
    """None for any other type."""
    plain = re.sub(r"\b(?:const|volatile|(?:__)?(?:private|global|local|constant))\b", "", name).strip()
    plain = _SYNONYMS.get(plain, plain)
    if bits := next((bits for bits, spelling in _FLOATS.items() if spelling == plain), None):
        return Scalar("floating", bits)
    if exact := re.fullmatch(r"(u?)int(8|16|32|64)_t", plain):
        return Scalar("unsigned" if exact[1] else "signed", int(exact[2]))
    words = set(re.sub(r"^u(?=char|short|int|long)", "unsigned ", plain).split())
    if not words or not words <= {"signed", "unsigned", *_INTEGERS.values()}:
        return None
    bits = next((bits for bits, word in _INTEGERS.items() if word in words - {"int"}), INT.bits)
    return Scalar("unsigned" if "unsigned" in words else "signed", bits)


def value_of_literal(text: str) -> float | None:
    """None for anything but a plain number."""
    if fraction := _FRACTION.fullmatch(text):
        return float(text.removesuffix(fraction[1]))
    if whole := _WHOLE.fullmatch(text):
        return int(whole[1], 8 if whole[1][0] == "0" and whole[1].isdecimal() else 0)
    return {"true": 1, "false": 0}.get(text)


def type_of_literal(text: str) -> Scalar | None:
    if fraction := _FRACTION.fullmatch(text):
        return Scalar("floating", 32 if fraction[1] else 64)
    if not (whole := _WHOLE.fullmatch(text)):
        return INT if text in ("true", "false") or text.startswith("'") else None
    digits, suffix, value = whole[1], whole[2].lower(), value_of_literal(text) or 0
    for bits in (64,) if "l" in suffix else (32, 64):
        if "u" not in suffix and value < 1 << bits - 1:
            return Scalar("signed", bits)
        # A decimal number without a suffix is never unsigned.
        if ("u" in suffix or digits[0] == "0") and value < 1 << bits:
            return Scalar("unsigned", bits)
    return None
