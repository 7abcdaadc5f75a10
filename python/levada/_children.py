"""What a child process may read and write, judged by its command line."""

from __future__ import annotations

import glob
import os
import re

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Iterator

_WORD = re.compile(r""">+|"[^"]*"|'[^']*'|[^\s<>|&;()=,`"']+""")
_BEFORE_OUTPUT = re.compile(r">+|-o|--?out(put)?(-?(file|dir))?|of")
_SCRIPTS = (".py", ".sh", ".R", ".r", ".pl", ".awk", ".rb", ".js", ".jl", ".lua")


def uses(arguments: list[str], folder: str) -> Iterator[tuple[str, str]]:
    """Each kind of use, or "output", with an absolute path or the name of a program."""
    if arguments and os.sep not in arguments[0]:
        yield "program", arguments[0]
    previous = ""
    for argument in arguments:
        is_whole = os.path.lexists(os.path.join(folder, argument))
        for word in [argument] if is_whole else _WORD.findall(argument):
            word = word.strip("\"'")
            # Even what looks like an output may be read, as by `grep '>' reads.fa`.
            if word:
                yield from _named_by(word, folder)
            if _BEFORE_OUTPUT.fullmatch(previous):
                yield "output", os.path.normpath(os.path.join(folder, word))
            previous = word


def _named_by(word: str, folder: str) -> Iterator[tuple[str, str]]:
    path = os.path.normpath(os.path.join(folder, word))
    if os.path.isfile(path):
        yield "script" if path.endswith(_SCRIPTS) or os.access(path, os.X_OK) else "file", path
    elif os.path.isdir(path):
        if word.strip("./"):
            yield "tree", path
    elif "*" in os.path.basename(word) and (matches := glob.glob(path)):
        yield "folder", os.path.dirname(path)
        yield from (("file", match) for match in matches)
    elif os.path.isfile(module := os.path.join(folder, word.replace(".", os.sep) + ".py")):
        yield "script", module
    if os.sep not in word:
        places = (os.path.join(place, word) for place in os.get_exec_path())
        if any(map(os.path.isfile, places)):
            yield "program", word
