"""Saves and restores an instance of a stateful filter, with the state that it keeps elsewhere."""

from __future__ import annotations

import os
import sys

from ._imports import is_project_module

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Iterator
    from typing import Any

    from ._workdir import Workdir

    #: A module, a class in it or else "", and a name in that.
    Variable = tuple[str, str, str]

_UNCHANGEABLE = (type(None), bool, int, float, complex, str, bytes, range, frozenset)
#: Values of these packages' types are watched for changes in place. Another's may be a huge model.
_WATCHED = {"builtins", "collections", "array", "itertools", "random", "types", "numpy"}
#: The modules whose functions draw from a hidden generator, and how to get and set its state.
_GENERATORS = {"random": ("getstate", "setstate"), "numpy.random": ("get_state", "set_state")}


def _variables(modules: list[str]) -> Iterator[tuple[Variable, Any]]:
    """The globals of these modules, and the attributes of their classes."""
    for module in modules:
        owners = {"": sys.modules[module]}
        for name, value in list(vars(owners[""]).items()):
            if issubclass(type(value), type) and value.__module__ == module:
                owners[name] = value
        for label, owner in owners.items():
            for name, value in list(vars(owner).items()):
                if not (name.startswith("__") and name.endswith("__")):
                    yield (module, label, name), value


def _digest(value: Any) -> bytes | None:
    """Of a value that may be changed in place, if it is of a kind that is watched."""
    kind = type(value)
    package = str(kind.__module__)
    is_data = package.partition(".")[0] in _WATCHED and not callable(value)
    if kind in _UNCHANGEABLE or kind.__name__ in ("module", "memmap") or hasattr(kind, "__get__"):
        return None
    if not (is_data or is_project_module(package)):
        return None
    from . import _pickling

    return _pickling.digest(value)


class Saver:
    """Made once the step's code is imported, so that it can tell what instances have changed."""

    def __init__(self, folder: str, workdir: Workdir) -> None:
        self._pickle = os.path.join(folder, "instance.pickle")
        self._files = os.path.join(folder, "work")
        self._workdir = workdir
        self._modules = [name for name in list(sys.modules) if is_project_module(name)]
        self._first = {place: (value, _digest(value)) for place, value in _variables(self._modules)}

    def _is_as_imported(self, place: Variable, value: Any) -> bool:
        first, digest = self._first.get(place, (self, None))
        return value is first and (digest is None or digest == _digest(value))

    def save(self, instance: Any) -> None:
        from . import _pickling

        changed, constants = {}, {}
        for place, value in _variables(self._modules):
            if self._is_as_imported(place, value):
                constants[id(value)] = place
            else:
                changed[place] = value
        generators = {
            module: getattr(sys.modules[module], get)()
            for module, (get, _) in _GENERATORS.items()
            if module in sys.modules and not is_project_module(module)
        }
        self._workdir.copy_leftovers(self._files)
        with open(self._pickle, "wb") as file:
            _pickling.Pickler(file, constants).dump((instance, changed, generators))

    def restore(self) -> Any:
        from importlib import import_module

        from . import _pickling

        self._workdir.take_leftovers(self._files)
        with open(self._pickle, "rb") as file:
            instance, changed, generators = _pickling.load(file)
        for (module, label, name), value in changed.items():
            setattr(_pickling.owner(module, label), name, value)
        for module, state in generators.items():
            getattr(import_module(module), _GENERATORS[module][1])(state)
        return instance
