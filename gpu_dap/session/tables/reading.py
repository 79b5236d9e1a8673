"""Rows on their way out: to the editor, to a file, or as the breakpoint that stops at one."""

from __future__ import annotations

from collections.abc import Iterator

import numpy as np

from gpu_dap.control.breakpoints import Breakpoint
from gpu_dap.expressions.conditions import parse_condition
from gpu_dap.model.grid import show
from gpu_dap.protocol import messages
from gpu_dap.session.tables.choosing import passing
from gpu_dap.session.tables.columns import Numbers
from gpu_dap.session.tables.rows import Rows
from gpu_dap.session.trace_file import TraceFile

_BATCH = 8192


def filter_of(rows: Rows, row: int) -> str:
    process, launch = rows.writer(row)
    terms = [
        process.rank is not None and f"@rank({process.rank})",
        launch and launch.number is not None and f"@launch({launch.number})",
        launch and f"@global{show(rows.item(row))}",
    ]
    return " ".join(term for term in terms if term)


def described(rows: Rows, row: int) -> messages.TraceRow:
    process, launch = rows.writer(row)
    return {
        "id": row,
        "rank": process.rank,
        "kernel": launch.kernel if launch else None,
        "launch": launch.number if launch else None,
        "global": list(rows.item(row)) if launch else None,
        "filter": filter_of(rows, row),
        "values": [column.text(row) for column in rows.columns.values()],
    }


def stop_at(rows: Rows, row: int, logpoint: Breakpoint) -> tuple[str, str]:
    """A condition and a hit count. A lane in a loop has many rows, which the hit count tells apart."""
    lane, process = filter_of(rows, row), rows.writer(row).process
    expression = logpoint.condition.expression
    condition = " && ".join(filter(None, [lane, str(expression or "")]))
    if logpoint.hit_count:
        # The hits that it left out are unknown.
        return condition, ""
    same = passing(rows, parse_condition(lane)) & rows.by_writer(lambda writer: writer.process == process)
    turn = int(same[: row + 1].sum())
    return condition, str(turn) if turn > 1 else ""


def write(rows: Rows, order: Numbers, file: TraceFile) -> Iterator[float]:
    """Gives the fraction that is done, after each batch."""
    for start in range(0, len(order), _BATCH):
        batch = order[start : start + _BATCH]
        for run in np.split(batch, np.flatnonzero(np.diff(rows.is_text[batch])) + 1):
            if rows.is_text[run[0]]:
                for row in run.tolist():
                    values = {text: column.text(row) for text, column in rows.columns.items()}
                    file.add(rows.writer(row).process.rank, rows.thread(row), values)
            else:
                numbers, which = np.unique(rows.written_by[run], return_inverse=True)
                writers = [rows.writers[number] for number in numbers]
                file.add_columns(
                    [(process.rank, launch) for process, launch in writers],
                    which,
                    [axis[run] for axis in rows.ids],
                    [column.numbers[run] for column in rows.columns.values()],
                )
        yield (start + len(batch)) / len(order)
