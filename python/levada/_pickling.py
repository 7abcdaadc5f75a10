"""Pickling that also takes lambdas and closures, and leaves the code's constants where they are."""

from __future__ import annotations

import marshal
import pickle
import sys
from contextlib import suppress
from hashlib import blake2b
from importlib import import_module
from types import CellType, FunctionType, ModuleType, SimpleNamespace

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

    from ._saving import Variable

load = pickle.load


def owner(module: str, label: str) -> Any:
    """A module, or the class of that name in it."""
    return getattr(import_module(module), label) if label else import_module(module)


def _constant(module: str, label: str, name: str) -> Any:
    return vars(owner(module, label))[name]


def _function(python: str, code: bytes, module: str, cells: Any) -> FunctionType:
    if python != sys.implementation.cache_tag:
        raise ValueError(f"it holds code that was compiled by {python}")
    return FunctionType(marshal.loads(code), vars(import_module(module)), closure=cells)


def _cell() -> CellType:
    return CellType()


def _set_attributes(target: Any, attributes: dict[str, Any]) -> None:
    for name, value in attributes.items():
        setattr(target, name, value)


class Pickler(pickle.Pickler):
    def __init__(self, file: Any, constants: dict[int, Variable]) -> None:
        super().__init__(file, protocol=5)
        self._constants = constants

    def reducer_override(self, value: Any) -> Any:
        """Is not asked about numbers, strings and the built-in containers."""
        kind = type(value)
        if id(value) in self._constants and not issubclass(kind, type):
            return _constant, self._constants[id(value)]
        if kind is ModuleType:
            return import_module, (value.__name__,)
        # Their attributes follow them, since those may lead back to them.
        if kind is FunctionType and "<" in value.__qualname__:
            python, code = sys.implementation.cache_tag, marshal.dumps(value.__code__)
            parts = python, code, value.__globals__["__name__"], value.__closure__
            names = "__defaults__", "__kwdefaults__", "__dict__", "__qualname__"
            attributes = {name: getattr(value, name) for name in names}
            return _function, parts, attributes, None, None, _set_attributes
        if kind is CellType:
            attributes = {}
            with suppress(ValueError):
                attributes["cell_contents"] = value.cell_contents
            return _cell, (), attributes, None, None, _set_attributes
        return NotImplemented


def digest(value: Any) -> bytes | None:
    """None for a value that cannot be pickled."""
    hasher = blake2b()

    def write(data: Any) -> None:
        hasher.update(data.raw() if isinstance(data, pickle.PickleBuffer) else data)

    try:
        Pickler(SimpleNamespace(write=write), {}).dump(value)
    except Exception:
        return None
    return hasher.digest()
