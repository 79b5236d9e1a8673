"""A lane's step by lines. To get over a barrier, cuda-gdb moves the other warps of the block too."""

from __future__ import annotations

import contextlib
from collections.abc import AsyncIterator

from gpu_dap.control.breakpoints import Binding
from gpu_dap.control.debuggee import Debuggee
from gpu_dap.control.snapshot import Snapshots
from gpu_dap.model import names
from gpu_dap.model.breakpoints import SourceLine
from gpu_dap.model.lanes import Lane, Place
from gpu_dap.model.run_state import State
from gpu_dap.targets.cuda import sass
from gpu_dap.targets.cuda.snapshot import CudaSnapshot
from gpu_dap.targets.cuda.tables import Warp


@contextlib.asynccontextmanager
async def clear_way(debuggee: Debuggee, snapshots: Snapshots[CudaSnapshot], lane: Lane) -> AsyncIterator[None]:
    """A breakpoint near a barrier makes cuda-gdb skip a line, or end the step with the barrier still shut.

    So those in the lane's function are off meanwhile. The step halts on each of its own lines anyway.
    """
    now = snapshots.now
    function = names.without_parameters((await now.stacks.stack(lane))[0].function)
    near = [
        binding
        for binding in debuggee.bindings
        if isinstance(binding.location, SourceLine)
        and any(each.enabled for each in binding.locations)
        and {names.without_parameters(each.function) for each in binding.locations} == {function}
    ]
    counting = [binding for binding in near if binding.breakpoint.needs_every_lane]
    own = await now.device.warp_of(lane) if counting else None
    others = [warp for warp in await now.device.warps_of([(lane.launch, lane.group)]) if warp != own] if own else []
    try:
        async with debuggee.sites.suspended(site for binding in near for site in binding.sites):
            yield
    finally:
        if debuggee.inferior.state is State.HALTED:
            for binding in await _missed(snapshots.now, others, counting):
                debuggee.notices.say(
                    f"The step took other warps to the barrier, and their passes of {binding.location} were not "
                    "logged or counted. To keep every pass, continue to a breakpoint beyond the barrier instead."
                )


async def _missed(now: CudaSnapshot, before: list[Warp], bindings: list[Binding]) -> list[Binding]:
    passed: set[int] = set()
    for old in before:
        new = await now.device.warp_of(old.first_active)
        if new and new.address != old.address:
            listing = await now.places.listing(Place(new.first_active), new.address)
            way = sass.between(listing, old.address, new.address) if old.address in listing else listing
            passed |= set(way) - {old.address}
    return [binding for binding in bindings if any(each.address in passed for each in binding.locations)]
