"""CUDA kernels on a real GPU, beside cuda-gdb."""

import asyncio
import functools
import json
import subprocess
import sys
import tempfile
import time

from benchmarks.cpu import mebibytes
from benchmarks.harness import ROOT, compile_once, line_with, ours, seconds
from gpu_dap.client import Client

LANES = ROOT / "examples/cuda/lanes.cu"
KERNELS = ROOT / "benchmarks/kernels.cu"
# After this long, cuda-gdb's own condition counts as not coming.
PATIENCE = 10


@functools.cache
def built(source):
    return compile_once(source.stem, "nvcc", "-arch=native", "-g", "-G", source)


def report(work, took, goal, peer=""):
    print(f"{work}: {took:.2f} s; goal {goal} s: {'met' if took <= goal else 'MISSED'}{peer}", flush=True)


def inspect(mode, *options):
    """The seconds from process start to the report, and that."""
    command = [sys.executable, "-m", "gpu_dap", "inspect", "--json", *options, "--", built(KERNELS), mode]
    start = time.perf_counter()
    text = subprocess.run(command, stdout=subprocess.PIPE).stdout
    return time.perf_counter() - start, json.loads(text)


def with_cuda_gdb(mode, line, condition):
    commands = [f"break kernels.cu:{line}", f"condition -force 1 {condition}", "run", "print 1"]
    options = [word for command in commands for word in ("-ex", command)]
    command = [
        "timeout",
        "-s",
        "KILL",
        str(PATIENCE),
        "cuda-gdb",
        "-nx",
        "-batch",
        *options,
        "--args",
        built(KERNELS),
        mode,
    ]
    start = time.perf_counter()
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as peer:
        has_come = any(text.startswith("$1") for text in peer.stdout)
        took = time.perf_counter() - start
    return f"; cuda-gdb's condition: {f'{took:.1f} s' if has_come else f'over {PATIENCE} s'}"


async def one_lane():
    last_block = "blockIdx.x == 63 && blockIdx.y == 63 && threadIdx.x == 5 && threadIdx.y == 2 && start + k == 1000"
    for work, mode, marker, condition, plain, item in [
        ("one of 16.7 million lanes, by a filter", "ratio", "RATIO", "@global(16777000)", "cell == 16777000", 16777000),
        ("a NaN among them", "ratio", "RATIO", "in[cell] > count / 2 && quotient != quotient", "", (1 << 24) - 1000),
        (
            "one of them, by a condition with `pow`",
            "ratio",
            "RATIO",
            "pow(cell, 1.5) == 64e9",
            "cell == 16000000",
            16000000,
        ),
        (
            "a lane of the 2,000th launch",
            "steps",
            "RELAX",
            "@launch(1999) @global(777)",
            "rate > 1.9995f && cell == 777",
            777,
        ),
        ("the inner loop of a 1024² product, in the last block", "product", "PRODUCT", last_block, "", 1013),
        (
            "the same, by locals alone",
            "product",
            "PRODUCT",
            "start + k == 1000 && row * column == 1023 * 1023",
            "",
            1023,
        ),
    ]:
        line = line_with(KERNELS, f"// {marker}")
        took, found = inspect(mode, "--break", f"kernels.cu:{line} {condition}")
        assert found["lane"]["global"][0] == item, found
        report(f"inspect, to {work}", took, 3, with_cuda_gdb(mode, line, plain or condition) if PATIENCE else "")


async def cuda_checks():
    start = time.perf_counter()
    said = subprocess.run(["compute-sanitizer", built(KERNELS), "copy"], capture_output=True, text=True).stdout
    peer = time.perf_counter() - start
    assert "Invalid __global__ write" in said, said
    took, found = inspect("copy", "--check", "memory")
    assert found["lane"]["global"][0] == (1 << 24) - 1, found
    report(
        "inspect, to an overrun in the last of 16.7 million lanes", took, round(peer + 2, 2), f"; the peer {peer:.2f} s"
    )
    took, found = inspect("ratio", "--check", "nan")
    assert found["lane"]["global"][0] == (1 << 24) - 1000, found
    report("inspect, to the one of 16.7 million lanes that makes a NaN", took, 5)
    for check, tool in (("memory", "memcheck"), ("race", "racecheck"), ("init", "initcheck")):
        start = time.perf_counter()
        subprocess.run(
            ["timeout", str(PATIENCE), "compute-sanitizer", "--tool", tool, built(KERNELS), "product"],
            capture_output=True,
        )
        peer = time.perf_counter() - start
        took, found = inspect("product", "--check", check)
        assert found["exitCode"] == 0, found
        print(
            f"`{check}` through a sound 1024² product: {took:.2f} s; {tool} {'over ' * (peer > PATIENCE)}{peer:.2f} s"
        )


