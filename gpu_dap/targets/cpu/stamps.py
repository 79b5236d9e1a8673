"""The code that numbers launches inside the program, and the memory that it shares with us and with probes. No I/O.

It takes the place of two virtual functions of the runtime, and goes on to them. Before each work-group it gives the
launch a *stamp*, unless that has one, and copies the stamp and the grid to the thread's own memory. It needs us only
for a kernel that it hasn't seen: then it calls the *bell*, a function of the runtime that does nothing and has a hook.

It never moves the stack pointer, so the debugger can unwind a thread that is in it.
"""

from __future__ import annotations

import struct
from collections.abc import Sequence
from dataclasses import dataclass

from gpu_dap.expressions.probes import frame_address, load
from gpu_dap.targets.cpu.geometry import DIMENSIONS, ENTRY, GRID_WORDS, SPARE, RuntimeArguments
from gpu_dap.targets.host.assembler import THREAD_BASE, Assembler, Label, Memory

# A stamp has these three flags, the index of its kernel's name, and the launch's number.
_STAMPED, UNCOUNTED, REDUCTION, _INDEX_SHIFT = 1 << 63, 1 << 62, 1 << 60, 44
# An uncounted launch's number is beyond any that a filter can name.
NUMBER_MASK = UNCOUNTED | (1 << _INDEX_SHIFT) - 1
# In a stamp's place while one thread is fetching it.
_CLAIMED = 1 << 61

# glibc keeps 512 bytes from here in each thread's control block, and no longer uses them.
IN_THREAD = 0x80
# What a thread knows of its group's launch: the grid's words, and then the stamp. With 0 dimensions, it knows nothing.
LAUNCH_WORDS = tuple(load(frame_address(THREAD_BASE, IN_THREAD + 8 * word)) for word in range(GRID_WORDS + 1))
KNOWS_LAUNCH = Memory(THREAD_BASE, IN_THREAD + 8 * DIMENSIONS)
# Where a thread notes the end of the last turn of a group's loop, and of a sub-group's.
MARKS = IN_THREAD + 8 * len(LAUNCH_WORDS), IN_THREAD + 8 * len(LAUNCH_WORDS) + 8
# While a probe calls a function: the probe's stack pointer, which is 0 otherwise, its site, and the steps left.
CALL_STACK, CALL_SITE, CALL_STEPS = (MARKS[-1] + 8 * word for word in (1, 2, 3))
# The runtime's object for the kernel of the thread's latest group, from before it is looked for in the list.
LAST_KERNEL = CALL_STEPS + 8

MAX_NAMES, MAX_ENTRIES = 1 << 16, 1 << 12
NAME_MASK = MAX_NAMES - 1 << _INDEX_SHIFT
# An entry of the list of known kernels.
_NEXT, _KERNEL, _START, _CODE, _COUNTER, ENTRY_GRID = range(0, 48, 8)
_ENTRY_SIZE = ENTRY_GRID + 8 * GRID_WORDS
# Data is apart from the code: a processor runs slowly from a page that is being written.
_PAGE = 4096
AREA_SIZE = 2 * _PAGE + 8 * MAX_NAMES + _ENTRY_SIZE * MAX_ENTRIES
# A ring may go unanswered, if a signal halts the thread right at the bell.
_RINGS = 4

_SEARCH, _SKIP, _UNKNOWN, _UNANSWERED, _FOUND, _NEW_GRID, _COPY, _RUN, _FINISH = map(
    Label, ["search", "skip", "unknown", "unanswered", "found", "new grid", "copy", "run", "finish"]
)


def thread_word(offset: int) -> str:
    """For the debugger."""
    return f"*(long*)(${THREAD_BASE}+{offset})"


def first_stamp(index: int, is_counted: bool, is_reduction: bool) -> int:
    return _STAMPED | UNCOUNTED * (not is_counted) | REDUCTION * is_reduction | index << _INDEX_SHIFT


def name_index(stamp: int) -> int:
    return (stamp >> _INDEX_SHIFT) % MAX_NAMES


def launch_number(stamp: int) -> int | None:
    return stamp & NUMBER_MASK if stamp & _STAMPED and not stamp & UNCOUNTED else None


def packed(words: Sequence[int]) -> bytes:
    return struct.pack(f"<{len(words)}Q", *words)


def packed_entry(following: int, kernel: int, arguments: RuntimeArguments, counter: int) -> bytes:
    """`kernel` is the runtime's object, and `counter` the address of its next stamp."""
    return packed([following, kernel, arguments.start, arguments.entry, counter, *arguments.words[:GRID_WORDS]])


