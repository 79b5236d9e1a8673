"""Filters compiled into the kernel, so that only a match traps.

The patches are in the program only while it runs: at every halt they are taken out, and any thread that
is inside a trampoline is moved back to the kernel.
"""

from __future__ import annotations

import contextlib
import re
from collections.abc import AsyncIterator
from dataclasses import dataclass

import anyio

from gpu_dap.control.debuggee import Debuggee
from gpu_dap.control.sites import Owner, Site
from gpu_dap.mi.commands import quote, write_memory
from gpu_dap.mi.records import DebuggerError
from gpu_dap.model.filters import Box
from gpu_dap.model.lanes import HostThread
from gpu_dap.model.run_state import State
from gpu_dap.targets.cpu import trampolines
from gpu_dap.targets.cpu.machine_code import CompiledFunction
from gpu_dap.targets.cpu.trampolines import Trampoline
from gpu_dap.targets.host.hooks import Hooks

_ARENA_SIZE = 1 << 20
_EXECUTABLE = 7
# Twice for each halt, the whole table would take long to parse.
_THREAD = re.compile(r'\{id="(\d+)",(?:[\w-]+="(?:[^"\\]|\\.)*",)*frame=\{level="0",addr="(\w+)"')


@dataclass(frozen=True)
class Patch:
    """At `site`, trap for ids in any of the boxes; gdb then checks `condition`."""

    site: int
    code: CompiledFunction
    boxes: tuple[Box, ...]
    condition: str


class Patches:
    def __init__(self, debuggee: Debuggee, hooks: Hooks) -> None:
        self._mi, self._inferior, self._sites = debuggee.mi, debuggee.inferior, debuggee.sites
        self._arrivals, self._hooks = debuggee.arrivals, hooks
        # Executable memory, by where each piece starts, with how much of it is used.
        self._arenas: dict[int, int] = {}
        self._prepared: dict[Patch, tuple[Trampoline, Owner]] = {}

    @contextlib.asynccontextmanager
    async def installed(self, patches: list[Patch], replaced: list[Site]) -> AsyncIterator[None]:
        """The patches take the place of those sites."""
        threads = await self._thread_addresses()
        if not await self._prepare(patches, HostThread(next(iter(threads)))):
            yield
            return
        present = [trampoline for trampoline, _ in self._prepared.values()]
        async with self._sites.suspended(replaced):
            try:
                await self._put_in(present, threads)
                yield
            finally:
                if self._inferior.state is State.HALTED:
                    with anyio.CancelScope(shield=True):
                        await self._take_out(present)

    async def _put_in(self, present: list[Trampoline], threads: dict[int, int]) -> None:
        commands = [write_memory(each.site, each.patch) for each in present]
        for thread, address in threads.items():
            for trampoline in present:
                untested = address == trampoline.site and not self._arrivals.is_counted(thread, address)
                if (away := trampoline.away(address)) and not untested:
                    self._arrivals.moved_on(thread)
                    commands.append(_move(thread, away))
        for result in await self._mi.pipeline(commands):
            result.check()

    async def _take_out(self, present: list[Trampoline]) -> None:
        """A halt inside a trampoline becomes one at its site."""
        # The code is still there: its release would have halted the program first.
        commands = [write_memory(each.site, each.original) for each in present]
        halt = self._inferior.halt_record or {}
        halted, is_moved = int(halt.get("thread-id", 0)), False
        for thread, address in (await self._thread_addresses()).items():
            for trampoline in present:
                if (home := trampoline.home(address)) is None:
                    continue
                commands.append(_move(thread, home))
                is_moved |= thread == halted
                if home == trampoline.site and (address == trampoline.moved or thread == halted):
                    self._arrivals.moved_to(thread, home, counted=address == trampoline.moved)
        await self._mi.pipeline(commands)
        if is_moved:
            halt["frame"] = (await self._mi.send(f"-stack-info-frame --thread {halted} --frame 0"))["frame"]

    async def _prepare(self, patches: list[Patch], thread: HostThread) -> bool:
        """Write the trampolines that are new. False if there is no room for one."""
        for old in self._prepared.keys() - set(patches):
            await self._sites.delete(self._prepared.pop(old)[1].sites)
        if not self._prepared:
            self._arenas = dict.fromkeys(self._arenas, 0)
        for patch in patches:
            if patch in self._prepared:
                continue
            covered = trampolines.movable(patch.code, patch.site) or []
            size = len(Trampoline.build(patch.site, covered, patch.code.ids, patch.boxes).code)
            if not (start := await self._allocate(size, patch.site, thread)):
                return False
            trampoline, trap = Trampoline.build(start, covered, patch.code.ids, patch.boxes), Owner()
            await self._mi.send(write_memory(start, trampoline.code))
            await self._sites.insert(trap, [f"-c {quote(patch.condition)} *{trampoline.trap:#x}"])
            self._prepared[patch] = trampoline, trap
        return True

    async def _allocate(self, size: int, near: int, thread: HostThread) -> int | None:
        """Executable memory within a jump's reach."""
        for distance in (0, -(1 << 29), -3 << 28, None):
            for arena, used in self._arenas.items():
                if abs(arena - near) < trampolines.REACH and used + size <= _ARENA_SIZE:
                    self._arenas[arena] += size
                    return arena + used
            if distance is not None:
                with contextlib.suppress(DebuggerError):
                    self._arenas[
                        await self._hooks.allocate(thread, _ARENA_SIZE, _EXECUTABLE, (near + distance) & -4096)
                    ] = 0
        return None

    async def _thread_addresses(self) -> dict[int, int]:
        """The current thread comes first."""
        text = (await self._mi.send("-thread-info")).text
        threads = sorted(_THREAD.findall(text), key=lambda thread: f'current-thread-id="{thread[0]}"' not in text)
        return {int(number): int(address, 16) for number, address in threads}


def _move(thread: int, address: int) -> str:
    return f"-data-evaluate-expression --thread {thread} --frame 0 $pc={address:#x}"
