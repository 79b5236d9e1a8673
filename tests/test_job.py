"""Several processes in one job. No request starts a second one yet, so these drive the job itself."""

import contextlib
import os

import anyio
import pytest

from gpu_dap.control.breakpoints import Breakpoint
from gpu_dap.control.program import examine
from gpu_dap.job.job import Job
from gpu_dap.job.task_pool import TaskPool
from gpu_dap.model.breakpoints import BreakpointRequest, ExceptionFilters, SourceLine
from gpu_dap.model.config import Config
from gpu_dap.model.lanes import Place
from tests.support import CONTROL, line_of


class Listener:
    def __init__(self):
        self.send, self.outcomes = anyio.create_memory_object_stream(10)
        self.logged = []

    def say(self, text, once=False):
        print(text)

    def breakpoints_changed(self):
        pass

    def built_path(self, path):
        return path

    def progress(self, title):
        return contextlib.nullcontext(lambda fraction: True)

    def is_saved(self, point):
        return False

    def log(self, thread, text, values):
        self.logged.append(text)

    async def on_stop(self, process, stop):
        (frame, *_) = await process.now.stacks.frames(stop.thread)
        await self.send.send((process, stop.reason, frame.line))

    async def on_exit(self, job):
        await self.send.send(job.exit_code)

    async def on_failure(self, process, reason):
        await self.send.send(reason)


@contextlib.asynccontextmanager
async def job_of(program, modes, points, folder):
    async def streams():
        return [os.devnull] * 3

    listener = Listener()
    async with anyio.create_task_group() as tasks:
        job, plans = Job(TaskPool(tasks), folder, listener, listener), {}
        try:
            for mode in modes:
                config = Config(program=str(program), args=[mode])
                process = await job.add(config, examine(config))
                plans[process] = await process.begin(ExceptionFilters(), streams)
            await job.set_breakpoints(points)
            job.resume(plans)
            yield job, listener
        finally:
            await job.close()
            tasks.cancel_scope.cancel()


def at(marker, **more):
    return Breakpoint(BreakpointRequest(SourceLine(str(CONTROL), line_of(CONTROL, marker)), **more))


@pytest.mark.asyncio
async def test_a_breakpoint_binds_in_each_process_and_no_stop_is_lost(control, tmp_path):
    end, loop = at("END"), at("LOOP", log_message="{i}")
    async with job_of(control, ["", "", ""], [end, loop], tmp_path) as (job, listener):
        stops = []
        while (outcome := await listener.outcomes.receive()) != 0:
            stops.append(outcome)
            job.resume({})
        assert sorted(stops, key=lambda stop: stop[0].number) == [
            (process, "breakpoint", line_of(CONTROL, "END")) for process in job.processes
        ]
        assert (end.hits, sorted(listener.logged)) == (3, sorted("0123456789" * 3))


@pytest.mark.asyncio
async def test_a_stop_halts_the_others_and_an_exit_does_not(control, tmp_path):
    async with job_of(control, ["", "threads", "deep"], [at("BOTTOM")], tmp_path) as (job, listener):
        first, spinning, deep = job.processes
        assert await listener.outcomes.receive() == (deep, "breakpoint", line_of(CONTROL, "BOTTOM"))
        main = (await spinning.now.lanes.host_threads())[0]
        assert (await spinning.now.places.at(Place(main), ["-stack-info-frame"]))[0].ok
        job.resume({})
        while not (first.has_ended and deep.has_ended):
            await anyio.sleep(0.02)
        await job.pause()
        assert (await listener.outcomes.receive())[:2] == (spinning, "pause")
