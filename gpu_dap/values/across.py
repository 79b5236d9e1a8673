"""One expression, evaluated in many lanes."""

from __future__ import annotations

import itertools
import re
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass

from gpu_dap.mi.commands import evaluate
from gpu_dap.model import builtins, expressions, names
from gpu_dap.model.errors import UserError
from gpu_dap.model.lanes import Frame, Lane, Place
from gpu_dap.targets import parsing
from gpu_dap.targets.base import Target
from gpu_dap.values.evaluation import evaluate_expression
from gpu_dap.values.reader import Reader


@dataclass(frozen=True)
class Reading:
    lane: Lane
    value: str | None = None
    error: str | None = None


async def read_across(target: Target, lanes: Sequence[Lane], frame: Frame, text: str) -> list[Reading]:
    """Each lane is asked in its own innermost frame of `frame`'s function."""
    if expressions.writes(text):
        raise UserError("An expression that changes the program can't be evaluated across lanes.")
    await target.fetch_stacks(lanes)
    stacks = {lane: await target.frames(lane) for lane in lanes}
    levels = {lane: next((own.level for own in stacks[lane] if _same(own, frame)), None) for lane in lanes}
    places = [Place(lane, level) for lane, level in levels.items() if level is not None]
    readings = {lane: Reading(lane, error=f"not in {names.function_name(frame.function)}") for lane in lanes}
    for reading in await read_at(target, places, text):
        readings[reading.lane] = reading
    return list(readings.values())


def _same(own: Frame, asked: Frame) -> bool:
    return (own.function, own.file) == (asked.function, asked.file)


async def read_at(target: Target, places: Sequence[Place], text: str) -> list[Reading]:
    plain = await read_plain(target, places, [text])
    readings = []
    for place in places:
        assert place.lane
        try:
            value = plain.get((place, text)) or (await evaluate_expression(Reader(target, place), text, False)).text
        except UserError as error:
            readings.append(Reading(place.lane, error=str(error)))
        else:
            missing = re.fullmatch(r"<(.*)>", value)
            readings.append(Reading(place.lane, error=missing[1]) if missing else Reading(place.lane, value))
    return readings


async def read_plain(target: Target, places: Sequence[Place], texts: Sequence[str]) -> dict[tuple[Place, str], str]:
    """In one batch, the values that need no more than the debugger says: numbers. The rest are left out."""
    if not target.evaluates_lanes_alike:
        return {}
    # To the debugger, `pointer,3` is 3.
    texts = [text for text in texts if not expressions.writes(text) and len(expressions.split(text, ",")) == 1]
    if not texts:
        return {}
    answers = await target.at_each(places, [evaluate(builtins.expand_maths(text)) for text in texts])
    values = {
        (place, text): result.fields.get("value", "")
        for place, results in zip(places, answers, strict=True)
        if isinstance(results, list)
        for text, result in zip(texts, results, strict=True)
    }
    return {key: value for key, value in values.items() if re.fullmatch(r"[-+.\w()]+|<optimized out>", value)}


def fold(readings: Sequence[Reading]) -> list[str]:
    """Lines for people: equal values and counting runs take one line each, so an odd lane stands out."""
    equal: dict[str, list[Reading]] = defaultdict(list)
    for reading in readings:
        equal[f"<{reading.error}>" if reading.error else str(reading.value)].append(reading)
    groups, texts = list(equal.values()), list(equal)
    lines = []
    start = 0
    while start < len(groups):
        run = _counting_run(groups[start:])
        members = [group[0] for group in groups[start : start + run]] or groups[start]
        what = texts[start]
        if run:
            what += f" … {members[-1].value}, in steps of {_number(members[1]) - _number(members[0]):g}"
        lines.append(f"{_who([member.lane for member in members])}: {what}")
        start += run or 1
    return lines


def _who(lanes: list[Lane]) -> str:
    if len(lanes) < 3:
        return ", ".join(lane.position for lane in lanes)
    return f"{len(lanes)} lanes from {lanes[0].position} to {lanes[-1].position}"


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
