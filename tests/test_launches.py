"""On the CPU, the program numbers its own launches, and a probe follows each one's grid without a halt."""

import asyncio
import csv
import itertools
import math
import random
import shutil
import subprocess

import pytest

from tests.support import (
    DEBUG_BUILD,
    KERNELS,
    LAUNCHES,
    PROGRAMS,
    line_of,
    run_to_end,
    session,
    stopped_at,
    traps,
    undebugged,
)
from tests.test_probes import PLAIN

pytestmark = pytest.mark.asyncio
SEQUENCE = PROGRAMS / "sequence.c"
STORE = line_of(KERNELS, "STORE")
VECTORS = ["local_id", "group_id", "global_size", "local_size", "enqueued_local_size", "num_groups", "global_offset"]
CALLS = [f"get_{name}({axis})" for name in VECTORS for axis in range(3)]
CALLS += ["get_work_dim()", "get_global_linear_id()", "get_local_linear_id()"]


@pytest.fixture(scope="module")
def sequence(build_opencl):
    program = build_opencl(SEQUENCE)
    return lambda *launches: {"program": program, "args": [str(KERNELS), *" ".join(launches).split()]}


def halts(log):
    return log.read_text().count("\n< *stopped")


async def place(stop):
    lane = await stop.lane()
    return lane["kernel"], lane["launch"], lane["global"][0]


async def rows(configuration, point, log):
    async with session() as client:
        await client.launch(**configuration, logFile=log)
        await client.set_breakpoints(KERNELS, point)
        assert (await run_to_end(client), client.seen.output("stdout")) == (0, undebugged(configuration))
        return sorted(
            client.seen.logged(), key=lambda row: [row["lane"][key] for key in ("kernel", "launch", "global")]
        )


