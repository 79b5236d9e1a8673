"""`/trace`: a kept trace as text, for any editor."""

from __future__ import annotations

import re

from gpu_dap.model.errors import UserError
from gpu_dap.protocol import messages
from gpu_dap.session import traces
from gpu_dap.session.session import Session

USAGE = "[N] [if CONDITION] [by [-]COLUMN] [from ROW] [> FILE.csv]"
_FORM = re.compile(
    r"(?P<trace>\d{1,9})?(?:\s*\bif\s+(?P<condition>.+?))?(?:\s*\bby\s+(?P<sign>-)?(?P<sort>.+?))?"
    r"(?:\s*\bfrom\s+(?P<start>[1-9]\d{0,9}))?(?:\s*>\s*(?P<path>[^<>=]+\.(?:csv|jsonl)))?"
)
_PAGE = 20


async def run(session: Session, text: str) -> str:
    if len(text) > 2000 or not (parts := _FORM.fullmatch(text)):
        raise UserError(f"Write /trace {USAGE}, such as /trace if sum > 3 by -sum")
    trace = session.traces.find(int(parts["trace"]) if parts["trace"] else None)
    query = traces.Query(
        trace=trace.id, condition=parts["condition"] or "", sort=parts["sort"], descending=bool(parts["sign"])
    ).model_dump()
    if parts["path"]:
        saved = await traces.export_trace(session, traces.ExportArguments(**query, path=parts["path"]))
        return f"Saved {saved['rows']:,} rows as {saved['path']}"
    start = int(parts["start"] or 1) - 1
    page = await traces.trace_rows(session, traces.RowsArguments(**query, start=start, count=_PAGE))
    shown = f"rows {start + 1:,} to {start + len(page['rows']):,} of " if page["rows"] else "no row of "
    matches = f"{page['matches']:,} that match, among " * bool(parts["condition"])
    others = ", ".join(f"{each.id} at {each.point.request.location}" for each in session.traces if each is not trace)
    return "\n".join(
        [
            f"Trace {trace.id} at {trace.point.request.location}: {shown}{matches}{page['total']:,}.",
            *_aligned([["lane", *dict.fromkeys(trace.point.logged_expressions)], *map(_cells, page["rows"])]),
            *[f"Other traces: {others}."] * bool(others),
        ]
    )


def _cells(row: messages.TraceRow) -> list[str]:
    return [row["filter"] or "host", *row["values"]]


def _aligned(lines: list[list[str]]) -> list[str]:
    widths = [max(map(len, column)) for column in zip(*lines, strict=True)]
    return ["  ".join(map(str.ljust, cells, widths)).rstrip() for cells in lines]
