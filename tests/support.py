"""What the tests share: where things are, and a client that checks all that the server sends."""

import asyncio
import contextlib
import fcntl
import os
import re
import subprocess
import tempfile
from pathlib import Path

import dap_types
import psutil

from gpu_dap.client import Client, RequestFailed, SessionEnded
from gpu_dap.targets.toolchains import OPENCL, cache_folder

ROOT = Path(__file__).parent.parent
EXAMPLES = ROOT / "examples"
PROGRAMS = ROOT / "tests" / "programs"
BLUR = EXAMPLES / "opencl" / "blur.cl"
SOLVE, RELAX = EXAMPLES / "mpi" / "solve.c", EXAMPLES / "mpi" / "relax.cl"
KERNELS = PROGRAMS / "kernels.cl"
CONTROL = PROGRAMS / "control.cpp"
LAUNCHES = PROGRAMS / "launches.c"
LANES = EXAMPLES / "cuda" / "lanes.cu"
# For an OpenCL program that runs alone.
RUNTIME_ENV = {
    "OCL_ICD_VENDORS": f"{OPENCL.prefix}/etc/OpenCL/vendors/intel-ocl-cpu.icd",
    "LD_LIBRARY_PATH": f"{OPENCL.prefix}/lib",
}
DEBUG_BUILD = RUNTIME_ENV | {"BUILD_OPTIONS": f'-g -cl-opt-disable -s "{KERNELS}"'}


def line_of(path, marker):
    """The line that ends with the comment `// MARKER` or `# MARKER`."""
    lines = Path(path).read_text(encoding="utf-8-sig").splitlines()
    (number,) = [n for n, text in enumerate(lines, 1) if re.search(rf"(//|#) {marker}\s*$", text)]
    return number


