"""A cubin's DWARF 2. pyelftools doesn't know its relocations, and is slow for this."""

from __future__ import annotations

import math
import struct
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from elftools.dwarf.enums import ENUM_DW_AT, ENUM_DW_FORM, ENUM_DW_TAG

from gpu_dap.targets.cuda.binaries.cubin import Address, Cubin, Unsupported, string_at

INFO, LOCATIONS, RANGES, STRINGS = ".debug_info", ".debug_loc", ".debug_ranges", ".debug_str"
ABBREVIATIONS, REGISTERS = ".debug_abbrev", ".nv_debug_info_reg_sass"

_TAGS, _ATTRIBUTES, _FORMS = (
    {number: name.split("_", 2)[2] for name, number in names.items() if name.startswith("DW_")}
    for names in (ENUM_DW_TAG, ENUM_DW_AT, ENUM_DW_FORM)
)
# nvcc describes a base class as a member with such a name.
BASE_MEMBER = "__b_"
_WIDTHS = {"data1": 1, "data2": 2, "data4": 4, "data8": 8, "flag": 1, "ref4": 4, "ref_addr": 8}
_POINTERS = {"location": LOCATIONS, "ranges": RANGES, "stmt_list": ".debug_line"}
_TRANSPARENT = ("typedef", "const_type", "volatile_type", "restrict_type")
_GENERAL = 5
# Of base types.
BOOLEAN, FLOAT, SIGNED = 2, 4, (5, 6)
_BLOCKS = {"block1": 1, "block2": 2, "block4": 4}


class Cursor:
    def __init__(self, data: bytes, at: int = 0) -> None:
        self.data, self.at = data, at

    def take(self, count: int) -> bytes:
        self.at += count
        return self.data[self.at - count : self.at]

    def number(self, size: int) -> int:
        return int.from_bytes(self.take(size), "little")

    def leb(self, signed: bool = False) -> int:
        value = shift = 0
        while True:
            byte = self.data[self.at]
            self.at += 1
            value, shift = value | (byte & 0x7F) << shift, shift + 7
            if byte < 0x80:
                return value - (1 << shift if signed and byte & 0x40 else 0)

    def string(self) -> str:
        text = string_at(self.data, self.at)
        self.at = self.data.index(b"\0", self.at) + 1
        return text


class Expression(NamedTuple):
    section: str
    at: int
    code: bytes


@dataclass(eq=False, slots=True)
class Entry:
    tag: str
    parent: Entry | None
    attributes: dict[str, Any] = field(default_factory=dict)
    children: list[Entry] = field(default_factory=list)


class Span(NamedTuple):
    start: Address
    end: Address

    def holds(self, address: Address) -> bool:
        return self.start.symbol == address.symbol and self.start.offset <= address.offset < self.end.offset


def unit_spans(data: bytes) -> Iterator[range]:
    """Of a section that has a part for each file that was linked. Each begins with its length."""
    start = 0
    while start < len(data):
        yield (span := range(start, start + 4 + int.from_bytes(data[start : start + 4], "little")))
        start = span.stop


