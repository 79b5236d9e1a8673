"""Follows sums of registers, loads and constants through a function, to tell what each instruction touches. No I/O.

Unoptimised code keeps each temporary value in a stack slot of its own, so one pass in the order of addresses is enough.
"""

from __future__ import annotations

import functools
import itertools
import re
from collections import Counter
from collections.abc import Collection, Mapping, Sequence
from typing import NamedTuple

from gpu_dap.expressions.builtins import size_literal
from gpu_dap.expressions.probes import Register, load
from gpu_dap.expressions.scalars import INT, SIZE
from gpu_dap.expressions.tree import Binary, Node
from gpu_dap.targets.cpu.instructions import ARGUMENT_REGISTERS, FRAME_REGISTERS, MEMORY, Instruction, Slot

_REGISTER = re.compile(r"%\w+")
_KEPT_BY_CALLS = (*FRAME_REGISTERS, "r12", "r13", "r14", "r15")


class Contents(NamedTuple):
    """What is in memory at an address."""

    address: Sum
    is_int: bool = False


# A register of the frame, by its name.
Term = Contents | str
_ANYTHING = "anything"


class Sum(NamedTuple):
    # Each with its factor.
    terms: frozenset[tuple[Term, int]] = frozenset()
    constant: int = 0

    @classmethod
    def of(cls, term: Term, constant: int = 0) -> Sum:
        return cls(frozenset([(term, 1)]), constant)

    def plus(self, other: Sum, times: int = 1) -> Sum:
        if not other.terms:
            return Sum(self.terms, self.constant + times * other.constant)
        factors = Counter(dict(self.terms))
        factors.update({term: factor * times for term, factor in other.terms})
        if _ANYTHING in factors:
            factors[_ANYTHING] = 1
        return Sum(frozenset(pair for pair in factors.items() if pair[1]), self.constant + times * other.constant)

    def factor(self, term: Term | None) -> int:
        return next((factor for each, factor in self.terms if each == term), 0)

    def value(self, known: Mapping[Term, int]) -> int:
        return self.constant + sum(known[term] * factor for term, factor in self.terms)

    @property
    def is_known(self) -> bool:
        return (_ANYTHING, 1) not in self.terms

    @property
    def is_slot(self) -> bool:
        return len(self.terms) == 1 and self.is_known and all(isinstance(term, str) for term, _ in self.terms)

    @property
    def node(self) -> Node:
        """For a probe, or as text for the debugger."""
        total = size_literal(self.constant % (1 << 64))
        for term, factor in sorted(self.terms, key=repr):
            part = term_node(term)
            total = Binary(part if factor == 1 else Binary(part, "*", size_literal(factor % (1 << 64))), "+", total)
        return total


_UNKNOWN = Sum.of(_ANYTHING)


def term_node(term: Term) -> Node:
    return Register(term, type=SIZE) if isinstance(term, str) else load(term.address.node, INT if term.is_int else SIZE)


def slot_address(slot: Slot) -> Sum:
    return Sum.of(*slot)


class Effect(NamedTuple):
    instruction: Instruction
    # Of the memory that it reads or writes.
    address: Sum | None
    # What it stores there or in a register; for `neg`, its operand.
    value: Sum | None
    # What a call is given, each with whether that is certain: a register may only have been saved for later.
    arguments: tuple[tuple[Sum, bool], ...] = ()


def effects(instructions: Sequence[Instruction], counters: Collection[Sum]) -> list[Effect]:
    """`counters` are slots whose contents change as the code loops. Any slot that is given a constant is taken so."""
    machine = _Machine(set(counters))
    return [machine.run(instruction) for instruction in instructions]


