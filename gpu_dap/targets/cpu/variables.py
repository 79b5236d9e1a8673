"""Which of a lane's variables the debugger would show with a value that isn't the lane's own."""

from __future__ import annotations

from collections.abc import Collection, Sequence

from gpu_dap.control.snapshot import Places
from gpu_dap.control.sources import Sources
from gpu_dap.expressions.outline import declared_after
from gpu_dap.expressions.tree import Call, Literal, Node
from gpu_dap.mi.commands import console, evaluate
from gpu_dap.model.lanes import Frame, HostThread, Lane, Place, Thread
from gpu_dap.targets.cpu import lifetimes
from gpu_dap.targets.cpu.code import ID_VARIABLES, CodeCache, Scope, parse_location
from gpu_dap.targets.cpu.instructions import Storage
from gpu_dap.targets.cpu.machine_code import CompiledFunction
from gpu_dap.targets.cpu.waiting import Stand, sub_group_numbers
from gpu_dap.targets.cpu.worker import Worker
from gpu_dap.targets.cpu.workers import Workers
from gpu_dap.targets.host.variables import NOT_SET, Corrections, PlainVariables

_NOT_KNOWN = "the item waits at one of several barriers, and it isn't known which"
_NO_ITEM = "this code runs between the work-items' turns"


