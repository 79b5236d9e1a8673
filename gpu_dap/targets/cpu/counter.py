"""Has the program number its own launches, and tell each worker thread of its grid, so that no launch needs a halt."""

from __future__ import annotations

import contextlib
import re
import struct
from collections.abc import Sequence

from gpu_dap.control.breakpoints import Binding
from gpu_dap.control.debuggee import Debuggee
from gpu_dap.control.halts import Hook
from gpu_dap.mi.records import DebuggerError, Record
from gpu_dap.model.lanes import HostThread, Launch
from gpu_dap.targets.cpu import stamps
from gpu_dap.targets.cpu.awake import AwakeModules
from gpu_dap.targets.cpu.code import CodeCache, KernelCode
from gpu_dap.targets.cpu.geometry import GRID_WORDS, SPARE, RuntimeArguments
from gpu_dap.targets.cpu.hooks import CpuHooks
from gpu_dap.targets.cpu.kernels import Kernels
from gpu_dap.targets.cpu.launches import LaunchWatch
from gpu_dap.targets.cpu.machine_code import MODULE_SIZE
from gpu_dap.targets.cpu.marks import Marks
from gpu_dap.targets.cpu.origins import MAKERS, CpuOrigins
from gpu_dap.targets.cpu.reductions import is_reduction
from gpu_dap.targets.cpu.runtime import RUNTIME, SETUP
from gpu_dap.targets.cpu.snapshot import CpuSnapshot
from gpu_dap.targets.cpu.stamps import Area, packed
from gpu_dap.targets.host.hooks import EXECUTABLE

_BELL = "_ZNK5Intel6OpenCL9CPUDevice7NDRange11GetTypeNameEv"
# It must leave every register but rax alone: at most `endbr64`, then `lea` and `ret`.
_HARMLESS = re.compile(rb"(?:\xf3\x0f\x1e\xfa)?\x48\x8d\x05....\xc3", re.DOTALL)
# The virtual functions that our code stands in for, each with the tables that have it.
_RUN_GROUP = (
    "_ZThn8_NK5Intel6OpenCL13DeviceBackend6Kernel8RunGroupEPKvPKmPv",
    "_ZTVN5Intel6OpenCL13DeviceBackend9CPUKernelE",
)
_FINISH = (
    "_ZN5Intel6OpenCL9CPUDevice7NDRange6FinishENS0_12TaskExecutor13FINISH_REASONE",
    "_ZTVN5Intel6OpenCL9CPUDevice7NDRangeE",
    "_ZTVN5Intel6OpenCL9CPUDevice13DeviceNDRangeE",
)
_TABLE_SIZE = 512


