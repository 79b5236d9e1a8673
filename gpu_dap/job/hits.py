"""Applies conditions, hit counts and log messages to the threads that have reached breakpoints."""

from __future__ import annotations

import itertools
from collections.abc import AsyncIterator, Awaitable, Callable, Iterable, Iterator
from dataclasses import dataclass, field, replace
from functools import partial

from gpu_dap.control.breakpoints import Breakpoint, Hit
from gpu_dap.control.controller import Decision, Pause
from gpu_dap.control.target import Target
from gpu_dap.expressions import lowering
from gpu_dap.expressions.messages import filled_in
from gpu_dap.expressions.tree import Node
from gpu_dap.job.lane_checks import Known, LaneChecks
from gpu_dap.job.observer import ProcessObserver
from gpu_dap.mi.debugger import DebuggerGone
from gpu_dap.model.breakpoints import Data, Function, Instruction
from gpu_dap.model.errors import UserError
from gpu_dap.model.lanes import Lane, Place, Thread
from gpu_dap.model.stops import Stop
from gpu_dap.values.evaluation import evaluate_expression, is_true
from gpu_dap.values.reader import Call, Reader

_REASONS = {Function: "function breakpoint", Instruction: "instruction breakpoint", Data: "data breakpoint"}
# With a condition to evaluate, this many lanes are checked beyond the first match, to list them too.
_EXTRA_CHECKS = 64


@dataclass
class _Matches:
    """The threads of a hit that stop."""

    hit: Hit
    threads: list[Thread] = field(default_factory=list)
    # Whether more lanes stand there than were checked.
    partial: bool = False
    problem: str = ""


class HitChecker:
    def __init__(
        self,
        target: Target,
        call: Call,
        is_dead: Callable[[], Awaitable[bool]],
        observer: ProcessObserver,
        max_lanes: int,
    ) -> None:
        self._is_dead = is_dead
        self._target, self._call, self._observer, self._max_lanes = target, call, observer, max_lanes

    async def decide(self, hits: list[Hit], stepped: Thread | None, pause: Pause) -> Decision:
        lane = stepped if isinstance(stepped, Lane) else None
        stopping, decision = [], Decision()
        for hit in hits:
            binding, point = hit.binding, hit.binding.breakpoint
            checks = LaneChecks(self._target.snapshots.now, point, _first(lane, hit.threads), hit.is_met)
            with self._observer.progress(f"Checking the lanes at {binding.location}") as report:
                matches = await self._match(hit, checks.each(partial(_go_on, pause, hit, report)))
            if checks.rest and matches.threads and not point.needs_every_lane:
                matches.partial = True
            elif checks.rest:
                decision.unchecked.append(replace(hit, threads=checks.rest))
            if lane and matches.threads and lane not in matches.threads and not isinstance(binding.location, Data):
                decision.passed.append(binding)
            elif matches.threads:
                stopping.append(matches)
        decision.stop = _stop(stopping, lane) if stopping else None
        for matches in stopping:
            point = matches.hit.binding.breakpoint
            if decision.stop and point.id in decision.stop.breakpoint_ids:
                point.retired |= point.request.temporary
            else:
                # Other lanes, at another breakpoint: theirs is the next stop.
                decision.unchecked.append(replace(matches.hit, threads=matches.threads, is_met=True, is_counted=True))
        return decision

    async def _match(self, hit: Hit, threads: AsyncIterator[tuple[Thread, Known]]) -> _Matches:
        binding, point, matches = hit.binding, hit.binding.breakpoint, _Matches(hit)
        now, condition = self._target.snapshots.now, None if hit.is_met else point.condition.expression
        budget = _EXTRA_CHECKS if condition else self._max_lanes
        async for thread, known in threads:
            if matches.threads and not point.needs_every_lane and (budget := budget - 1) < 0:
                matches.partial = True
                break
            reader = Reader(now, Place(thread))
            if not binding.reached_line and (frames := await now.stacks.stack(thread)):
                binding.reached_line = frames[0].line
            try:
                if condition and not await self._holds(reader, condition, known):
                    continue
            except UserError as error:
                if isinstance(error, DebuggerGone) or await self._is_dead():
                    raise
                if not matches.threads:
                    matches.problem = f"The condition `{condition}` can't be evaluated: {error}"
                    self._observer.say(f"{matches.problem.rstrip('.')}. So {thread.name} stops at {binding.location}.")
                    matches.threads.append(thread)
                break
            if not hit.is_counted and not binding.count_hit():
                continue
            if point.message is None:
                matches.threads.append(thread)
            else:
                await self._log(reader, point, known)
        return matches

    async def _holds(self, reader: Reader, condition: Node, known: Known) -> bool:
        answer = known.get(lowering.truth(condition)) if known else None
        return answer == "1" if answer in ("0", "1") else await is_true(reader, condition, self._call)

    async def _log(self, reader: Reader, point: Breakpoint, known: Known) -> None:
        message, values = point.message or (), {}
        for text, expression in message:
            if expression:
                try:
                    values[text] = known.get(expression) or (await evaluate_expression(reader, text)).text
                except UserError as error:
                    values[text] = f"<{error}>"
        self._observer.log(reader.place.thread, filled_in(message, values), values, point)


def _go_on(pause: Pause, hit: Hit, report: Callable[[float], bool], done: int) -> bool:
    """To cancel the checks is to pause."""
    pause.wanted |= not report(done / max(done, hit.estimate))
    return not pause.wanted


def _first(lane: Lane | None, threads: Iterable[Thread]) -> Iterator[Thread]:
    """A stepped lane is checked before its warp's others."""
    if not lane:
        return iter(threads)
    warp = list(threads)
    return itertools.chain([lane] * (lane in warp), (other for other in warp if other != lane))


def _stop(stopping: list[_Matches], stepped: Lane | None) -> Stop:
    first = stopping[0]
    binding = first.hit.binding
    thread = stepped if stepped and stepped in first.threads else first.threads[0]
    description = first.problem or first.hit.note or "Breakpoint"
    if others := len(first.threads) - 1:
        description += f", with {'at least ' * first.partial}{others} other lane{'s' * (others > 1)}"
    return Stop(
        _REASONS.get(type(binding.location), "breakpoint"),
        thread,
        description,
        [matches.hit.binding.breakpoint.id for matches in stopping if thread in matches.threads],
        tuple(lane for lane in first.threads if isinstance(lane, Lane)) if binding.condition.filter else (),
    )
