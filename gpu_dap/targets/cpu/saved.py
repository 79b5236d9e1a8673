"""The registers that a probe saves in its frame, and the two ways of giving them back. No I/O."""

from __future__ import annotations

import functools
import re
from typing import NamedTuple

from gpu_dap.targets.cpu.machine_code import CompiledFunction
from gpu_dap.targets.cpu.x86 import SCRATCH
from gpu_dap.targets.host.assembler import Assembler, Memory

# A call may be cut short, so those that a function restores are among them.
_OF_CALLS = ("rbx", "rbp", "rsi", "rdi", *(f"r{number}" for number in range(8, 16)), "mxcsr", "fctrl")
_VECTOR = re.compile(r"%([xyz])mm(\d+)")


class _Kind(NamedTuple):
    size: int
    store: str
    load: str
    # The debugger's, for one without a part for each word.
    type: str = ""


_WORD = _Kind(8, "MOV_RM64_R64", "MOV_R64_RM64", "long")
# By the name without its number.
_KINDS = {
    "xmm": _Kind(16, "MOVUPS_XMMM128_XMM", "MOVUPS_XMM_XMMM128"),
    "ymm": _Kind(32, "VEX_VMOVUPS_YMMM256_YMM", "VEX_VMOVUPS_YMM_YMMM256"),
    "zmm": _Kind(64, "EVEX_VMOVUPS_ZMMM512_K1Z_ZMM", "EVEX_VMOVUPS_ZMM_K1Z_ZMMM512"),
    "k": _Kind(8, "VEX_KMOVQ_M64_KR", "VEX_KMOVQ_KR_KM64", "long"),
}
# Their instructions name no register.
_CONTROLS = {
    "mxcsr": _Kind(8, "STMXCSR_M32", "LDMXCSR_M32", "int"),
    "fctrl": _Kind(8, "FNSTCW_M2BYTE", "FLDCW_M2BYTE", "unsigned short"),
}


def _kind(register: str) -> _Kind:
    return _CONTROLS.get(register) or _KINDS.get(register.rstrip("0123456789"), _WORD)


@functools.lru_cache(maxsize=64)
def around_calls(function: CompiledFunction) -> tuple[str, ...]:
    """A function keeps nothing in a vector register or a mask that it never names, but for a call's result."""
    text = " ".join(operand for each in function.instructions for operand in each.operands)
    named = _VECTOR.findall(text)
    numbers = sorted({0, 1, *(int(number) for _, number in named)})
    width = "z" if numbers[-1] >= 16 else max((letter for letter, _ in named), default="x")
    vectors = (f"{width}mm{number}" for number in numbers)
    return tuple(dict.fromkeys([*SCRATCH, *_OF_CALLS, *vectors, *sorted(re.findall(r"%(k\d)", text))]))


class Saved:
    def __init__(self, registers: tuple[str, ...], start: int) -> None:
        """They lie from `start` above the stack pointer on."""
        self._offsets: dict[str, int] = {}
        self.end = start
        for register in registers:
            self._offsets[register] = self.end
            self.end += _kind(register).size

    def store(self, asm: Assembler) -> None:
        for register, offset in self._offsets.items():
            asm(_kind(register).store, Memory("rsp", offset), *[register] * (register not in _CONTROLS))

    def load(self, asm: Assembler) -> None:
        for register, offset in self._offsets.items():
            asm(_kind(register).load, *[register] * (register not in _CONTROLS), Memory("rsp", offset))

    @property
    def assignments(self) -> list[str]:
        """For the debugger. Kernels keep nothing in the x87 unit, whose registers a maths function may have filled."""
        found = ["$ftag=0xffff"] * ("fctrl" in self._offsets)
        for register, offset in self._offsets.items():
            kind = _kind(register)
            for word in range(words := kind.size // 8):
                name = register if kind.type else f"{register}.v{words}_int64[{word}]"
                found.append(f"${name}=*({kind.type or 'long'}*)((long)$rsp+{offset + 8 * word})")
        return found
