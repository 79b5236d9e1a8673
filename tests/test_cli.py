"""The `gpu-dap` command, run as a user runs it."""

import json
import os
import shutil
import subprocess
import sys

import pytest

from tests.support import BLUR, EXAMPLES, PROGRAMS, line_of


def gpu_dap(*arguments, env=None):
    command = [sys.executable, "-m", "gpu_dap", *map(str, arguments)]
    return subprocess.run(command, capture_output=True, text=True, env=os.environ | (env or {}))


def test_inspect_a_work_item(opencl_host):
    run = ["--", opencl_host, BLUR, "blur", "32x16", "8x4"]
    result = gpu_dap(
        "inspect",
        "--break",
        "blur.cl:13 @global(19,13)",
        "--print",
        "cell",
        "--print",
        "nope",
        "--across",
        "x",
        "--json",
        *run,
    )
    report = json.loads(result.stdout)
    assert (result.returncode, report["reason"], report["lane"]["global"]) == (0, "breakpoint", [19, 13, 0])
    assert report["frames"] == [{"function": "blur", "file": str(BLUR), "line": 13}]
    assert report["values"] == {"cell": "435", "nope": '<No symbol "nope" in current context.>'}
    assert report["across"]["x"]["values"] == [{"global": [19, 13, 0], "value": "19"}]


def test_files_in_the_working_folder_are_shown_from_there(opencl_host, monkeypatch):
    monkeypatch.chdir(EXAMPLES)
    assert (
        " opencl/blur.cl:13\n"
        in gpu_dap("inspect", "--break", "blur.cl:13", "--", opencl_host, BLUR, "blur", "8").stdout
    )


def test_inspect_a_lane_of_a_core(core):
    result = gpu_dap(
        "inspect",
        "--core",
        core("diverge"),
        "--focus",
        "@block(1) @thread(5)",
        "--print",
        "gid",
        "--array",
        "in,96",
        "--where",
    )
    lines = [" ".join(line.split()) for line in result.stdout.splitlines()]
    assert result.returncode == 0
    assert {"diverge block (1,0,0) thread (5,0,0) [inactive]", "gid 53"} <= set(lines)
    assert any(line.startswith("in,96 count 96, min 100, max 195") for line in lines)
    assert any(line.startswith("48 /src/kernels/lanes.cu:26") for line in lines)


def test_a_fault_has_status_1(core):
    result = gpu_dap("inspect", "--core", core("fault"), "--print", "gid", "--json")
    report = json.loads(result.stdout)
    assert (result.returncode, report["values"], report["fault"]["address"]) == (1, {"gid": "53"}, "0x10")
    (lane,) = report["fault"]["lanes"]
    assert (lane["file"], lane["line"]) == (report["frames"][0]["file"], report["frames"][0]["line"])


def test_no_stop_has_status_3(plain):
    result = gpu_dap("inspect", "--json", "--", plain)
    assert (result.returncode, json.loads(result.stdout)["exitCode"], result.stderr) == (3, 12, "total 285\n")


def test_a_clean_end_has_status_0_unless_a_stop_was_asked_for(opencl_host):
    run = ["--", opencl_host, BLUR, "blur", "8x8"]
    assert gpu_dap("inspect", *run).returncode == 0
    assert gpu_dap("inspect", "--break", "blur.cl:13 @global(9,9)", *run).returncode == 3


def test_a_check_of_a_core_is_refused(core):
    result = gpu_dap("inspect", "--check", "memory", "--core", core("fault"))
    assert (result.returncode, "they can't be run on a core file" in result.stderr) == (2, True)


def test_a_hang_is_reported_when_time_runs_out(plain):
    result = gpu_dap("inspect", "--timeout", "1", "--where", "--json", "--", plain, "spin")
    report = json.loads(result.stdout)
    assert (result.returncode, report["reason"], report["frames"][-1]["function"]) == (3, "timeout", "main")


