"""`thread` events."""

from __future__ import annotations

import contextlib
from collections.abc import Awaitable, Callable

from gpu_dap.model.errors import UserError
from gpu_dap.protocol import messages
from gpu_dap.protocol.connection import Connection

Listing = Callable[[], Awaitable[list[messages.Thread]]]


class ThreadEvents:
    def __init__(self, connection: Connection) -> None:
        self._connection = connection
        self._known: set[int] = set()
        # Most ask for the list at every stop, and are spared the work of comparing it.
        self.editor_waits_for_one = False
        self._listing: Listing | None = None

    async def answer(self, listing: Listing) -> list[messages.Thread]:
        """For a `threads` request."""
        threads = await listing()
        self._listing, self._known = listing, {thread["id"] for thread in threads}
        return threads

    def introduce(self, thread_id: int) -> None:
        if thread_id not in self._known:
            self._known.add(thread_id)
            self._connection.event("thread", {"reason": "started", "threadId": thread_id})

    def _end(self, thread_ids: set[int]) -> None:
        for gone in sorted(thread_ids):
            self._known.remove(gone)
            self._connection.event("thread", {"reason": "exited", "threadId": gone})

    def end_all(self) -> None:
        self._end(self._known)

    async def before_stop(self, thread_id: int) -> None:
        """Editors ask for the whole list at each `started`, so one stands for all."""
        if not self.editor_waits_for_one or not self._listing or thread_id not in self._known:
            return
        with contextlib.suppress(UserError):
            listed = {thread["id"] for thread in await self._listing()}
            if new := listed - self._known:
                self.introduce(min(new))
                return
            self._end(self._known - listed)
