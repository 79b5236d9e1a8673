"""What a compiled kernel function's x86 code says about its work-items. No I/O.

The runtime turns a function with barriers into one loop over the group's items for each stretch between
two barriers. Each turn of such a loop starts by storing the item's ids. Variables that are used in more
than one stretch live in a buffer, `stride` bytes for each item, and the debugger finds them through a
pointer on the stack. All other variables have one stack slot, which the items use in turn.
"""

from __future__ import annotations

import functools
import re
from collections import Counter
from collections.abc import Callable, Iterable
from dataclasses import dataclass

Slot = tuple[str, int]
# The contents of some slots, plus a constant.
_Sum = tuple[tuple[Slot, ...], int]

_MEMORY = re.compile(r"(-?0x[0-9a-f]+)?\(%(\w+)(?:,%(\w+),(\d))?\)")
_FRAME_REGISTERS = ("rsp", "rbp", "rbx")
_ONLY_READS = ("cmp", "test", "ucomi", "vucomi", "comi", "vcomi", "push", "call", "div", "idiv", "mul", "bt")


@dataclass(frozen=True)
class Instruction:
    address: int
    code: bytes
    mnemonic: str
    operands: tuple[str, ...]
    file: str | None
    line: int

    @classmethod
    def parse(cls, address: int, code: bytes, text: str, file: str | None, line: int) -> Instruction:
        mnemonic, _, rest = text.removeprefix("notrack ").partition(" ")
        bare = re.split(r" <|\s+#", rest.strip())[0]
        return cls(address, code, mnemonic, tuple(re.findall(r"(?:[^,(]|\([^)]*\))+", bare)), file, line)

    @property
    def end(self) -> int:
        return self.address + len(self.code)

    @property
    def is_jump(self) -> bool:
        return self.mnemonic.startswith("j")

    @property
    def jump_target(self) -> int | None:
        return int(self.operands[0], 16) if self.is_jump and self.operands[0].startswith("0x") else None

    def stores_to(self, slot: Slot) -> bool:
        return bool(self.operands) and _slot(self.operands[-1]) == slot and self.mnemonic == "mov"

    def touches(self, storage: Storage) -> bool:
        if self.operands[:1] == ("%rsp",) and storage.slot == ("rsp", 0):
            return True
        return any(storage.holds(operand) for operand in self.operands)

    def overwrites(self, storage: Storage) -> bool:
        return self.mnemonic.lstrip("v").startswith("mov") and storage.holds(self.operands[-1])

    def may_change(self, storage: Storage) -> bool:
        if self.mnemonic == "lea":
            return self.touches(storage)
        return bool(self.operands) and storage.holds(self.operands[-1]) and not self.mnemonic.startswith(_ONLY_READS)


def _slot(operand: str) -> Slot | None:
    match = _MEMORY.fullmatch(operand)
    if match and match[2] in _FRAME_REGISTERS and not match[3]:
        return match[2], int(match[1] or "0", 16)
    return None


@dataclass(frozen=True)
class Storage:
    """Where the debug information puts a variable: in a stack slot, or behind a pointer in one."""

    slot: Slot
    size: int
    indirect: bool

    def holds(self, operand: str) -> bool:
        match = _MEMORY.fullmatch(operand)
        distance = int(match[1] or "0", 16) - self.slot[1] if match and match[2] == self.slot[0] else -1
        return 0 <= distance < (8 if self.indirect else self.size)


@dataclass(frozen=True)
class ItemBuffer:
    base: Slot
    # Holds how far the present item's part is from the base.
    turn: Slot
    stride: int
    # For each pointer slot, where in an item's part of the buffer it should point.
    offsets: dict[Slot, int]


