"""Keeps an optimised kernel's last stores from faulting unseen.

A warp doesn't wait for its stores. If it has exited when one turns out bad, the program fails when run
alone, but under cuda-gdb it goes on as if nothing had happened. A breakpoint at each `EXIT` holds the
warp until the GPU has noticed. That costs a halt for each launch and each wave of warps, so unless the
user asks for it, it is done only in a run without breakpoints, and for a limited number of halts.

It has a price: if a warp traps while another's bad access is still pending, the driver may end the whole
context, and only the host's next call tells of the fault. A fault with no lane is better than none.
"""

from __future__ import annotations

from gpu_dap.control.debuggee import Debuggee
from gpu_dap.model.lanes import Lane, Place
from gpu_dap.targets.cuda.instrumentation import Instrumentation
from gpu_dap.targets.cuda.snapshot import CudaSnapshot

FREE_HALTS = 50


class LateFaults:
    def __init__(self, debuggee: Debuggee) -> None:
        self._bindings, self._inferior, self._notices = debuggee.bindings, debuggee.inferior, debuggee.notices
        # The exception filter `precise`.
        self.always = False
        self._exits = Instrumentation(debuggee.sites, lambda instruction: instruction.opcode == "EXIT", 0)
        # A framework launches thousands of kernels that aren't the user's.
        is_plain_run = not debuggee.program.is_python and not debuggee.config.process_id
        self._halts_left = FREE_HALTS if is_plain_run and debuggee.config.catch_late_faults else 0

    @property
    def cure(self) -> str:
        """For a fault that came without a lane."""
        if self._exits.code:
            return (
                "The driver lost its warp while others were held at their exits, as it may on a busy GPU. Build with "
                "`nvcc -G`, or run again with `catchLateFaults` false and the exception filter `precise` off "
                "(`gpu-dap inspect --no-late-faults`)."
            )
        return (
            "Its warp was gone when the GPU noticed. Build with `nvcc -G`, or run again with no breakpoints and the "
            "exception filter `precise` (`gpu-dap inspect --precise-faults`)."
        )

    @property
    def wanted(self) -> bool:
        return self.always or (self._halts_left > 0 and not any(each.sites for each in self._bindings.all.values()))

    async def update(self, now: CudaSnapshot) -> None:
        if self._exits.code and not self.wanted:
            await self._exits.clear()
        elif self.always and not self._exits.code and self._inferior.pid:
            await self._exits.cover_running(now)

    async def on_halt(self, now: CudaSnapshot, lane: Lane, is_launch: bool) -> None:
        if not self.wanted:
            return
        if is_launch:
            variables = await now.places.at(Place(lane), ["-stack-list-variables --no-values"])
            if variables[0]["variables"]:
                # Built with -G, which makes every kernel wait for its stores.
                self._halts_left = 0
                return
            await self._exits.cover(now, lane)
        self._halts_left -= 1
        if not self._halts_left and not self.always:
            self._notices.say(
                "Optimised kernels run at full speed from here on, and a bad store near a kernel's end can go "
                "unnoticed. To catch it, turn on the exception filter `precise` (`inspect --precise-faults`)."
            )
