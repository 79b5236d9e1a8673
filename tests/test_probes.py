"""A probe in the kernel gives the stops and log lines that the debugger's evaluation gives, without its halts."""

import asyncio
import contextlib
import random
import re

import pytest

from gpu_dap.client import SessionEnded
from gpu_dap.model.breakpoints import HitCount
from tests import c_expressions
from tests.support import (
    KERNELS,
    LAUNCHES,
    PROGRAMS,
    global_id,
    line_of,
    run_to_end,
    session,
    stopped_at,
    traps,
    undebugged,
)

# No probe can read a variable of the debugger's, so each item halts.
PLAIN = "$_thread > 0 && "
PRELUDE = """typedef struct { char tag; float weights[2]; struct { short low, high; } span; } Cell;
__kernel void probed(__global const float *in, __global float *out, int width, int height) {
    __local int tile[8];
    int item = get_global_id(0);
    char c = item * 37; unsigned char b = item * 91; short s = 900 - item * 70; int n = item - 5, big = 16777215 + item;
    unsigned int u = 3 - item; long l = -5000000000 * n; unsigned long g = item;
    float f = 16777216.0f / n; double d = n / 4.0;
    Cell cell = {item % 3, {item, -f}, {n, s}}, *own = &cell;
    float4 quad = (float4)(item, 1, d, 0.0f / n);
    tile[item % 8] = item * item;
"""
OTHERS = """in[item] > 6; cell.weights[item % 2] < -1; own->span.high / 7 > 9; (b >> 2 & 5) != 1; own && !n
isnan(quad.w) || isinf(f); get_local_id(0) * get_num_groups(0) > 8; (short)d % 2; ~u << 3 > 40; tile[item % 8] > 50
(unsigned long)s / 3 < 200; l % 7 < -2; -d > 0; (int)f > 1; quad.z * quad[0] > 3; 1 / -d < 0"""
SHOWN = "n; s; u; l; g; f; d; -d; quad.w; in[item] / 3; cell.span.low * l; get_group_id(0); u + n"


def listed(text):
    return re.split(r"; |\n", text)


async def interrupt_until_stopped(client):
    """Starts the program, and halts it again and again by a request. Gives how often."""
    await client.request("configurationDone")
    interrupts = 0
    while not client.seen.events("stopped"):
        await client.request("setExceptionBreakpoints", filters=[])
        await asyncio.sleep(0.002)
        interrupts += 1
        assert client.exit_code is None
    return interrupts


async def logged(configuration, path, points, log):
    async with session() as client:
        await client.launch(**configuration, logFile=log)
        await client.set_breakpoints(path, *points)
        assert await run_to_end(client) == 0
        assert client.seen.output("stdout") == undebugged(configuration)
        return sorted(text for text in client.seen.output().splitlines() if text.startswith("["))


@pytest.mark.asyncio
@pytest.mark.parametrize("seed", range(4))
async def test_probes_agree_with_the_debugger(launches, tmp_path, seed):
    choose, source = random.Random(seed), tmp_path / "probed.cl"
    conditions = listed(OTHERS)[seed::4] + [c_expressions.expression(choose, 2) for _ in range(2)]
    uses = "c + b + s + n + big + u + l + g + (f > d) + item + own->tag + cell.tag + quad.x"
    body = "".join(f"    total += {index};  // AT{index}\n" for index in range(len(conditions)))
    source.write_text(
        f"{PRELUDE}    long total = 0;\n    for (int turn = 0; turn < 2; turn++) {{\n"
        f"{'    barrier(CLK_LOCAL_MEM_FENCE);' * (seed % 2)}\n{body}    }}\n"
        f"    out[item] = (int)(total + (long)({uses})) % 1000 + 1000;\n}}\n"
    )
    configuration = launches(1, 16, 8, "probed", source=source)
    messages = [" ".join(f"{{{text}}}" for text in choose.sample(listed(SHOWN), 2)) for _ in conditions]

    def points(prefix):
        return [
            {
                "line": line_of(source, f"AT{index}"),
                "condition": f"{prefix}({text})",
                "logMessage": f"{text}: {message}",
            }
            for index, (text, message) in enumerate(zip(conditions, messages, strict=True))
        ]

    fast = await logged(configuration, source, points(""), tmp_path / "fast")
    assert fast == await logged(configuration, source, points(PLAIN), tmp_path / "plain")
    # The first item at each line halts, to show where the variables are.
    assert (len(fast) > 40, traps(tmp_path / "fast") <= 3 * len(conditions)) == (True, True)


