"""Continuing, stepping and pausing."""

from __future__ import annotations

import contextlib
from dataclasses import replace

from gpu_dap.model.errors import UserError
from gpu_dap.model.stops import StepKind
from gpu_dap.protocol import messages
from gpu_dap.protocol.dispatch import Arguments
from gpu_dap.session.session import Session, router


class StepArguments(Arguments):
    thread_id: int
    granularity: str = "line"


def _check_runnable(session: Session) -> None:
    """An editor shows no refusal of these requests."""
    if session.stopped().process.program.core:
        session.say("A core file is a picture of one moment, so it can't be stepped or continued.")
    session.check_changeable()


@router.request("continue")
async def resume(session: Session, arguments: Arguments) -> messages.ContinueBody:
    _check_runnable(session)
    session.resume({})
    return {"allThreadsContinued": True}


async def _step(session: Session, arguments: StepArguments, by_line: StepKind, by_instruction: StepKind) -> None:
    _check_runnable(session)
    process, thread = session.thread(arguments.thread_id)
    if not await process.now.stacks.stack(thread) and not await process.notice_death():
        raise UserError(f"{thread.name} is not running now, so it can't be stepped.")
    session.resume(
        {process: process.step(thread, by_instruction if arguments.granularity == "instruction" else by_line)}
    )


@router.request("next", supportsSteppingGranularity=True)
async def step_over(session: Session, arguments: StepArguments) -> None:
    await _step(session, arguments, StepKind.OVER, StepKind.OVER_INSTRUCTION)


@router.request("stepIn")
async def step_in(session: Session, arguments: StepArguments) -> None:
    await _step(session, arguments, StepKind.INTO, StepKind.INTO_INSTRUCTION)


@router.request("stepOut")
async def step_out(session: Session, arguments: StepArguments) -> None:
    await _step(session, arguments, StepKind.OUT, StepKind.OUT)


def _interrupting(session: Session) -> contextlib.AbstractAsyncContextManager[None]:
    return session.job.interrupting() if session.job else contextlib.nullcontext()


@router.request("pause", preempt=_interrupting)
async def pause(session: Session, arguments: Arguments) -> None:
    """A stop always follows. If the program is at one, that is announced again."""
    await session.live_job().pause()
    if (shown := session.view.shown) and session.run and session.run.has_begun:
        process, stop = shown
        again = stop if stop.fault else replace(stop, reason="pause", description="Paused", breakpoint_ids=[])
        session.editor.defer(lambda: session.announce_stop(process, again))
