"""What is particular to Intel's GDB, against its stand-in, and the stand-in against a real transcript."""

import base64
import contextlib
import struct
import subprocess
from pathlib import Path

import pytest

from gpu_dap.client import RequestFailed, SessionEnded
from gpu_dap.control.program import Program
from gpu_dap.mi.records import Record, parse_line
from gpu_dap.model.config import Config
from gpu_dap.targets import detect
from gpu_dap.targets.intel import system
from tests.conformance import platforms
from tests.standins import install
from tests.standins.programs import SYCL_LANES, SYCL_WINDOW, find_line
from tests.support import global_id, opened, processes_marked, session, values

TRANSCRIPT = Path(install.__file__).with_name("intel-gdb-2025.0.mi.txt")
# What differs from one machine or run to the next.
INCIDENTAL = ("addr", "core", "pid")


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    return tmp_path_factory.mktemp("intel")


@pytest.fixture(scope="module")
def debugger(folder):
    return install.debugger(folder, "gdb-oneapi")


@pytest.fixture(scope="module")
def intel(folder, debugger):
    return platforms.intel(install.program(folder, "lanes", "sycl"), debuggerPath=debugger)


def essence(item):
    if isinstance(item, dict):
        return {name: essence(value) for name, value in item.items() if name not in INCIDENTAL}
    return list(map(essence, item)) if isinstance(item, list) else item


def records(lines):
    """Without the host's libraries, and the relocation of breakpoints that have not been hit."""
    parsed = (record for record in map(parse_line, lines) if isinstance(record, Record))
    return [
        (record.marker + record.name, essence(record.fields))
        for record in parsed
        if record.name != "library-loaded" and not (record.name == "breakpoint-modified" and 'times="0"' in record.text)
    ]


def test_the_stand_in_answers_as_the_real_debugger_did(debugger):
    greeting, *exchanges = TRANSCRIPT.read_text().split("\n> ")
    with subprocess.Popen([debugger], stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True, bufsize=1) as process:

        def read(count):
            found = []
            while len(found) < count and (line := process.stdout.readline()):
                found += records([line.rstrip("\n")])
            return found

        assert read(1) == records(greeting.splitlines())
        for exchange in exchanges:
            command, *answer = exchange.splitlines()
            print(command, file=process.stdin)
            assert read(len(records(answer))) == records(answer), command
    assert len(exchanges) > 60


@pytest.mark.parametrize("name", ["device/enable_eudebug", "device/prelim_enable_eudebug", "prelim_enable_eu_debug"])
def test_a_sycl_program_goes_to_the_gpu_only_where_it_can_be_debugged(tmp_path, debugger, monkeypatch, name):
    def chosen(env=None, **configuration):
        program = Program("/", libraries=frozenset(["libsycl.so.8"]), env=env or {})
        return detect.choose(Config(**configuration), program).name

    monkeypatch.setattr(system, "_CARDS", tmp_path)
    monkeypatch.setenv("PATH", f"{debugger.parent}:/usr/bin:/bin")
    monkeypatch.delenv("ONEAPI_DEVICE_SELECTOR", raising=False)
    switch = tmp_path / "card0" / name
    switch.parent.mkdir(parents=True)
    switch.write_text("0\n")
    assert (chosen(), chosen(debuggerPath=str(debugger))) == ("cpu", "intel")
    switch.write_text("1\n")
    assert (chosen(), chosen({"ONEAPI_DEVICE_SELECTOR": "opencl:cpu"})) == ("intel", "cpu")


@pytest.mark.asyncio
async def test_another_debugger_is_refused(plain):
    async with session() as client:
        with pytest.raises(RequestFailed, match="needs gdb-oneapi"):
            await client.launch(program=plain, target="intel", debuggerPath="gdb")


