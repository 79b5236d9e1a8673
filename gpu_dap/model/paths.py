"""Source paths as the debugger has them, as this machine does, and as the editor does."""

from __future__ import annotations

import os
import re
from collections.abc import Iterable, Mapping
from pathlib import PurePath, PurePosixPath, PureWindowsPath


def _moved(path: str, moves: Iterable[tuple[str, str]]) -> str:
    for old, new in sorted(moves, key=lambda move: -len(move[0])):
        folder = old.rstrip("/")
        if path == folder or path.startswith(folder + "/"):
            return new.rstrip("/") + path[len(folder) :]
    return path


class SourceMap:
    def __init__(self, built_to_local: Mapping[str, str]) -> None:
        self._moves = list(built_to_local.items())

    def local(self, built: str) -> str:
        return _moved(os.path.normpath(built), self._moves) if self._moves else built

    def built(self, local: str) -> str:
        return _moved(local, [(new, old) for old, new in self._moves])


def _editors_path(path: str) -> PurePath:
    """The editor may be on Windows."""
    return PureWindowsPath(path) if re.match(r"[A-Za-z]:[\\/]|\\\\", path) else PurePosixPath(path)


class MachineMap:
    """Between this machine's folders and the editor's copies of them. A folder with no copy maps to None."""

    def __init__(self, ours_to_editors: Mapping[str, str | None]) -> None:
        self._folders = [(PurePosixPath(ours), theirs) for ours, theirs in ours_to_editors.items()]

    def to_editor(self, path: str) -> str | None:
        ours = PurePosixPath(path)
        for folder, copy in sorted(self._folders, key=lambda pair: -len(pair[0].parts)):
            if ours.is_relative_to(folder):
                return copy and str(_editors_path(copy).joinpath(*ours.relative_to(folder).parts))
        return None

    def from_editor(self, path: str) -> str:
        """A path that is in none of the editor's folders is taken to be one of ours already."""
        theirs = _editors_path(path)
        copies = [(folder, _editors_path(copy)) for folder, copy in self._folders if copy]
        for folder, copy in sorted(copies, key=lambda pair: -len(pair[1].parts)):
            if type(theirs) is type(copy) and theirs.is_relative_to(copy):
                return str(folder.joinpath(*theirs.relative_to(copy).parts))
        return path
