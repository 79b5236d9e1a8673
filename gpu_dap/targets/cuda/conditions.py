"""Conditions that cuda-gdb checks itself, which it does several times faster than we can.

At a halt it looks at one address only. If no lane there meets the condition it goes on without a word, and so passes
the warps that stand at every other breakpoint. A second site with no condition makes it halt anyway.
"""

from __future__ import annotations

from gpu_dap.control.breakpoints import Binding, places_of
from gpu_dap.control.halts import Halt
from gpu_dap.control.sites import Owner, Site, Sites
from gpu_dap.expressions import lowering
from gpu_dap.model.lanes import Dialect


class DelegatedConditions:
    def __init__(self, sites: Sites) -> None:
        self._sites = sites
        self._unconditional: dict[Binding, Owner] = {}

    def __contains__(self, binding: Binding) -> bool:
        return binding in self._unconditional

    async def offer(self, binding: Binding) -> None:
        condition = binding.condition
        if not condition.expression or condition.filter or binding.breakpoint.needs_every_lane:
            return
        if plain := lowering.delegable(condition.expression, Dialect.CUDA):
            owner = self._unconditional[binding] = Owner()
            await self._sites.insert(owner, places_of(binding.location))
            # Given at insertion, a condition on a kernel that isn't loaded yet makes no breakpoint at all.
            await self._sites.set_condition(binding.sites, lowering.for_debugger(plain, Dialect.CUDA, {}), force=True)

    async def remove(self, binding: Binding) -> None:
        await self._sites.delete(self._unconditional.pop(binding, Owner()).sites)

    def unconditional_sites(self, binding: Binding) -> list[Site]:
        return self._unconditional.get(binding, Owner()).sites

    def fails(self, binding: Binding, halt: Halt) -> bool:
        """Whether no lane at the halt's address meets it. The debugger names the oldest breakpoint that stops."""
        return any(site.number == halt.record.get("bkptno") for site in self.unconditional_sites(binding))

    async def on_host_halt(self, halt: Halt) -> None:
        """Host code needs no second site, and a busy loop would crawl with one."""
        for site in halt.sites[:1]:
            if site.owner in self._unconditional.values():
                await self._sites.disable_at(site, halt.frame.address)
