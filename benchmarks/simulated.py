"""The real adapter, with ranks that have no process and no debugger: `python -m benchmarks.simulated RANKS`."""

import asyncio
import contextlib
import sys
from types import SimpleNamespace

from gpu_dap.cli.serve import serve_standard_streams
from gpu_dap.control.program import Program
from gpu_dap.job.family import Family
from gpu_dap.job.job import Job
from gpu_dap.model.breakpoints import Status
from gpu_dap.model.lanes import Frame, HostThread
from gpu_dap.model.processes import Identity
from gpu_dap.model.stops import Stop

RANKS, MAIN = int(sys.argv[1]), HostThread(1, "app")


def giving(value):
    async def answer(*arguments, **options):
        await asyncio.sleep(0)
        return value

    return answer


class Rank:
    has_ended = is_left_running = False
    debugger_failure = exit_code = None
    take_over = set_filters = set_breakpoints = close = giving(None)
    running_threads = giving([MAIN])
    abandoning_calls = staticmethod(contextlib.nullcontext)
    config = SimpleNamespace(max_lanes=256)
    read_ahead = SimpleNamespace(on_stop=lambda *_: None)
    breakpoints = SimpleNamespace(status=lambda _: Status(True, 16), typed=[])

    def __init__(self, rank):
        self.rank, self.identity = rank, Identity(1000 + rank, rank, "node")
        self.program = Program("/", "/app", is_followed=True)
        stack = [Frame(0, "pause" if rank == 3 else "MPI_Allreduce"), Frame(1, "main", 1, __file__, 16)]
        stacks = SimpleNamespace(frames=giving(stack), fetch=giving(None), depth=giving(2), is_users=lambda _: False)
        nothing = giving([])
        lanes = SimpleNamespace(by_place=nothing, launches=nothing, states=giving({}), host_threads=giving([MAIN]))
        self.stacks, self.now = stacks, SimpleNamespace(stacks=stacks, lanes=lanes, without_ids=nothing)

    def expect_plan(self):
        self._paused = asyncio.Event()

    async def pause(self):
        self._paused.set()

    async def run(self, plan):
        await self._paused.wait()
        return Stop("pause", MAIN, "Paused")


def start_ranks(family):
    for rank in range(RANKS):
        family._admit(rank)


Family.launch = lambda family, *_: setattr(family, "is_running", True)
Family.go = start_ranks
Job._make = lambda job, rank: giving(Rank(rank))()
serve_standard_streams()