@pytest.mark.asyncio
@pytest.mark.parametrize(("name", "marker"), [("plain", "STORE"), ("mirror", "LAST")])
async def test_a_condition_among_millions(kernel, tmp_path, name, marker):
    condition, log = "in[cell] == 4194000 && width > 0", tmp_path / "log"
    async with stopped_at(KERNELS, marker, condition, **kernel(name, "2048x2048", "16x16"), logFile=log) as stop:
        assert (await global_id(stop), await stop.client.finish()) == ((1744, 2047, 0), 0)
        assert traps(log) == 2


@pytest.mark.asyncio
async def test_a_sycl_condition(build_sycl, tmp_path):
    source, log = PROGRAMS / "probed.cpp", tmp_path / "log"
    async with session() as client:
        await client.launch(program=build_sycl(source), logFile=log)
        point = {
            "condition": "cells[i] * scale > 2999990 && i % 2 && shared[i[0]] > 0",
            "logMessage": "{doubled} {i + 1}",
        }
        await client.set_breakpoints(source, {"line": line_of(source, "STORE")} | point)
        assert await run_to_end(client) == 0
        assert sorted(tuple(row["values"].values()) for row in client.seen.logged()) == [
            ("1999994", "999998"),
            ("1999998", "1000000"),
        ]
        assert traps(log) == 1


@pytest.mark.asyncio
async def test_no_line_is_lost_when_the_buffer_fills_or_the_run_is_interrupted(launches, tmp_path):
    configuration = launches(2, 30_000, 8, "plain")
    point = {"line": line_of(KERNELS, "LOOP"), "condition": "turn", "logMessage": "{cell}"}
    async with session() as client:
        await client.launch(**configuration, logFile=tmp_path / "log")
        await client.set_breakpoints(KERNELS, point)
        await client.request("configurationDone")
        while client.exit_code is None:
            await client.request("setExceptionBreakpoints", filters=[])
            await asyncio.sleep(0.001)
        rows = client.seen.logged()
        assert sorted((row["lane"]["global"][0], int(row["values"]["cell"])) for row in rows) == sorted(
            [(cell, cell) for cell in range(30_000)] * 2
        )
        assert (client.seen.output("stdout"), traps(tmp_path / "log") < 100) == (undebugged(configuration), True)
        # A launch's lines come before what the host prints after it.
        outputs = [body["category"] for body in client.seen.events("output")]
        assert outputs.index("stdout") == 30_000


@pytest.mark.asyncio
async def test_threads_that_are_halted_inside_a_probe_lose_nothing(launches):
    """Most of this run is spent in the probes, with registers in use."""
    configuration = launches(6, 1 << 20, 64, "plain")
    heavy = " + ".join(["quad.x * 0.5f / (turn + 1)"] * 12)
    async with session() as client:
        await client.launch(**configuration)
        await client.set_breakpoints(
            KERNELS,
            (line_of(KERNELS, "LOOP"), f"{heavy} < 0"),
            {"line": line_of(KERNELS, "STORE"), "hitCondition": f"=={6 << 20}"},
        )
        interrupts = await interrupt_until_stopped(client)
        assert (interrupts > 30, await client.finish()) == (True, 0)
        assert client.seen.output("stdout") == undebugged(configuration)


@pytest.mark.asyncio
@pytest.mark.parametrize(
    ("condition", "cause"),
    [
        ("cell % 999 == 998 && in[cell * 100000000000] > 0", "Cannot access memory"),
        ("9 / (cell % 999 - 998) > 9", "zero"),
    ],
)
async def test_a_condition_that_would_trap_stops_with_the_reason_and_spares_the_program(launches, condition, cause):
    configuration = launches(1, 8192, 8, "plain")
    async with stopped_at(KERNELS, "STORE", condition, **configuration) as stop:
        client, items = stop.client, []
        for _ in range(8):
            assert (stop.reason, cause in stop.description) == ("breakpoint", True)
            items.append((await global_id(stop))[0])
            stop = await stop.resume() if len(items) < 8 else stop
        assert (sorted(items), await client.finish()) == (list(range(998, 8192, 999)), 0)
        assert client.seen.output("stdout") == undebugged(configuration)


