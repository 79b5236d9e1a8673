"""Decides which breakpoints get a probe for the next run, and what each probe does."""

from __future__ import annotations

import contextlib
import itertools
import math
import weakref
from collections import defaultdict
from collections.abc import Awaitable, Callable, Iterator, Mapping
from functools import partial
from typing import NamedTuple

from gpu_dap.control.breakpoints import Binding
from gpu_dap.control.debuggee import Debuggee
from gpu_dap.control.sites import Owner, Site
from gpu_dap.expressions.breakpoints import Compiled, why_slow
from gpu_dap.expressions.probes import NotCompilable
from gpu_dap.expressions.tree import Logical, Node
from gpu_dap.model.errors import UserError
from gpu_dap.model.lanes import Place
from gpu_dap.targets.cpu import trampolines
from gpu_dap.targets.cpu.calling import CallingLayout
from gpu_dap.targets.cpu.code import CodeCache
from gpu_dap.targets.cpu.copying import REFUSED
from gpu_dap.targets.cpu.counter import LaunchCounter
from gpu_dap.targets.cpu.items import IS_REDUCTION, Item, is_other_kernel
from gpu_dap.targets.cpu.layout import users_item
from gpu_dap.targets.cpu.machine_code import CompiledFunction
from gpu_dap.targets.cpu.probes import Probe, probe
from gpu_dap.targets.cpu.snapshot import CpuSnapshot
from gpu_dap.targets.cpu.stamps import CALL_STEPS, thread_word
from gpu_dap.targets.cpu.worker import Worker
from gpu_dap.targets.cpu.x86 import callees_in
from gpu_dap.targets.host.hooks import Hooks

_SLOW_GRID, _SLOW_HALTS = 50_000, 300


class Patch(NamedTuple):
    site: int
    code: CompiledFunction
    probes: tuple[Probe, ...]
    # Whose matches it counts, or logs, without a halt.
    counts_for: Binding | None = None
    # What it sets in order to have its lines shown at the launch's end, before the host goes on.
    flag: int = 0

    @property
    def keeps_records(self) -> bool:
        return bool(self.counts_for and self.counts_for.breakpoint.message is not None)


class Plan(NamedTuple):
    patches: list[Patch]
    # The sites that they stand in for.
    replaced: list[Site]


class _Learnt(NamedTuple):
    compiled: Compiled = Compiled()
    # In a reduction: where the user's ids are, if a probe can reach them, and when it can't rely on that.
    item: Item | None = None
    doubt: Node = IS_REDUCTION


