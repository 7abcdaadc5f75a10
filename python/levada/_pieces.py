"""Documents that lie one after another in a payload."""

from __future__ import annotations

from _collections_abc import Sequence
from io import BytesIO

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Iterator
    from typing import Any


class Pieces(Sequence):  # type: ignore[type-arg]
    """Iterating cuts out one at a time, so that each takes the last one's place in the cache."""

    def __init__(self, payload: bytes, sizes: Sequence[int], offset: int = 0) -> None:
        self._payload, self._sizes, self._offset = payload, sizes, offset
        self._all: list[bytes] | None = None

    def part(self, start: int, count: int) -> Pieces:
        offset = self._offset + sum(self._sizes[:start])
        return Pieces(self._payload, self._sizes[start : start + count], offset)

    def __len__(self) -> int:
        return len(self._sizes)

    def __iter__(self) -> Iterator[bytes]:
        stream = BytesIO(self._payload)
        stream.seek(self._offset)
        return map(stream.read, self._sizes)

    def __getitem__(self, index: Any) -> Any:
        if self._all is None:
            self._all = list(self)
        return self._all[index]
