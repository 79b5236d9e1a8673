"""The kernel languages' maths and bit functions, worked out without any code of the program's.

Those with a formula become arithmetic, which a debugger or a probe can do. The rest are computed here, from values.
"""

from __future__ import annotations

import functools
import math
import re
import struct
from collections.abc import Callable, Sequence, Set
from typing import NamedTuple

from gpu_dap.expressions.parser import parse
from gpu_dap.expressions.scalars import DOUBLE, FLOAT, INT, Scalar, scalar_named
from gpu_dap.expressions.tree import Builtin, Call, Conversion, Group, Literal, Name, Node, Prefix
from gpu_dap.model.errors import UserError
from gpu_dap.model.lanes import Dialect

_SMALLER, _LARGER = "b < a || a != a ? b : a", "a < b || a != a ? b : a"
_SIZE = "a < 0 ? -a : a + 0"
# Of the arguments `a`, `b` and `c`, in their common type.
_FORMULAS = {
    "abs": _SIZE, "fabs": _SIZE, "unsigned abs": _SIZE,
    "min": _SMALLER, "fmin": _SMALLER, "std::min": "b < a ? b : a",
    "max": _LARGER, "fmax": _LARGER, "std::max": "a < b ? b : a",
    "clamp": "a < b || a != a ? b : c < a ? c : a", "std::clamp": "a < b ? b : c < a ? c : a",
    "saturate": "a > 0 ? a < 1 ? a : 1 : 0", "sign": "a > 0 ? 1 : a < 0 ? -1 : a == a ? a : 0",
    "step": "b < a ? 0 : 1", "mix": "a + (b - a) * c", "fdim": "a <= b ? 0 : a - b", "select": "c != 0 ? b : a",
    "mad": "a * b + c", "mad24": "a * b + c", "mul24": "a * b", "bitselect": "a & ~c | b & c",
}  # fmt: skip
# The C library has these for doubles. A probe on the CPU calls it too, and so gets the same digits.
OF_LIBM = {
    "sqrt", "cbrt", "exp", "exp2", "expm1", "log", "log2", "log10", "log1p", "pow", "hypot", "erf", "fma", "fmod",
    "sin", "cos", "tan", "asin", "acos", "atan", "atan2", "sinh", "cosh", "tanh", "asinh", "acosh", "atanh",
    "floor", "ceil", "trunc", "rint", "round", "copysign",
}  # fmt: skip
# Of the argument's bits, and their number.
BIT_FUNCTIONS: dict[str, Callable[..., int]] = {
    "popcount": lambda bits, a: a.bit_count(),
    "clz": lambda bits, a: bits - a.bit_length(),
    "ctz": lambda bits, a: (a & -a).bit_length() - 1 if a else bits,
    "ffs": lambda bits, a: (a & -a).bit_length(),
    "brev": lambda bits, a: int(f"{a:0{bits}b}"[::-1], 2),
    "rotate": lambda bits, a, b: a << b % bits | a >> bits - b % bits,
}
_KEEP_THEIR_TYPE = {"abs", "min", "max", "clamp", "select", "mad24", "mul24", "bitselect", "bits", *BIT_FUNCTIONS}
_UNSIGNED, _LONG = Scalar("unsigned", 32), Scalar("signed", 64)
GEOMETRIC = ("dot", "length", "distance")
# Each with the type that its argument is converted to, if any, and the one that its bits are taken for.
_REINTERPRETING = {
    "__float_as_int": (FLOAT, INT), "__float_as_uint": (FLOAT, _UNSIGNED),
    "__int_as_float": (INT, FLOAT), "__uint_as_float": (_UNSIGNED, FLOAT),
    "__double_as_longlong": (DOUBLE, _LONG), "__longlong_as_double": (_LONG, DOUBLE),
}  # fmt: skip
_CUDA = {
    "__popc": ("popcount", _UNSIGNED), "__popcll": ("popcount", _LONG), "__clz": ("clz", INT),
    "__clzll": ("clz", _LONG), "__ffs": ("ffs", INT), "__ffsll": ("ffs", _LONG), "__brev": ("brev", _UNSIGNED),
    "__saturatef": ("saturate", FLOAT), "__fmaf_rn": ("fma", FLOAT), "__fsqrt_rn": ("sqrt", FLOAT),
    "__half2float": ("same", FLOAT), "__bfloat162float": ("same", FLOAT), "llabs": ("abs", _LONG),
    "labs": ("abs", _LONG),
}  # fmt: skip
_OF_C = {*OF_LIBM, "fabs", "fmin", "fmax", "fdim", "abs"}
_ALL = {*_FORMULAS, *OF_LIBM, "rsqrt", *BIT_FUNCTIONS, *GEOMETRIC}
_NAMESPACE = re.compile(r"(?:::)?(?:cuda::)?(std::|(?:cl::)?sycl::(?:native::)?)?")
NAMES = sorted(name for name in _ALL if name.isidentifier())


class Meaning(NamedTuple):
    name: str
    # What the arguments are converted to, where the function's name says so.
    given: Scalar | None = None
    # For "bits": the type that they are taken for.
    result: Scalar | None = None


