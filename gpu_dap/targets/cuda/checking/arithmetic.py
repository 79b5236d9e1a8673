"""The operations that can make a NaN, and the PTX that tells whether one has. No I/O."""

from __future__ import annotations

import re
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from gpu_dap.targets.cuda.checking.instructions import Body, Instruction, elements

# The line plus 1, the site and the operands of the latest NaN that the lane has made and may yet discard.
MADE = ("%gpu_dap_made0", "%gpu_dap_made1", "%gpu_dap_made2", "%gpu_dap_made3", "%gpu_dap_made4")
_NAMES = {"add": "+", "sub": "-", "mul": "*", "div": "/", "fma": "fma", "mad": "fma", "lg2": "log2"}
_NAMES |= {name: name for name in ("sqrt", "rsqrt", "sin", "cos")}
_PASSING = frozenset([*_NAMES, "mov", "cvt", "neg", "abs", "ex2", "rcp", "tanh", "copysign", "selp"])
_TYPES = frozenset(["f16", "f16x2", "bf16", "bf16x2", "f32", "f64"])
_PARAMETER = re.compile(r"(?:%fd|0d)\w+|(%f|0f)\w+")


class Operation(NamedTuple):
    name: str
    type: str
    result: str
    operands: tuple[str, ...]


def operation(each: Instruction) -> Operation | None:
    is_one = each.name in _NAMES and each.options[-1] in _TYPES and len(_TYPES.intersection(each.options)) == 1
    return Operation(_NAMES[each.name], each.options[-1], each.operands[0], each.sources) if is_one else None


def library_call(callee: str, instructions: Sequence[Instruction]) -> Operation | None:
    """Given those around a call: a function of one to three numbers of the type that it gives."""
    operands = tuple(each.sources[1] for each in instructions if each.name == "st")
    results = [each.operands[0] for each in instructions if each.name == "ld"]
    kinds = {found and ("f32" if found[1] else "f64") for found in map(_PARAMETER.fullmatch, (*operands, *results))}
    if len(results) == len(kinds) == 1 and 1 <= len(operands) <= 3 and (kind := kinds.pop()):
        return Operation(callee.removeprefix("__nv_"), kind, results[0], operands)
    return None


class Doubts:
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


def halves(kind: str) -> range:
    return range(1 + kind.endswith("x2"))


def widened(target: str, operand: str, kind: str, half: int) -> str:
    """PTX that puts one number of the operand into a register of `register_type`."""
    if kind in ("f32", "f64"):
        return f"mov.b{kind[1:]} {target}, {operand};"
    unpack = f"mov.b32 {{%gpu_dap_h0, %gpu_dap_h1}}, {operand};" if "x2" in kind else f"mov.b16 %gpu_dap_h0, {operand};"
    if kind.startswith("bf16"):
        return f"{unpack} cvt.u32.u16 {target}, %gpu_dap_h{half}; shl.b32 {target}, {target}, 16;"
    return f"{unpack} cvt.f32.f16 {target}, %gpu_dap_h{half};"


def register_type(kind: str) -> str:
    return "64" if kind == "f64" else "32"
