"""Three hosts on this machine: a head and two nodes, each with its own network, name and temporary folder."""

import contextlib
import os
import shlex
import subprocess
import sys
import tempfile
from pathlib import Path

import psutil
import pytest

SHELL = Path(__file__).with_name("shell.py")
NODES = {"10.9.0.2": "north", "10.9.0.3": "south"}
PATH = f"{os.environ['PATH']}:/usr/sbin:/sbin"


class Cluster:
    def __init__(self, folder, stack):
        self._stack, self.folder = stack, folder
        head = self._start("unshare", "-Urn", "sh", "-c", "echo ready; exec sleep infinity")
        self.on_head = ["nsenter", "-t", str(head.pid), "--preserve-credentials", "-U", "-n"]
        self.run(
            "ip link set lo up; ip link add name hub type bridge; ip addr add 10.9.0.1/24 dev hub; ip link set hub up"
        )
        self.nodes = {name: self._add_node(address, name) for address, name in NODES.items()}
        self.shell = folder / "ssh"
        self.shell.write_text(f'#!/bin/sh\nexec {shlex.join([sys.executable, str(SHELL), str(folder)])} "$@"\n')
        self.shell.chmod(0o755)

    def _start(self, *command):
        process = psutil.Popen(command, stdout=subprocess.PIPE, env={"PATH": PATH, "HOME": str(Path.home())} | _cache())
        self._stack.callback(_end, process)
        assert process.stdout.readline() == b"ready\n"
        return process

    def _add_node(self, address, name):
        (own := self.folder / name).mkdir()
        serve = shlex.join([sys.executable, str(SHELL), "serve", str(self.folder / address)])
        setup = f"hostname {name}; mount -t tmpfs none {own}"
        node = self._start(*self.on_head, "unshare", "-num", "sh", "-ec", f"{setup}; TMPDIR={own} exec {serve}")
        self.run(f"ip link add name {name} type veth peer name eth0 netns {node.pid}; ip link set {name} master hub up")
        inside = f"ip link set lo up; ip addr add {address}/24 dev eth0; ip link set eth0 up"
        self.run(f"nsenter -t {node.pid} -n sh -ec '{inside}'")
        return node

    def run(self, script):
        return subprocess.run([*self.on_head, "sh", "-ec", script], check=True, env={"PATH": PATH}, stdout=-1).stdout

    def left_on(self, name):
        """Its processes, and the folders of ours."""
        node = self.nodes[name]
        namespace, found = os.readlink(f"/proc/{node.pid}/ns/net"), []
        for process in psutil.process_iter():
            with contextlib.suppress(OSError):
                found += [process] * (
                    process.pid != node.pid and os.readlink(f"/proc/{process.pid}/ns/net") == namespace
                )
        return found + list(Path(f"/proc/{node.pid}/root{self.folder}/{name}").glob("gpu-dap*"))


def _cache():
    return {name: os.environ[name] for name in ("GPU_DAP_CACHE", "XDG_CACHE_HOME") if name in os.environ}


def _end(process):
    for each in [*process.children(recursive=True), process]:
        with contextlib.suppress(psutil.Error):
            each.kill()
    process.communicate()


@pytest.fixture
def cluster():
    with tempfile.TemporaryDirectory(dir="/tmp") as folder, contextlib.ExitStack() as stack:
        yield Cluster(Path(folder), stack)
