"""Copies of the program's functions, which a probe can call without changing anything. No I/O.

A copy computes what the function does, with the same instructions and none of its breakpoints. But it *refuses* to
go on before any store outside its own stack, any call of unknown code, and when it has run for too long.
"""

from __future__ import annotations

import functools
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from typing import TYPE_CHECKING

from gpu_dap.targets.cpu.stamps import CALL_STACK, CALL_STEPS
from gpu_dap.targets.host.assembler import THREAD_BASE, Assembler, Label, Memory, Scaled

if TYPE_CHECKING:
    import iced_x86

# What a function may use below its stack pointer.
RED_ZONE = 128
# The number of backward jumps that a call may take, which is about a second's.
MAX_STEPS = 1 << 26
# What is left of them after a refusal.
REFUSED = -1
_STACK, _STEPS = Memory(THREAD_BASE, CALL_STACK), Memory(THREAD_BASE, CALL_STEPS)


@dataclass(frozen=True, eq=False)
class Callee:
    address: int
    # By their addresses: the code of the functions that run as copies.
    copied: Mapping[int, bytes] = field(default_factory=dict)
    # Those that they may call as they are, which change nothing and take no lock.
    trusted: frozenset[int] = frozenset()


def _decoded(code: bytes, address: int) -> list[iced_x86.Instruction]:
    import iced_x86 as iced

    return list(iced.Decoder(64, code, ip=address))


def addresses_in(code: bytes) -> set[int]:
    """Every call goes through a register, so these include all that the code calls."""
    import iced_x86 as iced

    return {each.immediate64 for each in _decoded(code, 0) if each.code == iced.Code.MOV_R64_IMM64}


def put_call(asm: Assembler, callee: Callee, labels: Iterator[Label], give_up: Label) -> None:
    """With the arguments in their registers. Meanwhile the thread's `CALL_STACK` has the probe's stack pointer."""
    refusal, done = next(labels), next(labels)
    copies = {address: next(labels) for address in callee.copied}
    asm("MOV_RM64_IMM32", _STEPS, MAX_STEPS)
    asm("MOV_RM64_R64", _STACK, "rsp")
    # A store that begins below this gap can't reach the probe's frame.
    asm("SUB_RM64_IMM32", "rsp", RED_ZONE)
    asm("AND_RM64_IMM8", "rsp", -16)
    if copies:
        asm("CALL_REL32_64", copies[callee.address])
    else:
        asm("MOV_R64_IMM64", "rax", callee.address)
        asm("CALL_RM64", "rax")
    _end_call(asm, done)
    for address in copies:
        _Copy(asm, callee, copies, labels, refusal).put(address)
    asm.put(refusal)
    asm("MOV_RM64_IMM32", _STEPS, REFUSED)
    _end_call(asm, give_up)
    asm.put(done)


def _end_call(asm: Assembler, onward: Label) -> None:
    asm("MOV_R64_RM64", "rsp", _STACK)
    asm("MOV_RM64_IMM32", _STACK, 0)
    asm("JMP_REL32_64", onward)


