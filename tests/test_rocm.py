"""What is particular to ROCgdb, against its stand-in. tests/conformance has what all targets share."""

import asyncio
import base64
import struct

import pytest

from gpu_dap.client import RequestFailed, SessionEnded
from gpu_dap.targets.toolchains import OPENCL
from tests.conformance import platforms
from tests.standins import install
from tests.standins.programs import HIP_LANES
from tests.support import BLUR, PROGRAMS, RUNTIME_ENV, global_id, line_of, opened, session, traps, values

pytestmark = pytest.mark.asyncio
GDB = OPENCL.prefix / "bin/gdb"


@pytest.fixture(scope="module")
def rocm(tmp_path_factory):
    folder = tmp_path_factory.mktemp("rocm")
    return platforms.rocm(install.program(folder, "lanes", "hip"), debuggerPath=install.debugger(folder, "rocgdb"))


def without(*features):
    return {"debuggerArgs": [f"--without={feature}" for feature in features]}


async def lane_names(client):
    return [name for name in await client.threads() if not name.startswith("host ")]


async def test_a_hip_program_alone_picks_rocgdb_and_lanes_may_be_asked_for_early(rocm):
    configuration = rocm.configuration("diverge", 2, 48)
    folder = configuration.pop("debuggerPath").parent
    async with session(env={"PATH": f"{folder}:/usr/bin:/bin"}) as client:
        await client.launch(**configuration, stopAtEntry=True)
        assert await client.threads() == {}
        (early,) = await client.set_breakpoints(HIP_LANES, (rocm.line("JOINED"), "gid > 90"))
        assert (early["verified"], early["line"]) == (False, rocm.line("JOINED"))
        assert "It binds when its kernel or library is built or loaded" in early["message"]
        stop = await client.run()
        assert (stop.reason, list(await client.threads())) == ("entry", ["host 1 lanes"])
        assert await client.request("gpu/where") == {"locations": [], "resident": 0, "total": 0}
        assert await global_id(await stop.resume()) == (91, 0, 0)
        assert client.seen.events("breakpoint")[-1]["breakpoint"]["verified"]


@pytest.mark.parametrize("lacking", [("pending-lines",), ("hit-lanes",)])
async def test_a_stop_lands_on_a_lane_that_hit_and_counts_the_others(rocm, lacking):
    # Until the code object loads, the line may be bound to the start of main, which must not stop.
    async with rocm.stopped_at("JOINED", "gid % 48 > 44", **without(*lacking)) as stop:
        assert await global_id(stop) == (45, 0, 0)
        assert stop.description.endswith("with 2 other lanes")
        stop = await stop.resume()
        assert (await global_id(stop), stop.description[-18:]) == ((93, 0, 0), "with 2 other lanes")
        assert await stop.client.finish() == 0


async def test_a_launch_filter_that_comes_after_a_launch_is_refused(rocm):
    async with rocm.stopped_at("JOINED") as stop:
        (told,) = await stop.client.set_breakpoints(HIP_LANES, (rocm.line("JOINED"), "@launch(0)"))
        assert (told["reason"], "weren't counted" in told["message"]) == ("failed", True)
        assert (await stop.lane())["launch"] is None
        with pytest.raises(RequestFailed, match="That launch is not known to be running"):
            await stop.console("/focus @launch(0) @global(5)")


async def test_launches_that_cannot_be_counted_stop_and_say_so(rocm):
    async with rocm.stopped_at("JOINED", "@launch(1) @global(53)", **without("launch-call")) as stop:
        assert (await global_id(stop), "can't be counted" in stop.description) == ((53, 0, 0), True)


@pytest.mark.parametrize(
    ("lacking", "condition"),
    [
        ((), "@global(1000)"),
        ((), "@linear(1000)"),
        ((), "@block(20..21) && threadIdx.x + blockIdx.x * 100 == 2040"),
        (("builtins",), "@block(20) @thread(40)"),
        (("builtins",), "@block(20) && gid == 1000"),
    ],
)
async def test_the_debugger_keeps_a_filter_when_more_code_loads(rocm, tmp_path, lacking, condition):
    log = tmp_path / "log"
    async with rocm.stopped_at("JOINED", condition, groups=30, rounds=2, logFile=log, **without(*lacking)) as stop:
        assert (await global_id(stop), await global_id(await stop.resume())) == ((1000, 0, 0),) * 2
        assert await stop.client.finish() == 0
    assert traps(log) == 3


