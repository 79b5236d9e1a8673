"""Finds the user's files in the text of a kernel, and marks them with `#line`."""

from __future__ import annotations

import functools
import itertools
import os
import re
import time
import zlib
from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

from gpu_dap.control.debuggee import Debuggee
from gpu_dap.control.program import Program
from gpu_dap.control.sources import read_text
from gpu_dap.mi.commands import quote
from gpu_dap.model.breakpoints import SourceLine
from gpu_dap.model.lanes import Frame

KERNEL_SUFFIXES = (".cl", ".ocl", ".clc", ".clh", ".opencl", ".cu", ".cuh")
_MAX_PROGRAM = 32 << 20
_MAX_ENTRIES = 20_000
_SETTLED_SECONDS = 2
_QUOTED_LINE = re.compile(r"""(?:[^"']*[=(,])?\s*[rbf]?(["'])(.*?)(?:\\r)?\\n\s*\1[\s\\;,)+}]*""")
_PLACEHOLDER = re.compile(r"%[(a-z]|\{\w*\}|\{\{|\}\}|\$\{?\w|%%|\\")
_STRING = re.compile(r"""//.*|/\*(?s:.*?)\*/|'(?:[^'\\\n]|\\.)'|(R"(\w*)\((?s:.*?)\)\2"|"(?:[^"\\\n]|\\(?s:.))*")""")


@dataclass(frozen=True)
class _Match:
    """Lines `lines` of the kernel are those of `path` from line `first`, which counts from 1."""

    path: Path
    lines: range
    first: int
    score: tuple[bool, int]


@dataclass(frozen=True)
class _Listing:
    size: int
    kernels: list[Path]
    folders: list[str]


def kernel_files(folders: Iterable[Path]) -> Iterator[Path]:
    """Kernel sources in and under the folders, the nearest first. A huge tree is searched in part."""
    waiting = list(dict.fromkeys(map(str, folders)))
    entries = 0
    for folder in waiting:
        try:
            changed = os.stat(folder).st_ctime
            # A file system's clock is coarse, so a folder that has just changed may do so again unnoticed.
            listing = _list(folder) if changed > time.time() - _SETTLED_SECONDS else _listed_at(folder, changed)
        except OSError:
            continue
        entries += listing.size
        yield from listing.kernels
        if entries > _MAX_ENTRIES:
            return
        waiting += listing.folders


def _list(folder: str) -> _Listing:
    found = sorted(os.scandir(folder), key=lambda entry: entry.name)
    return _Listing(
        len(found),
        [Path(entry) for entry in found if entry.name.endswith(KERNEL_SUFFIXES)],
        [entry.path for entry in found if entry.is_dir(follow_symlinks=False) and entry.name[0] != "."],
    )


@functools.lru_cache(maxsize=_MAX_ENTRIES)
def _listed_at(folder: str, changed: float) -> _Listing:
    """Some programs build hundreds of kernels, and each is looked for."""
    return _list(folder)


def lies_in_string(path: str, line: int) -> bool:
    """Whether a line of a C or C++ file is the text of a kernel, and so has no host code."""
    text = read_text(Path(path))
    lines = text.split("\n")
    if "kernel" not in text or line > len(lines):
        return False
    start = sum(len(before) + 1 for before in lines[: line - 1]) + len(lines[line - 1]) - len(lines[line - 1].lstrip())
    return any(match[1] and match.start() <= start < match.end() for match in _STRING.finditer(text))


def _unquoted(line: str) -> str:
    if literal := _QUOTED_LINE.fullmatch(line):
        return literal[2].replace('\\"', '"').replace("\\t", " ").replace("\\\\", "\\").strip()
    return line.removesuffix("\\n\\").strip()


def _match(kernel: list[str], path: Path) -> _Match | None:
    """A whole file must be there to the letter; a string in a host file may have had blanks filled in."""
    raw = [line.strip() for line in read_text(path).split("\n")]
    is_kernel_file = path.suffix in KERNEL_SUFFIXES
    lines = raw if is_kernel_file else [_unquoted(line) for line in raw]
    positions = defaultdict(list)
    for index, line in enumerate(lines):
        if len(line) > 3:
            positions[line].append(index)
    shifts = Counter(at - index for index, line in enumerate(kernel) for at in positions.get(line, [])[:50])
    matches = (_align(kernel, lines, shift, path, is_kernel_file) for shift, _ in shifts.most_common(4))
    return max(filter(None, matches), key=lambda match: match.score, default=None)


