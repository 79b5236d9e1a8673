"""The values of a log message that are more than a number, as the numbers that a probe is to record for them."""

from __future__ import annotations

import re

from gpu_dap.expressions import forms
from gpu_dap.expressions.breakpoints import BreakpointLayout, Shown, braced, single
from gpu_dap.expressions.probes import NotCompilable, load
from gpu_dap.expressions.scalars import SIZE, scalar_named
from gpu_dap.expressions.tree import (
    Member,
    Node,
    ungrouped,
)
from gpu_dap.mi.commands import evaluate, peek
from gpu_dap.targets.cpu.layout import FrameLayout, Object

_MAX_BYTES = 256
# Their members are not what is shown.
LIBRARY_TYPE = re.compile(r"(?:std|sycl|cuda|thrust|Kokkos|at|torch|c10|cutlass)::|__")
_ARRAY = re.compile(r".*?(?<![)\]])\[(\d+)\](?:\[\d+\])*")
_SWIZZLE = re.compile(r"[xyzw]{2,}")
_SYCL_ID = re.compile(r"(sycl::(?:id|range))<(\d)>")
_STRUCT = re.compile(r"(?:(?! : )[^{])*\{\n(.*)\n\}", re.DOTALL)
_DECLARATION = re.compile(r"^    (?! )(.*);$", re.MULTILINE)
_DECLARED = re.compile(r"(?!static ).*[ *]([A-Za-z_]\w*)(?:\[\d+\])*")


class ShowingLayout(FrameLayout, BreakpointLayout[Object]):
    async def _shown(self, node: Node) -> Shown:
        match ungrouped(node):
            case Member(_, ".", name) if _SWIZZLE.fullmatch(name) and (parts := await self._components(node))[1:]:
                return braced([await self._laid_out(await self._object(part), is_component=True) for part in parts])
        return await super()._shown(node)

    async def _form_of_truth(self) -> forms.Form:
        """It is an `int` in OpenCL C."""
        (example,) = await self._places.at(self._place, [evaluate("1 == 1")])
        return forms.TRUTH if example["value"] == "true" else forms.NUMBER

    async def _laid_out(self, found: Object, is_component: bool = False) -> Shown:
        kind = found.kind
        if scalar := scalar_named(kind):
            form = forms.TRUTH if "bool" in kind.lower() else forms.NUMBER if is_component else forms.CHARACTER
            return single(load(found.address, scalar), scalar, form)
        if enumerators := found.enumerators:
            return Shown(forms.Enumeration(enumerators), (await self._contents(found, may_be_pointer=True),))
        # Characters are shown as a string.
        if re.search(r"\bchar ?[*\[]", kind):
            raise NotCompilable(found.text)
        if kind.endswith("*"):
            return Shown(forms.ADDRESS, (load(found.address, SIZE),))
        if await self._number(f"sizeof({found.text})") > _MAX_BYTES:
            raise NotCompilable(found.text)
        if array := _ARRAY.fullmatch(kind):
            return await self._elements(found, found.text, int(array[1]))
        if width := self._width(found):
            return await self._elements(found, found.text, width, are_components=True)
        if name := _SYCL_ID.fullmatch(kind):
            return await self._elements(found, found.text, int(name[2]), are_components=True, prefix=f"{name[1]} ")
        return await self._struct(found, await self._members(found))

    async def _members(self, found: Object) -> tuple[str, ...]:
        """Of a struct that has no base and no pretty-printer, if each has a name and whole bytes of the struct's."""
        body = _STRUCT.fullmatch(found.definition)
        declared = [_DECLARED.fullmatch(each) for each in _DECLARATION.findall(body[1] if body else "")]
        made, _ = await self._places.at(self._place, peek(found.text))
        if not declared or not all(declared) or LIBRARY_TYPE.match(found.kind) or "dynamic" in made.fields:
            raise NotCompilable(found.text)
        return tuple(each[1] for each in declared if each)
