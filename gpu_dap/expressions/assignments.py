"""The assignments of a source text that may have given each variable its value at a line."""

from __future__ import annotations

import functools
from collections.abc import Iterator
from typing import TYPE_CHECKING, NamedTuple

from gpu_dap.expressions.outline import FUNCTIONS, around, names_declared, text_of

if TYPE_CHECKING:
    from tree_sitter import Node

_TARGETS = {"assignment_expression": "left", "update_expression": "argument"}
_LOOPS = ("for_statement", "for_range_loop", "while_statement", "do_statement")
_SEQUENCES = ("compound_statement", "case_statement")


class Assignment(NamedTuple):
    name: str
    lines: range
    # Whether it is on every way to the line.
    is_certain: bool = False


@functools.lru_cache(maxsize=256)
def reaching(text: str, line: int) -> list[Assignment]:
    found: list[Assignment] = []
    for outer in around(text, line):
        if outer.type in FUNCTIONS:
            found = []
        elif outer.type in _LOOPS:
            found += _within(outer)
        for part in outer.named_children:
            if part.type == "labeled_statement" and part.start_point[0] < line:
                found = [*(each._replace(is_certain=False) for each in found), *_within(outer)]
            elif part.end_point[0] < line - 1 and part != outer.child_by_field_name("consequence"):
                found = _after(part, found, is_certain=outer.type in _SEQUENCES)
    return found


def _after(part: Node, earlier: list[Assignment], is_certain: bool) -> list[Assignment]:
    is_plain = is_certain and part.type == "expression_statement"
    certain = {each.name for child in part.children for each in _own(child)} if is_plain else set()
    ended = certain | names_declared(part)
    new = (each._replace(is_certain=each.name in certain) for each in _within(part))
    return [*(each for each in earlier if each.name not in ended), *new]


def _own(node: Node) -> Iterator[Assignment]:
    if node.type in _TARGETS and (target := node.child_by_field_name(_TARGETS[node.type])):
        yield Assignment(text_of(target), range(node.start_point[0] + 1, node.end_point[0] + 2))


def _within(node: Node) -> Iterator[Assignment]:
    """To variables that outlast it."""
    yield from _own(node)
    inner: set[str] = set()
    for child in () if node.type in FUNCTIONS else node.named_children:
        yield from (each for each in _within(child) if each.name not in inner)
        inner |= names_declared(child)
