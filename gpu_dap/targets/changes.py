"""What data breakpoints have in common on every target. No I/O."""

from __future__ import annotations

import os
import re
import struct

from gpu_dap.model.breakpoints import Data
from gpu_dap.model.lanes import Frame


def _value(data: Data, raw: bytes) -> str:
    if re.fullmatch(r"float|double|half|_Float\d+", data.type) and len(raw) in (2, 4, 8):
        code, digits = {2: ("e", 5), 4: ("f", 9), 8: ("d", 17)}[len(raw)]
        return f"{struct.unpack(f'<{code}', raw)[0]:.{digits}g}"
    if re.fullmatch(r"(?:(?:un)?signed|u?(?:char|short|int|long)|bool| )+", data.type):
        return str(int.from_bytes(raw, "little", signed=not re.search(r"^u|unsigned", data.type)))
    return hex(int.from_bytes(raw, "little")) if len(raw) <= 8 else f"[{raw.hex(' ')}]"


def change(data: Data, old: bytes, new: bytes) -> str:
    return f"{data.label} changed from {_value(data, old)} to {_value(data, new)}"


def describe(data: Data, old: bytes, new: bytes, writer: str, frame: Frame) -> str:
    where = f"{os.path.basename(frame.file)}:{frame.line}" if frame.file else frame.function
    return f"{change(data, old, new)}, written by {writer} at {where}"
