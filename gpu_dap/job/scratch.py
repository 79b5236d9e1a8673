"""The folder that a session, or a `gpu-dap join`, keeps its files in."""

from __future__ import annotations

import contextlib
import re
import subprocess
import tempfile
from collections.abc import Iterator

# In the background, it waits for the end of its input, and so of our process.
_SWEEPER = 'exec 3<&0; (read line <&3; command -p rm -rf -- "$0") &'


@contextlib.contextmanager
def private_folder() -> Iterator[str]:
    """It is removed even if we are killed."""
    # gdb's `dump` and `gcore` have no way to quote a file's name.
    parent = None if re.fullmatch(r"[\w/.+-]+", tempfile.gettempdir(), re.ASCII) else "/tmp"
    folder = tempfile.TemporaryDirectory(prefix="gpu-dap-", dir=parent, ignore_cleanup_errors=True)
    command, nowhere = ["/bin/sh", "-c", _SWEEPER, folder.name], subprocess.DEVNULL
    sweeper = subprocess.Popen(command, stdin=subprocess.PIPE, stdout=nowhere, stderr=nowhere, start_new_session=True)
    with sweeper, folder as name:
        sweeper.wait()
        yield name
