"""The requests that describe a fault, or a check's finding."""

from __future__ import annotations

from gpu_dap.job.process import Process
from gpu_dap.model.errors import UserError
from gpu_dap.model.lanes import Lane
from gpu_dap.model.stops import Fault, Line
from gpu_dap.protocol import messages
from gpu_dap.protocol.connection import present
from gpu_dap.protocol.dispatch import Arguments
from gpu_dap.session.fault_report import fault_text
from gpu_dap.session.session import Session, router
from gpu_dap.session.view import coordinates


def _shown_fault(session: Session) -> tuple[Process, Fault]:
    process, stop = session.stopped()
    if not stop.fault:
        raise UserError("The program has not faulted.")
    return process, stop.fault


class ThreadArguments(Arguments):
    thread_id: int


def _fault_lane(session: Session, lane: Lane, line: Line | None) -> messages.FaultLane:
    file, number = (session.sources.local(line.file), session.sources.line_out(line.number)) if line else ("", 0)
    return {**coordinates(lane), "file": file, "line": number}


@router.request("exceptionInfo", supportsExceptionInfoRequest=True)
async def exception_info(session: Session, arguments: ThreadArguments) -> messages.ExceptionInfoBody:
    process, fault = _shown_fault(session)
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


@router.request("gpu/fault")
async def fault_sides(session: Session, arguments: Arguments) -> messages.FaultBody:
    """The line that faulted, and then those of the others that had a part, such as the other side of a race."""
    process, fault = _shown_fault(session)
    stacks = process.now.stacks
    frames = [frame for frame in await stacks.frames(fault.thread) if frame.file and frame.line]
    own = [*filter(stacks.is_users, frames), *frames][:1]
    sides = [*((fault.thread, Line(frame.file or "", frame.line)) for frame in own), *fault.others.items()]
    return {
        "name": fault.name,
        "description": fault.description,
        "sides": [
            {
                "name": thread.position if isinstance(thread, Lane) else thread.name,
                "source": session.sources.describe(line.file),
                "line": session.sources.line_out(line.number),
            }
            for thread, line in sides
        ],
    }


async def report(session: Session) -> str:
    """With whole paths, which a console makes links of."""
    lines = [await fault_text(*_shown_fault(session))]
    for side in (await fault_sides(session, Arguments()))["sides"]:
        file = side["source"].get("path") or side["source"]["name"]
        lines.append(f"{side['name']}: {file}:{session.sources.line_in(side['line'])}")
    return "\n".join(lines)
