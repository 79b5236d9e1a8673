"""Keeps work-items that can't match a breakpoint from halting the program.

Every hit is checked in full afterwards, so these tests only have to let no match go by. The fastest is one that is
patched into the kernel; next comes a condition that gdb checks.
"""

from __future__ import annotations

import functools
import weakref
from collections import defaultdict
from collections.abc import Mapping, Sequence

from gpu_dap.control.breakpoints import Binding
from gpu_dap.control.debuggee import Debuggee
from gpu_dap.control.sites import Owner, Site
from gpu_dap.control.snapshot import Snapshot
from gpu_dap.expressions import lowering
from gpu_dap.expressions.tree import Call, Name, Node, whole_number
from gpu_dap.model.breakpoints import Data
from gpu_dap.model.filters import ANY, Box, Filter
from gpu_dap.model.grid import Grid
from gpu_dap.model.lanes import Dialect, Lane, Place
from gpu_dap.targets.cpu import trampolines
from gpu_dap.targets.cpu.code import ID_VARIABLES, CodeCache
from gpu_dap.targets.cpu.machine_code import CompiledFunction
from gpu_dap.targets.cpu.patches import Patch

_SLOW_GRID = 50_000

KernelLocations = dict[int, CompiledFunction]


def _hardware_box(wanted: Filter, grid: Grid) -> Box:
    bounds = wanted.bounds(grid)
    x, y, z = (bounds[axis] for axis in grid.reorder((0, 1, 2)))
    return x, y, z


def filter_condition(wanted: Filter, grids: Sequence[Grid], ids: Sequence[str]) -> str:
    """Text that is true for every match in any of the grids. `ids` are in the hardware's order.

    It has `&` and `|`, as gdb gets `&&` and `||` wrong in OpenCL C.
    """
    alternatives = []
    for grid in (grid for grid in grids if not wanted.misses(grid)):
        tests = []
        for name, axis, span in zip(ids, grid.reorder((0, 1, 2)), _hardware_box(wanted, grid), strict=True):
            tests.append(f"({name}>={span.start})&({name}<{span.stop})")
            if (within := wanted.local[axis]) != ANY:
                place = f"({name}-{grid.offset[axis]})%{grid.group_size[axis]}"
                tests.append(f"({place}>={within.start})&({place}<{within.stop})")
        alternatives.append("&".join(tests))
    return "|".join(dict.fromkeys(alternatives)) or "0"


def _with_id_variables(node: Node) -> Node | None:
    match node:
        case Call(Name("get_global_id"), (axis,)) if (index := whole_number(axis)) is not None and index < 3:
            return Name(ID_VARIABLES[index])
    return None