class _Copy:
    """Of one function. What it adds keeps every register, and the flags but at a call."""

    def __init__(
        self, asm: Assembler, callee: Callee, copies: Mapping[int, Label], labels: Iterator[Label], refusal: Label
    ) -> None:
        self._asm, self._callee, self._copies, self._labels, self._refusal = asm, callee, copies, labels, refusal
        # By the registers that it calls or jumps through.
        self._switches: dict[str, Label] = {}

    def put(self, start: int) -> None:
        import iced_x86 as iced

        asm, flow, code = self._asm, iced.FlowControl, self._callee.copied[start]
        instructions = _decoded(code, start)
        places = {each.ip: next(self._labels) for each in instructions}
        asm.put(self._copies[start])
        for each in instructions:
            asm.put(places[each.ip])
            kind = each.flow_control
            if each.is_jmp_short_or_near or each.is_jcc_short_or_near:
                if each.near_branch_target <= each.ip:
                    self._count_step()
                jump = f"{_name(iced.Mnemonic, each.mnemonic)}_REL32_64"
                asm(jump, places.get(each.near_branch_target, self._refusal))
            elif kind in (flow.INDIRECT_CALL, flow.INDIRECT_BRANCH) and each.op0_kind == iced.OpKind.REGISTER:
                switch = self._switches.setdefault(_name(iced.Register, each.op0_register), next(self._labels))
                asm("CALL_REL32_64" if kind == flow.INDIRECT_CALL else "JMP_REL32_64", switch)
            elif kind in (flow.NEXT, flow.RETURN) and not each.is_ip_rel_memory_operand:
                self._guard_stores(each)
                asm.put(code[each.ip - start : each.next_ip - start])
            else:
                asm("JMP_REL32_64", self._refusal)
        asm("JMP_REL32_64", self._refusal)
        known = addresses_in(code)
        targets = {address: self._copies[address] for address in sorted(known & self._copies.keys())}
        if any(each.is_jmp_near_indirect for each in instructions):
            # Any may be a case of a `switch`.
            targets |= places
        for register in self._switches:
            self._put_switch(register, targets, sorted(known & self._callee.trusted))

    def _put_switch(self, register: str, targets: Mapping[int, Label], trusted: list[int]) -> None:
        asm, outside = self._asm, next(self._labels)
        asm.put(self._switches[register])
        spare = "RCX" if register == "RAX" else "RAX"
        for address, target in (dict.fromkeys(trusted, outside) | dict(targets)).items():
            self._borrow(spare)
            asm("MOV_R64_IMM64", spare, address)
            asm("CMP_R64_RM64", register, spare)
            self._give_back(spare)
            asm("JE_REL32_64", target)
        asm("JMP_REL32_64", self._refusal)
        asm.put(outside)
        asm("JMP_RM64", register)

    def _count_step(self) -> None:
        self._borrow(None)
        self._asm("DEC_RM64", _STEPS)
        self._asm("JS_REL32_64", self._refusal)
        self._give_back(None)

    def _guard_stores(self, instruction: iced_x86.Instruction) -> None:
        import iced_x86 as iced

        asm, names, access = self._asm, iced.Register, iced.OpAccess
        for used in iced.InstructionInfoFactory().info(instruction).used_memory():
            if used.access in (access.READ, access.COND_READ) or (used.base, used.index) == (names.RSP, names.NONE):
                continue
            is_wide = instruction.is_string_instruction or used.vsib_size or instruction.is_save_restore_instruction
            if is_wide or used.segment in (names.FS, names.GS) or not iced.RegisterExt.is_gpr64(used.base):
                asm("JMP_REL32_64", self._refusal)
                return
            distance = used.displacement_i64 + (RED_ZONE + 16) * (used.base == names.RSP)
            self._borrow(None)
            asm("PUSH_R64", "rax")
            asm("LEA_R64_M", "rax", Scaled(_name(names, used.base), _name(names, used.index), used.scale, distance))
            asm("CMP_R64_RM64", "rax", "rsp")
            asm("JB_REL32_64", self._refusal)
            asm("ADD_RM64_IMM32", "rax", RED_ZONE)
            asm("JB_REL32_64", self._refusal)
            asm("CMP_R64_RM64", "rax", _STACK)
            asm("JAE_REL32_64", self._refusal)
            asm("POP_R64", "rax")
            self._give_back(None)

    def _borrow(self, register: str | None) -> None:
        """None is for the flags."""
        self._asm("LEA_R64_M", "rsp", Memory("rsp", -RED_ZONE))
        self._asm(*(("PUSH_R64", register) if register else ("PUSHFQ",)))

    def _give_back(self, register: str | None) -> None:
        self._asm(*(("POP_R64", register) if register else ("POPFQ",)))
        self._asm("LEA_R64_M", "rsp", Memory("rsp", RED_ZONE))


def _name(constants: object, number: int) -> str:
    """Of one of iced-x86's."""
    return _names(constants)[number]


@functools.cache
def _names(constants: object) -> dict[int, str]:
    return {number: name for name, number in vars(constants).items() if name.isupper() and isinstance(number, int)}
