"""Function and type names as a person would write them."""

from __future__ import annotations

import functools
import re

SYCL_KERNEL = "typeinfo name for "

_NOISE = re.compile(
    r"\[abi:\w+\]|(?<=sycl::)_V1::|(?<=std::)__(?:cxx11|1)::|\b(?:THRUST|CUB)_\d+_\w+?::|\b_INTERNAL_\w+::|\b__main__::"
)
_LAMBDA = re.compile(r"\{lambda\([^{}]*\)#\d+\}(?:::operator\(\)(?:<[^{}]*>)?(?:\([^{}]*\))?(?: const)?)?")


def tidy(name: str) -> str:
    """Drop version namespaces and ABI tags."""
    return _NOISE.sub("", name)


@functools.lru_cache(maxsize=4096)
def function_name(name: str) -> str:
    """`main::{lambda(handler&)#1}::operator()(…)::{lambda(item<2>)#1}::…` becomes `main::lambda`."""
    short = re.sub(r"(::lambda)+", "::lambda", _LAMBDA.sub("lambda", tidy(name)))
    return re.sub(r"(?<!operator)\((?!anonymous)(?:[^()]|\([^()]*\))*\)(?: const)?(?=::|$)", "", short)


def demangled_kernel(symbol: str) -> str:
    """A template's symbol spells out its result, which is `void`."""
    return function_name(symbol.removeprefix("void "))


def without_parameters(function: str) -> str:
    return function.partition("(")[0]


def template(type_name: str) -> tuple[str, list[str]]:
    """`map<int, pair<a, b> >` becomes `map` and its two arguments. Anything else has none."""
    name, bracket, rest = type_name.partition("<")
    arguments, depth, start = [], 0, 0
    for index, character in enumerate(rest if bracket else ""):
        depth += (character in "<({") - (character in ">)}")
        if depth < 0 or (depth == 0 and character == ","):
            arguments.append(rest[start:index].strip())
            start = index + 1
        if depth < 0:
            return (name.strip(), arguments) if not rest[start:].strip() else (type_name, [])
    return type_name, []


def kernel_name(function: str) -> str:
    """A SYCL kernel is named by a type, which is often wrapped, and declared inside the command group."""
    name = tidy(function.removeprefix(SYCL_KERNEL))
    while (wrapped := template(name))[0].startswith("sycl::") and wrapped[1]:
        name = wrapped[1][-1]
    return function_name(name).rpartition("lambda::")[2]
