"""JSON through the C scanner and encoder, which `json` would set up anew for every call."""

from __future__ import annotations

import _json
import sys

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any


class _Settings:
    strict = True
    object_hook = object_pairs_hook = None
    parse_float = parse_constant = float
    parse_int = int


def _plain(value: Any) -> Any:
    numpy = sys.modules.get("numpy")
    if numpy and isinstance(value, (numpy.ndarray, numpy.generic)):
        return value.tolist()
    raise TypeError(f"a {type(value).__name__} cannot be written as JSON")


_native: Any = _json
_scan = _native.make_scanner(_Settings)
# No check for cycles (they end in RecursionError), no sorting, no skipped keys and no NaN.
chunks = _native.make_encoder(
    None, _plain, _native.encode_basestring, None, ":", ",", False, False, False
)
# Escapes what is not ASCII, so that any file name or message can be sent.
_ascii_chunks = _native.make_encoder(
    None, _plain, _native.encode_basestring_ascii, None, ":", ",", False, False, False
)


def encode(value: object) -> bytes:
    return "".join(chunks(value, 0)).encode()


def encode_ascii(value: object) -> bytes:
    return "".join(_ascii_chunks(value, 0)).encode()


def decode(data: bytes) -> Any:
    try:
        text = data.decode()
        value, end = _scan(text, 0)
        if end == len(text) or not text[end:].strip(" \t\r\n"):
            return value
    except Exception:  # `json` accepts more, and explains the rest.
        pass
    import json

    return json.loads(data)
