"""Tells whether an address that is in none of the program's allocations is a bad one."""

from __future__ import annotations

from collections.abc import Sequence
from functools import partial

from gpu_dap.control.debuggee import Debuggee
from gpu_dap.model.errors import UserError
from gpu_dap.targets.cuda import streams
from gpu_dap.targets.cuda.checking import ledger
from gpu_dap.targets.cuda.checking.ledger import MARGIN, Block, Driver
from gpu_dap.targets.cuda.copies import symbol_at
from gpu_dap.targets.cuda.memory import LARGE_PAGE, CudaMemory
from gpu_dap.targets.cuda.stand_ins import StandIns, driver_addresses
from gpu_dap.targets.host.hooks import Hooks
from gpu_dap.targets.host.origins.noting import Area
from gpu_dap.targets.host.origins.routines import Routines

# The driver takes smaller allocations from pages that hold nothing else but modules' variables.
_SMALL = LARGE_PAGE // 2


class Allocations:
    def __init__(self, debuggee: Debuggee, hooks: Hooks) -> None:
        self._mi, self._hooks, self._fills = debuggee.mi, hooks, "init" in debuggee.config.check
        # The address of the list, once the program has one.
        self.ledger: int | None = None

    async def stand_ins(self) -> StandIns:
        driver = Driver(*await driver_addresses(self._mi, Driver._fields))

        def write(entry: ledger.Entry, asm: Routines, area: Area, original: str) -> None:
            ledger.write_stand_in(asm, driver, entry, original, self._fills)

        return StandIns(
            lambda asm, area: ledger.write_routines(asm, area.own + streams.TABLE_SIZE, driver),
            {entry.name: partial(write, entry) for entry in ledger.FUNCTIONS},
            ledger.SIZE,
        )

    def installed_at(self, area: Area) -> None:
        self.ledger = area.own + streams.TABLE_SIZE

    async def blocks(self) -> list[Block] | None:
        """None while the program is changing the list."""
        assert self.ledger
        header = ledger.header(await self._hooks.read(self.ledger, ledger.ENTRIES))
        if header.has_overflowed:
            raise UserError("The program has more allocations than can be listed.")
        size = header.entries * ledger.ENTRY
        data = await self._hooks.read_bulk(self.ledger + ledger.ENTRIES, size) if size else b""
        return None if header.is_changing else ledger.blocks(data)

    async def sound_around(self, memory: CudaMemory, access: range, blocks: Sequence[Block]) -> range | None:
        """The memory, such as the device's heap or another process's, that the access lies in. None if it is bad."""
        if within := [each for each in blocks if not each.is_released and _holds(each.span, access)]:
            return within[0].span
        symbol = await symbol_at(self._mi, access.start)
        copy = await symbol.copy(self._mi.machine) if symbol.section.startswith(".nv.global") else None
        if others := [span for span in (copy.variables.values() if copy else ()) if _holds(span, access)]:
            return others[0]
        reaches = [_reach(each) for each in blocks]
        if any(access.start in each for each in reaches) or not (around := await memory.readable_around(access.start)):
            return None
        start = max(each for each in (around.start, *(each.stop for each in reaches)) if each <= access.start)
        stop = min(each for each in (around.stop, *(each.start for each in reaches if each)) if each > access.start)
        return range(start, max(stop, access.stop))


def _holds(span: range, access: range) -> bool:
    return span.start <= access.start and access.stop <= span.stop


def _reach(block: Block) -> range:
    """The addresses that can be nothing else's. Released memory that the driver has given up may be anything's."""
    span = block.span
    if block.is_released and not block.is_pooled and (block.is_hosts or len(span) > _SMALL):
        return range(0)
    if block.is_hosts or block.name:
        return range(span.start, span.stop + MARGIN)
    start, stop = span.start - span.start % LARGE_PAGE, span.stop + MARGIN
    return range(min(start, span.start - MARGIN), stop + -stop % LARGE_PAGE)


def nearest(address: int, blocks: Sequence[Block]) -> Block | None:
    """An index is far likelier to be too large than negative, so what lies before the address counts as nearer."""

    def distance(block: Block) -> tuple[bool, int]:
        span = block.span
        gap = max(4 * (span.start - address), address - span.stop + 1, 0)
        return block.is_released and gap > 0, gap

    found = min(blocks, key=distance, default=None)
    return found if found and distance(found)[1] < 1 << 32 else None
