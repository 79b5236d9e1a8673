"""Where a kernel's variables are, in the terms of its PTX, and what a guard must hand over to reach them. No I/O."""

from __future__ import annotations

import functools
import re
from collections.abc import Iterator, Set
from typing import NamedTuple

from gpu_dap.targets.cuda.binaries.cubin import Address
from gpu_dap.targets.cuda.binaries.dwarf import Cursor, Entry, Expression, Information
from gpu_dap.targets.cuda.binaries.ptx import IN_DEPOT, Function, Statement, Unit

# Inputs that are addresses. Any other is a register's name, or `&` and that of a variable in shared memory.
DEPOT, PARAMETERS = "depot", "parameters"

# ptxas takes minutes over a long function if each line saves hundreds of registers.
_SOME = 12
_ADDRESS, _UNSIGNED, _SIGNED, _PLUS, _ZERO, _REGISTER, _AT_REGISTER, _IS_VALUE = (
    3,
    0x10,
    0x11,
    0x23,
    0x30,
    0x90,
    0x92,
    0x9F,
)
_CONSTANT_SPACE, _GLOBAL_SPACE, _PARAMETER_SPACE, _SHARED_SPACE = 4, 5, 7, 8


class InRegister(NamedTuple):
    input: str


class AtInput(NamedTuple):
    """In memory, this far from the address that an input has."""

    input: str
    distance: int


class AtSymbol(NamedTuple):
    symbol: str
    is_constant: bool


class Known(NamedTuple):
    bits: int


Storage = InRegister | AtInput | AtSymbol | Known


def visible(information: Information, address: Address) -> Iterator[Entry]:
    """The variables of the blocks around the address, innermost first. An inlined function can't see its caller's."""
    for scope in reversed(information.scopes(address)):
        yield from (child for child in scope.children if child.tag in ("variable", "formal_parameter"))
        if scope.tag == "inlined_subroutine":
            return


def storage_of(unit: Unit, variable: Entry, address: Address) -> Storage | None:
    information = unit.information
    if isinstance(value := variable.attributes.get("const_value"), int):
        return Known(value)
    for span, expression in information.locations(variable):
        if not span or span.holds(address):
            return _decoded(unit, variable, expression)
    return None


def _decoded(unit: Unit, variable: Entry, expression: Expression) -> Storage | None:
    cursor = Cursor(expression.code)
    found: Storage | None = None
    code = cursor.number(1)
    if code == _REGISTER:
        found = InRegister(_register(cursor.leb()))
    elif code == _AT_REGISTER:
        found = AtInput(_register(cursor.leb()), cursor.leb(signed=True))
    elif code in (_UNSIGNED, _SIGNED) or code - _ZERO in range(32):
        found = Known(code - _ZERO if code >= _ZERO else cursor.leb(code == _SIGNED))
        cursor.at += expression.code[cursor.at :] == bytes([_IS_VALUE])
    elif depot := IN_DEPOT.match(expression.code):
        cursor.at = depot.end()
        found = AtInput(DEPOT, cursor.leb() if cursor.number(1) == _PLUS else 0)
    elif code == _ADDRESS:
        found = _static(unit, variable, expression, cursor.number(8))
    return found if cursor.at >= len(expression.code) else None


def _static(unit: Unit, variable: Entry, expression: Expression, address: int) -> Storage | None:
    information = unit.information
    space, named = (
        variable.attributes.get("address_class"),
        information.relocations[expression.section].get(expression.at + 1),
    )
    symbol = (
        named.symbol if named else information.get(variable, "MIPS_linkage_name") or information.get(variable, "name")
    )
    if space == _PARAMETER_SPACE and variable.parent:
        start = unit.cubin.parameters_at(variable.parent.attributes["low_pc"].symbol)
        return None if start is None else AtInput(PARAMETERS, address - start)
    if space == _SHARED_SPACE:
        return AtInput(f"&{symbol}", 0)
    return AtSymbol(symbol, space == _CONSTANT_SPACE) if space in (_CONSTANT_SPACE, _GLOBAL_SPACE) else None


def _register(number: int) -> str:
    """Its number spells its name."""
    return number.to_bytes(-(-number.bit_length() // 8), "big").decode(errors="replace")


class Inputs:
    def __init__(self, unit: Unit, function: Function) -> None:
        self._unit, self._function = unit, function

    @functools.cached_property
    def _shared(self) -> list[str]:
        """A function that doesn't name a shared variable must not, or its kernels would each get a copy."""
        body = self._function.body
        named = set(re.findall(r"[\w$]+", " ".join(self._unit.lines[body.start : body.stop])))
        return [f"&{name}" for name in self._unit.shared_variables if name in named]

    def at(self, statement: Statement, names: Set[str]) -> tuple[str, ...]:
        """Of very many, those of the variables with these names, and of the first and the last."""
        unit, found = self._unit, dict[str, bool]()
        for variable in visible(unit.information, statement.address):
            place = storage_of(unit, variable, statement.address)
            if isinstance(place, InRegister | AtInput) and self._has(place.input, statement):
                is_needed = not place.input.startswith("%") or unit.information.get(variable, "name") in {
                    *names,
                    "this",
                }
                found[place.input] = found.get(place.input) or is_needed
        ends = {*list(found)[:_SOME], *list(found)[-_SOME:]}
        return tuple(
            dict.fromkeys([*(name for name, is_needed in found.items() if is_needed or name in ends), *self._shared])
        )

    def _has(self, name: str, statement: Statement) -> bool:
        if name.startswith("%"):
            # The DWARF may name one that has no value on this path. To save it would make its garbage show.
            spans = self._unit.module.live_registers.get(self._function.name, {}).get(name, ())
            is_live = any(statement.address.offset in span for span in spans)
            return is_live and self._function.type_of(name) not in (None, "b128")
        return bool(self._function.depot) if name == DEPOT else name == PARAMETERS


def saving(name: str, function: Function, slot: str) -> str:
    """The PTX that puts an input into a slot."""
    if (kind := function.type_of(name)) == "pred":
        return f"selp.u64 %gpu_dap_a, 1, 0, {name}; st.local.u64 {slot}, %gpu_dap_a;"
    if kind:
        return f"st.local.{kind} {slot}, {name};"
    space, symbol = {DEPOT: ("local", function.depot), PARAMETERS: ("param", "".join(function.parameters[:1]))}.get(
        name, ("shared", name[1:])
    )
    return f"cvta.{space}.u64 %gpu_dap_a, {symbol}; st.local.u64 {slot}, %gpu_dap_a;"
