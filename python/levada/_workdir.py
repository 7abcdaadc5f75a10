"""The process's private directory: links to the project, which give way to writes."""

from __future__ import annotations

import _thread
import os
import stat
import sys

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable, Iterator
    from typing import BinaryIO

    from ._wire import Head


def below(path: str, folder: str) -> str | None:
    """The rest of an absolute path that lies in the folder; "." for the folder itself."""
    if path == folder:
        return "."
    prefix = folder.rstrip(os.sep) + os.sep
    return path[len(prefix) :] if path.startswith(prefix) else None


class Unobserved(_thread._local):
    """Marks the runtime's own use of files, in one thread."""

    depth = 0

    def __enter__(self) -> None:
        self.depth += 1

    def __exit__(self, *_: object) -> None:
        self.depth -= 1

    def __reduce__(self) -> tuple[type[Unobserved], tuple[()]]:
        return Unobserved, ()


class Workdir:
    def __init__(self, python: Head, outbox: str, on_change: Callable[[], None]) -> None:
        self.path = os.getcwd()
        self.project: str = python["folder"]
        self.unobserved = Unobserved()
        self._hidden: list[str] = python["hidden"]
        self._outbox = os.path.abspath(outbox)
        self._on_change = on_change
        self._files_made = 0
        #: Private copies of inputs.
        self._copies: list[str] = []
        self._is_touched = False
        self._link_entries(self.project, self.path)
        self._linked = self._links() & set(os.listdir(self.project))
        self.keep_all()

    def __getstate__(self) -> dict[str, object]:
        """For a child process, which has nobody to tell of a change."""
        return {**vars(self), "_on_change": tuple}

    def _link_entries(self, source: str, target: str) -> None:
        for name in os.listdir(source):
            entry, link = os.path.join(source, name), os.path.join(target, name)
            if entry not in self._hidden and not os.path.lexists(link):
                os.symlink(entry, link)

    def is_private(self, path: str) -> bool:
        return below(os.path.realpath(path), os.path.dirname(self.path)) is not None

    def prepare_write(self, relative: str, keep_content: bool) -> None:
        """Replaces each link to the project on this path, so that a write stays private."""
        self.touch()
        parts = relative.split(os.sep)
        if parts[0] in self._linked:
            import fcntl

            # Threads and child processes may be at the same links.
            turn = os.open(self.path, os.O_RDONLY)
            try:
                fcntl.flock(turn, fcntl.LOCK_EX)
                self._replace_links(parts, keep_content)
            finally:
                fcntl.flock(turn, fcntl.LOCK_UN)
                os.close(turn)

    def _replace_links(self, parts: list[str], keep_content: bool) -> None:
        for depth in range(1, len(parts) + 1):
            link = os.path.join(self.path, *parts[:depth])
            original = os.path.join(self.project, *parts[:depth])
            if not os.path.islink(link) or os.readlink(link) != original:
                continue
            # Made aside, since others may be reading through the link.
            private = os.path.join(os.path.dirname(self.path), "replacement")
            _remove(private)
            if os.path.isdir(original):
                os.mkdir(private)
                self._link_entries(original, private)
                _put_folder(private, link)
            elif not os.path.exists(original):
                os.unlink(link)
            else:
                _copy(original, private) if keep_content else open(private, "wb").close()
                os.replace(private, link)

    def touch(self) -> None:
        """Notes that the running activation may leave something behind."""
        self._is_touched = True
        self._on_change()

    def keep_all(self) -> None:
        """Lets what is here now, such as a file that an import made, outlast activations."""
        with self.unobserved:
            self._lasting = set(os.listdir(self.path))
            self._imported = dict(self._own_entries())

    def tidy(self) -> None:
        """Removes what an activation left, so that no result depends on the order of calls."""
        if not self._is_touched:
            return
        self._is_touched = False
        with self.unobserved:
            shadowed = self._shadowed()
            for name in (set(os.listdir(self.path)) - self._lasting) | shadowed:
                _remove(os.path.join(self.path, name))
            while self._copies:
                _remove(self._copies.pop())
            for name in shadowed:
                os.symlink(os.path.join(self.project, name), os.path.join(self.path, name))
            try:
                os.getcwd()
            except FileNotFoundError:  # The activation had moved into a folder of its own.
                os.chdir(self.path)
        # A pool that lasts may write for any activation.
        if (process := sys.modules.get("multiprocessing.process")) and process.active_children():
            self.touch()

    def _links(self) -> set[str]:
        with self.unobserved, os.scandir(self.path) as entries:
            return {entry.name for entry in entries if entry.is_symlink()}

    def _shadowed(self) -> set[str]:
        """The top-level links that have been replaced or removed, here or by a child process."""
        return self._linked - self._links()

    def _own_entries(self, folder: str = "") -> Iterator[tuple[str, tuple[int, ...] | None]]:
        """All but the links to the project, each with its stamp, or None if it is a folder."""
        for entry in list(os.scandir(os.path.join(self.path, folder))):
            name = os.path.join(folder, entry.name)
            if entry.is_dir(follow_symlinks=False):
                yield name, None
                yield from self._own_entries(name)
            elif not entry.is_symlink() or os.readlink(entry) != os.path.join(self.project, name):
                status = entry.stat(follow_symlinks=False)
                yield name, (status.st_ino, status.st_size, status.st_ctime_ns)

    def copy_leftovers(self, target: str) -> list[str]:
        """Copies the files that calls have made into a new folder, and names their new folders."""
        if shadowed := self._shadowed():
            raise ValueError(f"it has written to its copy of the project's {min(shadowed)}")
        with self.unobserved:
            entries, folders = dict(self._own_entries()), []
            for name, stamp in self._imported.items():
                if entries.pop(name, ()) != stamp:
                    raise ValueError(f"it has changed {name}, which an import made")
            for name, stamp in entries.items():
                path, copy = os.path.join(self.path, name), os.path.join(target, name)
                if stamp is None:
                    folders.append(name)
                elif _stands_alone(path):
                    os.makedirs(os.path.dirname(copy), exist_ok=True)
                    _copy(path, copy)
                else:
                    raise ValueError(f"its {name} is a link or a special file")
        return folders

    def take_leftovers(self, source: str, folders: list[str]) -> None:
        self.touch()
        with self.unobserved:
            for name in folders:
                os.makedirs(os.path.join(self.path, name), exist_ok=True)
            for folder, _, files in os.walk(source):
                target = os.path.join(self.path, os.path.relpath(folder, source))
                for name in files:
                    os.rename(os.path.join(folder, name), os.path.join(target, name))

    def _new_path(self) -> str:
        self._files_made += 1
        return os.path.join(self._outbox, str(self._files_made))

    def private_copy(self, name: str, data: memoryview) -> str:
        folder = self._new_path()
        path = os.path.join(folder, name)
        with self.unobserved:
            os.mkdir(folder)
            self._copies.append(folder)
            self.touch()
            with open(path, "wb") as file:
                file.write(data)
        return path

    def write_output(self, write: Callable[[BinaryIO], object]) -> str:
        """Makes a file in the outbox, and returns its name."""
        path = self._new_path()
        with self.unobserved:
            try:  # To write over the pages of a file that the worker has done with is quicker.
                os.rename(os.path.join(self._outbox, "spare"), path)
                is_spare = True
            except FileNotFoundError:
                is_spare = False
            with open(path, "r+b") if is_spare else open(path, "wb") as file:
                write(file)
                file.truncate()
        return os.path.basename(path)

    def hand_over(self, path: str) -> str:
        """Puts a file or directory into the outbox, and returns its name there."""
        self.touch()
        if not os.path.exists(path):
            raise FileNotFoundError(f"the returned path {path!r} does not exist")
        if below(self._outbox, os.path.realpath(path)) or os.path.samefile(path, self.path):
            raise ValueError(f"{path!r} holds the step's working directory; return a folder in it")
        target = self._new_path()
        if self.is_private(path) and _stands_alone(path):
            with self.unobserved:
                os.rename(path, target)
        else:
            _copy(path, target)
        return os.path.basename(target)


def _copy(source: str, target: str) -> None:
    import shutil

    if os.path.isdir(source):
        shutil.copytree(source, target, copy_function=shutil.copy)
    else:
        shutil.copy(source, target)


def _put_folder(folder: str, link: str) -> None:
    """Replaces the link, in one step where the C library and the file system can."""
    import ctypes

    here, exchange = -100, 2  # AT_FDCWD and RENAME_EXCHANGE
    rename = getattr(ctypes.CDLL(None), "renameat2", None)
    if rename is None or rename(here, os.fsencode(folder), here, os.fsencode(link), exchange):
        os.unlink(link)
        os.rename(folder, link)


def _stands_alone(path: str) -> bool:
    """Whether it holds only folders and files that have no other name."""
    status = os.lstat(path)
    if stat.S_ISDIR(status.st_mode):
        return all(_stands_alone(os.path.join(path, name)) for name in os.listdir(path))
    return stat.S_ISREG(status.st_mode) and status.st_nlink == 1


def _remove(path: str) -> None:
    if os.path.isdir(path) and not os.path.islink(path):
        os.chmod(path, 0o700)
        for name in os.listdir(path):
            _remove(os.path.join(path, name))
        os.rmdir(path)
    elif os.path.lexists(path):
        os.unlink(path)
