"""Generates x86-64 code for a probe's expressions. No I/O.

Each value is computed into rax, a float as its bits. Besides that, only the `SCRATCH` registers and the flags change,
unless it calls a function.
"""

from __future__ import annotations

import itertools

from gpu_dap.expressions.maths import BIT_FUNCTIONS
from gpu_dap.expressions.probes import Constant, Invocation, Load, Operation, Register
from gpu_dap.expressions.scalars import Scalar
from gpu_dap.expressions.tree import COMPARISONS, Binary, Choice, Conversion, Node
from gpu_dap.targets.cpu.copying import Callee, put_call
from gpu_dap.targets.cpu.instructions import ARGUMENT_REGISTERS
from gpu_dap.targets.host.assembler import Assembler, Label, Memory

SCRATCH = ("rax", "rcx", "rdx", "xmm14", "xmm15")
FLOATING_ARGUMENTS = tuple(f"xmm{number}" for number in range(8))

_LOADS = {
    (8, True): ("MOVSX_R64_RM8", "rax", "al"),
    (8, False): ("MOVZX_R64_RM8", "rax", "al"),
    (16, True): ("MOVSX_R64_RM16", "rax", "ax"),
    (16, False): ("MOVZX_R64_RM16", "rax", "ax"),
    (32, True): ("MOVSXD_R64_RM32", "rax", "eax"),
    (32, False): ("MOV_R32_RM32", "eax", "eax"),
}
_WHOLE = {"+": "ADD", "-": "SUB", "*": "IMUL", "&": "AND", "|": "OR", "^": "XOR"}
_FLOATING = {"+": "ADD", "-": "SUB", "*": "MUL", "/": "DIV"}
# For signed and for unsigned numbers.
_CONDITIONS = {"==": "EE", "!=": ("NE", "NE"), "<": "LB", "<=": ("LE", "BE"), ">": "GA", ">=": ("GE", "AE")}
# The predicates of `cmpss`, which has none for "greater".
_PREDICATES = {"==": 0, "<": 1, ">": 1, "<=": 2, ">=": 2, "!=": 4}
_ROUNDINGS = {"rint": 8, "floor": 9, "ceil": 10, "trunc": 11}
# The maths functions that need no call.
INSTRUCTIONS = ("sqrt", *_ROUNDINGS)


def slots_needed(node: Node) -> int:
    """For the values that wait while others are computed."""
    waiting = len(node.children) if isinstance(node, Invocation | Operation) else isinstance(node, Binary)
    return waiting + max(map(slots_needed, node.children), default=0)


def callees_in(node: Node) -> list[Callee]:
    return [each.callee for each in node.walk() if isinstance(each, Invocation) and isinstance(each.callee, Callee)]


