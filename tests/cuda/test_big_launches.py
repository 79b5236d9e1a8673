"""Grids far larger than the GPU holds at once. These need the GPU: their transcripts would be huge."""

import asyncio
import itertools
import random

import pytest

from gpu_dap.client import SessionEnded
from tests.support import LANES, PROGRAMS, global_id, line_of, logged_by_block, session, stopped_at

pytestmark = [pytest.mark.asyncio, pytest.mark.gpu]
FEATURES = PROGRAMS / "features.cu"


async def test_a_million_lanes_cost_no_query_each(build_cuda, tmp_path):
    async with session() as client:
        await client.launch(
            program=build_cuda(LANES), args=["spin", "4096", "256"], maxLanes=100, logFile=tmp_path / "log"
        )
        await client.request("configurationDone")
        await asyncio.sleep(5)
        await client.request("pause", threadId=1)
        await client.stopped()
        assert sum(name.startswith("spin") for name in await client.threads()) == 100
        where = await client.request("gpu/where")
        assert 10_000 < where["resident"] < where["total"] == 1 << 20
        assert (tmp_path / "log").read_text().count("\n> ") < 300


async def test_a_lane_in_the_last_block(build_cuda):
    async with stopped_at(
        LANES,
        "ODD",
        "blockIdx.x == 4095 && threadIdx.x == 5",
        program=build_cuda(LANES),
        args=["diverge", "4096", "256"],
    ) as stop:
        assert await stop.value("gid") == str(4095 * 256 + 5)
        # The lanes that took its branch with it wait. The others don't match, so they may have ended.
        waiting = {f"diverge block (4095,0,0) thread ({x},0,0)" for x in range(1, 32, 2)}
        assert waiting <= set(await stop.client.threads())
        statistics = await stop.array("in", 1 << 20)
        assert (statistics["min"], statistics["max"]) == (100, 99 + (1 << 20))


@pytest.mark.parametrize("seed", range(4))
async def test_a_filter_finds_what_the_plain_condition_does(build_cuda, seed):
    """Every third warp is late, and one of the two lines is in a loop of three rounds."""
    choose = random.Random(seed)
    blocks, threads = choose.choice([3, 40, 3000]), choose.choice([48, 96, 256])
    wanted = choose.randrange(blocks * threads // 96) * 96 + choose.randrange(64 * (seed % 2), 96)
    marker, rounds = [("ARRIVED", 1), ("LOOP", 3)][seed // 2]
    configuration = {"program": build_cuda(FEATURES), "args": ["late", str(blocks), str(threads)]}
    for condition in [f"@global({wanted})", f"gid == {wanted}"][: 1 + (blocks < 100)]:
        async with stopped_at(FEATURES, marker, condition, **configuration) as stop:
            found = []
            with pytest.raises(SessionEnded):
                while True:
                    found.append(await global_id(stop))
                    stop = await stop.resume()
            assert found == [(wanted, 0, 0)] * rounds, condition


async def test_a_logpoint_misses_no_lane_and_repeats_none(build_cuda):
    async with session() as client:
        await client.launch(program=build_cuda(FEATURES), args=["late", "2048", "96"])
        await client.set_breakpoints(
            FEATURES, {"line": line_of(FEATURES, "LOOP"), "condition": "@thread(70)", "logMessage": "{round}"}
        )
        with pytest.raises(SessionEnded):
            await client.run()
        assert logged_by_block(client, "round") == list(itertools.product(range(2048), range(3)))


async def test_a_hit_count_is_exact(build_cuda):
    async with session() as client:
        await client.launch(program=build_cuda(FEATURES), args=["late", "2048", "96"])
        await client.set_breakpoints(
            FEATURES, {"line": line_of(FEATURES, "LOOP"), "condition": "@thread(70)", "hitCondition": str(3 * 2048)}
        )
        stop = await client.run()
        assert (stop.description, await stop.value("round")) == ("Breakpoint", "2")
        assert await client.finish() == 0
        assert len(client.seen.events("stopped")) == 1