async def cuda_trace():
    place = f"kernels.cu:{line_with(KERNELS, '// WAVE')}"
    for work, shown in (("two values", ["cell", "height"]), ("a `float2`", ["point"])):
        with tempfile.TemporaryDirectory() as folder:
            options = [word for text in shown for word in ("--print", text)]
            took, found = inspect("wave", "--trace", place, *options, "--save", f"{folder}/rows.csv")
        assert found["saved"]["rows"] == 1 << 20
        report(f"inspect, {work} from each of 1,048,576 lanes, saved", took, 5)


async def writer():
    async with ours({KERNELS: [line_with(KERNELS, "// READY")]}, program=built(KERNELS), args=["ratio"]) as stop:
        print(f"statistics of 4 MB on the device: {await seconds(stop.array('out', 1 << 20)):.2f} s; goal 1 s")
        start = time.perf_counter()
        info = await stop.client.request("dataBreakpointInfo", name="out[16000000]", frameId=stop.frames[0]["id"])
        await stop.client.request("setDataBreakpoints", breakpoints=[{"dataId": info["dataId"]}])
        stop = await stop.resume()
        report("from a data breakpoint to its writer among 16.7 million lanes", time.perf_counter() - start, 5)
        assert await stop.value("cell") == "16000000"


async def across_grid():
    async with ours(
        {LANES: [(line_with(LANES, "// SPIN"), "turns == 0")]}, program=built(LANES), args=["spin", "64", "256"]
    ) as stop:
        start = time.perf_counter()
        found = await stop.across("*flag + threadIdx.x", "grid")
        report("/across grid, over 16,384 lanes", time.perf_counter() - start, 3)
        assert [each["value"] for each in found["values"]] == [str(100 + rank % 256) for rank in range(16384)]


async def pause():
    async def look(blocks):
        async with Client.start() as client:
            await client.launch(program=built(LANES), args=["spin", str(blocks), "256"])
            await client.request("configurationDone")
            await asyncio.sleep(3)
            start = time.perf_counter()
            await client.request("pause", threadId=1)
            stop = await client.stopped()
            await client.threads()
            assert "turns" in await stop.locals()
            return time.perf_counter() - start, mebibytes(client)

    (full, memory), (few, _) = await look(4096), await look(2)
    verdict = "met" if full - few <= 1 else "MISSED"
    print(
        f"pause, threads, stack and locals: {full:.2f} s with a full GPU, {few:.2f} s with 2 blocks; "
        f"goal 1 s more: {verdict}"
    )
    print(f"adapter's memory with a million lanes: {memory:.1f} MiB; goal 80")


async def pytorch():
    def took(*debugger):
        start = time.perf_counter()
        done = subprocess.run([*debugger, sys.executable, ROOT / "benchmarks/train.py"], capture_output=True, text=True)
        assert "e-0" in done.stdout + done.stderr, done
        return time.perf_counter() - start

    # The first run only fills the caches.
    subprocess.run([sys.executable, "-c", "import torch._dynamo; torch.ones(1, device='cuda')"], check=True)
    running = ("-nx", "-batch", "-ex", "run", "--args")
    alone, peer, floor = (
        took(),
        took("cuda-gdb", *running),
        took("cuda-gdb", "-iex", "set auto-solib-add off", *running),
    )
    added = took(sys.executable, "-m", "gpu_dap", "inspect", "--") - alone
    context = f"; alone it takes {alone:.1f} s, and cuda-gdb adds {peer - alone:.1f} s"
    context += f", or {floor - alone:.1f} s with no symbols"
    report("Added to a PyTorch script", added, round((peer - alone) / 2, 1), context)


BENCHMARKS = [pytorch, one_lane, cuda_checks, cuda_trace, writer, across_grid, pause]
