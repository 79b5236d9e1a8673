"""Scoped names and pointers mean in an expression what they mean in the kernel. To cuda-gdb alone they don't."""

import base64
import struct

import pytest

from gpu_dap.client import RequestFailed
from gpu_dap.expressions.macros import definitions_at
from gpu_dap.model.mangling import with_source_names
from gpu_dap.targets import toolchains
from gpu_dap.targets.cuda.spaces import pointee_space
from tests.conftest import prefix
from tests.cuda.releases import RELEASES
from tests.cuda.test_values import opening
from tests.support import PROGRAMS, global_id, opened, session, stopped_at, values

asynchronous = pytest.mark.asyncio
SHOWN = PROGRAMS / "shown.cu"
# Of item 3.
NAMES = {
    "mode": "Mode::exact",
    "local": "Own::second",
    "spin": "physics::DOWN",
    "field": "{kind = physics::Field::MAGNETIC}",
    "particle": "{position = {x = 1, y = 1}, phase = physics::Phase::plasma, origin = 0x30}",
    "mode == Mode::exact && local != Own::first && phase == physics::Phase::plasma": "true",
    "spin == physics::Spin::DOWN && field.kind == physics::Field::MAGNETIC": "true",
    "physics::collisions + ::hidden + collisions": "14",
}
POINTERS = {
    "own == &body && own != bodies && own < &body + 1": "true",
    "(void*)own == (void*)&body && (long)own == (long)&body": "true",
    "particle.origin == nowhere && own != nullptr && own != NULL": "true",
    "(char*)&own->id - (char*)&body": "16",
    "*(@local float*)((long)&body + 12) + *(@shared int*)((long)&corner + 4)": "-4.5",
    "(long)&((Body*)0)->id": "16",
    "&own[0] == &body && &own[0].mass == &body.mass && &own[0] + item - 3 == &body": "true",
    "&bodies[1] - bodies": "1",
    "item && &nowhere[1] == nowhere + 1 && (!item || &((int2*)own)[1].y == (int*)own + 3)": "true",
    "*(int*)&quad": "1077936128",
    "(int&)quad.x": "1077936128",
    "reinterpret_cast<float*>(own)[3]": "2.5",
    "*(float3*)own": "{x = 3, y = 0.300000012, z = -0}",
    "((int*)&corner)[1] + *(int*)(void*)&corner.y": "-14",
    "((int*)&sun)[4]": "-1",
    "((Particle*)&charged)->phase": "physics::Phase::plasma",
    "((Body*)&cell)->position.x + ((float3*)own)[0].x + (*(int2*)&corner).y + ((Body*)&sun)->id": "-2",
    "*(int*)&physics::collisions": "4",
}
# Live, cuda-gdb doesn't print which memory these casts lead into.
RECAST = {
    "*(int*)&((float*)&corner)[1]": "-7",
    "*(int*)((float*)&corner + 1) + *(int*)(1 + (float*)&corner)": "-14",
    "*(int*)&((float*)&body)[4] + *(int*)&((float*)own)[4]": "6",
    "&((int*)&corner)[1] == &corner.y && &((int*)&body)[4] == &body.id": "true",
    "&corner.y - (int*)&corner": "1",
    "(item ? (int*)&corner + 1 : (int*)&corner) == &corner.y": "true",
}
# The first two `int`s that each leads to.
BEHIND_CASTS = {
    "(int*)&corner": [0, -7],
    "(int*)&body + 3": [1075838976, 3],
    "(int*)own + 3": [1075838976, 3],
    "&((Body*)&cell)->id - 1": [1075838976, 3],
    "(int*)&sun + 3": [1909060298, -1],
}
# Older releases can't read them from this core.
CONSTANTS_AND_REFERENCES = {"physics::gravity": "9.5", "same": NAMES["particle"]}


async def found_at(stop, expected):
    return dict(zip(expected, await values(stop, *expected), strict=True))


async def assert_reads_behind_casts(stop):
    for pointer, expected in BEHIND_CASTS.items():
        reference = (await stop.evaluate(pointer))["memoryReference"]
        read = await stop.client.request("readMemory", memoryReference=reference, count=8)
        assert list(struct.unpack("<2i", base64.b64decode(read["data"]))) == expected, pointer
        statistics = await stop.array(pointer, 2)
        assert [statistics["min"], statistics["max"]] == sorted(expected), pointer


@asynchronous
@pytest.mark.parametrize("expected", [NAMES, POINTERS | RECAST], ids=["names", "pointers"])
async def test_in_a_core(dumped, expected):
    async with opening(dumped("debug-shown")) as first:
        assert await found_at(await first.client.focus(3), expected) == expected


@asynchronous
@pytest.mark.parametrize("release", RELEASES[-1:])
async def test_wherever_a_value_is_shown(dumped):
    async with opening(dumped("debug-shown")) as first:
        stop = await first.client.focus(3)
        assert await found_at(stop, CONSTANTS_AND_REFERENCES) == CONSTANTS_AND_REFERENCES
        assert (await stop.locals())["phase"] == (await opened(stop, "same"))["phase"] == "physics::Phase::plasma"
        assert (await stop.evaluate("phase"))["type"] == "physics::Phase"
        for text, pair in (("mode", ["Mode::fast", "Mode::exact"]), ("own == bodies + item % 2", ["false"] * 2)):
            assert [each["value"] for each in (await stop.across(text))["values"]] == pair * 4
        assert {each["value"] for each in (await stop.across("own == &body"))["values"]} == {"true"}
        await assert_reads_behind_casts(stop)
        with pytest.raises(RequestFailed, match="Mode"):
            await stop.value("Mode::nonsense")
        with pytest.raises(RequestFailed, match="structs without their namespaces"):
            await stop.value("(physics::Particle*)own")


