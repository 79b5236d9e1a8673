"""What a kernel's own functions take and give, and calls of them that gdb makes as the kernel would."""

from __future__ import annotations

import re
from typing import NamedTuple

from gpu_dap.control.snapshot import Places
from gpu_dap.expressions.tree import Binary, Call, Group, Literal, Lowered, Name, Node
from gpu_dap.mi.commands import console
from gpu_dap.model import names
from gpu_dap.model.lanes import Dialect, Place

_FUNCTION_TYPE = re.compile(r"type = ([^(<][^(]*)\((.*)\)\s*")
_LINE = re.compile(r"(?:starts|is) at address (0x\w+) <(.*?)>(?: and ends at | but contains no code)")
_BOOL = re.compile(r"(?:const )?bool")


class Prototype(NamedTuple):
    result: str
    parameters: list[str]

    def given(self, arguments: tuple[Node, ...]) -> tuple[Node, ...]:
        """gdb would pass a `bool` as the `int` that it was, of which the function reads one bit."""
        return tuple(
            Binary(Group(argument), "!=", Literal("0")) if _BOOL.fullmatch(parameter) else argument
            for parameter, argument in zip(self.parameters, arguments, strict=True)
        )


async def prototype_of(places: Places, place: Place, call: Call) -> Prototype | None:
    """None unless it names a function that takes so many arguments."""
    if not isinstance(call.function, Name):
        return None
    (answer,) = await places.at(place, [console(f"whatis {call.function}")])
    if not (found := _FUNCTION_TYPE.fullmatch(answer.console)):
        return None
    parameters = [] if found[2] in ("", "void") else names.template(f"<{found[2]}>")[1]
    return Prototype(found[1].strip(), parameters) if len(parameters) == len(call.arguments) else None


async def entries_of(places: Places, place: Place, function: Node) -> list[int]:
    """One for each build. None among overloads and namesakes, where only the debugger can choose."""
    (answer,) = await places.at(place, [console(f"info line {function}")])
    found = _LINE.findall(answer.console)
    return [int(address, 16) for address, _ in found] if len({symbol for _, symbol in found}) == 1 else []


async def with_prototypes(places: Places, place: Place, node: Node) -> Node:
    """OpenCL's functions have none for gdb, which would pass a `float` as a `double`."""
    known = {each: await prototype_of(places, place, each) for each in node.walk() if isinstance(each, Call)}
    is_opencl = place.dialect is Dialect.OPENCL
    for call, prototype in known.items():
        has_bool = prototype and prototype.given(call.arguments) != call.arguments
        if not (is_opencl and call.arguments) and not (has_bool and await entries_of(places, place, call.function)):
            known[call] = None

    def mended(each: Node) -> Node:
        inner = each.with_children(mended)
        if not (isinstance(each, Call) and isinstance(inner, Call) and (prototype := known[each])):
            return inner
        cast = Lowered(f"(({prototype.result}(*)({', '.join(prototype.parameters)})){each.function})")
        return Call(cast if is_opencl else each.function, prototype.given(inner.arguments))

    return mended(node) if any(known.values()) else node