def test_trace(opencl_host):
    bugs = EXAMPLES / "opencl" / "bugs.cl"
    result = gpu_dap(
        "inspect",
        "--trace",
        f"{bugs}:{line_of(bugs, 'SINC')} @global(39..41)",
        "--print",
        "x",
        "--",
        opencl_host,
        bugs,
        "sinc",
        "64",
    )
    rows = [line.split() for line in result.stdout.splitlines()[-4:]]
    assert (result.returncode, rows) == (
        0,
        [["lane", "x"], ["(39,0,0)", "-0.125"], ["(40,0,0)", "0"], ["(41,0,0)", "0.125"]],
    )


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ([], "Give a program"),
        (["--", "/no/such/program"], "does not exist. Build it first"),
        (["--core", "/no/such/core"], "does not exist. Check `coreDumpPath`"),
        (["--debugger", "/no/such/gdb", "--", "true"], "was not found"),
        (["--debugger", "/bin/false", "--", "true"], "The debugger exited"),
        (["--break", "a.cl:3 @global(x)", "--", "true"], "Write @global(19,13)"),
        (["--check", "leak", "--", "true"], "'memory', 'race', 'init', 'nan' or 'barrier'"),
        (["--", PROGRAMS / "plain.c"], "not a Linux executable"),
    ],
)
def test_wrong_usage_has_status_2(arguments, message):
    result = gpu_dap("inspect", *arguments)
    assert (result.returncode, result.stdout) == (2, "")
    assert message in result.stderr
    assert "Traceback" not in result.stderr


def test_a_missing_runtime_names_the_cure(opencl_host, tmp_path):
    result = gpu_dap("inspect", "--", opencl_host, env={"GPU_DAP_CACHE": str(tmp_path)})
    assert (result.returncode, "gpu-dap setup opencl" in result.stderr) == (2, True)


def test_doctor(tmp_path):
    assert "GNU gdb" in gpu_dap("doctor").stdout
    bare = gpu_dap("doctor", env={"GPU_DAP_CACHE": str(tmp_path), "PATH": str(tmp_path)}).stdout
    assert all(f"gpu-dap setup {name}" in bare for name in ("opencl", "sycl"))


def test_setup_of_what_is_installed_downloads_nothing():
    assert "Downloading" not in (result := gpu_dap("setup", "opencl")).stdout
    assert (result.returncode, "is installed in" in result.stdout) == (0, True)


@pytest.mark.parametrize(
    ("name", "source"), [("opencl", EXAMPLES / "opencl" / "host.c"), ("sycl", EXAMPLES / "sycl" / "window.cpp")]
)
def test_the_command_that_setup_prints_builds_a_program_to_debug(name, source, tmp_path):
    shutil.copy(source, tmp_path / f"app{source.suffix}")
    subprocess.run(gpu_dap("setup", name).stdout.splitlines()[-1], shell=True, cwd=tmp_path, check=True)
    location, expression, value = {"opencl": ("blur.cl:13", "cell", "65"), "sycl": ("app.cpp:17", "old", "23")}[name]
    options = ["--break", f"{location} @global(1,2)", "--print", expression, "--json"]
    result = gpu_dap("inspect", *options, "--", tmp_path / "app", BLUR, "blur", "32x16")
    assert json.loads(result.stdout)["values"] == {expression: value}


def test_setup_names_the_launcher_which_is_not_on_path():
    launcher = gpu_dap("setup", "mpich").stdout.splitlines()[-1].split()[0]
    assert subprocess.run([launcher, "-n", "2", "echo", "rank"], capture_output=True).stdout == b"rank\n" * 2


def test_a_temporary_folder_with_an_awkward_name(opencl_host, tmp_path):
    folder = tmp_path / "Zoë's files"
    folder.mkdir()
    options = ["--break", "blur.cl:13 @global(3,3)", "--array", "in,64", "--json"]
    result = gpu_dap("inspect", *options, "--", opencl_host, BLUR, "blur", "8x8", env={"TMPDIR": str(folder)})
    assert json.loads(result.stdout)["arrays"]["in,64"]["mean"] == 31.5


def test_across_takes_a_pointer_and_a_count_or_a_leading_operator(core):
    result = gpu_dap(
        "inspect", "--core", core("diverge"), "--focus", "@global(5)", "--across", "in,2", "--across", "*in"
    )
    assert [line.rpartition(": ")[2] for line in result.stdout.splitlines() if "48 lanes" in line] == [
        "{100, 101}",
        "100",
    ]


def test_a_reader_that_leaves_early_causes_no_traceback(core):
    command = [sys.executable, "-m", "gpu_dap", "inspect", "--core", core("diverge")]
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.PIPE) as process:
        process.stdout.close()
        assert b"BrokenPipeError" not in process.stderr.read()
