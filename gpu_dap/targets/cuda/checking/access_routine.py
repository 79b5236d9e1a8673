"""The PTX of the routine that checks an access: for `memory`, `init` and `race`, in that order. No I/O."""

from __future__ import annotations

from gpu_dap.targets.cuda.checking import layout as at
from gpu_dap.targets.cuda.checking import ledger
from gpu_dap.targets.cuda.checking.layout import Kind
from gpu_dap.targets.cuda.checking.routines import (
    ACCESS,
    IDENTITY,
    KNOWN,
    SHARED_END,
    WINDOW,
    Context,
    if_folded,
    routine,
    stop,
)
from gpu_dap.targets.findings import UNWRITTEN

# The bits of `how`. Above them is one for each word that must have been written, and then the site's number.
WRITES, ATOMIC, VOLATILE, LOCKS, WIDE, UNORDERED = (1 << bit for bit in range(6))
NEEDED_SHIFT, SITE_SHIFT = 8, 16
_READ = "ld.relaxed.cta.global"
_LOCK = 1 << 63
# A lock's holder may be halted while another warp is stepped.
_PATIENCE = 1000
_ODD = 0x9E3779B1
_REGISTERS = (
    ".reg .pred %shared, %writes, %atomic, %locked, %fresh, %with0, %with1, %with2;"
    ".reg .b32 %bits, %low, %high, %me, %epoch, %time, %value, %written, %tries;"
    ".reg .b32 %block<3>, %who<3>, %epoch<3>, %time<3>; .reg .b64 %end, %place, %cell, %key, %held;"
)


def _has(bits: int, predicate: str = "%p") -> str:
    return f"and.b32 %n, %bits, {bits}; setp.ne.u32 {predicate}, %n, 0;"


def _fits(start: str, size: str) -> str:
    """In %p."""
    return f"setp.ge.u64 %p, %address, {start}; add.u64 %c, {start}, {size}; setp.le.and.u64 %p, %end, %c, %p;"


def _bounds(context: Context) -> str:
    """Of the variable that the address comes from, or else of the block's shared memory or of an allocation."""
    start, layout = context.shared_start, context.layout
    whole_block = f"""
    @!%shared bra ALLOCATED;
    {SHARED_END} sub.u32 %i, %i, {start}; cvt.u64.u32 %extent, %i;
    and.b64 %base, %address, {-WINDOW}; add.u64 %base, %base, {start}; bra BOUNDED;"""
    return f"""
    setp.ne.u64 %p, %base, 0; @%p bra BOUNDED;
    {whole_block if start is not None and context.is_shared_bounded else "@%shared bra SOUND;"}
ALLOCATED:
    shr.u64 %a, %address, 21; cvt.u32.u64 %i, %a; shr.u32 %j, %bits, {SITE_SHIFT}; mad.lo.u32 %i, %i, 61, %j;
    mad.lo.u32 %i, %at, 509, %i; and.b32 %i, %i, {at.RECENT - 1}; mad.wide.u32 %slot, %i, {at.PAIR}, %table;
    cvt.u64.u32 %key, %stamp; shl.b64 %key, %key, {ledger.SIZE_BITS};
    {_READ}.v2.u64 {{%a, %b}}, [%slot+{layout.recent}]; xor.b64 %b, %b, %key;
    {_fits("%a", "%b")} setp.lt.and.u64 %p, %b, {ledger.RELEASED}, %p; @%p bra SOUND;
    mov.u64 %cell, {context.ledger}; {_READ}.u32 %high, [%cell+{ledger.COUNT}]; mov.u32 %low, 0;
SEARCH:
    setp.ge.u32 %p, %low, %high; @%p bra UNLISTED;
    add.u32 %i, %low, %high; shr.u32 %i, %i, 1; mad.wide.u32 %place, %i, {ledger.ENTRY}, %cell;
    {_READ}.v2.u64 {{%a, %held}}, [%place+{ledger.ENTRIES}]; and.b64 %b, %held, {ledger.RELEASED - 1};
    setp.lt.u64 %q, %address, %a; @%q mov.u32 %high, %i; @!%q add.u32 %low, %i, 1;
    {_fits("%a", "%b")} @!%p bra SEARCH;
    and.b64 %held, %held, {ledger.RELEASED}; setp.ne.u64 %p, %held, 0; @%p bra UNLISTED;
    or.b64 %b, %b, %key; st.relaxed.cta.global.v2.u64 [%slot+{layout.recent}], {{%a, %b}}; bra SOUND;
UNLISTED:
    add.u64 %place, %table, {layout.allowed};
ALLOWED:
    ld.volatile.global.v2.u64 {{%a, %b}}, [%place]; add.u64 %place, %place, {at.PAIR};
    {_fits("%a", "%b")} @%p bra SOUND; setp.ne.u64 %p, %b, 0; @%p bra ALLOWED;
    {if_folded(Kind.STRAY, "PASS")} {stop(Kind.STRAY, "%address", "%size")}
BOUNDED:
    {_fits("%base", "%extent")} @%p bra SOUND;
    {if_folded(Kind.OVERRUN, "PASS")} {stop(Kind.OVERRUN, "%address", "%size", "%base", "%extent")}
SOUND:"""


