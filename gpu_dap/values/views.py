"""The register of library types that are shown as what they hold."""

from __future__ import annotations

import importlib
from collections.abc import Awaitable, Callable
from dataclasses import dataclass
from typing import TYPE_CHECKING

from gpu_dap.model import names
from gpu_dap.model.expressions import operand
from gpu_dap.values.tree import Source, View

if TYPE_CHECKING:
    from gpu_dap.values.reader import Reader

# More elements than any machine holds: a size beyond it is garbage.
MAX_ELEMENTS = 1 << 40


@dataclass(frozen=True)
class Subject:
    """An object to show, with its type's name and template arguments."""

    reader: Reader
    source: Source
    name: str
    arguments: list[str]

    @classmethod
    def of(cls, reader: Reader, source: Source, type_name: str) -> Subject:
        name, arguments = names.template(type_name)
        return cls(reader, source, names.tidy(name), arguments)

    @property
    def whole(self) -> str:
        return operand(self.source.expression)

    def __getitem__(self, member: str) -> str:
        return f"{self.whole}.{member}"


Show = Callable[[Subject], Awaitable[View]]
_VIEWS: dict[str, Show] = {}


def shows(*type_names: str) -> Callable[[Show], Show]:
    def register(show: Show) -> Show:
        _VIEWS.update(dict.fromkeys(type_names, show))
        return show

    return register


def find(type_name: str) -> Show | None:
    if not _VIEWS:
        for library in ("standard", "sycl"):
            importlib.import_module(f"gpu_dap.values.{library}")
    return _VIEWS.get(names.tidy(names.template(type_name)[0]))


def corrupt(name: str) -> View:
    return View(f"{name} <uninitialised or corrupt>")
