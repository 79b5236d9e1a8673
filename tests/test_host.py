"""Host code, debugged like any C program."""

import asyncio
import base64

import pytest

from gpu_dap.client import RequestFailed
from tests.support import PROGRAMS, line_of, opened, session, stopped_at, values

pytestmark = pytest.mark.asyncio
SOURCE = PROGRAMS / "plain.c"


def line(marker):
    return line_of(SOURCE, marker)


async def test_a_session_from_entry_to_exit(plain):
    async with session() as client:
        await client.launch(program=plain, stopAtEntry=True)
        stop = await client.run()
        assert (stop.reason, stop.function, stop.line) == ("entry", "main", line("MAIN"))
        assert list(await client.threads()) == ["host 1 plain"]
        assert await client.finish() == 12
        assert client.seen.output("stdout") == "total 285\n"
        assert [m["event"] for m in client.seen[-2:]] == ["exited", "terminated"]


async def test_breakpoints_set_before_launch_bind_later(plain):
    async with session() as client:
        (early,) = await client.set_breakpoints(SOURCE, line("PRINT"))
        assert (early["verified"], early["reason"]) == (False, "pending")
        await client.launch(program=plain)
        assert (await client.event("breakpoint"))["breakpoint"]["verified"]
        assert (await client.run()).line == line("PRINT")
        assert client.seen.events("stopped")[0]["hitBreakpointIds"] == [early["id"]]


async def test_steps(plain):
    async with stopped_at(SOURCE, "LOOP", "i == 4", program=plain) as stop:
        assert await values(stop, "i", "total") == ["4", "14"]
        stop = await stop.step("stepIn")
        assert [frame["name"] for frame in stop.frames] == ["square", "main"]
        assert (await stop.value("value"), await stop.value("i", frame=1)) == ("4", "4")
        stop = await stop.step("stepOut")
        assert (stop.reason, stop.line) == ("step", line("LOOP"))
        assert (await stop.step()).line == line("LOOP") - 1


async def test_a_step_outlasts_another_threads_logpoint(plain):
    async with stopped_at(SOURCE, "JOIN", program=plain, args=["thread"]) as stop:
        await stop.client.set_breakpoints(SOURCE, {"line": line("SQUARE"), "logMessage": "{{{value}}}"})
        assert (await stop.step()).line == line("JOINED")
        assert "[host 2] {3}\n" in stop.client.seen.output()


@pytest.mark.parametrize(("count", "hit"), [("8", [7, 8, 9]), ("==3", [2]), ("%4", [3, 7]), ("<3", [0, 1])])
async def test_hit_counts(plain, count, hit):
    async with session() as client:
        await client.launch(program=plain)
        await client.request("setFunctionBreakpoints", breakpoints=[{"name": "square", "hitCondition": count}])
        stop = await client.run()
        for value in hit[:-1]:
            assert await stop.value("value") == str(value)
            stop = await stop.resume()
        assert (stop.reason, await stop.value("value")) == ("function breakpoint", str(hit[-1]))
        assert await client.finish() == 12
        assert len(client.seen.events("stopped")) == len(hit)


async def test_variables(plain):
    async with stopped_at(SOURCE, "PRINT", program=plain) as stop:
        found = await stop.locals()
        assert (found["total"], found["table"]) == ("285", "{{1, 2, 3}, {4, 5, 6}}")
        assert await opened(stop, "origin") == await opened(stop, "pointer")
        assert await opened(stop, "origin") == {"x": "1", "y": "2", "tag": "3", "weight": "4.20389539e-45"}
        assert await opened(stop, "table[1]") == {"[0]": "4", "[1]": "5", "[2]": "6"}
        assert "rip" in await stop.client.children(await stop.scope("Registers"))


