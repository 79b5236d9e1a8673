"""Asking many processes at once."""

from __future__ import annotations

import asyncio
from collections.abc import Awaitable, Callable, Sequence
from typing import TypeVar

from gpu_dap.job.process import Process
from gpu_dap.mi.debugger import DebuggerGone

T = TypeVar("T")


async def for_each(processes: Sequence[Process], ask: Callable[[Process], Awaitable[T]]) -> dict[Process, T]:
    """Among several, one that has been killed, or has lost its debugger, is left out."""
    if len(processes) == 1:
        return {processes[0]: await ask(processes[0])}
    answers = await asyncio.gather(*map(ask, processes), return_exceptions=True)
    found: dict[Process, T] = {}
    for process, answer in zip(processes, answers, strict=True):
        if not isinstance(answer, BaseException):
            found[process] = answer
        elif not isinstance(answer, DebuggerGone) and not await process.notice_death():
            raise answer
    return found
