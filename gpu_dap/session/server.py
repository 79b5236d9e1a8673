"""Serves one editor, from its first request to its last."""

from __future__ import annotations

import signal
from functools import partial
from pathlib import Path

import anyio

from gpu_dap.job.scratch import private_folder
from gpu_dap.protocol.connection import Connection
from gpu_dap.session import (
    breakpoints,
    console,
    execution,
    faults,
    gpu,
    inspection,
    lifecycle,
    memory,
    stack_tree,
    threads,
    traces,
    where,
)
from gpu_dap.session.session import Session, router

# Importing these registers their handlers.
_TOPICS = (
    lifecycle,
    breakpoints,
    execution,
    faults,
    threads,
    inspection,
    memory,
    gpu,
    where,
    stack_tree,
    traces,
    console,
)


async def serve(read_fd: int, write_fd: int) -> None:
    with private_folder() as scratch:
        async with anyio.create_task_group() as tasks:
            session = Session(Connection(read_fd, write_fd), tasks, Path(scratch))
            tasks.start_soon(_take_requests, session)
            tasks.start_soon(_leave_on_signal, session)
            await session.finished.wait()
            await lifecycle.leave(session)
            tasks.cancel_scope.cancel()


async def _take_requests(session: Session) -> None:
    await session.connection.listen(lambda request: session.pool.start_soon(partial(router.answer, session, request)))
    # A script may write all its requests and close its end at once.
    with anyio.move_on_after(2):
        await anyio.lowlevel.checkpoint()
        async with session.lock:
            pass
    session.finished.set()


async def _leave_on_signal(session: Session) -> None:
    # One that is ignored, as under nohup, stays so, also for the program.
    heeded = [
        each for each in (signal.SIGTERM, signal.SIGINT, signal.SIGHUP) if signal.getsignal(each) != signal.SIG_IGN
    ]
    with anyio.open_signal_receiver(*heeded) as signals:
        async for _ in signals:
            session.finished.set()
