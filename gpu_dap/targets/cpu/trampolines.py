"""The code that a patched line jumps to, and how to get a thread out of it again. No I/O.

It saves the registers that it uses, and runs the probes' tests. An item that matches none goes on. One that matches
takes a ticket, if its probe records; while tickets last, it leaves a record and goes on too. Any other comes to a `nop`
that has a breakpoint. Last come the instructions that the jump has covered, and a jump back. Those that it has covered
before the line come first of all.

Its frame has the record that is being made, the values that wait, and the saved registers, in that order.
"""

from __future__ import annotations

import functools
from collections.abc import Sequence
from dataclasses import dataclass

from gpu_dap.targets.cpu.copying import RED_ZONE
from gpu_dap.targets.cpu.instructions import Instruction
from gpu_dap.targets.cpu.items import reads_the_launch
from gpu_dap.targets.cpu.machine_code import CompiledFunction
from gpu_dap.targets.cpu.probes import Probe
from gpu_dap.targets.cpu.saved import Saved, around_calls
from gpu_dap.targets.cpu.stamps import CALL_SITE, KNOWS_LAUNCH, set_flag
from gpu_dap.targets.cpu.x86 import SCRATCH, Generator, callees_in, slots_needed
from gpu_dap.targets.host.assembler import THREAD_BASE, Assembler, Label, Memory

JUMP_SIZE = 5
REACH = 1 << 30
# A probe's buffer has the next ticket, the number of tickets, and then the records, of 8-byte words.
QUOTA, RECORDS = 8, 16
TICKET_REGISTER = "rdx"
_ARRIVED, _SAVING, _TESTING, _TICKETED, _PASSING, _PASSED, _MATCHING, _TRAP, _MOVED, _BACK = map(
    Label, ["arrived", "saving", "testing", "ticketed", "passing", "passed", "matching", "trap", "moved", "back"]
)
_READS_FLAGS = ("j", "set", "cmov", "adc", "sbb")
_ENDS_FLAGS = ("cmp", "test", "add", "sub", "xor", "and", "ucomi", "vucomi", "call", "jmp", "ret")


@functools.lru_cache(maxsize=1024)
def movable(function: CompiledFunction, site: int) -> list[Instruction] | None:
    """The instructions that a jump would cover, if they can run elsewhere with a comparison at `site`.

    They begin there if they can. A call can't be moved, so a line that soon makes one is patched further up.
    """
    code = function.following(site)
    if not code or not function.knows_item(site):
        return None
    for instruction in code:
        if instruction.mnemonic.startswith(_ENDS_FLAGS):
            break
        if instruction.mnemonic.startswith(_READS_FLAGS):
            return None
    for first in (code[0], *reversed(function.preceding(site)[-JUMP_SIZE:])):
        covered = [
            each for each in function.following(first.address)[:JUMP_SIZE] if each.address < first.address + JUMP_SIZE
        ]
        is_long_enough = covered[-1].end >= max(first.address + JUMP_SIZE, site)
        is_straight = not any(
            each.is_jump or each.mnemonic == "call" or "%rip" in "".join(each.operands) for each in covered
        )
        entries = {site, *(each.address for each in covered)} - {first.address}
        if is_long_enough and is_straight and not entries & function.jump_targets:
            return covered
    return None


@dataclass(frozen=True)
class Trampoline:
    site: int
    # The address of the covered instructions.
    entry: int
    original: bytes
    # The jump that takes the original's place.
    patch: bytes
    start: int
    code: bytes
    frame_size: int
    labels: dict[Label, int]
    saved: Saved
    makes_calls: bool

    @classmethod
    def build(
        cls,
        start: int,
        function: CompiledFunction,
        site: int,
        probes: Sequence[Probe],
        buffer: int,
        keeps: bool,
        flag: int,
    ) -> Trampoline:
        """Only a probe that is alone can have a `buffer`. It counts its matches, and perhaps `keeps` their records.

        With each record it sets the word at `flag`, if there is one.
        """
        covered = movable(function, site) or []
        entry, original = covered[0].address, b"".join(instruction.code for instruction in covered)
        record = (probes[0].record or ()) if keeps else ()
        slots = 8 * len(record)
        computed = [*(each for probe in probes for each in (probe.test, probe.doubt) if each), *record]
        calls = any(map(callees_in, computed))
        saved = Saved(around_calls(function) if calls else SCRATCH, slots + 8 * max(map(slots_needed, computed)))
        size = saved.end + RED_ZONE
        asm, jump = Assembler(), Assembler()
        generator = Generator(asm, size, slots, give_up=_MATCHING)
        asm.put(original[: site - entry])
        asm.put(_ARRIVED)
        asm("LEA_R64_M", "rsp", Memory("rsp", -size))
        asm.put(_SAVING)
        saved.store(asm)
        asm.put(_TESTING)
        if calls:
            asm("MOV_R64_IMM64", "rax", site)
            asm("MOV_RM64_R64", Memory(THREAD_BASE, CALL_SITE), "rax")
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
            asm("MOV_RM64_R64", Memory("rsp", 8 * index), "rax")
        if flag:
            set_flag(asm, flag)
        _take_ticket(asm, buffer, len(record))
        _leave(asm, _PASSING, saved, size, _PASSED)
        asm("JMP_REL32_64", _MOVED)
        _leave(asm, _MATCHING, saved, size, _TRAP)
        asm("NOPD")
        asm.put(_MOVED)
        asm.put(original[site - entry :])
        asm("JMP_REL32_64", _BACK)
        jump("JMP_REL32_64", _BACK)
        code, labels = asm.assemble(start, {_BACK: covered[-1].end})
        patch = jump.assemble(entry, {_BACK: start})[0]
        return cls(site, entry, original, patch, start, code, size, labels, saved, calls)

    @property
    def trap(self) -> int:
        return self.labels[_TRAP]

    @property
    def testing(self) -> int:
        """It stands for the address of a thread that is in a call."""
        return self.labels[_TESTING]

    def home(self, address: int) -> int | None:
        """The address in the kernel at which a thread that is in this code can carry on."""
        if not self.start <= address < self.start + len(self.code):
            return None
        return self.site + min(0, address - self.labels[_ARRIVED]) + max(0, address - self.labels[_MOVED])

    def away(self, address: int, is_tested: bool) -> int | None:
        """The reverse, for a thread that can't stay where it is. Only at the site does `is_tested` matter."""
        if address < self.site or (address == self.site and not is_tested):
            return self.start + address - self.entry if address > self.entry else None
        is_covered = address == self.site or address < self.entry + len(self.original)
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
        saved = self.saved.assignments if address >= self.testing else []
        return [*saved, f"$rsp=(long)$rsp+{self.frame_size}"]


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
        asm("MOV_R64_RM64", "rax", Memory("rsp", 8 * index))
        asm("MOV_RM64_R64", Memory("rcx", RECORDS + 8 * index), "rax")


def _leave(asm: Assembler, begun: Label, saved: Saved, frame_size: int, done: Label) -> None:
    asm.put(begun)
    saved.load(asm)
    asm("LEA_R64_M", "rsp", Memory("rsp", frame_size))
    asm.put(done)
