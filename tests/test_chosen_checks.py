"""Checks that are chosen as exception filters or in the console, and the two sides of a finding."""

import pytest

from gpu_dap.client import RequestFailed
from tests.support import EXAMPLES, RELAX, line_of, session

pytestmark = pytest.mark.asyncio
BUGS = EXAMPLES / "opencl" / "bugs.cl"
WRITE, READ = 46, 47


async def tick(client, *filters):
    return (await client.request("setExceptionBreakpoints", filters=list(filters)))["breakpoints"]


@pytest.mark.parametrize("before_launch", [True, False])
async def test_a_filter_that_comes_before_the_start_is_a_check(kernel, before_launch):
    async with session() as client:
        if before_launch:
            assert (await tick(client, "race"))[0]["reason"] == "pending"
        await client.launch(**kernel("reverse", "32", "32", source=BUGS))
        if before_launch:
            assert (await client.event("breakpoint"))["breakpoint"]["verified"]
        else:
            assert [each["verified"] for each in await tick(client, "device", "race")] == [True, True]
        stop = await client.run()
        fault = await client.request("gpu/fault")
        assert (fault["name"], [(side["name"], side["source"]["path"], side["line"]) for side in fault["sides"]]) == (
            "race",
            [("item (16,0,0)", str(BUGS), WRITE), ("item (15,0,0)", str(BUGS), READ)],
        )
        assert (await stop.console("/fault")).endswith(f"item (16,0,0): {BUGS}:{WRITE}\nitem (15,0,0): {BUGS}:{READ}")
        assert client.seen.output() == ""
        await tick(client)
        assert "stays on until you restart" in await stop.console("/check")


async def test_a_check_that_comes_too_late_says_so_and_runs_after_a_restart(kernel):
    async with session() as client:
        await client.launch(**kernel("reverse", "32", "32", source=BUGS), stopAtEntry=True)
        stop = await client.run()
        (late,) = await tick(client, "race")
        assert (late["verified"], "off until you restart" in late["message"]) == (False, True)
        assert (await stop.console("/check nan")).split("\n")[0] == "This run has no check."
        assert client.seen.output() == late["message"] + "\n"
        for command, message in (("/check races", "Choose among memory"), ("/fault", "has not faulted")):
            with pytest.raises(RequestFailed, match=message):
                await stop.console(command)
        await client.request("restart")
        assert (await client.event("breakpoint"))["breakpoint"] == {"id": late["id"], "verified": True}
        stop = await (await client.stopped()).resume()
        assert (stop.line, await stop.console("/check")) == (WRITE, "This run checks: race, nan.")


async def test_a_jobs_launcher_is_prepared_again_with_its_checks(mpi):
    async with session() as client:
        await client.launch(**mpi.job(2))
        await client.set_breakpoints(RELAX, (line_of(RELAX, "WRITE"), "@rank(1) @launch(0) @global(3)"))
        assert (await tick(client, "memory"))[0]["verified"]
        stop = await client.run()
        assert (await stop.value("i"), await stop.console("/check")) == ("3", "This run checks: memory.")
        assert (await client.finish(), client.seen.output("stdout").count("round 0")) == (0, 1)


async def test_a_filter_left_from_another_session_does_not_refuse_a_core(core):
    async with session() as client:
        await client.launch(coreDumpPath=core("fault"))
        (status,) = await tick(client, "memory")
        assert (status["reason"], "must see the program start" in status["message"]) == ("failed", True)
        stop = await client.run()
        assert (stop.reason, stop.launch_label, "check" in client.seen.output()) == ("exception", "", False)
