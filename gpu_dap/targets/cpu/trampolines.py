"""x86 code that tests a work-item's ids in the program, so that only a match traps. No I/O."""

from __future__ import annotations

import functools
import struct
from collections.abc import Sequence
from dataclasses import dataclass

from gpu_dap.model.filters import Box
from gpu_dap.targets.cpu.machine_code import CompiledFunction, Instruction, Slot

JUMP_SIZE = 5
REACH = 1 << 30
_COMPARE = {"rsp": b"\x48\x81\xbc\x24", "rbx": b"\x48\x81\xbb", "rbp": b"\x48\x81\xbd"}
_JUMP_IF_BELOW, _JUMP_UNLESS_BELOW = b"\x0f\x82", b"\x0f\x83"
_READS_FLAGS = ("j", "set", "cmov", "adc", "sbb")
_ENDS_FLAGS = ("cmp", "test", "add", "sub", "xor", "and", "ucomi", "vucomi", "call", "jmp", "ret")


def _jump(start: int, to: int) -> bytes:
    return b"\xe9" + struct.pack("<i", to - start - JUMP_SIZE)


@functools.lru_cache(maxsize=1024)
def movable(function: CompiledFunction, site: int) -> list[Instruction] | None:
    """The instructions that a jump at `site` would cover, if they can run elsewhere after a comparison."""
    code = function.following(site)
    covered = [instruction for instruction in code[:JUMP_SIZE] if instruction.address < site + JUMP_SIZE]
    targets = function.jump_targets
    if not covered or covered[-1].end < site + JUMP_SIZE or targets is None or not function.knows_item(site):
        return None
    if any(i.is_jump or i.mnemonic == "call" or "%rip" in "".join(i.operands) for i in covered):
        return None
    if any(instruction.address in targets for instruction in covered[1:]):
        return None
    for instruction in code:
        if instruction.mnemonic.startswith(_ENDS_FLAGS):
            break
        if instruction.mnemonic.startswith(_READS_FLAGS):
            return None
    return covered


def can_test(boxes: Sequence[Box], ids: Sequence[Slot]) -> bool:
    return all(span.stop < 1 << 31 for box in boxes for span in box) and all(slot[0] in _COMPARE for slot in ids)


@dataclass(frozen=True)
class Trampoline:
    """The tests, a `nop` that only a match reaches, the moved instructions, and a jump back."""

    site: int
    original: bytes
    start: int
    code: bytes

    @classmethod
    def build(cls, start: int, covered: list[Instruction], ids: Sequence[Slot], boxes: Sequence[Box]) -> Trampoline:
        """`boxes` are in the hardware's order."""
        tests = [_test(box, ids) for box in boxes]
        trap = start + sum(len(test) + JUMP_SIZE for test in tests) + JUMP_SIZE
        code = b""
        for test in tests:
            code += test + _jump(start + len(code) + len(test), trap)
        original = b"".join(instruction.code for instruction in covered)
        code += _jump(start + len(code), trap + 1) + b"\x90" + original
        return cls(covered[0].address, original, start, code + _jump(start + len(code), covered[-1].end))

    @property
    def moved(self) -> int:
        return self.start + len(self.code) - JUMP_SIZE - len(self.original)

    @property
    def trap(self) -> int:
        return self.moved - 1

    @property
    def patch(self) -> bytes:
        return _jump(self.site, self.start)

    def home(self, address: int) -> int | None:
        """The address in the kernel at which a thread that is in this code can carry on."""
        if not self.start <= address < self.start + len(self.code):
            return None
        return self.site + max(0, address - self.moved)

    def away(self, address: int) -> int | None:
        """The reverse, for a thread that is among the covered instructions."""
        return self.moved + address - self.site if self.site <= address < self.site + len(self.original) else None


def _test(box: Box, ids: Sequence[Slot]) -> bytes:
    """Falls through for ids inside the box; otherwise skips the jump that follows."""
    code = b""
    for span, (register, offset) in zip(box, ids, strict=True):
        for bound, leave in ((span.start, _JUMP_IF_BELOW), (span.stop, _JUMP_UNLESS_BELOW)):
            compare = _COMPARE[register] + struct.pack("<ii", offset, bound)
            code = compare + leave + struct.pack("<i", len(code) + JUMP_SIZE) + code
    return code
