"""Logarithms, exponentials and trigonometry for probes. No I/O.

The x87 unit has them, with more digits than a double, and kernels keep nothing in its registers.
"""

from __future__ import annotations

from gpu_dap.targets.host.assembler import Assembler, Memory

_Step = tuple[str, *tuple[str, ...]]
_UNDER = ("st1", "st0")
# Replaces the top with 2 to the power of it, as a whole power and a fraction.
_POWER: list[_Step] = [
    ("FLD_STI", "st0"),
    ("FRNDINT",),
    ("FXCH_ST0_STI", "st0", "st1"),
    ("FSUB_ST0_STI", "st0", "st1"),
    ("F2XM1",),
    ("FLD1",),
    ("FADDP_STI_ST0", *_UNDER),
    ("FSCALE",),
    ("FSTP_STI", "st1"),
]
# What comes before the operand is loaded, and after.
FUNCTIONS: dict[str, tuple[list[_Step], list[_Step]]] = {
    "log": ([("FLDLN2",)], [("FYL2X",)]),
    "log2": ([("FLD1",)], [("FYL2X",)]),
    "log10": ([("FLDLG2",)], [("FYL2X",)]),
    "exp": ([("FLDL2E",)], [("FMULP_STI_ST0", *_UNDER), *_POWER]),
    "exp2": ([], _POWER),
    "sin": ([], [("FSIN",)]),
    "cos": ([], [("FCOS",)]),
    "tan": ([], [("FPTAN",), ("FSTP_STI", "st0")]),
    "atan": ([], [("FLD1",), ("FPATAN",)]),
}
# For the debugger: empties the registers of a thread that is taken out of the midst of this code.
EMPTYING = "$ftag=0xffff"


def apply(asm: Assembler, name: str, bits: int, slot: Memory) -> None:
    """To the number in the slot, which the result replaces."""
    before, after = FUNCTIONS[name]
    for step in before:
        asm(*step)
    asm(f"FLD_M{bits}FP", slot)
    for step in after:
        asm(*step)
    asm(f"FSTP_M{bits}FP", slot)
