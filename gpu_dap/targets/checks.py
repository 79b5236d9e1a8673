"""What `gpu-dap doctor` reports."""

from __future__ import annotations

import os
import subprocess
from dataclasses import dataclass
from pathlib import Path


@dataclass(frozen=True)
class Check:
    what: str
    found: str | None
    fix: str


def first_line(*command: str) -> str | None:
    try:
        output = subprocess.run(
            command, capture_output=True, text=True, errors="replace", timeout=30, check=True
        ).stdout
    except (OSError, subprocess.SubprocessError):
        return None
    return next((line for line in output.splitlines() if not line.startswith("exec:")), None)


def tool(what: str, path: str | None, fix: str) -> Check:
    version = path and first_line(path, "--version")
    return Check(what, version and f"{version} ({path})", f"{path} does not run. {fix}" if path else fix)


def tracing() -> Check:
    setting = Path("/proc/sys/kernel/yama/ptrace_scope")
    scope = int(setting.read_text()) if setting.exists() else 0
    allowed = scope == 0 or (scope < 3 and os.geteuid() == 0)
    return Check(
        "permission to attach",
        "granted" if allowed else None,
        "Run `sudo sysctl kernel.yama.ptrace_scope=0`.",
    )
