"""The checks on CUDA: a table of planted bugs, each with a sound twin, also run under compute-sanitizer."""

import contextlib
import json
import re
import subprocess
import sys

import pytest

from gpu_dap.client import SessionEnded
from tests.cuda.conftest import NUMBA_SHIM
from tests.cuda.test_probes import LINKED, LINKED_PART
from tests.support import EXAMPLES, PROGRAMS, ROOT, global_id, launch_lines, line_of, run_to_end, session, values
from tests.test_checks import ALL, Bug, all_findings, expected_places
from tests.test_chosen_checks import tick
from tests.test_cli import gpu_dap

asynchronous = pytest.mark.asyncio
PLANTED, SCRIPT = PROGRAMS / "planted.cu", PROGRAMS / "planted.py"
BUILDS = pytest.mark.parametrize("flags", [("-g", "-G"), ("-O3", "-lineinfo")], ids=["debug", "optimised"])
BLOCK = 64

# Either side of a race may come second. A range stands for any of its lanes.
BUGS = {
    "write_past_the_end": Bug("memory", [255], "writes 4 bytes at offset 1,024 of a buffer", (1024, 1024)),
    "read_before_the_start": Bug("memory", [0], "reads 4 bytes", (1024, -4)),
    "read_far_beyond": Bug("memory", [77]),
    "shared_array_overrun": Bug("memory", [191], "`tile`", (256, 256)),
    "dynamic_array_overrun": Bug("memory", [124], "`given`", (240, 240)),
    "constant_overrun": Bug("memory", [70], "`weights`", (12, 12)),
    "device_array_overrun": Bug("memory", [33], "`levels`", (20, 20)),
    "overrun_in_a_helper": Bug("memory", [230], "", (1024, 1040)),
    "vector_load_overrun": Bug("memory", [64], "reads 16 bytes", (1024, 1024)),
    "atomic_overrun": Bug("memory", [255], "updates", (1024, 1024)),
    "second_atomic_overrun": Bug("memory", [0], "updates", (1024, -4)),
    "asynchronous_overrun": Bug("memory", [255], "reads", (1024, 1024)),
    "use_after_free": Bug("memory", [7], "a released buffer", (1024, 28)),
    "use_after_free_in_a_stream": Bug("memory", [9], "a released buffer", (1024, 36)),
    "read_before_the_barrier": Bug("race", [168, 131], "offset 12 of `tile`"),
    "write_before_the_barrier": Bug("race", [96, 95], "offset 128 of `tile`"),
    "exchange_in_a_warp": Bug("race", [197, 198]),
    "two_writers": Bug("race", [41, 40], "offset 160 of a buffer of 1,024 bytes"),
    "writers_in_two_blocks": Bug("race", [200, 3], "has written"),
    "count_without_an_atomic": Bug("race", [6, 5]),
    "neighbours_in_one_word": Bug("race", [2, 1], "offset 1 of `marks`"),
    "unwritten_buffer": Bug("init", [50], "reads offset 200 of a buffer of 1,024 bytes, which was never written"),
    "unwritten_sum": Bug("init", [99], "updates"),
    "unwritten_shared": Bug("init", [120], "offset 56 of `tile`"),
    "zero_by_zero": Bug("nan", [40], "0 / 0"),
    "root_of_a_negative": Bug("nan", [0], "(-1)"),
    "logarithm_of_a_negative": Bug("nan", [6]),
    "halves_that_overflow": Bug("nan", [130], "inf - inf"),
    "return_before_the_barrier": Bug("barrier", [range(64, 128), 94], "1 other lane of its block will never reach"),
    "barrier_in_each_branch": Bug("barrier", [range(96, 128), range(64, 96)], "32 other lanes"),
}


