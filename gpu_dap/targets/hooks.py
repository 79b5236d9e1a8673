"""The target's own breakpoints in the runtime, and calls into the program from them."""

from __future__ import annotations

from collections.abc import Awaitable, Callable
from typing import TYPE_CHECKING

from gpu_dap.mi.commands import evaluate
from gpu_dap.mi.records import DebuggerError
from gpu_dap.model.lanes import HostThread, Place
from gpu_dap.model.memory import MemoryAddress
from gpu_dap.targets import parsing

if TYPE_CHECKING:
    from gpu_dap.targets.base import Target

Serve = Callable[[HostThread], Awaitable[None]]
_PRIVATE_ANONYMOUS = 0x22


class Hooks:
    def __init__(self, target: Target) -> None:
        self._target = target
        self._served_by: dict[str, Serve] = {}
        self._enabled: dict[str, bool] = {}

    async def add(self, place: str, serve: Serve) -> str:
        number: str = (await self._target.mi.send(f"-break-insert {place}"))["bkpt"]["number"]
        self._served_by[number], self._enabled[number] = serve, True
        return number

    async def on_function(self, name: str, serve: Serve, library: str = "") -> str:
        """Name the `library` if a loader or a binding has a function of the same name, which passes the call on."""

        async def in_library(thread: HostThread) -> None:
            if library in (await self._target.stack(thread))[0].library_name:
                await serve(thread)

        return await self.add(f"-f --qualified --function {name}", in_library if library else serve)

    async def remove(self, number: str) -> None:
        del self._served_by[number], self._enabled[number]
        await self._target.mi.pipeline([f"-break-delete {number}"])

    async def enable(self, number: str, enabled: bool) -> None:
        if self._enabled[number] != enabled:
            self._enabled[number] = enabled
            await self._target.mi.pipeline([f"-break-{'enable' if enabled else 'disable'} {number}"])

    def serving(self, number: str | None) -> Serve | None:
        return self._served_by.get(number or "")

    async def numbers(self, thread: HostThread, *expressions: str) -> list[int]:
        commands = [evaluate(f"(long)({text})") for text in expressions]
        return [parsing.integer(result["value"]) for result in await self._target.at(Place(thread), commands)]

    async def call(self, thread: HostThread, function: str, *arguments: int) -> int:
        signature = ",".join(["long"] * len(arguments))
        command = evaluate(f"((long(*)({signature})){function})({','.join(map(str, arguments))})")
        async with self._target.calling():
            # An interrupt of ours may still be on its way, and abandons the call that it lands in.
            for _ in range(2):
                result = (await self._target.at(Place(thread), [command.replace(" ", " --language c ", 1)]))[0]
                if result.ok or not self._target.inferior.is_our_interrupt("SIGSTOP"):
                    break
        return parsing.integer(result["value"])

    async def allocate(self, thread: HostThread, size: int, protection: int = 3, near: int = 0) -> int:
        """Fresh pages. Unlike malloc, mmap takes no lock that a halted thread might hold."""
        address = await self.call(thread, "mmap", near, size, protection, _PRIVATE_ANONYMOUS, -1, 0)
        if address == -1:
            raise DebuggerError("The program is out of memory.")
        return address

    async def store(self, thread: HostThread, data: bytes) -> int:
        address = await self.allocate(thread, len(data) + 1)
        await self._target.write_memory(MemoryAddress(address), data)
        return address

    async def string(self, address: int) -> bytes:
        text = b""
        while address and b"\0" not in text:
            if not (more := await self._target.read_memory(MemoryAddress(address + len(text)), max(1024, len(text)))):
                break
            text += more
        return text.partition(b"\0")[0]
