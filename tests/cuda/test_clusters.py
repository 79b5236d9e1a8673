"""Thread-block clusters: on a GPU from sm_90 on, and in a core file that is edited to have one."""

import asyncio
import base64
import struct

import pytest
from elftools.elf.elffile import ELFFile

from gpu_dap.client import RequestFailed
from tests.cuda.test_faults import BUILDS
from tests.support import LANES, PROGRAMS, line_of, session, stopped_at, until_printed

pytestmark = pytest.mark.asyncio
SOURCE = PROGRAMS / "clusters.cu"
RANK = 1 << 24


async def or_refusal(answer):
    try:
        return await answer
    except RequestFailed as error:
        return f"refused: {error}"


async def first_int(stop, pointer, offset=0):
    reference = (await stop.evaluate(pointer))["memoryReference"]
    read = await stop.client.request("readMemory", memoryReference=reference, offset=offset, count=4)
    return int.from_bytes(base64.b64decode(read["data"]), "little") if read["data"] else None


async def least(stop, pointer):
    return (await stop.array(pointer, 32))["min"]


async def said(stop, *commands):
    """cuda-gdb's own words, for a failure's message."""
    return "\n".join([f"{each}\n{await or_refusal(stop.console(f'-exec {each}'))}" for each in commands])


async def lane_of(client, *group, thread=5):
    return await client.thread((await client.request("gpu/focus", group=list(group), local=[thread]))["threadId"])


def make_cluster(path, waits):
    """Joins the two blocks of the core `diverge`, and points `in` and `out` to the `tile` of each.

    If it `waits`, the whole of block 0 stands just past the barrier: its own `BAR.SYNC`, or a `UCGABAR_WAIT`.
    """
    data, tile, past_barrier = bytearray(path.read_bytes()), 0x7FFE_0000_0400, 0x7FFD_DB7A_1E30
    with open(path, "rb") as file:
        sections = [
            (each.name, each["sh_offset"], each["sh_size"], each["sh_entsize"])
            for each in ELFFile(file).iter_sections()
        ]
    # The offsets are those of the structs in the toolkit's cudacoredump.h.
    for name, start, size, step in sections:
        for at in range(start, start + size, step or size or 1):
            if name.startswith((".cudbg.gridtbl", ".cudbg.ctatbl")):
                struct.pack_into("<3I", data, at + (104 if "grid" in name else 40), 2, 1, 1)
            elif name.startswith(".cudbg.param"):
                struct.pack_into("<2Q", data, at, tile, tile + RANK)
            elif waits and name.startswith(".cudbg.wptbl.dev0.sm124"):
                data[at + 16 : at + 20] = data[at + 12 : at + 16]
            elif waits and name.startswith(".cudbg.lntbl.dev0.sm124"):
                struct.pack_into("<Q", data, at, past_barrier)
    if waits == "cluster":
        data = data.replace(struct.pack("<QI", 0x7B1D, 1 << 16), struct.pack("<QI", 0x7DC7, 1 << 27))
    path.write_bytes(data)


async def test_a_core_has_each_blocks_own_bytes(dumped):
    configuration = dumped("diverge")
    make_cluster(configuration["coreDumpPath"], waits=None)
    async with session() as client:
        await client.launch(**configuration)
        await client.run()
        for block in (0, 1):
            lane = await lane_of(client, block)
            assert [await first_int(lane, "in", rank * RANK) for rank in range(3)] == [100, 148, None]
            assert [await least(lane, name) for name in ("in", "out", "tile")] == [100, 148, 100 + 48 * block]
            # cuda-gdb alone would give 148 in block 1.
            assert (await or_refusal(lane.value("in[0]"))).startswith("refused" if block else "100")


@pytest.mark.parametrize("release", ["newest"])
@pytest.mark.parametrize(
    ("waits", "state", "marker"), [("cluster", "at barrier", "BARRIER"), ("block", "active", "AFTER")]
)
async def test_a_whole_block_waits_only_for_its_cluster(dumped, waits, state, marker):
    configuration = dumped("diverge")
    make_cluster(configuration["coreDumpPath"], waits)
    async with session() as client:
        await client.launch(**configuration)
        await client.run()
        lane = await lane_of(client, 0)
        assert ((await lane.lane())["state"], lane.line) == (state, line_of(LANES, marker))


