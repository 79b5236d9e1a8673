"""Linux's ptrace on x86-64. Only the thread that has seized a task may act on it."""

from __future__ import annotations

import ctypes
import os
import signal
from collections.abc import Callable

CONTINUE, DETACH, TO_SYSCALL, SEIZE, INTERRUPT = 7, 17, 24, 0x4206, 0x4207
FORK, VFORK, CLONE, EXEC, STOP = 1, 2, 3, 4, 128
MARK_SYSCALLS = 1
# Every event above, system calls told from traps, and death with the tracer.
OPTIONS = 0x1F | 1 << 20
SYSCALL_STOP = signal.SIGTRAP | 0x80
ALL_TASKS = 0x40000000
# A system call has the negative of this as its result until it has been made.
NO_RESULT_YET = 38

_GET_REGISTERS, _SET_REGISTERS, _GET_MESSAGE = 12, 13, 0x4201
_POKE_USER, _GET_MASK, _SET_MASK = 6, 0x420A, 0x420B
# In `struct user`: the debug register that turns the others on.
_DEBUG_CONTROL = 904
_TKILL = 200
_NAMES = "r15 r14 r13 r12 rbp rbx r11 r10 r9 r8 rax rcx rdx rsi rdi orig_rax rip cs flags rsp ss fsb gsb ds es fs gs"

_libc = ctypes.CDLL(None, use_errno=True)


class Registers(ctypes.Structure):
    _fields_ = [(name, ctypes.c_long) for name in _NAMES.split()]


def _checked(function: Callable[..., int], *arguments: int) -> None:
    if function(*map(ctypes.c_long, arguments)) < 0:
        raise OSError(ctypes.get_errno(), os.strerror(ctypes.get_errno()))


def request(what: int, task: int, data: int = 0, address: int = 0) -> None:
    _checked(_libc.ptrace, what, task, address, data)


def registers(task: int) -> Registers:
    request(_GET_REGISTERS, task, ctypes.addressof(found := Registers()))
    return found


def set_registers(task: int, values: Registers) -> None:
    request(_SET_REGISTERS, task, ctypes.addressof(values))


def message(task: int) -> int:
    """Of the event that it has stopped at."""
    request(_GET_MESSAGE, task, ctypes.addressof(found := ctypes.c_ulong()))
    return found.value


def blocked(task: int) -> int:
    """Its mask of signals."""
    request(_GET_MASK, task, ctypes.addressof(found := ctypes.c_ulong()), 8)
    return found.value


def block(task: int, mask: int) -> None:
    given = ctypes.c_ulong(mask)
    request(_SET_MASK, task, ctypes.addressof(given), 8)


def clear_watchpoints(task: int) -> None:
    request(_POKE_USER, task, 0, _DEBUG_CONTROL)


def signal_task(task: int, number: int) -> None:
    """That very thread takes it, before it runs another instruction."""
    _checked(_libc.syscall, _TKILL, task, number)
