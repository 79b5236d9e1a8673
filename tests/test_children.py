"""Scripts, and the processes that a program starts."""

import asyncio
import os
import shlex
import signal
import subprocess
import sys

import psutil
import pytest

from gpu_dap.client import RequestFailed
from tests.support import BLUR, PROGRAMS, line_of, processes_marked, run_to_end, session, stopped_at, until_printed

pytestmark = pytest.mark.asyncio
FORKS, WORKERS = PROGRAMS / "forks.c", PROGRAMS / "workers.py"


@pytest.fixture
def forks(build):
    return build("forks", "cc", "-g", FORKS)


def script(folder, text):
    path = folder / "run é.sh"
    path.write_text(f"#!/bin/sh\n{text}\n")
    path.chmod(0o755)
    return path


def debuggers(client):
    return [each for each in processes_marked(client.mark) if each.name() == "gdb"]


@pytest.mark.parametrize("text", ["date; {}; exit 5", "env A=1 nice {} | cat; exit 5", "({} &) | cat; exit 5"])
async def test_a_kernel_under_a_script(opencl_host, tmp_path, text):
    command = shlex.join(map(str, [opencl_host, BLUR, "blur", "32x16", "8x4"]))
    async with session() as client:
        await client.launch(program=script(tmp_path, text.format(command)))
        (made,) = await client.set_breakpoints(BLUR, (17, "@global(19,13)"))
        stop = await client.run()
        assert (made["verified"], client.seen.events("breakpoint")[-1]["breakpoint"]["verified"]) == (False, True)
        assert (next(iter(await client.threads())), await stop.value("sum")) == ("blur item (19,13,0)", "435")
        assert ((await stop.lane())["process"]["rank"], len(debuggers(client))) == (None, 1)
        assert await client.finish() == 5


async def test_others_run_as_they_would_alone(tmp_path):
    text = "env -u GPU_DAP_TEST -u TMPDIR | sort; ls -1 /proc/self/fd; grep Sig[BI] /proc/self/status; kill -9 $$"
    path, log = script(tmp_path, text), tmp_path / "log"
    alone = subprocess.run([path], capture_output=True, text=True, check=False, env=dict(os.environ))
    async with session() as client:
        await client.launch(program=path, logFile=log)
        assert await run_to_end(client) == 128 + signal.SIGKILL
        assert (client.seen.output("stdout"), list(tmp_path.glob("log*"))) == (alone.stdout, [])


@pytest.mark.parametrize(
    "program", [["sh", "-c", "grep SigIgn /proc/self/status"], ["grep", "SigIgn", "/proc/self/status"]]
)
async def test_ignored_signals_are_inherited(program):
    ignoring = ["sh", "-c", 'trap "" HUP INT; exec "$@"', "sh"]
    debugged = [sys.executable, "-m", "gpu_dap", "inspect", "--"]
    alone, ours = (
        subprocess.run([*ignoring, *each, *program], capture_output=True, check=False) for each in ([], debugged)
    )
    assert alone.stdout.strip() in ours.stderr


@pytest.mark.parametrize(("mode", "share"), [("fork", "3"), ("exec", "21"), ("system", "21")])
async def test_a_breakpoint_in_a_child(forks, mode, share):
    args = [mode, *{"fork": [], "exec": [str(forks), "leaf"], "system": [f"{forks} leaf"]}[mode]]
    async with stopped_at(FORKS, "WORK", program=forks, args=args) as stop:
        process = await stop.client.request("gpu/process", threadId=stop.thread_id)
        names = list(await stop.client.threads())
        assert (await stop.value("share"), len(names)) == (share, 2)
        assert names[0] == f"pid {process['pid']} host 1 forks"
        assert await stop.client.finish() == 0


async def test_a_child_on_its_way_to_another_program_gets_no_debugger(forks, tmp_path):
    async with session() as client:
        await client.launch(program=forks, args=["exec", "sh", "-c", "exit 7"], logFile=tmp_path / "log")
        assert (await run_to_end(client), client.seen.output("stdout")) == (0, "status 7\n")
        assert [path.name for path in tmp_path.glob("log*")] == ["log"]


async def test_a_step_over_a_call_that_starts_a_child(forks):
    async with stopped_at(FORKS, "SYSTEM", program=forks, args=["system", "exit 4"]) as stop:
        stop = await stop.step()
        assert (stop.line, await stop.value("status >> 8")) == (line_of(FORKS, "RETURNED"), "4")


async def test_a_childs_fault_stops_the_job_and_does_not_end_it(forks):
    async with session() as client:
        await client.launch(program=forks, args=["crash"])
        stop = await client.run()
        assert (stop.reason, stop.line) == ("exception", line_of(FORKS, "CRASH"))
        assert (await client.finish(), client.seen.output("stdout")) == (0, "status -11\n")
        assert "] The program was ended by SIGSEGV." in client.seen.output()


async def test_a_child_outlives_its_parent(forks):
    async with session() as client:
        await client.launch(program=forks, args=["orphan"])
        assert (await run_to_end(client), client.seen.output("stdout")) == (5, "orphan 8\n")


async def test_a_breakpoint_in_a_child_whose_parent_has_ended(forks):
    async with stopped_at(FORKS, "WORK", program=forks, args=["orphan"]) as stop:
        assert (await stop.value("share"), await stop.client.finish()) == ("4", 5)


async def test_children_can_be_left_alone(forks, tmp_path):
    async with session() as client:
        with pytest.raises(RequestFailed, match="followChildren"):
            await client.launch(program=script(tmp_path, "true"), followChildren=False)
        await client.launch(program=forks, args=["fork"], followChildren=False)
        await client.set_breakpoints(FORKS, line_of(FORKS, "WORK"))
        assert (await run_to_end(client), client.seen.output("stdout")) == (0, "status 6\n")


