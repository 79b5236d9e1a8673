"""What every target shows at a stop. Lane 53 is the sixth of the second group of 48."""

import asyncio
import base64
import struct

import pytest

from gpu_dap.client import RequestFailed
from tests.support import opened, values

pytestmark = pytest.mark.asyncio


async def test_a_stop(readable):
    """One session for all of the checks, as starting a kernel takes far longer than any of them."""
    async with readable.launched() as client:
        if "coreDumpPath" not in readable.configuration("diverge", 2, 48):
            await client.set_breakpoints(readable.source, (readable.line("AFTER"), "@global(53)"))
        await client.run()
        stop = await client.focus(53)
        await check_a_lane_has_its_coordinates_and_its_values(readable, stop)
        await check_requests_for_many_lanes_at_once_each_get_their_own_lanes_values(readable, stop)
        await check_across_and_where(readable, stop)


async def check_a_lane_has_its_coordinates_and_its_values(readable, stop):
    lane = await stop.lane()
    assert [lane[key] for key in ("kernel", "global", "group", "local")] == [
        "diverge",
        [53, 0, 0],
        [1, 0, 0],
        [5, 0, 0],
    ]
    assert await values(stop, "gid", *readable.builtins, "p.tag") == ["53", "5", "48", "2"]
    found = await stop.client.children(await stop.scope())
    assert found["gid"]["value"] == "53"
    assert await opened(stop, "p") == {"x": "26.5", "y": "-1", "tag": "2"}
    pointer = await stop.evaluate("in")
    read = await stop.client.request("readMemory", memoryReference=pointer["memoryReference"], offset=4, count=4)
    kind = "<f" if "float" in pointer["type"] else "<i"
    assert struct.unpack(kind, base64.b64decode(read["data"]))[0] == int(await stop.value("in[1]")) != 0

    with pytest.raises(RequestFailed, match="no_such_name"):
        await stop.value("no_such_name")
    with pytest.raises(RequestFailed, match=r"outside the grid.*\(96,1,1\)"):
        await stop.client.focus(96)
    assert await stop.value("gid") == "53"


async def check_requests_for_many_lanes_at_once_each_get_their_own_lanes_values(readable, stop):
    client = stop.client
    for gid in (54, 55):
        await client.focus(gid)
    threads = await client.threads()
    lanes = {name.partition(" [")[0]: number for name, number in threads.items() if readable.is_lane(name)}
    assert lanes[readable.name(53)] == stop.thread_id
    assert {readable.name(54), readable.name(55)} <= lanes.keys()

    async def look(name, number):
        lane = await client.thread(number)
        gid = (await lane.lane())["global"][0]
        assert name == readable.name(gid)
        # The other group may be anywhere, with `gid` not yet set.
        if 53 <= gid < 56:
            assert (await lane.locals(frame=-1))["gid"] == await lane.value("gid", frame=-1) == str(gid)

    await asyncio.gather(*(look(*entry) for entry in [*lanes.items()] * 2))
    assert await client.threads() == threads


async def check_across_and_where(readable, stop):
    across = await stop.across("gid * 2")
    found = {entry["global"][0]: entry["value"] for entry in across["values"] if "value" in entry}
    assert across["complete"]
    assert {53, 54, 55} <= found.keys() <= set(range(48, 96))
    assert found == {gid: str(2 * gid) for gid in found}
    where = await stop.client.request("gpu/where")
    assert len(found) <= where["resident"] == sum(place["count"] for place in where["locations"]) <= 96
    assert where["total"] == 96
    assert stop.line in [place["line"] for place in where["locations"]]
