"""Reads SASS well enough to tell which address a lane accessed. No I/O."""

from __future__ import annotations

import re
from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

SIZE = 16
# How many instructions before an access are searched for what made its address.
LOOK_BACK = 24
_WORD = 0xFFFFFFFF
_NUMBER = r"-?0x[0-9a-f]+"
_SPACES = {
    **dict.fromkeys(["LDG", "STG", "ATOMG", "RED", "REDG", "LDGSTS"], "global"),
    **dict.fromkeys(["LDS", "STS", "ATOMS", "LDSM", "STSM"], "shared"),
    **dict.fromkeys(["LDL", "STL"], "local"),
    **dict.fromkeys(["LD", "ST", "ATOM"], "generic"),
}
_WIDTHS = {"U8": 1, "S8": 1, "U16": 2, "S16": 2, "64": 8, "F64": 8, "U64": 8, "S64": 8, "128": 16}
_LEAVES = ("BRA", "BRX", "JMP", "JMX", "CALL", "RET")
_NO_RESULT = (
    "ST",
    "RED",
    "BAR",
    "WARPSYNC",
    "BSSY",
    "BSYNC",
    "EXIT",
    "NOP",
    "MEMBAR",
    "ERRBAR",
    "DEPBAR",
    *_LEAVES,
)
_INSTRUCTION = re.compile(r"(?:@(!?)(U?P\w+)\s+)?([A-Z0-9_.]+)\s*(.*?)\s*;?")


