"""The global memory that a probe may read. A bad address would end the program, so it asks about any that is new."""

from __future__ import annotations

import struct

from gpu_dap.control.debuggee import Debuggee
from gpu_dap.control.halts import Hook
from gpu_dap.control.snapshot import Snapshots
from gpu_dap.expressions import lowering
from gpu_dap.expressions.tree import Index, Member, Node, Prefix
from gpu_dap.mi.commands import evaluate
from gpu_dap.model.lanes import Dialect, HostThread, Lane, Place
from gpu_dap.model.memory import MemoryAddress
from gpu_dap.targets.cuda.probes.loading import DRIVER
from gpu_dap.targets.cuda.snapshot import CudaSnapshot
from gpu_dap.targets.cuda.streams import with_twin
from gpu_dap.targets.host.hooks import Hooks

_FREEING = ("cuMemFree_v2", *with_twin("cuMemFreeAsync"), "cuMemUnmap", "cuMemPoolTrimTo")


def _followed(node: Node) -> Node | None:
    match node:
        case Index(pointer) | Member(pointer, "->") | Prefix("*", pointer):
            return pointer
    return None


class Ranges:
    def __init__(self, debuggee: Debuggee, snapshots: Snapshots[CudaSnapshot], hooks: Hooks) -> None:
        self._sites, self._snapshots, self._hooks = debuggee.sites, snapshots, hooks
        self._readable: list[range] = []
        self._refused: list[range] = []
        self._frees: list[Hook] = []
        self._returns: set[tuple[HostThread, int]] = set()

    @property
    def listing(self) -> bytes:
        """As the interpreter reads it."""
        rows = [*((span, 1) for span in self._readable), *((span, 0) for span in self._refused), (range(0), 0)]
        return b"".join(struct.pack("<3Q8x", span.start, len(span), is_good) for span, is_good in rows)

    async def learn_from(self, lane: Lane, nodes: list[Node]) -> None:
        """The memory that those of them read which follow a pointer, as the lane has it."""
        pointers = [
            pointer for pointer in map(_followed, nodes) if pointer and lowering.delegable(pointer, Dialect.CUDA)
        ]
        commands = [evaluate(f"(unsigned long)&({pointer})[0]") for pointer in dict.fromkeys(pointers)]
        now = self._snapshots.now
        for result in await now.places.at(Place(lane), commands) if commands else ():
            if result.ok and await now.memory.holds(MemoryAddress(address := int(result["value"]))):
                await self.learn(address)

    async def learn(self, address: int) -> None:
        if any(address in span for span in (*self._readable, *self._refused)):
            return
        memory = self._snapshots.now.memory
        if not await memory.holds(MemoryAddress(address)):
            start = address - address % 256
            self._refused.append(range(start, start + 256))
            return
        self._readable.append(await memory.pages_around(address))
        if not self._frees:
            self._frees = [await self._hooks.on_function(name, self._await_return, DRIVER) for name in _FREEING]
        await self._sites.enable((site for hook in self._frees for site in hook.sites), True)
        # A call that waits for the kernels may be under way.
        for thread in await self._snapshots.now.lanes.host_threads():
            await self._await_return(thread)

    async def _await_return(self, thread: HostThread) -> None:
        stack = await self._hooks.stack(thread)
        inner = (frame for frame in stack[:-1] if frame.function in _FREEING and frame.library_name.startswith(DRIVER))
        if not (frame := next(inner, None)) or (key := (thread, stack[frame.level + 1].address)) in self._returns:
            return

        async def returned(result: int) -> None:
            self._returns.discard(key)
            await self.forget()

        self._returns.add(key)
        await self._hooks.on_return(thread, returned, frame.level)

    async def forget(self) -> None:
        self._readable, self._refused = [], []
        await self._sites.enable((site for hook in self._frees for site in hook.sites), False)

    def forget_refusals(self) -> None:
        """Once the lanes that asked have stopped: the memory may be allocated later."""
        self._refused = []