def assert_is_found(details, name):
    bug, places = BUGS[name], [(lane["global"][0], lane["line"]) for lane in details["lanes"]]
    expected = [
        (ids[0] if isinstance(ids[0], range) else ids[:1], at) for ids, at in expected_places(PLANTED, name, bug)
    ]
    orders = [expected, expected[::-1]] if bug.check == "race" or name == "barrier_in_each_branch" else [expected]
    assert any(
        all(lane in lanes and line == at for (lane, line), (lanes, at) in zip(places, order, strict=True))
        for order in orders
    ), (name, places)
    assert (details["typeName"], {lane["file"] for lane in details["lanes"]}) == (bug.check, {str(PLANTED)})
    assert bug.says in details["message"], name
    assert not bug.overrun or tuple(details["allocation"].values()) == bug.overrun, name


async def assert_finds(configuration, checks, names):
    async with session() as client:
        await client.launch(check=checks, **configuration)
        found = await all_findings(client)
    assert (client.exit_code, [each["typeName"] for each in found]) == (0, [BUGS[name].check for name in names])
    for details, name in zip(found, names, strict=True):
        assert_is_found(details, name)


@BUILDS
@asynchronous
async def test_each_planted_bug_stops_once_in_its_lane(cuda, flags):
    await assert_finds(cuda(PLANTED, 1, *BUGS, flags=flags), ALL, BUGS)


@pytest.mark.recorded
@asynchronous
async def test_a_bug_of_each_kind(cuda):
    names = ["write_past_the_end", "read_before_the_barrier", "unwritten_buffer", "zero_by_zero"]
    names += ["return_before_the_barrier"]
    # The other side's file is the one in the module, which a transcript holds as it was recorded.
    moved = {} if cuda.is_live else {"sourceFileMap": {"/tmp/gpu-dap": str(ROOT)}}
    await assert_finds(cuda(PLANTED, 1, *names) | moved, ALL, names)


@pytest.mark.parametrize("check", ALL)
@asynchronous
async def test_a_check_alone_finds_its_own_kind(cuda, check):
    # Unless `memory` is checked, these leave what other checks find.
    harmless = [name for name, bug in BUGS.items() if bug.check != "memory" or check == "memory"]
    await assert_finds(cuda(PLANTED, 1, *harmless), [check], [name for name in harmless if BUGS[name].check == check])


@BUILDS
@pytest.mark.parametrize("source", [PLANTED, PROGRAMS / "sorted.cu"], ids=["twins", "libraries"])
@asynchronous
async def test_sound_kernels_have_no_finding_and_the_same_results(cuda, source, flags):
    configuration = cuda(source, 0, flags=flags)
    async with session() as client:
        await client.launch(check=ALL, **configuration)
        assert await run_to_end(client) == 0
    assert client.seen.output("stdout") == subprocess.check_output([configuration["program"], "0"], text=True)


@pytest.mark.parametrize(
    ("name", "lane", "says"), [("read_before_the_start", 0, "offset -4"), ("lane_outside_its_mask", 80, "0x0000ffff")]
)
@asynchronous
async def test_a_finding_comes_before_the_fault_that_would_follow(cuda, name, lane, says):
    async with session() as client:
        await client.launch(check=ALL, **cuda(PLANTED, 1, name), env={"NO_SPACER": "1"})
        stop = await client.run()
        details = (await client.request("exceptionInfo", threadId=stop.thread_id))["details"]
        assert (await global_id(stop), stop.line, says in details["message"]) == (
            (lane, 0, 0),
            line_of(PLANTED, name),
            True,
        )


@asynchronous
async def test_a_finding_is_an_ordinary_stop(cuda):
    async with session() as client:
        await client.launch(check=ALL, **cuda(PLANTED, 1, "zero_by_zero", "root_of_a_negative", "unwritten_buffer"))
        stop = await client.run()
        assert (launch_lines(stop)[0], await values(stop, "i", "in[i]")) == (line_of(PLANTED, "LAUNCH"), ["50", "50"])
        stop = await stop.resume()
        line = stop.line
        assert await values(stop, "x", "i") == ["0", "40"]
        stop = await stop.step()
        assert (stop.reason, stop.line, await global_id(stop)) == ("step", line + 1, (40, 0, 0))
        assert "nan" in await stop.value("quotient")
        await client.set_breakpoints(PLANTED, (line_of(PLANTED, "root_of_a_negative"), "i == 200"))
        stops = [await stop.resume()]
        found = {stops[0].reason: await global_id(stops[0])}
        stop = await stops[0].resume()
        assert found | {stop.reason: await global_id(stop)} == {"exception": (0, 0, 0), "breakpoint": (200, 0, 0)}
        assert await client.finish() == 0


