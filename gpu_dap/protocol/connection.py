"""One editor, reached through a pair of file descriptors."""

from __future__ import annotations

import asyncio
import contextlib
import itertools
import json
import os
import re
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, field
from typing import TypeVar, cast

import anyio

from gpu_dap.model.errors import UserError
from gpu_dap.protocol.framing import Framer, FramingError, Json, Oversized, encode

# One of the types in `messages`.
Body = Mapping[str, object]
B = TypeVar("B", bound=Body)


@dataclass
class Request:
    seq: int
    command: str
    arguments: object = None


@dataclass
class _Awaited:
    arrived: anyio.Event = field(default_factory=anyio.Event)
    response: Json = field(default_factory=dict)


class Connection:
    """Writes block, so messages keep their order, and a slow editor slows the program's output."""

    def __init__(self, read_fd: int, write_fd: int) -> None:
        self._read_fd, self._write_fd = read_fd, write_fd
        self._seq = itertools.count(1)
        self._awaited: dict[int, _Awaited] = {}

    async def listen(self, take: Callable[[Request], None]) -> None:
        """Returns when the editor goes away. What isn't a request is answered with an error here."""
        loop, framer, ended = asyncio.get_running_loop(), Framer(), anyio.Event()

        def read() -> None:
            data = b""
            try:
                data = os.read(self._read_fd, 1 << 16)
                for request in filter(None, map(self._parse, framer.feed(data))):
                    take(request)
            except FramingError as error:
                self.fail(Request(0, ""), str(error))
                data = b""
            except OSError:
                pass
            if not data:
                loop.remove_reader(self._read_fd)
                ended.set()

        try:
            loop.add_reader(self._read_fd, read)
            await ended.wait()
        except PermissionError:
            # A plain file can't be waited for, and needn't be.
            while not ended.is_set():
                read()
                await anyio.lowlevel.checkpoint()
        finally:
            loop.remove_reader(self._read_fd)

    def _parse(self, body: bytes | Oversized) -> Request | None:
        if isinstance(body, Oversized):
            seq = re.search(rb'"seq"\s*:\s*(\d{1,18})', body.edges)
            command = re.search(rb'"command"\s*:\s*"([\w/]+)"', body.edges)
            self.fail(Request(int(seq[1]) if seq else 0, command[1].decode() if command else ""), body.complaint)
            return None
        try:
            message = json.loads(body)
        except (ValueError, RecursionError) as error:
            self.fail(Request(0, ""), f"The message is not valid JSON, or nests too deeply: {error}.")
            return None
        match message:
            case {"type": "request", "seq": int(number), "command": str(name)}:
                return Request(number, name, message.get("arguments"))
            case {"type": "response", "request_seq": int(number)} if number in self._awaited:
                self._awaited[number].response = message
                self._awaited[number].arrived.set()
                return None
            case {"seq": int(number)}:
                invalid = Request(number, "")
            case _:
                invalid = Request(0, "")
        self.fail(invalid, 'A request needs "type": "request", a whole number "seq" and a "command".')
        return None

    def succeed(self, request: Request, body: Body | None) -> None:
        self._respond(request, {"success": True, "body": body or {}})

    def fail(self, request: Request, message: str) -> None:
        # Editors treat braces in `format` as placeholders, so the text travels as a variable.
        error = {"id": 1, "format": "{text}" if "{" in message else message, "variables": {"text": message}}
        self._respond(request, {"success": False, "message": message, "body": {"error": error}})

    def event(self, name: str, body: Body | None = None) -> None:
        self.events(name, [body or {}])

    def events(self, name: str, bodies: Iterable[Body]) -> None:
        """With one write for all."""
        messages = ({"seq": next(self._seq), "type": "event", "event": name, "body": body} for body in bodies)
        self._write(b"".join(map(encode, messages)))

    async def ask(self, command: str, arguments: Json) -> Json:
        """Send the editor a reverse request and return the body of its response."""
        seq = self._send({"type": "request", "command": command, "arguments": arguments})
        awaited = self._awaited[seq] = _Awaited()
        try:
            await awaited.arrived.wait()
        finally:
            del self._awaited[seq]
        if not awaited.response.get("success"):
            raise UserError(f"The editor refused `{command}`: {awaited.response.get('message')}")
        return awaited.response.get("body") or {}

    def _respond(self, request: Request, outcome: Json) -> None:
        self._send({"type": "response", "request_seq": request.seq, "command": request.command} | outcome)

    def _send(self, message: Json) -> int:
        seq = next(self._seq)
        self._write(encode({"seq": seq} | message))
        return seq

    def _write(self, encoded: bytes) -> None:
        data = memoryview(encoded)
        # An editor that has gone is noticed by the reading side.
        with contextlib.suppress(OSError):
            while data:
                data = data[os.write(self._write_fd, data) :]


def present(body: B) -> B:
    """The body without its absent fields: DAP has no nulls."""
    return cast(B, {name: value for name, value in body.items() if value is not None})
