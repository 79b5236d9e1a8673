"""An attached program outlives a debugger that is killed, and gives the results that it would have given."""

import asyncio
import contextlib
import os
import re
import shutil
import signal
import subprocess
from pathlib import Path

import psutil
import pytest

from tests.support import PROGRAMS, RUNTIME_ENV, debugger_of, line_of, session, watch

pytestmark = pytest.mark.asyncio
SOURCE, KERNEL = PROGRAMS / "survivor.c", PROGRAMS / "survivor.cl"


@contextlib.contextmanager
def started(*command, **options):
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True, **options) as process:
        try:
            yield process
        finally:
            process.kill()


@pytest.fixture
def survivor(request, build, tmp_path):
    program = shutil.copy(build("survivor", "cc", "-g", "-pthread", SOURCE), tmp_path / "survivor")
    with started(program, *getattr(request, "param", []), cwd=tmp_path) as process:
        assert process.stdout.readline() == "spinning\n"
        yield process


def last_words(process):
    Path(f"/proc/{process.pid}/cwd/end").touch()
    return process.communicate(timeout=20)[0]


async def kill_debugger(client):
    debugger_of(client).kill()
    await client.event("terminated")


def catches_traps(process):
    caught = re.search(r"SigCgt:\s*(\w+)", Path(f"/proc/{process.pid}/status").read_text())[1]
    return bool(int(caught, 16) >> signal.SIGTRAP - 1 & 1)


async def until_status(process, status):
    while psutil.Process(process.pid).status() != status:
        await asyncio.sleep(0.01)


@contextlib.asynccontextmanager
async def attached_at(process, path, marker, condition="", **configuration):
    async with session() as client, asyncio.timeout(60):
        await client.launch(processId=process.pid, **configuration)
        await client.set_breakpoints(path, (line_of(path, marker), condition))
        yield await (await client.run()).resume()


@pytest.mark.parametrize("state", ["halted", "stepped", "watching", "running", "finishing", "rebuilt"])
async def test_the_debugger_is_killed_in_host_code(survivor, tmp_path, state):
    async with attached_at(survivor, SOURCE, "COUNT", "index == 0") as stop:
        client = stop.client
        await client.set_breakpoints(SOURCE, line_of(SOURCE, "AFTER"))
        if state == "watching":
            await watch(stop, "sums[0]")
            assert (await stop.resume()).reason == "data breakpoint"
        elif state == "stepped":
            await stop.step()
        elif state == "finishing":
            stop = await stop.step("stepOut")
            await client.request("stepOut", threadId=stop.thread_id)
        elif state != "halted":
            await client.request("continue")
        if state == "rebuilt":
            (tmp_path / "survivor").unlink()
        await asyncio.sleep(0.5)
        await kill_debugger(client)
        assert not catches_traps(survivor)
    assert last_words(survivor).startswith("4 right")


async def test_a_debugger_hangs_and_a_thread_traps_meanwhile(survivor, tmp_path):
    async with attached_at(survivor, SOURCE, "COUNT", debuggerTimeout=3) as stop:
        client = stop.client
        await client.set_breakpoints(SOURCE, line_of(SOURCE, "AFTER"))
        await client.request("continue")
        await asyncio.sleep(0.5)
        debugger_of(client).suspend()
        (tmp_path / "end").touch()
        await until_status(survivor, psutil.STATUS_TRACING_STOP)
        client.transport.send("threads", {})
        await client.event("terminated")
        assert "gave no answer for 3 s" in client.seen.output("important")
    assert survivor.communicate(timeout=20)[0].startswith("4 right")


@pytest.mark.parametrize("survivor", [["with a handler"]], indirect=True)
@pytest.mark.parametrize("ending", ["disconnect", "typed detach", "debugger killed", "adapter killed"])
async def test_the_programs_own_handler_is_back(survivor, ending):
    async with session() as client:
        await client.launch(processId=survivor.pid)
        stop = await client.run()
        if ending == "debugger killed":
            await kill_debugger(client)
        elif ending == "typed detach":
            await stop.console("-exec detach")
        elif ending == "adapter killed":
            client.transport.process.kill()
    assert last_words(survivor) == f"4 right, 1 traps, blocked {ending != 'adapter killed':d}\n"


async def test_a_program_that_was_stopped_stays_so(survivor):
    survivor.send_signal(signal.SIGSTOP)
    await until_status(survivor, psutil.STATUS_STOPPED)
    async with session() as client:
        await client.launch(processId=survivor.pid)
        await client.run()
        await kill_debugger(client)
    assert psutil.Process(survivor.pid).status() == psutil.STATUS_STOPPED
    survivor.send_signal(signal.SIGCONT)
    assert last_words(survivor) == "4 right, 0 traps, blocked 1\n"


@pytest.mark.parametrize("state", ["halted", "read a waiting item", "stepped", "probe", "breakpoint"])
async def test_the_debugger_is_killed_in_a_kernel(opencl_host, state):
    environment = RUNTIME_ENV | {"BUILD_OPTIONS": f'-g -cl-opt-disable -s "{KERNEL}"'}
    with started(opencl_host, KERNEL, "rounds", "16", "16", env=environment) as process:
        async with attached_at(process, KERNEL, "ADD", "@global(5)") as stop:
            client, flag = stop.client, int((await stop.evaluate("&out[15]"))["memoryReference"], 16)
            address = int(stop.frames[0]["instructionPointerReference"], 16)
            with open(f"/proc/{process.pid}/mem", "r+b", 0) as memory:
                code = os.pread(memory.fileno(), 16, address)
                if state == "read a waiting item":
                    top = int(await stop.value("(long)$rsp"))
                    frame = os.pread(memory.fileno(), 512, top)
                    assert await (await client.focus(9)).value("cell") == "9"
                    assert os.pread(memory.fileno(), 512, top) == frame
                elif state == "stepped":
                    await stop.step()
                elif state != "halted":
                    waiting = (line_of(KERNEL, "ADD"), "cell < 0") if state == "probe" else line_of(KERNEL, "LAST")
                    await client.set_breakpoints(KERNEL, waiting)
                    await client.request("continue")
                    await asyncio.sleep(1)
                    assert (os.pread(memory.fileno(), 1, address) == b"\xe9") == (state == "probe")
                await kill_debugger(client)
                assert os.pread(memory.fileno(), 16, address) == code
                os.pwrite(memory.fileno(), b"\0\0\x80\x3f", flag)
        assert process.communicate(timeout=20)[0] == "out[0] = 1, total = 16\n"
