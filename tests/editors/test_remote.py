"""The adapter behind a real sshd, and programs behind a real gdbserver, all on loopback."""

import asyncio
import contextlib
import os
import shlex
import subprocess
from pathlib import Path

import psutil
import pytest

from gpu_dap.client import Client, RequestFailed
from gpu_dap.targets import toolchains
from tests.editors.servers import eventually, free_port, running, until_listening
from tests.support import BLUR, PROGRAMS, Transcript, line_of, processes_marked, session, traps

pytestmark = pytest.mark.asyncio
PLAIN, SAMPLES = PROGRAMS / "plain.c", Path(__file__).with_name("samples.c")


@pytest.fixture
def over_ssh(ssh, adapter, tmp_path):
    @contextlib.asynccontextmanager
    async def start(**editor):
        seen = Transcript()
        remote = ["env", f"GPU_DAP_CACHE={toolchains.cache_folder()}", f"GPU_DAP_TEST={tmp_path}", str(adapter)]
        async with Client.start(command=[*ssh, shlex.join(remote)], on_message=seen.append, **editor) as client:
            client.seen = seen
            yield client
        seen.check()
        assert psutil.wait_procs(processes_marked(str(tmp_path)), timeout=10)[1] == []

    return start


@pytest.mark.parametrize(
    ("laptop", "program", "kernel"),
    [
        ("/laptop/mon projét", "/laptop/mon projét/host", "/laptop/mon projét/src/blur.cl"),
        ("C:\\Work\\kernels", "c:\\Work\\kernels/host", "C:\\Work\\kernels\\src\\blur.cl"),
    ],
)
async def test_paths_are_mapped_both_ways(over_ssh, opencl_host, tmp_path, laptop, program, kernel):
    there = tmp_path / "on the cluster"
    (there / "src").mkdir(parents=True)
    (there / "src/blur.cl").write_bytes(BLUR.read_bytes())
    (there / "host").symlink_to(opencl_host)
    (tmp_path / "link").symlink_to(there)
    async with over_ssh() as client:
        await client.set_breakpoints(kernel, (13, "@global(19,13)"))
        await client.launch(
            program=program,
            cwd=laptop,
            args=["src/blur.cl", "blur", "32x16", "8x4"],
            pathMappings={str(tmp_path / "link"): laptop},
        )
        stop = await client.run()
        assert stop.frames[0]["source"] == {"name": "blur.cl", "path": kernel}
        assert (await stop.value("cell"), (await stop.lane())["file"]) == ("435", kernel)
        assert client.seen.events("breakpoint")[-1]["breakpoint"]["source"]["path"] == kernel
        assert "is not there" not in client.seen.output()


@pytest.mark.parametrize("mappings", [{}, {str(PROGRAMS.parent): "/laptop", str(PROGRAMS): None}])
async def test_a_source_that_is_only_there_is_served(over_ssh, plain, mappings):
    async with over_ssh(supportsRunInTerminalRequest=True) as client:
        with pytest.raises(RequestFailed, match=r"does not exist.*`pathMappings`"):
            await client.launch(program="/unmapped/app", pathMappings=mappings)
        await client.launch(program=plain, stopAtEntry=True, pathMappings=mappings, console="integratedTerminal")
        assert "terminal is on another machine" in client.seen.output()
        stop = await client.run()
        source = stop.frames[0]["source"]
        served = await client.request("source", source=source, sourceReference=source["sourceReference"])
        assert served["content"] == PLAIN.read_text()
        await client.request("setBreakpoints", source=source, breakpoints=[{"line": line_of(PLAIN, "PRINT")}])
        stop = await stop.resume()
        assert (stop.frames[0]["source"], await stop.value("total")) == (source, "285")


@contextlib.contextmanager
def server(*arguments, tool=("opencl", "gdbserver"), env=None):
    port = free_port()
    path = toolchains.TOOLCHAINS[tool[0]].tool(tool[1])
    attach = ["--attach"] * isinstance(arguments[0], int)
    with running(path, *attach, f"127.0.0.1:{port}", *arguments, stdout=subprocess.PIPE, env=env) as process:
        until_listening(process, port)
        yield process, port


