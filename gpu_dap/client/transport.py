"""Requests, responses and events, over the pipes of a server process."""

from __future__ import annotations

import asyncio
import contextlib
import itertools
import json
from collections.abc import Callable, Mapping, Sequence

from gpu_dap.protocol.framing import Framer, Json, encode


class RequestFailed(Exception):
    """The server answered with an error, whose message this is."""


class SessionEnded(Exception):
    """The program or the server ended before what was waited for."""


class Transport:
    def __init__(self, process: asyncio.subprocess.Process, on_message: Callable[[Json], None]) -> None:
        self.process = process
        self._on_message = on_message
        self._seq = itertools.count(1)
        self._responses: dict[int, asyncio.Future[Json]] = {}
        self._reader = asyncio.create_task(self._read())

    @classmethod
    async def start(
        cls,
        command: Sequence[str],
        env: Mapping[str, str] | None,
        pass_fds: Sequence[int],
        on_message: Callable[[Json], None],
    ) -> Transport:
        pipe = asyncio.subprocess.PIPE
        process = await asyncio.create_subprocess_exec(*command, stdin=pipe, stdout=pipe, env=env, pass_fds=pass_fds)
        return cls(process, on_message)

    async def _read(self) -> None:
        assert self.process.stdout
        framer = Framer(limit=1 << 30)
        try:
            while data := await self.process.stdout.read(1 << 16):
                for body in framer.feed(data):
                    assert isinstance(body, bytes)
                    message = json.loads(body)
                    self._on_message(message)
                    waiting = self._responses.pop(message.get("request_seq"), None)
                    if waiting and not waiting.done():
                        waiting.set_result(message)
        finally:
            self._on_message({})
            for waiting in self._responses.values():
                if not waiting.done():
                    waiting.set_exception(SessionEnded("The server has exited."))

    def write(self, message: Json) -> int:
        assert self.process.stdin
        seq = next(self._seq)
        self.process.stdin.write(encode({"seq": seq} | message))
        return seq

    def send(self, command: str, arguments: Json) -> tuple[int, asyncio.Future[Json]]:
        """The request's `seq`, and its response to come."""
        if self._reader.done():
            raise SessionEnded("The server has exited.")
        seq = self.write({"type": "request", "command": command, "arguments": arguments})
        response = self._responses[seq] = asyncio.get_running_loop().create_future()
        return seq, response

    async def close(self) -> None:
        """Closing its input makes the server tidy up and leave."""
        assert self.process.stdin
        self.process.stdin.close()
        try:
            await asyncio.wait_for(self.process.wait(), 45)
        finally:
            with contextlib.suppress(ProcessLookupError):
                self.process.kill()
            await self._reader
