"""Real Helix in a terminal, set up with the manual's own text."""

import os
import re
import shutil
import subprocess

import pytest

from gpu_dap.targets.toolchains import cache_folder
from tests.editors.servers import eventually, running
from tests.editors.tools import tool
from tests.support import BLUR, ROOT


class Helix:
    def __init__(self, socket, env):
        self._tmux, self._env = [tool("tmux"), "-N", "-S", socket], env

    def tmux(self, *words):
        return subprocess.check_output([*self._tmux, *map(str, words)], text=True, env=self._env)

    def press(self, *keys):
        self.tmux("send-keys", *keys)

    def type(self, line):
        self.press("-l", line)
        self.press("Enter")

    def select_stopped_lane(self, name):
        self.press("s", "t")
        self.shows(name)
        self.press("Enter")

    def leave_debug_keys(self):
        self.press("Escape")
        self.shows(r"\A(?![\s\S]*Toggle breakpoint)")

    def shows(self, pattern):
        try:
            eventually(lambda: re.search(pattern, self.tmux("capture-pane", "-p")))
        except AssertionError:
            pytest.fail(f"no {pattern} in\n{self.tmux('capture-pane', '-p')}")


@pytest.fixture
def helix(adapter, tmp_path, tmp_path_factory):
    setup = re.search(r"```toml\n(.*?)```", (ROOT / "docs" / "editors.md").read_text(), re.DOTALL)[1]
    (tmp_path / "config/helix").mkdir(parents=True)
    (tmp_path / "config/helix/languages.toml").write_text(setup.replace('name = "cpp"', 'name = "opencl"'))
    env = os.environ | {
        "PATH": f"{adapter.parent}{os.pathsep}{os.environ['PATH']}",
        "XDG_CONFIG_HOME": str(tmp_path / "config"),
        "XDG_CACHE_HOME": str(tmp_path / "cache"),
        "GPU_DAP_CACHE": str(cache_folder()),
    }
    socket = tmp_path_factory.mktemp("tmux") / "socket"
    with running(tool("tmux"), "-D", "-u", "-f", os.devnull, "-S", socket, env=env):
        eventually(socket.exists)
        yield Helix(socket, env)


def test_a_filtered_breakpoint_its_variables_and_a_step(helix, opencl_host, tmp_path):
    shutil.copy(BLUR, tmp_path)
    shutil.copy(opencl_host, tmp_path)
    helix.tmux("new-session", "-d", "-x", 160, "-y", 50, "-c", tmp_path, tool("hx"), "blur.cl:13")
    helix.shows(r"13:1")
    helix.type(":debug-start launch ./host 'blur.cl blur 32x16 8x4'")
    helix.shows(r"stopped because of entry")
    helix.press("Space", "G")
    helix.select_stopped_lane(r"blur item \(")
    helix.shows(r"sel +9:1")
    helix.leave_debug_keys()
    helix.type(":debug-eval 'ocl-break-workitem blur.cl:13 19 13'")
    helix.shows(r"Breakpoint 1 at")
    helix.press("Space", "G", "c")
    helix.shows(r"stopped because of breakpoint")
    helix.select_stopped_lane(r"blur item \(19,13,0\)")
    helix.shows(r"sel +13:1")
    helix.press("n")
    helix.shows(r"stopped because of step")
    helix.select_stopped_lane(r"blur item \(19,13,0\)")
    helix.shows(r"sel +14:1")
    helix.press("v")
    helix.shows(r"cell: int = 435")