async def test_a_condition_that_names_nothing_stops_and_says_so(rocm):
    async with rocm.stopped_at("JOINED", "gdi == 85") as stop:
        assert 'No symbol "gdi"' in stop.description
        assert 'No symbol "gdi"' in (await stop.resume()).description


async def test_inactive_lanes_are_marked_and_unused_ones_left_out(rocm):
    async with rocm.stopped_at("TWICE", "@global(52)", debuggerArgs=["--width=64"]) as stop:
        client = stop.client
        own = [name for name in await lane_names(client) if "block (1,0,0)" in name]
        assert sorted(own) == sorted(rocm.name(gid) + " [inactive]" * (gid % 2) for gid in range(48, 96))
        assert await stop.value("warpSize") == "64"
        waiting = await client.focus(53)
        # The wave is in `twice`, where this lane has never been.
        assert [(frame["name"], frame["line"], "source" in frame) for frame in waiting.frames] == [
            ("diverge", 0, False)
        ]
        found = await waiting.locals()
        assert (found["gid"], found["local"]) == ("53", "{53, 54, 55, 56}")
        assert found["result"].startswith("<unavailable: the lane is inactive")
        await client.set_breakpoints(HIP_LANES)
        stop = await waiting.step()
        assert (stop.thread_id, stop.line, await stop.value("result")) == (waiting.thread_id, rocm.line("ODD"), "190")


async def test_the_editor_follows_typed_commands(rocm):
    async with rocm.stopped_at("AFTER", "@global(0)") as stop:
        client = stop.client
        await stop.console("-exec lane 5")
        fifth = await client.stopped()
        assert await global_id(fifth) == (5, 0, 0)
        before = len(client.seen.events("invalidated"))
        await fifth.console("-exec set var gid = 70")
        assert [await fifth.value("gid"), await stop.value("gid")] == ["70", "0"]
        assert len(client.seen.events("invalidated")) > before
        await fifth.console("-exec thread 1")
        host = await client.stopped()
        assert (await client.threads())["host 1 lanes"] == host.thread_id
        await host.console("-exec thread 3")
        second = await client.stopped()
        assert await global_id(second) == (32, 0, 0)
        await second.console("-exec lane 20")
        assert "Lane 20 has no work-item" in client.seen.output()
        with pytest.raises(RequestFailed, match="Lane 64 does not exist"):
            await second.console("-exec lane 64")


async def test_pause_works_after_the_user_has_locked_the_scheduler(rocm):
    async with rocm.stopped_at("SPIN", "@global(0)", kernel="spin") as stop:
        client = stop.client
        await client.set_breakpoints(HIP_LANES)
        await stop.console("-exec set scheduler-locking on")
        assert "scheduler-locking has been turned off" in client.seen.output()
        await client.request("continue", threadId=stop.thread_id)
        await asyncio.sleep(0.05)
        await client.request("pause", threadId=stop.thread_id)
        assert (await client.stopped()).reason == "pause"


@pytest.mark.parametrize(("lacking", "whole"), [((), "{x = 5, y = 0, z = 0}"), (("builtins",), "{5, 0, 0}")])
async def test_builtins_evaluate_and_complete(rocm, lacking, whole):
    async with rocm.stopped_at("AFTER", "blockIdx.x * blockDim.x + threadIdx.x == 53", **without(*lacking)) as stop:
        assert await values(stop, "gid", "threadIdx", "gridDim.x", "warpSize") == ["53", whole, "2", "32"]
        for text, labels in (("blockD", ["blockDim"]), ("threadIdx.", ["x", "y", "z"])):
            body = await stop.client.request(
                "completions", text=text, column=len(text) + 1, frameId=stop.frames[0]["id"]
            )
            assert [target["label"] for target in body["targets"]] == labels


@pytest.mark.parametrize("compiler", [[], ["--typed-pointers"]])
async def test_memory_is_read_and_written_in_its_own_address_space(rocm, compiler):
    async with rocm.stopped_at("AFTER", "@global(53)", debuggerArgs=compiler) as stop:
        client = stop.client
        found = await client.children(await stop.scope())
        assert await opened(stop, "tile", start=5, count=1) == {"[5]": "153"}
        assert (await opened(stop, "in"))["[53]"] == "153"
        assert (await opened(stop, "&local[1]"))["[0]"] == "54"
        await client.focus(60)
        for name, first in (("in", 100), ("tile", 148), ("local", 53)):
            read = await client.request("readMemory", memoryReference=found[name]["memoryReference"], count=8)
            assert struct.unpack("<2i", base64.b64decode(read["data"])) == (first, first + 1)
        data = base64.b64encode(struct.pack("<i", -9)).decode()
        await client.request("writeMemory", memoryReference=found["local"]["memoryReference"], data=data)
        assert [await stop.value("local[0]"), await (await client.focus(54)).value("local[0]")] == ["-9", "54"]
        assert (await stop.array("in", 96))["max"] == 195


