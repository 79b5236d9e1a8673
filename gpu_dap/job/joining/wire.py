"""The connection between a session and one `gpu-dap join`: how it is found, secured and framed."""

from __future__ import annotations

import asyncio
import base64
import json
import socket
import ssl
import struct
from collections.abc import AsyncIterator, Mapping
from typing import Any, NamedTuple

from gpu_dap.model.errors import UserError

# Open MPI passes on only the variables that have its prefix.
VARIABLES = ("GPU_DAP_JOIN", "OMPI_GPU_DAP_JOIN")
SECRET_SIZE = 32
GREETING_SECONDS = 30
# A host that acknowledges nothing for this long is lost.
LOST_SECONDS = 15
# The fields of a `Program` that the session needs.
PROGRAM_FIELDS = ("cwd", "path", "args", "env", "sections", "libraries", "modules")

_SIZES = struct.Struct(">II")

Message = dict[str, Any]


class Invitation(NamedTuple):
    addresses: list[str]
    port: int
    # The session's own, which is trusted and no other.
    certificate: str
    secret: str

    @property
    def variables(self) -> dict[str, str]:
        return dict.fromkeys(VARIABLES, base64.urlsafe_b64encode(json.dumps(self).encode()).decode().rstrip("="))

    @classmethod
    def find(cls, environment: Mapping[str, str]) -> Invitation:
        text = next(filter(None, map(environment.get, VARIABLES)), "")
        try:
            return cls(*json.loads(base64.urlsafe_b64decode(text + "===")))
        except (ValueError, TypeError):
            raise UserError(
                "`gpu-dap join` found no session. Put it in a launcher's command that gpu-dap runs, as in "
                "`gpu-dap inspect -- mpiexec -n 4 gpu-dap join -- ./app`, and have the launcher pass on the variable "
                f"{VARIABLES[0]}."
            ) from None

    def trusting(self) -> ssl.SSLContext:
        context = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
        context.check_hostname, context.minimum_version = False, ssl.TLSVersion.TLSv1_3
        context.load_verify_locations(cadata=self.certificate)
        return context


class Wire:
    """Each message is a JSON object with a `kind`, and some bytes."""

    def __init__(self, reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        self._reader, self._writer = reader, writer
        connection = writer.get_extra_info("socket")
        connection.setsockopt(socket.SOL_SOCKET, socket.SO_KEEPALIVE, True)
        timing = {socket.TCP_KEEPIDLE: 3, socket.TCP_KEEPINTVL: 3, socket.TCP_USER_TIMEOUT: 1000 * LOST_SECONDS}
        for option, value in timing.items():
            connection.setsockopt(socket.IPPROTO_TCP, option, value)

    def send(self, kind: str, data: bytes = b"", **fields: object) -> None:
        if not self._writer.is_closing():
            head = json.dumps(fields | {"kind": kind}, default=sorted).encode()
            self._writer.write(_SIZES.pack(len(head), len(data)) + head + data)

    async def messages(self) -> AsyncIterator[tuple[Message, bytes]]:
        """Until it is closed, or lost."""
        try:
            while True:
                head, size = _SIZES.unpack(await self._reader.readexactly(_SIZES.size))
                yield json.loads(await self._reader.readexactly(head)), await self._reader.readexactly(size)
        except (OSError, asyncio.IncompleteReadError):
            return

    def close(self) -> None:
        self._writer.close()
