"""Ranks on other hosts, placed by the real launchers."""

import asyncio
import base64
import contextlib
import json
import subprocess
import sys

import psutil
import pytest

from tests.hosts.conftest import NODES
from tests.support import RELAX, SOLVE, line_of, processes_marked, rank_of, run_to_end, session

JOIN = [sys.executable, "-m", "gpu_dap", "join", "--"]
STRANGER = """
import socket, ssl, sys
port, context = int(sys.argv[1]), ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
context.check_hostname, context.verify_mode = False, ssl.CERT_NONE
for wrap in (lambda plain: plain, context.wrap_socket):
    with wrap(socket.create_connection(("10.9.0.1", port), 10)) as connection:
        connection.sendall(b"0" * 32)
        try:
            print(b"welcome" in connection.recv(1000))
        except ConnectionError:
            print(False)
"""


@contextlib.asynccontextmanager
async def job_on(cluster, mpi, *program):
    placing = {
        "mpich": [
            "-launcher",
            "ssh",
            "-launcher-exec",
            cluster.shell,
            "-localhost",
            "10.9.0.1",
            "-hosts",
            ",".join(NODES),
        ],
        "openmpi": [
            "--prtemca",
            "plm_ssh_agent",
            cluster.shell,
            "--prtemca",
            "plm_ssh_no_tree_spawn",
            "1",
            "--host",
            ",".join(NODES),
        ],
    }[mpi.name]
    launcher, *words = map(str, [*mpi.launcher, *placing, "-n", 2, *JOIN, *(program or [mpi.program, RELAX])])
    async with session(command=[*cluster.on_head, sys.executable, "-m", "gpu_dap"]) as client:
        await client.launch(program=launcher, args=words)
        yield client
    async with asyncio.timeout(30):
        while cluster.left_on("north") or cluster.left_on("south"):
            await asyncio.sleep(0.1)


@pytest.mark.parametrize("mpi", ["openmpi", "mpich"], indirect=True)
@pytest.mark.asyncio
async def test_a_lane_on_another_host(cluster, mpi):
    async with job_on(cluster, mpi) as client:
        await client.set_breakpoints(RELAX, (line_of(RELAX, "HALVE"), "@rank(1) @launch(1) @global(5) && cell > 100"))
        stop = await client.run()
        process = (await stop.lane())["process"]
        assert (process["rank"], process["host"], await stop.value("cell")) == (1, "south", "106")
        assert (await stop.array("cells", 8))["max"] == 108
        assert "rank 0 in " in await stop.console("/where")

        rank = psutil.Process(process["pid"])
        text = next(value for name, value in rank.parent().environ().items() if name.endswith("GPU_DAP_JOIN"))
        _, port, _, secret = json.loads(base64.urlsafe_b64decode(text + "==="))
        lines = " ".join(" ".join(each.info["cmdline"] or []) for each in psutil.process_iter(["cmdline"]))
        assert (secret in lines, text[-40:] in lines, text in rank.environ().values()) == (False, False, False)
        stranger = subprocess.run([*cluster.on_head, sys.executable, "-c", STRANGER, str(port)], stdout=-1, check=True)
        assert stranger.stdout == b"False\nFalse\n"

        assert (await client.finish(), client.seen.output("stdout")) == (0, mpi.alone(2))
        assert client.seen.output() == ""


@pytest.mark.asyncio
async def test_nothing_is_left_on_any_host_when_the_editor_vanishes(cluster, mpi):
    async with job_on(cluster, mpi) as client:
        await client.set_breakpoints(SOLVE, line_of(SOLVE, "REDUCE"))
        await client.run()
        assert {each.name() for each in cluster.left_on("north") if isinstance(each, psutil.Process)} >= {"gdb"}
        next(each for each in processes_marked(client.mark) if each.cmdline()[1:] == ["-m", "gpu_dap"]).kill()


@pytest.mark.asyncio
async def test_a_lost_host_is_reported_and_the_rest_go_on(cluster, mpi):
    async with job_on(cluster, mpi) as client:
        await client.set_breakpoints(SOLVE, (line_of(SOLVE, "REDUCED"), "@rank(0)"))
        stop = await client.run()
        cluster.run("ip link set south down")
        assert await stop.console("/across job rank") == "rank 0: 0"
        stop = await stop.step()
        assert (await rank_of(stop), {name[:6] for name in await client.threads()}) == (0, {"rank 0"})
        while "The connection to south is lost, and with it rank 1." not in client.seen.output():
            await asyncio.sleep(0.1)
        cluster.run("ip link set south up")


@pytest.mark.asyncio
async def test_a_rank_on_another_host_is_killed_at_a_stop(cluster, mpi):
    async with job_on(cluster, mpi) as client:
        await client.set_breakpoints(SOLVE, (line_of(SOLVE, "REDUCE"), "@rank(1)"))
        stop = await client.run()
        psutil.Process((await client.request("gpu/process", threadId=stop.thread_id))["pid"]).kill()
        await client.request("next", threadId=stop.thread_id)
        await client.event("terminated")
        assert "[rank 1] The program was ended by SIGKILL." in client.seen.output()
        assert (client.exit_code != 0, len(client.seen.events("stopped"))) == (True, 1)


@pytest.mark.asyncio
async def test_a_script_on_another_host_keeps_its_exit_code(cluster, mpi):
    async with job_on(cluster, mpi, "sh", "-c", "hostname; exit 3") as client:
        assert await run_to_end(client) == 3
        assert sorted(client.seen.output("stdout").split())[-2:] == ["north", "south"]


@pytest.mark.asyncio
async def test_without_join_nothing_listens(mpi):
    async with session() as client:
        await client.launch(**mpi.job(2))
        await client.set_breakpoints(SOLVE, line_of(SOLVE, "STARTED"))
        await client.run()
        (adapter,) = [each for each in processes_marked(client.mark) if each.cmdline()[1:] == ["-m", "gpu_dap"]]
        assert adapter.net_connections("inet") == []


def test_join_outside_a_session():
    done = subprocess.run([*JOIN, "true"], capture_output=True, text=True, check=False)
    assert (done.returncode, "found no session" in done.stderr) == (2, True)