async def test_arrays_are_paged(plain):
    async with stopped_at(SOURCE, "PRINT", program=plain) as stop:
        array = await stop.evaluate("million")
        assert (array["indexedVariables"], array["result"]) == (1_000_000, "{0, 1, 2, 3, 4, 5, 6, 7, …}")
        page = await stop.client.children(array, filter="indexed", start=999_998, count=5)
        assert [(v["name"], v["value"], v["evaluateName"]) for v in page.values()] == [
            ("[999998]", "999998", "million[999998]"),
            ("[999999]", "999999", "million[999999]"),
        ]
        unpaged = await stop.client.children(array)
        assert len(unpaged) == 1001
        assert next(iter(await stop.client.children(unpaged["[1000…]"]))) == "[1000]"
        for view in ("numbers,500000", "numbers[0]@500000"):
            assert (await stop.evaluate(view))["indexedVariables"] == 500_000
            assert await opened(stop, view, start=499_999, count=9) == {"[499999]": "499999"}
        assert await opened(stop, "numbers[5]@2") == {"[0]": "5", "[1]": "6"}


async def test_pages_with_runs_of_equal_numbers(plain):
    async with stopped_at(SOURCE, "MAIN", program=plain) as stop:
        for index in (3, 199, 200, 640):
            await stop.console(f"million[{index}] = -{index}")
        expected = [str(-index * (index in (3, 199, 200, 640))) for index in range(700)]
        for array in ("million", "&million[0],700"):
            assert list((await opened(stop, array, count=700)).values()) == expected
        assert {
            child["type"] for child in (await stop.client.children(await stop.evaluate("million"), count=3)).values()
        } == {"int"}


async def test_locals_after_a_step_show_what_was_written_since(plain):
    """They are asked for before the editor wants them."""
    async with stopped_at(SOURCE, "LOOP", program=plain) as stop:
        await stop.client.set_breakpoints(SOURCE)
        assert (await stop.locals())["origin"].startswith("{x = 1,")
        where = {"memoryReference": (await stop.evaluate("pointer"))["memoryReference"]}
        changes = [
            lambda: stop.client.request("writeMemory", **where, data=base64.b64encode(b"\7").decode()),
            lambda: stop.console("origin.x = 8"),
            lambda: stop.console("-exec set var origin.x = 9"),
        ]
        for number, change in enumerate(changes, 7):
            stop = await stop.step()
            await change()
            assert (await stop.locals())["origin"].startswith(f"{{x = {number},")


async def test_writes_hex_and_memory(plain):
    async with stopped_at(SOURCE, "PRINT", program=plain) as stop:
        client, frame = stop.client, stop.frames[0]["id"]
        scope, array = await stop.scope(), await stop.evaluate("million")
        changed = await client.request(
            "setVariable", variablesReference=scope["variablesReference"], name="total", value="255"
        )
        assert changed["value"] == "255"
        assert (await client.children(scope, format={"hex": True}))["total"]["value"] == "0xff"
        await client.request("setVariable", variablesReference=array["variablesReference"], name="[7]", value="20")
        await client.request("setExpression", expression="pointer->x", value="total - 250", frameId=frame)
        where = {"memoryReference": array["memoryReference"], "offset": 4}
        await client.request("writeMemory", **where, data=base64.b64encode(b"\x09").decode())
        assert base64.b64decode((await client.request("readMemory", **where, count=5))["data"]) == b"\x09\0\0\0\x02"
        assert (await client.request("readMemory", memoryReference="0x10", count=8))["unreadableBytes"] == 8
        assert await client.finish() == 4 + 5 + 20
        assert "total 255" in client.seen.output("stdout")


async def test_a_hover_has_no_side_effects_and_the_console_has_them_once(plain):
    async with stopped_at(SOURCE, "PRINT", program=plain) as stop:
        for expression in ("total++", "total = 1", "square(2)", "total += 1"):
            with pytest.raises(RequestFailed):
                await stop.evaluate(expression, context="hover")
        assert await values(stop, "total", "calls") == ["285", "10"]
        assert [await stop.console(text) for text in ("square(5)", "total++")] == ["25", "285"]
        assert await values(stop, "total", "calls") == ["286", "11"]


async def test_pause_and_new_breakpoints_while_running(plain):
    async with session() as client:
        await client.launch(program=plain, args=["spin"])
        await client.request("configurationDone")
        while "spinning" not in client.seen.output("stdout"):
            await asyncio.sleep(0.02)
        await client.request("pause", threadId=(await client.threads())["host 1 plain"])
        stop = await client.stopped()
        assert (stop.reason, stop.frames[-1]["name"]) == ("pause", "main")
        await client.request("continue", threadId=stop.thread_id)
        with pytest.raises(RequestFailed, match="Pause it first"):
            await client.request("stackTrace", threadId=stop.thread_id)
        await client.set_breakpoints(SOURCE, line("SPIN"))
        assert (await client.stopped()).line == line("SPIN")
        await client.request("terminate")
        await client.event("terminated")


