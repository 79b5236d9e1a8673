"""The values of a log message that are more than a number, as the numbers that a probe is to record for them."""

from __future__ import annotations

import re

from gpu_dap.expressions import forms
from gpu_dap.expressions.layout import Shown
from gpu_dap.expressions.probes import NotCompilable, load
from gpu_dap.expressions.scalars import SIZE, scalar_named
from gpu_dap.expressions.tree import (
    COMPARISONS,
    Binary,
    Cast,
    Group,
    Index,
    Literal,
    Logical,
    Member,
    Name,
    Node,
    Prefix,
    ungrouped,
)
from gpu_dap.mi.commands import evaluate, peek
from gpu_dap.targets.cpu.layout import FrameLayout, Object

_MAX_BYTES, _MAX_ELEMENTS = 256, 16
# Their members are not what is shown.
LIBRARY_TYPE = re.compile(r"(?:std|sycl|cuda|thrust|Kokkos|at|torch|c10|cutlass)::|__")
_ARRAY = re.compile(r".*?(?<![)\]])\[(\d+)\](?:\[\d+\])*")
_SWIZZLE = re.compile(r"[xyzw]{2,}")
_SYCL_ID = re.compile(r"(sycl::(?:id|range))<(\d)>")
_STRUCT = re.compile(r"(?:(?! : )[^{])*\{\n(.*)\n\}", re.DOTALL)
_DECLARATION = re.compile(r"^    (?! )(.*);$", re.MULTILINE)
_DECLARED = re.compile(r"(?!static ).*[ *]([A-Za-z_]\w*)(?:\[\d+\])*")


class ShowingLayout(FrameLayout):
    async def _shown(self, node: Node) -> Shown:
        match ungrouped(node):
            case Member(_, ".", name) if _SWIZZLE.fullmatch(name) and (parts := await self._components(node))[1:]:
                return _braced([await self._laid_out(await self._object(part), is_component=True) for part in parts])
            case Name() | Member() | Index() | Prefix("*"):
                found = await self._object(node)
                if not scalar_named(found.kind) and await self._number(f"sizeof({found.text})") > _MAX_BYTES:
                    raise NotCompilable(str(node))
                return await self._laid_out(found)
            case Binary(_, operator) if operator in COMPARISONS:
                return await self._truth(node)
            case Logical() | Prefix("!"):
                return await self._truth(node)
        return await super()._shown(node)

    async def _truth(self, node: Node) -> Shown:
        """It is an `int` in OpenCL C."""
        (example,) = await self._places.at(self._place, [evaluate("1 == 1")])
        number = await super()._shown(Cast("(int)", Group(node)))
        return number._replace(form=forms.TRUTH) if example["value"] == "true" else number

    async def _laid_out(self, found: Object, is_component: bool = False) -> Shown:
        kind = found.kind
        if scalar := scalar_named(kind):
            if scalar.bits > 8:
                return Shown(forms.NUMBER, (load(found.address, scalar),))
            form = forms.TRUTH if "bool" in kind.lower() else forms.NUMBER if is_component else forms.CHARACTER
            return Shown(form, (Cast("(int)", load(found.address, scalar)),))
        if enumerators := found.enumerators:
            return Shown(forms.Enumeration(enumerators), (await self._contents(found, may_be_pointer=True),))
        # Characters are shown as a string.
        if re.search(r"\bchar ?[*\[]", kind):
            raise NotCompilable(found.text)
        if kind.endswith("*"):
            return Shown(forms.ADDRESS, (load(found.address, SIZE),))
        if array := _ARRAY.fullmatch(kind):
            return await self._elements(found, int(array[1]), are_components=False)
        if width := self._width(found):
            return await self._elements(found, width, are_components=True)
        if name := _SYCL_ID.fullmatch(kind):
            return await self._elements(found, int(name[2]), are_components=True, prefix=f"{name[1]} ")
        names = await self._members(found)
        return _braced([await self._laid_out(await self._member(found, name)) for name in names], names)

    async def _elements(self, found: Object, count: int, are_components: bool, prefix: str = "") -> Shown:
        if not 0 < count <= _MAX_ELEMENTS:
            raise NotCompilable(found.text)
        elements = [await self._element(found, Literal(str(index))) for index in range(count)]
        return _braced([await self._laid_out(each, are_components) for each in elements], prefix=prefix)

    async def _members(self, found: Object) -> tuple[str, ...]:
        """Of a struct that has no base and no pretty-printer, if each has a name and whole bytes of the struct's."""
        body = _STRUCT.fullmatch(found.definition)
        declared = [_DECLARED.fullmatch(each) for each in _DECLARATION.findall(body[1] if body else "")]
        made, _ = await self._places.at(self._place, peek(found.text))
        if not declared or not all(declared) or LIBRARY_TYPE.match(found.kind) or "dynamic" in made.fields:
            raise NotCompilable(found.text)
        return tuple(each[1] for each in declared if each)


def _braced(parts: list[Shown], names: tuple[str, ...] = (), prefix: str = "") -> Shown:
    form = forms.Braced(tuple(part.form for part in parts), names, prefix)
    return Shown(form, tuple(number for part in parts for number in part.numbers))
