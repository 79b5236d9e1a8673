"""A lane's report, as the fault that the user sees. No I/O."""

from __future__ import annotations

import struct
from collections.abc import Sequence
from dataclasses import dataclass

from gpu_dap.model.grid import unflatten
from gpu_dap.model.lanes import Lane
from gpu_dap.model.stops import Allocation, Fault, Line
from gpu_dap.targets import findings
from gpu_dap.targets.cuda.checking import layout
from gpu_dap.targets.cuda.checking.accesses import Access
from gpu_dap.targets.cuda.checking.allocations import nearest
from gpu_dap.targets.cuda.checking.layout import Kind, Report
from gpu_dap.targets.cuda.checking.ledger import Block
from gpu_dap.targets.cuda.checking.routines import WINDOW
from gpu_dap.targets.cuda.checking.sites import Operation


@dataclass(frozen=True)
class Finding:
    report: Report
    lane: Lane
    what: Access | Operation | None
    # Of the variable that the access is to, as the source has it.
    name: str
    lines: Sequence[Line]
    blocks: Sequence[Block]

    def fault(self) -> Fault:
        match self.what:
            case Access() if self.report.kind == Kind.RACE:
                return self._race(self.what)
            case Access() if self.report.kind == Kind.UNWRITTEN:
                address, _, base, _ = self.report.words
                memory, start = self._memory(address, base)
                deed = f"{self.what.verb} offset {address - start:,} of {memory}, which was never written"
                return findings.finding("init", self.lane, deed, address)
            case Access():
                return self._overrun(self.what)
            case Operation(name, kind, _, operands):
                shown = [_number(word, kind) for word in self.report.words[1 : 1 + len(operands)]]
                return findings.finding("nan", self.lane, findings.nan(name, shown))
        return self._divergence()

    def _memory(self, address: int, base: int) -> tuple[str, int]:
        """What the address is in, and where that starts."""
        if base and self.name:
            return f"`{self.name}`", base
        if (block := nearest(address, self.blocks)) and address in block.span:
            return _described(block), block.span.start
        is_shared = bool(base) or (isinstance(self.what, Access) and self.what.space == "shared")
        return ("shared memory", base or address - address % WINDOW) if is_shared else (f"{address:#x}", address)

    def _overrun(self, access: Access) -> Fault:
        address, size, base, extent = self.report.words
        if self.report.kind == Kind.OVERRUN:
            # A shared address wraps around at 32 bits.
            offset = (
                (address - base + (1 << 31)) % (1 << 32) - (1 << 31) if access.space == "shared" else address - base
            )
            name = f"`{self.name}`" if self.name else "the block's shared memory"
            memory = f"{name} of {findings.counted(extent)}"
        elif block := nearest(address, self.blocks):
            memory, offset, extent = _described(block), address - block.span.start, len(block.span)
        else:
            deed = f"{access.verb} {findings.counted(size)} at {address:#x}, which is near no buffer"
            return findings.finding("memory", self.lane, deed, address)
        deed = findings.overrun(access.verb, size, offset, memory)
        return findings.finding("memory", self.lane, deed, address, Allocation(extent, offset))

    def _other(self, word: int) -> tuple[Lane | None, Line | None]:
        block, who = divmod(word, 1 << 32)
        grid = self.lane.launch.grid
        local = unflatten(who % (1 << layout.RANK_BITS), grid.group_size)
        lane = Lane(self.lane.launch, grid.item(unflatten(block, grid.groups), local))
        return (lane, self.lines[(who >> layout.LINE_SHIFT) - 1]) if who >> layout.LINE_SHIFT else (None, None)

    def _race(self, access: Access) -> Fault:
        address, word, base, has_written = self.report.words
        (memory, start), (lane, line) = self._memory(address, base), self._other(word)
        who = lane.position if lane else "another lane"
        deed = findings.race(access.verb, address - start, memory, who, bool(has_written), line)
        return findings.finding("race", self.lane, deed, address, other=(lane, line))

    def _divergence(self) -> Fault:
        count, word, *_ = self.report.words
        if self.report.kind == Kind.UNMASKED:
            return findings.finding("barrier", self.lane, f"waits for the lanes {count:#010x}, and isn't among them")
        others, (lane, line) = f"{findings.counted(count, 'other lane')} of its block", self._other(word)
        has_returned = self.report.kind == Kind.RETURNED
        went = f"; {lane.position} has {'returned' if has_returned else 'stopped'}{findings.at(line)}" if lane else ""
        deed = f"waits at a barrier that {others} will never reach{went}"
        return findings.finding("barrier", self.lane, deed, other=(lane, line))


def _described(block: Block) -> str:
    kind = f"`{block.name}`" if block.name else "a released buffer" if block.is_released else "a buffer"
    return f"{kind} of {findings.counted(len(block.span))}"


def _number(word: int, kind: str) -> str:
    import numpy as np

    (value,) = struct.unpack("<d", word.to_bytes(8, "little"))
    return str(value if kind == "f64" else np.float32(value)).removesuffix(".0")
