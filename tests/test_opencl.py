"""OpenCL kernels on the CPU: work-item breakpoints, and lanes as threads."""

import asyncio
import os
import subprocess

import pytest

from gpu_dap.client import RequestFailed, SessionEnded
from tests.support import DEBUG_BUILD, EXAMPLES, KERNELS, global_id, line_of, opened, session, stopped_at, values

pytestmark = pytest.mark.asyncio


def line(marker):
    return line_of(KERNELS, marker)


async def test_one_work_item_of_a_2d_grid(kernel):
    async with stopped_at(KERNELS, "STORE", "@global(19,13)", **kernel("plain", "32x16", "8x4")) as stop:
        client = stop.client
        assert client.seen.events("breakpoint")[0]["breakpoint"]["verified"]
        assert await stop.lane() == {
            "threadId": stop.thread_id,
            "kernel": "plain",
            "launch": 0,
            "process": {"pid": int(await stop.value("(int)getpid()")), "rank": None, "host": os.uname().nodename},
            "global": [19, 13, 0],
            "group": [2, 3, 0],
            "local": [3, 1, 0],
            "state": "active",
            "file": str(KERNELS),
            "line": line("STORE"),
        }
        names = list(await client.threads())
        assert names[0] == "plain item (19,13,0)"
        assert names[-1].startswith("host ")
        assert [frame["name"] for frame in stop.frames] == ["plain"]
        found = await stop.locals()
        assert list(found) == ["in", "out", "width", "height", "cell", "quad", "result"]
        assert (found["cell"], found["quad"], found["result"]) == ("435", "{435, 1, 2, 3}", "871")
        assert await opened(stop, "quad") == {"[0]": "435", "[1]": "1", "[2]": "2", "[3]": "3"}
        assert (await opened(stop, "in"))["[63]"] == "63"
        builtins = await client.children(await stop.scope("Lane"))
        assert (builtins["get_local_id"]["value"], builtins["get_num_groups"]["value"]) == (
            "(3, 1, 0)",
            "(4, 4, 1)",
        )
        assert await values(stop, "get_global_id(1)", "get_local_size(width/32)", "in[cell]", "quad.w") == [
            "13",
            "4",
            "435",
            "3",
        ]
        assert await client.finish() == 0
        assert len(client.seen.events("stopped")) == 1


@pytest.mark.parametrize(
    ("condition", "grid", "expected"),
    [
        ("@group(1,1) @local(2,3)", ("16x8", "4x4"), {(6, 7, 0)}),
        ("@thread(0)", ("8x2", "4x2"), {(0, 0, 0), (4, 0, 0)}),
        ("@global(4..7,*) && cell % 16 == 5 && cell > 16", ("16x3", "4x1"), {(5, 1, 0), (5, 2, 0)}),
        ("@linear(33)", ("4x4x4", "2x2x2"), {(1, 0, 2)}),
        ("@block(1) @thread(1)", ("8", "4", "100"), {(105, 0, 0)}),
        ("get_global_id(0) == 70000", ("100000",), {(70000, 0, 0)}),
        ("get_local_id(0) > 2 && get_group_id(0) % 2", ("16", "4"), {(7, 0, 0), (15, 0, 0)}),
        ("cell == 9 || cell == 11", ("16", "4"), {(9, 0, 0), (11, 0, 0)}),
    ],
)
async def test_filters(kernel, condition, grid, expected):
    async with stopped_at(KERNELS, "CALL", condition, **kernel("plain", *grid)) as stop:
        found = []
        with pytest.raises(SessionEnded):
            while True:
                found.append(await global_id(stop))
                stop = await stop.resume()
        assert sorted(found) == sorted(expected)


async def test_a_filter_outside_the_grid_says_so(kernel):
    async with session() as client:
        await client.launch(**kernel("plain", "32x16", "8x4"))
        await client.set_breakpoints(KERNELS, (line("STORE"), "@global(19,16)"))
        with pytest.raises(SessionEnded):
            await client.run()
        told = client.seen.events("breakpoint")[-1]["breakpoint"]
        assert not told["verified"]
        assert "outside the launched grid: (32,16,1)" in told["message"]
        assert told["message"] in client.seen.output()


