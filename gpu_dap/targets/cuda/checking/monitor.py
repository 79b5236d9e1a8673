"""The monitor of the checks. It is there only if some are wanted."""

from __future__ import annotations

import struct
from collections import defaultdict
from dataclasses import dataclass, field, replace
from weakref import WeakKeyDictionary

from gpu_dap.control.halts import Halt
from gpu_dap.control.snapshot import Snapshots
from gpu_dap.mi.commands import evaluate
from gpu_dap.model.breakpoints import ExceptionFilters
from gpu_dap.model.errors import UserError
from gpu_dap.model.lanes import Lane, Place
from gpu_dap.model.mangling import demangled
from gpu_dap.model.stops import UNCHECKED, Fault, Line
from gpu_dap.targets.cuda import lines
from gpu_dap.targets.cuda.checking import layout
from gpu_dap.targets.cuda.checking.accesses import Access
from gpu_dap.targets.cuda.checking.allocations import Allocations
from gpu_dap.targets.cuda.checking.findings import Finding
from gpu_dap.targets.cuda.checking.instrumenting import Checked
from gpu_dap.targets.cuda.checking.layout import CHECKS, FOLDED, Kind, Layout, Report
from gpu_dap.targets.cuda.checking.ledger import Block
from gpu_dap.targets.cuda.checking.modules import Modules
from gpu_dap.targets.cuda.diagnosis import Diagnosis
from gpu_dap.targets.cuda.probes.instance import Instance
from gpu_dap.targets.cuda.probes.instances import Code, Instances
from gpu_dap.targets.cuda.snapshot import CudaSnapshot

_MERGED = "The optimiser has merged this operation with another line's, so it may be on a line nearby."


@dataclass
class _Told:
    """What has been written into one table."""

    folds: dict[int, int] = field(default_factory=lambda: defaultdict(int))
    allowed: int = 0


class CheckMonitor:
    def __init__(
        self, snapshots: Snapshots[CudaSnapshot], instances: Instances, modules: Modules, allocations: Allocations
    ) -> None:
        self._snapshots, self._instances, self._modules, self._allocations = snapshots, instances, modules, allocations
        self._told = WeakKeyDictionary[Instance, _Told]()
        # Several modules may have one line.
        self._shown: set[tuple[str, Line]] = set()

    async def configure(self, filters: ExceptionFilters) -> None:
        pass

    async def finding(self, halt: Halt) -> Fault | None:
        code = await self._instances.code_at(halt.frame.address) if isinstance(halt.thread, Lane) else None
        if not isinstance(halt.thread, Lane) or not code or code.site is None:
            return None
        checked = self._modules.checked[code.instance.rebuilt.number]
        place, told = checked.layout(code.instance.rebuilt.table), self._told.setdefault(code.instance, _Told())
        if not (waiting := await self._waiting(code.instance, place, halt.thread)):
            return None
        lane, report = waiting
        check, blocks = CHECKS[Kind(report.kind)], list[Block]()
        try:
            if isinstance(checked.notes.sites[code.site].what, Access):
                if (listed := await self._allocations.blocks()) is None:
                    return None
                blocks = [*listed, *_variables(code)]
            if report.kind == Kind.STRAY and await self._allow(code.instance, place, report, blocks):
                return None
            fault = await self._fault(code, checked, lane, report, blocks)
        except UserError as error:
            fault = Fault(UNCHECKED, f"This line can't be checked. {error}", lane)
        told.folds[report.line] |= FOLDED[check]
        await code.instance.write(place.folds + 4 * report.line, told.folds[report.line].to_bytes(4, "little"))
        if (key := (check, list(checked.notes.lines)[report.line - 1])) in self._shown:
            return None
        self._shown.add(key)
        return fault

    async def _waiting(self, instance: Instance, place: Layout, trapped: Lane) -> tuple[Lane, Report] | None:
        """The first lane of the warp that has a report."""
        now = self._snapshots.now
        row = place.rows + await now.device.grid_id(trapped.launch) % layout.ROWS * layout.ROW
        state = int.from_bytes(await instance.read(row, 8), "little") % (1 << layout.ADDRESS_BITS)
        words = [
            evaluate(f"*(@local unsigned long*){state + at:#x}") for at in range(layout.KIND, layout.STATE_SIZE, 8)
        ]
        warp = await now.device.warp_of(trapped)
        for lane in warp.lanes(warp.active) if warp else [trapped]:
            values = [int(each["value"]) for each in await now.places.at(Place(lane), words)]
            if (report := Report.unpacked(struct.pack("<5Q", *values))).kind:
                return lane, report
        return None

    async def _allow(self, instance: Instance, place: Layout, report: Report, blocks: list[Block]) -> bool:
        address, size, *_ = report.words
        memory, told = self._snapshots.now.memory, self._told[instance]
        if sound := await self._allocations.sound_around(memory, range(address, address + size), blocks):
            at = place.allowed + told.allowed % layout.ALLOWED * layout.PAIR
            await instance.write(at, struct.pack("<2Q", sound.start, len(sound)))
            told.allowed += 1
        return bool(sound)

    async def _fault(self, code: Code, checked: Checked, lane: Lane, report: Report, blocks: list[Block]) -> Fault:
        now, number = self._snapshots.now, report.words[0] if report.kind == Kind.NAN else code.site
        assert number is not None
        site, name = checked.notes.sites[number], ""
        if isinstance(site.what, Access) and site.what.variable:
            name = demangled(site.what.variable.name).rpartition("::")[2]
        fault = Finding(report, lane, site.what, name, list(checked.notes.lines), blocks).fault()
        shown, line = (await now.stacks.frames(lane))[:1], list(checked.notes.lines)[report.line - 1]
        if number != code.site and (address := code.address_of_site(number)):
            # The NaN was made earlier, and has only now been kept.
            frames = await lines.frames_at(now, lane, address)
        else:
            frames = tuple(replace(each, file=line.file, line=line.number) for each in shown if not site.is_exact)
        now.stacks.known.diagnosis = Diagnosis(fault, frozenset([lane]), frames) if frames else None
        return fault if site.is_exact else replace(fault, details=_MERGED)


def _variables(code: Code) -> list[Block]:
    own = code.instance.code.variables if code.instance.code else {}
    return [Block(span, name=name) for name, span in own.items()]
