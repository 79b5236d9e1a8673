"""A probe in a CUDA kernel gives the stops and log lines that cuda-gdb's evaluation gives, without its halts."""

import itertools
import random
import re
import subprocess

import numpy as np
import pytest

from tests import c_expressions
from tests.support import PROGRAMS, global_id, line_of, run_to_end, session, stopped_at, values, watch

pytestmark = pytest.mark.asyncio
PROBED = PROGRAMS / "probed.cu"
LINKED, LINKED_PART = PROGRAMS / "linked.cu", PROGRAMS / "linked_part.cu"
DEBUG = ("-g", "-G", "--extended-lambda")
MILLIONS = (65536, 256)
# No probe can read a variable of the debugger's, so each lane halts.
PLAIN = "$_thread > 0 && "
OTHERS = """in[item] > 6; cell.weights[item % 2] < -1; own->span.high / 7 > 9; (b >> 2 & 5) != 1; own && !n
isnan(quad.w) || isinf(f); threadIdx.x * gridDim.x > 8; (short)d % 2; ~u << 3 > 40; tile[threadIdx.x] > 50
(unsigned long)s / 3 < 200; l % 7 < -2; -d > 0; (int)d > 1; 1 / -d < 0; pairs[1][turn] > 3; colour == GREEN
settings.table[item % 4] > settings.scale + 1; item % bias; steps[item % 4] > 10; own->weights[0] == turn; f * 3 > 1e7f
n / 2 < -1"""
SHOWN = "n; s; u; l; g; f; d; -d; quad.w; in[item] / 3; cell.span.low * l; blockIdx.x; u + n; turn; total"
FILTERS = ["", "", "@thread(2..6) && ", "@block(1) && ", "@launch(1) && ", "@linear(3..12) && ", "@global(4..9) && "]


def listed(text):
    return re.split(r"; |\n", text)


def probed(cuda, *arguments, flags=DEBUG):
    return cuda(PROBED, *arguments, flags=flags)


def point(marker, condition="", **more):
    return {"line": line_of(PROBED, marker), "condition": condition} | more


def halts(log):
    """Of the GPU."""
    return len(re.findall(r"^< \*stopped,.*CudaFocus", log.read_text(), re.MULTILINE))


async def logged(configuration, *points, log=None):
    """Also checks that the program's output is as without us."""
    async with session() as client:
        await client.launch(**configuration, logFile=log)
        await client.set_breakpoints(PROBED, *points)
        assert await run_to_end(client) == 0
        if "debuggerPath" not in configuration:
            alone = subprocess.check_output([configuration["program"], *configuration["args"]], text=True)
            assert client.seen.output("stdout") == alone
        rows = client.seen.logged()
        return sorted((row["lane"]["launch"], row["lane"]["global"][0], *row["values"].items()) for row in rows)


@pytest.mark.parametrize("seed", range(4))
async def test_probes_agree_with_the_debugger(cuda, tmp_path, seed):
    choose = random.Random(seed)
    conditions = listed(OTHERS)[seed::4] + [c_expressions.expression(choose, 2) for _ in range(2)]
    messages = [" ".join(f"{{{text}}}" for text in choose.sample(listed(SHOWN), 1 + at % 4)) for at in range(8)]
    filters = [choose.choice(FILTERS) for _ in conditions]
    configuration = probed(cuda, "mixed", *choose.choice([(2, 8), (3, 5), (1, 40)]), 2)

    def points(prefix):
        texts = (f"{wanted}{prefix}({text})" for wanted, text in zip(filters, conditions, strict=True))
        return [point(f"AT{at}", text, logMessage=f"{{{at} + 0}} {messages[at]}") for at, text in enumerate(texts)]

    fast = await logged(configuration, *points(""), log=tmp_path / "log")
    assert fast == await logged(configuration, *points(PLAIN))
    # One to arm the guards, and perhaps one for memory that is new.
    assert (len(fast) > 40, halts(tmp_path / "log") <= 3) == (True, True)


@pytest.mark.recorded
async def test_a_condition_among_millions(cuda, tmp_path):
    configuration = probed(cuda, "ratio", *MILLIONS) | {"logFile": tmp_path / "log"}
    async with stopped_at(PROBED, "RATIO", "in[cell] > count / 2 && isnan(quotient)", **configuration) as stop:
        assert (await global_id(stop), stop.line) == (((1 << 24) - 3, 0, 0), line_of(PROBED, "RATIO"))
        assert await values(stop, "cell", "distance") == [str((1 << 24) - 3), "0"]
        assert (await stop.client.finish(), halts(tmp_path / "log")) == (0, 2)