def _align(kernel: list[str], lines: list[str], shift: int, path: Path, whole_only: bool) -> _Match | None:
    shared = range(max(0, -shift), min(len(kernel), len(lines) - shift))
    # Files that are joined without a newline share a line.
    same = [i for i in shared if kernel[i] and kernel[i] == lines[i + shift]]
    written = [index - shift for index, line in enumerate(lines) if line]
    if not same:
        return None
    if all(i in shared and lines[i + shift] in kernel[i] for i in written) and len(same) >= len(written) - 2:
        edges_only = set(written) - set(same) <= {written[0], written[-1]}
        return (
            _Match(path, range(written[0], written[-1] + 1), written[0] + shift + 1, (True, len(same)))
            if edges_only
            else None
        )
    first, last = same[0], same[-1]
    # The string's first and last lines share theirs with the quotes.
    first -= first - 1 in shared and bool(kernel[first - 1]) and lines[first - 1 + shift].endswith(kernel[first - 1])
    last += last + 1 in shared and bool(kernel[last + 1]) and lines[last + 1 + shift].startswith(kernel[last + 1])
    differing = [lines[i + shift] for i in range(same[0], same[-1]) if kernel[i] != lines[i + shift]]
    has_code = any("{" in kernel[i] for i in range(first, last + 1)) and any(
        "}" in kernel[i] for i in range(first, last + 1)
    )
    if whole_only or not has_code or len(differing) > len(same) or not all(map(_PLACEHOLDER.search, differing)):
        return None
    if not any(re.search(r"\w\s*\(", kernel[i]) for i in range(first, last + 1)):
        return None
    return _Match(path, range(first, last + 1), first + shift + 1, (not differing, len(same)))


def mark_lines(source: bytes, candidates: Iterable[Path], unplaced: Path) -> tuple[bytes, bool]:
    """`source` with `#line` directives, and whether any of it is in a candidate; the rest is in `unplaced`."""
    lines = source.split(b"\n")
    kernel = [line.decode("utf-8-sig", errors="replace").strip() for line in lines]
    matches = sorted(
        filter(None, (_match(kernel, path) for path in dict.fromkeys(candidates))),
        key=lambda match: match.score[::-1],
        reverse=True,
    )
    origins = [(unplaced, index + 1) for index in range(len(lines))]
    for match in matches:
        if all(origins[index][0] == unplaced for index in match.lines[1:-1] or match.lines):
            for number, index in enumerate(match.lines, match.first):
                origins[index] = match.path, number
    marked = []
    for line, (before, (path, number)) in zip(lines, itertools.pairwise([(unplaced, -1), *origins]), strict=True):
        if before != (path, number - 1):
            marked.append(f"#line {number} {quote(str(path))}".encode())
        marked.append(line.removeprefix(b"\xef\xbb\xbf"))
    return b"\n".join(marked), bool(matches)


def trace(debuggee: Debuggee, stack: list[Frame], source: bytes, suffix: str) -> tuple[bytes, bool]:
    """`mark_lines` for the source that a thread is about to compile. The editor can ask for a copy of it."""
    program = debuggee.program
    locations = (binding.location for binding in debuggee.bindings.all.values())
    marked = [Path(location.path) for location in locations if isinstance(location, SourceLine)]
    callers = [Path(frame.file) for frame in stack if frame.file]
    # Of two files that hold the same text, the earlier wins.
    named = [Path(program.cwd, path) for path in [*marked, *program.files_named(), *callers]]
    folders = [Path(program.cwd), *(path.parent for path in named)]
    if program.path and not program.is_python:
        folders.append(Path(program.path).parent)
    copy = debuggee.scratch / f"kernel-{zlib.crc32(source):08x}{suffix}"
    copy.write_bytes(source)
    # No other file could win against one of these that has the very text, and a large tree takes long to search.
    text = source.decode("utf-8-sig", errors="replace")
    is_named = any(path.suffix in KERNEL_SUFFIXES and read_text(path) == text for path in named)
    others = [] if is_named else list(kernel_files(folders))
    spelled = _spelled_by(program, [*named[: len(marked)], *others])
    # A file with a breakpoint is most likely the original of the copy that a build has put beside the program.
    return mark_lines(source, [*sorted(named[: len(marked)], key=spelled), *named, *sorted(others, key=spelled)], copy)


def _spelled_by(program: Program, paths: Sequence[Path]) -> Callable[[Path], int]:
    """Lower for a file that the program, its script or its arguments name by a longer part of its path."""
    files = program.files_named() + ([Path(program.path)] if program.path and not program.is_python else [])
    small = (file for file in files if len(paths) > 1 and file.is_file() and file.stat().st_size < _MAX_PROGRAM)
    text = b"\0".join([*(file.read_bytes() for file in small), *map(os.fsencode, program.args)])

    def rank(path: Path) -> int:
        ends = (os.fsencode(os.path.join(*path.parts[-count:])) for count in range(1, len(path.parts) + 1))
        return -2 * sum(1 for _ in itertools.takewhile(text.__contains__, ends)) - (path.parent == Path(program.cwd))

    return rank
