"""What each kind of object holds, and how it is made to hold something else."""

from __future__ import annotations

import gc
import sys
from collections import OrderedDict, defaultdict, deque
from contextlib import suppress
from functools import cache, partial
from itertools import chain
from types import (
    BuiltinMethodType,
    CellType,
    CodeType,
    FunctionType,
    MappingProxyType,
    MemberDescriptorType,
    MethodType,
    MethodWrapperType,
    ModuleType,
)

from ._imports import is_project_module

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

#: These have no identity that matters.
ATOMS = frozenset({type(None), bool, int, float, complex, str, bytes})
#: Stands for an empty slot or cell, or a deleted variable.
ABSENT = NotImplemented

_STATELESS_MODULES = {"logging", "logging.handlers", "typing", "typing_extensions", "__future__"}
_STATELESS_TYPES = {
    *("_thread.lock", "_thread.RLock", "re.Pattern", "_struct.Struct", "Struct.Struct"),
    *("builtins.getset_descriptor", "builtins.member_descriptor", "builtins.method_descriptor"),
    *("builtins.wrapper_descriptor", "builtins.classmethod_descriptor", "builtins.Struct"),
    *("types.GenericAlias", "types.UnionType", "_abc._abc_data", "builtins._abc_data"),
    *("collections._tuplegetter", "_collections._tuplegetter", "functools._lru_list_elem"),
    *("os._Environ", "numpy.ufunc", "builtins.code"),
    *("levada._stand_ins._Status", "levada._stand_ins._Scan"),
}
_WRAPPERS = (MethodType, BuiltinMethodType, MethodWrapperType, MappingProxyType, partial)
_DESCRIPTORS = (property, staticmethod, classmethod)
_BASES = (OrderedDict, defaultdict, dict, list, set, deque, tuple, frozenset, object)
_PICKLING = ("__reduce__", "__reduce_ex__", "__getstate__")
_POINTER = tuple.__itemsize__


def type_name(value: Any) -> str:
    return f"{type(value).__module__}.{type(value).__name__}"


def is_array(value: Any) -> bool:
    return issubclass(type(value), getattr(sys.modules.get("numpy"), "ndarray", ()))


def is_path(value: Any) -> bool:
    return type_name(value).startswith("pathlib.") and hasattr(value, "__fspath__")


def hidden_generators() -> dict[int, tuple[ModuleType, str]]:
    """By `id`, where those behind `random` and `numpy.random` are. They are saved on their own."""
    places = [("random", "_inst"), ("numpy.random.mtrand", "_rand")]
    return {
        id(getattr(sys.modules[module], name)): (sys.modules[module], name)
        for module, name in places
        if hasattr(sys.modules.get(module), name)
    }


def is_harmless(value: Any) -> bool:
    """Whether it has no state, or only what belongs to the process or to an installed package."""
    kind = type(value)
    if issubclass(kind, ModuleType):
        return not is_project_module(value.__name__)
    if issubclass(kind, type):
        return not is_project_module(value.__module__) and _is_installed_global(value, True)
    if kind.__module__ in _STATELESS_MODULES or type_name(value) in _STATELESS_TYPES:
        return True
    if type_name(value) == "numpy.memmap":
        return bool(value.mode == "r")
    if id(value) in (*map(id, (sys.stdin, sys.stdout, sys.stderr)), *hidden_generators()):
        return True
    return (
        callable(value) and not is_project_module(kind.__module__) and _is_installed_global(value)
    )


def _is_installed_global(value: Any, is_class: bool = False) -> bool:
    module, name = getattr(value, "__module__", None), getattr(value, "__name__", None)
    if not isinstance(module, str) or not isinstance(name, str) or is_project_module(module):
        return False
    if is_class:  # A factory such as `type` or `make_dataclass` may derive from a project's class.
        return not any(is_project_module(base.__module__) for base in value.__mro__)
    return getattr(sys.modules.get(module), "__dict__", {}).get(name) is value


class Kind:
    """Of an object that only refers to others, and always to the same."""

    can_refill = False

    def parts(self, value: Any) -> list[Any]:
        """The objects that it holds. It has changed if, and only if, these are others."""
        return [part for part in gc.get_referents(value) if type(part) is not CodeType]

    def refill(self, value: Any, parts: list[Any]) -> None:
        raise NotImplementedError


class Foreign(Kind):
    """Of an object that shows its state only to `pickle`, if at all."""

    def parts(self, value: Any) -> list[Any]:
        if type_name(value).startswith(("random.", "numpy.random.")):
            return [getattr(value, "bit_generator", None)]
        if is_path(value):
            return []
        with suppress(Exception):
            return list(value.__reduce_ex__(5)[:3])
        return []


class Array(Kind):
    """Of a plain NumPy array. Its numbers are not among its parts."""

    def parts(self, value: Any) -> list[Any]:
        return [memory_of(value)]


