"""NumPy's `.npy` format, read and written with no copy."""

from __future__ import annotations

import functools
import importlib
import io
import sys
from types import SimpleNamespace

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable
    from typing import Any, BinaryIO


def _numpy(name: str = "numpy") -> Any:
    return sys.modules.get(name) or importlib.import_module(name)


@functools.lru_cache(maxsize=256)
def _layout(header: bytes) -> tuple[tuple[int, ...], bool, Any]:
    npy, stream = _numpy("numpy.lib.format"), io.BytesIO(header)
    is_first_version = npy.read_magic(stream) == (1, 0)
    read = npy.read_array_header_1_0 if is_first_version else npy.read_array_header_2_0
    shape, by_columns, dtype = read(stream)
    if dtype.hasobject:
        raise ValueError("an array of Python objects cannot be a document")
    return shape, by_columns, dtype


def decode(data: bytes | memoryview) -> Any:
    if data[:6] != b"\x93NUMPY":
        raise ValueError("it is not a .npy file; take it as `memoryview`, `bytes` or `Path`")
    if data[6] > 2:  # Its field names are UTF-8, for which NumPy has no public header reader.
        array = _numpy().load(io.BytesIO(data))
        array.flags.writeable = False
        return array
    length_end = 10 if data[6] == 1 else 12
    start = length_end + int.from_bytes(data[8:length_end], "little")
    shape, by_columns, dtype = _layout(bytes(data[:start]))
    return _numpy().ndarray(shape, dtype, data, start, order="F" if by_columns else "C")


@functools.lru_cache(maxsize=256)
def _header(shape: tuple[int, ...], by_columns: bool, dtype: str) -> bytes:
    stream, fields = io.BytesIO(), {"descr": dtype, "fortran_order": by_columns, "shape": shape}
    _numpy("numpy.lib.format").write_array_header_1_0(stream, fields)
    return stream.getvalue()


def _write_with(array: Any, put: Callable[[Any], object]) -> None:
    if hasattr(array, "mask"):
        raise TypeError("a masked array would lose its mask; return `array.filled(...)`")
    by_columns, dtype = array.flags.fnc, array.dtype
    if not by_columns and not array.flags.c_contiguous:
        array = array.copy()  # NumPy would write it one element at a time.
    if dtype.kind in "biufc" and dtype.isbuiltin != 2 and dtype.names is None:
        # NumPy's own way would copy it, or have the file system allocate blocks for it at once.
        put(_header(array.shape, by_columns, dtype.str))
        put(array.T if by_columns else array)
    else:
        stream = SimpleNamespace(write=put)
        _numpy("numpy.lib.format").write_array(stream, array, allow_pickle=False)


def write(array: Any, file: BinaryIO) -> None:
    _write_with(array, file.write)


def encode(array: Any) -> bytes:
    pieces: list[Any] = []
    _write_with(array, pieces.append)
    return b"".join(pieces)