_UNWRITTEN = f"""
    bfe.u32 %low, %bits, {NEEDED_SHIFT}, 8; and.b64 %place, %address, -4; {if_folded(Kind.UNWRITTEN, "WRITTEN")}
EACH_WORD:
    setp.eq.u32 %p, %low, 0; @%p bra WRITTEN;
    and.b32 %i, %low, 1; shr.u32 %low, %low, 1; add.u64 %place, %place, 4; setp.eq.u32 %p, %i, 0; @%p bra EACH_WORD;
    ld.volatile.u32 %i, [%place+-4]; mov.u32 %j, %i; {_has(WIDE)} @%p ld.volatile.u32 %j, [%place];
    setp.eq.u32 %p, %i, {UNWRITTEN}; setp.eq.and.u32 %p, %j, %i, %p; @!%p bra EACH_WORD;
    sub.u64 %place, %place, 4; max.u64 %place, %place, %address; {stop(Kind.UNWRITTEN, "%place", "%size", "%base")}
WRITTEN:"""


def _is_concurrent(entry: int) -> str:
    """With the cell's write (0) or one of its reads. Only an earlier clock can have a `__syncwarp` between."""
    return f"""
    ld.volatile.global.v4.u32 {{%block{entry}, %who{entry}, %epoch{entry}, %time{entry}}}, [%cell+{16 + 16 * entry}];
    @%fresh mov.u32 %who{entry}, 0; xor.b32 %i, %who{entry}, %thread; and.b32 %i, %i, {at.IS_ATOMIC - 1};
    setp.ge.u32 %p, %i, 32; setp.ge.or.u32 %p, %time{entry}, %time, %p; setp.ne.and.u32 %p, %i, 0, %p;
    setp.ge.and.u32 %p, %epoch{entry}, %epoch, %p; setp.ne.or.u32 %p, %block{entry}, %block, %p;
    setp.ne.and.u32 %with{entry}, %who{entry}, 0, %p;"""


def _conflicts(entry: int, condition: str) -> str:
    """`condition` sets %p."""
    return f"""
    {condition} and.b32 %i, %who{entry}, %me; and.b32 %i, %i, {at.IS_ATOMIC}; setp.eq.and.u32 %p, %i, 0, %p;
    and.pred %p, %p, %with{entry}; mov.b64 %b, {{%who{entry}, %block{entry}}}; mov.u64 %c, {int(not entry)};
    @%p bra CONFLICT;"""


def _is_mine(entry: int, label: str) -> str:
    return f"""
    setp.eq.and.u32 %p, %who{entry}, %me, %q; setp.eq.and.u32 %p, %block{entry}, %block, %p;
    setp.eq.and.u32 %p, %epoch{entry}, %epoch, %p; setp.eq.and.u32 %p, %time{entry}, %time, %p; @%p bra {label};"""


