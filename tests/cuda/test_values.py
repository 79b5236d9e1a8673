"""Containers, expressions and places in CUDA kernels, from core files."""

import contextlib
import importlib.util
import sys
from pathlib import Path

import pytest

from tests.cuda.conftest import NUMBA_SHIM, RECORDING, record_core
from tests.cuda.releases import RELEASES
from tests.support import LANES, PROGRAMS, line_of, opened, session, stopped_at

pytestmark = pytest.mark.asyncio
ROLES = PROGRAMS / "roles.cu"
DEBUG, OPTIMISED = ["-g", "-G"], ["-O3", "-lineinfo"]
READS_MEMBERS = pytest.mark.parametrize("release", RELEASES[1:])
RECORDED = {
    "debug-containers": ("containers.cu", *DEBUG),
    "debug-accessor": ("accessor.cu", *DEBUG),
    "debug-lambda": ("lambda.cu", "--extended-lambda", *DEBUG),
    "debug-callers": ("callers.cu", *DEBUG),
    "debug-shown": ("shown.cu", *DEBUG),
    "debug-roles": ("roles.cu", *DEBUG),
    "optimised-roles": ("roles.cu", *OPTIMISED),
    "optimised-depth": ("depth.cu", *OPTIMISED),
    "numba-table": ("numba_table.py",),
}


@contextlib.asynccontextmanager
async def opening(configuration):
    async with session() as client:
        moves = {"/tmp/gpu-dap-cores": str(PROGRAMS), "/src/kernels": str(LANES.parent)}
        await client.launch(**configuration, sourceFileMap=moves)
        yield await client.run()


async def places(client):
    locations = (await client.request("gpu/where"))["locations"]
    return {(each["line"], *(caller["line"] for caller in each["callers"])): each["count"] for each in locations}


@READS_MEMBERS
async def test_containers_and_functions(dumped):
    expected = {
        "part": "cuda::std::span of length 3 {101, 102, 103}",
        "fixed": "cuda::std::span of length 2 {100, 101}",
        "near": "cuda::std::span of length 4 {50, 51, 52, 53}",
        "two": "cuda::std::array of length 2 {5, 6}",
        "some": "cuda::std::optional 5",
        "none": "cuda::std::optional with no value",
        "both": "{5, 0.25}",
        "couple": "{first = 5, second = 1.5}",
        "wave": "(1.5, -2.5)",
        "tiny": "1.5",
        "part[1] + table(1, 2) + columns[1, 2]": "315",
        "*some + get<1>(both) + wave.imag() + couple.second": "4.25",
        "fabsf(error) + __half2float(half_value) + SQUARE(TILE)": "256",
        "min(minus, three) + __popc(lane)": "5",
        "__float_as_int(sqrtf(lane - 1))": "1073741824",
        "lane & 1 ? minus : three": "4294967295",
    }
    async with opening(dumped("debug-containers")) as stop:
        assert {text: await stop.value(text) for text in expected} == expected
        assert (await opened(stop, "columns", filter="indexed"))["[1]"] == "{101, 104, 107, 110}"
        assert (await stop.array("table"))["mean"] == 105.5
        assert [each["value"] for each in (await stop.across("max(lane, TILE - 12)"))["values"]] == list("44444567")


@READS_MEMBERS
async def test_tensor_accessors(dumped):
    async with opening(dumped("debug-accessor")) as stop:
        assert await stop.locals() == {
            "table": "tensor accessor of shape {4, 3}",
            "line": "tensor accessor of shape 6 {100, 102, 104, 106, 108, 110}",
            "row": "tensor accessor of shape 3 {101, 105, 109}",
        }
        assert await stop.value("table[3][2] + table.size(1)") == "114"


@pytest.mark.parametrize("release", RELEASES[:1])
async def test_members_that_the_oldest_debugger_cannot_read_are_explained(dumped):
    async with opening(dumped("debug-accessor")) as stop:
        assert (await stop.value("table")).startswith("{data_ = <Error: ")
        assert "cuda-gdb 12.4 may fail to read a struct's members" in stop.client.seen.output()


