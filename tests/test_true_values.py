"""What is shown of an OpenCL kernel is true: in waiting items, in expressions, and with sub-groups."""

import pytest

from gpu_dap.client import RequestFailed, SessionEnded
from tests.support import PROGRAMS, global_id, line_of, session, stopped_at, traps, values, watch

pytestmark = pytest.mark.asyncio
SOURCE = PROGRAMS / "values.cl"
NOT_SET = "<unavailable: not set yet>"


def line(marker):
    return line_of(SOURCE, marker)


@pytest.fixture
def run(kernel):
    def configuration(*words, options="", **more):
        return kernel(*words, source=SOURCE) | {"env": {"BUILD_OPTIONS": f"-cl-std=CL2.0 {options}"}} | more

    return configuration


@pytest.fixture
def rounds(build_opencl):
    program = build_opencl(PROGRAMS / "cached.c")
    return lambda name, *options: {
        "program": program,
        "args": [str(SOURCE), name, "", *(f"-cl-std=CL2.0 {each}" for each in options)],
    }


async def places(client):
    return {
        (each["line"], *(caller["line"] for caller in each["callers"])): each["count"]
        for each in (await client.request("gpu/where"))["locations"]
    }


async def test_a_waiting_item_is_read_in_its_own_scope(run):
    async with stopped_at(SOURCE, "INNER", "round == 1", **run("shadow", "8", "8")) as stop:
        for item, rounds in ((1, "1"), (5, "0")):
            other = await stop.client.focus(item)
            found = await other.locals()
            assert (other.line, found["t"], found["round"], "mine" in found) == (
                line("ROUND"),
                str(100 + item),
                rounds,
                False,
            )
        assert (await stop.locals())["t"] == "-7"
        assert await stop.client.finish() == 0
        assert "total = 828" in stop.client.seen.output("stdout")


async def test_a_variable_before_its_first_value(run):
    async with stopped_at(SOURCE, "CLAMP", "@global(19)", **run("summed", "64", "8")) as stop:
        assert (await stop.locals())["clamped"] == NOT_SET


@pytest.mark.parametrize(("distance", "marker"), [(2, "IN_LOOP"), (1, "LAST")])
async def test_the_barrier_at_which_items_wait_is_known(run, distance, marker):
    async with stopped_at(SOURCE, "ADD", f"@global(1) && distance == {distance}", **run("summed", "8", "8")) as stop:
        assert (await stop.client.focus(0)).line == line(marker)
        assert (await places(stop.client))[line("ADD"), line("CALL")] == 1
        found = await stop.locals(frame=1)
        assert found["pixel"] == "{200, 13, 0, 255}"
        assert found["label"] == '{colour = {200, 13, 0, 255}, name = "ab"}'


async def test_functions_macros_and_components(run):
    expected = {
        "fabs(error)": "2.5",
        "min(item, 2) + max(minus, -9)": "-1",
        "clamp(error, -1.0f, 1.0f)": "-1",
        "fmin(nothing, 4.0f)": "4",
        "sqrt(colour.x * 3) + floor(error) + pow(2.0f, 3.0f)": "8",
        "abs(minus) - 4": "4294967295",
        "as_int(error)": "-1071644672",
        "as_float(0x3fc00000) + popcount(mask) + clz(mask)": "29.5",
        "fabs(colour)": "{3, 4, 0, 5}",
        "length(colour.xy) + dot(colour, colour)": "55",
        "SQUARE(LIMIT + 1)": "225",
        "error < FLT_MAX && isnan(sqrt(error))": "1",
        "0 && sqrt(*(float*)0) > 1": "0",
    }
    async with stopped_at(SOURCE, "MATHS", "@global(5)", **run("maths", "8", "8", options="-D STEP=7")) as stop:
        hovered = {text: (await stop.evaluate(text, context="hover"))["result"] for text in expected}
        assert hovered == expected
        for text, reason in (
            ("fabs(1, 2)", "takes 1 argument"),
            ("sqrt(nobody)", "No symbol"),
            ("fabs(in)", "not a number"),
        ):
            with pytest.raises(RequestFailed, match=reason):
                await stop.value(text)


async def test_functions_and_macros_run_inside_the_kernel(run, tmp_path):
    async with session() as client:
        await client.launch(**run("maths", "1000000", "64", logFile=tmp_path / "log"))
        condition = "sqrt(fabs(error)) * LIMIT > 15 && as_int(error) < 0 && max(item, 9) > SQUARE(3)"
        point = {
            "line": line("MATHS"),
            "condition": condition,
            "logMessage": "{fabs(error)} {min(item, STEP)} {floor(error)}",
        }
        await client.set_breakpoints(SOURCE, point)
        with pytest.raises(SessionEnded):
            await client.run()
        assert [(row["lane"]["global"][0], *row["values"].values()) for row in client.seen.logged()] == [
            (999_997, "2.5", "5", "-3")
        ]
    assert traps(tmp_path / "log") < 10


async def test_each_build_has_its_own_constants(rounds):
    async with stopped_at(SOURCE, "MATHS", "item == LIMIT", **rounds("maths", "-DSTEP=3", "", "-DSTEP=20")) as stop:
        for step in (3, 5, 20):
            assert await values(stop, "item", "STEP") == [str(2 * step), str(step)]
            stop = await stop.resume() if step < 20 else stop