@pytest.mark.recorded
async def test_breakpoints_that_are_changed_at_a_stop(cuda, tmp_path):
    configuration = probed(cuda, "ratio", *MILLIONS, 3) | {"logFile": tmp_path / "log"}
    async with stopped_at(PROBED, "BOUND", **configuration) as stop:
        for condition, expected in [
            ("@global(9000000)", (0, 9_000_000)),
            ("cell == 5000000", (1, 5_000_000)),
            ("@launch(2) @block(65535) && cell % 256 == 7", (2, 65535 * 256 + 7)),
        ]:
            await stop.client.set_breakpoints(PROBED, point("RATIO", condition))
            stop = await stop.resume()
            assert ((await stop.lane())["launch"], int(await stop.value("cell"))) == expected
        assert (await stop.client.finish(), halts(tmp_path / "log")) == (0, 4)


@pytest.mark.parametrize(("mode", "launches", "step"), [("advance", 2000, "1999"), ("graph", 1000, "1")])
async def test_one_launch_of_many(cuda, mode, launches, step):
    async with stopped_at(
        PROBED, "ADVANCE", "@launch(1999) @global(70000)", **probed(cuda, mode, 512, 256, launches)
    ) as stop:
        assert ((await stop.lane())["launch"], await stop.value("step")) == (1999, step)
        assert await stop.value("out[cell]") == str(sum(range(1999)) if mode == "advance" else 999)
        assert await stop.client.finish() == 0


async def test_a_trace_that_fills_the_buffer_loses_no_row(cuda, tmp_path):
    async with session() as client:
        await client.launch(**probed(cuda, "advance", 4096, 256, 2), logFile=tmp_path / "log")
        await client.set_breakpoints(PROBED, point("ADVANCE", logMessage="{cell} {step} {cell * 2}"))
        await client.request("gpu/saveTrace", path=str(tmp_path / "rows.csv"), expressions=["cell", "step", "cell * 2"])
        assert await run_to_end(client) == 0
        await client.request("gpu/endTrace")
    rows = np.loadtxt(tmp_path / "rows.csv", np.int64, delimiter=",", skiprows=1, usecols=range(1, 8))
    launch, x = np.divmod(np.arange(2 << 20), 1 << 20)
    expected = np.stack([launch, x, 0 * x, 0 * x, x, launch, 2 * x], axis=1)
    assert np.array_equal(rows[np.lexsort((rows[:, 1], rows[:, 0]))], expected)


@pytest.mark.recorded
async def test_hit_counts_and_logs_in_a_kernel(cuda, tmp_path):
    sparse = point("ADVANCE", "@global(77)", hitCondition="%500", logMessage="{step}")
    rows = await logged(probed(cuda, "advance", 8, 64, 2000), sparse, log=tmp_path / "log")
    assert rows == [(launch, 77, ("step", str(launch))) for launch in (499, 999, 1499, 1999)]
    assert halts(tmp_path / "log") == 1


async def test_a_lambda_and_a_function_with_references(cuda, tmp_path):
    captured = point("LAMBDA", "launch == 1 && in[cell] > 13", logMessage="{cell}")
    rows = await logged(probed(cuda, "lambda", 2, 8, 3), captured, log=tmp_path / "lambda")
    assert rows == [(1, cell, ("cell", str(cell))) for cell in (14, 15)]
    called = point("FOLDED", "row[turn] == 9 && cell.tag == 2", logMessage="{sum}")
    assert await logged(probed(cuda, "mixed"), called, log=tmp_path / "call") == [(0, 14, ("sum", "18"))]
    assert (halts(tmp_path / "lambda"), halts(tmp_path / "call")) == (1, 1)


@pytest.mark.parametrize(
    ("mode", "marker", "condition"),
    [
        ("ratio", "RATIO", "in[cell + 4000000000000] > 0"),
        ("ratio", "RATIO", "cell / (count - count) > 0"),
        ("mixed", "AT0", "tile[item + 1000000] > 0"),
        ("mixed", "AT0", "pairs[0][item + 100000000] > 0"),
        ("freed", "BOUND", "in[cell + 8000000] > 1e30 || !count"),
    ],
)
async def test_a_bad_condition_never_faults_the_program(cuda, mode, marker, condition):
    async with session() as client:
        await client.launch(**probed(cuda, mode))
        await client.set_breakpoints(PROBED, point(marker, condition))
        stop = await client.run()
        assert (stop.reason, stop.line) == ("breakpoint", line_of(PROBED, marker))
        await client.set_breakpoints(PROBED)
        assert await client.finish() == 0


async def test_a_logpoint_outlives_a_reset_of_the_device(cuda):
    rows = await logged(probed(cuda, "reset", 1, 2, 3), point("ADVANCE", logMessage="{step}"))
    assert [(cell, int(step)) for _, cell, (_, step) in sorted(rows, key=lambda row: row[1:])] == list(
        itertools.product(range(2), range(3))
    )


@pytest.mark.recorded
async def test_the_writer_among_millions(cuda, tmp_path):
    configuration = probed(cuda, "ratio", *MILLIONS) | {"logFile": tmp_path / "log"}
    async with stopped_at(PROBED, "ALLOCATED", **configuration) as stop:
        await watch(stop, "out[16000000]")
        stop = await stop.resume()
        assert (stop.reason, await global_id(stop)) == ("data breakpoint", (16_000_000, 0, 0))
        assert stop.description.endswith(f"at probed.cu:{line_of(PROBED, 'RATIO')}")
        assert (await stop.client.finish(), halts(tmp_path / "log")) == (0, 2)


