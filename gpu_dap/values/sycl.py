"""DPC++'s objects. Members are found by name; a layout that we don't know is shown as it is."""

from __future__ import annotations

import math
import re

from gpu_dap.mi.commands import console
from gpu_dap.mi.records import DebuggerError
from gpu_dap.model.memory import MemoryAddress
from gpu_dap.values import types
from gpu_dap.values.small_floats import HALF
from gpu_dap.values.tree import Elements, Listed, Source, Variable, View, braces
from gpu_dap.values.views import MAX_ELEMENTS, Subject, corrupt, shows

# For each kind of object: its getters, and the id or range that each one returns.
PARTS: dict[str, dict[str, str]] = {
    "sycl::item": {"get_id": "MImpl.MIndex", "get_range": "MImpl.MExtent", "get_offset": "MImpl.MOffset"},
    "sycl::h_item": {
        "get_global_id": "globalItem.MImpl.MIndex",
        "get_global_range": "globalItem.MImpl.MExtent",
        "get_local_id": "logicalLocalItem.MImpl.MIndex",
        "get_local_range": "logicalLocalItem.MImpl.MExtent",
        "get_physical_local_id": "localItem.MImpl.MIndex",
        "get_physical_local_range": "localItem.MImpl.MExtent",
    },
    "sycl::group": {
        "get_group_id": "index",
        "get_group_range": "groupRange",
        "get_local_range": "localRange",
        "get_global_range": "globalRange",
    },
    "sycl::nd_range": {
        "get_global_range": "globalSize",
        "get_local_range": "localSize",
        "get_offset": "offset",
    },
}
_ND_ITEM_GETTERS = (
    "get_global_id",
    "get_local_id",
    "get_group",
    "get_global_range",
    "get_local_range",
    "get_group_range",
)
# Those of a sub-group, each with the OpenCL function that gives the same.
SUB_GROUP_GETTERS = {
    "get_local_linear_id": "get_sub_group_local_id",
    "get_group_linear_id": "get_sub_group_id",
    "get_local_linear_range": "get_sub_group_size",
    "get_group_linear_range": "get_num_sub_groups",
}
NAMED_PARTS = {name: tuple(getters) for name, getters in PARTS.items()} | {"sycl::nd_item": _ND_ITEM_GETTERS}
_ERROR_CODES = (
    "success", "runtime", "kernel", "accessor", "nd_range", "event", "kernel_argument", "build", "invalid",
    "memory_allocation", "platform", "profiling", "feature_not_supported", "kernel_not_supported", "backend_mismatch",
)  # fmt: skip


async def _coordinates(subject: Subject, path: str, dimensions: int) -> list[int]:
    return await subject.reader.numbers(*(f"{path}.common_array[{axis}]" for axis in range(dimensions)))


async def parts(subject: Subject) -> dict[str, list[int]]:
    """The ids and ranges of an item, group or the like, by the names of their getters."""
    dimensions = int(subject.arguments[0])
    if subject.name in ("sycl::id", "sycl::range"):
        return {"get": await _coordinates(subject, subject.whole, dimensions)}
    if subject.name == "sycl::nd_item":
        # It is empty: its getters ask the hardware.
        if not (lane := subject.reader.place.lane):
            return {}
        grid = lane.launch.grid
        vectors = (lane.item, lane.local, lane.group, grid.size, grid.group_size, grid.groups)
        return {getter: list(vector[:dimensions]) for getter, vector in zip(_ND_ITEM_GETTERS, vectors, strict=True)}
    paths = dict(PARTS[subject.name])
    if subject.arguments[1:] == ["false"]:
        del paths["get_offset"]
    return {getter: await _coordinates(subject, subject[path], dimensions) for getter, path in paths.items()}


@shows("sycl::id", "sycl::range")
async def _id(subject: Subject) -> View:
    values = (await parts(subject))["get"]
    return View(
        f"{subject.name} {braces(values)}",
        Elements(subject["common_array"], subject.source.spelling, (len(values),)),
    )


