"""The editors and servers that these tests drive.

`python -m tests.editors.tools` installs those that live in the cache folder; `--system` adds the rest.
"""

import asyncio
import os
import pwd
import shutil
import subprocess
import sys

from rattler import VirtualPackage, install, solve

from gpu_dap.targets.toolchains import Toolchain, cache_folder

# code-server brings the Node.js that also builds the extension.
TOOLS = Toolchain("editor-tools", "the editors' tests", ("code-server 4.114.*", "helix 25.7.*", "openssh", "tmux"))


def tool(name):
    path = TOOLS.tool(name)
    assert path, f"{name} is missing: run `make editor-tools`"
    return path


def chromium():
    return shutil.which("chromium") or shutil.which("chromium-browser") or shutil.which("google-chrome")


async def _install_packages():
    records = await solve(["conda-forge"], TOOLS.packages, virtual_packages=VirtualPackage.detect())
    await install(records, TOOLS.prefix, cache_dir=cache_folder() / "packages", show_progress=False)
    TOOLS.stamp.write_text("\n".join(TOOLS.packages) + "\n")


def _install_chromium():
    if os.geteuid() != 0 or not shutil.which("apt-get"):
        sys.exit("The VS Code tests need chromium on PATH. Install it with the system's package manager.")
    quiet = os.environ | {"DEBIAN_FRONTEND": "noninteractive"}
    for action in (["update"], ["install", "--yes", "--no-install-recommends", "chromium", "fonts-dejavu-core"]):
        subprocess.run(["apt-get", "-qq", *action], check=True, env=quiet, stdout=subprocess.DEVNULL)


def _prepare_sshd_for_root():
    """Only under root does sshd separate privileges, for which it needs an account and an empty folder."""
    if "sshd" not in (entry.pw_name for entry in pwd.getpwall()):
        subprocess.run(["useradd", "--system", "--no-create-home", "--shell", "/usr/sbin/nologin", "sshd"], check=True)
    os.makedirs("/var/empty", 0o755, exist_ok=True)


if __name__ == "__main__":
    if not TOOLS.installed or TOOLS.stamp.read_text().splitlines() != list(TOOLS.packages):
        asyncio.run(_install_packages())
    if "--system" in sys.argv:
        if not chromium():
            _install_chromium()
        if os.geteuid() == 0:
            _prepare_sshd_for_root()
