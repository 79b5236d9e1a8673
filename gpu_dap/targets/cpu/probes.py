"""What is compiled into a kernel at a breakpoint, so that only a match halts. No I/O."""

from __future__ import annotations

import functools
from typing import NamedTuple

from gpu_dap.expressions import probes
from gpu_dap.expressions.layout import Compiled
from gpu_dap.expressions.probes import NotCompilable, frame_address, load
from gpu_dap.expressions.tree import Group, Literal, Logical, Node
from gpu_dap.model.filters import Filter
from gpu_dap.targets.cpu.items import Item
from gpu_dap.targets.cpu.machine_code import CompiledFunction
from gpu_dap.targets.cpu.stamps import LAUNCH_WORDS

# A record has the item's global id, in the hardware's order, then its launch, and then the values.
RECORDED_LAUNCH = slice(3, 3 + len(LAUNCH_WORDS))


class Probe(NamedTuple):
    # True for every item that matches. Each that halts is checked in full.
    test: Node
    # Set if the test is exact, and matches may be counted without a halt: the numbers to record for each.
    record: tuple[Node, ...] | None = None


@functools.lru_cache(maxsize=1024)
def probe(code: CompiledFunction, wanted: Filter | None, compiled: Compiled, last_fastest: bool, counts: bool) -> Probe:
    item = Item(tuple(load(frame_address(*slot)) for slot in code.ids), last_fastest)
    try:
        condition = item.without_calls(compiled.condition or Literal("1"))
        test = probes.test(Logical("&&", (item.passes(wanted), Group(condition))))
    except NotCompilable:
        return probe(code, wanted, Compiled(), last_fastest, counts=False)
    if not counts or not compiled.is_exact or compiled.values is None:
        return Probe(test)
    try:
        values = map(item.without_calls, compiled.values)
        return Probe(test, tuple(map(probes.number, [*item.ids, *LAUNCH_WORDS, *values])))
    except NotCompilable:
        return Probe(test)
