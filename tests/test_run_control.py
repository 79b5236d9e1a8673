"""Calls, typed commands, signals and exceptions in host code: all go through the one controller."""

import asyncio
import json
import socket
import subprocess
import sys

import pytest

from gpu_dap.client import RequestFailed, SessionEnded
from tests.support import CONTROL, line_of, run_to_end, session, stopped_at, until_printed

pytestmark = pytest.mark.asyncio


def line(marker):
    return line_of(CONTROL, marker)


# Calls


async def test_no_breakpoint_halts_or_counts_a_call(control):
    async with stopped_at(CONTROL, "MAIN", program=control) as stop:
        client = stop.client
        await client.set_breakpoints(CONTROL, {"line": line("SQUARE"), "logMessage": "{value}"})
        await client.request("setFunctionBreakpoints", breakpoints=[{"name": "square", "hitCondition": "==2"}])
        await stop.console("-exec break square if value == 5")
        assert [await stop.value("square(5)"), await stop.console("-exec print square(5)")] == ["25", "$1 = 25"]
        stop = await stop.resume()
        assert await stop.value("value") == "1"
        assert await (await stop.resume()).value("value") == "5"
        assert await client.finish() == 0
        assert [row["values"]["value"] for row in client.seen.logged()] == list("0123456789")


async def test_a_condition_may_call_a_function_with_a_breakpoint(control):
    async with session() as client:
        await client.launch(program=control)
        await client.set_breakpoints(CONTROL, (line("SQUARE"), "square(value) == 49"))
        assert await (await client.run()).value("value") == "7"
        assert await client.finish() == 0


@pytest.mark.parametrize("first", ["cancel", "pause"])
async def test_a_call_that_never_returns_is_unwound(control, first):
    async with stopped_at(CONTROL, "END", program=control) as stop:
        client = stop.client
        seq, response = client.transport.send("evaluate", {"expression": "forever()", "context": "watch"})
        await until_printed(client, "forever")
        if first == "cancel":
            await client.request("cancel", requestId=seq)
        await client.request("pause", threadId=stop.thread_id)
        assert not (await response)["success"]
        stop = await client.stopped()
        assert (stop.reason, [frame["name"] for frame in stop.frames]) == ("pause", ["main"])
        assert await client.finish() == 0
        assert client.seen.output("stdout").endswith("total 286\n")


async def test_a_pause_gets_past_calls_that_are_queued_before_it(control):
    async with stopped_at(CONTROL, "END", program=control) as stop:
        calls = [stop.client.transport.send("evaluate", {"expression": "forever()"})[1] for _ in range(3)]
        await stop.client.request("pause", threadId=1)
        assert ["paused" in (await call)["message"] for call in calls] == [True] * 3
        assert await stop.value("square(3)") == "9"


async def test_a_slow_call_is_given_up_before_the_debugger_is(control):
    async with stopped_at(CONTROL, "END", program=control, debuggerTimeout=6) as stop:
        with pytest.raises(RequestFailed, match="no result in 3 s"):
            await stop.value("forever()")
        assert await stop.client.finish() == 0


async def test_a_call_that_ends_the_program_ends_the_session(control):
    async with stopped_at(CONTROL, "END", program=control) as stop:
        with pytest.raises(RequestFailed, match=r"exited|ended"):
            await stop.console("leave(7)")
        await stop.client.event("terminated")
        assert stop.client.exit_code == 7


async def test_a_call_leaves_the_users_settings_as_they_were(control):
    async with stopped_at(CONTROL, "END", program=control) as stop:
        await stop.console("-exec set scheduler-locking step")
        await stop.value("square(2)")
        assert '"step"' in await stop.console("-exec show scheduler-locking")
        with pytest.raises(RequestFailed, match="may-call-functions is off"):
            await stop.evaluate("square(2)", context="hover")


# Typed commands


