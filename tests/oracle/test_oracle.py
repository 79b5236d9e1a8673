"""Every value that is shown, in the running lane and in waiting ones, is the one that the kernel itself printed.

`make oracle` takes many more seeds than `make test` does.
"""

import contextlib
import math
import os
import random
import re
from collections import defaultdict
from typing import NamedTuple

import pytest

from gpu_dap.client import RequestFailed, SessionEnded
from tests.oracle import kernels
from tests.support import session

pytestmark = pytest.mark.asyncio
FIRST, SEEDS = int(os.environ.get("ORACLE_FIRST", 0)), int(os.environ.get("ORACLE_SEEDS", 8))
STOPS, LANES_AT_A_STOP = 5, 5
# Sizes and groups. Some leave the last sub-group of a row short.
GRIDS = [((40, 1), (20, 1)), ((64, 1), (32, 1)), ((18, 4), (18, 2))]
OWN = {"clock", "ticks", "lane", "depth", "item", "in", "out", "width", "height"}


class Record(NamedTuple):
    tick: int
    depth: int
    line: int
    variables: dict[str, list[float]]
    results: list[float]


class Look(NamedTuple):
    """What was shown of one frame."""

    lane: int
    tick: int
    depth: int
    line: int
    variables: dict[str, str]
    results: list[str]


def numbers(text):
    plain = re.sub(r" '(?:\\\\|\\'|[^'])*'|\w+ = ", "", text).replace("true", "1").replace("false", "0")
    runs = re.findall(r"(-?[\d.]+(?:e[-+]\d+)?)(?: <repeats (\d+) times>)?", plain)
    return [float(number) for number, times in runs for _ in range(int(times or 1))]


def are_equal(text, expected):
    found = [] if text.startswith("<") else numbers(text)
    return len(found) == len(expected) and all(
        math.isclose(*pair, rel_tol=1e-6) for pair in zip(found, expected, strict=True)
    )


def records_in(output):
    found = defaultdict(list)
    for lane, *head, variables, results in re.findall(r"^R (\d+) (\d+) (\d+) (\d+) (.*)\| (.*)$", output, re.MULTILINE):
        values = {name: numbers(text) for name, text in re.findall(r"(\w+)=(\S+)", variables)}
        found[int(lane)].append(Record(*map(int, head), values, numbers(results)))
    return {lane: sorted(each, key=lambda record: record.tick) for lane, each in found.items()}


async def value_or_reason(stop, expression, frame):
    try:
        return (await stop.evaluate(expression, frame, context="hover"))["result"]
    except RequestFailed as refusal:
        return f"<{refusal}>"


async def look_at(stop, points, linear):
    lane, outermost = linear((await stop.lane())["global"]), len(stop.frames) - 1
    tick = await value_or_reason(stop, "ticks", outermost)
    looks = []
    for index, frame in enumerate(stop.frames):
        # A lane that has given its result waits at the closing brace.
        is_closing = frame["line"] not in points and getattr(points.get(frame["line"] - 1), "kind", "") == "return"
        line, variables = frame["line"] - is_closing, await stop.locals(index)
        results = [await value_or_reason(stop, text, index) for text in getattr(points.get(line), "expressions", [])]
        looks.append(Look(lane, int(tick) if tick.isdecimal() else 0, outermost - index, line, variables, results))
    return looks


def check(look, records, points, keeps_all):
    past = [each for each in records[look.lane] if each.tick <= look.tick and each.depth == look.depth]
    shown = {name: text for name, text in look.variables.items() if name not in OWN}
    if not look.tick:
        assert all(text.startswith("<") for text in shown.values()), look
        return
    record, point = past[-1], points[past[-1].line]
    assert look.line == record.line, (look, record)
    assert look.variables["lane"] == str(look.lane) or not keeps_all, look
    assert shown.keys() >= point.variables.keys() or not keeps_all, (look, point)
    for name, text in shown.items():
        # One that the kernel no longer prints has the value that it printed last.
        own = (each for each in past[::-1] if points[each.line].variables.get(name, -1) == point.variables.get(name))
        expected = next((each.variables[name] for each in own if name in each.variables), None)
        if text.startswith("<"):
            assert not keeps_all or expected is None or name in point.hidden, (name, look, record)
        else:
            assert expected and are_equal(text, expected), (name, look, record)
    for text, expression, expected in zip(look.results, point.expressions, record.results, strict=True):
        may_lack = not keeps_all or point.hidden & set(re.findall(r"\w+", expression))
        assert are_equal(text, [expected]) or (may_lack and text.startswith("<")), (expression, look, record)


