"""Source paths as the debugger has them, and as the editor does."""

from __future__ import annotations

import os
from collections.abc import Iterable, Mapping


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
