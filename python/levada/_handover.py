"""Hands small dicts and lists over as pickles, and leaves writing their JSON to the worker.

A pickle is several times quicker to make, and to read when the next step runs in this process.
The worker has a step read it only if the value is just what reading the JSON would give.
"""

from __future__ import annotations

import _pickle
from itertools import repeat

from . import _json_text
from ._inputs import Column

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable, Iterable
    from typing import Any

#: However much longer its JSON is, that is still a small document.
_MOST_BYTES = 64 << 10


class _Parts(list):  # type: ignore[type-arg]
    write = list.append


class _Pickler(_pickle.Pickler):
    def reducer_override(self, value: object) -> Any:
        """Is asked about all but the exact built-in types, before any code of theirs runs."""
        raise TypeError


def encoder() -> Callable[[Any], bytes]:
    """It gives pickles until a value does not suit, and JSON from then on."""
    parts: Any = _Parts()
    pickler = _Pickler(parts, 3)
    # With no memo, a part that occurs twice is read as two, as it is from JSON.
    pickler.fast = True
    dump, pop, suits = pickler.dump, parts.pop, hasattr(_pickle.Pickler, "fast")

    def encode(value: Any) -> bytes:
        nonlocal suits
        if suits:
            try:
                dump(value)
                data: bytes = pop()
                if not parts and len(data) <= _MOST_BYTES:
                    return data
            except Exception:  # JSON may hold it, and otherwise says why not.
                pass
            suits = False
            parts.clear()
        return _json_text.encode(value)

    return encode


class PickledColumn(Column):
    """Of outputs that this process has handed over as pickles."""

    #: The values themselves. Each is given away, since its function may change or return it.
    returned: list[Any] | None = None

    def common_form(self, form: str) -> str | None:
        return "json" if super().common_form(form) == "json" else None

    def in_order(self, form: str) -> tuple[Callable[[Any], Any], Iterable[Any]]:
        if self.returned is None:
            return _pickle.loads, self.pieces
        self.returned.reverse()
        return list.pop, repeat(self.returned, len(self.returned))

    def piece(self, at: int) -> bytes:
        return _json_text.encode(self._json(at))

    def _json(self, at: int) -> Any:
        value = None
        if self.returned:
            value, self.returned[at] = self.returned[at], None
        return _pickle.loads(self.pieces[at]) if value is None else value
