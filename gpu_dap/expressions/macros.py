"""The macros that are defined at a line of a source text. pcpp expands them; this follows the conditionals.

How a file was compiled isn't always known. A macro that depends on that has no value here, rather than a wrong one.
"""

from __future__ import annotations

import codecs
import functools
import os
import re
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from gpu_dap.expressions.parser import parse
from gpu_dap.expressions.tree import Node
from gpu_dap.model.errors import UserError

# They may be used in any kernel.
_CONSTANTS = {
    "FLT_MAX": "3.402823466e38f", "FLT_MIN": "1.175494351e-38f", "FLT_EPSILON": "1.192092896e-7f",
    "MAXFLOAT": "FLT_MAX", "DBL_MAX": "1.7976931348623157e308", "DBL_MIN": "2.2250738585072014e-308",
    "DBL_EPSILON": "2.220446049250313e-16", "INFINITY": "(1.0f/0.0f)", "NAN": "(0.0f/0.0f)",
    "INT_MAX": "2147483647", "INT_MIN": "(-2147483647-1)", "UINT_MAX": "4294967295U", "SHRT_MAX": "32767",
    "UCHAR_MAX": "255", "LONG_MAX": "9223372036854775807L", "M_PI": "3.141592653589793", "M_PI_F": "3.14159274f",
}  # fmt: skip
_SKIPPED = re.compile(r"""//(?:\\\n|.)*|/\*(?s:.*?)\*/|("(?:[^"\\\n]|\\.)*"|'(?:[^'\\\n]|\\.)*')""")
_DIRECTIVE = re.compile(r"^[ \t]*#[ \t]*(\w+)((?:\\\r?\n|.)*)", re.MULTILINE)
_DEFINITION = re.compile(r"^[ \t]*(?:[\w:<>,]+[ \t*&]+)+(\w+)\s*\([^;(){}]*\)\s*(?:const\s*)?\{", re.MULTILINE)
_ON_DEVICE = re.compile(r"\b__(?:device|constant)__\b(?:\s*__align__\(.*?\))?((?:\[.*?\]|[^;(){])*[;{(])")
_DECLARED = re.compile(r"(\w+)\s*(?:\[.*?\]\s*)*[=,;{]")
_WORD = re.compile(r"\b[A-Za-z_]\w*")
_OF_THE_COMPILER = re.compile(r"_[_A-Z]|cl_|CL_|FP_FAST|SYCL_|CUDA")
_MAX_INCLUDES = 500

# Gives the path and the text of what a file includes, if it is the user's.
Include = Callable[[str, str], tuple[str, str] | None]


class Directive(NamedTuple):
    line: int
    name: str
    rest: str


class _Scanned(NamedTuple):
    directives: list[Directive]
    functions: frozenset[str]
    on_device: frozenset[str]


@functools.lru_cache(maxsize=512)
def _scan(text: str) -> _Scanned:
    bare = _SKIPPED.sub(lambda match: match[1] or " " + "\n" * match[0].count("\n"), text)
    found, line, position = [], 1, 0
    for match in _DIRECTIVE.finditer(bare):
        line, position = line + bare.count("\n", position, match.start()), match.start()
        found.append(Directive(line, match[1], re.sub(r"\\\r?\n", " ", match[2]).strip()))
    declarations = (each for each in _ON_DEVICE.findall(bare) if "__managed__" not in each)
    on_device = frozenset(name for each in declarations for name in _DECLARED.findall(each))
    return _Scanned(found, frozenset(_DEFINITION.findall(bare)), on_device)


@dataclass
class Definitions:
    """What a line of a kernel sees."""

    # The text of each `#define`.
    macros: dict[str, str] = field(default_factory=dict)
    # The macros whose definition isn't known, each with the name that it depends on.
    doubtful: dict[str, str] = field(default_factory=dict)
    functions: set[str] = field(default_factory=set)
    # The `__device__` and `__constant__` variables, among other words of their declarations.
    on_device: set[str] = field(default_factory=set)

    def words(self, text: str) -> list[str]:
        """The words of a text, and of the macros that it leads to."""
        words = list(dict.fromkeys(_WORD.findall(text)))
        for word in words:
            if parts := re.fullmatch(r"\w+(\(.*?\))?(.*)", self.macros.get(word, "")):
                own = {*words, *_WORD.findall(parts[1] or "")}
                words += [each for each in dict.fromkeys(_WORD.findall(parts[2])) if each not in own]
        return words

    def doubt(self, text: str) -> str | None:
        return next((word for word in self.words(text) if word in self.doubtful), None)

    def preprocessor(self, text: str) -> Any:
        import pcpp

        made = pcpp.Preprocessor()
        made.on_error = lambda *_: None
        for word in filter(self.macros.__contains__, self.words(text)):
            made.define(self.macros[word])
        return made

    def expanded(self, node: Node) -> Node:
        text = str(node)
        if name := self.doubt(text):
            raise UserError(
                f"The macro `{name}` depends on `{self.doubtful[name]}`, and it isn't known how that was set when "
                "the file was compiled. Write out its value, or have the build write compile_commands.json."
            )
        if not any(word in self.macros for word in _WORD.findall(text)):
            return node
        made = self.preprocessor(text)
        return parse("".join(token.value for token in made.expand_macros(made.tokenize(text))))


