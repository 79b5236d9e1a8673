"""Continuing, stepping and pausing."""

from __future__ import annotations

import contextlib
from dataclasses import replace

from gpu_dap.model.errors import UserError
from gpu_dap.model.lanes import Lane
from gpu_dap.model.stops import Line, StepKind
from gpu_dap.protocol import messages
from gpu_dap.protocol.connection import present
from gpu_dap.protocol.dispatch import Arguments
from gpu_dap.session.fault_report import fault_text
from gpu_dap.session.session import Session, router
from gpu_dap.session.view import coordinates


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


class ThreadArguments(Arguments):
    thread_id: int


def _fault_lane(session: Session, lane: Lane, line: Line | None) -> messages.FaultLane:
    file, number = (session.sources.local(line.file), session.sources.line_out(line.number)) if line else ("", 0)
    return {**coordinates(lane), "file": file, "line": number}


@router.request("exceptionInfo", supportsExceptionInfoRequest=True)
async def exception_info(session: Session, arguments: ThreadArguments) -> messages.ExceptionInfoBody:
    process, stop = session.stopped()
    if not (fault := stop.fault):
        raise UserError("The program has not faulted.")
    frames = await process.now.stacks.frames(fault.thread) if fault.suspects else []
    here = next((Line(frame.file, frame.line) for frame in frames if frame.file), None)
    lanes = [*((lane, here) for lane in fault.suspects), *fault.others.items()]
    address = None if fault.address is None else hex(fault.address)
    text = await fault_text(process, fault)
    details = messages.ExceptionDetails(
        message=text,
        typeName=fault.name,
        instruction=fault.instruction,
        address=address,
        lanes=[_fault_lane(session, lane, line) for lane, line in lanes],
        allocation={"size": fault.allocation.size, "offset": fault.allocation.offset} if fault.allocation else None,
    )
    return {"exceptionId": fault.name, "description": text, "breakMode": "always", "details": present(details)}