@asynchronous
async def test_checks_that_are_chosen_in_the_editor(cuda):
    async with session() as client:
        await client.launch(**cuda(PLANTED, 1, "read_before_the_barrier", "zero_by_zero"))
        assert [each["verified"] for each in await tick(client, "device", "race")] == [True, True]
        stop = await client.run()
        sides = (await client.request("gpu/fault"))["sides"]
        expected = expected_places(PLANTED, "read_before_the_barrier", BUGS["read_before_the_barrier"])
        assert sorted(side["line"] for side in sides) == sorted(line for _, line in expected)
        await stop.console("/check nan")
        await client.request("restart")
        stop = await (await client.stopped()).resume()
        assert ((await client.request("gpu/fault"))["name"], await global_id(stop)) == ("nan", (40, 0, 0))


@asynchronous
async def test_a_cluster_has_no_finding(cuda):
    async with session() as client:
        await client.launch(check=ALL, **cuda(PROGRAMS / "clusters.cu", "read"))
        assert await run_to_end(client) == 0
    assert client.seen.output("stdout") == "launched\n9005\n"


@asynchronous
async def test_linked_units_have_no_finding(cuda):
    async with session() as client:
        await client.launch(check=ALL, **cuda(LINKED, flags=("-g", "-G", "-rdc=true", str(LINKED_PART))))
        assert await run_to_end(client) == 0


@asynchronous
async def test_a_finding_hides_no_breakpoint_of_the_same_halt(cuda):
    async with session() as client:
        await client.launch(
            check=["memory"], **cuda(PLANTED, 1, "write_past_the_end", "write_past_the_end", "read_far_beyond")
        )
        await client.set_breakpoints(PLANTED, (line_of(PLANTED, "read_far_beyond"), "i % 64 == 5"))
        found, stop = [], await client.run()
        with contextlib.suppress(SessionEnded):
            while True:
                others = re.search(r"with (\d+) other", stop.description)
                found += [stop.reason] * (1 + int(others[1] if others else 0))
                stop = await stop.resume()
    assert sorted(found) == ["breakpoint"] * 4 + ["exception"] * 2


def under_sanitizer(program, tool, bug, names):
    """By kernel, the lanes that its reports name."""
    options = ["--racecheck-report", "hazard"] * (tool == "racecheck") + ["--destroy-on-device-error", "kernel"]
    # Without it, an overrun into the next buffer passes.
    options += ["--padding", "64"] * (tool == "memcheck")
    command = ["compute-sanitizer", "--tool", tool, "--print-limit", "0", *options, program, str(bug), *names]
    text, found = subprocess.run(command, capture_output=True, text=True, check=False).stdout, {}
    for report in re.split(r"^=+ *$", text, flags=re.MULTILINE):
        block, threads = re.search(r"block \((\d+)", report), re.findall(r"[Tt]hread \((\d+)", report)
        if block and (name := next((each for each in re.findall(r"(\w+)\+0x", report) if each in BUGS), None)):
            found.setdefault(name, set()).update(int(block[1]) * BLOCK + int(each) for each in threads)
    assert "SUMMARY" in text, text
    return found


@pytest.mark.gpu
@pytest.mark.parametrize(
    ("check", "tool", "it_misses"),
    [
        ("memory", "memcheck", {"shared_array_overrun"}),
        ("race", "racecheck", {"two_writers", "writers_in_two_blocks", "count_without_an_atomic"}),
        ("init", "initcheck", {"unwritten_shared"}),
        ("barrier", "synccheck", {"return_before_the_barrier"}),
    ],
)
def test_compute_sanitizer_agrees_with_the_table(build_cuda, check, tool, it_misses):
    bugs = {name: bug for name, bug in BUGS.items() if bug.check == check}
    found = under_sanitizer(build_cuda(PLANTED), tool, 1, bugs)
    assert set(bugs) - set(found) == it_misses
    for name, lanes in found.items():
        assert lanes == set(bugs[name].lanes[0] if check == "barrier" else bugs[name].lanes), name


