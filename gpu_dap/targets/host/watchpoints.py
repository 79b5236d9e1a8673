"""Data breakpoints through the debugger's own watchpoints."""

from __future__ import annotations

import re
import signal
import weakref

from gpu_dap.control.breakpoints import Binding, Hit
from gpu_dap.control.debuggee import Debuggee
from gpu_dap.control.halts import Halt
from gpu_dap.control.snapshot import Snapshot, Snapshots
from gpu_dap.mi.commands import evaluate, quote
from gpu_dap.model.breakpoints import Data
from gpu_dap.model.errors import UserError
from gpu_dap.model.lanes import HostThread, Place
from gpu_dap.targets import changes
from gpu_dap.targets.host.stacks import frame_before

# x86's debug registers, each of which watches 1, 2, 4 or 8 aligned bytes.
_REGISTERS = 4
# The `si_code` of their traps.
_BY_HARDWARE = "4"
_REGISTER_VALUES = "-data-list-register-values x " + " ".join(map(str, range(17)))
# These write only to memory that the program has given back.
_ALLOCATOR = re.compile(r"(?:__GI_)?(?:__libc_|_int_|sys)?(?:malloc|free|memalign)\w*|tcache_\w+|unlink_chunk.*|cfree")


def _registers_needed(data: Data) -> int:
    start, end, needed = data.address.offset, data.address.offset + data.size, 0
    while start < end and needed <= _REGISTERS:
        start += next(size for size in (8, 4, 2, 1) if start % size == 0 and start + size <= end)
        needed += 1
    return needed


class Watchpoints:
    def __init__(self, debuggee: Debuggee, snapshots: Snapshots[Snapshot]) -> None:
        self._mi, self._sites, self._bindings, self._snapshots = (
            debuggee.mi,
            debuggee.sites,
            debuggee.bindings,
            snapshots,
        )
        self._debuggee = debuggee
        # At the last halt for a change: the threads that had written, each with its registers.
        self._trapped: tuple[Halt, dict[HostThread, str]] | None = None
        self._last_seen: weakref.WeakKeyDictionary[Binding, bytes] = weakref.WeakKeyDictionary()

    def check(self, data: Data) -> None:
        if _registers_needed(data) > _REGISTERS:
            raise UserError(f"{data.label} has {data.size} bytes, and the hardware watches at most 32. Watch a part.")

    async def add(self, binding: Binding, data: Data) -> None:
        others = [other.location for other in self._bindings if other.sites and isinstance(other.location, Data)]
        if sum(map(_registers_needed, [data, *others])) > _REGISTERS:
            raise UserError("The hardware watches at most four aligned pieces of 8 bytes. Remove a data breakpoint.")
        # Without a frame or a type of its own, it outlives the kernel's code and the function's return.
        watched = f"*(char(*)[{data.size}]){data.address.offset:#x}"
        await self._sites.create(binding, [f"-break-watch --language c {quote(watched)}"])
        self._last_seen[binding] = await self._snapshots.now.memory.read(data.address, data.size)

    async def hits(self, halt: Halt) -> list[Hit]:
        found, now = [], self._snapshots.now
        for binding in [site.owner for site in halt.sites]:
            if not isinstance(binding, Binding) or not isinstance(data := binding.location, Data):
                continue
            old, new = self._last_seen.get(binding, b""), await now.memory.read(data.address, data.size)
            self._last_seen[binding] = new
            if any(_ALLOCATOR.fullmatch(frame.function) for frame in (await now.stacks.stack(halt.thread))[:1]):
                await end_with_memory(self._debuggee, binding)
            elif writers := await self._writers(halt) if old != new else []:
                writer = halt.thread if writers[0] == halt.host else await now.running_on(writers[0])
                others = len(writers) - 1
                frame = await frame_before(self._mi, now.stacks, writer, 1)
                who = writer.name + f" and {others} other thread{'s' * (others > 1)} at once" * bool(others)
                stopping = [writer] * binding.breakpoint.admits(writer)
                found.append(Hit(binding, stopping, changes.describe(data, old, new, who, frame)))
        return found

    async def _writers(self, halt: Halt) -> list[HostThread]:
        """Several threads may write before all have halted. gdb then reports each later, though it hasn't run since."""
        now = self._snapshots.now
        threads = list(dict.fromkeys([halt.host, *await now.lanes.host_threads()]))
        trap = evaluate(f"$_siginfo.si_signo=={signal.SIGTRAP:d}?$_siginfo.si_code:0")
        answers = await now.places.at_each([Place(thread) for thread in threads], [trap, _REGISTER_VALUES])
        trapped = {
            thread: answer[1].text
            for thread, answer in zip(threads, answers, strict=True)
            if isinstance(answer, list) and (thread == halt.host or answer[0].fields.get("value") == _BY_HARDWARE)
        }
        before, self._trapped = self._trapped, (halt, trapped)
        told = before[1] if before and before[0] is not halt else {}
        return [thread for thread, registers in trapped.items() if told.get(thread) != registers] or [halt.host]


async def end_with_memory(debuggee: Debuggee, binding: Binding) -> None:
    assert isinstance(binding.location, Data)
    binding.error = f"The memory of {binding.location.label} has been freed, so its data breakpoint has ended."
    await debuggee.sites.delete(binding.sites)
    debuggee.notices.say(binding.error)
    debuggee.notices.breakpoints_changed()
