"""Barriers, a warp's own meetings, and the other means by which lanes wait for each other. No I/O."""

from __future__ import annotations

import re
from collections.abc import Collection, Iterator

from gpu_dap.targets.cuda.binaries.instructions import Instruction
from gpu_dap.targets.cuda.binaries.ptx import LABEL, Module
from gpu_dap.targets.cuda.checking import routines
from gpu_dap.targets.cuda.checking.bodies import Body
from gpu_dap.targets.cuda.checking.sites import Sites, passed

_IN_WARP = frozenset(["shfl", "vote", "match", "redux"])
_BARRIER = re.compile(r"\bbar(?:rier)?\.(?:cta\.)?(?:sync|red)")


def has_barriers(module: Module) -> bool:
    return any("bar" in line and _BARRIER.search(line) for unit in module.units for line in unit.lines)


def calls_before(sites: Sites, checks: Collection[str], each: Instruction) -> Iterator[str]:
    options, races, barriers = set(each.options), "race" in checks, "barrier" in checks
    is_barrier = each.name in ("bar", "barrier")
    is_warps = is_barrier and "warp" in options
    if (is_warps and (races or barriers)) or (races and each.name in _IN_WARP and "sync" in options):
        mask = f"mov.b32 %gpu_dap_i, {each.operands[-1]}; cvt.u64.u32 %gpu_dap_a, %gpu_dap_i;"
        yield sites.call(each.at, routines.WARP, ["%gpu_dap_a"], mask, each.predicate)
    if is_warps:
        return
    is_whole = is_barrier and "cluster" not in options and len(each.sources) == 1 + ("red" in options)
    if barriers and is_whole:
        # Lanes may come to one that isn't aligned from different places.
        is_aligned = each.name == "bar" or "aligned" in options
        sites.notes.barriers += is_aligned
        site, code = sites.add(each.at), str(sites.notes.barriers * is_aligned)
        if_first = f"setp.ne.u32 %gpu_dap_p, {each.sources[0]}, 0; @%gpu_dap_p bra {passed(site)};"
        yield sites.call(each.at, routines.MEET, [code], if_first, each.predicate, site)
    is_fence = each.name in ("membar", "fence") and "proxy" not in options
    is_fence = is_fence or not options.isdisjoint(["acquire", "release", "acq_rel"])
    if races and (is_barrier or is_fence or each.name == "mbarrier"):
        is_global = each.name != "mbarrier" and is_fence and options.isdisjoint(["cta", "cluster"])
        what = routines.BARRIER if is_whole else routines.GLOBAL_FENCE if is_global else routines.ANY_FENCE
        yield sites.call(each.at, routines.ORDER, [str(what)], "", each.predicate)


def ways_out(body: Body) -> set[int]:
    """Of a kernel: the branches to its end, and the label or the instruction where it comes there by itself."""
    found, labels, lines = set[int](), set[str](), body.unit.lines
    for end in (each for each in body.instructions if each.name in ("ret", "exit")):
        first = at = end.at
        while not end.predicate and (not lines[at - 1] or LABEL.fullmatch(lines[at - 1])):
            at -= 1
            if label := LABEL.fullmatch(lines[at]):
                first = at
                labels.add(label[1])
        found.add(first)
    return found | {each.at for each in body.instructions if each.name == "bra" and each.operands[0] in labels}
