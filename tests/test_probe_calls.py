"""A probe calls maths functions and the kernel's own, with the results and effects of the debugger's calls."""

import re

import pytest

from gpu_dap.expressions.maths import OF_LIBM
from tests.support import PROGRAMS, global_id, line_of, run_to_end, session, stopped_at, traps, undebugged
from tests.test_probes import PLAIN, interrupt_until_stopped, listed, logged

pytestmark = pytest.mark.asyncio

CALLED, SYCL_CALLED = PROGRAMS / "called.cl", PROGRAMS / "called.cpp"
MATHS = """__constant float given[16] = {0, -0.0f, 1, -1, 0.1f, 2.5f, 3.14159274f, -7.5f, 88, 89, -104, 1e-40f, 1e30f,
    INFINITY, -INFINITY, 0.0f / 0.0f};
__kernel void maths(__global const float *in, __global float *out, int width, int height) {
    int item = get_global_id(0), n = (item - 3) * 0x1230040; long l = n * 0x10001L; short s = n >> 6;
    float x = given[item], y = given[(5 * item + 2) % 16]; double d = x / 3.0, e = y;
    float3 v = (float3)(x, item, 0.3f), w = (float3)(y, 2, item);
    out[item] = item;  // STORE
    out[item] += x < d + e + l + s + v.x + w.x;
}
"""
ARGUMENTS = dict.fromkeys(["pow", "hypot", "fmod", "atan2", "copysign"], "{0}, {1}") | {"fma": "{0}, {1}, {0}"}
FLOATING = [f"{name}({ARGUMENTS.get(name, '{0}')})" for name in [*sorted(OF_LIBM), "rsqrt"]]
BITS = [f"{name}({number})" for name in ("popcount", "clz", "ctz") for number in "nls"]
OTHERS = """rotate(n, item * 5); rotate(l, -l); rotate(s, s); __ffs(n); __brev(n); __clzll(n); pow(item, 2)
native_exp(d)
1 + exp(log(x) * 2) / cos(x); dot(v, w); length(v); distance(v, w); length(v.zy - w.yz); length(x - 1)"""
OWN = """gelu(x) == y && item % 3; fabs(gelu(x + 1) - y) > 0.05f; is_odd(item * 1.5) || gelu(gelu(item)) > 12
narrowed(item * 50, item & 2, x, -item) < 0; get_parity(0); collatz(item) > 8; named(item) > 5; wide(x) > 0
window(in + item / 2, &cell) > 0; max(named(item), min(collatz(item), 7)) == 7; window(&in[1], &cell) < x + 0.5f
pow(gelu(x), 2) > sqrt(fabs(gelu(x - 1))) / 9"""


def each_at(source, conditions, prefix):
    return [
        {"line": line_of(source, f"AT{index}"), "condition": f"{prefix}({text})", "logMessage": f"{text}: {{item}}"}
        for index, text in enumerate(conditions)
    ]


@pytest.mark.parametrize(
    "texts",
    [[each.format("x", "y") for each in FLOATING], [each.format("d", "e") for each in FLOATING], BITS + listed(OTHERS)],
    ids=["float", "double", "others"],
)
async def test_maths_functions_give_the_adapters_digits(launches, tmp_path, texts):
    source = tmp_path / "maths.cl"
    source.write_text(MATHS)
    rows = {}
    for prefix, log in (("", tmp_path / "fast"), (PLAIN, tmp_path / "plain")):
        point = {"line": line_of(source, "STORE"), "condition": f"{prefix}!(log(x) > 99)"}
        point["logMessage"] = " ".join(f"{text}={{{text}}}" for text in texts)
        lines = await logged(launches(1, 16, 8, "maths", source=source), source, [point], log)
        rows[prefix] = [re.sub(r"-?nan\(0x\w+\)", "nan", line).split() for line in lines]
    assert (len(rows[""]), traps(tmp_path / "fast")) == (15, 1)
    assert rows[""] == rows[PLAIN]


async def test_a_call_converts_its_arguments_as_the_kernel_would(kernel):
    async with stopped_at(CALLED, "STORE", "item == 30", **kernel("called", "64", "8", source=CALLED)) as stop:
        texts = "gelu(x)", "narrowed(257, 2, 0, 0)", "window(in, &cell) - x > 0.59f", "abs(bump(&count, 3))", "count"
        assert [await stop.console(text) for text in texts] == [await stop.value("y"), "300", "1", "1", "1"]


@pytest.mark.parametrize("has_barrier", [False, True])
async def test_own_functions_agree_with_the_debuggers_calls(launches, tmp_path, has_barrier):
    source, conditions = tmp_path / "called.cl", listed(OWN)
    lines = "".join(f"    out[item] = {index};  // AT{index}\n" for index in range(len(conditions)))
    text = CALLED.read_text().replace("    float16 all = (float16)(x);\n", f"{lines}    float16 all = (float16)(x);\n")
    source.write_text(text if has_barrier else text.replace("barrier(CLK_LOCAL_MEM_FENCE)", ""))
    configuration = launches(1, 16, 8, "called", source=source)
    fast = await logged(configuration, source, each_at(source, conditions, ""), tmp_path / "fast")
    assert fast == await logged(configuration, source, each_at(source, conditions, PLAIN), tmp_path / "plain")
    assert [text for text in conditions if sum(f"] {text}: " in line for line in fast) in (0, 16)] == []
    assert traps(tmp_path / "fast") <= 2 * len(conditions)


