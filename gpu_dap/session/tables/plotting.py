"""One column over the grid, in no more cells than a picture has."""

from __future__ import annotations

import math

import numpy as np

from gpu_dap.expressions.conditions import parse_condition
from gpu_dap.model.errors import UserError
from gpu_dap.protocol import messages
from gpu_dap.session.tables.choosing import column_named, passing
from gpu_dap.session.tables.columns import Numbers
from gpu_dap.session.tables.rows import Rows
from gpu_dap.values.arrays import json_values, statistics

_LINE_CELLS, _SIDE_CELLS = 1024, 256


def plotted(rows: Rows, condition: str, name: str, fold: messages.Fold) -> messages.TracePlotBody:
    column = column_named(rows, name)
    is_lanes = rows.by_writer(lambda writer: bool(writer.launch))
    shown = passing(rows, parse_condition(condition)) & column.is_number & is_lanes
    if not shown.any():
        raise UserError(f"No lane among these rows has a number for `{name}`.")
    ids = [axis[shown] for axis in rows.ids]
    spans = [range(int(axis.min()), int(axis.max()) + 1) for axis in ids]
    fastest_first = rows.writer(int(shown.argmax())).grid.reorder((0, 1, 2))
    drawn = [axis for axis in fastest_first if len(spans[axis]) > 1][:2] or [fastest_first[0]]
    axes: list[messages.PlotAxis] = []
    cell_of, count = np.zeros(len(ids[0]), "i4"), 1
    for axis in drawn:
        span = spans[axis]
        step = math.ceil(len(span) / (_SIDE_CELLS if len(drawn) > 1 else _LINE_CELLS))
        axes.append({"axis": axis, "first": span[0], "last": span[-1], "step": step})
        cell_of += (ids[axis].astype("i8") - span[0]) // step * count
        count *= math.ceil(len(span) / step)
    sharing = np.bincount(cell_of, minlength=count)
    cells = _folded(column.numbers[shown].astype("f8"), cell_of, sharing, fold)
    found = statistics(cells[sharing > 0])
    return {
        "axes": axes,
        "values": [value if used else None for value, used in zip(json_values(cells, count), sharing, strict=True)],
        "min": found["min"],
        "max": found["max"],
        "mostRows": int(sharing.max()),
    }


def _folded(values: Numbers, cell_of: Numbers, sharing: Numbers, fold: messages.Fold) -> Numbers:
    """A NaN or an infinity takes its cell, as that is what one looks for."""
    with np.errstate(all="ignore"):
        if fold == "mean":
            cells = np.bincount(cell_of, values, len(sharing)) / sharing
        else:
            cells = np.full(len(sharing), np.inf if fold == "min" else -np.inf)
            (np.minimum if fold == "min" else np.maximum).at(cells, cell_of, values)
    for special in (np.isinf(values), np.isnan(values)):
        cells[cell_of[special]] = values[special]
    return cells
