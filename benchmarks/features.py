"""Each feature of the CPU target, on a usual input and on one that is ten times as large."""

import asyncio
import contextlib
import os
import subprocess
import sys
import time
from collections import defaultdict
from dataclasses import dataclass
from pathlib import Path

import psutil

from benchmarks import jobs
from benchmarks.cpu import DEBUG_BUILD, HOST, LAUNCHES, opencl_host
from benchmarks.harness import BUILD, ROOT, compile_once, line_with, ours
from gpu_dap.client import Client
from gpu_dap.model.config import CHECK_NAMES
from gpu_dap.targets.toolchains import SYCL

KERNEL, SYCL_PROGRAM = ROOT / "benchmarks/features.cl", ROOT / "benchmarks/features.cpp"
SCALES = 1, 10


@dataclass
class Work:
    """One of the two programs, at a scale."""

    source: Path
    scale: int
    # What comes before and after the sizes in its command.
    before: list
    after: tuple = ()

    def __post_init__(self):
        self.items, self.group, self.logged = self.scale << 20, self.scale << 8, self.scale << 14
        self.command = [*map(str, [*self.before, self.items, self.group, *self.after])]
        self.configuration = {"program": self.command[0], "args": self.command[1:]}
        self.load, self.store = (line_with(self.source, f"// {marker}") for marker in ("LOAD", "STORE"))
        # The last item of the first group comes to the first line with all the others at the barrier.
        self.crowded = f"@global({self.group - 1})"
        self.last = f"@global({self.items - 1})"
        self.env = os.environ | DEBUG_BUILD | {"BUILD_OPTIONS": f'-g -cl-opt-disable -s "{self.source}" -DHANG'}

    @property
    def is_sycl(self):
        return self.source == SYCL_PROGRAM

    @property
    def array(self):
        return "in" if self.is_sycl else f"in,{self.items}"

    def stop(self, line, condition):
        return ours({self.source: [(line, condition)]}, **self.configuration)


def opencl_works():
    return [Work(KERNEL, scale, [opencl_host(HOST), KERNEL, "smooth"]) for scale in SCALES]


def sycl_works():
    os.environ["ICPXCFG"] = f"{SYCL.prefix}/bin/x86_64-conda-linux-gnu-icpx.cfg"
    flags = "-fsycl", "-g", "-O0", "-w", f"-Wl,-rpath,{SYCL.prefix}/lib"
    program = compile_once("features", SYCL.tool("icpx"), *flags, SYCL_PROGRAM)
    return [Work(SYCL_PROGRAM, scale, [program]) for scale in SCALES]


def processor_time():
    """Of this process and its descendants, living or ended."""
    total = 0
    for process in [psutil.Process(), *psutil.Process().children(recursive=True)]:
        with contextlib.suppress(psutil.NoSuchProcess):
            total += sum(process.cpu_times()[:4])
    return total


class Table:
    """A row for each feature, with its time at each scale. Processor time changes less with the machine's load."""

    def __init__(self, title):
        self._rows = defaultdict(list)
        print(f"{title}: seconds (and processor seconds) at the usual size, and at ten times that")

    @contextlib.contextmanager
    def timing(self, feature):
        used, start = processor_time(), time.perf_counter()
        yield
        took, row = time.perf_counter() - start, self._rows[feature]
        row.append(f"{took:8.3f} ({processor_time() - used:6.2f})")
        if len(row) == len(SCALES):
            print(f"  {feature:44}", *row, flush=True)


async def look(stop):
    """What an editor asks at each stop."""
    await stop.client.threads()
    return await stop.locals()


async def alone(work, table):
    env = work.env | {"BUILD_OPTIONS": work.env["BUILD_OPTIONS"].removesuffix(" -DHANG")}
    if work.is_sycl:
        env["LD_LIBRARY_PATH"] = f"{SYCL.prefix}/lib"
    with table.timing("the debug build alone"):
        subprocess.run(work.command, env=env, check=True, capture_output=True)


async def to_the_last_item(work, table):
    for feature, condition in (("filter", work.last), ("condition", f"sum >= 0 && cell == {work.items - 1}")):
        with table.timing(f"{feature}, to the last item"):
            async with work.stop(work.store, condition) as stop:
                assert await stop.value("cell") == str(work.items - 1)


