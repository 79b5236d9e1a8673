"""What is known of a device fault, and how it changes the frames that are shown. No I/O."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, replace

from gpu_dap.model.lanes import Frame, Lane
from gpu_dap.model.names import without_parameters
from gpu_dap.model.stops import Fault


@dataclass(frozen=True)
class Diagnosis:
    fault: Fault
    # The lanes that executed the faulting instruction, and the frames in which they did, innermost first.
    lanes: frozenset[Lane] = frozenset()
    frames: tuple[Frame, ...] = ()

    def as_at_fault(self, shown: list[Frame], stack: list[Frame], is_users: Callable[[Frame], bool]) -> list[Frame]:
        """The warp has run on past the fault. Put the line that made it on top of a lane's frames."""
        if not (culprit := next(filter(is_users, self.frames), None)):
            return shown
        if len(self.frames) > 1 and culprit is self.frames[0] and stack[0].function == self.frames[-1].function:
            # In a function of the user's that is inlined where the warp still is.
            top = replace(stack[0], file=culprit.file, line=culprit.line, address=culprit.address, hides_inlining=True)
            return [top, *(frame for frame in shown if frame.level)]
        name = without_parameters(culprit.function)
        still_there = next((frame for frame in stack if without_parameters(frame.function) == name), None)
        if not still_there:
            return [replace(culprit, has_variables=False), *shown]
        top = replace(still_there, file=culprit.file, line=culprit.line, address=culprit.address, hides_inlining=False)
        return [top, *(frame for frame in shown if frame.level > top.level)]
