"""Paths and line numbers, between the editor's conventions and the debugger's."""

from __future__ import annotations

import os
from pathlib import Path
from typing import TYPE_CHECKING
from urllib.parse import unquote, urlparse

from gpu_dap.model.errors import UserError
from gpu_dap.model.handles import Handles
from gpu_dap.model.paths import SourceMap
from gpu_dap.protocol.dispatch import Arguments
from gpu_dap.protocol.framing import Json

if TYPE_CHECKING:
    from gpu_dap.session.session import Session


class SourceArgument(Arguments):
    path: str | None = None
    source_reference: int = 0


class Sources:
    def __init__(self, session: Session) -> None:
        self._session = session
        self._served: Handles[str] = Handles("source reference", "Ask for `stackTrace` again.")
        # The editor's own name for each file that it has named, so that a link doesn't open a second tab.
        self._spellings: dict[str, str] = {}

    @property
    def _map(self) -> SourceMap:
        return SourceMap(self._session.config.source_file_map)

    def line_in(self, line: int) -> int:
        return line + (not self._session.editor.lines_start_at1)

    def line_out(self, line: int) -> int:
        return max(0, line - (not self._session.editor.lines_start_at1))

    def path_in(self, source: SourceArgument) -> str:
        if source.source_reference:
            return self._served[source.source_reference]
        if not source.path or "\0" in source.path:
            raise UserError("The source has no usable `path`.")
        path = unquote(urlparse(source.path).path) if source.path.startswith("file://") else source.path
        if os.path.isabs(path):
            self._spellings[os.path.realpath(path)] = path
        return path

    def built(self, local: str) -> str:
        return self._map.built(local)

    def local(self, built: str) -> str:
        path = self._map.local(built)
        if not os.path.isabs(path):
            return path
        plain = os.path.normpath(path)
        real = os.path.realpath(path)
        return self._spellings.get(real) or (plain if os.path.realpath(plain) == real else real)

    def describe(self, built: str) -> Json:
        path, name = self.local(built), os.path.basename(built)
        if Path(built).is_relative_to(self._session.scratch):
            return {
                "name": name,
                "sourceReference": self._served.number(built),
                "origin": "kernel source in memory",
            }
        shown = Path(path).as_uri() if self._session.editor.path_format == "uri" and os.path.isabs(path) else path
        source = {"name": os.path.basename(path), "path": shown}
        return source if os.path.exists(path) else source | {"presentationHint": "deemphasize"}

    def explain_if_missing(self, built: str) -> None:
        if os.path.isabs(built) and not os.path.exists(self.local(built)):
            self._session.say(
                f"The source file {built} is not there. If it has moved, say where in `sourceFileMap`: "
                f'{{"{os.path.dirname(built)}": "/its/folder/now"}}.',
                once=True,
            )

    def content(self, reference: int) -> str:
        path = self._served[reference]
        try:
            return Path(path).read_text(encoding="utf-8-sig", errors="replace")
        except OSError as error:
            raise UserError(f"{path} can't be read: {error.strerror}.") from None
