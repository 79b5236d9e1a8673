"""MPI jobs, beside mdb."""

import asyncio
import os
import socket
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import psutil

from benchmarks.harness import BUILD, ROOT, compare, compile_once, line_with, ours
from gpu_dap.client import Client
from gpu_dap.targets.toolchains import OPEN_MPI, OPENCL

SOURCE, MPI = ROOT / "benchmarks/ranks.c", OPEN_MPI.prefix
SUM = line_with(SOURCE, "MPI_Allreduce")
ANY_MACHINE = {
    "OMPI_ALLOW_RUN_AS_ROOT": "1",
    "OMPI_ALLOW_RUN_AS_ROOT_CONFIRM": "1",
    "PRTE_MCA_rmaps_default_mapping_policy": ":oversubscribe",
}


def program():
    return compile_once(
        "ranks", "cc", "-g", SOURCE, f"-I{MPI}/include", f"-L{MPI}/lib", f"-Wl,-rpath,{MPI}/lib", "-lmpi"
    )


def job(ranks, *arguments):
    return {"program": MPI / "bin/mpiexec", "args": ["-n", str(ranks), program(), *arguments], "env": ANY_MACHINE}


async def sixteen_ranks():
    configuration = job(16)

    async def own():
        start = time.perf_counter()
        async with ours({SOURCE: [SUM]}, **configuration) as stop:
            seen = {await stop.value("rank")}
            while len(seen) < 16:
                stop = await stop.resume()
                seen.add(await stop.value("rank"))
            return time.perf_counter() - start

    async def peer():
        with tempfile.TemporaryDirectory() as home, socket.create_server(("127.0.0.1", 0)) as free:
            where = ["-h", "127.0.0.1", "-p", str(free.getsockname()[1])]
            free.close()
            script = f"command break ranks.c:{SUM}\ncommand continue\nquit\n"
            path = os.pathsep.join([f"{BUILD}/mdb/bin", f"{MPI}/bin", f"{OPENCL.prefix}/bin", os.environ["PATH"]])
            common = {"cwd": home, "env": os.environ | ANY_MACHINE | {"HOME": home, "PATH": path}, "text": True}
            launch = ["mdb", "launch", "-n", "16", "-b", "gdb", *where, "-t", configuration["args"][2]]
            start = time.perf_counter()
            server = psutil.Popen(launch, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL, **common)
            try:
                attach = ["mdb", "attach", *where, "--connection-attempts", "60"]
                while not Path(home, ".mdb/cert.pem").exists():
                    await asyncio.sleep(0.02)
                said = subprocess.run(attach, input=script, capture_output=True, timeout=120, **common).stdout
                assert said.count("MPI_Allreduce(") == 16, said
                return time.perf_counter() - start
            finally:
                for each in [*server.children(recursive=True), server]:
                    each.kill()

    await compare("16 ranks, from launch to a breakpoint in all", "mdb", own, peer, goal=0.5)


async def glance(client):
    start = time.perf_counter()
    await client.request("pause", threadId=1)
    stop = await client.stopped()
    await client.threads()
    return await stop.console("/where"), time.perf_counter() - start


async def hung_job():
    is_hung = asyncio.Event()
    async with Client.start(on_message=lambda message: "hung" in str(message) and is_hung.set()) as client:
        await client.launch(**job(64, "hang"))
        await client.request("configurationDone")
        await is_hung.wait()
        await asyncio.sleep(2)
        text, took = await glance(client)
        assert "ranks 0..2,4..63 in MPI_Allreduce" in text, text
        print(f"64 ranks, from a pause to `/where`: {took:.2f} s; goal 2 s: {'met' if took <= 2 else 'MISSED'}")


async def simulated_ranks():
    for ranks in (256, 1024, 4096):
        async with Client.start(command=[sys.executable, "-m", "benchmarks.simulated", str(ranks)]) as client:
            (adapter,) = psutil.Process().children()
            await client.launch(program="sh")
            await client.set_breakpoints(SOURCE, SUM)
            before, start = adapter.memory_info().rss, time.perf_counter()
            await client.request("configurationDone")
            text, _ = await glance(client)
            took, grown = time.perf_counter() - start, adapter.memory_info().rss - before
            assert f"ranks 0..2,4..{ranks - 1} in MPI_Allreduce" in text, text
        print(f"{ranks:,} simulated ranks: {1e6 * took / ranks:.0f} µs and {grown / ranks / 1024:.0f} KiB each")


BENCHMARKS = [sixteen_ranks, hung_job, simulated_ranks]
