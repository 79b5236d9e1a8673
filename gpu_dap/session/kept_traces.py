"""The traces that a session keeps as tables: one for each logpoint whose message begins with `/trace`."""

from __future__ import annotations

import itertools
import re
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import TYPE_CHECKING

import anyio

from gpu_dap.control.breakpoints import Breakpoint
from gpu_dap.control.logged import LoggedRows
from gpu_dap.job.task_pool import TaskPool
from gpu_dap.model.breakpoints import SourceLine
from gpu_dap.model.errors import UserError
from gpu_dap.model.lanes import Thread
from gpu_dap.model.processes import Identity
from gpu_dap.protocol import messages
from gpu_dap.session.editor import Editor
from gpu_dap.session.sources import Sources

if TYPE_CHECKING:
    from gpu_dap.session.tables.columns import Numbers
    from gpu_dap.session.tables.rows import GrowingRows, Rows

MAX_BYTES = 512 << 20
_NEWS_SECONDS = 0.5
_MARK = re.compile(r"\s*/trace(?!\w)")


def is_kept(point: Breakpoint) -> bool:
    return bool(_MARK.match(point.request.log_message or ""))


@dataclass
class Trace:
    id: int
    point: Breakpoint
    rows: GrowingRows
    # Those that came when there was no room.
    dropped: int = 0
    # The last query and its rows, as the next page is usually of the same.
    last: tuple[tuple[Rows, str, str | None, bool], Numbers] | None = None


class KeptTraces:
    def __init__(self, editor: Editor, sources: Sources, pool: TaskPool) -> None:
        self._editor, self._sources, self._pool = editor, sources, pool
        self._traces: dict[Breakpoint, Trace] = {}
        self._ids = itertools.count(1)
        # A restart keeps them until it has a row of its own, so that one can stop at a row with its table in sight.
        self._are_past = False
        self._is_announcing = False
        # Sorting takes a thread and much memory, so one query runs at a time.
        self.turn = anyio.Lock()

    def __iter__(self) -> Iterator[Trace]:
        return iter(self._traces.values())

    def __len__(self) -> int:
        return len(self._traces)

    def find(self, number: int | None) -> Trace:
        """The latest, if none is named."""
        if not self._traces:
            raise UserError(
                "No trace has a row yet. Set a logpoint whose message is like `/trace {sum} {i}`, and run the program."
            )
        if not (found := [each for each in self if number in (None, each.id)]):
            raise UserError(f"There is no trace {number}, only {', '.join(str(each.id) for each in self)}.")
        return found[-1]

    def begin_run(self) -> None:
        self._are_past = bool(self._traces)
        if self._traces:
            self._changed()

    def add(self, point: Breakpoint, process: Identity, thread: Thread, values: Mapping[str, str]) -> None:
        if rows := self._room_for(point, 1):
            rows.add(process, thread, values)

    def extend(self, process: Identity, batch: LoggedRows) -> None:
        if rows := self._room_for(batch.point, len(batch)):
            rows.extend(process, batch)

    def _room_for(self, point: Breakpoint, count: int) -> GrowingRows | None:
        from gpu_dap.session.tables.rows import GrowingRows

        if self._are_past:
            self._traces, self._are_past = {}, False
        if not (trace := self._traces.get(point)):
            trace = self._traces[point] = Trace(next(self._ids), point, GrowingRows(point.logged_expressions))
            self._editor.say(f"The rows from {point.request.location} are trace {trace.id}. /trace shows them.")
        self._changed()
        if not trace.rows.count or sum(each.rows.size for each in self) < MAX_BYTES:
            return trace.rows
        if not trace.dropped:
            self._editor.say(
                f"Trace {trace.id} is full at {trace.rows.count:,} rows, and later ones are dropped. "
                "Give its logpoint a condition, or use `gpu-dap inspect --trace --save`, which has no limit."
            )
        trace.dropped += count
        return None

    def _changed(self) -> None:
        async def announce() -> None:
            await anyio.sleep(_NEWS_SECONDS)
            self._is_announcing = False
            self._editor.event("gpu/traces", self.describe())

        if not self._is_announcing:
            self._is_announcing = True
            self._pool.start_soon(announce)

    def describe(self) -> messages.TracesBody:
        return {"traces": [self._describe(trace) for trace in self]}

    def _describe(self, trace: Trace) -> messages.Trace:
        location = trace.point.request.location
        line = location if isinstance(location, SourceLine) else None
        return {
            "id": trace.id,
            "name": str(location),
            "file": line.path if line else None,
            "line": self._sources.line_out(line.line) if line else 0,
            "columns": list(dict.fromkeys(trace.point.logged_expressions)),
            "rows": trace.rows.count,
            "dropped": trace.dropped,
            "isPast": self._are_past,
            "keys": trace.rows.keys,
        }
