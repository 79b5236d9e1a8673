"""The functions that the runtime has compiled, fetched from the debugger once each."""

from __future__ import annotations

import re
from collections.abc import Sequence
from dataclasses import dataclass

from gpu_dap.control.sites import CodeLocation
from gpu_dap.mi import parsing
from gpu_dap.mi.commands import console
from gpu_dap.mi.debugger import Debugger
from gpu_dap.targets.cpu.machine_code import CompiledFunction, Instruction, Storage

ID_VARIABLES = ("__ocl_dbg_gid0", "__ocl_dbg_gid1", "__ocl_dbg_gid2")
BODY_PREFIX = "__clang_ocl_kern_imp_"

_SYMBOL = re.compile(r"(.*?)(?: \+ (\d+))? in section \S+ of <in-memory")
_SLOT_FORMS = (
    r"DW_OP_breg\d+ (?P<offset>-?\d+) \[\$(?P<register>\w+)\]",
    r"frame base reg \$(?P<register>\w+) offset 0\+(?P<offset>-?\d+)",
    r"at offset (?P<offset>-?\d+) from base reg \$(?P<register>\w+)",
    r"DW_OP_fbreg (?P<offset>-?\d+)",
)


def parse_scope(text: str, address: int) -> dict[str, Storage]:
    """The stack variables in the output of `info scope`. Of two with one name, the inner is kept."""
    frame_base = re.search(r"frame base reg \$(\w+)", text)
    found: dict[str, Storage] = {}
    for name, description, size in re.findall(r"Symbol (\S+) is (.*?), length (\d+)\.", text, re.DOTALL):
        ranges = re.findall(r"Range (0x\w+)-(0x\w+): (.*?)(?=Range |\Z)", description, re.DOTALL)
        here = [part for low, high, part in ranges if int(low, 16) <= address < int(high, 16)]
        where = "".join(here) if ranges else description
        if slot := next(filter(None, (re.search(form, where) for form in _SLOT_FORMS)), None):
            register = slot.groupdict().get("register") or (frame_base[1] if frame_base else "rsp")
            found.setdefault(name, Storage((register, int(slot["offset"])), int(size), "DW_OP_deref" in where))
    return found


@dataclass(frozen=True)
class KernelCode:
    name: str
    code: CompiledFunction


class CodeCache:
    def __init__(self, mi: Debugger) -> None:
        self._mi = mi
        self._functions: list[KernelCode] = []
        # What has been found at each address that was asked about.
        self._at: dict[int, KernelCode | None] = {}
        self._scopes: dict[int, dict[str, Storage]] = {}

    def note_new_code(self) -> None:
        self._at = {address: entry for address, entry in self._at.items() if entry}
        self._scopes.clear()

    def forget(self) -> None:
        self._functions, self._at, self._scopes = [], {}, {}

    async def released(self, addresses: Sequence[int]) -> set[int]:
        """Those of the addresses whose code is gone. Its functions are forgotten, as new ones may take their place."""
        asked = list({*addresses, *(entry.code.start for entry in self._functions)})
        answers = await self._mi.pipeline([console(f"info symbol {address:#x}") for address in asked])
        gone = {address for address, answer in zip(asked, answers, strict=True) if "No symbol" in answer.console}
        self._functions = [entry for entry in self._functions if entry.code.start not in gone]
        self._at.clear()
        self._scopes.clear()
        return gone

    async def function(self, address: int) -> KernelCode | None:
        """None for host code, and for compiled code without debug information."""
        if address not in self._at:
            self._at[address] = await self._find(address)
        return self._at[address]

    async def at_each(self, locations: Sequence[CodeLocation]) -> dict[int, CompiledFunction]:
        """Those of a breakpoint's locations that are in kernels."""
        addresses = (each.address for each in locations if each.enabled or each.rejects_condition)
        return {address: function.code for address in addresses if (function := await self.function(address))}

    async def symbol(self, address: int) -> str | None:
        """The name of a compiled function, whether or not it has debug information."""
        found = await self._symbol_at(address)
        return found[1] if found else None

    async def _symbol_at(self, address: int) -> re.Match[str] | None:
        return _SYMBOL.match((await self._mi.send(console(f"info symbol {address:#x}"))).console)

    async def _find(self, address: int) -> KernelCode | None:
        known = next((entry for entry in self._functions if entry.code.start <= address < entry.code.end), None)
        if known:
            return known
        symbol = await self._symbol_at(address)
        start = address - int(symbol[2] or 0) if symbol else 0
        scope = await self.scope(start) if symbol else {}
        if not symbol or not all(name in scope for name in ID_VARIABLES):
            return None
        listing = await self._mi.send(f"-data-disassemble -a {start:#x} -- 5")
        instructions = [
            Instruction.parse(
                parsing.address(instruction["address"]),
                bytes.fromhex(instruction["opcodes"]),
                instruction["inst"],
                line.get("fullname"),
                int(line.get("line", 0)),
            )
            for line, rows in listing.sections()
            for instruction in rows
        ]
        self._functions.append(
            KernelCode(symbol[1], CompiledFunction(instructions, [scope[name].slot for name in ID_VARIABLES]))
        )
        return self._functions[-1]

    async def scope(self, address: int) -> dict[str, Storage]:
        if address not in self._scopes:
            result = (await self._mi.pipeline([console(f"info scope *{address:#x}")]))[0]
            self._scopes[address] = parse_scope(result.console, address)
        return self._scopes[address]

    async def called_from(self, address: int) -> list[KernelCode]:
        """The function at `address` and all that it may call, the nearest first."""
        found: list[KernelCode] = []
        waiting = [address]
        for at in waiting:
            if (function := await self.function(at)) and function not in found:
                found.append(function)
                waiting += function.code.callees
        return found
