"""Saves and restores an instance of a stateful filter, with the state that it keeps elsewhere.

In any doubt this raises an exception: to feed the instance again from its start is always right.
"""

from __future__ import annotations

import os
import pickle
import sys
from importlib import import_module

from ._census import Census
from ._imports import is_project_module
from ._kinds import Array
from ._links import below

TYPE_CHECKING = False
if TYPE_CHECKING:
    from types import ModuleType
    from typing import Any

    from ._wire import Head
    from ._workdir import Workdir

#: The modules whose functions use a hidden state, and how to get and set it.
_HIDDEN = {
    "random": ("getstate", "setstate"),
    "numpy.random": ("get_state", "set_state"),
    "decimal": ("getcontext", "setcontext"),
}


class Saver:
    """Made once the step's code is imported, so that it can tell what instances have changed."""

    def __init__(self, folder: str, workdir: Workdir, recipe: Head) -> None:
        self._pickle = os.path.join(folder, "instance.pickle")
        self._files = os.path.join(folder, "work")
        self._workdir = workdir
        self._recipe = recipe
        #: What copies have replaced, and nothing leads to any more.
        self._replaced: set[int] = set()
        self._census: Census | Exception
        try:
            with workdir.unobserved:
                folders = [os.path.dirname(workdir.path), workdir.project]
                self._census = Census(self._modules(), folders)
        except Exception as error:
            self._census = error.with_traceback(None)

    def _modules(self) -> list[ModuleType]:
        """Those of the project that the step can reach, as far as they are imported."""
        recipe, names = self._recipe, sorted(filter(is_project_module, list(sys.modules)))
        files = {recipe["file"], *recipe["lines"]}
        modules = [sys.modules[name] for name in names]
        return [it for it in modules if recipe["open_ended"] or vars(it).get("__file__") in files]

    def _as_imported(self) -> Census:
        if isinstance(self._census, Exception):
            raise self._census
        return self._census

    def save(self, instance: Any) -> None:
        from ._pickling import Pickler

        census = self._as_imported()
        for module in self._modules():
            if id(module) not in census.numbers:
                raise ValueError(f"a call imported {module.__name__}; import it at the file's top")
        current = below(os.getcwd(), self._workdir.path)
        if current is None:
            raise ValueError("it has left its working directory")
        refills, replaced = census.changes()
        replaced |= self._replaced
        overwritten = {*refills, *replaced}
        hidden = {
            module: getattr(sys.modules[module], get)()
            for module, (get, _) in _HIDDEN.items()
            if module in sys.modules and not is_project_module(module)
        }
        arrays = [number for number in refills if type(census.entries[number].kind) is Array]
        contents = {number: refills.pop(number) for number in arrays}
        folders = self._workdir.copy_leftovers(self._files)
        with open(self._pickle, "wb") as file:
            marks = census.marks(overwritten)
            pickle.dump((overwritten, replaced, marks, folders, current), file)
            pickle.dump(contents, file, protocol=5)
            pickler = Pickler(file, census, replaced)
            pickler.dump((instance, refills, hidden))
            pickler.check_memory()

    def restore(self) -> Any:
        """After an exception, the process is of no further use."""
        from ._pickling import Unpickler

        census = self._as_imported()
        with open(self._pickle, "rb") as file:
            overwritten, self._replaced, marks, folders, current = pickle.load(file)
            for entry, own, saved in zip(census.entries, census.marks(overwritten), marks):
                if own != saved:
                    raise ValueError(f"`{entry.name}` is not as it was after the earlier import")
            if len(marks) != len(census.entries):
                raise ValueError("its modules are not as they were after the earlier import")
            self._workdir.take_leftovers(self._files, folders)
            os.chdir(os.path.join(self._workdir.path, current))
            for number, content in pickle.load(file).items():
                array = census.entries[number].value
                if (array.shape, array.dtype) != (content.shape, content.dtype):
                    raise ValueError(f"`{census.entries[number].name}` has another shape or type")
                array[...] = content
            instance, refills, hidden = Unpickler(file, census).load()
        # What an object holds comes later in the census, and its hash may depend on that.
        for number in sorted(refills, reverse=True):
            entry = census.entries[number]
            if entry.kind:
                entry.kind.refill(entry.value, refills[number])
        for module, state in hidden.items():
            getattr(import_module(module), _HIDDEN[module][1])(state)
        return instance
