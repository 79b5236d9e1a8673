"""Goes through the lanes at a breakpoint a batch at a time, since one halt may stand for a whole GPU of them."""

from __future__ import annotations

import contextlib
import itertools
from collections.abc import AsyncIterator, Callable, Iterator

import anyio

from gpu_dap.control.breakpoints import Breakpoint
from gpu_dap.control.snapshot import Snapshot
from gpu_dap.expressions import lowering
from gpu_dap.expressions.tree import Node
from gpu_dap.model.errors import UserError
from gpu_dap.model.lanes import Lane, Place, Thread
from gpu_dap.values.across import read_plain

_MAX_BATCH = 64

# The values that could be read for many lanes at once. A condition's is that of its `truth`.
Known = dict[Node, str]


class LaneChecks:
    def __init__(self, now: Snapshot, point: Breakpoint, threads: Iterator[Thread], is_met: bool) -> None:
        self._now, self._threads = now, threads
        self._wanted = point.shown
        if not is_met and (condition := point.condition.expression):
            self._wanted = [] if lowering.writes(condition) else [lowering.truth(condition), *self._wanted]
        # The threads that were not reached because the user has paused.
        self.rest: Iterator[Thread] | None = None

    async def each(self, go_on: Callable[[int], bool]) -> AsyncIterator[tuple[Thread, Known]]:
        """`go_on` is told how many are done."""
        # The first lane often decides, so the batches start small.
        size, done = 1, 0
        while batch := list(itertools.islice(self._threads, size)):
            if done:
                # Lanes that need nothing from the debugger would never let a `pause` in.
                await anyio.lowlevel.checkpoint()
            known: dict[Thread, Known] = {thread: {} for thread in batch}
            # A bad expression is reported when it is evaluated for its lane.
            with contextlib.suppress(UserError):
                places = [Place(lane) for lane in batch if isinstance(lane, Lane)]
                for (place, expression), value in (await read_plain(self._now, places, self._wanted)).items():
                    known[place.thread][expression] = value
            for index, thread in enumerate(batch):
                if done + index and not go_on(done + index):
                    self.rest = itertools.chain(batch[index:], self._threads)
                    return
                yield thread, known[thread]
            size, done = min(4 * size, _MAX_BATCH), done + len(batch)
