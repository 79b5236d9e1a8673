"""Asks the debugger for a stop's locals while the editor is still asking for its stack.

An editor that opened the locals at one stop will do so at the next, and within a function that takes
the same commands. A wrong guess costs only the debugger's time.
"""

from __future__ import annotations

import contextlib
import re
from collections.abc import Iterator

from gpu_dap.mi.debugger import Commands, Debugger
from gpu_dap.model.lanes import Place

# These name their own thread, and leave nothing behind.
_REPEATABLE = re.compile(
    r"-(?:stack-list-variables|data-evaluate-expression|var-(?:create|delete)(?=.* peek\b)) --thread "
)
_MAX_BATCHES = 16


class ReadAhead:
    def __init__(self, mi: Debugger) -> None:
        self._mi = mi
        self._here: tuple[Place, str] | None = None
        self._batches: list[Commands] = []

    def on_stop(self, place: Place, function: str) -> None:
        if self._batches and self._here == (place, function):
            self._mi.ask_ahead(self._batches)
        self._here, self._batches = (place, function), []

    @contextlib.contextmanager
    def learning(self, place: Place) -> Iterator[None]:
        """Around the reading of locals. A lane's can't be read without changing what the debugger has selected."""
        noted = self._mi.noted = []
        try:
            yield
        finally:
            self._mi.noted = None
        if self._here and place == self._here[0] and not place.lane:
            self._batches = [batch for batch in noted[:_MAX_BATCHES] if all(map(_REPEATABLE.match, batch))]
