"""Notes which files, programs and modules the steps use, and keeps their writes private."""

from __future__ import annotations

import os
import sys

from . import _stand_ins
from ._imports import Importer, is_installed, is_standard
from ._links import below, refuse_if_large
from ._packages import Packages, plain_name
from ._relay import Relay, RelayedUses
from ._uses import Uses, stamp_of

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Iterator
    from types import FrameType
    from typing import Any

    from ._wire import Head
    from ._workdir import Workdir

#: The events that change a file: the positions of each path and of the folder it is relative to.
_CHANGES = {
    "os.chmod": ((0, 2),),
    "os.link": ((0, 2), (1, 3)),
    "os.mkdir": ((0, 2),),
    "os.remove": ((0, 1),),
    "os.rename": ((0, 2), (1, 3)),
    "os.rmdir": ((0, 1),),
    "os.symlink": ((1, 2),),
    "os.truncate": ((0, None),),
    "os.utime": ((0, 3),),
    "shutil.rmtree": ((0, None),),
}
#: These act on what a link leads to, and the others on the link.
_THROUGH_LINKS = ("os.chmod", "os.truncate", "os.utime")
#: The events that start a process, and the position of its command.
_STARTS = {"subprocess.Popen": 1, "os.system": 0, "os.posix_spawn": 1, "os.fork": None}
_READS = {
    "os.listdir": "folder",
    "os.scandir": "folder",
    "sqlite3.connect": "file",
    "ctypes.dlopen": "file",
}
_EVENTS = frozenset({"open", "os.chdir", "os.fwalk", *_READS, *_CHANGES, *_STARTS})
#: These read code to run or quote it, which the analysis and the importer account for.
_CODE_READERS = ("importlib._bootstrap", "_frozen_importlib", "zipimport", "tokenize", "linecache")
#: These ask for a file's status only to learn whether it is there.
_TESTS = frozenset({"exists", "lexists", "isfile", "isdir", "is_file", "is_dir"})
#: And these only to follow links.
_RESOLVERS = frozenset({"realpath", "_joinrealpath", "resolve", "islink", "is_symlink", "samefile"})
_SYSTEM = (
    *("/bin/", "/dev/", "/etc/", "/lib/", "/lib64/", "/proc/", "/run/", "/sbin/", "/sys/"),
    *("/usr/bin/", "/usr/lib/", "/usr/lib64/", "/usr/sbin/", "/var/cache/", "/var/run/"),
    *("/usr/share/fonts/", "/usr/share/locale/", "/usr/share/zoneinfo/"),
    *(f"{prefix}/lib/" for prefix in (sys.prefix, sys.base_prefix)),
)


