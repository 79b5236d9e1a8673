"""Decides whether the threads that have reached breakpoints make a stop."""

from __future__ import annotations

import itertools
from collections.abc import AsyncIterator, Callable, Iterable, Iterator
from dataclasses import dataclass, field, replace
from functools import partial
from typing import TYPE_CHECKING

from gpu_dap.model.breakpoints import Breakpoint, Data, Function, Instruction
from gpu_dap.model.errors import UserError
from gpu_dap.model.lanes import Lane, Place, Thread
from gpu_dap.model.stops import Stop
from gpu_dap.session import logpoints
from gpu_dap.session.lane_checks import LaneChecks
from gpu_dap.session.threads import coordinates
from gpu_dap.targets.base import Hit, Target
from gpu_dap.values.evaluation import as_number, evaluate_expression, is_true
from gpu_dap.values.reader import Reader

if TYPE_CHECKING:
    from gpu_dap.session.session import Session

_REASONS = {Function: "function breakpoint", Instruction: "instruction breakpoint", Data: "data breakpoint"}
# With a condition to evaluate, this many lanes are checked beyond the first match, to list them too.
_EXTRA_CHECKS = 64


@dataclass
class Verdict:
    hit: Hit
    threads: list[Thread] = field(default_factory=list)
    # Whether more lanes stand there than were checked.
    partial: bool = False
    problem: str = ""


@dataclass
class Judgement:
    stop: Stop | None = None
    # The breakpoints that other lanes passed while one was being stepped.
    passed: list[Breakpoint] = field(default_factory=list)
    # The lanes that a pause left unchecked. They stand where they are until the program goes on.
    unchecked: list[Hit] = field(default_factory=list)


async def judge(session: Session, target: Target, hits: list[Hit], stepped: Lane | None) -> Judgement:
    verdicts, judgement = [], Judgement()
    for hit in hits:
        point = hit.breakpoint
        checks = LaneChecks(target, point, _first(stepped, hit.threads))
        with session.progress(f"Checking the lanes at {point.location}") as report:
            verdict = await _judge_one(session, target, hit, checks.each(partial(_go_on, session, hit, report)))
        if checks.rest and verdict.threads and not point.needs_every_lane:
            verdict.partial = True
        elif checks.rest:
            judgement.unchecked.append(replace(hit, threads=checks.rest))
        if stepped and verdict.threads and stepped not in verdict.threads and not isinstance(point.location, Data):
            judgement.passed.append(point)
        elif verdict.threads:
            verdicts.append(verdict)
    if not verdicts:
        return judgement
    first = verdicts[0]
    thread = stepped if stepped and stepped in first.threads else first.threads[0]
    for verdict in verdicts:
        if verdict.hit.breakpoint.temporary:
            await session.breakpoints.remove(verdict.hit.breakpoint)
    point = first.hit.breakpoint
    others = len(first.threads) - 1
    description = first.problem or first.hit.note or "Breakpoint"
    if others:
        description += f", with {'at least ' * first.partial}{others} other lane{'s' * (others > 1)}"
    judgement.stop = Stop(
        _REASONS.get(type(point.location), "breakpoint"),
        thread,
        description,
        [verdict.hit.breakpoint.id for verdict in verdicts if thread in verdict.threads and verdict.hit.breakpoint.id],
        tuple(lane for lane in first.threads if isinstance(lane, Lane)) if point.condition.filter else (),
    )
    return judgement


def _go_on(session: Session, hit: Hit, report: Callable[[float], bool], done: int) -> bool:
    """To cancel the checks is to pause."""
    session.runner.pausing |= not report(done / max(done, hit.estimate))
    return not session.runner.pausing


async def _judge_one(
    session: Session, target: Target, hit: Hit, threads: AsyncIterator[tuple[Thread, dict[str, str]]]
) -> Verdict:
    point, verdict = hit.breakpoint, Verdict(hit)
    budget = _EXTRA_CHECKS if point.condition.expression else session.config.max_lanes
    async for thread, known in threads:
        if verdict.threads and not point.needs_every_lane and (budget := budget - 1) < 0:
            verdict.partial = True
            break
        reader = Reader(target, Place(thread))
        if not point.reached_line and (frames := await target.stack(thread)):
            point.reached_line = frames[0].line
        try:
            if not await _holds(reader, point.condition.expression, known):
                continue
        except UserError as error:
            if not verdict.threads:
                verdict.problem = f"The condition `{point.condition.expression}` can't be evaluated: {error}"
                session.say(f"{verdict.problem} So {thread.name} stops at {point.location}.")
                verdict.threads.append(thread)
            break
        point.hits += 1
        if point.hit_count and not point.hit_count.accepts(point.hits):
            continue
        if point.log_message is None:
            verdict.threads.append(thread)
        else:
            await _log(session, reader, point.log_message, known)
    return verdict


def _first(lane: Lane | None, threads: Iterable[Thread]) -> Iterator[Thread]:
    """A stepped lane is judged before its warp's others."""
    if not lane:
        return iter(threads)
    warp = list(threads)
    return itertools.chain([lane] * (lane in warp), (other for other in warp if other != lane))


async def _holds(reader: Reader, condition: str, known: dict[str, str]) -> bool:
    if (answer := known.get(as_number(condition))) in ("0", "1"):
        return answer == "1"
    return not condition or await is_true(reader, condition)


async def _log(session: Session, reader: Reader, message: str, known: dict[str, str]) -> None:
    text, values = "", {}
    for piece, is_expression in logpoints.pieces(message):
        if is_expression:
            try:
                values[piece] = known.get(piece) or (await evaluate_expression(reader, piece, False)).text
            except UserError as error:
                values[piece] = f"<{error}>"
        text += values[piece] if is_expression else piece
    thread = reader.place.thread
    data = {"values": values} | ({"lane": coordinates(thread)} if isinstance(thread, Lane) else {})
    if session.terminal:
        session.terminal.drain()
    session.output("console", f"[{thread.name}] {text}\n", data=data)
