"""The ways in which a process can be told to go on."""

from __future__ import annotations

from gpu_dap.control.controller import Driver, Plan
from gpu_dap.control.debuggee import Notices
from gpu_dap.control.halts import CONTINUE, Cause, Resume
from gpu_dap.control.target import Target
from gpu_dap.model.lanes import Place, Thread
from gpu_dap.model.stops import StepKind, Stop


def run(command: str = CONTINUE) -> Plan:
    async def until_stopped(driver: Driver) -> Stop:
        await driver.go(Resume(command))
        while True:
            await driver.go(Resume())

    return Plan(until_stopped)


def step(target: Target, notices: Notices, thread: Thread, kind: StepKind, count: int = 1) -> Plan:
    async def steps(driver: Driver) -> Stop:
        for _ in range(count):
            if halt := await target.execution.step(driver.go, thread, kind):
                notices.say(f"{thread.name} has ended.")
                return Stop("step", halt.thread, f"{thread.name} has ended")
        return Stop("step", thread, "Stepped")

    return Plan(steps, thread)


def follow(target: Target, again: str | None, place: Place, depth: int) -> Plan:
    """A command of the user's has resumed the process, at a `place` whose stack had that `depth`.

    The debugger forgets the command at the first halt. One that runs to some place is then given `again`.
    """

    async def followed(driver: Driver) -> Stop:
        halt = await driver.follow()
        while halt.cause is not Cause.STEP:
            order = Resume()
            if again:
                level = place.level + await target.snapshots.now.stacks.depth(place.thread) - depth
                if level < 0:
                    break
                order = Resume(again, Place(place.thread, level))
            halt = await driver.go(order)
        return Stop("step", halt.thread, "Stepped")

    return Plan(followed)
