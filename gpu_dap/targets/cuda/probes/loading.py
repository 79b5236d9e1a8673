"""Catches each module on its way to the driver, and hands over one with guards or fences in its place."""

from __future__ import annotations

import asyncio
import functools
import importlib
import logging
import os
import re
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple, Protocol

from gpu_dap.control.debuggee import Debuggee
from gpu_dap.control.program import is_installed
from gpu_dap.mi.debugger import DebuggerGone
from gpu_dap.model.errors import UserError
from gpu_dap.model.lanes import HostThread
from gpu_dap.model.stops import Stop
from gpu_dap.targets.cuda import tables
from gpu_dap.targets.cuda.arena import Arena
from gpu_dap.targets.cuda.binaries import cubin, dwarf, fatbin, fence
from gpu_dap.targets.cuda.binaries.cubin import Cubin, Unsupported
from gpu_dap.targets.cuda.binaries.frames import with_true_frames
from gpu_dap.targets.cuda.binaries.ptx import Module
from gpu_dap.targets.cuda.probes.assembler import Assembler
from gpu_dap.targets.cuda.probes.coverage import QUICK_PTX, guards_for, in_module, named_in, ptx_size
from gpu_dap.targets.cuda.probes.rebuilding import Checks, Rebuilt, rebuild
from gpu_dap.targets.host.hooks import Hooks

DRIVER = "libcuda.so"
# Each has the image, or its file's name, as its second argument.
_FROM_MEMORY = ("cuLibraryLoadData", "cuModuleLoadData", "cuModuleLoadDataEx", "cuModuleLoadFatBinary")
_FROM_FILE = ("cuLibraryLoadFromFile", "cuModuleLoad")
_NVIDIAS_OWN = re.compile(
    r"lib(?:cu(?!dart)(?:da|blas|dnn|fft|rand|solver|sparse|tensor|dss|pti)|nccl|npp|nvjpeg|nvshmem)"
)
# To unwind would need the caller's symbols. The breakpoint comes after `push rbp; mov rbp, rsp`, if that is there.
_RETURN_ADDRESS = "((long*)$rsp)[*(unsigned*)($rip-4)==0xe5894855]"
_MAX_OPTIMISED = 64 << 20
_UNREAD = "it is too large, or has no single form for this GPU"
_LIBRARY_MAPPING = re.compile(r"^(\w+)-(\w+) [^/\n]*(/.*\.so.*)", re.MULTILINE)


class Skipped(NamedTuple):
    """A module that is loaded as it is."""

    reason: str
    kernels: list[str]
    # The installed library that it comes from, if any.
    library: str


@dataclass
class _Load:
    """What is known of a module on its way."""

    address: int
    # None if it wasn't read.
    kernels: list[str] | None = None
    obstacle: str | None = None
    rebuilt: Rebuilt | None = None


class Checker(Protocol):
    """Has every module rebuilt, with checks."""

    def add_to(self, module: Module, number: int) -> Checks: ...

    async def pass_over(self, thread: HostThread, number: int, skipped: Skipped) -> Stop | None: ...


