"""The code that a patched line jumps to, and how to get a thread out of it again. No I/O.

It saves the registers that it uses, and runs the probes' tests. An item that matches none goes on. One that matches
takes a ticket, if its probe records; while tickets last, it leaves a record and goes on too. Any other comes to a `nop`
that has a breakpoint. Last come the instructions that the jump has covered, and a jump back.
"""

from __future__ import annotations

import functools
from collections.abc import Sequence
from dataclasses import dataclass

from gpu_dap.targets.cpu.instructions import Instruction
from gpu_dap.targets.cpu.items import reads_the_launch
from gpu_dap.targets.cpu.machine_code import CompiledFunction
from gpu_dap.targets.cpu.probes import Probe
from gpu_dap.targets.cpu.stamps import KNOWS_LAUNCH, set_flag
from gpu_dap.targets.cpu.x86 import SCRATCH, Generator, slots_needed, uses_x87
from gpu_dap.targets.cpu.x87 import EMPTYING
from gpu_dap.targets.host.assembler import Assembler, Label, Memory

JUMP_SIZE = 5
REACH = 1 << 30
# A probe's buffer has the next ticket, the number of tickets, and then the records, of 8-byte words.
QUOTA, RECORDS = 8, 16
TICKET_REGISTER = "rdx"
# In the frame: the saved registers, and then the record that is being made.
_SAVED = {register: 16 * index for index, register in enumerate(SCRATCH)}
RECORD_IN_FRAME = 16 * len(SCRATCH)
# What a function may use below its stack pointer.
_RED_ZONE = 128
_SAVING, _TESTING, _TICKETED, _PASSING, _PASSED, _MATCHING, _TRAP, _MOVED, _BACK = map(
    Label, ["saving", "testing", "ticketed", "passing", "passed", "matching", "trap", "moved", "back"]
)
_READS_FLAGS = ("j", "set", "cmov", "adc", "sbb")
_ENDS_FLAGS = ("cmp", "test", "add", "sub", "xor", "and", "ucomi", "vucomi", "call", "jmp", "ret")


@functools.lru_cache(maxsize=1024)
def movable(function: CompiledFunction, site: int) -> list[Instruction] | None:
    """The instructions that a jump at `site` would cover, if they can run elsewhere after a comparison."""
    code = function.following(site)
    covered = [instruction for instruction in code[:JUMP_SIZE] if instruction.address < site + JUMP_SIZE]
    targets = function.jump_targets
    if not covered or covered[-1].end < site + JUMP_SIZE or not function.knows_item(site):
        return None
    if any(i.is_jump or i.mnemonic == "call" or "%rip" in "".join(i.operands) for i in covered):
        return None
    if any(instruction.address in targets for instruction in covered[1:]):
        return None
    for instruction in code:
        if instruction.mnemonic.startswith(_ENDS_FLAGS):
            break
        if instruction.mnemonic.startswith(_READS_FLAGS):
            return None
    return covered


