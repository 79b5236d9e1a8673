"""`console: integratedTerminal`, with a pseudo-terminal in the editor's place."""

import asyncio
import contextlib
import os
import termios

import pytest

from gpu_dap.client import RequestFailed
from tests.editors.servers import running
from tests.support import session

pytestmark = pytest.mark.asyncio


async def asked_for_terminal(client):
    while not (asked := [message for message in client.seen if message.get("command") == "runInTerminal"]):
        await asyncio.sleep(0.02)
    return asked[0]


def respond(client, request, **outcome):
    client.transport.write({"type": "response", "request_seq": request["seq"], "command": "runInTerminal"} | outcome)


class Screen:
    def __init__(self):
        self.keyboard, self.device = os.openpty()
        os.set_blocking(self.keyboard, False)
        self.text = ""

    async def shows(self, text):
        while text not in self.text:
            await asyncio.sleep(0.02)
            with contextlib.suppress(BlockingIOError):
                self.text += os.read(self.keyboard, 4096).decode()


@contextlib.asynccontextmanager
async def in_terminal(**configuration):
    """On the way out: what the editor ran has ended, and has left the terminal as it found it."""
    screen = Screen()
    modes = termios.tcgetattr(screen.device)
    with contextlib.ExitStack() as cleanup:
        cleanup.callback(os.close, screen.keyboard)
        cleanup.callback(os.close, screen.device)
        async with session(supportsRunInTerminalRequest=True) as client:
            launched = asyncio.create_task(client.launch(console="integratedTerminal", **configuration))
            request = await asked_for_terminal(client)
            streams = dict.fromkeys(("stdin", "stdout", "stderr"), screen.device)
            helper = cleanup.enter_context(running(*request["arguments"]["args"], **streams))
            respond(client, request, success=True, body={})
            await launched
            await client.request("configurationDone")
            yield client, screen
        assert helper.wait(30) == 0
        assert termios.tcgetattr(screen.device) == modes


async def test_the_program_reads_what_is_typed(samples):
    async with in_terminal(program=samples) as (client, screen):
        await screen.shows("ready")
        os.write(screen.keyboard, "café\r".encode())
        await client.event("terminated")
        await screen.shows("yes\r\n")
        assert screen.text == "ready\r\ncafé\r\nhello café, on a terminal: yes\r\n"
        assert client.exit_code == 12


async def test_control_c_stops_the_program_in_the_debugger(samples):
    async with in_terminal(program=samples, args=["spin"]) as (client, screen):
        await screen.shows("ready")
        os.write(screen.keyboard, b"\x03")
        stop = await client.stopped()
        assert (stop.description, stop.frames[-1]["name"]) == ("Interrupt", "main")


async def test_a_refusal_is_reported_and_the_session_goes_on(samples):
    async with session(supportsRunInTerminalRequest=True) as client:
        launched = asyncio.create_task(client.launch(program=samples, externalConsole=True))
        request = await asked_for_terminal(client)
        assert request["arguments"]["kind"] == "external"
        respond(client, request, success=False, message="no xterm")
        with pytest.raises(RequestFailed, match="no xterm"):
            await launched
        await client.launch(program=samples, stopAtEntry=True)
        assert (await client.run()).function == "main"
