"""An exception as its filter's author should see it."""

from __future__ import annotations

import linecache
import os
import traceback

from ._imports import is_installed

_OURS = os.path.dirname(__file__) + os.sep
_ENCODERS = ("add", "encoder", "encode", "_encode_long_text")
_MAX_CHARACTERS = 32_000


def explain(error: BaseException, sources: dict[str, str], has_inputs: bool = False) -> str:
    """The traceback without the runtime's frames, quoting the code as it ran."""
    for path, source in sources.items():
        if path not in linecache.cache:
            linecache.cache[path] = (len(source), None, source.splitlines(keepends=True), path)
    report = traceback.TracebackException.from_exception(error)
    is_ours = all(is_installed(frame.filename) for frame in report.stack)
    is_encoding = any(frame.name in _ENCODERS for frame in report.stack)
    pending = [report]
    while pending:
        part = pending.pop()
        part.stack[:] = [
            frame
            for frame in part.stack
            if not frame.filename.startswith((_OURS, "<frozen importlib"))
        ]
        linked = (part.__cause__, part.__context__, *(getattr(part, "exceptions", None) or ()))
        pending.extend(other for other in linked if other is not None)
    text = "".join(report.format()).rstrip()
    if is_ours and "Out of range float" in text:
        text += "\nJSON has no NaN or infinity; put None in its place, or return a NumPy array"
    elif has_inputs and is_ours and not is_encoding and not isinstance(error, UnicodeEncodeError):
        text += " (an input could not be decoded; check its argument's annotation)"
    if len(text) > _MAX_CHARACTERS:
        text = f"{text[: _MAX_CHARACTERS // 2]}\n[...]\n{text[-_MAX_CHARACTERS // 2 :]}"
    return text.encode(errors="backslashreplace").decode()
