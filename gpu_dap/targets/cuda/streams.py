"""The code that has each CUDA stream tell which launch it has come to. No I/O.

Before a launch, the stream is given one more piece of work: to write the address of the launch's note into its row of
a table. Where the program itself waits for a stream, the row is cleared. So no stream waits for anything new.
"""

from __future__ import annotations

import enum
import struct
from typing import NamedTuple

from gpu_dap.targets.host.assembler import THREAD_BASE, Label, Memory
from gpu_dap.targets.host.origins.noting import KEEP, NOTE_STACK, Area
from gpu_dap.targets.host.origins.routines import ARGUMENTS, Pointer, Routines

# A row has its stream's key, its context, and how far into our pages the note is.
ROW = struct.Struct("<QQI12x")
_CONTEXT, _NOTE = 8, 16
IDLE, UNNOTED = 0, 1
# Before the rows: how many launches there have been, and whether a stream has found no row.
_LAUNCHES, HAS_OVERFLOWED, ROWS_START, TABLE_SIZE = 0, 8, ROW.size, 1 << 15
_LEGACY, _PER_THREAD, _TWIN = 1, 2, "_ptsz"
_DEVICE_POINTER, _PORTABLE_AND_MAPPED = 3, 3
MARK = "mark_stream"
_ON_STACK = 6


class Does(enum.Enum):
    LAUNCH = enum.auto()
    CONFIGURED_LAUNCH = enum.auto()
    REPLAY = enum.auto()
    AWAIT_STREAM = enum.auto()
    AWAIT_CONTEXT = enum.auto()


class Entry(NamedTuple):
    """A function of the driver's, and which of its arguments names the stream or the context."""

    name: str
    does: Does
    argument: int | None


def with_twin(function: str) -> tuple[str, str]:
    """For one that takes a stream. In its twin, the default stream is the thread's own."""
    return function, function + _TWIN


def name_default_stream(asm: Routines, function: str) -> None:
    """If rbx has no stream."""
    with asm.block() as is_named:
        asm.jump_if("rbx", "NE", 0, is_named)
        asm.move("rbx", _PER_THREAD if function.endswith(_TWIN) else _LEGACY)


_WITH_STREAMS = (
    Entry("cuLaunchKernel", Does.LAUNCH, 8),
    Entry("cuLaunchCooperativeKernel", Does.LAUNCH, 8),
    Entry("cuLaunchKernelEx", Does.CONFIGURED_LAUNCH, 0),
    Entry("cuGraphLaunch", Does.REPLAY, 1),
    Entry("cuStreamSynchronize", Does.AWAIT_STREAM, 0),
    Entry("cuEventRecord", Does.AWAIT_STREAM, 1),
    Entry("cuEventRecordWithFlags", Does.AWAIT_STREAM, 1),
)
ENTRIES = (
    *(each._replace(name=name) for each in _WITH_STREAMS for name in with_twin(each.name)),
    Entry("cuCtxSynchronize", Does.AWAIT_CONTEXT, None),
    Entry("cuCtxSynchronize_v2", Does.AWAIT_CONTEXT, 0),
)


class Driver(NamedTuple):
    """The addresses of the functions that our code calls."""

    cuCtxGetCurrent: int
    cuStreamIsCapturing: int
    cuPointerGetAttributes: int
    cuMemHostRegister_v2: int
    cuStreamWriteValue32_v2: int


def write_marking(asm: Routines, area: Area, driver: Driver) -> None:
    """It takes a stream, and the word for its row."""
    context, status, attribute, pointer, on_device = (Memory("rsp", 8 * word) for word in range(5))
    with asm.routine(MARK, 48) as done:
        asm.move("r12", "rdi")
        asm.move("r13", "rsi")
        for word in (context, status):
            asm.move(word, 0)
        asm.call(driver.cuCtxGetCurrent, Pointer(*context))
        asm.move("r14", context)
        asm.jump_if("r14", "E", 0, done)
        # What is captured runs when its graph is launched.
        asm.call(driver.cuStreamIsCapturing, "r12", Pointer(*status))
        asm("OR_R32_RM32", "eax", status)
        asm("JNE_REL32_64", done)
        _find_row(asm, area, done)
        asm.move(attribute, _DEVICE_POINTER)
        asm.move(pointer, Pointer(*on_device))
        # The table has to be made known again after a reset.
        with asm.block() as is_mapped:
            for is_retry in (False, True):
                if is_retry:
                    asm.jump_if("r13", "E", IDLE, done)
                    asm.call(driver.cuMemHostRegister_v2, area.own, area.own_size, _PORTABLE_AND_MAPPED)
                asm.move(on_device, 0)
                asm.call(
                    driver.cuPointerGetAttributes, 1, Pointer(*attribute), Pointer(*pointer), Pointer("rbx", _NOTE)
                )
                asm.move("r15", on_device)
                asm.jump_if("r15", "NE", 0, is_mapped)
            _note_overflow(asm, area, done)
        asm.call(driver.cuStreamWriteValue32_v2, "r12", "r15", "r13", 0)


def _note_overflow(asm: Routines, area: Area, done: Label) -> None:
    asm.move("rax", area.own + HAS_OVERFLOWED)
    asm.move(Memory("rax"), 1)
    asm("JMP_REL32_64", done)


