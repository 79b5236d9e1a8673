"""An expression with SYCL subscripts, translated once for the lanes that stand at one place."""

from __future__ import annotations

from typing import NamedTuple

from gpu_dap.control.snapshot import Snapshot
from gpu_dap.expressions import lowering
from gpu_dap.expressions.tree import Node
from gpu_dap.model.errors import UserError
from gpu_dap.model.lanes import Place
from gpu_dap.values.reader import Reader
from gpu_dap.values.translation import translate


class CommonText(NamedTuple):
    text: str
    # The numbers that it was made from, such as an accessor's range. It is true of a lane that has the same.
    premises: dict[str, int]


class _NotingReader(Reader):
    def __init__(self, now: Snapshot, place: Place) -> None:
        super().__init__(now, place)
        self.premises: dict[str, int] = {}
        self.has_met_ids = False

    async def numbers(self, *expressions: str) -> list[int]:
        found = await super().numbers(*expressions)
        self.premises.update(zip(expressions, found, strict=True))
        return found

    async def exact_type(self, expression: str) -> str:
        kind = await super().exact_type(expression)
        # It is empty, so its numbers are taken from the lane and not read.
        self.has_met_ids |= "nd_item<" in kind
        return kind


async def common_text(now: Snapshot, leader: Place, expression: Node) -> CommonText | None:
    """None if each lane must be asked by itself, which also gives the reason for a refusal."""
    reader = _NotingReader(now, leader)
    try:
        # But for its subscripts, it must be fit for the debugger.
        if not lowering.delegable(await now.meant(leader, expression), None):
            return None
        text = await translate(reader, expression)
    except UserError:
        return None
    return None if reader.has_met_ids else CommonText(text, reader.premises)
