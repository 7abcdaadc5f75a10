"""What a child process may read and write, judged by its command line."""

from __future__ import annotations

import glob
import os
import re

from ._changes import changes_by

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable, Iterator

_WORD = re.compile(r"""'[^']*'|"[^"]*"|[^\s<>|&;()=,`"']+""")
_SCRIPTS = (".py", ".sh", ".R", ".r", ".pl", ".awk", ".rb", ".js", ".jl", ".lua")
_SCRIPT_BYTES = 1 << 20
_COMMENT = re.compile(r"(^|\s)#.*")
_PRODUCT = re.compile(r"(?<!\S)\*+(?!\S)")


def uses(
    arguments: list[str], folder: str, is_own: Callable[[str], bool]
) -> Iterator[tuple[str, str]]:
    """Each kind of use or change, with an absolute path or the name of a program."""
    found = list(_reads(arguments, folder))
    changes = list(changes_by(arguments, folder))
    for script in [name for kind, name in found if kind == "script"]:
        # The worker finds what the project's scripts read.
        if (is_made := is_own(script)) or script.endswith(".sh"):
            with open(script, errors="replace") as file:
                text = _COMMENT.sub("", file.read(_SCRIPT_BYTES))
            is_shell = script.endswith(".sh") or not script.endswith(_SCRIPTS)
            if "\0" not in text:
                call = ["sh", text if is_shell else _PRODUCT.sub("", text)]
                found += _reads(call, folder) if is_made else ()
                changes += changes_by(call, folder) if is_shell else ()
    yield from found + changes


def _all_words(arguments: list[str], folder: str) -> Iterator[str]:
    for argument in arguments:
        is_whole = os.path.lexists(os.path.join(folder, argument))
        yield from [argument] if is_whole else (it.strip("\"'") for it in _WORD.findall(argument))


def _reads(arguments: list[str], folder: str) -> Iterator[tuple[str, str]]:
    if arguments and os.sep not in arguments[0]:
        yield "program", arguments[0]
    # Even what looks like an output may be read, as by `grep '>' reads.fa`.
    for word in filter(None, dict.fromkeys(_all_words(arguments, folder))):
        yield from _named_by(word, folder)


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
