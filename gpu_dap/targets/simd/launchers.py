"""The code that has a runtime's launches note their kernel and their stack. No I/O.

A table gets a row for each kernel and stack that are new. A kernel is known by a hash of the name that the runtime
gives for its handle, as a handle may come to mean another kernel.
"""

from __future__ import annotations

import enum
import struct
from collections.abc import Sequence
from typing import NamedTuple

from gpu_dap.targets.host.assembler import Memory
from gpu_dap.targets.host.origins.noting import HEADER_SIZE, KEEP, NOTE_STACK, Area
from gpu_dap.targets.host.origins.routines import ARGUMENTS, Pointer, Routines, Value

# After their number. Each has a kernel and its stack's note.
ROW, MAX_ROWS, ROWS_START = struct.Struct("<QQ"), 1 << 16, 4096
TABLE_SIZE = ROWS_START + ROW.size * MAX_ROWS
ANY_KERNEL = 0
_NOTE_LAUNCH = "note_launch"
_SEED, _FACTOR = 0xCBF29CE484222325, 0x100000001B3
# In a stand-in's memory, after the arguments.
_SIZE, _BUFFER, _BUFFER_SIZE = 48, 64, 8192


class Given(enum.Enum):
    HANDLE = "rbx"
    BUFFER = Pointer("rsp", _BUFFER)
    SIZE = _BUFFER_SIZE - 1
    SIZE_POINTER = Pointer("rsp", _SIZE)


class NameQuery(NamedTuple):
    """A function of the runtime's that names a kernel: in the buffer if it is given one, or else by its result."""

    function: str
    arguments: tuple[Given | int, ...]


class Launcher(NamedTuple):
    """A function that launches. Without a `query`, any kernels; with one, that whose handle is the `argument`."""

    function: str
    query: NameQuery | None = None
    argument: int = 0


class Runtime(NamedTuple):
    # The beginning of its library's name.
    library: str
    launchers: Sequence[Launcher]


def hashed(name: str) -> int:
    value = _SEED
    for byte in name.encode():
        value = (value ^ byte) * _FACTOR % 2**64
    return value


def write_noting(asm: Routines, area: Area) -> None:
    """It takes the kernel's name, or 0."""
    with asm.routine(_NOTE_LAUNCH, 32) as done:
        asm.move("r12", ANY_KERNEL)
        with asm.block() as has_hash:
            asm.jump_if("rdi", "E", 0, has_hash)
            asm.move("r13", _SEED)
            with asm.loop():
                asm("MOVZX_R32_RM8", "eax", Memory("rdi"))
                asm.jump_if("rax", "E", 0, has_hash)
                asm.apply("XOR", "r13", "rax")
                asm.move("rax", _FACTOR)
                asm.apply("IMUL", "r13", "rax")
                asm.move("r12", "r13")
                asm.apply("ADD", "rdi", 1)
        asm.call(NOTE_STACK)
        asm.move("r13", "rax")
        # The pair's note has a third word, which is set once the pair has a row.
        asm.store("rsp", "r12", "r13", 0)
        asm.call(KEEP, "rsp", 3)
        has_row = Memory("rax", HEADER_SIZE + 16)
        asm.move("rcx", area.own)
        with asm.block() as has_room:
            asm.jump_if("rax", "NE", 0, has_room)
            asm.move(Memory("rcx"), MAX_ROWS + 1)
            asm("JMP_REL32_64", done)
        asm.jump_if("rax", "E", has_row, done)
        asm.move("rdx", 1)
        asm("LOCK XADD_RM64_R64", Memory("rcx"), "rdx")
        asm.jump_if("rdx", "AE", MAX_ROWS, done)
        asm.apply("SHL", "rdx", ROW.size.bit_length() - 1)
        asm.apply("ADD", "rdx", area.own + ROWS_START)
        asm.store("rdx", "r12", "r13")
        # Last, or another thread's launch from the same place might run before the row is there.
        asm.move(has_row, "rax")


def write_stand_in(asm: Routines, launcher: Launcher, query: int) -> None:
    """It runs on into the code that follows it. `query` is that function's address, or 0."""
    with asm.routine(launcher.function, _BUFFER + _BUFFER_SIZE, returns=False):
        asm.store("rsp", *ARGUMENTS)
        asm.move("rbx", ARGUMENTS[launcher.argument])
        asm.move("r12", 0)
        if launcher.query and query:
            _ask_name(asm, query, launcher.query.arguments)
        asm.call(_NOTE_LAUNCH, "r12")
        for index, register in enumerate(ARGUMENTS):
            asm.move(register, Memory("rsp", 8 * index))


def _ask_name(asm: Routines, function: int, arguments: Sequence[Given | int]) -> None:
    """Into r12. The buffer stays empty if the runtime refuses."""
    values: list[Value] = [each.value if isinstance(each, Given) else each for each in arguments]
    with asm.block() as done:
        asm.jump_if("rbx", "E", 0, done)
        asm.move(Memory("rsp", _SIZE), Given.SIZE.value)
        for offset in (0, _BUFFER_SIZE - 8):
            asm.move(Memory("rsp", _BUFFER + offset), 0)
        asm.call(function, *values)
        if Given.BUFFER in arguments:
            # A name that fills it may have been cut short.
            asm.jump_if("r12", "NE", Memory("rsp", _BUFFER + _BUFFER_SIZE - 8), done)
        asm.move("r12", Given.BUFFER.value if Given.BUFFER in arguments else "rax")
