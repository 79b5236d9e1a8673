"""The functions that the runtime has compiled, fetched from the debugger once each."""

from __future__ import annotations

import re
import struct
from collections.abc import Sequence
from dataclasses import dataclass

from gpu_dap.control.sites import CodeLocation
from gpu_dap.mi import parsing
from gpu_dap.mi.commands import console
from gpu_dap.mi.debugger import Debugger
from gpu_dap.model.lanes import Frame
from gpu_dap.targets.cpu.instructions import Instruction, Storage, jump_tables
from gpu_dap.targets.cpu.machine_code import CompiledFunction
from gpu_dap.targets.host.memory import bytes_read
from gpu_dap.targets.host.stacks import is_common_runtime

ID_VARIABLES = ("__ocl_dbg_gid0", "__ocl_dbg_gid1", "__ocl_dbg_gid2")
BODY_PREFIX = "__clang_ocl_kern_imp_"
# Of the functions that the checks put into the program.
ROUTINE_PREFIX = "GpuDap_"

_SYMBOL = re.compile(r"(.*?)(?: \+ (\d+))? in section \S+ of <in-memory(?:@(0x\w+))?")
_SLOT_FORMS = (
    r"DW_OP_breg\d+ (?P<offset>-?\d+) \[\$(?P<register>\w+)\]",
    r"frame base reg \$(?P<register>\w+) offset 0\+(?P<offset>-?\d+)",
    r"at offset (?P<offset>-?\d+) from base reg \$(?P<register>\w+)",
    r"DW_OP_fbreg (?P<offset>-?\d+)",
)


class Scope(dict[str, Storage]):
    """The stack variables at an address. Of two with one name, the inner is the one that the name means."""

    def __init__(self) -> None:
        super().__init__()
        # With those that are elsewhere, and those that are hidden.
        self.names: set[str] = set()
        self.storages: set[Storage] = set()

    def add(self, name: str, storage: Storage | None) -> None:
        if storage and name not in self.names:
            self[name] = storage
        self.names.add(name)
        self.storages |= {storage} if storage else set()


def parse_location(description: str, address: int, size: int, frame_base: str = "rsp") -> Storage | None:
    ranges = re.findall(r"Range (0x\w+)-(0x\w+): (.*?)(?=Range |\Z)", description, re.DOTALL)
    here = [part for low, high, part in ranges if int(low, 16) <= address < int(high, 16)]
    where = "".join(here) if ranges else description
    if not (slot := next(filter(None, (re.search(form, where) for form in _SLOT_FORMS)), None)):
        return None
    register = slot.groupdict().get("register") or frame_base
    depth = where.count("DW_OP_deref")
    # The address sanitizer keeps a function's variables in one block.
    in_block = 0 if depth else sum(map(int, re.findall(r"DW_OP_plus_uconst (\d+)", where)))
    return Storage((register, int(slot["offset"]) + in_block), size, depth)


def parse_scope(text: str, address: int) -> Scope:
    """The output of `info scope`."""
    frame_base, scope = re.search(r"frame base reg \$(\w+)", text), Scope()
    for entry in re.split(r"^Symbol ", text, flags=re.MULTILINE)[1:]:
        name, _, description = entry.partition(" is ")
        if not description.startswith(("a typedef", "a label", "a function")):
            size = re.search(r", length (\d+)\.\s*$", description)
            base = frame_base[1] if frame_base else "rsp"
            scope.add(name, parse_location(description, address, int(size[1]), base) if size else None)
    return scope


def is_runtime(frame: Frame) -> bool:
    is_ours = frame.function.startswith(ROUTINE_PREFIX)
    return is_common_runtime(frame) or is_ours or frame.library_name.startswith(("libintelocl", "libtbb"))


def is_users_code(code: CompiledFunction) -> bool:
    opening = code.instructions[0]
    return bool(opening.line) and not is_runtime(Frame(0, "", file=opening.file))


@dataclass(frozen=True)
class KernelCode:
    name: str
    code: CompiledFunction
    # The address of its object file, where gdb tells that.
    module: int = 0


