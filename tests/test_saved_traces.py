"""A trace that is streamed to a file holds what the console would show."""

import csv
import json
import resource
import subprocess
import sys

import pytest

from gpu_dap.client import RequestFailed
from tests.support import KERNELS, LAUNCHES, line_of, run_to_end, session
from tests.test_cli import gpu_dap

STORE = f"{KERNELS}:{line_of(KERNELS, 'STORE')}"
NUMBERS = ["cell - 3", "-cell * 5000000000", "in[cell] / 7", "cell / 3.0", "-1.0f / (cell % 5)", "0.0f / (cell % 2)"]


def traced(configuration, path, place, *expressions):
    prints = [f"--print={text}" for text in expressions]
    run = ["--", configuration["program"], *configuration["args"]]
    return ["inspect", "--json", "--trace", place, *prints, *(["--save", path] if path else []), *run]


def read(path):
    with path.open(newline="") as file:
        return list(csv.DictReader(file) if path.suffix == ".csv" else map(json.loads, file))


@pytest.mark.parametrize("name", ["rows.csv", "rows.jsonl"])
def test_a_probe_and_the_debugger_save_the_same_rows(kernel, tmp_path, name):
    configuration, saved = kernel("plain", "6x4", "2x2", "1x2"), []
    for path, condition in ((tmp_path / name, ""), (tmp_path / f"plain-{name}", " $_thread > 0")):
        result = gpu_dap(*traced(configuration, path, STORE + condition, *NUMBERS))
        report = json.loads(result.stdout)
        assert (result.returncode, report["saved"], "trace" in report) == (0, {"path": str(path), "rows": 24}, False)
        saved.append(sorted(path.read_text().splitlines()))
    assert saved[0] == saved[1]
    (row,) = [row for row in read(tmp_path / name) if (int(row["x"]), int(row["y"])) == (6, 2)]
    expected = ["plain", 0, 6, 2, 0, 17, -100000000000, 2.85714293, 6.666666666666667, "-inf", "nan"]
    assert list(row) == [
        "kernel",
        "launch",
        "x",
        "y",
        "z",
        *(f"'{t}" if t[0] == "-" and "csv" in name else t for t in NUMBERS),
    ]
    assert list(row.values()) == ([str(cell) for cell in expected] if "csv" in name else expected)


def test_text_stays_text_and_no_column_hides_another(launches, tmp_path):
    path, place = tmp_path / "rows.csv", f"{LAUNCHES}:{line_of(LAUNCHES, 'ONCE')}"
    assert gpu_dap(*traced(launches(1, 8, 8, "plain"), path, place, "x", "+size", '"a,%d"', "+size")).returncode == 0
    host = dict.fromkeys(["kernel", "launch", "x", "y", "z"], "")
    missing = '<No symbol "x" in current context.>'
    assert read(path) == [host | {"(x)": missing, "'+size": "8", '"a,%d"': '"a,%d"'}]


@pytest.mark.parametrize(
    ("name", "message"),
    [("taken.csv", "exists already"), ("rows.txt", ".csv or .jsonl"), ("none/rows.csv", "does not exist")],
)
def test_a_file_that_cannot_be_saved_is_refused_before_the_run(kernel, tmp_path, name, message):
    (tmp_path / "taken.csv").write_text("mine")
    result = gpu_dap(*traced(kernel("plain", "8"), tmp_path / name, STORE, "cell"))
    assert (result.returncode, message in result.stderr, "out[0]" in result.stderr) == (2, True, False)
    assert {path.name: path.read_text() for path in tmp_path.iterdir()} == {"taken.csv": "mine"}


def test_saving_needs_a_trace(tmp_path):
    result = gpu_dap("inspect", "--save", tmp_path / "rows.csv", "--", "true")
    assert (result.returncode, "Add --trace" in result.stderr) == (2, True)


def test_a_file_that_is_cut_short_is_an_error(kernel, tmp_path):
    command = [
        sys.executable,
        "-m",
        "gpu_dap",
        *traced(kernel("plain", "1024x1024"), tmp_path / "rows.csv", STORE, "cell"),
    ]
    result = subprocess.run(
        command,
        capture_output=True,
        text=True,
        preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (16 << 20, 16 << 20)),
    )
    assert (result.returncode, "rows.csv is incomplete: File too large" in result.stderr) == (2, True)


@pytest.mark.asyncio
async def test_only_the_logpoints_with_the_traces_expressions_are_saved(kernel, tmp_path):
    path = tmp_path / "rows.jsonl"
    async with session() as client:
        await client.launch(**kernel("plain", "50000", "100"))
        with pytest.raises(RequestFailed, match="No trace is being saved"):
            await client.request("gpu/endTrace")
        await client.request("gpu/saveTrace", path=str(path), expressions=["cell"])
        with pytest.raises(RequestFailed, match="already"):
            await client.request("gpu/saveTrace", path=str(tmp_path / "second.csv"))
        await client.set_breakpoints(
            KERNELS,
            {"line": line_of(KERNELS, "STORE"), "logMessage": "at {cell}", "hitCondition": "%7"},
            {"line": line_of(KERNELS, "LOOP"), "logMessage": "{turn}", "condition": "@global(3)"},
        )
        assert await run_to_end(client) == 0
        assert await client.request("gpu/endTrace") == {"path": str(path), "rows": 50000 // 7}
        assert [row["values"] for row in client.seen.logged()] == [{"turn": "0"}, {"turn": "1"}]
    assert len({row["x"] for row in read(path) if row["cell"] == row["x"]}) == 50000 // 7
