"""What a child process may read and write, judged by its command line."""

from __future__ import annotations

import glob
import os
import re
from itertools import takewhile

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable, Iterator

_WORD = re.compile(r""">+|\bof=|"[^"]*"|'[^']*'|[^\s<>|&;()=,`"']+""")
_BEFORE_OUTPUT = re.compile(r">+|-o|--?out(put)?(-?(file|dir))?|of=")
_SCRIPTS = (".py", ".sh", ".R", ".r", ".pl", ".awk", ".rb", ".js", ".jl", ".lua")
_SCRIPT_BYTES = 1 << 20
_BETWEEN_CALLS = re.compile(r"[;|&\n()`]|\b(?:then|do|else|time) ")
_COMMENT = re.compile(r"(^|\s)#.*")
_PRODUCT = re.compile(r"(?<!\S)\*+(?!\S)")
_COMPRESSORS = re.compile(r"(g|bg|b|gun|bun)zip2?|(un)?(xz|pigz)")
_TO_OUTPUT = re.compile(r"-[a-z]*[clt][a-z]*|--(stdout|list|test)")
_COPIES_LINKS = re.compile(r"-[a-zA-Z]*[rRaPd][a-zA-Z]*|--(recursive|archive|no-dereference)")
_MAKES_ARCHIVE = re.compile(r"-?[a-zA-Z]*c[a-zA-Z]*|--create")


def uses(
    arguments: list[str], folder: str, is_own: Callable[[str], bool]
) -> Iterator[tuple[str, str]]:
    """Each kind of use or change, with an absolute path or the name of a program."""
    found = list(_reads(arguments, folder))
    changes = list(_changes(arguments, folder))
    for script in [name for kind, name in found if kind == "script"]:
        # The worker finds what the project's scripts read.
        if (is_made := is_own(script)) or script.endswith(".sh"):
            with open(script, errors="replace") as file:
                text = _COMMENT.sub("", file.read(_SCRIPT_BYTES))
            is_shell = script.endswith(".sh") or not script.endswith(_SCRIPTS)
            if "\0" not in text:
                call = ["sh", text if is_shell else _PRODUCT.sub("", text)]
                found += _reads(call, folder) if is_made else ()
                changes += _changes(call, folder) if is_shell else ()
    yield from found + changes


def _words(text: str) -> list[str]:
    """A quoted `>` keeps its quotes, since it is no redirection."""
    return [word if word[1:2] == ">" else word.strip("\"'") for word in _WORD.findall(text)]


def _all_words(arguments: list[str], folder: str) -> Iterator[str]:
    for argument in arguments:
        is_whole = os.path.lexists(os.path.join(folder, argument))
        yield from [argument] if is_whole else _words(argument)


def _reads(arguments: list[str], folder: str) -> Iterator[tuple[str, str]]:
    if arguments and os.sep not in arguments[0]:
        yield "program", arguments[0]
    # Even what looks like an output may be read, as by `grep '>' reads.fa`.
    for word in filter(None, dict.fromkeys(_all_words(arguments, folder))):
        yield from _named_by(word, folder)


def _changes(arguments: list[str], folder: str) -> Iterator[tuple[str, str]]:
    calls = [_words(call) for text in arguments[1:] for call in _BETWEEN_CALLS.split(text)]
    has_moved = False
    for call in filter(None, [arguments, *calls]):
        has_moved |= call[0] in ("cd", "pushd")
        for kind, word in _unfollowed(os.path.basename(call[0]), call[1:]):
            if word.strip("./") and not (has_moved and kind == "searched"):
                path = os.path.normpath(os.path.join(folder, word))
                # With a slash at its end, a link is followed.
                path = os.path.join(path, "") if word.endswith(("/", "/.")) else path
                yield from ((kind, match) for match in glob.glob(path) or [path])
    words = list(_all_words(arguments, folder))
    for previous, word in zip(words, words[1:]):
        if _BEFORE_OUTPUT.fullmatch(previous):
            yield "output", os.path.normpath(os.path.join(folder, word))


def _unfollowed(program: str, words: list[str]) -> list[tuple[str, str]]:
    """The operands that a well-known program would take as links, or change through them."""
    words = list(takewhile(lambda word: not word.startswith(">"), words))
    operands = [word for word in words if not word.startswith("-")]
    sources = operands[1:] if "-t" in words else operands[:-1]
    if program == "mv":
        return [("moved", word) for word in sources]
    if _COMPRESSORS.fullmatch(program) and not any(map(_TO_OUTPUT.fullmatch, words)):
        return [("moved", word) for word in operands]
    if program == "rm" or (program == "sed" and any(word.startswith("-i") for word in words)):
        return [("removed", word) for word in operands]
    if program == "rsync" or (program == "cp" and any(map(_COPIES_LINKS.fullmatch, words))):
        return [("copied", word) for word in sources]
    if program == "tar" and words and _MAKES_ARCHIVE.fullmatch(words[0]):
        return [("copied", word) for before, word in zip(words, words[1:]) if before != "-C"]
    if program == "find":
        return [("searched", word) for word in takewhile(lambda it: it[:1] != "-", words)]
    return []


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
