"""Acting in a lane. `--thread` always means the host, and leaves the focus in doubt, so select and then act."""

from __future__ import annotations

from collections.abc import Sequence

from gpu_dap.mi import parsing
from gpu_dap.mi.debugger import Debugger
from gpu_dap.mi.records import DebuggerError, Record
from gpu_dap.model.errors import UserError
from gpu_dap.model.grid import show
from gpu_dap.model.lanes import Place
from gpu_dap.targets.cuda import sass
from gpu_dap.targets.host.places import host_selection


def _selection(place: Place) -> list[str]:
    if not (lane := place.lane):
        return host_selection(place)
    focus = f"-cuda-focus-switch kernel {lane.launch.key} block {show(lane.group)} thread {show(lane.local)}"
    return [focus, f"-stack-select-frame {place.level}"]


class CudaPlaces:
    def __init__(self, mi: Debugger) -> None:
        self._mi = mi

    async def at(self, place: Place, commands: Sequence[str]) -> list[Record]:
        (results,) = await self.at_each([place], commands)
        if isinstance(results, UserError):
            raise results
        return results

    async def at_each(self, places: Sequence[Place], commands: Sequence[str]) -> list[list[Record] | UserError]:
        results = await self._mi.pipeline([line for place in places for line in (*_selection(place), *commands)])
        size = 2 + len(commands)
        answers: list[list[Record] | UserError] = []
        for index, place in enumerate(places):
            thread, frame, *rest = results[index * size : (index + 1) * size]
            refusal = frame.message if thread.ok else f"{place.thread.name} is not running now."
            answers.append(rest if thread.ok and frame.ok else DebuggerError(refusal))
        return answers

    async def act(self, place: Place, command: str) -> Record:
        # After a refused switch the command would act on whichever lane has the focus.
        await self.select(place)
        return await self._mi.send(command)

    async def select(self, place: Place) -> None:
        await self.at(place, [])

    async def listing(self, place: Place, address: int) -> dict[int, sass.Instruction]:
        """The function around the address. Empty if it can't be disassembled."""
        (result,) = await self.at(place, [f"-data-disassemble -a {address:#x} -- 0"])
        entries = result["asm_insns"] if result.ok else []
        return {parsing.address(entry["address"]): sass.Instruction.parse(entry["inst"]) for entry in entries}
