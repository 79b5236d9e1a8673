"""Acting in a worker's frame as if it stood elsewhere in its function, where another item waits."""

from __future__ import annotations

from collections.abc import Sequence

from gpu_dap.mi.commands import evaluate, with_options
from gpu_dap.mi.debugger import Debugger
from gpu_dap.mi.records import Record
from gpu_dap.model.lanes import HostThread, Place, Thread
from gpu_dap.targets.cpu.worker import Call
from gpu_dap.targets.host.places import HostPlaces


class ThreadPlaces(HostPlaces):
    def __init__(self, mi: Debugger) -> None:
        super().__init__(mi)
        # gdb hides the inlined functions that a thread is about to enter, until its address is changed.
        self._revealed: dict[Thread, int] = {}

    async def at(self, place: Place, commands: Sequence[str]) -> list[Record]:
        return await super().at(Place(place.thread, place.level + self._revealed.get(place.thread, 0)), commands)

    async def moved(self, place: Place, call: Call, address: int, commands: Sequence[str]) -> list[Record]:
        """The names mean what they do at `address`. The call is back where it was by the end of the batch."""
        thread = place.thread
        assert isinstance(thread, HostThread)
        extra = self._revealed.get(thread, 0) if call.lowest else 0

        def in_frame(level: int, command: str) -> str:
            return with_options(command, f"--thread {thread.number} --frame {level + extra}")

        def move_to(target: int) -> str:
            return in_frame(call.lowest, with_options(evaluate(f"$pc={target:#x}"), "--language c"))

        # In a caller, gdb looks up the byte before.
        batch = [move_to(address + bool(call.lowest)), *(in_frame(place.level, each) for each in commands)]
        batch.append(move_to(call.frame.address))
        is_first = not call.lowest and thread not in self._revealed
        results = await self._mi.pipeline(batch + [in_frame(0, "-stack-list-frames 0 16")] * is_first)
        if is_first:
            here = [row for row in results.pop().rows() if int(row["addr"], 16) == call.frame.address]
            self._revealed[thread] = len(here) - 1 - call.frame.level
        results[0].check()
        results[-1].check()
        return results[1:-1]
