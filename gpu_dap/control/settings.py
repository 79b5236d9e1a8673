"""Settings of the debugger that hold only for a while."""

from __future__ import annotations

import contextlib
from collections.abc import AsyncIterator

import anyio

from gpu_dap.mi.debugger import Debugger

# Whether only the resumed thread runs.
ONE_THREAD = "scheduler-locking"


@contextlib.asynccontextmanager
async def turned_on(mi: Debugger, *names: str) -> AsyncIterator[None]:
    """Afterwards each is as it was, which the user may have chosen."""
    before = dict.fromkeys(names, "off")
    try:
        results = await mi.pipeline([*(f"-gdb-show {name}" for name in names), *(f"-gdb-set {n} on" for n in names)])
        before = {name: result.fields.get("value", "off") for name, result in zip(names, results, strict=False)}
        yield
    finally:
        if not mi.gone:
            with anyio.CancelScope(shield=True):
                await mi.pipeline([f"-gdb-set {name} {value}" for name, value in before.items()])
