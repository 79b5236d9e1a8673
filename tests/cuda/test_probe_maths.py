"""A probe on CUDA computes the maths functions itself, to the digits of the adapter's own evaluation."""

import re

import numpy as np
import pytest

from tests.cuda.test_probes import MILLIONS, PLAIN, PROBED, halts, listed, probed
from tests.support import PROGRAMS, global_id, line_of, run_to_end, session, stopped_at
from tests.test_probe_calls import FLOATING

pytestmark = pytest.mark.asyncio
MATHS, AT_A_LINE = PROGRAMS / "maths.cu", 5
EXACT = """__popc(n); __popcll(l); __clz(n); __clzll(l); __ffs(n); __ffsll(l); __brev(n); __float_as_int(y)
__float_as_uint(y); __int_as_float(n); __double_as_longlong(e); __longlong_as_double(l); pow(item, 3); pow(-2.0, item)
log2(exp2(item - 5.0)); log10(pow(10, item)); sqrt(d); 1 + expf(logf(x) * 2) / cosf(x); fmod(n, 7.5); round(d)"""


async def rows(configuration, texts, prefix, log):
    messages = [texts[start : start + AT_A_LINE] for start in range(0, len(texts), AT_A_LINE)]
    points = [
        {"line": line_of(MATHS, f"AT{at}"), "condition": f"{prefix}1", "logMessage": "".join(f"{{{x}}}" for x in own)}
        for at, own in enumerate(messages)
    ]
    async with session() as client:
        await client.launch(**configuration, logFile=log)
        await client.set_breakpoints(MATHS, *points)
        assert await run_to_end(client) == 0
    return {
        (text, row["lane"]["global"][0]): re.sub(r"-?nan\(\w+\)", "nan", value)
        for row in client.seen.logged()
        for text, value in row["values"].items()
    }


@pytest.mark.parametrize(
    ("texts", "tolerance"),
    [
        ([each.format("x", "y") for each in FLOATING], 0),
        # The C library's own may be a few units in the last place from the truth.
        ([each.format("d", "e") for each in FLOATING], 1e-15),
        (listed(EXACT), 0),
    ],
    ids=["float", "double", "exact"],
)
async def test_the_digits_are_the_adapters(cuda, tmp_path, texts, tolerance):
    fast = await rows(cuda(MATHS), texts, "", tmp_path / "fast")
    plain = await rows(cuda(MATHS), texts, PLAIN, tmp_path / "plain")
    assert (len(fast), fast.keys()) == (16 * len(texts), plain.keys())
    differing = {key: (fast[key], plain[key]) for key in fast if fast[key] != plain[key]}
    assert {
        key: both
        for key, both in differing.items()
        if not (tolerance and float(both[1]) and np.isclose(*map(float, both), rtol=tolerance, atol=0))
    } == {}
    # One to arm the guards, and one for the remainders that are left to the adapter.
    assert halts(tmp_path / "fast") <= 2


@pytest.mark.recorded
async def test_a_condition_with_functions_among_millions(cuda, tmp_path):
    configuration = probed(cuda, "ratio", *MILLIONS) | {"logFile": tmp_path / "log"}
    condition = "tanhf(distance) < 2 && sin(cell) * atan2(1, cell) < 1 && pow(cell, 1.5) == 64e9 && __popc(cell) == 7"
    async with stopped_at(PROBED, "RATIO", condition, **configuration) as stop:
        assert await global_id(stop) == (16_000_000, 0, 0)
        # The other warps are all over the interpreter, and so on this line.
        places = (await stop.client.request("gpu/where"))["locations"]
        assert max(places, key=lambda each: each["count"])["line"] == stop.line
        assert (tmp_path / "log").read_text().count("-stack-list-frames 0 999") < 150
        assert (await stop.client.finish(), halts(tmp_path / "log")) == (0, 2)