@pytest.mark.parametrize("seed", range(3))
async def test_probes_agree_with_the_debugger_over_launches_and_grids(sequence, tmp_path, seed):
    choose, launches, sizes = random.Random(seed), [], {"plain": [], "mirror": []}
    for name in choose.sample([*sizes] * 4, 8):
        group = [choose.randint(1, 3) for _ in range(choose.randint(1, 3))]
        # The last group on an axis may be smaller.
        size = [step + choose.randint(0, 3 // len(group)) for step in group]
        offset = [choose.randint(0, 2) for _ in group]
        launches += [name, *("x".join(map(str, vector)) for vector in (size, group, offset))]
        sizes[name].append(math.prod(size))
    first, axis = choose.randint(0, 2), choose.choice(["group", "local"])
    # Both kernels call the function that has this line.
    point = {"line": line_of(KERNELS, "TWICE"), "logMessage": " ".join(f"{{{text}}}" for text in CALLS[seed::3])}

    everything = await rows(sequence(*launches), point | {"condition": f"{PLAIN}1"}, tmp_path / "plain")
    counted = [(row["lane"]["kernel"], row["lane"]["launch"]) for row in everything]
    assert counted == [(name, n) for name in sorted(sizes) for n, size in enumerate(sizes[name]) for _ in range(size)]

    condition = f"@launch({first}..{first + 1}) @{axis}(0..1,*,0) && get_global_linear_id() % 3 != 1"
    linear = {id(row): n for _, same in itertools.groupby(everything, launch_of) for n, row in by_linear_id(same)}
    expected = [
        row
        for row in everything
        if first <= row["lane"]["launch"] <= first + 1
        and (row["lane"][axis][0] <= 1, row["lane"][axis][2], linear[id(row)] % 3 != 1) == (True, 0, True)
    ]
    assert await rows(sequence(*launches), point | {"condition": condition}, tmp_path / "fast") == expected
    assert (len(expected) > 5, traps(tmp_path / "fast") < 5) == (True, True)


def launch_of(row):
    return row["lane"]["kernel"], row["lane"]["launch"]


def by_linear_id(same_launch):
    return enumerate(sorted(same_launch, key=lambda row: row["lane"]["global"][::-1]))


async def test_a_launch_is_reached_with_no_halt_for_those_before_it(launches, tmp_path):
    configuration, log = launches(2000, 16, 8, "mirror", "plain"), tmp_path / "log"
    async with session() as client:
        await client.launch(**configuration, logFile=log)
        await client.set_breakpoints(
            KERNELS,
            (STORE, "@launch(1999) @block(1) @thread(2)"),
            {"line": line_of(KERNELS, "LAST"), "condition": "@launch(7) @linear(3)", "logMessage": "{cell}"},
        )
        stop = await client.run()
        assert (await place(stop), halts(log) < 60) == (("plain", 1999, 10), True)
        assert [launch_of(row) for row in client.seen.logged()] == [("mirror", 7)]
        assert "item (10,0,0)" in await stop.console("/focus @launch(1999) @global(10)")
        assert (await client.finish(), client.seen.output("stdout")) == (0, undebugged(configuration))


@pytest.mark.parametrize("env", [{}, {"REBUILD": "1"}])
async def test_launches_before_a_breakpoint_was_set_count_too(launches, env):
    async with stopped_at(LAUNCHES, "PRINT", "round == 2", **launches(8, 8, 8, "plain"), env=env) as stop:
        await stop.client.set_breakpoints(LAUNCHES)
        await stop.client.set_breakpoints(KERNELS, (line_of(KERNELS, "FIRST"), "@launch(4..5) @global(1)"))
        stop = await stop.resume()
        assert await place(stop) == ("plain", 4, 1)
        # During a step it is the debugger that checks a filter.
        await stop.client.set_breakpoints(KERNELS, (line_of(KERNELS, "TWICE"), "@launch(4) @thread(1)"))
        await stop.client.request("stepOut", threadId=stop.thread_id)
        stop = await stop.client.stopped()
        assert (stop.reason, stop.function, await place(stop)) == ("breakpoint", "twice", ("plain", 4, 1))
        await stop.client.set_breakpoints(KERNELS, (STORE, "@launch(7) @global(6)"))
        assert await place(await stop.resume()) == ("plain", 7, 6)


async def test_sycl_kernels_are_counted_apart(build_sycl, tmp_path):
    source, log = PROGRAMS / "rounds.cpp", tmp_path / "log"
    async with stopped_at(source, "STORE", "@launch(298) @linear(7)", program=build_sycl(source), logFile=log) as stop:
        lane = await stop.lane()
        assert (lane["launch"], lane["global"], await stop.value("round")) == (298, [1, 1, 0], "298")
        assert (halts(log) < 80, await stop.client.finish()) == (True, 0)


async def test_rows_of_two_launches_that_run_at_once_each_name_their_own(sequence):
    together = sequence("meet 12 4 0", "meet 20 5 0") | {"env": {"TOGETHER": "1"}}
    async with stopped_at(KERNELS, "MET", **together) as stop:
        client = stop.client
        await client.set_breakpoints(KERNELS, {"line": line_of(KERNELS, "TOGETHER"), "logMessage": "{width}"})
        assert await client.finish() == 0
    found = {(int(row["values"]["width"]), row["lane"]["launch"]) for row in client.seen.logged()}
    assert found in ({(12, 0), (20, 1)}, {(12, 1), (20, 0)})
    steps = {"12": 4, "20": 5}
    assert all(
        row["lane"]["group"][0] == row["lane"]["global"][0] // steps[row["values"]["width"]]
        for row in client.seen.logged()
    )


async def test_a_filter_is_outside_until_a_grid_comes_that_it_fits(sequence, tmp_path):
    configuration = sequence(*["plain 8 4 0"] * 100, "plain 64 4 0")
    async with session() as client:
        await client.launch(**configuration, logFile=tmp_path / "log")
        await client.set_breakpoints(KERNELS, (STORE, "@block(9) && cell < 0"))
        assert await run_to_end(client) == 0
        verified = [event["breakpoint"]["verified"] for event in client.seen.events("breakpoint")]
        assert (verified[-2:], halts(tmp_path / "log") < 60) == ([False, True], True)


@pytest.mark.parametrize("ending", ["", "-- /bin/true"])
async def test_saved_rows_cost_no_halt_for_each_launch_and_outlast_an_abrupt_end(sequence, tmp_path, ending):
    path, log = tmp_path / "rows.csv", tmp_path / "log"
    async with session() as client:
        await client.launch(**sequence(*[f"plain {2 + n % 3} 1 0" for n in range(300)], ending), logFile=log)
        await client.request("gpu/saveTrace", path=str(path), expressions=["width"])
        await client.set_breakpoints(KERNELS, {"line": STORE, "condition": "@block(1)", "logMessage": "{width}"})
        assert (await run_to_end(client), halts(log) < 100) == (0, True)
    saved = [(row["launch"], row["x"], row["width"]) for row in csv.DictReader(path.read_text().splitlines())]
    assert saved == [(str(n), "1", str(2 + n % 3)) for n in range(300)]


async def test_a_program_that_becomes_another_counts_afresh(sequence):
    second = sequence("plain 4 4 0", "plain 8 4 0")
    configuration = sequence("plain 4 4 0", "-- ", str(second["program"]), *second["args"])
    async with stopped_at(KERNELS, "STORE", "@global(6)", **configuration) as stop:
        assert (await place(stop), await stop.client.finish()) == (("plain", 1, 6), 0)


async def test_a_launch_that_could_not_be_counted_leaves_no_wrong_number(sequence):
    async with stopped_at(SEQUENCE, "READY", **sequence("plain 4 4 0")) as stop:
        await stop.value("launch(argv + 2)")
        await stop.client.set_breakpoints(KERNELS, (STORE, "@thread(2)"))
        assert await place(await stop.resume()) == ("plain", None, 2)
        assert "its launch can't be counted" in stop.client.seen.output()


async def test_after_an_attach_launches_have_no_numbers_but_filters_are_fast(launches, tmp_path):
    configuration, log = launches(1 << 30, 1 << 20, 64, "plain"), tmp_path / "log"
    command = [shutil.which("stdbuf"), "-oL", configuration["program"], *configuration["args"]]
    with subprocess.Popen(command, stdout=subprocess.PIPE, env=DEBUG_BUILD) as process:
        try:
            first = await asyncio.to_thread(process.stdout.readline)
            for _ in range(2):
                async with session() as client:
                    await client.launch(processId=process.pid, logFile=log)
                    refused, _ = await client.set_breakpoints(
                        KERNELS, (line_of(KERNELS, "CALL"), "@launch(3)"), (STORE, "@block(16000) @thread(5)")
                    )
                    assert (refused["reason"], "before the attach" in refused["message"]) == ("failed", True)
                    await client.run()
                    await client.request("continue")
                    assert await place(await client.stopped()) == ("plain", None, 16000 * 64 + 5)
                    assert traps(log) < 20
            later = [await asyncio.to_thread(process.stdout.readline) for _ in range(5)]
            assert {line.split()[1] for line in later} == {first.split()[1]}
        finally:
            process.kill()
