"""The checks on the CPU: a table of planted bugs, each with a sound twin, also run under Oclgrind."""

import contextlib
import json
import os
import re
import shutil
import subprocess
import sys
from typing import NamedTuple

import pytest

from gpu_dap.client import RequestFailed, SessionEnded
from gpu_dap.model.config import CHECK_NAMES
from tests.support import (
    BLUR,
    EXAMPLES,
    PROGRAMS,
    RUNTIME_ENV,
    global_id,
    line_of,
    rank_of,
    run_to_end,
    session,
    values,
)
from tests.test_caches import alone
from tests.test_cli import gpu_dap

OPENCL, SYCL, SANITIZED = PROGRAMS / "planted.cl", PROGRAMS / "planted.cpp", PROGRAMS / "sanitized.cpp"
BUGS = EXAMPLES / "opencl" / "bugs.cl"
ALL = list(CHECK_NAMES)


class Bug(NamedTuple):
    check: str
    # The lane that stops, and for a race or a barrier the other one. A number stands for (number, 0, 0).
    lanes: list
    # Part of the description.
    says: str = ""
    # The allocation's size, and the offset.
    overrun: tuple | None = None


IN_OPENCL = {
    "write_past_the_end": Bug("memory", [127], "writes 4 bytes at offset 512 of a buffer of 512 bytes", (512, 512)),
    "read_before_the_start": Bug("memory", [0], "reads 4 bytes", (512, -4)),
    "write_into_another_buffer": Bug("memory", [77]),
    "local_array_overrun": Bug("memory", [95], "`tile`", (128, 128)),
    "local_argument_overrun": Bug("memory", [63], "a local array", (124, 124)),
    "private_array_overrun": Bug("memory", [9], "`window`", (16, 16)),
    "constant_overrun": Bug("memory", [70], "`weights`", (12, 12)),
    "overrun_in_a_helper": Bug("memory", [100], "", (512, 520)),
    "pointer_walks_off": Bug("memory", [120], "", (512, 512)),
    "vector_load_overrun": Bug("memory", [125], "reads 16 bytes", (512, 500)),
    "atomic_overrun": Bug("memory", [127], "updates", (512, 512)),
    "struct_overrun": Bug("memory", [64], "reads 8 bytes", (512, 512)),
    "sub_buffer_overrun": Bug("memory", [127], "writes 4 bytes at offset 512 of a sub-buffer", (512, 512)),
    "into_the_next_sub_buffer": Bug("memory", [127], "reads 4 bytes at offset 512 of a sub-buffer", (512, 512)),
    "sub_buffer_beside_its_whole": Bug("memory", [127], "of a buffer", (2048, 2048)),
    "private_array_passed_on": Bug("memory", [11], "`window`", (16, 16)),
    "constant_passed_on": Bug("memory", [71], "`weights`", (12, 12)),
    "read_before_the_barrier": Bug("race", [65, 64], "reads offset 0 of `tile`"),
    "write_before_the_barrier": Bug("race", [33, 32], "has read at planted.cl:"),
    "two_writers": Bug("race", [41, 40], "has written"),
    "writers_in_two_groups": Bug("race", [100, 3]),
    "writers_in_a_sub_buffer": Bug("race", [43, 42], "offset 168 of a sub-buffer"),
    "count_without_an_atomic": Bug("race", [6, 5]),
    "neighbours_in_one_word": Bug("race", [2, 1]),
    "unwritten_buffer": Bug("init", [50], "the memory at 0x"),
    "unwritten_local": Bug("init", [88]),
    "unwritten_variable": Bug("init", [13], "uses `sum`, which was never written"),
    "unwritten_copy": Bug("init", [21], "`copy`, a copy of the memory at 0x"),
    "zero_by_zero": Bug("nan", [40], "0 / 0"),
    "root_of_a_negative": Bug("nan", [0], "sqrt(-1)"),
    "infinity_less_infinity": Bug("nan", [99], "{nan, inf} - {nan, inf}"),
    "return_before_the_barrier": Bug("barrier", [94, 64], "returns, but the 30 items before it"),
    "barrier_in_each_branch": Bug("barrier", [37, 32], "another barrier"),
    "one_round_more": Bug("barrier", [66, 64], "in its group returned"),
}
IN_SYCL = {
    "accessor_overrun": Bug("memory", [63], "", (256, 256)),
    "local_accessor_overrun": Bug("memory", [63], "a local array", (128, 128)),
    "atomic_overrun": Bug("memory", [63], "updates", (256, 256)),
    "use_after_free": Bug("memory", [7], "a released buffer", (256, 28)),
    "sub_buffer_overrun": Bug("memory", [63], "a sub-buffer", (256, 256)),
    "private_array_passed_on": Bug("memory", [12], "`window`", (16, 16)),
    "race_in_two_dimensions": Bug("race", [(3, 9, 0), (2, 10, 0)]),
    "last_element_not_copied": Bug("init", [63]),
    "nan_in_the_library": Bug("nan", [5], "log(-1)"),
    "second_nan_in_the_library": Bug("nan", [6], "log(-2)"),
    "skipped_reduction": Bug("barrier", [62, 48]),
}


