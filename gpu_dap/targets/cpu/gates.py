"""Keeps work-items that can't match a breakpoint from halting the program.

The session checks every hit in full, so a gate only has to let no match go by. The fastest is a test
patched into the kernel; next comes a condition that gdb checks.
"""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING

from gpu_dap.mi.commands import quote
from gpu_dap.model import builtins, expressions
from gpu_dap.model.breakpoints import Breakpoint, Data
from gpu_dap.model.filters import ANY, Box, Filter
from gpu_dap.model.grid import Grid
from gpu_dap.model.lanes import HostThread
from gpu_dap.targets.cpu import trampolines
from gpu_dap.targets.cpu.code import ID_VARIABLES, CodeCache
from gpu_dap.targets.cpu.machine_code import CompiledFunction
from gpu_dap.targets.cpu.patches import Patch, Patches

if TYPE_CHECKING:
    from gpu_dap.targets.base import Target

_SLOW_GRID = 50_000


def _hardware_box(wanted: Filter, grid: Grid) -> Box:
    bounds = wanted.bounds(grid)
    x, y, z = (bounds[axis] for axis in grid.reorder((0, 1, 2)))
    return x, y, z


def filter_condition(wanted: Filter, grids: Sequence[Grid], ids: Sequence[str]) -> str:
    """C text that is true for every match in any of the grids. `ids` are in the hardware's order."""
    alternatives = []
    for grid in (grid for grid in grids if not wanted.misses(grid)):
        tests = []
        for name, axis, span in zip(ids, grid.reorder((0, 1, 2)), _hardware_box(wanted, grid), strict=True):
            tests.append(f"{name}>={span.start}&&{name}<{span.stop}")
            if (within := wanted.local[axis]) != ANY:
                place = f"({name}-{grid.offset[axis]})%{grid.group_size[axis]}"
                tests.append(f"{place}>={within.start}&&{place}<{within.stop}")
        alternatives.append("&&".join(tests))
    return "||".join(dict.fromkeys(alternatives)) or "0"


def _plain_expression(text: str, in_opencl: bool) -> str | None:
    """The condition as gdb can check it alone, if it can."""

    def global_id(name: str, axis: str) -> str | None:
        return ID_VARIABLES[int(axis)] if in_opencl and name == "get_global_id" and axis in ("0", "1", "2") else None

    plain = expressions.replace_calls(builtins.expand_maths(text), global_id)
    calls = expressions.replace_calls(plain, lambda name, _: None if name == "sizeof" else "\0")
    return None if "\0" in calls or expressions.writes(plain) else plain


class Gates:
    def __init__(self, target: Target, patches: Patches, code: CodeCache) -> None:
        self._target, self._patches, self._code = target, patches, code
        self._conditions: dict[Breakpoint, str] = {}
        self._rejected: set[tuple[int, str]] = set()

    async def arm(self, only: HostThread | None) -> None:
        """Before `only` that thread steps through a kernel, or else before all run."""
        points = [point for point in self._target.breakpoints if not isinstance(point.location, Data)]
        self._conditions = {point: text for point, text in self._conditions.items() if point in points}
        for point in points:
            if point.condition.filter or point.condition.expression:
                await self._set_condition(point)
        if not only:
            await self._patch([point for point in points if point.condition.filter and point.grids])
        self._patches.resuming(only)

    def forget(self, point: Breakpoint) -> None:
        self._conditions.pop(point, None)

    async def _kernel_sites(self, point: Breakpoint) -> dict[int, CompiledFunction]:
        found = {
            site.address: await self._code.function(site.address)
            for site in point.all_sites
            if site.enabled or site.rejects_condition
        }
        return {address: function.code for address, function in found.items() if function}

    async def _set_condition(self, point: Breakpoint) -> None:
        sites, wanted = await self._kernel_sites(point), point.condition.filter
        tests = [filter_condition(wanted, point.grids, ID_VARIABLES)] if wanted and sites and point.grids else []
        # With barriers, gdb alone would check another item's values.
        if point.condition.expression and point.all_sites and not any(code.has_barriers for code in sites.values()):
            in_opencl = bool(point.grids) and not point.grids[0].last_fastest
            tests += filter(None, [_plain_expression(point.condition.expression, in_opencl)])
        while True:
            text = "&&".join(f"({test})" for test in tests)
            if (point.id, text) not in self._rejected and await self._try_condition(point, text, sites):
                return
            self._rejected.add((point.id, text))
            tests.pop()

    async def _try_condition(self, point: Breakpoint, text: str, kernel_sites: dict[int, CompiledFunction]) -> bool:
        if self._conditions.get(point, "") != text:
            self._conditions[point] = text
            option, condition = ("--force ", quote(expressions.without_logical_operators(text))) if text else ("", "")
            await self._target.mi.pipeline([f"-break-condition {option}{number} {condition}" for number in point.sites])
            await self._target.breakpoints.refresh(point)
        # gdb disables a site at which it can't parse the condition. Only a filter makes host sites moot.
        needed = [site for site in point.all_sites if site.address in kernel_sites or not point.condition.filter]
        return not text or not any(site.rejects_condition for site in needed)

    async def _patch(self, points: list[Breakpoint]) -> None:
        sites = {point: await self._kernel_sites(point) for point in points}
        able = [point for point in points if sites[point] and self._can_patch(point, sites[point])]
        # A site is patched for all the breakpoints at it, or for none.
        while shared := [
            point
            for point in able
            if any(other not in able for address in sites[point] for other in self._target.breakpoints.at(address))
        ]:
            able = [point for point in able if point not in shared]
        for point in points:
            if sites[point] and point not in able and any(grid.total > _SLOW_GRID for grid in point.grids):
                self._target.observer.say(
                    f"The filter at {point.location} can't be compiled into this line, so the debugger checks "
                    "each work-item, which is slow. A neighbouring line is usually faster.",
                    once=True,
                )
        patches = []
        for address, code in {address: code for point in able for address, code in sites[point].items()}.items():
            here = [point for point in able if address in sites[point]]
            boxes = tuple(dict.fromkeys(box for point in here for box in self._boxes(point)))
            ids = [f"*(long*)((long)${register}+{offset})" for register, offset in code.ids]
            exact = "||".join(filter_condition(point.condition.filter or Filter(), point.grids, ids) for point in here)
            patches.append(Patch(address, code, boxes, expressions.without_logical_operators(exact)))
        if patches:
            await self._patches.install(patches, [number for point in able for number in point.sites])

    def _boxes(self, point: Breakpoint) -> list[Box]:
        wanted = point.condition.filter or Filter()
        return [_hardware_box(wanted, grid) for grid in point.grids if not wanted.misses(grid)]

    def _can_patch(self, point: Breakpoint, sites: dict[int, CompiledFunction]) -> bool:
        taken = {site.address for other in self._target.breakpoints for site in other.all_sites}
        for address, code in sites.items():
            covered = trampolines.movable(code, address)
            if not covered or not trampolines.can_test(self._boxes(point), code.ids):
                return False
            if any(instruction.address in taken for instruction in covered[1:]):
                return False
        return True
