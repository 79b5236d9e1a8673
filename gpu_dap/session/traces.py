"""The requests that read a kept trace. None waits for its turn, as they need nothing of the program."""

from __future__ import annotations

import contextlib
import os
from typing import TYPE_CHECKING

import anyio
from pydantic import Field

from gpu_dap.model.errors import UserError
from gpu_dap.protocol import messages
from gpu_dap.protocol.dispatch import Arguments
from gpu_dap.session.gpu import new_file
from gpu_dap.session.session import Session, router
from gpu_dap.session.trace_file import TraceFile

if TYPE_CHECKING:
    from gpu_dap.session.tables.columns import Numbers
    from gpu_dap.session.tables.rows import Rows

MAX_PAGE = 1000


class OneTrace(Arguments):
    trace: int | None = None


class Query(OneTrace):
    condition: str = ""
    sort: str | None = None
    descending: bool = False


@router.request("gpu/traces", urgent=True)
async def traces(session: Session, arguments: Arguments) -> messages.TracesBody:
    return session.traces.describe()


async def _choose(session: Session, query: Query) -> tuple[Rows, Numbers]:
    async with session.traces.turn:
        trace = session.traces.find(query.trace)
        from gpu_dap.session.tables.choosing import chosen

        asked = trace.rows.now(), query.condition, query.sort, query.descending
        if not trace.last or trace.last[0] != asked:
            trace.last = asked, await anyio.to_thread.run_sync(chosen, *asked)
        return asked[0], trace.last[1]


class RowsArguments(Query):
    start: int = Field(0, ge=0)
    count: int = Field(100, ge=0, le=MAX_PAGE)


@router.request("gpu/traceRows", urgent=True, cancellable=True)
async def trace_rows(session: Session, arguments: RowsArguments) -> messages.TraceRowsBody:
    rows, order = await _choose(session, arguments)
    from gpu_dap.session.tables.reading import described

    page = order[arguments.start :][: arguments.count]
    return {"rows": [described(rows, row) for row in page.tolist()], "matches": len(order), "total": len(rows)}


class PlotArguments(OneTrace):
    column: str
    condition: str = ""
    fold: messages.Fold = "mean"


@router.request("gpu/tracePlot", urgent=True, cancellable=True)
async def trace_plot(session: Session, arguments: PlotArguments) -> messages.TracePlotBody:
    async with session.traces.turn:
        rows = session.traces.find(arguments.trace).rows.now()
        from gpu_dap.session.tables.plotting import plotted

        return await anyio.to_thread.run_sync(plotted, rows, arguments.condition, arguments.column, arguments.fold)


class RowArguments(OneTrace):
    row: int = Field(ge=0)


@router.request("gpu/traceBreakpoint", urgent=True)
async def trace_breakpoint(session: Session, arguments: RowArguments) -> messages.TraceBreakpointBody:
    """It is for the editor to set, which owns the breakpoints."""
    trace = session.traces.find(arguments.trace)
    from gpu_dap.session.tables.reading import stop_at

    if arguments.row >= trace.rows.count:
        raise UserError(f"Trace {trace.id} has no row {arguments.row}: their ids end at {trace.rows.count - 1}.")
    condition, hits = stop_at(trace.rows.now(), arguments.row, trace.point)
    return {"condition": condition, "hitCondition": hits}


class ExportArguments(Query):
    path: str


@router.request("gpu/exportTrace", urgent=True, cancellable=True)
async def export_trace(session: Session, arguments: ExportArguments) -> messages.EndTraceBody:
    rows, order = await _choose(session, arguments)
    from gpu_dap.session.tables.reading import write

    if not session.run:
        raise UserError("The session has ended.")
    file = TraceFile(new_file(session.run.program, session.sources.here(arguments.path)), list(rows.columns))
    try:
        with session.progress(f"Saving {os.path.basename(file.path)}") as report:
            for done in write(rows, order, file):
                if not report(done):
                    raise UserError("cancelled")
                await anyio.lowlevel.checkpoint()
    except BaseException:
        with contextlib.suppress(UserError):
            file.close()
        os.remove(file.path)
        raise
    return {"path": file.path, "rows": file.close()}