@pytest.mark.parametrize("architecture", ["-arch=sm_75", "-arch=all-major", "--compress-mode=speed"])
async def test_other_ways_to_build(cuda, tmp_path, architecture):
    """The first has only PTX for a newer GPU."""
    configuration = probed(cuda, "ratio", *MILLIONS, flags=(*DEBUG, architecture)) | {"logFile": tmp_path / "log"}
    async with stopped_at(PROBED, "RATIO", "cell == 16000000", **configuration) as stop:
        assert (await global_id(stop), halts(tmp_path / "log")) == ((16_000_000, 0, 0), 2)


async def test_a_filter_in_optimised_code(cuda, tmp_path):
    flags = ("-O3", "-lineinfo", "--extended-lambda")
    configuration = probed(cuda, "ratio", *MILLIONS, flags=flags) | {"logFile": tmp_path / "log"}
    async with stopped_at(PROBED, "RATIO", "@global(16000000)", **configuration) as stop:
        assert (await global_id(stop), stop.line) == ((16_000_000, 0, 0), line_of(PROBED, "RATIO"))
        assert (await stop.client.finish(), halts(tmp_path / "log")) == (0, 2)


@pytest.mark.parametrize("way", ["-rdc=true", "-shared"])
async def test_a_program_of_several_files(cuda, build, tmp_path, way):
    if way == "-shared":
        options = ("-g", "-G", "-arch=native", "-rdc=true", "-Xcompiler=-fPIC", "-Dmain=run", way)
        library = build("liblinked.so", "nvcc", *options, LINKED, LINKED_PART)
        (tmp_path / "main.cpp").write_text("int run(); int main() { return run(); }")
        configuration = {"program": build("with_library", "c++", "-g", tmp_path / "main.cpp", library)}
    else:
        configuration = cuda(LINKED, flags=("-g", "-G", way, str(LINKED_PART)))
    async with stopped_at(
        LINKED_PART, "SCALED", "@launch(0) && pair[0] * scale == 48000000", **configuration, logFile=tmp_path / "log"
    ) as stop:
        assert (await global_id(stop), await stop.value("pair")) == ((16_000_000, 0, 0), "{16000000, 9}")
        await stop.client.set_breakpoints(LINKED_PART)
        header = LINKED.with_suffix(".cuh")
        # The rest of this launch may have ended before the GPU was halted.
        condition = "@launch(1) @global(16777000) && result == 4"
        await stop.client.set_breakpoints(header, (line_of(header, "SQUARED"), condition))
        stop = await stop.resume()
        assert ([frame["name"] for frame in stop.frames], await stop.client.finish()) == (["squared<int>", "linked"], 0)
        assert halts(tmp_path / "log") == 3


async def test_steps_through_armed_guards(cuda):
    """Each arrival logs once, and the other warp stays where it is."""
    async with stopped_at(PROBED, "AT0", "@thread(3)", **probed(cuda, "mixed", 1, 64)) as stop:
        client = stop.client
        logs = [point(f"AT{at}", "@thread(3)", logMessage="{total}") for at in (1, 2, 3)]
        await client.set_breakpoints(PROBED, *logs, point("AT4", "@thread(3) && !turn"))
        other = [(await (await client.focus(40)).lane())["line"]]
        for how in ("next", "stepIn", "next", "stepIn"):
            stop = await stop.step(how)
        assert (stop.reason, stop.line) == ("breakpoint", line_of(PROBED, "AT4"))
        assert other == [(await (await client.focus(40)).lane())["line"]]
        assert await client.finish() == 0
        assert [row["values"]["total"] for row in client.seen.logged()] == ["1", "3", "6", "38", "40", "43"]


async def test_running_to_a_line_stays_on_the_lane(cuda):
    async with stopped_at(PROBED, "BOUND", "@global(9000037)", **probed(cuda, "ratio", *MILLIONS)) as stop:
        await stop.console(f"/until {line_of(PROBED, 'RATIO')}")
        stop = await stop.client.stopped()
        assert (stop.line, await stop.value("cell")) == (line_of(PROBED, "RATIO"), "9000037")
        assert await stop.client.finish() == 0


@pytest.mark.parametrize("arguments", [[900], [7000, 8192]], ids=["the default stack", "a larger one"])
async def test_a_probe_fits_on_a_stack_that_is_nearly_full(cuda, arguments):
    source = PROGRAMS / "snug.cu"
    async with session() as client:
        await client.launch(**cuda(source, *arguments))
        deepest = {"line": line_of(source, "RETURN"), "condition": "below == 0", "logMessage": "{threadIdx.x}"}
        await client.set_breakpoints(source, deepest)
        assert (await run_to_end(client), len(client.seen.logged())) == (0, 64)
