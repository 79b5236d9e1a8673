"""The PTX of the checking routines, which is added once to each module. No I/O.

A routine gives true if its lane is to trap, and is then called again until the adapter has folded the line.
"""

from __future__ import annotations

from collections.abc import Collection
from dataclasses import dataclass

from gpu_dap.targets.cuda.checking import layout as at
from gpu_dap.targets.cuda.checking.layout import CHECKS, FOLDED, Kind, Layout
from gpu_dap.targets.cuda.probes import interpreter
from gpu_dap.targets.cuda.probes.table import NUMBER_BITS, Table
from gpu_dap.targets.findings import UNWRITTEN

START, ACCESS, NAN, MEET, LEAVE, CALL, ORDER, WARP = (
    f"__gpu_dap_{name}" for name in ("start", "access", "nan", "meet", "leave", "call", "order", "warp")
)
# All are 64-bit words. A line of 0 stands for the caller's.
PARAMETERS = {
    START: ("line", "own"),
    ACCESS: ("line", "address", "size", "how", "base", "extent", "values"),
    NAN: ("line", "site", "first", "second", "third"),
    MEET: ("line", "code"),
    LEAVE: ("line",),
    CALL: ("line",),
    ORDER: ("line", "what"),
    WARP: ("line", "mask"),
}
# What ORDER is told of.
BARRIER, GLOBAL_FENCE, ANY_FENCE = range(3)
DYNAMIC = "__gpu_dap_dynamic"
WINDOW = 1 << 24
_REGISTERS = (
    ".reg .pred %p, %q, %known; .reg .b32 %i, %j, %k, %n, %at, %folded, %stamp, %block, %thread;"
    ".reg .b64 %a, %b, %c, %table, %slot, %row, %state;"
)


@dataclass(frozen=True)
class Context:
    """What a module's routines are written for."""

    table: Table
    layout: Layout
    checks: Collection[str]
    # The address of the program's list of allocations.
    ledger: int
    # Where a block's own shared memory begins, after what the system reserves; None if it has none.
    shared_start: int | None
    # Whether it keeps to that. Some of the toolkit's code uses the reserved part.
    is_shared_bounded: bool
    has_clusters: bool
    # How many bits it takes to tell its barriers apart.
    barrier_bits: int


def heading(name: str) -> str:
    return f".func (.param .b32 stops) {name}({', '.join(f'.param .b64 {each}' for each in PARAMETERS[name])})"


def routine(context: Context, name: str, body: str, registers: str = "") -> str:
    """It has its parameters in registers of their names, and its line in %at. It ends at PASS or at STOP."""
    loads = " ".join(f".reg .b64 %{each}; ld.param.u64 %{each}, [{each}];" for each in PARAMETERS[name])
    return f"""{heading(name)}
{{
    {_REGISTERS} {registers} {loads}
    mov.u64 %table, {context.table.name}; cvt.u32.u64 %at, %line;
    mov.u64 %b, %gridid; and.b64 %row, %b, {at.ROWS - 1}; mad.lo.u64 %row, %row, {at.ROW}, %table;
    add.u64 %row, %row, {context.layout.rows}; shl.b64 %b, %b, {at.ADDRESS_BITS};
    {_find_state(context) if name != START else ""}
    {body}
PASS:
    @%known st.local.u32 [%state+{at.KIND}], 0; st.param.b32 [stops], 0; ret;
STOP:
    st.local.u32 [%state+{at.LINE}], %at; st.param.b32 [stops], 1; ret;
}}"""


def _find_state(context: Context) -> str:
    """It isn't %known if a much later launch has taken the row."""
    return f"""
    ld.relaxed.cta.global.u64 %state, [%row]; xor.b64 %state, %state, %b;
    setp.lt.u64 %known, %state, {1 << at.ADDRESS_BITS};
    setp.eq.and.u32 %p, %at, 0, %known; @%p ld.local.u32 %at, [%state+{at.CALLER}];
    mad.wide.u32 %a, %at, 4, %table; ld.relaxed.cta.global.u32 %folded, [%a+{context.layout.folds}];"""


