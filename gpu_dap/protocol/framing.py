"""DAP's wire format: a Content-Length header, an empty line, then JSON."""

from __future__ import annotations

import json
import re
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

Json = dict[str, Any]

MAX_HEADER = 4096
MAX_MESSAGE = 16 << 20
# A header that promises more is taken for garbage, and not waited out.
_MAX_SKIPPED = 1 << 30
_EDGE = 4096

_ENCODER = json.JSONEncoder(separators=(",", ":"), check_circular=False)
_USUAL_HEADER = re.compile(rb"Content-Length: ([0-9]{1,6})\r\n\r\n")


class FramingError(Exception):
    """The stream can't be followed any further."""


@dataclass(frozen=True)
class Oversized:
    """A message that was skipped. Its first and last bytes are kept, where editors put its `seq` and `command`."""

    edges: bytes
    complaint: str


def encode(message: Json) -> bytes:
    body = _ENCODER.encode(message).encode()
    return b"Content-Length: %d\r\n\r\n%b" % (len(body), body)


class Framer:
    """Cuts a byte stream into message bodies."""

    def __init__(self, limit: int = MAX_MESSAGE) -> None:
        self._limit = limit
        self._buffer = bytearray()
        self._length: int | None = None
        self._is_oversized = False
        self._complaint = f"The message is larger than the limit of {limit >> 20} MiB."

    def feed(self, data: bytes) -> Iterator[bytes | Oversized]:
        self._buffer += data
        while True:
            if self._length is None:
                self._length = self._take_header()
                self._is_oversized = (self._length or 0) > self._limit
            if self._length is None:
                return
            if self._is_oversized:
                middle = max(0, min(len(self._buffer), self._length) - 2 * _EDGE)
                del self._buffer[_EDGE : _EDGE + middle]
                self._length -= middle
            if len(self._buffer) < self._length:
                return
            body = bytes(self._buffer[: self._length])
            del self._buffer[: self._length]
            self._length = None
            yield Oversized(body, self._complaint) if self._is_oversized else body

    def _take_header(self) -> int | None:
        if (usual := _USUAL_HEADER.match(self._buffer)) and (length := int(usual[1])) <= self._limit:
            del self._buffer[: usual.end()]
            return length
        end = self._buffer.find(b"\r\n\r\n", 0, MAX_HEADER)
        if end < 0 and len(self._buffer) < MAX_HEADER:
            return None
        lines = bytes(self._buffer[: max(end, 0)]).strip().split(b"\r\n")
        # Every line must be a field, which also turns away an HTTP request sent by a web page.
        fields = [re.fullmatch(rb"([\w-]+):\s*(.*?)\s*", line) for line in lines]
        lengths = [field[2] for field in fields if field and field[1].lower() == b"content-length"]
        if not all(fields) or len(lengths) != 1 or not lengths[0].isdigit():
            raise FramingError("This is not DAP: each message begins with `Content-Length: N` and an empty line.")
        if int(lengths[0]) > _MAX_SKIPPED:
            raise FramingError(self._complaint)
        del self._buffer[: end + 4]
        return int(lengths[0])
