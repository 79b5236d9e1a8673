"""The containers of libstdc++ and Thrust, and 16-bit floats."""

from __future__ import annotations

import struct

from gpu_dap.mi.records import DebuggerError
from gpu_dap.model.memory import MemoryAddress
from gpu_dap.values.tree import Elements, Nodes, View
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
    return await sequence(subject, subject["_M_elems"], int(subject.arguments[1].rstrip("ulUL")))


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
    return View(f"{subject.name} of size {size}", Nodes(subject.source, size, subject.name.endswith("map")))


def half_text(bits: int) -> str:
    return f"{struct.unpack('<e', struct.pack('<H', bits & 0xFFFF))[0]:.5g}"


@shows("__half")
async def _half(subject: Subject) -> View:
    return View(half_text(*await subject.reader.numbers(subject["__x"])))


@shows("__nv_bfloat16", "__hip_bfloat16")
async def _bfloat16(subject: Subject) -> View:
    (bits,) = await subject.reader.numbers(subject["__x"])
    return View(f"{struct.unpack('<f', struct.pack('<I', bits << 16))[0]:.4g}")
