"""x86 instructions as gdb lists them, and the places that the debug information gives variables. No I/O."""

from __future__ import annotations

import itertools
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

Slot = tuple[str, int]

MEMORY = re.compile(r"(-?0x[0-9a-f]+)?\((?:%(\w+))?(?:,%(\w+),(\d))?\)")
# The other two are the frame's only where they have been given the stack pointer.
FRAME_REGISTERS = ("rsp", "rbp", "rbx")
ARGUMENT_REGISTERS = ("rdi", "rsi", "rdx", "rcx", "r8", "r9")
_ONLY_READS = ("cmp", "test", "ucomi", "vucomi", "comi", "vcomi", "push", "call", "div", "idiv", "mul", "bt", "j")


@dataclass(frozen=True)
class Instruction:
    address: int
    code: bytes
    mnemonic: str
    operands: tuple[str, ...]
    file: str | None
    line: int

    @classmethod
    def parse(cls, address: int, code: bytes, text: str, file: str | None, line: int) -> Instruction:
        mnemonic, _, rest = text.removeprefix("notrack ").removeprefix("lock ").partition(" ")
        bare = re.split(r" <|\s+#", rest.strip())[0]
        return cls(address, code, mnemonic, tuple(re.findall(r"(?:[^,(]|\([^)]*\))+", bare)), file, line)

    @property
    def end(self) -> int:
        return self.address + len(self.code)

    @property
    def place(self) -> tuple[str | None, int]:
        return self.file, self.line

    @property
    def is_jump(self) -> bool:
        return self.mnemonic.startswith("j")

    @property
    def jump_target(self) -> int | None:
        return int(self.operands[0], 16) if self.is_jump and self.operands[0].startswith("0x") else None

    @property
    def writes(self) -> bool:
        """To its last operand."""
        return bool(self.operands) and not self.mnemonic.startswith(_ONLY_READS)

    @property
    def is_store(self) -> bool:
        return self.writes and "(" in self.operands[-1]

    @property
    def immediate(self) -> int | None:
        if not self.operands or self.operands[0][0] != "$":
            return None
        return int.from_bytes(int(self.operands[0][1:], 16).to_bytes(8), signed=True)

    def stores_to(self, slot: Slot) -> bool:
        return self.mnemonic == "mov" and slot_of(self.operands[-1]) == slot


def slot_of(operand: str) -> Slot | None:
    match = MEMORY.fullmatch(operand)
    if match and match[2] in FRAME_REGISTERS and not match[3]:
        return match[2], int(match[1] or "0", 16)
    return None


@dataclass(frozen=True)
class Storage:
    """A variable is in a stack slot, or behind `depth` pointers of which the first is in one."""

    slot: Slot
    size: int
    depth: int


def jump_tables(code: Sequence[Instruction]) -> Iterator[tuple[Instruction, int, int]]:
    """Each `switch` that jumps through a table, with the table's address and its number of entries."""
    for index, jump in enumerate(code):
        if jump.is_jump and not jump.jump_target and (table := code[index - 2].immediate):
            pairs = itertools.pairwise(code[max(0, index - 8) : index])
            limits = [test.immediate for test, above in pairs if above.mnemonic == "ja"]
            if limits and limits[-1]:
                yield jump, table, limits[-1] + 1