class _Branch(NamedTuple):
    is_taken: bool
    # Whether this one or an earlier one surely is.
    is_settled: bool
    # The name that it depends on, unless it is known whether it is taken.
    doubt: str | None


class _Reading:
    def __init__(self, options: Mapping[str, str] | None, include: Include, stop: tuple[str, int]) -> None:
        given = _CONSTANTS | dict(options or {})
        self.found = Definitions({name.partition("(")[0]: f"{name} {value}" for name, value in given.items()})
        self._knows_options, self._include, self._stop = options is not None, include, stop
        self._undefined: set[str] = set()
        self._read: set[str] = set()
        self._branches: list[_Branch] = []

    def read(self, path: str, text: str) -> bool:
        """Whether the line was reached."""
        self._read.add(path)
        directives, functions, on_device = _scan(text)
        self.found.functions |= functions
        self.found.on_device |= on_device
        shift, first = 0, 1
        for index, (line, name, rest) in enumerate(directives):
            if path == self._stop[0] and first <= self._stop[1] < line + shift:
                return True
            if name == "line" and (place := re.fullmatch(r'(\d+)(?:\s+"(.*)")?', rest)):
                first, path = int(place[1]), _unescaped(place[2]) if place[2] else path
                shift = first - line - 1
            elif name.startswith(("if", "el", "endif")):
                self._branch(name, rest, is_guard=_is_guard(directives, index))
            elif all(branch.is_taken for branch in self._branches) and self._obey(path, name, rest):
                return True
        return path == self._stop[0]

    def _obey(self, path: str, name: str, rest: str) -> bool:
        found, macro = self.found, "".join(_WORD.findall(rest)[:1])
        if name == "include":
            file = self._include(path, rest) if len(self._read) < _MAX_INCLUDES else None
            return bool(file and file[0] not in self._read and self.read(*file))
        if name in ("define", "undef"):
            found.macros.pop(macro, None)
            found.doubtful.pop(macro, None)
            if doubt := next((branch.doubt for branch in self._branches if branch.doubt), None):
                found.doubtful[macro] = doubt
            elif name == "define":
                found.macros[macro] = rest
            else:
                self._undefined.add(macro)
        return False

    def _branch(self, name: str, rest: str, is_guard: bool) -> None:
        before = self._branches.pop() if self._branches and not name.startswith("if") else _Branch(False, False, None)
        if name == "endif":
            return
        if before.is_settled or not all(branch.is_taken for branch in self._branches):
            self._branches.append(_Branch(False, True, None))
            return
        test = {"ifdef": f"defined({rest})", "ifndef": f"!defined({rest})", "else": "1"}.get(name, rest)
        doubt = None if is_guard else next(self._unknown_in(test), None)
        holds = bool(doubt) or self._holds(test)
        self._branches.append(_Branch(holds, holds and not doubt, before.doubt or doubt))

    def _unknown_in(self, test: str) -> Iterator[str]:
        found = self.found
        for word in found.words(test):
            is_known = word in found.macros or word in self._undefined or word == "defined"
            if word in found.doubtful or not (is_known or (self._knows_options and not _OF_THE_COMPILER.match(word))):
                yield found.doubtful.get(word, word)

    def _holds(self, test: str) -> bool:
        if simple := re.fullmatch(r"(!?)defined\((\w+)\)", test):
            return (simple[2] in self.found.macros) != bool(simple[1])
        made = self.found.preprocessor(test)
        return bool(made.evalexpr(made.tokenize(test))[0])


def _unescaped(text: str) -> str:
    return os.path.normpath(codecs.decode(text, "unicode_escape").encode("latin-1").decode(errors="replace"))


def _is_guard(directives: list[Directive], index: int) -> bool:
    """`#ifndef X` and `#define X`, with no value."""
    opening, following = directives[index], directives[index + 1 : index + 2]
    return opening.name == "ifndef" and [each[1:] for each in following] == [("define", opening.rest)]


def definitions_at(
    path: str, text: str, options: Mapping[str, str] | None, include: Include, file: str, line: int
) -> Definitions:
    """Of a text that holds or includes that line. `options` are its -D constants, or None if they aren't known."""
    reading = _Reading(options, include, (file, line))
    reading.read(path, text)
    return reading.found
