"""Processes that a test starts beside the adapter."""

import contextlib
import socket
import subprocess
import time

import psutil


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as listener:
        return listener.getsockname()[1]


def eventually(look, seconds=60):
    """The first true value that `look` gives."""
    deadline = time.monotonic() + seconds
    while not (found := look()):
        assert time.monotonic() < deadline, "it never happened"
        time.sleep(0.05)
    return found


def until_listening(process, port):
    """Without connecting, which would use up a gdbserver."""

    def listens():
        assert process.poll() is None, f"{process.args[0]} has ended"
        sockets = psutil.net_connections("tcp")
        return any(entry.laddr.port == port and entry.status == psutil.CONN_LISTEN for entry in sockets)

    eventually(listens)


@contextlib.contextmanager
def running(*command, **options):
    """On the way out, the process is ended with all that it started."""
    options = {"stdin": subprocess.DEVNULL, "start_new_session": True} | options
    with subprocess.Popen(list(map(str, command)), **options) as process:
        try:
            yield process
        finally:
            if process.poll() is None:
                family = [psutil.Process(process.pid), *psutil.Process(process.pid).children(recursive=True)]
                for member in family:
                    with contextlib.suppress(psutil.NoSuchProcess):
                        member.terminate()
                for member in psutil.wait_procs(family, timeout=1)[1]:
                    with contextlib.suppress(psutil.NoSuchProcess):
                        member.kill()
