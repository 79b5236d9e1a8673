"""A cubin's sections, symbols and relocations. pyelftools takes a second for one with thousands of kernels."""

from __future__ import annotations

import bisect
import functools
import itertools
import struct
from collections.abc import Iterator, Mapping
from typing import NamedTuple

MAGIC = b"\x7fELF"
HEADER_SIZE = 64
TEXT = ".text."
# What hasn't been loaded onto the GPU has a lower address: its offset in the module.
LOADED = 1 << 24
REGISTER_COUNT, FRAME_SIZE, STACK_SIZE, EXIT_OFFSETS = 0x2F, 0x11, 0x12, 0x1C
# The stack size of a kernel in which a function may call itself, also through a pointer.
UNBOUNDED = 0xFFFFFFFF

_TABLES = struct.Struct("<QQIHHHHHH")
_TABLES_AT = 32
_SECTION, _SYMBOL, _SEGMENT = struct.Struct("<IIQQQQIIQQ"), struct.Struct("<IBBHQQ"), struct.Struct("<IIQQQQQQ")
_FUNCTION, _KERNEL = 2, 0x10
_SIZED_ATTRIBUTE, _PARAMETER_BANK, _BLOCK_BOUNDS = 4, 0x0A, (0x05, 0x10)


class Unsupported(Exception):
    """Says, as the end of a sentence, why a module can't be rewritten."""


class _Tables(NamedTuple):
    segments_at: int
    sections_at: int
    flags: int
    header_size: int
    segment_size: int
    segments: int
    section_size: int
    sections: int
    names: int


class Section(NamedTuple):
    name_at: int
    kind: int
    flags: int
    address: int
    offset: int
    size: int
    link: int
    info: int
    alignment: int
    entry_size: int


class Symbol(NamedTuple):
    name: str
    info: int
    other: int
    section: int
    value: int
    size: int

    @property
    def is_function(self) -> bool:
        return self.info & 0xF == _FUNCTION

    @property
    def is_kernel(self) -> bool:
        return self.is_function and bool(self.other & _KERNEL)


class Address(NamedTuple):
    """Each function has a section of its own, and no place until it is loaded."""

    symbol: str
    offset: int


def length(header: bytes) -> int:
    """Of the whole file. Its tables come last."""
    tables = _Tables._make(_TABLES.unpack_from(header, _TABLES_AT))
    return max(
        tables.segments_at + tables.segments * _SEGMENT.size, tables.sections_at + tables.sections * _SECTION.size
    )


def string_at(data: bytes, offset: int) -> str:
    return data[offset : data.index(b"\0", offset)].decode(errors="surrogateescape")


