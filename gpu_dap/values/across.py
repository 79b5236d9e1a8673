"""One expression, evaluated in many lanes."""

from __future__ import annotations

import itertools
import re
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass

from gpu_dap.control.snapshot import Snapshot
from gpu_dap.expressions import lowering
from gpu_dap.expressions.parser import parse
from gpu_dap.expressions.tree import Node, Unparsed
from gpu_dap.mi import parsing
from gpu_dap.mi.commands import evaluate
from gpu_dap.model import names
from gpu_dap.model.errors import UserError
from gpu_dap.model.lanes import Dialect, Frame, Lane, Place
from gpu_dap.values.common_text import common_text
from gpu_dap.values.evaluation import evaluate_expression
from gpu_dap.values.reader import Reader
from gpu_dap.values.translation import with_true_variables

_Plain = dict[tuple[Place, Node], str | UserError]

_NAMED = 8


@dataclass(frozen=True)
class Reading:
    # None in host code.
    lane: Lane | None
    value: str | None = None
    error: str | None = None

    @property
    def text(self) -> str:
        return f"<{self.error}>" if self.error else str(self.value)


def check_harmless(text: str) -> None:
    expression = parse(text)
    if isinstance(expression, Unparsed):
        raise UserError(expression.problem)
    if lowering.writes(expression):
        raise UserError("An expression that changes the program can't be evaluated across lanes.")


async def read_across(now: Snapshot, lanes: Sequence[Lane], frame: Frame, text: str) -> list[Reading]:
    """Each lane is asked in its own innermost frame of `frame`'s function."""
    check_harmless(text)
    leaders = await now.in_step(lanes)
    asked = list(dict.fromkeys(leaders.get(lane, lane) for lane in lanes))
    await now.stacks.fetch(asked)
    stacks = {lane: await now.stacks.frames(lane) for lane in asked}
    levels = {lane: next((own.level for own in stacks[lane] if same_function(own, frame)), None) for lane in asked}
    places = [Place(lane, level) for lane in lanes if (level := levels[leaders.get(lane, lane)]) is not None]
    readings: dict[Lane | None, Reading] = {
        lane: Reading(lane, error=f"not in {names.function_name(frame.function)}") for lane in lanes
    }
    for reading in await read_at(now, places, text):
        readings[reading.lane] = reading
    return list(readings.values())


def same_function(own: Frame, asked: Frame) -> bool:
    return (own.function, own.file) == (asked.function, asked.file)


async def read_at(now: Snapshot, places: Sequence[Place], text: str) -> list[Reading]:
    expression = parse(text)
    plain = await _read_or_refuse(now, places, [expression])
    readings = []
    for place in places:
        try:
            value = plain.get((place, expression)) or (await evaluate_expression(Reader(now, place), text)).text
        except UserError as error:
            value = error
        if isinstance(value, UserError):
            readings.append(Reading(place.lane, error=str(value)))
        else:
            missing = re.fullmatch(r"<(.*)>", value)
            readings.append(Reading(place.lane, error=missing[1]) if missing else Reading(place.lane, value))
    return readings


async def read_plain(now: Snapshot, places: Sequence[Place], wanted: Sequence[Node]) -> dict[tuple[Place, Node], str]:
    """In a batch or a few, the values that need no more than the debugger says: numbers. The rest are left out."""
    return {key: value for key, value in (await _read_or_refuse(now, places, wanted)).items() if isinstance(value, str)}


