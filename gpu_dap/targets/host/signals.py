"""Signals: one that would end the program is a fault, and one that it handles or ignores is its own business."""

from __future__ import annotations

import os
import re
import signal
from pathlib import Path

from gpu_dap.control.debuggee import Debuggee
from gpu_dap.control.halts import Halt
from gpu_dap.control.snapshot import Snapshot, Snapshots
from gpu_dap.mi import parsing
from gpu_dap.mi.commands import console, evaluate
from gpu_dap.model.breakpoints import ExceptionFilters
from gpu_dap.model.lanes import Lane, Place
from gpu_dap.model.stops import Fault

_BAD_INSTRUCTION = ("SIGSEGV", "SIGBUS", "SIGFPE", "SIGILL")
# The `si_code` of a terminal's Ctrl-C, and of a fault that has no address.
_FROM_KERNEL = 0x80


class SignalMonitor:
    def __init__(self, debuggee: Debuggee, snapshots: Snapshots[Snapshot]) -> None:
        self._debuggee, self._snapshots = debuggee, snapshots
        self._is_passing_sigint = False

    async def configure(self, filters: ExceptionFilters) -> None:
        pass

    async def finding(self, halt: Halt) -> Fault | None:
        name = halt.signal
        is_own = name.startswith("SIG") and await self._is_programs_own(halt)
        # The debugger passes on every signal but this one, which must stay so for Ctrl-C.
        if self._is_passing_sigint != (is_own and name == "SIGINT"):
            self._is_passing_sigint ^= True
            await self._debuggee.mi.pipeline(
                [console(f"handle SIGINT {'pass' if self._is_passing_sigint else 'nopass'}")]
            )
        if not name.startswith("SIG"):
            return None
        if not is_own:
            return await self._fault(halt)
        if name in (*_BAD_INSTRUCTION, "SIGABRT"):
            frame = halt.frame
            where = f"at {os.path.basename(frame.file)}:{frame.line}" if frame.file else f"in {frame.function}"
            self._debuggee.notices.say(
                f"The program's own handler takes {name} {where}. To stop there, put `catch signal {name}` in "
                "`initCommands`.",
                once=True,
            )
        return None

    async def _is_programs_own(self, halt: Halt) -> bool:
        name = halt.signal
        # No handler can mend a kernel, and a trap is a request for a debugger.
        if name == "SIGTRAP" or (name in _BAD_INSTRUCTION and isinstance(halt.thread, Lane)):
            return False
        number = int(name[3:]) if name[3:].isdecimal() else getattr(signal, name, 0)
        masks = re.findall(r"^Sig(?:Ign|Cgt):\s*(\w+)", await self._process_status(), re.MULTILINE)
        if not number or not any(int(mask, 16) >> number - 1 & 1 for mask in masks):
            return False
        return name != "SIGINT" or await self._detail(halt, "si_code") != _FROM_KERNEL

    async def _process_status(self) -> str:
        debuggee = self._debuggee
        if debuggee.program.core:
            return ""
        file = Path(f"/proc/{debuggee.inferior.pid}/status")
        if not debuggee.inferior.is_local:
            copy = debuggee.mi.machine.scratch / "status"
            await debuggee.mi.pipeline([f"-target-file-get {file} {copy}"])
            file = copy
        return (await debuggee.mi.machine.read(file)).decode(errors="replace")

    async def _detail(self, halt: Halt, member: str) -> int | None:
        (result,) = await self._snapshots.now.places.at(Place(halt.thread), [evaluate(f"$_siginfo.{member}")])
        return parsing.integer(result["value"]) if result.ok else None

    async def _fault(self, halt: Halt) -> Fault:
        name = halt.signal
        address = await self._detail(halt, "_sifields._sigfault.si_addr") if name in ("SIGSEGV", "SIGBUS") else None
        where = "" if address is None else f" at address {address:#x}"
        if address == 0 and await self._detail(halt, "si_code") == _FROM_KERNEL:
            address, where = None, " at an address that the processor doesn't tell: a wild pointer, or a misaligned one"
        description = halt.record.get("signal-meaning", name) + where
        suspects = (halt.thread,) if isinstance(halt.thread, Lane) else ()
        return Fault(name, description, halt.thread, address=address, suspects=suspects, on_device=bool(suspects))
