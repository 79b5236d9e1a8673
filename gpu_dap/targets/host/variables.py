"""Variables as the debugger shows them."""

from __future__ import annotations

from collections.abc import Collection
from typing import NamedTuple

from gpu_dap.expressions.builtins import with_work_item_calls
from gpu_dap.expressions.tree import Node
from gpu_dap.model.lanes import Place

NOT_SET = "not set yet"


class Corrections(NamedTuple):
    """Of a frame's variables, by their names."""

    reasons: dict[str, str]
    detours: dict[str, str]


class PlainVariables:
    are_alike_in_lanes = False

    def with_builtins(self, place: Place, expression: Node) -> Node:
        """No debugger has OpenCL's."""
        return with_work_item_calls(expression, place.lane) if place.lane else expression

    async def unavailable(self, place: Place) -> dict[str, str]:
        return {}

    async def detours(self, place: Place, names: Collection[str]) -> dict[str, str]:
        return {}

    def note_set(self, place: Place, name: str) -> None:
        pass

    def is_hidden(self, name: str) -> bool:
        return False

    def plain_type(self, type_name: str) -> str:
        return type_name

    def plain_value(self, text: str) -> str:
        return text