@pytest.fixture
def planted(build_opencl, build_sycl):
    """The launch configuration that runs some cases of a file, or all."""

    def configuration(source, bug, *names):
        names = names or re.findall(r'^(?:KERNEL\(| +cases\[")(\w+)', source.read_text(), re.MULTILINE)
        program, file = (build_sycl(SYCL), []) if source == SYCL else (build_opencl(PROGRAMS / "checked.c"), [source])
        arguments = [str(word) for word in (*file, bug, *names)]
        return {"program": program, "args": arguments, "env": {"BUILD_OPTIONS": "-cl-std=CL3.0"}}

    return configuration


def expected_places(source, name, bug):
    """For each of its lanes, the id and the line."""
    has_other = f"// {name} other" in source.read_text()
    lines = line_of(source, name), line_of(source, f"{name} other" if has_other else name)
    ids = (list(lane) if isinstance(lane, tuple) else [lane, 0, 0] for lane in bug.lanes)
    return list(zip(ids, lines, strict=False))


async def all_findings(client):
    found = []
    with contextlib.suppress(SessionEnded):
        stop = await client.run()
        while True:
            details = (await client.request("exceptionInfo", threadId=stop.thread_id))["details"]
            first = details["lanes"][0]
            assert (list(await global_id(stop)), stop.line) == (first["global"], first["line"])
            found.append(details)
            stop = await stop.resume()
    return found


@pytest.mark.asyncio
@pytest.mark.parametrize(("source", "table"), [(OPENCL, IN_OPENCL), (SYCL, IN_SYCL)], ids=["opencl", "sycl"])
async def test_each_planted_bug_stops_once_in_its_lane(planted, source, table):
    async with session() as client:
        await client.launch(check=ALL, **planted(source, 1))
        found = await all_findings(client)
    assert (client.exit_code, [each["typeName"] for each in found]) == (0, [bug.check for bug in table.values()])
    for details, (name, bug) in zip(found, table.items(), strict=True):
        places = [(lane["global"], lane["line"]) for lane in details["lanes"]]
        # Either of two groups may come first.
        order = sorted if name == "writers_in_two_groups" else list
        assert order(places) == order(expected_places(source, name, bug)), name
        assert {lane["file"] for lane in details["lanes"]} == {str(source)}
        assert bug.says in details["message"]
        assert ("address" in details) == (bug.check in ("memory", "race") or "0x" in details["message"])
        assert not bug.overrun or tuple(details["allocation"].values()) == bug.overrun, name


@pytest.mark.asyncio
@pytest.mark.parametrize("source", [OPENCL, SYCL], ids=["opencl", "sycl"])
async def test_sound_twins_have_no_finding_and_the_same_results(planted, source):
    printed = []
    for checks in ([], ALL):
        async with session() as client:
            await client.launch(check=checks, **planted(source, 0))
            assert await run_to_end(client) == 0
            printed.append(client.seen.output("stdout"))
    assert printed[0] == printed[1]
    assert printed[0].count("\n") > 9


@pytest.mark.asyncio
@pytest.mark.parametrize("check", ALL)
async def test_a_check_alone_finds_its_own_kind(planted, check):
    async with session() as client:
        await client.launch(check=[check], **planted(OPENCL, 1))
        kinds = [each["typeName"] for each in await all_findings(client)]
    assert kinds == [bug.check for bug in IN_OPENCL.values() if bug.check == check]


