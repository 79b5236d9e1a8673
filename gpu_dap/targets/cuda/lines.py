"""The source position of an instruction that no lane stands at."""

from __future__ import annotations

from gpu_dap.model.lanes import Frame, Lane, Place
from gpu_dap.targets.cuda.copies import Symbol
from gpu_dap.targets.cuda.snapshot import CudaSnapshot


async def frames_at(now: CudaSnapshot, lane: Lane, address: int) -> tuple[Frame, ...]:
    """The instruction's own position, then those that it was inlined at."""
    span = f"-s {address:#x} -e {address + 1:#x}"
    listed, said = await now.places.at(Place(lane), [f"-data-disassemble {span} -- 4", Symbol.query(address)])
    source = listed["asm_insns"][0]
    symbol = Symbol.parse(said.console)
    if not symbol.module or "line" not in source:
        return ()
    own = Frame(0, symbol.name, address, source.get("fullname"), int(source["line"]))
    return (own,) if now.stacks.is_users(own) else tuple(await now.stacks.inlining.frames_at(own, address) or [own])