@pytest.mark.parametrize(
    ("command", "marker"),
    [
        ("catch throw", "THROW"),
        ("-catch-throw", "THROW"),
        ("tbreak square", "SQUARE"),
        ("break square", "SQUARE"),
        ("-break-insert -t -f square", "SQUARE"),
        ("watch total if total == 286", "CAUGHT"),
    ],
)
@pytest.mark.parametrize("early", [False, True], ids=["typed", "initCommands"])
async def test_the_users_own_breakpoints_stop(control, command, marker, early):
    async with session() as client:
        await client.launch(program=control, stopAtEntry=True, initCommands=[command] * early)
        stop = await client.run()
        if not early:
            await stop.console(f"-exec {command}")
        made = (await client.event("breakpoint"))["breakpoint"]
        stop = await stop.resume()
        assert stop.line == line(marker) + command.startswith("watch")
        assert (made["verified"], client.seen.events("stopped")[-1]["hitBreakpointIds"]) == (True, [made["id"]])


@pytest.mark.parametrize("commands", [["break {} if i == 7"], ["break {}", "ignore $bpnum 7"]], ids=["if", "ignore"])
async def test_a_typed_breakpoint_beside_a_logpoint_keeps_its_own_rule(control, commands):
    async with stopped_at(CONTROL, "MAIN", program=control) as stop:
        await stop.client.set_breakpoints(CONTROL, {"line": line("LOOP"), "logMessage": "{i}"})
        for command in commands:
            await stop.console(f"-exec {command.format(line('LOOP'))}")
        assert await (await stop.resume()).value("i") == "7"
        assert [row["values"]["i"] for row in stop.client.seen.logged()] == list("01234567")


async def test_a_breakpoint_whose_commands_continue_is_no_stop(control, tmp_path):
    (tmp_path / "script").write_text("break square\ncommands\nsilent\nset var total = total + 1\ncontinue\nend\n")
    async with stopped_at(CONTROL, "END", program=control, initCommands=[f"source {tmp_path}/script"]) as stop:
        assert (stop.line, await stop.value("total")) == (line("END"), "296")


@pytest.mark.parametrize(
    ("command", "where", "calls"),
    [("next 3", line("LOOP") - 1, 2), (f"advance {line('RISKY')}", line("RISKY"), 9), ("c", line("END"), 9)],
)
async def test_a_typed_run_outlasts_logpoints(control, command, where, calls):
    async with stopped_at(CONTROL, "LOOP", "i == 1", program=control) as stop:
        await stop.client.set_breakpoints(CONTROL, {"line": line("SQUARE"), "logMessage": "{value}"}, line("END"))
        await stop.console(f"-exec {command}")
        stop = await stop.client.stopped()
        assert (stop.function, stop.line) == ("main", where)
        assert [int(row["values"]["value"]) for row in stop.client.seen.logged()] == [*range(1, 1 + calls)]


@pytest.mark.parametrize("command", ["run", "r", "start", "starti", "-exec-run"])
async def test_a_typed_run_is_refused(control, command):
    async with stopped_at(CONTROL, "END", program=control) as stop:
        with pytest.raises(RequestFailed, match="Restart"):
            await stop.console(f"-exec {command}")
        assert await stop.client.finish() == 0


async def test_a_typed_kill_ends_the_session(control):
    async with stopped_at(CONTROL, "END", program=control) as stop:
        await stop.console("-exec kill")
        await stop.client.event("terminated")


# Threads and stacks


async def test_threads_are_listed_while_the_program_runs_and_after_a_restart(control):
    async with stopped_at(CONTROL, "FOREVER", program=control, args=["threads"]) as stop:
        client = stop.client
        assert len(await client.threads()) == 6
        await client.set_breakpoints(CONTROL)
        await client.request("restart")
        await until_printed(client, "forever", times=2)
        running = await client.threads()
        assert list(running) == [f"host {number} control" for number in range(1, 7)]
        await client.request("pause", threadId=running["host 1 control"])
        await client.stopped()
        assert await client.threads() == running


