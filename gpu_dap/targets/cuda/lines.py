"""The source position of an instruction that no lane stands at."""

from __future__ import annotations

import re

import anyio

from gpu_dap.mi.commands import console
from gpu_dap.model.lanes import Frame, Lane, Place
from gpu_dap.targets.cuda.snapshot import CudaSnapshot
from gpu_dap.targets.cuda.toolkit import find_tool


async def frames_at(now: CudaSnapshot, lane: Lane, address: int) -> tuple[Frame, ...]:
    """The instruction's own position, then those that it was inlined at, which only nvdisasm tells."""
    span = f"-s {address:#x} -e {address + 1:#x}"
    listed, said = await now.places.at(
        Place(lane), [f"-data-disassemble {span} -- 4", console(f"info symbol {address:#x}")]
    )
    source = listed["asm_insns"][0]
    symbol = re.match(r"(.*?)(?: \+ \d+)? in section \S+ of (.*)", said.console)
    if not symbol or "line" not in source:
        return ()
    own = Frame(0, symbol[1], address, source.get("fullname"), int(source["line"]))
    tool = find_tool("nvdisasm", now.mi.path)
    if now.stacks.is_users(own) or not tool:
        return (own,)
    output = await anyio.run_process([tool, "--print-code", "--print-line-info-inline", symbol[2]], check=False)
    before, found, _ = output.stdout.decode(errors="replace").partition(f"/*{address:x}*/")
    notes = re.findall(r"(?:^\s*//## File.*\n)+", before, re.MULTILINE) if found else []
    positions = re.findall(r'"([^"]+)", line (\d+)', notes[-1]) if notes else []
    return (own, *(Frame(0, symbol[1], address, file, int(line)) for file, line in positions))
