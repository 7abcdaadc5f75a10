"""Tells the loop of calls when to look up: the time is spent, or something was printed."""

from __future__ import annotations

import _signal  # type: ignore[import-not-found]  # `signal` would import `enum`.
import fcntl
import os

from ._wire import PRINTS


class Alarm:
    """The system signals the first write to the log's pipe, so a silent call costs nothing."""

    __slots__ = ("_armed", "_flags", "_printed", "at")

    def __init__(self, watch_prints: bool) -> None:
        #: The loop looks up after any call that ends later than this.
        self.at = 0
        self._armed = self._printed = False
        self._flags: int | None = None
        if watch_prints:
            os.set_inheritable(PRINTS, False)
            _signal.signal(_signal.SIGIO, self._on_print)
            _signal.siginterrupt(_signal.SIGIO, False)
            fcntl.fcntl(PRINTS, fcntl.F_SETOWN, os.getpid())
            self._flags = fcntl.fcntl(PRINTS, fcntl.F_GETFL)

    def set(self, deadline: int, calls: int) -> None:
        self.at = deadline
        self._printed = False
        self._arm(calls > 1)

    def ring(self) -> None:
        self.at = 0

    def mark(self, call: int) -> None:
        """Says in the log that what precedes belongs to this call, once any call has printed."""
        if self._printed:
            os.write(2, b"\0LVDA%010d" % call)

    def _on_print(self, *_: object) -> None:
        self._printed = True
        self._arm(False)
        self.ring()

    def _arm(self, armed: bool) -> None:
        if self._flags is not None and armed != self._armed:
            self._armed = armed
            fcntl.fcntl(PRINTS, fcntl.F_SETFL, self._flags | (os.O_ASYNC if armed else 0))
