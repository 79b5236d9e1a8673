"""A running debugger: commands are matched to results by token, and may be pipelined."""

from __future__ import annotations

import contextlib
import itertools
import os
import signal
import subprocess
import time
from collections import deque
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Protocol, TextIO

import anyio
from anyio.abc import Process

from gpu_dap.mi.records import DebuggerError, Output, Record, parse_line
from gpu_dap.model.errors import UserError


class DebuggerGone(UserError):
    """The debugger has exited or hung, and answers nothing more."""


class Listener(Protocol):
    def on_record(self, record: Record) -> None: ...

    def on_output(self, output: Output) -> None: ...


@dataclass
class _Batch:
    owed: int
    results: list[Record] = field(default_factory=list)
    done: anyio.Event = field(default_factory=anyio.Event)


class Debugger:
    def __init__(self, process: Process, patience: float, log: TextIO | None) -> None:
        self._process = process
        self._patience = patience
        self._log = log
        self._tokens = itertools.count(1)
        self._pending: dict[int, _Batch] = {}
        self._printed: list[Output] = []
        self._last_words: deque[str] = deque(maxlen=8)
        self._last_heard = time.monotonic()
        self._writing = anyio.Lock(fast_acquire=True)
        self.gone: str | None = None

    @classmethod
    async def start(
        cls, argv: Sequence[str], env: Mapping[str, str], cwd: str, patience: float, log: TextIO | None = None
    ) -> Debugger:
        try:
            # Its own session keeps a terminal's Ctrl-C away, and lets us end all that it started.
            process = await anyio.open_process(argv, env=env, cwd=cwd, stderr=subprocess.STDOUT, start_new_session=True)
        except OSError as error:
            raise UserError(
                f"The debugger {argv[0]} can't be started: {error.strerror}. Check `debuggerPath`."
            ) from None
        return cls(process, patience, log)

    async def send(self, command: str) -> Record:
        """The command's result; an error result is raised."""
        return (await self.pipeline([command]))[0].check()

    async def pipeline(self, commands: Sequence[str]) -> list[Record]:
        """Run commands back to back, with no others between them. Error results are returned."""
        if any("\n" in command or "\r" in command for command in commands):
            raise UserError("A debugger command can't span lines.")
        if not commands:
            return []
        assert self._process.stdin is not None
        batch = _Batch(len(commands))
        async with self._writing:
            if self.gone:
                raise DebuggerGone(self.gone)
            if not self._pending:
                self._last_heard = time.monotonic()
            tokens = [next(self._tokens) for _ in commands]
            self._pending.update(dict.fromkeys(tokens, batch))
            text = "".join(f"{token}{command}\n" for token, command in zip(tokens, commands, strict=True))
            self._record(">", text)
            # Once promised a result, a command has to be sent. A broken pipe is noticed by the reader.
            with anyio.CancelScope(shield=True), contextlib.suppress(OSError, anyio.BrokenResourceError):
                await self._process.stdin.send(text.encode())
        await batch.done.wait()
        if batch.owed:
            raise DebuggerGone(self.gone)
        return batch.results

    async def listen(self, listener: Listener, on_gone: Callable[[str], None]) -> None:
        """Read the debugger's output until it ends."""
        assert self._process.stdout is not None
        async with anyio.create_task_group() as tasks:
            tasks.start_soon(self._watch)
            partial = bytearray()
            with contextlib.suppress(anyio.ClosedResourceError):
                async for chunk in self._process.stdout:
                    self._last_heard = time.monotonic()
                    lines, newline, rest = chunk.rpartition(b"\n")
                    if newline:
                        for line in (partial + lines).decode(errors="replace").split("\n"):
                            self._take(line.removesuffix("\r"), listener)
                        partial.clear()
                    partial += rest
            tasks.cancel_scope.cancel()
        words = "".join(self._last_words).strip()[-600:]
        self._give_up("The debugger exited unexpectedly." + (f" Its last words: {words}" if words else ""))
        on_gone(self.gone or "")

    def _take(self, line: str, listener: Listener) -> None:
        parsed = parse_line(line)
        if parsed is None:
            return
        self._record("<", line)
        if isinstance(parsed, Output):
            if parsed.is_warning:
                self._last_words.append(parsed.text)
            if self._pending:
                self._printed.append(parsed)
            else:
                listener.on_output(parsed)
        elif parsed.marker == "^" and parsed.token in self._pending:
            self._finish(parsed.token, parsed)
        else:
            if parsed.marker == "^":
                parsed.warnings = "".join(self._last_words)
            # A notice that is garbled tells nothing, and the next one may be whole.
            with contextlib.suppress(DebuggerError, KeyError, TypeError):
                listener.on_record(parsed)

    def _finish(self, token: int, result: Record) -> None:
        result.console = "".join(output.text for output in self._printed if not output.is_warning)
        result.warnings = "".join(output.text for output in self._printed if output.is_warning)
        self._printed.clear()
        self._last_words.clear()
        # The debugger answers in order, so an earlier command's result was lost in garbled output.
        while self._pending:
            oldest = next(iter(self._pending))
            batch = self._pending.pop(oldest)
            lost = Record(oldest, "^", "error", 'msg="The debugger\'s answer was garbled. Try again."')
            batch.results.append(result if oldest == token else lost)
            batch.owed -= 1
            if not batch.owed:
                batch.done.set()
            if oldest == token:
                return

    async def _watch(self) -> None:
        while self._process.returncode is None:
            await anyio.sleep(min(1.0, self._patience / 4))
            if self._pending and time.monotonic() - self._last_heard > self._patience:
                self._give_up(
                    f"The debugger gave no answer for {self._patience:g} s and was ended. "
                    "If it was only slow, raise `debuggerTimeout`."
                )
                break
        self._kill()

    def _give_up(self, reason: str) -> None:
        self.gone = self.gone or reason
        for batch in self._pending.values():
            batch.done.set()
        self._pending.clear()

    def _kill(self) -> None:
        with contextlib.suppress(ProcessLookupError):
            os.killpg(self._process.pid, signal.SIGKILL)

    def _record(self, direction: str, text: str) -> None:
        if self._log:
            self._log.writelines(f"{direction} {line}\n" for line in text.splitlines())

    @property
    def busy(self) -> bool:
        return bool(self._pending)

    async def close(self) -> None:
        """Ask the debugger to leave, so that it tidies up, and end it if it doesn't."""
        with anyio.move_on_after(3, shield=True), contextlib.suppress(DebuggerGone):
            await self.pipeline(["-gdb-exit"])
            await self._process.wait()
        self._give_up("The session has ended.")
        if self._process.returncode is None:
            self._kill()
        with anyio.CancelScope(shield=True):
            await self._process.aclose()
