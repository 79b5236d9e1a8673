"""Turns the variables of an expression into loads from a kernel's frame, by asking the debugger at one halt there."""

from __future__ import annotations

import re
from collections.abc import Mapping, Set
from typing import NamedTuple

from gpu_dap.control.snapshot import Places
from gpu_dap.expressions.builtins import size_literal
from gpu_dap.expressions.layout import FIRST, Layout
from gpu_dap.expressions.parser import parse
from gpu_dap.expressions.probes import NotCompilable, Register, constant, frame_address, load, offset
from gpu_dap.expressions.scalars import SIZE, Scalar, scalar_named
from gpu_dap.expressions.tree import (
    Binary,
    Call,
    Cast,
    Group,
    Literal,
    Member,
    Name,
    Node,
    whole_number,
)
from gpu_dap.mi import parsing
from gpu_dap.mi.commands import console, evaluate
from gpu_dap.model import names
from gpu_dap.model.lanes import Place
from gpu_dap.targets.cpu import reductions
from gpu_dap.targets.cpu.instructions import Storage
from gpu_dap.targets.cpu.items import Item
from gpu_dap.targets.cpu.lifetimes import is_behind_pointer
from gpu_dap.targets.cpu.machine_code import CompiledFunction
from gpu_dap.targets.cpu.worker import Worker

_COMPONENTS = {name: index for index, name in enumerate("xyzw")} | {f"s{index:x}": index for index in range(16)}
# The member that holds what a SYCL object's subscript, or its value as a number, stands for.
_SYCL_ELEMENTS = {
    r"sycl::(?:id|range)<": "common_array",
    r"sycl::item<": "MImpl.MIndex.common_array",
    r"sycl::(?:local_)?accessor<[^<>,]+, 1\b": "MData",
    r"sycl::marray<": "MData",
    r"sycl::vec<": "m_Data",
}
_WIDTH = re.compile(r"[^*]*vector_size\((\d+)\)\)\)$|sycl::(?:vec|marray)<[^<>,]+, (\d+)\w*>$")
_ENUMERATION = re.compile(r"(?:const |volatile )*enum\b[^{]*?(?: : ([^{]+))? \{(.+)\}", re.DOTALL)
_LONG = Scalar("signed", 64)
_SYCL_NUMBER = re.compile(r"sycl::(?:id|item)<1\b")


class Object(NamedTuple):
    address: Node
    # An expression with the same type, and no subscript but 0.
    text: str
    # What `ptype` says.
    definition: str

    @property
    def kind(self) -> str:
        """Without a struct's members, and without qualifiers."""
        plain = re.sub(r" (?:\[with .*?)?(?::[^{]*)?\{.*\}", "", self.definition, flags=re.DOTALL)
        return names.tidy(re.sub(r"\b(?:const|volatile|restrict|class|struct)\b ?", "", plain)).strip()

    @property
    def enumerators(self) -> tuple[tuple[str, int], ...]:
        """An older gdb gives a value only where it isn't the next."""
        found, value, listed = [], -1, _ENUMERATION.fullmatch(self.definition)
        for each in listed[2].split(",") if listed else ():
            name, _, given = each.strip().partition(" = ")
            found.append((name, value := int(given) if given else value + 1))
        return tuple(found)


