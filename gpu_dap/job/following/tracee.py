"""What is done to a process while one of its threads is at a ptrace stop."""

from __future__ import annotations

import errno
import functools
import itertools
import os
import re
import struct
from collections.abc import Iterator, Mapping
from pathlib import Path

from elftools.common.exceptions import ELFError
from elftools.elf.elffile import ELFFile
from elftools.elf.sections import SymbolTableSection

from gpu_dap.control.program import libraries_in
from gpu_dap.job.following import ptrace

_PRCTL, _SET_PTRACER = 157, 0x59616D61
_SYSCALL, _TRAP = b"\x0f\x05", b"\xcc"
_ARGUMENTS = ("rdi", "rsi", "rdx", "r10", "r8", "r9")
_64_BIT_CODE = 0x33
_AT_BASE = 7
_PAGE = 4096


@functools.lru_cache(maxsize=16)
def _notifier_offset(loader: str) -> int | None:
    try:
        with open(loader, "rb") as file:
            table = ELFFile(file).get_section_by_name(".dynsym")
            found = table.get_symbol_by_name("_dl_debug_state") if isinstance(table, SymbolTableSection) else None
            return int(found[0]["st_value"]) if found else None
    except (OSError, ELFError):
        return None


class Ended(ProcessLookupError):
    def __init__(self, status: int) -> None:
        self.status = status


class Tracee:
    def __init__(self, pid: int) -> None:
        self.pid = pid
        self.threads = {pid}
        # In the function by which the dynamic linker tells debuggers of a library, with the byte that was there.
        self.trap: tuple[int, bytes] | None = None

    def read(self, address: int, count: int) -> bytes:
        with open(f"/proc/{self.pid}/mem", "rb", buffering=0) as memory:
            return os.pread(memory.fileno(), count, address)

    def write(self, address: int, data: bytes) -> None:
        with open(f"/proc/{self.pid}/mem", "r+b", buffering=0) as memory:
            os.pwrite(memory.fileno(), data, address)

    def maps(self) -> str:
        return os.fsdecode(Path(f"/proc/{self.pid}/maps").read_bytes())

    def libraries(self) -> frozenset[str]:
        return libraries_in(self.maps())

    def watch_libraries(self) -> None:
        base = dict(struct.iter_unpack("<QQ", Path(f"/proc/{self.pid}/auxv").read_bytes())).get(_AT_BASE)
        loader = re.search(rf"^{base:x}-[^/\n]*(/.*)$", self.maps(), re.MULTILINE) if base else None
        if base and loader and (offset := _notifier_offset(loader[1])):
            self.trap = base + offset, self.read(base + offset, 1)
            self.write(base + offset, _TRAP)

    def remove_trap(self) -> None:
        if self.trap:
            self.write(*self.trap)

    def is_past_trap(self, task: int) -> bool:
        return bool(self.trap and ptrace.registers(task).rip == self.trap[0] + 1)

    def return_from_trap(self, task: int) -> None:
        """The function is empty."""
        registers = ptrace.registers(task)
        (registers.rip,) = struct.unpack("<q", self.read(registers.rsp, 8))
        registers.rsp += 8
        ptrace.set_registers(task, registers)

    def postpone_syscall(self, task: int) -> None:
        """At its entry. It is made when the thread next runs."""
        registers = ptrace.registers(task)
        registers.rax, registers.orig_rax = registers.orig_rax, -1
        registers.rip -= len(_SYSCALL)
        ptrace.set_registers(task, registers)

    def set_variables(self, variables: Mapping[str, str]) -> None:
        """Straight after an exec. The program finds its arguments and variables through the top of its stack."""
        if not variables:
            return
        registers = ptrace.registers(self.pid)
        words = self._words_from(registers.rsp)
        arguments = [count := next(words), *itertools.islice(words, count + 1)]
        old = list(itertools.takewhile(bool, words))
        auxiliary = Path(f"/proc/{self.pid}/auxv").read_bytes()
        texts = Path(f"/proc/{self.pid}/environ").read_bytes().split(b"\0")
        kept = [at for at, text in zip(old, texts, strict=False) if os.fsdecode(text.split(b"=")[0]) not in variables]
        new = [os.fsencode(f"{name}={value}\0") for name, value in variables.items()]
        *starts, _ = itertools.accumulate(map(len, new), initial=registers.rsp - sum(map(len, new)))
        pointers = [*arguments, *kept, *starts, 0]
        table = struct.pack(f"<{len(pointers)}Q", *pointers) + auxiliary
        registers.rsp = (starts[0] - len(table)) & -16
        self.write(registers.rsp, table.ljust(starts[0] - registers.rsp, b"\0") + b"".join(new))
        ptrace.set_registers(self.pid, registers)

    def _words_from(self, address: int) -> Iterator[int]:
        while True:
            data = self.read(address, _PAGE - address % _PAGE)
            yield from (word for (word,) in struct.iter_unpack("<Q", data))
            address += len(data)

    def allow_our_debuggers(self, task: int) -> None:
        """Yama lets only an ancestor attach, unless the process names another."""
        self.system_call(task, _PRCTL, _SET_PTRACER, os.getpid())

    def system_call(self, task: int, number: int, *arguments: int) -> int:
        """Gives its result. Raises `Ended` if the thread ends meanwhile."""
        vdso = re.search(r"^(\w+)-(\w+) .*\[vdso\]$", self.maps(), re.MULTILINE)
        start, end = (int(vdso[1], 16), int(vdso[2], 16)) if vdso else (0, 0)
        saved, call = ptrace.registers(task), ptrace.registers(task)
        if not vdso or saved.cs != _64_BIT_CODE or (offset := self.read(start, end - start).find(_SYSCALL)) < 0:
            return -errno.ENOSYS
        call.rip, call.rax, call.orig_rax = start + offset, number, -1
        for register, argument in zip(_ARGUMENTS, arguments, strict=False):
            setattr(call, register, argument)
        stops, signals = 0, []
        # It stops as the call begins and ends; before that, perhaps at the end of the one that it was in.
        while stops < 2:
            if not stops:
                ptrace.set_registers(task, call)
            ptrace.request(ptrace.TO_SYSCALL, task)
            if not os.WIFSTOPPED(status := os.waitpid(task, ptrace.ALL_TASKS)[1]):
                raise Ended(status)
            if os.WSTOPSIG(status) == ptrace.SYSCALL_STOP:
                stops += ptrace.registers(task).rip != call.rip
            elif not status >> 16:
                signals.append(os.WSTOPSIG(status))
        result: int = ptrace.registers(task).rax
        ptrace.set_registers(task, saved)
        for each in signals:
            ptrace.signal_task(task, each)
        return result
