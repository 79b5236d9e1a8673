"""The launch's stack on `rocm` and `intel`, with real host code under the real gdb. Only the waves are made up."""

import functools
import shlex
import subprocess
import sys

import pytest

from gpu_dap.targets.toolchains import OPENCL, SYCL
from tests.support import PROGRAMS, ROOT, RUNTIME_ENV, launch_lines, line_of, session, stopped_at

pytestmark = pytest.mark.asyncio
SOURCE, STAND_INS = PROGRAMS / "waves.c", ROOT / "tests" / "standins"
# With each its target, and the name that the stand-in for its library has. OpenCL's is the real one; beside HIP's,
# its waves count as HIP's, which need no code object for their ids.
RUNTIMES = {"HIP": ("rocm", "libamdhip64"), "LEVEL_ZERO": ("intel", "libze_loader"), "OPENCL": ("rocm", "libamdhip64")}
at = functools.partial(line_of, SOURCE)


@pytest.fixture
def waves(tmp_path):
    """Gives a launch configuration."""

    def built(runtime, *flags, library_flags=("-s",)):
        target, name = RUNTIMES[runtime]
        library, program, debugger = (tmp_path / each for each in (f"{name}.so.1", "waves", "gdb"))
        linked = [f"-I{OPENCL.prefix}/include", f"-L{OPENCL.prefix}/lib", "-lOpenCL"] * (runtime == "OPENCL")
        for words in (
            ["-shared", f"-Wl,-soname,{library.name}", *library_flags, STAND_INS / "runtime.c", "-o", library],
            ["-g", f"-D{runtime}", *flags, SOURCE, library, f"-Wl,-rpath,{tmp_path}", *linked, "-o", program],
        ):
            subprocess.run(["cc", "-fPIC", "-pthread", *words], check=True)
        relay = shlex.join(map(str, [sys.executable, STAND_INS / "host_waves.py", target, OPENCL.tool("gdb")]))
        debugger.write_text(f'#!/bin/sh\nexec {relay} "$@"\n')
        debugger.chmod(0o700)
        log = tmp_path / "mi.log"
        return {"program": program, "target": target, "debuggerPath": debugger, "env": RUNTIME_ENV, "logFile": log}

    return built


def either(*markers):
    places = " or ".join(f"waves.c:{at(each)}" for each in markers)
    return f"launched from an unknown place: it came from {places}, and the debugger can't tell which"


async def check_launches(stop, outer=()):
    """`outer` are the lines from which `main` was called."""
    assert (stop.launched_from, "no call has named this kernel" in stop.launch_label) == ([], True)
    for markers in (("THIRD", "FOURTH"), ("FIRST", "SECOND")):
        stop = await stop.resume()
        assert (stop.launched_from, stop.launch_label) == ([], either(*markers))
    for callers in (outer, (), (at("CALLER"), *outer), outer):
        stop = await stop.resume()
        assert launch_lines(stop) == [int(await stop.value("line")), *callers]
    stop = await stop.resume()
    assert (stop.launch_label, await stop.client.finish()) == (either("LOOP", "ANY"), 0)


@pytest.mark.parametrize("level", ["-O0", "-O2"])
@pytest.mark.parametrize("runtime", RUNTIMES)
async def test_launches_that_run_late_and_out_of_order(waves, runtime, level):
    configuration = waves(runtime, library_flags=["-s", level])
    async with stopped_at(SOURCE, "STAMP", **configuration) as stop:
        await check_launches(stop)
    # The stops, the runtime's load, and on OpenCL the kernels' text. None is for a launch.
    assert configuration["logFile"].read_text().count("< *stopped") <= 8 + 4


async def test_a_script_of_a_job_that_loads_the_runtime(waves, tmp_path):
    configuration, script = waves("HIP", "-shared"), tmp_path / "train.py"
    script.write_text(f"import ctypes, sys\nsys.exit(ctypes.CDLL({str(configuration['program'])!r}).main())\n")
    job = {"program": "sh", "args": ["-c", '"$0" "$1"; exit $?', sys.executable, str(script)]}
    async with stopped_at(SOURCE, "STAMP", **configuration | job) as stop:
        await check_launches(stop, outer=(2,))


async def test_beside_sycls_own_copy_of_the_loader(waves):
    adapter = SYCL.prefix / "lib" / "libur_adapter_level_zero.so.0"
    configuration = waves("LEVEL_ZERO", "-Wl,--no-as-needed", adapter, f"-Wl,-rpath,{adapter.parent}")
    async with stopped_at(SOURCE, "STAMP", **configuration) as stop:
        await check_launches(stop)
    assert configuration["logFile"].read_text().count('"add-symbol-file') == 2


async def test_a_breakpoint_on_a_launching_function_still_stops(waves):
    async with session() as client:
        await client.launch(**waves("HIP"))
        await client.set_breakpoints(SOURCE, (at("STAMP"), f"line == {at('LOOP')}"))
        await client.request("setFunctionBreakpoints", breakpoints=[{"name": "hipLaunchKernel"}])
        stop = await (await client.run()).resume()
        assert (stop.frames[-1]["name"], stop.frames[-1]["line"]) == ("main", at("LOOP"))
        await client.request("setFunctionBreakpoints", breakpoints=[])
        assert (launch_lines(await stop.resume()), await client.finish()) == ([at("LOOP")], 0)


async def test_after_an_attach_nothing_is_put_into_the_program(waves):
    configuration = waves("HIP", "-DWAITS")
    with subprocess.Popen([configuration.pop("program")], stdin=subprocess.PIPE, stdout=subprocess.PIPE) as process:
        process.stdout.readline()
        async with stopped_at(SOURCE, "STAMP", "line", **configuration, processId=process.pid) as stop:
            process.stdin.close()
            assert (await stop.resume()).launch_label.endswith("gpu-dap didn't start the program")
        assert (process.wait(), "add-symbol-file" in configuration["logFile"].read_text()) == (0, False)


async def test_a_forked_child_notes_its_own_launches(waves):
    async with stopped_at(SOURCE, "STAMP", **waves("HIP", "-DFORKS")) as stop:
        await check_launches(stop)


async def test_a_runtime_that_has_no_room_for_a_jump_is_left_alone(waves):
    async with stopped_at(SOURCE, "STAMP", "line", **waves("HIP", library_flags=["-s", "-O2", "-DTOO_SHORT"])) as stop:
        assert (stop.launched_from, "has no room for a jump" in stop.launch_label) == ([], True)
        await stop.client.set_breakpoints(SOURCE)
        assert await stop.client.finish() == 0