class CompiledFunction:
    def __init__(self, instructions: list[Instruction], ids: list[Slot]) -> None:
        self.instructions = instructions
        self.ids = ids
        self.start, self.end = instructions[0].address, instructions[-1].end
        self._index = {instruction.address: index for index, instruction in enumerate(instructions)}
        self._id_stores = [i for i, instruction in enumerate(instructions) if any(map(instruction.stores_to, ids))]

    def following(self, address: int) -> list[Instruction]:
        return self.instructions[self._index[address] :] if address in self._index else []

    def starts_line(self, address: int) -> bool:
        index = self._index[address]
        return self.instructions[index].line != self.instructions[index - 1].line

    @functools.cached_property
    def jump_targets(self) -> set[int] | None:
        """None when there is a computed jump, which may land anywhere."""
        targets = [instruction.jump_target for instruction in self.instructions if instruction.is_jump]
        return None if None in targets else {target for target in targets if target}

    @functools.cached_property
    def callees(self) -> list[int]:
        """The other functions of the same module that it calls. Every call goes through a register."""
        loaded = (
            int(i.operands[0][1:], 16) for i in self.instructions if i.mnemonic == "movabs" and i.operands[0][0] == "$"
        )
        return list(
            dict.fromkeys(address for address in loaded if abs(address - self.start) < 1 << 24 and not address % 16)
        )

    @functools.cached_property
    def _resets(self) -> list[tuple[Instruction, Instruction]]:
        """When all items have come to a barrier: zero the local ids and the index, note which barrier."""
        code = self.instructions
        return [
            (index, which)
            for local_id, index, which in zip(code, code[1:], code[2:], strict=False)
            if (local_id.mnemonic, index.mnemonic, which.mnemonic) == ("movq", "movq", "movl")
            and local_id.operands[0] == index.operands[0] == "$0x0"
            and local_id.operands[1].startswith("0x10(")
            and not _slot(local_id.operands[1])
            and _slot(index.operands[1])
            and _slot(which.operands[1])
            and len(self.ready_points) > 1
        ]

    @property
    def has_barriers(self) -> bool:
        return bool(self._resets)

    @property
    def barrier_slot(self) -> Slot:
        """Holds the number of the barrier that the group passed last."""
        slot = _slot(self._resets[0][1].operands[1])
        assert slot
        return slot

    def barrier_numbered(self, number: int) -> Instruction | None:
        """None for the one that stands for the function's entry."""
        return next((which for _, which in self._resets[1:] if int(which.operands[0][1:], 16) == number), None)

    @functools.cached_property
    def advances(self) -> list[Instruction]:
        """Where an item has come to a barrier and the next one takes its turn; the last is the return."""
        index = _slot(self._resets[0][0].operands[1]) if self._resets else None
        pairs = zip(self.instructions, self.instructions[1:], strict=False)
        return [add for add, store in pairs if index and add.mnemonic in ("add", "sub") and store.stores_to(index)]

    @functools.cached_property
    def ready_points(self) -> list[int]:
        """Each address at which an item has just been given its ids."""
        return [self.instructions[index].end for index in self._id_stores[2::3]]

    @functools.cached_property
    def _turn_starts(self) -> list[int]:
        """For each ready point, where the straight run of code that leads to it begins."""
        leaders = {i.jump_target for i in self.instructions} | {i.end for i in self.instructions if i.is_jump}
        leaders |= {self.start, *(which.end for _, which in self._resets)}
        return [max(at for at in leaders if at and at < ready) for ready in self.ready_points]

    @property
    def first_statement(self) -> int:
        """The address of the body's first line, by which the item has its ids and arguments."""
        opening, body = self.instructions[0], self.following(self.ready_points[0])
        return next((i for i in body if i.file == opening.file and i.line not in (0, opening.line)), body[0]).address

    @property
    def closing_line(self) -> int:
        """For a function with barriers: the address at which an item comes to the closing brace."""
        last = self.instructions.index(self.advances[-1])
        return next(i.address for i in self.instructions[last::-1] if self.starts_line(i.address))

    def knows_item(self, address: int) -> bool:
        """Whether the id slots hold one item's ids, and not none or a mixture."""
        if not self.ready_points or not self.ready_points[0] <= address < self._epilogue:
            return False
        if not self.has_barriers:
            return True
        turns = zip(self._turn_starts, self.ready_points, strict=True)
        return address <= self.advances[-1].address and not any(start <= address < ready for start, ready in turns)

    @functools.cached_property
    def _epilogue(self) -> int:
        """The stack pointer is no longer the frame's from here on."""
        tail = self.instructions[-8:]
        moved = [i.end for i in tail if i.operands[-1:] == ("%rsp",)]
        return moved[-1] if moved and tail[-1].mnemonic == "ret" else self.end

    @functools.cached_property
    def buffer(self) -> ItemBuffer | None:
        """Follows sums of stack slots and constants through the code, to see what each pointer is given."""
        if not self.advances:
            return None
        index = _slot(self._resets[0][0].operands[1])
        # The assembler writes `add $0x80` as the shorter `sub $-0x80`.
        stride = abs(int.from_bytes(int(self.advances[0].operands[0][1:], 16).to_bytes(8), signed=True))
        offsets: dict[Slot, int] = {}
        bases: Counter[Slot] = Counter()
        known: dict[str | Slot, _Sum] = {}

        def read(operand: str) -> _Sum | None:
            if operand.startswith("$"):
                return (), int(operand[1:], 16)
            slot = _slot(operand)
            return known.get(slot, ((slot,), 0)) if slot else known.get(operand)

        for instruction in self.instructions:
            if instruction.mnemonic == "call":
                known = {place: value for place, value in known.items() if not isinstance(place, str)}
            if not instruction.operands or instruction.mnemonic.startswith(_ONLY_READS) or instruction.is_jump:
                continue
            source, destination = instruction.operands[0], instruction.operands[-1]
            terms: list[_Sum | None] = [None]
            if instruction.mnemonic == "mov":
                terms = [read(source)]
            elif instruction.mnemonic == "add":
                terms = [read(source), read(destination)]
            elif instruction.mnemonic == "lea" and (memory := _MEMORY.fullmatch(source)) and memory[4] in (None, "1"):
                terms = [
                    ((), int(memory[1] or "0", 16)),
                    *(read(f"%{name}") for name in memory.group(2, 3) if name),
                ]
            place = _slot(destination) or _full_register(destination)
            known.pop(place, None)
            if None in terms or place == index or (isinstance(place, str) and place != destination):
                continue
            slots = tuple(slot for term in terms if term for slot in term[0])
            constant = sum(term[1] for term in terms if term)
            if slots or isinstance(place, str):
                known[place] = slots, constant
            if not isinstance(place, str) and len(slots) == 2 and slots.count(index) == 1 and constant < stride:
                offsets[place] = constant
                bases.update(slot for slot in slots if slot != index)
        return ItemBuffer(bases.most_common(1)[0][0], index, stride, offsets) if bases and index else None

    def _reach(self, starts: Iterable[int], blocks: Callable[[Instruction], bool]) -> set[int]:
        """The addresses that can be reached from `starts` without executing an instruction that `blocks`."""
        reached: set[int] = set()
        waiting = list(starts)
        while waiting:
            address = waiting.pop()
            if address in reached or address not in self._index:
                continue
            reached.add(address)
            instruction = self.instructions[self._index[address]]
            if blocks(instruction):
                continue
            if instruction.is_jump:
                waiting += [instruction.jump_target] if instruction.jump_target else list(self._index)
            if instruction.mnemonic not in ("jmp", "ret"):
                waiting.append(instruction.end)
        return reached

    def is_unset(self, storage: Storage, address: int) -> bool:
        """No code that can run before `address` has touched the variable."""
        touching = [instruction.end for instruction in self.instructions if instruction.touches(storage)]
        return bool(touching) and address not in self._reach(touching, lambda _: False)

    def is_shared(self, storage: Storage) -> bool:
        """Whether the items take turns in its slot. What is stored before the first loop is the group's."""
        if not self.has_barriers or (storage.indirect and self.buffer and storage.slot in self.buffer.offsets):
            return False
        return any(i.may_change(storage) for i in self.following(self._turn_starts[0]))

    def is_stale(self, storage: Storage, address: int) -> bool:
        """Whether a shared slot may still hold what another item left in it."""
        starts = set(self._turn_starts)
        if address not in self._reach(starts, lambda instruction: instruction.touches(storage)):
            return False
        # If the item is going to read it, the compiler knows the value to be the item's own.
        ahead = self._reach([address], lambda i: i.touches(storage) or i.address in starts)
        uses = (self.instructions[self._index[at]] for at in ahead)
        return not any(i.touches(storage) and not i.overwrites(storage) and i.mnemonic != "lea" for i in uses)

    def is_set_once(self, storage: Storage) -> bool:
        return sum(instruction.may_change(storage) for instruction in self.instructions) == 1

    def barrier_ahead(self, address: int) -> Instruction | None:
        """The barrier at which the items wait that have been past `address`, if it can be only one."""
        fences = {advance.address for advance in self.advances} | {which.address for _, which in self._resets}
        reached = self._reach([address], lambda instruction: instruction.address in fences)
        ahead = [advance for advance in self.advances if advance.address in reached]
        return ahead[0] if len(ahead) == 1 else None


def _full_register(operand: str) -> str:
    """`%eax` and `%r8d` are parts of `%rax` and `%r8`."""
    if match := re.fullmatch(r"%(r\d+)[dwb]?", operand):
        return f"%{match[1]}"
    if match := re.fullmatch(r"%[er]?([abcd])[xlh]", operand):
        return f"%r{match[1]}x"
    if match := re.fullmatch(r"%[er]?([sd]i|[bs]p)l?", operand):
        return f"%r{match[1]}"
    return operand
