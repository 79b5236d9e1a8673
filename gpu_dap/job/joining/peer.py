"""The session's end of one `gpu-dap join`: a machine whose debuggers and files are reached through it."""

from __future__ import annotations

import asyncio
import itertools
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any, TextIO

from gpu_dap import __version__
from gpu_dap.control.program import Program, with_sources
from gpu_dap.job.arrival import Arrival, Child, own_configuration
from gpu_dap.job.joining.wire import Message, Wire
from gpu_dap.mi.debugger import Debugger, DebuggerGone
from gpu_dap.mi.endings import Ending
from gpu_dap.mi.machine import Machine
from gpu_dap.model.config import Config
from gpu_dap.model.processes import Identity
from gpu_dap.targets import detect


class Peer:
    def __init__(self, wire: Wire, config: Config, admit: Callable[[Arrival], None]) -> None:
        self._wire, self._config, self._admit = wire, config, admit
        self._numbers = itertools.count()
        self._asked: dict[int, asyncio.Future[tuple[Message, bytes]]] = {}
        # By their channels.
        self._debuggers: dict[int, tuple[Debugger, Identity]] = {}
        self.is_lost = False
        self.send = wire.send

    async def serve(self) -> list[Identity]:
        """Until the connection ends. Gives the processes that were lost with it."""
        self.send("welcome", version=__version__, config=self._config.model_dump(mode="json", exclude_defaults=True))
        async for message, data in self._wire.messages():
            self._take(message, data)
        self.is_lost = True
        for future in self._asked.values():
            if not future.done():
                future.set_result(({"error": "The connection to its host is lost."}, b""))
        for debugger, identity in self._debuggers.values():
            debugger.give_up(f"The connection to {identity.host} is lost.")
            _end(debugger)
        return [identity for _, identity in self._debuggers.values()]

    def _take(self, message: Message, data: bytes) -> None:
        match message["kind"]:
            case "output":
                self._debuggers[message["channel"]][0].pipe_data_received(1, data)
            case "exited":
                _end(self._debuggers.pop(message["channel"])[0])
            case "answer" if not (future := self._asked.pop(message["number"])).done():
                future.set_result((message, data))
            case "child":
                self._admit(self._arrival(message))

    async def ask(self, kind: str, data: bytes = b"", **fields: object) -> tuple[Message, bytes]:
        if self.is_lost:
            raise DebuggerGone("The connection to its host is lost.")
        future = self._asked[number := next(self._numbers)] = asyncio.Future()
        self.send(kind, data, number=number, **fields)
        answer, data = await future
        if "error" in answer:
            raise DebuggerGone(answer["error"])
        return answer, data

    def _arrival(self, message: Message) -> Arrival:
        sets = {name: frozenset(message["program"][name]) for name in ("sections", "libraries", "modules")}
        program = with_sources(Program(**message["program"] | sets, is_followed=True), self._config)
        child = Child(message["pid"], message["rank"], program)
        vendor = next(each for each in detect.VENDORS if each.name == message["vendor"])
        machine = _TheirMachine(self, message["host"], Path(message["scratch"]))
        start = partial(self._start_debugger, message["channel"], child)
        return Arrival(child, own_configuration(child, self._config), vendor, lambda _: machine, start, self)

    async def _start_debugger(self, channel: int, child: Child, machine: Machine, log: TextIO | None) -> Debugger:
        debugger = Debugger("", machine, self._config.debugger_timeout, log)
        debugger.connection_made(transport := _Channel(self, channel))
        self._debuggers[channel] = debugger, Identity(child.pid, child.rank, machine.name)
        try:
            transport.pid = (await self.ask("start", channel=channel))[0]["pid"]
        except DebuggerGone:
            self._debuggers.pop(channel, None)
            raise
        return debugger

    def take_fork(self, pid: int, is_vfork: bool, has_breakpoints: bool) -> None:
        self.send("fork", pid=pid, is_vfork=is_vfork, has_breakpoints=has_breakpoints)

    def take_exec(self, pid: int) -> None:
        self.send("exec", pid=pid)


def _end(debugger: Debugger) -> None:
    debugger.pipe_connection_lost(1, None)
    debugger.process_exited()


class _Channel(asyncio.SubprocessTransport):
    """A debugger's process, and its standard input."""

    def __init__(self, peer: Peer, number: int) -> None:
        self._peer, self._number = peer, number
        self.pid = 0

    def get_pid(self) -> int:
        return self.pid

    def get_pipe_transport(self, fd: int) -> Any:
        return self

    def write(self, data: bytes) -> None:
        self._peer.send("input", data, channel=self._number)

    def close(self) -> None:
        pass


class _TheirMachine:
    is_ours = False

    def __init__(self, peer: Peer, name: str, scratch: Path) -> None:
        self._peer, self.name, self.scratch = peer, name, scratch

    @property
    def is_lost(self) -> bool:
        return self._peer.is_lost

    def signal(self, pid: int, number: int) -> None:
        if pid:
            self._peer.send("signal", pid=pid, signal=number)

    async def ending(self, pid: int) -> Ending:
        code: Ending = (await self._peer.ask("ending", pid=pid))[0]["code"]
        return code

    async def read(self, path: Path) -> bytes:
        return (await self._peer.ask("read", path=str(path)))[1]

    async def write(self, path: Path, data: bytes) -> None:
        await self._peer.ask("write", data, path=str(path))
