from __future__ import annotations

from collections.abc import Callable, Hashable
from typing import Generic, TypeVar

from gpu_dap.model.errors import UserError

T = TypeVar("T", bound=Hashable)


class Handles(Generic[T]):
    """The numbers that an editor knows things by. A number is never given to a second thing."""

    def __init__(self, kind: str, cure: str) -> None:
        self._complaint = f"The {kind} {{}} is unknown or out of date. {cure}"
        self._next = 1
        self._things: dict[int, T] = {}
        self._numbers: dict[T, int] = {}

    def number(self, thing: T) -> int:
        if (number := self._numbers.setdefault(thing, self._next)) == self._next:
            self._things[number] = thing
            self._next += 1
        return number

    def __getitem__(self, number: int) -> T:
        if number not in self._things:
            raise UserError(self._complaint.format(number))
        return self._things[number]

    def clear(self) -> None:
        self._things.clear()
        self._numbers.clear()

    def forget(self, which: Callable[[T], bool]) -> None:
        for thing in [thing for thing in self._numbers if which(thing)]:
            del self._things[self._numbers.pop(thing)]

    def __len__(self) -> int:
        return len(self._things)
