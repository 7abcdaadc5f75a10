"""Turns the documents of a request into the values that a function takes."""

from __future__ import annotations

import marshal
import os
from _collections_abc import Sequence
from itertools import chain

from . import Document, _json_text
from ._pieces import Pieces

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable, Iterable, Iterator
    from typing import Any

    from ._wire import Channel, Head
    from ._workdir import Workdir

    Decoder = Callable[[Any], Any]

#: How an argument with no annotation is decoded. Any other extension gives a path.
FORM_OF_EXTENSION = {".json": "json", ".txt": "str", ".npy": "array", "": "bytes"}
#: Up to this size, mapping all pages at once is cheaper than faulting them in.
_POPULATED_BYTES = 256 << 20


def _boolean(data: bytes) -> bool:
    value = _json_text.decode(data)
    if not isinstance(value, bool):
        raise ValueError(f"expected true or false, not {value!r:.60}")
    return value


def _array(data: bytes | memoryview) -> Any:
    from . import _arrays

    return _arrays.decode(data)


_DECODERS: dict[str, Decoder] = {
    "bytes": bytes,
    "str": bytes.decode,
    "int": int,
    "float": float,
    "bool": _boolean,
    "json": _json_text.decode,
    "memoryview": memoryview,
    "array": _array,
}


def _mapped(descriptor: int) -> memoryview:
    import mmap
    import resource

    size = os.fstat(descriptor).st_size
    if size == 0:
        return memoryview(b"")
    # Each mapping keeps a descriptor, and a list may hold thousands.
    allowed, most = resource.getrlimit(resource.RLIMIT_NOFILE)
    if descriptor > allowed // 2:
        resource.setrlimit(resource.RLIMIT_NOFILE, (most, most))
    populate = getattr(mmap, "MAP_POPULATE", 0) if size <= _POPULATED_BYTES else 0
    return memoryview(mmap.mmap(descriptor, size, mmap.MAP_SHARED | populate, mmap.PROT_READ))


def _stretch(descriptor: int, offset: int, size: int) -> bytes:
    data = os.pread(descriptor, size, offset)
    if len(data) < size:
        raise OSError("a pack of the store is cut short; run `levada verify`")
    return data


def fresh(value: Any) -> Any:
    """A JSON value that one call may change without the next seeing it."""
    if isinstance(value, dict):
        return {name: fresh(field) for name, field in value.items()}
    return list(map(fresh, value)) if isinstance(value, list) else value