@dataclass(frozen=True)
class Area:
    """The addresses of what lies in our pages. The code comes first."""

    start: int

    @property
    def before_group(self) -> range:
        return range(self.start, self.start + _PAGE // 2)

    @property
    def after_launch(self) -> range:
        return range(self.before_group.stop, self.markers[0])

    @property
    def markers(self) -> tuple[int, int]:
        """The code that writes each of the `MARKS`."""
        return self.start + _PAGE - 128, self.start + _PAGE - 64

    @property
    def first_entry(self) -> int:
        return self.start + _PAGE

    @property
    def wants_grids(self) -> int:
        """While this is set, the bell also rings for a launch whose grid isn't that in its kernel's entry."""
        return self.first_entry + 8

    @property
    def has_missed(self) -> int:
        """Set once a group has run although the bell wasn't answered."""
        return self.first_entry + 16

    @property
    def has_lines(self) -> int:
        """A probe sets this, to have the bell rung at the end of the launch."""
        return self.first_entry + 128

    def counter(self, index: int) -> int:
        return self.start + 2 * _PAGE + 8 * index

    def entry(self, index: int) -> int:
        return self.counter(MAX_NAMES) + _ENTRY_SIZE * (index % MAX_ENTRIES)

    def code_before_group(self, run_group: int, bell: int) -> bytes:
        """Only rax and r8 to r11 change, which hold no argument. The bell may change rax alone."""
        asm = Assembler()
        asm("ENDBR64")
        asm("MOV_RM64_R64", Memory(THREAD_BASE, LAST_KERNEL), "rdi")
        self._find_entry(asm, bell)
        self._stamp(asm, bell)
        asm.put(_COPY)
        asm("MOV_RM64_R64", Memory(THREAD_BASE, IN_THREAD + 8 * GRID_WORDS), "rax")
        for word in range(GRID_WORDS):
            asm("MOV_R64_RM64", "rax", Memory("r10", 8 * word))
            asm("MOV_RM64_R64", Memory(THREAD_BASE, IN_THREAD + 8 * word), "rax")
        asm.put(_RUN)
        _through_rax(asm, "JMP_RM64", run_group)
        return asm.assemble(self.before_group.start, {})[0]

    def code_after_launch(self, finish: int, bell: int) -> bytes:
        asm = Assembler()
        asm("ENDBR64")
        _jump_unless_set(asm, self.has_lines, _FINISH)
        _through_rax(asm, "CALL_RM64", bell)
        asm.put(_FINISH)
        _through_rax(asm, "JMP_RM64", finish)
        return asm.assemble(self.after_launch.start, {})[0]

    def _find_entry(self, asm: Assembler, bell: int) -> None:
        """For the kernel in rdi, into r8. The runtime's arguments, in the block in rsi, go into r10."""
        asm("MOV_R64_IMM64", "r9", _RINGS)
        asm.put(_SEARCH)
        asm("MOV_R64_IMM64", "r8", self.first_entry - _NEXT)
        asm.put(_SKIP)
        asm("MOV_R64_RM64", "r8", Memory("r8", _NEXT))
        asm("TEST_RM64_R64", "r8", "r8")
        asm("JE_REL32_64", _UNKNOWN)
        asm("CMP_R64_RM64", "rdi", Memory("r8", _KERNEL))
        asm("JNE_REL32_64", _SKIP)
        asm("MOV_R64_RM64", "r10", "rsi")
        asm("ADD_R64_RM64", "r10", Memory("r8", _START))
        asm("MOV_R64_RM64", "rax", Memory("r10", 8 * ENTRY))
        asm("CMP_R64_RM64", "rax", Memory("r8", _CODE))
        asm("JNE_REL32_64", _SKIP)
        asm("JMP_REL32_64", _FOUND)
        asm.put(_UNKNOWN)
        asm("DEC_RM64", "r9")
        asm("JS_REL32_64", _UNANSWERED)
        _through_rax(asm, "CALL_RM64", bell)
        asm("JMP_REL32_64", _SEARCH)
        asm.put(_UNANSWERED)
        set_flag(asm, self.has_missed)
        asm("MOV_RM64_IMM32", KNOWS_LAUNCH, 0)
        asm("JMP_REL32_64", _RUN)

    def _stamp(self, asm: Assembler, bell: int) -> None:
        """Into rax. Of the threads that find none, one fetches it and the others wait."""
        stamp = Memory("r10", 8 * SPARE)
        asm.put(_FOUND)
        asm("MOV_R64_RM64", "rax", stamp)
        asm("TEST_RM64_R64", "rax", "rax")
        asm("JS_REL32_64", _COPY)
        asm("MOV_R64_IMM64", "r11", _CLAIMED)
        asm("CMP_R64_RM64", "rax", "r11")
        asm("JE_REL32_64", _FOUND)
        asm("LOCK CMPXCHG_RM64_R64", stamp, "r11")
        asm("JNE_REL32_64", _FOUND)
        asm("MOV_R64_RM64", "rax", Memory("r8", _COUNTER))
        asm("MOV_R64_IMM64", "r11", 1)
        asm("LOCK XADD_RM64_R64", Memory("rax"), "r11")
        asm("MOV_RM64_R64", stamp, "r11")
        _jump_unless_set(asm, self.wants_grids, _FOUND)
        for word in range(GRID_WORDS):
            asm("MOV_R64_RM64", "rax", Memory("r10", 8 * word))
            asm("CMP_R64_RM64", "rax", Memory("r8", ENTRY_GRID + 8 * word))
            asm("JNE_REL32_64", _NEW_GRID)
        asm("JMP_REL32_64", _FOUND)
        asm.put(_NEW_GRID)
        _through_rax(asm, "CALL_RM64", bell)
        asm("JMP_REL32_64", _FOUND)


def set_flag(asm: Assembler, address: int) -> None:
    """Changes rax."""
    asm("MOV_R64_IMM64", "rax", address)
    asm("MOV_RM64_IMM32", Memory("rax"), 1)


def _jump_unless_set(asm: Assembler, flag: int, target: Label) -> None:
    asm("MOV_R64_IMM64", "rax", flag)
    asm("CMP_RM64_IMM32", Memory("rax"), 0)
    asm("JE_REL32_64", target)


def _through_rax(asm: Assembler, code: str, address: int) -> None:
    asm("MOV_R64_IMM64", "rax", address)
    asm(code, "rax")