class Planner:
    def __init__(self, debuggee: Debuggee, hooks: Hooks, code: CodeCache, counter: LaunchCounter) -> None:
        self._sites, self._bindings, self._notices = debuggee.sites, debuggee.bindings, debuggee.notices
        self._hooks, self._code, self._counter = hooks, code, counter
        # The first item that halts at an address shows where the variables are. The latest address comes last.
        self._compiled: weakref.WeakKeyDictionary[Binding, dict[tuple[CompiledFunction, int], _Learnt]]
        self._compiled = weakref.WeakKeyDictionary()
        # Why it may be slow on smaller grids, and how often it has halted since that was known.
        self._slowness: weakref.WeakKeyDictionary[Binding, tuple[str, Iterator[int]]] = weakref.WeakKeyDictionary()

    async def learn(self, binding: Binding, now: CpuSnapshot, worker: Worker) -> None:
        call, known = worker.calls[0], self._compiled.setdefault(binding, {})
        key = call.code, call.frame.address
        if not _is_probed(binding) or not worker.lane or call.frame.level:
            return
        if key not in known:
            place = Place(worker.lane)
            scope = await now.variables.scope(worker.lane, call.frame, call.frame.address)
            unavailable = (await now.variables.unavailable(place)).keys()
            layout = CallingLayout(now.places, place, call.code, scope, unavailable, now.callees, worker.thread)
            known[key] = await self._with_ids(
                binding, await self._compile(binding, layout, partial(now.meant, place)), now, worker
            )
        elif (condition := known[key].compiled.condition) and callees_in(condition):
            await self._say_if_refused(binding, worker)
        known[key] = known.pop(key)
        if (slowness := self._slowness.get(binding)) and next(slowness[1]) == _SLOW_HALTS:
            self._notices.say(slowness[0], once=True)

    async def _say_if_refused(self, binding: Binding, worker: Worker) -> None:
        if await self._hooks.numbers(worker.thread, thread_word(CALL_STEPS)) == [REFUSED]:
            self._say_if_slow(
                binding,
                f"The condition at {binding.location} calls a function that writes memory, calls a library or runs "
                "for long. The program halts for each work-item in which it does, which is slow.",
            )

    async def _with_ids(self, binding: Binding, compiled: Compiled, now: CpuSnapshot, worker: Worker) -> _Learnt:
        elsewhere = is_other_kernel(worker.stamp)
        if not (loop := worker.loop):
            return _Learnt(compiled, None, Logical("&&", (IS_REDUCTION, elsewhere)))
        if len(worker.calls) == 1:
            scope = await self._code.scope(loop.frame.address - 1)
            with contextlib.suppress(NotCompilable):
                return _Learnt(compiled, await users_item(now.places, worker, scope), elsewhere)
        if binding.condition.filter or binding.breakpoint.message:
            self._say_if_slow(
                binding,
                f"{binding.location} is in a function that a reduction's kernel calls, where each work-item must halt "
                "for its id, which is slow. A line of the kernel itself is fast.",
                whole_grid=True,
            )
        return _Learnt(compiled)

    async def _compile(
        self, binding: Binding, layout: CallingLayout, meant: Callable[[Node], Awaitable[Node]]
    ) -> Compiled:
        try:
            terms = [await meant(each) for each in binding.condition.terms]
            compiled = await layout.compiled(terms, [await meant(each) for each in binding.breakpoint.shown])
        except UserError:
            # The first item stops, with the reason.
            return Compiled()
        if compiled.obstacle:
            self._say_if_slow(binding, why_slow(compiled.obstacle, binding.location))
        return compiled

    def _say_if_slow(self, binding: Binding, text: str, whole_grid: bool = False) -> None:
        wanted = None if whole_grid else binding.condition.filter
        sizes = (math.prod(map(len, wanted.bounds(grid))) if wanted else grid.total for grid in binding.grids)
        if any(size > _SLOW_GRID for size in sizes):
            self._notices.say(text, once=True)
        self._slowness.setdefault(binding, (text, itertools.count()))

    async def plan(self) -> Plan:
        wanted = [binding for binding in self._bindings if binding.grids and _is_probed(binding)]
        if not wanted:
            return Plan([], [])
        kernels = {binding: await self._awake_code(binding) for binding in wanted}
        able = self._able({binding: kernel for binding, kernel in kernels.items() if kernel})
        patches = []
        for address, code in {address: code for binding in able for address, code in kernels[binding].items()}.items():
            here = [binding for binding in able if address in kernels[binding]]
            probes = tuple(self._probe(binding, code, address, is_alone=len(here) == 1) for binding in here)
            point, counts = here[0].breakpoint, probes[0].record is not None
            is_shown = counts and point.message is not None and not self._notices.is_saved(point)
            flag = self._counter.lines_flag if is_shown else 0
            patches.append(Patch(address, code, probes, here[0] if counts else None, flag))
        return Plan(patches, [site for binding in able for site in binding.sites])

    async def _awake_code(self, binding: Binding) -> dict[int, CompiledFunction]:
        functions = await self._code.at_each(binding.locations)
        return {address: each.code for address, each in functions.items() if self._counter.may_run(each)}

    def _probe(self, binding: Binding, code: CompiledFunction, address: int, is_alone: bool) -> Probe:
        known, point = self._compiled.get(binding, {}), binding.breakpoint
        # Two addresses can't share out the hits that a hit count has yet to skip.
        skips = point.hit_count is not None and next(reversed(known), None) == (code, address)
        counts = is_alone and (point.message is not None or skips)
        compiled, item, doubt = known.get((code, address), _Learnt())
        is_sycl = binding.grids[-1].last_fastest
        return probe(
            item or Item(code.ids, is_sycl), doubt if is_sycl else None, point.condition.filter, compiled, counts
        )

    def _able(self, kernels: Mapping[Binding, dict[int, CompiledFunction]]) -> list[Binding]:
        owners: dict[int, set[Owner]] = defaultdict(set)
        for site in self._sites:
            for each in site.locations:
                owners[each.address] |= {site.owner} if site.enabled and each.enabled else set()

        covered = {
            address: {each.address for each in trampolines.movable(code, address) or []}
            for kernel in kernels.values()
            for address, code in kernel.items()
        }

        def has_room(address: int) -> bool:
            own = covered[address]
            is_taken = any(own & theirs for other, theirs in covered.items() if other < address)
            return bool(own) and not is_taken and not any(owners[each] for each in own - {address})

        able = [binding for binding, kernel in kernels.items() if all(map(has_room, kernel))]
        for binding in kernels.keys() - set(able):
            if any(grid.total > _SLOW_GRID for grid in binding.grids):
                self._notices.say(
                    f"The breakpoint at {binding.location} can't be compiled into this line, so the debugger checks "
                    "each work-item, which is slow. A neighbouring line is usually faster.",
                    once=True,
                )
        # An address is patched for all the sites at it, or for none.
        while shared := [each for each in able if any(not owners[address].issubset(able) for address in kernels[each])]:
            able = [binding for binding in able if binding not in shared]
        return able


def _is_probed(binding: Binding) -> bool:
    return binding.wants_probe and bool(binding.locations)
