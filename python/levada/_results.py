"""Encodes what functions return, and sends it in frames of bounded size."""

from __future__ import annotations

import os
import sys
from _collections_abc import Iterator
from _operator import sub
from time import perf_counter_ns

from . import Document, Emitted, _json_text
from ._pieces import Pieces

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable
    from io import BytesIO
    from typing import Any

    from ._wire import Channel, Head
    from ._workdir import Workdir

#: A larger output is written to a file.
INLINE_BYTES = 1 << 20
#: A frame is sent once it holds this much.
FRAME_BYTES = 4 << 20
#: What an output is taken to weigh beyond its bytes, so that a frame holds a bounded number.
_OUTPUT_BYTES = 256
_MAX_META_BYTES = 1 << 20
_PICKLE_START = b"\x80"
_USUAL: dict[type, tuple[str, Callable[[Any], bytes]]] = {
    dict: (".json", _json_text.encode),
    list: (".json", _json_text.encode),
    int: (".json", b"%d".__mod__),
    float: (".json", _json_text.encode),
    str: (".txt", str.encode),
    bytes: ("", bytes),
}


def _extension(path: str) -> str:
    rest, last = os.path.splitext(path)
    is_compression = last.lower() in (".gz", ".bz2", ".xz", ".zst")
    return os.path.splitext(rest)[1] + last if is_compression else last


