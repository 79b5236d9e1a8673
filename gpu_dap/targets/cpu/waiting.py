"""Where the other items of a running group stand, and how the debugger is pointed at their variables."""

from __future__ import annotations

import math
from collections.abc import Awaitable, Callable, Collection, Sequence
from typing import NamedTuple

from gpu_dap.expressions.tree import Node
from gpu_dap.model.grid import Grid, Vec3
from gpu_dap.model.lanes import Lane
from gpu_dap.targets.cpu.addresses import Term, term_node
from gpu_dap.targets.cpu.code import is_users_code
from gpu_dap.targets.cpu.machine_code import CompiledFunction
from gpu_dap.targets.cpu.marks import last_mark, marked_advance
from gpu_dap.targets.cpu.turns import Turns
from gpu_dap.targets.cpu.worker import Call, Worker

# Evaluates in a call's frame.
Numbers = Callable[[Call, Sequence[Node]], Awaitable[list[int]]]
# Reads the words at some addresses.
Words = Callable[[Collection[int]], Awaitable[dict[int, int]]]
KindOf = Callable[[CompiledFunction], Turns | None]


class Stand(NamedTuple):
    """Where an item waits."""

    call: Call
    # Several, if it isn't known which. None, if it is at the call that the running item has entered.
    addresses: tuple[int, ...] = ()

    @property
    def in_scope(self) -> int:
        """Where the debugger has the variables that it has. The first line's start has no frame yet."""
        address = self.call.code.in_scope(self.addresses[0])
        return self.addresses[0] if address == self.call.code.start else address


class Turn(NamedTuple):
    # Which turn of the group's loop: an item's, or a sub-group's.
    number: int
    lane: int


def turn_of(grid: Grid, item: Vec3, width: int) -> Turn:
    """A sub-group ends with its row."""
    index, row = grid.local_linear(item), grid.reorder(grid.size_of_group(grid.group_of(item)))[0]
    return Turn(index // row * -(-row // width) + index % row // width, index % row % width)


def sub_group_numbers(lane: Lane, width: int) -> dict[str, int]:
    """By the names of OpenCL's functions."""
    grid = lane.launch.grid
    row, *rest = grid.reorder(grid.size_of_group(lane.group))
    turn, before = turn_of(grid, lane.item, width), grid.local_linear(lane.item) % row // width * width
    return {
        "get_sub_group_local_id": turn.lane,
        "get_sub_group_id": turn.number,
        "get_sub_group_size": min(width, row - before),
        "get_max_sub_group_size": width,
        "get_num_sub_groups": -(-row // width) * math.prod(rest),
    }


class _Pointer(NamedTuple):
    address: int
    held: int
    # Where it points in the first turn, and how much further for each turn and each lane.
    first: int
    per_turn: int
    per_lane: int


class Crowd:
    """The items of one worker's group, at one halt."""

    def __init__(self, worker: Worker, numbers: Numbers, words: Words) -> None:
        self._worker, self._numbers, self._words = worker, numbers, words
        self._waiting: dict[Lane, Stand] | None = None
        self._pointers: list[_Pointer] | None = None

    async def waiting(self) -> dict[Lane, Stand]:
        """The others that are alive."""
        if self._waiting is None:
            self._waiting = await self._find_waiting()
        return self._waiting

    async def _find_waiting(self) -> dict[Lane, Stand]:
        lane = self._worker.lane
        if not lane or not self._worker.calls_with_turns or not (width := self._worker.width):
            return {}
        in_sub_group = await self._around(lambda code: code.lane_turns)
        in_group = await self._around(lambda code: code.group_turns)
        grid = lane.launch.grid
        own, found = turn_of(grid, lane.item, width), {}
        for item in grid.items_of_group(lane.group):
            turn = turn_of(grid, item, width)
            if turn != own and (stand := (in_sub_group if turn.number == own.number else in_group)[turn > own]):
                found[Lane(lane.launch, item)] = stand
        return found

    async def _around(self, kind_of: KindOf) -> tuple[Stand | None, Stand | None]:
        """Where those stand that have had their turn in the innermost loop of a kind, and where the rest do."""
        calls = [call for call in self._worker.calls if kind_of(call.code)]
        if not calls or not (kind := kind_of(calls[0].code)):
            return None, None
        call, is_kernel = calls[0], calls[0] is self._worker.calls[-1]
        passed, mark = await self._numbers(call, [term_node(kind.passed), last_mark(call.code, kind)])
        ahead = call.code.advances_ahead(kind, call.frame.address)
        ahead = [marked] if (marked := marked_advance(kind, mark)) and marked in ahead else ahead
        if (line := self._worker.others_line) is not None and kind is call.code.group_turns:
            ahead = [each for each in kind.advances if each.line == line]
        has_ended = not ahead or (is_kernel and ahead == [kind.advances[-1]])
        done = None if has_ended else Stand(call, tuple(each.address for each in ahead))
        if behind := kind.reset_numbered(passed):
            return done, Stand(call, (behind.address,))
        if is_kernel:
            return done, None
        is_called_by_user = len(calls) > 1 and any(is_users_code(outer.code) for outer in calls[1:])
        return done, Stand(calls[1]) if is_called_by_user else Stand(call, (kind.resets[0].address,))

    async def find_pointers(self) -> None:
        """Before `aim`."""
        if self._pointers is None:
            calls = self._worker.calls_with_turns if self._worker.width else []
            self._pointers = [each for call in calls for each in await self._pointers_of(call)]

    def aim(self, lane: Lane) -> dict[int, int]:
        """The words to store, by their addresses, for the debugger to find the lane's own variables.

        The compiled code refreshes a pointer only where it needs to, so even the running item's may be another's.
        """
        if not self._pointers:
            return {}
        turn = turn_of(lane.launch.grid, lane.item, self._worker.width)
        return {
            each.address: each.first + turn.number * each.per_turn + turn.lane * each.per_lane
            for each in self._pointers
        }

    @property
    def held(self) -> dict[int, int]:
        """What `aim` has replaced."""
        return {each.address: each.held for each in self._pointers or []}

    async def _pointers_of(self, call: Call) -> list[_Pointer]:
        pointers, group, lanes = call.code.pointers, call.code.group_turns, call.code.lane_turns
        terms = list({term for pair in pointers.items() for each in pair for term, _ in each.terms})
        now: dict[Term, int] = dict(zip(terms, await self._numbers(call, list(map(term_node, terms))), strict=True))
        words = await self._words({address.value(now) for address in pointers})
        at_first = now | {kind.counter: 0 for kind in (group, lanes) if kind}
        found = []
        for address, value in pointers.items():
            held = words[address.value(now)]
            if value in pointers:
                # The present sub-group lends its pointers to all.
                found.append(_Pointer(address.value(now), held, value.value(now), 0, 0))
            else:
                steps = (value.factor(kind.counter) * kind.step if kind else 0 for kind in (group, lanes))
                found.append(_Pointer(address.value(now), held, value.value(at_first), *steps))
        return found
