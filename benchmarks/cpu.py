"""Host code and OpenCL kernels, beside gdb."""

import json
import os
import re
import statistics
import subprocess
import sys
import tempfile
import time
from functools import partial
from pathlib import Path

import psutil

from benchmarks.harness import ROOT, compare, compile_once, gdb_dap, line_with, ours, seconds
from gpu_dap.client import Client
from gpu_dap.targets.toolchains import OPENCL

GDB = OPENCL.tool("gdb")
STEPS = ROOT / "benchmarks/steps.c"
HOST, BLUR = ROOT / "examples/opencl/host.c", ROOT / "examples/opencl/blur.cl"
TILED, LAUNCHES = ROOT / "benchmarks/tiled.cl", ROOT / "tests/programs/launches.c"
BUGS, SHOWN = ROOT / "examples/opencl/bugs.cl", ROOT / "tests/programs/shown.cl"
STORE = line_with(BLUR, "out[cell]")
DEBUG_BUILD = {
    "OCL_ICD_VENDORS": f"{OPENCL.prefix}/etc/OpenCL/vendors/intel-ocl-cpu.icd",
    "LD_LIBRARY_PATH": f"{OPENCL.prefix}/lib",
    "BUILD_OPTIONS": f'-g -cl-opt-disable -s "{BLUR}"',
}


def opencl_host(source):
    flags = f"-I{OPENCL.prefix}/include", f"-L{OPENCL.prefix}/lib", "-lOpenCL"
    return compile_once(source.stem, "cc", "-g", source, *flags)


def opencl(*grid, source=BLUR):
    return {"program": opencl_host(HOST), "args": [str(source), "blur", *grid]}


def steps_program():
    return {"program": compile_once("steps", "cc", "-g", STEPS)}


async def small_grid():
    launch = {HOST: [line_with(HOST, "check(clEnqueueNDRangeKernel")]}
    configuration = opencl("256x256", "16x16")

    async def reach(session, condition):
        async with session as stop:
            await stop.client.set_breakpoints(BLUR, (STORE, condition))
            start = time.perf_counter()
            stop = await stop.resume()
            took = time.perf_counter() - start
            assert await stop.value("cell") == str(250 * 256 + 250)
            return took

    await compare(
        "kernel launch to item (250,250) of 256 x 256",
        "gdb's condition",
        lambda: reach(ours(launch, **configuration), "@global(250,250)"),
        lambda: reach(
            gdb_dap(GDB, launch, DEBUG_BUILD, **configuration), "(__ocl_dbg_gid0 == 250) & (__ocl_dbg_gid1 == 250)"
        ),
        goal=0.01,
    )


async def run_alone(configuration):
    start, source = time.perf_counter(), configuration["args"][0]
    env = os.environ | DEBUG_BUILD | {"BUILD_OPTIONS": f'-g -cl-opt-disable -s "{source}"'}
    subprocess.run([configuration["program"], *configuration["args"]], env=env, check=True, capture_output=True)
    return time.perf_counter() - start


async def reach_far_item(work, configuration, breakpoints, goal, item=(4090, 4090, 0)):
    async def reach():
        async with ours(breakpoints, **configuration) as stop:
            took = time.perf_counter() - stop.client.launched_at
            assert (await stop.lane())["global"] == list(item)
            return took

    await compare(work, "the debug build alone", reach, lambda: run_alone(configuration), goal=goal)


async def large_grid():
    await reach_far_item(
        "`launch` to item (4090,4090) of 4096 x 4096",
        opencl("4096x4096", "16x16"),
        {BLUR: [(STORE, "@global(4090,4090)")]},
        goal=2,
    )


async def conditions():
    for work, source in (("a condition on locals", BLUR), ("the same with a barrier", TILED)):
        await reach_far_item(
            f"{work}, to that item",
            opencl("4096x4096", "16x16", source=source),
            {source: [(line_with(source, "out[cell]"), f"sum >= 0 && cell == {4090 * 4096 + 4090}")]},
            goal=1.5,
        )