class LaunchCounter:
    """Its code stays in the program until a detach. Launches are counted by the kernel's symbol, across builds."""

    def __init__(
        self,
        debuggee: Debuggee,
        hooks: CpuHooks,
        code: CodeCache,
        kernels: Kernels,
        launches: LaunchWatch,
        origins: CpuOrigins,
    ) -> None:
        self._mi, self._bindings, self._notices = debuggee.mi, debuggee.bindings, debuggee.notices
        self._hooks, self._code, self._kernels, self._launches = hooks, code, kernels, launches
        self._sites, self._marks = debuggee.sites, Marks(hooks, code)
        self._origins = origins
        self._bell: Hook | None = None
        self._has_seen_all = False
        self._start_afresh()
        self._mi.subscribe("=library-unloaded", self._on_unloaded)

    def _start_afresh(self) -> None:
        self._area: Area | None = None
        self._has_code = self._has_failed = False
        # The slots of the runtime's tables that we have changed, with what they held.
        self._replaced: dict[int, int] = {}
        self._indexes: dict[str, int] = {}
        # The addresses of the entries in the list, by the runtime's object and its code. The first one comes last.
        self._entries: dict[tuple[int, int], int] = {}
        self._entries_made = 0
        self._awake = AwakeModules(self._hooks)
        self._outside: set[Binding] = set()

    def _on_unloaded(self, record: Record) -> None:
        """As at an `exec`."""
        if RUNTIME in record.text:
            self._start_afresh()
            self._code.forget()

    @property
    def counts(self) -> bool:
        """Not if kernels may have run before we came."""
        self._has_seen_all |= not self._kernels.can_run
        return self._has_seen_all and not self._has_failed

    @property
    def lines_flag(self) -> int:
        """The address that a probe sets in order to have a halt at the launch's end."""
        return self._area.has_lines if self._area else 0

    def may_run(self, function: KernelCode) -> bool:
        """Before the next halt."""
        return not (self._area and self.counts and function.module) or function.module in self._awake.all

    async def launch_of(self, words: Sequence[int]) -> Launch:
        """From a probe's record of `LAUNCH_WORDS`."""
        stamp = words[GRID_WORDS]
        return await self._kernels.launch(hex(stamp), list(self._indexes)[stamps.name_index(stamp)], words, stamp)

    async def on_code_event(self, is_new: bool) -> None:
        """By the first one the runtime is ready, and has run no kernel."""
        self._has_code = True
        if not is_new:
            await self._forget_entries()

    async def update(self, now: CpuSnapshot) -> None:
        is_due = self.counts and self._has_code
        if not self._area and not self._has_failed and (is_due or await self._is_needed()):
            try:
                await self._install(now)
            except DebuggerError:
                await self._give_up()
        if self._has_failed and await self._is_needed():
            self._notices.say(
                "Launches can't be followed in this OpenCL runtime, so @launch never matches, and logpoints and most "
                f"filters are slow. {SETUP}, and remove OCL_ICD_VENDORS from `env`.",
                once=True,
            )
        if self._area:
            await self._marks.update(self._area)
            if self._awake.are_too_many({each.module for each in await self._probed()}):
                await self._awake.keep_only_running(await now.lanes.host_threads())
                await self._forget_entries()
        # A filter that has missed every grid so far is reported, until one comes that it fits.
        outside = {binding for binding in self._bindings if binding.is_outside_its_grids}
        if self._area and outside != self._outside:
            self._outside = outside
            await self._hooks.write(self._area.wants_grids, packed([bool(outside)]))
            await self._forget_entries()

    async def _is_needed(self) -> bool:
        return bool(await self._probed())

    async def _probed(self) -> list[KernelCode]:
        probed = (each for each in self._bindings if each.wants_probe)
        return [function for each in probed for function in (await self._code.at_each(each.locations)).values()]

    # Coming and going

    async def _install(self, now: CpuSnapshot) -> None:
        bell = await self._hooks.address_of(_BELL)
        (run_group, run_slots), (finish, finish_slots) = await self._slots(*_RUN_GROUP), await self._slots(*_FINISH)
        if not _HARMLESS.match(await self._hooks.read(bell, 16)):
            raise DebuggerError(f"{_BELL} does more than to give a name.")
        threads = await now.lanes.host_threads()
        caller = self._hooks.caller([thread.number for thread in threads])
        self._area = area = Area(await self._hooks.allocate(caller, stamps.AREA_SIZE, EXECUTABLE))
        await self._hooks.write(area.before_group.start, area.code_before_group(run_group, bell))
        await self._hooks.write(area.after_launch.start, area.code_after_launch(finish, bell))
        self._bell = self._bell or await self._hooks.on_function(_BELL, self._answer)
        if not self.counts:
            await self._catch_up(area, now, threads)
        self._replaced = dict.fromkeys(run_slots, run_group) | dict.fromkeys(finish_slots, finish)
        for slot, function in self._replaced.items():
            ours = area.before_group if slot in run_slots else area.after_launch
            await self._hooks.patch(slot, packed([ours.start]), packed([function]))
        with contextlib.suppress(DebuggerError):
            await self._note_origins(caller)

    async def _note_origins(self, caller: HostThread) -> None:
        makers = [await self._slots(*each) for each in MAKERS]
        stand_ins = await self._origins.stand_ins(caller, [function for function, _ in makers])
        for (function, (slot,)), ours in zip(makers, stand_ins, strict=True):
            self._replaced[slot] = function
            await self._hooks.patch(slot, packed([ours]), packed([function]))

    async def _slots(self, *symbols: str) -> tuple[int, list[int]]:
        """The address of a function, and its place in each of some tables."""
        function, *tables = [await self._hooks.address_of(symbol) for symbol in symbols]
        slots = []
        for table in tables:
            words = [word for (word,) in struct.iter_unpack("<Q", await self._hooks.read(table, _TABLE_SIZE))]
            if function not in words:
                raise DebuggerError(f"{symbols[0]} is not a virtual function.")
            slots.append(table + 8 * words.index(function))
        return function, slots

    async def _catch_up(self, area: Area, now: CpuSnapshot, threads: Sequence[HostThread]) -> None:
        """After an attach, groups are running that our code hasn't seen begin."""
        stamped: dict[int, list[int]] = {}
        for thread in threads:
            worker = await now.workers.on(thread)
            if worker and worker.block not in stamped and (found := await self._kernels.arguments_at(worker.block)):
                counter = await self._counter_for(area, found)
                stamp = await self._word(counter)
                await self._hooks.write(counter, packed([stamp + 1]))
                await self._hooks.write(worker.block + found.start + 8 * SPARE, packed([stamp]))
                stamped[worker.block] = [*found.words[:GRID_WORDS], stamp]
            (base,) = await self._hooks.numbers(thread, "$fs_base")
            await self._hooks.write(base + stamps.IN_THREAD, packed(stamped.get(worker.block if worker else 0, [0])))

    async def remove(self) -> None:
        """A thread that is in our code goes on through it."""
        while self._replaced:
            slot, function = self._replaced.popitem()
            await self._hooks.write(slot, packed([function]))

    async def _give_up(self) -> None:
        """With no entries and no hook, our code tells each thread that it knows no launch."""
        await self._forget_entries()
        await self._sites.delete(self._bell.sites if self._bell else [])
        self._area, self._bell, self._has_failed = None, None, True

    # The list of kernels

    async def _answer(self, thread: HostThread) -> None:
        caller, kernel, block = await self._hooks.numbers(thread, "*(long*)$rsp", "$rdi", "$rsi")
        # At a launch's end, the halt itself has delivered the lines.
        if not (area := self._area) or caller not in area.before_group:
            return
        if not (found := await self._kernels.arguments_at(block)):
            await self._give_up()
            return
        if entry := self._entries.get((kernel, found.entry)):
            await self._hooks.write(entry + stamps.ENTRY_GRID, packed(found.words[:GRID_WORDS]))
        else:
            await self._add_entry(area, kernel, found)
        if self._outside and (launch := await self._kernels.launch_at(block)):
            await self._launches.note_running(launch)

    async def _add_entry(self, area: Area, kernel: int, arguments: RuntimeArguments) -> None:
        if len(self._entries) == stamps.MAX_ENTRIES // 2:
            await self._forget_entries()
        following, counter = next(reversed(self._entries.values()), 0), await self._counter_for(area, arguments)
        entry = self._entries[kernel, arguments.entry] = area.entry(self._entries_made)
        self._entries_made += 1
        self._awake.wake(kernel, await self._code.module(arguments.entry))
        await self._hooks.write(entry, stamps.packed_entry(following, kernel, arguments, counter))
        await self._hooks.write(area.first_entry, packed([entry]))
        # Its barriers are to have their marks before the first stop.
        if any(
            abs(each.address - arguments.entry) < MODULE_SIZE for point in self._bindings for each in point.locations
        ):
            await self._code.called_from(arguments.entry, only_with_turns=True)

    async def _forget_entries(self) -> None:
        """Their memory is left as it is for a long time, as a thread may be reading it."""
        if self._area and self._entries:
            self._entries.clear()
            await self._hooks.write(self._area.first_entry, packed([0]))

    async def _counter_for(self, area: Area, arguments: RuntimeArguments) -> int:
        symbol = await self._code.symbol(arguments.entry) or ""
        is_new, index = symbol not in self._indexes, self._indexes.setdefault(symbol, len(self._indexes))
        if index >= stamps.MAX_NAMES:
            raise DebuggerError(f"It has more than {stamps.MAX_NAMES:,} kernels.")
        counter = area.counter(index)
        if is_new:
            await self._hooks.write(counter, packed([stamps.first_stamp(index, self.counts, is_reduction(symbol))]))
        if await self._word(area.has_missed):
            await self._hooks.write(counter, packed([await self._word(counter) | stamps.UNCOUNTED]))
            self._notices.say(
                "A kernel ran during a function call, where its launch can't be counted. "
                "@launch may never match from here on; restart the session to use it.",
                once=True,
            )
        return counter

    async def _word(self, address: int) -> int:
        return int.from_bytes(await self._hooks.read(address, 8), "little")