KNOWN = "@!%known bra PASS;"
IDENTITY = (
    f"ld.local.u32 %stamp, [%state+{at.STAMP}]; ld.local.u32 %block, [%state+{at.BLOCK}];"
    f"ld.local.u32 %thread, [%state+{at.THREAD}];"
)
# The end of the block's shared memory in %i, and in %j the bits that its addresses have beyond that.
SHARED_END = (
    f"mov.u32 %i, {DYNAMIC}; and.b32 %j, %i, {(1 << 32) - WINDOW}; and.b32 %i, %i, {WINDOW - 1};"
    "mov.u32 %k, %dynamic_smem_size; add.u32 %i, %i, %k;"
)


def if_folded(kind: Kind, label: str) -> str:
    return f"and.b32 %n, %folded, {FOLDED[CHECKS[kind]]}; setp.ne.u32 %p, %n, 0; @%p bra {label};"


def stop(kind: Kind, *words: str) -> str:
    stores = "".join(f"st.local.u64 [%state+{at.WORDS + 8 * index}], {word};" for index, word in enumerate(words))
    return f"{stores} st.local.u32 [%state+{at.KIND}], {kind.value}; bra STOP;"


def _rank(target: str, index: str, size: str) -> str:
    return (
        f"mov.u32 {target}, %{index}.z; mov.u32 %i, %{size}.y; mov.u32 %j, %{index}.y;"
        f"mad.lo.u32 {target}, {target}, %i, %j; mov.u32 %i, %{size}.x; mov.u32 %j, %{index}.x;"
        f"mad.lo.u32 {target}, {target}, %i, %j;"
    )


_THREADS = (
    "mov.u32 %n, %ntid.x; mov.u32 %k, %ntid.y; mul.lo.u32 %n, %n, %k; mov.u32 %k, %ntid.z; mul.lo.u32 %n, %n, %k;"
)


def _start(context: Context) -> str:
    """Every lane calls it first of all."""
    filling = f"""
    {SHARED_END} {_THREADS} mad.lo.u32 %k, %thread, 4, {context.shared_start + 4 if context.shared_start else 4};
FILL:
    setp.gt.u32 %p, %k, %i; @%p bra FILLED;
    or.b32 %folded, %k, %j; st.shared.u32 [%folded+-4], {UNWRITTEN}; mad.lo.u32 %k, %n, 4, %k; bra FILL;
FILLED:
    barrier.sync 0;"""
    return f"""
    mov.u64 %state, %own; setp.eq.u32 %known, 0, 0; or.b64 %b, %b, %state; st.volatile.global.u64 [%row], %b;
    {interpreter.launch_word(context.table)}
    cvt.u32.u64 %stamp, %a; shr.u64 %a, %a, {NUMBER_BITS}; cvt.u32.u64 %i, %a;
    mad.lo.u32 %stamp, %stamp, {context.table.kernels}, %i;
    {_rank("%block", "ctaid", "nctaid")} {_rank("%thread", "tid", "ntid")}
    st.local.u64 [%state+{at.EPOCH}], 0; st.local.v2.u32 [%state+{at.CALLER}], {{%at, %stamp}};
    st.local.v2.u32 [%state+{at.BLOCK}], {{%block, %thread}};
    {filling if "init" in context.checks and context.shared_start is not None else ""}"""


def _block_cell(context: Context) -> str:
    """Its address in %c."""
    return (
        f"mad.lo.u32 %i, %stamp, 4099, %block; and.b32 %i, %i, {at.BLOCKS - 1};"
        f"mad.wide.u32 %c, %i, {at.PAIR}, %table; add.u64 %c, %c, {context.layout.blocks};"
    )


_SAY_WHERE = "st.volatile.global.v4.u32 [%c], {%stamp, %block, %thread, %at};"


