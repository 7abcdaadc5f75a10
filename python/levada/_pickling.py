"""Pickling that takes lambdas and closures, and keeps what is shared shared."""

from __future__ import annotations

import marshal
import pickle
import sys
from contextlib import suppress
from importlib import import_module
from types import CellType, FunctionType, ModuleType

from ._kinds import hidden_generators, is_array, memory_of, type_name

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

    from ._census import Census


def _function(python: str, code: bytes, module: str, cells: Any) -> FunctionType:
    if python != sys.implementation.cache_tag:
        raise ValueError(f"it holds code that was compiled by {python}")
    return FunctionType(marshal.loads(code), vars(import_module(module)), closure=cells)


def _cell() -> CellType:
    return CellType()


def _set_attributes(target: Any, attributes: dict[str, Any]) -> None:
    for name, value in attributes.items():
        setattr(target, name, value)


def _view(memory: Any, layout: dict[str, Any], is_writable: bool) -> Any:
    buffer = memory.ravel("K") if is_array(memory) else memory
    view = import_module("numpy").ndarray(buffer=buffer, **layout)
    view.flags.writeable = is_writable
    return view


def _address(array: Any) -> int:
    return int(array.__array_interface__["data"][0])


def _span(array: Any) -> tuple[int, int]:
    reaches = [(length - 1) * stride for length, stride in zip(array.shape, array.strides)]
    start = _address(array) + sum(reach for reach in reaches if reach < 0)
    return start, start + sum(map(abs, reaches)) + array.itemsize


class Unpickler(pickle.Unpickler):
    def __init__(self, file: Any, census: Census) -> None:
        super().__init__(file)
        self._entries = census.entries

    def persistent_load(self, number: int) -> Any:
        return self._entries[number].value


class Pickler(pickle.Pickler):
    """Refers to what the import made by its number, unless a copy is to replace it."""

    def __init__(self, file: Any, census: Census, replaced: set[int]) -> None:
        super().__init__(file, protocol=5)
        self._numbers = {key: it for key, it in census.numbers.items() if it not in replaced}
        kept = (census.entries[number].value for number in self._numbers.values())
        self._kept = [it for it in kept if is_array(it)]
        self._copied: list[Any] = []
        self._viewed: list[Any] = []
        self._has_pandas = False
        self._hidden = hidden_generators()

    def persistent_id(self, value: Any) -> int | None:
        return self._numbers.get(id(value))

    def check_memory(self) -> None:
        """Refuses arrays that overlap now, and would not once they are loaded."""
        arrays = [(it, True) for it in self._copied] + [(it, False) for it in self._kept]
        if self._has_pandas:  # Its views are copied on writing, which a loaded one would not know.
            arrays = [(it, True) for it in self._viewed] + arrays
            memories = {id(memory_of(it)) for it in self._viewed}
            arrays = [pair for pair in arrays if id(pair[0]) not in memories or not pair[1]]
        spans = sorted((*_span(it), copied, it.flags.writeable) for it, copied in arrays if it.size)
        unended: list[tuple[int, bool, bool]] = []
        for start, end, is_copied, is_writable in spans:
            unended = [other for other in unended if other[0] > start]
            if any((is_copied or copied) and (is_writable or may) for _, copied, may in unended):
                raise ValueError("it holds arrays that share memory in a way that cannot be saved")
            unended.append((end, is_copied, is_writable))

    def _reduce_array(self, array: Any) -> Any:
        numpy, memory = sys.modules["numpy"], memory_of(array)
        is_mapped = type_name(memory) == "mmap.mmap" and not memoryview(memory).readonly
        if is_mapped or isinstance(array, numpy.memmap):
            raise ValueError("it holds an array that is mapped to a file")
        if type(memory) is numpy.ndarray:
            whole = memory if memory.flags.forc and not memory.dtype.hasobject else None
        elif type_name(memory) in ("builtins.bytearray", "array.array"):
            whole = numpy.frombuffer(memory, "u1")
        else:
            whole = None
        if memory is array or whole is None or type(array) is not numpy.ndarray or not array.size:
            self._copied.append(array)
            return NotImplemented
        self._viewed.append(array)
        layout = {name: getattr(array, name) for name in ("shape", "dtype", "strides")}
        layout["offset"] = _address(array) - _address(whole)
        return _view, (memory, layout, array.flags.writeable)

    def reducer_override(self, value: Any) -> Any:
        """Is not asked about numbers, strings and the built-in containers."""
        kind = type(value)
        if is_array(value):
            return self._reduce_array(value)
        self._has_pandas |= type_name(value).startswith("pandas.")
        if id(value) in self._hidden:
            return getattr, self._hidden[id(value)]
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
