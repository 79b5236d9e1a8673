"""What a compiled kernel function's x86 code says about its work-items. No I/O.

Each turn (see `turns`) starts by storing the item's ids. Where items take turns, each has its own copy of a variable,
in the group's buffer or in an array for the sub-group's lanes, and the debugger finds it through a pointer.
"""

from __future__ import annotations

import bisect
import functools
from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Mapping, Sequence, Set

from gpu_dap.expressions.probes import load
from gpu_dap.expressions.tree import Node
from gpu_dap.targets.cpu import turns
from gpu_dap.targets.cpu.addresses import Contents, Effect, Sum, Term, effects, slot_address
from gpu_dap.targets.cpu.instructions import Instruction, Storage
from gpu_dap.targets.cpu.turns import Turns

# The functions of one program lie this close together.
MODULE_SIZE = 1 << 24


class CompiledFunction:
    def __init__(
        self, instructions: list[Instruction], ids: Sequence[Storage], cases: Mapping[int, Sequence[int]]
    ) -> None:
        """`cases` are the targets of each jump through a table."""
        self.instructions, self.id_storages, self._cases = instructions, ids, cases
        self.start, self.end = instructions[0].address, instructions[-1].end
        self._index = {instruction.address: index for index, instruction in enumerate(instructions)}

    def at(self, address: int) -> Instruction:
        return self.instructions[self._index[address]]

    def following(self, address: int) -> list[Instruction]:
        return self.instructions[self._index[address] :] if address in self._index else []

    def preceding(self, address: int) -> list[Instruction]:
        return self.instructions[: self._index[address]]

    def starts_line(self, address: int) -> bool:
        index = self._index[address]
        return self.instructions[index].line != self.instructions[index - 1].line

    @functools.cached_property
    def jump_targets(self) -> set[int]:
        return {target for each in self.instructions if each.is_jump for target in self._targets(each)}

    def _callees(self, code: Iterable[Instruction]) -> list[int]:
        """Every call goes through a register."""
        loaded = (each.immediate or 0 for each in code if each.mnemonic == "movabs")
        return list(dict.fromkeys(at for at in loaded if abs(at - self.start) < MODULE_SIZE and not at % 16))

    @functools.cached_property
    def callees(self) -> list[int]:
        """The other functions of the same module that it calls."""
        return self._callees(self.instructions)

    @functools.cached_property
    def callees_of_all(self) -> list[int]:
        """Those that it calls once for all items, between two loops. They have loops of their own."""
        in_turns = self.reach(self.turn_points, self._ends_turn)
        return self._callees(each for each in self.instructions if each.address not in in_turns)

    # Turns

    @functools.cached_property
    def effects(self) -> list[Effect]:
        counter = self.group_turns and self.group_turns.counter.address
        return effects(self.instructions, [counter] if counter else [])

    def effects_near(self, constants: range) -> list[Effect]:
        """In order, those with a sum whose constant is in the range. A variable's are among them, and are few."""
        index = self._by_constant
        low, high = (bisect.bisect_left(index, (end,)) for end in (constants.start, constants.stop))
        return [self.effects[number] for number in sorted({number for _, number in index[low:high]})]

    @functools.cached_property
    def _by_constant(self) -> list[tuple[int, int]]:
        return sorted(
            (each.constant, number)
            for number, effect in enumerate(self.effects)
            for each in (effect.address, effect.value, *(argument for argument, _ in effect.arguments))
            if each
        )

    @functools.cached_property
    def group_turns(self) -> Turns | None:
        return turns.group_turns(self.instructions)

    @functools.cached_property
    def lane_turns(self) -> Turns | None:
        if not (own_id := self.id_storages[0]).depth:
            return None
        address: Sum | None = slot_address(own_id.slot)
        for _ in range(own_id.depth):
            address = address and self.constants.get(address)
        return address and turns.lane_turns(self.effects, address)

    @property
    def turns(self) -> Turns | None:
        """The innermost loops, of which each turn is one item's."""
        return self.lane_turns or self.group_turns

    @functools.cached_property
    def _fences(self) -> set[int]:
        kinds = filter(None, [self.lane_turns, self.group_turns])
        return {each.address for kind in kinds for each in (*kind.resets, *kind.advances)}

    def _ends_turn(self, instruction: Instruction) -> bool:
        return instruction.address in self._fences

    @functools.cached_property
    def ready_points(self) -> list[int]:
        """Each address at which an item has just been given its ids."""
        if not self.lane_turns:
            return [each.end for each in self.instructions if each.stores_to(self.id_storages[2].slot)]
        last = self.address_of(self.id_storages[2])
        return [each.instruction.end for each in self.effects if each.address == last and each.instruction.is_store]

    @functools.cached_property
    def turn_points(self) -> list[int]:
        """The ready points that every item comes to. At the others, the first one's ids stand for all."""
        return [at for at in self.ready_points if not self.turns or self.advances_ahead(self.turns, at)]

    @functools.cached_property
    def turn_starts(self) -> list[int]:
        """For each ready point, where the straight run of code that leads to it begins."""
        leaders = {i.jump_target for i in self.instructions} | {i.end for i in self.instructions if i.is_jump}
        leaders |= {self.start, *(self.at(fence).end for fence in self._fences)}
        return [max(at for at in leaders if at and at < ready) for ready in self.ready_points]

    @property
    def first_statement(self) -> int:
        """The address of the body's first line, by which the item has its ids and arguments."""
        opening, body = self.instructions[0], self.following(self.ready_points[0])
        return next((i for i in body if i.file == opening.file and i.line not in (0, opening.line)), body[0]).address

    @property
    def closing_line(self) -> int:
        """For a function with turns: the address at which an item comes to the closing brace."""
        assert self.turns
        last = self._index[self.turns.advances[-1].address]
        return next(i.address for i in self.instructions[last::-1] if self.starts_line(i.address))

    def knows_item(self, address: int) -> bool:
        """Whether the ids are one item's, and not none or a mixture."""
        if self.turns:
            return address in self._with_ids
        return bool(self.ready_points) and self.ready_points[0] <= address < self._epilogue

    @functools.cached_property
    def _with_ids(self) -> set[int]:
        assert self.turns
        last = (self.group_turns or self.turns).advances[-1].address
        return self.reach([ready for ready in self.ready_points if ready < last], self._ends_turn)

    @functools.cached_property
    def _epilogue(self) -> int:
        """The stack pointer is no longer the frame's from here on."""
        tail = self.instructions[-8:]
        moved = [i.end for i in tail if i.operands[-1:] == ("%rsp",)]
        return moved[-1] if moved and tail[-1].mnemonic == "ret" else self.end

    def advances_ahead(self, kind: Turns, address: int) -> list[Instruction]:
        """Those at which the turn that is at `address` may end."""
        fences = {each.address for each in (*kind.resets, *kind.advances)}
        reached = self.reach([address], lambda instruction: instruction.address in fences)
        return [advance for advance in kind.advances if advance.address in reached]

    def in_scope(self, address: int) -> int:
        """The start of its line. Much of the code that the runtime adds has the line before it, but not that scope."""
        index = self._index[address]
        while index and self.instructions[index - 1].place == self.instructions[index].place:
            index -= 1
        return self.instructions[index].address

    # Variables

    @functools.cached_property
    def pointers(self) -> dict[Sum, Sum]:
        """The addresses of the pointers to an item's own memory, each with what it is given."""
        part, lane = (kind.counter if kind else None for kind in (self.group_turns, self.lane_turns))
        in_buffer = (value for value in self.constants.values() if len(value.terms) == 2 and value.factor(part) == 1)
        bases = Counter(term for value in in_buffer for term, _ in value.terms if term != part).most_common(1)
        frames: list[set[Term | None]] = [{self.id_storages[0].slot[0]}, *({part, base} for base, _ in bases)]

        def is_own(address: Sum) -> bool:
            return {term for term, _ in address.terms} - {lane} in frames

        def is_pointer(address: Sum, value: Sum) -> bool:
            # One in the group's buffer is a variable of the user's, unless it is for a lane.
            is_runtimes = address.is_slot or (bool(value.factor(lane)) and not address.factor(lane))
            return is_runtimes and is_own(address) and is_own(value) and not value.is_slot

        return {address: value for address, value in self.constants.items() if is_pointer(address, value)}

    @functools.cached_property
    def constants(self) -> dict[Sum, Sum]:
        """The addresses that are only ever given one value, each with that."""
        stored: dict[Sum, set[Sum | None]] = defaultdict(set)
        for instruction, address, value, _ in self.effects:
            if address and instruction.is_store:
                stored[address].add(value)
        return {address: value for address, values in stored.items() if len(values) == 1 and (value := values.pop())}

    def chain(self, storage: Storage) -> list[Sum]:
        """The address of the variable's slot, and then of what each pointer points to for the item whose turn it is."""
        found = [slot_address(storage.slot)]
        for _ in range(storage.depth):
            found.append(self.pointers.get(found[-1]) or Sum.of(Contents(found[-1])))
        return found

    def address_of(self, storage: Storage) -> Sum:
        return self.chain(storage)[-1]

    @functools.cached_property
    def ids(self) -> tuple[Node, ...]:
        """The item's global id, in the hardware's order."""
        return tuple(load(self.address_of(storage).node) for storage in self.id_storages)

    # Flow

    def reach(self, starts: Iterable[int], blocks: Callable[[Instruction], bool]) -> set[int]:
        """The addresses that one item can come to from `starts`, without executing an instruction that `blocks`."""
        return self._walk(starts, lambda address: () if blocks(self.at(address)) else self._onward[address])

    def leading_to(self, address: int, blocked: Set[int]) -> set[int]:
        """The addresses from which one item can come to `address`, without executing those that are `blocked`."""
        return self._walk([address], lambda later: (each for each in self._backward[later] if each not in blocked))

    def _walk(self, starts: Iterable[int], neighbours: Callable[[int], Iterable[int]]) -> set[int]:
        reached: set[int] = set()
        waiting = list(starts)
        while waiting:
            address = waiting.pop()
            if address not in reached and address in self._index:
                reached.add(address)
                waiting += neighbours(address)
        return reached

    @functools.cached_property
    def _onward(self) -> dict[int, Sequence[int]]:
        return {each.address: self._successors(each) for each in self.instructions}

    @functools.cached_property
    def _backward(self) -> dict[int, list[int]]:
        found = defaultdict(list)
        for address, successors in self._onward.items():
            for successor in successors:
                found[successor].append(address)
        return found

    def _successors(self, instruction: Instruction) -> Sequence[int]:
        if instruction.address in self._after_turns:
            return self._after_turns[instruction.address]
        onward = [] if instruction.mnemonic in ("jmp", "ret") else [instruction.end]
        return [*onward, *self._targets(instruction)] if instruction.is_jump else onward

    def _targets(self, jump: Instruction) -> Sequence[int]:
        """A computed jump that isn't a `switch` may land anywhere."""
        return [jump.jump_target] if jump.jump_target else self._cases.get(jump.address) or list(self._index)

    @functools.cached_property
    def _after_turns(self) -> dict[int, list[int]]:
        """An item doesn't go round the loop. It goes on at the reset, which is before a group's advance."""
        group, lanes, onward = self.group_turns, self.lane_turns, dict[int, list[int]]()
        resets = [each.address for each in group.resets] if group else []
        for advance in group.advances if group else []:
            onward[advance.address] = [max(reset for reset in resets if reset < advance.address)]
        for advance in lanes.advances if lanes else []:
            leaving = next(each for each in self.following(advance.address) if each.is_jump)
            onward[advance.address] = [leaving.jump_target or 0 if leaving.mnemonic == "jae" else leaving.end]
        return onward
