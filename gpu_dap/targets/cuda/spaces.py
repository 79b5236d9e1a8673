"""Which memory a pointer leads into, by cuda-gdb's words for it such as `@shared`. No I/O."""

from __future__ import annotations

import re

from gpu_dap.expressions.parser import parse
from gpu_dap.expressions.tree import Binary, Cast, Choice, Index, Node, Prefix, ungrouped

_SPACE = re.compile(
    r" ?@(register|local|shared|generic|parameter|global|constant|managed_global|managed|code|uniform_register)\b ?"
)
_POINTER_CAST = re.compile(r"\(@|\*\s*(?:const\s*)?\)")


def without_spaces(type_name: str) -> str:
    """`@generic int * @parameter` is `int *` to the user."""
    return re.sub(r"\*\s+(?=\*|$)", "*", _SPACE.sub(" ", type_name)).strip()


def has_pointer_cast(expression: str) -> bool:
    return bool(_POINTER_CAST.search(expression))


def pointee_space(pointer_type: str, expression: str) -> str:
    """Empty if neither names one.

    In a live process, `int`, `float` and the like are the host's types. One that is cast to keeps its memory, but
    cuda-gdb doesn't print that.
    """
    return _named_in(pointer_type) or (_by_cast(parse(expression)) if has_pointer_cast(expression) else "")


def _named_in(pointer_type: str) -> str:
    found = _SPACE.search(pointer_type.rpartition("*")[0].rpartition("*")[2])
    return found[1] if found else ""


def _by_cast(pointer: Node) -> str:
    """A member of a struct doesn't keep it."""
    match ungrouped(pointer):
        case Cast(target):
            return _named_in(target)
        case Binary(left, "+" | "-" as operator, right):
            return _by_cast(left) or (_by_cast(right) if operator == "+" else "")
        case Choice(_, then, otherwise) if (space := _by_cast(then)) == _by_cast(otherwise):
            return space
        case Prefix("&", element):
            match ungrouped(element):
                case Prefix("*", inner) | Index(inner):
                    return _by_cast(inner)
    return ""
