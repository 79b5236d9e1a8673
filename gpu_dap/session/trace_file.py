"""Logged rows, streamed to a .csv or .jsonl file."""

from __future__ import annotations

import itertools
import json
import os
import re
from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any, Protocol

from gpu_dap.control.logged import LoggedRows
from gpu_dap.expressions.forms import number_format, number_texts
from gpu_dap.expressions.scalars import Scalar
from gpu_dap.model.errors import UserError
from gpu_dap.model.lanes import Lane, Launch, Thread

if TYPE_CHECKING:
    from numpy.typing import NDArray

_LANE_COLUMNS = ("kernel", "launch", "x", "y", "z")
_NUMBER = re.compile(r"-?(?:0|[1-9][0-9]*)(?:\.[0-9]+)?(?:e[-+]?[0-9]+)?")
# gdb adds a sign and a payload, which no reader of these files knows.
_NAN = re.compile(r"-?nan\(0x[0-9a-f]+\)")
_NEEDS_QUOTES = re.compile(r'[",;\t\r\n]')


class _Format(Protocol):
    header: str
    absent: str

    def text(self, text: str) -> str:
        """The cell for anything but a finite number."""

    def row(self, cells: Sequence[str]) -> str: ...


class _Csv:
    absent = ""

    def __init__(self, names: Sequence[str]) -> None:
        self.header = self.row([self.text(name) for name in names])

    def text(self, text: str) -> str:
        # A spreadsheet would take it for a formula.
        if text.lstrip().startswith(("=", "+", "-", "@")) and text != "-inf":
            text = f"'{text}"
        return '"' + text.replace('"', '""') + '"' if _NEEDS_QUOTES.search(text) else text

    def row(self, cells: Sequence[str]) -> str:
        return ",".join(cells) + "\n"


class _JsonLines:
    header, absent = "", "null"

    def __init__(self, names: Sequence[str]) -> None:
        self._keys = [self.text(name) for name in names]

    def text(self, text: str) -> str:
        return json.dumps(text)

    def row(self, cells: Sequence[str]) -> str:
        return "{" + ",".join(f"{key}:{cell}" for key, cell in zip(self._keys, cells, strict=True)) + "}\n"


_FORMATS: dict[str, type[_Csv | _JsonLines]] = {".csv": _Csv, ".jsonl": _JsonLines}
# No column's name has this character: JSON escapes it.
_HOLE = "\0"


