"""MI's tuples as the model's types."""

from __future__ import annotations

import re

from gpu_dap.mi.records import DebuggerError, Fields
from gpu_dap.model.grid import Vec3, vec3
from gpu_dap.model.lanes import Frame


def address(text: str) -> int:
    """The first hexadecimal number in `text`, or 0 for `<PENDING>` and the like."""
    match = re.search(r"0x[0-9a-fA-F]+", text)
    return int(match[0], 16) if match else 0


def integer(text: str) -> int:
    """The number in a value such as `65 'A'`, `(int *) 0x10 <name>` or `true`."""
    match = re.search(r"(?<![\w.])-?(?:0x[0-9a-fA-F]+|\d+)(?![\w.])", re.sub(r"^\(.*?\) (?=0x)", "", text))
    if text in ("true", "false"):
        return int(text == "true")
    if not match:
        raise DebuggerError(f"`{text}` is not a whole number.")
    return int(match[0], 16 if "x" in match[0] else 10)


def coordinates(text: str, fill: int = 0) -> Vec3:
    return vec3(map(int, re.findall(r"\d+", text)), fill)


def frame(fields: Fields) -> Frame:
    return Frame(
        level=int(fields.get("level", 0)),
        function=fields.get("func", "??"),
        address=address(fields.get("addr", "")),
        file=fields.get("fullname") or fields.get("file"),
        line=int(fields.get("line", 0)),
        library=fields.get("from"),
        hides_inlining="inline_line" in fields,
    )
