"""Replacements for functions of `os`, which show a link to the project as what it stands for.

Otherwise `os.walk`, `rglob` and `tarfile` would stop at the links. They also tell of each look at a
file's status, for which Python has no audit event.
"""

from __future__ import annotations

import os
import stat
import sys

from ._imports import is_standard
from ._links import below

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable
    from types import FrameType
    from typing import Any

    from ._workdir import Workdir

    Notice = Callable[[str, Any, FrameType], None]

_lstat = os.lstat
_PATHS = (str, bytes, os.PathLike)
#: A resolved path must outlast the working directory.
_RESOLVERS = ("realpath", "_joinrealpath")


def install(workdir: Workdir, notice: Notice) -> None:
    for name in ("stat", "lstat", "access"):
        _Status(name, workdir, notice)
    _Scan("scandir", workdir, notice)


def callers_frame(frame: FrameType | None) -> FrameType | None:
    return frame.f_back if frame and frame.f_globals is globals() else frame


class _StandIn:
    """As an attribute of a class, it binds as little as the function that it replaces."""

    def __init__(self, name: str, workdir: Workdir, notice: Notice) -> None:
        self.__module__, self.__name__, self._workdir = "os", name, workdir
        self._function, self._notice = getattr(os, name), notice
        for able in (os.supports_dir_fd, os.supports_fd, os.supports_follow_symlinks):
            if self._function in able:
                able.add(self)  # type: ignore[arg-type]
        setattr(os, name, self)

    def _is_for_the_step(self, path: Any) -> bool:
        return isinstance(path, _PATHS) and not self._workdir.unobserved.depth

    def _original(self, path: Any) -> str | None:
        """Hidden folders stay links, so that no walk comes to depend on `.git` or `.venv`."""
        original = self._workdir.links.original(os.fsdecode(path))
        is_hidden = original and os.path.basename(original).startswith(".")
        with self._workdir.unobserved:
            return None if is_hidden and os.path.isdir(path) else original

    def __reduce__(self) -> str:
        return self.__name__


class _Status(_StandIn):
    def __call__(self, path: Any, *arguments: Any, **options: Any) -> Any:
        if options.get("dir_fd") is None and self._is_for_the_step(path):
            frame = sys._getframe(1)
            self._notice(self.__name__, path, frame)
            sees_links = self.__name__ == "lstat" or not options.get("follow_symlinks", True)
            if sees_links and frame.f_code.co_name not in _RESOLVERS:
                path = self._original(path) or path
        return self._function(path, *arguments, **options)


class _Scan(_StandIn):
    def __call__(self, path: Any = None) -> Any:
        entries, folder = self._function(path), os.curdir if path is None else path
        if self._is_for_the_step(folder):
            # The standard library's walks ask only for each entry's kind.
            caller = sys._getframe(1).f_code.co_filename
            is_watched = not (is_standard(caller) or caller.startswith("<frozen"))
            if is_watched or below(os.path.abspath(os.fsdecode(folder)), self._workdir.path):
                return _Entries(entries, self._original, self._notice, is_watched)
        return entries


class _Entries:
    def __init__(
        self, entries: Any, original: Callable[[str], str | None], notice: Notice, is_watched: bool
    ) -> None:
        self._entries, self._original = entries, original
        self._notice, self._is_watched = notice, is_watched
        self.close = entries.close

    def __iter__(self) -> _Entries:
        return self

    def __next__(self) -> Any:
        entry = next(self._entries)
        original = entry.is_symlink() and self._original(entry.path)
        if original or self._is_watched:
            return _Entry(entry, original or None, self._notice)
        return entry

    def __enter__(self) -> _Entries:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()


class _Entry:
    """An `os.DirEntry`, which cannot be subclassed."""

    __class__ = os.DirEntry  # type: ignore[assignment]

    def __init__(self, link: os.DirEntry[Any], original: str | None, notice: Notice) -> None:
        self._link, self._original, self._notice = link, original, notice

    def __getattr__(self, name: str) -> Any:
        return getattr(self._link, name)

    def __fspath__(self) -> Any:
        return self._link.path

    def is_symlink(self) -> bool:
        if self._original is None:
            return self._link.is_symlink()
        return stat.S_ISLNK(_lstat(self._original).st_mode)

    def is_dir(self, *, follow_symlinks: bool = True) -> bool:
        return self._link.is_dir() and (follow_symlinks or not self.is_symlink())

    def is_file(self, *, follow_symlinks: bool = True) -> bool:
        return self._link.is_file() and (follow_symlinks or not self.is_symlink())

    def stat(self, *, follow_symlinks: bool = True) -> os.stat_result:
        self._notice("stat", self._link.path, sys._getframe(1))
        return self._link.stat() if follow_symlinks else _lstat(self._original or self._link.path)
