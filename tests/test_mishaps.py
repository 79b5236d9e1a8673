"""The debugger, the program or the editor goes wrong. `session` checks that nothing is left behind."""

import asyncio
import contextlib
import signal
import subprocess

import psutil
import pytest

from gpu_dap.client import RequestFailed, SessionEnded
from gpu_dap.targets.toolchains import OPENCL
from tests.support import DEBUG_BUILD, KERNELS, PROGRAMS, debugger_of, line_of, session, stopped_at, until_printed

pytestmark = pytest.mark.asyncio
SOURCE = PROGRAMS / "plain.c"


@pytest.mark.parametrize("running", [False, True])
async def test_the_debugger_is_killed(plain, running):
    async with stopped_at(SOURCE, "PRINT", program=plain, args=["spin"]) as stop:
        if running:
            await stop.client.request("continue")
        debugger_of(stop.client).kill()
        await stop.client.event("terminated")
        assert "The debugger exited unexpectedly" in stop.client.seen.output("important")
        with pytest.raises(RequestFailed, match="exited unexpectedly"):
            await stop.value("total")


async def test_a_program_that_dies_with_its_debugger_is_not_blamed(plain, tmp_path):
    """The script keeps the debugger's output open, so the program's death is seen first."""
    script = tmp_path / "slow-gdb"
    script.write_text(f'#!/bin/sh\n{OPENCL.tool("gdb")} "$@"\nsleep 1\n')
    script.chmod(0o700)
    async with stopped_at(SOURCE, "PRINT", program=plain, debuggerPath=script) as stop:
        program = psutil.Process((await stop.client.request("gpu/process", threadId=stop.thread_id))["pid"])
        program.parent().kill()
        await asyncio.sleep(0.1)
        with contextlib.suppress(RequestFailed):
            await stop.client.request("continue")
        await stop.client.event("terminated")
        assert "The debugger exited unexpectedly" in stop.client.seen.output("important")
        assert "SIGKILL" not in stop.client.seen.output()


async def test_the_debugger_hangs(plain):
    async with stopped_at(SOURCE, "PRINT", program=plain) as stop:
        await stop.client.request("restart", arguments={"program": str(plain), "debuggerTimeout": 3})
        stop = await stop.client.stopped()
        debugger_of(stop.client).suspend()
        answers = await asyncio.gather(stop.value("total"), stop.locals(), return_exceptions=True)
        assert ["gave no answer for 3 s" in str(answer) for answer in answers] == [True, True]
        await stop.client.event("terminated")


async def test_disconnect_works_while_the_debugger_hangs(plain):
    async with stopped_at(SOURCE, "PRINT", program=plain) as stop:
        debugger_of(stop.client).suspend()
        _, stuck = stop.client.transport.send("evaluate", {"expression": "total"})
        await stop.client.request("disconnect")
        assert not (await stuck)["success"]


async def test_the_debugger_prints_garbage(plain, tmp_path):
    noise = r'\xff\x00 garbage\n=breakpoint-modified,bkpt={number="1\n=breakpoint-modified\n77^done,x={\n~"\\x\n'
    script = tmp_path / "noisy-gdb"
    script.write_text(
        f'#!/bin/sh\n{OPENCL.tool("gdb")} "$@" | sed -u -e \'s/^(gdb)/{noise}&/\' -e \'s/value="4242"/value="42/\'\n'
    )
    script.chmod(0o700)
    async with stopped_at(SOURCE, "PRINT", program=plain, debuggerPath=script) as stop:
        with pytest.raises(RequestFailed, match="malformed"):
            await stop.value("4242")
        assert await stop.value("total") == "285"
        assert await stop.client.finish() == 12


async def test_the_debugger_loses_a_thread(plain, tmp_path):
    """All that gdb says if it loses a race with an `exec`, after which it never reports a halt."""
    script = tmp_path / "lost-gdb"
    edits = r"""-e '/^\*stopped/d' -e '/^\*running/a &"ptrace: No such process.\\n"'"""
    script.write_text(f'#!/bin/sh\n{OPENCL.tool("gdb")} "$@" | sed -u {edits}\n')
    script.chmod(0o700)
    async with session() as client:
        await client.launch(program=plain, args=["spin"], debuggerPath=script)
        with pytest.raises(SessionEnded):
            await client.run()
        assert "The debugger has lost the program" in client.seen.output("important")


async def test_a_debugger_that_fails_leaves_the_programs_core_alone(plain, tmp_path):
    (tmp_path / "core").write_text("the program's")
    async with stopped_at(SOURCE, "PRINT", program=plain, cwd=tmp_path) as stop:
        with pytest.raises(RequestFailed, match="exited unexpectedly"):
            await stop.console("-exec maintenance internal-error boom")
        await stop.client.event("terminated")
    assert {path.name: path.read_bytes()[:20] for path in tmp_path.iterdir()} == {"core": b"the program's"}


async def test_the_program_forks_a_child_that_never_ends(plain):
    async with stopped_at(SOURCE, "SPIN", program=plain, args=["fork"]) as stop:
        assert await stop.value("turns") == "0"
        assert await (await stop.resume()).value("turns") == "1"


async def test_a_child_that_never_ends_and_is_not_followed(plain):
    async with session() as client:
        await client.launch(program=plain, args=["fork"], followChildren=False)
        await client.set_breakpoints(SOURCE, line_of(SOURCE, "SPIN"))
        with pytest.raises(SessionEnded):
            await client.run()
        assert client.exit_code == 12


async def test_the_program_execs(plain):
    async with stopped_at(SOURCE, "PRINT", program=plain, args=["exec"]) as stop:
        stop = await stop.resume()
        assert await stop.value("argc") == "1"
        assert await stop.client.finish() == 12


