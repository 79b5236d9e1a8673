"""The maths functions, as instructions that compute them in `pairs`. No I/O."""

from __future__ import annotations

import math
from collections.abc import Mapping, Sequence
from fractions import Fraction
from typing import Protocol

from gpu_dap.expressions.parser import parse
from gpu_dap.expressions.probes import floating_bits
from gpu_dap.expressions.tree import COMPARISONS, Binary, Call, Choice, Group, Literal, Logical, Name, Node, Prefix
from gpu_dap.targets.cuda.probes.interpreter import CODES
from gpu_dap.targets.cuda.probes.table import WORD

# The words of the stack that a pair takes.
PAIR = 2
_PI = Fraction("3.14159265358979323846264338327950288419716939937510582097494459")
_CONSTANTS: dict[str, Fraction | float] = {
    "LN2": Fraction("0.693147180559945309417232121458176568"),
    "LN10": Fraction("2.302585092994045684017991454684364208"),
    "PI": _PI,
    # In two parts, for the digits that are left when its multiples cancel.
    "PI_HIGH": math.pi,
    "PI_LOW": _PI - Fraction(math.pi),
    "INF": math.inf,
    "NAN": math.nan,
    # Below this, an odd function that begins as x is x.
    "TINY": 1e-9,
}
# The coefficients of powers from 0 up. Each is long enough for the range that its argument is brought into.
_SERIES = {
    "exp_series": [Fraction(1, math.factorial(n)) for n in range(19)],
    "sin_series": [Fraction(1, math.factorial(2 * n + 1)) for n in range(14)],
    "odd_series": [Fraction(1, 2 * n + 1) for n in range(15)],
    "erf_series": [Fraction(1, math.prod(range(1, 2 * n + 2, 2))) for n in range(110)],
}
# These read only a pair's first part. The first two give a truth.
_ON_BITS: dict[str, list[tuple[str, int]]] = {
    "signbit": [("u>>", 63)],
    "is_odd": [("truncate", 0), ("&", 1)],
    "exponent": [("u>>", 52), ("&", 0x7FF), ("-", 1023), ("s to 64", 0), ("low", 0)],
    "two_to": [("truncate", 0), ("+", 1023), ("<<", 52), ("low", 0)],
}
# Of the arguments `a`, `b` and `c`. A lane that comes to `UNSURE` is left to the adapter.
_FORMULAS = {
    "fabs": "signbit(a) ? -a : a",
    "copysign": "signbit(b) ? -fabs(a) : fabs(a)",
    "round": "trunc(a + copysign(0.49999999999999994, a))",
    "fma": "a * b + c",
    "root": "refined(a, sqrt(a))",
    "refined": "b == 0 || b == INF ? b : b + (a - b * b) / (2 * b)",
    "rsqrt": "1 / root(a)",
    "square": "a * a",
    "scaled": "fabs(b) < 1000 ? a * two_to(b) : a * two_to(trunc(b / 2)) * two_to(b - trunc(b / 2))",
    "hypot": "fabs(a) == INF || fabs(b) == INF ? INF : hypot_by(a, b, exponent(fabs(a) / 2 + fabs(b) / 2))",
    "hypot_by": "scaled(root(square(scaled(a, -c)) + square(scaled(b, -c))), c)",
    "fmod": "fabs(a) == INF || b == 0 ? NAN : fabs(a) < fabs(b) ? a : fabs(a / b) > 4e15 ? UNSURE"
    " : copysign(wrapped(fabs(a) - trunc(fabs(a / b)) * fabs(b), fabs(b)), a)",
    "wrapped": "a < 0 ? a + b : a",
    "exp": "a > 800 ? INF : a < -800 ? 0 : exp_by(a, rint(a / LN2))",
    "exp_by": "scaled(exp_series(a - b * LN2), b)",
    "exp2": "exp(a * LN2)",
    "expm1": "a == 0 ? a : exp(a) - 1",
    "log": "a == 0 ? -INF : a < 0 ? NAN : a == INF ? a"
    " : log_by(a, a < 1 ? exponent(a * 1.63e18) - 60 : exponent(a * 0.707) + 1)",
    "log_by": "b * LN2 + 2 * small_atanh(ratio(scaled(a, -b)))",
    "ratio": "(a - 1) / (a + 1)",
    "small_atanh": "a * odd_series(a * a)",
    "log2": "log(a) / LN2",
    "log10": "log(a) / LN10",
    "log1p": "fabs(a) < 1e-30 ? a : log(1 + a)",
    "cbrt": "copysign(exp(log(fabs(a)) / 3), a)",
    "pow": "b == 0 || a == 1 || a == -1 && fabs(b) == INF ? 1 : a < 0 && a > -INF && b != trunc(b) ? NAN"
    " : exp(b * log(fabs(a))) * (signbit(a) && b == trunc(b) && fabs(b) < 1e16 && is_odd(b) ? -1 : 1)",
    "sinh": "fabs(a) < TINY ? a : copysign(with_inverse(exp(fabs(a) - LN2), -0.25), a)",
    "cosh": "with_inverse(exp(fabs(a) - LN2), 0.25)",
    "with_inverse": "a + b / a",
    "tanh": "fabs(a) < TINY ? a : 1 - 2 / (exp(2 * a) + 1)",
    "asinh": "fabs(a) < TINY ? a : copysign(log(fabs(a) / 2 + hypot(a, 1) / 2) + LN2, a)",
    "acosh": "log(a / 4 + root(a - 1) / 4 * root(a + 1)) + 2 * LN2",
    "atanh": "fabs(a) < TINY ? a : log((1 + a) / (1 - a)) / 2",
    "erf": "fabs(a) > 6 ? copysign(1, a) : a * (2 / root(PI) * exp(-a * a) * erf_series(2 * a * a))",
    "sin": "fabs(a) < TINY ? a : wave(a, rint(a / PI), 0)",
    "cos": "wave(a, rint(a / PI + 0.5), 0.5)",
    "tan": "sin(a) / cos(a)",
    "wave": "fabs(b) > 1e14 && fabs(a) < INF ? UNSURE"
    " : small_sin(a - (b - c) * PI_HIGH - (b - c) * PI_LOW) * (is_odd(b) ? -1 : 1)",
    "small_sin": "a * sin_series(-a * a)",
    "atan": "fabs(a) < TINY ? a : 8 * small_atan(halved(halved(halved(fabs(a) > 1e30 ? copysign(1e30, a) : a))))",
    "halved": "a / (1 + root(1 + a * a))",
    "small_atan": "a * odd_series(-a * a)",
    "atan2": "copysign(turned(atan(fabs(a) != fabs(b) ? fabs(a / b) : a == 0 ? 0 : 1), b), a)",
    "turned": "signbit(b) ? PI - a : a",
    "asin": "atan(a / root((1 - a) * (1 + a)))",
    "acos": "2 * atan(root((1 - a) / (1 + a)))",
}


