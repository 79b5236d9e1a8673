"""The PTX that is added once to each module: the interpreter of probes, and the counter of launches. No I/O.

An instruction has an operation, a small number `%n` and a word `%y`. The result so far is in `%x`, and earlier ones
wait on a stack. A whole number is extended to 64 bits, and arithmetic on floats is done in doubles, which is exact.
"""

from __future__ import annotations

from gpu_dap.targets.cuda.probes import pairs
from gpu_dap.targets.cuda.probes.table import (
    CELL,
    EPOCH,
    HEAD,
    HEADER_WORDS,
    NUMBER_BITS,
    RANGES,
    SLOT,
    SLOTS,
    TAG,
    TAIL,
    WANTED,
    WORD,
    Table,
)

PROBE, ENTER = "__gpu_dap_probe", "__gpu_dap_enter"
INSTRUCTION, STACK_DEPTH = 16, 32
# The first two words of a guard's inputs are for the answer: where a stop's tag goes, and the tag.
FIRST_INPUT = 2
# The verdict on a lane has a bit for each probe that matches, and this far above it one for each that can't tell.
UNDECIDED_SHIFT = 32
SPECIAL_REGISTERS = [f"{name}.{axis}" for name in ("tid", "ntid", "ctaid", "nctaid") for axis in "xyz"]
# A block waits this long for another to number the launch, which is for ever only if two launches share a slot.
_PATIENCE = 1 << 20
_WINDOW = 1 << 24

_PROBE_HEADING = f".func (.param .b32 stops) {PROBE}(.param .b64 inputs, .param .b32 program)"
_ENTER_HEADING = f".func {ENTER}(.param .b32 kernel)"
_GIVE_UP_IF = "@%p bra GIVE_UP;"
_AS_DOUBLES = "mov.b64 %fx, %x; mov.b64 %fy, %y;"
_WHOLE = {"+": "add.u64", "-": "sub.u64", "*": "mul.lo.u64", "&": "and.b64", "|": "or.b64", "^": "xor.b64"}
_FLOATING = {"+": "add", "-": "sub", "*": "mul", "/": "div"}
_COMPARISONS = {"==": "eq", "!=": "ne", "<": "lt", "<=": "le", ">": "gt", ">=": "ge"}
_TRUTH = "selp.u64 %x, 1, 0, %p;"
_SHIFT = f"cvt.u64.u32 %a, %n; setp.ge.u64 %p, %y, %a; {_GIVE_UP_IF} cvt.u32.u64 %i, %y;"
_PUSH = f"st.local.u64 [%top], %x; add.u64 %top, %top, {WORD};"

