"""Conditions that gdb checks in host code, and in a kernel that has no probe: during a lane's step, for one.

Every hit is checked in full afterwards, so these only have to let no match go by.
"""

from __future__ import annotations

import functools
import weakref

from gpu_dap.control.breakpoints import Binding
from gpu_dap.control.debuggee import Debuggee
from gpu_dap.control.sites import Site
from gpu_dap.control.snapshot import Snapshot
from gpu_dap.expressions import lowering
from gpu_dap.expressions.tree import Call, Logical, Name, Node, whole_number
from gpu_dap.model.breakpoints import Data
from gpu_dap.model.errors import UserError
from gpu_dap.model.filters import Filter
from gpu_dap.model.lanes import Dialect, Lane, Place
from gpu_dap.targets.cpu.code import ID_VARIABLES, CodeCache, KernelCode
from gpu_dap.targets.cpu.items import IS_REDUCTION, IS_UNKNOWN, Item, reads_the_launch


def _with_id_variables(node: Node) -> Node | None:
    match node:
        case Call(Name("get_global_id"), (axis,)) if (index := whole_number(axis)) is not None and index < 3:
            return Name(ID_VARIABLES[index])
    return None


@functools.lru_cache
def _by_ids(wanted: Filter, last_fastest: bool) -> str:
    test = Item(tuple(map(Name, ID_VARIABLES)), last_fastest).passes(wanted)
    doubts = [IS_UNKNOWN] * reads_the_launch([test]) + [IS_REDUCTION] * last_fastest
    return lowering.for_debugger(Logical("||", (*doubts, test)), Dialect.OPENCL, {})


async def _has_macros(now: Snapshot, lane: Lane, expression: Node) -> bool:
    try:
        return await now.meant(Place(lane), expression) != expression
    except UserError:
        return True


class Conditions:
    def __init__(self, debuggee: Debuggee, code: CodeCache) -> None:
        self._sites, self._bindings = debuggee.sites, debuggee.bindings
        self._code = code
        self._given: weakref.WeakKeyDictionary[Site, str] = weakref.WeakKeyDictionary()
        self._rejected: set[tuple[int, str]] = set()
        # For a condition in a kernel: what gdb may check of it. That is known once a lane has come there.
        self._in_kernels: weakref.WeakKeyDictionary[Binding, str | None] = weakref.WeakKeyDictionary()

    async def learn(self, binding: Binding, now: Snapshot, lane: Lane) -> None:
        if not (expression := binding.condition.expression) or binding in self._in_kernels:
            return
        dialect = lane.launch.dialect
        # A macro may be another in the next build, and gdb's condition would be the same.
        if await _has_macros(now, lane, expression):
            self._in_kernels[binding] = None
            return
        plain = lowering.delegable(
            expression.rewritten(_with_id_variables) if dialect is Dialect.OPENCL else expression, dialect
        )
        self._in_kernels[binding] = await now.lowered(Place(lane), plain) if plain else None

    async def update(self) -> None:
        for binding in self._bindings:
            if binding.condition and not isinstance(binding.location, Data):
                await self._update(binding)

    def _expression(self, binding: Binding, kernel: dict[int, KernelCode]) -> str | None:
        if kernel:
            # With barriers, gdb alone would check another item's values.
            return None if any(each.code.turns for each in kernel.values()) else self._in_kernels.get(binding)
        plain = (
            binding.locations
            and binding.condition.expression
            and lowering.delegable(binding.condition.expression, None)
        )
        return lowering.for_debugger(plain, None, {}) if plain else None

    async def _update(self, binding: Binding) -> None:
        kernel, wanted = await self._code.at_each(binding.locations), binding.condition.filter
        by_ids = _by_ids(wanted, binding.grids[-1].last_fastest) if wanted and kernel and binding.grids else ""
        expression = self._expression(binding, kernel)
        whole = f"({by_ids})?({expression}):0" if by_ids and expression else expression
        for text in dict.fromkeys([whole or by_ids, by_ids, ""]):
            if (binding.breakpoint.id, text) not in self._rejected and await self._try(binding, text, kernel):
                return
            self._rejected.add((binding.breakpoint.id, text))

    async def _try(self, binding: Binding, text: str, kernel: dict[int, KernelCode]) -> bool:
        if stale := [site for site in binding.sites if self._given.get(site, "") != text]:
            self._given.update(dict.fromkeys(stale, text))
            await self._sites.set_condition(stale, text, force=True)
        # gdb disables a location at which it can't parse the condition. Only a filter makes the host's moot.
        needed = [each for each in binding.locations if each.address in kernel or not binding.condition.filter]
        return not text or not any(each.rejects_condition for each in needed)
