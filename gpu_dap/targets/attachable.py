"""The user's own processes, to choose one to attach to."""

from __future__ import annotations

import contextlib
import os
import shlex
from dataclasses import dataclass
from pathlib import Path

_RUNTIMES = {"/libcuda.": "CUDA", "/libamdhip64.": "HIP", "/libsycl.": "SYCL", "/libOpenCL.": "OpenCL"}


@dataclass(frozen=True)
class Process:
    pid: int
    command: str
    # The GPU runtime that it has loaded.
    runtime: str | None


def attachable() -> list[Process]:
    """Those with a GPU runtime come first, and then the newest."""
    found = []
    for folder in Path("/proc").glob("[0-9]*"):
        # A process may end, or be closed to us, at any point.
        with contextlib.suppress(OSError):
            if folder.stat().st_uid != os.geteuid() or int(folder.name) == os.getpid():
                continue
            if words := (folder / "cmdline").read_text(errors="replace").rstrip("\0"):
                maps = (folder / "maps").read_text(errors="replace")
                runtime = next((name for library, name in _RUNTIMES.items() if library in maps), None)
                found.append(Process(int(folder.name), shlex.join(words.split("\0"))[:500], runtime))
    return sorted(found, key=lambda process: (not process.runtime, -process.pid))
