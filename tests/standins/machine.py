"""A model of a host and a GPU: memory, and threads whose lanes run a kernel together under a mask."""

import math
from dataclasses import dataclass, field

import numpy

from tests.standins.mi import Refused

# What a thread's code yields: it is about to begin a line, is in the middle of one, or has to wait.
LINE, WITHIN, WAITING = "line", "within", "waiting"
HEAP, PRIVATE, HOST_DATA = 0x7F00_0000_0000, 0x7E00_0000_0000, 0x5600_0000_0000
PRIVATE_SIZE = 256
# The runtime's memory for each launch's arguments, and after those for a code object.
ARGUMENTS, ARGUMENTS_SIZE, CODE_OBJECT = 0xFF00_0000, 512, 0xFF00_1000
# Where a group's memory and a lane's lie among an AMD GPU's generic addresses.
GROUP_APERTURE, LANE_APERTURE = 1 << 48, 2 << 48


@dataclass(eq=False)
class Function:
    name: str
    file: str | None
    lines: range
    # By name, each variable's type; the arguments come first.
    variables: dict = field(default_factory=dict)
    arguments: int = 0
    on_gpu: bool = True
    library: str | None = None
    # As the linker spells it, for a kernel.
    symbol: str | None = None
    # Where its variables begin in a lane's private memory.
    base: int = 0
    # Variables that the compiler keeps in a register, or in the group's memory.
    in_registers: tuple = ()
    in_group: tuple = ()

    @property
    def group_memory(self):
        return sum(self.variables[name].size for name in self.in_group)

    def address(self, line):
        """An instruction every four bytes, and a line every sixteen."""
        start = 0x7FFF_F580_0000 if self.on_gpu else 0x7FFF_F700_0000 if self.library else 0x5555_5555_0000
        return start + 16 * line + (0x10000 if self.file is None or "/include/" in self.file else 0)

    def offset(self, name):
        earlier = list(self.variables)[: list(self.variables).index(name)]
        return self.base + sum(self.variables[other].size for other in earlier if other not in self.in_group)


@dataclass(eq=False)
class Frame:
    function: Function
    line: int
    at_start: bool = False

    @property
    def address(self):
        return self.function.address(self.line) + (0 if self.at_start else 8)


@dataclass(eq=False)
class Dispatch:
    number: int
    kernel: Function
    size: tuple
    group_size: tuple
    offset: tuple
    dimensions: int
    # The address of its arguments, which a later launch may have again.
    arguments: int


@dataclass(eq=False)
class Group:
    dispatch: Dispatch
    position: tuple
    memory: numpy.ndarray = field(default_factory=lambda: numpy.zeros(4096, "u1"))
    waves: int = 0
    arrivals: int = 0


def point(index, shape):
    return index % shape[0], index // shape[0] % shape[1], index // (shape[0] * shape[1])