def _find_row(asm: Routines, area: Area, done: Label) -> None:
    """Into rbx, for the stream in r12 and the context in r14. Each context, and each thread, has a default stream."""
    asm.move("rdx", "r12")
    with asm.block() as has_key:
        asm.jump_if("r12", "A", _PER_THREAD, has_key)
        asm.move("rdx", "r14")
        asm.jump_if("r12", "E", _LEGACY, has_key)
        asm.apply("ROL", "rdx", 32)
        asm.apply("XOR", "rdx", Memory(THREAD_BASE))
    asm.move("rbx", area.own + ROWS_START)
    with asm.block() as found:
        with asm.loop() as is_full:
            asm.jump_if("rbx", "AE", area.own + TABLE_SIZE, is_full)
            asm.move("rax", Memory("rbx"))
            with asm.block() as is_taken:
                asm.jump_if("rax", "NE", 0, is_taken)
                asm.jump_if("r13", "E", IDLE, done)
                asm("LOCK CMPXCHG_RM64_R64", Memory("rbx"), "rdx")
                asm("JE_REL32_64", found)
            asm.jump_if("rax", "E", "rdx", found)
            asm.apply("ADD", "rbx", ROW.size)
        _note_overflow(asm, area, done)
    asm.move(Memory("rbx", _CONTEXT), "r14")


def _argument(index: int) -> Memory:
    """A stand-in keeps those of the registers above its copy of the others."""
    return Memory("rsp", 8 * (index - len(ARGUMENTS) if index >= len(ARGUMENTS) else _ON_STACK + index))


_WORDS = Memory("rsp", 8 * (_ON_STACK + len(ARGUMENTS)))


def write_stand_in(asm: Routines, area: Area, driver: Driver, entry: Entry, original: str) -> None:
    with asm.routine(entry.name, _WORDS.offset + 32):
        for index, register in enumerate(ARGUMENTS):
            asm.move(_argument(index), register)
        for index in range(_ON_STACK) if entry.does is Does.LAUNCH else ():
            asm.move(_argument(len(ARGUMENTS) + index), Memory("rbp", 16 + 8 * index))
        asm.move("rbx", 0 if entry.argument is None else _argument(entry.argument))
        if entry.does is Does.AWAIT_CONTEXT:
            asm.move("r12", area.own + _LAUNCHES)
            asm.move("r13", Memory("r12"))
        else:
            _mark(asm, area, entry)
        asm.call(original, *map(_argument, range(len(ARGUMENTS))))
        if entry.does is Does.AWAIT_CONTEXT:
            asm.move("r14", "rax")
            _clear_context(asm, area, driver)
            asm.move("rax", "r14")


def _mark(asm: Routines, area: Area, entry: Entry) -> None:
    """A launch's note has that of its stack, and then its grid, if it is a single kernel."""
    with asm.block() as done:
        sizes = [_argument(index) for index in range(1, 7)] if entry.does is Does.LAUNCH else []
        if entry.does is Does.CONFIGURED_LAUNCH:
            asm.jump_if("rbx", "E", 0, done)
            sizes = [Memory("rbx", 4 * index) for index in range(6)]
        for index, size in enumerate(sizes):
            asm("MOV_R32_RM32", "eax", size)
            asm("MOV_RM32_R32", Memory("rsp", _WORDS.offset + 8 + 4 * index), "eax")
        if entry.does is Does.CONFIGURED_LAUNCH:
            asm.move("rbx", Memory("rbx", 32))
        name_default_stream(asm, entry.name)
        asm.move("r12", IDLE)
        if entry.does is not Does.AWAIT_STREAM:
            asm.move("rax", area.own + _LAUNCHES)
            asm("LOCK INC_RM64", Memory("rax"))
            asm.call(NOTE_STACK)
            asm.move(_WORDS, "rax")
            asm.call(KEEP, Pointer(*_WORDS), 1 + len(sizes) // 2)
            asm.move("r12", UNNOTED)
            with asm.block() as has_no_room:
                asm.jump_if("rax", "E", 0, has_no_room)
                asm.apply("SUB", "rax", area.start)
                asm.move("r12", "rax")
        asm.call(MARK, "rbx", "r12")


def _clear_context(asm: Routines, area: Area, driver: Driver) -> None:
    """That in rbx, or else the current one. Not after a failure, or if another thread has launched meanwhile."""
    with asm.block() as done:
        asm("TEST_RM32_R32", "eax", "eax")
        asm("JNE_REL32_64", done)
        with asm.block() as is_named:
            asm.jump_if("rbx", "NE", 0, is_named)
            asm.call(driver.cuCtxGetCurrent, Pointer(*_WORDS))
            asm.move("rbx", _WORDS)
        asm.move("rdx", area.own + ROWS_START)
        with asm.loop():
            asm.jump_if("r13", "NE", Memory("r12"), done)
            asm.jump_if("rdx", "AE", area.own + TABLE_SIZE, done)
            asm.move("rax", Memory("rdx"))
            asm.jump_if("rax", "E", 0, done)
            with asm.block() as is_anothers:
                asm.jump_if("rbx", "NE", Memory("rdx", _CONTEXT), is_anothers)
                asm.move(Memory("rdx", _NOTE), IDLE)
            asm.apply("ADD", "rdx", ROW.size)
