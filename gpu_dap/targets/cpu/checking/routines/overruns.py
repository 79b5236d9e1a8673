"""The check `memory`: which allocation an address belongs to.

An address comes with its *base*, the pointer from which the function has computed it. A pointer that is computed
outside its allocation and then stored or passed on is a *stray*, and the thread remembers where the recent ones belong.
Memory that belongs to nothing is left alone, as a kernel on the CPU may use any of the host's.
"""

from __future__ import annotations

from gpu_dap.targets.cpu.checking.routines.language import Words, stack_pointer
from gpu_dap.targets.cpu.checking.routines.state import (
    IS_RETURNED,
    MAY_BE_PRIVATE,
    MEMORY,
    OWNED,
    RECENT,
    Allocation,
    Thread,
    own_thread,
    shared,
    tell,
)


def holds(allocation: Allocation, address: int, size: int) -> int:
    return allocation.start <= address <= allocation.end - size


def around(allocation: Allocation, address: int, size: int) -> Allocation:
    """The first in a list that has all the bytes, or has them in its margin."""
    while allocation and not allocation.low <= address <= allocation.high - size:
        allocation = allocation.following
    return allocation


def _narrowed(thread: Thread, whole: Allocation, address: int, size: int) -> Allocation:
    """Of a buffer that the launch has parts of: one that has the bytes, or else the nearest."""
    part, nearest, least = thread.parts, whole, -1
    while part:
        distance = max(max(part.start - address, address + size - part.end), 0)
        if part.owner == thread.arguments and part.whole == whole and not 0 <= least <= distance:
            nearest, least = part, distance
        part = part.following
    return nearest


def _find(thread: Thread, address: int) -> Allocation:
    found = around(thread.local_arrays, address, 1)
    if found or _is_on_stack(thread, address):
        return found
    for index in range(min(thread.recent_count, RECENT)):
        found = Allocation(thread.recent[index])
        if found.low <= address < found.high:
            return _narrowed(thread, found, address, 1)
    found = around(shared().allocations, address, 1)
    if found:
        thread.recent[thread.recent_count % RECENT] = found
        thread.recent_count += 1
    return _narrowed(thread, found, address, 1)


def _is_on_stack(thread: Thread, address: int) -> int:
    return stack_pointer() <= address < thread.stack_top


def _stray_index(thread: Thread, pointer: int) -> int:
    """-1 if it isn't one."""
    for index in range(min(thread.stray_count, RECENT)):
        if thread.strays[2 * index] == pointer:
            return index
    return -1


def owner_of(thread: Thread, base: int, address: int, size: int, how: int) -> Allocation:
    """The allocation that the address is meant to be in, whether or not it is."""
    if how & IS_RETURNED and thread.latest_origin and base == thread.latest_pointer:
        return thread.latest_origin
    home = _find(thread, base)
    if home and holds(home, address, size):
        return home
    if not home and how & MAY_BE_PRIVATE and _is_on_stack(thread, base):
        return home
    index = _stray_index(thread, base)
    origin = Allocation(index >= 0 and thread.strays[2 * index + 1])
    if origin and holds(origin, address, size):
        return origin
    # Any other base may have strayed into its home. And two buffers may share the host's memory.
    target = around(thread.local_arrays, address, size) or around(shared().allocations, address, size)
    target = _narrowed(thread, target, address, size)
    if target and holds(target, address, size) and (not home or base != home.start or holds(target, base, 1)):
        return target
    # The end of one array may be the start of the next.
    if home and home.start == base <= address:
        return home
    return origin or home or _find(thread, address)


def derive(base: int, pointer: int, how: int) -> None:
    """For a pointer that goes where its base doesn't."""
    thread = own_thread()
    origin = owner_of(thread, base, pointer, 1, how)
    thread.latest_pointer, thread.latest_origin = pointer, Allocation(0)
    if origin and not holds(origin, pointer, 1):
        thread.latest_origin, index = origin, _stray_index(thread, pointer)
        if index < 0:
            index = thread.stray_count % RECENT
            thread.stray_count += 1
        thread.strays[2 * index], thread.strays[2 * index + 1] = pointer, origin


def pass_extent(index: int, pointer: int, start: int, extent: int, note: int) -> None:
    """Before a call, for an argument."""
    words = Words(own_thread().extents + 32 * index)
    words[0], words[1], words[2], words[3] = start, extent, note, pointer


def take_extent(index: int, pointer: int, word: int) -> int:
    """Each of its three words in turn, or 0. After a barrier, what the thread was told last may be another item's."""
    words = Words(own_thread().extents + 32 * index)
    taken = words[3] == pointer and words[word]
    if word == 2:
        words[0] = 0
    return taken


def within(start: int, extent: int, address: int, size: int, how: int, note: int, line: int) -> None:
    """For a variable, whose extent the code knows."""
    if start and not start <= address <= start + extent - size:
        report = own_thread().report
        report.address, report.size, report.how = address, size, how
        report.first_byte, report.extent, report.place, report.note = start, extent, OWNED, note
        tell(MEMORY, line)
