"""What a target's binder and its execution share."""

from __future__ import annotations

from collections.abc import Sequence

from gpu_dap.control.debuggee import Debuggee
from gpu_dap.control.snapshot import Snapshots
from gpu_dap.targets.simd.conditions import Conditions
from gpu_dap.targets.simd.device import WaveReader
from gpu_dap.targets.simd.entries import KernelEntries, Naming
from gpu_dap.targets.simd.launchers import Runtime
from gpu_dap.targets.simd.origins import SimdOrigins
from gpu_dap.targets.simd.snapshot import SimdSnapshot


class SimdParts:
    def __init__(
        self,
        debuggee: Debuggee,
        snapshots: Snapshots[SimdSnapshot],
        reader: WaveReader,
        namings: Sequence[Naming],
        runtimes: Sequence[Runtime],
    ) -> None:
        self.snapshots, self.reader = snapshots, reader
        self.conditions = Conditions(debuggee.sites, reader)
        self.entries = KernelEntries(debuggee, snapshots, reader, namings)
        self.origins = SimdOrigins(debuggee, snapshots, runtimes)
