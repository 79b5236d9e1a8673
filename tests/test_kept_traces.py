"""A trace that the session keeps as a table."""

import csv
import math
import operator

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from gpu_dap.client import RequestFailed
from gpu_dap.control.breakpoints import Binding, Breakpoint
from gpu_dap.control.logged import LoggedRows
from gpu_dap.expressions.conditions import parse_condition
from gpu_dap.expressions.forms import NUMBER
from gpu_dap.expressions.scalars import DOUBLE, FLOAT, INT
from gpu_dap.model.breakpoints import BreakpointRequest, SourceLine
from gpu_dap.model.errors import UserError
from gpu_dap.model.grid import Grid
from gpu_dap.model.lanes import Dialect, HostThread, Lane, Launch
from gpu_dap.model.processes import Identity
from gpu_dap.session import kept_traces
from gpu_dap.session.tables.choosing import chosen
from gpu_dap.session.tables.plotting import plotted
from gpu_dap.session.tables.reading import stop_at, write
from gpu_dap.session.tables.rows import GrowingRows
from gpu_dap.session.trace_file import TraceFile
from tests.support import KERNELS, line_of, session, values

asynchronous = pytest.mark.asyncio
ALONE = Identity(1, None, "here")
LOOP, STORE = line_of(KERNELS, "LOOP"), line_of(KERNELS, "STORE")
POINT = Breakpoint(BreakpointRequest(SourceLine("a.cl", 1), log_message="/trace {v}"))


def launch(grid, number=0):
    return Launch("", "k%d", grid, Dialect.OPENCL, number=number)


def recorded(of, items, numbers, scalar=FLOAT):
    """As a probe has them."""
    typed = np.array(numbers, {FLOAT: "f4", DOUBLE: "f8", INT: "i8"}[scalar])
    bits = typed.view(f"u{typed.itemsize}").astype("u8")
    return LoggedRows(
        Binding(POINT, POINT.request.location), of, np.array(items, "u8"), [bits], [scalar], False, [NUMBER]
    )


def table(texts, numbers=(), scalar=FLOAT):
    """A row for each item of a line: first those that the debugger has read, and then a probe's."""
    rows, of = GrowingRows(["v"]), launch(Grid((len(texts) + len(numbers), 1, 1), (1, 1, 1)))
    for x, text in enumerate(texts):
        rows.add(ALONE, Lane(of, (x, 0, 0)), {"v": text})
        rows.now()
    if numbers:
        rows.extend(ALONE, recorded(of, [(len(texts) + x, 0, 0) for x in range(len(numbers))], numbers, scalar))
    return rows


def shown(rows, condition="", sort=None, descending=False):
    return [rows.now().columns["v"].text(row) for row in chosen(rows.now(), condition, sort, descending).tolist()]


def test_the_debuggers_texts_and_a_probes_numbers_are_one_column():
    rows = table(["3", "0.100000001", "<unavailable>", "-nan(0x400000)"], [0.1, -math.inf, 2])
    assert shown(rows, "v == 0.1") == shown(rows, "v == 0.100000001") == ["0.100000001"] * 2
    ascending = ["-inf", "0.100000001", "0.100000001", "2", "3", "-nan(0x400000)"]
    assert shown(rows, sort="v") == [*ascending, "<unavailable>"]
    assert shown(rows, sort="(v)", descending=True) == [*ascending[::-1], "<unavailable>"]
    assert shown(rows, "!(v < 3)") == ["3", "-nan(0x400000)"]
    assert shown(rows, 'v == "<unavailable>"') == ["<unavailable>"]
    assert shown(rows, "isnan(v) || fabs(v) > 1e30") == ["-nan(0x400000)", "-inf"]


def test_whole_numbers_stay_exact_and_divide_as_in_c():
    large = table(["18446744073709551615", "18446744073709551614", "0x10 <data>", "97 'a'", "true"])
    assert shown(large, "v == 18446744073709551614") == ["18446744073709551614"]
    assert shown(large, "v > -1 && v < 100", "v") == ["true", "0x10 <data>", "97 'a'"]
    small = table([], [-7, 7, 0, 2**31 - 1], INT)
    assert shown(small, "v / 2 == -3 && v % 2 == -1") == ["-7"]
    assert shown(small, "v * 4 > 4294967296") == ["2147483647"]
    assert shown(small, "7 / v < 1") == ["-7", "2147483647"]


def test_instances_of_a_template_keep_their_own_digits():
    rows = table([], [0.1])
    rows.extend(ALONE, recorded(launch(Grid((1, 1, 1), (1, 1, 1)), 1), [(0, 0, 0)], [0.1], DOUBLE))
    assert shown(rows) == ["0.100000001", "0.10000000000000001"]


