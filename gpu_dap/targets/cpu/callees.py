"""Finds the code that a probe calls: the C library's maths functions, and the functions of a kernel's module."""

from __future__ import annotations

import io
import re
from collections.abc import Iterator
from pathlib import Path

from elftools.common.exceptions import ELFError
from elftools.elf.elffile import ELFFile
from elftools.elf.sections import SymbolTableSection

from gpu_dap.control.debuggee import Debuggee
from gpu_dap.expressions import maths
from gpu_dap.expressions.probes import NotCompilable
from gpu_dap.mi.commands import console, quote
from gpu_dap.model.lanes import HostThread
from gpu_dap.targets.cpu.code import ROUTINE_PREFIX, CodeCache
from gpu_dap.targets.cpu.copying import Callee, addresses_in
from gpu_dap.targets.host.hooks import Hooks

_LIBM = re.compile(r"^ *(0x\w+) +\w+ +\w+ +0x0 [^/\n]*(/.*/libm(?:\.so\.6|-[\d.]+\.so)) *$", re.MULTILINE)
_IS_OLD_VERSION = 0x8000
_COMPILED = re.compile(rf"(?!{ROUTINE_PREFIX})(?!.* \+ \d+ in ).* in section \.l?text of <in-memory")
# The first gives a thread's own variables, which it has by the time that it runs a kernel. Of the runtime's maths
# functions, a few write through a pointer.
_TRUSTED = re.compile(
    r"(?:__opencl_emutls_get_address|__ocl_svml_(?!\w*(?:fract|frexp|lgammar|modf|remquo|sincos|divrem))\w+) in section"
)
_MAX_COPIED = 1 << 15


class Callees:
    """Whatever isn't found raises `NotCompilable`."""

    def __init__(self, debuggee: Debuggee, hooks: Hooks, code: CodeCache) -> None:
        self._mi, self._inferior, self._libraries = debuggee.mi, debuggee.inferior, debuggee.libraries
        self._hooks, self._code = hooks, code
        # By the address of the library, as a program may become another.
        self._symbols: dict[int, dict[str, tuple[int, bool]]] = {}

    async def of_libm(self, name: str, thread: HostThread) -> Callee:
        """From the library's file, as others have functions of these names, and `dlsym` takes a lock."""
        (mappings,) = await self._mi.pipeline([console("info proc mappings")])
        if not (mapping := _LIBM.search(mappings.console)):
            raise NotCompilable(name)
        if (base := int(mapping[1], 16)) not in self._symbols:
            self._symbols[base] = dict(_maths_in(await self._file(mapping[2])))
        if name not in (symbols := self._symbols[base]):
            raise NotCompilable(name)
        distance, is_resolver = symbols[name]
        if is_resolver:
            symbols[name] = await self._hooks.call(thread, base + distance) - base, False
        return Callee(base + symbols[name][0])

    async def _file(self, path: str) -> bytes:
        """As the program sees it."""
        machine, file = self._mi.machine, Path(f"/proc/{self._inferior.pid}/root{path}")
        if self._inferior.is_local:
            return await machine.read(file)
        await self._mi.pipeline([f"-target-file-get {quote(str(file))} {quote(str(machine.scratch / 'libm'))}"])
        return await machine.read(machine.scratch / "libm")

    async def of_module(self, entries: list[int], near: int) -> Callee:
        """The one of these that is in the module with the address `near`."""
        module, functions = await self._code.module(near), [await self._code.function(each) for each in entries]
        own = [each.code.start for each in functions if each and each.module == module]
        if len(own) != 1 or own[0] not in entries:
            raise NotCompilable
        return await self._with_all_that_it_calls(own[0])

    async def _with_all_that_it_calls(self, entry: int) -> Callee:
        """Or with the nearest of them. A copy refuses to call any other."""
        copied: dict[int, bytes] = {}
        trusted: set[int] = set()
        waiting, seen = [entry], {entry}
        while waiting and sum(map(len, copied.values())) < _MAX_COPIED:
            copied[waiting[0]] = code = await self._code_at(waiting[0])
            new = sorted(addresses_in(code) - seen)
            await self._libraries.read_those_at(new)
            answers = await self._mi.pipeline([console(f"info symbol {address:#x}") for address in new])
            symbols = {address: answer.console for address, answer in zip(new, answers, strict=True)}
            trusted |= {address for address in new if _TRUSTED.match(symbols[address])}
            waiting = [*waiting[1:], *(address for address in new if _COMPILED.match(symbols[address]))]
            seen.update(new)
        return Callee(entry, copied, frozenset(trusted))

    async def _code_at(self, address: int) -> bytes:
        listing = await self._mi.send(f"-data-disassemble -a {address:#x} -- 2")
        return bytes.fromhex(" ".join(instruction["opcodes"] for instruction in listing["asm_insns"]))


def _maths_in(file: bytes) -> Iterator[tuple[str, tuple[int, bool]]]:
    """Each with its distance from the library's start, and whether what is there gives its address instead."""
    try:
        elf = ELFFile(io.BytesIO(file))
    except ELFError:
        return
    table, versions = elf.get_section_by_name(".dynsym"), elf.get_section_by_name(".gnu.version")
    if isinstance(table, SymbolTableSection) and versions:
        for symbol, version in zip(table.iter_symbols(), memoryview(versions.data()).cast("H"), strict=True):
            if symbol.name in maths.OF_LIBM and not version & _IS_OLD_VERSION:
                yield symbol.name, (symbol["st_value"], symbol["st_info"]["type"] != "STT_FUNC")
