"""Keeps work-items that can't match a breakpoint from halting the program.

The session checks every hit in full, so a gate only has to let no match go by. The fastest is a test
patched into the kernel; next comes a condition that gdb checks. Patches exist only while the program
runs: at every halt they are taken out, and any thread inside one is moved back.
"""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING

from gpu_dap.mi.commands import quote
from gpu_dap.mi.records import DebuggerError, Fields
from gpu_dap.model import builtins, expressions
from gpu_dap.model.breakpoints import Breakpoint, Data
from gpu_dap.model.filters import ANY, Box, Filter
from gpu_dap.model.grid import Grid
from gpu_dap.model.lanes import HostThread
from gpu_dap.model.memory import MemoryAddress
from gpu_dap.targets import parsing
from gpu_dap.targets.cpu import trampolines
from gpu_dap.targets.cpu.code import ID_VARIABLES, CodeCache
from gpu_dap.targets.cpu.machine_code import CompiledFunction
from gpu_dap.targets.cpu.trampolines import Trampoline
from gpu_dap.targets.hooks import Hooks

if TYPE_CHECKING:
    from gpu_dap.targets.base import Target

_ARENA_SIZE = 1 << 20
_EXECUTABLE = 7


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
    def __init__(self, target: Target, hooks: Hooks, code: CodeCache) -> None:
        self._target, self._hooks, self._code = target, hooks, code
        self._conditions: dict[Breakpoint, str] = {}
        self._rejected: set[tuple[int, str]] = set()
        self._arenas: list[int] = []
        self._installed: list[Trampoline] = []
        self._undo: list[str] = []
        # Threads that stand at a breakpoint that has been dealt with, and whether we moved them there.
        self._served: dict[int, tuple[int, bool]] = {}
        self._repeats: dict[int, int] = {}

    async def arm(self, only: HostThread | None) -> None:
        """Before `only` that thread steps through a kernel, or else before all run."""
        points = [point for point in self._target.breakpoints if not isinstance(point.location, Data)]
        self._conditions = {point: text for point, text in self._conditions.items() if point in points}
        for point in points:
            if point.condition.filter or point.condition.expression:
                await self._set_condition(point)
        if not only:
            await self._patch([point for point in points if point.condition.filter and point.grids])
        for thread in [only.number] if only else list(self._served):
            address, moved = self._served.pop(thread, (0, False))
            # gdb steps over a breakpoint only from where it halted, so the thread hits this one again.
            if moved and self._target.breakpoints.at(address):
                self._repeats[thread] = address

    def is_repeat(self, thread: int, address: int) -> bool:
        return self._repeats.pop(thread, None) == address

    def note_served(self, thread: int, address: int) -> None:
        self._served.setdefault(thread, (address, False))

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
        patchable = [point for point in points if sites[point] and self._can_patch(point, sites[point])]
        for point in points:
            if sites[point] and point not in patchable and any(grid.total > 50_000 for grid in point.grids):
                self._target.observer.say(
                    f"The filter at {point.location} can't be compiled into this line, so the debugger checks "
                    "each work-item, some 5,000 a second. A neighbouring line is usually faster.",
                    once=True,
                )
        # A site is patched for all the breakpoints at it, or for none.
        patchable = [
            p for p in patchable if all(o in patchable for a in sites[p] for o in self._target.breakpoints.at(a))
        ]
        if not patchable:
            return
        threads = await self._thread_addresses()
        used = 0
        commands, traps = [], []
        for address, code in {address: code for point in patchable for address, code in sites[point].items()}.items():
            here = [point for point in patchable if address in sites[point]]
            boxes = list(dict.fromkeys(box for point in here for box in self._boxes(point)))
            if not (arena := await self._arena(address, HostThread(next(iter(threads))))):
                self._installed.clear()
                return
            trampoline = Trampoline.build(arena + used, trampolines.movable(code, address) or [], code.ids, boxes)
            used += len(trampoline.code)
            self._installed.append(trampoline)
            commands += [_write(trampoline.start, trampoline.code), _write(address, trampoline.patch)]
            ids = [f"*(long*)((long)${register}+{offset})" for register, offset in code.ids]
            exact = "||".join(filter_condition(p.condition.filter or Filter(), p.grids, ids) for p in here)
            traps.append(
                f"-break-insert -c {quote(expressions.without_logical_operators(exact))} *{trampoline.trap:#x}"
            )
        for thread, address in threads.items():
            for trampoline in self._installed:
                untested = address == trampoline.site and self._served.get(thread, (0,))[0] != address
                if (away := trampoline.away(address)) and not untested:
                    self._served.pop(thread, None)
                    commands.append(_move(thread, away))
        numbers = " ".join(number for point in patchable for number in point.sites)
        results = await self._target.mi.pipeline([f"-break-disable {numbers}", *commands, *traps])
        made = [result["bkpt"]["number"] for result in results[-len(traps) :] if result.ok]
        self._undo = [f"-break-enable {numbers}", *(f"-break-delete {number}" for number in made)]
        for result in results:
            result.check()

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

    async def _arena(self, near: int, thread: HostThread) -> int | None:
        """Executable memory within a jump's reach."""
        for arena in self._arenas:
            if abs(arena - near) < trampolines.REACH:
                return arena
        for distance in (0, -(1 << 29), -3 << 28):
            try:
                arena = await self._hooks.allocate(thread, _ARENA_SIZE, _EXECUTABLE, (near + distance) & -4096)
            except DebuggerError:
                return None
            if abs(arena - near) < trampolines.REACH:
                self._arenas.append(arena)
                return arena
        return None

    async def _thread_addresses(self) -> dict[int, int]:
        """The current thread comes first."""
        result = await self._target.mi.send("-thread-info")
        threads = sorted(result["threads"], key=lambda thread: thread["id"] != result.fields.get("current-thread-id"))
        return {int(thread["id"]): parsing.address(thread["frame"]["addr"]) for thread in threads if "frame" in thread}

    async def settle(self, halt: Fields | None) -> None:
        """Take the patches out. If `halt` was inside one, make it a halt at the patched site."""
        installed, self._installed = self._installed, []
        if not installed:
            return
        commands, self._undo = self._undo, []
        for trampoline in installed:
            # The program may have released the kernel, and its memory may hold something else by now.
            if (
                await self._target.read_memory(MemoryAddress(trampoline.site), len(trampoline.patch))
                == trampoline.patch
            ):
                commands.append(_write(trampoline.site, trampoline.original))
        moved = None
        for thread, address in (await self._thread_addresses()).items():
            for trampoline in installed:
                if (home := trampoline.home(address)) is None:
                    continue
                commands.append(_move(thread, home))
                is_halted_one = halt is not None and halt.get("thread-id") == str(thread)
                moved = thread if is_halted_one else moved
                if home == trampoline.site and (address == trampoline.moved or is_halted_one):
                    self._served[thread] = home, True
                    if address == trampoline.moved and halt and is_halted_one:
                        self._repeats[thread] = home
        await self._target.mi.pipeline(commands)
        if moved and halt:
            halt["frame"] = (await self._target.mi.send(f"-stack-info-frame --thread {moved} --frame 0"))["frame"]


def _write(address: int, data: bytes) -> str:
    return f"-data-write-memory-bytes {address:#x} {data.hex()}"


def _move(thread: int, address: int) -> str:
    return f"-data-evaluate-expression --thread {thread} --frame 0 $pc={address:#x}"