def _meaning(spelling: str, dialect: Dialect | None) -> Meaning | None:
    scope = _NAMESPACE.match(spelling)
    name, space = (spelling[scope.end() :], scope[1]) if scope else (spelling, None)
    if name in _REINTERPRETING:
        return Meaning("bits", *_REINTERPRETING[name])
    cast = re.fullmatch(r"as_(\w+)" if dialect is Dialect.OPENCL else r"bit_cast<(.*)>", name)
    if cast and (result := scalar_named(cast[1])):
        return Meaning("bits", None, result)
    if name in _CUDA:
        return Meaning(*_CUDA[name])
    if dialect is Dialect.OPENCL and name == "abs":
        return Meaning("unsigned abs")
    # In host code, any other name may be a function of the program's.
    known = _ALL if dialect or space else _OF_C
    if name in known:
        return Meaning(f"std::{name}" if space == "std::" and f"std::{name}" in _FORMULAS else name)
    single = re.fullmatch(r"(?:__)?(\w+)f|(?:native|half)_(\w+)", name)
    base = single and (single[1] or single[2])
    return Meaning(base, FLOAT) if base and base in known and (base in _OF_C or base == "rsqrt") else None


def resolved(node: Node, dialect: Dialect | None, own_functions: Set[str]) -> Node:
    """With a `Builtin` for each of the language's functions, unless the program has its own of that name."""

    def known(each: Node) -> Node | None:
        match each:
            case Call(Name(name), arguments) if name not in own_functions and _meaning(name, dialect):
                return Call(Builtin(name, dialect), arguments)
        return None

    return node.rewritten(known)


def meaning_of(function: Builtin) -> Meaning:
    meaning = _meaning(function.text, function.dialect)
    assert meaning
    return meaning


def has_formula(function: Builtin) -> bool:
    return meaning_of(function).name in _FORMULAS


def signature(function: Builtin, given: Sequence[Scalar]) -> tuple[Scalar, Scalar]:
    """The type that the arguments are converted to, and the result's."""
    name, fixed, result = meaning_of(function)
    if len(given) != (count := _arity(name)):
        raise UserError(f"`{function}` takes {count} argument{'s' * (count > 1)}.")
    if name == "select":
        given = given[:2]
    common = given[0]
    for other in given[1:]:
        common = common if other == common else common.common_with(other)
    keeps_type = name.removeprefix("std::").removeprefix("unsigned ") in _KEEP_THEIR_TYPE
    common = fixed or (common if keeps_type or common.kind == "floating" else DOUBLE)
    if result and result.bits != common.bits:
        raise UserError(f"`{function}` takes a number of {result.bits} bits, and this one has {common.bits}.")
    if name in BIT_FUNCTIONS and common.kind == "floating":
        raise UserError(f"`{function}` takes whole numbers.")
    if name == "unsigned abs" and common.kind == "signed":
        return common, Scalar("unsigned", common.bits)
    return common, result or (INT if fixed and name in BIT_FUNCTIONS and name != "brev" else common)


def _arity(name: str) -> int:
    if name in _FORMULAS:
        return len(set(re.findall(r"\b[abc]\b", _FORMULAS[name])))
    return 3 if name == "fma" else 2 if name in ("pow", "atan2", "hypot", "fmod", "copysign", "rotate") else 1


def formula(function: Builtin, arguments: Sequence[Node]) -> Node:
    """The arguments have their types."""
    common, result = signature(function, [each.type for each in arguments if each.type])
    name = meaning_of(function).name
    values = {
        letter: Group(
            each if each.type == common or (name, letter) == ("select", "c") else Conversion(each, type=common)
        )
        for letter, each in zip("abc", arguments, strict=False)
    }
    body = parse(_FORMULAS[name]).rewritten(lambda node: values.get(node.text) if isinstance(node, Name) else None)
    return Group(Conversion(body, type=result))


def computed(function: Builtin, arguments: Sequence[tuple[float, Scalar]]) -> Node:
    """Perhaps a unit in the last place from the kernel's own result, where the language allows that."""
    common, result = signature(function, [scalar for _, scalar in arguments])
    name, values = meaning_of(function).name, [_converted(value, common) for value, _ in arguments]
    if name == "bits":
        return literal(struct.unpack(_format(result), struct.pack(_format(common), *values))[0], result)
    if name in BIT_FUNCTIONS:
        return literal(BIT_FUNCTIONS[name](common.bits, *(int(value) % (1 << common.bits) for value in values)), result)
    if name == "same":
        return literal(values[0], result)
    value = _of_libm("sqrt" if name == "rsqrt" else name)(*values)
    if name == "rsqrt":
        value = 1 / value if value else math.copysign(math.inf, value)
    return literal(value, result)


@functools.cache
def _of_libm(name: str) -> Callable[..., float]:
    import ctypes

    return ctypes.CFUNCTYPE(ctypes.c_double, *[ctypes.c_double] * _arity(name))((name, ctypes.CDLL("libm.so.6")))


def _format(scalar: Scalar) -> str:
    return (
        "<"
        + {"floating": " efd", "signed": "bhiq", "unsigned": "BHIQ"}[scalar.kind][(scalar.bits // 8).bit_length() - 1]
    )


def _converted(value: float, scalar: Scalar) -> float:
    import numpy

    if scalar.kind == "floating":
        with numpy.errstate(over="ignore"):
            return float(numpy.array(value, "d").astype(_format(scalar)))
    if not math.isfinite(value):
        raise UserError(f"{value} is no whole number.")
    half = (1 << scalar.bits - 1) * (scalar.kind == "signed")
    return (int(value) + half) % (1 << scalar.bits) - half


def literal(value: float, scalar: Scalar) -> Node:
    value = _converted(value, scalar)
    if scalar.kind != "floating":
        return Group(Conversion(Literal(f"{int(value) % (1 << 64):#x}UL"), type=scalar))
    size = parse("(1.0/0.0)" if math.isinf(value) else "(0.0/0.0)" if math.isnan(value) else repr(abs(value)))
    return Group(Conversion(Prefix("-", size) if math.copysign(1, value) < 0 else size, type=scalar))
