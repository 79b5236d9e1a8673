"""A terminal of the editor's as the program's standard streams, input included."""

from __future__ import annotations

import os
import sys
import tempfile
from pathlib import Path

import anyio

from gpu_dap.control.program import Program
from gpu_dap.model.errors import UserError
from gpu_dap.protocol.connection import Connection

_START_SECONDS = 60


class EditorTerminal:
    """The editor runs `relay.py`, which names a terminal through a pipe and lives until that pipe is closed."""

    def __init__(self, pipe: int) -> None:
        self._pipe: int | None = pipe
        self.paths: list[str] = []

    @classmethod
    async def open(cls, connection: Connection, console: str, program: Program, scratch: Path) -> EditorTerminal:
        name = Path(tempfile.mkdtemp(dir=scratch), "terminal")
        os.mkfifo(name, 0o600)
        pipe = os.open(name, os.O_RDONLY | os.O_NONBLOCK)
        terminal = cls(pipe)
        request = {
            "kind": "external" if console == "externalTerminal" else "integrated",
            "title": os.path.basename(program.path or "gpu-dap"),
            "cwd": program.cwd,
            "args": [sys.executable, "-I", "-S", str(Path(__file__).with_name("relay.py")), str(name)],
        }
        try:
            with anyio.move_on_after(_START_SECONDS):
                await connection.ask("runInTerminal", request)
                await anyio.wait_readable(pipe)
                if path := os.read(pipe, 4096).decode():
                    terminal.paths = [path] * 3
                    return terminal
            raise UserError("The editor's terminal did not start. Look at what it shows, or remove `console`.")
        except BaseException:
            terminal.close()
            raise

    def drain(self) -> None:
        """The output doesn't pass through the adapter."""

    def close(self) -> None:
        if self._pipe is not None:
            os.close(self._pipe)
            self._pipe = None
