"""A filter compiled into the kernel stops for exactly the work-items that its definition names."""

import itertools
import os
import random
import re

import pytest

from gpu_dap.client import SessionEnded
from tests.support import KERNELS, PROGRAMS, line_of, session, traps

pytestmark = pytest.mark.asyncio
GRIDS = PROGRAMS / "grids.cpp"


def random_case(seed, with_offset):
    """A grid, a filter, the same as a plain condition, and the items that it names."""
    choose = random.Random(seed)
    dimensions = seed % 3 + 1
    group = [choose.choice([1, 2, 3, 4]) for _ in range(dimensions)]
    size = [step * choose.randint(1, 3) for step in group]
    offset = [choose.randint(0, 5) * with_offset for _ in group]
    items = list(itertools.product(*(range(start, start + length) for start, length in zip(offset, size, strict=True))))
    views = {
        "global": lambda item, axis: item[axis],
        "group": lambda item, axis: (item[axis] - offset[axis]) // group[axis],
        "local": lambda item, axis: (item[axis] - offset[axis]) % group[axis],
    }
    example, terms, tests = choose.choice(items), [], []
    for name in choose.sample(sorted(views), choose.randint(1, 2)):
        spans = [(views[name](example, axis), choose.choice([0, 0, 1, 99])) for axis in range(dimensions)]
        terms.append(f"@{name}({','.join(f'{low}..{low + more}' for low, more in spans)})")
        for axis, (low, more) in enumerate(spans):
            items = [item for item in items if low <= views[name](item, axis) <= low + more]
            tests.append(f"get_{name}_id({axis}) >= {low} && get_{name}_id({axis}) <= {low + more}")
    grid = ["x".join(map(str, vector)) for vector in (size, group, offset)]
    return grid, " ".join(terms), " && ".join(tests), [[*item, 0, 0][:3] for item in items]


async def hits(configuration, path, markers, condition, log):
    async with session() as client:
        await client.launch(**configuration, logFile=log)
        points = [{"line": line_of(path, marker), "condition": condition, "logMessage": marker} for marker in markers]
        await client.set_breakpoints(path, *points)
        with pytest.raises(SessionEnded):
            await client.run()
        assert client.exit_code == 0
        logged = [body for body in client.seen.events("output") if "data" in body]
        return sorted(
            (body["output"].split()[-1], body["data"]["lane"]["global"]) for body in logged
        ), client.seen.output("stdout")


async def check(configuration, path, visits, case, log):
    _, filters, plain, items = case
    fast, printed = await hits(configuration, path, visits, filters, log)
    # Each line is patched with a jump, and only the first item of each worker may halt there.
    assert len(set(re.findall(r"-data-write-memory-bytes (\w+) e9\w{8}$", log.read_text(), re.MULTILINE))) >= len(
        visits
    )
    assert traps(log) <= os.cpu_count() * (len(visits) + 1)
    assert fast == sorted((marker, item) for marker, times in visits.items() for item in items * times)
    assert await hits(configuration, path, visits, f"$_thread > 0 && {plain}", log) == (fast, printed)


@pytest.mark.parametrize("seed", range(6))
async def test_opencl(kernel, seed, tmp_path):
    case = random_case(seed, with_offset=True)
    name, visits = [
        ("plain", {"FIRST": 1, "TWICE": 1, "LOOP": 2, "CLOSING": 1}),
        ("mirror", {"TILE": 1, "BARRIER": 1, "AFTER": 1, "TWICE": 1, "LAST": 1}),
    ][seed % 2]
    await check(kernel(name, *case[0]), KERNELS, visits, case, tmp_path / "log")


@pytest.mark.parametrize("seed", [10, 12, 20])
async def test_sycl(build_sycl, seed, tmp_path):
    case = random_case(seed, with_offset=False)
    configuration = {"program": build_sycl(GRIDS), "args": case[0][:2]}
    await check(configuration, GRIDS, {"BEFORE": 1, "HELPER": 2, "AFTER": 1}, case, tmp_path / "log")


async def test_one_item_among_millions(kernel):
    async with session() as client:
        await client.launch(**kernel("plain", "2048x2048"))
        await client.set_breakpoints(KERNELS, (line_of(KERNELS, "STORE"), "@linear(4194000)"))
        stop = await client.run()
        assert await stop.value("cell") == "4194000"
        here = stop.frames[0]["instructionPointerReference"]
        code = await client.request("disassemble", memoryReference=here, instructionCount=1)
        assert not code["instructions"][0]["instruction"].startswith("jmp"), "the patch was left in"
        await client.set_breakpoints(KERNELS)
        assert await client.finish() == 0