class Loader:
    def __init__(self, debuggee: Debuggee, hooks: Hooks, arena: Arena, checker: Checker | None) -> None:
        self._debuggee, self._hooks, self._arena, self._checker = debuggee, hooks, arena, checker
        self._assembler = Assembler(debuggee.mi.path, debuggee.scratch)
        self._architectures: set[int] = set()
        # By the names of their tables.
        self.rebuilt: dict[str, Rebuilt] = {}
        # Whether every kernel so far has a guard after each store.
        self.guards_all_stores = self.is_installed = False
        # Why the latest module that has no guards has none.
        self.obstacle: str | None = None

    async def install(self) -> None:
        self.guards_all_stores = self.is_installed = True
        for name in (*_FROM_MEMORY, *_FROM_FILE):
            await self._hooks.on_function(name, functools.partial(self._serve, name in _FROM_FILE), DRIVER)

    async def _serve(self, is_file: bool, thread: HostThread) -> Stop | None:
        """Whatever goes wrong, the program loads its own module."""
        returns_to, address = await self._hooks.numbers(thread, _RETURN_ADDRESS, "$rsi")
        if (caller := os.path.basename(self._debuggee.libraries.path_at(returns_to))).startswith(DRIVER):
            return None
        load = _Load(address)
        try:
            if not _NVIDIAS_OWN.match(caller):
                await self._replace(load, thread, is_file)
        except DebuggerGone:
            raise
        except (Unsupported, UserError, OSError) as error:
            load.obstacle = str(error)
        except Exception:
            logging.getLogger(__name__).exception("rewriting a module failed")
            load.obstacle = "its format is not one that gpu-dap knows"
        self.guards_all_stores &= bool(load.rebuilt and load.rebuilt.watches_stores)
        self.obstacle = load.obstacle or self.obstacle
        if not self._checker or load.rebuilt or load.kernels == []:
            return None
        library = caller if _NVIDIAS_OWN.match(caller) or caller.startswith("libtorch") else self._owner(address)
        skipped = Skipped(load.obstacle or _UNREAD, load.kernels or [], library)
        return await self._checker.pass_over(thread, len(self.rebuilt), skipped)

    def _owner(self, image: int) -> str:
        """The installed library that has the image among its data, if any."""
        mappings = _LIBRARY_MAPPING.findall(Path(f"/proc/{self._debuggee.inferior.pid}/maps").read_text())
        own = (path for start, stop, path in mappings if int(start, 16) <= image < int(stop, 16))
        return next(filter(is_installed, own), "")

    async def _replace(self, load: _Load, thread: HostThread, is_file: bool) -> None:
        address = load.address
        if is_file:
            name = os.fsdecode(await self._hooks.string(address))
            data = Path(f"/proc/{self._debuggee.inferior.pid}/cwd", name).read_bytes()
            address = await self._arena.store(thread, data)
        if not (image := await self._image(address)) or not (new := await self._rewritten(load, image)):
            return
        if is_file:
            path = self._debuggee.scratch / f"{address:x}.cubin"
            path.write_bytes(new)
            new = os.fsencode(path)
        await self._hooks.numbers(thread, f"$rsi={await self._arena.store(thread, new)}")

    async def _architecture(self) -> int:
        if not self._architectures:
            devices = tables.rows(await self._debuggee.mi.send("-cuda-info-devices"))
            self._architectures = {int(re.sub(r"\D", "", row["sm_type"])) for row in devices}
        if len(self._architectures) != 1:
            raise Unsupported("the GPUs are of several architectures; choose one with CUDA_VISIBLE_DEVICES")
        return min(self._architectures)

    async def _image(self, address: int) -> bytes | None:
        """The cubin, or the PTX, that the driver would take."""
        hooks = self._hooks
        header = await hooks.read(address, cubin.HEADER_SIZE)
        if header.startswith(fatbin.WRAPPER_MAGIC):
            return await self._image(int.from_bytes(header[8:16], "little"))
        if header.startswith(cubin.MAGIC):
            return await hooks.read_bulk(address, cubin.length(header))
        if not header.startswith(fatbin.MAGIC):
            return await hooks.string(address)
        first, size = fatbin.HEADER.unpack_from(header)
        entries, at = [], address + first
        while at < address + first + size:
            entries.append(fatbin.Entry(at, *fatbin.ENTRY.unpack(await hooks.read(at, fatbin.ENTRY.size))))
            at = entries[-1].contents.stop
        entry = fatbin.chosen(entries, await self._architecture())
        if not entry or (not entry.is_debug and max(entry.size, entry.unpacked_size) > _MAX_OPTIMISED):
            return None
        return entry.unpacked(await hooks.read_bulk(entry.contents.start, entry.size))

    async def _rewritten(self, load: _Load, image: bytes) -> bytes | None:
        if image.startswith(cubin.MAGIC):
            code = Cubin(image)
        elif (
            self._checker
            or len(image) < QUICK_PTX
            or any(each.wants_probe for each in named_in(image, list(self._debuggee.bindings)))
        ):
            code = await self._assembler.assemble([image.partition(b"\0")[0]], await self._architecture())
        else:
            return None
        load.kernels = [each.name for each in code.symbols if each.is_kernel]
        is_debug, built_for = dwarf.REGISTERS in code.sections, code.architecture
        takes_fences = not is_debug and built_for in fence.ARCHITECTURES
        takes_fences = takes_fences and (built_for < fence.ADAPTABLE or built_for == await self._architecture())
        try:
            load.rebuilt = await self._with_guards(code)
        except Unsupported as error:
            load.obstacle = str(error)
        guarded = load.rebuilt.cubin if load.rebuilt else None
        if is_debug:
            new = with_true_frames(Cubin(guarded) if guarded else code)
            return None if new is code else new.data
        if takes_fences:
            return fence.with_fences(Cubin(guarded) if guarded else code)
        return guarded

    async def _with_guards(self, code: Cubin) -> Rebuilt | None:
        bindings = list(self._debuggee.bindings)
        if not (chosen := guards_for(code, bindings, bool(self._checker))):
            return None
        if (size := ptx_size(code)) > QUICK_PTX:
            self._debuggee.notices.say(
                f"Assembling a module of {size / 1e6:.0f} MB of PTX anew, so that it can be checked inside "
                "the kernel. That takes at least as long as ptxas took when it was built."
            )
        if self._checker or any(binding.wants_probe for binding in bindings):
            # Records are read with it. It loads while ptxas runs.
            asyncio.get_running_loop().run_in_executor(None, importlib.import_module, "numpy")
        logs = any(binding.breakpoint.message is not None for binding in in_module(code, bindings))
        checks = self._checker.add_to(chosen[0], len(self.rebuilt)) if self._checker else None
        rebuilt = await rebuild(self._assembler, *chosen, len(self.rebuilt), logs, checks)
        if not rebuilt.rounds_alike:
            self._debuggee.notices.say(
                "With checks, an optimised kernel fuses fewer products with sums, so it may round differently.",
                once=True,
            )
        self.rebuilt[rebuilt.table.name] = rebuilt
        return rebuilt
