"""What is compiled into a kernel at a breakpoint, so that only a match halts. No I/O."""

from __future__ import annotations

import functools
from collections.abc import Sequence
from typing import NamedTuple

from gpu_dap.expressions import probes
from gpu_dap.expressions.builtins import size_literal, with_work_item_calls
from gpu_dap.expressions.conditions import ID_FIELDS, Condition
from gpu_dap.expressions.probes import NotCompilable, frame_address, load
from gpu_dap.expressions.tree import Binary, Call, Group, Literal, Logical, Name, Node, names_in, whole_number
from gpu_dap.model.filters import ANY, Filter
from gpu_dap.model.grid import Grid
from gpu_dap.model.lanes import Dialect, Lane, Launch
from gpu_dap.targets.cpu.machine_code import CompiledFunction

_TRUE, _FALSE = Literal("1"), Literal("0")
_ALIKE_IN_A_GRID = ("get_global_size", "get_enqueued_local_size", "get_num_groups", "get_global_offset", "get_work_dim")


class Compiled(NamedTuple):
    """A breakpoint's expressions, as loads from the frame at one address."""

    # None if there is none, or it can't be compiled.
    condition: Node | None = None
    # Whether that is all of the condition.
    is_exact: bool = False
    # Those of the log message, if all of them can be compiled.
    values: tuple[Node, ...] | None = None


class Probe(NamedTuple):
    # True for every item that matches. Each that halts is checked in full.
    test: Node
    # Set if the test is exact, and matches may be counted without a halt: the numbers to record for each.
    record: tuple[Node, ...] | None = None


def id_loads(code: CompiledFunction) -> tuple[Node, ...]:
    """In the hardware's order."""
    return tuple(load(frame_address(*slot)) for slot in code.ids)


def _coordinate(field: str, axis: int, grid: Grid, ids: Sequence[Node]) -> Node:
    item = ids[grid.reorder((0, 1, 2))[axis]]
    if field == "item":
        return item
    relative = Group(Binary(item, "-", size_literal(grid.offset[axis])))
    return Group(Binary(relative, "/" if field == "group" else "%", size_literal(grid.group_size[axis])))


def _linear(grid: Grid, ids: Sequence[Node]) -> Node:
    sizes, starts = grid.reorder(grid.size), grid.reorder(grid.offset)
    index: Node = _FALSE
    for axis in (2, 1, 0):
        relative = Binary(ids[axis], "-", size_literal(starts[axis]))
        index = Group(Binary(Binary(index, "*", size_literal(sizes[axis])), "+", Group(relative)))
    return index


def _within(value: Node, span: range) -> list[Node]:
    return [Binary(value, ">=", size_literal(span.start)), Binary(value, "<", size_literal(span.stop))]


def filter_test(wanted: Filter | None, grid: Grid, ids: Sequence[Node]) -> Node:
    """True for exactly the matches in the grid."""
    if not wanted or (wanted.misses(grid) and not wanted.is_by_item):
        return _FALSE if wanted else _TRUE
    # The bounds rule out most items, and say all that a filter of items or groups does.
    tests = [
        test
        for axis, span in enumerate(wanted.item if wanted.is_by_item else wanted.bounds(grid))
        for test in _within(_coordinate("item", axis, grid, ids), span)
    ]
    for axis, span in enumerate(wanted.local):
        tests += _within(_coordinate("local", axis, grid, ids), span) if span != ANY else []
    tests += _within(_linear(grid, ids), wanted.linear) if wanted.linear != ANY else []
    return Group(Logical("&&", tuple(tests)))


def follows_the_grid(condition: Condition, grids: Sequence[Grid]) -> bool:
    """Whether a probe must be made anew for another grid. `grids` are those that its code has run on."""
    wanted = condition.filter
    calls = {name for name in names_in(condition.expression or _TRUE) if name.startswith("get_")}
    if calls - {"get_global_id"} or (wanted and not wanted.is_by_item):
        return True
    # In SYCL, the number of dimensions decides which id is which.
    return bool(wanted or calls) and any(grid.last_fastest for grid in grids)


def _in_grid(node: Node, grid: Grid, ids: Sequence[Node]) -> Node:
    """Without the calls that tell an item its ids and sizes."""
    is_uniform = all(size % step == 0 for size, step in zip(grid.size, grid.group_size, strict=True))

    def value(call: Node) -> Node | None:
        match call:
            case Call(Name(name), (axis,)) if name in ID_FIELDS:
                return _coordinate(ID_FIELDS[name], whole_number(axis) or 0, grid, ids)
            case Call(Name("get_global_linear_id"), ()):
                return _linear(grid, ids)
            case Call(Name(name)) if name in _ALIKE_IN_A_GRID or (name == "get_local_size" and is_uniform):
                return with_work_item_calls(call, Lane(Launch("", "", grid, Dialect.OPENCL), grid.offset))
        return None

    return node.rewritten(value)


@functools.lru_cache(maxsize=1024)
def probe(
    code: CompiledFunction, wanted: Filter | None, compiled: Compiled, grids: tuple[Grid, ...], counts: bool
) -> Probe:
    """`grids` are those of every launch that may run. With `counts` their tests are alike, so it may record."""
    ids = id_loads(code)
    try:
        tests = [
            Logical("&&", (filter_test(wanted, grid, ids), Group(_in_grid(compiled.condition or _TRUE, grid, ids))))
            for grid in grids
        ]
        test = probes.test(Logical("||", tuple(map(Group, dict.fromkeys(tests)))))
    except NotCompilable:
        return probe(code, wanted, Compiled(), grids, counts=False)
    if not counts or not compiled.is_exact or compiled.values is None:
        return Probe(test)
    try:
        values = [_in_grid(value, grids[0], ids) for value in compiled.values]
        return Probe(test, tuple(map(probes.number, [*ids, *values])))
    except NotCompilable:
        return Probe(test)
