"""The versions of installed distributions, found without the slow `importlib.metadata`."""

from __future__ import annotations

import os
import sys

from ._imports import is_standard

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Iterable, Iterator


def plain_name(name: str) -> str:
    return name.lower().replace("-", "_").replace(".", "_")


class Packages:
    def __init__(self) -> None:
        #: By plain name, each distribution's folder of metadata, whose name holds its version.
        self._records: dict[str, str] = {}
        for folder in sys.path:
            for name in sorted(os.listdir(folder)) if _holds_packages(folder) else ():
                if name.endswith((".dist-info", ".egg-info")):
                    stem = os.path.splitext(name)[0].partition("-")[0]
                    self._records.setdefault(plain_name(stem), os.path.join(folder, name))
        self._by_module: dict[str, list[str]] | None = None
        self._required: dict[str, list[tuple[str, bool]]] = {}

    def providers(self, module: str) -> list[str]:
        """The distributions that provide a top-level module."""
        record = self._records.get(plain_name(module))
        installed = os.path.join(os.path.dirname(record or ""), module)
        if record and any(os.path.isfile(installed + end) for end in ("/__init__.py", ".py")):
            return [plain_name(module)]
        return self._modules().get(module, [])

    def version(self, names: Iterable[str]) -> str:
        """One that was installed from a folder or a repository may change and keep its number."""
        return " ".join(
            _name_and_version(self._records[name]) + _build(self._records[name]) for name in names
        )

    def versions(self, also_by_module: bool) -> dict[str, str]:
        versions = {name: _name_and_version(record) for name, record in self._records.items()}
        modules = self._modules() if also_by_module else {}
        return {**versions, **{module: self.version(names) for module, names in modules.items()}}

    def requirements(self, names: Iterable[str]) -> tuple[set[str], set[str]]:
        """The installed ones that these need, however indirectly, and those they can do without."""
        needed, extras, pending = set(), set(), list(names)
        while pending:
            name = pending.pop()
            if name not in self._required:
                self._required[name] = list(_required_by(self._records[name]))
            for other, is_extra in self._required[name]:
                if other in self._records and is_extra:
                    extras.add(other)
                elif other in self._records and other not in needed:
                    needed.add(other)
                    pending.append(other)
        return needed, extras - needed

    def _modules(self) -> dict[str, list[str]]:
        if self._by_module is None:
            self._by_module = {}
            for name, record in self._records.items():
                for module in _modules_of(record):
                    self._by_module.setdefault(module, []).append(name)
        return self._by_module


def _holds_packages(folder: str) -> bool:
    return os.path.isdir(folder) and not is_standard(folder)


def _name_and_version(record: str) -> str:
    return os.path.splitext(os.path.basename(record))[0]


def _lines(record: str, name: str) -> Iterator[str]:
    path = os.path.join(record, name)
    if os.path.isfile(path):
        with open(path, encoding="utf-8", errors="replace") as file:
            yield from file


def _build(record: str) -> str:
    if not os.path.isfile(os.path.join(record, "direct_url.json")):
        return ""
    import zlib

    # Scripts and metadata hold the paths of this installation.
    files = (line for line in _lines(record, "RECORD") if not line.startswith(".."))
    own = "".join(line for line in files if "-info/" not in line and ".pyc," not in line)
    return f"+{zlib.crc32(own.encode()):08x}"


def _required_by(record: str) -> Iterator[tuple[str, bool]]:
    for line in _lines(record, "METADATA"):
        if line == "\n":
            break
        if line.startswith("Requires-Dist:"):
            requirement, _, marker = line.partition(":")[2].strip().partition(";")
            ends = (at for at, c in enumerate(requirement) if not c.isalnum() and c not in "-_.")
            yield plain_name(requirement[: next(ends, None)]), "extra" in marker


def _modules_of(record: str) -> set[str]:
    """Leaves out what an editable install points to: its version says nothing of its code."""
    lines = list(_lines(record, "RECORD")) or _lines(record, "top_level.txt")
    tops = {line.partition("/")[0].partition(",")[0].strip() for line in lines}
    names = (top.partition(".")[0] for top in tops if not top.endswith(("-info", ".pth")))
    return set(filter(str.isidentifier, names))