@pytest.mark.asyncio
async def test_the_gpu_comes_and_goes_as_a_second_inferior(intel):
    async with intel.launched() as client:
        await client.set_breakpoints(SYCL_LANES, (intel.line("JOINED"), "gid % 48 > 44"))
        stop = await client.run()
        assert (await global_id(stop), stop.description[-18:]) == ((45, 0, 0), "with 2 other lanes")
        assert [name for name in await client.threads() if " item " not in name] == ["host 1 lanes"]
        (program,) = (found for found in processes_marked(client.mark) if found.name() == "lanes")
        variables = program.environ()
        assert variables["ZET_ENABLE_PROGRAM_DEBUGGING"] == "1"
        assert variables["ONEAPI_DEVICE_SELECTOR"] == "level_zero:gpu"
        await client.set_breakpoints(SYCL_LANES)
        assert await client.finish() == 0
        assert client.seen.output("stdout") == "out[0] = 149\n"


@pytest.mark.asyncio
async def test_the_reason_for_a_failed_attach_is_shown(intel):
    async with intel.launched(env={"ZET_ENABLE_PROGRAM_DEBUGGING": "0"}) as client:
        with pytest.raises(SessionEnded):
            await client.run()
        assert "attach to the GPU: Set 'ZET_ENABLE_PROGRAM_DEBUGGING=1' in host" in client.seen.output()
        assert "\x1b" not in client.seen.output()


@pytest.mark.asyncio
async def test_the_attach_script_gets_its_variables_from_env(intel):
    launch = {"debuggerArgs": ["--without=gdbserver"], "env": {"INTELGT_AUTO_ATTACH_GDBSERVER_PATH": "/opt/bin"}}
    async with intel.stopped_at("JOINED", "@global(53)", **launch) as stop:
        assert await stop.value("gid") == "53"


@pytest.mark.asyncio
@pytest.mark.parametrize("locking", ["on", "continue on"])
async def test_a_locked_scheduler_is_noticed_and_calls_stay_locked(intel, locking):
    async with intel.stopped_at("TILE", "@global(0)") as stop:
        await stop.console(f"-exec set scheduler-locking {locking}")
        assert "scheduler-locking has been turned off" in stop.client.seen.output()
        with pytest.raises(RequestFailed):
            await stop.value("twice(1)")
        shown = [await stop.console(f"-exec -gdb-show scheduler-locking {kind}") for kind in ("continue", "eval")]
        assert shown == ['value="off"', 'value="on"']
        assert await stop.client.finish() == 0


@pytest.mark.asyncio
async def test_a_launch_is_followed_to_its_first_line_without_stepping_through_the_headers_helpers(intel, tmp_path):
    async with intel.launched(breakOnLaunch=True, logFile=tmp_path / "log") as client:
        await client.set_breakpoints(SYCL_LANES, (intel.line("TILE") - 3, "@global(3)"))
        stop = await client.run()
        assert (stop.reason, await global_id(stop)) == ("breakpoint", (3, 0, 0))
    assert 'line="201"' not in (tmp_path / "log").read_text()


@pytest.mark.asyncio
@pytest.mark.parametrize("gap", range(10))
async def test_each_of_three_launches_that_overlap_stops(intel, gap):
    launches, configuration = [], intel.configuration("diverge", 1, 8)
    async with session() as client:
        await client.launch(**configuration | {"args": [*configuration["args"], "3", str(gap)]}, breakOnLaunch=True)
        stop = await client.run()
        with contextlib.suppress(SessionEnded):
            while True:
                assert (stop.reason, await global_id(stop)) == ("entry", (0, 0, 0))
                assert stop.line == intel.line("TILE") - 3 or "handler.hpp" in stop.frames[0]["source"]["path"]
                launches.append((await stop.lane())["launch"])
                stop = await stop.resume()
    assert sorted(launches) == [0, 1, 2]


@pytest.mark.asyncio
async def test_an_inactive_lane_shows_why_and_no_value(intel):
    async with intel.stopped_at("EVEN", "@global(80)") as stop:
        client = stop.client
        own = [
            name for name in await client.threads() if " item " in name and int(name.split("(")[1].split(",")[0]) > 47
        ]
        assert sorted(own) == sorted(set(own))
        assert len(own) == 48
        assert {intel.name(gid) + " [inactive]" * (gid % 2) for gid in range(80, 96)} <= set(own)
        waiting = await client.focus(81)
        found = await waiting.locals()
        assert {"gid", "p", "result"} <= found.keys()
        assert all(text.startswith("<unavailable: the lane is inactive") for text in found.values())
        for attempt in (waiting.value("gid"), waiting.value("$_simd_lane"), waiting.console("-exec output gid")):
            with pytest.raises(RequestFailed, match="inactive"):
                await attempt
        assert (await client.children(await waiting.scope("Lane")))["get_global_id"]["value"] == "(81, 0, 0)"
        across = {entry["global"][0]: entry for entry in (await stop.across("gid", "warp"))["values"]}
        assert (across[82]["value"], "inactive" in across[83]["error"]) == ("82", True)
        stop = await waiting.step()
        assert (stop.thread_id, stop.line, await stop.value("gid")) == (waiting.thread_id, intel.line("ODD"), "81")


