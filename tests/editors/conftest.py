import getpass
import subprocess
import sys
from pathlib import Path

import pytest

from tests.editors.servers import free_port, running, until_listening
from tests.editors.tools import tool


@pytest.fixture(scope="session")
def adapter():
    """The `gpu-dap` command of this checkout."""
    return Path(sys.executable).with_name("gpu-dap")


@pytest.fixture
def ssh(tmp_path_factory):
    """The start of a command that runs the rest through a real sshd on loopback."""
    folder, port = tmp_path_factory.mktemp("sshd"), free_port()
    for key in ("host", "user"):
        subprocess.run([tool("ssh-keygen"), "-q", "-t", "ed25519", "-N", "", "-f", folder / key], check=True)
    (folder / "known_hosts").write_text(f"[127.0.0.1]:{port} {(folder / 'host.pub').read_text()}")
    settings = {
        "ListenAddress": f"127.0.0.1:{port}",
        "HostKey": folder / "host",
        "AuthorizedKeysFile": folder / "user.pub",
        "AuthenticationMethods": "publickey",
        "AllowUsers": getpass.getuser(),
        "PidFile": "none",
        "StrictModes": "no",
    }
    (folder / "config").write_text("".join(f"{name} {value}\n" for name, value in settings.items()))
    with running(tool("sshd"), "-D", "-e", "-f", folder / "config") as server:
        until_listening(server, port)
        options = [f"UserKnownHostsFile={folder / 'known_hosts'}", "IdentitiesOnly=yes", "BatchMode=yes"]
        yield [tool("ssh"), "-Fnone", f"-p{port}", f"-i{folder / 'user'}", *(f"-o{o}" for o in options), "127.0.0.1"]


@pytest.fixture(scope="session")
def samples(build):
    return build("samples", "cc", "-g", Path(__file__).with_name("samples.c"))
