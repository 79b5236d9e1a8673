"""The server's two ways in: the standard streams, and a port."""

from __future__ import annotations

import gc
import os
import socket
import subprocess
import sys
import threading
from pathlib import Path

from gpu_dap.model.errors import UserError


def serve_standard_streams() -> int:
    # What imports make lasts for good, so the collector need not look at it, now or later.
    gc.disable()
    import anyio

    from gpu_dap.session.server import serve

    gc.freeze()
    gc.enable()
    # Keep the editor's channel to ourselves: whatever else prints now goes to standard error.
    channel = os.dup(1)
    os.dup2(2, 1)
    anyio.run(serve, 0, channel)
    return 0


def _owner(connection: socket.socket) -> int | None:
    """The user at the other end of a loopback connection, from the kernel's table of sockets."""
    theirs, ours = (
        f"{int.from_bytes(socket.inet_aton(host), sys.byteorder):08X}:{port:04X}"
        for host, port in (connection.getpeername(), connection.getsockname())
    )
    for table in ("tcp", "tcp6"):
        path = Path("/proc/net", table)
        for fields in map(str.split, path.read_text().splitlines()[1:] if path.exists() else []):
            # A socket that has been closed has no inode, and is listed as root's.
            if fields[1].endswith(theirs) and fields[2].endswith(ours) and fields[9] != "0":
                return int(fields[7])
    return None


def serve_port(port: int) -> int:
    """Each connection gets a server process of its own."""
    try:
        listener = socket.create_server(("127.0.0.1", port))
    except (OSError, OverflowError) as error:
        raise UserError(f"Can't listen on port {port}: {error}. Choose another, or 0 for any.") from None
    print(f"gpu-dap is listening on 127.0.0.1:{listener.getsockname()[1]}", file=sys.stderr, flush=True)
    while True:
        connection, _ = listener.accept()
        with connection:
            try:
                if _owner(connection) != os.geteuid():
                    print("gpu-dap refused a connection from another user.", file=sys.stderr, flush=True)
                    continue
                connection.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, True)
            except OSError:
                continue
            server = subprocess.Popen(
                [sys.executable, "-m", "gpu_dap"], stdin=connection.fileno(), stdout=connection.fileno()
            )
            threading.Thread(target=server.wait, daemon=True).start()
