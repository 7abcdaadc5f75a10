"""NumPy's `.npy` format, read with no copy."""

from __future__ import annotations

import functools
import importlib
import io
import sys

TYPE_CHECKING = False
if TYPE_CHECKING:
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


def write(array: Any, file: BinaryIO) -> None:
    if hasattr(array, "mask"):
        raise TypeError("a masked array would lose its mask; return `array.filled(...)`")
    if not (array.flags.c_contiguous or array.flags.f_contiguous):
        array = array.copy()  # NumPy would write it one element at a time.
    _numpy("numpy.lib.format").write_array(file, array, allow_pickle=False)
