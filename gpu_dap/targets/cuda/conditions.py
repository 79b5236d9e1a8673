"""Conditions that cuda-gdb checks itself, which it does several times faster than we can.

At a halt it looks at one address only. If no lane there meets the condition it goes on without a word, and
so passes the warps that stand at every other breakpoint. A twin with no condition makes it halt anyway.
"""

from __future__ import annotations

from gpu_dap.mi.commands import quote
from gpu_dap.mi.debugger import Debugger
from gpu_dap.model.breakpoints import Breakpoint
from gpu_dap.model.stops import Halt
from gpu_dap.targets import parsing
from gpu_dap.targets.breakpoints import specifications


class DelegatedConditions:
    def __init__(self, mi: Debugger) -> None:
        self._mi = mi
        self._twins: dict[Breakpoint, list[str]] = {}

    def __contains__(self, point: Breakpoint) -> bool:
        return point in self._twins

    async def add(self, point: Breakpoint, expression: str) -> None:
        # Given at insertion, a condition on a kernel that isn't loaded yet makes no breakpoint at all.
        await self._mi.pipeline([f"-break-condition --force {number} {quote(expression)}" for number in point.sites])
        made = await self._mi.pipeline([f"-break-insert -f {place}" for place in specifications(point.location)])
        self._twins[point] = [twin["bkpt"]["number"] for twin in made if twin.ok and "bkpt" in twin.fields]

    async def remove(self, point: Breakpoint) -> None:
        await self._mi.pipeline([f"-break-delete {number}" for number in self._twins.pop(point, [])])

    def twins(self, point: Breakpoint) -> list[str]:
        return self._twins.get(point, [])

    def fails(self, point: Breakpoint, halt: Halt) -> bool:
        """Whether no lane at the halt's address meets it. The debugger names the oldest breakpoint that stops."""
        return halt.record.get("bkptno") in self.twins(point)

    async def on_host_halt(self, halt: Halt) -> None:
        """Host code needs no twin, and a busy loop would crawl with one."""
        number = halt.record.get("bkptno")
        if any(number in twins for twins in self._twins.values()):
            (fields,) = (await self._mi.send(f"-break-info {number}"))["BreakpointTable"]["body"]
            here = [site.number for site in parsing.sites(fields) if site.address == halt.frame.address]
            # By its bare number the whole twin would be off, also for kernels that load later.
            await self._mi.pipeline([f"-break-disable {site if '.' in site else f'{site}.1'}" for site in here])