async def logpoint(work, table):
    lines = []
    with table.timing("logpoint, 16,384 lines"):
        async with Client.start(on_message=lambda each: "data" in each.get("body", ()) and lines.append(1)) as client:
            await client.launch(**work.configuration)
            point = {"line": work.store, "condition": "cell % 64 == 0", "logMessage": "{sum}"}
            await client.set_breakpoints(work.source, point)
            await client.request("configurationDone")
            await client.event("terminated")
    assert len(lines) == work.logged


async def at_a_stop(work, table):
    async with work.stop(work.load, work.crowded) as stop:
        with table.timing("threads and locals"):
            assert (await look(stop))["cell"] == str(work.group - 1)
        with table.timing("the launch's stack"):
            assert (await stop.client.thread(stop.thread_id)).launched_from
        with table.timing("/where"):
            assert "such as" in await stop.console("/where")
        with table.timing("the map of lanes"):
            assert len((await stop.client.request("gpu/grid", threadId=stop.thread_id))["lanes"]) == work.group
        with table.timing("/focus, and locals"):
            assert (await look(await stop.client.focus(7)))["cell"] == "7"
        for expression in ("cell", "tile[lane]"):
            with table.timing(f"/across {expression}"):
                found = (await stop.across(expression))["values"]
            assert [each["value"] for each in found[:-1]] == list(map(str, range(work.group - 1)))
        with table.timing("/array"):
            assert (await stop.array(work.array))["max"] == work.items - 1
        with table.timing("the array's last 100 elements"):
            paging = {"filter": "indexed", "start": work.items - 100, "count": 100}
            assert len(await stop.client.children(await stop.evaluate(work.array), **paging)) == 100


async def steps(work, table):
    async with work.stop(work.load, work.crowded) as stop:
        await stop.client.set_breakpoints(work.source)
        with table.timing("two steps, over a barrier"):
            for _ in range(2):
                await look(stop := await stop.step())
        with table.timing("six steps in a loop"):
            for _ in range(6):
                await look(stop := await stop.step())
        assert await stop.value("cell") == str(work.group - 1)


async def data_breakpoint(work, table):
    async with work.stop(work.load, "@global(0)") as stop:
        await stop.client.set_breakpoints(work.source)
        name = f"out[{work.items - 1}]"
        with table.timing("data breakpoint, to the last item"):
            found = await stop.client.request("dataBreakpointInfo", name=name, frameId=stop.frames[0]["id"])
            await stop.client.request("setDataBreakpoints", breakpoints=[{"dataId": found["dataId"]}])
            assert (await (await stop.resume()).lane())["global"][0] == work.items - 1


