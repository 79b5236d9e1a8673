"""`gpu-dap doctor`."""

from __future__ import annotations

import sys

from rich.console import Console
from rich.table import Table

from gpu_dap import __version__
from gpu_dap.targets.checks import Check, tracing
from gpu_dap.targets.detect import VENDORS


def doctor() -> int:
    checks: list[Check] = [check for vendor in reversed(VENDORS) for check in vendor.checks()]
    table = Table(box=None, show_header=False)
    for _ in range(3):
        table.add_column(overflow="fold")
    for check in [*checks, tracing()]:
        table.add_row(
            "ok" if check.found else "missing",
            check.what,
            check.found or check.fix,
            style=None if check.found else "yellow",
        )
    console = Console(markup=False, highlight=False, width=None if sys.stdout.isatty() else 200)
    console.print(f"gpu-dap {__version__}, Python {sys.version.split()[0]}")
    console.print(table)
    return 0