OPERATIONS = {
    "end": "bra END;",
    # Begins the probe whose bit is number %n. The next one is at %y.
    "probe": "mov.u64 %bit, 1; shl.b64 %bit, %bit, %n; add.u64 %following, %start, %y; mov.u64 %top, stack;",
    "stop": "or.b64 %verdict, %verdict, %bit;",
    "give up": "bra GIVE_UP;",
    # The record has the %n values on the stack, and belongs to the program numbered %y.
    "log": "cvt.u32.u64 %owner, %y; setp.ne.u32 %logs, 1, 0; bra RECORD;",
    "require": "setp.eq.u64 %p, %x, 0; @%p mov.u64 %next, %following;",
    "jump": "add.u64 %next, %start, %y;",
    "jump unless": "setp.eq.u64 %p, %x, 0; @%p add.u64 %next, %start, %y;",
    "constant": "mov.u64 %x, %y; mov.u64 %z, 0;",
    "push": _PUSH,
    # Applies the operation %y to the stack's top and the result so far.
    "pop": f"cvt.u32.u64 %op, %y; mov.u64 %y, %x; sub.u64 %top, %top, {WORD}; ld.local.u64 %x, [%top]; bra DISPATCH;",
    "inputs": "cvta.local.u64 %x, %inputs; add.u64 %x, %x, %y;",
    "constants": "cvta.const.u64 %x, %y;",
    # Of a generic address; far beyond any other, if it isn't in shared memory.
    "shared offset": f"isspacep.shared %p, %x; cvta.to.shared.u64 %x, %x; and.b64 %x, %x, {_WINDOW - 1};"
    f"@!%p mov.u64 %x, {1 << 62};",
    "grid id": "mov.u64 %x, %gridid;",
    "launch": f"{{LAUNCH}} and.b64 %x, %a, {(1 << NUMBER_BITS) - 1}; setp.eq.u64 %p, %x, 0; {_GIVE_UP_IF}"
    "sub.u64 %x, %x, 1;",
    # Of the word at %y in the table: its value with 1 added, and whether it had this lane's bit, which is cleared.
    "count": "add.u64 %a, %table, %y; atom.global.add.u64 %x, [%a], 1; add.u64 %x, %x, 1;",
    "take": "add.u64 %a, %table, %y; mov.u32 %i, %lanemask_eq; not.b32 %j, %i; atom.global.and.b32 %j, [%a], %j;"
    "and.b32 %i, %i, %j; cvt.u64.u32 %x, %i;",
    # That the %n bytes at the address can be read.
    "check": "bra CHECK;",
    "narrow": "mov.b64 %fx, %x; cvt.rn.f32.f64 %f, %fx; mov.b32 %i, %f; cvt.u64.u32 %x, %i;",
    "widen": "cvt.u32.u64 %i, %x; mov.b32 %f, %i; cvt.f64.f32 %fx, %f; mov.b64 %x, %fx;",
    "above": f"{_AS_DOUBLES} setp.leu.f64 %p, %fx, %fy; {_GIVE_UP_IF}",
    "below": f"{_AS_DOUBLES} setp.geu.f64 %p, %fx, %fy; {_GIVE_UP_IF}",
    "truncate": "mov.b64 %fx, %x; cvt.rzi.s64.f64 %x, %fx;",
    # Of a number of %n bits, with zeros above them.
    "popcount": "popc.b64 %i, %x; cvt.u64.u32 %x, %i;",
    "clz": "clz.b64 %i, %x; add.u32 %i, %i, %n; sub.u32 %i, %i, 64; cvt.u64.u32 %x, %i;",
    "ffs": "neg.s64 %a, %x; and.b64 %x, %x, %a; clz.b64 %i, %x; sub.u32 %i, 64, %i; cvt.u64.u32 %x, %i;",
    "brev": "brev.b64 %x, %x; sub.u32 %i, 64, %n; shr.u64 %x, %x, %i;",
    **pairs.OPERATIONS,
    # A shift by %n bits or more has no result.
    "<<": f"{_SHIFT} shl.b64 %x, %x, %i;",
    **{name: f"mov.u32 %i, %{name}; cvt.u64.u32 %x, %i;" for name in SPECIAL_REGISTERS},
    **{name: f"{code} %x, %x, %y;" for name, code in _WHOLE.items()},
    **{f"f{name}": f"{_AS_DOUBLES} {code}.rn.f64 %fx, %fx, %fy; mov.b64 %x, %fx;" for name, code in _FLOATING.items()},
    **{
        f"f{name}": f"{_AS_DOUBLES} setp.{code}{'u' * (code == 'ne')}.f64 %p, %fx, %fy; {_TRUTH}"
        for name, code in _COMPARISONS.items()
    },
}
for _sign in "su":
    _DIVISOR = f"setp.eq.u64 %p, %y, 0; {_GIVE_UP_IF}"
    OPERATIONS |= {
        f"{_sign}>>": f"{_SHIFT} shr.{_sign}64 %x, %x, %i;",
        f"{_sign}/": f"{_DIVISOR} div.{_sign}64 %x, %x, %y;",
        f"{_sign}%": f"{_DIVISOR} rem.{_sign}64 %x, %x, %y;",
        f"{_sign} to 32": f"cvt.rn.f32.{_sign}64 %f, %x; mov.b32 %i, %f; cvt.u64.u32 %x, %i;",
        f"{_sign} to 64": f"cvt.rn.f64.{_sign}64 %fx, %x; mov.b64 %x, %fx;",
        **{f"{_sign}{name}": f"setp.{code}.{_sign}64 %p, %x, %y; {_TRUTH}" for name, code in _COMPARISONS.items()},
        **{f"{_sign} extend {bits}": f"cvt.{_sign}64.{_sign}{bits} %x, %x;" for bits in (8, 16, 32)},
        **{f"{_sign} load {bits}": f"ld.{_sign}{bits} %x, [%x];" for bits in (8, 16, 32, 64)},
    }