async def test_a_watchpoint_names_the_wave_and_no_lane(rocm):
    async with rocm.stopped_at("TILE", "@global(0)") as stop:
        client, frame = stop.client, stop.frames[0]["id"]
        info = await client.request("dataBreakpointInfo", name="out[53]", frameId=frame)
        await client.request("setDataBreakpoints", breakpoints=[{"dataId": info["dataId"]}])
        stop = await stop.resume()
        assert stop.reason == "data breakpoint"
        assert stop.description.startswith("out[53] changed from 0 to 134, written by an unknown lane of wave 1:2:1:3")
        assert stop.description.endswith(f"lanes.hip:{rocm.line('JOINED')}")


async def test_a_lanes_own_memory_cannot_be_watched(rocm):
    assert "private lane memory" in await rocm.why_not_watchable("gid")


async def test_a_fault_says_whether_its_line_is_exact_and_survives_in_a_core_file(rocm, tmp_path):
    core = tmp_path / "saved.core"
    async with rocm.launched("fault") as client:
        stop = await client.run()
        assert "precise-memory on" in (await client.request("exceptionInfo", threadId=stop.thread_id))["description"]
    async with rocm.launched("fault", initCommands=["set amdgpu precise-memory on"]) as client:
        stop = await client.run()
        info = await client.request("exceptionInfo", threadId=stop.thread_id)
        assert (stop.line, "run on past" in info["description"]) == (rocm.line("FAULT"), False)
        await stop.console(f"/core {core}")
    folder = rocm.configuration("", 0, 0)["debuggerPath"].parent
    async with session(env={"PATH": f"{folder}:/usr/bin:/bin"}) as client:
        await client.launch(coreDumpPath=core)
        stop = await client.run()
        assert (stop.reason, (await stop.lane())["group"]) == ("exception", [1, 0, 0])
        assert stop.description.startswith("Segmentation fault on the GPU, by an unknown lane")
        assert await (await client.focus(53)).value("target") == "0x10"


async def test_a_core_in_which_no_wave_faulted_blames_the_host(rocm, tmp_path):
    async with rocm.stopped_at("TILE") as stop:
        await stop.console(f"/core {tmp_path}/core")
    async with rocm.launched(coreDumpPath=tmp_path / "core") as client:
        stop = await client.run()
        assert (stop.description, await stop.lane()) == ("Aborted", None)


async def test_a_gpu_that_cannot_be_debugged_is_named_as_the_cause(rocm):
    async with rocm.launched(**without("gpu")) as client:
        await client.set_breakpoints(HIP_LANES, rocm.line("JOINED"))
        with pytest.raises(SessionEnded):
            await client.run()
        warning, unbound = client.seen.output().splitlines()
        assert "unable to enable GPU debugging due to a restriction error" in warning
        assert ("never bound" in unbound, "warned" in unbound, "hipcc" in unbound) == (True, True, False)


async def test_a_lambdas_line_does_not_stop_in_the_function_around_it(build):
    source = PROGRAMS / "lambda_end.cpp"
    lines = [line_of(source, marker) for marker in ("CAPTURE", "KERNEL", "BEFORE", "INLINED", "IN PLACE")]
    async with session() as client:
        await client.launch(program=build("lambda_end", "c++", "-g", source), target="rocm", debuggerPath=GDB)
        made = await client.set_breakpoints(source, *lines)
        await (await (await client.run()).resume()).resume()
        assert await client.finish() == 2
    stops = [event["hitBreakpointIds"] for event in client.seen.events("stopped")]
    assert stops == [[each["id"]] for each in made[2:]]


async def test_an_opencl_kernel_is_compiled_with_the_name_of_its_file(opencl_host):
    """Like AMD's, this runtime doesn't know which file the text is from. Its kernels run on host threads."""
    async with session() as client:
        env = RUNTIME_ENV | {"CL_CONFIG_USE_NATIVE_DEBUGGER": "1", "BUILD_OPTIONS": "-g -cl-opt-disable"}
        arguments = [str(BLUR), "blur", "32x16", "8x4"]
        await client.launch(program=opencl_host, args=arguments, env=env, target="rocm", debuggerPath=GDB)
        await client.set_breakpoints(BLUR, 17)
        stop = await client.run()
        assert (stop.frames[0]["source"]["path"], stop.line) == (str(BLUR), 17)


