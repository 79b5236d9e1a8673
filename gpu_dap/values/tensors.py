"""Views of memory with several dimensions: `mdspan`, and those of Kokkos, PyTorch and Numba."""

from __future__ import annotations

import math
import re
from collections.abc import Sequence

from gpu_dap.mi.records import DebuggerError
from gpu_dap.values.tree import Elements, Listed, RawValue, View, braces
from gpu_dap.values.views import MAX_ELEMENTS, Subject, corrupt, shows

NUMBA_ARRAY = "numba array"
_DYNAMIC = (1 << 64) - 1


async def _tensor(subject: Subject, label: str, data: RawValue, shape: Sequence[int], strides: Sequence[int]) -> View:
    if len(shape) != len(strides):
        raise DebuggerError("Its layout is not known.")
    if any(not 0 <= size <= MAX_ELEMENTS for size in shape) or any(abs(each) > MAX_ELEMENTS for each in strides):
        return corrupt(label)
    reader, pointer = subject.reader, await subject.reachable(data)
    if not shape:
        (value,) = await reader.describe(
            [data.source._replace(name="value", expression=f"{pointer}[0]", spelling=None)]
        )
        return View(f"{label} {value.text}", Listed((value,)), {"()": value.source.expression})
    elements = Elements(pointer, subject.source.spelling, tuple(shape), tuple(strides))
    for index in (0, sum((size - 1) * stride for size, stride in zip(shape, strides, strict=True))) * all(shape):
        await reader.touch(f"{pointer}[{index}]")
    preview = f" {await reader.preview(elements)}" if len(shape) == 1 else ""
    return View(f"{label} of shape {braces(list(shape))}{preview}", elements)


def _strides(layout: str, shape: Sequence[int], padded: int = 0) -> list[int]:
    """`padded` takes the place of the extent whose elements are neighbours."""
    order = 1 if layout == "left" else -1
    sizes = [padded or size for size in shape[::order][:1]] + list(shape[::order][1:])
    return [math.prod(sizes[:axis]) for axis in range(len(sizes))][::order]


@shows("std::mdspan", "Kokkos::mdspan")
async def _mdspan(subject: Subject) -> View:
    """Each library keeps a pointer, the extents that its type leaves open, and any strides, in that order."""
    layout = re.search(r"\blayout_(left|right|stride)$", subject.arguments[2])
    members = await subject.find()
    pointers = [member for member in members if member.text.startswith("0x") and member.length is None]
    if not layout or "default_accessor" not in subject.arguments[3] or len(pointers) != 1:
        raise DebuggerError("Its layout is not known.")
    numbers = iter(await subject.numbers_in([member for member in members if member is not pointers[0]]))
    # nvcc gives an alias for `dextents`, whose extents are all open.
    written = re.search(r"extents<[^,>]*((?:, \w+)*)>", subject.arguments[1])
    extents = [int(each) for each in re.findall(r" (\d+)", written[1])] if written else None
    if extents is None:
        rest = list(numbers)
        extents, numbers = [_DYNAMIC] * (len(rest) // (1 + (layout[1] == "stride"))), iter(rest)
    shape = [next(numbers, -1) if extent == _DYNAMIC else extent for extent in extents]
    strides = list(numbers) if layout[1] == "stride" else _strides(layout[1], shape)
    return await _tensor(subject, subject.name, pointers[0], shape, strides)


@shows("Kokkos::View")
async def _kokkos(subject: Subject) -> View:
    """Its type has a `*` for each open extent, and then the others. From 4.7 on it is built on an `mdspan`."""
    data, mapping = await subject.one("m_impl_handle", "m_handle"), await subject.find("m_impl_offset")
    is_legacy, inside = bool(mapping), subject.part((mapping or [await subject.one("m_map")])[0])
    layout = re.search(r"layout_?(left|right|stride)", (await subject.reader.exact_type(inside.whole)).lower())
    if not layout:
        raise DebuggerError("Its layout is not known.")
    kind, count = layout[1], subject.arguments[0].count("*")
    numbers = await subject.numbers_in(await inside.find())
    padded = 0 if is_legacy or kind == "stride" or len(numbers) == count else numbers.pop(0)
    shape = [*numbers[:count], *map(int, re.findall(r"\[(\d+)\]", subject.arguments[0]))]
    strides = numbers[count:] if kind == "stride" else _strides(kind, shape, padded)
    if is_legacy and kind != "stride" and numbers[count:] and len(shape) > 1:
        strides = _strides(kind, shape, numbers[-1]) if kind == "left" else [numbers[-1], *strides[1:]]
    return await _tensor(subject, subject.name, data, shape, strides)


@shows("TensorAccessor", "GenericPackedTensorAccessor", "PackedTensorAccessor32", "PackedTensorAccessor64")
async def _accessor(subject: Subject) -> View:
    rank = int(next(each for each in subject.arguments if each[0].isdecimal()).rstrip("ulUL"))
    data, *arrays = [await subject.one(name) for name in ("data_", "sizes_", "strides_")]
    sizes, strides = [
        await subject.reader.numbers(*(f"{each.source.expression}[{axis}]" for axis in range(rank))) for each in arrays
    ]
    return await _tensor(subject, "tensor accessor", data, sizes, strides)


@shows(NUMBA_ARRAY)
async def _numba(subject: Subject) -> View:
    members = {name: await subject.one(name) for name in ("data", "itemsize", "shape", "strides")}
    (size,), shape, strides = [await subject.numbers_in([members[name]]) for name in ("itemsize", "shape", "strides")]
    if not size:
        return View("array <unavailable: Numba clears it before its first use and after its last>")
    if any(stride % size for stride in strides):
        raise DebuggerError("Its elements are not aligned.")
    return await _tensor(subject, "array", members["data"], shape, [stride // size for stride in strides])
