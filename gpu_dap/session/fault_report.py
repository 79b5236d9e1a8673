"""A fault in one screen: what happened, in which kernel, from which of the user's lines, and what to try next."""

from __future__ import annotations

from gpu_dap.job.process import Process
from gpu_dap.model.grid import show
from gpu_dap.model.lanes import Frame, Lane
from gpu_dap.model.stops import Fault

# These checks stop before the harm is done.
_AHEAD = ("memory", "race", "init", "barrier")


async def fault_text(process: Process, fault: Fault) -> str:
    lane = fault.thread if isinstance(fault.thread, Lane) else None
    launch = next(iter((await process.stacks.launched_from(lane.launch)).frames), None) if lane else None
    source = f", launched from {launch.place}" if launch else ""
    lines = [
        fault.description,
        f"Kernel: {lane.launch.kernel}{source}" if lane else "",
        fault.instruction and f"Instruction: {fault.instruction}",
        "" if fault.address is None else f"Address: {fault.address:#x}",
        fault.details,
        await _advice(process, lane, launch) if lane and fault.name not in _AHEAD else "",
    ]
    return "\n".join(filter(None, lines))


async def _advice(process: Process, lane: Lane, launch: Frame | None) -> str:
    stacks = process.now.stacks
    if own := next((each for each in await stacks.frames(lane) if stacks.is_users(each)), None):
        number = "" if lane.launch.number is None else f"@launch({lane.launch.number}) "
        return f"To stop before it, run again with a breakpoint at {own.place} for `{number}@global{show(lane.item)}`."
    if launch and (launch.file or "").endswith(".py"):
        return f"The kernel is a library's, so check the indices, sizes and shapes that {launch.place} gives it."
    return "The kernel has no lines. If it is yours, build it with debug information; if not, check its arguments."
