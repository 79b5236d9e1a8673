"""A logpoint's message: text with `{expressions}` in it."""

from __future__ import annotations

import re
from collections.abc import Mapping
from typing import NamedTuple

from gpu_dap.expressions.parser import parse
from gpu_dap.expressions.tree import Node
from gpu_dap.model.errors import UserError

_PIECE = re.compile(r"\{\{|\}\}|\{((?:[^{}]|\{[^{}]*\})*)\}|[^{]")


class Piece(NamedTuple):
    """Plain text, or an expression as the user spelled it."""

    text: str
    expression: Node | None = None


def parse_message(message: str) -> tuple[Piece, ...]:
    """`{{` and `}}` are braces."""
    found: list[Piece] = []
    position = 0
    while position < len(message):
        match = _PIECE.match(message, position)
        if not match or (match[1] is not None and not match[1].strip()):
            raise UserError("The log message has a `{` without an expression and a `}`. Write `{{` for a plain brace.")
        found.append(Piece(match[1], parse(match[1])) if match[1] else Piece(match[0][0]))
        position = match.end()
    return tuple(found)


def filled_in(message: tuple[Piece, ...], values: Mapping[str, str]) -> str:
    """`values` are by their expressions' texts."""
    return "".join(values[text] if expression else text for text, expression in message)
