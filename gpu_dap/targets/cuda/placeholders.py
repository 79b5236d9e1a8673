"""For each `__device__` or `__constant__` variable the host has a namesake that holds nothing. cuda-gdb shows that
wherever it has no description of the true one: in host code, and in optimised kernels.
"""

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
        where, kind = await places.at(place, [console(f"info address {name}"), console(f"whatis &{name}")])
        if "static storage" in where.console and kind.ok and "@" not in kind.console:
            raise UserError(
                f"`{name}` lies on the GPU, and the debugger has only the host's empty placeholder for it here. "
                "Read it in a lane of a kernel that is built with -G."
            )