@pytest.mark.parametrize("method", ["fork", "spawn", "forkserver"])
async def test_the_workers_of_a_python_pool(method):
    async with session() as client:
        await client.launch(program=sys.executable, args=[str(WORKERS), method])
        await client.set_breakpoints(WORKERS, (line_of(WORKERS, "SCALE"), "@global(5)"))
        first = await client.run()
        factors = [await first.value("factor"), await (await first.resume()).value("factor")]
        assert (sorted(factors), await client.finish()) == (["2", "3"], 0)
        assert (client.seen.output("stdout"), client.seen.output()) == ("[56, 84]\n", "")


async def test_a_pause_when_nothing_has_a_debugger(tmp_path):
    async with session() as client:
        await client.launch(program=script(tmp_path, "echo ready; sleep 100; echo late"))
        await client.set_breakpoints(FORKS, 9)
        await client.request("configurationDone")
        await until_printed(client, "ready")
        while not any(each.name() == "sleep" for each in processes_marked(client.mark)):
            await asyncio.sleep(0.02)
        (number,) = (await client.threads()).values()
        await client.request("pause", threadId=number)
        await client.stopped()
        assert list(await client.threads()) == ["host 1 sleep"]


async def test_a_breakpoint_that_no_process_had_is_explained(tmp_path):
    async with session() as client:
        await client.launch(program=script(tmp_path, "date"))
        await client.set_breakpoints(BLUR, 17)
        assert await run_to_end(client) == 0
        assert "No process of the job loaded a GPU runtime" in client.seen.output()


async def test_a_script_with_a_missing_interpreter(tmp_path):
    path = script(tmp_path, "")
    path.write_text("#!/bin/sh\r\ntrue\r\n")
    async with session() as client:
        await client.launch(program=path)
        assert await run_to_end(client) == 127
        assert "check its #! line" in client.seen.output("stderr")


async def test_a_daemon_outlasts_a_job_that_ends_by_itself(tmp_path):
    async with session() as client:
        await client.launch(program=script(tmp_path, "env -u GPU_DAP_TEST setsid sleep 100 & echo $!; sleep 100 &"))
        assert await run_to_end(client) == 0
    daemon = psutil.Process(int(client.seen.output("stdout")))
    try:
        assert daemon.status() == psutil.STATUS_SLEEPING
    finally:
        daemon.kill()


async def test_nothing_runs_on_if_the_adapter_is_killed(forks, tmp_path):
    async with stopped_at(FORKS, "WORK", program=script(tmp_path, f"sleep 100 & {forks} leaf; sleep 100")) as stop:
        everything = processes_marked(stop.client.mark)
        next(each for each in everything if each.cmdline()[1:] == ["-m", "gpu_dap"]).kill()
        while any(each.status() != psutil.STATUS_ZOMBIE for each in processes_marked(stop.client.mark)):
            await asyncio.sleep(0.05)
        assert len(everything) >= 5


async def test_a_child_does_not_run_on_as_the_session_ends(forks, tmp_path):
    async with stopped_at(FORKS, "SYSTEM", program="env", args=[str(forks), "system", f"touch {tmp_path}/late"]):
        pass
    assert not (tmp_path / "late").exists()


async def test_a_restart(forks):
    async with stopped_at(FORKS, "WORK", program="sh", args=["-c", f"{forks} leaf; echo done"]) as stop:
        await stop.client.request("restart")
        assert await (await stop.client.stopped()).value("share") == "21"
        assert (await stop.client.finish(), stop.client.seen.output("stdout")) == (0, "done\n")


@pytest.mark.parametrize("victim", ["parent", "parent's debugger", "child", "child's debugger"])
async def test_the_session_outlasts_one_of_its_processes(forks, victim):
    async with stopped_at(FORKS, "WORK", program=forks, args=["fork"]) as stop:
        client = stop.client
        child = psutil.Process((await client.request("gpu/process", threadId=stop.thread_id))["pid"])
        process = child.parent() if victim.startswith("parent") else child
        with open(f"/proc/{process.pid}/status") as status:
            debugger = next(int(line.split()[1]) for line in status if line.startswith("TracerPid"))
        os.kill(debugger if victim.endswith("debugger") else process.pid, signal.SIGKILL)
        await asyncio.sleep(0.2)
        assert await client.threads()
        assert "resident" in await client.request("gpu/where")
        await client.finish()
        # A child that loses its debugger may run to its end before it is killed.
        expected = {"child": ["status -9\n"], "child's debugger": ["status -9\n", "status 6\n"]}
        assert client.seen.output("stdout") in expected.get(victim, [""])
        assert ("The debugger exited" in client.seen.output("important")) == victim.endswith("debugger")


async def test_many_ranks_under_a_low_limit_on_descriptors(plain):
    adapter = ["sh", "-c", 'ulimit -Sn 36; exec "$0" -m gpu_dap', sys.executable]
    ranks = 'export PMI_SIZE=12; for n in $(seq 0 11); do PMI_RANK=$n "$0" spin & done; ulimit -Sn; wait'
    async with session(command=adapter) as client, asyncio.timeout(60):
        await client.launch(program="sh", args=["-c", ranks, str(plain)])
        await client.request("configurationDone")
        await until_printed(client, "spinning", times=12)
        assert (client.seen.output(), len(await client.threads())) == ("", 12)
        assert "36\n" in client.seen.output("stdout")
