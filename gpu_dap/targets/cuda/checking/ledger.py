"""The program's allocations, which stand-ins for the driver's functions list in its own memory. No I/O.

The list is sorted, and the GPU reads it. Each allocation gets a margin after it, so that no other is right behind.
"""

from __future__ import annotations

import enum
import struct
from typing import NamedTuple

from gpu_dap.targets.cuda.streams import name_default_stream, with_twin
from gpu_dap.targets.findings import UNWRITTEN
from gpu_dap.targets.host.assembler import Label, Memory
from gpu_dap.targets.host.origins.routines import ARGUMENTS, Pointer, Routines

MARGIN = 1024
SIZE = 1 << 21
_LOCK, COUNT, _SERIAL, _HAS_OVERFLOWED, ENTRIES, ENTRY = 0, 8, 16, 24, 32, 16
# An entry is a start, and a word that has the size, these flags and a serial number.
SIZE_BITS = 40
RELEASED, _POOLED, _HOSTS = (1 << SIZE_BITS + bit for bit in range(3))
_ENTER, _RELEASE, _FILL = "enter_allocation", "release_allocation", "fill_allocation"
_NON_BLOCKING = 1


class Block(NamedTuple):
    span: range
    is_released: bool = False
    # A pool keeps what is released.
    is_pooled: bool = False
    # Pinned or managed, and so among other memory that a kernel may use.
    is_hosts: bool = False
    # Of a module's variable.
    name: str = ""


class Header(NamedTuple):
    is_changing: int
    entries: int
    serial: int
    has_overflowed: int


def header(data: bytes) -> Header:
    return Header._make(struct.unpack("<4Q", data))


def blocks(data: bytes) -> list[Block]:
    return [
        Block(range(start, start + word % RELEASED), bool(word & RELEASED), bool(word & _POOLED), bool(word & _HOSTS))
        for start, word in struct.iter_unpack("<2Q", data)
    ]


class Does(enum.Enum):
    ALLOCATE = enum.auto()
    ALLOCATE_ROWS = enum.auto()
    RELEASE = enum.auto()


class Entry(NamedTuple):
    """A function of the driver's."""

    name: str
    does: Does
    flags: int = 0
    # Which argument names the stream.
    stream: int | None = None
    is_filled: bool = True


_IN_STREAMS = (
    Entry("cuMemAllocAsync", Does.ALLOCATE, _POOLED, 2),
    Entry("cuMemAllocFromPoolAsync", Does.ALLOCATE, _POOLED, 3),
    Entry("cuMemFreeAsync", Does.RELEASE, stream=1),
)
FUNCTIONS = (
    Entry("cuMemAlloc_v2", Does.ALLOCATE),
    Entry("cuMemAllocPitch_v2", Does.ALLOCATE_ROWS),
    Entry("cuMemAllocManaged", Does.ALLOCATE, _HOSTS),
    Entry("cuMemHostAlloc", Does.ALLOCATE, _HOSTS, is_filled=False),
    Entry("cuMemAllocHost_v2", Does.ALLOCATE, _HOSTS, is_filled=False),
    Entry("cuMemFree_v2", Does.RELEASE),
    Entry("cuMemFreeHost", Does.RELEASE),
    *(each._replace(name=name) for each in _IN_STREAMS for name in with_twin(each.name)),
)


class Driver(NamedTuple):
    """The addresses of the functions that our code calls."""

    cuStreamIsCapturing: int
    cuStreamCreate: int
    cuStreamSynchronize: int
    cuStreamDestroy_v2: int
    cuMemsetD32Async: int


