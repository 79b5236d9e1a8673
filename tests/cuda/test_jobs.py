"""Several processes on one GPU."""

import shlex
import shutil
import sys

import pytest

from gpu_dap.targets.cuda.variables import NO_FRAME
from gpu_dap.targets.toolchains import OPEN_MPI
from tests.cuda.test_probes import LINKED, LINKED_PART
from tests.cuda.test_values import check_callers
from tests.hosts.test_join import JOIN
from tests.support import LANES, PROGRAMS, line_of, rank_of, session, stopped_at

pytestmark = [pytest.mark.asyncio, pytest.mark.gpu]
WORKERS = PROGRAMS / "gpu_workers.py"


async def test_two_ranks_under_mpirun(build_cuda):
    arguments = ["--allow-run-as-root", "-n", "2", str(build_cuda(LANES))]
    job = {"program": OPEN_MPI.tool("mpirun") or shutil.which("mpirun"), "args": arguments}
    async with stopped_at(LANES, "ODD", "@global(53)", **job) as first:
        found = {await rank_of(first): await first.value("tile[0] + local[1]")}
        second = await first.resume()
        found[await rank_of(second)] = await second.value("tile[0] + local[1]")
        assert found == {0: "202", 1: "202"}
        assert await second.client.finish() == 0
        assert second.client.seen.output("stdout").count("no error, out[0] = 149") == 2


async def test_two_ranks_under_torchrun():
    arguments = ["-m", "torch.distributed.run", "--nproc-per-node", "2", str(WORKERS)]
    async with stopped_at(WORKERS, "SCALE", "@thread(5)", program=sys.executable, args=arguments) as first:
        found = {await rank_of(first): await first.value("index * factor")}
        second = await first.resume()
        found[await rank_of(second)] = await second.value("index * factor")
        assert found == {0: "10", 1: "15"}
        assert await second.client.finish() == 0
        assert sorted(second.client.seen.output("stdout").split()) == ["56", "84"]


@pytest.mark.parametrize("method", ["spawn", "fork"])
async def test_a_worker_stops_and_then_faults(method):
    async with session() as client:
        await client.launch(program=sys.executable, args=[str(WORKERS), method, "3", "-1"])
        await client.set_breakpoints(WORKERS, (line_of(WORKERS, "SCALE"), "@thread(5) && factor > 0"))
        stop = await client.run()
        assert await stop.value("index * factor") == "15"
        stop = await stop.resume()
        assert (stop.reason, stop.line, await stop.value("factor")) == ("exception", line_of(WORKERS, "SCALE"), "-1")


def joining(program):
    """It is on this host, but comes as another's would."""
    return {"program": "/bin/sh", "args": ["-c", shlex.join([*JOIN, str(program)]) + "; exit"]}


async def test_a_callers_variables_on_a_host_that_has_joined(build_cuda):
    source = PROGRAMS / "callers.cu"
    async with stopped_at(source, "TRAP", "@global(5)", **joining(build_cuda(source))) as stop:
        await check_callers(stop)


async def test_a_stack_that_was_not_mended_shows_no_value(build_cuda):
    program = build_cuda(LINKED, "-g", "-G", "-rdc=true", str(LINKED_PART))
    async with stopped_at(LINKED_PART, "SCALED", "@global(5)", **joining(program)) as stop:
        shown = await stop.locals()
        assert (shown["sum"], shown["pair"]) == ("24", f"<unavailable: {NO_FRAME}>")
