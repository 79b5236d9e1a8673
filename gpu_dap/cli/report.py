"""`inspect`'s report, as tables for people."""

from __future__ import annotations

import contextlib
import itertools
import sys
from collections.abc import Iterable, Sequence
from pathlib import Path

from rich.console import Console
from rich.table import Table

from gpu_dap.model.grid import show
from gpu_dap.protocol.framing import Json


def print_report(report: Json) -> None:
    console = Console(markup=False, highlight=False, emoji=False, width=None if sys.stdout.isatty() else 10_000)

    def table(headers: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
        shown = Table(box=None, pad_edge=False)
        for header in headers:
            shown.add_column(header, overflow="fold")
        for row in rows:
            shown.add_row(*map(str, row))
        if shown.rows:
            with console.capture() as captured:
                console.print(shown)
            print("", *map(str.rstrip, captured.get().splitlines()), sep="\n")

    print(report.get("fault", {}).get("message") or report["description"])
    if "thread" in report:
        print(report["thread"])
    table(("function", "location"), ((frame["function"], _location(frame)) for frame in report["frames"]))
    table(("launched from", ""), ((frame["function"], _location(frame)) for frame in report["launchedFrom"]))
    if reason := report.get("launchUnknown"):
        print(f"\nIt isn't known where it was launched from: {reason}.")
    table(("expression", "value"), report["values"].items())
    table(("across", ""), report["across"].items())
    table(("array", ""), ((text, _statistics(found)) for text, found in report.get("arrays", {}).items()))
    places = report.get("where", {}).get("locations", [])
    in_job = any(place["processes"] for place in places)
    table(
        (*["processes"] * in_job, "lanes", "location", "such as"),
        ((*[place["processes"]] * in_job, *_standing(place)) for place in places),
    )
    if saved := report.get("saved"):
        print(f"Saved {saved['rows']:,} row{'s' * (saved['rows'] != 1)} to {saved['path']}")
    if rows := report.get("trace"):
        _print_trace(rows)


def _whose(row: Json) -> str:
    process = row.get("process", {})
    prefix = next((f"{key} {process[key]} " for key in ("rank", "pid") if key in process), "")
    return prefix + (show(row["lane"]["global"]) if "lane" in row else "host")


def _print_trace(rows: Sequence[Json]) -> None:
    """rich takes far longer over a row than it took to trace it."""
    lines = [("lane", *rows[0]["values"])]
    lines += [(_whose(row), *row["values"].values()) for row in rows]
    widths = [max(map(len, column)) for column in itertools.zip_longest(*lines, fillvalue="")]
    print("", *("  ".join(map(str.ljust, line, widths)).rstrip() for line in lines), sep="\n")


def _standing(place: Json) -> tuple[str, str, str]:
    chain = " from ".join(_location(each) or each["function"] for each in [place, *place["callers"]])
    return ("host", chain, "") if place["host"] else (f"{place['count']:,}", chain, place["lane"])


def _location(place: Json) -> str:
    if not place["file"]:
        return ""
    with contextlib.suppress(OSError, ValueError):
        return f"{Path(place['file']).relative_to(Path.cwd())}:{place['line']}"
    return f"{place['file']}:{place['line']}"


def _statistics(found: Json | str) -> str:
    return (
        found
        if isinstance(found, str)
        else ", ".join(f"{name} {value}" for name, value in found.items() if value is not None)
    )
