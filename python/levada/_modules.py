"""The project's modules, read once and parsed: what each top-level statement binds and uses."""

from __future__ import annotations

import _frozen_importlib_external as external
import ast
import os
import sys

from ._imports import is_standard
from ._uses import stamp_of

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Iterable, Iterator

DEFINITIONS = (ast.FunctionDef, ast.AsyncFunctionDef, ast.ClassDef)
IMPORTS = (ast.Import, ast.ImportFrom)


class Mistake(Exception):
    """Something in the project's code that keeps a step from running, in words for its author."""


def dotted(node: ast.AST) -> tuple[str, ...] | None:
    """The parts of `a.b.c`."""
    if isinstance(node, ast.Name):
        return (node.id,)
    if isinstance(node, ast.Attribute) and (base := dotted(node.value)):
        return (*base, node.attr)
    return None


def at_import(node: ast.AST) -> Iterator[ast.AST]:
    """The nodes of a statement that are evaluated with it: all but the bodies of functions."""
    yield node
    is_function = isinstance(node, (ast.FunctionDef, ast.AsyncFunctionDef, ast.Lambda))
    for field, value in ast.iter_fields(node):
        if not (is_function and field == "body"):
            for child in value if isinstance(value, list) else [value]:
                if isinstance(child, ast.AST):
                    yield from at_import(child)


def _bound_by(node: ast.AST) -> Iterator[str]:
    if isinstance(node, DEFINITIONS):
        yield node.name
    elif isinstance(node, IMPORTS):
        yield from ((alias.asname or alias.name).partition(".")[0] for alias in node.names)
    elif isinstance(node, ast.Name) and not isinstance(node.ctx, ast.Load):
        yield node.id
    else:
        for child in ast.iter_child_nodes(node):
            yield from _bound_by(child)


def _as_imported(body: Iterable[ast.stmt], typing_only: list[ast.stmt]) -> Iterator[ast.stmt]:
    """The statements that an import runs, with one name to each import statement."""
    for node in body:
        if isinstance(node, ast.If) and (dotted(node.test) or ("",))[-1] == "TYPE_CHECKING":
            typing_only.extend(_as_imported(node.body, typing_only))
            yield from _as_imported(node.orelse, typing_only)
        elif isinstance(node, ast.If) and ast.dump(node.test) == _IS_MAIN:
            yield from _as_imported(node.orelse, typing_only)
        elif isinstance(node, ast.Import):
            yield from (ast.copy_location(ast.Import([alias]), node) for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            for alias in node.names:
                yield ast.copy_location(ast.ImportFrom(node.module, [alias], node.level), node)
        else:
            yield node


_IS_MAIN = ast.dump(ast.parse("__name__ == '__main__'", mode="eval").body)


class Module:
    def __init__(self, name: str, path: str, shown: str) -> None:
        self.name = name
        self.path = path
        #: The path as messages and ingredients give it.
        self.shown = shown
        self.stamp = stamp_of(path)
        try:
            with open(path, "rb") as file:
                self.source = external.decode_source(file.read()).removeprefix("\ufeff")
            tree = ast.parse(self.source, path)
            # Some mistakes, such as `return` outside a function, only show here.
            compile(tree, path, "exec", dont_inherit=True)
        except SyntaxError as error:
            line = f"\n    {error.text.strip()}" if error.text else ""
            raise Mistake(f"{shown}:{error.lineno or 1}: {error.msg}{line}") from None
        except OSError as error:
            raise Mistake(f"cannot read {shown}: {error.strerror}") from None
        except (ValueError, RecursionError, MemoryError) as error:
            raise Mistake(f"cannot read {shown}: {error}") from None
        self.typing_only: list[ast.stmt] = []
        self.statements = list(_as_imported(tree.body, self.typing_only))
        self.binders: dict[str, list[ast.stmt]] = {}
        for statement in self.statements:
            for bound in set(_bound_by(statement)):
                self.binders.setdefault(bound, []).append(statement)

    def typing_binders(self, name: str) -> list[ast.stmt]:
        return [node for node in self.typing_only if name in _bound_by(node)]

    def imports(self, node: ast.Import | ast.ImportFrom) -> Iterator[tuple[str, str, str]]:
        """For each name: what is bound, the dotted name that it stands for, and what is loaded."""
        for alias in node.names:
            if isinstance(node, ast.Import):
                top = alias.name.partition(".")[0]
                yield alias.asname or top, alias.name if alias.asname else top, alias.name
                continue
            package = self.name.split(".")
            drop = node.level - self.path.endswith(os.sep + "__init__.py")
            base = package[: max(len(package) - drop, 0)] if node.level else []
            target = ".".join(filter(None, (*base, node.module, alias.name)))
            yield alias.asname or alias.name, target, target


class Project:
    """Finds modules as the filter process will: in the standard library, then in the roots."""

    def __init__(self, folder: str, roots: list[str]) -> None:
        self._folder = folder
        self._roots = roots
        self._found: dict[str, Module | None] = {}
        self._standard = [path for path in sys.path if is_standard(path)]

    def modules(self) -> list[Module]:
        return [module for module in self._found.values() if module]

    def is_standard(self, name: str) -> bool:
        return (
            name in sys.builtin_module_names
            or name == "levada"
            or external.PathFinder.find_spec(name, self._standard) is not None
        )

    def entry(self, file: str) -> Module:
        """The module of a step's file, under another name if `import` would not find it."""
        path = os.path.normpath(os.path.join(self._folder, file))
        stem = os.path.splitext(os.path.relpath(path, self._roots[0]))[0]
        name = stem.removesuffix(os.sep + "__init__").replace(os.sep, ".")
        module = None if "." in stem else self.module(name)
        if module and module.path == path:
            return module
        name = "_levada_" + os.path.relpath(path, self._roots[0]).replace(".", "_")
        module = self._found[name] = self._found.get(name) or self._read(name, path)
        return module

    def module(self, name: str) -> Module | None:
        if name not in self._found:
            path = self._locate(name)
            self._found[name] = self._read(name, path) if path else None
        return self._found[name]

    def _locate(self, name: str) -> str | None:
        parts = name.split(".")
        if self.is_standard(parts[0]):
            return None
        for root in self._roots:
            base = os.path.join(root, *parts)
            for path in (os.path.join(base, "__init__.py"), base + ".py"):
                if os.path.isfile(path):
                    return path
        return None

    def _read(self, name: str, path: str) -> Module:
        return Module(name, path, os.path.relpath(path, self._folder))
