"""A process dies while its debugger holds it halted, as when one rank fails and the launcher kills the others."""

import asyncio
import contextlib
import os
import shlex
import signal
import sys

import pytest

from gpu_dap.client import SessionEnded
from gpu_dap.targets.toolchains import OPENCL
from tests import killing
from tests.support import BLUR, PROGRAMS, line_of, rank_of, run_to_end, session, stopped_at, until_printed

pytestmark = pytest.mark.asyncio
SOURCE, UNSEEN = PROGRAMS / "plain.c", PROGRAMS / "unseen_thread.c"
paces = pytest.mark.parametrize("pace", ["", "9<>pipe"], ids=["at once", "slowly"])
endings = pytest.mark.parametrize(
    ("number", "code"),
    [(signal.SIGABRT, 134), (signal.SIGTERM, 143), (signal.SIGUSR1, 7)],
    ids=["crash", "signal", "exit"],
)


@pytest.fixture
def pipe(tmp_path):
    os.mkfifo(tmp_path / "pipe")
    return tmp_path / "pipe"


def debugger_that_kills(moment, pipe):
    debugger = pipe.with_name("gdb")
    relay = shlex.join(map(str, [sys.executable, killing.__file__, *moment, pipe, OPENCL.tool("gdb")]))
    debugger.write_text(f'#!/bin/sh\nexec {relay} "$@"\n')
    debugger.chmod(0o700)
    return debugger


async def check_end(client, stops):
    await client.event("terminated")
    assert (client.exit_code, len(client.seen.events("stopped"))) == (128 + signal.SIGKILL, stops)
    said = client.seen.output()
    assert (said.count("The program was ended by SIGKILL.\n"), "can't" in said) == (1, False)


@paces
@pytest.mark.parametrize(
    "moment",
    [("", "-exec-continue"), ("__jit_debug_descriptor", "-data-evaluate"), ("--thread 2", "-exec-continue")],
    ids=["first resume", "reading in a hook", "resume of many threads"],
)
async def test_a_process_is_killed_at_a_halt_that_is_no_stop(opencl_host, pipe, pace, moment):
    debugger = debugger_that_kills(moment, pipe)
    script = f'(exec "$0" "$1" blur 32x16 8x4 {pace}); exit $?'
    async with session() as client, asyncio.timeout(60):
        arguments = ["-c", script, str(opencl_host), str(BLUR)]
        await client.launch(program="sh", args=arguments, cwd=pipe.parent, debuggerPath=debugger, target="cpu")
        await client.set_breakpoints(BLUR, (17, "@global(19,13)"))
        await client.request("configurationDone")
        await check_end(client, stops=0)


@paces
@pytest.mark.parametrize("check", [[], ["memory"]], ids=["unchecked", "checked"])
async def test_a_child_is_killed_before_its_debugger_has_it(plain, pipe, pace, check):
    debugger = debugger_that_kills(("", "-target-attach"), pipe)
    arguments = ["-c", f'(exec "$0" {pace}); exit $?', str(plain)]
    async with session() as client, asyncio.timeout(60):
        await client.launch(program="sh", args=arguments, cwd=pipe.parent, debuggerPath=debugger, check=check)
        assert await run_to_end(client) == 128 + signal.SIGKILL
        assert client.seen.output().endswith("isn't debugged. It ended before its debugger had started.\n")


async def test_a_process_is_killed_while_its_condition_is_evaluated(plain, pipe):
    debugger = debugger_that_kills(("", "? 1 : 0"), pipe)
    async with session() as client, asyncio.timeout(60):
        arguments = ["-c", '"$0"; exit $?', str(plain)]
        await client.launch(program="sh", args=arguments, debuggerPath=debugger, target="cpu")
        await client.set_breakpoints(SOURCE, (line_of(SOURCE, "LOOP"), "calls == 3"))
        await client.request("configurationDone")
        await check_end(client, stops=0)