class Generator:
    def __init__(self, asm: Assembler, frame_size: int, slots: int, give_up: Label) -> None:
        """The stack pointer is `frame_size` below the kernel's, and there is room from `slots` above it on.

        The code jumps to `give_up` where C leaves the result open or the processor would trap.
        """
        self._asm, self._frame_size, self._slots, self._give_up = asm, frame_size, slots, give_up
        self._labels = (Label(f".{number}") for number in itertools.count())

    def value(self, node: Node, depth: int = 0) -> None:
        asm = self._asm
        assert node.type
        match node:
            case Constant(bits):
                asm("MOV_R64_IMM64", "rax", bits)
            case Load(address):
                if not (memory := self._in_frame(address)):
                    self.value(address, depth)
                self._extend(node.type, memory or Memory("rax"))
            case _ if memory := self._in_frame(node):
                asm("LEA_R64_M", "rax", memory)
            case Conversion(operand):
                assert operand.type
                self.value(operand, depth)
                self._convert(operand.type, node.type)
            case Invocation(Callee() as callee, arguments):
                self._call(callee, arguments, node.type, depth)
            case Operation(name, (first, *others)) if name in BIT_FUNCTIONS:
                assert first.type
                self._operands(first, others[0] if others else Constant(0), depth)
                self._bit_function(name, first.type.bits)
                self._extend(node.type)
            case Operation(name, (operand,)):
                self.value(operand, depth)
                self._operation(name, node.type)
            case Choice(condition, then, otherwise):
                other, end = next(self._labels), next(self._labels)
                self.value(condition, depth)
                asm("TEST_RM64_R64", "rax", "rax")
                asm("JE_REL32_64", other)
                self.value(then, depth)
                asm("JMP_REL32_64", end)
                asm.put(other)
                self.value(otherwise, depth)
                asm.put(end)
            case Binary(left, operator, right):
                assert left.type
                self._operands(left, right, depth)
                (self._floating if left.type.kind == "floating" else self._whole)(operator, left.type)

    def _in_frame(self, address: Node) -> Memory | None:
        match address:
            case Binary(Register(name), "+", Constant(bits)):
                return Memory(name, bits - (bits >> 63 << 64) + self._frame_size * (name == "rsp"))
        return None

    def _slot(self, depth: int) -> Memory:
        return Memory("rsp", self._slots + 8 * depth)

    def _operands(self, left: Node, right: Node, depth: int) -> None:
        """Into rax and rcx."""
        if isinstance(right, Constant):
            self.value(left, depth)
            self._asm("MOV_R64_IMM64", "rcx", right.bits)
            return
        slot = self._slot(depth)
        self.value(right, depth)
        self._asm("MOV_RM64_R64", slot, "rax")
        self.value(left, depth + 1)
        self._asm("MOV_R64_RM64", "rcx", slot)

    def _extend(self, scalar: Scalar, source: Memory | None = None) -> None:
        """From memory, or from the low part of rax."""
        if scalar.bits < 64:
            code, whole, part = _LOADS[scalar.bits, scalar.kind == "signed"]
            self._asm(code, whole, source or part)
        elif source:
            self._asm("MOV_R64_RM64", "rax", source)

    def _give_up_if(self, condition: str, register: str, limit: int) -> None:
        self._asm("CMP_RM64_IMM32", register, limit)
        self._asm(f"J{condition}_REL32_64", self._give_up)

    def _convert(self, source: Scalar, target: Scalar) -> None:
        asm, old, new = self._asm, _suffix(source), _suffix(target)
        if source.kind == "floating":
            asm("MOVQ_XMM_RM64", "xmm14", "rax")
        if source.kind == target.kind == "floating":
            asm(f"CVT{old}2{new}_XMM_XMMM{source.bits}", "xmm14", "xmm14")
        elif source.kind == "floating":
            asm(f"CVTT{old}2SI_R64_XMMM{source.bits}", "rax", "xmm14")
            asm("MOV_R64_RM64", "rcx", "rax")
            # Out of range, which includes NaN.
            self._give_up_if("O", "rax", 1)
            self._extend(target)
            asm("CMP_R64_RM64", "rax", "rcx")
            asm("JNE_REL32_64", self._give_up)
        elif target.kind == "floating":
            if (source.kind, source.bits) == ("unsigned", 64):
                self._give_up_if("L", "rax", 0)
            asm(f"CVTSI2{new}_XMM_RM64", "xmm14", "rax")
        if target.kind == "floating":
            asm("MOVQ_RM64_XMM", "rax", "xmm14")
        self._extend(target)

    def _operation(self, name: str, scalar: Scalar) -> None:
        asm, form = self._asm, f"{_suffix(scalar)}_XMM_XMMM{scalar.bits}"
        if name != "bits":
            asm("MOVQ_XMM_RM64", "xmm14", "rax")
            if name == "sqrt":
                asm(f"SQRT{form}", "xmm14", "xmm14")
            else:
                asm(f"ROUND{form}_IMM8", "xmm14", "xmm14", _ROUNDINGS[name])
            asm("MOVQ_RM64_XMM", "rax", "xmm14")
        self._extend(scalar)

    def _call(self, callee: Callee, arguments: tuple[Node, ...], result: Scalar, depth: int) -> None:
        asm, whole, floating = self._asm, iter(ARGUMENT_REGISTERS), iter(FLOATING_ARGUMENTS)
        for index, argument in enumerate(arguments, depth):
            self.value(argument, index)
            asm("MOV_RM64_R64", self._slot(index), "rax")
        for index, argument in enumerate(arguments, depth):
            if argument.type and argument.type.kind == "floating":
                asm("MOVQ_XMM_RM64", next(floating), self._slot(index))
            else:
                asm("MOV_R64_RM64", next(whole), self._slot(index))
        put_call(asm, callee, self._labels, self._give_up)
        if result.kind == "floating":
            asm("MOVQ_RM64_XMM", "rax", "xmm0")
        self._extend(result)

    def _bit_function(self, name: str, bits: int) -> None:
        asm = self._asm
        self._extend(Scalar("unsigned", bits))
        if name == "popcount":
            asm("POPCNT_R64_RM64", "rax", "rax")
        elif name == "rotate":
            asm(f"ROL_RM{bits}_CL", _LOADS[bits, True][2] if bits < 64 else "rax", "cl")
        elif name == "brev":
            asm("MOV_R64_RM64", "rcx", "rax")
            for _ in range(bits):
                asm("SHR_RM64_1", "rcx", 1)
                asm("ADC_R64_RM64", "rax", "rax")
        else:
            # The position of the bit, or what gives the right result if there is none.
            asm("MOV_RM64_IMM32", "rcx", bits if name == "ctz" else -1)
            asm("BSR_R64_RM64" if name == "clz" else "BSF_R64_RM64", "rax", "rax")
            asm("CMOVE_R64_RM64", "rax", "rcx")
            if name == "clz":
                asm("NEG_RM64", "rax")
            asm("ADD_RM64_IMM32", "rax", {"clz": bits - 1, "ctz": 0, "ffs": 1}[name])

    def _whole(self, operator: str, scalar: Scalar) -> None:
        asm, is_signed = self._asm, scalar.kind == "signed"
        if operator in COMPARISONS:
            asm("CMP_R64_RM64", "rax", "rcx")
            asm(f"SET{_CONDITIONS[operator][not is_signed]}_RM8", "al")
            asm("MOVZX_R64_RM8", "rax", "al")
            return
        if operator in _WHOLE:
            asm(f"{_WHOLE[operator]}_R64_RM64", "rax", "rcx")
        elif operator in ("<<", ">>"):
            self._give_up_if("AE", "rcx", scalar.bits)
            asm(f"{'SHL' if operator == '<<' else 'SAR' if is_signed else 'SHR'}_RM64_CL", "rax", "cl")
        else:
            self._give_up_if("E", "rcx", 0)
            if is_signed:
                self._give_up_if("E", "rcx", -1)
                asm("CQO")
            else:
                asm("XOR_R32_RM32", "edx", "edx")
            asm("IDIV_RM64" if is_signed else "DIV_RM64", "rcx")
            if operator == "%":
                asm("MOV_R64_RM64", "rax", "rdx")
        self._extend(scalar)

    def _floating(self, operator: str, scalar: Scalar) -> None:
        asm, form = self._asm, f"{_suffix(scalar)}_XMM_XMMM{scalar.bits}"
        first, second = ("rcx", "rax") if operator in (">", ">=") else ("rax", "rcx")
        asm("MOVQ_XMM_RM64", "xmm14", first)
        asm("MOVQ_XMM_RM64", "xmm15", second)
        if operator in COMPARISONS:
            asm(f"CMP{form}_IMM8", "xmm14", "xmm15", _PREDICATES[operator])
        else:
            asm(f"{_FLOATING[operator]}{form}", "xmm14", "xmm15")
        asm("MOVQ_RM64_XMM", "rax", "xmm14")
        if operator in COMPARISONS:
            asm("AND_RM64_IMM8", "rax", 1)


def _suffix(scalar: Scalar) -> str:
    return "SS" if scalar.bits == 32 else "SD"
