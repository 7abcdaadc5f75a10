"""JSON through the C scanner and encoder, which `json` would set up anew for every call."""

from __future__ import annotations

import _json
import sys

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable, Iterable
    from typing import Any

    Chunks = Callable[[object, int], Iterable[str]]


class _Settings:
    strict = True
    object_hook = object_pairs_hook = array_hook = None
    parse_float = parse_constant = float
    parse_int = int


class _DistinctKeys(_Settings):
    @staticmethod
    def object_pairs_hook(pairs: list[tuple[str, object]]) -> None:  # type: ignore[override]
        seen = set()
        for key, _ in pairs:
            if key in seen:
                raise ValueError(f'two keys of a dict are both "{key}" in JSON; give them one type')
            seen.add(key)


def _plain(value: Any) -> Any:
    numpy = sys.modules.get("numpy")
    if numpy and isinstance(value, (numpy.ndarray, numpy.generic)):
        return value.tolist()
    raise TypeError(f"a {type(value).__name__} cannot be written as JSON")


_native: Any = _json
_scan = _native.make_scanner(_Settings)
_refuse_repeats = _native.make_scanner(_DistinctKeys)
#: A key, other than the first of its dict, that may have been a number, a Boolean or None.
_CONVERTED_KEY = r',"(?:[-0-9][-+.0-9e]*|true|false|null)":'
_BLANK_WHAT_NEEDS_ESCAPES = bytes.maketrans(bytes(range(32)) + b'"\\', b" " * 34)
#: From this length on, a string is quicker to test for escapes than to escape.
_LONG_TEXT = 128


def _needs_no_escapes(text: str) -> bool:
    data = text.encode()
    return data.translate(_BLANK_WHAT_NEEDS_ESCAPES) == data


def _quote_long(text: str, escape: Callable[[str], str] = _native.encode_basestring) -> str:
    is_plain = len(text) >= _LONG_TEXT and type(text) is str and _needs_no_escapes(text)
    return f'"{text}"' if is_plain else escape(text)


def _encoder(quote: Callable[[str], str]) -> Chunks:
    # No check for cycles (they end in RecursionError), no sorting, no skipped keys and no NaN.
    made: Chunks = _native.make_encoder(None, _plain, quote, None, ":", ",", False, False, False)
    return made


_chunks = _encoder(_native.encode_basestring)
_long_text_chunks = _encoder(_quote_long)
# Escapes what is not ASCII, so that any file name or message can be sent.
_ascii_chunks = _encoder(_native.encode_basestring_ascii)


def encoder_for(sample: dict[Any, Any]) -> Callable[[object], bytes]:
    """The quicker encoder for records like this one. Both give the same text."""
    if any(isinstance(value, (dict, list, tuple)) for value in sample.values()):
        return encode
    texts = (value for value in sample.values() if type(value) is str and value.isascii())
    plain = sum(map(len, filter(_needs_no_escapes, texts)))
    return _encode_long_text if plain > _LONG_TEXT * len(sample) else encode


def _with_distinct_keys(value: Any, text: str) -> bytes:
    """`text` is the JSON of `value`, in which the keys 1 and "1" would have become the same."""
    if text.find("{", 1) < 0:
        try:
            # With no dict inside it, only its own keys matter. This is the quickest test of them.
            if text[0] == "{":
                "".join(value)
            return text.encode()
        except TypeError:
            pass
    import re

    if re.search(_CONVERTED_KEY, text):
        _refuse_repeats(text, 0)
    return text.encode()


def _encode_long_text(value: object) -> bytes:
    return _with_distinct_keys(value, "".join(_long_text_chunks(value, 0)))


def encode(value: object) -> bytes:
    return _with_distinct_keys(value, "".join(_chunks(value, 0)))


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
