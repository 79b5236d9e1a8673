"""Hooks in the program's runtime: their arguments, and the calls that they make into the program."""

from __future__ import annotations

from collections.abc import Awaitable, Callable, Sequence
from functools import partial

from gpu_dap.control.debuggee import Debuggee
from gpu_dap.control.halts import Halt, Hook
from gpu_dap.control.snapshot import Snapshot, Snapshots
from gpu_dap.mi import parsing
from gpu_dap.mi.commands import evaluate, with_options
from gpu_dap.mi.records import DebuggerError
from gpu_dap.model.lanes import Frame, HostThread, Place
from gpu_dap.model.memory import MemoryAddress
from gpu_dap.model.stops import Stop
from gpu_dap.targets.host import symbols
from gpu_dap.targets.host.memory import HostMemory

EXECUTABLE = 7

_PRIVATE_ANONYMOUS = 0x22


class Hooks:
    def __init__(self, debuggee: Debuggee, snapshots: Snapshots[Snapshot]) -> None:
        self._sites, self._calls, self._snapshots = debuggee.sites, debuggee.calls, snapshots
        self._memory = HostMemory(debuggee)
        self._mi, self._inferior, self._patches = debuggee.mi, debuggee.inferior, debuggee.patches

    async def on_function(
        self, name: str, serve: Callable[[HostThread], Awaitable[Stop | None]], library: str = ""
    ) -> Hook:
        """Name the `library` if a loader or a binding has a function of the same name, which passes the call on."""

        async def in_library(halt: Halt) -> Stop | None:
            if library in halt.frame.library_name:
                return await serve(halt.host)
            # gdb carries the setting over by the function's name, unless several locations have that name already.
            if len(hook.locations) > 1:
                await self._sites.disable_at(hook.sites[0], halt.frame.address)
            return None

        hook = Hook(in_library)
        await self._sites.insert(hook, [f"-f --qualified --function {name}"])
        return hook

    async def on_return(self, thread: HostThread, serve: Callable[[int], Awaitable[None]], level: int = 0) -> None:
        """Once, with the result of the function that the thread has just entered, or of that frame's."""

        async def returned(halt: Halt) -> None:
            await self._sites.delete(hook.sites)
            await serve(*await self.numbers(thread, "$rax"))

        hook = Hook(returned)
        await self._sites.insert(hook, [f"-p {thread.number} *{(await self.stack(thread))[level + 1].address:#x}"])

    async def stack(self, thread: HostThread) -> list[Frame]:
        return await self._snapshots.now.stacks.stack(thread)

    async def numbers(self, thread: HostThread, *expressions: str) -> list[int]:
        commands = [evaluate(f"(long)({text})") for text in expressions]
        results = await self._snapshots.now.places.at(Place(thread), commands)
        return [parsing.integer(result["value"]) for result in results]

    async def address_of(self, symbol: str) -> int:
        if not (address := (await symbols.addresses_of(self._mi, [symbol]))[0]):
            raise DebuggerError(f"`{symbol}` has no address of its own.")
        return address

    def caller(self, threads: Sequence[int]) -> HostThread:
        """Any thread but the one that halted may have a halt that gdb has yet to report, and then can't make a call."""
        halted = int((self._inferior.halt_record or {}).get("thread-id", 0))
        return HostThread(halted if halted in threads else threads[0])

    async def call(self, thread: HostThread, function: str | int, *arguments: int, alone: bool = True) -> int:
        signature = ",".join(["long"] * len(arguments))
        command = evaluate(f"((long(*)({signature})){function})({','.join(map(str, arguments))})")
        send = partial(self._snapshots.now.places.act, Place(thread), with_options(command, "--language c"))
        return parsing.integer((await self._calls.make(send, alone))["value"])

    async def allocate(self, thread: HostThread, size: int, protection: int = 3, near: int = 0) -> int:
        """Fresh pages. Unlike malloc, mmap takes no lock that a halted thread might hold."""
        address = await self.call(thread, "mmap", near, size, protection, _PRIVATE_ANONYMOUS, -1, 0)
        if address == -1:
            raise DebuggerError("The program is out of memory.")
        return address

    async def store(self, thread: HostThread, data: bytes) -> int:
        address = await self.allocate(thread, len(data) + 1)
        await self.write(address, data)
        return address

    async def read(self, address: int, count: int) -> bytes:
        return await self._memory.read(MemoryAddress(address), count)

    async def read_bulk(self, address: int, count: int) -> bytes:
        return await self._memory.read_bulk(MemoryAddress(address), count)

    async def write(self, address: int, data: bytes) -> None:
        await self._memory.write(MemoryAddress(address), data)

    async def patch(self, address: int, data: bytes, original: bytes) -> None:
        """A write that is undone if the debugger is killed."""
        self._patches[address] = data, original
        await self.write(address, data)

    async def string(self, address: int) -> bytes:
        text = b""
        while address and b"\0" not in text:
            if not (more := await self.read(address + len(text), max(1024, len(text)))):
                break
            text += more
        return text.partition(b"\0")[0]
