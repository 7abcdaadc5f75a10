"""Keeps the values that the latest batch returned, so that the next step need not unpickle them.

A step gets one only if it is as good as a copy: nothing else held it when its call ended, and the
worker has seen that there is no list or dict within it.
"""

from __future__ import annotations

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

    from ._wire import Head

#: Keeping costs time. After so many batches in vain, only every `_RARELY`th one is kept.
_PATIENCE = 8
_RARELY = 64


class Returned:
    def __init__(self) -> None:
        self._step: int | None = None
        self._values: list[Any] = []
        #: By step, its batches since one was taken.
        self._untaken: dict[int, int] = {}

    def begin(self, step: int) -> list[Any] | None:
        """Gives the list for a batch's outputs, if they are worth keeping."""
        self._step, self._values = step, []
        untaken = self._untaken[step] = self._untaken.get(step, 0) + 1
        return self._values if untaken <= _PATIENCE or untaken % _RARELY == 0 else None

    def give_up(self) -> None:
        self._values = []

    def end(self, outputs: int | None) -> None:
        """`outputs` is how many the batch had, if they are pickles and went in one frame."""
        if len(self._values) != outputs:
            self.give_up()

    def take(self, held: Head, count: int) -> list[Any] | None:
        if not (self._values and held["flat"] and held["step"] == self._step):
            return None
        values, self._values = self._values, []
        self._untaken[held["step"]] = 0
        return values[held["start"] : held["start"] + count]