class Cubin:
    def __init__(self, data: bytes) -> None:
        self.data = data
        self._tables = tables = _Tables._make(_TABLES.unpack_from(data, _TABLES_AT))
        headers = data[tables.sections_at : tables.sections_at + tables.sections * _SECTION.size]
        self.by_index = list(map(Section._make, _SECTION.iter_unpack(headers)))
        names = self.by_index[tables.names].offset
        self.sections = {string_at(data, names + each.name_at): each for each in self.by_index}
        # 90 for sm_90. Its place has moved with version 8 of the format.
        self.architecture = tables.flags >> 8 * (data[8] >= 8) & 0xFF

    def section(self, name: str) -> bytes:
        """Empty if there is none."""
        found = self.sections.get(name)
        return self.data[found.offset : found.offset + found.size] if found else b""

    @functools.cached_property
    def symbols(self) -> list[Symbol]:
        names = self.section(".strtab")
        return [Symbol(string_at(names, at), *rest) for at, *rest in _SYMBOL.iter_unpack(self.section(".symtab"))]

    @property
    def variables(self) -> dict[str, range]:
        """Those in global memory, once it is loaded."""
        placed = (each for each in self.symbols if not each.is_function and each.size and each.value > LOADED)
        return {each.name: range(each.value, each.value + each.size) for each in placed}

    def start_of(self, function: str) -> int:
        return self._values.get(function, 0)

    @functools.cached_property
    def _values(self) -> dict[str, int]:
        return {each.name: each.value for each in reversed(self.symbols)}

    def relocations(self, name: str) -> dict[int, Address]:
        """What the section's addresses stand for, by their offsets."""
        data = self.section(name)
        implied = [
            (at, kind, symbol, int.from_bytes(data[at : at + 8], "little"))
            for at, kind, symbol in struct.iter_unpack("<QII", self.section(f".rel{name}"))
        ]
        return {
            at: Address(self.symbols[symbol].name, addend)
            for at, _, symbol, addend in [*implied, *struct.iter_unpack("<QIIq", self.section(f".rela{name}"))]
        }

    def attributes(self, section: str, wanted: int) -> Iterator[range]:
        """Where in the file the values of one kind in a `.nv.info` section are."""
        at, end = (found.offset, found.offset + found.size) if (found := self.sections.get(section)) else (0, 0)
        while at < end:
            form, kind, size = struct.unpack_from("<BBH", self.data, at)
            value = range(at + 4, at + 4 + size * (form == _SIZED_ATTRIBUTE))
            if kind == wanted:
                yield value
            at = value.stop

    def of_functions(self, attribute: int) -> list[tuple[Symbol, int]]:
        pairs = (struct.unpack_from("<II", self.data, value.start) for value in self.attributes(".nv.info", attribute))
        return [(self.symbols[symbol], value) for symbol, value in pairs]

    def of_kernels(self, attribute: int) -> dict[str, int]:
        return {symbol.name: value for symbol, value in self.of_functions(attribute) if symbol.is_kernel}

    def bounds_its_blocks(self, kernel: str) -> bool:
        """Whether the kernel says how large they may be, so that ptxas sees to it that they fit."""
        return any(any(self.attributes(f".nv.info.{kernel}", kind)) for kind in _BLOCK_BOUNDS)

    def parameters_at(self, kernel: str) -> int | None:
        """Their offset in the bank of constants."""
        banks = self.attributes(f".nv.info.{kernel}", _PARAMETER_BANK)
        return next((struct.unpack_from("<4xH", self.data, value.start)[0] for value in banks), None)

    def with_sections(self, contents: Mapping[str, bytes]) -> bytes:
        """The file with these contents, none shorter than before. A function that filled its section still does."""
        changed = {self.sections[name]: data for name, data in contents.items()}
        symbols = bytearray(self.section(".symtab"))
        for index, symbol in enumerate(self.symbols):
            own = self.by_index[symbol.section] if symbol.section < len(self.by_index) else None
            if symbol.is_function and own in changed and symbol.value + symbol.size == own.size:
                struct.pack_into("<Q", symbols, (index + 1) * _SYMBOL.size - 8, len(changed[own]) - symbol.value)
        changed[self.sections[".symtab"]] = bytes(symbols)
        return self._relaid(changed)

    def _relaid(self, changed: Mapping[Section, bytes]) -> bytes:
        ordered = sorted(changed, key=lambda section: section.offset)
        ends = [section.offset + section.size for section in ordered]
        # Whole pages keep whatever follows aligned.
        padded = {each: changed[each] + bytes((each.size - len(changed[each])) % 1024) for each in ordered}
        shifts = [0, *itertools.accumulate(len(padded[each]) - each.size for each in ordered)]

        def moved(offset: int) -> int:
            return offset + shifts[bisect.bisect_right(ends, offset)]

        data = bytearray()
        for start, each in zip([0, *ends], ordered, strict=False):
            data += self.data[start : each.offset] + padded[each]
        data += self.data[ends[-1] :]
        old = self._tables
        new = old._replace(segments_at=moved(old.segments_at), sections_at=moved(old.sections_at))
        _TABLES.pack_into(data, _TABLES_AT, *new)
        for index, each in enumerate(self.by_index):
            section = each._replace(
                offset=moved(each.offset), size=len(changed[each]) if each in changed else each.size
            )
            _SECTION.pack_into(data, new.sections_at + index * _SECTION.size, *section)
        for at in range(new.segments_at, new.segments_at + new.segments * _SEGMENT.size, _SEGMENT.size):
            kind, flags, offset, virtual, physical, stored, loaded, alignment = _SEGMENT.unpack_from(data, at)
            growth = moved(offset + stored) - moved(offset) - stored
            sizes = stored + growth, loaded + growth
            _SEGMENT.pack_into(data, at, kind, flags, moved(offset), virtual, physical, *sizes, alignment)
        return bytes(data)
