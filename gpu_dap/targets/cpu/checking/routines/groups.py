"""What each work-group begins with, and what each of its accesses goes through."""

from __future__ import annotations

from gpu_dap.targets.cpu.checking.routines.allocations import add_shadow, drop_shadow
from gpu_dap.targets.cpu.checking.routines.language import (
    Words,
    call,
    stack_pointer,
    thread_word,
)
from gpu_dap.targets.cpu.checking.routines.overruns import holds, owner_of
from gpu_dap.targets.cpu.checking.routines.parts import argument, parts_for
from gpu_dap.targets.cpu.checking.routines.races import record
from gpu_dap.targets.cpu.checking.routines.state import (
    BARRIER,
    CANT_RACE,
    INIT,
    LOCAL,
    MAX_ITEMS,
    MEMORY,
    NOT_CHECKED,
    RACE,
    READS,
    RECENT,
    RELEASED,
    WRITES,
    Allocation,
    Thread,
    describe,
    lock,
    own_thread,
    ring,
    shared,
    tell,
    unlock,
)
from gpu_dap.targets.cpu.checking.routines.unwritten import clear_marks, fill, is_unwritten, mark_written
from gpu_dap.targets.cpu.geometry import GRID_WORDS, GROUP_SIZE, SIZE
from gpu_dap.targets.cpu.stamps import IN_THREAD

# RunGroup is called on the second base class of a kernel's object.
_BASE_OFFSET = 8


def _launch_word(index: int) -> int:
    return thread_word(IN_THREAD + 8 * index)


def _groups_along(axis: int) -> int:
    return (_launch_word(SIZE + axis) - 1) // max(_launch_word(GROUP_SIZE + axis), 1) + 1


def _launch_number(stamp: int) -> int:
    """The same in every thread, and short enough for a cell. One without a stamp is taken for a new launch."""
    everything = shared()
    lock()
    number = everything.launches + 1
    for earlier in range(max(number - RECENT, 1), everything.launches + 1):
        if stamp and everything.stamps[earlier % RECENT] == stamp:
            number = earlier
    everything.stamps[number % RECENT], everything.launches = stamp, max(number, everything.launches)
    unlock()
    return number & 0xFFFFFF


def _begin(thread: Thread, ids: Words) -> None:
    stamp = _launch_word(0) and _launch_word(GRID_WORDS)
    if not stamp or stamp != thread.stamp:
        thread.stamp, thread.launch = stamp, _launch_number(stamp)
    thread.group = ((ids[2] * _groups_along(1) + ids[1]) * _groups_along(0) + ids[0]) & 0xFFFFFFFF
    thread.is_checked, thread.stray_count, thread.latest_origin = 0, 0, Allocation(0)
    thread.time, thread.group_met_at, thread.sub_group_met_at = 0, 0, 0
    thread.has_acquired, thread.acquired_since, thread.has_diverged = 0, -1, 0
    thread.parts, array = parts_for(thread.arguments), thread.local_arrays
    while array:
        array.high, array = 0, array.following
    if shared().wanted & BARRIER:
        items = _launch_word(GROUP_SIZE) * _launch_word(GROUP_SIZE + 1) * _launch_word(GROUP_SIZE + 2)
        for item in range(min((stamp and items) or MAX_ITEMS, MAX_ITEMS)):
            thread.arrivals[item] = 0


def run_group(kernel: int, arguments: int, ids: Words, handle: int) -> int:
    """In place of the runtime's."""
    everything, thread = shared(), own_thread()
    thread.kernel, thread.arguments, thread.stack_top = kernel, arguments, stack_pointer()
    _begin(thread, ids)
    status = call(everything.run_group, kernel, arguments, ids, handle)
    for index in range(RECENT):
        thread.is_checked |= everything.unchecked[index] == kernel
    if not thread.is_checked:
        everything.unchecked[everything.unchecked_count % RECENT] = kernel
        everything.unchecked_count += 1
        thread.report.address = arguments
        ring(thread.report, NOT_CHECKED)
    return status


def enter_kernel() -> None:
    own_thread().is_checked = 1


def local_array(start: int, size: int, note: int) -> None:
    """Before an item can use it. The first item's is the one that counts."""
    thread = own_thread()
    array, spare = thread.local_arrays, Allocation(0)
    while array:
        if array.high and array.start == start and array.end == start + size:
            return
        array, spare = array.following, spare or Allocation(not array.high and array)
    if not spare:
        spare = Allocation(call(shared().calloc, 1, Allocation.SIZE))
        spare.following, thread.local_arrays = thread.local_arrays, spare
    if size > spare.capacity:
        drop_shadow(spare)
        add_shadow(spare, size)
    spare.start, spare.end, spare.kind, spare.owner = start, start + size, LOCAL, note
    spare.low, spare.high = start, start + size
    if shared().wanted & INIT and spare.capacity:
        fill(start, size)
        clear_marks(spare)


def local_argument(start: int, index: int) -> None:
    """The block of arguments has its size."""
    thread = own_thread()
    parameters = call(shared().parameters_of, thread.kernel - _BASE_OFFSET)
    local_array(start, argument(thread.arguments, parameters, index)[0], 0)


def access(base: int, address: int, size: int, how: int, item: int, line: int, is_copy_of_unwritten: int) -> int:
    """Before it is made. Gives the address if it reads what was never written, and else 0."""
    thread, wanted = own_thread(), shared().wanted
    allocation = Allocation(size and owner_of(thread, base, address, size, how))
    thread.writing = Allocation(0)
    if not allocation:
        return 0
    if allocation.kind == RELEASED or not holds(allocation, address, size):
        describe(address, size, how, allocation)
        tell(MEMORY, line)
        return 0
    if not allocation.capacity:
        return 0
    if wanted & RACE and not how & CANT_RACE:
        if how & WRITES:
            thread.writing = allocation
        else:
            record(thread, allocation, address, size, how, item, line)
    if not wanted & INIT:
        return 0
    source = how & READS and is_unwritten(allocation, address, size) and address
    if how & WRITES:
        mark_written(allocation, address, size, is_copy_of_unwritten)
    return source
