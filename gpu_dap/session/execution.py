"""Continuing, stepping and pausing."""

from __future__ import annotations

from gpu_dap.model.errors import UserError
from gpu_dap.model.lanes import Lane
from gpu_dap.model.stops import StepKind
from gpu_dap.protocol.connection import present
from gpu_dap.protocol.dispatch import Arguments
from gpu_dap.protocol.framing import Json
from gpu_dap.session.session import Session, router
from gpu_dap.session.threads import coordinates


class StepArguments(Arguments):
    thread_id: int
    granularity: str = "line"


@router.request("continue")
async def resume(session: Session, arguments: Arguments) -> Json:
    session.changeable_target()
    session.runner.run()
    return {"allThreadsContinued": True}


async def _step(session: Session, arguments: StepArguments, by_line: StepKind, by_instruction: StepKind) -> None:
    target, thread = session.changeable_target(), session.threads[arguments.thread_id]
    if not await target.stack(thread):
        raise UserError(f"{thread.name} is not running now, so it can't be stepped.")
    session.runner.step(thread, by_instruction if arguments.granularity == "instruction" else by_line)


@router.request("next", supportsSteppingGranularity=True)
async def step_over(session: Session, arguments: StepArguments) -> None:
    await _step(session, arguments, StepKind.OVER, StepKind.OVER_INSTRUCTION)


@router.request("stepIn")
async def step_in(session: Session, arguments: StepArguments) -> None:
    await _step(session, arguments, StepKind.INTO, StepKind.INTO_INSTRUCTION)


@router.request("stepOut")
async def step_out(session: Session, arguments: StepArguments) -> None:
    await _step(session, arguments, StepKind.OUT, StepKind.OUT)


@router.request("pause", urgent=True)
async def pause(session: Session, arguments: Arguments) -> None:
    if session.lock.locked() and not session.runner.active and not (session.target and session.target.is_calling):
        # A `continue` or a launch may be just ahead of this request.
        async with session.lock:
            pass
    target = session.live_target()
    if target.is_calling:
        await target.inferior.interrupt()
    if session.runner.active:
        await session.runner.pause(target)


class ThreadArguments(Arguments):
    thread_id: int


@router.request("exceptionInfo", supportsExceptionInfoRequest=True)
async def exception_info(session: Session, arguments: ThreadArguments) -> Json:
    session.halted_target()
    fault = session.stop and session.stop.fault
    if not fault:
        raise UserError("The program has not faulted.")
    address = None if fault.address is None else hex(fault.address)
    lines = [
        fault.description,
        fault.instruction and f"Instruction: {fault.instruction}",
        address and f"Address: {address}",
        fault.details,
    ]
    text = "\n".join(filter(None, lines))
    suspects = [coordinates(lane) for lane in fault.suspects if isinstance(lane, Lane)]
    details = present(message=text, typeName=fault.name, instruction=fault.instruction, address=address, lanes=suspects)
    return {"exceptionId": fault.name, "description": text, "breakMode": "always", "details": details}