class CodeCache:
    def __init__(self, mi: Debugger) -> None:
        self._mi = mi
        self._functions: list[KernelCode] = []
        # What has been found at each address that was asked about.
        self._at: dict[int, KernelCode | None] = {}
        self._scopes: dict[int, Scope] = {}
        # By the address and the name of one of the functions that are inlined there.
        self.frame_scopes: dict[tuple[int, str], Scope] = {}

    @property
    def known(self) -> list[CompiledFunction]:
        return [entry.code for entry in self._functions]

    def note_new_code(self) -> None:
        self._at = {address: entry for address, entry in self._at.items() if entry}
        self._forget_scopes()

    def forget(self) -> None:
        self._functions, self._at = [], {}
        self._forget_scopes()

    def _forget_scopes(self) -> None:
        self._scopes, self.frame_scopes = {}, {}

    async def released(self, addresses: Sequence[int]) -> set[int]:
        """Those of the addresses whose code is gone. Its functions are forgotten, as new ones may take their place."""
        asked = list({*addresses, *(entry.code.start for entry in self._functions)})
        answers = await self._mi.pipeline([console(f"info symbol {address:#x}") for address in asked])
        gone = {address for address, answer in zip(asked, answers, strict=True) if "No symbol" in answer.console}
        self._functions = [entry for entry in self._functions if entry.code.start not in gone]
        self._at.clear()
        self._forget_scopes()
        return gone

    async def function(self, address: int) -> KernelCode | None:
        """None for host code, and for compiled code without debug information."""
        if address not in self._at:
            self._at[address] = await self._find(address)
        return self._at[address]

    async def at_each(self, locations: Sequence[CodeLocation]) -> dict[int, KernelCode]:
        """Those of a breakpoint's locations that are in kernels."""
        addresses = (each.address for each in locations if each.enabled or each.rejects_condition)
        return {address: function for address in addresses if (function := await self.function(address))}

    async def symbol(self, address: int) -> str | None:
        """The name of a compiled function, whether or not it has debug information."""
        found = await self._symbol_at(address)
        return found[1] if found else None

    async def module(self, address: int) -> int:
        """As for `KernelCode`, but of any compiled function."""
        found = await self._symbol_at(address)
        return int((found and found[3]) or "0", 16)

    async def _symbol_at(self, address: int) -> re.Match[str] | None:
        return _SYMBOL.match((await self._mi.send(console(f"info symbol {address:#x}"))).console)

    async def _find(self, address: int) -> KernelCode | None:
        known = next((entry for entry in self._functions if entry.code.start <= address < entry.code.end), None)
        if known:
            return known
        symbol = await self._symbol_at(address)
        start = address - int(symbol[2] or 0) if symbol else 0
        scope = await self.scope(start) if symbol else Scope()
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
        cases = {jump.address: await self._words(table, count) for jump, table, count in jump_tables(instructions)}
        code = CompiledFunction(instructions, [scope[name] for name in ID_VARIABLES], cases)
        self._functions.append(KernelCode(symbol[1], code, int(symbol[3] or "0", 16)))
        return self._functions[-1]

    async def _words(self, address: int, count: int) -> list[int]:
        data = bytes_read(await self._mi.send(f"-data-read-memory-bytes {address:#x} {8 * count}"), address)
        return [word for (word,) in struct.iter_unpack("<Q", data)]

    async def scope(self, address: int) -> Scope:
        if address not in self._scopes:
            result = (await self._mi.pipeline([console(f"info scope *{address:#x}")]))[0]
            self._scopes[address] = parse_scope(result.console, address)
        return self._scopes[address]

    async def called_from(self, address: int, only_with_turns: bool = False) -> list[KernelCode]:
        """The function at `address` and all that it may call, the nearest first.

        Those with turns are far fewer, and `address` must then be that of a wrapper or of one of them.
        """
        found: list[KernelCode] = []
        waiting = [address]
        for at in waiting:
            if (function := await self.function(at)) and function not in found:
                found.append(function)
                code = function.code
                if not only_with_turns or at == address or code.turns:
                    waiting += code.callees_of_all if only_with_turns and code.turns else code.callees
        return found