class TraceFile:
    """Each row is in the file as soon as it has been given."""

    def __init__(self, path: str, expressions: Sequence[str]) -> None:
        self.path, self._expressions = path, list(dict.fromkeys(expressions))
        self._rows = 0
        self._failure: str | None = None
        if not (kind := _FORMATS.get(os.path.splitext(path)[1].lower())):
            raise UserError(f"A trace can't be saved as {os.path.basename(path)}. End the name with .csv or .jsonl.")
        self._kind = kind
        self._format: _Format = kind(())
        # The first row settles it.
        self._has_ranks: bool | None = None
        self._not_finite = {text: self._cell(text) for text in ("nan", "inf", "-inf")}
        try:
            self._file = open(path, "xb", buffering=0)  # noqa: SIM115
        except OSError as error:
            raise UserError(f"{path} can't be created: {error.strerror}. Choose another name.") from None

    def _rank_cells(self, rank: int | None) -> list[str]:
        if self._has_ranks is None:
            self._has_ranks = rank is not None
            self._format = self._kind(_column_names([*_LANE_COLUMNS, *["rank"] * self._has_ranks], self._expressions))
            self._write(self._format.header, rows=0)
        return [self._format.absent if rank is None else str(rank)] * self._has_ranks

    def takes(self, expressions: Sequence[str]) -> bool:
        return set(expressions) == set(self._expressions)

    def add(self, rank: int | None, thread: Thread, values: Mapping[str, str]) -> None:
        if isinstance(thread, Lane):
            cells = [*self._launch_cells(thread.launch), *map(str, thread.item)]
        else:
            cells = [self._format.absent] * len(_LANE_COLUMNS)
        cells += self._rank_cells(rank)
        self._write(self._format.row([*cells, *(self._cell(values[text]) for text in self._expressions)]), rows=1)

    def add_rows(self, rank: int | None, rows: LoggedRows) -> None:
        columns = rows.columns()
        self.add_columns([(rank, rows.launch)], None, list(rows.items.T), [columns[text] for text in self._expressions])

    def add_columns(
        self,
        writers: Sequence[tuple[int | None, Launch | None]],
        which: NDArray[Any] | None,
        ids: Sequence[NDArray[Any]],
        values: Sequence[NDArray[Any]],
    ) -> None:
        """`which` has each row's index in `writers`, if there are several.

        One `%` formats them all, which is several times as fast as a call for each.
        """
        import numpy as np

        forms, columns, count = list[str](), list[list[Any]](), len(ids[0])

        def add_shared(cells: Sequence[str]) -> None:
            is_same = which is None or len(set(cells)) == 1
            forms.append(cells[0].replace("%", "%%") if is_same else "%s")
            columns.extend([] if is_same else [np.array(cells, object)[which].tolist()])

        for cells in zip(*(self._launch_cells(launch) for _, launch in writers), strict=True):
            add_shared(cells)
        for axis in ids:
            # In most grids y and z are the same for many rows.
            is_same = (axis == axis[0]).all()
            forms.append(str(axis[0]) if is_same else "%d")
            columns += [] if is_same else [axis.tolist()]
        for cells in zip(*(self._rank_cells(rank) for rank, _ in writers), strict=True):
            add_shared(cells)
        for numbers in values:
            form, column = form_of(numbers), numbers.tolist()
            if numbers.dtype == object and _are_plain_structs(column):
                form = '"%s"'
            elif numbers.dtype == object:
                form, column = "%s", list(map(self._cell, column))
            elif not np.isfinite(numbers).all():
                texts = number_texts(form, column)
                form, column = "%s", list(map(self._not_finite.get, texts, texts))
            forms.append(form)
            columns.append(column)
        filling = tuple(itertools.chain.from_iterable(zip(*columns, strict=True)))
        self._write(_template(self._format.row(_HOLE * len(forms)), forms) * count % filling, count)

    def _launch_cells(self, launch: Launch | None) -> list[str]:
        absent = self._format.absent
        if not launch:
            return [absent, absent]
        return [self._format.text(launch.kernel), absent if launch.number is None else str(launch.number)]

    def _cell(self, value: str) -> str:
        return value if _NUMBER.fullmatch(value) else self._format.text("nan" if _NAN.fullmatch(value) else value)

    def _write(self, text: str, rows: int) -> None:
        data = memoryview(text.encode(errors="replace"))
        try:
            while data and not self._failure:
                data = data[self._file.write(data) :]
        except OSError as error:
            self._failure = (
                f"{self.path} is incomplete: {error.strerror}, after {self._rows:,} rows. "
                "Make room for it, or trace fewer lanes."
            )
        self._rows += rows

    def close(self) -> int:
        """Gives the number of rows. Raises if some couldn't be written."""
        self._rank_cells(None)
        self._file.close()
        if self._failure:
            raise UserError(self._failure)
        return self._rows


def _are_plain_structs(texts: Sequence[str]) -> bool:
    """Then quotes make each a cell in either format, which is twice as fast as a call for each."""
    joined = "".join(texts)
    return joined.isprintable() and '"' not in joined and "\\" not in joined and {text[:1] for text in texts} == {"{"}


def form_of(numbers: NDArray[Any]) -> str:
    """For `%`."""
    return number_format(Scalar("floating" if numbers.dtype.kind == "f" else "signed", 8 * numbers.itemsize))


def _column_names(fixed: Sequence[str], expressions: Sequence[str]) -> list[str]:
    """A variable `x` becomes `(x)`, apart from the global id's column."""
    names = list(fixed)
    for text in expressions:
        name = text
        while name in names or (name != text and name in expressions):
            name = f"({name})"
        names.append(name)
    return names


def _template(row: str, forms: Sequence[str]) -> str:
    texts = row.replace("%", "%%").split(_HOLE)
    return "".join(text + form for text, form in zip(texts, [*forms, ""], strict=True))
