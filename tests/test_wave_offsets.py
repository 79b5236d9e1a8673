"""A launch's global offset on `rocm` and `intel`, against the stand-ins. The AMD code object is a real one."""

import pytest

from tests.standins import install
from tests.standins.programs import OFFSETS, SYCL_WINDOW, find_line
from tests.support import global_id, session, stopped_at, traps, values

pytestmark = pytest.mark.asyncio
DEBUGGERS = {"rocm": "rocgdb", "intel": "gdb-oneapi"}


@pytest.fixture
def configured(tmp_path):
    def configuration(target, *options, name="offsets", language="c"):
        program, debugger = install.program(tmp_path, name, language), install.debugger(tmp_path, DEBUGGERS[target])
        log = tmp_path / "log"
        return {"program": program, "target": target, "debuggerPath": debugger, "debuggerArgs": options, "logFile": log}

    return configuration


@pytest.mark.parametrize(
    "debugger", [("rocm", "--code-object-version=4"), ("rocm", "--without=memory-object"), ("intel",)]
)
async def test_ids_have_each_launchs_own_offset(configured, debugger):
    async with stopped_at(OFFSETS, "STORE", "@global(105,21)", **configured(*debugger)) as stop:
        builtins = ("get_global_id(0)", "get_global_offset(1)", "get_group_id(0)", "get_work_dim()")
        assert await values(stop, "x", "y", *builtins) == ["105", "21", "105", "20", "1", "2"]
        assert next(iter(await stop.client.threads())) == "cells item (105,21,0)"
        stop = await stop.resume()
        assert await values(stop, "x", "y", *builtins) == ["105", "21", "105", "21", "0", "2"]
        assert await stop.client.finish() == 0


async def test_intels_gdb_checks_the_filter_with_the_offset(configured):
    configuration = configured("intel")
    async with stopped_at(OFFSETS, "STORE", "@global(111,22)", **configuration) as stop:
        assert await values(stop, "x", "y") == ["111", "22"]
    # The first wave, at which the filter is handed over, and the one that matches.
    assert traps(configuration["logFile"]) == 2


@pytest.mark.parametrize(
    ("target", "lack"), [("rocm", "metadata"), ("intel", "instance-id"), ("intel", "known-layout")]
)
async def test_without_the_offset_there_are_no_ids(configured, target, lack):
    async with stopped_at(OFFSETS, "STORE", "x == 105", **configured(target, f"--without={lack}")) as stop:
        assert await stop.value("x") == "105"
        assert not any(" item " in name for name in await stop.client.threads())
        assert "cells have no ids, as the launch's global offset is unknown" in stop.client.seen.output()


async def test_a_sycl_offset_is_in_the_order_of_the_source(configured):
    async with session() as client:
        await client.launch(**configured("intel", name="window", language="sycl"), args=["2", "10", "300"])
        await client.set_breakpoints(SYCL_WINDOW, (find_line(SYCL_WINDOW, "= 2 * old"), "@global(301,12)"))
        stop = await client.run()
        assert (await global_id(stop), await stop.value("old")) == ((301, 12, 0), "23")


async def test_a_sycl_launch_with_an_offset_has_no_ids_on_rocm(configured):
    async with session() as client:
        await client.launch(**configured("rocm", name="window", language="sycl"), args=["2", "10", "300"])
        await client.set_breakpoints(SYCL_WINDOW, find_line(SYCL_WINDOW, "= 2 * old"))
        assert await (await client.run()).lane() is None
        assert "global offset is unknown: SYCL passes it" in client.seen.output()


@pytest.mark.parametrize("target", DEBUGGERS)
async def test_a_sycl_launch_that_is_first_seen_at_its_entry_keeps_a_dimension_of_one(configured, target):
    async with session() as client:
        await client.launch(**configured(target, name="window", language="sycl"), args=["1", "0", "0"])
        await client.set_breakpoints(SYCL_WINDOW, (find_line(SYCL_WINDOW, "= 2 * old"), "@launch(0) @global(0,2)"))
        stop = await client.run()
        assert (await global_id(stop), await stop.value("old")) == ((0, 2, 0), "13")
