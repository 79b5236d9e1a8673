"""SYCL's sub-groups and reductions, and the macros of C++ sources."""

import json

import pytest

from gpu_dap.client import RequestFailed
from tests.support import PROGRAMS, global_id, line_of, run_to_end, session, stopped_at, traps, values

pytestmark = pytest.mark.asyncio
SOURCE = PROGRAMS / "collectives.cpp"


@pytest.fixture
def program(build_sycl):
    return build_sycl(SOURCE, "-fsycl-device-code-split=per_kernel")


async def test_sub_groups(program):
    async with stopped_at(SOURCE, "BROADCAST", "@global(43)", program=program, args=["s"]) as stop:
        for marker in ("OVER_GROUP", "STORE"):
            stop = await stop.step()
            assert (stop.line, await global_id(stop)) == (line_of(SOURCE, marker), (43, 0, 0))
        assert await values(stop, "first", "all", "colours[own].x() + TEN", "sycl::fabs(colours[own].y())") == [
            "40",
            "1520",
            "53",
            "2",
        ]
        assert await values(stop, "lanes.get_local_linear_id()", "lanes.get_group_linear_id()") == ["3", "1"]
        assert await (await stop.client.focus(60)).value("first") == "56"


async def test_a_reductions_ids_are_those_of_the_users_range(program, tmp_path):
    async with stopped_at(
        SOURCE, "ADD", "@global(99991)", program=program, args=["r"], logFile=tmp_path / "log"
    ) as stop:
        assert next(iter(await stop.client.threads())) == "main::lambda item (99991,0,0)"
        assert (await stop.value("mine"), (await stop.client.request("gpu/grid"))["size"]) == (
            "999910",
            [100_000, 1, 1],
        )
        assert traps(tmp_path / "log") < 10
        assert "has ended" in (await (await stop.step()).step()).description
        assert await stop.client.finish() == 0
        assert (stop.client.seen.output("stdout"), "outside" in stop.client.seen.output()) == (
            "sum 49999500000\n",
            False,
        )


@pytest.mark.parametrize(("marker", "message"), [("TABLE", "{row}"), ("HELPER", "{value}")])
async def test_a_reductions_rows_in_two_dimensions(program, marker, message):
    async with session() as client:
        await client.launch(program=program, args=["t"])
        await client.set_breakpoints(
            SOURCE, {"line": line_of(SOURCE, marker), "condition": "@global(*,5)", "logMessage": message}
        )
        assert await run_to_end(client) == 0
        rows = sorted(
            (row["lane"]["kernel"], row["lane"]["global"], *row["values"].values()) for row in client.seen.logged()
        )
        assert rows == [("main::Table", [row, 5, 0], str(row)) for row in range(30)]


async def test_a_reduction_over_an_nd_range_keeps_its_groups(program):
    async with stopped_at(SOURCE, "ND_RANGE", "@group(2) @local(5)", program=program, args=["n"]) as stop:
        assert (await stop.value("own"), (await stop.lane())["kernel"]) == ("37", "main::lambda")


async def test_a_macro_that_depends_on_options_needs_the_compilation_database(program, tmp_path):
    async with stopped_at(SOURCE, "ND_RANGE", program=program, args=["n"], cwd=tmp_path) as stop:
        with pytest.raises(RequestFailed, match=r"compile_commands\.json"):
            await stop.value("WIDTH")
    entry = {"directory": str(PROGRAMS), "file": SOURCE.name, "command": f"icpx -DWIDTH='(3 + 3)' -c {SOURCE.name}"}
    (tmp_path / "compile_commands.json").write_text(json.dumps([entry]))
    async with stopped_at(SOURCE, "ND_RANGE", program=program, args=["n"], cwd=tmp_path) as stop:
        assert await stop.value("WIDTH * TEN") == "60"