class FrameLayout(Layout[Object]):
    def __init__(
        self, places: Places, place: Place, code: CompiledFunction, scope: Mapping[str, Storage], unavailable: Set[str]
    ) -> None:
        self._places, self._place, self._code, self._scope, self._unavailable = places, place, code, scope, unavailable

    def _built_in(self, node: Node) -> Node | None:
        """Calls such as `get_local_id(0)` are left in, as they depend on the launch."""
        match node:
            case Call(Name(), arguments) if all(map(_is_axis, arguments)):
                return node if Item(self._code.ids, last_fastest=False).without_calls(node) != node else None
        return None

    def _width(self, found: Object) -> int:
        width = _WIDTH.match(found.kind)
        return int(width[1] or width[2]) if width else 0

    async def _contents(self, found: Object, may_be_pointer: bool) -> Node:
        if _SYCL_NUMBER.match(found.kind):
            found = await self._element(found, FIRST)
        if scalar := scalar_named(found.kind) or (SIZE if may_be_pointer and found.kind.endswith("*") else None):
            return load(found.address, scalar)
        if may_be_pointer and (listed := _ENUMERATION.fullmatch(found.definition)):
            underlying = scalar_named(listed[1] or "")
            is_signed = underlying.kind == "signed" if underlying else any(value < 0 for _, value in found.enumerators)
            bits = 8 * await self._number(f"sizeof({found.text})")
            return Cast("(long)", load(found.address, Scalar("signed" if is_signed else "unsigned", bits)))
        raise NotCompilable(found.text)

    async def _enumerator(self, name: str) -> Node | None:
        if name in self._scope or name.startswith("$"):
            return None
        kind, address, own = await self._places.at(
            self._place, [console(f"ptype/mt {name}"), evaluate(f"&{name}"), console(f"whatis this->{name}")]
        )
        if kind.console.startswith("type = enum") and not address.ok and not own.ok:
            return constant(await self._number(f"(long){name}"), _LONG)
        return None

    async def _named(self, name: str) -> Object:
        if name in self._scope and name not in self._unavailable:
            return await self._variable(name)
        if name not in self._scope and "this" in self._scope:
            # What a lambda has captured.
            return await self._object(Member(Name("this"), "->", name))
        raise NotCompilable(name)

    async def number(self, text: str) -> Node:
        return await self._value(parse(text))

    async def _variable(self, name: str) -> Object:
        # Its pointer may still be another item's, so the address is worked out as the pointer's would be.
        address = self._code.address_of(self._scope[name]).node
        found = await self._described(address, name)
        if found.definition.endswith("&"):
            found = Object(load(address), name, found.definition.rstrip("& "))
        if await self._number(f"(long)&{name} == (long)({found.address})") != 1:
            raise NotCompilable(name)
        return found._replace(address=load(address)) if is_behind_pointer(self._code, self._scope[name]) else found

    async def _member(self, owner: Object, name: str) -> Object:
        if "vector_size" in owner.kind and name in _COMPONENTS:
            return await self._element(owner, Literal(str(_COMPONENTS[name])))
        text = f"({owner.text}).{name}"
        distance = await self._number(f"(long)&{text} - (long)&({owner.text})")
        found = await self._described(offset(owner.address, distance), text)
        if found.definition.endswith("&") or re.search(rf"\b{re.escape(name)} : \d+;", owner.definition):
            raise NotCompilable(text)
        return found

    async def _element(self, owner: Object, subscript: Node) -> Object:
        is_pointer = owner.kind.endswith("*")
        for kind, path in _SYCL_ELEMENTS.items():
            if not is_pointer and re.match(kind, owner.kind):
                return await self._element(await self._member(owner, path), subscript)
        if not is_pointer and not re.search(r"(?<!\))\[\d*\]$|vector_size\(\d+\)\)\)$", owner.kind):
            raise NotCompilable(owner.text)
        text = f"({owner.text})[0]"
        step = size_literal(await self._number(f"sizeof({text})"))
        start = load(owner.address) if is_pointer else owner.address
        return await self._described(Binary(start, "+", Binary(Group(subscript), "*", step)), text)

    async def _described(self, address: Node, text: str) -> Object:
        (result,) = await self._places.at(self._place, [console(f"ptype/mt {text}")])
        if not result.ok:
            raise NotCompilable(text)
        return Object(address, text, re.sub(r"^type = (?:/\* real type = .* \*/\n)?", "", result.console).strip())

    async def _number(self, text: str) -> int:
        (result,) = await self._places.at(self._place, [evaluate(text)])
        if not result.ok:
            raise NotCompilable(text)
        return parsing.integer(result["value"])


async def users_item(places: Places, worker: Worker, scope: Mapping[str, Storage]) -> Item:
    """For a probe in the function that a reduction's loop has called. `scope` is the loop's."""
    assert worker.loop
    place, own = Place(worker.thread, worker.loop.frame.level), worker.calls[0]
    layout, dimensions = FrameLayout(places, place, worker.loop.code, scope, set()), worker.launch.grid.dimensions
    texts = [reductions.LINEAR_ID, *(f"{reductions.RANGE}[{axis}]" for axis in range(dimensions))]
    # A frame that is aligned anew has a frame pointer, and else its own size is fixed.
    anchor = "rbp" if any(each.operands == ("%rsp", "%rbp") for each in own.code.instructions[:8]) else "rsp"
    (start,) = await places.at(Place(worker.thread, own.frame.level), [evaluate(f"(long)${anchor}")])
    (end,) = await places.at(place, [evaluate("(long)$rsp")])
    callers = Group(frame_address(anchor, parsing.integer(end["value"]) - parsing.integer(start["value"])))

    def from_callee(node: Node) -> Node | None:
        if isinstance(node, Register) and node.text != "rsp":
            raise NotCompilable(node.text)
        return callers if isinstance(node, Register) else None

    linear, *size = [Group((await layout.number(text)).rewritten(from_callee)) for text in texts]
    return Item.numbered(linear, size)


def _is_axis(node: Node) -> bool:
    return whole_number(node) in (0, 1, 2)
