"""A program's cache of binaries never keeps a debug build, and a warm one hides no kernel from a breakpoint."""

import subprocess

import pytest

from tests.support import PROGRAMS, RUNTIME_ENV, run_to_end, session, stopped_at

pytestmark = pytest.mark.asyncio
SOURCE = PROGRAMS / "values.cl"


@pytest.fixture
def cache(tmp_path):
    return tmp_path / "binary"


@pytest.fixture
def cached(build_opencl, cache):
    program = build_opencl(PROGRAMS / "cached.c")
    return lambda rounds: {"program": program, "args": [str(SOURCE), "maths", str(cache), *["-cl-std=CL2.0"] * rounds]}


def alone(configuration):
    command = [configuration["program"], *configuration["args"]]
    return subprocess.check_output(command, env=RUNTIME_ENV | {"ALONE": "1"}, text=True).splitlines()


def assert_is_plain(binary, own):
    """They differ in the number that the runtime gives each program."""
    assert (b".debug_info" in binary, abs(len(binary) - len(own)) <= 16) == (False, True)


async def test_the_cache_gets_the_programs_own_build_and_the_session_keeps_ours(cached, cache):
    alone(cached(1))
    own = cache.read_bytes()
    cache.unlink()
    async with stopped_at(SOURCE, "MATHS", "@global(5)", **cached(2)) as stop:
        assert_is_plain(cache.read_bytes(), own)
        assert await (await stop.resume()).value("item") == "5"
        assert await stop.client.finish() == 0
        assert stop.client.seen.output("stdout").splitlines()[::2] == ["from source", "from the cache"]


async def test_a_warm_cache_is_passed_over_only_for_a_breakpoint(cached, cache):
    results = alone(cached(1))[1]
    own = cache.read_bytes()
    async with stopped_at(SOURCE, "MATHS", "@global(5)", **cached(1)) as stop:
        assert (await stop.value("item"), await stop.client.finish()) == ("5", 0)
        assert "builds from source" in stop.client.seen.output()
    async with session() as client:
        await client.launch(**cached(1))
        assert await run_to_end(client) == 0
        assert client.seen.output("stdout").splitlines() == ["from the cache", results]
    assert_is_plain(cache.read_bytes(), own)
