"""What both debuggers say as a session begins."""

from __future__ import annotations

from gpu_dap.targets.host.lifecycle import HostLifecycle


class SimdLifecycle(HostLifecycle):
    debugger_name: str

    async def configure(self) -> None:
        await super().configure()
        if self._debuggee.config.break_on_launch:
            self._notices.say(
                f"{self.debugger_name} can't stop at every kernel launch, so `breakOnLaunch` does nothing. "
                "Set a function breakpoint on the kernel, or a breakpoint on its first line."
            )
