"""Puts the code that notes stacks into a program, and turns a note into frames."""

from __future__ import annotations

import struct
from collections.abc import Callable, Iterable, Sequence

from gpu_dap.control.debuggee import Debuggee
from gpu_dap.control.snapshot import Snapshot, Snapshots
from gpu_dap.mi import parsing
from gpu_dap.mi.commands import console, evaluate
from gpu_dap.mi.records import DebuggerError, Fields
from gpu_dap.model.errors import UserError
from gpu_dap.model.lanes import Frame, HostThread, Place
from gpu_dap.targets.host.assembler import Label
from gpu_dap.targets.host.hooks import EXECUTABLE, Hooks
from gpu_dap.targets.host.origins import noting
from gpu_dap.targets.host.origins.detours import Detour
from gpu_dap.targets.host.origins.noting import Area, Libc, Python
from gpu_dap.targets.host.origins.routines import Routines, frame_table, symbol_file
from gpu_dap.targets.host.python.interpreter import Interpreter, Position
from gpu_dap.targets.host.python.merging import merged
from gpu_dap.targets.host.symbols import addresses_of

_MAX_INLINED = 24
_MOVED = ("$rip", "$rsp", "$rbp")
NO_ROOM = "the program has launched from more places than can be noted"


class Notes:
    def __init__(
        self, debuggee: Debuggee, snapshots: Snapshots[Snapshot], hooks: Hooks, name: str = "routines"
    ) -> None:
        """Several in one process each need their own `name`, for the file that the debugger reads."""
        self._debuggee, self._mi, self._snapshots, self._hooks = debuggee, debuggee.mi, snapshots, hooks
        self._interpreter, self._name = Interpreter(debuggee), name
        self.area: Area | None = None
        # With those inlined there, by the return address.
        self._frames: dict[int, list[Frame]] = {}
        self._mi.subscribe("=library-unloaded", lambda _: self._frames.clear())

    async def install(
        self,
        thread: HostThread,
        own_size: int,
        write_own: Callable[[Routines, Area], None],
        detours: Iterable[tuple[str, Detour]] = (),
    ) -> dict[Label, int]:
        """`write_own` adds the target's code, which has `own_size` bytes of memory. Gives where each label is.

        Each detour comes with the name of the routine that it is to lead to.
        """
        libc = Libc(*await addresses_of(self._mi, Libc._fields))
        if not all(libc):
            raise DebuggerError("the C library can't list a stack")
        size = Area(0, own_size).end
        area, asm = Area(await self._hooks.allocate(thread, size, EXECUTABLE), own_size), Routines()
        noting.write_routines(asm, area, libc, await self._python())
        write_own(asm, area)
        code, labels = asm.assemble(area.start, {})
        spans = asm.spans(labels)
        await self._hooks.write(area.start, code)
        await self._hooks.write(area.texts, noting.TEXTS.ljust(area.frame_table - area.texts) + frame_table(spans))
        file = self._mi.machine.scratch / self._name
        await self._mi.machine.write(file, symbol_file(area.code, spans))
        await self._mi.send(console(f"add-symbol-file {file}"))
        self.area = area
        for name, detour in detours:
            await self._hooks.write(detour.overwritten.start, detour.jump_to(labels[Label(name)]))
        return labels

    async def _python(self) -> Python | None:
        """The program's code trusts the layout, so we try it first."""
        runtime, halted = await self._interpreter.find(), await self._interpreter.halted()
        if not runtime or not halted or not await halted.stack(None):
            return None
        functions = await addresses_of(self._mi, ["Py_IsInitialized", "PyGILState_GetThisThreadState"])
        return Python(*runtime, self._debuggee.program.is_python, *functions) if all(functions) else None

    async def words(self, address: int) -> tuple[int, ...]:
        count = int.from_bytes(await self._hooks.read(address + noting.COUNT, 8), "little")
        if not self.area or address not in self.area.notes or count > noting.MAX_WORDS:
            raise UserError(NO_ROOM)
        if not count or len(data := await self._hooks.read(address + noting.HEADER_SIZE, 8 * count)) < 8 * count:
            raise UserError("the program's memory can't be read")
        return struct.unpack(f"<{count}Q", data)

    async def stack(self, address: int) -> list[Frame]:
        """Every frame of a stack's note, the innermost first."""
        count, *words = await self.words(address)
        native, rest = await self._native(words[:count]), iter(words[count:])
        own, *others = _by_thread(list(map(Position._make, zip(rest, rest, rest, strict=True))))
        halted = await self._interpreter.halted() if words[count:] else None
        # With two backward passes at once, it isn't known whose the launch was.
        return merged(native, await halted.noted(own + (others[0] if len(others) == 1 else [])) if halted else [])

    async def _native(self, addresses: Sequence[int]) -> list[Frame]:
        """The frames of installed libraries aren't shown, so they need no names. The interpreter's mark a place."""
        assert self.area
        libraries, outside = self._debuggee.libraries, [each for each in addresses if each not in self.area.code]
        for address in set(outside) - self._frames.keys():
            path = libraries.path_at(address)
            if libraries.is_unread(path) or (libraries.is_installed_at(address) and "/libpython" not in path):
                self._frames[address] = [Frame(0, "??", address, library=path)]
        if missing := [each for each in dict.fromkeys(outside) if each not in self._frames]:
            self._frames.update(zip(missing, await self._visit(missing, self.area), strict=True))
        return [frame for address in outside for frame in self._frames[address]]

    async def _visit(self, addresses: list[int], area: Area) -> list[list[Frame]]:
        """Only a stack tells the calls that are inlined at an address. So a thread is put there, on an empty stack."""
        rows = filter(_is_hosts, (await self._mi.send("-thread-info"))["threads"])
        row = min(rows, key=lambda row: self._debuggee.libraries.is_unread(row["frame"].get("from")))
        thread = HostThread(int(row["id"]))
        saved = dict(zip(_MOVED, await self._hooks.numbers(thread, *_MOVED), strict=True))
        commands = [evaluate(f"{name}={area.zeros:#x}") for name in _MOVED[1:]]
        for address in addresses:
            commands += [evaluate(f"$rip={address - 1:#x}"), f"-stack-list-frames 0 {_MAX_INLINED}"]
        commands += [evaluate(f"{name}={value}") for name, value in saved.items()]
        results = (await self._snapshots.now.places.at(Place(thread), commands))[len(_MOVED) :: 2]
        stacks = (map(parsing.frame, each.rows() if each.ok else []) for each in results)
        return [
            [each for each in stack if each.address == at - 1] for at, stack in zip(addresses, stacks, strict=False)
        ]


def _is_hosts(row: Fields) -> bool:
    """AMD's and Intel's debuggers list waves among the threads."""
    return "frame" in row and row["frame"].get("arch", "i386").startswith("i386")


def _by_thread(positions: list[Position]) -> list[list[Position]]:
    threads: list[list[Position]] = [[]]
    for position in positions:
        if position.code == noting.OTHER_THREAD:
            threads.append([])
        elif position.code != noting.IN_C:
            threads[-1].append(position)
    return threads
