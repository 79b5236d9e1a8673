"""Puts probes into the kernels, and takes them out.

They are in the program only while it runs: at every halt they are taken out, and any thread that is inside a
trampoline is moved back to the kernel, with the registers that it had there.
"""

from __future__ import annotations

import contextlib
import re
import signal
from collections.abc import AsyncIterator
from functools import partial
from typing import NamedTuple

import anyio

from gpu_dap.control.debuggee import Debuggee
from gpu_dap.control.halts import Halt
from gpu_dap.control.sites import Owner
from gpu_dap.mi import parsing
from gpu_dap.mi.commands import console, evaluate, with_options, write_memory
from gpu_dap.mi.records import DebuggerError
from gpu_dap.model.lanes import HostThread
from gpu_dap.model.run_state import State
from gpu_dap.targets.cpu import trampolines
from gpu_dap.targets.cpu.counter import LaunchCounter
from gpu_dap.targets.cpu.planner import Patch, Plan
from gpu_dap.targets.cpu.records import BUFFER_SIZE, Records
from gpu_dap.targets.cpu.stamps import CALL_SITE, CALL_STACK, thread_word
from gpu_dap.targets.cpu.trampolines import TICKET_REGISTER, Trampoline
from gpu_dap.targets.host.hooks import EXECUTABLE, Hooks

_ARENA_SIZE = 1 << 20
# Twice for each halt, the whole table would take long to parse.
_THREAD = re.compile(r'\{id="(\d+)",(?:[\w-]+="(?:[^"\\]|\\.)*",)*frame=\{level="0",addr="(\w+)"')
_BAD_ADDRESS = (signal.SIGSEGV, signal.SIGBUS)
# Trampolines outlast their runs, up to this many. Each has a breakpoint, which the debugger sets anew at each build.
_KEPT = 16


class _Prepared(NamedTuple):
    trampoline: Trampoline
    trap: Owner
    buffer: int


