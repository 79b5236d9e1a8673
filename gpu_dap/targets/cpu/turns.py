"""The loops in which the runtime has a function's items take turns. No I/O.

A function with barriers has one loop over the group for each stretch between two barriers. One with sub-group
operations has a loop over the sub-group's lanes between any two of those, and then a turn of the group's loop is a
whole sub-group's. Each turn ends in an *advance*. When all have had theirs, a *reset* notes the barrier they passed.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

from gpu_dap.targets.cpu.addresses import Contents, Effect, Sum, slot_address
from gpu_dap.targets.cpu.instructions import Instruction, slot_of

_LOADS = [("movabs", "%rdi"), ("movabs", "%rax")]


@dataclass(frozen=True, eq=False)
class Turns:
    """The loops of one kind."""

    # A lane's index, or how far the present part of the group's buffer is from its start.
    counter: Contents
    # What each turn adds to the counter.
    step: int
    # Holds the number of the barrier that was passed last.
    passed: Contents
    # The first stands for the function's entry.
    resets: Sequence[Instruction]
    # The last is the return.
    advances: Sequence[Instruction]
    # For each advance, the instruction that every turn runs shortly before it, to load a function's address.
    last_loads: Sequence[Instruction | None]
    # For lanes: how many a full sub-group has, if the code shows it.
    width: Sum | None = None

    def reset_numbered(self, number: int) -> Instruction | None:
        """None for the function's entry."""
        return next((reset for reset in self.resets[1:] if reset.immediate == number), None)


def group_turns(code: Sequence[Instruction]) -> Turns | None:
    """A reset zeroes the local ids and the counter, and then stores the number."""
    resets = [
        (counter, which)
        for local_id, counter, which in zip(code, code[1:], code[2:], strict=False)
        if (local_id.mnemonic, counter.mnemonic, which.mnemonic) == ("movq", "movq", "movl")
        and local_id.immediate == counter.immediate == 0
        and local_id.operands[1].startswith("0x10(")
        and not slot_of(local_id.operands[1])
    ]
    if (
        not resets
        or not (slot := slot_of(resets[0][0].operands[1]))
        or not (passed := slot_of(resets[0][1].operands[1]))
    ):
        return None
    ends = [
        index
        for index, add in enumerate(code[:-1])
        if add.mnemonic in ("add", "sub") and add.immediate and code[index + 1].stores_to(slot)
    ]
    if not ends:
        return None
    first_jumps = {each.jump_target: index for index, each in reversed(list(enumerate(code)))}
    return Turns(
        Contents(slot_address(slot)),
        # The assembler writes `add $0x80` as the shorter `sub $-0x80`.
        abs(code[ends[0]].immediate or 0),
        Contents(slot_address(passed), is_int=True),
        [which for counter, which in resets if slot_of(counter.operands[1]) == slot],
        [code[end] for end in ends],
        [_last_load(code, first_jumps.get(code[end - 1].address, 0)) for end in ends],
    )


def lane_turns(effects: Sequence[Effect], own_id: Sum) -> Turns | None:
    """`own_id` is the address of a lane's id, in an array that the counter is a subscript of."""
    counter = next((term for term, factor in own_id.terms if isinstance(term, Contents) and factor == 8), None)
    if not counter:
        return None
    stores = [
        index for index, each in enumerate(effects) if each.address == counter.address and each.instruction.is_store
    ]
    resets = [effects[index + 1] for index in stores if effects[index].value == Sum()]
    ends = [index for index in stores if effects[index].value == Sum.of(counter, 1)]
    if not ends or not resets or not resets[0].address:
        return None
    code = [each.instruction for each in effects]
    # The count of lanes is the width, but for the rest of a row: `size & -width`.
    widths = [each.value for each in effects[max(0, ends[0] - 30) : ends[0]] if each.instruction.mnemonic == "neg"]
    return Turns(
        counter,
        1,
        Contents(resets[0].address, is_int=True),
        [reset.instruction for reset in resets],
        [code[end] for end in ends],
        [_last_load(code, end) for end in ends],
        widths[-1] if widths else None,
    )


def _last_load(code: Sequence[Instruction], before: int) -> Instruction | None:
    """Of the function that finds the thread's local ids, in the straight run of code before an instruction."""
    for index in range(before - 1, max(0, before - 20), -1):
        if code[index].is_jump:
            break
        if [(each.mnemonic, *each.operands[1:]) for each in code[index - 1 : index + 1]] == _LOADS:
            return code[index]
    return None
