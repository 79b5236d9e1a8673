"""A struct that is passed or returned in memory, which the runtime's debug information misplaces around barriers."""

import pytest

from tests.support import PROGRAMS, global_id, line_of, session, stopped_at, traps

pytestmark = pytest.mark.asyncio
OPENCL, SYCL = PROGRAMS / "by_value.cl", PROGRAMS / "by_value.cpp"


@pytest.fixture(params=[OPENCL, SYCL], ids=["OpenCL", "SYCL"])
def program(request, kernel, build_sycl):
    source = request.param
    return source, kernel("in_groups", "8", "8", source=OPENCL) if source is OPENCL else {"program": build_sycl(SYCL)}


def sizes(own, last=4):
    return f"{{first = 1, own = {own}, spare = 3, last = {last}}}"


async def test_a_result_and_an_argument(program):
    source, configuration = program
    async with session() as client:
        await client.launch(**configuration)
        lines = [line_of(source, marker) for marker in ("MADE", "BEFORE", "AFTER")]
        await client.set_breakpoints(source, *((line, "@global(5)") for line in lines))
        stop = await client.run()
        assert ((await stop.locals())["result"], await (await client.focus(2)).value("result")) == (sizes(5), sizes(2))
        stop = await stop.resume()
        assert (await stop.locals())["sizes"] == sizes(5)
        stop = await stop.resume()
        assert (await stop.locals())["sizes"] == sizes(5, 9)
        assert await (await client.focus(7)).value("sizes.last") == "11"


async def test_a_condition_reads_one_in_the_kernel_and_an_assignment_changes_it(program, tmp_path):
    source, configuration = program
    async with stopped_at(source, "BEFORE", "sizes.own == 6", **configuration, logFile=tmp_path / "log") as stop:
        assert (await global_id(stop), traps(tmp_path / "log")) == ((6, 0, 0), 2)
        await stop.console("sizes.last = 100")
        await stop.client.set_breakpoints(source, (line_of(source, "AFTER"), "sizes.last > 50"))
        stop = await stop.resume()
        assert (await global_id(stop), await stop.value("sizes")) == ((6, 0, 0), sizes(6, 106))


async def test_a_lane_of_a_sub_group_is_not_shown_with_anothers(kernel):
    configuration = kernel("in_sub_groups", "8", "8", source=OPENCL)
    async with stopped_at(OPENCL, "AFTER", "@global(5)", **configuration) as stop:
        assert (await stop.locals())["sizes"] == sizes(5, 9)
        assert (await (await stop.client.focus(7)).locals())["sizes"] == "<unavailable: not kept across a barrier>"


async def test_a_return_that_no_item_runs_shows_no_items_variables(kernel):
    async with stopped_at(OPENCL, "RETURN", **kernel("in_groups", "8", "8", source=OPENCL)) as stop:
        assert set((await stop.locals()).values()) == {"<unavailable: this code runs between the work-items' turns>"}