async def test_a_program_that_gdbserver_started(plain):
    with server(plain) as (process, port):
        async with session() as client:
            await client.launch(program=plain, miDebuggerServerAddress=f"127.0.0.1:{port}", stopAtEntry=True)
            await client.set_breakpoints(PLAIN, line_of(PLAIN, "PRINT"))
            stop = await client.run()
            assert (stop.reason, stop.line) == ("entry", line_of(PLAIN, "MAIN"))
            stop = await stop.resume()
            assert (await stop.value("total"), (await stop.array("numbers", 1000))["max"]) == ("285", 999)
            with pytest.raises(RequestFailed, match="Start the server again"):
                await client.request("restart")
            assert await client.finish() == 12
        assert process.communicate(timeout=30)[0] == b"total 285\n"


async def test_a_kernel_behind_gdbserver(opencl_host, tmp_path):
    prefix, log = toolchains.OPENCL.prefix, tmp_path / "log"
    runtime = {"OCL_ICD_VENDORS": f"{prefix}/etc/OpenCL/vendors/intel-ocl-cpu.icd", "LD_LIBRARY_PATH": f"{prefix}/lib"}
    # One group, so that no other worker can have run the second item before the first stops.
    with server(opencl_host, BLUR, "blur", "32x16", "32x16", env=os.environ | runtime) as (_, port):
        async with session() as client:
            await client.launch(program=opencl_host, serverAddress=f"127.0.0.1:{port}", sysroot="/", logFile=log)
            await client.set_breakpoints(BLUR, (13, "@global(19,13)"))
            stop = await client.run()
            assert (await stop.value("cell"), (await stop.step()).line) == ("435", 14)
            await client.set_breakpoints(BLUR, (13, "pow(cell, 2) == 511 * 511"))
            assert (await (await stop.resume()).value("cell"), traps(log) < 30) == ("511", True)


async def test_cuda_gdbserver_with_nsights_keys(plain):
    with server(plain, tool=("cuda-core", "cuda-gdbserver")) as (_, port):
        async with session() as client:
            debugger = toolchains.CUDA_CORE.tool("cuda-gdb")
            await client.launch(program=plain, target={"host": "127.0.0.1", "port": port}, debuggerPath=debugger)
            await client.set_breakpoints(PLAIN, line_of(PLAIN, "PRINT"))
            assert await (await client.run()).value("total") == "285"


async def test_a_running_program_ends_with_the_session_that_launched_it(samples):
    with server(samples, "spin") as (process, port):
        async with session() as client:
            await client.launch(serverAddress=f"127.0.0.1:{port}")
            await client.request("configurationDone")
            assert await asyncio.to_thread(process.stdout.readline) == b"ready\n"
            (program,) = psutil.Process(process.pid).children()
            await client.request("pause", threadId=1)
            stop = await client.stopped()
            assert (stop.reason, stop.frames[-1]["name"]) == ("pause", "main")
            await client.request("continue", threadId=stop.thread_id)
            await client.request("disconnect")
        process.wait(30)
        assert not program.is_running()


async def test_a_program_that_gdbserver_attached_to_survives(samples):
    with running(samples, "spin", stdout=subprocess.PIPE) as program:
        assert program.stdout.readline() == b"ready\n"
        with server(program.pid) as (process, port):
            async with session() as client:
                await client.launch(program=samples, address="127.0.0.1", port=port)
                stop = await client.run()
                assert (stop.description, stop.frames[-1]["name"]) == ("Attached", "main")
                await client.set_breakpoints(SAMPLES, (line_of(SAMPLES, "SPIN"), "turns < 0"))
                await client.request("continue", threadId=stop.thread_id)
            process.wait(30)
        switches = psutil.Process(program.pid).num_ctx_switches
        before = switches().voluntary
        eventually(lambda: switches().voluntary > before + 20)
        assert program.poll() is None


async def test_a_wrong_address_is_explained(plain):
    async with session() as client:
        with pytest.raises(RequestFailed, match="HOST:PORT"):
            await client.launch(program=plain, serverAddress="| gdbserver - app")
        with pytest.raises(RequestFailed, match="Start the server there first"):
            closed = f"127.0.0.1:{free_port()}"
            await client.launch(program=plain, serverAddress=closed, initCommands=["set tcp auto-retry off"])
        await client.launch(program=plain, stopAtEntry=True)
        assert (await client.run()).reason == "entry"
