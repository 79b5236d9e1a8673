"""A routine's report, as the fault that the user sees. No I/O."""

from __future__ import annotations

from dataclasses import dataclass

from gpu_dap.model.grid import unflatten
from gpu_dap.model.lanes import Lane, Thread
from gpu_dap.model.stops import Allocation, Fault
from gpu_dap.targets import findings
from gpu_dap.targets.cpu.checking.llvm_text import Shape
from gpu_dap.targets.cpu.checking.routines import state
from gpu_dap.targets.cpu.checking.routines.state import Report
from gpu_dap.targets.cpu.checking.writer import Notes


@dataclass(frozen=True)
class Finding:
    report: Report
    notes: Notes
    thread: Thread
    # False in a SYCL reduction, whose items are numbered anew.
    has_runtimes_grid: bool

    def fault(self, operands: bytes) -> Fault:
        """`operands` are the bytes at the report's address."""
        match self.report.finding:
            case state.MEMORY:
                return self._overrun()
            case state.RACE:
                return self._race()
            case state.INIT:
                return self._unwritten()
            case state.BARRIER:
                return self._divergence()
        return self._nan(operands)

    def _fault(
        self,
        name: str,
        deed: str,
        address: int | None = None,
        allocation: Allocation | None = None,
        other: Lane | None = None,
    ) -> Fault:
        line = self.notes.lines.get(self.report.other_line)
        return findings.finding(name, self.thread, deed, address, allocation, (other, line))

    @property
    def _verb(self) -> str:
        return {state.READS: "reads", state.WRITES: "writes"}.get(self.report.how & 3, "updates")

    @property
    def _memory(self) -> str:
        report = self.report
        kinds = {state.LOCAL: "a local array", state.RELEASED: "a released buffer", state.PART: "a sub-buffer"}
        name = self.notes.names.get(report.note)
        return f"{f'`{name}`' if name else kinds.get(report.place, 'a buffer')} of {findings.counted(report.extent)}"

    @property
    def _other(self) -> Lane | None:
        if not isinstance(self.thread, Lane) or not self.has_runtimes_grid:
            return None
        grid = self.thread.launch.grid
        group = grid.reorder(unflatten(self.report.other_group, grid.reorder(grid.groups)))
        local = grid.reorder(unflatten(self.report.other_item, grid.reorder(grid.size_of_group(group))))
        return Lane(self.thread.launch, grid.item(group, local))

    def _overrun(self) -> Fault:
        report, offset = self.report, self.report.address - self.report.first_byte
        deed = findings.overrun(self._verb, report.size, offset, self._memory)
        return self._fault("memory", deed, report.address, Allocation(report.extent, offset))

    def _race(self) -> Fault:
        report, other = self.report, self._other
        who, line = other.position if other else "another item", self.notes.lines.get(report.other_line)
        offset = report.address - report.first_byte
        deed = findings.race(self._verb, offset, self._memory, who, report.other_how != state.READS, line)
        return self._fault("race", deed, report.address, other=other)

    def _unwritten(self) -> Fault:
        report, names = self.report, self.notes.names
        address = report.address if report.address > 0 else None
        what = f"the memory at {address:#x}" if address else f"`{names.get(-report.address)}`"
        if report.note not in (0, -report.address):
            what = f"`{names.get(report.note)}`, a copy of {what}"
        return self._fault("init", f"uses {what}, which was never written", address)

    def _divergence(self) -> Fault:
        report, before = self.report, self.report.size
        there = findings.at(self.notes.lines.get(report.other_line))
        others = f"the {before:,} items before it in its group" if before > 1 else "the first item of its group"
        went = "returned" if report.other_how else "stopped for a barrier"
        deed = "returns" if report.how else "comes to a barrier" if report.other_how else "comes to another barrier"
        return self._fault("barrier", f"{deed}, but {others} {went}{there}", other=self._other)

    def _nan(self, data: bytes) -> Fault:
        operation, shown = self.notes.operations.get(self.report.note), []
        assert operation
        for shape in operation.operands:
            shown.append(_value(shape, data[: shape.size]))
            data = data[self.report.size :]
        return self._fault("nan", findings.nan(operation.name.replace("fmuladd", "fma"), shown))


def _value(shape: Shape, data: bytes) -> str:
    import numpy as np

    numbers = np.frombuffer(data, f"<{'f' if shape.is_float else 'i'}{shape.element_size}")
    text = ", ".join(str(number).removesuffix(".0") for number in numbers)
    return f"{{{text}}}" if shape.length else text