@asynchronous
@pytest.mark.parametrize("release", RELEASES[1:])
async def test_a_write_that_would_be_lost_is_refused(dumped):
    async with opening(dumped("debug-shown")) as stop:
        for text in (
            "((float2*)out)[4].x = 2",
            "((Body*)own)->id++",
            "(*(Body*)&cell).mass *= 2",
            "((Body* volatile)own)->id = 1",
        ):
            with pytest.raises(RequestFailed, match="would lose a write"):
                await stop.evaluate(text, context="repl")
        for text in ("*(float*)&((float2*)out)[4].x = 2", "own->id = *(int*)own", "((int*)out)[1] = 2"):
            with pytest.raises(RequestFailed, match=r"write_(generic|global)_memory"):
                await stop.evaluate(text, context="repl")


@asynchronous
async def test_the_hosts_placeholder_is_not_shown(build, debugger):
    program = build("shown-host", prefix(toolchains.NVCC) / "bin/nvcc", "-w", "-g", "-G", SHOWN)
    async with session() as client:
        await client.launch(program=program, debuggerPath=debugger, stopAtEntry=True)
        stop = await client.run()
        for text in ("sun", "sun.id + 1", "hidden"):
            with pytest.raises(RequestFailed, match="lies on the GPU"):
                await stop.value(text)
        assert await stop.value("argc") == "1"


def test_which_variables_a_source_has_on_the_device():
    text = """static __constant__ float table[SIZE(2)][3] = {{1}};
        __device__ __align__(16) int first = 1, second[2]; __device__ __managed__ int both;
        __device__ float function(int argument) { int local; }  // __device__ int remark;
        int host; __device__ Pair<int> pair{1, 2};"""
    found = definitions_at("a.cu", text, None, lambda *_: None, "a.cu", 9).on_device
    assert found - {"1"} == {"table", "first", "second", "pair"}


@pytest.mark.parametrize(
    ("expression", "space"),
    [
        ("(@shared float*)(long)&tile", "shared"),
        ("&(((@local unsigned int*)(long)&body)[4]) - 1", "local"),
        ("2 + &*((@generic int*)(long)own)", "generic"),
        ("odd ? (@local int*)1 : (@local int*)2", "local"),
        ("odd ? (@local int*)1 : (@shared int*)2", ""),
        ("&((@generic Body*)(long)own)->id", ""),
        ("&bare[*(@shared int*)1024]", ""),
        ("*(@shared int**)1024", ""),
    ],
)
def test_a_cast_tells_the_memory_that_the_type_does_not(expression, space):
    assert pointee_space("int *", expression) == space
    assert pointee_space("@global int * @register", expression) == "global"


def test_a_string_that_looks_like_a_symbol_stays():
    text = '{name = "_ZN4Mode5exactE", mark = \'"\', mode = _ZN4Mode5exactE, rest = my_ZN4Mode4fastE}'
    assert with_source_names(text) == text.replace("= _ZN4Mode5exactE", "= Mode::exact")


@asynchronous
async def test_on_the_gpu(cuda):
    condition = "mode == Mode::exact && phase == physics::Phase::plasma && item < physics::collisions && out != nullptr"
    async with stopped_at(SHOWN, "STORE", condition, **cuda(SHOWN, 4096, 256)) as stop:
        assert (await global_id(stop), "slow" in stop.client.seen.output()) == ((3, 0, 0), False)
        expected = NAMES | POINTERS | CONSTANTS_AND_REFERENCES
        assert await found_at(stop, expected) == expected
        assert (await opened(stop, "*(Body*)&cell"))["mass"] == "2.5"
        for text in ("own = &bodies[1]", "own->id = 77", "*(float*)&((float2*)out)[4].x = 2", "mode = Mode::fast"):
            await stop.evaluate(text, context="repl")
        changed = {"bodies[1].id": "77", "((int*)out)[8]": str(1 << 30), "mode": "Mode::fast"}
        assert await found_at(stop, changed) == changed
        await stop.client.request("setExpression", expression="own", value="bodies", frameId=stop.frames[0]["id"])
        assert await values(stop, "own == bodies", "own[1].id") == ["true", "77"]
        await stop.client.set_breakpoints(SHOWN)
        assert await stop.client.finish() == 0


@pytest.mark.recorded
@asynchronous
async def test_casts_in_a_live_process(cuda):
    async with stopped_at(SHOWN, "STORE", "@global(3)", **cuda(SHOWN, 1, 8)) as stop:
        assert await found_at(stop, RECAST) == RECAST
        await assert_reads_behind_casts(stop)
        for text in (
            "*(float*)&((float2*)out)[4].x = 2",
            "((int*)&corner)[0] = 6",
            "*(int*)&((float*)&corner)[1] = 5",
            "((int*)&body)[4] = 9",
            "*(int*)&((Body*)&cell)->id = 11",
        ):
            await stop.evaluate(text, context="repl")
        assert await values(stop, "out[8]", "corner", "body.id", "cell.body.id") == ["2", "{x = 6, y = 5}", "9", "11"]
        row = await stop.evaluate("(int*)&corner, 2")
        await stop.client.request("setVariable", variablesReference=row["variablesReference"], name="[1]", value="4")
        with pytest.raises(RequestFailed, match="would lose a write"):
            await stop.evaluate("((int2*)&corner)->y = 2", context="repl")
        assert await stop.value("corner.y") == "4"


@asynchronous
async def test_a_condition_on_pointers(cuda):
    async with stopped_at(SHOWN, "STORE", "item == 5 && own == &body", **cuda(SHOWN, 1, 8)) as stop:
        assert await global_id(stop) == (5, 0, 0)