async def test_filters_change_while_the_kernel_runs(kernel):
    async with session() as client:
        await client.launch(**kernel("spin", "16", "16"))
        await client.set_breakpoints(KERNELS, (line("SPUN"), "@global(4)"))
        stop = await client.run()
        await client.request("continue", threadId=stop.thread_id)
        await client.set_breakpoints(KERNELS, (line("SPIN"), "@global(6)"))
        await client.request("pause", threadId=1)
        await (await client.stopped()).client.request("continue", threadId=1)
        await client.set_breakpoints(KERNELS, (line("SPIN"), "@global(5)"))
        stop = await client.stopped()
        assert await global_id(stop) == (5, 0, 0)
        await stop.console("out[0] = 1")
        await client.set_breakpoints(KERNELS, (line("SPUN"), "@global(9)"))
        assert await global_id(await stop.resume()) == (9, 0, 0)
        assert await client.finish() == 0


async def test_pause_lands_on_the_spinning_item(kernel):
    async with stopped_at(KERNELS, "SPIN", **kernel("spin", "16", "16")) as stop:
        client = stop.client
        await client.set_breakpoints(KERNELS)
        await client.request("continue", threadId=stop.thread_id)
        await asyncio.sleep(0.1)
        await client.request("pause", threadId=1)
        paused = await client.stopped()
        assert (paused.reason, paused.thread_id) == ("pause", stop.thread_id)


async def test_kernel_names_and_first_lines_stop_in_the_body_alone(kernel):
    async with session() as client:
        await client.launch(**kernel("plain", "8", "4"))
        await client.request("setFunctionBreakpoints", breakpoints=[{"name": "plain", "condition": "@global(2)"}])
        await client.set_breakpoints(
            KERNELS, (line("OPENING"), "@global(3)"), {"line": line("CLOSING"), "logMessage": "end"}
        )
        stop = await client.run()
        assert (stop.line, await global_id(stop), await stop.value("width")) == (
            line("FIRST"),
            (2, 0, 0),
            "8",
        )
        assert (await stop.locals())["cell"] == "<unavailable: not set yet>"
        assert await global_id(await stop.resume()) == (3, 0, 0)
        assert await client.finish() == 0
        assert client.seen.output().count("] end\n") == 8


@pytest.mark.parametrize(("name", "marker"), [("plain", "FIRST"), ("mirror", "START")])
async def test_break_on_launch(kernel, name, marker):
    async with session() as client:
        await client.launch(**kernel(name, "64", "8"), breakOnLaunch=True)
        stop = await client.run()
        assert (stop.reason, stop.line, await global_id(stop)) == ("entry", line(marker), (0, 0, 0))
        assert await client.finish() == 0
        assert len(client.seen.events("stopped")) == 1


async def test_ocl_break_workitem(kernel):
    async with session() as client:
        await client.launch(**kernel("plain", "8x8", "4x4"), stopAtEntry=True)
        stop = await client.run()
        await stop.console(f"ocl-break-workitem kernels.cl:{line('LOOP')} 5 6 0 temporary")
        assert (await client.event("breakpoint"))["reason"] == "new"
        assert await global_id(await stop.resume()) == (5, 6, 0)
        assert await client.finish() == 0
        assert len(client.seen.events("stopped")) == 2


async def test_a_pause_inside_the_maths_library_finds_the_lane(kernel, tmp_path):
    source = tmp_path / "maths.cl"
    source.write_text(
        "__kernel void maths(__global const float *in, __global float *out, int width, int height) {\n"
        "    double x = 1e200;  // FIRST\n"
        "    for (;;) out[0] = tgamma(tan(x) + sin(x));\n"
        "}\n"
    )
    async with stopped_at(source, "FIRST", **kernel("maths", "1", source=source)) as stop:
        client, in_library, pauses = stop.client, False, 0
        # A few of its instructions have no frame information.
        while (pauses := pauses + 1) < 100 or not in_library:
            await client.request("continue", threadId=1)
            await asyncio.sleep(0.005)
            await client.request("pause", threadId=1)
            stop = await client.stopped()
            assert (stop.function, stop.line, await global_id(stop)) == ("maths", 3, (0, 0, 0))
            in_library = "svml" in await stop.console("-exec backtrace")


