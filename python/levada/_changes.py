"""Which paths a command line would change, or take as links, if it is not given private ones."""

from __future__ import annotations

import glob
import os
import re
from itertools import dropwhile, takewhile

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Iterator

_QUOTED = re.compile(r"""'([^'\n]*)'|"([^"\n]*)["]""")
_BETWEEN_CALLS = ";|&()`\n"
_REDIRECTION = re.compile(r"[\d&]?>+[|&]?")
#: A brace after a quote ends a block, as in awk's `{print > "name"}`.
_WORD = rf"""(?:{_QUOTED.pattern}|(?!(?<=["'])}})[^\s"'<>{_BETWEEN_CALLS}])+"""
_TOKEN = re.compile(rf"{_REDIRECTION.pattern}|{_WORD}|[<{_BETWEEN_CALLS}]")
_BEFORE_PROGRAM = re.compile(r"if|then|elif|else|do|(.*/)?time|env|exec|nice|nohup|[!{]|\w+=.*")
_BEFORE_OUTPUT = re.compile(r">|-o|--?out(put)?(-?(file|dir))?")
_COMPRESSORS = re.compile(r"(g|bg|b|gun|bun)zip2?|(un)?(xz|pigz)")
_TO_OUTPUT = re.compile(r"-[a-z]*[clt][a-z]*|--(stdout|list|test)")
_IN_PLACE = re.compile(r"-[Ealnprsuwz]*i.*|--in-place.*")
_COPIES_LINKS = re.compile(r"-[a-zA-Z]*[rRaPd][a-zA-Z]*|--(recursive|archive|no-dereference)")
_MAKES_ARCHIVE = re.compile(r"-?[a-zA-Z]*c[a-zA-Z]*|--create")


def changes_by(arguments: list[str], folder: str) -> Iterator[tuple[str, str]]:
    """Each kind of change, with an absolute path."""
    here = folder
    for call in filter(None, [arguments, *(it for text in arguments[1:] for it in _calls(text))]):
        if call[0] in ("cd", "pushd"):
            places = [os.path.normpath(os.path.join(start, call[-1])) for start in (here, folder)]
            here = next(filter(os.path.isdir, places), places[0])
        for kind, word in [*_outputs(call), *_operands(call, here)]:
            # A `cd` may have been a subshell's, and a needless private copy does no harm.
            for start in [here] if kind in ("copied", "searched") else {here, folder}:
                path = os.path.normpath(os.path.join(start, word))
                if kind == "output":
                    yield kind, path
                    continue
                # With a slash at its end, a link is followed.
                if os.path.basename(word) in ("", "."):
                    path = os.path.join(path, "")
                yield from ((kind, match) for match in glob.glob(path) or [path])


def _calls(text: str) -> Iterator[list[str]]:
    """The words of each simple command, also of those in quotes, which may be for another shell."""
    call: list[str] = []
    for token in [match[0] for match in _TOKEN.finditer(text.replace("\\\n", " "))] + [";"]:
        if token in _BETWEEN_CALLS:
            yield list(dropwhile(_BEFORE_PROGRAM.fullmatch, call))
            call = []
            continue
        word = _QUOTED.sub(lambda it: it[1] or it[2] or "", token)
        if word != token and " " in word:
            yield from _calls(word)
        # A quoted `>` keeps its quotes, since it is no redirection.
        call.append(">" if _REDIRECTION.fullmatch(token) else token if word == ">" else word)


def _outputs(call: list[str]) -> Iterator[tuple[str, str]]:
    for previous, word in zip(["", *call], call):
        option, _, value = word.partition("=")
        if _BEFORE_OUTPUT.fullmatch(previous.rpartition("=")[2]):
            value = word
        elif not (value and (option == "of" or _BEFORE_OUTPUT.fullmatch(option))):
            continue
        # One name, or a list of them.
        yield from (("output", name) for name in dict.fromkeys([value, *value.split(",")]))


def _operands(call: list[str], folder: str) -> list[tuple[str, str]]:
    """Those that a well-known program would take as links, or change through them."""
    program = os.path.basename(call[0])
    words = [word for before, word in zip(call, call[1:]) if "<" not in (before, word)]
    words = list(takewhile(">".__ne__, words))
    operands = [word for word in words if word and not word.startswith("-")]
    if program in ("cp", "mv", "rsync") and operands:
        return _transfer(program, words, operands, folder)
    if program in ("tee", "touch", "truncate"):
        return [("output", word) for word in operands]
    if _COMPRESSORS.fullmatch(program) and not any(map(_TO_OUTPUT.fullmatch, words)):
        return [("moved", word) for word in operands]
    is_edit = program in ("sed", "perl") and any(map(_IN_PLACE.fullmatch, words))
    if is_edit or program in ("rm", "rmdir", "unlink", "mkdir"):
        return [("removed", word) for word in operands]
    if program == "tar" and words and _MAKES_ARCHIVE.fullmatch(words[0]):
        return [("copied", word) for before, word in zip(words, words[1:]) if before != "-C"]
    if program == "find":
        return _search(words, folder)
    return []


def _search(words: list[str], folder: str) -> list[tuple[str, str]]:
    """The folders in which `find` would stop at links, or change what it finds."""
    starts = list(takewhile(lambda it: it[:1] != "-", dropwhile("-L".__eq__, words)))
    actions = [words[at + 1 :] for at, word in enumerate(words[:-1]) if word.startswith("-exec")]
    changes = [change for action in actions for change in _operands(action, folder)]
    if "-delete" in words or any(word == "{}" and kind != "copied" for kind, word in changes):
        return [("moved", word) for word in starts]
    return [] if "-L" in words else [("searched", word) for word in starts]


def _transfer(
    program: str, words: list[str], operands: list[str], folder: str
) -> list[tuple[str, str]]:
    """The sources of `cp` and its like, and the names that they land on."""
    target = operands[0] if "-t" in words else operands[-1]
    sources = operands[1:] if "-t" in words else operands[:-1]
    landings = [target]
    if os.path.isdir(os.path.join(folder, target)) and "-T" not in words:
        # Only to `rsync` does a last slash mean the folder's content.
        names = [word if program == "rsync" else word.rstrip("/") for word in sources]
        found = [it for name in names for it in glob.glob(os.path.join(folder, name)) or [name]]
        landings = [os.path.join(target, glob.escape(os.path.basename(it))) for it in found]
    changes = [("moved", word) for word in landings + (sources if program == "mv" else [])]
    if program == "rsync" or (program == "cp" and any(map(_COPIES_LINKS.fullmatch, words))):
        changes += [("copied", word) for word in sources]
    return changes
