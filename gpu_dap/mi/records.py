"""Lines of MI output as typed records. The only module that knows pygdbmi."""

from __future__ import annotations

import codecs
import functools
import re
from dataclasses import dataclass
from typing import Any

from pygdbmi.gdbmiparser import parse_response

from gpu_dap.model.errors import UserError

Fields = dict[str, Any]

_HEAD = re.compile(r"([0-9]{0,18})([\^*=+])([a-z-]+)(?:,(.*))?", re.DOTALL)
_TEXT = r'"(?:[^"\\]++|\\.)*+"'
_STRING = re.compile(_TEXT, re.DOTALL)
_NON_ASCII_ESCAPES = re.compile(r"\\\\|(?:\\[23][0-7]{2})+")
_PAIR = re.compile(r'([\w-]+)="((?:[^"\\]++|\\.)*+)"')
# A field whose value is a string, an empty list, or a tuple of those.
_SHALLOW = re.compile(
    rf"([\w-]+)=({_TEXT}|\[\]|\{{(?:[\w-]+=(?:{_TEXT}|\[\])(?:,(?!\}})|(?=\}})))*+\}})(?:,(?=.)|$)|.", re.S
)
_ROW = re.compile(rf"\{{((?:[\w-]+={_TEXT},?)++)\}}|{_TEXT}")
_TABLE = re.compile(rf"[\w-]+=\[(?:(?:[\w-]+=)?\{{(?:[\w-]+={_TEXT},?)++\}},?)*+\]", re.DOTALL)
_SECTION = re.compile(rf"\{{((?:[\w-]+={_TEXT},)*+)[\w-]+=\[((?:\{{(?:[\w-]+={_TEXT},?)++\}},?)*+)\]\}}|{_TEXT}")
_VALUE = r'(?:(?:[\w-]+=)?")'
_FLAT = re.compile(rf"[\[{{](?:{_VALUE}(?:,{_VALUE})*)?[\]}}]")
_TOP = re.compile(r'[\w-]+="(?:,[\w-]+=")*')


class DebuggerError(UserError):
    """The debugger refused a command, in its own words."""


def unescape(literal: str) -> str:
    """The text of a C string, without its quotes, whose octal escapes are UTF-8 bytes."""
    if "\\" not in literal:
        return literal
    escaped = re.sub(r"\\(.)", lambda match: "\x1b" if match[1] == "e" else match[0], literal)
    octets = codecs.decode(escaped.encode(), "unicode_escape", "replace").encode("latin-1", "replace")
    return octets.decode(errors="replace")


def _check_shape(text: str) -> None:
    """pygdbmi never returns from a line that is cut short."""
    skeleton, count = _STRING.sub('"', text), 1
    while count:
        skeleton, count = _FLAT.subn('"', skeleton)
    if not _TOP.fullmatch(skeleton) or '"' in _STRING.sub("", text):
        raise DebuggerError(f"The debugger's answer is malformed: {text[:200]}")


def _pairs(text: str) -> dict[str, str]:
    return {name: unescape(value) for name, value in _PAIR.findall(text)}


def _shallow_fields(text: str) -> Fields | None:
    """None if they nest deeper, or a name comes twice."""
    fields: Fields = {}
    for match in _SHALLOW.finditer(text):
        name, value = match.groups()
        if not name or name in fields:
            return None
        fields[name] = (
            unescape(value[1:-1]) if value[0] == '"' else _shallow_fields(value[1:-1]) if value[0] == "{" else []
        )
        if fields[name] is None:
            return None
    return fields


def _parse_fields(text: str) -> Fields:
    # Most answers and halts are shallow, and the parser would take longer over them than a step does.
    if (shallow := _shallow_fields(text)) is not None:
        return shallow
    _check_shape(text)
    readable = _NON_ASCII_ESCAPES.sub(lambda match: match[0] if match[0] == "\\\\" else unescape(match[0]), text)
    try:
        fields: Fields = parse_response(f"^done,{readable}")["payload"]
    except (ValueError, RecursionError) as error:
        raise DebuggerError(f"The debugger's answer is malformed: {error}") from None
    return fields


@dataclass
class Record:
    """A result (`^`), or an asynchronous record (`*`, `=`, `+`). `text` is parsed on first use."""

    token: int | None
    marker: str
    name: str
    text: str
    # What the debugger printed for people while it ran the command.
    console: str = ""
    warnings: str = ""

    @functools.cached_property
    def fields(self) -> Fields:
        return _parse_fields(self.text)

    def rows(self) -> list[dict[str, str]]:
        """The tuples that hold only strings, such as frames or variables. Far quicker than `fields`."""
        if self.check().text and not _TABLE.fullmatch(self.text):
            _check_shape(self.text)
        return [_pairs(row) for row in _ROW.findall(self.text) if row]

    def sections(self) -> list[tuple[dict[str, str], list[dict[str, str]]]]:
        """The same for tuples that end with a list of rows, such as the lines of a listing."""
        _check_shape(self.check().text)
        found = _SECTION.findall(self.text)
        return [(_pairs(head), [_pairs(row) for row in _ROW.findall(rows)]) for head, rows in found if rows]

    @property
    def ok(self) -> bool:
        return self.name != "error"

    @property
    def message(self) -> str:
        return str(self.fields.get("msg", "")).strip()

    def check(self) -> Record:
        if not self.ok:
            raise DebuggerError(self.message)
        return self

    def __getitem__(self, name: str) -> Any:
        if name not in self.check().fields:
            raise DebuggerError(f"The debugger's answer has no `{name}`: {self.text[:200]}")
        return self.fields[name]


@dataclass(frozen=True)
class Output:
    """Text for people. A warning is MI's log stream, or anything that isn't MI at all."""

    text: str
    is_warning: bool


def parse_line(line: str) -> Record | Output | None:
    if line.rstrip() in ("(gdb)", ""):
        return None
    if line[0] in "~@&" and _STRING.fullmatch(line, 1):
        return Output(unescape(line[2:-1]), is_warning=line[0] == "&")
    if head := _HEAD.fullmatch(line):
        return Record(int(head[1]) if head[1] else None, head[2], head[3], head[4] or "")
    return Output(line + "\n", is_warning=True)