def write_routines(asm: Routines, ledger: int, driver: Driver) -> None:
    _write_enter(asm, ledger)
    with asm.routine(_RELEASE):
        # It takes a start, and gives its word. If that is the second argument, it is marked.
        _lock(asm, ledger)
        asm.move("rax", 0)
        with asm.loop() as done:
            asm.jump_if("r12", "AE", "r13", done)
            asm.apply("ADD", "r12", ENTRY)
            with asm.block() as is_another:
                asm.jump_if("rdi", "NE", Memory("r12", -ENTRY), is_another)
                asm.move("rax", Memory("r12", 8 - ENTRY))
                asm.jump_if("rax", "NE", "rsi", done)
                asm.apply("OR", "rsi", RELEASED)
                asm.move(Memory("r12", 8 - ENTRY), "rsi")
        asm.move(Memory("rbx", _LOCK), 0)
    with asm.routine(_FILL, 16) as done:
        # It takes a start and a number of words. A stream of its own waits for none of the program's.
        asm.move("r12", "rdi")
        asm.move("r13", "rsi")
        asm.call(driver.cuStreamCreate, Pointer("rsp"), _NON_BLOCKING)
        _unless_it_worked(asm, done)
        asm.call(driver.cuMemsetD32Async, "r12", UNWRITTEN, "r13", Memory("rsp"))
        asm.call(driver.cuStreamSynchronize, Memory("rsp"))
        asm.call(driver.cuStreamDestroy_v2, Memory("rsp"))


def _unless_it_worked(asm: Routines, target: Label) -> None:
    asm("TEST_RM32_R32", "eax", "eax")
    asm("JNE_REL32_64", target)


def _lock(asm: Routines, ledger: int) -> None:
    """Leaves the ledger in rbx, its first entry in r12, and their end in r13."""
    asm.move("rbx", ledger)
    with asm.loop() as is_ours:
        asm.move("rax", 0)
        asm("LOCK CMPXCHG_RM64_R64", Memory("rbx", _LOCK), "rbx")
        asm("JE_REL32_64", is_ours)
    asm.move("r12", Pointer("rbx", ENTRIES))
    asm.move("r13", Memory("rbx", COUNT))
    asm.apply("SHL", "r13", 4)
    asm.apply("ADD", "r13", "r12")


def _write_enter(asm: Routines, ledger: int) -> None:
    """It takes a start, a size and flags. The entry replaces those that it overlaps, from r12 up to r14."""
    with asm.routine(_ENTER):
        _lock(asm, ledger)
        with asm.loop() as is_found:
            asm.jump_if("r12", "AE", "r13", is_found)
            asm.move("rax", Memory("r12", 8))
            asm.apply("AND", "rax", RELEASED - 1)
            asm.apply("ADD", "rax", Memory("r12"))
            asm.jump_if("rax", "A", "rdi", is_found)
            asm.apply("ADD", "r12", ENTRY)
        asm.move("r14", "r12")
        asm.move("rax", "rdi")
        asm.apply("ADD", "rax", "rsi")
        with asm.loop() as is_beyond:
            asm.jump_if("r14", "AE", "r13", is_beyond)
            asm.jump_if("rax", "BE", Memory("r14"), is_beyond)
            asm.apply("ADD", "r14", ENTRY)
        with asm.block() as done:
            with asm.block() as has_room:
                asm.jump_if("r13", "B", ledger + SIZE, has_room)
                asm.move(Memory("rbx", _HAS_OVERFLOWED), 1)
                asm("JMP_REL32_64", done)
            _move_the_rest(asm)
            asm("INC_RM64", Memory("rbx", _SERIAL))
            asm.move("rax", Memory("rbx", _SERIAL))
            asm.apply("SHL", "rax", SIZE_BITS + 3)
            asm.apply("OR", "rax", "rsi")
            asm.apply("OR", "rax", "rdx")
            asm.store("r12", "rdi", "rax")
        asm.move(Memory("rbx", _LOCK), 0)