@pytest.mark.gpu
def test_inspect_is_a_whole_ci_step(build_cuda):
    program = build_cuda(EXAMPLES / "cuda" / "bugs.cu")
    result = gpu_dap("inspect", "--check", "nan", "--json", "--", program, "sinc")
    report = json.loads(result.stdout)
    assert (result.returncode, report["lane"]["global"], report["values"]["x"]) == (1, [40, 0, 0], "0")
    assert gpu_dap("inspect", "--check", "memory", "--", program, "sinc").returncode == 0


@pytest.mark.gpu
def test_a_kernel_without_lines_never_passes(build_cuda):
    result = gpu_dap("inspect", "--check", "memory", "--", build_cuda(EXAMPLES / "cuda" / "bugs.cu", "-O3"), "sinc")
    assert (result.returncode, "can't be checked: it has no line information" in result.stderr) == (2, True)


@pytest.mark.gpu
def test_a_script_with_only_a_librarys_kernels_never_passes():
    result = gpu_dap("inspect", "--check", "nan", "--", sys.executable, "-c", "import cupy; cupy.arange(3.0) + 1")
    assert (result.returncode, "No kernel could be checked" in result.stderr) == (2, True), result.stderr


@asynchronous
@pytest.mark.gpu
async def test_every_rank_is_checked(build_cuda):
    script = f"{build_cuda(PLANTED)} 1 zero_by_zero & {build_cuda(PLANTED)} 1 use_after_free; wait"
    async with session() as client:
        await client.launch(check=["memory", "nan"], program="sh", args=["-c", script])
        found = sorted(await all_findings(client), key=lambda details: details["typeName"])
    for details, name in zip(found, ["use_after_free", "zero_by_zero"], strict=True):
        assert_is_found(details, name)


@asynchronous
@pytest.mark.gpu
async def test_triton_on_pytorchs_tensors():
    async with session() as client:
        await client.launch(check=ALL, program=sys.executable, args=[str(SCRIPT)])
        found = await all_findings(client)
    places = [(each["typeName"], each["lanes"][0]["line"]) for each in found]
    store = line_of(SCRIPT, "DOUBLE")
    assert places == [("memory", store), ("init", store - 1), ("nan", line_of(SCRIPT, "NORMALISE"))]
    assert (found[0]["allocation"], found[2]["lanes"][0]["global"]) == ({"size": 4000, "offset": 4000}, [37, 0, 0])
    assert f"launched from planted.py:{line_of(SCRIPT, 'LAUNCH')}" in found[0]["message"]
    assert "The kernels of libtorch_cuda.so have no PTX" in client.seen.output()
    twins, planted = client.seen.output("stdout").splitlines()[:4], client.seen.output("stdout").splitlines()[4:]
    assert (twins, len(planted)) == (["overrun 2000.0", "unwritten 2000.0", "nan 300.0", "sound 64.0"], 4)


@asynchronous
@pytest.mark.gpu
@pytest.mark.parametrize("framework", ["numba", "cupy"])
async def test_other_kernels_from_python(framework, tmp_path):
    script = tmp_path / "Zoë's script.py"
    text = (EXAMPLES / "python" / f"with_{framework}.py").read_text()
    script.write_text(
        text.replace("values[index] * factor", "(values[index] - 37) / (values[index] - 37)").replace(
            "debug=True, opt=False", "lineinfo=True"
        )
    )
    async with session() as client:
        await client.launch(check=ALL, program=sys.executable, args=["-c", NUMBA_SHIM, str(script)])
        stop = await client.run()
        assert (await global_id(stop), stop.line) == ((37, 0, 0), line_of(script, "STORE") - 1)
        assert launch_lines(stop)[0] == len(text.splitlines()) - 1
        assert await client.finish() == 0
