"""Numbers all that a step's modules hold once imported, and tells what has changed since.

Another process that imports them gives the same numbers. So a checkpoint can refer to these
objects, and put changes back into them, and whatever shared one of them still does.
"""

from __future__ import annotations

import marshal
import pickle
from hashlib import sha256
from operator import is_
from types import ModuleType, SimpleNamespace

from ._imports import is_project_module
from ._kinds import (
    ABSENT,
    ATOMS,
    Array,
    Foreign,
    Kind,
    Namespace,
    is_array,
    is_harmless,
    is_path,
    kind_of,
    pairs,
    type_name,
)

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

#: These bound what a census costs an instance that never gets to a checkpoint.
MOST_OBJECTS, MOST_ITEMS, MOST_HASHED_BYTES = 200_000, 10_000_000, 16 << 20
_FOREIGN = Foreign()


class Entry:
    __slots__ = ("digest", "holders", "kind", "name", "parts", "value")

    def __init__(self, value: Any, name: str) -> None:
        self.value = value
        #: Of the variable that first led to it.
        self.name = name
        #: None for what is harmless.
        self.kind: Kind | None = None
        self.parts: list[Any] = []
        self.holders: list[int] = []
        #: Of what its parts do not show. None if that is not known.
        self.digest: bytes | None = b""


