"""What the steps were seen to use, until it is reported to the worker."""

from __future__ import annotations

import os

from ._links import below

TYPE_CHECKING = False
if TYPE_CHECKING:
    from ._wire import Head

    Stamp = tuple[int, ...]

#: Taken before the observer puts its own in that place.
_stat = os.stat
#: After so many names were missed in one folder, its listing stands for the rest.
_MOST_MISSES = 200
#: With more than these, the paths that are gone are forgotten.
_OWN_PATHS = 10_000


def stamp_of(path: str) -> tuple[int, int, int, int] | None:
    """Lets the worker tell whether what it hashes later is what was opened."""
    try:
        status = _stat(path)
    except (OSError, ValueError):
        return None
    return status.st_ino, status.st_size, status.st_mtime_ns, status.st_ctime_ns


class Uses:
    """Paths are absolute, and those in the project start with its folder."""

    def __init__(self, project: str) -> None:
        self._project = project
        self._known: dict[tuple[str, str, Stamp | None], set[int]] = {}
        self._news: list[tuple[str, str, Stamp | None, set[int]]] = []
        self._misses: dict[str, int] = {}
        #: What the steps write is not among their sources.
        self._own: set[str] = set()
        self._own_limit = _OWN_PATHS
        self._filled: set[str] = set()
        #: Open for reading and writing: only a change shows which was meant.
        self._writable: dict[str, Stamp | None] = {}

    def add(self, kind: str, name: str, stamp: Stamp | None, users: set[int]) -> None:
        known = self._known.setdefault((kind, name, stamp), set())
        if not users <= known:
            self._news.append((kind, name, stamp, users))
            known |= users

    def add_path(self, kind: str, path: str, users: set[int]) -> None:
        if self.is_own(kind, path):
            return
        stamp = stamp_of(path)
        if stamp is None and (kind, path, None) not in self._known:
            folder = os.path.dirname(path)
            self._misses[folder] = self._misses.get(folder, 0) + 1
            if self._misses[folder] > _MOST_MISSES:
                kind, path, stamp = "folder", folder, stamp_of(folder)
        self.add(kind, path, stamp, users)

    def written(self, path: str) -> None:
        if len(self._own) > self._own_limit:
            self._news = [use for use in self._news if not self.is_own(use[0], use[1])]
            self._own = set(filter(stamp_of, self._own))
            self._own_limit = _OWN_PATHS + 2 * len(self._own)
        folder = os.path.dirname(path)
        if not below(folder, self._project) and not self.is_own("folder", folder):
            self._filled.add(folder)
        self._own.add(path)

    def may_be_written(self, path: str, stamp: Stamp | None) -> None:
        self._writable.setdefault(path, stamp)

    def is_own(self, kind: str, path: str) -> bool:
        if kind in ("folder", "tree") and path in self._filled:
            return True
        while self._own and path not in self._own and path.strip(os.sep):
            path = os.path.dirname(path)
        return path in self._own

    def news(self) -> list[Head]:
        if not self._news:
            return []
        for path, stamp in list(self._writable.items()):
            if stamp_of(path) != stamp:
                del self._writable[path]
                self.written(path)
        news, self._news = self._news, []
        return [
            {"kind": kind, "name": self._shown(name), "stamp": stamp, "steps": [*users]}
            for kind, name, stamp, users in news
            if not self.is_own(kind, name)
        ]

    def _shown(self, name: str) -> str:
        return (below(name, self._project) or name).encode(errors="replace").decode()