async def test_a_core_of_the_gpu_alone_says_how_to_join_it(rocm, tmp_path):
    header = struct.pack("<16s2HI3QI6H", b"\x7fELF\2\1\1", 4, 224, 1, 0, 0, 0, 0, 64, 56, 0, 64, 0, 0)
    (tmp_path / "gpucore.1").write_bytes(header)
    with pytest.raises(RequestFailed, match="roccoremerge"):
        async with rocm.launched(coreDumpPath=tmp_path / "gpucore.1"):
            pass


async def test_a_wave_that_ends_in_a_step_leaves_the_session_usable(rocm):
    async with rocm.stopped_at("JOINED", "@global(0)") as stop:
        stop = await (await stop.step()).step()
        assert stop.description == f"{rocm.name(0)} has ended"
        assert await stop.client.finish() == 0


async def test_a_release_without_lane_commands_shows_waves(rocm):
    async with rocm.stopped_at("AFTER", "@block(1) @thread(5)", **without("lanes")) as stop:
        client = stop.client
        assert "no lane commands" in client.seen.output()
        assert "can't be checked" in stop.description
        threads = await client.threads()
        assert next(name for name, number in threads.items() if number == stop.thread_id).endswith(" (1,0,0)/1")
        assert await stop.lane() is None
        after = await stop.step()
        assert (after.thread_id, after.line) == (stop.thread_id, rocm.line("AFTER") + 1)


async def test_lanes_without_coordinates_stop_and_warn(rocm):
    async with rocm.stopped_at("AFTER", "@global(53)", **without("coordinates")) as stop:
        assert "can't be checked" in stop.client.seen.output()
        threads = await stop.client.threads()
        assert all(name.startswith("wave 1:2:?:") for name in await lane_names(stop.client))
        first = next(iter(threads)).removesuffix("0")
        fifth = await stop.client.thread(threads[f"{first}5"])
        assert int(await fifth.value("gid")) == int(await stop.value("gid")) + 5


async def test_a_plain_gdb_says_that_it_sees_no_gpu(plain):
    async with session() as client:
        await client.launch(program=plain, target="rocm", debuggerPath="gdb", stopAtEntry=True, breakOnLaunch=True)
        stop = await client.run()
        assert (await stop.step()).function == "main"
        assert "can't see AMD GPUs" in client.seen.output()


async def test_the_work_for_a_thousand_waves_follows_what_is_shown(rocm, tmp_path):
    log = tmp_path / "log"
    async with rocm.stopped_at("ODD", groups=250, size=120, logFile=log) as stop:
        assert len(await lane_names(stop.client)) <= 256
        where = await stop.client.request("gpu/where")
        # The last wave of each group, with 24 lanes, leaves the barrier first and so is a line ahead.
        counts = {rocm.line("ODD"): 250 * 12, rocm.line("EVEN") + 1: 750 * 16, 0: 15000}
        assert {place["line"]: place["count"] for place in where["locations"]} == counts
        assert await (await stop.client.focus(29999)).value("gid") == "29999"
        assert log.read_text().count("-lane-info") < 32
        await stop.client.set_breakpoints(HIP_LANES)
        with pytest.raises(SessionEnded):
            await stop.resume()


@pytest.mark.parametrize("how", ["pause", "cancel"])
async def test_the_lanes_of_one_halt_can_be_paused_among_and_none_is_lost(rocm, how):
    """The message is long, so that the wave's 64 lanes take seconds."""
    async with session(supportsProgressReporting=True) as client:

        def logged():
            return [row["lane"]["global"][0] for row in client.seen.logged()]

        await client.launch(**rocm.configuration("diverge", 1, 64))
        message = " ".join(f"{{gid + {number}}}" for number in range(100))
        await client.set_breakpoints(HIP_LANES, {"line": rocm.line("JOINED"), "logMessage": message})
        await client.request("configurationDone")
        if how == "cancel":
            await client.request("cancel", progressId=(await client.event("progressStart"))["progressId"])
        else:
            while not logged():
                await asyncio.sleep(0.01)
            await client.request("pause", threadId=1)
        assert (await client.stopped()).reason == "pause"
        assert 0 < len(logged()) < 64
        assert await client.finish() == 0
        assert sorted(logged()) == list(range(64))
