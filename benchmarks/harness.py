"""Runs gpu-dap and a peer through the same client, in turn, and prints the ratio."""

import contextlib
import os
import statistics
import subprocess
import time
from pathlib import Path

from gpu_dap.client import Client

ROOT = Path(__file__).parent.parent
BUILD = ROOT / "build"


def compile_once(name, *command):
    BUILD.mkdir(exist_ok=True)
    subprocess.run([*map(str, command), "-o", BUILD / name], check=True)
    return str(BUILD / name)


def line_with(path, text):
    return next(number for number, line in enumerate(path.read_text().splitlines(), 1) if text in line)


@contextlib.asynccontextmanager
async def ours(breakpoints, **configuration):
    """Gives the first stop. `breakpoints` maps each file to its lines and conditions."""
    async with Client.start() as client:
        client.launched_at = time.perf_counter()
        await client.launch(**configuration)
        for path, entries in breakpoints.items():
            await client.set_breakpoints(path, *entries)
        yield await client.run()


@contextlib.asynccontextmanager
async def gdb_dap(gdb, breakpoints, env=None, **configuration):
    """The same with gdb's own adapter, which answers `launch` only after `configurationDone`."""
    command = [gdb, "--nx", "-iex", "set auto-load safe-path /nonexistent", "-i", "dap"]
    async with Client.start(command=command, env=os.environ | (env or {}), supportsVariablePaging=True) as client:
        client.transport.send("launch", configuration)
        for path, entries in breakpoints.items():
            await client.set_breakpoints(path, *entries)
        yield await client.run()
        await client.request("disconnect", terminateDebuggee=True)


async def seconds(action):
    start = time.perf_counter()
    await action
    return time.perf_counter() - start


async def compare(work, peer_name, measure_ours, measure_peer, goal, rounds=3):
    """`goal` is the most that ours may take, as a multiple of the peer. Medians of alternating rounds."""
    pairs = [(await measure_ours(), await measure_peer()) for _ in range(rounds)]
    own, peer = (statistics.median(column) for column in zip(*pairs, strict=True))
    verdict = "met" if own <= goal * peer else "MISSED"
    print(
        f"{work}: {own * 1000:,.1f} ms; {peer_name}: {peer * 1000:,.1f} ms; "
        f"ratio {own / peer:.3g}, goal {goal:.3g}: {verdict}",
        flush=True,
    )
