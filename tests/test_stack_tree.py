"""The stacks of a job, merged into a tree."""

import asyncio

import pytest

from tests.support import KERNELS, RELAX, SOLVE, line_of, session, stopped_at

pytestmark = pytest.mark.asyncio


async def test_ranks_part_where_their_stacks_do(mpi):
    reduce = line_of(SOLVE, "REDUCE")
    async with session() as client:
        await client.launch(**mpi.job(3, "hang"))
        await client.set_breakpoints(RELAX, (line_of(RELAX, "HALVE"), "isinf(cell)"))
        stop = await client.run()
        await client.set_breakpoints(RELAX)
        while "  MPI_Allreduce: ranks 0..1" not in (text := await stop.console("/stacks")):
            await client.request("continue", threadId=1)
            await asyncio.sleep(0.2)
            await client.request("pause", threadId=1)
            stop = await client.stopped()
        assert f"main at solve.c:{reduce}: ranks 0..1\n  MPI_Allreduce: ranks 0..1" in text
        kernel, *hosts = (await client.request("gpu/stacks"))["stacks"]
        assert (kernel["function"], kernel["processes"], kernel["host"]) == ("relax", "rank 2", False)
        assert [thread["name"].partition(" (")[0] for thread in kernel["threads"]] == ["rank 2 relax item"]
        waiting = next(node for node in hosts if node["line"] == reduce)
        (call,) = waiting["children"]
        assert ([thread["name"][:6] for thread in call["threads"]], call["frameId"]) == (["rank 0", "rank 1"], None)
        assert (await client.request("evaluate", expression="rank", frameId=waiting["frameId"]))["result"] == "0"
        assert (waiting["count"], waiting["host"]) == (2, True)


async def test_each_node_has_its_own_frame(kernel):
    async with stopped_at(KERNELS, "TWICE", **kernel("plain", "1")) as stop:
        assert (await stop.console("/stacks")).split("\n")[:2] == [
            f"plain at kernels.cl:{line_of(KERNELS, 'CALL')}: 1 lane",
            f"  twice at kernels.cl:{line_of(KERNELS, 'TWICE')}: 1 lane",
        ]
        outer = (await stop.client.request("gpu/stacks"))["stacks"][0]
        assert [outer["children"][0]["frameId"], outer["frameId"]] == [frame["id"] for frame in stop.frames]