CODES = {name: code for code, name in enumerate(OPERATIONS)}

_READ = "ld.relaxed.cta.global"


def _slot(table: Table) -> str:
    """The address of the launch's slot in %slot, and its grid id in %b."""
    return (
        f"mov.u64 %b, %gridid; and.b64 %slot, %b, {SLOTS - 1}; mad.lo.u64 %slot, %slot, {SLOT}, %table;"
        f"add.u64 %slot, %slot, {table.slots};"
    )


def launch_word(table: Table) -> str:
    """The launch's word in %a, or 0 if a later launch has its slot."""
    return f"{_slot(table)} ld.volatile.global.v2.u64 {{%c, %a}}, [%slot]; setp.ne.u64 %p, %c, %b; @%p mov.u64 %a, 0;"


def _packed(register: str) -> str:
    """Its x, y and z in %a."""
    return (
        f"mov.u32 %i, %{register}.x; mov.u32 %j, %{register}.y; mov.u32 %k, %{register}.z;"
        "mad.lo.u32 %j, %k, 65536, %j; mov.b64 %a, {%i, %j};"
    )


def _check(architecture: int) -> str:
    """Global memory is in a range that the adapter has listed: its start, its size, and whether it can be read."""
    shared_size = "%aggr_smem_size" if architecture >= 90 else "%total_smem_size"
    return f"""
CHECK:
    cvt.u64.u32 %c, %n; sub.u64 %a, %c, 1; and.b64 %a, %a, %x; setp.ne.u64 %p, %a, 0; {_GIVE_UP_IF}
    setp.lt.s64 %p, %x, 0; {_GIVE_UP_IF}
    isspacep.shared %p, %x; @%p bra CHECK_SHARED;
    isspacep.local %p, %x; @%p bra CHECK_LOCAL;
    isspacep.const %p, %x; @%p bra NEXT;
    isspacep.param %p, %x; @%p bra NEXT;
CHECK_GLOBAL:
    {_READ}.u64 %slot, [%table+{RANGES}]; add.u64 %slot, %slot, %table;
CHECK_RANGE:
    {_READ}.v2.u64 {{%a, %b}}, [%slot]; add.u64 %slot, %slot, {4 * WORD};
    setp.eq.u64 %p, %b, 0; @%p bra ASK;
    sub.u64 %a, %x, %a; setp.ge.u64 %p, %a, %b; @%p bra CHECK_RANGE;
    {_READ}.u64 %a, [%slot+{-2 * WORD}]; setp.eq.u64 %p, %a, 0; {_GIVE_UP_IF}
    bra NEXT;
ASK:
    not.b64 %a, %x; st.volatile.global.u64 [%table+{WANTED}], %a; brkpt; bra CHECK_GLOBAL;
CHECK_SHARED:
    cvta.to.shared.u64 %a, %x; and.b64 %a, %a, {_WINDOW - 1}; add.u64 %a, %a, %c;
    mov.u32 %i, {shared_size}; cvt.u64.u32 %b, %i; setp.gt.u64 %p, %a, %b; {_GIVE_UP_IF}
    bra NEXT;
CHECK_LOCAL:
    cvta.to.local.u64 %a, %x; mov.u64 %b, stack; setp.lt.u64 %p, %a, %b; {_GIVE_UP_IF}
    setp.ge.u64 %p, %a, {_WINDOW}; {_GIVE_UP_IF}
    bra NEXT;"""


