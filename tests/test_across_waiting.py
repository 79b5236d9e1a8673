"""Items that wait together are read in one batch, and each still gives its own value."""

import pytest

from tests.support import PROGRAMS, stopped_at

pytestmark = pytest.mark.asyncio
WINDOWS = PROGRAMS / "windows.cpp"


async def waiting(stop, expression):
    return [each.get("value") or each["error"] for each in (await stop.across(expression))["values"][:-1]]


async def test_subscripts_are_each_items_own(build_sycl):
    async with stopped_at(WINDOWS, "FILL", "@global(15)", program=build_sycl(WINDOWS)) as stop:
        doubled = [str(2 * lane) for lane in range(15)]
        assert await waiting(stop, "out[lane]") == doubled
        assert await waiting(stop, "out[item]") == doubled
        assert await waiting(stop, "out[item.get_global_id(0)]") == doubled
        assert await waiting(stop, "own[1][0]") == ["103" if lane % 2 else "6" for lane in range(15)]
        for lane, text in enumerate(await waiting(stop, "own[0][4]")):
            assert "is outside" in text if lane % 2 else text == "4"
        assert await stop.value("lane") == "15"
        assert await stop.client.finish() == 0


async def test_the_worker_is_moved_once_for_them_all(build_sycl, tmp_path):
    log = tmp_path / "log"
    async with stopped_at(WINDOWS, "FILL", "@global(15)", program=build_sycl(WINDOWS), logFile=log) as stop:
        await waiting(stop, "lane")
        before = log.read_text().count("$pc=")
        assert await waiting(stop, "lane") == list(map(str, range(15)))
        assert log.read_text().count("$pc=") - before == 2
