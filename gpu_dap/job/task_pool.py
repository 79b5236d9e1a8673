"""Tasks that are used again. Making one for each request and each step is a good part of their cost."""

from __future__ import annotations

import asyncio
from collections.abc import Awaitable, Callable

from anyio.abc import TaskGroup

Job = Callable[[], Awaitable[None]]

_MAX_IDLE = 4


class TaskPool:
    def __init__(self, tasks: TaskGroup) -> None:
        self._tasks = tasks
        self._idle: list[asyncio.Future[Job]] = []

    def start_soon(self, job: Job) -> None:
        """Jobs begin in the order given, and none waits for another."""
        if self._idle and not (waiting := self._idle.pop()).cancelled():
            waiting.set_result(job)
        else:
            self._tasks.start_soon(self._work, job)

    async def _work(self, job: Job) -> None:
        await job()
        while len(self._idle) < _MAX_IDLE:
            waiting: asyncio.Future[Job] = asyncio.Future()
            self._idle.append(waiting)
            await (await waiting)()
