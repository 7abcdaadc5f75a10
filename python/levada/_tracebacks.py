"""An exception as its filter's author should see it."""

from __future__ import annotations

import linecache
import os
import traceback

_OURS = os.path.dirname(__file__) + os.sep
_MAX_CHARACTERS = 32_000


def explain(error: BaseException, sources: dict[str, str]) -> str:
    """The traceback without the runtime's frames, quoting the code as it ran."""
    for path, source in sources.items():
        if path not in linecache.cache:
            linecache.cache[path] = (len(source), None, source.splitlines(keepends=True), path)
    report = traceback.TracebackException.from_exception(error)
    raised_in = report.stack[-1].filename if report.stack else ""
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
    if raised_in.startswith(_OURS) and text.find("Out of range float") >= 0:
        text += "\nJSON has no NaN or infinity; put None in its place, or return a NumPy array"
    elif not report.stack and raised_in.startswith(_OURS):
        text = f"an argument could not be decoded, or the result encoded: {text}"
    if len(text) > _MAX_CHARACTERS:
        text = f"{text[: _MAX_CHARACTERS // 2]}\n[...]\n{text[-_MAX_CHARACTERS // 2 :]}"
    return text.encode(errors="backslashreplace").decode()
