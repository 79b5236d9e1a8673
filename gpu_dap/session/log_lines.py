"""A logpoint's lines, as the bodies of `output` events."""

from __future__ import annotations

from collections.abc import Iterator

from gpu_dap.control.logged import LoggedRows
from gpu_dap.expressions.messages import filled_in
from gpu_dap.model.lanes import Lane, Thread
from gpu_dap.protocol import messages
from gpu_dap.protocol.connection import present
from gpu_dap.session.view import coordinates


def log_line(thread: Thread, text: str, values: dict[str, str]) -> messages.LogLine:
    data = messages.LoggedValues(values=values)
    if isinstance(thread, Lane):
        data["lane"] = present(messages.LoggedLane(**coordinates(thread), launch=thread.launch.number))
    return {"category": "console", "output": f"[{thread.name}] {text}\n", "data": data}


def log_lines(rows: LoggedRows) -> Iterator[messages.LogLine]:
    for (x, y, z), values in zip(rows.items.tolist(), rows.texts(), strict=True):
        yield log_line(Lane(rows.launch, (x, y, z)), filled_in(rows.point.message or (), values), values)
