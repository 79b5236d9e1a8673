"""The interpreter's operations for maths functions. No I/O.

A *pair* is a double in `%x` and a far smaller one in `%z`, whose sum has twice the digits. So a function can follow its
plain definition, and is still right to the last digit of a double.
"""

from __future__ import annotations

REGISTERS = ".reg .b64 %z, %w; .reg .f64 %fz, %fw, %sum, %rest, %part, %other;"
_OPERANDS = "mov.b64 %fx, %x; mov.b64 %fz, %z; mov.b64 %fy, %y; mov.b64 %fw, %w;"
_SLOT = "cvt.u64.u32 %c, %n; mov.u64 %a, stack; add.u64 %a, %a, %c;"
_LOAD = "ld.local.u64 %x, [%a]; ld.local.u64 %z, [%a+8];"
_OF_FIRST_PART = {
    "sqrt": "sqrt.rn",
    "rint": "cvt.rni.f64",
    "floor": "cvt.rmi.f64",
    "ceil": "cvt.rpi.f64",
    "trunc": "cvt.rzi.f64",
}


def _added(first: str, second: str, total: str, lost: str) -> str:
    """`lost` gets what the rounding has left out."""
    return (
        f"add.rn.f64 {total}, {first}, {second}; sub.rn.f64 %part, {total}, {first}; sub.rn.f64 %other, {total}, %part;"
        f"sub.rn.f64 %other, {first}, %other; sub.rn.f64 %part, {second}, %part; add.rn.f64 {lost}, %other, %part;"
    )


OPERATIONS = {
    "low": "mov.u64 %z, %y;",
    # At %n bytes into the stack.
    "keep": f"{_SLOT} st.local.u64 [%a], %x; st.local.u64 [%a+8], %z;",
    "kept": f"{_SLOT} {_LOAD}",
    # Applies the operation %y to that pair and the result so far.
    "with": f"cvt.u32.u64 %op, %y; mov.u64 %y, %x; mov.u64 %w, %z; {_SLOT} {_LOAD} bra DISPATCH;",
    "negate": f"xor.b64 %x, %x, {1 << 63:#x}; xor.b64 %z, %z, {1 << 63:#x};",
    "pair +": f"{_OPERANDS} {_added('%fx', '%fy', '%sum', '%rest')} add.rn.f64 %fz, %fz, %fw;"
    "add.rn.f64 %rest, %rest, %fz; bra PAIR;",
    "pair *": f"{_OPERANDS} mul.rn.f64 %sum, %fx, %fy; neg.f64 %rest, %sum; fma.rn.f64 %rest, %fx, %fy, %rest;"
    "fma.rn.f64 %rest, %fx, %fw, %rest; fma.rn.f64 %rest, %fz, %fy, %rest; bra PAIR;",
    "pair /": f"{_OPERANDS} div.rn.f64 %sum, %fx, %fy; neg.f64 %part, %sum; fma.rn.f64 %rest, %part, %fy, %fx;"
    "add.rn.f64 %rest, %rest, %fz; fma.rn.f64 %rest, %part, %fw, %rest; div.rn.f64 %rest, %rest, %fy; bra PAIR;",
    **{
        name: f"mov.b64 %fx, %x; {code}.f64 %fx, %fx; mov.b64 %x, %fx; mov.u64 %z, 0;"
        for name, code in _OF_FIRST_PART.items()
    },
}

# A zero keeps its sign, and an infinity has no rest.
SHARED = f"""
PAIR:
    mov.b64 %x, %sum; mov.u64 %z, 0; testp.finite.f64 %p, %rest; setp.ne.and.f64 %p, %rest, 0.0, %p; @!%p bra NEXT;
    {_added("%sum", "%rest", "%fx", "%fz")} mov.b64 %x, %fx; mov.b64 %z, %fz; bra NEXT;"""
