"""Where a logpoint's lines go: to the console, to the trace that is being saved, or to a table."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence

from gpu_dap.control.breakpoints import Breakpoint
from gpu_dap.control.logged import LoggedRows
from gpu_dap.expressions.messages import filled_in
from gpu_dap.job.observer import Origin
from gpu_dap.model.errors import UserError
from gpu_dap.model.lanes import Lane, Thread
from gpu_dap.protocol import messages
from gpu_dap.protocol.connection import Connection, present
from gpu_dap.session.kept_traces import KeptTraces, is_kept
from gpu_dap.session.trace_file import TraceFile
from gpu_dap.session.view import coordinates


class Logs:
    def __init__(self, connection: Connection, kept: KeptTraces, drain: Callable[[], None]) -> None:
        """`drain` forwards what the program has printed, which comes first."""
        self._connection, self._kept, self._drain = connection, kept, drain
        self._trace: TraceFile | None = None

    def save_trace(self, path: str, expressions: Sequence[str]) -> None:
        if self._trace:
            raise UserError(f"A trace is being saved to {self._trace.path} already. Send `gpu/endTrace` first.")
        self._trace = TraceFile(path, expressions)

    def end_trace(self) -> messages.EndTraceBody:
        trace, self._trace = self._trace, None
        if not trace:
            raise UserError("No trace is being saved. Send `gpu/saveTrace` first.")
        return {"path": trace.path, "rows": trace.close()}

    def _trace_for(self, expressions: Sequence[str]) -> TraceFile | None:
        return self._trace if self._trace and self._trace.takes(expressions) else None

    def is_saved(self, point: Breakpoint) -> bool:
        return is_kept(point) or bool(self._trace_for(point.logged_expressions))

    def log(self, origin: Origin, thread: Thread, text: str, values: dict[str, str], point: Breakpoint) -> None:
        if trace := self._trace_for(list(values)):
            trace.add(origin.identity.rank, thread, values)
        elif is_kept(point):
            self._kept.add(point, origin.identity, thread, values)
        else:
            self._drain()
            self._connection.event("output", _line(origin, thread, text, values))

    def log_rows(self, origin: Origin, rows: LoggedRows) -> None:
        if trace := self._trace_for(rows.point.logged_expressions):
            for batch in rows.counted():
                trace.add_rows(origin.identity.rank, batch)
        elif is_kept(rows.point):
            for batch in rows.counted():
                self._kept.extend(origin.identity, batch)
        else:
            self._drain()
            for batch in rows.counted():
                self._connection.events("output", _lines(origin, batch))


def _line(origin: Origin, thread: Thread, text: str, values: dict[str, str]) -> messages.LogLine:
    data = messages.LoggedValues(values=values)
    if isinstance(thread, Lane):
        data["lane"] = present(messages.LoggedLane(**coordinates(thread), launch=thread.launch.number))
    if origin.prefix:
        data["process"] = present(messages.describe_process(origin.identity))
    return {"category": "console", "output": f"[{origin.prefix}{thread.name}] {text}\n", "data": data}


def _lines(origin: Origin, rows: LoggedRows) -> Iterator[messages.LogLine]:
    for (x, y, z), values in zip(rows.items.tolist(), rows.texts(), strict=True):
        yield _line(origin, Lane(rows.launch, (x, y, z)), filled_in(rows.point.message or (), values), values)
