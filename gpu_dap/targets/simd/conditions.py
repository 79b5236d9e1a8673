"""Hands a breakpoint's filter and condition to the debugger, which tries them on every lane without halting us.

A condition that the debugger can't parse turns its breakpoint off. So a breakpoint starts without one, and gets it
only once its code is loaded and every location accepts it. The lanes that the debugger reports are still checked, so
its test may let too many through, but never too few, whatever the grid of a later launch.
"""

from __future__ import annotations

import weakref
from collections.abc import Sequence
from typing import NamedTuple

from gpu_dap.control.breakpoints import Binding
from gpu_dap.control.sites import Sites
from gpu_dap.control.snapshot import Snapshot
from gpu_dap.expressions import lowering
from gpu_dap.expressions.parser import parse
from gpu_dap.expressions.tree import Group, Logical, Node
from gpu_dap.model import builtins
from gpu_dap.model.filters import ANY, Filter
from gpu_dap.model.grid import Grid
from gpu_dap.model.lanes import Lane, Place, Thread
from gpu_dap.targets.simd.device import WaveReader

_PER_LANE = frozenset([*builtins.BLOCK_VECTORS, "warpSize"])


class Ids(NamedTuple):
    """The debugger's expressions for one axis."""

    group: str
    local: str
    group_size: str
    size: str
    offset: str = ""

    @property
    def relative(self) -> str:
        return f"((long){self.group}*{self.group_size}+{self.local})"

    @property
    def item(self) -> str:
        return f"({self.offset}+{self.relative})" if self.offset else self.relative


def filter_test(wanted: Filter, grid: Grid, axes: Sequence[Ids]) -> str:
    """The axes are in the hardware's order."""
    x, y, z = axes
    linear = f"{x.relative}+(long){x.size}*({y.relative}+(long){y.size}*{z.relative})"
    item, group, local = zip(*((each.item, each.group, each.local) for each in axes), strict=True)
    # SYCL's order depends on the number of dimensions, and kernels of any may call one function.
    orders = [(0, 1, 2), (1, 0, 2), (2, 1, 0)] if grid.last_fastest else [(0, 1, 2)]
    choices = []
    for order in orders:
        boxes = zip((wanted.item, wanted.group, wanted.local), (item, group, local), strict=True)
        spans = [(box[axis], ids[order[axis]]) for box, ids in boxes for axis in range(3)] + [(wanted.linear, linear)]
        choices.append(" && ".join(_within(value, span) for span, value in spans if span != ANY))
    return " || ".join(dict.fromkeys(choices))


def _within(value: str, span: range) -> str:
    return f"{value}=={span.start}" if len(span) == 1 else f"{value}>={span.start} && {value}<{span.stop}"


class Conditions:
    def __init__(self, sites: Sites, reader: WaveReader) -> None:
        self._sites, self._reader = sites, reader
        self._offered: weakref.WeakSet[Binding] = weakref.WeakSet()

    async def offer(self, binding: Binding, now: Snapshot, thread: Thread) -> None:
        """`thread` has come to the breakpoint."""
        wanted, place = binding.condition.filter, Place(thread)
        if binding in self._offered or not binding.condition or (wanted and not place.lane):
            return
        self._offered.add(binding)
        test = self._reader.filter_test(wanted, place.lane.launch) if wanted and place.lane else ""
        first = [parse(test)] if test else []
        # The debugger refuses a name that it doesn't know, and then has the filter alone.
        for terms in filter(None, (first + await self._plain_terms(binding, now, place), first)):
            text = await now.lowered(place, Logical("&&", tuple(map(Group, terms))))
            await self._sites.set_condition(binding.sites, text, force=False)
            if any("cond" in site.fields for site in binding.sites):
                break
        await self.take_back_rejected()

    async def _plain_terms(self, binding: Binding, now: Snapshot, place: Place) -> list[Node]:
        """Those before the first that needs us."""
        has_builtins = isinstance(place.thread, Lane) and self._reader.has_builtins(place.thread.launch)
        lacking = {*(() if has_builtins else _PER_LANE), *await now.variables.unavailable(place)}
        terms = []
        for term in binding.condition.terms:
            if not (plain := lowering.delegable(await now.meant(place, term), place.dialect, lacking)):
                break
            terms.append(plain)
        return terms

    async def take_back_rejected(self) -> None:
        for binding in list(self._offered):
            if any(each.rejects_condition for each in binding.locations):
                await self._sites.set_condition(binding.sites, "", force=False)