async def containers(work, table):
    if not work.is_sycl:
        return
    async with work.stop(line_with(work.source, "// HOST"), "") as stop:
        with table.timing("host locals, with containers"):
            await look(stop)
        for name, size in (("cells", work.items), ("ordered", work.items // 128), ("hashed", work.items // 128)):
            with table.timing(f"the last 100 elements of `{name}`"):
                paging = {"filter": "indexed", "start": size - 100, "count": 100}
                assert len(await stop.client.children(await stop.evaluate(name), **paging)) == 100


async def long_kernel(work, table):
    """Of 200 lines, with 20 more variables and 4 more barriers."""
    if work.is_sycl:
        return
    lines = [
        ("barrier(CLK_LOCAL_MEM_FENCE); " * (line % 50 == 0) + f"float v{line} = sum;")
        if line % 10 == 0
        else f"if (sum > {line}) sum -= weight(lane) * v{line // 10 * 10};"
        for line in range(200 * work.scale)
    ]
    source = BUILD / "long.cl"
    source.write_text(KERNEL.read_text().replace("// MORE", "\n".join(lines)))
    program = {"program": opencl_host(HOST), "args": [str(source), "smooth", "1024", "64"]}
    async with contextlib.AsyncExitStack() as session:
        with table.timing("a kernel of 200 lines: to its end, and locals"):
            points = {source: [(line_with(source, "// STORE") - 10, "@global(1000)")]}
            stop = await session.enter_async_context(ours(points, **program))
            assert (await look(stop))["cell"] == "1000"
        with table.timing("a kernel of 200 lines: a step"):
            assert (await look(await stop.step()))["cell"] == "1000"


def inspect(*words, status=0):
    done = subprocess.run(
        [sys.executable, "-m", "gpu_dap", "inspect", *map(str, words)], capture_output=True, text=True
    )
    assert done.returncode == status, done
    return done.stdout


async def reports(work, table):
    program = "--", *work.command
    with table.timing("filter, to the last item"):
        assert f"item ({work.items - 1},0,0)" in inspect("--break", f"{work.source}:{work.store} {work.last}", *program)
    with table.timing("--where --across --array"):
        asked = "--where", "--across", "cell", "--array", work.array
        assert "in steps of 1" in inspect("--break", f"{work.source}:{work.load} {work.crowded}", *asked, *program)


async def traces(work, table):
    trace, program = ("--print", "sum", "--trace"), ("--", *work.command)
    with table.timing("--trace, 16,384 rows"):
        assert inspect(*trace, f"{work.source}:{work.store} cell % 64 == 0", *program).count("\n(") == work.logged
    (path := BUILD / "rows.csv").unlink(missing_ok=True)
    with table.timing("--trace --save, every item"):
        assert f"Saved {work.items:,} rows" in inspect("--save", path, *trace, f"{work.source}:{work.store}", *program)
    path.unlink()


async def checks(work, table):
    for name in CHECK_NAMES:
        with table.timing(f"--check {name}"):
            inspect("--check", name, "--", *work.command)


async def attach(work, table):
    env = work.env | {"LD_LIBRARY_PATH": f"{SYCL.prefix}/lib"} if work.is_sycl else work.env
    program = psutil.Popen([*work.command, *["hang"] * work.is_sycl], env=env)
    try:
        # By then its kernel is running.
        while sum(program.cpu_times()[:2]) < 4:
            await asyncio.sleep(0.1)
        with table.timing("--pid --where, on a hung kernel"):
            assert "such as" in inspect("--pid", program.pid, "--where")
    finally:
        program.kill()
        program.wait()


async def launches(work, table):
    if work.is_sycl:
        return
    rounds = 10_000 * work.scale
    program = opencl_host(LAUNCHES), KERNEL, rounds, 256, 16, "smooth"
    with table.timing("@launch, the last of 10,000"):
        assert "launched from" in inspect("--break", f"{KERNEL}:{work.store} @launch({rounds - 1})", "--", *program)


async def builds(work, table):
    if work.is_sycl:
        return
    rounds = 10 * work.scale
    program = "env", "REBUILD=1", opencl_host(LAUNCHES), KERNEL, rounds, 256, 16, "smooth"
    with table.timing("@launch, in the last of 10 builds"):
        assert "launched from" in inspect("--break", f"{KERNEL}:{work.store} @launch({rounds - 1})", "--", *program)


async def calling_conditions(work, table):
    for feature, test in (("`pow` and `tanh`", "tanh(pow(sum, 0.1f)) > 0"), ("its own function", "weight(cell) > 0")):
        point = f"{work.source}:{work.store} {test} && cell == {work.items - 1}"
        with table.timing(f"a condition that calls {feature}"):
            assert f"item ({work.items - 1},0,0)" in inspect("--break", point, "--", *work.command)


async def halting_condition(work, table):
    """No probe can read a variable of the debugger's."""
    if work.is_sycl:
        return
    point = f"{KERNEL}:{work.store} $_thread && cell == {work.group - 1}"
    with table.timing("a condition that halts each of 256 items"):
        assert "launched from" in inspect("--break", point, "--", *work.before, work.group, 64)


async def ranks(work, table):
    if work.is_sycl:
        return
    job = jobs.job(4 * work.scale)
    os.environ.update(job["env"])
    with table.timing("a job of 4 ranks: --where --across"):
        asked = "--break", f"{jobs.SOURCE}:{jobs.SUM} @rank(3)", "--where", "--across", "job rank"
        assert "rank 3" in inspect(*asked, "--", job["program"], *job["args"])


async def run(title, measures):
    for language, works in (("OpenCL", opencl_works()), ("SYCL", sycl_works())):
        table = Table(f"{language}, through {title}")
        for measure in measures:
            for work in works:
                await measure(work, table)


async def client_features():
    await run(
        "the Python client", [to_the_last_item, logpoint, at_a_stop, steps, data_breakpoint, containers, long_kernel]
    )


async def inspect_features():
    conditions = calling_conditions, halting_condition
    await run("inspect", [alone, reports, traces, checks, attach, launches, builds, *conditions, ranks])


BENCHMARKS = [client_features, inspect_features]
