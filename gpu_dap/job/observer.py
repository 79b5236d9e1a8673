"""What a job tells, and asks of, whoever is debugging it."""

from __future__ import annotations

from collections.abc import Callable
from contextlib import AbstractContextManager
from typing import Protocol

from gpu_dap.control.debuggee import Notices


class Observer(Notices, Protocol):
    """The user's side of a job."""

    def progress(self, title: str) -> AbstractContextManager[Callable[[float], bool]]:
        """Gives a function to report the fraction done; it returns False once the user has cancelled."""

    def built_path(self, path: str) -> str:
        """The name that a debugger has for one of the user's source files."""
