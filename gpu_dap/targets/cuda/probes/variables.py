"""Turns the variables of an expression into loads from what a guard hands over, by the module's DWARF. No I/O."""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import NamedTuple

from gpu_dap.expressions.builtins import size_literal
from gpu_dap.expressions.layout import FIRST, Layout
from gpu_dap.expressions.probes import Constant, NotCompilable, load, offset
from gpu_dap.expressions.scalars import SIZE, Scalar
from gpu_dap.expressions.tree import Binary, Group, Literal, Member, Name, Node
from gpu_dap.targets.cuda.binaries import locations, scopes
from gpu_dap.targets.cuda.binaries.dwarf import FLOAT, SIGNED, Cursor, Entry, Expression, dimensions
from gpu_dap.targets.cuda.dropped import is_outdated
from gpu_dap.targets.cuda.probes import programs, storage
from gpu_dap.targets.cuda.probes.guards import Guard
from gpu_dap.targets.cuda.tables import WARP_SIZE

_REGISTERS = {"threadIdx": "tid", "blockDim": "ntid", "blockIdx": "ctaid", "gridDim": "nctaid"}
_REFERENCES = ("reference_type", "rvalue_reference_type")
_GENERIC_SPACES = (None, 5, 12)


class Object(NamedTuple):
    text: str
    kind: Entry
    # For a constant that has no place, its bits.
    address: Node | int
    # How many of an array's dimensions have had their subscripts.
    depth: int = 0


class GuardLayout(Layout[Object]):
    def __init__(self, guard: Guard, address_of: Callable[[str, bool], int | None], source: str = "") -> None:
        """`address_of` gives a loaded symbol's address, which for a constant counts from the start of its bank."""
        self._information, self._guard, self._address_of = guard.unit.information, guard, address_of
        self._source = source
        functions = [each for each in self._information.scopes(guard.address) if each.tag != "lexical_block"]
        self._innermost = (functions and self._information.get(functions[-1], "MIPS_linkage_name")) or guard.function
        self._locals: dict[str, Entry] = {}
        for variable in storage.declared(guard.unit, guard.address):
            self._locals.setdefault(self._information.get(variable, "name"), variable)

    def _built_in(self, node: Node) -> Node | None:
        match node:
            case Member(Name(name), ".", "x" | "y" | "z" as axis) if name in _REGISTERS and name not in self._locals:
                return programs.special(f"{_REGISTERS[name]}.{axis}")
            case Name("warpSize") if "warpSize" not in self._locals:
                return Literal(str(WARP_SIZE))
        return None

    def _type(self, entry: Entry, text: str) -> Entry:
        """That of a variable, a member, a pointer's target or an element."""
        if not (found := self._information.type_of(entry)):
            raise NotCompilable(text)
        return found

    def _typed(self, text: str, entry: Entry, address: Node | int) -> Object:
        kind = self._type(entry, text)
        if kind.tag in _REFERENCES and isinstance(address, Node):
            return Object(text, self._type(kind, text), load(address))
        return Object(text, kind, address)

    async def _named(self, name: str) -> Object:
        if name in self._locals:
            guard = self._guard
            if is_outdated(guard.unit, guard.address, self._locals[name], self._source, guard.position.line):
                raise NotCompilable(name)
            return self._variable(name, self._locals[name])
        if "this" in self._locals:
            owner = await self._element(await self._named("this"), FIRST)
            if name in self._information.members(owner.kind):
                return await self._member(owner, name)
        guard = self._guard
        match scopes.meanings(guard.unit, guard.address, self._innermost, name):
            case [scopes.Named(entry=Entry("enumerator", Entry() as kind) as constant)]:
                return Object(name, kind, constant.attributes["const_value"])
            case [only]:
                return self._variable(name, only.entry)
        raise NotCompilable(name)

    def _variable(self, name: str, variable: Entry) -> Object:
        inputs = self._guard.inputs
        match storage.storage_of(self._guard.unit, variable, self._guard.address):
            case locations.Known(bits):
                return self._typed(name, variable, bits)
            case locations.InRegister(register) if register in inputs:
                return self._typed(name, variable, programs.slot(inputs.index(register)))
            case locations.AtInput(base, distance) if base in inputs:
                slot = inputs.index(base)
                start = load(programs.slot(slot)) if base.startswith("%") else programs.address_in(slot)
                return self._typed(name, variable, offset(start, distance))
            case locations.AtSymbol(symbol, is_constant) if (
                address := self._address_of(symbol, is_constant)
            ) is not None:
                return self._typed(name, variable, programs.static(address, is_constant))
        raise NotCompilable(name)

    async def _member(self, owner: Object, name: str) -> Object:
        way, text = self._information.members(owner.kind).get(name, []), f"{owner.text}.{name}"
        distances = [distance for part in way if (distance := _distance(part)) is not None]
        if not way or len(distances) < len(way) or isinstance(owner.address, int):
            raise NotCompilable(text)
        return self._typed(text, way[-1], offset(owner.address, sum(distances)))

    async def _element(self, owner: Object, subscript: Node) -> Object:
        kind, text = owner.kind, f"{owner.text}[…]"
        if isinstance(owner.address, int) or not (kind.tag == "array_type" or _is_pointer(kind)):
            raise NotCompilable(text)
        element, inner = self._type(kind, text), dimensions(kind)[owner.depth + 1 :]
        if not (step := self._information.size_of(element) * math.prod(inner)):
            raise NotCompilable(text)
        start = load(owner.address) if _is_pointer(kind) else owner.address
        address = Binary(start, "+", Binary(Group(subscript), "*", size_literal(step)))
        return Object(text, kind, address, owner.depth + 1) if inner else Object(text, element, address)

    def _as_number(self, found: Object) -> Scalar | None:
        known = found.kind.attributes
        if found.kind.tag != "base_type" or known.get("byte_size") not in (1, 2, 4, 8):
            return None
        encoding = known.get("encoding")
        return Scalar(
            "floating" if encoding == FLOAT else "signed" if encoding in SIGNED else "unsigned",
            8 * known["byte_size"],
        )

    async def _contents(self, found: Object, may_be_pointer: bool) -> Node:
        kind = found.kind
        scalar = self._as_number(found) or (SIZE if may_be_pointer and kind.tag == "pointer_type" else None)
        if kind.tag == "enumeration_type" and (size := kind.attributes.get("byte_size")):
            is_signed = any(child.attributes.get("const_value", 0) < 0 for child in kind.children)
            scalar = Scalar("signed" if is_signed else "unsigned", 8 * size)
        if not scalar:
            raise NotCompilable(found.text)
        if isinstance(found.address, Node):
            return load(found.address, scalar)
        bits = found.address % (1 << scalar.bits)
        is_negative = scalar.kind == "signed" and bits >> scalar.bits - 1
        return Constant((bits - (is_negative << scalar.bits)) % (1 << 64), type=scalar)


def _is_pointer(kind: Entry) -> bool:
    return kind.tag == "pointer_type" and kind.attributes.get("address_class") in _GENERIC_SPACES


def _distance(member: Entry) -> int | None:
    """None for a bit field, a static member or a virtual base."""
    place = member.attributes.get("data_member_location", None if member.attributes.get("external") else 0)
    if "bit_size" in member.attributes or "virtuality" in member.attributes:
        return None
    return Cursor(place.code, 1).leb() if isinstance(place, Expression) else place