async def _read_or_refuse(now: Snapshot, places: Sequence[Place], wanted: Sequence[Node]) -> _Plain:
    if not now.variables.are_alike_in_lanes or not places:
        return {}
    delegable = {each: lowering.delegable(await now.meant(places[0], each), places[0].dialect) for each in wanted}
    plain = {each: node for each, node in delegable.items() if node}
    with_subscripts = [each for each in wanted if each not in plain and places[0].dialect is Dialect.SYCL]
    found: _Plain = {}
    batches: dict[tuple[int, tuple[tuple[Node, Node], ...]], list[Place]] = defaultdict(list)
    for leader, own in (await _by_leader(now, places) if plain or with_subscripts else {}).items():
        nodes = {}
        for each in plain:
            try:
                if node := lowering.delegable(await now.meant(leader, each), leader.dialect):
                    nodes[each] = await with_true_variables(now, leader, node)
            except UserError as refusal:
                found |= {(place, each): refusal for place in own}
        # At another address, a name may be a variable of another type.
        stack = await now.stacks.stack(leader.thread)
        address = next((frame.address for frame in stack if frame.level >= leader.level), 0)
        batches[address, tuple(nodes.items())] += own
        for each in with_subscripts if own[1:] else []:
            if common := await common_text(now, leader, each):
                found |= await _read_numbers(now, own, {each: common.text}, common.premises)
    for (_, pairs), own in batches.items():
        found |= await _read_numbers(now, own, {each: await now.lowered(own[0], node) for each, node in pairs}, {})
    return found


async def _read_numbers(
    now: Snapshot, places: Sequence[Place], texts: dict[Node, str], premises: dict[str, int]
) -> _Plain:
    commands = [evaluate(text) for text in (*premises, *texts.values())]
    expected, found = list(map(str, premises.values())), _Plain()
    for place, results in zip(places, await now.places.at_each(places, commands) if texts else [], strict=False):
        values = [result.fields.get("value", "") for result in results] if isinstance(results, list) else []
        if values[: len(expected)] == expected:
            for each, value in zip(texts, values[len(expected) :], strict=False):
                if re.fullmatch(r"[-+.\w()]+|<optimized out>", value):
                    found[place, each] = now.variables.plain_value(value)
    return found


async def _by_leader(now: Snapshot, places: Sequence[Place]) -> dict[Place, list[Place]]:
    """Lanes that run in step have their variables in the same places, so one is asked about them for all."""
    leaders = await now.in_step([place.lane for place in places if place.lane])
    found = defaultdict(list)
    for place in places:
        found[Place(leaders.get(place.lane, place.lane), place.level) if place.lane else place].append(place)
    await now.stacks.fetch([leader.lane for leader in found if leader.lane])
    return found


def fold(readings: Sequence[Reading]) -> list[str]:
    """Lines for people: equal values and counting runs take one line each, so an odd lane stands out."""
    equal: dict[str, list[Reading]] = defaultdict(list)
    for reading in readings:
        equal[reading.text].append(reading)
    groups, texts = list(equal.values()), list(equal)
    order = {reading.lane: index for index, reading in enumerate(readings)}
    lines = []
    start = 0
    while start < len(groups):
        run = _counting_run(groups[start:])
        members = [group[0] for group in groups[start : start + run]] or groups[start]
        what = texts[start]
        if run:
            what += f" … {members[-1].value}, in steps of {_number(members[1]) - _number(members[0]):g}"
        is_unbroken = order[members[-1].lane] - order[members[0].lane] < len(members)
        lanes = [member.lane for member in members if member.lane]
        lines.append(f"{_who(lanes, is_unbroken or 2 * len(members) > len(readings))}: {what}")
        start += run or 1
    return lines


def _who(lanes: list[Lane], are_told_by_ends: bool) -> str:
    """Lanes that are scattered among others are named."""
    if len(lanes) > 2 and are_told_by_ends:
        return f"{len(lanes)} lanes from {lanes[0].position} to {lanes[-1].position}"
    more = f" and {len(lanes) - _NAMED:,} more, up to {lanes[-1].position}" if len(lanes) > _NAMED else ""
    return ", ".join(lane.position for lane in lanes[:_NAMED]) + more


def _number(reading: Reading) -> float:
    try:
        return float(reading.value or "nan")
    except ValueError:
        return parsing.address(reading.value or "") or float("nan")


def _counting_run(groups: list[list[Reading]]) -> int:
    """How many single lanes, from the first, step by a constant; 0 if fewer than three."""
    singles = (_number(group[0]) for group in itertools.takewhile(lambda group: len(group) == 1, groups))
    steps = (after - before for before, after in itertools.pairwise(singles))
    first = next(steps, float("nan"))
    length = 2 + sum(1 for _ in itertools.takewhile(lambda step: step == first, steps))
    return length if length > 2 else 0
