"""A running debugger: commands are matched to results by token, and may be pipelined."""

from __future__ import annotations

import asyncio
import contextlib
import itertools
import signal
import time
from collections import defaultdict, deque
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import TextIO, cast

import anyio

from gpu_dap.mi.machine import Machine
from gpu_dap.mi.records import DebuggerError, Output, Record, parse_line
from gpu_dap.model.errors import UserError

Commands = tuple[str, ...]

# The kind of the last record, which is our own.
GONE = "gone"

# Editors ask for these at every stop, and they change nothing.
_HARMLESS = ("-thread-info", "-stack-list-")


class DebuggerGone(UserError):
    """The debugger has exited or hung, and answers nothing more."""


@dataclass(eq=False)
class _Batch:
    owed: int
    results: list[Record] = field(default_factory=list)
    done: asyncio.Future[None] = field(default_factory=asyncio.Future)

    def settle(self) -> None:
        if not self.done.cancelled():
            self.done.set_result(None)


class Debugger(asyncio.SubprocessProtocol):
    """Output is taken in a callback: a task that read a stream would cost more than most commands do."""

    _process: asyncio.SubprocessTransport

    def __init__(self, path: str, machine: Machine, patience: float, log: TextIO | None) -> None:
        self.path, self.machine = path, machine
        self._patience = patience
        self._log = log
        self._listening = False
        self._subscribers: dict[str, list[Callable[[Record], None]]] = defaultdict(list)
        self._readers: list[Callable[[Output], None]] = []
        self._warned: list[Callable[[str], None]] = []
        self._tokens = itertools.count(1)
        self._pending: dict[int, _Batch] = {}
        self._ahead: dict[Commands, _Batch] = {}
        self._unread = bytearray()
        self._printed: list[Output] = []
        self._last_words: deque[str] = deque(maxlen=8)
        self._last_heard = time.monotonic()
        self._silent, self._exited = anyio.Event(), anyio.Event()
        self.gone: str | None = None
        # While it is a list, each batch that is asked for is added to it.
        self.noted: list[Commands] | None = None

    def subscribe(self, kind: str, take: Callable[[Record], None]) -> None:
        """Be told of each record of a kind, such as `*stopped`, that answers no command, or of `^running`."""
        self._subscribers[kind].append(take)

    def subscribe_to_output(self, take: Callable[[Output], None]) -> None:
        """Most of its chatter repeats what the editor already shows; `logFile` keeps it."""
        self._readers.append(take)

    def subscribe_to_warnings(self, take: Callable[[str], None]) -> None:
        """Those that come with a command's result, too."""
        self._warned.append(take)

    async def send(self, command: str) -> Record:
        """The command's result; an error result is raised."""
        return (await self.pipeline([command]))[0].check()

    async def pipeline(self, commands: Sequence[str]) -> list[Record]:
        """Run commands back to back, with no others between them. Error results are returned."""
        if not commands:
            return []
        key = tuple(commands)
        if self.noted is not None:
            self.noted.append(key)
        if not (batch := self._ahead.pop(key, None)):
            if self._ahead and not all(command.startswith(_HARMLESS) for command in commands):
                self._ahead.clear()
            (batch,) = self._submit([key])
        await batch.done
        if batch.owed:
            raise DebuggerGone(self.gone)
        return batch.results

    def ask_ahead(self, batches: Sequence[Commands]) -> None:
        """Send batches that only read. `pipeline` gives their results, until it sends what might outdate them."""
        self._ahead = dict(zip(batches, self._submit(batches), strict=True))

    def _submit(self, batches: Sequence[Commands]) -> list[_Batch]:
        if any("\n" in command or "\r" in command for commands in batches for command in commands):
            raise UserError("A debugger command can't span lines.")
        if self.gone:
            raise DebuggerGone(self.gone)
        if not self._pending:
            self._last_heard = time.monotonic()
        made, lines = [_Batch(len(commands)) for commands in batches], []
        for batch, commands in zip(made, batches, strict=True):
            for command in commands:
                self._pending[token := next(self._tokens)] = batch
                lines.append(f"{token}{command}\n")
        text = "".join(lines)
        self._record(">", text)
        # A broken pipe is noticed by the reading side.
        cast(asyncio.WriteTransport, self._process.get_pipe_transport(0)).write(text.encode())
        return made

    async def listen(self) -> None:
        """Pass on the debugger's output until it ends, and `gone` says why."""
        self._listening = True
        self._take_lines()
        while not self._silent.is_set():
            with anyio.move_on_after(min(1.0, self._patience / 4)):
                await self._silent.wait()
            if self._pending and time.monotonic() - self._last_heard > self._patience:
                self.abandon(
                    f"The debugger gave no answer for {self._patience:g} s and was ended. "
                    "If it was only slow, raise `debuggerTimeout`."
                )
        # It was kept for a result that will never come, and may say why.
        for output in self._printed:
            self._pass_on(output)
        words = "".join(self._last_words).strip()[-600:]
        self.give_up("The debugger exited unexpectedly." + (f" Its last words: {words}" if words else ""))

    def _pass_on(self, output: Output) -> None:
        for take in self._readers:
            take(output)

    def connection_made(self, transport: asyncio.BaseTransport) -> None:
        self._process = cast(asyncio.SubprocessTransport, transport)

    def pipe_data_received(self, fd: int, data: bytes | str) -> None:
        assert isinstance(data, bytes)
        self._last_heard = time.monotonic()
        self._unread += data
        if self._listening and b"\n" in data:
            self._take_lines()

    def pipe_connection_lost(self, fd: int, exc: Exception | None) -> None:
        if fd == 1:
            self._silent.set()

    def process_exited(self) -> None:
        self._exited.set()
        # Whatever it started would keep its output open.
        self._kill()

    def _take_lines(self) -> None:
        lines, _, self._unread = self._unread.rpartition(b"\n")
        for line in lines.decode(errors="replace").split("\n"):
            self._take(line.removesuffix("\r"))

    def _take(self, line: str) -> None:
        parsed = parse_line(line)
        if parsed is None:
            return
        self._record("<", line)
        if isinstance(parsed, Output):
            if parsed.is_warning:
                self._last_words.append(parsed.text)
                for take in self._warned:
                    take(parsed.text)
            if self._pending:
                self._printed.append(parsed)
            else:
                self._pass_on(parsed)
        elif parsed.marker == "^" and parsed.token in self._pending:
            self._finish(parsed.token, parsed)
            if parsed.name == "running":
                self._publish(parsed)
        else:
            if parsed.marker == "^":
                parsed.warnings = "".join(self._last_words)
            self._publish(parsed)

    def _publish(self, record: Record) -> None:
        for take in self._subscribers.get(record.marker + record.name, ()):
            # A notice that is garbled tells nothing, and the next one may be whole.
            with contextlib.suppress(DebuggerError, KeyError, TypeError):
                take(record)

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
                batch.settle()
            if oldest == token:
                return

    def give_up(self, reason: str) -> None:
        if not self.gone:
            self.gone = reason
            self._publish(Record(None, "", GONE, ""))
        for batch in set(self._pending.values()):
            batch.settle()
        self._pending.clear()

    def abandon(self, reason: str) -> None:
        self.give_up(reason)
        self._kill()

    def _kill(self) -> None:
        self.machine.signal(-self._process.get_pid(), signal.SIGKILL)

    def _record(self, direction: str, text: str) -> None:
        if self._log:
            self._log.writelines(f"{direction} {line}\n" for line in text.splitlines())

    async def catch_up(self) -> None:
        """Wait until the debugger has finished whatever it is doing, and said so."""
        await self.pipeline(["-list-features"])

    def interrupt(self) -> None:
        """Press Ctrl-C, for when it takes no command."""
        self.machine.signal(self._process.get_pid(), signal.SIGINT)

    @property
    def busy(self) -> bool:
        return bool(self._pending)

    async def close(self) -> None:
        """Ask the debugger to leave, so that it tidies up, and end it if it doesn't."""
        with anyio.move_on_after(3, shield=True), contextlib.suppress(DebuggerGone):
            await self.pipeline(["-gdb-exit"])
            await self._exited.wait()
        self.give_up("The session has ended.")
        if not self._exited.is_set():
            self._kill()
        with anyio.CancelScope(shield=True):
            await self._exited.wait()
        self._process.close()
