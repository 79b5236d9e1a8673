"""The user's text stays text, and the defaults are safe."""

import asyncio
import os
import shutil
import socket
import stat
import subprocess
import sys

import psutil
import pytest

from gpu_dap.client import Client, RequestFailed, SessionEnded
from gpu_dap.protocol.framing import encode
from gpu_dap.targets.toolchains import cache_folder
from tests.support import PROGRAMS, line_of, session, stopped_at

pytestmark = pytest.mark.asyncio
SOURCE = PROGRAMS / "plain.c"
AWKWARD = [
    "",
    " a  b ",
    'it\'s "so"',
    "$(touch pwned)",
    "`touch pwned`",
    "a\nb\r\n",
    "café ☕",
    "\\",
    "*",
    "-- >x",
    "$HOME",
]


async def run_to_end(client, **configuration):
    await client.launch(**configuration)
    with pytest.raises(SessionEnded):
        await client.run()


async def test_arguments_and_variables_arrive_unchanged(plain, tmp_path):
    program = tmp_path / 'Zoë\'s "app" $(touch pwned)'
    shutil.copy(plain, program)
    (tmp_path / "my.env").write_bytes(
        "\ufeffFIRST=é\r\n# note\r\nQUOTED='a b'\r\nDOLLAR=$HOME\r\nBOTH=file\r\n".encode()
    )
    env = {f"V{index}": text for index, text in enumerate(AWKWARD)} | {"BOTH": "env", "odd.name": "1", "HOME": None}
    async with session(env={"SHELL": "/bin/mine", "LINES": "7"}) as client:
        await run_to_end(
            client,
            program=program,
            args=["echo", *AWKWARD],
            cwd=tmp_path,
            env=env,
            envFile="my.env",
            debuggerEnv={"ONLY": "gdb"},
            logFile=tmp_path / "log",
        )
        assert client.seen.output("stdout").removeprefix("total 285\n").split("\x01")[:-1] == AWKWARD
        got = dict(entry.split("=", 1) for entry in client.seen.output("stderr").split("\x01")[:-1])
    expected = env | {
        "FIRST": "é",
        "QUOTED": "a b",
        "DOLLAR": "$HOME",
        "SHELL": "/bin/mine",
        "LINES": "7",
        "ONLY": None,
    }
    assert {name: got.get(name) for name in expected} == expected
    assert got["PATH"] == os.environ["PATH"]
    assert not (tmp_path / "pwned").exists()
    assert stat.S_IMODE((tmp_path / "log").stat().st_mode) == 0o600
    assert "☕" not in (log := (tmp_path / "log").read_text())
    assert "a  b" not in log


async def test_text_never_becomes_a_second_command(plain, tmp_path):
    async with stopped_at(SOURCE, "LOOP", program=plain, cwd=tmp_path) as stop:
        client = stop.client
        for text in (
            '1\n-interpreter-exec console "shell touch pwned"',
            '1"\nshell touch pwned',
            "x\rshell touch pwned",
            "--thread 9",
        ):
            for expression in (text, f"numbers[{text}]", f"{text},3"):
                with pytest.raises(RequestFailed):
                    await stop.value(expression)
            await client.request("setFunctionBreakpoints", breakpoints=[{"name": text}])
            await client.set_breakpoints(text, 1)
            await client.set_breakpoints(SOURCE, (line_of(SOURCE, "LOOP"), text))
            stop = await stop.resume()
            assert "can't be evaluated" in stop.description
        assert await stop.value('"café \\"x\\"\\n"') == '"café \\"x\\"\\n"'
    assert not (tmp_path / "pwned").exists()


async def test_output_that_looks_like_mi_is_just_output(plain):
    async with session() as client:
        await run_to_end(client, program=plain, args=["noise"])
        assert client.seen.output("stdout") == 'total 285\n1^done\n*stopped,reason="exited"\n\ufffd\ufffd café\n'
        assert client.exit_code == 12


async def test_a_flood_of_output_is_passed_on_and_not_kept(plain):
    size = 0

    def count(message):
        nonlocal size
        size += len(message["body"]["output"]) if message.get("event") == "output" else 0

    async with Client.start(on_message=count) as client:
        await client.launch(program=plain, args=["flood"])
        await client.set_breakpoints(SOURCE, line_of(SOURCE, "PRINT"), line_of(SOURCE, "RETURN"))
        stop, server = await client.run(), psutil.Process(client.transport.process.pid)
        before = server.memory_info().rss
        await stop.resume()
        assert size == 100_000_000 + len("total 285\n")
        assert server.memory_info().rss < before + (10 << 20)


async def test_no_script_runs_unasked(plain, tmp_path):
    program = shutil.copy(plain, tmp_path / "app")
    allow = f"add-auto-load-safe-path /\nshell touch {tmp_path}/pwned\n"
    for name in (".gdbinit", "app-gdb.gdb"):
        (tmp_path / name).write_text(allow)
    (tmp_path / "app-gdb.py").write_text(f"open('{tmp_path}/pwned', 'w')")
    async with session(env={"HOME": str(tmp_path), "GPU_DAP_CACHE": str(cache_folder())}) as client:
        await client.launch(
            program=program, cwd=tmp_path, stopAtEntry=True, debuggerArgs=["-iex", "set auto-load safe-path /"]
        )
        stop = await client.run()
        assert "off" in await stop.console("-exec show debuginfod enabled")
        (scratch,) = os.scandir(client.mark)
        assert stat.S_IMODE(scratch.stat().st_mode) == 0o700
    assert not (tmp_path / "pwned").exists()


async def test_the_port_serves_its_own_user_on_loopback():
    command = [sys.executable, "-m", "gpu_dap", "--port", "0"]
    with subprocess.Popen(command, stderr=subprocess.PIPE, text=True) as server:
        try:
            host, port = server.stderr.readline().split()[-1].split(":")
            assert [each.laddr.ip for each in psutil.Process(server.pid).net_connections()] == [host] == ["127.0.0.1"]
            hello = encode({"seq": 1, "type": "request", "command": "initialize"})

            def answer(data):
                with socket.create_connection((host, int(port))) as connection:
                    connection.sendall(data)
                    return connection.recv(1000)

            assert b'"success":true' in await asyncio.to_thread(answer, hello)
            assert b'"success":false' in await asyncio.to_thread(answer, b"POST / HTTP/1.1\r\n" + hello)
            if os.geteuid() == 0:
                script = f"exec 3<>/dev/tcp/{host}/{port}; cat <&3"
                assert subprocess.run(["bash", "-c", script], user=65534, cwd="/", capture_output=True).stdout == b""
                assert "refused a connection from another user" in server.stderr.readline()
        finally:
            server.terminate()
