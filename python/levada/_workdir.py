"""The process's private directory: links to the project, which give way to writes."""

from __future__ import annotations

import _thread
import os
import stat
import sys

from ._links import Links, below, copy, remove

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable, Iterator
    from typing import BinaryIO

    from ._wire import Head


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
        self.links = Links(self.project, self.path, python["hidden"])
        self._outbox = os.path.abspath(outbox)
        self._on_change = on_change
        self._files_made = 0
        #: Private copies of inputs.
        self._copies: list[str] = []
        self._is_touched = False
        #: The latest folder in this one to which the code has moved.
        self._entered = self.path
        self.links.fill(self.path)
        self._linked = self._links()
        self.keep_all()

    def __getstate__(self) -> dict[str, object]:
        """For a child process, which has nobody to tell of a change."""
        return {**vars(self), "_on_change": tuple}

    def is_private(self, path: str) -> bool:
        return below(os.path.realpath(path), os.path.dirname(self.path)) is not None

    def refuse_if_result(self, path: str) -> None:
        if not os.path.lexists(path) and os.path.exists(os.path.join(self.project, path)):
            why = "A step does not see the project's `results/`; keep the file in another folder"
            raise FileNotFoundError(2, why, path)

    def touch(self) -> None:
        """Notes that the running activation may leave something behind."""
        self._is_touched = True
        self._on_change()

    def prepare_to_enter(self, folder: str) -> None:
        """Through a link, the process would come to work in the project itself."""
        if below(folder, self.path) and os.path.isdir(folder):
            self._entered = folder
            self.touch()
            self.links.release(folder, keep_content=True)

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
                remove(os.path.join(self.path, name))
            while self._copies:
                remove(self._copies.pop())
            for name in shadowed:
                self.links.restore(name)
            try:
                os.getcwd()
            except FileNotFoundError:  # The code had moved into a folder that is now gone.
                self.links.release(self._entered, keep_content=True)
                os.chdir(self._entered if os.path.isdir(self._entered) else self.path)
        # A pool that lasts may write for any activation.
        if (process := sys.modules.get("multiprocessing.process")) and process.active_children():
            self.touch()

    def _links(self) -> set[str]:
        with self.unobserved:
            return set(filter(self._is_in_place, os.listdir(self.path)))

    def _is_in_place(self, name: str) -> bool:
        original = self.links.original(os.path.join(self.path, name))
        return original is not None and os.path.normpath(original) == os.path.join(
            self.project, name
        )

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
            elif not self._is_in_place(name):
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
                path, saved = os.path.join(self.path, name), os.path.join(target, name)
                if stamp is None:
                    folders.append(name)
                elif _stands_alone(path):
                    os.makedirs(os.path.dirname(saved), exist_ok=True)
                    copy(path, saved)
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
        with self.unobserved:
            if can_move := self.is_private(path) and _stands_alone(path):
                os.rename(path, target)
        if not can_move:
            copy(path, target)
        return os.path.basename(target)


def _stands_alone(path: str) -> bool:
    """Whether it holds only folders and files that have no other name."""
    status = os.lstat(path)
    if stat.S_ISDIR(status.st_mode):
        return all(_stands_alone(os.path.join(path, name)) for name in os.listdir(path))
    return stat.S_ISREG(status.st_mode) and status.st_nlink == 1
