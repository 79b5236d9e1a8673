"""Counts each time that a host thread comes to a site exactly once. No I/O.

The debugger steps a thread over a breakpoint only if it trapped there, or if it is the one being resumed from where it
halted. So a thread that a signal halted there, or that we moved there, may trap without having gone anywhere. And a
signal that is already waiting halts a thread again before it has left.
"""

from __future__ import annotations

import enum
from collections.abc import Callable


class _How(enum.Enum):
    TRAPPED = enum.auto()
    SIGNALLED = enum.auto()
    MOVED = enum.auto()
    # Another thread's signal ended its step before it had left.
    HELD = enum.auto()


class Arrivals:
    """Threads are the debugger's numbers."""

    def __init__(self, has_site: Callable[[int], bool]) -> None:
        self._has_site = has_site
        self._last_halt: dict[int, int] = {}
        # The threads that have been counted, and not resumed since.
        self._standing: dict[int, tuple[int, _How]] = {}
        self._will_trap: dict[int, int] = {}
        self._halted_last: int | None = None
        # The thread that the latest resume was to step off a site, and where that is.
        self.leaving: tuple[int, int] | None = None

    def is_new(self, thread: int, address: int, by_signal: bool) -> bool:
        """Notes a halt, and tells whether the thread has come to the address since it was last counted there."""
        expected = self._will_trap.pop(thread, None) == address
        unmoved = by_signal and self._last_halt.get(thread) == address
        self._last_halt[thread], self._halted_last = address, thread
        if self._standing.get(thread) != (address, _How.MOVED):
            self._standing[thread] = address, _How.SIGNALLED if by_signal else _How.TRAPPED
        return not expected and not unmoved

    def is_counted(self, thread: int, address: int) -> bool:
        return self._will_trap.get(thread) == address or self._standing.get(thread, (None,))[0] == address

    def due_to_trap(self) -> dict[int, int]:
        """The threads that may trap where they have been counted, and where that is."""
        untrapped = {thread: at for thread, (at, how) in self._standing.items() if how is not _How.TRAPPED}
        return self._will_trap | untrapped

    def moved_to(self, thread: int, address: int, counted: bool) -> None:
        """We have put the thread on a site. Unless it is `counted`, it must be the one whose halt comes next."""
        self._standing[thread] = address, _How.MOVED
        if counted:
            self._last_halt[thread] = address
        else:
            self._last_halt.pop(thread, None)

    def held(self, thread: int, address: int) -> None:
        """The thread that was `leaving` is still there. If it is stepped again, it traps first."""
        self._standing[thread] = address, _How.HELD

    def moved_on(self, thread: int) -> None:
        """We have put it beyond the site."""
        for known in (self._last_halt, self._standing, self._will_trap):
            known.pop(thread, None)

    def resuming(self, thread: int | None, alone: bool) -> None:
        current, self.leaving = thread or self._halted_last, None
        for each in [each for each in self._standing if each == current or not alone]:
            address, how = self._standing.pop(each)
            is_retried = how is _How.HELD and each == thread
            if how is _How.MOVED or is_retried or (how is _How.SIGNALLED and each != current):
                self._will_trap[each] = address
            elif each == thread and self._has_site(address):
                self.leaving = each, address
        if self._will_trap:
            self._will_trap = {each: at for each, at in self._will_trap.items() if self._has_site(at)}