async def test_a_host_step_goes_over_the_build_and_the_launch(kernel):
    host = EXAMPLES / "opencl" / "host.c"
    lines = host.read_text().splitlines()
    first = next(number for number, text in enumerate(lines, 1) if "clCreateProgramWithSource" in text)
    async with session() as client:
        await client.launch(**kernel("plain", "64", "8"))
        await client.set_breakpoints(host, first)
        await client.set_breakpoints(KERNELS, (line("STORE"), "@global(5) && cell < 0"))
        stop, visited = await client.run(), []
        while "double total" not in lines[stop.line - 1]:
            await client.set_breakpoints(host)
            visited.append(stop.line)
            stop = await stop.step()
            assert (stop.reason, stop.function) == ("step", "main")
        assert visited[:3] == [first, first + 1, first + 2]
        assert await stop.value("results[5]") == "12"


async def test_a_write_changes_one_item(kernel):
    async with stopped_at(KERNELS, "STORE", "@global(0)", **kernel("plain", "2", "2")) as stop:
        reference = (await stop.scope())["variablesReference"]
        await stop.client.request("setVariable", variablesReference=reference, name="result", value="100")
        assert await stop.client.finish() == 0
        assert stop.client.seen.output("stdout") == "out[0] = 101, total = 105\n"


async def test_a_crash_names_its_work_item(kernel):
    async with session() as client:
        await client.launch(**kernel("crash", "96", "48"))
        stop = await client.run()
        assert (stop.reason, stop.line) == ("exception", line("CRASH"))
        assert next(iter(await client.threads())) == "crash item (53,0,0) [faulted]"


async def test_values_after_a_barrier_are_the_items_own(kernel):
    async with stopped_at(KERNELS, "BETWEEN", "cell == 10", **kernel("mirror", "16", "8")) as stop:
        assert await global_id(stop) == (10, 0, 0)
        found = await stop.locals()
        assert (found["lid"], found["cell"], found["other"], found["width"]) == ("2", "10", "13", "16")
        assert (found["dead"], found["pair"], await (await stop.client.focus(13)).value("dead")) == (
            "30",
            "{10, 7}",
            "39",
        )
        assert await stop.console("-exec output cell") == "10"
        assert await stop.client.finish() == 0
        assert "total = 120" in stop.client.seen.output("stdout")


async def test_a_kernel_that_was_built_before_the_attach_says_what_it_has_not_kept(launches, tmp_path):
    configuration = launches(10_000_000, 8, 8, "mirror")
    command = [configuration["program"], *configuration["args"]]
    with open(tmp_path / "out", "w") as out, subprocess.Popen(command, env=DEBUG_BUILD, stdout=out) as running:
        try:
            while not (tmp_path / "out").stat().st_size:
                await asyncio.sleep(0.05)
            async with session() as client:
                await client.launch(processId=running.pid)
                stop = await client.run()
                await client.set_breakpoints(KERNELS, (line("BETWEEN"), "@global(3)"))
                found = await (await stop.resume()).locals()
                assert (found["cell"], found["dead"]) == ("3", "<unavailable: not kept across a barrier>")
        finally:
            running.kill()


async def test_a_callers_values_after_a_barrier_in_its_callee(kernel):
    async with stopped_at(KERNELS, "TAKE", "@global(2)", **kernel("nested", "8", "8")) as stop:
        assert [frame["name"] for frame in stop.frames] == ["exchange", "nested"]
        assert await stop.value("lid") == "2"
        caller = await stop.locals(frame=1)
        assert (caller["cell"], caller["gone"]) == ("2", "6")


