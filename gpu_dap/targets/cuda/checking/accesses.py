"""What an instruction does to memory, and the PTX that tells the checking routine. No I/O."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from typing import NamedTuple

from gpu_dap.targets.cuda.binaries.instructions import Instruction
from gpu_dap.targets.cuda.checking import access_routine as how
from gpu_dap.targets.cuda.checking.bodies import Body, Variable, elements

VALUES, VALUES_SIZE = "__gpu_dap_values", 32
_VERBS = {"ld": "reads", "ldu": "reads", "st": "writes", "atom": "updates", "red": "updates"}


class Access(NamedTuple):
    verb: str
    space: str
    base: str
    offset: str
    # A number, or a register.
    size: str
    variable: Variable | None
    flags: int = 0
    # A bit for each word that must have been written.
    needed: int = 0
    # What it stores, each with its type.
    values: tuple[tuple[str, str], ...] = ()


def accesses(body: Body, each: Instruction, pointees: Mapping[str, Variable]) -> Iterator[Access]:
    def at(index: int, verb: str, space: str, size: str) -> Access:
        base, offset = each.addresses[index]
        return Access(verb, space, base, offset, size, pointees.get(base))

    if each.name == "cp" and each.options[:2] in (("async", "ca"), ("async", "cg")) and len(each.addresses) == 2:
        size, *rest = each.operands[2 : len(each.operands) - ("L2::cache_hint" in each.options)]
        # Nothing orders the copy but the wait for it.
        yield at(0, "writes", "shared", size)._replace(flags=how.UNORDERED)
        if (size := rest[0] if rest else size) != "0":
            yield at(1, "reads", "global", size)._replace(flags=how.UNORDERED)
    elif (moved := each.transfer) and not ((own := pointees.get(moved.base)) and own.space == "local"):
        stored = elements(each.sources[1]) if each.name == "st" and moved.width <= 8 else ()
        yield at(0, _VERBS[each.name], moved.space, str(moved.width * moved.length))._replace(
            flags=_flags(each, moved.space) | how.WIDE * (moved.width == 8),
            needed=_needed(body, each, moved.width, moved.length) * (moved.space != "const"),
            values=tuple((moved.type, value) for value in stored),
        )


def _flags(each: Instruction, space: str) -> int:
    """A compare-and-swap counts as a read, since a loop around one begins with a plain read."""
    options = set(each.options)
    is_atomic = each.name in ("atom", "red") or not options.isdisjoint(["relaxed", "acquire", "release"])
    return (
        how.WRITES * (_VERBS[each.name] != "reads" and "cas" not in options)
        | how.ATOMIC * is_atomic
        | how.VOLATILE * ("volatile" in options)
        | how.LOCKS * (not options.isdisjoint(["cas", "exch"]))
        | how.UNORDERED * (space == "const")
    )


def _needed(body: Body, each: Instruction, width: int, count: int) -> int:
    """The optimiser may load a value before it knows whether to choose it."""
    if each.name == "st" or "exch" in each.options:
        return 0
    used = [
        each.name in ("atom", "red") or any(not use or use.name != "selp" for use in body.uses(name))
        for name in (elements(each.operands[0]) if each.name != "red" else [""] * count)
    ]
    return sum({1 << index * width // 4 for index, is_used in enumerate(used) if is_used})


def _generic(target: str, space: str, base: str, offset: str = "0") -> str:
    """A shared address may be a register of 32 bits, whose sum wraps around."""
    is_narrow = space == "shared"
    load = f"cvt.u64.u32 {target}, {base};" if is_narrow and base[0] == "%" else f"mov.u64 {target}, {base};"
    return (
        f"{load} add.s64 {target}, {target}, {offset};"
        + f"and.b64 {target}, {target}, 0xffffffff;" * is_narrow
        + f"cvta.{space}.u64 {target}, {target};" * bool(space)
    )


def arguments(body: Body, access: Access, site: int, keeps_values: bool, skip: str) -> tuple[str, list[str]]:
    """The PTX that works out the routine's arguments after the line, and those. It may branch to `skip`."""
    variable, size = access.variable, access.size
    is_named = bool(variable and variable.name == access.base) or access.base[0].isdecimal()
    narrowed = "" if is_named or access.space != "shared" or access.base[0] == "%" else access.base
    code = f"cvt.u64.u32 %gpu_dap_a, {narrowed};" * bool(narrowed)
    code += _generic("%gpu_dap_a", access.space, "%gpu_dap_a" if narrowed else access.base, access.offset)
    if body.is_predicate(size):
        code, size = f"@{size} bra {skip}; {code}", "1"
    elif not size[0].isdecimal():
        code += f"cvt.u64.u32 %gpu_dap_d, {size}; setp.eq.u64 %gpu_dap_p, %gpu_dap_d, 0; @%gpu_dap_p bra {skip};"
        size = "%gpu_dap_d"
    bounds = ["0", "0"]
    if variable:
        code += _generic("%gpu_dap_b", variable.space, variable.name)
        code += "mov.u32 %gpu_dap_i, %dynamic_smem_size; cvt.u64.u32 %gpu_dap_c, %gpu_dap_i;" * (variable.size is None)
        bounds = ["%gpu_dap_b", "%gpu_dap_c" if variable.size is None else str(variable.size)]
    if keeps_values and access.flags & how.WRITES:
        width = int(access.size) // max(1, len(access.values))
        code += f"mov.u64 %gpu_dap_e, {VALUES}; st.local.u32 [{VALUES}], 0;"
        code += "".join(
            f"st.local.{kind} [{VALUES}+{index * width}], {value};"
            for index, (kind, value) in enumerate(access.values)
            if value != "_"
        )
    flags = access.flags | access.needed << how.NEEDED_SHIFT | site % (1 << 16) << how.SITE_SHIFT
    return code, ["%gpu_dap_a", size, str(flags), *bounds, "%gpu_dap_e" if VALUES in code else "0"]
