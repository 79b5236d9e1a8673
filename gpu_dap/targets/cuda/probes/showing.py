"""The values of a log message, as the numbers that a probe is to record and the text that cuda-gdb gives them."""

from __future__ import annotations

import re
from collections.abc import Awaitable, Callable

from gpu_dap.expressions import forms
from gpu_dap.expressions.breakpoints import BreakpointLayout, Shown, braced, single
from gpu_dap.expressions.probes import NotCompilable
from gpu_dap.expressions.tree import Member, Name, Node, ungrouped
from gpu_dap.model.mangling import source_name
from gpu_dap.targets.cuda.binaries.dwarf import BOOLEAN, Entry, dimensions
from gpu_dap.targets.cuda.probes.guards import Guard
from gpu_dap.targets.cuda.probes.variables import GuardLayout, Object

_STRUCTS = ("structure_type", "class_type", "union_type")


class ShowingLayout(GuardLayout, BreakpointLayout[Object]):
    def __init__(
        self,
        guard: Guard,
        address_of: Callable[[str, bool], int | None],
        source: str,
        has_printers: Callable[[], Awaitable[bool]],
    ) -> None:
        super().__init__(guard, address_of, source)
        self._ask_for_printers = has_printers
        self._has_printers: bool | None = None

    async def _shown(self, node: Node) -> Shown:
        if isinstance(name := ungrouped(node), Name) and self._built_in(Member(name, ".", "x")):
            return braced([await self._shown(Member(name, ".", axis)) for axis in "xyz"], "xyz")
        return await super()._shown(node)

    async def _laid_out(self, found: Object, is_component: bool = False) -> Shown:
        kind = found.kind
        if kind.tag in _STRUCTS:
            return await self._struct(found, await self._members(found))
        if self._holds_text(kind):
            raise NotCompilable(found.text)
        if kind.tag == "array_type":
            return await self._elements(found, found.text, dimensions(kind)[found.depth])
        number = await self._contents(found, may_be_pointer=True)
        if kind.tag == "enumeration_type":
            constants = (each.attributes for each in kind.children)
            listed = tuple((source_name(each["name"]), each["const_value"]) for each in constants)
            return Shown(forms.Enumeration(listed), (number,))
        if scalar := self._as_number(found):
            return single(number, scalar, forms.TRUTH if kind.attributes["encoding"] == BOOLEAN else forms.CHARACTER)
        return Shown(forms.ADDRESS, (number,))

    def _holds_text(self, kind: Entry) -> bool:
        """Whether it is an array of characters or a pointer to them, which is shown as a string."""
        inner = self._information.type_of(kind) if kind.tag in ("array_type", "pointer_type") else None
        return bool(inner and inner.tag == "base_type" and "char" in inner.attributes["name"])

    async def _members(self, found: Object) -> list[str]:
        """Of a struct that is shown as it is. nvcc leaves out its namespace, so its members tell a library's."""
        information = self._information
        parts = [each for each in found.kind.children if each.tag in ("member", "inheritance")]
        names = [information.get(each, "name") or "" for each in parts]
        kinds = [information.type_of(each) for each in parts]
        is_plain = all(names) and all(kind and "reference" not in kind.tag for kind in kinds)
        is_numbas = re.match(r"(?:\w+ )*array\(", information.get(found.kind, "name") or "")
        if not parts or not is_plain or is_numbas or any(forms.INSIDES.search(f"{name} = ") for name in names):
            raise NotCompilable(found.text)
        if self._has_printers is None:
            self._has_printers = await self._ask_for_printers()
        if self._has_printers:
            raise NotCompilable(found.text)
        return names