class _Machine:
    def __init__(self, counters: set[Sum]) -> None:
        self._counters, self._parts = counters, {Contents(counter) for counter in counters}
        self._registers = {"rsp": Sum.of("rsp")}
        self._slots: dict[Sum, Sum] = {}
        # The registers that have been set since the last call, in order.
        self._written: list[str] = []
        # Those whose value has been used since, and those whose value has only been copied.
        self._used: set[str] = set()
        self._copied: set[str] = set()

    def run(self, instruction: Instruction) -> Effect:
        operands = instruction.operands
        if instruction.mnemonic == "call":
            return Effect(instruction, None, None, self._call())
        memory = next((each for each in operands if "(" in each), None) if instruction.mnemonic != "lea" else None
        address = self._address(memory) if memory else None
        is_spill = instruction.mnemonic == "mov" and operands[-1] == memory and bool(address and address.is_slot)
        is_copy = instruction.mnemonic == "mov" and not memory
        (self._copied if is_spill or is_copy else self._used).update(
            map(_full_register, _REGISTER.findall(",".join(operands)))
        )
        if not instruction.writes:
            return Effect(instruction, address, None)
        if instruction.mnemonic == "neg":
            return Effect(instruction, address, self._registers.pop(_full_register(operands[0]), None))
        value = self._result(instruction)
        if operands[-1] != memory:
            self._set_register(_full_register(operands[-1]), value, operands[0])
        elif address and address.is_slot:
            self._set_slot(address, value)
        elif address and address.is_known and value and self._is_private(address) and self._is_private(value):
            # An address that is needed after a barrier is kept with the item's variables.
            self._slots[address] = value
        elif address:
            self._slots.pop(address, None)
        return Effect(instruction, address, value)

    def _is_private(self, address: Sum) -> bool:
        return any(term in FRAME_REGISTERS or term in self._parts for term, _ in address.terms)

    def _call(self) -> tuple[tuple[Sum, bool], ...]:
        """A register that was set for nothing else is an argument. Any other may be left from before."""
        unused = {name for name in self._written if name not in self._used}
        leading = set(itertools.takewhile(unused.__contains__, ARGUMENT_REGISTERS))
        names = (name for name in ARGUMENT_REGISTERS if name in leading | unused - self._copied)
        given = tuple((self._registers[name], name not in self._copied) for name in names if name in self._registers)
        # The call that finds a thread's own variable takes one constant.
        first = self._registers.get("rdi")
        is_for_thread = self._written[-2:] == ["rdi", "rax"] and first and not first.terms and first.constant >> 32
        self._registers = {name: value for name, value in self._registers.items() if name in _KEPT_BY_CALLS}
        self._written = []
        return () if is_for_thread else given

    def _set_register(self, name: str, value: Sum | None, source: str) -> None:
        self._written.append(name)
        self._used.discard(name)
        self._copied.discard(name)
        if name in FRAME_REGISTERS and (name == "rsp" or source == "%rsp"):
            self._registers[name] = Sum.of(name)
        elif value:
            self._registers[name] = value
        else:
            self._registers.pop(name, None)

    def _set_slot(self, slot: Sum, value: Sum | None) -> None:
        if value and not value.terms:
            self._counters.add(slot)
        if value and value.terms - _UNKNOWN.terms and slot not in self._counters:
            self._slots[slot] = value
        else:
            self._slots.pop(slot, None)

    def _result(self, instruction: Instruction) -> Sum | None:
        mnemonic, operands, number = instruction.mnemonic, instruction.operands, instruction.immediate
        is_int = mnemonic == "movslq" or bool(re.fullmatch(r"%e..|%r\d+d", operands[-1]))
        if mnemonic == "lea":
            return self._address(operands[0])
        if mnemonic in ("mov", "movq", "movl", "movabs", "movslq"):
            return self._read(operands[0], is_int) if number is None else Sum(constant=number)
        if mnemonic == "inc":
            mnemonic, number = "add", 1
        if mnemonic in ("add", "sub"):
            second = self._read(operands[0], is_int) if number is None else Sum(constant=number)
            return self._read(operands[-1], is_int).plus(second, 1 if mnemonic == "add" else -1)
        if mnemonic in ("shl", "imul") and number is not None:
            return Sum().plus(self._read(operands[1], is_int), 1 << number if mnemonic == "shl" else number)
        return None

    def _read(self, operand: str, is_int: bool = False) -> Sum:
        if "(" not in operand:
            return self._registers.get(_full_register(operand), _UNKNOWN)
        address = self._address(operand)
        return self._slots.get(address) or (Sum.of(Contents(address, is_int)) if address.is_known else _UNKNOWN)

    def _address(self, operand: str) -> Sum:
        """With an unknown subscript, it still tells the array."""
        if not (match := MEMORY.match(operand)):
            return _UNKNOWN
        total = Sum(constant=int(match[1] or "0", 16))
        for name, times in ((match[2], 1), (match[3], int(match[4] or 1))):
            total = total.plus(self._read(f"%{name}"), times) if name else total
        return total


@functools.cache
def _full_register(operand: str) -> str:
    """`%eax` and `%r8d` are parts of `rax` and `r8`."""
    if match := re.fullmatch(r"%(r\d+)[dwb]?", operand):
        return match[1]
    if match := re.fullmatch(r"%[er]?([abcd])[xlh]", operand):
        return f"r{match[1]}x"
    if match := re.fullmatch(r"%[er]?([sd]i|[bs]p)l?", operand):
        return f"r{match[1]}"
    return operand
