"""Goes through the lanes at a breakpoint a batch at a time, since one halt may stand for a whole GPU of them."""

from __future__ import annotations

import contextlib
import itertools
from collections.abc import AsyncIterator, Callable, Iterator

import anyio

from gpu_dap.model import expressions
from gpu_dap.model.breakpoints import Breakpoint
from gpu_dap.model.errors import UserError
from gpu_dap.model.lanes import Lane, Place, Thread
from gpu_dap.session import logpoints
from gpu_dap.targets.base import Target
from gpu_dap.values.across import read_plain
from gpu_dap.values.evaluation import as_number

_MAX_BATCH = 64


class LaneChecks:
    def __init__(self, target: Target, point: Breakpoint, threads: Iterator[Thread]) -> None:
        self._target, self._threads = target, threads
        condition, message = point.condition.expression, point.log_message or ""
        self._texts = [piece for piece, is_expression in logpoints.pieces(message) if is_expression]
        if condition:
            self._texts = [] if expressions.writes(condition) else [as_number(condition), *self._texts]
        # The threads that were not reached because the user has paused.
        self.rest: Iterator[Thread] | None = None

    async def each(self, go_on: Callable[[int], bool]) -> AsyncIterator[tuple[Thread, dict[str, str]]]:
        """Each thread, with the values that could be read for many at once. `go_on` is told how many are done."""
        # The first lane often decides, so the batches start small.
        size, done = 1, 0
        while batch := list(itertools.islice(self._threads, size)):
            if done:
                # Lanes that need nothing from the debugger would never let a `pause` in.
                await anyio.lowlevel.checkpoint()
            plain = {}
            # A bad expression is reported when it is evaluated for its lane.
            with contextlib.suppress(UserError):
                places = [Place(lane) for lane in batch if isinstance(lane, Lane)]
                plain = await read_plain(self._target, places, self._texts)
            for index, thread in enumerate(batch):
                if done + index and not go_on(done + index):
                    self.rest = itertools.chain(batch[index:], self._threads)
                    return
                yield thread, {text: plain[key] for text in self._texts if (key := (Place(thread), text)) in plain}
            size, done = min(4 * size, _MAX_BATCH), done + len(batch)
