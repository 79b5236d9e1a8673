"""What is compiled into a kernel at a breakpoint, so that only a match halts. No I/O."""

from __future__ import annotations

import contextlib
import functools
from dataclasses import dataclass

from gpu_dap.expressions import probes
from gpu_dap.expressions.breakpoints import Compiled
from gpu_dap.expressions.forms import Form
from gpu_dap.expressions.probes import NotCompilable
from gpu_dap.expressions.tree import Group, Literal, Logical, Node
from gpu_dap.model.filters import Filter
from gpu_dap.targets.cpu.functions import with_invocations
from gpu_dap.targets.cpu.items import Item
from gpu_dap.targets.cpu.stamps import LAUNCH_WORDS

# A record has the item's global id, in the hardware's order, then its launch, and then the values.
RECORDED_LAUNCH = slice(3, 3 + len(LAUNCH_WORDS))


# Trees that differ only in their types are equal, and so can't tell probes apart.
@dataclass(frozen=True, eq=False)
class Probe:
    # True for every item that matches. Each that halts is checked in full.
    test: Node
    # Set if the test is exact, and matches may be counted without a halt: the numbers to record for each.
    record: tuple[Node, ...] | None = None
    # True where its ids may not be the user's, so that the item must halt.
    doubt: Node | None = None
    # How the values in its record are shown.
    forms: tuple[Form, ...] = ()


@functools.lru_cache(maxsize=1024)
def probe(item: Item, doubt: Node | None, wanted: Filter | None, compiled: Compiled, counts: bool) -> Probe:
    try:
        condition = with_invocations(item.without_calls(compiled.condition or Literal("1")))
        test = probes.test(Logical("&&", (item.passes(wanted), Group(condition))))
    except NotCompilable:
        return probe(item, doubt, wanted, Compiled(), counts=False)
    record = None
    if counts and compiled.is_exact and compiled.values is not None:
        with contextlib.suppress(NotCompilable):
            values = [with_invocations(item.without_calls(value)) for value in compiled.values]
            # The debugger shows such a number as a character too.
            if not any(value.type and value.type.bits == 8 for value in values):
                record = tuple(map(probes.number, [*item.ids, *item.words, *values]))
    return Probe(test, record, probes.test(doubt) if doubt and (wanted or record) else None, compiled.forms)
