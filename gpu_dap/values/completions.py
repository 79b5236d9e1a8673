"""What can follow the text typed so far."""

from __future__ import annotations

import re

from gpu_dap.expressions import maths
from gpu_dap.expressions.parser import parse
from gpu_dap.model import builtins
from gpu_dap.model.errors import UserError
from gpu_dap.model.grid import ORIGIN, Grid
from gpu_dap.model.lanes import Dialect, Lane, Launch
from gpu_dap.values import sycl
from gpu_dap.values.evaluation import local_variables
from gpu_dap.values.reader import Reader
from gpu_dap.values.translation import translate
from gpu_dap.values.tree import Source, Variable

_MEMBER_OF = re.compile(r"((?:[^\W\d]\w*(?:\[[^\]]*\])*(?:\.|->))*[^\W\d]\w*(?:\[[^\]]*\])*)\s*(\.|->)\s*\w*$")


async def complete_expression(reader: Reader | None, dialect: Dialect | None, text: str) -> dict[str, str]:
    """Candidates for the last word, each with its kind in DAP's terms. `reader` is None while running."""
    if member := _MEMBER_OF.search(text):
        if dialect and dialect.has_blocks and member[1] in builtins.BLOCK_VECTORS:
            return dict.fromkeys("xyz", "field")
        return await _members(reader, member[1] if member[2] == "." else f"(*{member[1]})") if reader else {}
    found = {variable.source.name: "variable" for variable in await _locals(reader)}
    if dialect and dialect is not Dialect.SYCL:
        any_lane = Lane(Launch("", "", Grid((1, 1, 1), (1, 1, 1)), dialect, warp_size=32), ORIGIN)
        kind = "variable" if dialect.has_blocks else "function"
        found |= dict.fromkeys([*builtins.vectors(any_lane), *builtins.scalars(any_lane)], kind)
    return found | dict.fromkeys(("isnan", "isinf", "isfinite", *(maths.NAMES if dialect else ())), "function")


async def _locals(reader: Reader | None) -> list[Variable]:
    try:
        return await local_variables(reader) if reader else []
    except UserError:
        return []


async def _members(reader: Reader, owner: str) -> dict[str, str]:
    try:
        expression = await translate(reader, parse(owner))
        members = await reader.members(Source("", expression))
        kind = (await reader.type_of(expression)).partition("<")[0]
    except UserError:
        return {}
    getters = sycl.NAMED_PARTS.get(kind, ())
    return dict.fromkeys(getters, "method") | {m.source.name: "field" for m in members if m.source.name.isidentifier()}
