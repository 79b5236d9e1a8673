"""The folder that a session, or a `gpu-dap join`, keeps its files in."""

from __future__ import annotations

import re
import tempfile


def private_folder() -> tempfile.TemporaryDirectory[str]:
    # gdb's `dump` and `gcore` have no way to quote a file's name.
    parent = None if re.fullmatch(r"[\w/.+-]+", tempfile.gettempdir(), re.ASCII) else "/tmp"
    return tempfile.TemporaryDirectory(prefix="gpu-dap-", dir=parent, ignore_cleanup_errors=True)