async def examine(seed, source, points, configuration, total, linear, is_cpu=True):
    choose, looks = random.Random(seed), []
    plain = [line for line, point in points.items() if point.kind == "line"]
    logged, *stops = choose.sample(plain, len(plain))
    condition, value = points[logged].expressions
    logpoint = {"line": logged, "condition": condition, "logMessage": f"{{{value}}}"}
    logpoints = [logpoint] * (not points[logged].hidden)

    def breakpoints():
        return [
            (line, f"@linear({choose.randrange(total)})")
            for line in stops + [line for line in points if line not in plain]
        ]

    def has_given_up(stop):
        """On CUDA, a variable of the logpoint's condition may be gone, and a stop then says so."""
        if found := "can't be evaluated" in stop.description:
            assert (is_cpu, stop.line) == (False, logged)
            assert re.search("unavailable|optimized out", stop.description)
            logpoints.clear()
        return found

    async with session() as client:
        await client.launch(**configuration)
        await client.set_breakpoints(source, *logpoints, *breakpoints())
        with contextlib.suppress(SessionEnded):
            stop = await client.run()
            for _ in range(STOPS):
                has_given_up(stop)
                threads = [number for name, number in (await client.threads()).items() if not name.startswith("host")]
                for number in [stop.thread_id, *choose.sample(threads, min(len(threads), LANES_AT_A_STOP))]:
                    lane = await client.thread(number)
                    is_at_point = number == stop.thread_id or (await lane.lane())["state"] == "at barrier"
                    looks += await look_at(lane, points, linear) if is_at_point else []
                await client.set_breakpoints(source, *logpoints, *breakpoints())
                stop = await stop.resume()
            has_given_up(stop)
            await client.set_breakpoints(source, *logpoints)
            stop = await stop.resume()
            assert has_given_up(stop)
            await client.set_breakpoints(source)
            await stop.resume()
        assert client.exit_code == 0
        records, rows = records_in(client.seen.output("stdout")), client.seen.logged()
    assert looks and len(records) == total
    for look in looks:
        check(look, records, points, keeps_all=is_cpu)
    for lane, own in records.items() if not points[logged].hidden else ():
        expected = [each.results[1] for each in own if each.line == logged and each.results[0]]
        found = [row["values"][value] for row in rows if linear(row["lane"]["global"]) == lane]
        assert len(found) == len(expected) if logpoints else len(found) <= len(expected), (logpoint, lane, found)
        for text, number in zip(found, expected, strict=False):
            assert are_equal(text, [number]) or (not is_cpu and text.startswith("<")), (logpoint, lane, found, expected)


@pytest.mark.parametrize("seed", range(FIRST, FIRST + SEEDS))
async def test_opencl(seed, kernel, tmp_path):
    (size, group), (text, points), source = GRIDS[seed % 3], kernels.opencl(seed), tmp_path / "oracle.cl"
    source.write_text(text)
    grid = ("x".join(map(str, each)) for each in (size, group))
    configuration = kernel("oracle", *grid, source=source) | {"env": {"BUILD_OPTIONS": "-cl-std=CL2.0"}}
    await examine(seed, source, points, configuration, math.prod(size), lambda item: item[0] + size[0] * item[1])


@pytest.mark.parametrize("seed", range(FIRST, FIRST + SEEDS // 2))
async def test_sycl(seed, build_sycl, tmp_path):
    (size, group), source = GRIDS[seed % 3], tmp_path / f"oracle{seed}.cpp"
    text, points = kernels.sycl(seed, size, group)
    source.write_text(text)
    program = build_sycl(source)
    await examine(seed, source, points, {"program": program}, math.prod(size), lambda item: item[1] + size[0] * item[0])


@pytest.mark.gpu
@pytest.mark.parametrize("seed", range(FIRST, FIRST + SEEDS // 2))
async def test_cuda(seed, build_cuda, tmp_path):
    (text, points), source = kernels.cuda(seed, 128, 64), tmp_path / f"oracle{seed}.cu"
    source.write_text(text)
    await examine(seed, source, points, {"program": build_cuda(source)}, 128, lambda item: item[0], is_cpu=False)


async def test_a_variable_whose_address_is_saved_across_a_call_before_its_declaration(kernel, tmp_path):
    (size, group), (text, _), source = GRIDS[181 % 3], kernels.opencl(181), tmp_path / "oracle.cl"
    source.write_text(text)
    line = next(
        n
        for n, each in enumerate(text.splitlines(), 1)
        if "int g = helper181_1(clock, lane, depth + 1, ((int)a * 3" in each
    )
    grid = ("x".join(map(str, each)) for each in (size, group))
    async with session() as client:
        await client.launch(**kernel("oracle", *grid, source=source), env={"BUILD_OPTIONS": "-cl-std=CL2.0"})
        await client.set_breakpoints(source, line)
        assert "not set yet" in (await (await client.run()).locals())["d"]
