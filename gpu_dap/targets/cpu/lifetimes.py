"""Whether what lies in a variable's place is its item's own value. No I/O."""

from __future__ import annotations

import functools
from dataclasses import replace

from gpu_dap.targets.cpu.addresses import Sum
from gpu_dap.targets.cpu.instructions import Instruction, Storage
from gpu_dap.targets.cpu.machine_code import CompiledFunction
from gpu_dap.targets.host.variables import NOT_SET

NOT_KEPT = "not kept across a barrier"


@functools.lru_cache(maxsize=256)
def loops_around(code: CompiledFunction, address: int) -> list[Instruction]:
    """The jumps back by which an item can come to `address` again."""
    later = code.following(address)
    jumps = [each for each in later if each.jump_target and each.jump_target <= address]
    reached = code.reach([address], lambda _: False) if jumps else set()
    return [jump for jump in jumps if jump.address in reached]


def is_behind_pointer(code: CompiledFunction, storage: Storage) -> bool:
    """Whether its place holds only its address, which the debug information doesn't say.

    That is so of a struct that is passed or returned in memory. The caller has put the address there for each item.
    """
    if not code.group_turns or storage.depth != 1 or code.chain(storage)[0] not in code.pointers:
        return False
    first_word = _uses(code, replace(storage, size=8))
    return bool(first_word.all) and not first_word.changes


@functools.lru_cache(maxsize=4096)
def why_unavailable(
    code: CompiledFunction, storage: Storage, address: int, renewals: frozenset[int], is_waiting: bool, is_uniform: bool
) -> str | None:
    """`renewals` are the jumps at which the variable's life ends. The answer is the same for every item there."""
    uses = _uses(code, storage)
    if is_uniform and uses.is_shared and len(uses.changes) == 1:
        return None
    if uses.all and _earlier(code, address, renewals).isdisjoint(code.at(use).end for use in uses.all):
        return NOT_SET
    return NOT_KEPT if uses.is_shared and (is_waiting or uses.is_stale(address)) else None


@functools.lru_cache(maxsize=16)
def _earlier(code: CompiledFunction, address: int, renewals: frozenset[int]) -> set[int]:
    """One walk serves all the variables of a block."""
    return code.leading_to(address, renewals)


class _Uses:
    """The instructions that read or write a variable, or hand its address on."""

    def __init__(self, code: CompiledFunction, storage: Storage) -> None:
        self._code = code
        chain = code.chain(storage)
        # Where a pointer isn't one of the runtime's, it is the pointer that the function sets.
        last = next((index for index, cell in enumerate(chain[:-1]) if cell not in code.pointers), storage.depth)
        self._place, self._size = chain[last], storage.size if last == storage.depth else 8
        self._is_own = last > 0
        # In the group's buffer, such a pointer is still one for all of a sub-group's lanes.
        self._is_sub_groups = last < storage.depth and bool(code.lane_turns)
        self.changes: set[int] = set()
        self._reads: set[int] = set()
        # The calls since the last use that may not have been given it at all.
        doubtful: list[int] = []
        near = code.effects_near(range(self._place.constant, self._place.constant + self._size))
        for instruction, address, value, arguments in near:
            is_store = instruction.is_store
            is_harmless = address in chain[:last] or address in _temporaries(code)
            certainties = [is_certain for each, is_certain in arguments if self._holds(each)]
            if certainties or (value and is_store and not is_harmless and self._holds(value)):
                self.changes.add(instruction.address)
                doubtful = [*doubtful, instruction.address] if certainties and not any(certainties) else []
            elif address and self._holds(address):
                if is_store:
                    self.changes.add(instruction.address)
                if not is_store or "mov" not in instruction.mnemonic:
                    self._reads.add(instruction.address)
                elif storage.size <= 8:
                    # What they had put there would be overwritten unread.
                    self.changes -= set(doubtful)
                doubtful = []
        self.all = self.changes | self._reads

    def _holds(self, address: Sum) -> bool:
        is_within = 0 <= address.constant - self._place.constant < self._size
        return is_within and self._place.terms <= address.terms and self._is_own == self._has_own_terms(address)

    def _has_own_terms(self, address: Sum) -> bool:
        return any(kind and address.factor(kind.counter) for kind in (self._code.group_turns, self._code.lane_turns))

    @property
    def is_shared(self) -> bool:
        """Whether the items take turns in its place. What is stored before the first loop is the group's."""
        code = self._code
        is_for_several = bool(code.turns) and (not self._is_own or self._is_sub_groups)
        return is_for_several and any(change >= code.turn_starts[0] for change in self.changes)

    def is_stale(self, address: int) -> bool:
        """Whether a shared place may still hold what another item left in it."""
        code, starts = self._code, set(self._code.turn_starts)
        if address not in code.reach(starts, lambda each: each.address in self.all):
            return False
        # If the item is going to read it, the compiler knows the value to be the item's own.
        return not self._reads & code.reach([address], lambda each: each.address in self.all or each.address in starts)


_uses = functools.lru_cache(maxsize=4096)(_Uses)


@functools.lru_cache(maxsize=64)
def _temporaries(code: CompiledFunction) -> set[Sum]:
    """The places that hold one address, which is followed from there to its uses."""
    loads = (
        each for each in code.effects if each.instruction.mnemonic in ("mov", "add") and not each.instruction.is_store
    )
    return code.constants.keys() & {each.address for each in loads if each.address}