def _meet(context: Context) -> str:
    """The lanes count each other, and then vote on each bit of their barriers' codes. The fewer are guilty."""
    votes = "\n".join(
        f"""and.b32 %i, %number, {1 << bit}; setp.ne.u32 %p, %i, 0; barrier.red.popc.u32 %i, 0, %p;
        sub.u32 %j, %come, %i; min.u32 %k, %i, %j; setp.ne.and.u32 %q, %k, 0, !%split;
        @%q selp.u32 %others, %j, %i, %p; setp.le.u32 %fewer, %i, %j; xor.pred %fewer, %fewer, %p;
        @%q not.pred %guilty, %fewer; or.pred %split, %split, %q;"""
        for bit in range(context.barrier_bits)
    )
    return f"""
    @!%known bra VOTE;
    ld.local.u32 %i, [%state+{at.KIND}]; setp.eq.u32 %p, %i, 0; @%p bra VOTE;
    {if_folded(Kind.SPLIT, "PASS")} bra STOP;
VOTE:
    cvt.u32.u64 %number, %code; setp.ne.u32 %split, 0, 0; setp.ne.u32 %guilty, 0, 0; mov.u32 %others, 0;
    barrier.red.popc.u32 %come, 0, !%split;
    {votes}
    {_THREADS} setp.lt.u32 %fewer, %come, %n; or.pred %p, %fewer, %split; @!%p bra PASS;
    @%fewer sub.u32 %others, %n, %come; or.pred %guilty, %guilty, %fewer;
    @!%known bra TOLD;
    {IDENTITY} {_block_cell(context)} @!%guilty {_SAY_WHERE}
TOLD:
    barrier.sync 0;
    {KNOWN} @!%guilty bra PASS; {if_folded(Kind.SPLIT, "PASS")}
    ld.volatile.global.v4.u32 {{%i, %j, %k, %n}}, [%c]; mad.lo.u32 %k, %n, {1 << at.LINE_SHIFT}, %k;
    setp.eq.u32 %p, %i, %stamp; setp.eq.and.u32 %p, %j, %block, %p; @!%p mov.u32 %k, 0;
    cvt.u64.u32 %a, %others; mov.b64 %b, {{%k, %block}}; @!%fewer bra SPLIT;
    {stop(Kind.RETURNED, "%a", "%b")}
SPLIT:
    {stop(Kind.SPLIT, "%a", "%b")}"""


_ORDER = f"""{KNOWN} ld.local.u32 %stamp, [%state+{at.STAMP}]; setp.ne.u64 %p, %what, {BARRIER}; @%p bra FENCE;
    ld.local.u32 %i, [%state+{at.EPOCH}]; add.u32 %i, %i, 1; st.local.u32 [%state+{at.EPOCH}], %i; bra PASS;
FENCE:
    st.volatile.global.u32 [%row+{at.ORDERS_GLOBAL}], %stamp;
    setp.eq.u64 %p, %what, {ANY_FENCE}; @%p st.volatile.global.u32 [%row+{at.ORDERS_SHARED}], %stamp;"""


def _warp(context: Context) -> str:
    """The lanes that meet all go on from the latest of their clocks. A lane that has ended gives any value."""
    outside = f"{KNOWN} {if_folded(Kind.UNMASKED, 'PASS')} {stop(Kind.UNMASKED, '%mask')}"
    clocks = f"""
    mov.u32 %i, 0; @%known ld.local.u32 %i, [%state+{at.CLOCK}]; mov.u32 %stamp, %i;
    match.all.sync.b32 %j|%p, %i, %n; @%p bra AGREED;
    vote.sync.ballot.b32 %k, !%p, %n;
EACH:
    bfind.u32 %j, %k; shfl.sync.idx.b32 %block, %i, %j, 31, %n; max.u32 %stamp, %stamp, %block;
    bfi.b32 %k, 0, %k, %j, 1; setp.ne.u32 %p, %k, 0; @%p bra EACH;
AGREED:
    add.u32 %stamp, %stamp, 1; @%known st.local.u32 [%state+{at.CLOCK}], %stamp;"""
    return f"""
    cvt.u32.u64 %n, %mask; mov.u32 %i, %lanemask_eq; and.b32 %i, %i, %n; setp.ne.u32 %p, %i, 0; @%p bra INSIDE;
    {outside if "barrier" in context.checks else "bra PASS;"}
INSIDE:
    {clocks * ("race" in context.checks)}"""


def definitions(context: Context) -> dict[str, str]:
    """All but that of ACCESS."""
    bodies = {
        START: _start(context),
        NAN: f"{KNOWN} {if_folded(Kind.NAN, 'PASS')} {stop(Kind.NAN, '%site', '%first', '%second', '%third')}",
        MEET: _meet(context),
        LEAVE: f"{KNOWN} {IDENTITY} {_block_cell(context)} {_SAY_WHERE} membar.cta;",
        CALL: f"{KNOWN} st.local.u32 [%state+{at.CALLER}], %at;",
        ORDER: _ORDER,
        WARP: _warp(context),
    }
    voting = ".reg .pred %split, %guilty, %fewer; .reg .b32 %number, %come, %others;"
    return {name: routine(context, name, body, voting * (name == MEET)) for name, body in bodies.items()}