@shows("sycl::nd_item", *PARTS)
async def _item(subject: Subject) -> View:
    found = await parts(subject)
    labels = {getter: getter.removeprefix("get_").replace("_", " ") for getter in found}
    entries: list[Source | Variable] = []
    for getter, values in found.items():
        if path := PARTS.get(subject.name, {}).get(getter):
            entries.append(subject.source.member(path, labels[getter]))
        else:
            entries.append(
                Variable(
                    Source(labels[getter], ""),
                    f"sycl::{'range' if 'range' in getter else 'id'} {braces(values)}",
                )
            )
    told = [
        getter
        for getter, values in found.items()
        if "physical" not in getter and (getter != "get_offset" or any(values))
    ]
    summary = " ".join(f"{labels[getter]} {braces(found[getter])}" for getter in told)
    return View(f"{subject.name} {summary or 'undefined'}", Listed(tuple(entries)))


def _typed(subject: Subject, pointer: str) -> str:
    """The runtime keeps the host's data behind a `void*`."""
    return f"(({subject.arguments[0]}*){pointer})"


async def _window(
    subject: Subject, label: str, data: str, shape: list[int], whole: list[int], start: list[int]
) -> View:
    if math.prod(whole) > MAX_ELEMENTS or any(size > limit for size, limit in zip(shape, whole, strict=True)):
        return corrupt(subject.name)
    elements = Elements.window(data, subject.source.spelling, shape, whole, start)
    if all(shape):
        last = elements.offset + sum((size - 1) * stride for size, stride in zip(shape, elements.strides, strict=True))
        for index in (elements.offset, last):
            await subject.reader.touch(f"{data}[{index}]")
    return View(label, elements)


def _no_data(label: str, reason: str) -> View:
    return View(label, Listed((Variable(Source("[data]", ""), f"<{reason}>"),)))


@shows("sycl::accessor", "sycl::host_accessor")
async def _accessor(subject: Subject) -> View:
    reader = subject.reader
    dimensions = max(1, int(subject.arguments[1]))
    on_host = await reader.has(subject["MAccData"])
    paths = ("MAccData->MAccessRange", "MAccData->MMemoryRange", "MAccData->MOffset")
    shape, whole, offset = [
        await _coordinates(subject, subject[path], dimensions)
        for path in (paths if on_host else ("impl.AccessRange", "impl.MemRange", "impl.Offset"))
    ]
    if any(at + size > limit for at, size, limit in zip(offset, shape, whole, strict=True)):
        return corrupt(subject.name)
    mode = types.enumerator(subject.arguments[2])
    label = f"{subject.name} {mode} range {braces(shape)}" + (f" offset {braces(offset)}" if any(offset) else "")
    if not on_host:
        # In a kernel the pointer already includes the offset.
        return await _window(subject, label, subject["MData"], shape, whole, [0] * dimensions)
    if await reader.numbers(f"(long){subject['MAccData->MData']}") == [0]:
        return _no_data(label, "on the device: stop in the kernel to see it")
    return await _window(subject, label, _typed(subject, subject["MAccData->MData"]), shape, whole, offset)


@shows("sycl::local_accessor")
async def _local_accessor(subject: Subject) -> View:
    if not await subject.reader.has(subject["MData"]):
        return View(f"{subject.name} undefined")
    shape = await _coordinates(subject, subject["impl.MemRange"], max(1, int(subject.arguments[1])))
    return await _window(
        subject, f"{subject.name} range {braces(shape)}", subject["MData"], shape, shape, [0] * len(shape)
    )


async def _offset_read_by(subject: Subject, method: str) -> int | None:
    """The library doesn't describe a buffer's insides, but the code of a one-line method names the member."""
    name = f"'sycl::_V1::detail::SYCLMemObjT::{method}'"
    listing = (await subject.reader.run([console(f"disassemble {name}")]))[0].console
    offset = re.search(r"(0x[0-9a-f]+)\(%rdi\)", listing)
    return int(offset[1], 16) if offset else None