@pytest.mark.asyncio
async def test_lines_are_shown_while_a_kernel_runs_on(kernel):
    async with session() as client:
        await client.launch(**kernel("spin", "16", "16"))
        await client.set_breakpoints(KERNELS, {"line": line_of(KERNELS, "SPUN"), "logMessage": "{cell}"})
        await client.request("configurationDone")
        while len(client.seen.logged()) < 5:
            await asyncio.sleep(0.05)
        assert [row["values"]["cell"] for row in client.seen.logged()] == list("01234")


@pytest.mark.asyncio
async def test_what_no_probe_can_evaluate_says_what_would_be_fast(kernel):
    async with stopped_at(KERNELS, "STORE", "cell == 70000 && $_thread", **kernel("plain", "512x512")) as stop:
        assert "`$_thread` can't be evaluated inside the kernel" in stop.client.seen.output()
        assert await stop.value("cell") == "70000"


@pytest.mark.parametrize("text", ["5", "==5", ">5", "<5", "<=5", "%5", "%1", "0"])
def test_the_hits_that_a_hit_count_skips(text):
    count = HitCount.parse(text)
    for hits in range(12):
        accepted = [skipped for skipped in range(20) if count.accepts(hits + 1 + skipped)]
        assert min(count.misses_after(hits), 20) == next(iter(accepted), 20)


@pytest.mark.asyncio
async def test_only_the_users_kernel_is_said_to_lack_debug_information(launches, build_sycl):
    """The runtime copies large buffers with a kernel of its own."""
    said = []
    for configuration in (launches(1, 8192, 8, "plain"), {"program": build_sycl(PROGRAMS / "probed.cpp", "-g0")}):
        async with session() as client:
            await client.launch(**configuration, breakOnLaunch=True)
            with contextlib.suppress(SessionEnded):
                await client.run()
                await client.finish()
            said.append("A kernel without debug information" in client.seen.output())
    assert said == [False, True]


@pytest.mark.asyncio
@pytest.mark.parametrize(
    "point", [{"condition": "@global(5)", "hitCondition": "==2000"}, {"condition": "cell == 5", "hitCondition": "2000"}]
)
async def test_launches_cost_no_halt(launches, tmp_path, point):
    configuration, log = launches(2000, 8, 8, "plain"), tmp_path / "log"
    async with session() as client:
        await client.launch(**configuration, logFile=log)
        await client.set_breakpoints(KERNELS, {"line": line_of(KERNELS, "STORE")} | point)
        await client.set_breakpoints(LAUNCHES, {"line": line_of(LAUNCHES, "ONCE"), "logMessage": "{size}"})
        stop = await client.run()
        assert (await global_id(stop), log.read_text().count("\n< *stopped") < 60) == ((5, 0, 0), True)
        assert (await client.finish(), client.seen.output("stdout")) == (0, undebugged(configuration))


@pytest.mark.asyncio
@pytest.mark.parametrize(("builds", "rounds"), [(30, 1), (8, 100)])
async def test_only_the_builds_that_run_are_patched(build_opencl, tmp_path, builds, rounds):
    source, log = PROGRAMS / "builds.cl", tmp_path / "log"
    async with session() as client:
        arguments = [str(source), str(builds), str(rounds)]
        await client.launch(program=build_opencl(PROGRAMS / "builds.c"), args=arguments, logFile=log)
        point = {
            "condition": f"item == 5 && own_number() == build && (build < 0 || {rounds} == 1)",
            "logMessage": "{build}",
        }
        await client.set_breakpoints(source, {"line": line_of(source, "STORE")} | point)
        assert await run_to_end(client) == 0
        # The first build's group waits for all the others, and no halt would tell of it.
        assert [int(row["values"]["build"]) for row in client.seen.logged()] == [*range(builds * (rounds == 1)), -1]
    runs = log.read_text().split("-exec-continue")
    assert len(runs) < 20 * builds + 30
    assert max(len(re.findall(r"-data-write-memory-bytes \w+ e9\w{8}\n", run)) for run in runs) <= 9


@pytest.mark.asyncio
async def test_a_condition_that_differs_only_in_a_cast_gets_its_own_probe(launches):
    configuration = launches(1, 1024, 1024, "plain")
    async with stopped_at(KERNELS, "STORE", "(unsigned short)cell == 9", **configuration) as stop:
        await stop.client.set_breakpoints(KERNELS, (line_of(KERNELS, "STORE"), "(unsigned char)cell == 9"))
        assert await global_id(await stop.resume()) == (265, 0, 0)
