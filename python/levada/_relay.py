"""Brings what a step's child Pythons use, as in a `multiprocessing` pool, to the filter process."""

from __future__ import annotations

import marshal

from ._uses import Uses, stamp_of

TYPE_CHECKING = False
if TYPE_CHECKING:
    from ._uses import Stamp


class RelayedUses(Uses):
    """A child's. It tells of each use again, since it may serve several steps without knowing."""

    def __init__(self, project: str, relay: str) -> None:
        super().__init__(project)
        self._relay = relay

    def add(self, kind: str, name: str, stamp: Stamp | None, users: set[int]) -> None:
        self._known.setdefault((kind, name, stamp), set())
        with open(self._relay, "ab", buffering=0) as file:
            file.write(marshal.dumps((kind, name, stamp, users)))

    def written(self, path: str) -> None:
        self.add("written", path, None, set())

    def may_be_written(self, path: str, stamp: Stamp | None) -> None:
        self.add("writable", path, stamp, set())


class Relay:
    """The file that the children append to."""

    def __init__(self, path: str) -> None:
        self.path = path
        self.has_children = False
        self._taken = 0

    def expect_child(self) -> None:
        self.has_children = True

    def pour(self, uses: Uses, running: set[int]) -> None:
        if (stamp := stamp_of(self.path)) is None or stamp[1] == self._taken:
            return
        with open(self.path, "rb") as file:
            file.seek(self._taken)
            while True:
                try:
                    kind, name, stamp, users = marshal.load(file)
                except EOFError:
                    return
                self._taken = file.tell()
                if kind == "written":
                    uses.written(name)
                elif kind == "writable":
                    uses.may_be_written(name, stamp)
                else:
                    uses.add(kind, name, stamp, users | running)