async def test_sub_groups_stop_step_and_list_their_lanes(run):
    async with stopped_at(SOURCE, "ITEM", "@global(19)", **run("lanes", "64", "32")) as stop:
        for how, marker in (("next", "REDUCE"), ("next", "SPREADING"), ("stepIn", "BROADCAST"), ("next", "SPREAD")):
            stop = await stop.step(how)
            assert (stop.line, await global_id(stop)) == (line(marker), (19, 0, 0))
        assert [await stop.value("second"), await stop.value("sum", frame=1)] == ["17", "156"]
        assert [each["value"] for each in (await stop.across("mine", "warp"))["values"]] == list(
            map(str, range(16, 24))
        )
        assert await values(stop, "get_sub_group_local_id()", "get_sub_group_id()", "get_num_sub_groups()") == [
            "3",
            "2",
            "4",
        ]
        stop = await (await (await stop.client.focus(22)).step()).step("stepOut")
        assert (stop.function, await global_id(stop)) == ("lanes", (22, 0, 0))
        assert await stop.client.finish() == 0


async def test_a_condition_among_many_sub_groups(run, tmp_path):
    configuration = run("lanes", "400000", "64", logFile=tmp_path / "log")
    async with stopped_at(SOURCE, "STORE", "both == 399993 + 399995", **configuration) as stop:
        assert (await global_id(stop), traps(tmp_path / "log") < 10) == ((399_995, 0, 0), True)


async def test_a_filter_on_a_kernels_name_halts_for_no_other_item(run, tmp_path):
    async with session() as client:
        await client.launch(**run("summed", "80000", "8", logFile=tmp_path / "log"))
        await client.request("setFunctionBreakpoints", breakpoints=[{"name": "summed", "condition": "@global(79999)"}])
        assert (await global_id(await client.run()), traps(tmp_path / "log") < 10) == ((79_999, 0, 0), True)


async def test_each_change_of_an_atomic_counter_is_told_once(run):
    async with stopped_at(SOURCE, "COUNT", "", **run("counting", "40", "1")) as stop:
        await stop.client.set_breakpoints(SOURCE)
        await watch(stop, "*counter")
        seen = [int(await stop.value("*counter"))]
        while seen[-1] < 40:
            stop = await stop.resume()
            words = stop.description.replace(",", "").split()
            old, new = int(words[3]), int(words[5])
            assert (old, new - old) == (
                seen[-1],
                1 + ("at once" in stop.description) * int(words[words.index("other") - 1] if "other" in words else 0),
            )
            seen.append(new)


async def test_a_data_breakpoint_ends_with_its_buffer(rounds):
    async with stopped_at(SOURCE, "MATHS", "@global(5)", **rounds("maths", "")) as stop:
        await watch(stop, "out[5]")
        assert (await stop.resume()).reason == "data breakpoint"
        with pytest.raises(SessionEnded):
            await stop.resume()
        assert "has been freed" in stop.client.seen.output()


async def test_a_wild_pointer_is_not_at_address_zero(run):
    async with session() as client:
        await client.launch(**run("wild", "1"))
        stop = await client.run()
        assert ("0x0" in stop.description, "wild pointer" in stop.description) == (False, True)


async def test_a_kernel_that_a_kernel_starts(rounds):
    async with stopped_at(SOURCE, "CHILD", "@global(9) && child == 9", **rounds("parent", "")) as stop:
        assert (stop.line, await stop.value("child")) == (line("CHILD"), "9")
        said = stop.client.seen.output().splitlines()
        assert ("is given the CPU" in said[0], "`enqueue_kernel`" in said[1], len(said)) == (True, True, 2)


async def test_of_two_files_with_one_text_the_one_that_is_opened_is_shown(opencl_host, tmp_path):
    for folder in ("first", "second"):
        (tmp_path / folder).mkdir()
        (tmp_path / folder / "same.cl").write_text(SOURCE.read_text())
    async with session() as client:
        await client.launch(
            program=opencl_host,
            args=["second/same.cl", "maths", "8"],
            cwd=tmp_path,
            env={"BUILD_OPTIONS": "-cl-std=CL2.0"},
        )
        for folder in ("first", "second"):
            await client.set_breakpoints(tmp_path / folder / "same.cl", line("MATHS"))
        assert (await client.run()).frames[0]["source"]["path"] == str(tmp_path / "second/same.cl")


async def test_arrays_and_structs_have_no_value_before_their_declarations(run):
    configuration = run("declared_late", "8", "8")
    async with stopped_at(SOURCE, "BEFORE_DECLARATIONS", "round == 1", **configuration) as stop:
        found = await stop.locals()
        assert [found[name] for name in ("pair", "table", "idle")] == [NOT_SET] * 3
        assert found["early"] == "{first = 0, second = 2}"
        await stop.client.set_breakpoints(SOURCE, (line("AFTER_DECLARATIONS"), "@global(3) && round == 1"))
        found = await (await stop.resume()).locals()
        assert (found["pair"], found["table"]) == ("{first = 5, second = 1}", "{5, 1, 2}")