def under_oclgrind(configuration, *options):
    """By kernel, the items that its reports name, each with its line."""
    assert shutil.which("oclgrind"), "run `make oclgrind`"
    command = ["oclgrind", *options, configuration["program"], *configuration["args"]]
    env = os.environ | RUNTIME_ENV | {"BUILD_OPTIONS": "-cl-opt-disable"}
    reports = subprocess.run(command, env=env, capture_output=True, text=True, check=True).stderr
    found = {}
    for kernel, text in re.findall(r"Kernel: +(\w+)(.*?)(?=Kernel: |\Z)", reports, re.DOTALL):
        places = re.findall(r"Global\((\d+).*?At line (\d+)", text, re.DOTALL)
        found.setdefault(kernel, set()).update((int(item), int(line)) for item, line in places)
    return found


@pytest.mark.parametrize(
    ("check", "options", "it_misses"),
    [
        ("memory", [], {"write_into_another_buffer", "sub_buffer_overrun", "into_the_next_sub_buffer"}),
        ("race", ["--data-races"], set()),
        ("init", ["--uninitialized"], set()),
        ("barrier", [], set()),
    ],
)
def test_oclgrind_agrees_with_the_table(planted, check, options, it_misses):
    bugs = {name: bug for name, bug in IN_OPENCL.items() if bug.check == check}
    # It takes a new buffer for written where an earlier one was.
    found = under_oclgrind(planted(OPENCL, 1, *reversed(bugs)), *options)
    assert set(bugs) - set(found) == it_misses
    for name, places in found.items():
        ours = {(ids[0], line) for ids, line in expected_places(OPENCL, name, bugs[name])}
        # For a barrier it names only the group, and the barrier's own line.
        assert check == "barrier" or ours <= places, name


@pytest.mark.asyncio
async def test_a_finding_is_an_ordinary_stop(kernel):
    async with session() as client:
        await client.launch(check=["race"], **kernel("reverse", "32", "32", source=BUGS))
        stop = await client.run()
        line = stop.line
        assert (stop.reason, [frame["name"] for frame in stop.frames]) == ("exception", ["reverse"])
        assert await values(stop, "lane", "tile[lane]", "get_global_id(0)") == ["16", "16", "16"]
        stop = await stop.step()
        assert (stop.reason, stop.line, await global_id(stop)) == ("step", line + 1, (16, 0, 0))
        # This step meets the next line's finding.
        stop = await stop.step()
        assert (stop.reason, stop.line, await global_id(stop)) == ("exception", line + 1, (16, 0, 0))
        await client.set_breakpoints(BUGS, (line, "lane == 30"))
        stop = await stop.resume()
        assert (stop.reason, await global_id(stop)) == ("breakpoint", (30, 0, 0))
        assert await client.finish() == 0


@pytest.mark.asyncio
async def test_the_lanes_that_wait_can_be_read_at_a_finding(kernel):
    async with session() as client:
        await client.launch(check=ALL, **kernel("reverse_60", "64", "32", source=BUGS))
        stop = await client.run()
        assert await values(stop, "cell") == ["60"]
        waiting = await client.focus(40)
        assert (waiting.line, await values(waiting, "cell", "lane")) == (stop.line + 2, ["40", "8"])


@pytest.mark.asyncio
async def test_the_others_stand_at_their_own_barrier(planted):
    name = "barrier_in_each_branch"
    async with session() as client:
        await client.launch(check=["barrier"], **planted(OPENCL, 1, name))
        await client.run()
        waiting = await client.focus(33)
    assert waiting.line == line_of(OPENCL, f"{name} other")


@pytest.mark.asyncio
async def test_a_cache_of_binaries_hides_no_kernel_and_gets_no_checks(build_opencl, tmp_path):
    program = build_opencl(PROGRAMS / "cached.c")
    arguments = [str(PROGRAMS / "values.cl"), "maths", str(tmp_path / "binary"), "-cl-std=CL2.0"]
    for _ in ("cold", "warm"):
        async with session() as client:
            await client.launch(check=["memory"], program=program, args=arguments)
            assert await run_to_end(client) == 0
        origin, results = client.seen.output("stdout").splitlines()
        assert (origin, alone({"program": program, "args": arguments})) == ("from source", ["from the cache", results])


def test_inspect_is_a_whole_ci_step(opencl_host):
    result = gpu_dap("inspect", "--check", "memory", "--json", "--", opencl_host, BUGS, "shift", "64x64")
    report = json.loads(result.stdout)
    assert (result.returncode, report["lane"]["global"], report["values"]["cell"]) == (1, [63, 63, 0], "4095")
    assert report["fault"]["allocation"] == {"size": 16384, "offset": 16384}
    assert gpu_dap("inspect", "--check", "memory", "--", opencl_host, BLUR, "blur", "64x64").returncode == 0


