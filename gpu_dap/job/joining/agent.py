"""`gpu-dap join`: runs a rank as its launcher would, with its debuggers beside it, for a session on any host."""

from __future__ import annotations

import asyncio
import contextlib
import os
import signal
import tempfile
from collections.abc import Mapping
from functools import partial
from pathlib import Path
from typing import cast

from gpu_dap import __version__
from gpu_dap.control.program import examine
from gpu_dap.job.arrival import Child, own_configuration
from gpu_dap.job.following.follower import Follower
from gpu_dap.job.joining.wire import GREETING_SECONDS, PROGRAM_FIELDS, VARIABLES, Invitation, Message, Wire
from gpu_dap.job.scratch import private_folder
from gpu_dap.mi.machine import OurMachine
from gpu_dap.model.config import Config
from gpu_dap.model.errors import UserError
from gpu_dap.targets import detect
from gpu_dap.targets.vendor import Vendor

_PASSED_ON = (signal.SIGTERM, signal.SIGINT, signal.SIGHUP, signal.SIGQUIT, signal.SIGUSR1, signal.SIGUSR2)


async def _connect(invitation: Invitation) -> Wire:
    """Only the session has the certificate, so any address that passes is the right one."""
    context = invitation.trusting()
    attempts = [
        asyncio.ensure_future(asyncio.open_connection(address, invitation.port, ssl=context))
        for address in invitation.addresses
    ]
    try:
        for attempt in asyncio.as_completed(attempts, timeout=GREETING_SECONDS):
            with contextlib.suppress(OSError):
                reader, writer = await attempt
                writer.write(invitation.secret.encode())
                return Wire(reader, writer)
    finally:
        for pending in attempts:
            pending.cancel()
        await asyncio.gather(*attempts, return_exceptions=True)
    raise UserError(
        f"{os.uname().nodename} can't reach the session at port {invitation.port} of "
        f"{', '.join(invitation.addresses)}. Its host must accept connections from the job's hosts."
    )


async def join(command: list[str]) -> int:
    """Gives the program's exit code, or the negative of the signal that ended it."""
    invitation = Invitation.find(os.environ)
    for name in VARIABLES:
        os.environ.pop(name, None)
    program = examine(Config(program=command[0], args=command[1:]))
    wire = await _connect(invitation)
    messages = wire.messages()
    if not (greeting := await anext(messages, None)) or greeting[0]["version"] != __version__:
        raise UserError("The session has ended, or has another version of gpu-dap. Install the same one on each host.")
    with private_folder() as scratch:
        agent = _Agent(wire, Config.model_validate(greeting[0]["config"]), Path(scratch))
        agent.follower.launch(program, ())
        for number in _PASSED_ON:
            asyncio.get_running_loop().add_signal_handler(number, agent.follower.signal_first, number)
        agent.follower.open_gate()

        async def serve() -> None:
            async for message, data in messages:
                await agent.take(message, data)

        tasks = [asyncio.ensure_future(serve()), asyncio.ensure_future(agent.finished.wait())]
        await asyncio.wait(tasks, return_when=asyncio.FIRST_COMPLETED)
        wire.close()
        await agent.close()
    return -signal.SIGKILL if agent.exit_code is None else agent.exit_code


class _Relay(asyncio.SubprocessProtocol):
    process: asyncio.SubprocessTransport

    def __init__(self, agent: _Agent, channel: int) -> None:
        self._agent, self._channel = agent, channel

    def connection_made(self, transport: asyncio.BaseTransport) -> None:
        self.process = cast(asyncio.SubprocessTransport, transport)

    def pipe_data_received(self, fd: int, data: bytes | str) -> None:
        self._agent.wire.send("output", cast(bytes, data), channel=self._channel)

    def process_exited(self) -> None:
        self._agent.machine.signal(-self.process.get_pid(), signal.SIGKILL)

    def connection_lost(self, exc: Exception | None) -> None:
        self.process.close()
        self._agent.wire.send("exited", channel=self._channel)
        self._agent.end_channel(self._channel)


class _Agent:
    def __init__(self, wire: Wire, config: Config, scratch: Path) -> None:
        self.wire, self._config, self.machine = wire, config, OurMachine(scratch)
        self.follower = Follower(config, scratch, self, outside={})
        self._channels = 0
        self._children: dict[int, tuple[Child, Vendor, str]] = {}
        self._relays: dict[int, _Relay] = {}
        self.exit_code: int | None = None
        self.finished = asyncio.Event()

    def on_child(self, child: Child) -> None:
        self._channels += 1
        vendor, folder = detect.choose(self._config, child.program), tempfile.mkdtemp(dir=self.machine.scratch)
        self._children[self._channels] = child, vendor, folder
        self.wire.send(
            "child",
            channel=self._channels,
            pid=child.pid,
            rank=child.rank,
            host=self.machine.name,
            scratch=folder,
            vendor=vendor.name,
            program={name: getattr(child.program, name) for name in PROGRAM_FIELDS}
            | {"env": os.environ | child.program.env},
        )

    def on_first_ended(self, exit_code: int) -> None:
        self.exit_code = exit_code
        self.end_channel(0)

    def end_channel(self, channel: int) -> None:
        self._children.pop(channel, None)
        self._relays.pop(channel, None)
        if self.exit_code is not None and not self._children:
            self.finished.set()

    def invitation(self) -> Mapping[str, str]:
        return {}

    async def take(self, message: Message, data: bytes) -> None:
        answer = partial(self.wire.send, "answer", number=message.get("number"))
        try:
            match message["kind"]:
                case "input" if relay := self._relays.get(message["channel"]):
                    cast(asyncio.WriteTransport, relay.process.get_pipe_transport(0)).write(data)
                case "signal":
                    self.machine.signal(message["pid"], message["signal"])
                case "fork":
                    self.follower.take_fork(message["pid"], message["is_vfork"], message["has_breakpoints"])
                case "exec":
                    self.follower.take_exec(message["pid"])
                case "start":
                    answer(pid=await self._start_debugger(message["channel"]))
                case "ending":
                    answer(code=await self.machine.ending(message["pid"]))
                case "read":
                    answer(await self.machine.read(Path(message["path"])))
                case "write":
                    await self.machine.write(Path(message["path"]), data)
                    answer()
        except (OSError, UserError) as error:
            answer(error=f"On {self.machine.name}: {error}")

    async def _start_debugger(self, channel: int) -> int:
        child, vendor, folder = self._children[channel]
        config = own_configuration(child, self._config)
        try:
            relay = await detect.start_debugger(vendor, config, child.program, folder, lambda _: _Relay(self, channel))
        except UserError:
            self.end_channel(channel)
            raise
        self._relays[channel] = relay
        return relay.process.get_pid()

    async def close(self) -> None:
        for relay in self._relays.values():
            self.machine.signal(-relay.process.get_pid(), signal.SIGKILL)
        await self.follower.close(spares_daemons=self.finished.is_set())
