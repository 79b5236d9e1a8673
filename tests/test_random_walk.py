"""Requests in any order and without waiting. Each is answered once, and the program does what it does undebugged.

`make walk` takes many more steps than `make test` does.
"""

import asyncio
import contextlib
import os
import random

import pytest

from gpu_dap.client import RequestFailed
from tests.support import KERNELS, LAUNCHES, line_of, session, undebugged

REQUESTS, SEEDS = int(os.environ.get("WALK_REQUESTS", 300)), int(os.environ.get("WALK_SEEDS", 3))
ROUNDS, SIZE = 12, 256
IN_KERNELS = ["FIRST", "CALL", "TWICE", "LOOP", "STORE", "TILE", "BARRIER", "AFTER", "LAST", "END"]
CONDITIONS = [
    "@launch(2..9) @linear(40)",
    "@thread(3) @block(0..3)",
    "@global(9..12)",
    "@global(200) && cell > 0",
    "@linear(255)",
    "cell == 77",
]
ON_HOST = ["ENQUEUE", "FINISH", "READ", "PRINT", "SQUARE", "CHECKSUM"]
# These two are never edited, so their lines can be counted.
KEPT = {
    KERNELS: {"line": line_of(KERNELS, "STORE"), "condition": "@global(130)", "logMessage": "kept {cell}"},
    LAUNCHES: {"line": line_of(LAUNCHES, "SQUARE"), "logMessage": "kept {value}"},
}
TYPED = [
    *("next", "step", "finish", "continue", "next 2", "stepi", "until", "up", "thread 2", "thread 1", "backtrace 3"),
    *("info breakpoints", "print square(4)", "output cell", "run", "nonsense", "tbreak checksum", "info locals"),
    f"advance launches.c:{line_of(LAUNCHES, 'PRINT')}",
    f"tbreak kernels.cl:{line_of(KERNELS, 'STORE')} if cell == 131",
]
EXPRESSIONS = ["cell", "square(5)", "square(square(2)) + round", "/where", "/across lid", "/focus @thread(1)"]


def breakpoints(choose):
    path = choose.choice([KERNELS, KERNELS, LAUNCHES])
    points = [
        {"line": line_of(path, marker)}
        | ({"condition": choose.choice(CONDITIONS)} if path == KERNELS else {})
        | ({"logMessage": "passing"} if choose.random() < 0.5 else {})
        for marker in choose.sample(IN_KERNELS if path == KERNELS else ON_HOST, choose.randint(0, 3))
    ]
    return "setBreakpoints", {"source": {"path": str(path)}, "breakpoints": [KEPT[path], *points]}


def request(choose, client, last):
    stops = [body["threadId"] for body in client.seen.events("stopped")] or [1]
    thread = {"threadId": choose.choice([stops[-1]] * 4 + [choose.choice(stops), choose.randint(1, 12)])}
    number = choose.randint(1, 60)
    return choose.choice(
        [
            *((name, thread) for name in ("continue", "continue", "next", "next", "stepIn", "stepOut", "pause")),
            *((name, thread) for name in ("stackTrace", "gpu/lane")),
            breakpoints(choose),
            breakpoints(choose),
            ("threads", {}),
            ("scopes", {"frameId": number}),
            ("variables", {"variablesReference": number}),
            ("evaluate", {"expression": choose.choice(EXPRESSIONS)}),
            ("evaluate", {"expression": choose.choice(EXPRESSIONS)}),
            ("evaluate", {"expression": f"-exec {choose.choice(TYPED)}"}),
            ("evaluate", {"expression": f"-exec {choose.choice(TYPED)}"}),
            ("cancel", {"requestId": last}),
        ]
    )


async def walk(choose, configuration, budget, log):
    """One session, until the program ends or the budget does. Gives the requests made, and all that came back."""
    async with session() as client:
        await client.launch(**configuration, logFile=log)
        for path, kept in KEPT.items():
            await client.set_breakpoints(path, kept, *[line_of(LAUNCHES, "ENQUEUE")] * (path == LAUNCHES))
        await client.run()
        waiting = []
        while len(waiting) < budget and client.exit_code is None:
            waiting.append(client.transport.send(*request(choose, client, waiting[-1][0] if waiting else 0)))
            if choose.random() < 0.7:
                await asyncio.wait_for(asyncio.shield(waiting[-1][1]), 60)
                await asyncio.sleep(choose.choice([0, 0.005, 0.03]))
        await asyncio.wait_for(asyncio.gather(*(response for _, response in waiting)), 60)
        for path, kept in KEPT.items():
            await client.set_breakpoints(path, kept)
        while client.exit_code is None:
            assert not client.seen.events("terminated")
            with contextlib.suppress(RequestFailed):
                await client.request("continue")
            await asyncio.sleep(0.02)
        return len(waiting), client.seen


@pytest.mark.asyncio
@pytest.mark.timeout(120 + REQUESTS // 5)
@pytest.mark.parametrize("seed", range(SEEDS))
async def test_a_random_walk_of_requests(launches, seed, tmp_path):
    choose, configuration, made = random.Random(seed), launches(ROUNDS, SIZE, 8, "plain", "mirror"), 0
    expected = undebugged(configuration)
    while made < REQUESTS:
        count, seen = await walk(choose, configuration, REQUESTS - made, tmp_path / f"log-{made}")
        made += count
        assert (seen.events("exited"), seen.output("stdout")) == ([{"exitCode": 0}], expected)
        kept = [text.partition("kept ")[2] for text in seen.output().splitlines() if "] kept " in text]
        assert sorted(map(int, kept)) == sorted([*range(ROUNDS)] * 2 + [130] * ROUNDS)
        assert [row["lane"]["launch"] for row in seen.logged() if "cell" in row["values"]] == [*range(ROUNDS)]
        assert [body for body in seen.events("stopped") if body["reason"] == "exception"] == []
        assert "can't go on" not in seen.output()
