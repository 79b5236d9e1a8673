"""Assignments that nvcc has left out, even with -G, because nothing reads their values. No I/O.

The debug information goes on giving the value from before, so only the source tells of them.
"""

from __future__ import annotations

from gpu_dap.expressions.assignments import reaching
from gpu_dap.expressions.outline import function_around
from gpu_dap.targets.cuda.binaries.cubin import Address
from gpu_dap.targets.cuda.binaries.dwarf import Entry
from gpu_dap.targets.cuda.binaries.lifetimes import lifetime
from gpu_dap.targets.cuda.binaries.ptx import Unit


def is_outdated(unit: Unit, address: Address, variable: Entry, text: str, line: int) -> bool:
    """Whether a lane that has come to a line of the text may have passed one, and no other assignment since."""
    name, declared, file = (unit.information.get(variable, each) for each in ("name", "decl_line", "decl_file"))
    latest, function = [each for each in reaching(text, line) if each.name == name], function_around(text, line)
    if not latest or not function or declared not in range(function.start, line):
        return False
    life = lifetime(unit, address.symbol, variable)
    kept = [_position(unit, each, variable) for each in life.assigned_at]
    if not kept or any(own != file or at not in function for own, at in kept):
        return False
    lost = [each for each in latest if not any(at in each.lines for _, at in kept)]
    # One that can't be reached has no code either, and the value is then read as it is.
    return bool(lost) and ((lost == latest and latest[0].is_certain) or not life.is_needed(address))


def _position(unit: Unit, address: Address, variable: Entry) -> tuple[int, int]:
    """The file and the line in the variable's own frame."""
    own, scope = [], variable.parent
    while scope:
        own.append(scope)
        scope = scope.parent
    for scope in unit.information.scopes(address):
        if scope.tag == "inlined_subroutine" and scope not in own:
            return scope.attributes.get("call_file", 0), scope.attributes.get("call_line", 0)
    return (unit.source_lines.at(address) or (0, 0))[:2]