async def test_a_deep_stack_is_paged_and_stepped_out_of(control):
    async with stopped_at(CONTROL, "BOTTOM", program=control, args=["deep"]) as stop:
        client = stop.client
        page = await client.request("stackTrace", threadId=stop.thread_id, startFrame=990, levels=200)
        assert (len(stop.frames), page["totalFrames"], len(page["stackFrames"])) == (1000, 1102, 112)
        assert page["stackFrames"][-1]["name"] == "main"
        outer = await client.request("evaluate", expression="depth", frameId=page["stackFrames"][60]["id"])
        assert outer["result"] == "50"
        for depth in ("1099", "1098"):
            stop = await stop.step("stepOut")
            assert await stop.value("depth") == depth


# Signals and exceptions


async def test_a_signal_that_the_program_handles_or_ignores_is_no_fault(control):
    async with session() as client:
        await client.launch(program=control, args=["signals"])
        assert await run_to_end(client) == 0
        assert client.seen.output("stdout") == "handled 4\ntotal 286\n"
        assert f"takes SIGSEGV at control.cpp:{line('RECOVERED')}" in client.seen.output()


async def test_a_step_outlasts_a_handled_signal(control):
    async with stopped_at(CONTROL, "SEND", "number == 10", program=control, args=["signals"]) as stop:
        stop = await stop.step()
        assert (stop.reason, stop.line, await stop.value("handled")) == ("step", line("SEND") - 1, "1")


async def test_a_handled_signal_can_be_caught(control):
    async with session() as client:
        await client.launch(program=control, args=["signals"], initCommands=["catch signal SIGSEGV"])
        assert (await client.run()).line == line("RECOVERED")
        assert await client.finish() == 0


async def test_a_signal_that_would_end_the_program_is_a_fault(control):
    async with session() as client:
        await client.launch(program=control, args=["unhandled"])
        assert (await client.run()).description == "User defined signal 2"
        assert await client.finish() == 140


async def test_the_exception_filter_throw(control):
    async with session() as client:
        assert "throw" in [each["filter"] for each in client.capabilities["exceptionBreakpointFilters"]]
        await client.request("setExceptionBreakpoints", filters=["throw"])
        await client.launch(program=control)
        stop = await client.run()
        assert (stop.reason, stop.function, stop.line) == ("exception", "risky", line("THROW"))
        info = await client.request("exceptionInfo", threadId=stop.thread_id)
        assert (info["exceptionId"], stop.description) == ("std::range_error", "std::range_error was thrown: too many")
        await client.request("setExceptionBreakpoints", filters=[])
        await client.request("restart")
        with pytest.raises(SessionEnded):
            await client.stopped()
        assert client.exit_code == 0


# Input


@pytest.mark.parametrize("kind", ["pipe", "socket", "file"])
async def test_inspect_gives_its_input_to_the_program(control, tmp_path, kind):
    command = [sys.executable, "-m", "gpu_dap", "inspect", "--json", "--", control, "input"]
    (tmp_path / "input").write_text("read already\ncafé\n")
    ours, theirs = socket.socketpair()
    with ours, theirs, open(tmp_path / "input") as file:
        file.seek(len("read already\n"))
        ours.sendall("café\n".encode())
        ours.shutdown(socket.SHUT_WR)
        source = {"input": "café\n"} if kind == "pipe" else {"stdin": file if kind == "file" else theirs}
        done = await asyncio.to_thread(subprocess.run, command, capture_output=True, text=True, **source)
    assert (done.stderr, json.loads(done.stdout)["exitCode"]) == ("café\ntotal 286\n", 0)


async def test_the_key_stdin(control, tmp_path):
    (tmp_path / "my input").write_text("hello\n")
    async with session() as client:
        for name, cause in (("missing", "does not exist"), ("/dev/stdin", "adapter's own")):
            with pytest.raises(RequestFailed, match=cause):
                await client.launch(program=control, stdin=name)
        await client.launch(program=control, args=["input"], cwd=tmp_path, stdin="my input")
        assert await run_to_end(client) == 0
        assert client.seen.output("stdout") == "hello\ntotal 286\n"
