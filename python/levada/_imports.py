"""Imports project modules from the text that was analysed, and leaves no bytecode beside them."""

from __future__ import annotations

# `importlib.machinery` and `importlib.util` offer the same objects, at the price of more imports.
import _frozen_importlib_external as external
import os
import sys

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Sequence
    from importlib.machinery import ModuleSpec
    from types import CodeType
    from typing import Any

    from ._observe import Observer
    from ._wire import Head

STANDARD_LIBRARY = os.path.dirname(os.__file__)
_RUNTIME = os.path.dirname(__file__)


def _is_site(path: str) -> bool:
    return "/site-packages" in path or "/dist-packages" in path


def is_standard(path: str) -> bool:
    return path.startswith(STANDARD_LIBRARY) and not _is_site(path)


def is_installed(path: str) -> bool:
    return path.startswith((STANDARD_LIBRARY, _RUNTIME)) or _is_site(path)


def is_project_module(name: str) -> bool:
    """Whether it has been imported from source that is not installed."""
    module = sys.modules.get(name)
    return type(module) is type(sys) and isinstance(vars(module).get("__loader__"), _Loader)


def location(name: str) -> str | None:
    """Where `import` would find a top-level module that is not the project's."""
    finders: list[Any] = [finder for finder in sys.meta_path if not isinstance(finder, Importer)]
    spec = next(filter(None, (finder.find_spec(name, None) for finder in finders)), None)
    return spec and (spec.origin or next(iter(spec.submodule_search_locations or ()), None))


class _Loader(external.SourceFileLoader):
    def __init__(self, name: str, path: str, source: str | None) -> None:
        super().__init__(name, path)
        self._source = source

    def get_code(self, fullname: str) -> CodeType:
        source = self.get_data(self.path) if self._source is None else self._source
        return compile(source, self.path, "exec", dont_inherit=True)


class Importer:
    def __init__(self, python: Head, observer: Observer) -> None:
        self.sources: dict[str, str] = python["sources"]
        self._files: dict[str, str] = python["modules"]
        self._observer = observer
        # After the standard library, so that a step's file may be called `select.py`.
        last = max((at for at, path in enumerate(sys.path) if is_standard(path)), default=0)
        sys.path[last + 1 : last + 1] = python["roots"]
        finders: list[Any] = sys.meta_path
        finders.insert(finders.index(external.PathFinder), self)

    def entry(self, module: str, file: str, name: str) -> Any:
        self._files[module] = file
        __import__(module)
        return getattr(sys.modules[module], name)

    def find_spec(
        self, name: str, path: Sequence[str] | None = None, target: object = None
    ) -> ModuleSpec | None:
        if name == "multiprocessing.reduction":  # It follows `multiprocessing.process`.
            self._observer.follow_children()
        file = self._files.get(name)
        if file is None:
            spec = self._find_elsewhere(name, path)
            file = spec.origin if spec and spec.has_location else None
            if file is None or is_installed(file):
                if path is None and not (file and is_standard(file)):
                    # A namespace package has no file.
                    self._observer.imported(name, "" if spec and not file else file)
                return spec
            if not file.endswith(".py"):
                self._observer.imported(name, file)
                return spec
        self._observer.imported(name, file)
        loader = _Loader(name, file, self.sources.get(file))
        return external.spec_from_file_location(name, file, loader=loader)

    def _find_elsewhere(self, name: str, path: Sequence[str] | None) -> ModuleSpec | None:
        finders: list[Any] = sys.meta_path
        for finder in finders[finders.index(self) + 1 :]:
            spec: ModuleSpec | None = finder.find_spec(name, path, None)
            if spec:
                return spec
        return None