async def test_numbas_arrays(dumped):
    async with opening(dumped("numba-table")) as stop:
        assert "Numba clears it" in await stop.value("table")
        # The kernel has run on to its end, and only the copies of its arguments are left, further up its frame.
        turned = "(*(typeof(&table))((long)&table + 0x120))"
        assert (await stop.evaluate(turned, context="hover"))["result"] == "array of shape {4, 3}"
        assert (await stop.evaluate(f"{turned}[1, 2]", context="hover"))["result"] == "9"


@pytest.mark.parametrize("build", ["debug", "optimised"])
async def test_warps_in_inlined_helpers_stand_apart_by_their_roles(dumped, build):
    waits, meets, loader, worker, writers, trap = (
        line_of(ROLES, each) for each in ("AWAIT", "MEET", "LOADER", "WORKER", "WRITERS", "TRAP")
    )
    async with opening(dumped(f"{build}-roles")) as stop:
        assert await places(stop.client) == {
            (waits, loader): 32,
            (waits, worker): 32,
            (meets, writers): 64,
            (trap,): 32,
        }
        for thread, frames in (
            (32, [("await", waits), ("roles", worker)]),
            (70, [("meet", meets), ("roles", writers)]),
        ):
            assert [(each["name"], each["line"]) for each in (await stop.client.focus(thread)).frames] == frames


async def test_a_librarys_kernel_is_named_after_the_users_lambda(dumped):
    async with opening(dumped("debug-lambda")) as stop:
        assert ((await stop.lane())["kernel"], await stop.value("square")) == (
            "cub::static_kernel<main::lambda>",
            "490000",
        )


async def test_a_stack_overflow_in_optimised_code(dumped):
    async with opening(dumped("optimised-depth")) as stop:
        assert stop.description.startswith("Stack overflow")
        assert ((await stop.lane())["local"], stop.function) == ([37, 0, 0], "descend")


async def test_where_agrees_with_the_stack_at_a_fault_also_after_a_typed_command(dumped):
    async with opening(dumped("fault")) as stop:
        for _ in range(2):
            lanes = [await stop.client.thread(number) for number in (await stop.client.threads()).values()]
            lines = [lane.line for lane in lanes]
            assert await places(stop.client) == {(line,): lines.count(line) for line in lines}
            assert (lines[0], len(set(lines))) == (line_of(LANES, "FAULT"), 2)
            await stop.console("-exec info cuda kernels")


async def check_callers(stop):
    method, lambda_ = (
        next(at for at, each in enumerate(stop.frames) if part in each["name"]) for part in ("apply", "lambda")
    )
    shown = await stop.locals(method)
    assert [shown[name] for name in ("half", "wide", "narrow")] == ["2.5", str((1 << 40) + 5), "-4"]
    assert "first = 7, second = 8" in shown["pair"]
    found = [await stop.value(text, method) for text in ("*cell", "pair.second", "factor", "this->factor + inherited")]
    assert found == ["42", "8", "2.25", "5.25"]
    assert [await stop.value(text, lambda_) for text in ("captured", "scaler.factor", "*out")] == ["500", "2.25", "42"]
    assert (await stop.locals(lambda_))["captured"] == "500"


@READS_MEMBERS
async def test_a_callers_variables_are_its_own(dumped):
    async with opening(dumped("debug-callers")) as stop:
        await check_callers(await stop.client.focus(5))


async def test_a_callers_wide_variable_whose_low_word_has_its_top_bit_set(dumped):
    async with opening(dumped("debug-callers")) as stop:
        stop = await stop.client.focus(5)
        cell, out = int(await stop.value("cell", 1), 16), int(await stop.value("out", 3), 16)
        assert (cell, out >> 31 & 1) == (out, 1)


async def test_a_callers_variables_are_its_own_at_a_breakpoint(cuda):
    source = PROGRAMS / "callers.cu"
    async with stopped_at(source, "TRAP", "@global(5)", **cuda(source)) as stop:
        await check_callers(stop)


@pytest.mark.gpu
@pytest.mark.skipif(not RECORDING, reason="only for `make record-cuda`")
@pytest.mark.parametrize("name", RECORDED)
async def test_recorded_anew(name):
    source, *flags = RECORDED[name]
    headers = Path(importlib.util.find_spec("torch").origin).parent / "include"
    compiler = ["nvcc", "-arch=native", "-w", "-std=c++20", f"-I{headers}", *flags] if flags else None
    assert record_core(
        name, PROGRAMS / source, compiler, [] if compiler else [sys.executable, "-c", NUMBA_SHIM, source]
    )
