"""A lane's step by lines. To get over a barrier, cuda-gdb moves the other warps of the block too."""

from __future__ import annotations

from typing import TYPE_CHECKING

from gpu_dap.model import names
from gpu_dap.model.breakpoints import Breakpoint, SourceLine
from gpu_dap.model.lanes import Lane, Place
from gpu_dap.model.stops import Halt, StepKind
from gpu_dap.targets import stepping
from gpu_dap.targets.cuda import sass
from gpu_dap.targets.cuda.tables import Warp

if TYPE_CHECKING:
    from gpu_dap.targets.cuda.target import CudaTarget


async def step_by_line(target: CudaTarget, go: stepping.Go, lane: Lane, kind: StepKind) -> Halt | None:
    """A breakpoint near a barrier makes cuda-gdb skip a line, or end the step with the barrier still shut.

    So those in the lane's function are off meanwhile. The step halts on each of its own lines anyway.
    """
    points = await _lines_in_function(target, lane)
    numbers = [number for point in points for number in (*point.sites, *target.conditions.twins(point))]
    counting = [point for point in points if point.needs_every_lane]
    own = await target.device.warp_of(lane) if counting else None
    others = [warp for warp in await target.device.warps_of([(lane.launch, lane.group)]) if warp != own] if own else []
    await target.mi.pipeline([f"-break-disable {number}" for number in numbers])
    try:
        return await stepping.step(target, go, lane, kind)
    finally:
        if not target.mi.gone and not target.inferior.executing:
            await target.mi.pipeline([f"-break-enable {number}" for number in numbers])
            if target.inferior.exit_code is None:
                await _say_what_was_missed(target, others, counting)


async def _lines_in_function(target: CudaTarget, lane: Lane) -> list[Breakpoint]:
    function = names.without_parameters((await target.stack(lane))[0].function)
    return [
        point
        for point in target.breakpoints
        if isinstance(point.location, SourceLine)
        and not point.foreign
        and {names.without_parameters(site.function) for site in point.all_sites} == {function}
    ]


async def _say_what_was_missed(target: CudaTarget, before: list[Warp], points: list[Breakpoint]) -> None:
    passed: set[int] = set()
    for old in before:
        new = await target.device.warp_of(old.first_active)
        if new and new.address != old.address:
            listing = await target.listing(Place(new.first_active), new.address)
            way = sass.between(listing, old.address, new.address) if old.address in listing else listing
            passed |= set(way) - {old.address}
    for point in points:
        if any(site.address in passed for site in point.all_sites):
            target.observer.say(
                f"The step took other warps to the barrier, and their passes of {point.location} were not logged "
                "or counted. To keep every pass, continue to a breakpoint beyond the barrier instead."
            )