async def many_launches():
    await reach_far_item(
        "`launch` to one item of the last of 10,000 launches",
        {"program": opencl_host(LAUNCHES), "args": [str(BLUR), "10000", "256", "16", "blur"]},
        {BLUR: [{"line": STORE, "condition": "@launch(9999) @global(200)"}]},
        goal=1.5,
        item=(200, 0, 0),
    )


def inspect_trace(configuration, *options):
    """The seconds that it takes, and the report."""
    command = [sys.executable, "-m", "gpu_dap", "inspect", "--json", "--trace", f"{BLUR}:{STORE}", *options]
    start = time.perf_counter()
    report = subprocess.run(
        [*command, "--", configuration["program"], *configuration["args"]], check=True, capture_output=True
    )
    return time.perf_counter() - start, json.loads(report.stdout)


async def saved_trace():
    configuration = opencl("1024x1024", "16x16")

    async def save():
        with tempfile.TemporaryDirectory() as folder:
            path = Path(folder, "rows.csv")
            took, _ = inspect_trace(configuration, "--print", "sum", "--print", "cell", "--save", path)
            assert path.read_bytes().count(b"\n") == 1 + 1024 * 1024
            return took

    work = "`inspect --trace --save` of two values from 1,048,576 items"
    await compare(work, "the debug build alone", save, lambda: run_alone(configuration), goal=5)


async def saved_structs():
    program = opencl_host(HOST), SHOWN, "shown", "1048576"
    inspect = sys.executable, "-m", "gpu_dap", "inspect", "--trace", f"{SHOWN}:{line_with(SHOWN, '// STORE')}"
    for name in ("item", "quad", "cell"):
        with tempfile.TemporaryDirectory() as folder:
            path, start = Path(folder, "rows.csv"), time.perf_counter()
            subprocess.run([*inspect, "--print", name, "--save", path, "--", *program], check=True, capture_output=True)
            print(f"`{name}` from 1,048,576 items, saved: {time.perf_counter() - start:.2f} s")
            assert path.read_bytes().count(b"\n") == 1 + 1048576


async def trace_table():
    for rows in (1024, 10240):
        async with Client.start() as client:
            start = time.perf_counter()
            await client.launch(**opencl(f"1024x{rows}", "16x16"))
            await client.set_breakpoints(BLUR, {"line": STORE, "logMessage": "/trace {sum} {cell}"})
            await client.request("configurationDone")
            await client.event("exited")
            took = {"run": time.perf_counter() - start}
            with tempfile.TemporaryDirectory() as folder:
                for work, command, arguments in [
                    ("first page", "gpu/traceRows", {}),
                    ("a later one", "gpu/traceRows", {"start": 500_000}),
                    ("sort", "gpu/traceRows", {"sort": "sum", "descending": True}),
                    ("filter", "gpu/traceRows", {"condition": "cell % 7 == 3"}),
                    ("plot", "gpu/tracePlot", {"column": "sum"}),
                    ("save", "gpu/exportTrace", {"path": f"{folder}/rows.csv"}),
                ]:
                    took[work] = await seconds(client.request(command, **arguments))
        print(f"a table of {1024 * rows:,} rows:", ", ".join(f"{work} {each:.3f} s" for work, each in took.items()))


async def trace_memory():
    peaks = []
    for side in (1024, 4096):
        async with Client.start() as client:
            await client.launch(**opencl(f"{side}x{side}", "16x16"))
            await client.set_breakpoints(BLUR, {"line": STORE, "logMessage": "{sum} {cell}"})
            with tempfile.TemporaryDirectory() as folder:
                await client.request("gpu/saveTrace", path=f"{folder}/rows.csv", expressions=["sum", "cell"])
                await client.request("configurationDone")
                await client.event("terminated")
                assert (await client.request("gpu/endTrace"))["rows"] == side * side
            status = Path(f"/proc/{client.transport.process.pid}/status").read_text()
            peaks.append(int(re.search(r"VmHWM:\s*(\d+)", status)[1]) / 1024)
    print(f"adapter's peak memory: {peaks[0]:.1f} MiB with 1,048,576 saved rows, {peaks[1]:.1f} MiB with 16,777,216")


