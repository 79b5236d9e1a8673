"""A work-item's ids and sizes, as expressions that read its thread's copy of the grid. No I/O."""

from __future__ import annotations

from collections.abc import Callable, Iterable
from dataclasses import dataclass
from functools import partial

from gpu_dap.expressions.builtins import size_literal
from gpu_dap.expressions.probes import Register
from gpu_dap.expressions.tree import Binary, Call, Choice, Group, Literal, Logical, Name, Node, whole_number
from gpu_dap.model.filters import ANY, Filter
from gpu_dap.targets.cpu.geometry import DIMENSIONS, GRID_WORDS, GROUP_SIZE, OFFSET, SIZE
from gpu_dap.targets.cpu.stamps import LAUNCH_WORDS, NUMBER_MASK
from gpu_dap.targets.cpu.x86 import THREAD_BASE

_ONE = size_literal(1)


def _op(left: Node, operator: str, right: Node) -> Node:
    return Group(Binary(left, operator, right))


def _word(first: int, axis: int = 0) -> Node:
    return Group(LAUNCH_WORDS[first + axis])


_offset, _size, _group_size = (partial(_word, first) for first in (OFFSET, SIZE, GROUP_SIZE))
# For a thread that was told of no launch.
IS_UNKNOWN = _op(_word(DIMENSIONS), "==", size_literal(0))


def reads_the_launch(nodes: Iterable[Node]) -> bool:
    return any(each == Register(THREAD_BASE) for node in nodes for each in node.walk())


def _groups(axis: int) -> Node:
    return _op(_op(_op(_size(axis), "-", _ONE), "/", _group_size(axis)), "+", _ONE)


def _flattened(coordinate: Callable[[int], Node], extent: Callable[[int], Node]) -> Node:
    index = coordinate(2)
    for axis in (1, 0):
        index = _op(_op(index, "*", extent(axis)), "+", coordinate(axis))
    return index


def _within(value: Node, span: range) -> list[Node]:
    if span == ANY:
        return []
    # Below the start, the difference wraps round.
    return [_op(_op(value, "-", size_literal(span.start)), "<", size_literal(len(span)))]


@dataclass(frozen=True)
class Item:
    """The private methods take the hardware's axes, as `ids` does."""

    ids: tuple[Node, ...]
    last_fastest: bool

    def _relative(self, axis: int) -> Node:
        return _op(self.ids[axis], "-", _offset(axis))

    def _group(self, axis: int) -> Node:
        return _op(self._relative(axis), "/", _group_size(axis))

    def _local(self, axis: int) -> Node:
        return _op(self._relative(axis), "%", _group_size(axis))

    def _size_of_group(self, axis: int) -> Node:
        rest = _op(_size(axis), "-", _op(self._group(axis), "*", _group_size(axis)))
        return Group(Choice(_op(rest, "<", _group_size(axis)), rest, _group_size(axis)))

    def _along(self, term: Callable[[int], Node], axis: int) -> Node:
        """For an axis of the source. In SYCL, the number of dimensions decides which that is."""
        value = term(axis)
        for dimensions in (2, 3) if self.last_fastest else ():
            if axis < dimensions:
                has_them = _op(_word(DIMENSIONS), "==", size_literal(dimensions))
                value = Group(Choice(has_them, term(dimensions - 1 - axis), value))
        return value

    def passes(self, wanted: Filter | None) -> Node:
        """True for exactly the filter's matches."""
        wanted = wanted or Filter()
        tests = _within(_op(_word(GRID_WORDS), "&", size_literal(NUMBER_MASK)), wanted.launch)
        for term, box in (
            (self.ids.__getitem__, wanted.item),
            (self._group, wanted.group),
            (self._local, wanted.local),
        ):
            tests += [test for axis, span in enumerate(box) for test in _within(self._along(term, axis), span)]
        tests += _within(_flattened(self._relative, _size), wanted.linear)
        return Group(Logical("&&", tuple(tests))) if tests else Literal("1")

    def without_calls(self, node: Node) -> Node:
        """With `get_local_id(0)` and its relatives replaced."""
        vectors: dict[str, Callable[[int], Node]] = {
            "get_global_id": self.ids.__getitem__,
            "get_local_id": self._local,
            "get_group_id": self._group,
            "get_global_size": _size,
            "get_local_size": self._size_of_group,
            "get_enqueued_local_size": _group_size,
            "get_num_groups": _groups,
            "get_global_offset": _offset,
        }
        scalars = {
            "get_work_dim": _word(DIMENSIONS),
            "get_global_linear_id": _flattened(self._relative, _size),
            "get_local_linear_id": _flattened(self._local, self._size_of_group),
        }

        def value(call: Node) -> Node | None:
            match call:
                case Call(Name(name), (axis,)) if name in vectors:
                    return self._along(vectors[name], whole_number(axis) or 0)
                case Call(Name(name), ()):
                    return scalars.get(name)
            return None

        return node.rewritten(value)
