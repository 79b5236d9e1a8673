"""How the program's sources were compiled, as far as expressions need it: their macros and their own functions."""

from __future__ import annotations

import contextlib
import json
import os
import shlex
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from gpu_dap.expressions import maths
from gpu_dap.expressions.macros import Definitions, definitions_at
from gpu_dap.expressions.outline import template_arguments
from gpu_dap.expressions.tree import Call, Node, Unparsed, names_in
from gpu_dap.model.lanes import Dialect, Frame
from gpu_dap.model.paths import SourceMap

_MAX_FILE = 4 << 20
_DATABASE = "compile_commands.json"


def read_text(path: Path) -> str:
    try:
        return path.read_text(encoding="utf-8-sig", errors="replace") if path.stat().st_size < _MAX_FILE else ""
    except OSError:
        return ""


@dataclass(frozen=True)
class Unit:
    """What was given to a compiler at once."""

    path: str
    text: str
    # None if they aren't known.
    options: tuple[str, ...] | None = None
    folder: str = "."

    def values_of(self, option: str) -> Iterator[str]:
        words = iter(self.options or ())
        return (word[2:] or next(words, "") for word in words if word.startswith(option))

    @property
    def constants(self) -> dict[str, str] | None:
        pairs = (each.partition("=") for each in self.values_of("-D"))
        return None if self.options is None else {name: value if sign else "1" for name, sign, value in pairs}

    def include(self, path: str, name: str) -> tuple[str, str] | None:
        folders = [os.path.dirname(path), self.folder] * name.startswith('"') + list(self.values_of("-I"))
        paths = (Path(self.folder, folder, name[1:-1]) for folder in folders)
        return next(((os.path.normpath(each), text) for each in paths if (text := read_text(each))), None)


class Sources:
    def __init__(self, moved: SourceMap, folders: Sequence[str]) -> None:
        """A compilation database is looked for in `folders`, and above them."""
        self._moved, self._folders = moved, folders
        self._definitions: dict[tuple[Unit | None, str, int], Definitions] = {}
        self._commands: dict[str, list[dict[str, str]]] | None = None

    def text_of(self, file: str | None) -> str:
        return read_text(Path(self._moved.local(file))) if file else ""

    def meant(self, node: Node, dialect: Dialect | None, frame: Frame, unit: Unit | None = None) -> Node:
        """The expression with the macros, template arguments and built-in functions that it would have there."""
        if not names_in(node) and not isinstance(node, Unparsed | Call):
            return node
        known = self.definitions_at(frame, unit)
        if "<" in frame.function and (
            arguments := template_arguments(self.text_of(frame.file), frame.line, frame.function)
        ):
            known = replace(known, macros=known.macros | {name: f"{name} {text}" for name, text in arguments.items()})
        return maths.resolved(known.expanded(node), dialect, known.functions)

    def definitions_at(self, frame: Frame, unit: Unit | None = None) -> Definitions:
        file, line = frame.file, frame.line
        key = unit, os.path.normpath(file if unit and file else self._moved.local(file or "")), line
        if key not in self._definitions:
            unit = unit or self._unit_of(key[1])
            self._definitions[key] = definitions_at(unit.path, unit.text, unit.constants, unit.include, *key[1:])
        return self._definitions[key]

    def _unit_of(self, path: str) -> Unit:
        """A file that is compiled in several ways has no options that can be relied on."""
        if self._commands is None:
            self._commands = self._read_database()
        units = {
            Unit(
                path, read_text(Path(path)), options_in(entry.get("arguments") or entry["command"]), entry["directory"]
            )
            for entry in self._commands.get(os.path.realpath(path), [])
        }
        is_one = len({tuple(sorted((unit.constants or {}).items())) for unit in units}) == 1
        return units.pop() if is_one else Unit(path, read_text(Path(path)))

    def _read_database(self) -> dict[str, list[dict[str, str]]]:
        commands: dict[str, list[dict[str, str]]] = {}
        folders = [each for folder in map(Path, self._folders) for each in (folder, folder / "build", *folder.parents)]
        with contextlib.suppress(OSError, ValueError, KeyError, TypeError):
            if path := next((folder / _DATABASE for folder in folders if (folder / _DATABASE).is_file()), None):
                for entry in json.loads(path.read_bytes()):
                    commands.setdefault(os.path.realpath(Path(entry["directory"], entry["file"])), []).append(entry)
        return commands


def options_in(command: str | Sequence[str]) -> tuple[str, ...] | None:
    """None if some of them are in a file of their own, or their quotes don't pair."""
    try:
        words = shlex.split(command) if isinstance(command, str) else command
    except ValueError:
        return None
    return None if any(word.startswith(("@", "-include")) for word in words) else tuple(words)
