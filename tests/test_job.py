"""MPI jobs, under the real Open MPI and MPICH."""

import asyncio
import csv
import json
import os
import subprocess
import sys

import psutil
import pytest
from hypothesis import given
from hypothesis import strategies as st

from gpu_dap.client import RequestFailed
from gpu_dap.expressions.conditions import parse_condition
from gpu_dap.model.processes import folded, rank_in
from tests.support import RELAX, RUNTIME_ENV, SOLVE, line_of, rank_of, run_to_end, session, stopped_at, until_printed

asynchronous = pytest.mark.asyncio
both = pytest.mark.parametrize("mpi", ["openmpi", "mpich"], indirect=True)


@both
@asynchronous
async def test_a_lane_of_one_rank(mpi):
    async with stopped_at(RELAX, "HALVE", "@rank(2) @launch(1) @global(5) && cell > 200", **mpi.job(3)) as stop:
        lane, names = await stop.lane(), list(await stop.client.threads())
        assert (await stop.value("cell"), lane["process"]["rank"], lane["launch"]) == ("206", 2, 1)
        assert (names[0], lane["process"]["host"]) == ("rank 2 relax item (5,0,0)", os.uname().nodename)
        assert {name[:7] for name in names} == {"rank 0 ", "rank 1 ", "rank 2 "}
        assert await stop.client.finish() == 0
        assert (stop.client.seen.output("stdout"), stop.client.seen.output()) == (mpi.alone(3), "")


@asynchronous
async def test_each_rank_stops_once_and_counts_its_own_hits(mpi):
    async with session() as client:
        await client.launch(**mpi.job(3))
        await client.set_breakpoints(SOLVE, {"line": line_of(SOLVE, "REDUCE"), "hitCondition": "==2"})
        stops, stop = [], None
        for _ in range(3):
            stop = await (stop.resume() if stop else client.run())
            stops.append((await rank_of(stop), await stop.value("rank"), await stop.value("round")))
        assert (sorted(stops), await client.finish()) == ([(rank, str(rank), "1") for rank in range(3)], 0)


@both
@asynchronous
async def test_a_step_gets_past_a_collective(mpi):
    async with stopped_at(SOLVE, "REDUCE", **mpi.job(3)) as stop:
        rank, stop = await rank_of(stop), await stop.step()
        assert (stop.reason, stop.line, await rank_of(stop)) == ("step", line_of(SOLVE, "REDUCED"), rank)
        assert f"round 0: {float(await stop.value('total')):g}\n" in mpi.alone(3)
        assert "passed a breakpoint" in stop.client.seen.output()
        await stop.client.set_breakpoints(SOLVE)
        assert await stop.client.finish() == 0


@asynchronous
async def test_a_hang_at_a_glance(mpi):
    async with session() as client:
        await client.launch(**mpi.job(4, "hang"), maxLanes=4)
        await client.set_breakpoints(
            RELAX, {"line": line_of(RELAX, "READ"), "condition": "isinf(cells[i])", "logMessage": "odd"}
        )
        await client.request("configurationDone")
        text = ""
        while "ranks 0..2 in MPI_Allreduce" not in text or "odd" not in client.seen.output():
            if text:
                await client.request("continue", threadId=1)
            await until_printed(client, "round 0")
            await asyncio.sleep(0.2)
            assert len(await client.threads()) == 4
            await client.request("pause", threadId=1)
            stop = await client.stopped()
            text = await stop.console("/where")
        assert f"ranks 0..2 in MPI_Allreduce from solve.c:{line_of(SOLVE, 'REDUCE')}\n" in f"{text}\n"
        assert "[rank 3 relax item (5,0,0)] odd\n" in client.seen.output()
        body = await client.request("gpu/where")
        assert (body["resident"], body["locations"][0]["ranks"], await rank_of(stop)) == (1, "3", 3)
        assert await stop.console("/across job cell") == "ranks 0..2: <not in relax>\nrank 3: inf"
        await stop.console("/focus @rank(1)")
        stop = await client.stopped()
        assert await stop.console("/across job isinf(cells[5])") == "ranks 0..2: 0\nrank 3: 1"
        values = (await stop.across("rank", "job"))["values"]
        assert [(each["process"]["rank"], each["value"]) for each in values] == [(n, str(n)) for n in range(4)]
        with pytest.raises(RequestFailed, match="No running process has that rank"):
            await stop.console("/focus @rank(9)")


