"""Finds the rebuilt modules among those that the debugger has seen loaded."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from typing import NamedTuple

from gpu_dap.control.debuggee import Debuggee
from gpu_dap.mi.commands import evaluate
from gpu_dap.targets.cuda.binaries.cubin import LOADED, TEXT, Address
from gpu_dap.targets.cuda.copies import located
from gpu_dap.targets.cuda.memory import GlobalMemory
from gpu_dap.targets.cuda.probes.code import LoadedCode
from gpu_dap.targets.cuda.probes.guards import Guard
from gpu_dap.targets.cuda.probes.instance import Instance
from gpu_dap.targets.cuda.probes.loading import Loader
from gpu_dap.targets.cuda.probes.table import NUMBER_BITS


class _Function(NamedTuple):
    name: str
    addresses: range
    # None in a module that is as it was.
    instance: Instance | None


class Code(NamedTuple):
    """An instruction of a rebuilt module."""

    instance: Instance
    address: Address
    guards: list[Guard]
    # Whether it is one of our traps, or follows one.
    is_trap: bool
    # Whether its function has any.
    has_barriers: bool
    # The number of the check's site that the trap is of.
    site: int | None
    # Where its function is on the GPU.
    start: int

    def address_of_site(self, site: int) -> int | None:
        """Of one in the same function."""
        offset = self.instance.code.offset_of_site(self.address.symbol, site) if self.instance.code else None
        return None if offset is None else self.start + offset


def launch_number(word: int) -> int | None:
    return word % (1 << NUMBER_BITS) - 1 if word else None


class Instances:
    def __init__(self, debuggee: Debuggee, loader: Loader) -> None:
        self._mi, self._loader, self._memory = debuggee.mi, loader, GlobalMemory(debuggee.mi)
        # By the addresses of their tables.
        self._known: dict[int, Instance] = {}
        self._functions: list[_Function] = []
        self._found: set[str] = set()
        # By cuda-gdb's kernel number.
        self._numbers: dict[str, int] = {}

    def __iter__(self) -> Iterator[Instance]:
        return iter(list(self._known.values()))

    @property
    def are_all_found(self) -> bool:
        return self._found >= self._loader.rebuilt.keys()

    async def refresh(self) -> None:
        """At each halt, before anything else is read or written."""
        alive = {address: each for address, each in self._known.items() if await each.refresh()}
        if len(alive) < len(self._known):
            self._known = alive
            self._functions.clear()

    async def code_at(self, address: int) -> Code | None:
        if address <= LOADED or not self._loader.rebuilt:
            return None
        if not (function := next((each for each in self._functions if address in each.addresses), None)):
            self._functions.append(function := await self._locate(address))
        if not function.instance or not (code := function.instance.code):
            return None
        own = Address(function.name, address - function.addresses.start)
        trap, has_barriers = code.trap_at(own), code.has_barriers(function.name)
        site = function.instance.rebuilt.sites.get(trap or 0)
        return Code(
            function.instance, own, code.guards_for(own), bool(trap), has_barriers, site, function.addresses.start
        )

    async def share_a_function(self, address: int, others: Iterable[int]) -> bool:
        await self.code_at(address)
        spans = [each.addresses for each in self._functions if address in each.addresses]
        return any(other in span for span in spans for other in others)

    async def find_all(self) -> None:
        """A module has a table on the GPU only once one of its kernels is to run."""
        for name in sorted(self._loader.rebuilt.keys() - self._found):
            (result,) = await self._mi.pipeline([evaluate(f"(unsigned long)&{name}")])
            if result.ok:
                await self._instance(name, int(result["value"]))

    async def _locate(self, address: int) -> _Function:
        if not (place := await located(self._mi, address)):
            return _Function("", range(address, address + 1), None)
        loaded, (name, offset) = place
        table = next((each for each in loaded.symbols if each.name in self._loader.rebuilt), None)
        if instance := await self._instance(table.name, table.value) if table else None:
            instance.code = instance.code or LoadedCode(instance.rebuilt, loaded)
        return _Function(name, range(address - offset, address - offset + loaded.sections[TEXT + name].size), instance)

    async def _instance(self, name: str, address: int) -> Instance | None:
        if address > LOADED and address not in self._known:
            instance = Instance(self._memory, self._loader.rebuilt[name], address)
            if await instance.refresh():
                await instance.release()
                self._known[address] = instance
                self._found.add(name)
        return self._known.get(address)

    async def number_of(self, key: str, grid_id: int) -> int | None:
        """Which launch of its kernel a running one is."""
        if key not in self._numbers:
            await self.find_all()
            numbers = [launch_number(word) for each in self if (word := await each.launch_word(grid_id))]
            # Each GPU has grid ids of its own.
            if len(numbers) == 1 and numbers[0] is not None:
                self._numbers = dict([*self._numbers.items(), (key, numbers[0])][-256:])
        return self._numbers.get(key)
