"""Who is running in one process, and where: launches, lanes, host threads and their frames."""

from __future__ import annotations

import enum
import os
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, field
from typing import Literal

from gpu_dap.model.grid import Grid, Vec3, show


class Dialect(enum.Enum):
    CUDA = "CUDA"
    HIP = "HIP"
    OPENCL = "OpenCL"
    SYCL = "SYCL"

    @property
    def has_blocks(self) -> bool:
        return self in (Dialect.CUDA, Dialect.HIP)


@dataclass(frozen=True)
class Launch:
    """One launch of a kernel. `key` is the target's, and tells apart launches that live together."""

    key: str
    kernel: str
    grid: Grid
    dialect: Dialect
    warp_size: int | None = None
    # Which launch of the kernel in its process this is, from 0. None where the target doesn't know.
    number: int | None = None


@dataclass(frozen=True)
class Lane:
    launch: Launch
    item: Vec3

    @property
    def group(self) -> Vec3:
        return self.launch.grid.group_of(self.item)

    @property
    def local(self) -> Vec3:
        return self.launch.grid.local_of(self.item)

    @property
    def position(self) -> str:
        if self.launch.dialect.has_blocks:
            return f"block {show(self.group)} thread {show(self.local)}"
        return f"item {show(self.item)}"

    @property
    def name(self) -> str:
        return f"{self.launch.kernel} {self.position}"


@dataclass(frozen=True)
class HostThread:
    number: int
    label: str = field(default="", compare=False)

    @property
    def name(self) -> str:
        return f"host {self.number} {self.label}".rstrip()


Thread = Lane | HostThread
Scope = Literal["warp", "group"]


def dialect_of_file(path: str | None) -> Dialect | None:
    """The kernel language of a source file, for when no lane is at hand."""
    suffixes = {".cu": Dialect.CUDA, ".cuh": Dialect.CUDA, ".hip": Dialect.HIP, ".cl": Dialect.OPENCL}
    return suffixes.get(os.path.splitext(path or "")[1])


@dataclass(frozen=True)
class Place:
    """Where a value is read or written. `level` is the debugger's frame level."""

    thread: Thread
    level: int = 0

    @property
    def lane(self) -> Lane | None:
        return self.thread if isinstance(self.thread, Lane) else None

    @property
    def dialect(self) -> Dialect | None:
        return self.thread.launch.dialect if isinstance(self.thread, Lane) else None


@dataclass(frozen=True)
class Frame:
    level: int
    function: str
    address: int = 0
    file: str | None = None
    line: int = 0
    library: str | None = None
    # False for a frame that the adapter worked out and the debugger doesn't have.
    has_variables: bool = True
    # Whether its line is that of a function inlined in it, for which the debugger has no frame.
    hides_inlining: bool = False
    # The address of a Python frame that is running.
    python: int = 0
    # Whether it is Python code of the standard library or of an installed package.
    is_in_package: bool = False
    # Whether it is of a launch's stack, which the host has left since.
    is_past: bool = False

    @property
    def is_apart(self) -> bool:
        """Whether the debugger has no such frame."""
        return self.is_past or bool(self.python)

    @property
    def is_dynamic_linker(self) -> bool:
        return self.function.startswith("_dl_")

    @property
    def place(self) -> str:
        """As a message names it."""
        return f"{os.path.basename(self.file)}:{self.line}" if self.file else self.function

    @property
    def library_name(self) -> str:
        return os.path.basename(self.library) if self.library else ""


Chain = tuple[tuple[str | None, int, str], ...]


def chain_of(frames: Iterable[Frame]) -> Chain:
    return tuple((frame.file, frame.line, frame.function) for frame in frames)


class LaneState(enum.StrEnum):
    ACTIVE = "active"
    INACTIVE = "inactive"
    AT_BARRIER = "at barrier"
    FAULTED = "faulted"


@dataclass(frozen=True)
class LaneGroup:
    """Running lanes that stand at one place. They are made on demand: there may be a million."""

    frame: Frame
    count: int
    lanes: Callable[[], Iterator[Lane]]
    # The frames above it that they all have.
    callers: tuple[Frame, ...] = ()

    @property
    def chain(self) -> Chain:
        return chain_of([self.frame, *self.callers])