class LaneVariables(PlainVariables):
    are_alike_in_lanes = True

    def __init__(self, places: Places, workers: Workers, code: CodeCache, sources: Sources) -> None:
        self._places, self._workers, self._code, self._sources = places, workers, code, sources
        self._known: dict[tuple[Worker, Stand | None, int], Corrections] = {}

    def is_hidden(self, name: str) -> bool:
        return name in ID_VARIABLES

    def with_builtins(self, place: Place, expression: Node) -> Node:
        lane, workers = place.lane, self._workers.known
        own = (
            each
            for each in workers
            if lane and each.lane and (each.launch, each.lane.group) == (lane.launch, lane.group)
        )
        width = next((worker.width for worker in own), 0)
        numbers = sub_group_numbers(lane, width) if lane and width > 1 else {}

        def value(node: Node) -> Node | None:
            is_one = isinstance(node, Call) and not node.arguments and str(node.function) in numbers
            return Literal(f"{numbers[str(node.children[0])]}U") if is_one else None

        return super().with_builtins(place, expression.rewritten(value))

    def note_set(self, place: Place, name: str) -> None:
        for worker in self._workers.known:
            if worker.lane == place.thread:
                worker.set_by_user.add((place.level, name))

    async def unavailable(self, place: Place) -> dict[str, str]:
        return (await self._corrections(place)).reasons

    async def detours(self, place: Place, names: Collection[str]) -> dict[str, str]:
        return {name: detour for name, detour in (await self._corrections(place)).detours.items() if name in names}

    async def _corrections(self, place: Place) -> Corrections:
        if not (lane := place.lane):
            return Corrections(await self._between_turns(place), {})
        worker = await self._workers.of(lane)
        stand = await self._workers.stand(worker, lane)
        stack = await self._workers.stack(worker, stand)
        frame = next((frame for frame in stack if frame.level >= place.level), stack[-1])
        key = worker, stand, frame.level
        if key not in self._known:
            self._known[key] = await self._examine(worker, lane, stand, frame, frame.address == stack[0].address)
        reasons, detours = self._known[key]
        set_here = {name for level, name in worker.set_by_user if level == frame.level and not stand}
        return Corrections({name: why for name, why in reasons.items() if name not in set_here}, detours)

    async def _between_turns(self, place: Place) -> dict[str, str]:
        """A worker stops there at a `return` that has no code of an item's."""
        worker = await self._workers.on(place.thread) if isinstance(place.thread, HostThread) else None
        for call in worker.calls_with_turns if worker and not worker.lane else []:
            if call.frame.level == place.level and not call.code.knows_item(call.frame.address):
                scope = await self.scope(place.thread, call.frame, call.frame.address - bool(call.lowest))
                return dict.fromkeys(scope, _NO_ITEM)
        return {}

    async def scope(self, thread: Thread, frame: Frame, address: int) -> Scope:
        """`info scope` tells of the innermost function at an address, so one that it is inlined in is asked by name."""
        scope, place = await self._code.scope(address), Place(thread, frame.level)
        if (address, frame.function) not in self._code.frame_scopes:
            (listed,) = await self._places.at(place, ["-stack-list-variables --no-values"])
            names = list(dict.fromkeys(row["name"] for row in listed.rows()))
            is_innermost = scope.names == set(names)
            self._code.frame_scopes[address, frame.function] = (
                scope if is_innermost else await self._ask(place, names, address)
            )
        return self._code.frame_scopes[address, frame.function]

    async def _ask(self, place: Place, names: Sequence[str], address: int) -> Scope:
        commands = [each for name in names for each in (console(f"info address {name}"), evaluate(f"sizeof({name})"))]
        answers, scope = await self._places.at(place, commands), Scope()
        for name, where, size in zip(names, answers[::2], answers[1::2], strict=True):
            scope.add(name, parse_location(where.console, address, int(size["value"])) if size.ok else None)
        return scope

    async def _examine(
        self, worker: Worker, lane: Lane, stand: Stand | None, frame: Frame, is_innermost: bool
    ) -> Corrections:
        if not (function := await self._code.function(frame.address)):
            return Corrections({}, {})
        code, is_moved = function.code, bool(stand and stand.addresses and is_innermost)
        is_caller = not is_moved and frame.address != worker.stack[0].address
        scope = await self.scope(lane, frame, frame.address - is_caller)
        uniform = await self._kernel_arguments(worker, code)
        is_doubtful, reasons = bool(stand and is_moved and stand.addresses[1:]), {}
        detours = {
            name: f"(*(typeof(&{name}))*(long*)&{name})"
            for name, storage in scope.items()
            if lifetimes.is_behind_pointer(code, storage)
        }
        for name, storage in scope.items():
            for address in stand.addresses if stand and is_moved else [frame.address]:
                if is_doubtful and storage not in (await self._code.scope(code.in_scope(address))).values():
                    reasons[name] = _NOT_KNOWN
                if name in detours:
                    continue
                renewals = await self._renewals(code, storage, address, scope)
                if why := lifetimes.why_unavailable(code, storage, address, renewals, bool(stand), name in uniform):
                    reasons[name] = why
        return Corrections(dict.fromkeys(self._undeclared(scope, frame), NOT_SET) | reasons, detours)

    def _undeclared(self, scope: Scope, frame: Frame) -> set[str]:
        """The code alone can't tell of an array or a struct: its address may be saved early, or never be used."""
        return scope.keys() & declared_after(self._sources.text_of(frame.file), frame.line)

    async def _renewals(self, code: CompiledFunction, storage: Storage, address: int, scope: Scope) -> frozenset[int]:
        """A variable that is declared in a loop is a new one in each round."""
        found = set()
        for jump in lifetimes.loops_around(code, address):
            for there in [await self._code.scope(code.in_scope(at)) for at in (jump.address, jump.jump_target or 0)]:
                is_same_function = there.get(ID_VARIABLES[0]) == scope.get(ID_VARIABLES[0])
                if is_same_function and storage not in there.storages:
                    found.add(jump.address)
        return frozenset(found)

    async def _kernel_arguments(self, worker: Worker, code: CompiledFunction) -> set[str]:
        """They are the same for every item, so it doesn't matter whose are in the slots."""
        kernel = worker.calls[-1]
        if code is not kernel.code or not code.turns:
            return set()
        command = f"-stack-list-arguments --no-values {kernel.frame.level} {kernel.frame.level}"
        (result,) = await self._places.at(Place(worker.thread), [command])
        return set(result["stack-args"][0]["args"])
