"""The questions that a thread list can't answer, and the walk-through in docs/finding-bugs.md."""

import asyncio

import numpy
import pytest

from gpu_dap.client import RequestFailed, SessionEnded
from tests.support import EXAMPLES, KERNELS, LANES, PROGRAMS, global_id, line_of, session, stopped_at, watch

pytestmark = pytest.mark.asyncio
BUGS = EXAMPLES / "opencl" / "bugs.cl"


async def test_a_hang_shows_who_never_came_to_the_barrier(kernel):
    async with stopped_at(BUGS, "COUNT", "@global(31)", **kernel("hang", "32", "32", source=BUGS)) as stop:
        client = stop.client
        await client.set_breakpoints(BUGS)
        await client.request("continue", threadId=1)
        await asyncio.sleep(0.1)
        await client.request("pause", threadId=1)
        stop = await client.stopped()
        assert (await stop.console("/where")).splitlines() == [
            "32 of 32 lanes are running.",
            "       31  bugs.cl:11 in hang, such as hang item (0,0,0)",
            "        1  bugs.cl:9 in hang, such as hang item (31,0,0)",
        ]
        assert int(await stop.value("left")) > 1 << 63


async def test_the_first_nan(kernel, tmp_path):
    host = EXAMPLES / "opencl" / "host.c"
    async with stopped_at(
        BUGS, "SINC", "isnan(y) || isinf(y)", **kernel("sinc", "64", source=BUGS), cwd=tmp_path
    ) as stop:
        assert (await global_id(stop), await stop.value("x")) == ((40, 0, 0), "0")
        await stop.client.set_breakpoints(host, host.read_text().splitlines().index("    double total = 0;") + 1)
        stop = await stop.resume()
        said = await stop.console("/array results 64 > my results.npy")
    expected = numpy.sinc((numpy.arange(64) - 40) / 8 / numpy.pi)
    expected[40] = numpy.nan
    spread = f"min {numpy.nanmin(expected):g}, max {numpy.nanmax(expected):g}, mean {numpy.nanmean(expected):g}"
    assert said == f"64 elements, {spread}, 1 NaN (the first at [40]), 0 infinite\nSaved as {tmp_path}/my results.npy"
    numpy.testing.assert_allclose(numpy.load(tmp_path / "my results.npy"), expected, atol=1e-5)


async def test_who_wrote_a_neighbours_element(kernel):
    async with stopped_at(BUGS, "FILL", "@global(0)", **kernel("fill", "64", "64", source=BUGS)) as stop:
        await watch(stop, "out[20]")
        stop = await stop.resume()
        assert (stop.reason, await global_id(stop)) == ("data breakpoint", (4, 0, 0))
        assert stop.description == "out[20] changed from 0 to 5, written by fill item (4,0,0) at bugs.cl:31"
        assert await stop.client.finish() == 0


async def test_data_breakpoints_take_filters_and_refuse_what_cannot_fire(kernel):
    async with stopped_at(KERNELS, "START", "@global(0)", **kernel("mirror", "8", "8")) as stop:
        with pytest.raises(RequestFailed, match="at most 32"):
            await watch(stop, "tile")
        with pytest.raises(RequestFailed, match="no place in memory"):
            await watch(stop, "width + 1")
        await watch(stop, "*(double*)&tile[2]", "@global(3)")
        assert await global_id(await stop.resume()) == (3, 0, 0)


async def test_a_data_breakpoint_on_an_address(plain):
    source = PROGRAMS / "plain.c"
    async with stopped_at(source, "MAIN", program=plain) as stop:
        address = (await stop.evaluate("&calls"))["memoryReference"]
        info = await stop.client.request("dataBreakpointInfo", name=address, asAddress=True, bytes=4)
        await stop.client.request("setDataBreakpoints", breakpoints=[{"dataId": info["dataId"], "hitCondition": "==3"}])
        stop = await stop.resume()
        assert stop.description.endswith(f"from 0x2 to 0x3, written by host 1 at plain.c:{line_of(source, 'SQUARE')}")


