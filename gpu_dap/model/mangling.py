"""C++ symbols, read by the C++ library's own demangler. nvcc also names constants and variables by theirs."""

from __future__ import annotations

import ctypes
import functools
import re
from collections.abc import Callable

from gpu_dap.model import names

SYMBOL = re.compile(r"(?<![\w$])_Z\w+")
_SYMBOL_OR_QUOTED = re.compile(rf"""({SYMBOL.pattern})|"(?:[^"\\]|\\.)*"|'(?:[^'\\]|\\.)+'""")
_UNWRITTEN_SCOPES = re.compile(r"^.*\)(?: const)?::")


@functools.cache
def _demangler() -> Callable[[bytes, None, None, None], int | None]:
    function = ctypes.CDLL("libstdc++.so.6")["__cxa_demangle"]
    function.restype = ctypes.c_void_p
    return function


@functools.lru_cache(maxsize=4096)
def demangled(symbol: str) -> str:
    """Anything else stays as it is."""
    # It would take a function called `f` for the type `float`.
    if not symbol.startswith("_Z") or not (address := _demangler()(symbol.encode(), None, None, None)):
        return symbol
    text = ctypes.string_at(address).decode(errors="replace")
    ctypes.CDLL(None).free(ctypes.c_void_p(address))
    return text


def source_name(symbol: str) -> str:
    """Of a variable, a constant or a type: with the scopes that can be written, so no function's."""
    return _UNWRITTEN_SCOPES.sub("", names.tidy(demangled(symbol)).replace("(anonymous namespace)::", ""))


def with_source_names(text: str) -> str:
    """For the text of a value or a type. Its strings stay as they are."""
    return _SYMBOL_OR_QUOTED.sub(lambda match: source_name(match[1]) if match[1] else match[0], text)
