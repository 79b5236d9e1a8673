"""C++ values on the host, with no printers inside the debugger."""

import pytest

from tests.support import PROGRAMS, opened, stopped_at, values

pytestmark = pytest.mark.asyncio
SOURCE = PROGRAMS / "standard.cpp"


@pytest.fixture
def program(build):
    return build("standard", "c++", "-g", "-w", SOURCE)


async def test_containers(program):
    async with stopped_at(SOURCE, "READY", program=program) as stop:
        found = await stop.client.children(await stop.scope())
        assert {name: (found[name]["type"], found[name]["value"]) for name in ("numbers", "none", "text", "names")} == {
            "numbers": ("std::vector<int>", "std::vector of length 3 {1, 2, 3}"),
            "none": ("std::vector<int>", "std::vector of length 0 {}"),
            "text": ("std::string", '"café \\"au\\" lait, and more than fits in place\\n"'),
            "names": ("std::map<int, std::string>", "std::map of size 3"),
        }
        assert await opened(stop, "big", filter="indexed", start=999_999, count=9) == {"[999999]": "7"}
        assert await opened(stop, "words", filter="indexed") == {"[0]": '"one"', "[1]": '"two"'}
        assert found["words"]["value"] == 'std::vector of length 2 {"one", "two"}'
        assert await opened(stop, "names", filter="indexed") == {
            "[1]": '"one"',
            "[2]": '"two"',
            "[3]": '"three"',
        }
        assert await opened(stop, "prices") == {'["tea"]': "1.5", "[raw]": "{…}"}
        assert await opened(stop, "chosen", filter="indexed", start=1, count=1) == {"[1]": "5"}
        assert await values(stop, "rows[1][numbers[0]]", "pair[1] + numbers.size()", "derived.inner[1]") == [
            "3.5",
            "10",
            "9",
        ]
        for name in ("bad_vector", "bad_string", "bad_map"):
            assert found[name]["value"].endswith("<uninitialised or corrupt>")
        await stop.client.request(
            "setVariable", variablesReference=found["numbers"]["variablesReference"], name="[0]", value="40"
        )
        assert await stop.client.finish() == 45


async def test_inheritance(program):
    async with stopped_at(SOURCE, "READY", program=program) as stop:
        members = await stop.client.children(await stop.evaluate("derived"))
        assert {name: member["value"] for name, member in members.items()} == {
            "Base::shared": "1",
            "inherited": "2",
            "shared": "3",
            "inner": "std::vector of length 2 {8, 9}",
            "secret": "4",
        }
        for member in members.values():
            assert await stop.value(member["evaluateName"]) == member["value"]


async def test_captures_and_completions(program):
    async with stopped_at(SOURCE, "LAMBDA", program=program) as stop:
        assert await stop.locals() == {
            "more": "1",
            "threads": "4",
            "numbers": "std::vector of length 3 {1, 2, 3}",
        }

        async def offered(text, frame=0):
            body = await stop.client.request(
                "completions", text=text, column=len(text) + 1, frameId=stop.frames[frame]["id"]
            )
            return [target["label"] for target in body["targets"]]

        assert await offered("1 + thr") == await offered("-exec break 5 if thr") == ["threads"]
        assert await offered("derived.in", frame=1) == ["inherited", "inner"]
        assert await offered("/wh") == ["/where"]
        assert await offered("/focus @g") == ["@global", "@group"]
        assert await offered("-exec break kernel.cu:5 if thr") == ["threads", "threadIdx"]
        assert await offered("-exec break kernel.hip:5 if blockIdx.") == ["x", "y", "z"]
        assert await offered("threadIdx.") == await offered("get_gl") == []