class Namespace(Kind):
    """Of a module or class of the project."""

    can_refill = True

    def parts(self, value: Any) -> list[Any]:
        def counts(name: str, member: Any) -> bool:
            is_special = name.startswith("__") and name.endswith("__")
            return not is_special or callable(member) or type(member) in _DESCRIPTORS

        members = [pair for pair in vars(value).items() if counts(*pair)]
        if isinstance(value, type):
            members += [("__bases__", value.__bases__), ("__class__", type(value))]
        return list(chain.from_iterable(members))

    def refill(self, value: Any, parts: list[Any]) -> None:
        """Leaves the names that are not among these."""
        for name, member in pairs(parts).items():
            if member is ABSENT:
                delattr(value, name)
            elif vars(value).get(name, ABSENT) is not member:
                setattr(value, name, member)


class Function(Kind):
    can_refill = True

    def parts(self, value: Any) -> list[Any]:
        module = sys.modules.get(value.__globals__.get("__name__"))
        return [value.__defaults__, value.__kwdefaults__, vars(value), value.__closure__, module]

    def refill(self, value: Any, parts: list[Any]) -> None:
        value.__defaults__, value.__kwdefaults__, value.__dict__ = parts[:3]


class Cell(Kind):
    can_refill = True

    def parts(self, value: Any) -> list[Any]:
        return gc.get_referents(value)

    def refill(self, value: Any, parts: list[Any]) -> None:
        del value.cell_contents
        if parts:
            value.cell_contents = parts[0]


class Plain(Kind):
    """Of an object that is all attributes, and perhaps the items of a built-in container."""

    def __init__(self, kind: type, base: Any, slots: list[Any]) -> None:
        self._base, self._slots = base, slots
        self._has_dict = bool(kind.__dictoffset__)
        self.can_refill = base not in (tuple, frozenset)

    def parts(self, value: Any) -> list[Any]:
        base = self._base
        parts = [
            type(value),
            object.__getattribute__(value, "__dict__") if self._has_dict else None,
        ]
        for slot in self._slots:
            try:
                parts.append(slot.__get__(value))
            except AttributeError:
                parts.append(ABSENT)
        if issubclass(base, dict):
            parts += chain.from_iterable(base.items(value))
        elif base is not object:
            parts += base.__iter__(value)
        return parts

    def refill(self, value: Any, parts: list[Any]) -> None:
        base, items = self._base, parts[2 + len(self._slots) :]
        if type(value) is not parts[0]:
            object.__setattr__(value, "__class__", parts[0])
        if self._has_dict and vars(value) is not parts[1]:
            object.__setattr__(value, "__dict__", parts[1])
        for slot, part in zip(self._slots, parts[2:]):
            slot.__set__(value, part)
            if part is ABSENT:
                slot.__delete__(value)
        if base is object:
            return
        base.clear(value)
        if issubclass(base, dict):
            for key, item in zip(items[::2], items[1::2]):
                base.__setitem__(value, key, item)
        else:
            (base.update if base is set else base.extend)(value, items)


def pairs(parts: list[Any]) -> dict[Any, Any]:
    return dict(zip(parts[::2], parts[1::2]))


def memory_of(array: Any) -> Any:
    """The object whose memory an array shows, which may be itself."""
    while True:
        if type(array) is memoryview:
            array = array.obj
        elif is_array(array) and array.base is not None:
            if not is_array(array.base) and type_name(array.base) not in BUFFERS:
                return array
            array = array.base
        else:
            return array


#: What may lend its memory to an array, and be written to by other ways.
BUFFERS = ("builtins.memoryview", "builtins.bytearray", "array.array", "mmap.mmap")


@cache
def kind_of(kind: Any) -> Kind:
    if issubclass(kind, (type, ModuleType)):
        return Namespace()
    if kind in (FunctionType, CellType):
        return Function() if kind is FunctionType else Cell()
    if kind in _WRAPPERS or kind in _DESCRIPTORS or kind.__name__ == "_lru_cache_wrapper":
        return Kind()
    if kind is getattr(sys.modules.get("numpy"), "ndarray", None):
        return Array()
    base = next(base for base in _BASES if issubclass(kind, base))
    own = [it for it in kind.__mro__ if it not in base.__mro__]
    slots = [
        member
        for it in own
        if "__slots__" in vars(it)
        for member in vars(it).values()
        if type(member) is MemberDescriptorType
    ]
    # Any more room than this is state that only C code sees.
    pointers = len(slots)
    pointers += kind.__dictoffset__ not in (0, -1) and not base.__dictoffset__
    pointers += kind.__weakrefoffset__ > 0 and not base.__weakrefoffset__
    is_open = kind.__basicsize__ <= base.__basicsize__ + pointers * _POINTER
    has_own_ways = any(
        name in vars(it)
        for it in own
        if it.__module__ not in ("collections", "types", "enum")
        and not is_project_module(it.__module__)
        for name in _PICKLING
    )
    if not is_open or has_own_ways or kind.__itemsize__ != base.__itemsize__:
        return Foreign()
    return Plain(
        kind, base, [*slots, vars(defaultdict)["default_factory"]] if base is defaultdict else slots
    )