class Patches:
    def __init__(self, debuggee: Debuggee, hooks: Hooks, counter: LaunchCounter) -> None:
        self._mi, self._inferior, self._sites = debuggee.mi, debuggee.inferior, debuggee.sites
        self._arrivals, self._hooks, self._patches = debuggee.arrivals, hooks, debuggee.patches
        self._records = partial(Records, debuggee, hooks, counter)
        # Executable memory, by where each piece starts, with how much of it is used.
        self._arenas: dict[int, int] = {}
        self._free_buffers: list[int] = []
        self._prepared: dict[Patch, _Prepared] = {}
        # The threads that have read a bad address in a probe, which gdb has yet to report.
        self._faulted: set[int] = set()

    @contextlib.asynccontextmanager
    async def installed(self, plan: Plan) -> AsyncIterator[None]:
        threads = await self._thread_addresses()
        if not (prepared := await self._prepare(plan.patches, self._hooks.caller(list(threads)))):
            yield
            return
        present = [
            (each.trampoline, self._records(patch, each.buffer) if patch.counts_for else None)
            for patch, each in zip(plan.patches, prepared, strict=True)
        ]
        async with self._sites.suspended(plan.replaced):
            try:
                await self._put_in(present, threads)
                yield
            finally:
                if self._inferior.state is State.HALTED:
                    with anyio.CancelScope(shield=True):
                        await self._take_out(present)

    async def _put_in(self, present: list[tuple[Trampoline, Records | None]], threads: dict[int, int]) -> None:
        commands = [records.reset_command for _, records in present if records]
        commands += [write_memory(each.entry, each.patch) for each, _ in present]
        self._patches |= {each.entry: (each.patch, each.original) for each, _ in present}
        for thread, address in threads.items():
            for trampoline, _ in present:
                if away := trampoline.away(address, self._arrivals.is_counted(thread, address)):
                    self._arrivals.moved_on(thread)
                    commands.append(_in_thread(thread, f"$pc={away:#x}"))
        for result in await self._mi.pipeline(commands):
            result.check()

    async def _take_out(self, present: list[tuple[Trampoline, Records | None]]) -> None:
        """A halt inside a trampoline becomes one at its site."""
        # The code is still there: its release would have halted the program first.
        commands = [write_memory(each.entry, each.original) for each, _ in present]
        halt = self._inferior.halt_record or {}
        halted, is_moved = int(halt.get("thread-id", 0)), False
        addresses = await self._thread_addresses()
        if calling := {each.site: each for each, _ in present if each.makes_calls}:
            addresses |= await self._end_calls(list(addresses), calling)
        for thread, address in addresses.items():
            for trampoline, records in present:
                if (home := trampoline.home(address)) is None:
                    continue
                is_moved |= thread == halted
                has_passed = await self._settle(thread, address, trampoline, records)
                commands += [_in_thread(thread, text) for text in (*trampoline.undoing(address), f"$pc={home:#x}")]
                if home == trampoline.site and (has_passed or thread == halted):
                    self._arrivals.moved_to(thread, home, counted=has_passed)
        for result in await self._mi.pipeline(commands):
            result.check()
        if is_moved:
            halt["frame"] = (await self._mi.send(f"-stack-info-frame --thread {halted} --frame 0"))["frame"]
        for _, records in present:
            if records:
                await records.deliver()

    async def _end_calls(self, threads: list[int], by_site: dict[int, Trampoline]) -> dict[int, int]:
        """Gives the threads that were in a call their probe's stack, and the address that they count as being at."""
        stack = thread_word(CALL_STACK)
        answers = await self._mi.pipeline([_in_thread(thread, stack) for thread in threads])
        ended = {}
        for thread, answer in zip(threads, answers, strict=True):
            if answer.ok and parsing.integer(answer["value"]):
                texts = thread_word(CALL_SITE), f"$rsp={stack}", f"{stack}=0"
                site, *_ = [await self._mi.send(_in_thread(thread, text)) for text in texts]
                ended[thread] = by_site[parsing.integer(site["value"])].testing
        return ended

    async def _settle(self, thread: int, address: int, trampoline: Trampoline, records: Records | None) -> bool:
        """Whether the thread's item is done with the probe. One that has its ticket is, once its record is there."""
        if trampoline.is_testing(address):
            (number,) = await self._mi.pipeline([_in_thread(thread, "$_siginfo.si_signo")])
            if number.ok and parsing.integer(number["value"]) in _BAD_ADDRESS:
                self._faulted.add(thread)
        if not records or not trampoline.holds_ticket(address):
            return trampoline.has_passed(address)
        ticket, frame = await self._hooks.numbers(HostThread(thread), f"${TICKET_REGISTER}", "$rsp")
        if ticket < records.quota and records.size:
            record = await self._hooks.read(frame, records.size)
            await self._hooks.write(records.address_of(ticket), record)
        return ticket < records.quota

    async def take_back_fault(self, halt: Halt) -> bool:
        """Whether the halt's signal was a probe's doing. The program never gets it."""
        if halt.host.number not in self._faulted or halt.signal not in (each.name for each in _BAD_ADDRESS):
            return False
        self._faulted.remove(halt.host.number)
        await self._mi.send(with_options(console("queue-signal 0"), f"--thread {halt.host.number}"))
        return True

    async def drop_faults(self) -> None:
        """Before a detach, which would pass them on."""
        if self._faulted:
            await self._mi.send(console(f"handle {' '.join(each.name for each in _BAD_ADDRESS)} nopass"))

    async def abandon(self) -> None:
        """Forget the memory that we have in the program."""
        await self._drop_trampolines()
        self._arenas, self._free_buffers = {}, []

    async def _drop_trampolines(self) -> None:
        for old in self._prepared.values():
            await self._sites.delete(old.trap.sites)
            self._free_buffers += filter(None, [old.buffer])
        self._prepared, self._arenas = {}, dict.fromkeys(self._arenas, 0)

    async def _prepare(self, patches: list[Patch], thread: HostThread) -> list[_Prepared] | None:
        """Write the trampolines that are new. None if there is no room for one."""
        if len(self._prepared) > _KEPT + len(patches):
            await self._drop_trampolines()
        found = []
        for patch in patches:
            if not (each := self._prepared.get(patch) or await self._write(patch, thread)):
                return None
            found.append(each)
        return found

    async def _write(self, patch: Patch, thread: HostThread) -> _Prepared | None:
        buffer = 0
        if patch.counts_for:
            # Apart from the code: a processor runs slowly from a page that is being written.
            buffer = self._free_buffers.pop() if self._free_buffers else await self._hooks.allocate(thread, BUFFER_SIZE)
        parts = patch.code, patch.site, patch.probes, buffer, patch.keeps_records, patch.flag
        if not (start := await self._allocate(len(Trampoline.build(patch.site, *parts).code), patch.site, thread)):
            return None
        prepared = _Prepared(Trampoline.build(start, *parts), Owner(), buffer)
        await self._mi.send(write_memory(start, prepared.trampoline.code))
        await self._sites.insert(prepared.trap, [f"*{prepared.trampoline.trap:#x}"])
        self._prepared[patch] = prepared
        return prepared

    async def _allocate(self, size: int, near: int, thread: HostThread) -> int | None:
        """Executable memory within a jump's reach."""
        for distance in (0, -(1 << 29), -3 << 28, None):
            for arena, used in self._arenas.items():
                if abs(arena - near) < trampolines.REACH and used + size <= _ARENA_SIZE:
                    self._arenas[arena] += size
                    return arena + used
            if distance is not None and size <= _ARENA_SIZE:
                with contextlib.suppress(DebuggerError):
                    hint = (near + distance) & -4096
                    self._arenas[await self._hooks.allocate(thread, _ARENA_SIZE, EXECUTABLE, hint)] = 0
        return None

    async def _thread_addresses(self) -> dict[int, int]:
        text = (await self._mi.send("-thread-info")).text
        return {int(number): int(address, 16) for number, address in _THREAD.findall(text)}


def _in_thread(thread: int, expression: str) -> str:
    return with_options(evaluate(expression), f"--thread {thread} --frame 0 --language c")
