"""Notes which project files and modules the steps use, and keeps their writes private."""

from __future__ import annotations

import os
import sys

from ._imports import is_installed
from ._workdir import below

TYPE_CHECKING = False
if TYPE_CHECKING:
    from types import FrameType
    from typing import Any

    from ._wire import Head
    from ._workdir import Workdir

#: The events that change a file: the positions of each path and of the folder it is relative to.
_CHANGES = {
    "os.chmod": ((0, 2),),
    "os.link": ((1, 3),),
    "os.mkdir": ((0, 2),),
    "os.remove": ((0, 1),),
    "os.rename": ((0, 2), (1, 3)),
    "os.rmdir": ((0, 1),),
    "os.symlink": ((1, 2),),
    "os.truncate": ((0, None),),
    "os.utime": ((0, 3),),
    "shutil.rmtree": ((0, None),),
}
#: What these do to files is not seen.
_STARTS = ("subprocess.Popen", "os.system", "os.posix_spawn", "os.fork")
_EVENTS = frozenset({"open", "os.listdir", "os.scandir", *_CHANGES, *_STARTS})
#: These read code to run or quote it, which the analysis and the importer account for.
_CODE_READERS = ("importlib._bootstrap", "_frozen_importlib", "zipimport", "tokenize", "linecache")


class Observer:
    def __init__(self, python: Head, steps: list[Head], workdir: Workdir) -> None:
        #: The step whose function is being called.
        self.running: int | None = None
        self._workdir = workdir
        self._folders = (workdir.project, os.path.realpath(workdir.project))
        self._hidden: list[str] = python["hidden"]
        self._analysed: dict[str, list[int]] = python["stamps"]
        self._lines = {step["step"]: step["python"]["lines"] for step in steps}
        # What they reach is not known beforehand, so all that the process uses counts for them.
        self._open_ended = {step["step"] for step in steps if step["python"]["open_ended"]}
        self._known: dict[tuple[object, ...], set[int]] = {}
        self._news: list[Head] = []
        notice, unobserved = self._notice, workdir.unobserved

        def hook(event: str, arguments: tuple[Any, ...]) -> None:
            if event in _EVENTS and not unobserved.depth:
                with unobserved:
                    notice(event, arguments, sys._getframe().f_back)

        sys.addaudithook(hook)

    def news(self) -> list[Head]:
        news, self._news = self._news, []
        return news

    def imported(self, name: str, own_file: str | None) -> None:
        """Takes note of an import, for the steps whose analysis did not provide for it."""
        if own_file is None:
            self._record("package", name, None, self._open_ended)
            return
        if own_file in self._analysed:
            stamp = tuple(self._analysed[own_file])
            users = {step for step in self._open_ended if own_file not in self._lines[step]}
            self._record("file", os.path.relpath(own_file, self._workdir.project), stamp, users)
        else:
            self._record_use(
                "file", os.path.relpath(own_file, self._workdir.project), sys._getframe()
            )

    def _notice(self, event: str, arguments: tuple[Any, ...], frame: FrameType | None) -> None:
        if event in _STARTS:
            self._workdir.touch()
            return
        if event in _CHANGES:
            for path, folder in _CHANGES[event]:
                if folder is None or arguments[folder] in (None, -1):
                    self._before_write(arguments[path], keep_content=event != "os.remove")
            return
        caller = str(frame.f_globals.get("__name__")) if frame else ""
        if caller.startswith(_CODE_READERS):
            return
        if event != "open":
            self._before_read("folder", "." if arguments[0] is None else arguments[0], frame)
            return
        path, mode, flags = arguments
        if mode is None and caller == "shutil":  # Relative to a descriptor that is not shown.
            return
        keeps_content = not flags & (os.O_TRUNC | os.O_EXCL)
        if keeps_content:
            self._before_read("file", path, frame)
        if flags & (os.O_WRONLY | os.O_RDWR):
            self._before_write(path, keeps_content)

    def _before_write(self, path: Any, keep_content: bool) -> None:
        if not isinstance(path, int):
            relative = below(os.path.abspath(os.fsdecode(path)), self._workdir.path)
            if relative:
                self._workdir.prepare_write(relative, keep_content)

    def _before_read(self, kind: str, path: Any, frame: FrameType | None) -> None:
        relative = None if isinstance(path, int) else self._in_project(os.fsdecode(path), kind)
        if relative:
            self._record_use(kind, relative, frame)

    def _in_project(self, path: str, kind: str) -> str | None:
        path = os.path.abspath(path)
        relative = below(path, self._workdir.path)
        if relative:
            is_own = kind == "file" and os.path.exists(path) and self._workdir.is_private(path)
            return None if is_own else relative
        if any(below(path, hidden) for hidden in self._hidden) or is_installed(path):
            return None
        return below(path, self._folders[0]) or below(path, self._folders[1])

    def _users(self, frame: FrameType | None) -> set[int]:
        """The steps that can reach any code on the stack: they may share what it keeps."""
        users = set(self._open_ended)
        if self.running is not None:
            users.add(self.running)
        while frame:
            file, line = frame.f_code.co_filename, frame.f_lineno or 0
            for step, lines in self._lines.items():
                if any(first <= line <= last for first, last in lines.get(file, ())):
                    users.add(step)
            frame = frame.f_back
        return users

    def _record_use(self, kind: str, relative: str, frame: FrameType | None) -> None:
        stamp = stamp_of(os.path.join(self._workdir.project, relative))
        self._record(kind, relative, stamp, self._users(frame))

    def _record(self, kind: str, name: str, stamp: tuple[int, ...] | None, users: set[int]) -> None:
        known = self._known.setdefault((kind, name, stamp), set())
        if not users <= known:
            name = name.encode(errors="replace").decode()
            self._news.append({"kind": kind, "name": name, "stamp": stamp, "steps": [*users]})
            known |= users


def stamp_of(path: str) -> tuple[int, int, int, int] | None:
    """Lets the worker tell whether what it hashes later is what was opened."""
    try:
        status = os.stat(path)
    except (OSError, ValueError):
        return None
    return status.st_ino, status.st_size, status.st_mtime_ns, status.st_ctime_ns