@pytest.mark.parametrize(
    ("condition", "items", "is_fast"),
    [
        ("tools::soft(x) == y && digits(item) == 1 && length(v) > 2.3f", [5, 6, 7, 8, 9], True),
        ("tools::cubed<int>(x) == 8 && chosen(item & 4) == 1", range(20, 24), True),
        ("chosen(item + 2) == 2 || item == 1", [1], True),
        ("second(given + item) == 41", [40], True),
        ("kind(x) == 2 && kind(item) == 1 && item > 61", [62, 63], False),
    ],
)
async def test_sycl_functions(build_sycl, tmp_path, condition, items, is_fast):
    async with session() as client:
        await client.launch(program=build_sycl(SYCL_CALLED), logFile=tmp_path / "log")
        point = {"line": line_of(SYCL_CALLED, "STORE"), "condition": condition, "logMessage": "{item}"}
        await client.set_breakpoints(SYCL_CALLED, point)
        assert await run_to_end(client) == 0
        assert sorted(int(row["values"]["item"]) for row in client.seen.logged()) == list(items)
        assert (traps(tmp_path / "log") < 4) == is_fast


@pytest.mark.parametrize("condition", ["abs(bump(&count, item)) == 1", "split(item + 0.5f, &whole) && item % 4 == 3"])
async def test_a_function_that_writes_does_so_once_for_each_item(launches, tmp_path, condition):
    printed = []
    for prefix in ("", PLAIN):
        async with session() as client:
            await client.launch(**launches(1, 16, 8, "called", source=CALLED))
            point = {"line": line_of(CALLED, "STORE"), "condition": prefix + condition, "logMessage": "{item}"}
            await client.set_breakpoints(CALLED, point)
            assert await run_to_end(client) == 0
            assert sorted(int(row["values"]["item"]) for row in client.seen.logged()) == [3, 7, 11, 15]
            printed.append(client.seen.output("stdout"))
    assert printed[0] == printed[1] != undebugged(launches(1, 16, 8, "called", source=CALLED))


async def test_a_function_that_writes_is_said_to_be_slow(kernel):
    condition = "bump(&count, item) && item == 7"
    async with stopped_at(CALLED, "STORE", condition, **kernel("called", "65536", "64", source=CALLED)) as stop:
        assert ("a function that writes memory" in stop.client.seen.output(), await stop.value("count")) == (True, "1")


@pytest.mark.parametrize(("count", "is_said"), [(2, False), (6, True)])
async def test_many_halts_on_small_grids_are_said_to_be_slow(launches, count, is_said):
    async with session() as client:
        await client.launch(**launches(count, 64, 8, "called", source=CALLED))
        await client.set_breakpoints(CALLED, {"line": line_of(CALLED, "STORE"), "logMessage": "{$_thread}"})
        assert await run_to_end(client) == 0
        assert ("`$_thread` can't be evaluated inside the kernel" in client.seen.output()) == is_said


async def test_a_call_meets_no_breakpoint_and_a_log_message_makes_none(launches):
    async with session() as client:
        await client.launch(**launches(1, 16, 8, "called", source=CALLED))
        point = {"line": line_of(CALLED, "STORE"), "condition": "collatz(item) == 8", "logMessage": "{named(item)}"}
        await client.set_breakpoints(CALLED, line_of(CALLED, "STEPS"), point)
        assert (await run_to_end(client), client.seen.events("stopped")) == (0, [])
        assert [row["values"]["named(item)"][0] for row in client.seen.logged()] == ["<"]


@pytest.mark.parametrize(
    ("condition", "cause"),
    [
        ("window(in + (item == 5) * 100000000000, &cell) > 99", "SIGSEGV|Segmentation"),
        ("stuck(item)", "gave no result"),
    ],
)
async def test_a_function_that_fails_stops_with_the_reason_and_spares_the_program(launches, condition, cause):
    configuration = launches(1, 4096, 8, "called", source=CALLED)
    async with stopped_at(CALLED, "STORE", condition, **configuration, debuggerTimeout=10) as stop:
        assert (await global_id(stop), bool(re.search(cause, stop.description))) == ((5, 0, 0), True)
        assert (await stop.client.finish(), stop.client.seen.output("stdout")) == (0, undebugged(configuration))


async def test_threads_that_are_halted_in_a_call_lose_nothing(launches):
    """Most of this run is spent in calls, which use the registers that the statement has values in."""
    configuration, last = launches(1, 1 << 20, 64, "called", source=CALLED), (1 << 20) - 1
    condition = f"wide(x) + pow(x, y) + tanh(x) + collatz(item % 99) == -9 || item == {last}"
    async with session() as client:
        await client.launch(**configuration)
        await client.set_breakpoints(CALLED, (line_of(CALLED, "MIDDLE"), condition))
        interrupts = await interrupt_until_stopped(client)
        assert (await global_id(await client.stopped()), interrupts > 30) == ((last, 0, 0), True)
        assert (await client.finish(), client.seen.output("stdout")) == (0, undebugged(configuration))