def _record(table: Table) -> str:
    """A full ring traps until the adapter has emptied it. Most lanes wait before they take cells, to hold none up."""
    last_byte = table.capacity * CELL - 1
    return f"""
RECORD:
    ld.volatile.global.u64 %a, [%table+{HEAD}]; ld.volatile.global.u64 %b, [%table+{TAIL}]; sub.u64 %a, %a, %b;
    setp.lt.s64 %p, %a, {table.capacity - table.capacity // 8}; @%p bra TAKE_CELLS;
    brkpt; bra RECORD;
TAKE_CELLS:
    add.u32 %i, %n, {HEADER_WORDS + CELL // WORD - 1}; shr.u32 %i, %i, 3; cvt.u64.u32 %y, %i;
    atom.global.add.u64 %ticket, [%table+{HEAD}], %y; add.u64 %y, %y, %ticket;
AWAIT_CELLS:
    ld.volatile.global.u64 %b, [%table+{TAIL}]; sub.u64 %a, %y, %b;
    setp.le.u64 %p, %a, {table.capacity}; @%p bra WRITE;
    brkpt; bra AWAIT_CELLS;
WRITE:
    mul.lo.u64 %y, %ticket, {CELL}; and.b64 %y, %y, {last_byte};
    add.u64 %x, %table, {table.ring}; add.u64 %cell, %x, %y;
    {launch_word(table)} st.volatile.global.u64 [%cell+16], %a;
    cvt.u32.u64 %i, %b; mov.b64 %a, {{%owner, %i}}; st.volatile.global.u64 [%cell+8], %a;
    {_packed("ctaid")} st.volatile.global.u64 [%cell+24], %a;
    {_packed("nctaid")} st.volatile.global.u64 [%cell+32], %a;
    mov.u32 %i, %tid.z; mov.u32 %j, %ntid.y; mov.u32 %k, %tid.y; mad.lo.u32 %i, %i, %j, %k;
    mov.u32 %op, %ntid.x; mov.u32 %k, %tid.x; mad.lo.u32 %i, %i, %op, %k; mad.lo.u32 %op, %j, 65536, %op;
    mov.u32 %k, %ntid.z; mad.lo.u32 %k, %i, 65536, %k; mov.b64 %a, {{%op, %k}};
    st.volatile.global.u64 [%cell+40], %a;
    add.u64 %y, %y, {HEADER_WORDS * WORD}; mov.u64 %c, stack;
WRITE_VALUE:
    setp.ge.u64 %p, %c, %top; @%p bra WRITTEN;
    and.b64 %y, %y, {last_byte}; add.u64 %b, %x, %y; ld.local.u64 %a, [%c]; st.volatile.global.u64 [%b], %a;
    add.u64 %y, %y, {WORD}; add.u64 %c, %c, {WORD}; bra WRITE_VALUE;
WRITTEN:
    xor.b64 %ticket, %ticket, {TAG};
    @!%logs bra LEAVE;
    st.volatile.global.u64 [%cell], %ticket; bra NEXT;"""