@pytest.mark.parametrize(
    ("condition", "message"),
    [("w > 1", "`w` is no column of this trace. It has `v`"), ("v = 1", "may use"), ("v & 1", "don't suit")],
)
def test_a_condition_that_cannot_be_applied_is_refused(condition, message):
    with pytest.raises(UserError, match=message):
        shown(table([], [1.5]), condition)


small_vectors = st.tuples(*[st.integers(1, 3)] * 3)
spans = st.one_of(
    st.just("*"), st.builds(lambda low, more: f"{low}..{low + more}", st.integers(0, 3), st.integers(0, 3))
)
terms = st.one_of(
    st.builds("@{}({},{},{})".format, st.sampled_from(["global", "group", "local"]), spans, spans, spans),
    st.builds("@{}({})".format, st.sampled_from(["linear", "launch", "rank"]), spans),
)
grids = st.builds(
    lambda groups, size, offset, flag: Grid(tuple(map(operator.mul, groups, size)), size, offset, 3, flag),
    small_vectors,
    small_vectors,
    st.tuples(*[st.integers(0, 2)] * 3),
    st.booleans(),
)


@given(st.lists(grids, min_size=1, max_size=2), st.lists(terms, max_size=2, unique_by=lambda term: term[:4]))
def test_a_filter_takes_the_rows_whose_lanes_a_breakpoint_would(shapes, parts):
    rows, lanes, condition = GrowingRows(["v"]), [], parse_condition(" ".join(parts))
    for rank in (1, 0):
        own = []
        for number, grid in enumerate(shapes):
            items = [grid.from_linear(index) for index in range(grid.total)]
            rows.extend(Identity(rank, rank, ""), recorded(launch(grid, number), items[::-1], range(grid.total)))
            own += [(rank, Lane(launch(grid, number), item)) for item in items]
        lanes = own + lanes
    now, wanted = rows.now(), condition.filter
    found = [(now.writer(row).process.rank, now.thread(row)) for row in chosen(now, " ".join(parts), None, False)]
    assert found == [
        (rank, lane) for rank, lane in lanes if condition.admits_rank(rank) and (not wanted or wanted.admits(lane))
    ]


def test_a_plot_folds_cells_and_keeps_a_single_nan():
    grid, rows = Grid((4, 512, 1), (1, 1, 1), dimensions=2, last_fastest=True), GrowingRows(["v"])
    items = [grid.from_linear(index) for index in range(grid.total)]
    rows.extend(ALONE, recorded(launch(grid), items, [math.nan if each[:2] == (3, 9) else each[1] for each in items]))
    rows.add(ALONE, HostThread(1), {"v": "1000"})
    plot = plotted(rows.now(), "v != 4 && v != 5", "v", "min")
    assert plot["axes"] == [
        {"axis": 1, "first": 0, "last": 511, "step": 2},
        {"axis": 0, "first": 0, "last": 3, "step": 1},
    ]
    assert plot["values"][3 * 256 :][:6] == [0, 2, None, 6, "nan", 10]
    assert (plot["min"], plot["max"], plot["mostRows"]) == (0, 510, 2)
    assert [plotted(rows.now(), "", "v", fold)["values"][1] for fold in ("mean", "max")] == [2.5, 3]
    assert plotted(rows.now(), "@global(2,7..9)", "v", "mean")["values"] == [7, 8, 9]


def test_a_jobs_rows_are_saved_in_the_tables_order_and_text_stays_text(tmp_path):
    rows, grid = GrowingRows(["v"]), Grid((2, 1, 1), (1, 1, 1))
    for rank in (0, 1):
        rows.extend(Identity(rank, rank, ""), recorded(launch(grid, rank), [(0, 0, 0), (1, 0, 0)], [rank, rank + 2]))
    rows.add(Identity(1, 1, ""), HostThread(1), {"v": "=1+1"})
    file = TraceFile(str(tmp_path / "rows.csv"), ["v"])
    assert (list(write(rows.now(), chosen(rows.now(), "", "v", True), file)), file.close()) == ([1], 5)
    assert (tmp_path / "rows.csv").read_text().splitlines() == [
        "kernel,launch,x,y,z,rank,v",
        "k%d,1,1,0,0,1,3",
        "k%d,0,1,0,0,0,2",
        "k%d,1,0,0,0,1,1",
        "k%d,0,0,0,0,0,0",
        ",,,,,1,'=1+1",
    ]
    assert rows.keys == ["rank", "launch"]
    assert stop_at(rows.now(), 3, POINT) == ("@rank(1) @launch(1) @global(1,0,0)", "")


