"""Sub-buffers. For a launch that is given some, and not their buffer, they take the buffer's place as its *parts*.

A kernel has only a pointer, which may be that of several. So they are noted as the launch's arguments become pointers.
"""

from __future__ import annotations

from gpu_dap.targets.cpu.checking.routines.allocations import CELL_BYTES
from gpu_dap.targets.cpu.checking.routines.language import Words, call, load
from gpu_dap.targets.cpu.checking.routines.overruns import around
from gpu_dap.targets.cpu.checking.routines.state import PART, PART_LISTS, Allocation, lock, shared, unlock

# The runtime describes each of a kernel's parameters in four numbers, of which the third is its place in the block.
_PARAMETER_SIZE, _PLACE = 16, 8
# The words of a memory object's descriptor, and of its virtual functions the one that gives that for the CPU.
_SIZE, _DATA, _DESCRIBE, _CPU = 1, 6, 5, 2


def argument(block: int, parameters: int, index: int) -> Words:
    return Words(block + load(parameters + _PARAMETER_SIZE * index + _PLACE, 4))


def _list_of(block: int) -> Words:
    return Words(shared().part_lists + 8 * ((block >> 6) % PART_LISTS))


def _described(place: Words) -> Words:
    """The descriptor of the memory object in an argument's place, which serves as room for the answer."""
    memory = Words(place[0])
    call(Words(memory[0])[_DESCRIBE], memory, _CPU, 0, place)
    descriptor, place[0] = Words(place[0]), memory
    return descriptor


def _add(block: int, place: Words, start: int, size: int) -> None:
    """Kernels read the list meanwhile, so a record is never freed, and gets its `owner` last."""
    whole, parts = around(shared().allocations, start, size), _list_of(block)
    if not whole:
        return
    part = Allocation(parts[0])
    while part and part.owner:
        part = part.following
    if not part:
        part = Allocation(call(shared().calloc, 1, Allocation.SIZE))
        part.following, parts[0] = Allocation(parts[0]), part
    offset = start - whole.start
    part.start, part.end, part.kind, part.whole, part.argument = start, start + size, PART, whole, place
    part.cells, part.marks, part.capacity = whole.cells + offset * CELL_BYTES, whole.marks + offset // 4, whole.capacity
    part.owner = block


def _drop(block: int, low: int, high: int) -> None:
    part = Allocation(_list_of(block)[0])
    while part:
        if part.owner == block and part.whole.start < high and low < part.whole.end:
            part.owner = 0
        part = part.following


def extract_arguments(command: int, block: int, parameters: int, indexes: int, count: int, a: int, b: int) -> int:
    """In place of the runtime's. `indexes` are those of the parameters that are memory objects."""
    everything = shared()
    lock()
    # An earlier launch with a block at this address is over.
    _drop(block, 0, -1 >> 1)
    for turn in range(2):
        for number in range(count & 0xFFFFFFFF):
            place = argument(block, parameters, load(indexes + 4 * number, 4))
            if place[0] and (Words(place[0])[0] == everything.sub_buffers_table + 16) != turn:
                described = _described(place)
                if not turn:
                    _add(block, place, described[_DATA], described[_SIZE])
                else:
                    whole = around(everything.allocations, described[_DATA], 1)
                    _drop(block, whole and whole.start, whole and whole.end)
    unlock()
    return call(everything.extract_arguments, command, block, parameters, indexes, count, a, b)


def parts_for(block: int) -> Allocation:
    """The list with the launch's parts, if any. One that a kernel has enqueued may have an old block's address."""
    first = Allocation(_list_of(block)[0])
    part, has_any = first, 0
    while part:
        if part.owner == block:
            if part.argument[0] != part.start:
                return Allocation(0)
            has_any = 1
        part = part.following
    return Allocation(has_any and first)
