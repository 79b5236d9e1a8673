"""The operations that can make a NaN, and the PTX that tells whether one has. No I/O."""

from __future__ import annotations

import re
from collections.abc import Iterator, Sequence

from gpu_dap.targets.cuda.binaries.instructions import Instruction
from gpu_dap.targets.cuda.checking import routines
from gpu_dap.targets.cuda.checking.bodies import Body, elements
from gpu_dap.targets.cuda.checking.sites import Operation, Sites, block, passed

# The line plus 1, the site and the operands of the latest NaN that the lane has made and may yet discard.
_MADE = [f"%gpu_dap_made{index}" for index in range(5)]
DECLARATION, CLEARING = f".reg .b64 %gpu_dap_made<{len(_MADE)}>;", "".join(f"mov.u64 {each}, 0;" for each in _MADE)
_NAMES = {"add": "+", "sub": "-", "mul": "*", "div": "/", "fma": "fma", "mad": "fma", "lg2": "log2"}
_NAMES |= {name: name for name in ("sqrt", "rsqrt", "sin", "cos")}
_PASSING = frozenset([*_NAMES, "mov", "cvt", "neg", "abs", "ex2", "rcp", "tanh", "copysign", "selp"])
_TYPES = frozenset(["f16", "f16x2", "bf16", "bf16x2", "f32", "f64"])
_PARAMETER = re.compile(r"(?:%fd|0d)\w+|(%f|0f)\w+")


def _operation(each: Instruction) -> Operation | None:
    is_one = each.name in _NAMES and each.options[-1] in _TYPES and len(_TYPES.intersection(each.options)) == 1
    return Operation(_NAMES[each.name], each.options[-1], each.operands[0], each.sources) if is_one else None


def _library_call(callee: str, instructions: Sequence[Instruction]) -> Operation | None:
    """Given those around a call: a function of one to three numbers of the type that it gives."""
    operands = tuple(each.sources[1] for each in instructions if each.name == "st")
    results = [each.operands[0] for each in instructions if each.name == "ld"]
    kinds = {found and ("f32" if found[1] else "f64") for found in map(_PARAMETER.fullmatch, (*operands, *results))}
    if len(results) == len(kinds) == 1 and 1 <= len(operands) <= 3 and (kind := kinds.pop()):
        return Operation(callee.removeprefix("__nv_"), kind, results[0], operands)
    return None


class _Doubts:
    """Optimised code computes both sides of a choice, and Triton's masked lanes compute what they never store.

    A NaN that can only get anywhere through such a choice or store counts once it has.
    """

    def __init__(self, body: Body) -> None:
        self._doubtful: set[str] = set()
        for each in reversed(body.instructions):
            for result in each.results if each.name in _PASSING else ():
                if all(use and self._may_discard(use) for use in body.uses(result)):
                    self._doubtful.add(result)
        # The type of each register that may hold such a NaN.
        self._types: dict[str, str] = {}

    def _may_discard(self, use: Instruction) -> bool:
        if use.name in ("selp", "setp", "testp") or (use.name == "st" and use.predicate):
            return True
        is_float = use.name == "mov" or bool(use.options and _TYPES.issuperset(use.options[-1 - (use.name == "cvt") :]))
        return use.name in _PASSING and is_float and len(use.results) == 1 and use.results[0] in self._doubtful

    def defers(self, made: Operation) -> bool:
        if made.result in self._doubtful:
            self._types[made.result] = made.type
        return made.result in self._doubtful

    def settled_by(self, each: Instruction) -> Iterator[tuple[str, str]]:
        """In the text's order: the registers that count after the instruction if they are NaNs, with their types."""
        held = [
            (name, self._types[name]) for source in each.sources for name in elements(source) if name in self._types
        ]
        if each.name == "st":
            yield from held
        elif held and each.name in _PASSING and len(each.results) == 1:
            kind = each.options[-2] if each.name == "cvt" else held[0][1]
            kind += "x2" * (each.sources[0][0] == "{" and kind in ("f16", "bf16"))
            if each.results[0] in self._doubtful:
                self._types[each.results[0]] = kind
            elif each.name == "selp":
                yield each.results[0], kind