class Thread:
    """A host thread, or with `group` a wave. `width` is 0 where there are no lanes."""

    def __init__(self, number, width=0, group=None, rank=0):
        self.number, self.group, self.rank = number, group, rank
        self.frames, self.code, self.registers = [], None, {}
        self.lane, self.hit_lanes = 0, None
        self.set_width(width)
        if group:
            self.used &= self.ranks < math.prod(group.dispatch.group_size)
            self.active = self.used.copy()

    def set_width(self, width):
        self.width = width
        self.private = numpy.full((max(width, 1), PRIVATE_SIZE), 0xEE, "u1")
        self.used = numpy.ones(max(width, 1), bool)
        self.active = self.used.copy()
        self.ranks = self.rank * width + numpy.arange(max(width, 1))

    def __getstate__(self):
        return self.__dict__ | {"code": None}

    @property
    def active_lanes(self):
        return self.active.nonzero()[0].tolist()

    def local_id(self, lane):
        return point(int(self.ranks[lane]), self.group.dispatch.group_size)

    def global_id(self, lane):
        """Without the offset."""
        sizes = zip(self.group.position, self.group.dispatch.group_size, self.local_id(lane), strict=True)
        return tuple(group * size + local for group, size, local in sizes)

    # For the kernels

    def column(self, name, dtype="i4"):
        """A variable of the innermost frame, with a row for each lane."""
        function = self.frames[-1].function
        start = function.offset(name)
        return self.private[:, start : start + function.variables[name].size].view(dtype)

    def get(self, name, index=0):
        return self.column(name)[:, index].copy()

    def set(self, name, *parts, dtype="i4", first=0):
        for index, part in enumerate(parts, first):
            numpy.copyto(self.column(name, dtype)[:, index], part, "unsafe", where=self.active)

    def go_to(self, line, how=LINE):
        self.frames[-1].line, self.frames[-1].at_start = line, how == LINE
        return how

    def enter(self, function):
        if self.frames:
            self.frames[-1].at_start = False
        self.frames.append(Frame(function, function.lines[0]))

    def leave(self):
        self.frames.pop()

    def branch(self, condition, *sides):
        """Run one side and then the other, each with only its own lanes."""
        before = self.active
        for mask, side in zip((condition, ~condition), sides, strict=True):
            self.active = before & mask
            if self.active.any():
                yield from side()
        self.active = before

    def barrier(self, function):
        self.enter(function)
        self.group.arrivals += 1
        while self.group.arrivals < self.group.waves:
            yield WAITING
        self.leave()


class Machine:
    def __init__(self):
        self.threads, self.last_number, self.dispatches = {}, 0, 0
        self.heap, self.host_data = numpy.zeros(0, "u1"), numpy.zeros(256, "u1")
        self.runtime_data, self.has_device_code = numpy.zeros(1 << 14, "u1"), False

    def add_thread(self, *arguments):
        self.last_number += 1
        thread = self.threads[self.last_number] = Thread(self.last_number, *arguments)
        return thread

    def allocate(self, numbers):
        address = HEAP + len(self.heap)
        self.heap = numpy.concatenate([self.heap, numpy.asarray(numbers, "i4").view("u1")])
        return address

    def integers(self, address):
        return self.heap[address - HEAP :].view("i4")

    def store(self, address, data):
        self.window(None, 0, "", address, len(data))[:] = list(data)

    def dispatch(self, kernel, size, group_size, offset, width):
        """The offset has a number for each dimension."""
        self.dispatches += 1
        used = {thread.group.dispatch.arguments for thread in self.threads.values() if thread.group}
        arguments = min(set(range(ARGUMENTS, CODE_OBJECT, ARGUMENTS_SIZE)) - used)
        dispatch = Dispatch(self.dispatches, kernel, size, group_size, (*offset, 0, 0)[:3], len(offset), arguments)
        counts = [whole // part for whole, part in zip(size, group_size, strict=True)]
        waves = -(-math.prod(group_size) // width)
        groups = [Group(dispatch, point(index, counts), waves=waves) for index in range(math.prod(counts))]
        return [self.add_thread(width, group, rank) for group in groups for rank in range(waves)]

    def window(self, thread, lane, space, address, count):
        """The bytes at an address, as that lane sees them."""
        if space in ("private_lane", "local", "slm") and not (thread and thread.group):
            raise Refused(f"Cannot access memory at address {space}#{address:#x}")
        if space in ("local", "slm"):
            memory, start = thread.group.memory, address
        elif space == "private_lane":
            memory, start = thread.private[lane], address
        elif thread and PRIVATE <= address < HEAP:
            owner, start = divmod(address - PRIVATE, PRIVATE_SIZE)
            memory = thread.private[owner] if owner < len(thread.private) else []
        elif address < HOST_DATA:
            memory, start = self.runtime_data, address - ARGUMENTS
        elif address < PRIVATE:
            memory, start = self.host_data, address - HOST_DATA
        else:
            memory, start = self.heap, address - HEAP
        if not 0 <= start <= len(memory) - count:
            raise Refused(f"Cannot access memory at address {address:#x}")
        return memory[start : start + count]