def _race(context: Context) -> str:
    """Each word, or smaller part, has a cell, which another may take. A cell is locked only to change or to be sure."""
    cells = context.layout.cells
    is_other_value = (
        f"or.b32 %i, %who0, %me; and.b32 %i, %i, {at.IS_ATOMIC}; setp.ne.u32 %p, %i, 0;"
        "setp.ne.or.u32 %p, %written, %value, %p; not.pred %q, %writes; or.pred %p, %p, %q;"
    )
    in_shared = f"""
    @!%shared bra KEYED;
    {SHARED_END} shr.u32 %i, %i, 2; and.b64 %key, %place, {WINDOW - 1}; cvt.u32.u64 %low, %key; shr.u32 %low, %low, 2;
    mad.lo.u32 %low, %block, %i, %low; mad.wide.u32 %key, %block, {WINDOW}, %key;"""
    return f"""
    {_has(UNORDERED)} @%p bra PASS; {_has(WRITES, "%writes")} {_has(ATOMIC, "%atomic")}
    {_has(VOLATILE)} @!%shared or.pred %atomic, %atomic, %p;
    {_has(LOCKS)} and.pred %p, %p, %shared; @%p st.volatile.global.v2.u32 [%row+{at.ORDERS_GLOBAL}], {{%stamp, %stamp}};
    ld.volatile.global.v2.u32 {{%i, %j}}, [%row+{at.ORDERS_GLOBAL}]; selp.u32 %i, %j, %i, %shared;
    setp.eq.u32 %p, %i, %stamp; @%p bra PASS;
    ld.local.v2.u32 {{%epoch, %time}}, [%state+{at.EPOCH}];
    mad.lo.u32 %me, %at, {1 << at.LINE_SHIFT}, %thread; @%atomic or.b32 %me, %me, {at.IS_ATOMIC};
    mov.u64 %place, %address;
PART:
    mov.u32 %value, 0; @%writes ld.local.u32 %value, [%values]; mov.u64 %key, %place;
    shr.u64 %a, %place, 2; cvt.u32.u64 %low, %a; shr.u64 %a, %a, {cells.bit_length() - 1}; cvt.u32.u64 %i, %a;
    mad.lo.u32 %low, %i, {_ODD}, %low;
    {in_shared * (context.shared_start is not None)}
KEYED:
    cvt.u32.u64 %i, %place; and.b32 %i, %i, 3; mad.lo.u32 %low, %i, {cells // 4 + 1}, %low;
    mad.lo.u32 %low, %stamp, {_ODD}, %low; and.b32 %low, %low, {cells - 1}; @%shared add.u32 %low, %low, {cells};
    mad.wide.u32 %cell, %low, {at.CELL}, %table; add.u64 %cell, %cell, {context.layout.shadow};
    setp.ne.u32 %locked, 0, 0; mov.u32 %tries, {_PATIENCE}; ld.volatile.global.u64 %held, [%cell];
LOOK:
    and.b64 %held, %held, {_LOCK - 1}; ld.volatile.global.v2.u32 {{%i, %written}}, [%cell+8];
    setp.ne.u64 %fresh, %held, %key; setp.ne.or.u32 %fresh, %i, %stamp, %fresh;
    {"".join(map(_is_concurrent, range(3)))}
    {if_folded(Kind.RACE, "REMEMBER")}
    {_conflicts(0, is_other_value)} {"".join(_conflicts(entry, "mov.pred %p, %writes;") for entry in (1, 2))}
REMEMBER:
    @!%writes bra READER;
    @%with0 bra KEEP; setp.eq.u32 %q, %written, %value; {_is_mine(0, "KEEP")}
    mov.u64 %slot, 16; bra CHANGE;
READER:
    and.pred %p, %with1, %with2; @%p bra KEEP; setp.eq.u32 %q, 0, 0; {_is_mine(1, "KEEP")} {_is_mine(2, "KEEP")}
    selp.u64 %slot, 48, 32, %with1; mov.u32 %value, %written;
CHANGE:
    @!%locked bra LOCK;
    @%fresh st.volatile.global.u32 [%cell+20], 0; @%fresh st.volatile.global.u32 [%cell+36], 0;
    @%fresh st.volatile.global.u32 [%cell+52], 0; st.volatile.global.v2.u32 [%cell+8], {{%stamp, %value}};
    add.u64 %slot, %slot, %cell; st.volatile.global.v4.u32 [%slot], {{%block, %me, %epoch, %time}};
    mov.u64 %held, %key;
KEEP:
    @%locked st.release.gpu.global.u64 [%cell], %held;
    add.u64 %place, %place, 4; add.u64 %values, %values, 4; setp.lt.u64 %p, %place, %end; @%p bra PART;
    bra PASS;
LOCK:
    sub.u32 %tries, %tries, 1; setp.eq.u32 %p, %tries, 0; @%p bra KEEP;
    atom.acquire.gpu.global.or.b64 %held, [%cell], {_LOCK}; setp.ge.s64 %locked, %held, 0;
    mov.u32 %value, 0; @%writes ld.local.u32 %value, [%values]; bra LOOK;
CONFLICT:
    @!%locked bra LOCK;
    st.release.gpu.global.u64 [%cell], %held; {stop(Kind.RACE, "%place", "%b", "%base", "%c")}"""


def definition(context: Context) -> str:
    checks = context.checks
    body = f"""
    {KNOWN} {IDENTITY} cvt.u32.u64 %bits, %how; add.u64 %end, %address, %size; isspacep.shared %shared, %address;
    // The other side of a race may be forgotten before the lane is heard.
    ld.local.u32 %i, [%state+{at.KIND}]; setp.ne.u32 %p, %i, {Kind.RACE.value}; @%p bra BEGIN;
    {if_folded(Kind.RACE, "BEGIN")} bra STOP;
BEGIN:
    setp.ne.u64 %p, %base, 0; or.pred %p, %p, %shared; @%p bra CHECKED;
    isspacep.local %p, %address; isspacep.const %q, %address; or.pred %p, %p, %q;
    isspacep.param %q, %address; or.pred %p, %p, %q; {"isspacep.shared::cluster %q, %address;" * context.has_clusters}
    or.pred %p, %p, %q; @%p bra PASS;
CHECKED:
    {_bounds(context) * ("memory" in checks)}
    {_UNWRITTEN * ("init" in checks)}
    {_race(context) if "race" in checks else ""}"""
    return routine(context, ACCESS, body, _REGISTERS)
