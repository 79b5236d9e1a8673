"""A logpoint's message: text with `{expressions}` in it."""

from __future__ import annotations

import re

from gpu_dap.model.errors import UserError

_PIECE = re.compile(r"\{\{|\}\}|\{((?:[^{}]|\{[^{}]*\})*)\}|[^{]")


def pieces(message: str) -> list[tuple[str, bool]]:
    """The message's parts in order, each with whether it is an expression. `{{` and `}}` are braces."""
    found: list[tuple[str, bool]] = []
    position = 0
    while position < len(message):
        match = _PIECE.match(message, position)
        if not match or (match[1] is not None and not match[1].strip()):
            raise UserError("The log message has a `{` without an expression and a `}`. Write `{{` for a plain brace.")
        found.append((match[1], True) if match[1] else (match[0][0], False))
        position = match.end()
    return found
