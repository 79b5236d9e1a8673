"""Finds a debugger's breakpoints in a process, its internal ones too, by comparing the code with what it was."""

from __future__ import annotations

import contextlib
import mmap
import re
import struct
from collections.abc import Collection, Iterator
from pathlib import Path
from typing import NamedTuple

from gpu_dap.job.following.tracee import Tracee
from gpu_dap.job.rescue.handler import TRAP
from gpu_dap.job.rescue.holding import tasks_of

_EXECUTABLE = re.compile(r"^(\w+)-(\w+) .(.)xp \w+ \S+ (\d+) ", re.MULTILINE)
_MAX_COPY = 1 << 24
# A breakpoint is one byte. A change that has others within this distance is something else, such as a relocation.
_NEAR = 3
# In an entry of `pagemap`.
_PRESENT_OR_SWAPPED, _OF_FILE = 3 << 62, 1 << 61
_MADVISE, _DONTNEED, _DONTNEED_LOCKED = 28, 4, 24


class _Mapping(NamedTuple):
    span: range
    is_writable: bool
    has_file: bool


class Code:
    def __init__(self, tracee: Tracee) -> None:
        self._tracee = tracee
        # Of code that no file has, by address.
        self._copies: dict[int, bytes] = {}

    def _mappings(self) -> list[_Mapping]:
        return [
            _Mapping(range(int(start, 16), int(end, 16)), writing == "w", inode != "0")
            for start, end, writing, inode in _EXECUTABLE.findall(self._tracee.maps())
        ]

    def copy(self, sites: Collection[int]) -> None:
        """At a halt, when there are no breakpoints in it. A step's own lie near the thread, if not in a file."""
        places = {*sites, *self._thread_addresses()}
        wanted: list[range] = []
        for span, is_writable, has_file in self._mappings():
            if has_file and not is_writable:
                continue
            if is_writable or len(span) > _MAX_COPY:
                wanted += [range(site, site + 1) for site in sites if site in span]
            elif any(place in span for place in places):
                wanted.append(span)
        self._copies = {span.start: self._tracee.read(span.start, len(span)) for span in wanted}

    def _thread_addresses(self) -> Iterator[int]:
        for task in tasks_of(self._tracee.pid):
            with contextlib.suppress(OSError, ValueError):
                yield int(Path(f"/proc/{task}/syscall").read_text().split()[-1], 16)

    def remove_breakpoints(self, task: int) -> None:
        """Every thread must be held."""
        tracee = self._tracee
        for start, original in self._copies.items():
            # It may have been unmapped since.
            with contextlib.suppress(OSError):
                for offset in _breakpoints(tracee.read(start, len(original)), original):
                    tracee.write(start + offset, original[offset : offset + 1])
        for page in list(self._changed_pages()):
            now = bytearray(tracee.read(page, mmap.PAGESIZE))
            # The file may have been replaced since, but a page that is dropped comes from the one that was mapped.
            if tracee.system_call(task, _MADVISE, page, len(now), _DONTNEED):
                tracee.system_call(task, _MADVISE, page, len(now), _DONTNEED_LOCKED)
            original = tracee.read(page, len(now))
            for offset in _breakpoints(bytes(now), original):
                now[offset] = original[offset]
            if now != original:
                tracee.write(page, bytes(now))

    def _changed_pages(self) -> Iterator[int]:
        """Of files' code."""
        with open(f"/proc/{self._tracee.pid}/pagemap", "rb") as table:
            for span, is_writable, has_file in self._mappings():
                pages = span[:: mmap.PAGESIZE] if has_file and not is_writable else range(0)
                table.seek(8 * (pages.start // mmap.PAGESIZE))
                for page, (entry,) in zip(pages, struct.iter_unpack("<Q", table.read(8 * len(pages))), strict=True):
                    if entry & _PRESENT_OR_SWAPPED and not entry & _OF_FILE:
                        yield page


def _breakpoints(now: bytes, original: bytes) -> Iterator[int]:
    for offset in (found.start() for found in re.finditer(bytes([TRAP]), now)):
        near = slice(max(0, offset - _NEAR), offset + _NEAR + 1)
        if original[offset] != TRAP and all(a in (b, TRAP) for a, b in zip(now[near], original[near], strict=False)):
            yield offset
