"""The versions of installed distributions, found without the slow `importlib.metadata`."""

from __future__ import annotations

import os
import sys

from ._imports import is_standard


class Packages:
    def __init__(self) -> None:
        #: Each distribution's folder of metadata, whose name holds its version.
        self._records = [
            os.path.join(folder, name)
            for folder in sys.path
            if os.path.isdir(folder) and not is_standard(folder)
            for name in sorted(os.listdir(folder))
            if name.endswith((".dist-info", ".egg-info"))
        ]
        self._by_module: dict[str, str] | None = None

    def version(self, module: str) -> str | None:
        """Names the distributions that provide a top-level module, with their versions."""
        for record in self._records:
            name = _name_and_version(record)
            installed = os.path.join(os.path.dirname(record), module)
            is_there = any(os.path.isfile(installed + end) for end in ("/__init__.py", ".py"))
            if name.lower().startswith(f"{module.lower()}-") and is_there:
                return name
        return self.all().get(module)

    def all(self) -> dict[str, str]:
        if self._by_module is None:
            providers: dict[str, list[str]] = {}
            for record in self._records:
                for module in _modules_of(record):
                    providers.setdefault(module, []).append(_name_and_version(record))
            self._by_module = {module: " ".join(names) for module, names in providers.items()}
        return self._by_module


def _name_and_version(record: str) -> str:
    return os.path.splitext(os.path.basename(record))[0]


def _modules_of(record: str) -> set[str]:
    """Leaves out what an editable install points to: its version says nothing of its code."""
    for listing in ("RECORD", "top_level.txt"):
        path = os.path.join(record, listing)
        if os.path.isfile(path):
            with open(path, encoding="utf-8", errors="replace") as file:
                tops = {line.partition("/")[0].partition(",")[0].strip() for line in file}
            names = (top.partition(".")[0] for top in tops if not top.endswith(("-info", ".pth")))
            return set(filter(str.isidentifier, names))
    return set()
