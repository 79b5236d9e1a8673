"""The containers that GPU code uses, on the host; formats; and a user's own pretty-printers."""

import pytest

from gpu_dap.client import RequestFailed
from gpu_dap.targets import toolchains
from tests.conftest import prefix
from tests.support import PROGRAMS, line_of, opened, run_to_end, session, stopped_at, values

pytestmark = pytest.mark.asyncio
SOURCE = PROGRAMS / "holders.cpp"


@pytest.fixture
def program(build):
    headers = prefix(toolchains.NVCC) / "targets/x86_64-linux/include"
    return build("holders", "c++", "-g", "-w", "-std=c++20", f"-I{headers}", f"-I{headers}/cccl", SOURCE)


async def test_summaries_subscripts_and_getters(program):
    expected = {
        "part": "std::span of length 3 {101, 102, 103}",
        "fixed": "std::span of length 2 {100, 101}",
        "some": "std::optional {a = 1, b = 2, c = 3}",
        "none": "std::optional with no value",
        "three": "{4, 0.25, 6}",
        "wave": "(1.5, -2)",
        "own": "std::unique_ptr to {a = 1, b = 2, c = 3}",
        "shared": "std::shared_ptr with 2 owners to 7",
        "expired": "std::weak_ptr that has expired",
        "empty": "std::unique_ptr to nothing",
        "lookup": "std::unordered_map of size 2",
        "their_part": "cuda::std::span of length 3 {101, 102, 103}",
        "their_array": "cuda::std::array of length 2 {5, 6}",
        "their_some": "cuda::std::optional 5",
        "their_tuple": "{4, 0.25}",
        "their_wave": "(1.5, -2)",
        "table": "cuda::std::mdspan of shape {3, 4}",
        "tiny": "{1.5, 448, 0.00195312}",
        "wide": "-96",
        "same": "{a = 1, b = 2, c = 3}",
        "whole": "{100, 101, 102, 103, 104, 105, 106, 107, 108, 109, 110, 111}",
        "linked": "{count = 2, mixed = {a = 1, b = 2, c = 3}}",
        "ring": "{id = 1, next = {id = 1, next = {…}}}",
    }
    computed = {
        "part[1] + their_part[2] + their_array[0]": "210",
        "some->c + (*some).a + some.value().a + none.has_value()": "5",
        "std::get<2>(three) + get<1>(their_tuple)": "6.25",
        "wave.real() * their_wave.imag()": "-3",
        "own->c + *shared + row[1] + lookup.size()": "12",
        "table(2, 1) + table[1, 3] + table.extent(1)": "220",
        "sparse(1, 2)": "109",
        "fabsf(wide)": "96",
    }
    async with stopped_at(SOURCE, "READY", program=program) as stop:
        found = await stop.locals()
        assert {name: found[name] for name in expected} == expected
        assert {text: await stop.value(text) for text in computed} == computed
        assert await opened(stop, "lookup", filter="indexed") == {"[1]": "2.5", "[7]": "-1"}
        assert await opened(stop, "seen", filter="indexed") == {"[0]": "3"}
        assert await opened(stop, "sparse", filter="indexed") == {"[0]": "{100, 104, 108}", "[1]": "{101, 105, 109}"}
        array = await stop.client.request("gpu/array", expression="sparse", frameId=stop.frames[0]["id"], values=6)
        assert (array["values"], (await stop.array("tiny"))["max"]) == ([100, 104, 108, 101, 105, 109], 448)
        for name in ("three", "wave", "some", "own"):
            for child in (await stop.client.children(await stop.evaluate(name))).values():
                assert child["name"] == "[raw]" or await stop.value(child["evaluateName"]) == child["value"]
        with pytest.raises(RequestFailed, match="has no value"):
            await stop.value("*none")
        with pytest.raises(RequestFailed, match="is outside"):
            await stop.value("part[3]")


async def test_formats_and_structs(program):
    async with stopped_at(SOURCE, "READY", program=program) as stop:
        assert await values(stop, "x,x", "x,o", "o,b", "fixed,x") == ["0xff", "0377", "10", "{0x64, 0x65}"]
        assert await stop.value("slab.base,o") == "{100, 101}"
        assert list(await opened(stop, "mixed")) == ["a", "b", "c"]
        reference = (await stop.evaluate("mixed"))["memoryReference"]
        assert (await stop.client.request("readMemory", memoryReference=reference, offset=4, count=1))["data"] == "Ag=="


async def test_a_users_pretty_printer(program):
    commands = [f"source {PROGRAMS / 'slab_printer.py'}"]
    async with stopped_at(SOURCE, "READY", program=program, initCommands=commands) as stop:
        slab = (await stop.client.children(await stop.scope()))["slab"]
        children = await stop.client.children(slab)
        assert slab["value"] == "Slab of 3"
        assert [child["value"] for child in children.values()] == ["100", "101", "102", "{…}"]
        assert (await stop.client.children(children["[raw]"]))["used"]["value"] == "3"
        inside = (await stop.client.children(await stop.evaluate("shelves[0]")))["slab"]
        assert (await stop.client.children(inside))["[2]"]["value"] == "102"


async def test_a_breakpoint_in_a_template_that_is_never_used_stays_unbound(program):
    async with session() as client:
        await client.launch(program=program)
        (made,) = await client.set_breakpoints(SOURCE, line_of(SOURCE, "UNUSED"))
        assert (made["verified"], await run_to_end(client)) == (False, 0)
        assert "a template must be instantiated" in client.seen.output()
