"""`gpu-dap join`: it ends as its program did, so that the launcher sees no difference."""

from __future__ import annotations

import asyncio
import contextlib
import os
import resource
import signal

from gpu_dap.job.joining import agent
from gpu_dap.model.errors import UserError


def join(words: list[str]) -> int:
    if not (command := words[1:] if words[:1] == ["--"] else words):
        raise UserError("Give a program after `--`, as in `mpiexec -n 4 gpu-dap join -- ./app`.")
    if (code := asyncio.run(agent.join(command))) < 0:
        resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
        with contextlib.suppress(OSError):
            signal.signal(-code, signal.SIG_DFL)
        os.kill(os.getpid(), -code)
    return code