@pytest.mark.asyncio
async def test_every_rank_is_checked(mpi, opencl_host):
    ranks = [[opencl_host, BUGS, name, "64", "32"] for name in ("sinc", "shift", "sinc")]
    arguments = [str(word) for rank in ranks for word in (":", "-n", 1, *rank)][1:]
    async with session() as client:
        await client.launch(check=["memory", "nan"], program=mpi.launcher[0], args=arguments)
        found, stop = {}, await client.run()
        with contextlib.suppress(SessionEnded):
            while True:
                found[await rank_of(stop)] = (await global_id(stop))[0]
                stop = await stop.resume()
    assert (found, client.exit_code) == ({0: 40, 1: 63, 2: 40}, 0)


@pytest.mark.asyncio
async def test_a_kernel_in_a_python_string(tmp_path):
    script = tmp_path / "Zoë's script.py"
    script.write_text((EXAMPLES / "python" / "with_pyopencl.py").read_text().replace("[index] =", "[index + 1] ="))
    async with session() as client:
        await client.launch(check=["memory"], program=sys.executable, args=[str(script)])
        stop = await client.run()
        (lane,) = (await client.request("exceptionInfo", threadId=stop.thread_id))["details"]["lanes"]
    assert (lane["file"], lane["line"]) == (str(script), line_of(script, "STORE"))


def test_an_optimised_kernel_never_passes(build_sycl):
    result = gpu_dap("inspect", "--check", "memory", "--", build_sycl(SANITIZED, "-O2"))
    assert (result.returncode, "SYCL programs with -g -O0" in result.stderr) == (2, True)


@pytest.mark.parametrize(
    ("library", "launch"), [("libOpenCL.so.1", "clEnqueueNDRangeKernel"), ("libcuda.so.1", "cuLaunchKernel")]
)
def test_a_launch_on_another_runtime_never_passes(tmp_path, library, launch):
    command = ["cc", "-shared", "-xc", "-", "-o", tmp_path / library]
    subprocess.run(command, input=f"void {launch}(void) {{}}", text=True, check=True)
    script = f"import ctypes; ctypes.CDLL('{tmp_path / library}').{launch}()"
    result = gpu_dap("inspect", "--check", "nan", "--", sys.executable, "-c", script)
    assert (result.returncode, "be checked" in result.stderr) == (2, True)


def test_a_process_of_another_target_never_passes(build, tmp_path):
    (tmp_path / "gpu.c").write_text('__attribute__((section(".hip_fatbin"))) char kernels[8]; int main() {}')
    program = build("gpu", "cc", tmp_path / "gpu.c")
    for command in ([program], ["sh", "-c", f"{program}; true"]):
        result = gpu_dap("inspect", "--check", "race", "--", *command)
        assert (
            result.returncode,
            "The target `rocm` has no check `race`; `cuda` and `cpu` have." in result.stderr,
        ) == (2, True)


@pytest.mark.asyncio
async def test_an_attach_is_refused(plain):
    with subprocess.Popen([plain, "spin"], env=RUNTIME_ENV) as process:
        try:
            async with session() as client:
                with pytest.raises(RequestFailed, match="after an attach"):
                    await client.launch(check=["nan"], processId=process.pid)
                    await client.run()
        finally:
            process.kill()


@pytest.mark.parametrize(("sanitizer", "check"), [("address", "memory"), ("memory", "init"), ("thread", "race")])
def test_a_sanitizers_finding_is_a_stop(build_sycl, sanitizer, check):
    program, line = build_sycl(SANITIZED, "-Xarch_device", f"-fsanitize={sanitizer}"), line_of(SANITIZED, sanitizer)
    result = gpu_dap("inspect", "--json", "--print", "i", "--", program, "bug")
    report = json.loads(result.stdout)
    assert (result.returncode, report["fault"]["typeName"]) == (1, check)
    if sanitizer == "thread":
        assert f"sanitized.cpp:{line}" in report["description"]
    else:
        assert (report["lane"]["global"], report["frames"][0]["line"], report["values"]) == (
            [63, 0, 0],
            line,
            {"i": "63"},
        )
    assert gpu_dap("inspect", "--", program).returncode == 0


def test_a_sanitized_kernel_refuses_checks(build_sycl):
    program = build_sycl(SANITIZED, "-Xarch_device", "-fsanitize=address")
    result = gpu_dap("inspect", "--check", "race", "--", program)
    assert (result.returncode, "Build it without, or remove `check`" in result.stderr) == (2, True)