class Census:
    def __init__(self, modules: list[ModuleType], folders: list[str]) -> None:
        """The paths of `folders` may differ from process to process."""
        self.entries: list[Entry] = []
        self.numbers: dict[int, int] = {}
        self._folders = folders
        self._room: float = MOST_HASHED_BYTES
        self._marks: dict[int, bytes] = {}
        for module in modules:
            self._add(module, module.__name__)
        items = 0
        for number, entry in enumerate(self.entries):
            self._examine(number, entry)
            items += len(entry.parts)
            if items > MOST_ITEMS:
                raise ValueError(f"its modules hold too many items to watch, as in `{entry.name}`")
        self._room = float("inf")

    def _add(self, value: Any, name: str) -> Entry:
        number = self.numbers.setdefault(id(value), len(self.entries))
        if number == len(self.entries):
            if number == MOST_OBJECTS:
                raise ValueError(f"its modules hold too many objects to watch, as in `{name}`")
            self.entries.append(Entry(value, name))
        return self.entries[number]

    def _examine(self, number: int, entry: Entry) -> None:
        value = entry.value
        if type(value) not in (list, dict, tuple, set) and is_harmless(value):
            return
        is_globals = type(value) is dict and "__loader__" in value
        if is_globals and is_project_module(str(value.get("__name__"))):
            return
        kind = kind_of(type(value))  # type: ignore[arg-type]
        entry.kind = kind = _FOREIGN if type(kind) is Array and value.dtype.hasobject else kind
        entry.parts = parts = kind.parts(value)
        if type(kind) is Foreign or (type(kind) is Array and _holds_numbers(entry)):
            entry.digest = self._digest(value)
        if type(kind) is Namespace:
            entry.name = value.__name__
            for name, part in pairs(parts).items():
                if type(part) not in ATOMS:
                    self._add(part, f"{entry.name}.{name}").holders.append(number)
            return
        # The first two of a container are its type and attributes; the rest may be millions.
        for part in parts[:2] if ATOMS.issuperset(map(type, parts[2:])) else parts:
            if type(part) not in ATOMS:
                self._add(part, entry.name).holders.append(number)

    def _portable(self, text: str) -> str:
        for folder in self._folders:
            text = text.replace(folder, "\0")
        return text

    def _digest(self, value: Any) -> bytes | None:
        """None for what cannot be pickled, or is too large to hash now."""
        hasher = sha256()

        def write(data: Any) -> None:
            data = data.raw() if type(data) is pickle.PickleBuffer else data
            if len(data) > max(self._room, 4096):
                raise OverflowError
            self._room -= len(data)
            hasher.update(data)

        def label(part: Any) -> bytes | None:
            if type(part) is str or (type(part) not in ATOMS and is_path(part)):
                return self._portable(str(part)).encode(errors="backslashreplace")
            if type(part) not in ATOMS and part is not value and is_harmless(part):
                return f"{type_name(part)} {getattr(part, '__name__', '')}".encode()
            return None

        if is_array(value) and value.nbytes > max(self._room, 4096):
            return None
        pickler: Any = _Labelling(SimpleNamespace(write=write), protocol=5)
        pickler.label = label
        try:
            pickler.dump(value)
        except Exception:
            return None
        return hasher.digest()

    def changes(self) -> tuple[dict[int, Any], set[int]]:
        """What to put back into which objects, and those for which a copy has to stand in."""
        refills: dict[int, Any] = {}
        changed, replaced = [], set()
        for number, entry in enumerate(self.entries):
            kind, value = entry.kind, entry.value
            if kind is None:
                continue
            if type(kind) is Array:
                if _holds_numbers(entry) and not self._has_its_digest(entry):
                    refills[number] = value
            elif type(kind) is Foreign:
                if not self._has_its_digest(entry):
                    changed.append(number)
            elif type(kind) is Namespace or not _are_same(kind.parts(value), entry.parts):
                changed.append(number)
        while changed:
            entry = self.entries[number := changed.pop()]
            if number in refills or number in replaced or entry.kind is None:
                continue
            if entry.kind.can_refill:
                refills[number] = entry.kind.parts(entry.value)
            else:
                _check_that_it_can_be_copied(entry)
                replaced.add(number)
                changed += entry.holders
        for number, parts in refills.items():
            if type(self.entries[number].kind) is Namespace:
                refills[number] = self._rebound(self.entries[number], pairs(parts), replaced)
        return refills, replaced

    def _has_its_digest(self, entry: Entry) -> bool:
        return entry.digest is not None and entry.digest == self._digest(entry.value)

    def _rebound(self, entry: Entry, now: dict[str, Any], replaced: set[int]) -> list[Any]:
        """Numbers are always among them, so that the time of the import may be one."""
        first = pairs(entry.parts)
        parts: list[Any] = []
        for name in {**first, **now}:
            value = now.get(name, ABSENT)
            is_rebound = value is not first.get(name, ABSENT) or type(value) in (int, float)
            if is_rebound or self.numbers.get(id(value)) in replaced:
                parts += name, value
        return parts

    def marks(self, overwritten: set[int]) -> list[bytes]:
        """For each object, what a checkpoint relies on finding in it after the import."""
        marks = []
        for number, entry in enumerate(self.entries):
            if number in overwritten and type(entry.kind) is not Namespace:
                marks.append(type_name(entry.value).encode())
                continue
            # An array that is read-only now may still have been written to.
            if number not in self._marks or type(entry.kind) is Array:
                self._marks[number] = self._mark(entry)
            marks.append(self._marks[number])
        return marks

    def _mark(self, entry: Entry) -> bytes:
        def shown(part: Any) -> Any:
            if type(part) not in ATOMS:
                return [self.numbers[id(part)]]
            if type(entry.kind) is Namespace and type(part) in (int, float):
                return 0
            return self._portable(part) if type(part) is str else part

        digest = entry.digest
        if type(entry.kind) is Array and not _holds_numbers(entry):
            value = entry.value
            digest = self._digest(value) if entry.parts[0] is value else repr(value.shape).encode()
        described = type_name(entry.value), digest, list(map(shown, entry.parts))
        # That version does not show which objects are shared.
        return sha256(marshal.dumps(described, 2)).digest()[:12]


class _Labelling(pickle.Pickler):
    label: Any

    def persistent_id(self, value: Any) -> Any:
        return self.label(value)


def _are_same(these: list[Any], those: list[Any]) -> bool:
    return len(these) == len(those) and all(map(is_, these, those))


def _holds_numbers(entry: Entry) -> bool:
    """Whether an array is no mere view, and could be written to when it was first seen."""
    is_own = entry.parts[0] is entry.value
    return is_own and (entry.digest != b"" or entry.value.flags.writeable)


def _check_that_it_can_be_copied(entry: Entry) -> None:
    try:
        # A name would lead to the object as it was imported.
        can_be = not isinstance(entry.value.__reduce_ex__(5), str)
    except Exception:
        can_be = False
    if not can_be:
        raise ValueError(f"`{entry.name}` holds a {type_name(entry.value)}, which cannot be saved")
