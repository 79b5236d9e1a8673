"""Steps, edits and typed commands around running kernels leave the program's results as they are."""

import asyncio
import re

import psutil
import pytest

from gpu_dap.client import SessionEnded
from tests.support import KERNELS, LAUNCHES, global_id, line_of, run_to_end, session, stopped_at, undebugged

pytestmark = pytest.mark.asyncio


def logpoint(marker, condition):
    return {"line": line_of(KERNELS, marker), "condition": condition, "logMessage": marker}


@pytest.mark.parametrize("how", ["next", "stepIn"])
async def test_a_host_step_over_a_launch_with_a_filtered_logpoint(launches, how):
    """The main thread runs groups too, while it waits for them."""
    configuration = launches(3, 1 << 19, 64, "plain")
    async with stopped_at(LAUNCHES, "ENQUEUE", "round == 0", **configuration) as stop:
        client = stop.client
        await client.set_breakpoints(KERNELS, logpoint("STORE", "@block(*) @thread(5) && cell % 65536 == 5"))
        await client.set_breakpoints(KERNELS, logpoint("STORE", "@global(5)"), logpoint("CALL", "@global(500000)"))
        while stop.line != line_of(LAUNCHES, "READ"):
            stop = await stop.step(how if stop.line == line_of(LAUNCHES, "FINISH") else "next")
            assert (stop.reason, stop.function) == ("step", "main")
        assert len(client.seen.logged()) == 2
        await client.set_breakpoints(KERNELS, logpoint("LOOP", "@global(400000)"))
        assert await client.finish() == 0
        assert len(client.seen.logged()) == 2 + 4
        assert client.seen.output("stdout") == undebugged(configuration)


async def test_a_resume_that_fails_leaves_no_patch(launches):
    configuration = launches(2, 4096, 64, "plain")
    async with stopped_at(KERNELS, "STORE", "@global(70)", **configuration) as stop:
        client, here = stop.client, stop.frames[0]["instructionPointerReference"]
        await stop.console("-exec break *1")
        stop = await stop.resume()
        assert "Cannot access memory at address 0x1" in stop.description
        code = await client.request("disassemble", memoryReference=here, instructionCount=1)
        assert not code["instructions"][0]["instruction"].startswith("jmp")
        await stop.console("-exec delete")
        assert await client.finish() == 0
        assert client.seen.output("stdout") == undebugged(configuration)


@pytest.mark.parametrize("how", ["next", "stepOut", "continue"])
async def test_going_on_from_a_workers_segfault_ends_the_program(launches, how):
    async with session() as client:
        await client.launch(**launches(1, 96, 48, "crash"), env={"WAIT": "1"})
        stop = await client.run()
        assert re.search(r"^\* 2 ", await stop.console("-exec info threads"), re.MULTILINE)
        await client.request(how, threadId=stop.thread_id)
        await asyncio.wait_for(client.event("terminated"), 30)
        assert client.exit_code == 139


async def test_the_program_is_killed_during_a_lanes_step(launches):
    async with stopped_at(KERNELS, "SPIN", **launches(1, 16, 16, "spin"), env={"WAIT": "1"}) as stop:
        await stop.client.set_breakpoints(KERNELS)
        await stop.client.request("stepOut", threadId=stop.thread_id)
        await asyncio.sleep(0.3)
        psutil.Process(stop.client.transport.process.pid).children()[0].children()[0].kill()
        await asyncio.wait_for(stop.client.event("terminated"), 30)
        assert stop.client.exit_code == 137


@pytest.mark.parametrize("condition", ["@thread(3)", "cell % 8 == 3"], ids=["patched", "plain"])
async def test_edits_during_a_run_stop_nothing_and_repeat_no_line(launches, condition):
    configuration, kept = launches(25, 64, 8, "plain"), logpoint("STORE", condition)
    async with session() as client:
        await client.launch(**configuration)
        await client.set_breakpoints(KERNELS, kept)
        await client.request("configurationDone")
        edits = 0
        while client.exit_code is None:
            assert not client.seen.events("stopped")
            edits += 1
            await client.set_breakpoints(KERNELS, kept, logpoint("CALL", f"@global({64 + edits})"))
            await asyncio.sleep(edits % 4 / 1000)
        assert edits > 50
        assert sorted(row["lane"]["global"][0] for row in client.seen.logged()) == sorted([*range(3, 64, 8)] * 25)
        assert client.seen.output("stdout") == undebugged(configuration)


async def test_at_a_launch_no_item_has_run(launches, tmp_path):
    source = tmp_path / "count.cl"
    source.write_text(
        "__kernel void count(__global const float *in, __global float *out, int width, int height)\n"
        "{\n    out[get_global_id(0)] = -in[get_global_id(0)] - 1;\n}\n"
    )
    async with session() as client:
        await client.launch(**launches(20, 4096, 1, "count", source=source), breakOnLaunch=True)
        stop = await client.run()
        for round_ in range(20):
            assert (stop.reason, await global_id(stop)) == ("entry", (0, 0, 0))
            # Each buffer keeps its sign from its first launch on, so only the first two launches can tell.
            if round_ == 0:
                assert (await stop.array("out", 4096))["min"] == 0
            await stop.console("out[0] = out[4095] = out[2048] = 7")
            assert (await stop.console("/where")).splitlines()[1:] == [
                "        1  count.cl:3 in count, such as count item (0,0,0)"
            ]
            try:
                stop = await stop.resume()
            except SessionEnded:
                assert round_ == 19


async def test_deleting_every_breakpoint_spares_our_own(kernel):
    async with session() as client:
        await client.launch(**kernel("plain", "64"), stopAtEntry=True)
        stop = await client.run()
        await stop.console("-exec disable")
        await stop.console("-exec delete")
        await client.set_breakpoints(KERNELS, (line_of(KERNELS, "STORE"), "@global(5)"))
        assert await (await stop.resume()).value("cell") == "5"


async def test_a_breakpoint_on_a_function_that_we_hook_or_call(kernel):
    async with session() as client:
        await client.launch(**kernel("plain", "64"))
        names = ("mmap", "clBuildProgram")
        await client.request("setFunctionBreakpoints", breakpoints=[{"name": n, "logMessage": n} for n in names])
        await client.set_breakpoints(KERNELS, (line_of(KERNELS, "STORE"), "@global(5)"))
        assert await (await client.run()).value("cell") == "5"
        assert "] clBuildProgram" in client.seen.output()


async def test_the_work_for_each_program_does_not_grow_with_those_kept(launches, tmp_path):
    """Counted in what is disassembled and looked up, as these took most of the time."""

    async def commands(count):
        log = tmp_path / str(count)
        async with session() as client:
            await client.launch(**launches(count, 64, 8, "plain"), env={"REBUILD": "1"}, logFile=log)
            await client.set_breakpoints(KERNELS, logpoint("STORE", "@global(5)"))
            assert await run_to_end(client) == 0
            assert len(client.seen.logged()) == count
        return len(re.findall(r"^> \d+(-data-disassemble|-break-insert|.*info scope)", log.read_text(), re.MULTILINE))

    assert await commands(9) <= 3 * await commands(3)
