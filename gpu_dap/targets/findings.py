"""What the checks of all targets share: the mark of unwritten memory, and the words of a finding. No I/O."""

from __future__ import annotations

import os
from collections.abc import Sequence

from gpu_dap.model.lanes import Lane, Thread
from gpu_dap.model.stops import Allocation, Fault, Line

# New memory is filled with it. It is a tiny number, both as a float and, twice, as a double.
UNWRITTEN = 0x0DA5C3D9


def finding(
    check: str,
    thread: Thread,
    deed: str,
    address: int | None = None,
    allocation: Allocation | None = None,
    other: tuple[Lane | None, Line | None] = (None, None),
) -> Fault:
    lane = thread if isinstance(thread, Lane) else None
    who = lane.position if lane else thread.name
    return Fault(
        check,
        f"{who[0].upper()}{who[1:]} {deed}",
        thread,
        address=address,
        suspects=(lane,) if lane else (),
        others={other[0]: other[1]} if other[0] and other[1] else {},
        allocation=allocation,
    )


def counted(count: int, noun: str = "byte") -> str:
    return f"{count:,} {noun}{'s' * (count != 1)}"


def at(line: Line | None) -> str:
    return f" at {os.path.basename(line.file)}:{line.number}" if line else ""


def overrun(verb: str, size: int, offset: int, memory: str) -> str:
    return f"{verb} {counted(size)} at offset {offset:,} of {memory}"


def race(verb: str, offset: int, memory: str, other: str, has_written: bool, line: Line | None) -> str:
    done = "written" if has_written else "read"
    return f"{verb} offset {offset:,} of {memory}, which {other} has {done}{at(line)} with no barrier between"


def nan(operation: str, operands: Sequence[str]) -> str:
    """The operation is an operator, `fma` or a function."""
    if operation == "fma":
        return "makes a NaN of {} * {} + {}".format(*operands)
    text = f"{operation}({', '.join(operands)})" if operation[1:] else f" {operation} ".join(operands)
    return f"makes a NaN of {text}"
