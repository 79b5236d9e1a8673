"""Each arrival at a breakpoint counts once, whatever else the GPU is doing."""

import itertools

import pytest

from gpu_dap.client import SessionEnded
from gpu_dap.targets.cuda import sass
from tests.support import LANES, PROGRAMS, global_id, line_of, logged_by_block, session

FEATURES = PROGRAMS / "features.cu"
STRAGGLER = PROGRAMS / "straggler.cu"
ROUNDS = {"line": line_of(FEATURES, "LOOP"), "condition": "@thread(70)", "logMessage": "{round}"}


@pytest.mark.asyncio
@pytest.mark.recorded
async def test_a_logpoint_in_a_busy_loop(cuda):
    """With this many warps, some are suspended on the breakpoint's instruction before they trap."""
    async with session() as client:
        await client.launch(**cuda(FEATURES, "late", 1500, 96))
        await client.set_breakpoints(FEATURES, ROUNDS | {"logMessage": "."})
        with pytest.raises(SessionEnded):
            await client.run()
        assert logged_by_block(client) == [(block,) for block in range(1500) for _ in range(3)]


@pytest.mark.asyncio
@pytest.mark.recorded
async def test_a_false_condition_hides_no_other_breakpoint(cuda):
    """Each block has one lane, and the two come to their lines at once."""
    async with session() as client:
        await client.launch(**cuda(LANES, "diverge", 2, 1))
        await client.set_breakpoints(LANES, (line_of(LANES, "EVEN"), "gid < 0"), line_of(LANES, "ODD"))
        assert await global_id(await client.run()) == (1, 0, 0)


@pytest.mark.asyncio
async def test_conditions_beside_a_logpoint(cuda):
    async with session() as client:
        await client.launch(**cuda(FEATURES, "late", 8, 96))
        await client.set_breakpoints(
            FEATURES,
            ROUNDS,
            (line_of(FEATURES, "ARRIVED"), "gid < 0"),
            (line_of(FEATURES, "STORE"), "gid == 650"),
        )
        assert await global_id(await client.run()) == (650, 0, 0)
        assert await client.finish() == 0
        assert len(client.seen.events("stopped")) == 1
        assert logged_by_block(client, "round") == list(itertools.product(range(8), range(3)))


@pytest.mark.asyncio
@pytest.mark.parametrize("steps", [("next", "next"), ("stepIn", "stepOut")], ids=["over", "out"])
async def test_a_logpoint_misses_no_lane_during_steps(cuda, steps):
    async with session() as client:
        await client.launch(**cuda(LANES, "diverge", 16, 96))
        await client.set_breakpoints(
            LANES,
            (line_of(LANES, "EVEN"), "@global(0)"),
            {"line": line_of(LANES, "JOINED"), "condition": "@thread(70)", "logMessage": "."},
        )
        stop = await client.run()
        for kind in steps:
            stop = await stop.step(kind)
        assert await global_id(stop) == (0, 0, 0)
        assert await client.finish() == 0
        assert logged_by_block(client) == [(block,) for block in range(16)]


@pytest.mark.asyncio
@pytest.mark.parametrize("stepped", [True, False], ids=["step", "continue"])
async def test_a_warp_that_is_late_for_the_barrier(cuda, stepped):
    async with session() as client:
        await client.launch(**cuda(STRAGGLER))
        before, barrier, after, last = (line_of(STRAGGLER, name) for name in ("BEFORE", "BARRIER", "AFTER", "LAST"))
        logpoints = [{"line": line, "condition": "@thread(40)", "logMessage": "{sum}"} for line in (before, last)]
        await client.set_breakpoints(STRAGGLER, *logpoints, (barrier, "@thread(0)"), (after, "@thread(0)"))
        stop = await client.run()
        stop = await (stop.step() if stepped else stop.resume())
        assert (stop.line, await client.finish()) == (after, 0)
        assert logged_by_block(client, "sum") == [(0, 1_000_000), (0, 1_000_007)]


@pytest.mark.asyncio
async def test_typed_commands_in_a_loop(cuda):
    async with session() as client:
        await client.launch(**cuda(FEATURES, "late", 1, 32))
        loop = line_of(FEATURES, "LOOP")
        await client.set_breakpoints(FEATURES, (loop, "@thread(5)"), (line_of(FEATURES, "STORE"), "gid < 0"))
        stop, rounds = await client.run(), []
        for command in ("continue", "continue", "next", "next"):
            rounds.append(await stop.value("round"))
            await stop.console(f"-exec {command}")
            stop = await client.stopped()
        assert (rounds, stop.line, await stop.value("sum")) == (["0", "1", "2", "2"], loop + 1, "18")


@pytest.mark.parametrize(
    ("code", "witnesses"),
    [
        (["NOP", "MOV R0, R1", "MOV R1, R2", "MOV R2, R3"], [3]),
        (["NOP", "MOV R0, R1", "BRA 0x10000000", "NOP"], [2]),
        (["NOP", "BRA 0x10000030", "NOP", "NOP"], [3]),
        (["NOP", "@P0 BRA 0x10000000", "NOP", "NOP"], [0, 2]),
        (["NOP", "RET.ABS.NODEC R20 0x0", "NOP"], [0]),
        (["NOP", "CALL.ABS.NOINC 0x20000000", "NOP"], [0, 2]),
        (["NOP", "EXIT", "NOP"], []),
    ],
)
def test_a_warp_cannot_come_round_to_the_second_instruction_unseen(code, witnesses):
    addresses = range(0x10000000, 0x10001000, sass.SIZE)
    listing = dict(zip(addresses, map(sass.Instruction.parse, code), strict=False))
    assert sorted(sass.way_round(listing, addresses[1])) == [addresses[index] for index in witnesses]
