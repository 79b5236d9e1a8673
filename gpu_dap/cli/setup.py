"""`gpu-dap setup`: the only code that downloads anything."""

from __future__ import annotations

import asyncio
import fcntl
import platform
import shlex

from rattler import VirtualPackage, install, solve
from rich.console import Console
from rich.table import Table

from gpu_dap.model.errors import UserError
from gpu_dap.targets.toolchains import TOOLCHAINS, Toolchain, cache_folder


def setup(name: str) -> int:
    toolchain, console = TOOLCHAINS[name], Console(markup=False, highlight=False, soft_wrap=True)
    if (platform.system(), platform.machine()) != ("Linux", "x86_64"):
        raise UserError("The toolchains exist only for Linux on x86-64.")
    try:
        cache_folder().mkdir(parents=True, exist_ok=True)
        with open(cache_folder() / f"{name}.lock", "w") as lock:
            fcntl.flock(lock, fcntl.LOCK_EX)
            if not toolchain.installed or toolchain.stamp.read_text().splitlines() != list(toolchain.packages):
                asyncio.run(_install(toolchain, console))
    except Exception as error:
        raise UserError(
            f"Installing `{name}` into {toolchain.prefix} failed: {error}\nCheck the network and the free space, "
            "then run it again. GPU_DAP_CACHE chooses another folder."
        ) from None
    console.print(f"`{name}`, for {toolchain.purpose}, is installed in {toolchain.prefix}")
    for heading, command in (("Build a program with", toolchain.compiling), ("Start it with", toolchain.starting)):
        if command:
            console.print(f"{heading}:\n  {command.format(shlex.quote(str(toolchain.prefix)))}")
    return 0


async def _install(toolchain: Toolchain, console: Console) -> None:
    console.print(f"Looking up {', '.join(toolchain.packages)} on conda-forge…")
    records = await solve(["conda-forge"], toolchain.packages, virtual_packages=VirtualPackage.detect())
    table = Table("package", "version", "MB", "licence", box=None)
    for record in sorted(records, key=lambda record: -(record.size or 0)):
        table.add_row(
            record.name.normalized,
            str(record.version),
            f"{(record.size or 0) / 1e6:.1f}",
            record.license or "unknown",
        )
    console.print(table)
    console.print(f"Downloading {sum(record.size or 0 for record in records) / 1e6:.0f} MB, under the licences above.")
    await install(records, toolchain.prefix, cache_dir=cache_folder() / "packages", show_progress=True)
    toolchain.stamp.write_text("\n".join(toolchain.packages) + "\n")
