"""Hands a breakpoint's condition to the debugger, which tries it on every lane without halting the GPU.

A condition that the debugger can't parse turns its breakpoint off. So a breakpoint starts without one,
and gets it only once its code is loaded and every location accepts it. The session still checks the
lanes that the debugger reports.
"""

from __future__ import annotations

import re
import weakref

from gpu_dap.mi.commands import quote
from gpu_dap.mi.debugger import Debugger
from gpu_dap.model import builtins, expressions
from gpu_dap.model.breakpoints import Breakpoint
from gpu_dap.model.lanes import Dialect, Launch
from gpu_dap.targets.breakpoints import BreakpointSet

_CALL = re.compile(r"\w\s*\(")
_PER_LANE = frozenset([*builtins.BLOCK_VECTORS, "warpSize"])


class Conditions:
    def __init__(self, mi: Debugger, breakpoints: BreakpointSet) -> None:
        self._mi, self._breakpoints = mi, breakpoints
        self._offered: weakref.WeakSet[Breakpoint] = weakref.WeakSet()

    async def offer(self, point: Breakpoint, launch: Launch) -> None:
        if point in self._offered:
            return
        self._offered.add(point)
        if expression := _plain(point.condition.expression, launch.dialect):
            await self._set(point, f" {quote(expression)}")
            await self.take_back_rejected()

    async def take_back_rejected(self) -> None:
        for point in list(self._offered):
            if any(site.rejects_condition for site in point.all_sites):
                await self._set(point, "")

    async def _set(self, point: Breakpoint, argument: str) -> None:
        await self._mi.pipeline([f"-break-condition {number}{argument}" for number in point.sites])
        await self._breakpoints.refresh(point)


def _plain(expression: str, dialect: Dialect) -> str | None:
    """The expression, if the debugger would make of it what the session does."""
    text = builtins.expand_maths(expression)
    if _CALL.search(text) or expressions.writes(text) or _PER_LANE & expressions.names(text):
        return None
    if dialect is Dialect.SYCL and "[" in text:
        return None
    return expressions.without_logical_operators(text) if dialect is Dialect.OPENCL else text
