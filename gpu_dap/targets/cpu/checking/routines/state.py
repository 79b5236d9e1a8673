"""What the routines keep, and how they tell us of a finding."""

from __future__ import annotations

from gpu_dap.targets.cpu.checking.routines.language import (
    Record,
    Words,
    call,
    own_data,
    replace,
    set_thread_word,
    thread_word,
)
from gpu_dap.targets.cpu.stamps import IN_THREAD

# The kinds of report. The first five are also the bits of `Shared.wanted`.
MEMORY, RACE, INIT, NAN, BARRIER, NOT_CHECKED, NO_ROOM = (1 << bit for bit in range(7))
# How memory is accessed. An atomic update both reads and writes.
READS, WRITES, IS_ATOMIC = 1, 2, 4
# The base is a function's result; it may point to a private variable; the access has no part in races.
IS_RETURNED, MAY_BE_PRIVATE, CANT_RACE = 8, 16, 32
# The kinds of allocation. A borrowed one is the host's own memory.
OWNED, BORROWED, LOCAL, RELEASED, PART = range(5)

MAX_LINES, MAX_ITEMS = 1 << 18, 1 << 16
# The length of each list of recent things.
RECENT = 16
PART_LISTS = 1024
# The last of the words that the thread's control block has to spare.
_OWN_THREAD = IN_THREAD + 504
# A ring may go unanswered, if a signal halts the thread right at the bell.
_RINGS = 4


class Allocation(Record):
    # With the unused bytes around it. A record that is free has nothing between them.
    low: int
    high: int
    start: int
    end: int
    kind: int
    # The runtime's object for a borrowed one, the note with the name of a local one, and the launch's block for a part.
    owner: int
    # For a part: its buffer, and its place in the block.
    whole: Allocation
    argument: Words
    # What `races` and `unwritten` know of each word, and for how many bytes there is room.
    cells: int
    marks: int
    capacity: int
    following: Allocation
    next_released: Allocation


class Report(Record):
    is_heard: int
    finding: int
    line: int
    address: int
    size: int
    how: int
    # The index of what else we noted as we changed the code.
    note: int
    # The allocation that the address belongs to.
    first_byte: int
    extent: int
    place: int
    other_group: int
    other_item: int
    other_line: int
    other_how: int


class Thread(Record, recent=RECENT, strays=2 * RECENT, extents=4 * RECENT, meetings=4 * RECENT, arrivals=MAX_ITEMS):
    report: Report
    # Where the user's code has called a library's.
    calling_line: int
    is_checked: int
    # The running group's frames are below this.
    stack_top: int
    kernel: int
    arguments: int
    stamp: int
    launch: int
    group: int
    local_arrays: Allocation
    # For `overruns`.
    parts: Allocation
    recent_count: int
    stray_count: int
    latest_pointer: int
    latest_origin: Allocation
    # For `races`. Time advances at each barrier.
    writing: Allocation
    time: int
    group_met_at: int
    sub_group_met_at: int
    first_lane: int
    last_lane: int
    has_acquired: int
    acquired_since: int
    # For `barriers`.
    has_diverged: int
    recent: Words
    strays: Words
    extents: Words
    meetings: Words
    arrivals: Words


class Shared(
    Record,
    allocator=1,
    allocator_table=4,
    is_locked=1,
    stamps=RECENT,
    unchecked=RECENT,
    part_lists=PART_LISTS,
    told=MAX_LINES,
):
    wanted: int
    # Functions of the program.
    bell: int
    calloc: int
    free: int
    mmap: int
    munmap: int
    construct_store: int
    delete_store: int
    data_of_store: int
    size_of_store: int
    run_group: int
    extract_arguments: int
    parameters_of: int
    parse_text: int
    # The virtual functions of a sub-buffer.
    sub_buffers_table: int
    # A C++ object, through which the runtime gets the memory for buffers.
    allocator: Words
    allocator_table: Words
    is_locked: Words
    allocations: Allocation
    first_released: Allocation
    last_released: Allocation
    released_bytes: int
    launches: int
    stamps: Words
    unchecked_count: int
    unchecked: Words
    part_lists: Words
    # For each line, the kinds of finding that it has had.
    told: Words


def shared() -> Shared:
    return Shared(own_data())


def own_thread() -> Thread:
    return Thread(thread_word(_OWN_THREAD) or _new_thread())


def _new_thread() -> Thread:
    thread = Thread(call(shared().calloc, 1, Thread.SIZE + Report.SIZE))
    thread.report = Report(thread + Thread.SIZE)
    set_thread_word(_OWN_THREAD, thread)
    return thread


def lock() -> None:
    is_held = 1
    while is_held:
        is_held = not replace(shared().is_locked, 0, 1)


def unlock() -> None:
    shared().is_locked[0] = 0


def ring(report: Report, finding: int) -> None:
    report.finding, report.is_heard = finding, 0
    for _ in range(_RINGS):
        if not report.is_heard:
            call(shared().bell, report)


def tell(finding: int, line: int) -> None:
    """Once for each line. The thread's report has the rest."""
    thread, told = own_thread(), shared().told
    line = line or thread.calling_line
    before = told[line]
    if shared().wanted & finding and not before & finding and replace(told + 8 * line, before, before | finding):
        thread.report.line = line
        ring(thread.report, finding)
        # Nobody hears it in a function that an expression calls.
        if not thread.report.is_heard:
            told[line] &= finding ^ -1


def describe(address: int, size: int, how: int, allocation: Allocation) -> None:
    report = own_thread().report
    report.address, report.size, report.how = address, size, how
    report.first_byte, report.extent = allocation.start, allocation.end - allocation.start
    report.place, report.note = allocation.kind, (allocation.kind == LOCAL) * allocation.owner


def call_library(line: int) -> None:
    """Before the user's code calls a library's, whose findings then count as this line's."""
    own_thread().calling_line = line