class Results:
    """The next frame of the answer to one request. The loop of calls fills its lists directly."""

    def __init__(
        self,
        channel: Channel,
        workdir: Workdir,
        facts: Callable[[], list[Head]],
        payload: BytesIO,
        may_pickle: bool,
    ) -> None:
        self._channel = channel
        self._workdir = workdir
        self._facts = facts
        #: Scratch space, which holds the outputs up to its position.
        self.payload = payload
        payload.seek(0)
        self.sizes: list[int] = []
        #: When the last call of the previous frame ended, then each call of this one.
        self.times = [perf_counter_ns()]
        self.room = FRAME_BYTES
        self.calls_sent = 0
        self.extension: str | None = None
        self._others: list[tuple[int, Head]] = []
        self._errors: list[tuple[int, str]] = []
        #: The number of outputs of each call that did not have exactly one.
        self._counts: dict[int, int] = {}
        self._may_pickle = may_pickle
        self._encoders: dict[type, Callable[[Any], bytes] | None] = {}

    def encoder(self, sample: Any) -> Callable[[Any], bytes] | None:
        """For the commonest types: encodes a value that needs nothing said of it in the head."""
        kind = type(sample)
        if kind not in self._encoders:
            self._encoders[kind] = self._new_encoder(sample) if kind in _USUAL else None
        return self._encoders[kind]

    def _new_encoder(self, sample: Any) -> Callable[[Any], bytes] | None:
        extension, encode = _USUAL[type(sample)]
        if self.extension is None:
            self.extension = extension
        if extension != self.extension:
            return None
        if self._may_pickle and isinstance(sample, (dict, list)):
            from . import _handover

            return _handover.encoder()
        return _json_text.encoder_for(sample) if isinstance(sample, dict) else encode

    def add(self, value: Any) -> None:
        """Takes whatever the running call returned."""
        self._counts[len(self.times) - 1] = 0
        if value is None:
            return
        if isinstance(value, Iterator):
            numbers: dict[str | None, int] = {}
            for each in value:
                self._add_one(each, numbers)
        elif isinstance(value, (tuple, list)) and any(type(each) is Emitted for each in value):
            for each in value:
                self._add_one(each, None)
        else:
            self._add_one(value, None)

    def add_large(self, data: bytes) -> None:
        """Takes the running call's only output, as `encoder` gave it."""
        self.add(Emitted(data, None, None, None, self.extension))

    def fail(self, message: str) -> None:
        call = len(self.times) - 1
        self._counts.setdefault(call, 0)
        self._errors.append((call, message))
        self.room -= len(message)

    def _add_one(self, value: Any, numbers: dict[str | None, int] | None) -> None:
        other: Head = {}
        extension = None
        if type(value) is Emitted:
            other = self._options(value)
            value, extension = value.value, value.ext
        if value is None:
            return
        if numbers is not None:
            port = other.get("to")
            numbers[port] = numbers.get(port, 0) + 1
            other.setdefault("key", str(numbers[port]))
        natural, data = self._encode(value)
        if isinstance(data, str):
            other["file"], data = data, b""
            # Sent soon, so that the worker stores it while the next is made.
            self.room -= FRAME_BYTES // 4
        extension = natural if extension is None else extension
        if self.extension is None:
            self.extension = extension
        # An output with details is never taken for a pickle.
        if extension != self.extension or (self._may_pickle and data[:1] == _PICKLE_START):
            other["extension"] = extension
        if other:
            self._others.append((len(self.sizes), other))
        self.sizes.append(self.payload.write(data))
        self._counts[len(self.times) - 1] += 1
        self.room -= len(data) + _OUTPUT_BYTES + len(other.get("key", ""))
        if self.room < 0 and numbers is not None:
            self.send(last=False)
            self._counts[0] = 0

    def _options(self, emitted: Emitted) -> Head:
        options: Head = {"key": emitted.key, "to": emitted.to}
        # Encoded here, so that what cannot be sent fails this call alone.
        text = _json_text.encode([emitted.meta, emitted.key, emitted.to, emitted.ext])
        if len(text) > _MAX_META_BYTES:
            raise ValueError("an output's key and meta may take 1 MiB; put the rest in its value")
        if emitted.meta:
            options["meta"] = _json_text.decode(text)[0]
            self.room -= len(text)
        return {name: option for name, option in options.items() if option is not None}

    def _encode(self, value: Any) -> tuple[str, bytes | str]:
        """The extension, and the bytes or the name of a file in the outbox."""
        if isinstance(value, str):
            return ".txt", self._place(value.encode())
        if isinstance(value, (dict, list, tuple, int, float)):
            return ".json", self._place(_json_text.encode(value))
        if isinstance(value, (bytes, bytearray, memoryview)):
            view = memoryview(value)
            return "", self._place(view if view.c_contiguous else view.tobytes())
        if isinstance(value, os.PathLike):
            path = os.fsdecode(value)
            return _extension(path), self._workdir.hand_over(path)
        if isinstance(value, Document):
            return value.extension, self._encode(value.path)[1]
        numpy = sys.modules.get("numpy")
        if numpy and isinstance(value, numpy.generic):
            return ".json", _json_text.encode(value)
        if numpy and isinstance(value, numpy.ndarray):
            return ".npy", self._encode_array(value)
        raise TypeError(
            f"cannot store a {type(value).__name__}; return bytes, str, a number, a dict, a list, "
            "a NumPy array, or the Path of a file that you wrote"
        )

    def _place(self, data: bytes | memoryview) -> bytes | str:
        if memoryview(data).nbytes <= INLINE_BYTES:
            return bytes(data)
        return self._workdir.write_output(lambda file: file.write(data))

    def _encode_array(self, array: Any) -> bytes | str:
        from . import _arrays

        if array.nbytes > INLINE_BYTES:
            return self._workdir.write_output(lambda file: _arrays.write(array, file))
        return _arrays.encode(array)

    def send(self, last: bool) -> tuple[Pieces, bool]:
        """Returns the frame's outputs, and whether they are pickles."""
        times, length = self.times, self.payload.tell()
        self.payload.seek(0)
        payload = self.payload.read(length)
        self.payload.seek(0)
        pieces = Pieces(payload, self.sizes[:])
        calls = len(times) - 1
        counts = [1] * (calls + 1)
        for call, count in self._counts.items():
            counts[call] = count
        are_pickles = (
            self._may_pickle
            and any(self._encoders.get(kind) for kind in (dict, list))
            and any(piece[:1] == _PICKLE_START for piece in pieces)
        )
        head = {
            "op": "results",
            "calls": calls,
            "extension": self.extension or "",
            "others": self._others,
            "errors": self._errors,
            "observed": self._facts(),
            "pickles": are_pickles,
            "last": last,
        }
        table = [*map(sub, times[1:], times), *counts[:calls], *self.sizes]
        self._channel.send(head, table, payload)
        if not last:
            self.calls_sent += calls
            self.room = FRAME_BYTES
            del times[:-1]
            for part in (self.sizes, self._others, self._errors, self._counts):
                part.clear()
        return pieces, are_pickles
