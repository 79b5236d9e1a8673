"""For each `__device__` or `__constant__` variable the host has an empty namesake, which host frames show."""

from __future__ import annotations

from collections.abc import Set

from gpu_dap.control.snapshot import Places
from gpu_dap.expressions.tree import Node, names_in
from gpu_dap.mi.commands import console
from gpu_dap.model.errors import UserError
from gpu_dap.model.lanes import Place


async def refuse_placeholders(places: Places, place: Place, expression: Node, on_device: Set[str]) -> None:
    """`on_device` are the names that the source declares so, without their scopes."""
    for name in sorted(name for name in names_in(expression) if name.rpartition("::")[2] in on_device):
        (where,) = await places.at(place, [console(f"info address {name}")])
        if "static storage" in where.console:
            raise UserError(
                f"`{name}` lies on the GPU, and host code has only an empty placeholder for it. Read it in a lane."
            )
