"""The session's port for `gpu-dap join`. It exists only in a job that uses that."""

from __future__ import annotations

import asyncio
import contextlib
import datetime
import secrets
import socket
import ssl
from collections.abc import Callable
from pathlib import Path

import psutil
from cryptography import x509
from cryptography.hazmat.primitives import serialization
from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PrivateKey

from gpu_dap.job.arrival import Arrival
from gpu_dap.job.joining.peer import Peer
from gpu_dap.job.joining.wire import GREETING_SECONDS, SECRET_SIZE, Invitation, Wire
from gpu_dap.model.config import Config
from gpu_dap.model.processes import Identity, who

# The ranks of one host are lost within this time of each other, and are told of together.
_GATHERING_SECONDS = 0.2


def _credentials(scratch: Path) -> tuple[ssl.SSLContext, str]:
    """They live as long as the session, so the dates are only wide enough for any host's clock."""
    key, name = Ed25519PrivateKey.generate(), x509.Name([x509.NameAttribute(x509.NameOID.COMMON_NAME, "gpu-dap")])
    since, until = datetime.datetime(1970, 1, 1), datetime.datetime(9999, 1, 1)
    builder = x509.CertificateBuilder(name, name, key.public_key(), x509.random_serial_number(), since, until)
    pem = serialization.Encoding.PEM
    certificate = builder.sign(key, None).public_bytes(pem)
    file, context = scratch / "credentials", ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    file.write_bytes(
        certificate + key.private_bytes(pem, serialization.PrivateFormat.PKCS8, serialization.NoEncryption())
    )
    context.minimum_version = ssl.TLSVersion.TLSv1_3
    context.load_cert_chain(file)
    file.unlink()
    return context, certificate.decode()


def _addresses() -> list[str]:
    every = (each for interface in psutil.net_if_addrs().values() for each in interface)
    return [
        each.address for each in every if each.family in (socket.AF_INET, socket.AF_INET6) and "%" not in each.address
    ]


class Listener:
    def __init__(
        self, config: Config, scratch: Path, admit: Callable[[Arrival], None], say: Callable[[str], None]
    ) -> None:
        self._config, self._admit, self._say = config, admit, say
        self._secret = secrets.token_hex(SECRET_SIZE // 2)
        self._wires: set[Wire] = set()
        self._lost: list[Identity] = []
        self._is_closed = False
        context, certificate = _credentials(scratch)
        has_both = socket.has_dualstack_ipv6()
        port = socket.create_server(
            ("", 0), family=socket.AF_INET6 if has_both else socket.AF_INET, dualstack_ipv6=has_both
        )
        self.invitation = Invitation(_addresses(), port.getsockname()[1], certificate, self._secret).variables
        self._server = asyncio.ensure_future(
            asyncio.start_server(
                self._serve, sock=port, ssl=context, ssl_handshake_timeout=GREETING_SECONDS, backlog=socket.SOMAXCONN
            )
        )

    async def _serve(self, reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        given = b""
        with contextlib.suppress(OSError, asyncio.IncompleteReadError, asyncio.CancelledError):
            given = await asyncio.wait_for(reader.readexactly(SECRET_SIZE), GREETING_SECONDS)
        if self._is_closed or not secrets.compare_digest(given, self._secret.encode()):
            writer.transport.abort()
            return
        self._wires.add(wire := Wire(reader, writer))
        with contextlib.suppress(asyncio.CancelledError):
            self._note_lost(await Peer(wire, self._config, self._admit).serve())
        self._wires.remove(wire)
        wire.close()

    def _note_lost(self, processes: list[Identity]) -> None:
        if processes and not self._lost:
            asyncio.get_running_loop().call_later(_GATHERING_SECONDS, self._tell_of_losses)
        self._lost += processes

    def _tell_of_losses(self) -> None:
        lost, self._lost = self._lost, []
        for host in sorted({each.host for each in lost}):
            them = who(each for each in lost if each.host == host)
            self._say(f"The connection to {host} is lost, and with it {them}. The rest of the job goes on.")

    async def close(self) -> None:
        self._is_closed = True
        self._lost.clear()
        (await self._server).close()
        for wire in self._wires:
            wire.close()