class Code(Protocol):
    def add(self, name: str, number: int = 0, word: int = 0) -> list[int]: ...

    def aim(self, jump: list[int]) -> None: ...

    def reserve(self, depth: int) -> None: ...


def _parts(value: Fraction | float) -> list[int]:
    """Those of its pair, but for a second that is 0."""
    rest = value - Fraction(float(value)) if isinstance(value, Fraction) else 0
    return [floating_bits(float(value)), *[floating_bits(float(rest))] * bool(rest)]


def _known(node: Node) -> Fraction | float | None:
    match node:
        case Literal(text):
            return float(text)
        case Name(name):
            return _CONSTANTS.get(name)
        case Prefix("-", inner) if (value := _known(inner)) is not None:
            return -value
    return None


class Functions:
    """`depth` words of the stack are in use, and `slots` say which of them have the variables."""

    def __init__(self, code: Code) -> None:
        self._code = code

    def keep(self, depth: int) -> None:
        self._code.reserve(depth + PAIR)
        self._code.add("keep", depth * WORD)

    def apply(self, name: str, arguments: Sequence[int], depth: int) -> None:
        """To pairs that have been kept."""
        names = dict(zip("abc", arguments, strict=False))
        if name in _FORMULAS:
            self._value(parse(_FORMULAS[name]), names, depth)
        elif name in _SERIES:
            *others, last = _SERIES[name]
            self._code.add("constant", 0, floating_bits(float(last)))
            for coefficient in reversed(others):
                self._with(arguments[0], "pair *")
                for part in _parts(coefficient):
                    self._code.add("pair +", 0, part)
        else:
            self._value(Call(Name(name), (Name("a"),)), names, depth)

    def _with(self, slot: int, operation: str) -> None:
        self._code.add("with", slot * WORD, CODES[operation])

    def _slot(self, node: Node, slots: Mapping[str, int], depth: int) -> int:
        """One that has its value: `depth`, unless it is a variable."""
        if isinstance(node, Name) and node.text in slots:
            return slots[node.text]
        self._value(node, slots, depth)
        self.keep(depth)
        return depth

    def _binary(self, left: Node, operator: str, right: Node, slots: Mapping[str, int], depth: int) -> None:
        operation = f"f{operator}" if operator in COMPARISONS else f"pair {operator.replace('-', '+')}"
        right = Prefix("-", right) if operator == "-" else right
        if (known := _known(right)) is not None and len(parts := _parts(known)) == 1:
            self._value(left, slots, depth)
            self._code.add(operation, 0, *parts)
        else:
            slot = self._slot(left, slots, depth)
            self._value(right, slots, depth + PAIR * (slot == depth))
            self._with(slot, operation)

    def _value(self, node: Node, slots: Mapping[str, int], depth: int) -> None:
        code = self._code
        match node:
            case _ if (known := _known(node)) is not None:
                for operation, part in zip(("constant", "low"), _parts(known), strict=False):
                    code.add(operation, 0, part)
            case Group(inner):
                self._value(inner, slots, depth)
            case Name("UNSURE"):
                code.add("give up")
            case Name(name):
                code.add("kept", slots[name] * WORD)
            case Prefix("-", inner):
                self._value(inner, slots, depth)
                code.add("negate")
            case Binary(left, operator, right):
                self._binary(left, operator, right, slots, depth)
            case Logical(operator, (first, *others)):
                rest = Logical(operator, tuple(others)) if len(others) > 1 else others[0]
                outcomes = (Literal("1"), rest) if operator == "||" else (rest, Literal("0"))
                self._value(Choice(first, *outcomes), slots, depth)
            case Choice(condition, then, otherwise):
                self._value(condition, slots, depth)
                unless = code.add("jump unless")
                self._value(then, slots, depth)
                past = code.add("jump")
                code.aim(unless)
                self._value(otherwise, slots, depth)
                code.aim(past)
            case Call(Name(name), (argument,)) if name not in _FORMULAS and name not in _SERIES:
                self._value(argument, slots, depth)
                for operation, word in _ON_BITS.get(name, [(name, 0)]):
                    code.add(operation, 64, word)
            case Call(Name(name), arguments):
                places = []
                for argument in arguments:
                    places.append(self._slot(argument, slots, depth))
                    depth = max(depth, places[-1] + PAIR)
                self.apply(name, places, depth)
