"""Spares gdb the symbols of the libraries that only the runtime or MPI uses, until a stack has a frame in one."""

from __future__ import annotations

import os
import re
from collections.abc import Iterable

from gpu_dap.control.breakpoints import Binding
from gpu_dap.control.debuggee import Debuggee
from gpu_dap.control.sites import Owner, Site
from gpu_dap.mi.commands import console
from gpu_dap.mi.records import Record
from gpu_dap.model.breakpoints import SourceLine
from gpu_dap.model.lanes import Frame
from gpu_dap.targets.cpu.runtime import SETUP

RUNTIME = "libintelocl"
_SKIPPED = ("libcommon_clang", "libsvml", "libocl_svml")
# With its transports, they have most of a rank's symbols.
_UNDER_MPI = re.compile(
    r"(?:pmix_)?mca_|lib(?:uc[cpstm]|fabric|nl-|rdmacm|efa|ibverbs|mlx5|psm|hwloc|pmix|event_|open-pal|xml2|icu|iconv)"
)
_LANGUAGE_SUPPORT = ("libstdc++", "libgcc_s", "libatomic", "libm.")
_RUNTIME_FOLDER = "/intel-ocl-cpu/"


def _may_be_anywhere(site: Site) -> bool:
    owner = site.owner
    is_by_name = isinstance(owner, Binding) and not isinstance(owner.location, SourceLine)
    return site.command == "-catch-throw" or (is_by_name and not site.locations)


class Libraries:
    """gdb can't leave out one library, so it reads none by itself, and is told which at each load."""

    def __init__(self, debuggee: Debuggee) -> None:
        self._mi, self._sites, self._notices = debuggee.mi, debuggee.sites, debuggee.notices
        self._program = debuggee.program
        self._under_mpi: set[str] = set()
        self._unread: set[str] = set()
        self._skipped: set[str] = set()
        # The skipped ones that the program may come to use too, such as libstdc++ in a C program.
        self._deferred: set[str] = set()
        self._is_runtime_loading = self._selective = False
        self.has_runtime = False
        self._mi.subscribe("=library-loaded", self._on_loaded)

    async def be_selective(self) -> None:
        await self._mi.pipeline(["-gdb-set auto-solib-add off"])
        await self._sites.create(Owner(), ["-catch-load ."])
        self._selective = True

    def _on_loaded(self, record: Record) -> None:
        self.has_runtime |= RUNTIME in record.text
        if "libpocl" in record.text:
            self._notices.say(
                f"The program has loaded PoCL, whose kernels have no work-item ids to debug. {SETUP}, "
                "and remove OCL_ICD_VENDORS from `env`.",
                once=True,
            )
        if self._selective:
            path = record["target-name"]
            name = os.path.basename(path)
            self._is_runtime_loading |= _RUNTIME_FOLDER in path
            if self._is_under_mpi(name):
                self._under_mpi.add(name)
            (self._skipped if name.startswith(_SKIPPED) or name in self._under_mpi else self._unread).add(name)

    def _is_under_mpi(self, name: str) -> bool:
        program = self._program
        is_indirect = program.links("libmpi") and name not in program.libraries and not program.is_python
        return is_indirect and bool(_UNDER_MPI.match(name) or name.startswith(_LANGUAGE_SUPPORT))

    async def read_for_breakpoints(self) -> None:
        """A name that has no code yet may be in any library."""
        if self._under_mpi and any(map(_may_be_anywhere, self._sites)):
            await self._read(self._under_mpi)

    async def read_those_in(self, frames: Iterable[Frame]) -> bool:
        """Whether there were any. gdb can't unwind a stack through a library that it hasn't read."""
        needed = self._skipped & {frame.library_name for frame in frames}
        await self._read(needed)
        return bool(needed)

    async def read_new(self) -> None:
        new, self._unread = self._unread, set()
        if not self._is_runtime_loading:
            await self._read(new and new | self._deferred)
        elif any(RUNTIME in name for name in new):
            await self._read(new)
        else:
            self._deferred |= new
            self._skipped |= new
        self._is_runtime_loading = False

    async def _read(self, names: set[str]) -> None:
        if patterns := [re.sub(r"[^\w-]", ".*", name) for name in names]:
            self._skipped, self._deferred = self._skipped - names, self._deferred - names
            self._under_mpi = self._under_mpi - names
            await self._mi.pipeline([console("sharedlibrary " + r"\|".join(f"/{each}$" for each in patterns))])
