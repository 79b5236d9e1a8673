"""Between the names of symbols and their addresses."""

from __future__ import annotations

import contextlib
import re
from collections.abc import Sequence
from typing import NamedTuple

from gpu_dap.control.debuggee import Debuggee
from gpu_dap.control.sites import Owner
from gpu_dap.mi.commands import console
from gpu_dap.mi.debugger import Debugger
from gpu_dap.mi.records import DebuggerError

_ADDRESS = re.compile(r" is (?:at|a function at address|static storage at address) (0x\w+)")


class Function(NamedTuple):
    start: int
    # Where the debugger would put one.
    breakpoint: int


async def addresses_of(mi: Debugger, names: Sequence[str]) -> list[int]:
    """0 for one that isn't there. With many libraries read, an expression would take gdb several milliseconds."""
    answers = await mi.pipeline([console(f"info address {name}") for name in names])
    return [int(found[1], 16) if (found := _ADDRESS.search(each.console)) else 0 for each in answers]


async def function_in(debuggee: Debuggee, name: str, library: str) -> Function | None:
    """That library's own, even if another has one of the same name. A breakpoint alone tells of them all."""
    owner = Owner()
    with contextlib.suppress(DebuggerError):
        await debuggee.sites.insert(owner, [f"-d -f --qualified --function {name}"])
    places = [each.address for each in owner.locations if debuggee.libraries.path_at(each.address) == library]
    await debuggee.sites.delete(owner.sites)
    answers = await debuggee.mi.pipeline([console(f"info symbol {place:#x}") for place in places])
    # The others are stubs for calls of it, parts that the compiler has split off, and where it is inlined.
    own = re.compile(rf"{name}(?:\([^\[]*\))?(?: \+ (\d+))? in section \.text")
    found = ((place, own.match(answer.console)) for place, answer in zip(places, answers, strict=True))
    return next((Function(place - int(match[1] or 0), place) for place, match in found if match), None)
