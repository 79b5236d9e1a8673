"""Filters compiled into the kernel, so that only a match traps.

The patches are in the program only while it runs: at every halt they are taken out, and any thread that
is inside a trampoline is moved back to the kernel.
"""

from __future__ import annotations

from dataclasses import dataclass
from typing import TYPE_CHECKING

from gpu_dap.mi.commands import quote
from gpu_dap.mi.records import DebuggerError, Fields
from gpu_dap.model.filters import Box
from gpu_dap.model.lanes import HostThread
from gpu_dap.model.memory import MemoryAddress
from gpu_dap.targets import parsing
from gpu_dap.targets.cpu import trampolines
from gpu_dap.targets.cpu.machine_code import CompiledFunction
from gpu_dap.targets.cpu.trampolines import Trampoline
from gpu_dap.targets.hooks import Hooks

if TYPE_CHECKING:
    from gpu_dap.targets.base import Target

_ARENA_SIZE = 1 << 20
_EXECUTABLE = 7


@dataclass(frozen=True)
class Patch:
    """At `site`, trap for ids in any of the boxes; gdb then checks `condition`."""

    site: int
    code: CompiledFunction
    boxes: tuple[Box, ...]
    condition: str


class Patches:
    def __init__(self, target: Target, hooks: Hooks) -> None:
        self._target, self._hooks = target, hooks
        self._arenas: list[int] = []
        self._prepared: dict[Patch, Trampoline] = {}
        self._traps: list[str] = []
        self._installed: list[Trampoline] = []
        self._replaced = ""
        # Threads that stand at a breakpoint that has been dealt with, and whether we moved them there.
        self._served: dict[int, tuple[int, bool]] = {}
        self._repeats: dict[int, int] = {}

    def note_served(self, thread: int, address: int) -> None:
        self._served.setdefault(thread, (address, False))

    def is_repeat(self, thread: int, address: int) -> bool:
        return self._repeats.pop(thread, None) == address

    def resuming(self, only: HostThread | None) -> None:
        for thread in [only.number] if only else list(self._served):
            address, moved = self._served.pop(thread, (0, False))
            # gdb steps over a breakpoint only from where it halted, so the thread hits this one again.
            if moved and self._target.breakpoints.at(address):
                self._repeats[thread] = address

    async def install(self, patches: list[Patch], replaced: list[str]) -> None:
        """Put the patches in, in place of the debugger's breakpoints with those numbers."""
        threads = await self._thread_addresses()
        if patches != list(self._prepared) and not await self._prepare(patches, HostThread(next(iter(threads)))):
            return
        # gdb keeps the sites of a kernel that the program has released.
        self._installed = [each for each in self._prepared.values() if await self._holds(each.site, each.original)]
        self._replaced = " ".join(replaced)
        commands = [f"-break-disable {self._replaced}", *(_write(each.site, each.patch) for each in self._installed)]
        for thread, address in threads.items():
            for trampoline in self._installed:
                untested = address == trampoline.site and self._served.get(thread, (0,))[0] != address
                if (away := trampoline.away(address)) and not untested:
                    self._served.pop(thread, None)
                    commands.append(_move(thread, away))
        for result in await self._target.mi.pipeline(commands):
            result.check()

    async def _prepare(self, patches: list[Patch], thread: HostThread) -> bool:
        mi = self._target.mi
        await mi.pipeline([f"-break-delete {number}" for number in self._traps])
        self._prepared, self._traps = {}, []
        used = 0
        for patch in patches:
            if not (arena := await self._arena(patch.site, thread)):
                return False
            covered = trampolines.movable(patch.code, patch.site) or []
            trampoline = Trampoline.build(arena + used, covered, patch.code.ids, patch.boxes)
            if (used := used + len(trampoline.code)) > _ARENA_SIZE:
                return False
            await mi.send(_write(trampoline.start, trampoline.code))
            trap = await mi.send(f"-break-insert -c {quote(patch.condition)} *{trampoline.trap:#x}")
            self._traps.append(trap["bkpt"]["number"])
            self._prepared[patch] = trampoline
        return True

    async def _holds(self, address: int, code: bytes) -> bool:
        return await self._target.read_memory(MemoryAddress(address), len(code)) == code

    async def _arena(self, near: int, thread: HostThread) -> int | None:
        """Executable memory within a jump's reach."""
        for arena in self._arenas:
            if abs(arena - near) < trampolines.REACH:
                return arena
        for distance in (0, -(1 << 29), -3 << 28):
            try:
                arena = await self._hooks.allocate(thread, _ARENA_SIZE, _EXECUTABLE, (near + distance) & -4096)
            except DebuggerError:
                return None
            if abs(arena - near) < trampolines.REACH:
                self._arenas.append(arena)
                return arena
        return None

    async def _thread_addresses(self) -> dict[int, int]:
        """The current thread comes first."""
        result = await self._target.mi.send("-thread-info")
        threads = sorted(result["threads"], key=lambda thread: thread["id"] != result.fields.get("current-thread-id"))
        return {int(thread["id"]): parsing.address(thread["frame"]["addr"]) for thread in threads if "frame" in thread}

    async def take_out(self, halt: Fields | None) -> None:
        """If `halt` was inside one, make it a halt at the patched site."""
        if not self._replaced:
            return
        commands = [f"-break-enable {self._replaced}"]
        installed, self._installed, self._replaced = self._installed, [], ""
        for trampoline in installed:
            # The program may have released the kernel, and its memory may hold something else by now.
            if await self._holds(trampoline.site, trampoline.patch):
                commands.append(_write(trampoline.site, trampoline.original))
        moved = None
        for thread, address in (await self._thread_addresses()).items():
            for trampoline in installed:
                if (home := trampoline.home(address)) is None:
                    continue
                commands.append(_move(thread, home))
                is_halted_one = halt is not None and halt.get("thread-id") == str(thread)
                moved = thread if is_halted_one else moved
                if home == trampoline.site and (address == trampoline.moved or is_halted_one):
                    self._served[thread] = home, True
                    if address == trampoline.moved and halt and is_halted_one:
                        self._repeats[thread] = home
        await self._target.mi.pipeline(commands)
        if moved and halt:
            halt["frame"] = (await self._target.mi.send(f"-stack-info-frame --thread {moved} --frame 0"))["frame"]


def _write(address: int, data: bytes) -> str:
    return f"-data-write-memory-bytes {address:#x} {data.hex()}"


def _move(thread: int, address: int) -> str:
    return f"-data-evaluate-expression --thread {thread} --frame 0 $pc={address:#x}"