@pytest.mark.gpu
async def test_a_neighbours_shared_memory(build_cuda, tmp_path):
    """Block (3,1,0) has rank 3, so `next` is that of rank 0. Block (x,y,0) holds 1000 * (x + 4 * y) and up."""
    expected = {"ranks": [2000, 3000, 6000, 7000], "next": 2000, "own": 7000, "tile": 7000, "tile[5]": "7005"}
    compared = "own == tile && next != tile && own + 5 - tile == 5"
    expected[compared] = "true"

    async def look(stop):
        found = {"ranks": [await or_refusal(first_int(stop, "next", rank * RANK)) for rank in range(4)]}
        found |= {name: await or_refusal(least(stop, name)) for name in ("next", "own", "tile")}
        found |= {text: await or_refusal(stop.value(text)) for text in ("tile[5]", "own[5]", "next[5]", compared)}
        reads = [f"p *(@generic int*)((long)next + {rank * RANK})" for rank in range(5)]
        reads += [f"p *(@shared int*)(((long)next & 0xffffff) + {rank * RANK})" for rank in range(4)]
        return found, await said(stop, "p ::clusterDim", "p own", "p next", "p &tile", *reads)

    configuration = {"program": build_cuda(SOURCE), "args": ["read"]}
    async with stopped_at(SOURCE, "READ", "@block(3,1) @thread(5)", **configuration) as stop:
        live, words = await look(stop)
        await stop.client.request("gpu/saveCore", path=str(tmp_path / "core"))
        outcome = await stop.client.finish(), stop.client.seen.output("stdout").split()
    print("LIVE", live, words, outcome, sep="\n")
    async with session() as client:
        await client.launch(coreDumpPath=tmp_path / "core")
        await client.run()
        saved, saved_words = await look(await lane_of(client, 3, 1))
    print("CORE", saved, saved_words, sep="\n")
    for found, message in ((live, words), (saved, saved_words)):
        assert {name: found[name] for name in expected} == expected, message
        # An expression has the true value or none.
        assert found["own[5]"].startswith(("7005", "refused")), message
        assert found["next[5]"].startswith(("2005", "refused")), message
    assert outcome == (0, ["launched", str(2005 + 7000)])


@pytest.mark.gpu
@pytest.mark.parametrize("flags", BUILDS.values(), ids=BUILDS)
async def test_blocks_wait_for_a_late_one(build_cuda, flags):
    async with session() as client:
        await client.launch(program=build_cuda(SOURCE, *flags), args=["hang"])
        await client.request("configurationDone")
        await until_printed(client, "launched")
        await asyncio.sleep(1)
        await client.request("pause", threadId=1)
        await client.stopped()
        late, waiting = await lane_of(client, 3, 1), await lane_of(client, 2, 0)
        found = [((await each.lane())["state"], each.line) for each in (late, waiting)]
        words = await said(waiting, "bt", "x/8i $pc-64", "info cuda barriers", "info cuda threads")
        print(found, words, sep="\n")
        assert found == [("active", line_of(SOURCE, "HELD")), ("at barrier", line_of(SOURCE, "SYNC"))], words


@pytest.mark.gpu
@pytest.mark.parametrize("flags", BUILDS.values(), ids=BUILDS)
async def test_a_bad_read_of_a_neighbours_memory(build_cuda, flags, tmp_path):
    async with session() as client:
        await client.launch(program=build_cuda(SOURCE, *flags), args=["fault"], logFile=tmp_path / "log")
        stop = await client.run()
        halts = [line for line in (tmp_path / "log").read_text().splitlines() if "*stopped" in line]
        details = (await client.request("exceptionInfo", threadId=stop.thread_id))["details"]
        words = f"{stop.description}\n{details}\n{halts[-1]}\n{await said(stop, 'x/4i $errorpc', 'info cuda threads')}"
        print(words)
        assert ([3, 1, 0], [5, 0, 0]) in [(each["group"], each["local"]) for each in details.get("lanes", [])], words