def _probe(table: Table, architecture: int, linkage: str) -> str:
    """Tells all the lanes that call it together whether any of them stops."""
    labels = [f"OP{code}" for code in CODES.values()]
    cases = "\n".join(
        f"{label}: {code.replace('{LAUNCH}', launch_word(table))} bra NEXT;"
        for label, code in zip(labels, OPERATIONS.values(), strict=True)
    )
    return f"""
{linkage} {_PROBE_HEADING}
{{
    .local .align 8 .b64 stack[{STACK_DEPTH}];
    .reg .pred %p, %logs; .reg .f32 %f; .reg .f64 %fx, %fy; .reg .b32 %op, %n, %i, %j, %k, %lanes, %owner;
    .reg .b64 %x, %y, %a, %b, %c, %table, %inputs, %start, %next, %following, %top, %bit, %verdict;
    .reg .b64 %slot, %ticket, %cell; {pairs.REGISTERS}
    CASES: .branchtargets {", ".join(labels)};
    activemask.b32 %lanes;
    ld.param.u64 %inputs, [inputs]; ld.param.u32 %i, [program]; cvt.u64.u32 %start, %i;
    mov.u64 %table, {table.name}; add.u64 %start, %start, %table; mov.u64 %next, %start;
    mov.u64 %verdict, 0; mov.u64 %x, 0; mov.u64 %z, 0; mov.u64 %bit, 0; mov.u64 %following, 0; mov.u64 %top, stack;
NEXT:
    {_READ}.v2.u64 {{%a, %y}}, [%next]; add.u64 %next, %next, {INSTRUCTION}; mov.b64 {{%op, %n}}, %a; mov.u64 %w, 0;
DISPATCH:
    brx.idx %op, CASES;
{cases}
GIVE_UP:
    shl.b64 %a, %bit, {UNDECIDED_SHIFT}; or.b64 %verdict, %verdict, %a; mov.u64 %next, %following; bra NEXT;
{_check(architecture)}{pairs.SHARED}
END:
    // A lane that doesn't stop has its guard write to a word that nothing reads.
    add.u64 %cell, %table, {EPOCH + 3 * WORD}; mov.u64 %ticket, 0;
    setp.eq.u64 %p, %verdict, 0; @%p bra LEAVE;
    mov.u64 %top, stack; mov.u64 %x, %verdict; {_PUSH}
    cvt.u32.u64 %owner, %y; mov.u32 %n, 1; setp.ne.u32 %logs, 0, 0;
{_record(table)}
LEAVE:
    st.local.u64 [%inputs], %cell; st.local.u64 [%inputs+{WORD}], %ticket;
    setp.ne.u64 %p, %verdict, 0; vote.sync.any.pred %p, %p, %lanes; selp.u32 %i, 1, 0, %p;
    st.param.b32 [stops], %i;
    ret;
}}"""


def _enter(table: Table, linkage: str) -> str:
    """One lane of each block calls it. The first block numbers the launch, and the last leaves the slot ready."""
    return f"""
{linkage} {_ENTER_HEADING}
{{
    .reg .pred %p; .reg .b32 %i, %j, %last; .reg .b64 %a, %b, %c, %table, %slot;
    mov.u64 %table, {table.name}; {_slot(table)}
    mov.u32 %last, %nctaid.x; mov.u32 %i, %nctaid.y; mul.lo.u32 %last, %last, %i;
    mov.u32 %i, %nctaid.z; mad.lo.u32 %last, %last, %i, -1;
    atom.global.inc.u32 %i, [%slot+16], %last; setp.ne.u32 %p, %i, 0; mov.u32 %j, {_PATIENCE}; @%p bra WAIT;
    ld.param.u32 %i, [kernel]; cvt.u64.u32 %c, %i; mad.lo.u64 %a, %c, {WORD}, %table;
    atom.global.add.u64 %a, [%a+{table.launch_counts}], 1; shl.b64 %c, %c, {NUMBER_BITS};
    add.u64 %a, %a, %c; add.u64 %a, %a, 1; st.volatile.global.v2.u64 [%slot], {{%b, %a}};
    membar.gl; st.volatile.global.u32 [%slot+24], 1;
WAIT:
    ld.volatile.global.u32 %i, [%slot+24]; sub.u32 %j, %j, 1; setp.eq.u32 %p, %i, 0;
    setp.ne.and.u32 %p, %j, 0, %p; @%p bra WAIT;
    atom.global.inc.u32 %i, [%slot+20], %last; setp.eq.u32 %p, %i, %last;
    @%p st.volatile.global.u32 [%slot+24], 0;
    ret;
}}"""


def definitions(table: Table, architecture: int, is_shared: bool) -> str:
    """If they are `shared`, the module's other units have `declarations`."""
    linkage = ".visible" * is_shared
    functions = _probe(table, architecture, linkage) + _enter(table, linkage)
    return f"{linkage} .global .align 128 .b8 {table.name}[{table.size}];{functions}"


def declarations(table: Table) -> str:
    variable = f".global .align 128 .b8 {table.name}[{table.size}]"
    return " ".join(f".extern {each};" for each in (variable, _PROBE_HEADING, _ENTER_HEADING))
