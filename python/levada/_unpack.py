"""Turns the `replies` of a filter that was run by hand into files. It is run on its own."""

from __future__ import annotations

import json
import struct
import sys
from pathlib import Path

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Iterator
    from typing import Any, BinaryIO

_LISTED = 10
_SHOWN_BYTES = 2000


def _outputs(replies: BinaryIO) -> Iterator[tuple[dict[str, Any], bytes]]:
    while header := replies.read(16):
        head_bytes, table_bytes, _ = struct.unpack("<4xIII", header)
        head = json.loads(replies.read(head_bytes))
        table = struct.unpack(f"<{table_bytes // 8}Q", replies.read(table_bytes))
        for _, message in head.get("errors", ()):
            sys.exit(message)
        others = dict(head.get("others", ()))
        for at, size in enumerate(table[2 * head.get("calls", 0) :]):
            yield {"extension": head.get("extension", ""), **others.get(at, {})}, replies.read(size)


def _unpack(folder: Path, extension: str | None) -> list[tuple[Path, dict[str, Any]]]:
    made = []
    with (folder / "replies").open("rb") as replies:
        for number, (detail, data) in enumerate(_outputs(replies), 1):
            path = folder / "outputs" / f"{number}{extension or detail['extension'] or ''}"
            if detail.get("file"):
                (folder / "out" / detail["file"]).rename(path)
            else:
                path.write_bytes(data)
            made.append((path, detail))
    return made


def main(folder: Path, extension: str | None = None) -> None:
    made = _unpack(folder, extension)
    lines = [] if made else ["the filter gave no output"]
    for path, detail in made[:_LISTED]:
        own = {name: detail[name] for name in ("to", "key", "meta") if detail.get(name)}
        lines.append(f"output: {path} {json.dumps(own) if own else ''}".rstrip())
    if len(made) > _LISTED:
        lines.append(f"and {len(made) - _LISTED} more beside them")
    if len(made) == 1 and made[0][0].is_file() and made[0][0].stat().st_size <= _SHOWN_BYTES:
        text = made[0][0].read_bytes().decode(errors="replace")
        if "\ufffd" not in text and "".join(text.split()).isprintable():
            lines.append(text.rstrip("\n"))
    print(*lines, sep="\n", file=sys.stderr)


if __name__ == "__main__":
    main(Path(sys.argv[1]).resolve(), *sys.argv[2:3])