async def first_stop():
    configuration = opencl("32x16", "8x4")

    async def reach(session):
        start = time.perf_counter()
        async with session:
            return time.perf_counter() - start

    await compare(
        "process start to the first stop in a kernel",
        "gdb -i dap",
        lambda: reach(ours({BLUR: [STORE]}, **configuration)),
        lambda: reach(gdb_dap(GDB, {BLUR: [STORE]}, DEBUG_BUILD, **configuration)),
        goal=1.25,
    )


async def step_and_look(stop):
    stop = await stop.step()
    scopes = (await stop.client.request("scopes", frameId=stop.frames[0]["id"]))["scopes"]
    for scope in scopes:
        if scope["name"] in ("Arguments", "Locals"):
            await stop.client.children(scope)
    return stop


async def host_code():
    configuration, loop = steps_program(), {STEPS: [line_with(STEPS, "// LOOP")]}

    async def steps(session):
        async with session as stop:
            await stop.client.set_breakpoints(STEPS)
            times = []
            for _ in range(200):
                start = time.perf_counter()
                stop = await step_and_look(stop)
                times.append(time.perf_counter() - start)
            return statistics.median(times)

    async def pages(session):
        async with session as stop:
            array = await stop.evaluate("million")
            starts = range(0, 1_000_000, 50_000)
            return statistics.median(
                [await seconds(stop.client.children(array, filter="indexed", start=at, count=100)) for at in starts]
            )

    for work, measure in (("`next`, then stack, scopes and locals", steps), ("100 elements of a million", pages)):
        await compare(
            work,
            "gdb -i dap",
            lambda measure=measure: measure(ours(loop, **configuration)),
            lambda measure=measure: measure(gdb_dap(GDB, loop, **configuration)),
            goal=1,
        )


async def check_memory():
    """From process start to the report, for an overrun in the last item and for a sound kernel."""

    async def timed(*command, has_finding):
        start = time.perf_counter()
        done = subprocess.run(command, capture_output=True, text=True)
        assert bool(re.search("Invalid write|writes 4 bytes", done.stdout + done.stderr)) == has_finding, done
        return time.perf_counter() - start

    inspect = sys.executable, "-m", "gpu_dap", "inspect", "--check", "memory", "--"
    oclgrind = "env", f"LD_LIBRARY_PATH={OPENCL.prefix}/lib", "oclgrind"
    for source, kernel in ((BUGS, "shift"), (BLUR, "blur")):
        run = partial(timed, has_finding=source == BUGS)
        program = opencl_host(HOST), source, kernel, "2048x2048", "16x16"
        work = f"`memory` on `{kernel}` of 2048 x 2048"
        await compare(work, "Oclgrind", partial(run, *inspect, *program), partial(run, *oclgrind, *program), goal=0.5)


def mebibytes(client):
    return psutil.Process(client.transport.process.pid).memory_info().rss / 2**20


async def memory():
    async with ours({STEPS: [line_with(STEPS, "// LOOP")]}, **steps_program()) as stop:
        await stop.client.set_breakpoints(STEPS)
        stop = await step_and_look(stop)
        first = mebibytes(stop.client)
        for _ in range(2000):
            stop = await step_and_look(stop)
        print(
            f"adapter's memory: {first:.1f} MiB at the first stop, "
            f"{mebibytes(stop.client):.1f} MiB after 2,000 steps; goal 80"
        )


async def soak():
    """Many sessions in a row leave nothing behind."""
    configuration, me = steps_program(), psutil.Process()
    descriptors = me.num_fds()
    for _ in range(200):
        async with ours({STEPS: [line_with(STEPS, "// LOOP")]}, **configuration) as stop:
            assert await stop.value("total") == "0"
    left = [process for process in psutil.process_iter(["exe"]) if process.info["exe"] == configuration["program"]]
    print(
        f"200 sessions: {len(left) + len(me.children(recursive=True))} processes "
        f"and {me.num_fds() - descriptors} descriptors left"
    )


BENCHMARKS = [
    small_grid,
    large_grid,
    conditions,
    many_launches,
    saved_trace,
    saved_structs,
    trace_table,
    trace_memory,
    first_stop,
    host_code,
    check_memory,
    memory,
    soak,
]