@shows("sycl::buffer")
async def _buffer(subject: Subject) -> View:
    reader = subject.reader
    shape = await _coordinates(subject, subject["Range"], int(subject.arguments[1]))
    label = f"{subject.name} range {braces(shape)}"
    inside, skipped, _ = await reader.numbers(
        f"(long){subject['impl._M_ptr']}", subject["OffsetInBytes"], f"*(char*){subject['impl._M_ptr']}"
    )
    if math.prod(shape) > MAX_ELEMENTS:
        return corrupt(subject.name)
    pointer_at, size_at = (
        await _offset_read_by(subject, "hasUserDataPtr() const"),
        await _offset_read_by(subject, "getSizeInBytes() const"),
    )
    if not reader.now.memory.is_shared_with_host or pointer_at is None or size_at is None:
        return _no_data(label, "the current data may be on the device: open a host_accessor to see it")
    data, size, element = await reader.numbers(
        f"*(long*){inside + pointer_at:#x}",
        f"*(long*){inside + size_at:#x}",
        f"sizeof({subject.arguments[0]})",
    )
    if skipped + math.prod(shape) * element > size:
        return corrupt(subject.name)
    if not data:
        return _no_data(label, "not on the host: the buffer has no host pointer; open a host_accessor to see it")
    return await _window(subject, label, _typed(subject, hex(data + skipped)), shape, shape, [0] * len(shape))


@shows("sycl::vec", "sycl::marray")
async def _vector(subject: Subject) -> View:
    data = subject["m_Data" if subject.name == "sycl::vec" else "MData"]
    elements = Elements(data, subject.source.spelling, (int(subject.arguments[1].rstrip("ulUL")),))
    names = {name: index for letters in ("xyzw", "rgba") for index, name in enumerate(letters)}
    names |= {f"s{index:X}": index for index in range(16)}
    getters = {name: f"{data}[{index}]" for name, index in names.items() if index < elements.shape[0]}
    return View(await subject.reader.preview(elements), elements, getters)


@shows("sycl::reducer")
async def _reducer(subject: Subject) -> View:
    """It holds what this work-item, and the others of its thread, have combined so far."""
    (inner,) = await subject.reader.describe([(await subject.one("MValue")).source.member("MValue", "so far")])
    if not inner.type:
        raise DebuggerError(inner.text)
    return View(f"{subject.name} with {inner.text} so far", Listed((inner,)))


@shows("sycl::detail::half_impl::half")
async def _half(subject: Subject) -> View:
    # The host keeps the bits in an integer; a kernel has a real 16-bit float.
    return HALF.view(*await subject.reader.numbers(f"*(unsigned short*)&{subject['Data']}"))


@shows("sycl::multi_ptr", "sycl::private_memory")
async def _wrapper(subject: Subject) -> View:
    member = "m_Pointer" if subject.name == "sycl::multi_ptr" else "Val"
    (inner,) = await subject.reader.describe([subject.source.member(member, "value")])
    if not inner.type:
        raise DebuggerError(inner.text)
    return View(inner.text, inner.contents if isinstance(inner.contents, Elements) else Listed((inner,)))


@shows("sycl::device", "sycl::queue")
async def _device(subject: Subject) -> View:
    await subject.reader.numbers(f"*(char*){subject['impl._M_ptr']}")
    # The library doesn't describe its insides; a selector that allows one kind of device does.
    selector = subject.reader.now.program.variable("ONEAPI_DEVICE_SELECTOR") or ""
    if only := re.fullmatch(r"(\w+):(cpu|gpu|fpga)", selector):
        return View(f"{subject.name} using {only[1]} on {only[2]}")
    return View(f"{subject.name} (set ONEAPI_DEVICE_SELECTOR to one back end and type to see which)")


@shows("sycl::exception")
async def _exception(subject: Subject) -> View:
    reader = subject.reader
    if not await reader.has(subject["MMsg"]):
        return View(f"{subject.name} (build with -fstandalone-debug to see its message)")
    code, text = await reader.numbers(subject["MErrC._M_value"], f"*(long*){subject['MMsg._M_ptr']}")
    message = (await reader.now.memory.read(MemoryAddress(text), 1000)).partition(b"\0")[0].decode(errors="replace")
    name = _ERROR_CODES[code] if 0 <= code < len(_ERROR_CODES) else code
    return View(f'{subject.name} "{message}" code {name}')


@shows("sycl::handler")
async def _handler(subject: Subject) -> View:
    members = (
        f"*(long*)&{subject['MHostKernel']}",
        f"(long){subject['MPattern._M_impl._M_start']}",
        f"(long){subject['MDstPtr']}",
    )
    values = await subject.reader.numbers(*members)
    kind = next((kind for kind, value in zip(("kernel", "fill", "copy"), values, strict=True) if value), None)
    return View(f"{subject.name} for a {kind}" if kind else f"{subject.name} with no kernel, fill or copy")
