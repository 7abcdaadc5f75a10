"""The files and variables that reached code spells out. C code opens files unseen."""

from __future__ import annotations

import ast
import os
from functools import cache
from itertools import islice

from ._links import below
from ._modules import dotted

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable, Iterable, Iterator

    from ._modules import Module
    from ._reach import Reach
    from ._wire import Head

#: Stands for a part of a path that is only known at run time.
_UNKNOWN = "\0"
_LONGEST_PATH = 1024
_DEEPEST = 10
#: With more, their folder counts as a whole.
_MOST_MATCHES = 100
_JOINS = {"join", "Path", "PurePath", "PosixPath"}
_KEEPS = {"str", "fspath", "abspath", "realpath", "resolve", "absolute", "expanduser", "encode"}
#: The user's variables that these names obey.
_OBEYED = {
    "TZ": "astimezone ctime fromtimestamp localtime mktime now timestamp today tzname",
    "HOME": "expanduser home",
    "USER LOGNAME": "getuser",
    "LANG LANGUAGE LC_ALL LC_COLLATE LC_MONETARY LC_NUMERIC LC_TIME": "getlocale setlocale",
}


def variables(reach: Reach) -> list[str]:
    words = reach.words()
    names = {
        name for key, users in _OBEYED.items() if words & {*users.split()} for name in key.split()
    }
    if words & {"environ", "getenv", "expandvars"}:
        nodes = (node for statement in reach.statements for node in ast.walk(statement))
        texts = (node.value for node in nodes if isinstance(node, ast.Constant))
        for text in texts:
            if isinstance(text, str):
                spaced = "".join(c if c.isalnum() or c == "_" else " " for c in text[:200])
                names.update(filter(str.isupper, spaced.split()))
    return sorted(names)


def paths(reach: Reach, params: Head, project: str) -> list[tuple[str, str]]:
    """The kind and path of each thing that exists, and that the code or a param spells."""
    texts = {(project, text) for text in _texts(list(params.values()))}
    for statement, module in reach.statements.items():
        speller = _Speller(module, statement, params)
        for node in _survey(statement)[0]:
            if (text := speller.spell(node, _DEEPEST))[:1] != _UNKNOWN:
                texts |= {(project, text), (os.path.dirname(module.path), text)}
    found = {use for folder, text in texts for use in _existing(folder, text)}
    return sorted(use for use in found if use[1].isprintable())


@cache
def _survey(statement: ast.stmt) -> tuple[list[ast.AST], dict[str, ast.expr]]:
    """The expressions in it that might be paths, and the values that it gives to names."""
    nodes = list(ast.walk(statement))
    kinds = (ast.Constant, ast.JoinedStr, ast.BinOp, ast.Call)
    return [node for node in nodes if isinstance(node, kinds)], dict(_assignments(nodes))


def _texts(value: object) -> Iterator[str]:
    if isinstance(value, str):
        yield value
    elif isinstance(value, (list, dict)):
        for item in value.values() if isinstance(value, dict) else value:
            yield from _texts(item)


def _existing(folder: str, text: str) -> Iterator[tuple[str, str]]:
    known = text.partition(_UNKNOWN)[0]
    if not known or len(text) > _LONGEST_PATH:
        return
    path = os.path.normpath(os.path.join(folder, os.path.expanduser(known) + text[len(known) :]))
    if known == text:
        if os.path.isfile(path):
            yield "file", path
        # A plain word is too often both a folder's name and something else.
        elif os.path.splitext(path)[1] and os.path.isdir(path) and not below(folder, path):
            yield "tree", path
        return
    parent = os.path.dirname(path.partition(_UNKNOWN)[0])
    if os.path.isdir(parent) and not below(folder, parent):
        import glob

        matches = glob.iglob("*".join(map(glob.escape, path.split(_UNKNOWN))))
        files = list(islice(filter(os.path.isfile, matches), _MOST_MATCHES + 1))
        if len(files) > _MOST_MATCHES:
            yield "tree", parent
        else:
            yield from (("file", file) for file in files)


class _Speller:
    """Works out the text of expressions such as `HERE / "tables" / f"{key}.h5"`."""

    def __init__(self, module: Module, statement: ast.stmt, params: Head) -> None:
        self._module = module
        self._params = params
        self._locals = _survey(statement)[1]

    def spell(self, node: ast.AST, depth: int) -> str:
        def part(inner: ast.AST) -> str:
            return self.spell(inner, depth - 1)[: _LONGEST_PATH + 1] if depth else _UNKNOWN

        if isinstance(node, ast.Constant) and isinstance(node.value, (str, bytes)):
            return node.value if isinstance(node.value, str) else os.fsdecode(node.value)
        if isinstance(node, ast.Name):
            if node.id == "__file__":
                return self._module.path
            if isinstance(param := self._params.get(node.id), str):
                return param
            globals_ = dict(_assignments(self._module.binders.get(node.id, ())))
            value = self._locals.get(node.id) or globals_.get(node.id)
            return part(value) if value else _UNKNOWN
        if isinstance(node, ast.FormattedValue):
            return part(node.value)
        if isinstance(node, ast.JoinedStr):
            return "".join(map(part, node.values))
        if isinstance(node, ast.Attribute) and node.attr == "parent":
            return os.path.dirname(part(node.value)) or _UNKNOWN
        if isinstance(node, ast.BinOp) and isinstance(node.op, ast.Mod):
            return part(node.left).replace("%s", _UNKNOWN).replace("%d", _UNKNOWN)
        if isinstance(node, ast.BinOp) and isinstance(node.op, (ast.Add, ast.Div)):
            left = part(node.left)
            if left.startswith(_UNKNOWN):
                return _UNKNOWN
            right = part(node.right)
            return left + right if isinstance(node.op, ast.Add) else os.path.join(left, right)
        return _called(node, part) if isinstance(node, ast.Call) else _UNKNOWN


def _called(call: ast.Call, part: Callable[[ast.AST], str]) -> str:
    owner = call.func.value if isinstance(call.func, ast.Attribute) else None
    name = getattr(call.func, "attr", None) or getattr(call.func, "id", None)
    if owner and (dotted(owner) or ("",))[-1] in ("os", "path", "osp", "pathlib"):
        owner = None
    if owner and name == "format":
        first, *rest = part(owner).split("{")
        return _UNKNOWN.join([first, *(piece.partition("}")[2] for piece in rest)])
    if owner and name in _KEEPS:
        return part(owner)
    if owner and name in ("joinpath", "with_name"):
        start = part(owner) if name == "joinpath" else os.path.dirname(part(owner))
        return os.path.join(start, *map(part, call.args))
    if owner or not call.args:
        return _UNKNOWN
    if name == "dirname":
        return os.path.dirname(part(call.args[0])) or _UNKNOWN
    return os.path.join(*map(part, call.args)) if name in _JOINS | _KEEPS else _UNKNOWN


def _assignments(nodes: Iterable[ast.AST]) -> Iterator[tuple[str, ast.expr]]:
    for node in nodes:
        if isinstance(node, (ast.Assign, ast.AnnAssign)) and node.value:
            for target in node.targets if isinstance(node, ast.Assign) else [node.target]:
                if isinstance(target, ast.Name):
                    yield target.id, node.value