@dataclass(frozen=True)
class Trampoline:
    site: int
    original: bytes
    # The jump that takes the original's place.
    patch: bytes
    start: int
    code: bytes
    frame_size: int
    labels: dict[Label, int]
    uses_x87: bool

    @classmethod
    def build(
        cls, start: int, covered: list[Instruction], probes: Sequence[Probe], buffer: int, keeps: bool, flag: int
    ) -> Trampoline:
        """Only a probe that is alone can have a `buffer`. It counts its matches, and perhaps `keeps` their records.

        With each record it sets the word at `flag`, if there is one.
        """
        site, original = covered[0].address, b"".join(instruction.code for instruction in covered)
        record = (probes[0].record or ()) if keeps else ()
        slots = RECORD_IN_FRAME + 8 * len(record)
        computed = [*(each for probe in probes for each in (probe.test, probe.doubt) if each), *record]
        size = slots + 8 * max(map(slots_needed, computed)) + _RED_ZONE
        asm, jump = Assembler(), Assembler()
        generator = Generator(asm, size, slots, give_up=_MATCHING)
        asm("LEA_R64_M", "rsp", Memory("rsp", -size))
        asm.put(_SAVING)
        for register, offset in _SAVED.items():
            asm("MOVUPS_XMMM128_XMM" if "xmm" in register else "MOV_RM64_R64", Memory("rsp", offset), register)
        asm.put(_TESTING)
        if reads_the_launch([*(probe.test for probe in probes), *record]):
            asm("CMP_RM64_IMM32", KNOWS_LAUNCH, 0)
            asm("JE_REL32_64", _MATCHING)
        for doubt in filter(None, (probe.doubt for probe in probes)):
            generator.value(doubt)
            asm("TEST_RM64_R64", "rax", "rax")
            asm("JNE_REL32_64", _MATCHING)
        for probe in probes:
            generator.value(probe.test)
            asm("TEST_RM64_R64", "rax", "rax")
            asm(*(("JE_REL32_64", _PASSING) if buffer else ("JNE_REL32_64", _MATCHING)))
        for index, value in enumerate(record):
            generator.value(value)
            asm("MOV_RM64_R64", Memory("rsp", RECORD_IN_FRAME + 8 * index), "rax")
        if flag:
            set_flag(asm, flag)
        _take_ticket(asm, buffer, len(record))
        _leave(asm, _PASSING, size, _PASSED)
        asm("JMP_REL32_64", _MOVED)
        _leave(asm, _MATCHING, size, _TRAP)
        asm("NOPD")
        asm.put(_MOVED)
        asm.put(original)
        asm("JMP_REL32_64", _BACK)
        jump("JMP_REL32_64", _BACK)
        code, labels = asm.assemble(start, {_BACK: covered[-1].end})
        patch = jump.assemble(site, {_BACK: start})[0]
        return cls(site, original, patch, start, code, size, labels, any(map(uses_x87, computed)))

    @property
    def trap(self) -> int:
        return self.labels[_TRAP]

    def home(self, address: int) -> int | None:
        """The address in the kernel at which a thread that is in this code can carry on."""
        if not self.start <= address < self.start + len(self.code):
            return None
        return self.site + max(0, address - self.labels[_MOVED])

    def away(self, address: int) -> int | None:
        """The reverse, for a thread that is among the covered instructions."""
        is_covered = self.site <= address < self.site + len(self.original)
        return self.labels[_MOVED] + address - self.site if is_covered else None

    def _between(self, first: Label, address: int, last: Label) -> bool:
        return self.labels[first] <= address < self.labels[last]

    def is_testing(self, address: int) -> bool:
        return self._between(_TESTING, address, _TICKETED)

    def holds_ticket(self, address: int) -> bool:
        """Whether a thread there has taken one, and may have yet to leave its record."""
        return self._between(_TICKETED, address, _PASSING)

    def has_passed(self, address: int) -> bool:
        return self._between(_PASSING, address, _MATCHING) or address == self.labels[_MOVED]

    def undoing(self, address: int) -> list[str]:
        """Assignments for the debugger that give a thread there the registers that it came with."""
        if not self._between(_SAVING, address, _PASSED) and not self._between(_MATCHING, address, _TRAP):
            return []
        words = {
            name: offset + 8 * half
            for register, offset in _SAVED.items()
            for half, name in enumerate(
                [f"{register}.v2_int64[{half}]" for half in (0, 1)] if "xmm" in register else [register]
            )
        }
        saved = [f"${name}=*(long*)((long)$rsp+{offset})" for name, offset in words.items()]
        saved += [EMPTYING] * self.uses_x87
        return [*(saved if address >= self.labels[_TESTING] else []), f"$rsp=(long)$rsp+{self.frame_size}"]


def _take_ticket(asm: Assembler, buffer: int, words: int) -> None:
    if buffer:
        asm("MOV_R64_IMM64", "rcx", buffer)
        asm("MOV_R64_IMM64", TICKET_REGISTER, 1)
        asm("LOCK XADD_RM64_R64", Memory("rcx"), TICKET_REGISTER)
    asm.put(_TICKETED)
    if buffer:
        asm("CMP_R64_RM64", TICKET_REGISTER, Memory("rcx", QUOTA))
        asm("JAE_REL32_64", _MATCHING)
        asm("IMUL_R64_RM64_IMM32", "rax", TICKET_REGISTER, 8 * words)
        asm("ADD_R64_RM64", "rcx", "rax")
    for index in range(words):
        asm("MOV_R64_RM64", "rax", Memory("rsp", RECORD_IN_FRAME + 8 * index))
        asm("MOV_RM64_R64", Memory("rcx", RECORDS + 8 * index), "rax")


def _leave(asm: Assembler, begun: Label, frame_size: int, done: Label) -> None:
    asm.put(begun)
    for register, offset in _SAVED.items():
        asm("MOVUPS_XMM_XMMM128" if "xmm" in register else "MOV_R64_RM64", register, Memory("rsp", offset))
    asm("LEA_R64_M", "rsp", Memory("rsp", frame_size))
    asm.put(done)
