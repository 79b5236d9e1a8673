"""A step that needs nothing of the vendor's."""

from __future__ import annotations

from gpu_dap.control import stepping
from gpu_dap.control.halts import Go, Halt
from gpu_dap.control.snapshot import Snapshot, Snapshots
from gpu_dap.model.lanes import Thread
from gpu_dap.model.stops import StepKind


async def plain_step(snapshots: Snapshots[Snapshot], go: Go, thread: Thread, kind: StepKind) -> Halt | None:
    return await stepping.step(lambda: snapshots.now.stacks, go, thread, kind)