class Observer:
    def __init__(self, python: Head, steps: list[Head], workdir: Workdir) -> None:
        self._running: int | None = None
        self._python, self._workdir = python, workdir
        self._uses = Uses(workdir.project)
        self._relay = Relay(os.path.join(os.path.dirname(workdir.path), "uses"))
        self._folders = (workdir.project, os.path.realpath(workdir.project))
        self._hidden: list[str] = [os.path.dirname(workdir.path), *python["hidden"]]
        self._roots: list[str] = python["roots"]
        self._analysed: dict[str, list[int]] = python["stamps"]
        self._recipes: dict[int, Head] = {step["step"]: step["python"] for step in steps}
        # What they reach is not known beforehand, so all that the process uses counts for them.
        self._open_ended = {step for step, recipe in self._recipes.items() if recipe["open_ended"]}
        self._mentioned = {
            step: [(kind, path) for kind, path in recipe["paths"] if self._source(path, kind)]
            for step, recipe in self._recipes.items()
        }
        self._packages: Packages | None = None
        self._install()

    def __getstate__(self) -> dict[str, Any]:
        """`multiprocessing` is starting a new interpreter, which is to be observed too."""
        self._relay.expect_child()
        self._workdir.touch()
        return {**vars(self), "_uses": None, "_packages": None}

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update(state)
        self._become_child()
        self._install()
        Importer(self._python, self)

    def _become_child(self) -> None:
        self._uses = RelayedUses(self._workdir.project, self._relay.path)
        self._running = None

    def follow_children(self) -> None:
        """Each process gets a copy of its parent's `_config`, also under joblib."""
        if process := sys.modules.get("multiprocessing.process"):
            process.current_process()._config["levada"] = self

    def _install(self) -> None:
        os.register_at_fork(before=self._relay.expect_child, after_in_child=self._become_child)
        self.follow_children()
        notice, unobserved = self._notice, self._workdir.unobserved

        def hook(event: str, arguments: tuple[Any, ...]) -> None:
            if event in _EVENTS and not unobserved.depth:
                with unobserved:
                    notice(event, arguments, _stand_ins.callers_frame(sys._getframe().f_back))

        sys.addaudithook(hook)
        _stand_ins.install(self._workdir, self._before_status)

    @property
    def running(self) -> int | None:
        """The step whose function is being called."""
        return self._running

    @running.setter
    def running(self, step: int | None) -> None:
        self._hear_children()
        self._running = step
        if step is not None:
            for kind, path in self._mentioned[step]:
                self._uses.add_path(kind, path, {step})

    def news(self) -> list[Head]:
        self._hear_children()
        return self._uses.news()

    def _hear_children(self) -> None:
        if self._relay.has_children and self._running is not None:
            with self._workdir.unobserved:
                self._relay.pour(self._uses, {self._running})

    def imported(self, name: str, file: str | None) -> None:
        """Takes note of an import, for the steps whose analysis did not provide for it."""
        with self._workdir.unobserved:
            if file in self._analysed:
                recipes = self._recipes
                users = {step for step in self._open_ended if file not in recipes[step]["lines"]}
                if users:
                    self._uses.add("file", file, tuple(self._analysed[file]), users)
            elif file and not is_installed(file):
                self._uses.add_path("file", file, self._users(sys._getframe()))
            else:
                self._imported_package(name, is_missing=file is None)

    def _imported_package(self, name: str, is_missing: bool) -> None:
        if self._open_ended:
            self._uses.add("package", name, None, self._open_ended)
        for root in self._roots if is_missing and self._open_ended else ():
            for end in (".py", "/__init__.py"):
                self._uses.add_path("path", os.path.join(root, name + end), self._open_ended)
        if is_missing and _is_standard_import(sys._getframe()):
            return
        importers = {
            str(frame.f_globals.get("__name__")).partition(".")[0]
            for frame in _stack(sys._getframe())
        }
        users = self._users(sys._getframe()) | {
            step
            for step, recipe in self._recipes.items()
            if importers.intersection(recipe["versioned"]) or plain_name(name) in recipe["extras"]
        }
        users = {step for step in users if name not in self._recipes[step]["versioned"]}
        if users := users - self._open_ended:
            self._packages = self._packages or Packages()
            found = [] if is_missing else self._packages.providers(name)
            for provider in found or [plain_name(name)]:
                unaware = {
                    step for step in users if provider not in self._recipes[step]["versioned"]
                }
                self._uses.add("package", provider, None, unaware)

    def _notice(self, event: str, arguments: tuple[Any, ...], frame: FrameType | None) -> None:
        if event in _STARTS:
            self._workdir.touch()
            if (at := _STARTS[event]) is not None:
                folder = arguments[2] if event == "subprocess.Popen" else None
                self._before_start(arguments[at], folder, frame)
        elif event in _CHANGES:
            for path, folder in _CHANGES[event]:
                if folder is None or arguments[folder] in (None, -1):
                    self._before_change(event, arguments[path], path == 0, frame)
        elif event == "os.chdir":
            if not isinstance(arguments[0], int):
                self._workdir.prepare_to_enter(self._written_at(os.fsdecode(arguments[0])))
        elif event == "os.fwalk":  # What is done through its descriptors cannot be seen.
            if arguments[4] is None and (top := os.fsdecode(arguments[0])).strip("./"):
                self._before_taking("walked", os.path.join(os.getcwd(), top), frame)
        else:
            self._before_open(event, arguments, frame)

    def _before_open(self, event: str, arguments: tuple[Any, ...], frame: FrameType | None) -> None:
        caller = str(frame.f_globals.get("__name__")) if frame else ""
        path = "." if arguments[0] is None and _READS.get(event) == "folder" else arguments[0]
        if caller.startswith(_CODE_READERS) or not isinstance(path, (str, bytes, os.PathLike)):
            return
        path = os.fsdecode(path)
        if event == "sqlite3.connect":
            path = path.removeprefix("file:").partition("?")[0]
            self._workdir.touch()
            self._uses.may_be_written(os.path.abspath(path), stamp_of(path))
            if os.path.exists(path + "-wal") and os.path.getsize(path + "-wal"):
                self._before_read("file", path + "-wal", frame)
        if event != "open":
            if path and (event != "ctypes.dlopen" or os.sep in path):
                self._before_read(_READS[event], path, frame)
            return
        _, mode, flags = arguments
        if mode is None and caller == "shutil":  # Relative to a descriptor that is not shown.
            return
        keeps_content = not flags & (os.O_TRUNC | os.O_EXCL)
        if keeps_content:
            if path.startswith("results/") and not flags & os.O_CREAT:
                self._workdir.refuse_if_result(path)
            self._before_read("file", path, frame)
        if flags & (os.O_WRONLY | os.O_RDWR):
            self._before_write(
                self._written_at(path), keeps_content, keeps_content and bool(flags & os.O_RDWR)
            )

    def _before_change(
        self, event: str, path: Any, is_first: bool, frame: FrameType | None
    ) -> None:
        if isinstance(path, int):
            return
        path = os.path.abspath(os.fsdecode(path))
        path = self._workdir.links.follow(path, False, to_the_end=event in _THROUGH_LINKS)
        is_inside = below(path, self._workdir.path)
        if is_first and event in ("os.rename", "os.link"):
            self._before_taking("moved", path, frame)
        # These leave the content of what exists as it is.
        is_idle = event in ("os.mkdir", "os.chmod", "os.utime") and os.path.exists(path)
        if is_inside or not (is_idle or (is_first and event == "os.link")):
            self._before_write(path, keep_content=event != "os.remove")

    def _before_write(self, path: str, keep_content: bool, is_in_doubt: bool = False) -> None:
        if below(path, self._workdir.path):
            if keep_content and os.path.isfile(path):  # Reads of the copy will not count.
                self._before_read("file", path, sys._getframe())
            self._workdir.touch()
            self._workdir.links.release(path, keep_content)
        elif source := self._source(path, "file"):
            if is_in_doubt:
                self._uses.may_be_written(source, stamp_of(source))
            else:
                self._uses.written(source)

    def _written_at(self, path: str) -> str:
        return self._workdir.links.follow(os.path.abspath(path), into_project=False)

    def _before_taking(self, how: str, path: str, frame: FrameType | None) -> None:
        """Puts real files in the place of the links that would be moved, copied or searched."""
        workdir = self._workdir
        if below(os.path.normpath(path), workdir.path) in (None, "."):
            return
        if how in ("moved", "walked"):
            path = os.path.normpath(path)
        if how in ("moved", "removed", "walked"):
            self._before_write(os.path.dirname(path), keep_content=True)
        is_private = how != "removed" and workdir.is_private(os.path.dirname(path))
        if is_private and (found := list(workdir.links.originals(path))):
            if how in ("searched", "walked"):
                # Links of the project's own, below the top, are not copied.
                is_top = workdir.links.original(path)
                copied = [it for it in found if is_top or not os.path.islink(it)]
                refuse_if_large(copied, os.path.relpath(path, workdir.path))
            for original in found:
                self._before_read("tree" if os.path.isdir(original) else "file", original, frame)
            workdir.touch()
            workdir.links.release_all(path)

    def _before_start(self, command: Any, folder: Any, frame: FrameType | None) -> None:
        from . import _children

        words = command if isinstance(command, (list, tuple)) else ["sh", command]
        arguments, users = list(map(os.fsdecode, words)), self._users(frame)
        program = arguments[0] if arguments else ""
        if program.startswith(_SYSTEM) and program not in ("/bin/sh", sys.executable):
            self._uses.add_path("file", program, users)
        folder = os.path.abspath(os.fsdecode(folder or "."))
        for kind, name in list(_children.uses(arguments, folder, self._is_steps_own)):
            if kind == "program":
                self._uses.add(kind, name, None, users)
            elif kind == "output":
                self._before_write(self._written_at(name), keep_content=True, is_in_doubt=True)
            elif kind in ("moved", "removed", "copied", "searched"):
                self._before_taking(kind, name, frame)
            elif name != sys.executable and (source := self._source(name, kind)):
                self._uses.add_path(kind, source, users)

    def _is_steps_own(self, path: str) -> bool:
        return self._workdir.is_private(path) or self._uses.is_own("file", path)

    def _before_status(self, function: str, path: Any, frame: FrameType) -> None:
        if frame.f_globals.get("__name__") == "linecache":
            return
        callers = {caller.f_code.co_name for caller in (frame, frame.f_back or frame)}
        if callers & _RESOLVERS:
            return
        with self._workdir.unobserved:
            source = self._source(os.fsdecode(path), "path")
            if source and (below(source, self._workdir.project) or _is_users_call(frame)):
                users = self._users(frame)
                is_test = function == "access" or callers & _TESTS
                self._uses.add_path("path" if is_test else "size", source, users)
                timed = {step for step in users if self._recipes[step]["reads_times"]}
                if timed and not is_test:
                    self._uses.add_path("time", source, timed)

    def _before_read(self, kind: str, path: str, frame: FrameType | None) -> None:
        source = self._source(path, kind)
        if source is None:
            return
        if not below(source, self._workdir.project) and not _is_users_call(frame):
            # Libraries search folders, and keep settings and tokens in hidden files.
            is_setting = "/." in source.replace("/.cache/", "/") or source.startswith("/usr/")
            if is_setting or source in sys.path or not os.path.exists(source):
                return
        self._uses.add_path(kind, source, self._users(frame))

    def _source(self, path: str, kind: str) -> str | None:
        """Where the path leads, unless that belongs to the run, to Python or to the system."""
        given, project = os.path.abspath(path), self._workdir.project
        path = self._workdir.links.follow(given)
        if relative := below(path, self._workdir.path):
            if below(relative, "results") or (kind != "folder" and os.path.exists(path)):
                return None
        elif path != given and below(path, project) and not self._is_in_home(path):
            relative = below(path, project)
        elif any(below(path, hidden) for hidden in self._hidden) or is_installed(path):
            return None
        else:
            relative = below(path, self._folders[0]) or below(path, self._folders[1])
        if relative is None:
            is_above = kind != "folder" and below(project, path)
            return None if is_above or f"{path}/".startswith(_SYSTEM) else path
        # The run itself makes the folder of results, and changes the project's.
        if relative in (".", "results") and kind != "folder":
            return None
        return os.path.normpath(os.path.join(project, relative))

    def _is_in_home(self, path: str) -> bool:
        """A project may also lie in the home, as a published one does."""
        project = self._workdir.project
        return any(below(path, it) and not below(project, it) for it in self._hidden)

    def _users(self, frame: FrameType | None) -> set[int]:
        """The steps that can reach any code on the stack: they may share what it keeps."""
        users = set(self._open_ended)
        if self._running is not None:
            users.add(self._running)
        for caller in _stack(frame):
            file, line = caller.f_code.co_filename, caller.f_lineno or 0
            for step, recipe in self._recipes.items():
                if any(first <= line <= last for first, last in recipe["lines"].get(file, ())):
                    users.add(step)
        return users


def _stack(frame: FrameType | None) -> Iterator[FrameType]:
    while frame:
        yield frame
        frame = frame.f_back


def _is_standard_import(frame: FrameType) -> bool:
    """Whether the standard library is trying a module, as it does those of other systems."""
    machinery = ("levada.", "importlib", "_frozen_importlib")
    scopes = (caller.f_globals for caller in _stack(frame))
    asker = next((s for s in scopes if not str(s.get("__name__")).startswith(machinery)), {})
    return is_standard(str(asker.get("__file__")))


def _is_users_call(frame: FrameType | None) -> bool:
    """Whether the standard library acts for the user's code, and not for an installed package."""
    files = (caller.f_code.co_filename for caller in _stack(frame))
    asker = next((file for file in files if not is_standard(file) and file[:1] != "<"), None)
    return asker is not None and not is_installed(asker)
