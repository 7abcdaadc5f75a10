"""What a Python filter may use: `emit` and `Document`. Both are optional."""

from __future__ import annotations

# Here and in the other modules, `typing` is not imported: it would double the start-up time.
TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable, Mapping
    from pathlib import Path
    from typing import Any

__all__ = ["Document", "Emitted", "emit"]


class Emitted:
    """An output with its own key, meta, stream or extension. See `emit`."""

    __slots__ = ("ext", "key", "meta", "to", "value")

    def __init__(
        self,
        value: object,
        key: str | None,
        meta: dict[str, Any] | None,
        to: str | None,
        ext: str | None,
    ) -> None:
        self.value = value
        self.key = key
        self.meta = meta
        self.to = to
        self.ext = ext

    def __repr__(self) -> str:
        options = ((name, getattr(self, name)) for name in ("key", "meta", "to", "ext"))
        given = "".join(f", {name}={value!r}" for name, value in options if value is not None)
        return f"emit({self.value!r}{given})"


def emit(
    value: object,
    *,
    key: object = None,
    meta: Mapping[str, Any] | None = None,
    to: str | None = None,
    ext: str | None = None,
) -> Emitted:
    """Wraps a value to return or yield.

    `key` follows the activation's key, `meta` is added to what the output inherits, `to` names
    the stream `step.<to>`, and `ext` replaces the extension that the value's type would give.
    """
    for name, text in (("to", to), ("ext", ext)):
        if not isinstance(text, (str, type(None))):
            raise TypeError(f"`{name}` must be a str, not {type(text).__name__}")
    return Emitted(
        value,
        None if key is None else str(key),
        None if meta is None else dict(meta),
        to,
        ext if not ext or ext.startswith(".") else f".{ext}",
    )


class Document:
    """An input with its key and meta. Its content is read when it is asked for."""

    __slots__ = ("_read", "extension", "key", "meta")

    def __init__(
        self, key: str, meta: dict[str, Any], extension: str, read: Callable[[str], Any]
    ) -> None:
        self.key = key
        self.meta = meta
        self.extension = extension
        self._read = read

    @property
    def data(self) -> bytes:
        """The bytes."""
        data: bytes = self._read("bytes")
        return data

    @property
    def text(self) -> str:
        """The bytes, read as UTF-8."""
        text: str = self._read("str")
        return text

    @property
    def path(self) -> Path:
        """A private copy of the file or directory."""
        path: Path = self._read("path")
        return path

    @property
    def value(self) -> Any:
        """What an argument with no annotation would receive."""
        return self._read("auto")

    def json(self) -> Any:
        """The bytes, read as JSON."""
        return self._read("json")

    def __repr__(self) -> str:
        return f"<levada.Document {self.key + self.extension!r}>"