@contextlib.asynccontextmanager
async def rank_killed_at_a_stop(plain, pipe, pace):
    """Rank 0 was spinning when rank 1 stopped. Gives that stop, and the thread of rank 0."""
    script = f"""export PMI_SIZE=2
        PMI_RANK=0 "$0" spin {pace} & first=$!
        until [ -e gate ]; do sleep 0.02; done
        PMI_RANK=1 "$0"; wait $first"""
    async with session() as client, asyncio.timeout(60):
        await client.launch(program="sh", args=["-c", script, str(plain)], cwd=pipe.parent)
        await client.set_breakpoints(SOURCE, (line_of(SOURCE, "PRINT"), "@rank(1)"))
        await client.request("configurationDone")
        await until_printed(client, "spinning")
        pipe.with_name("gate").touch()
        stop = await client.stopped()
        other = next(number for name, number in (await client.threads()).items() if name.startswith("rank 0"))
        killing.kill((await client.request("gpu/process", threadId=other))["pid"], pipe)
        yield stop, other


@paces
async def test_the_other_ranks_are_read_and_stepped(plain, pipe, pace):
    async with rank_killed_at_a_stop(plain, pipe, pace) as (stop, _):
        assert "rank 1 in main" in await stop.console("/where")
        assert "rank 1: 285" in await stop.console("/across job total")
        stop = await stop.step()
        assert (stop.reason, stop.line, await rank_of(stop)) == ("step", line_of(SOURCE, "PRINT") + 1, 1)
        await stop.client.request("continue", threadId=stop.thread_id)
        await check_end(stop.client, stops=2)


@paces
async def test_a_rank_that_was_killed_is_stepped(plain, pipe, pace):
    async with rank_killed_at_a_stop(plain, pipe, pace) as (stop, other):
        await stop.client.request("next", threadId=other)
        await check_end(stop.client, stops=1)


@paces
async def test_the_waiting_stop_of_a_killed_rank_is_not_shown(plain, pipe, pace):
    script = f'export PMI_SIZE=2; PMI_RANK=0 "$0" spin {pace} & PMI_RANK=1 "$0" spin {pace} & wait'
    async with session() as client, asyncio.timeout(60):
        await client.launch(program="sh", args=["-c", script, str(plain)], cwd=pipe.parent)
        await client.request("configurationDone")
        await until_printed(client, "spinning", times=2)
        await client.request("pause", threadId=1)
        stop = await client.stopped()
        # Each has its fault at the same resume, so one of them waits.
        pids = {}
        for name, number in (await client.threads()).items():
            pids[int(name.split()[1])] = (await client.request("gpu/process", threadId=number))["pid"]
            await (await client.thread(number)).console("-exec set var $pc = 8")
        stop = await stop.resume()
        killing.kill(pids[1 - await rank_of(stop)], pipe)
        assert (stop.reason, await client.finish(), len(client.seen.events("stopped"))) == ("exception", 0, 2)
        assert ["by SIGKILL" in client.seen.output(), "by SIGSEGV" in client.seen.output()] == [True, True]


@pytest.fixture
def unseen_thread(build):
    return build(UNSEEN.stem, "cc", "-g", "-pthread", UNSEEN)


async def check_own_end(client, number, code):
    with pytest.raises(SessionEnded):
        await client.stopped()
    said = client.seen.output()
    assert (client.exit_code, "can't" in said.lower() or "cannot" in said.lower()) == (code, False)
    assert ("ended by SIGABRT" in said, "SIGKILL" in said) == (number == signal.SIGABRT, False)


@endings
@pytest.mark.parametrize("command", ["continue", "next"])
async def test_another_thread_is_ending_the_process(unseen_thread, pipe, command, number, code):
    arguments = ["-c", '(exec "$0" 9<>pipe); exit $?', str(unseen_thread)]
    async with stopped_at(UNSEEN, "READY", program="sh", args=arguments, cwd=pipe.parent) as stop, asyncio.timeout(30):
        killing.kill((await stop.client.request("gpu/process", threadId=stop.thread_id))["pid"], pipe, number)
        await stop.client.request(command, threadId=stop.thread_id)
        await check_own_end(stop.client, number, code)


@endings
@pytest.mark.parametrize("extra", [{}, {"logMessage": "{is_first_waiting}"}], ids=["breakpoint", "logpoint"])
async def test_the_debugger_collects_the_process_while_it_halts_it(unseen_thread, extra, number, code):
    async with session() as client, asyncio.timeout(30):
        await client.launch(program=unseen_thread, args=[str(number.value)])
        await client.set_breakpoints(UNSEEN, {"line": line_of(UNSEEN, "ARRIVE")} | extra)
        await client.request("configurationDone")
        await check_own_end(client, number, code)
