"""Just enough C syntax to rewrite an expression without understanding it."""

from __future__ import annotations

import functools
import itertools
import re
from collections.abc import Callable, Iterator

from gpu_dap.model.errors import UserError

MAX_LENGTH = 16_384
MAX_NESTING = 64

_TOKEN = re.compile(
    r"""
      "(?:[^"\\]|\\.)*" | '(?:[^'\\]|\\.)*'
    | \.?\d(?:[eEpP][+-]|[\w.])*
    | [^\W\d][\w$]* | \$[\w$]*
    | \s+
    | <<= | >>= | -> | :: | \+\+ | -- | && | \|\| | << | >> | [-+*/%&|^<>=!]=
    | .
    """,
    re.VERBOSE | re.DOTALL,
)
_OPENING = frozenset("([{")
_CLOSING = frozenset(")]}")
_WRITING = frozenset(["=", "+=", "-=", "*=", "/=", "%=", "&=", "|=", "^=", "<<=", ">>=", "++", "--"])
_SELECTING = frozenset([".", "->", "::"])


def tokens(expression: str) -> list[str]:
    """White space is kept, so joining the tokens gives the text back."""
    if len(expression) > MAX_LENGTH:
        raise UserError(f"The expression is longer than the limit of {MAX_LENGTH:,} characters.")
    parts: list[str] = _TOKEN.findall(expression)
    depth = 0
    for part in parts:
        depth += (part in _OPENING) - (part in _CLOSING)
        if depth > MAX_NESTING:
            raise UserError(f"The expression nests deeper than the limit of {MAX_NESTING} brackets.")
    return parts


def closing(parts: list[str], start: int) -> int:
    """The index of the bracket that closes the one at `start`."""
    depth = 0
    for index in range(start, len(parts)):
        depth += (parts[index] in _OPENING) - (parts[index] in _CLOSING)
        if depth == 0:
            return index
    raise UserError(f"The '{parts[start]}' in `{''.join(parts)}` is never closed.")


def following(parts: list[str], index: int) -> int:
    """The index of the next token that isn't white space, or the length."""
    return next((i for i in range(index + 1, len(parts)) if not parts[i].isspace()), len(parts))


def preceding(parts: list[str], index: int) -> str:
    return next((part for part in reversed(parts[:index]) if not part.isspace()), "")


def is_name(parts: list[str], index: int) -> bool:
    """An identifier that stands on its own, and isn't a member of something."""
    return parts[index].isidentifier() and preceding(parts, index) not in _SELECTING


def names(expression: str) -> set[str]:
    parts = tokens(expression)
    return {part for index, part in enumerate(parts) if is_name(parts, index)}


def top_level(parts: list[str]) -> Iterator[int]:
    depth = 0
    for index, part in enumerate(parts):
        depth -= part in _CLOSING
        if depth == 0:
            yield index
        depth += part in _OPENING


def split(expression: str, separator: str) -> list[str]:
    """Split at each `separator` outside brackets."""
    parts = tokens(expression)
    cuts = [-1, *(index for index in top_level(parts) if parts[index] == separator), len(parts)]
    return ["".join(parts[start + 1 : end]).strip() for start, end in itertools.pairwise(cuts)]


def writes(expression: str) -> bool:
    return not _WRITING.isdisjoint(tokens(expression))


def replace_calls(expression: str, replacement: Callable[[str, str], str | None]) -> str:
    """Offer each free call to `replacement(name, argument text)`, innermost first."""
    parts = tokens(expression)
    output: list[str] = []
    index = 0
    while index < len(parts):
        bracket = following(parts, index)
        if is_name(parts, index) and parts[bracket : bracket + 1] == ["("]:
            end = closing(parts, bracket)
            argument = replace_calls("".join(parts[bracket + 1 : end]), replacement)
            output.append(replacement(parts[index], argument.strip()) or f"{parts[index]}({argument})")
            index = end + 1
        else:
            output.append(parts[index])
            index += 1
    return "".join(output)


@functools.lru_cache(maxsize=256)
def operand(expression: str) -> str:
    """`expression`, in brackets unless a subscript or member can follow it as it is."""
    parts = tokens(expression)
    outer = [parts[index] for index in top_level(parts)]
    simple = all(part.isidentifier() or part in _SELECTING or part in ("[", "]") for part in outer[2:])
    if simple and (outer[:2] == ["(", ")"]) and not "".join(outer[2:3]).isidentifier():
        return expression
    if all(part.isidentifier() or part in _SELECTING or part in ("[", "]") for part in outer):
        return expression
    return f"({expression})"


def without_logical_operators(expression: str) -> str:
    """The same meaning with `?:` for `&&` and `||`, which gdb gets wrong in OpenCL C: `0 && 1` is 1."""
    if "&&" not in expression and "||" not in expression:
        return expression
    parts = tokens(expression)
    weaker = [index for index in top_level(parts) if parts[index] in (_WRITING - {"++", "--"}) | {",", "?", ":"}]
    if weaker:
        spans = itertools.pairwise([-1, *weaker, len(parts)])
        return "".join(
            without_logical_operators("".join(parts[a + 1 : b])) + "".join(parts[b : b + 1]) for a, b in spans
        )
    for operator, form, last in (("||", "({})?1:", "0"), ("&&", "!({})?0:", "1")):
        if len(terms := split(expression, operator)) > 1:
            return f"({''.join(form.format(without_logical_operators(term)) for term in terms)}{last})"
    outer = [*top_level(parts), len(parts)]
    return "".join(
        parts[a] + without_logical_operators("".join(parts[a + 1 : b])) for a, b in itertools.pairwise(outer)
    )