@pytest.mark.asyncio
async def test_a_release_without_local_ids_keeps_a_stepped_lane(intel):
    async with intel.stopped_at("AFTER", "@global(53)", debuggerArgs=["--without=lid", "--width=16"]) as stop:
        stop = await (await stop.step()).step()
        assert (stop.line, await stop.value("gid")) == (intel.line("ODD"), "53")
        assert f"{intel.name(52)} [inactive]" in await stop.client.threads()


@pytest.mark.asyncio
async def test_memory_is_the_gpus_and_the_editor_follows_a_typed_lane(intel):
    async with intel.stopped_at("AFTER", "@global(53)") as stop:
        client = stop.client
        found = await client.children(await stop.scope())
        await stop.console("-exec thread :7")
        assert await global_id(await client.stopped()) == (55, 0, 0)
        await stop.console("-exec thread 1")
        for name, first in (("in", 100), ("tile", 148), ("local", 53)):
            reference = found[name]["memoryReference"]
            await client.request("writeMemory", memoryReference=reference, offset=4, data="BwAAAA==")
            read = await client.request("readMemory", memoryReference=reference, count=8)
            assert struct.unpack("<2i", base64.b64decode(read["data"])) == (first, 7)
        with pytest.raises(RequestFailed, match="can't save a GPU's state"):
            await stop.console("/core never.core")


@pytest.mark.asyncio
async def test_the_gpus_memory_cannot_be_watched(intel):
    assert "can't watch a GPU's memory" in await intel.why_not_watchable("out[0]")


@pytest.mark.asyncio
async def test_sycl_ids_are_in_the_order_of_the_source_and_its_objects_open(folder, debugger):
    async with session() as client:
        await client.launch(program=install.program(folder, "window", "sycl"), debuggerPath=debugger)
        await client.set_breakpoints(SYCL_WINDOW, (find_line(SYCL_WINDOW, "= 2 * old"), "@global(1,2)"))
        stop = await client.run()
        assert next(iter(await client.threads())) == "Doubler item (1,2,0)"
        found = await stop.locals()
        assert found["item"] == "sycl::item id {1, 2} range {2, 3}"
        assert found["window"] == "sycl::accessor read_write range {2, 3} offset {1, 1}"
        assert await values(stop, "old", "window[item]", "item.get_id(1)") == ["23", "23", "2"]
        assert (await opened(stop, "window"))["[1]"] == "{21, 22, 23}"
        assert await (await client.focus(0, 1)).value("old") == "12"


@pytest.mark.asyncio
async def test_simd_lanes_on_a_cpu_are_threads_without_coordinates(folder, debugger):
    async with session() as client:
        await client.launch(program=install.program(folder, "scale", "c"), debuggerPath=debugger)
        await client.set_breakpoints("/src/kernels/scale.c", (7, "gid == 5 || gid == 7"))
        stop = await client.run()
        threads = await client.threads()
        assert list(threads) == [f"scale thread 1 lane {index}" for index in range(8)]
        assert (stop.thread_id, await stop.value("val")) == (threads["scale thread 1 lane 5"], "15")
        assert await (await client.thread(threads["scale thread 1 lane 3"])).value("val") == "13"
        with pytest.raises(RequestFailed, match="scale thread 1 lane 5 has no work-item id"):
            await stop.console("/across val")
        heading, place = (await stop.console("/where")).splitlines()
        assert heading == "8 are running, in a launch of unknown size."
        assert place.strip() == "8  scale.c:7 in scale, such as scale thread 1 lane 0"
        assert await (await stop.step()).value("val") == "30"