@asynchronous
async def test_the_first_fault_is_the_one_reported(mpi):
    async with stopped_at(SOLVE, "WAIT", "@rank(1)", **mpi.job(2)) as stop:
        await stop.client.set_breakpoints(SOLVE)
        await stop.value("queue = (cl_command_queue)8")
        stop = await stop.resume()
        assert (stop.reason, await rank_of(stop)) == ("exception", 1)
        assert await stop.client.finish() != 0


@asynchronous
async def test_a_rank_that_no_process_has(mpi):
    async with session() as client:
        await client.launch(**mpi.job(2))
        await client.set_breakpoints(SOLVE, (line_of(SOLVE, "WAIT"), "@rank(7)"))
        assert await run_to_end(client) == 0
        assert "No process had that rank." in client.seen.output()


def inspect(*words):
    done = subprocess.run(
        [sys.executable, "-m", "gpu_dap", "inspect", "--json", *map(str, words)], stdout=subprocess.PIPE
    )
    return done.returncode, json.loads(done.stdout)


def test_a_saved_trace_has_ranks(mpi, tmp_path):
    location = f"relax.cl:{line_of(RELAX, 'READ')} @global(3) @launch(2)"
    status, _ = inspect("--trace", location, "--print", "cells[i]", "--save", tmp_path / "t.csv", "--", *mpi.command(2))
    with open(tmp_path / "t.csv") as file:
        assert sorted((row["rank"], row["x"], row["cells[i]"]) for row in csv.DictReader(file)) == [
            ("0", "3", "5"),
            ("1", "3", "105"),
        ]
    assert status == 0


@both
def test_a_hung_job_is_reported_and_left_running(mpi):
    environment = os.environ | RUNTIME_ENV
    with subprocess.Popen(["stdbuf", "-oL", *mpi.command(3, "hang")], env=environment, stdout=subprocess.PIPE) as job:
        try:
            assert job.stdout.readline().startswith(b"round 0")
            status, report = inspect("--pid", job.pid, "--where")
            hosts = {each["ranks"]: each["function"] for each in report["where"]["locations"]}
            assert (status, hosts["0..1"], "2" in hosts) == (0, "MPI_Allreduce", True)
            ranks = [each for each in psutil.Process(job.pid).children(True) if each.name().startswith("solve")]
            assert report["process"]["pid"] in [each.pid for each in ranks]
            assert [each.status() in ("running", "sleeping") for each in ranks] == [True] * 3
        finally:
            for each in [*psutil.Process(job.pid).children(True), job]:
                each.kill()


@given(st.sets(st.integers(0, 40), min_size=1))
def test_folded_ranks_are_a_filter_for_the_same(ranks):
    condition = parse_condition(f"@rank({folded(ranks)}) && x")
    assert ({rank for rank in range(42) if condition.admits_rank(rank)}, condition.filter) == (ranks, None)


def test_a_batch_scripts_own_rank_is_not_its_childrens():
    batch = {"SLURM_PROCID": "0", "SLURM_NTASKS": "4"}
    step = batch | {"SLURM_STEP_ID": "0"}
    found = [rank_in(each, batch) for each in (batch, step, step | {"RANK": "3", "WORLD_SIZE": "8"}, {"RANK": "3"})]
    assert found == [None, 0, 3, None]


@pytest.mark.parametrize("mpi", ["openmpi"], indirect=True)
@asynchronous
async def test_a_function_breakpoint_in_a_library_under_mpi(mpi):
    async with session() as client:
        await client.launch(**mpi.job(1))
        await client.request("setFunctionBreakpoints", breakpoints=[{"name": "PMIx_Init"}])
        stop = await client.run()
        assert (stop.function, stop.frames[-1]["name"]) == ("PMIx_Init", "main")
        assert (next(iter(await client.threads()))[:6], await rank_of(stop)) == ("host 1", 0)