def _move_the_rest(asm: Routines) -> None:
    """The entries from r14 to r13 come to follow that at r12. Each moves whole, as a kernel may be reading."""

    def copy(target: Memory, source: Memory) -> None:
        asm("MOVUPS_XMM_XMMM128", "xmm0", source)
        asm("MOVUPS_XMMM128_XMM", target, "xmm0")

    with asm.block() as moved:
        with asm.block() as overlaps:
            asm.jump_if("r14", "NE", "r12", overlaps)
            asm.move("r15", Pointer("r13", ENTRY))
            with asm.loop():
                asm.jump_if("r13", "BE", "r12", moved)
                copy(Memory("r13"), Memory("r13", -ENTRY))
                asm.apply("SUB", "r13", ENTRY)
        asm.move("r15", Pointer("r12", ENTRY))
        with asm.block() as shrinks:
            asm.jump_if("r14", "NE", "r15", shrinks)
            asm.move("r15", "r13")
            asm("JMP_REL32_64", moved)
        with asm.loop():
            asm.jump_if("r14", "AE", "r13", moved)
            copy(Memory("r15"), Memory("r14"))
            asm.apply("ADD", "r14", ENTRY)
            asm.apply("ADD", "r15", ENTRY)
    asm.apply("SUB", "r15", "rbx")
    asm.apply("SUB", "r15", ENTRIES)
    asm.apply("SHR", "r15", 4)
    asm.move(Memory("rbx", COUNT), "r15")


_SAVED = [Memory("rsp", 8 * index) for index in range(len(ARGUMENTS))]
_STATUS = Memory("rsp", 8 * len(ARGUMENTS))


def write_stand_in(asm: Routines, driver: Driver, entry: Entry, original: str, fills: bool) -> None:
    with asm.routine(entry.name, 64) as done:
        asm.store("rsp", *ARGUMENTS)
        with asm.block() as is_not_ours:
            if entry.stream is not None:
                _stream_unless_captured(asm, driver, entry, is_not_ours)
            if entry.does is Does.RELEASE:
                _release(asm, driver, entry, original, done)
            else:
                _allocate(asm, entry, original, is_not_ours, done)
                if fills and entry.is_filled:
                    _fill(asm, driver, entry)
                asm.call(_ENTER, "r13", "r12", entry.flags)
            asm.move("rax", 0)
            asm("JMP_REL32_64", done)
        asm.call(original, *_SAVED)


def _stream_unless_captured(asm: Routines, driver: Driver, entry: Entry, is_captured: Label) -> None:
    """Into rbx. A graph allocates only when it is launched."""
    asm.move("rbx", _SAVED[entry.stream or 0])
    name_default_stream(asm, entry.name)
    asm.move(_STATUS, 0)
    asm.call(driver.cuStreamIsCapturing, "rbx", Pointer(*_STATUS))
    asm("OR_R32_RM32", "eax", _STATUS)
    asm("JNE_REL32_64", is_captured)


def _allocate(asm: Routines, entry: Entry, original: str, is_not_ours: Label, failed: Label) -> None:
    """Leaves the size in r12, and the start in r13."""
    has_rows = entry.does is Does.ALLOCATE_ROWS
    count = _SAVED[3 if has_rows else 1]
    asm.move("r12", count)
    asm.jump_if("r12", "E", 0, is_not_ours)
    asm.jump_if("r12", "AE", RELEASED, is_not_ours)
    asm.move("rax", Pointer("r12", 1 if has_rows else MARGIN))
    asm.move(count, "rax")
    asm.call(original, *_SAVED)
    _unless_it_worked(asm, failed)
    if has_rows:
        asm.move("rax", _SAVED[1])
        asm.apply("IMUL", "r12", Memory("rax"))
    asm.move("r13", _SAVED[0])
    asm.move("r13", Memory("r13"))


def _fill(asm: Routines, driver: Driver, entry: Entry) -> None:
    asm.move("r14", Pointer("r12", 3))
    asm.apply("SHR", "r14", 2)
    if entry.stream is None:
        asm.call(_FILL, "r13", "r14")
    else:
        asm.call(driver.cuMemsetD32Async, "r13", UNWRITTEN, "r14", "rbx")


def _release(asm: Routines, driver: Driver, entry: Entry, original: str, failed: Label) -> None:
    """It is marked once the kernels before have ended, unless another thread has got its place meanwhile."""
    if entry.stream is not None:
        asm.call(driver.cuStreamSynchronize, "rbx")
    asm.call(_RELEASE, _SAVED[0], 0)
    asm.move("r12", "rax")
    asm.call(original, *_SAVED)
    _unless_it_worked(asm, failed)
    asm.call(_RELEASE, _SAVED[0], "r12")
