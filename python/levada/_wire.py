"""The frames of the filter protocol, as docs/filters.md describes them."""

from __future__ import annotations

import _thread
import os
import sys
from array import array

from . import _json_text

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Sequence
    from typing import Any

    Head = dict[str, Any]
    Frame = tuple[Head, Sequence[int], bytes]

VERSION = 1
REQUESTS, REPLIES, PRINTS = 3, 4, 5
MAGIC = b"LVDA"
MAX_FRAME_BYTES = 64 << 20


def _little_endian(numbers: array[int]) -> array[int]:
    if sys.byteorder == "big":
        numbers.byteswap()
    return numbers


class Channel:
    def __init__(self) -> None:
        for descriptor in (REQUESTS, REPLIES):
            os.set_inheritable(descriptor, False)
        self._requests = os.fdopen(REQUESTS, "rb")
        self._replies = os.fdopen(REPLIES, "wb")
        # A filter's threads may read collections at the same time.
        self._lock = _thread.RLock()

    def receive(self) -> Frame | None:
        read = self._requests.read
        header = read(16)
        if len(header) < 16:
            return None
        _, head, table, payload = _little_endian(array("I", header))
        return _json_text.decode(read(head)), _little_endian(array("Q", read(table))), read(payload)

    def send(self, head: Head, table: Sequence[int] = (), payload: bytes = b"") -> None:
        parts = (_json_text.encode_ascii(head), _little_endian(array("Q", table)).tobytes())
        lengths = _little_endian(array("I", map(len, (*parts, payload))))
        with self._lock:
            self._replies.write(b"".join((MAGIC, lengths.tobytes(), *parts)))
            self._replies.write(payload)
            self._replies.flush()

    def ask(self, head: Head) -> Frame:
        with self._lock:
            self.send(head)
            answer = self.receive()
        if answer is None:
            raise EOFError("the run has ended")
        return answer
