"""The CUDA toolkit's programs that we run ourselves."""

from __future__ import annotations

import os
import shutil

from gpu_dap.targets import toolchains


def homes() -> str:
    """A search path of the usual places."""
    folders = [os.environ.get("CUDA_HOME"), os.environ.get("CUDA_PATH"), "/usr/local/cuda"]
    return ":".join(f"{folder}/bin" for folder in folders if folder)


def find_tool(name: str, debugger: str) -> str | None:
    """That of the debugger's own toolkit comes first."""
    path = ":".join([os.path.dirname(debugger), os.environ.get("PATH", ""), homes()])
    return shutil.which(name, path=path) or toolchains.CUDA_CORE.tool(name)
