"""A launch's global offset. It is among the kernel's hidden arguments, whose places its code object lists."""

from __future__ import annotations

import io
import re
from pathlib import Path
from urllib.parse import unquote

from elftools.common.exceptions import ELFError
from elftools.elf.elffile import ELFFile
from elftools.elf.sections import NoteSection

from gpu_dap.control.debuggee import Debuggee
from gpu_dap.mi import parsing
from gpu_dap.mi.records import DebuggerError, Fields
from gpu_dap.model.grid import ORIGIN, Vec3, vec3
from gpu_dap.model.lanes import Dialect
from gpu_dap.model.memory import MemoryAddress
from gpu_dap.targets.host.memory import HostMemory
from gpu_dap.targets.simd.numbers import symbol_at

_CODE_OBJECT = re.compile(r"(?P<kind>file|memory)://(?P<path>[^#?]*)(?:[#?]offset=(?P<start>\w+)&size=(?P<size>\w+))?")
_KINDS = [f"hidden_global_offset_{axis}" for axis in "xyz"]


class Offsets:
    def __init__(self, debuggee: Debuggee) -> None:
        self._mi, self._libraries, self._memory = debuggee.mi, debuggee.libraries, HostMemory(debuggee)
        # By a code object's name, which a later one may have too: each kernel's places.
        self._places: dict[str, dict[str, list[int]]] = {}
        self._mi.subscribe("=library-unloaded", lambda record: self._forget(record["target-name"]))

    def _forget(self, name: str) -> None:
        self._places.pop(name, None)

    async def of(self, dispatch: Fields, wave: int, dialect: Dialect) -> Vec3:
        """Raises if it can't be known."""
        if dialect is Dialect.HIP:
            return ORIGIN
        entry = parsing.address(dispatch.get("kernel-function", ""))
        symbol = await symbol_at(self._mi, wave, entry)
        if dialect is Dialect.SYCL:
            # For an offset that isn't 0, the runtime launches a copy of the kernel with one more argument.
            if symbol.endswith("_with_offset"):
                raise DebuggerError("SYCL passes it in a way of its own")
            return ORIGIN
        if (name := self._libraries.path_at(entry)) not in self._places:
            self._places[name] = _places_in(await self._code_object(name))
        if not (places := self._places[name].get(symbol)):
            raise DebuggerError("its code object doesn't say where that is")
        start = parsing.address(dispatch.get("kernel-args", ""))
        words = [await self._memory.read(MemoryAddress(start + place), 8) for place in places]
        if not start or any(len(word) < 8 for word in words):
            raise DebuggerError("its arguments can't be read")
        return vec3(int.from_bytes(word, "little") for word in words)

    async def _code_object(self, name: str) -> bytes:
        if not (found := _CODE_OBJECT.fullmatch(name)):
            return b""
        start, size = (int(found[part] or "0", 0) for part in ("start", "size"))
        if found["kind"] == "memory":
            return await self._memory.read_bulk(MemoryAddress(start), size)
        return (await self._mi.machine.read(Path(unquote(found["path"]))))[start:][: size or None]


def _places_in(code_object: bytes) -> dict[str, list[int]]:
    """For each kernel that has all three."""
    import msgpack

    found = {}
    try:
        sections = (each for each in ELFFile(io.BytesIO(code_object)).iter_sections() if isinstance(each, NoteSection))
        notes = (note for each in sections for note in each.iter_notes() if note["n_name"] == "AMDGPU")
        for kernel in (each for note in notes for each in msgpack.unpackb(note["n_descdata"])["amdhsa.kernels"]):
            places = {argument[".value_kind"]: argument[".offset"] for argument in kernel.get(".args", [])}
            if places.keys() >= set(_KINDS):
                found[kernel[".symbol"].removesuffix(".kd")] = [places[kind] for kind in _KINDS]
    except (ELFError, ValueError, KeyError):
        return {}
    return found
