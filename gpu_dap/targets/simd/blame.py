"""Faults and stores, which the debugger reports for a wave. A lane is named only where no other can be meant."""

from __future__ import annotations

from gpu_dap.control.halts import Halt
from gpu_dap.control.snapshot import Snapshots
from gpu_dap.model.breakpoints import ExceptionFilters
from gpu_dap.model.lanes import Lane
from gpu_dap.model.stops import Fault
from gpu_dap.targets.simd.device import WaveReader
from gpu_dap.targets.simd.snapshot import SimdSnapshot
from gpu_dap.targets.simd.waves import WaveLanes, on_device

_MEMORY_SIGNALS = ("SIGSEGV", "SIGBUS")


def only_candidate(lanes: WaveLanes, mask_is_of_the_event: bool) -> Lane | None:
    candidates = lanes.placed(lanes.active if mask_is_of_the_event else -1)
    return candidates[0] if len(candidates) == 1 else None


def some_lane(lanes: WaveLanes) -> str:
    placed = lanes.placed()
    span = f" ({placed[0].position} to {placed[-1].position})" if placed else ""
    return f"an unknown lane of {lanes.wave.label}{span}"


class WaveMonitor:
    def __init__(self, snapshots: Snapshots[SimdSnapshot], reader: WaveReader, exactness_hint: str = "") -> None:
        self._snapshots, self._reader, self._exactness_hint = snapshots, reader, exactness_hint

    async def configure(self, filters: ExceptionFilters) -> None:
        pass

    async def finding(self, halt: Halt) -> Fault | None:
        if not (name := halt.signal) or not on_device(halt.thread):
            return None
        meaning = halt.record.get("signal-meaning", name)
        lanes = (await self._snapshots.now.device.running_slot(halt.thread)).lanes
        is_exact = name not in _MEMORY_SIGNALS or await self._reader.reports_memory_exactly()
        if culprit := only_candidate(lanes, is_exact):
            return Fault(name, f"{meaning} on the GPU", culprit, suspects=(culprit,), on_device=True)
        details = f"The debugger names the {self._reader.noun}, not the lane."
        details += (
            "" if is_exact else f" It may have run on past the line that faulted. {self._exactness_hint}".rstrip()
        )
        return Fault(name, f"{meaning} on the GPU, by {some_lane(lanes)}", halt.thread, details=details, on_device=True)
