"""Launches, filters and jobs, where the debugger has a thread for each wave. The other targets have their own tests."""

import shlex

import pytest

from tests.support import global_id, rank_of, session, traps

pytestmark = pytest.mark.asyncio


async def test_break_on_launch_stops_once_in_each_launch_on_the_first_line(simd):
    async with simd.launched(rounds=2, breakOnLaunch=True) as client:
        first = await client.run()
        launches = [(first.reason, first.line, await first.lane())]
        second = await first.resume()
        launches.append((second.reason, second.line, await second.lane()))
        for number, (reason, line, lane) in enumerate(launches):
            assert (reason, lane["global"], lane["launch"]) == ("entry", [0, 0, 0], number)
            assert simd.line("TILE") - 5 <= line <= simd.line("TILE") - 3
        assert await client.finish() == 0


async def test_a_launch_filter_stops_in_its_launches_alone(simd):
    async with simd.stopped_at("AFTER", "@launch(2..3) @global(53)", rounds=5) as stop:
        assert ((await stop.lane())["launch"], await stop.value("gid")) == (2, "53")
        stop = await stop.resume()
        await stop.client.set_breakpoints(simd.source)
        stop = await stop.step()
        assert ((await stop.lane())["launch"], stop.line) == (3, simd.line("AFTER") + 1)
        await stop.client.set_breakpoints(simd.source, (simd.line("TILE"), "@launch(4) @global(5)"))
        assert (await (await stop.resume()).lane())["launch"] == 4
        assert await stop.client.finish() == 0


async def test_waves_pass_a_breakpoint_for_a_later_launch_without_a_halt(simd, log):
    async with simd.stopped_at("JOINED", "@launch(5)", groups=20, size=64, rounds=6) as stop:
        assert (await stop.lane())["launch"] == 5
    # Each launch halts as it begins, and the one before halts in every wave.
    assert traps(log) <= 6 + 20 * 64 // 16 + 1


async def test_the_debugger_checks_a_filter_and_a_condition_without_a_halt(simd, log):
    async with simd.stopped_at("JOINED", "@block(20) && gid % 48 == 40", groups=30) as stop:
        assert await global_id(stop) == (1000, 0, 0)
        assert await stop.client.finish() == 0
    assert traps(log) <= 2


async def test_the_launchs_stack(simd, request):
    async with simd.stopped_at("JOINED", "@global(53)", rounds=3) as stop:
        if not request.config.getoption("--hardware", None):
            # The model has no host code to note a stack in.
            assert (stop.launched_from, "no call has named this kernel" in stop.launch_label) == ([], True)
            return
        line = simd.source.read_text().splitlines()[stop.launched_from[-1]["line"] - 1]
        assert (stop.launched_from[-1]["name"], "rounds--" in line) == ("main", True)


async def test_a_job_stops_in_one_rank_and_ends(simd):
    configuration = simd.configuration("diverge", 2, 48)
    command = shlex.join([str(configuration["program"]), *configuration["args"]])
    script = "".join(f"PMI_SIZE=2 PMI_RANK={rank} {command} &\n" for rank in range(2)) + "wait"
    async with session() as client:
        await client.launch(**configuration | {"program": "sh", "args": ["-c", script]})
        await client.set_breakpoints(simd.source, (simd.line("JOINED"), "@rank(1) @launch(0) @global(53)"))
        stop = await client.run()
        assert (await rank_of(stop), await stop.value("gid")) == (1, "53")
        assert f"rank 1 {simd.name(53)}" in await client.threads()
        assert "rank 1: " in await stop.console("/where")
        assert await client.finish() == 0
        assert client.seen.output("stdout").count("out[0] = 149") == 2
