"""The links by which a working directory shows the project, and the copies that replace them."""

from __future__ import annotations

import os
from itertools import accumulate, chain

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Iterator

#: As many as Linux follows.
_MOST_HOPS = 40
#: A search is quick, so only so much is copied for one.
_SEARCHED_FILES, _SEARCHED_BYTES = 10_000, 256 << 20


def below(path: str, folder: str) -> str | None:
    """The rest of an absolute path that lies in the folder; "." for the folder itself."""
    if path == folder:
        return "."
    prefix = folder.rstrip(os.sep) + os.sep
    return path[len(prefix) :] if path.startswith(prefix) else None


class Links:
    def __init__(self, project: str, workdir: str, hidden: list[str]) -> None:
        self._workdir, self._real_project = workdir, os.path.realpath(project)
        #: This spelling tells our links from a step's own, wherever they are moved or copied to.
        self._mark = os.path.join(project, os.curdir, "")
        self._hidden = {*hidden, os.path.join(project, "results")}

    def original(self, path: str) -> str | None:
        """What the path stands for, if it is one of these links."""
        target = _target(path)
        return target if target and target.startswith(self._mark) else None

    def restore(self, name: str) -> None:
        os.symlink(self._mark + name, os.path.join(self._workdir, name))

    def fill(self, folder: str, original: str = "") -> None:
        original = original or self._mark
        for name in os.listdir(original):
            entry, link = os.path.join(original, name), os.path.join(folder, name)
            if os.path.normpath(entry) not in self._hidden and not os.path.lexists(link):
                os.symlink(entry, link)

    def _on_the_way(self, path: str) -> Iterator[tuple[str, str, list[str]]]:
        """Each link on a path in the working directory, with its target and the path's rest."""
        entry, parts = self._workdir, (below(path, self._workdir) or "").split(os.sep)
        for depth, name in enumerate(parts, 1):
            entry = os.path.join(entry, name)
            if target := _target(entry):
                yield entry, target, parts[depth:]

    def follow(self, path: str, into_project: bool = True, to_the_end: bool = True) -> str:
        """Where the links in the working directory lead an absolute path."""
        for _ in range(_MOST_HOPS):
            link, target, rest = next(self._on_the_way(path), ("", "", []))
            is_barred = not into_project and target.startswith(self._mark)
            if not link or is_barred or not (rest or to_the_end):
                break
            path = os.path.normpath(os.path.join(os.path.dirname(link), target, *rest))
        return path

    def release(self, path: str, keep_content: bool) -> None:
        """Replaces each of these links on the path, so that a write stays private."""
        for link, target, _ in self._on_the_way(path):
            if not target.startswith(self._mark):
                return
            self._replace(link, keep_content)

    def originals(self, path: str) -> Iterator[str]:
        """What the links at or below a private path stand for."""
        if original := self.original(path):
            yield original
        for entry in _entries(path):
            yield from self.originals(entry)

    def release_all(self, path: str) -> None:
        self._replace(path, keep_content=True)
        for entry in _entries(path):
            original = self.original(entry)
            if original and (target := _target(original)):
                # The project's own link stays one, since it may lead in a circle or to much more.
                # Any but a relative one within the project keeps its mark, so writes stay private.
                is_within = below(os.path.realpath(original), self._real_project)
                if is_within and not os.path.isabs(target):
                    os.unlink(entry)
                    os.symlink(target, entry)
            elif os.path.isfile(entry) or os.path.isdir(entry):
                self.release_all(entry)

    def _replace(self, link: str, keep_content: bool) -> None:
        import fcntl

        # Threads and child processes may be at the same links.
        turn = os.open(self._workdir, os.O_RDONLY)
        try:
            fcntl.flock(turn, fcntl.LOCK_EX)
            if original := self.original(link):
                self._put_in_place(link, original, keep_content)
        finally:
            fcntl.flock(turn, fcntl.LOCK_UN)
            os.close(turn)

    def _put_in_place(self, link: str, original: str, keep_content: bool) -> None:
        # Made aside, since others may be reading through the link.
        private = os.path.join(os.path.dirname(self._workdir), "replacement")
        remove(private)
        if os.path.isdir(original):
            os.mkdir(private)
            self.fill(private, original)
            _put_folder(private, link)
        elif not os.path.exists(original):
            os.unlink(link)
        else:
            copy(original, private) if keep_content else open(private, "wb").close()
            os.replace(private, link)


def refuse_if_large(originals: list[str], name: str) -> None:
    walks = (walk for original in originals for walk in os.walk(original))
    files = (os.path.join(folder, file) for folder, _, names in walks for file in names)
    sizes = accumulate(os.lstat(file).st_size for file in chain(originals, files))
    if any(count >= _SEARCHED_FILES or size > _SEARCHED_BYTES for count, size in enumerate(sizes)):
        raise OSError(
            f"`{name}` has links to the project's files, which this search would not follow, and "
            f"they are too large to copy; use `find -L {name}`"
        )


def _entries(path: str) -> list[str]:
    is_folder = _target(path) is None and os.path.isdir(path)
    return [os.path.join(path, name) for name in os.listdir(path)] if is_folder else []


def _target(path: str) -> str | None:
    try:
        return os.readlink(path)
    except (OSError, ValueError):
        return None


def _put_folder(folder: str, link: str) -> None:
    """Replaces the link, in one step where the C library and the file system can."""
    import ctypes

    here, exchange = -100, 2  # AT_FDCWD and RENAME_EXCHANGE
    rename = getattr(ctypes.CDLL(None), "renameat2", None)
    if rename is None or rename(here, os.fsencode(folder), here, os.fsencode(link), exchange):
        os.unlink(link)
        os.rename(folder, link)


def copy(source: str, target: str) -> None:
    import shutil

    (shutil.copytree if os.path.isdir(source) else shutil.copy2)(source, target)


def remove(path: str) -> None:
    if _target(path) is None and os.path.isdir(path):
        os.chmod(path, 0o700)
        for entry in _entries(path):
            remove(entry)
        os.rmdir(path)
    elif os.path.lexists(path):
        os.unlink(path)