class Information:
    """The entries of one unit. Offsets among them count from its start."""

    def __init__(self, cubin: Cubin, span: range) -> None:
        self.data = cubin.section(INFO)[span.start : span.stop]
        self._lists = {name: cubin.section(name) for name in (LOCATIONS, RANGES)}
        self.relocations = {name: cubin.relocations(name) for name in (LOCATIONS, RANGES)}
        self.relocations[INFO] = {at - span.start: to for at, to in cubin.relocations(INFO).items() if at in span}
        self.entries: dict[int, Entry] = {}
        self.functions: dict[str, Entry] = {}
        # Where it points into other sections, and which.
        self.pointers = {6: ABBREVIATIONS} if span else {}
        # The parts of those that it uses.
        self.parts: dict[str, range] = {}
        if span:
            shapes = Cursor(cubin.section(ABBREVIATIONS), self.number_at(6))
            self._read(Cursor(self.data, 11), dict(_abbreviations(shapes)))
            self.parts = {name: self._part(name) for name in self._lists}
            self.parts[ABBREVIATIONS] = range(self.number_at(6), shapes.at)

    def number_at(self, at: int) -> int:
        return int.from_bytes(self.data[at : at + 4], "little")

    def _part(self, section: str) -> range:
        if not (starts := [self.number_at(at) for at, name in self.pointers.items() if name == section]):
            return range(0)
        ends = [entry.at + len(entry.code) for _, entry in self._list(section, max(starts))]
        return range(min(starts), max(ends, default=max(starts)) + 16)

    def _read(self, cursor: Cursor, shapes: dict[int, tuple[str, bool, list[tuple[str, str]]]]) -> None:
        parent, end = None, len(cursor.data)
        while (start := cursor.at) < end:
            if not (code := cursor.leb()):
                parent = parent and parent.parent
                continue
            tag, has_children, attributes = shapes[code]
            entry = self.entries[start] = Entry(tag, parent)
            for name, form in attributes:
                if form == "data4" and name in _POINTERS:
                    self.pointers[cursor.at] = _POINTERS[name]
                entry.attributes[name] = self._value(cursor, form)
            if parent:
                parent.children.append(entry)
            if tag == "subprogram" and (low := entry.attributes.get("low_pc")):
                self.functions[low.symbol] = entry
            parent = entry if has_children else parent

    def _value(self, cursor: Cursor, form: str) -> object:
        if width := _WIDTHS.get(form):
            return cursor.number(width)
        if form == "string":
            return cursor.string()
        if form == "addr":
            cursor.at += 8
            return self.relocations[INFO].get(cursor.at - 8)
        if form in ("udata", "sdata"):
            return cursor.leb(form == "sdata")
        if form == "block" or form in _BLOCKS:
            size = cursor.leb() if form == "block" else cursor.number(_BLOCKS[form])
            return Expression(INFO, cursor.at, cursor.take(size))
        raise Unsupported(f"its debug information has DW_FORM_{form}")

    def get(self, entry: Entry, name: str) -> Any:
        """The attribute, which may be that of the entry's declaration."""
        origin = entry.attributes.get("abstract_origin") or entry.attributes.get("specification")
        return (
            self.get(self.entries[origin], name)
            if origin and name not in entry.attributes
            else entry.attributes.get(name)
        )

    def type_of(self, entry: Entry) -> Entry | None:
        """Without typedefs and qualifiers."""
        found = self.entries.get(self.get(entry, "type"))
        return self.type_of(found) if found and found.tag in _TRANSPARENT else found

    def size_of(self, kind: Entry | None) -> int:
        """0 if it isn't known."""
        if kind and kind.tag == "array_type":
            return self.size_of(self.type_of(kind)) * math.prod(dimensions(kind))
        return int(kind.attributes.get("byte_size", 8 * (kind.tag == "pointer_type"))) if kind else 0

    def _list(self, section: str, at: int) -> Iterator[tuple[Span, Expression]]:
        cursor, known = Cursor(self._lists[section], at), self.relocations[section]
        while either := known.get(cursor.at) or known.get(cursor.at + 8):
            # A label in code that can't be reached has become 0.
            span = Span(*(known.get(cursor.at + each, Address(either.symbol, 0)) for each in (0, 8)))
            cursor.at += 16
            size = cursor.number(2) if section == LOCATIONS else 0
            yield span, Expression(section, cursor.at, cursor.take(size))

    def locations(self, variable: Entry) -> list[tuple[Span | None, Expression]]:
        """None stands for the whole of its scope."""
        found = variable.attributes.get("location")
        return list(self._list(LOCATIONS, found)) if isinstance(found, int) else [(None, found)] if found else []

    def holds(self, scope: Entry, address: Address) -> bool:
        known = scope.attributes
        if "ranges" in known:
            return any(span.holds(address) for span, _ in self._list(RANGES, known["ranges"]))
        return bool(known.get("low_pc")) and Span(known["low_pc"], known["high_pc"]).holds(address)

    def scopes(self, address: Address) -> list[Entry]:
        """The function, and the blocks and inlined calls in it that have the address. The innermost comes last."""
        found = [self.functions[address.symbol]] if address.symbol in self.functions else []
        for scope in found:
            found += [each for each in scope.children if each.tag != "subprogram" and self.holds(each, address)][:1]
        return found

    def members(self, kind: Entry | None) -> dict[str, list[Entry]]:
        """The way to each, through bases and nameless unions. Its own hide theirs."""
        own, inherited = dict[str, list[Entry]](), dict[str, list[Entry]]()
        for part in (each for each in (kind.children if kind else ()) if each.tag in ("member", "inheritance")):
            if not (name := self.get(part, "name") or BASE_MEMBER).startswith(BASE_MEMBER):
                own[name] = [part]
            else:
                inherited = {name: [part, *way] for name, way in self.members(self.type_of(part)).items()} | inherited
        return inherited | own

    def variables(self, scope: Entry) -> Iterator[Entry]:
        """Those of a function, in all of its blocks."""
        for child in scope.children:
            if child.tag in ("variable", "formal_parameter"):
                yield child
            elif child.tag in ("lexical_block", "inlined_subroutine"):
                yield from self.variables(child)


def dimensions(array: Entry) -> list[int]:
    """0 for one that isn't known."""
    return [each.attributes.get("count", each.attributes.get("upper_bound", -1) + 1) for each in array.children]


def units_by_lines(cubin: Cubin) -> dict[int, range]:
    """Each unit of the entries, by where its table of lines is. Only its first entry is read."""
    data, abbreviations, found = cubin.section(INFO), cubin.section(ABBREVIATIONS), {}
    for span in unit_spans(data):
        cursor = Cursor(data, span.start + 6)
        shapes = dict(_abbreviations(Cursor(abbreviations, cursor.number(4))))
        cursor.at += 1
        for name, form in shapes[cursor.leb()][2]:
            if name == "stmt_list":
                found[cursor.number(4)] = span
                break
            cursor.string() if form == "string" else cursor.take(_WIDTHS.get(form, 8))
    return found


def _abbreviations(cursor: Cursor) -> Iterator[tuple[int, tuple[str, bool, list[tuple[str, str]]]]]:
    while code := cursor.leb():
        tag, has_children = _TAGS.get(cursor.leb(), ""), bool(cursor.number(1))
        pairs = iter(lambda: (cursor.leb(), cursor.leb()), (0, 0))
        yield code, (tag, has_children, [(_ATTRIBUTES.get(name, ""), _FORMS[form]) for name, form in pairs])


class Home(NamedTuple):
    """Where a word of a PTX register is at some instructions."""

    offsets: range
    word: int
    # None for anything but the whole of a general register.
    register: int | None


def live_registers(cubin: Cubin) -> dict[str, dict[str, list[Home]]]:
    """For each function and PTX register."""
    cursor = Cursor(cubin.section(REGISTERS))
    found: dict[str, dict[str, list[Home]]] = {}
    while cursor.at < len(cursor.data):
        own = found.setdefault(cursor.string(), {})
        for _ in range(cursor.number(4)):
            word, name, (place, first, last) = cursor.number(4), cursor.string(), struct.unpack("<III", cursor.take(12))
            kind, number = divmod(place, 1 << 24)
            own.setdefault(name, []).append(Home(range(first, last + 1), word, number if kind == _GENERAL else None))
    return found