async def test_a_crash_is_an_exception(plain):
    async with session() as client:
        await client.launch(program=plain, args=["crash"])
        stop = await client.run()
        assert (stop.reason, stop.line) == ("exception", line("CRASH"))
        info = await client.request("exceptionInfo", threadId=stop.thread_id)
        assert (info["exceptionId"], info["details"]["address"]) == ("SIGSEGV", "0x10")
        assert await client.finish() == 139


async def test_the_editor_follows_typed_commands(plain):
    async with stopped_at(SOURCE, "LOOP", "i == 9", program=plain) as stop:
        client = stop.client
        assert await stop.console("-exec print total") == "$1 = 204"
        assert "Breakpoint" in await stop.console(f"`break {line('RETURN')}")
        made = (await client.event("breakpoint"))["breakpoint"]
        assert made["line"] == line("RETURN")
        await stop.console("-exec next")
        stop = await client.stopped()
        assert stop.line == line("LOOP") - 1
        stop = await stop.resume()
        assert client.seen.events("stopped")[-1]["hitBreakpointIds"] == [made["id"]]
        await stop.console("-exec delete")
        assert {(await client.event("breakpoint"))["reason"] for _ in range(2)} == {"removed"}
        with pytest.raises(RequestFailed, match="reads further lines"):
            await stop.console("-exec commands")
        assert "/focus" in await stop.console("/help")


async def test_disassembly_and_instruction_steps(plain):
    async with stopped_at(SOURCE, "PRINT", program=plain) as stop:
        client, here = stop.client, stop.frames[0]["instructionPointerReference"]
        code = await client.request("disassemble", memoryReference=here, instructionOffset=-500, instructionCount=504)
        listed = code["instructions"]
        assert (len(listed), listed[500]["address"], listed[500]["line"]) == (504, here, line("PRINT"))
        await client.request("next", threadId=stop.thread_id, granularity="instruction")
        stop = await client.stopped()
        assert stop.frames[0]["instructionPointerReference"] == listed[501]["address"]
        await client.request(
            "setInstructionBreakpoints", breakpoints=[{"instructionReference": listed[503]["address"]}]
        )
        stop = await stop.resume()
        assert (stop.reason, stop.frames[0]["instructionPointerReference"]) == (
            "instruction breakpoint",
            listed[503]["address"],
        )


async def test_a_saved_core_opens(plain, tmp_path):
    async with stopped_at(SOURCE, "PRINT", program=plain, cwd=tmp_path) as stop:
        await stop.console("/core saved here.core")
        with pytest.raises(RequestFailed, match="exists already"):
            await stop.console("/core saved here.core")
    async with session() as client:
        await client.launch(program=plain, coreDumpPath=tmp_path / "saved here.core")
        stop = await client.run()
        assert (stop.reason, stop.line, await stop.value("total")) == ("pause", line("PRINT"), "285")


async def test_restart_keeps_the_breakpoints(plain):
    async with stopped_at(SOURCE, "LOOP", "i == 5", program=plain) as stop:
        await stop.console("total = 1000")
        await stop.client.request("restart")
        assert await (await stop.client.stopped()).value("total") == "30"


async def test_restart_counts_hits_anew(plain):
    async with session() as client:
        await client.launch(program=plain)
        await client.set_breakpoints(SOURCE, {"line": line("LOOP"), "hitCondition": "==3"})
        await client.run()
        await client.request("restart")
        assert await (await client.stopped()).value("i") == "2"


async def test_zero_based_lines_and_uris(plain):
    async with session(linesStartAt1=False, pathFormat="uri") as client:
        await client.launch(program=plain)
        (made,) = await client.set_breakpoints(SOURCE.as_uri(), line("PRINT") - 1)
        stop = await client.run()
        assert made["line"] == stop.line == line("PRINT") - 1
        assert stop.frames[0]["source"]["path"] == SOURCE.as_uri()
        assert await stop.value("total") == "285"
