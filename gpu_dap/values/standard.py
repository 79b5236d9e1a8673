"""The containers of libstdc++, libcu++ and Thrust."""

from __future__ import annotations

import re
from collections.abc import Callable, Mapping

from gpu_dap.expressions.parser import operand
from gpu_dap.mi.records import DebuggerError
from gpu_dap.model.memory import MemoryAddress
from gpu_dap.values.tree import POINTER_PAGE, Elements, Listed, Nodes, Source, Variable, View
from gpu_dap.values.views import MAX_ELEMENTS, Subject, corrupt, shows

_MAX_STRING = 1000


async def sequence(subject: Subject, data: str, length: int) -> View:
    if not 0 <= length <= MAX_ELEMENTS:
        return corrupt(subject.name)
    elements = Elements(data, subject.source.spelling, (length,))
    if length:
        await subject.reader.touch(elements.element(length - 1).expression)
    return View(f"{subject.name} of length {length} {await subject.reader.preview(elements)}", elements)


@shows("std::vector")
async def _vector(subject: Subject) -> View:
    if subject.arguments[0] == "bool":
        raise DebuggerError("Its elements are bits.")
    start, finish, end = (subject[f"_M_impl.{member}"] for member in ("_M_start", "_M_finish", "_M_end_of_storage"))
    first, last, limit, size = await subject.reader.numbers(
        f"(long){start}", f"(long){finish}", f"(long){end}", f"sizeof(*{start})"
    )
    if not first <= last <= limit or (last - first) % size or (first == limit != 0):
        return corrupt(subject.name)
    return await sequence(subject, start, (last - first) // size)


@shows("std::array")
async def _array(subject: Subject) -> View:
    data = subject["_M_elems" if await subject.reader.has(subject["_M_elems"]) else "__elems_"]
    return await sequence(subject, data, int(subject.arguments[1].rstrip("ulUL")))


@shows("std::span", "sycl::span")
async def _span(subject: Subject) -> View:
    data, *size = await subject.find()
    (length,) = await subject.numbers_in(size) or [int(subject.arguments[1].rstrip("ulUL"))]
    return await sequence(subject, await subject.reachable(data), length)


@shows("thrust::device_vector", "thrust::host_vector")
async def _thrust_vector(subject: Subject) -> View:
    reader = subject.reader
    (length,) = await reader.numbers(subject["m_size"])
    data = subject["m_storage.m_begin.m_iterator"]
    if subject.name == "thrust::device_vector":
        pointer = f"{data}.m_iterator"
        data = await reader.now.memory.reachable(reader.place, pointer)
        if length and data == pointer and not reader.place.lane:
            return corrupt(subject.name)
    return await sequence(subject, data, length)


@shows("std::basic_string", "std::string")
async def _string(subject: Subject) -> View:
    reader = subject.reader
    if subject.arguments[:1] not in ([], ["char"]):
        raise DebuggerError("Its characters are wide.")
    # Without the library's own debug information the members are undescribed, but the ABI fixes them.
    words = f"((unsigned long*)&{subject.whole})"
    data, length = await reader.numbers(f"{words}[0]", f"{words}[1]")
    if length > MAX_ELEMENTS or await reader.now.memory.read(MemoryAddress(data + length), 1) != b"\0":
        return corrupt("std::string")
    text = (await reader.now.memory.read(MemoryAddress(data), min(length, _MAX_STRING))) if length else b""
    escaped = text.decode(errors="backslashreplace").translate({10: "\\n", 13: "\\r", 9: "\\t", 0: "\\0", 34: '\\"'})
    elements = Elements(f"((char*){words}[0])", subject.source.spelling, (length,))
    return View(f'"{escaped}"' + "…" * (length > _MAX_STRING), elements)


@shows("std::map", "std::multimap", "std::set", "std::multiset")
async def _tree(subject: Subject) -> View:
    header = subject["_M_t._M_impl._M_header"]
    size, root, own = await subject.reader.numbers(
        subject["_M_t._M_impl._M_node_count"], f"(long){header}._M_parent", f"(long)&{header}"
    )
    if size > MAX_ELEMENTS or bool(size) != bool(root):
        return corrupt(subject.name)
    if root and await subject.reader.numbers(f"(long){header}._M_parent->_M_parent") != [own]:
        return corrupt(subject.name)
    return View(
        f"{subject.name} of size {size}",
        Nodes(subject.source, size, subject.name.endswith("map")),
        {"size": f"{size}UL"},
    )


@shows("std::unordered_map", "std::unordered_multimap", "std::unordered_set", "std::unordered_multiset")
async def _hashed(subject: Subject) -> View:
    size, first, buckets = await subject.reader.numbers(
        subject["_M_h._M_element_count"],
        f"(long){subject['_M_h._M_before_begin._M_nxt']}",
        subject["_M_h._M_bucket_count"],
    )
    if size > MAX_ELEMENTS or bool(size) != bool(first) or not 0 < buckets <= MAX_ELEMENTS:
        return corrupt(subject.name)
    await subject.reader.touch(f"*{subject['_M_h._M_buckets']}")
    nodes = Nodes(subject.source, size, subject.name.endswith("map"), is_hashed=True)
    return View(f"{subject.name} of size {size}", nodes, {"size": f"{size}UL"})


async def _holding(subject: Subject, parts: Mapping[str, str], spelled: Callable[[str], str]) -> list[Variable]:
    own = subject.source.spelling and operand(subject.source.spelling)
    sources = [Source(name, text, own and spelled(name).format(own)) for name, text in parts.items()]
    return await subject.reader.describe(sources)


@shows("std::optional")
async def _optional(subject: Subject) -> View:
    (flag,) = await subject.reader.numbers(f"(int){(await subject.one('_M_engaged', '__engaged_')).source.expression}")
    getters = {"has_value": str(flag)}
    if flag != 1:
        return corrupt(subject.name) if flag else View(f"{subject.name} with no value", None, getters)
    inside = (await subject.one("_M_value", "__val_")).source.expression
    (value,) = await _holding(subject, {"value": inside}, lambda _: "*{}")
    return View(f"{subject.name} {value.text}", Listed((value,)), getters | {"value": inside, "*": inside})


@shows("std::tuple", "thrust::tuple")
async def _tuple(subject: Subject) -> View:
    parts = {}
    for position, member in enumerate(await subject.find("_M_head_impl", "__value_")):
        own = member.source.expression.removeprefix(subject.whole)
        index = re.search(r"(?:_Head_base<|tuple_leaf(?:<|ILm))(\d+)", own)
        parts[int(index[1]) if index else position] = member.source.expression
    getters = {f"get<{index}>": parts[index] for index in sorted(parts)}
    values = await _holding(subject, getters, lambda name: name + "({})")
    labelled = (each._replace(source=each.source._replace(name=f"[{each.source.name[4:-1]}]")) for each in values)
    return View("{" + ", ".join(each.text for each in values) + "}", Listed(tuple(labelled)), getters)


@shows("std::complex", "thrust::complex", "c10::complex", "Kokkos::complex")
async def _complex(subject: Subject) -> View:
    texts = [member.source.expression for member in await subject.find()]
    if len(texts) == 1:
        texts = [f"(({subject.arguments[0]}*)&{texts[0]})[{index}]" for index in (0, 1)]
    if len(texts) != 2:
        raise DebuggerError("Its layout is not known.")
    getters = {"real": texts[0], "imag": texts[1]}
    real, imaginary = await _holding(subject, getters, lambda name: f"{{}}.{name}()")
    return View(f"({real.text}, {imaginary.text})", Listed((real, imaginary)), getters)


@shows("std::unique_ptr", "std::shared_ptr", "std::weak_ptr")
async def _smart_pointer(subject: Subject) -> View:
    reader, label = subject.reader, subject.name
    if subject.name == "std::unique_ptr":
        held = await subject.find("_M_head_impl")
        pointer = (held[-1] if held else await subject.one("__ptr_")).source.expression
    else:
        pointer, counts = subject["_M_ptr"], subject["_M_refcount._M_pi"]
        (owners,) = await reader.numbers(f"{counts} ? {counts}->_M_use_count : 0")
        label += f" with {owners} owner{'s' * (owners != 1)}"
        if not owners and subject.name == "std::weak_ptr":
            return View(f"{subject.name} that has expired")
    (address,) = await reader.numbers(f"(long){pointer}")
    getters = {"get": pointer, "*": f"(*{pointer})", "[]": pointer}
    if not address:
        return View(f"{subject.name} to nothing", None, getters)
    await reader.touch(f"*{pointer}")
    if subject.arguments[0].endswith("]"):
        elements = Elements(pointer, subject.source.spelling, (POINTER_PAGE,), open_ended=True)
        return View(f"{label} {address:#x}", elements, getters)
    (value,) = await _holding(subject, {"value": getters["*"]}, lambda _: "*{}")
    return View(f"{label} to {value.text}", Listed((value,)), getters)