class NanSites:
    """Of one function."""

    def __init__(self, body: Body, sites: Sites) -> None:
        self._sites, self._doubts = sites, None if body.unit.is_debug else _Doubts(body)

    def around(self, each: Instruction, text: str) -> Iterator[str]:
        settled = list(self._doubts.settled_by(each)) if self._doubts else []
        if made := _operation(each):
            yield from self._testing(each.at, made, text, each.predicate)
        else:
            yield text
            for register, kind in settled:
                yield from self._settling(each, register, kind)

    def after_call(self, at: int, callee: str, instructions: Sequence[Instruction]) -> list[str]:
        """A maths function counts as one operation."""
        made = _library_call(callee, instructions)
        return list(self._testing(at, made, "", "")) if made else []

    def _testing(self, at: int, made: Operation, text: str, predicate: str) -> Iterator[str]:
        """The operands are copied first, as the result may replace one."""
        bits, count = _register_type(made.type), len(made.operands)
        names = [[f"%gpu_dap_x{half * count + index}" for index in range(count)] for half in _halves(made.type)]
        copies = (
            _widened(name, operand, made.type, half)
            for half, own in enumerate(names)
            for name, operand in zip(own, made.operands, strict=True)
        )
        yield f"{{ .reg .b{bits} %gpu_dap_x<6>; .reg .b16 %gpu_dap_h<2>; {''.join(copies)}"
        yield text
        for half, own in enumerate(names):
            site, doubles = self._sites.add(at, made), [f"%gpu_dap_{name}" for name in "abc"[:count]]
            widen = "mov.b64" if bits == "64" else "cvt.f64.f32"
            test = _unless_nan(made.result, made.type, half, site, own)
            test += "".join(f"{widen} {double}, {name};" for double, name in zip(doubles, own, strict=True))
            words = [str(site), *doubles, "0", "0"][:4]
            if self._doubts and self._doubts.defers(made):
                noted = zip(_MADE, [str(self._sites.line(at) + 1), *words], strict=True)
                yield block(site, predicate, f"{test} {''.join(f'mov.b64 {name}, {word};' for name, word in noted)}")
            else:
                yield self._sites.call(at, routines.NAN, words, test, predicate, site)
        yield "}"

    def _settling(self, each: Instruction, register: str, kind: str) -> Iterator[str]:
        for half in _halves(kind):
            site = self._sites.add(each.at)
            test = f".reg .b16 %gpu_dap_h<2>; {_unless_nan(register, kind, half, site, [])}"
            test += f"setp.eq.u64 %gpu_dap_p, {_MADE[0]}, 0; @%gpu_dap_p bra {passed(site)};"
            test += f"sub.u64 %gpu_dap_a, {_MADE[0]}, 1;"
            yield self._sites.call(each.at, routines.NAN, _MADE[1:], test, each.predicate, site, "%gpu_dap_a")


def _unless_nan(result: str, kind: str, half: int, site: int, operands: Sequence[str]) -> str:
    """The site is passed unless the result is a NaN, and none of the operands is."""
    bits = _register_type(kind)
    return (
        f".reg .b{bits} %gpu_dap_y; {_widened('%gpu_dap_y', result, kind, half)}"
        f"setp.num.f{bits} %gpu_dap_p, %gpu_dap_y, %gpu_dap_y;"
        + "".join(f"setp.nan.or.f{bits} %gpu_dap_p, {each}, {each}, %gpu_dap_p;" for each in operands)
        + f"@%gpu_dap_p bra {passed(site)};"
    )


def _halves(kind: str) -> range:
    return range(1 + kind.endswith("x2"))


def _widened(target: str, operand: str, kind: str, half: int) -> str:
    """PTX that puts one number of the operand into a register of `_register_type`."""
    if kind in ("f32", "f64"):
        return f"mov.b{kind[1:]} {target}, {operand};"
    unpack = f"mov.b32 {{%gpu_dap_h0, %gpu_dap_h1}}, {operand};" if "x2" in kind else f"mov.b16 %gpu_dap_h0, {operand};"
    if kind.startswith("bf16"):
        return f"{unpack} cvt.u32.u16 {target}, %gpu_dap_h{half}; shl.b32 {target}, {target}, 16;"
    return f"{unpack} cvt.f32.f16 {target}, %gpu_dap_h{half};"


def _register_type(kind: str) -> str:
    return "64" if kind == "f64" else "32"
