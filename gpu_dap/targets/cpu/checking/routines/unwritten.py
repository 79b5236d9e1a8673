"""The check `init`.

The host can write to a buffer without the runtime knowing. So new memory is filled with a pattern, and a word is
unwritten if it still has that and no kernel has written it. As data may have the pattern by chance, a word next to it
must have been unwritten too.
"""

from __future__ import annotations

from gpu_dap.targets.cpu.checking.routines.language import load, store
from gpu_dap.targets.cpu.checking.routines.state import INIT, LOCAL, Allocation, own_thread, tell
from gpu_dap.targets.findings import UNWRITTEN

# A word's mark.
_UNTOUCHED, _WAS_UNWRITTEN, _WAS_DATA = range(3)


def fill(start: int, size: int) -> None:
    for word in range(size // 4):
        store(start + 4 * word, 4, UNWRITTEN)


def clear_marks(allocation: Allocation) -> None:
    for word in range((allocation.end - allocation.start) // 4):
        store(allocation.marks + word, 1, _UNTOUCHED)


def _has_pattern(allocation: Allocation, word: int) -> int:
    return load(allocation.start + 4 * word, 4) == UNWRITTEN


def _was_unwritten(allocation: Allocation, word: int) -> int:
    """Also true beyond the ends."""
    if not 0 <= word < (allocation.end - allocation.start) // 4:
        return 1
    return load(allocation.marks + word, 1) == _WAS_UNWRITTEN or _has_pattern(allocation, word)


def is_unwritten(allocation: Allocation, address: int, size: int) -> int:
    """Whether all of it is: a struct or a vector may well have gaps."""
    first, last = (address - allocation.start) // 4, (address + size - 1 - allocation.start) // 4
    if allocation.start + 4 * last + 4 > allocation.end:
        return 0
    for word in range(first, last + 1):
        if load(allocation.marks + word, 1) or not _has_pattern(allocation, word):
            return 0
    is_certain = allocation.kind == LOCAL or last > first
    return is_certain or _was_unwritten(allocation, first - 1) or _was_unwritten(allocation, last + 1)


def mark_written(allocation: Allocation, address: int, size: int, is_copy_of_unwritten: int) -> None:
    """Before the write."""
    stop = min(address + size + 3, allocation.end) - allocation.start
    for word in range((address - allocation.start) // 4, stop // 4):
        if is_copy_of_unwritten:
            store(allocation.marks + word, 1, _UNTOUCHED)
        elif not load(allocation.marks + word, 1):
            store(allocation.marks + word, 1, (_has_pattern(allocation, word) and _WAS_UNWRITTEN) or _WAS_DATA)


def use(source: int, note: int, line: int) -> None:
    """Of a value, which has a source only if it was never written. `note` names the variable that holds it."""
    if source:
        report = own_thread().report
        report.address, report.note = source, note
        tell(INIT, line)
