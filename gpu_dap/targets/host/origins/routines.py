"""Functions of ours in a program, which both the debugger and the program can unwind a stack through. No I/O."""

from __future__ import annotations

import contextlib
import itertools
import struct
from collections.abc import Iterator
from typing import NamedTuple

from gpu_dap.targets.host.assembler import Assembler, Label, Memory

PREFIX = "__gpu_dap_"
ARGUMENTS = ("rdi", "rsi", "rdx", "rcx", "r8", "r9")
_KEPT = ("rbx", "r12", "r13", "r14", "r15")
_PROLOGUE_SIZE = 13
# DWARF's rules for frames: at a function's entry; through the prologue; and at the last instruction.
_AT_ENTRY = bytes.fromhex("01 00 01 78 10  0c0708 9001")
_IN_PROLOGUE = bytes.fromhex("41 0e10 8602  43 0d06  49 8303 8c04 8d05 8e06 8f07")
_AT_RETURN = bytes.fromhex("0c0708")


class Pointer(NamedTuple):
    """The address of some memory."""

    base: str
    offset: int = 0


Value = str | int | Memory | Pointer


class Routines(Assembler):
    """All operands have 64 bits. A routine may use any register, and its own memory is at rsp."""

    def __init__(self) -> None:
        super().__init__()
        self._names: list[str] = []
        self._numbers = itertools.count()

    def label(self) -> Label:
        return Label(f".{next(self._numbers)}")

    @contextlib.contextmanager
    def routine(self, name: str, size: int = 0, returns: bool = True) -> Iterator[Label]:
        """Gives where to jump in order to return. `size` is a multiple of 16.

        Unless it `returns`, it runs on into the code that follows, with the stack as it was at its entry.
        """
        self._names.append(name)
        self.put(Label(name))
        self.put(b"\x55\x48\x89\xe5")
        for register in _KEPT:
            self("PUSH_R64", register)
        self.apply("SUB", "rsp", size + 8)
        with self.block() as end:
            yield end
        for index, register in enumerate(_KEPT, 1):
            self.move(register, Memory("rbp", -8 * index))
        self.put(b"\xc9\xc3" if returns else b"\xc9\x90")
        self.put(Label(f"{name} end"))

    @contextlib.contextmanager
    def block(self) -> Iterator[Label]:
        """Gives its end."""
        yield (end := self.label())
        self.put(end)

    @contextlib.contextmanager
    def loop(self) -> Iterator[Label]:
        """Gives its end."""
        self.put(start := self.label())
        with self.block() as end:
            yield end
            self("JMP_REL32_64", start)

    def move(self, target: str | Memory, source: Value) -> None:
        """Into memory, it goes by way of r11 unless it is in a register."""
        if isinstance(target, Memory):
            if not isinstance(source, str):
                self.move("r11", source)
            self("MOV_RM64_R64", target, source if isinstance(source, str) else "r11")
        elif isinstance(source, Pointer):
            self("LEA_R64_M", target, Memory(*source))
        else:
            self("MOV_R64_IMM64" if isinstance(source, int) else "MOV_R64_RM64", target, source)

    def store(self, base: str, *values: Value) -> None:
        """As words, one after the other."""
        for index, value in enumerate(values):
            self.move(Memory(base, 8 * index), value)

    def apply(self, operation: str, target: str, source: str | int | Memory) -> None:
        if isinstance(source, int) and operation in ("SHL", "SHR", "ROL"):
            self(f"{operation}_RM64_IMM8", target, source)
        elif isinstance(source, int) and abs(source) < 1 << 31:
            self(f"{operation}_RM64_IMM32", target, source)
        elif isinstance(source, int):
            self.move("r11", source)
            self(f"{operation}_R64_RM64", target, "r11")
        else:
            self(f"{operation}_R64_RM64", target, source)

    def jump_if(self, register: str, condition: str, other: str | int | Memory, target: Label) -> None:
        """The `condition` is spelled as in x86's jumps."""
        self.apply("CMP", register, other)
        self(f"J{condition}_REL32_64", target)

    def call(self, function: int | str, *arguments: Value) -> None:
        """Of the program's, by its address; or ours, by its name."""
        self._pass(ARGUMENTS, arguments)
        if isinstance(function, str):
            self("CALL_REL32_64", Label(function))
        else:
            self.move("rax", function)
            self("CALL_RM64", "rax")

    def system_call(self, number: int, *arguments: Value) -> None:
        self._pass(("rdi", "rsi", "rdx", "r10", "r8", "r9"), arguments)
        self.move("rax", number)
        self.put(b"\x0f\x05")

    def _pass(self, registers: tuple[str, ...], arguments: tuple[Value, ...]) -> None:
        for register, argument in zip(registers, arguments, strict=False):
            self.move(register, argument)

    def spans(self, labels: dict[Label, int]) -> dict[str, range]:
        return {PREFIX + name: range(labels[Label(name)], labels[Label(f"{name} end")]) for name in self._names}


def frame_table(spans: dict[str, range]) -> bytes:
    """An `.eh_frame` section. It holds absolute addresses, so it may lie anywhere."""
    table = _entry(bytes(4) + _AT_ENTRY)
    for span in spans.values():
        rules = _IN_PROLOGUE + struct.pack("<BI", 4, len(span) - _PROLOGUE_SIZE - 1) + _AT_RETURN
        table += _entry(struct.pack("<IQQ", len(table) + 4, span.start, len(span)) + rules)
    return table + bytes(4)


def _entry(contents: bytes) -> bytes:
    contents += bytes(-(len(contents) + 4) % 8)
    return struct.pack("<I", len(contents)) + contents


def symbol_file(code: range, spans: dict[str, range]) -> bytes:
    """An ELF file that tells the debugger the routines' names and frames."""
    names = b"\0.text\0.eh_frame\0.symtab\0.strtab\0" + b"".join(name.encode() + b"\0" for name in spans)

    def named(name: str) -> int:
        return names.index(b"\0" + name.encode() + b"\0") + 1

    symbols = bytes(24) + b"".join(
        struct.pack("<IBBHQQ", named(name), 0x12, 0, 1, span.start, len(span)) for name, span in spans.items()
    )
    # Each with its type, its flags, its contents, the section that it refers to, and the size of an entry.
    sections = [(".eh_frame", 1, 0, frame_table(spans), 0, 0), (".symtab", 2, 0, symbols, 4, 24)]
    sections += [(".strtab", 3, 0, names, 0, 0)]
    header = struct.Struct("<IIQQQQIIQQ")
    headers, body = bytes(64) + header.pack(named(".text"), 8, 6, code.start, 0, len(code), 0, 0, 1, 0), b""
    for name, kind, flags, contents, link, size in sections:
        headers += header.pack(
            named(name), kind, flags, 0, 6 * 64 + len(body), len(contents), link, bool(link), 1, size
        )
        body += contents
    start = struct.pack("<16sHHIQQQIHHHHHH", b"\x7fELF\2\1\1", 2, 62, 1, 0, 0, 64, 0, 64, 0, 0, 64, 5, 4)
    return start + headers + body
