"""Acting in a lane. `--thread` always means the host, and leaves the focus in doubt, so select and then act."""

from __future__ import annotations

import itertools
import re
from collections.abc import Sequence
from dataclasses import replace

from gpu_dap.mi import parsing
from gpu_dap.mi.commands import evaluate
from gpu_dap.mi.debugger import Debugger
from gpu_dap.mi.records import DebuggerError, Record
from gpu_dap.model import mangling
from gpu_dap.model.errors import UserError
from gpu_dap.model.grid import Vec3, show
from gpu_dap.model.lanes import Lane, Launch, Place
from gpu_dap.targets.cuda import sass
from gpu_dap.targets.cuda.binaries.cubin import LOADED
from gpu_dap.targets.cuda.clusters import Cluster
from gpu_dap.targets.cuda.copies import Symbol
from gpu_dap.targets.host.places import host_selection

_WITHIN_BLOCK = "-cuda-focus-switch thread"
_SETS_PC = re.compile(r"\$(?:error)?pc\)*\s*(?:[-+]?=(?!=)|\+\+|--)")


def _selection(place: Place, before: Place | None) -> list[str]:
    """`before` is the one that the same batch has just selected. To find a block takes longer than all the rest."""
    if not (lane := place.lane):
        return host_selection(place)
    other, frame = before and before.lane, [f"-stack-select-frame {place.level}"]
    if other and other != lane and (other.launch, other.group) == (lane.launch, lane.group):
        return [f"{_WITHIN_BLOCK} {show(lane.local)}", *frame * bool(place.level)]
    return [f"-cuda-focus-switch kernel {lane.launch.key} block {show(lane.group)} thread {show(lane.local)}", *frame]


def _framed(command: str) -> list[str]:
    """nvcc names whatever has a scope by its symbol. cuda-gdb would demangle that, and then not find it."""
    if not mangling.SYMBOL.search(command):
        return [command]
    return ["-gdb-set demangle-style none", command, "-gdb-set demangle-style auto"]


def _is_at(switch: Record, place: Place) -> bool:
    lane = place.lane
    assert lane
    position = f'blockIdx="{show(lane.group)}",threadIdx="{show(lane.local)}"'
    return f'kernel="{lane.launch.key}"' in switch.text and position in switch.text


class CudaPlaces:
    def __init__(self, mi: Debugger) -> None:
        self._mi = mi
        # For each launch that a lane has been selected in.
        self._has_clusters: dict[Launch, bool] = {}
        self._clusters: dict[tuple[Launch, Vec3], Cluster] = {}

    async def at(self, place: Place, commands: Sequence[str]) -> list[Record]:
        (results,) = await self.at_each([place], commands)
        if isinstance(results, UserError):
            raise results
        return results

    async def at_each(self, places: Sequence[Place], commands: Sequence[str]) -> list[list[Record] | UserError]:
        selections = [_selection(*pair) for pair in zip(places, [None, *places], strict=False)]
        framed = [_framed(command) if places[0].lane else [command] for command in commands] if places else []
        lines = list(itertools.chain(*framed))
        results = iter(await self._mi.pipeline([line for selection in selections for line in (*selection, *lines)]))
        answers: list[list[Record] | UserError] = []
        for place, selection in zip(places, selections, strict=True):
            thread, *frame = itertools.islice(results, len(selection))
            rest = [list(itertools.islice(results, len(own)))[len(own) // 2] for own in framed]
            if place.lane and "CudaFocus=" in thread.text and _is_at(thread, place):
                self._has_clusters[place.lane.launch] = "clusterIdx=" in thread.text
            if selection[0].startswith(_WITHIN_BLOCK) and not _is_at(thread, place):
                # It goes astray if the switch to the block has been refused.
                answers += await self.at_each([place], commands)
            elif not thread.ok:
                answers.append(DebuggerError(f"{place.thread.name} is not running now."))
            else:
                answers.append(rest if all(each.ok for each in frame) else DebuggerError(frame[0].message))
        return answers

    async def act(self, place: Place, command: str) -> Record:
        if place.lane and _SETS_PC.search(command):
            raise UserError("A lane's `$pc` can't be changed: cuda-gdb would crash. Step or continue to the place.")
        # After a refused switch the command would act on whichever lane has the focus.
        await self.select(place)
        if not place.lane or len(framed := _framed(command)) == 1:
            return await self._mi.send(command)
        return (await self._mi.pipeline(framed))[1].check()

    async def select(self, place: Place) -> None:
        await self.at(place, [])

    async def listing(self, place: Place, address: int) -> dict[int, sass.Instruction]:
        """The function around the address. Empty if it can't be disassembled."""
        (result,) = await self.at(place, [f"-data-disassemble -a {address:#x} -- 0"])
        entries = result.rows() if result.ok else []
        listing = {parsing.address(entry["address"]): sass.Instruction.parse(entry["inst"]) for entry in entries}
        if not any(each.target is not None and each.target < LOADED for each in listing.values()):
            return listing
        # cuda-gdb 12.4 counts targets from the start of the section, which an optimised kernel shares with its callees.
        symbol = await self.symbol(place, address)
        copy = await symbol.copy(self._mi.machine)
        origin = copy.sections[symbol.section].address if copy else min(listing)
        return {at: replace(each, origin=origin) for at, each in listing.items()}

    async def symbol(self, place: Place, address: int) -> Symbol:
        return Symbol.parse((await self.at(place, [Symbol.query(address)]))[0].console)

    async def cluster_of(self, lane: Lane) -> Cluster | None:
        """A switch of the focus tells whether there is one, so other launches cost no command."""
        if not self._has_clusters.get(lane.launch, True):
            return None
        if (key := (lane.launch, lane.group)) not in self._clusters:
            (answer,) = await self.at(Place(lane), [evaluate("::clusterDim")])
            if 0 in (shape := parsing.coordinates(answer.fields.get("value", ""))):
                self._has_clusters[lane.launch] = False
                return None
            self._clusters[key] = Cluster.around(lane.group, shape)
        return self._clusters[key]