class Column:
    """One input's documents: one for each call of a request, or part of a collection."""

    def __init__(
        self, head: Head, pieces: Sequence[bytes], channel: Channel, workdir: Workdir
    ) -> None:
        self.head = head
        self.pieces = pieces
        self.others: dict[int, Head] = dict(head.get("others", ()))
        self.channel = channel
        self.workdir = workdir
        self._repeated: tuple[bytes, bytes] | None = None

    def resolve(self, form: str, extension: str) -> str:
        return FORM_OF_EXTENSION.get(extension.lower(), "path") if form == "auto" else form

    def common_form(self, form: str) -> str | None:
        """The form that decodes each piece from its bytes alone, if there is one."""
        form = self.resolve(form, self.head["extension"])
        return form if form in _DECODERS and not self.others else None

    def in_order(self, form: str) -> tuple[Decoder, Iterable[Any]]:
        """For a common form: some items, and what makes each into the next value."""
        return _DECODERS[form], self.pieces

    def piece(self, at: int) -> bytes:
        return self.pieces[at]

    def values(self, form: str) -> Iterator[Any]:
        common = self.common_form(form)
        if common:
            return map(_DECODERS[common], self.pieces)
        return (self.value(at, form) for at in range(len(self.pieces)))

    def getter(self, form: str, shape: str | None) -> Callable[[int], Any]:
        """Gives each call's argument, with all that is the same for them decided once."""
        common = self.common_form(form)
        if common is None:
            return lambda at: self.argument(at, form, shape)
        if common == "json":
            return self._json
        decode, pieces = _DECODERS[common], list(self.pieces)
        return lambda at: decode(pieces[at])

    def argument(self, at: int, form: str, shape: str | None) -> Any:
        collection = self.others.get(at, {}).get("collection")
        if collection is None:
            return self.value(at, form)
        if shape == "dict":
            documents = Collection(collection, "document", self.channel, self.workdir)
            return {d.key: d if form == "document" else d._read(form) for d in documents}
        members = Collection(collection, form, self.channel, self.workdir)
        return _SHAPES[shape](members) if shape in _SHAPES else members

    def value(self, at: int, form: str) -> Any:
        other: Head = self.others.get(at, {})
        if other.get("missing"):
            return None
        extension = str(other.get("extension", self.head["extension"]))
        if form == "document":
            meta = fresh(self.head["metas"][at]) if "metas" in self.head else {}
            return Document(
                self.head["keys"][at], meta, extension, lambda form: self.value(at, form)
            )
        path = other.get("original") or other.get("copy")
        if "copy" in other and os.path.isdir(other["copy"]):
            if form not in ("auto", "path"):
                raise IsADirectoryError(f"`{self.head['name']}` is a directory; take it as `Path`")
            form = "path"
        form = self.resolve(form, extension)
        if form == "path":
            return self._path(at, extension)
        if path is None and form == "json":
            return self._json(at)
        if path is None:
            return _DECODERS[form](self.piece(at))
        data: bytes | memoryview
        with self.workdir.unobserved, open(path, "rb", buffering=0) as file:
            if "stretch" in other:
                data = _stretch(file.fileno(), *other["stretch"])
            else:
                data = _mapped(file.fileno()) if form in ("array", "memoryview") else file.read()
        return _DECODERS[form](data)

    def _json(self, at: int) -> Any:
        """Each call gets its own copy of a `with` input, which is quicker than parsing it anew."""
        piece = self.pieces[at]
        if self._repeated and self._repeated[0] == piece:
            return marshal.loads(self._repeated[1])
        value = _json_text.decode(piece)
        if self.pieces[at + 1 : at + 2] == [piece]:
            self._repeated = piece, marshal.dumps(value)
        return value

    def _path(self, at: int, extension: str) -> Any:
        from pathlib import Path

        other = self.others.setdefault(at, {})
        if "copy" not in other:
            data = self.value(at, "memoryview")
            other["copy"] = self.workdir.private_copy(self.head["name"] + extension, data)
        return Path(other["copy"])


_SHAPES: dict[str | None, Decoder] = {"list": list, "tuple": tuple, "set": set, "iterator": iter}


class Collection(Sequence):  # type: ignore[type-arg]
    """A collection's values in key order. Only the part that is being read is in memory."""

    def __init__(self, head: Head, form: str, channel: Channel, workdir: Workdir) -> None:
        self._head = head
        self._form = form
        self._channel = channel
        self._workdir = workdir
        self._latest: tuple[int, Column] | None = None
        if "members" in head:
            self._latest = 0, Column(head["members"], [b""] * len(self), channel, workdir)

    def __len__(self) -> int:
        return int(self._head["length"])

    def __iter__(self) -> Iterator[Any]:
        return chain.from_iterable(part.values(self._form) for part in self._parts())

    def __getitem__(self, index: Any) -> Any:
        at = range(len(self))[index]
        if isinstance(at, range):
            return [self[each] for each in at]
        start, part = self._part_with(at)
        return part.value(at - start, self._form)

    def __repr__(self) -> str:
        return f"<collection of {len(self)} documents>"

    def _parts(self) -> Iterator[Column]:
        start = 0
        while start < len(self):
            part = self._fetch(start) if start else self._first()
            start += len(part.pieces)
            yield part

    def _first(self) -> Column:
        return self._part_with(0)[1]

    def _part_with(self, at: int) -> tuple[int, Column]:
        latest = self._latest
        if latest is None or not 0 <= at - latest[0] < len(latest[1].pieces):
            latest = self._latest = at, self._fetch(at)
        return latest

    def _fetch(self, start: int) -> Column:
        request = {"op": "fetch", "collection": self._head["id"], "start": start}
        head, sizes, payload = self._channel.ask(request)
        if head["column"] is None:
            raise RuntimeError("a collection cannot be read once its activation has ended")
        return Column(head["column"], Pieces(payload, sizes), self._channel, self._workdir)