@pytest.mark.parametrize("how", ["closes", "signals"])
async def test_the_editor_vanishes(plain, how):
    async with session() as client:
        await client.launch(program=plain, args=["spin"])
        await client.request("configurationDone")
        await until_printed(client, "spinning")
        server = client.transport.process
        server.stdin.close() if how == "closes" else server.send_signal(signal.SIGTERM)
        assert await server.wait() == 0


@pytest.mark.parametrize("request_name", ["pause", "disconnect"])
async def test_a_step_that_never_ends_can_be_left(plain, request_name):
    async with stopped_at(SOURCE, "PRINT", program=plain, args=["spin"]) as stop:
        client = stop.client
        while "spin();" not in SOURCE.read_text().splitlines()[stop.line - 1]:
            stop = await stop.step()
        await client.request("next", threadId=stop.thread_id)
        await until_printed(client, "spinning")
        await client.request(request_name, threadId=stop.thread_id)
        await client.event("stopped" if request_name == "pause" else "terminated")


async def test_a_resume_that_the_debugger_aborts_is_a_stop(plain):
    async with stopped_at(SOURCE, "PRINT", program=plain) as stop:
        line = stop.line
        await stop.console("-exec break *1")
        stop = await stop.resume()
        assert (stop.reason, stop.line) == ("pause", line)
        assert "Cannot access memory at address 0x1" in stop.description
        await stop.console("-exec delete")
        assert await stop.client.finish() is not None


async def test_a_call_that_never_returns_can_be_paused(plain):
    async with stopped_at(SOURCE, "PRINT", program=plain) as stop:
        call = asyncio.ensure_future(stop.console("spin()"))
        await until_printed(stop.client, "spinning")
        await stop.client.request("pause", threadId=stop.thread_id)
        with pytest.raises(RequestFailed, match="in a function called"):
            await call
        assert await stop.value("total") == "285"


@contextlib.contextmanager
def running(*command, env=None):
    with subprocess.Popen(command, stdout=subprocess.PIPE, env=env) as process:
        try:
            while b"spinning" not in process.stdout.readline():
                pass
            yield psutil.Process(process.pid)
        finally:
            process.kill()


async def still_runs(process):
    await asyncio.sleep(0.3)
    return process.status() in ("running", "sleeping")


@pytest.mark.parametrize(
    "ending", ["disconnect", "terminate", "editor gone", "adapter killed", "debugger killed", "killed in a run"]
)
async def test_an_attached_program_survives(plain, ending):
    with running(plain, "spin") as process:
        async with session() as client:
            await client.launch(processId=process.pid)
            assert (await client.run()).frames[-1]["name"] == "main"
            await client.set_breakpoints(SOURCE, (line_of(SOURCE, "MAIN" if "run" in ending else "SPIN"), "turns < 0"))
            if ending != "debugger killed":
                await client.request("continue")
            if ending in ("debugger killed", "killed in a run"):
                await asyncio.sleep(0.1)
                debugger_of(client).kill()
                await client.event("terminated")
            elif ending == "adapter killed":
                client.transport.process.kill()
            elif ending != "editor gone":
                await client.request(ending)
        assert await still_runs(process)


async def test_a_kernel_that_was_attached_to_is_left_unpatched(opencl_host):
    with subprocess.Popen(
        [opencl_host, KERNELS, "spin", "16", "16"], stdout=subprocess.PIPE, env=DEBUG_BUILD
    ) as process:
        try:
            async with session() as client:
                await client.launch(processId=process.pid)
                await client.set_breakpoints(KERNELS, (line_of(KERNELS, "SPIN"), "@global(5)"))
                await client.run()
                await client.request("continue")
                stop = await client.stopped()
                await client.set_breakpoints(KERNELS, (line_of(KERNELS, "SPIN"), "@global(6)"))
                out = await stop.evaluate("out")
                await client.request("continue")
                await asyncio.sleep(0.3)
                await client.request("disconnect")
            # Let the spinning item go, so that the next one passes the line where the filter was.
            with open(f"/proc/{process.pid}/maps") as maps, open(f"/proc/{process.pid}/mem", "r+b", 0) as memory:
                assert any("rwxp" in line for line in maps), "the filter was never compiled in"
                memory.seek(int(stop.frames[0]["instructionPointerReference"], 16))
                assert memory.read(1) not in (b"\xe9", b"\xcc")
                memory.seek(int(out["memoryReference"], 16))
                memory.write(b"\0\0\x80\x3f")
            assert process.communicate(timeout=20)[0] == b"out[0] = 1, total = 121\n"
        finally:
            process.kill()


async def test_a_program_that_exits_while_its_threads_are_being_resumed(build):
    source = PROGRAMS / "crowd.c"
    program = build("crowd", "cc", "-g", "-pthread", source)
    for _ in range(5):
        async with stopped_at(source, "LEAVE", program=program) as stop:
            await stop.client.set_breakpoints(source)
            with pytest.raises(SessionEnded):
                await stop.resume()
            assert stop.client.exit_code == 7


@pytest.mark.parametrize("command", ["continue", "next"])
async def test_the_program_is_killed_while_it_is_stopped(plain, command):
    async with stopped_at(SOURCE, "PRINT", program=plain) as stop:
        debugger_of(stop.client).children()[0].kill()
        await asyncio.sleep(0.2)
        with contextlib.suppress(RequestFailed):
            await stop.client.request(command, threadId=stop.thread_id)
        await asyncio.wait_for(stop.client.event("terminated"), 30)
        assert stop.client.exit_code == 128 + signal.SIGKILL