def from_conda_forge(name, package):
    """Kept between runs, beside the toolchains."""
    from rattler import VirtualPackage, install, solve

    prefix = cache_folder() / "tests" / name

    async def fetch():
        records = await solve(["conda-forge"], [package], virtual_packages=VirtualPackage.detect())
        await install(records, prefix, cache_dir=cache_folder() / "packages", show_progress=False)

    prefix.mkdir(parents=True, exist_ok=True)
    with open(prefix / "lock", "w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        if not (prefix / "ready").exists():
            asyncio.run(fetch())
            (prefix / "ready").touch()
    return prefix / "bin"


def launch_lines(stop):
    return [frame["line"] for frame in stop.launched_from]


def check_against_protocol(message):
    name = message.get("event") or message["command"]
    model = {"event": "Event", "response": "Response", "request": "Request"}[message["type"]]
    if message["type"] == "response" and not message["success"]:
        model = "ErrorResponse"
        assert message["message"]
        assert "Please report it" not in message["message"]
    elif not name.startswith("gpu/"):
        model = name[0].upper() + name[1:] + model
        assert name == "dataBreakpointInfo" or not _has_null(message), message
    getattr(dap_types, model).model_validate(message, strict=True)


def _has_null(value):
    children = value.values() if isinstance(value, dict) else value if isinstance(value, list) else []
    return value is None or any(map(_has_null, children))


class Transcript(list):
    """All that one server sent."""

    def events(self, name):
        return [message.get("body", {}) for message in self if message.get("event") == name]

    def output(self, category="console"):
        return "".join(body["output"] for body in self.events("output") if body["category"] == category)

    def logged(self):
        """For each line of a logpoint: its lane and its values."""
        return [body["data"] for body in self.events("output") if "data" in body]

    def check(self):
        for message in self:
            check_against_protocol(message)
        assert [message["seq"] for message in self] == list(range(1, len(self) + 1))
        answered = [message["request_seq"] for message in self if message.get("request_seq")]
        assert len(answered) == len(set(answered)), "a request was answered twice"


def debugger_of(client):
    (debugger,) = psutil.Process(client.transport.process.pid).children()
    return debugger


def processes_marked(mark):
    found = []
    for process in psutil.process_iter():
        with contextlib.suppress(psutil.Error):
            if process.environ().get("GPU_DAP_TEST") == mark:
                found.append(process)
    return found


@contextlib.asynccontextmanager
async def session(env=None, **editor):
    """A client, with `seen` added. On the way out: every message was valid, and nothing is left behind."""
    seen = Transcript()
    with tempfile.TemporaryDirectory() as scratch:
        environment = os.environ | {"TMPDIR": scratch, "GPU_DAP_TEST": scratch} | (env or {})
        async with Client.start(on_message=seen.append, env=environment, **editor) as client:
            client.seen, client.mark = seen, scratch
            try:
                yield client
            finally:
                print(
                    *(f"LOG {line}" for line in (seen.output() + seen.output("stderr")).splitlines()[:20]),
                    sep="\n",
                )
        seen.check()
        assert psutil.wait_procs(processes_marked(scratch), timeout=5)[1] == []
        assert [name for name in os.listdir(scratch) if name.startswith("gpu-dap")] == []


@contextlib.asynccontextmanager
async def stopped_at(path, marker, condition="", **configuration):
    async with session() as client:
        await client.launch(**configuration)
        await client.set_breakpoints(path, (line_of(path, marker), condition))
        yield await client.run()


async def run_to_end(client):
    """Start the program, which must not stop. Gives its exit code."""
    with contextlib.suppress(SessionEnded):
        raise AssertionError(f"It stopped: {await client.run()}")
    return client.exit_code


async def until_printed(client, text, times=1):
    while client.seen.output("stdout").count(text) < times:
        await asyncio.sleep(0.02)


def traps(log):
    """How often a kernel, or a probe in one, has halted at a breakpoint. Neither is in a library."""
    halts = re.findall(r'^< \*stopped,reason="breakpoint-hit".*$', log.read_text(), re.MULTILINE)
    return sum(",from=" not in halt for halt in halts)


def undebugged(configuration):
    """What an OpenCL program prints when it runs alone."""
    command = [configuration["program"], *configuration["args"]]
    return subprocess.run(command, env=RUNTIME_ENV, capture_output=True, text=True, check=True).stdout


async def values(stop, *expressions):
    return [await stop.value(expression) for expression in expressions]


async def opened(stop, expression, **paging):
    """The texts of an expression's children, by name."""
    children = await stop.client.children(await stop.evaluate(expression), **paging)
    return {name: child["value"] for name, child in children.items()}


async def global_id(stop):
    return tuple((await stop.lane())["global"])


async def rank_of(stop):
    return (await stop.client.request("gpu/process", threadId=stop.thread_id))["rank"]


class Mpi:
    """One implementation, and the example that is built with it."""

    def __init__(self, name, prefix, program):
        self.name, self.program = name, program
        options = ["--allow-run-as-root", "--oversubscribe", "--bind-to", "none"] if name == "openmpi" else []
        self.launcher = [prefix / "bin/mpiexec", *options]

    def command(self, ranks, *arguments):
        return [str(word) for word in (*self.launcher, "-n", ranks, self.program, RELAX, *arguments)]

    def job(self, ranks, *arguments):
        program, *words = self.command(ranks, *arguments)
        return {"program": program, "args": words}

    def alone(self, ranks):
        environment = os.environ | RUNTIME_ENV
        return subprocess.run(self.command(ranks), env=environment, capture_output=True, text=True, check=True).stdout


def logged_by_block(client, *names):
    """For each line that a logpoint logged: its lane's block, and the numbers with those names."""
    rows = client.seen.logged()
    return sorted((row["lane"]["group"][0], *(int(row["values"][name]) for name in names)) for row in rows)


async def watch(stop, expression, condition=None):
    """Set a data breakpoint as an editor does."""
    info = await stop.client.request("dataBreakpointInfo", name=expression, frameId=stop.frames[0]["id"])
    if info["dataId"] is None:
        raise RequestFailed(info["description"])
    wanted = {"dataId": info["dataId"]} | ({"condition": condition} if condition else {})
    (made,) = (await stop.client.request("setDataBreakpoints", breakpoints=[wanted]))["breakpoints"]
    assert made["verified"], made