async def test_across_a_group_on_the_cpu(kernel):
    async with stopped_at(KERNELS, "TWICE", "@global(11)", **kernel("mirror", "16", "8")) as stop:
        frame = stop.frames[1]["id"]
        body = await stop.client.request("gpu/across", expression="other", frameId=frame, scope="group")
        assert body["complete"]
        assert [entry.get("value") for entry in body["values"]] == ["15", "14", "13", "12", None, None, None, None]
        assert body["values"][7] == {"global": [15, 0, 0], "error": "`other` is unavailable: not set yet."}
        folded = (await stop.evaluate("/across cell", frame=1, context="repl"))["result"]
        assert folded == "8 lanes from item (8,0,0) to item (15,0,0): 8 … 15, in steps of 1"
        assert (await stop.across("value"))["values"][0]["error"] == "not in twice"


async def test_a_logpoint_logs_every_item(kernel):
    async with session() as client:
        await client.launch(**kernel("mirror", "32", "8"))
        point = {"line": line_of(KERNELS, "LAST"), "condition": "@thread(1..2)", "logMessage": "{cell} got {other}"}
        await client.set_breakpoints(KERNELS, point)
        with pytest.raises(SessionEnded):
            await client.run()
        expected = [f"[mirror item ({x},0,0)] {x} got {x ^ 7}" for x in range(32) if x % 8 in (1, 2)]
        assert sorted(client.seen.output().splitlines()) == sorted(expected)


async def test_the_grid_of_a_core(core):
    async with session() as client:
        await client.launch(coreDumpPath=core("diverge"))
        await client.run()
        where = await client.request("gpu/where")
        assert (where["resident"], where["total"]) == (96, 96)
        assert [(place["line"], place["function"], place["count"]) for place in where["locations"]] == [
            (line_of(LANES, "TWICE"), "twice", 48),
            (line_of(LANES, "ODD"), "diverge", 48),
        ]
        odd = await client.focus(53)
        # The even lanes are inside `twice`, and are asked in their frame of `diverge`.
        for scope, gids in (("warp", range(48, 80)), ("group", range(48, 96)), ("grid", range(96))):
            assert (await odd.across("gid", scope))["values"] == [
                {"global": [gid, 0, 0], "value": str(gid)} for gid in gids
            ]
        assert (await odd.console("/across gid == 70 ? -1 : p.tag")).splitlines() == [
            "47 lanes from block (1,0,0) thread (0,0,0) to block (1,0,0) thread (47,0,0): 2",
            "block (1,0,0) thread (22,0,0): -1",
        ]
        assert (await odd.across("result"))["values"][5]["value"] == str(100 + 48 + 42)
        statistics = await odd.array("in", 96)
        assert [statistics[name] for name in ("count", "min", "max", "mean", "firstNan")] == [96, 100, 195, 147.5, None]
        assert (await odd.array("tile", 48))["max"] == 195
        with pytest.raises(RequestFailed, match="give a count"):
            await odd.array("in")
        with pytest.raises(RequestFailed, match="limit of 256 MiB"):
            await odd.array("in", 1 << 30)


async def test_long_work_reports_progress_and_can_be_cancelled(kernel):
    async with session(supportsProgressReporting=True) as client:
        await client.launch(**kernel("deep", "4096", "4096"))
        await client.set_breakpoints(KERNELS, (line_of(KERNELS, "DEEP"), "@global(0)"))
        stop = await client.run()
        # A call is translated for each lane. A plain variable would be read before progress is due.
        asked = {"expression": "get_global_id(0)", "frameId": stop.frames[0]["id"], "scope": "grid"}
        _, response = client.transport.send("gpu/across", asked)
        await client.request("cancel", progressId=(await client.event("progressStart"))["progressId"])
        body = (await response)["body"]
        assert not body["complete"]
        assert [entry["value"] for entry in body["values"]] == [str(cell) for cell in range(len(body["values"]))]
        await client.event("progressEnd")
        seq, response = client.transport.send("gpu/across", asked)
        await client.event("progressStart")
        await client.request("cancel", requestId=seq)
        assert (await response)["message"] == "cancelled"
        assert await stop.value("cell") == "0"
        assert await client.finish() == 0
