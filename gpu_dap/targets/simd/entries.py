"""Halts the first wave of every launch at its kernel's entry, for `breakOnLaunch` and `@launch`.

Neither debugger tells of a launch. So hooks in the host's runtime learn each kernel's symbol before it first runs.
"""

from __future__ import annotations

from collections.abc import Sequence
from functools import partial
from typing import NamedTuple

from gpu_dap.control.debuggee import Debuggee
from gpu_dap.control.halts import Cause, Halt, Resume
from gpu_dap.control.sites import Owner, Site
from gpu_dap.control.snapshot import Snapshots
from gpu_dap.mi.commands import quote
from gpu_dap.mi.records import Fields
from gpu_dap.model.lanes import HostThread, Place, Thread
from gpu_dap.model.stops import StepKind
from gpu_dap.targets.host.hooks import Hooks
from gpu_dap.targets.simd.device import WaveReader
from gpu_dap.targets.simd.numbers import symbol_at
from gpu_dap.targets.simd.snapshot import SimdSnapshot
from gpu_dap.targets.simd.waves import on_device

# A SYCL kernel begins in the headers. One that is a library's own never leaves them.
_MAX_STEPS = 500


class Naming(NamedTuple):
    """A function of the host's runtime that is told of a kernel."""

    function: str
    # At its entry: the address of the kernel's symbol as text, or with `is_handle` one that has that symbol.
    argument: str
    is_handle: bool = False


class KernelEntries:
    def __init__(
        self, debuggee: Debuggee, snapshots: Snapshots[SimdSnapshot], reader: WaveReader, namings: Sequence[Naming]
    ) -> None:
        self._debuggee, self._snapshots, self._hooks = debuggee, snapshots, Hooks(debuggee, snapshots)
        self._numbers, self._first_wave_test, self._namings = reader.numbers, reader.first_wave_test, namings
        self._sees_the_start = debuggee.sees_the_start
        self._is_watching = False
        self._owner = Owner()
        self._kernels: set[str] = set()
        # The lane that is on its way to the user's first line, and the steps that it has left.
        self._arriving: Thread | None = None
        self._steps = 0

    def can_count(self, may_have_launched: bool) -> bool:
        return self._sees_the_start and (self._is_watching or not may_have_launched)

    async def watch(self) -> None:
        """From now to the program's end."""
        for naming in () if self._is_watching else self._namings:
            await self._hooks.on_function(naming.function, partial(self._learn, naming))
        self._is_watching = True

    async def _learn(self, naming: Naming, thread: HostThread) -> None:
        (address,) = await self._hooks.numbers(thread, naming.argument)
        if naming.is_handle:
            kernel = await symbol_at(self._debuggee.mi, thread.number, address)
        else:
            kernel = (await self._hooks.string(address)).decode(errors="replace")
        if kernel and kernel not in self._kernels:
            self._kernels.add(kernel)
            place = f"-f -c {quote(self._first_wave_test)} --qualified --function {quote(kernel)}"
            await self._debuggee.sites.insert(self._owner, [place])
            self._numbers.counted |= {kernel} if self._sees_the_start else set()

    def too_early(self) -> list[Site]:
        """Of the breakpoints for a launch that isn't yet any kernel's next."""
        counts = self._numbers.counts.values()
        wanted = ((binding, binding.condition.filter) for binding in self._debuggee.bindings if counts)
        return [site for binding, each in wanted if each and each.launch.start > max(counts) for site in binding.sites]

    def note(self, halt: Halt) -> None:
        """Before the wave's launch is looked into."""
        self._numbers.entering = halt.host.number if self._is_entry(halt) else None

    def _is_entry(self, halt: Halt) -> bool:
        return any(site.owner is self._owner for site in halt.sites)

    async def review(self, halt: Halt) -> Halt:
        """Makes a stop of the halt at which a launch's first lane has come to the user's code."""
        if self._debuggee.config.break_on_launch and self._is_entry(halt) and on_device(halt.thread):
            if self._arriving and await self._snapshots.now.device.slot(self._arriving):
                # All waves run during the other's steps, so this one would pass its first line unseen.
                return halt._replace(cause=Cause.LAUNCH)
            self._arriving, self._steps = halt.thread, _MAX_STEPS
        if not (lane := self._arriving):
            return halt
        now = self._snapshots.now
        slot = await now.device.slot(lane)
        if slot and slot.number != halt.host.number:
            return halt
        is_there = bool(slot) and now.stacks.is_users(halt.frame)
        self._steps -= 1
        if is_there or not (slot and self._steps and any(frame.line for frame in await now.stacks.stack(lane))):
            self._arriving = None
        if is_there and halt.cause in (Cause.STEP, Cause.BREAKPOINT):
            return halt._replace(cause=Cause.LAUNCH, thread=lane)
        return halt._replace(cause=Cause.INTERNAL) if halt.cause is Cause.STEP else halt

    async def missed_halt(self) -> Fields | None:
        """The lane may come to the user's code just as another wave halts, which is then all that is reported."""
        now = self._snapshots.now
        slot = await now.device.slot(self._arriving) if self._arriving else None
        if not slot or not now.stacks.is_users(slot.lanes.wave.frame):
            return None
        return {"reason": "end-stepping-range", "thread-id": str(slot.number), "frame": slot.lanes.wave.row["frame"]}

    async def in_place_of(self, order: Resume) -> Resume:
        """The way to the user's code leads through the kernel's own function and the headers' functors alone."""
        if not (lane := self._arriving):
            return order
        if not (stack := await self._snapshots.now.stacks.stack(lane)):
            return order
        innermost, *callers = stack
        is_aside = callers and callers[0].line and "operator()" not in innermost.function
        return Resume((StepKind.OUT if is_aside else StepKind.INTO).value, Place(lane))
