"""How every target stops, steps, changes and ends a kernel."""

import asyncio
import contextlib

import pytest

from gpu_dap.client import RequestFailed, SessionEnded
from tests.support import global_id

pytestmark = pytest.mark.asyncio


async def step_to(stop, line, forbidden=()):
    """Compilers differ in whether a brace is a line, so allow a few steps."""
    thread = stop.thread_id
    for _ in range(4):
        stop = await stop.step()
        assert (stop.reason, stop.thread_id) == ("step", thread)
        # An NVIDIA lane has an address of its own, so it can arrive while the other branch has the turn.
        assert (await stop.lane())["state"] == "active" or stop.frames[0]["source"]["name"].endswith(".cu")
        assert stop.line not in forbidden
        if stop.line == line:
            return stop
    raise AssertionError(f"line {line} was not reached; the lane is at {stop.line}")


async def test_a_filter_set_before_the_launch_stops_its_lane_once(platform):
    async with platform.stopped_at("JOINED", "@block(1) @thread(5)") as stop:
        client = stop.client
        assert (stop.reason, stop.line, await global_id(stop)) == ("breakpoint", platform.line("JOINED"), (53, 0, 0))
        assert next(iter(await client.threads())) == platform.name(53)
        assert list(await client.threads())[-1].startswith("host ")
        (told,) = await client.set_breakpoints(platform.source, (platform.line("JOINED"), "@block(1) @thread(5)"))
        assert (told["verified"], told["line"]) == (True, platform.line("JOINED"))
        assert await stop.value("result") == str(100 + 48 + 42 - 54 - 2)
        assert await client.finish() == 0
        assert len(client.seen.events("stopped")) == 1


async def test_a_condition_stops_the_lanes_for_which_it_holds(platform):
    async with platform.stopped_at("JOINED", "gid == 5 || gid == 85") as stop:
        found = set()
        with pytest.raises(SessionEnded):
            while True:
                assert await stop.value("gid") in ("5", "85")
                # One stop may stand for several warps, so see whether the other lane is there too.
                for gid in (5, 85):
                    with contextlib.suppress(RequestFailed):
                        found |= {gid} if (await stop.client.focus(gid)).line == stop.line else set()
                stop = await stop.resume()
        assert found == {5, 85}
        assert len(stop.client.seen.events("stopped")) <= 2


async def test_a_logpoint_speaks_for_each_lane_and_a_filter_outside_the_grid_says_so(platform):
    async with platform.launched() as client:
        logpoint = {"line": platform.line("ODD"), "condition": "@global(4..90) && gid % 3 == 0", "logMessage": "={gid}"}
        await client.set_breakpoints(platform.source, logpoint, (platform.line("JOINED"), "@global(96)"))
        with pytest.raises(SessionEnded):
            await client.run()
        said = [line for line in client.seen.output().splitlines() if "] =" in line]
        assert sorted(said) == sorted(f"[{platform.name(gid)}] ={gid}" for gid in range(9, 90, 6))
        assert "outside the launched grid: (96,1,1)" in client.seen.output()


async def test_a_write_changes_one_lane(platform):
    async with platform.stopped_at("AFTER", "@global(0)") as stop:
        client = stop.client
        fifth = await client.focus(5)
        scope = await fifth.scope()
        assert await stop.value("gid") == "0"
        await client.request("setVariable", variablesReference=scope["variablesReference"], name="gid", value="7")
        assert [await lane.value("gid") for lane in (stop, fifth, await client.focus(6))] == ["0", "7", "6"]
        host = await client.thread(list((await client.threads()).values())[-1])
        assert await host.value("1 + 1") == "2"
        assert (await client.children(scope))["gid"]["value"] == "7"
        await client.request("setExpression", expression="p.tag", value="1000", frameId=stop.frames[0]["id"])
        assert await client.finish() == 0
        assert "out[0] = 1147" in client.seen.output("stdout")


@pytest.mark.parametrize(("gid", "own", "other"), [(52, "EVEN", "ODD"), (53, "ODD", "EVEN")])
async def test_a_step_follows_its_lane_past_a_barrier_and_through_its_branch_to_its_end(platform, gid, own, other):
    line = platform.line
    others = (line(other), line(other) + 1)
    async with platform.stopped_at("TILE", f"@global({gid})") as stop:
        # Another warp of its group reaches these, and the barrier waits for that warp.
        await stop.client.set_breakpoints(
            platform.source, *((line(at), "@global(80..95)") for at in ("BARRIER", "AFTER"))
        )
        for marker in ("BARRIER", "AFTER", own):
            stop = await step_to(stop, line(marker), others)
        if own == "EVEN":
            stop = await stop.step("stepIn")
            assert (stop.function, await stop.value("value")) == ("twice", "52")
            stop = await stop.step("stepOut")
            assert (stop.line, await global_id(stop)) == (line("EVEN"), (52, 0, 0))
        stop = await step_to(stop, line("JOINED"), others)
        assert await stop.value("gid") == str(gid)
        await stop.client.set_breakpoints(platform.source)
        # With the last warp, the program may end before there is another stop.
        with contextlib.suppress(SessionEnded):
            for _ in range(3):
                if "has ended" not in stop.description:
                    assert await global_id(stop) == (gid, 0, 0)
                    stop = await stop.step()
        assert stop.description == f"{platform.name(gid)} has ended" or stop.client.exit_code == 0


async def test_pause_stops_a_spinning_kernel_and_a_step_that_never_ends(platform):
    async with platform.stopped_at("SPIN", "@global(0)", kernel="spin", groups=1, size=16) as stop:
        client = stop.client
        await client.set_breakpoints(platform.source)
        await client.request("continue", threadId=stop.thread_id)
        await asyncio.sleep(0.1)
        await client.request("pause", threadId=stop.thread_id)
        stop = await client.stopped()
        assert (stop.reason, stop.line, (await stop.lane())["kernel"]) == ("pause", platform.line("SPIN"), "spin")
        await client.request("stepOut", threadId=stop.thread_id)
        await asyncio.sleep(0.1)
        await client.request("pause", threadId=stop.thread_id)
        assert (await client.stopped()).thread_id == stop.thread_id


async def test_a_fault_blames_the_right_lane_or_none(platform):
    async with platform.launched("fault") as client:
        stop = await client.run()
        info = await client.request("exceptionInfo", threadId=stop.thread_id)
        blamed = [lane["global"] for lane in info["details"]["lanes"]]
        assert (stop.reason, (await stop.lane())["group"]) == ("exception", [1, 0, 0])
        if platform.names_the_culprit:
            assert (blamed, stop.line) == ([[53, 0, 0]], platform.line("FAULT"))
        else:
            assert blamed == []
            assert "unknown lane" in stop.description
            assert not any("[faulted]" in name for name in await client.threads())


async def test_a_thousand_warps(platform):
    async with platform.stopped_at("TILE", "@global(31999)", groups=250, size=128, maxLanes=40) as stop:
        assert await stop.value("gid") == "31999"
        lanes = [name for name in await stop.client.threads() if platform.is_lane(name)]
        assert 1 <= len(lanes) <= 40
        assert (await stop.client.request("gpu/where"))["total"] == 32000
        assert await (await step_to(stop, platform.line("BARRIER"))).value("gid") == "31999"
