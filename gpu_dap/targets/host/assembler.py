"""Assembles the x86-64 code that we put into a program, and moves the program's own out of its way. No I/O."""

from __future__ import annotations

from collections.abc import Callable
from typing import NamedTuple

# As a base, it gives an address in the thread's control block. That can be read and written, but not taken.
THREAD_BASE = "fs_base"
_FAR_JUMP = b"\xff\x25\0\0\0\0"


class Memory(NamedTuple):
    base: str
    offset: int = 0


class Scaled(NamedTuple):
    """Memory, with a multiple of another register added to its address."""

    base: str
    register: str
    factor: int
    offset: int


class Label(NamedTuple):
    name: str


Operand = str | int | Memory | Scaled | Label


class Assembler:
    """Instructions are named as in iced-x86's `Code`. Every jump is a long one, so no size depends on an address."""

    def __init__(self) -> None:
        self._lines: list[Label | bytes | tuple[str, tuple[Operand, ...]]] = []

    def __call__(self, code: str, *operands: Operand) -> None:
        self._lines.append((code, operands))

    def put(self, line: Label | bytes) -> None:
        self._lines.append(line)

    def assemble(self, start: int, known: dict[Label, int]) -> tuple[bytes, dict[Label, int]]:
        """The code, and the address of each label."""
        labels = dict(known)
        for _ in range(2):
            code = bytearray()
            for line in self._lines:
                here = start + len(code)
                if isinstance(line, Label):
                    labels[line] = here
                else:
                    code += line if isinstance(line, bytes) else _encode(*line, here, labels)
        return bytes(code), labels


def _encode(name: str, operands: tuple[Operand, ...], here: int, labels: dict[Label, int]) -> bytes:
    import iced_x86 as iced

    locked, name = name.startswith("LOCK "), name.removeprefix("LOCK ")
    kinds: list[str] = []
    values: list[object] = []
    value: object
    for operand in operands:
        match operand:
            case Label():
                kind, value = "branch", labels.get(operand, here)
            case Memory(base, offset) if base == THREAD_BASE:
                kind, value = "mem", iced.MemoryOperand(displ=offset, displ_size=8, seg=iced.Register.FS)
            case Memory(base, offset):
                kind, value = "mem", iced.MemoryOperand(getattr(iced.Register, base.upper()), displ=offset)
            case Scaled(base, register, factor, offset):
                pair = getattr(iced.Register, base.upper()), getattr(iced.Register, register.upper())
                kind, value = "mem", iced.MemoryOperand(*pair, factor, offset)
            case str():
                kind, value = "reg", getattr(iced.Register, operand.upper())
            case _:
                kind, value = "u64" if name.endswith("IMM64") else "i32", operand
        kinds.append(kind)
        values.append(value)
    create: Callable[..., iced.Instruction] = getattr(iced.Instruction, "_".join(["create", *kinds]))
    instruction = create(getattr(iced.Code, name), *values)
    instruction.has_lock_prefix = locked
    encoder = iced.Encoder(64)
    encoder.encode(instruction, here)
    return encoder.take_buffer()


def moved_away(code: bytes, address: int, size: int) -> bytes | None:
    """Code that can run anywhere in place of the first `size` bytes of a function, and goes on into the rest of it.

    It may change r11. None if the function may end within them, or jump back into them.
    """
    import iced_x86 as iced

    moved, decoder, flow = Assembler(), iced.Decoder(64, code, ip=address), iced.FlowControl
    while decoder.position < size:
        # A forked child has the jump that was put into its parent.
        if (rest := code[decoder.position :][: len(far_jump(0))]).startswith(_FAR_JUMP):
            return moved.assemble(0, {})[0] + rest
        instruction, encoder, branch = decoder.decode(), iced.Encoder(64), b""
        kind, target = instruction.flow_control, instruction.near_branch_target
        is_last = decoder.position >= size and kind in (flow.UNCONDITIONAL_BRANCH, flow.INDIRECT_BRANCH, flow.RETURN)
        goes_on = kind in (flow.NEXT, flow.CALL, flow.INDIRECT_CALL) or instruction.is_jcc_short_or_near
        if target in range(address, address + size) or not (goes_on or is_last):
            return None
        if instruction.is_jcc_short_or_near:
            branch = far_jump(target)
            instruction.negate_condition_code()
            instruction.as_short_branch()
            instruction.near_branch64 = 2 + len(branch)
        elif target:
            moved("MOV_R64_IMM64", "r11", target)
            moved("CALL_RM64" if kind == flow.CALL else "JMP_RM64", "r11")
            continue
        elif instruction.is_ip_rel_memory_operand:
            moved("MOV_R64_IMM64", "r11", instruction.ip_rel_memory_address)
            instruction.memory_base, instruction.memory_displacement = iced.Register.R11, 0
            instruction.memory_displ_size = 0
        encoder.encode(instruction, 0)
        moved.put(encoder.take_buffer() + branch)
    return moved.assemble(0, {})[0] + far_jump(decoder.ip)


def far_jump(target: int) -> bytes:
    """It changes no register and no flag."""
    return _FAR_JUMP + target.to_bytes(8, "little")