async def test_items_at_a_barrier_are_threads_with_their_own_values(kernel):
    async with stopped_at(KERNELS, "BETWEEN", "@global(3)", **kernel("mirror", "8", "8")) as stop:
        client = stop.client
        lanes = {name: number for name, number in (await client.threads()).items() if name.startswith("mirror")}
        assert set(lanes) == {f"mirror item ({x},0,0)" + " [at barrier]" * (x != 3) for x in range(8)}

        async def look(number):
            other = await client.thread(number)
            found = await other.locals()
            return (await global_id(other))[0], (other.line, found["cell"], found["other"])

        seen = dict(await asyncio.gather(*map(look, [*lanes.values()] * 3)))
        assert seen[1] == (line("SECOND"), "1", "6")
        assert seen[3] == (line("BETWEEN"), "3", "4")
        assert seen[6] == (line("BARRIER"), "6", "<unavailable: not set yet>")
        assert [seen[x][1] for x in range(8)] == list("01234567")
        stop = await (await client.focus(6)).step()
        assert (stop.line, await global_id(stop)) == (line("AFTER"), (6, 0, 0))
        assert await client.finish() == 0
        assert "total = 28" in client.seen.output("stdout")


async def test_focus_tells_outside_from_not_running(kernel):
    async with stopped_at(KERNELS, "STORE", "@global(3)", **kernel("plain", "8", "8")) as stop:
        with pytest.raises(RequestFailed, match=r"outside the grid.*\(8,1,1\)"):
            await stop.client.focus(8)
        with pytest.raises(RequestFailed, match="not running now"):
            await stop.client.focus(4)
        assert (await stop.client.focus(3)).thread_id == stop.thread_id


@pytest.mark.parametrize(
    ("name", "start", "item", "path"),
    [
        ("plain", "FIRST", 5, "next:FIRST+1 next:CALL stepIn:TWICE stepOut:CALL next:LOOP-1 next:LOOP"),
        ("mirror", "TILE", 0, "next:BARRIER next:AFTER next:BETWEEN next:SECOND next:LAST next:END"),
        (
            "mirror",
            "TILE",
            7,
            "next:BARRIER stepIn:AFTER next:BETWEEN stepIn:TWICE stepOut:BETWEEN next:SECOND next:LAST",
        ),
        ("nested", "EXCHANGE", 0, "next:EXCHANGED"),
        ("nested", "EXCHANGE", 3, "next:EXCHANGED"),
        ("nested", "EXCHANGE", 3, "stepIn:GIVE next:MEET next:TAKE stepOut:EXCHANGE next:EXCHANGED"),
        ("nested", "GIVE", 3, "stepOut:EXCHANGE"),
        ("reduce", "ROUND", 2, "next:TEST next:ADD next:ADD+1 next:HALVE next:ROUND next:TEST next:ADD+1"),
    ],
)
async def test_a_step_stays_on_its_item(kernel, name, start, item, path):
    async with stopped_at(KERNELS, start, f"@global({item})", **kernel(name, "64", "8")) as stop:
        thread = stop.thread_id
        for how, _, where in (move.partition(":") for move in path.split()):
            marker = where.rstrip("+-1")
            stop = await stop.step(how)
            assert (stop.line, stop.thread_id) == (line(marker) + int(where[len(marker) :] or 0), thread), where
            assert await stop.value("get_global_id(0)") == str(item)


async def test_other_items_breakpoints_do_not_take_a_step_over(kernel):
    async with stopped_at(KERNELS, "BARRIER", **kernel("mirror", "8", "8")) as stop:
        stop = await stop.step()
        assert (stop.line, await global_id(stop)) == (line("AFTER"), (0, 0, 0))
        assert "Other lanes passed the breakpoint" in stop.client.seen.output()


@pytest.mark.parametrize(
    ("name", "start", "item", "how"),
    [
        ("plain", "CLOSING", 2, "next"),
        ("plain", "CLOSING", 7, "next"),
        ("plain", "CALL", 2, "stepOut"),
        ("mirror", "END", 2, "next"),
        ("mirror", "END", 7, "next"),
        ("mirror", "TILE", 2, "stepOut"),
    ],
)
async def test_a_stop_says_when_the_item_has_ended(kernel, name, start, item, how):
    async with stopped_at(KERNELS, start, f"@global({item})", **kernel(name, "8", "8")) as stop:
        after = await stop.step(how)
        assert after.description == f"{name} item ({item},0,0) has ended"
        assert (await after.lane() or {}).get("global") == ([item + 1, 0, 0] if item < 7 else None)
        assert await stop.client.finish() == 0
