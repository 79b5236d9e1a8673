"""CUDA kernels on a real GPU, beside cuda-gdb."""

import asyncio
import functools
import subprocess
import time

from benchmarks.cpu import mebibytes
from benchmarks.harness import ROOT, compare, compile_once, line_with, ours, seconds
from gpu_dap.client import Client

LANES, BUGS = ROOT / "examples/cuda/lanes.cu", ROOT / "examples/cuda/bugs.cu"
TILE = line_with(LANES, "// TILE")


@functools.cache
def built(source):
    return compile_once(source.stem, "nvcc", "-arch=native", "-g", "-G", source)


async def last_block():
    arguments = ["diverge", "4096", "256"]

    async def reach():
        start = time.perf_counter()
        async with ours({LANES: [(TILE, "@block(4095) @thread(5)")]}, program=built(LANES), args=arguments) as stop:
            took = time.perf_counter() - start
            assert await stop.value("gid") == str(4095 * 256 + 5)
            return took

    async def reach_with_condition():
        commands = [
            f"break lanes.cu:{TILE}",
            "condition -force 1 blockIdx.x == 4095 && threadIdx.x == 5",
            "run",
            "print gid",
        ]
        options = [word for command in commands for word in ("-ex", command)]
        start = time.perf_counter()
        with subprocess.Popen(
            ["cuda-gdb", "-nx", "-batch", *options, "--args", built(LANES), *arguments],
            stdout=subprocess.PIPE,
            text=True,
        ) as peer:
            assert next(line for line in peer.stdout if line.startswith("$1")) == f"$1 = {4095 * 256 + 5}\n"
            return time.perf_counter() - start

    built(LANES)
    await compare(
        "process start to a lane in the last block of 1,048,576",
        "cuda-gdb's condition",
        reach,
        reach_with_condition,
        1 / 3,
        rounds=1,
    )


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


async def array_and_watch():
    async with ours({BUGS: [line_with(BUGS, "// ALLOCATED")]}, program=built(BUGS), args=["fill"]) as stop:
        print(f"statistics of 4 MB on the device: {await seconds(stop.array('out', 1 << 20)):.2f} s; goal 1 s")
        info = await stop.client.request("dataBreakpointInfo", name="out[160]", frameId=stop.frames[0]["id"])
        await stop.client.request("setDataBreakpoints", breakpoints=[{"dataId": info["dataId"]}])
        print(
            f"to the writer of a watched element, the fourth store of each of 64 lanes: "
            f"{await seconds(stop.resume()):.2f} s"
        )


BENCHMARKS = [last_block, pause, array_and_watch]
