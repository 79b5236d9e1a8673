"""Acting in a host thread's frame."""

from __future__ import annotations

from collections.abc import Sequence

from gpu_dap.mi.commands import with_options
from gpu_dap.mi.debugger import Debugger
from gpu_dap.mi.records import DebuggerError, Record
from gpu_dap.model.errors import UserError
from gpu_dap.model.lanes import HostThread, Place


def host_selection(place: Place) -> list[str]:
    assert isinstance(place.thread, HostThread)
    return [f"-thread-select {place.thread.number}", f"-stack-select-frame {place.level}"]


class HostPlaces:
    def __init__(self, mi: Debugger) -> None:
        self._mi = mi

    async def at(self, place: Place, commands: Sequence[str]) -> list[Record]:
        assert isinstance(place.thread, HostThread)
        options = f"--thread {place.thread.number} --frame {place.level}"
        return await self._mi.pipeline([with_options(command, options) for command in commands])

    async def at_each(self, places: Sequence[Place], commands: Sequence[str]) -> list[list[Record] | UserError]:
        results: list[list[Record] | UserError] = []
        for place in places:
            try:
                results.append(await self.at(place, commands))
            except DebuggerError as error:
                results.append(error)
        return results

    async def act(self, place: Place, command: str) -> Record:
        return (await self.at(place, [command]))[0].check()

    async def select(self, place: Place) -> None:
        for result in await self._mi.pipeline(host_selection(place)):
            result.check()