def test_rows_beyond_the_limit_are_counted_and_told(monkeypatch):
    class Listener(list):
        say = list.append
        line_out = int

        def start_soon(self, task):
            pass

    monkeypatch.setattr(kept_traces, "MAX_BYTES", 1000)
    traces, of = kept_traces.KeptTraces(said := Listener(), said, said), launch(Grid((500, 1, 1), (1, 1, 1)))
    for _ in range(3):
        traces.extend(ALONE, recorded(of, [(x, 0, 0) for x in range(500)], range(500)))
    (trace,) = traces.describe()["traces"]
    assert (trace["rows"], trace["dropped"], len(said)) == (500, 1000, 2)
    assert said[1].startswith("Trace 1 is full at 500 rows")


async def console(client, text):
    return (await client.request("evaluate", expression=text, context="repl"))["result"]


@asynchronous
async def test_a_trace_outlasts_its_program_and_leads_back_to_a_row(kernel, tmp_path):
    async with session() as client:
        await client.launch(**kernel("plain", "300x200", "10x10"), cwd=tmp_path)
        with pytest.raises(RequestFailed, match="No trace has a row yet"):
            await console(client, "/trace")
        logpoint = {"line": LOOP, "logMessage": "/trace {result} {turn} {in[cell] / 4}", "condition": "cell != 1"}
        await client.set_breakpoints(KERNELS, logpoint)
        await client.request("configurationDone")
        assert await client.event("exited") == {"exitCode": 0}
        while (news := (await client.event("gpu/traces"))["traces"][0])["rows"] < 119_998:
            pass
        assert (news["name"], news["columns"]) == (f"kernels.cl:{LOOP}", ["result", "turn", "in[cell] / 4"])
        assert (client.seen.logged(), client.seen.events("terminated")) == ([], [])

        assert (await console(client, "/trace if @group(1,2) && in[cell]/4 > 2179.25 by -turn from 2")).split("\n") == [
            f"Trace 1 at kernels.cl:{LOOP}: rows 2 to 4 of 4 that match, among 119,998.",
            "lane                         result  turn  in[cell] / 4",
            "@launch(0) @global(19,29,0)  17438   1     2179.75",
            "@launch(0) @global(18,29,0)  17436   0     2179.5",
            "@launch(0) @global(19,29,0)  17438   0     2179.75",
        ]
        page = await client.request("gpu/traceRows", start=2, count=600)
        assert [int(row["values"][0]) // 2 for row in page["rows"]] == sorted([*range(2, 302)] * 2)
        plot = await client.request("gpu/tracePlot", column="result", condition="@global(0..2,0..1)")
        assert (plot["values"], plot["mostRows"]) == ([0, None, 4, 600, 602, 604], 2)
        assert await console(client, "/trace 1 if turn > 0 by -result > rows.csv") == (
            f"Saved 59,999 rows as {tmp_path / 'rows.csv'}"
        )
        with (tmp_path / "rows.csv").open() as file:
            saved = [(int(row["y"]) * 300 + int(row["x"]), int(row["result"])) for row in csv.DictReader(file)]
        assert saved == [(cell, 2 * cell) for cell in reversed(range(60_000)) if cell != 1]
        for command, message in (("> rows.csv", "exists already"), ("7", "no trace 7"), ("sum", "Write /trace")):
            with pytest.raises(RequestFailed, match=message):
                await console(client, f"/trace {command}")

        (row,) = (await client.request("gpu/traceRows", condition="@global(7,5)", start=1))["rows"]
        stopping = await client.request("gpu/traceBreakpoint", row=row["id"])
        assert stopping == {"condition": "@launch(0) @global(7,5,0) && cell != 1", "hitCondition": "2"}
        await client.set_breakpoints(KERNELS, {"line": LOOP} | stopping)
        await client.request("restart")
        assert await values(await client.stopped(), *news["columns"]) == row["values"] == ["3014", "1", "376.75"]
        assert (await client.request("gpu/traces"))["traces"][0]["isPast"]

        await client.set_breakpoints(KERNELS, {"line": STORE, "logMessage": "/trace {quad}", "condition": "@global(2)"})
        await client.request("restart")
        await client.event("exited")
        assert [each["id"] for each in (await client.request("gpu/traces"))["traces"]] == [2]
        assert (await client.request("gpu/traceRows"))["rows"][0]["values"] == ["{2, 1, 2, 3}"]
        await client.request("terminate")
        await client.event("terminated")