class Conditions:
    def __init__(self, debuggee: Debuggee, code: CodeCache) -> None:
        self._sites, self._bindings, self._notices = debuggee.sites, debuggee.bindings, debuggee.notices
        self._code = code
        self._given: weakref.WeakKeyDictionary[Site, str] = weakref.WeakKeyDictionary()
        self._rejected: set[tuple[int, str]] = set()
        # For a condition in a kernel: what gdb may check of it. That is known once a lane has come there.
        self._in_kernels: weakref.WeakKeyDictionary[Binding, str | None] = weakref.WeakKeyDictionary()

    async def learn(self, binding: Binding, now: Snapshot, lane: Lane) -> None:
        if not (expression := binding.condition.expression) or binding in self._in_kernels:
            return
        dialect = lane.launch.dialect
        plain = lowering.delegable(
            expression.rewritten(_with_id_variables) if dialect is Dialect.OPENCL else expression, dialect
        )
        self._in_kernels[binding] = await now.lowered(Place(lane), plain) if plain else None

    async def update(self) -> None:
        for binding in self._bindings:
            if binding.condition and not isinstance(binding.location, Data):
                await self._update(binding)

    async def _in_kernel_code(self, binding: Binding) -> KernelLocations:
        addresses = (each.address for each in binding.locations if each.enabled or each.rejects_condition)
        found = {address: await self._code.function(address) for address in addresses}
        return {address: function.code for address, function in found.items() if function}

    def _expression(self, binding: Binding, kernel: KernelLocations) -> str | None:
        if kernel:
            # With barriers, gdb alone would check another item's values.
            return None if any(code.has_barriers for code in kernel.values()) else self._in_kernels.get(binding)
        plain = (
            binding.locations
            and binding.condition.expression
            and lowering.delegable(binding.condition.expression, None)
        )
        return lowering.for_debugger(plain, None, {}) if plain else None

    async def _update(self, binding: Binding) -> None:
        kernel, wanted = await self._in_kernel_code(binding), binding.condition.filter
        by_ids = filter_condition(wanted, binding.grids, ID_VARIABLES) if wanted and kernel and binding.grids else ""
        expression = self._expression(binding, kernel)
        whole = f"({by_ids})?({expression}):0" if by_ids and expression else expression
        for text in dict.fromkeys([whole or by_ids, by_ids, ""]):
            if (binding.breakpoint.id, text) not in self._rejected and await self._try(binding, text, kernel):
                return
            self._rejected.add((binding.breakpoint.id, text))

    async def _try(self, binding: Binding, text: str, kernel: KernelLocations) -> bool:
        if stale := [site for site in binding.sites if self._given.get(site, "") != text]:
            self._given.update(dict.fromkeys(stale, text))
            await self._sites.set_condition(stale, text, force=True)
        # gdb disables a location at which it can't parse the condition. Only a filter makes the host's moot.
        needed = [each for each in binding.locations if each.address in kernel or not binding.condition.filter]
        return not text or not any(each.rejects_condition for each in needed)

    async def patches(self) -> tuple[list[Patch], list[Site]]:
        """The filters that can be compiled in, and the sites that they would stand in for."""
        filtered = [binding for binding in self._bindings if binding.condition.filter and binding.grids]
        if not filtered:
            return [], []
        kernels = {binding: await self._in_kernel_code(binding) for binding in filtered}
        owners: dict[int, set[Owner]] = defaultdict(set)
        for site in self._sites:
            for each in site.locations:
                owners[each.address] |= {site.owner} if site.enabled and each.enabled else set()
        able = [binding for binding in filtered if kernels[binding] and _can_patch(binding, kernels[binding], owners)]
        # An address is patched for all the sites at it, or for none.
        while shared := [each for each in able if any(not owners[address].issubset(able) for address in kernels[each])]:
            able = [binding for binding in able if binding not in shared]
        for binding in filtered:
            if kernels[binding] and binding not in able and any(grid.total > _SLOW_GRID for grid in binding.grids):
                self._notices.say(
                    f"The filter at {binding.location} can't be compiled into this line, so the debugger checks "
                    "each work-item, which is slow. A neighbouring line is usually faster.",
                    once=True,
                )
        places = {address: code for binding in able for address, code in kernels[binding].items()}
        tests = {binding: (binding.condition.filter or Filter(), tuple(binding.grids)) for binding in able}
        patches = [
            _patch(at, code, tuple(tests[each] for each in able if at in kernels[each])) for at, code in places.items()
        ]
        return patches, [site for binding in able for site in binding.sites]


def _can_patch(binding: Binding, kernel: KernelLocations, owners: Mapping[int, set[Owner]]) -> bool:
    boxes = _boxes(binding.condition.filter or Filter(), binding.grids)
    for address, code in kernel.items():
        covered = trampolines.movable(code, address)
        if not covered or not trampolines.can_test(boxes, code.ids) or any(owners.get(i.address) for i in covered[1:]):
            return False
    return True


def _boxes(wanted: Filter, grids: Sequence[Grid]) -> list[Box]:
    return [_hardware_box(wanted, grid) for grid in grids if not wanted.misses(grid)]


@functools.lru_cache(maxsize=1024)
def _patch(address: int, code: CompiledFunction, tests: tuple[tuple[Filter, tuple[Grid, ...]], ...]) -> Patch:
    boxes = tuple(dict.fromkeys(box for test in tests for box in _boxes(*test)))
    ids = [f"*(long*)((long)${register}+{offset})" for register, offset in code.ids]
    return Patch(address, code, boxes, "|".join(filter_condition(*test, ids) for test in tests))