@dataclass(frozen=True)
class Instruction:
    text: str
    guard: str | None
    negated: bool
    opcode: str
    modifiers: tuple[str, ...]
    operands: tuple[str, ...]

    @classmethod
    def parse(cls, text: str) -> Instruction:
        match = _INSTRUCTION.fullmatch(text.strip())
        if not match:
            return cls(text, None, False, "", (), ())
        opcode, *modifiers = match[3].split(".")
        # cuda-gdb drops the comma before an address: `LDS R9[R6]`.
        operands = re.sub(r"\b(R\d+|RZ)\[", r"\1,[", match[4].replace(".reuse", "")).replace(" ", "").split(",")
        return cls(text.strip(), match[2], bool(match[1]), opcode, tuple(modifiers), tuple(operands))

    @property
    def space(self) -> str | None:
        return _SPACES.get(self.opcode)

    @property
    def width(self) -> int:
        return next((_WIDTHS[modifier] for modifier in self.modifiers if modifier in _WIDTHS), 4)

    @property
    def kind(self) -> str:
        return {"LD": "load", "ST": "store"}.get(self.opcode[:2], "atomic operation")

    @property
    def writes_memory(self) -> bool:
        return bool(self.space) and (self.kind != "load" or self.opcode == "LDGSTS")

    @property
    def address_terms(self) -> list[str]:
        brackets = re.findall(r"(?<!desc)\[([^\]]*)\]", ",".join(self.operands))
        return brackets[-1].split("+") if self.space and brackets else []

    @property
    def results(self) -> set[str]:
        """The registers that it may write."""
        if self.opcode.startswith(_NO_RESULT):
            return set()
        written = {operand for operand in self.operands[:3] if re.fullmatch(r"U?P\d", operand)}
        first = next((operand for operand in self.operands if not re.fullmatch(r"U?P[T\d]", operand)), "")
        register = re.fullmatch(r"(U?R)(\d+)", first)
        if not register or self.opcode.endswith("SETP"):
            return written
        wide = "WIDE" in self.modifiers or self.opcode in ("DADD", "DMUL", "DFMA", "CS2R")
        count = 8 if self.opcode.endswith("MMA") else max(self.width // 4, 2 if wide else 1)
        return written | {f"{register[1]}{int(register[2]) + index}" for index in range(count)}

    @property
    def leaves(self) -> bool:
        return self.opcode in _LEAVES


# Stands for code that we haven't seen, which may have written any register.
ANYTHING = Instruction.parse("ANYTHING")


def distance_to_barrier(listing: Mapping[int, Instruction], address: int) -> int | None:
    """A warp at a barrier goes on with arithmetic, and waits at the first instruction that is more."""
    for distance in range(SIZE, 8 * LOOK_BACK * SIZE, SIZE):
        instruction = listing.get(address - distance)
        if instruction and instruction.opcode == "BAR" and instruction.modifiers[:1] in (("SYNC",), ("RED",)):
            return distance
        if not instruction or instruction.space or instruction.opcode.startswith(_NO_RESULT):
            return None
    return None


def tried_store(listing: Mapping[int, Instruction], address: int) -> Instruction | None:
    """If the instruction is the load with which a guard tries a store's address, that store."""
    load = listing[address]
    following = (listing.get(address + distance) for distance in range(SIZE, LOOK_BACK * SIZE, SIZE))
    store = next((each for each in following if each and each.space), None)
    is_trial = load.kind == "load" and {"STRONG", "SM"} <= set(load.modifiers)
    return store if is_trial and store and store.writes_memory and store.width == load.width else None


def successors(listing: Mapping[int, Instruction], address: int) -> list[int]:
    """The instructions of the same function that can run next."""
    instruction = listing[address]
    targets = re.findall(r"0x[0-9a-f]{8,}", instruction.text) if instruction.opcode == "BRA" else []
    ends = instruction.opcode in ("BRA", "EXIT", "RET") and not instruction.guard and len(instruction.operands) < 2
    return [at for at in (*(int(text, 16) for text in targets), *([] if ends else [address + SIZE])) if at in listing]


def way_round(listing: Mapping[int, Instruction], address: int) -> list[int]:
    """Addresses of which a warp must reach one between two runs of the instruction at `address`."""
    if address not in listing:
        return [address + SIZE]
    following = successors(listing, address)
    if listing[address].leaves and listing[address].opcode != "BRA":
        # The code doesn't say where it goes, so wait for the warp on its way back too.
        return following + [address - SIZE] * (address - SIZE in listing)
    if following == [address + SIZE] and not listing[address + SIZE].leaves:
        # To go on, cuda-gdb steps one warp by one instruction, and would halt there for that warp alone.
        return successors(listing, address + SIZE)
    return following


def between(listing: Mapping[int, Instruction], start: int, end: int) -> list[int]:
    """The addresses of the instructions that may have run on the way from `start` to `end`."""
    predecessors: dict[int, list[int]] = defaultdict(list)
    waiting = [start]
    for address in waiting:
        for successor in successors(listing, address):
            waiting += [] if successor in predecessors else [successor]
            predecessors[successor].append(address)
    ran: set[int] = set()
    waiting = [end]
    for address in waiting:
        waiting += set(predecessors[address]) - ran
        ran.update(predecessors[address])
    return sorted(ran or listing)


class History:
    """A lane's registers as they were before `code[index]`, from what they hold after all of `code`.

    A register that was written since is worked out again from the instruction that made it, where the
    arithmetic is simple and its inputs are still known.
    """

    def __init__(self, code: Sequence[Instruction], now: Mapping[str, int]) -> None:
        self._code, self._now = code, now

    def before(self, index: int, name: str, depth: int = 8) -> int | None:
        if name in ("RZ", "URZ"):
            return 0
        if re.fullmatch(_NUMBER, name):
            return int(name, 16) & _WORD
        later = [i for i in self._code[index:] if i is ANYTHING or (name in i.results and i.operands != (name, name))]
        if not later:
            return self._now.get(name)
        for earlier in range(index - 1, -1, -1) if depth else ():
            instruction = self._code[earlier]
            if instruction.leaves or instruction.opcode == "BSYNC":
                break
            if name in instruction.results:
                return None if instruction.guard else self._result(earlier, name, depth - 1)
        return None

    def _result(self, index: int, name: str, depth: int) -> int | None:
        instruction = self._code[index]
        inputs = [operand for operand in instruction.operands[1:] if not re.fullmatch(r"!?U?P[T\d]", operand)]
        values = [self.before(index, operand, depth) for operand in inputs]
        known = [value for value in values if value is not None]
        shape = (instruction.opcode, *instruction.modifiers)
        if len(known) != len(values) or not name.startswith("R"):
            return None
        if shape == ("MOV",):
            return known[0]
        if shape == ("IADD3",):
            return sum(known) & _WORD
        if shape == ("IADD3", "X") and (carry := self._carry(index, depth)) is not None:
            return (sum(known) + carry) & _WORD
        if shape == ("LEA",) and len(known) == 3:
            return ((known[0] << known[2]) + known[1]) & _WORD
        is_low_half = name == instruction.operands[0]
        if shape[0] == "IMAD" and set(shape[1:]) <= {"MOV", "U32", "IADD", "SHL", "WIDE"} and is_low_half:
            return (known[0] * known[1] + known[2]) & _WORD
        return None

    def _carry(self, index: int, depth: int) -> int | None:
        """Into the high half of a sum, from the `IADD3` of its low half."""
        flag, second = self._code[index].operands[-2:]
        earlier = next((at for at in range(index - 1, -1, -1) if flag in self._code[at].results), None)
        if earlier is None or second != "!PT" or any(each.leaves for each in self._code[earlier:index]):
            return None
        low = self._code[earlier]
        values = [self.before(earlier, operand, depth) for operand in low.operands[2:]]
        is_sum = (low.opcode, low.modifiers, low.guard) == ("IADD3", (), None) and None not in values
        return sum(filter(None, values)) >> 32 & 1 if is_sum else None

    def address(self, index: int) -> int | None:
        total = 0
        instruction = self._code[index]
        for term in instruction.address_terms:
            name, *modifiers = term.split(".")
            if re.fullmatch(_NUMBER, name):
                total += int(name, 16)
                continue
            # A global address is a pair of registers; older cards don't say so.
            is_pair = "64" in modifiers or ("E" in instruction.modifiers and "U32" not in modifiers)
            low, high = self.before(index, name), self.before(index, _next_register(name)) if is_pair else 0
            if low is None or high is None:
                return None
            scale = next((int(modifier[1:]) for modifier in modifiers if re.fullmatch(r"X\d+", modifier)), 1)
            total += (high << 32 | low) * scale
        return total & (_WORD if instruction.space in ("shared", "local") else (1 << 64) - 1)

    def halves(self, index: int) -> tuple[int | None, int | None, int]:
        """For an address that is a pair of registers and a number: its low half, its high half and that number."""
        terms = self._code[index].address_terms
        name = terms[0].partition(".")[0] if terms else ""
        if not name.startswith("R") or "U32" in terms[0] or not all(re.fullmatch(_NUMBER, term) for term in terms[1:]):
            return None, None, 0
        return (
            self.before(index, name),
            self.before(index, _next_register(name)),
            sum(int(term, 16) for term in terms[1:]),
        )

    def executed(self, index: int) -> bool:
        """False only if the lane's predicate is known to have been off."""
        guard = self._code[index].guard
        value = self.before(index, guard) if guard else None
        return value is None or bool(value) != self._code[index].negated


def _next_register(name: str) -> str:
    match = re.fullmatch(r"(U?R)(\d+)", name)
    return f"{match[1]}{int(match[2]) + 1}" if match else name


def registers_needed(code: Sequence[Instruction], index: int) -> list[str]:
    """Every register that `History` might ask for, to find the address of `code[index]`."""
    asked: dict[str, int] = {}

    class Recorder(dict[str, int]):
        def get(self, name: str, default: object = None) -> int:
            return asked.setdefault(name, 0)

    history = History(code, Recorder())
    history.address(index)
    history.executed(index)
    return list(asked)
