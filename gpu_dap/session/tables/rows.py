"""The rows of one logpoint: as they grow, and as they were at one moment."""

from __future__ import annotations

import functools
import itertools
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from gpu_dap.control.logged import LoggedRows
from gpu_dap.model.grid import ORIGIN, Grid, Vec3, vec3
from gpu_dap.model.lanes import HostThread, Lane, Launch, Thread
from gpu_dap.model.processes import Identity
from gpu_dap.session.tables.columns import Column, Growing, GrowingColumn, Mask, Numbers, narrowed

# About what Python needs for a value that is kept as text, besides its characters.
_TEXT_BYTES = 200
_NO_GRID = Grid((1, 1, 1), (1, 1, 1))


class Writer(NamedTuple):
    """What many rows have in common. Host code has no launch."""

    process: Identity
    launch: Launch | None

    @property
    def grid(self) -> Grid:
        return self.launch.grid if self.launch else _NO_GRID


@dataclass(frozen=True, eq=False)
class Rows:
    """Each array is in the order of arrival, and never changes, so another thread may work on it."""

    writers: Sequence[Writer]
    # For each row, its index in `writers`.
    written_by: Numbers
    ids: Sequence[Numbers]
    # Whether any of the row's values came as text.
    is_text: Mask
    columns: Mapping[str, Column]

    def __len__(self) -> int:
        return len(self.written_by)

    def writer(self, row: int) -> Writer:
        return self.writers[int(self.written_by[row])]

    def item(self, row: int) -> Vec3:
        return vec3(int(axis[row]) for axis in self.ids)

    def thread(self, row: int) -> Thread:
        launch = self.writer(row).launch
        return Lane(launch, self.item(row)) if launch else HostThread(0)

    def by_writer(self, value: Callable[[Writer], int]) -> Numbers:
        """For each row; or one for all, which NumPy spreads over them."""
        values = np.array([value(each) for each in self.writers])
        return values[:1] if (values == values[0]).all() else values[self.written_by]

    def relative(self, axis: int) -> Numbers:
        return self.ids[axis] - self.by_writer(lambda writer: writer.grid.offset[axis])

    def linear(self) -> Numbers:
        def stride(axis: int, writer: Writer) -> int:
            return writer.grid.linear(vec3(start + (at == axis) for at, start in enumerate(writer.grid.offset)))

        total = np.zeros(len(self), "i8")
        for axis in range(3):
            if self.ids[axis].any():
                total += self.relative(axis) * self.by_writer(functools.partial(stride, axis))
        return total

    @functools.cached_property
    def by_lane(self) -> Numbers:
        """The rows by process, launch and lane. Those of one lane keep their order."""
        ranked = sorted(self.writers, key=lambda writer: writer.process.order)
        starts = itertools.accumulate((writer.grid.total for writer in ranked), initial=0)
        keys = self.linear() + self.by_writer(dict(zip(ranked, starts, strict=False)).__getitem__)
        return np.argsort(keys, kind="stable").astype("i4")


class GrowingRows:
    def __init__(self, expressions: Sequence[str]) -> None:
        self.count = self.size = 0
        self._writers: dict[Writer, int] = {}
        self._written_by, self._is_text, self._ids = Growing(), Growing(), [Growing() for _ in range(3)]
        self._columns = {text: GrowingColumn() for text in expressions}
        self._now: Rows | None = None

    @property
    def keys(self) -> list[str]:
        """What tells its rows apart, besides the global id."""
        launches = [launch for _, launch in self._writers if launch]
        found: dict[str, set[object]] = {
            "rank": {process.rank for process, _ in self._writers},
            "kernel": {launch.kernel for launch in launches},
            "launch": {launch.number for launch in launches},
        }
        return [key for key, values in found.items() if len(values) > 1]

    def _number(self, process: Identity, launch: Launch | None) -> int:
        # A probe and the debugger have different keys for one launch.
        launch = launch and replace(launch, key="")
        return self._writers.setdefault(Writer(process, launch), len(self._writers))

    def add(self, process: Identity, thread: Thread, values: Mapping[str, str]) -> None:
        launch, item = (thread.launch, thread.item) if isinstance(thread, Lane) else (None, ORIGIN)
        self._written_by.add(self._number(process, launch))
        self._is_text.add(True)
        for axis, value in zip(self._ids, item, strict=True):
            axis.add(value)
        for text, column in self._columns.items():
            column.add(values[text])
        self.count += 1
        self.size += _TEXT_BYTES + sum(_TEXT_BYTES + len(text) for text in values.values())

    def extend(self, process: Identity, batch: LoggedRows) -> None:
        numbers = batch.columns()
        if not all(column.takes(numbers[text]) for text, column in self._columns.items()):
            for item, values in zip(batch.items.tolist(), batch.texts(), strict=True):
                self.add(process, Lane(batch.launch, vec3(item)), values)
            return
        writers = np.full(len(batch), self._number(process, batch.launch))
        texts = [each for each in numbers.values() if each.dtype == object]
        parts = [narrowed(writers), np.full(len(batch), bool(texts)), *map(narrowed, batch.items.T)]
        for array, part in zip((self._written_by, self._is_text, *self._ids), parts, strict=True):
            array.extend(part)
        for text, column in self._columns.items():
            column.extend(numbers[text])
        self.count += len(batch)
        self.size += sum(part.nbytes for part in (*parts, *numbers.values()))
        self.size += sum(_TEXT_BYTES * len(each) + sum(map(len, each)) for each in texts)

    def now(self) -> Rows:
        if self._now is None or len(self._now) != self.count:
            self._now = Rows(
                list(self._writers),
                self._written_by.joined(),
                [axis.joined() for axis in self._ids],
                self._is_text.joined(np.dtype(bool)),
                {text: column.now() for text, column in self._columns.items()},
            )
        return self._now
