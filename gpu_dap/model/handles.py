from __future__ import annotations

import itertools
from collections.abc import Callable, Hashable
from typing import Generic, TypeVar

from gpu_dap.model.errors import UserError

T = TypeVar("T", bound=Hashable)


class Handles(Generic[T]):
    """The numbers that an editor knows things by. A number is never given to a second thing."""

    def __init__(self, kind: str, cure: str) -> None:
        self._complaint = f"The {kind} {{}} is unknown or out of date. {cure}"
        self._next = itertools.count(1)
        self._things: dict[int, T] = {}
        self._numbers: dict[T, int] = {}

    def number(self, thing: T) -> int:
        if thing not in self._numbers:
            self._numbers[thing] = next(self._next)
            self._things[self._numbers[thing]] = thing
        return self._numbers[thing]

    def __getitem__(self, number: int) -> T:
        if number not in self._things:
            raise UserError(self._complaint.format(number))
        return self._things[number]

    def forget(self, which: Callable[[T], bool] = lambda _: True) -> None:
        for thing in [thing for thing in self._numbers if which(thing)]:
            del self._things[self._numbers.pop(thing)]

    def __len__(self) -> int:
        return len(self._things)
