"""A jump at the start of one of the program's functions, to a routine of ours. No I/O."""

from __future__ import annotations

import re

from gpu_dap.targets.host.assembler import far_jump, moved_away
from gpu_dap.targets.host.symbols import Function

# It sets up a frame, saves registers and takes room on the stack, all of which `leave` undoes.
_PROLOGUE = re.compile(
    rb"(?:\xf3\x0f\x1e\xfa)?\x55\x48\x89\xe5(?:\x41?[\x50-\x57]|\x48\x83\xec.|\x48\x81\xec.{4})*", re.DOTALL
)
_LEAVE = b"\xc9"
CODE_SIZE = 64


class Detour:
    def __init__(self, function: Function, code: bytes) -> None:
        """`code` is its first `CODE_SIZE` bytes. A breakpoint on it must not land inside the jump."""
        start, offset = function.start, function.breakpoint - function.start
        kept = offset if _PROLOGUE.fullmatch(code[:offset]) else 0
        self.overwritten = range(start + kept, start + kept + len(far_jump(0)))
        # It stands just before the routine, which then finds the stack as the function's caller left it.
        self.lead_in = _LEAVE * bool(kept)
        has_room = function.breakpoint not in self.overwritten[1:]
        # Code that does what the whole function did. None if it can't have a detour.
        self.original = moved_away(code, start, self.overwritten.stop - start) if has_room else None

    def jump_to(self, routine: int) -> bytes:
        return far_jump(routine - len(self.lead_in))
