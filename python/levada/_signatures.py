"""Finds the arguments of a step's function or class: from its text, or else by importing it."""

from __future__ import annotations

import ast

from ._modules import Mistake

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

    from ._modules import Module, Project

    #: By part: "call", and for a class "start" and perhaps "finish".
    Signatures = dict[str, "Signature"]

_METHODS = {"start": "__init__", "call": "__call__", "finish": "finish"}


class Parameter:
    def __init__(self, name: str, kind: str, annotation: ast.expr | None, optional: bool) -> None:
        self.name = name
        #: One of the names of `inspect.Parameter`'s kinds.
        self.kind = kind
        self.annotation = annotation
        self.optional = optional


class Signature:
    def __init__(self, module: Module, line: int, name: str, parameters: list[Parameter]) -> None:
        self.module = module
        self.place = f"{module.shown}:{line}"
        self.name = name
        self.parameters = parameters


def from_text(module: Module, name: str, may_guess: bool) -> Signatures | None:
    """None unless the text settles it. A guess disregards decorators and base classes."""
    binders = module.binders.get(name, [])
    node = binders[-1] if binders else None
    if isinstance(node, ast.AsyncFunctionDef):
        raise Mistake(
            f"{module.shown}:{node.lineno}: `{name}` is async; "
            "use a plain function that calls `asyncio.run`"
        )
    if isinstance(node, ast.FunctionDef) and (may_guess or not node.decorator_list):
        return {"call": _of_definition(module, node, name, is_method=False)}
    if not isinstance(node, ast.ClassDef):
        return None
    methods = {
        part.name: part
        for part in node.body
        if isinstance(part, ast.FunctionDef) and (may_guess or not part.decorator_list)
    }
    is_plain = not (node.bases or node.keywords or node.decorator_list) and all(
        (isinstance(part, ast.FunctionDef) and part.name in methods) or isinstance(part, ast.Expr)
        for part in node.body
    )
    if "__call__" not in methods or "__new__" in methods or not (is_plain or may_guess):
        return None
    found = {"start": Signature(module, node.lineno, name, [])}
    for part, method in _METHODS.items():
        if method in methods:
            found[part] = _of_definition(module, methods[method], f"{name}.{method}", True)
    return found


def _of_definition(module: Module, node: ast.FunctionDef, name: str, is_method: bool) -> Signature:
    given = node.args
    ordered = [*given.posonlyargs, *given.args]
    required = len(ordered) - len(given.defaults)
    parameters = [
        Parameter(
            arg.arg,
            "POSITIONAL_ONLY" if arg in given.posonlyargs else "POSITIONAL_OR_KEYWORD",
            arg.annotation,
            at >= required,
        )
        for at, arg in enumerate(ordered)
    ][is_method:]
    for at, arg in enumerate(given.kwonlyargs):
        optional = given.kw_defaults[at] is not None
        parameters.append(Parameter(arg.arg, "KEYWORD_ONLY", arg.annotation, optional))
    if given.kwarg:
        parameters.append(Parameter(given.kwarg.arg, "VAR_KEYWORD", given.kwarg.annotation, True))
    return Signature(module, node.lineno, name, parameters)


def from_object(project: Project, module: Module, name: str, entry: Any) -> Signatures:
    import inspect

    line = module.binders[name][-1].lineno if name in module.binders else 1

    def signature(function: Any, shown: str, is_method: bool) -> Signature:
        try:
            parameters = list(inspect.signature(function).parameters.values())[is_method:]
        except (TypeError, ValueError):
            raise Mistake(
                f"{module.shown}:{line}: cannot tell the arguments of `{shown}`; "
                "name a plain function or class"
            ) from None
        home = project.module(getattr(function, "__module__", None) or module.name) or module
        found = [
            Parameter(p.name, p.kind.name, _as_text(p.annotation), p.default is not p.empty)
            for p in parameters
            if p.kind is not p.VAR_POSITIONAL
        ]
        result = Signature(module, line, shown, found)
        result.module = home
        return result

    if not inspect.isclass(entry):
        return {"call": signature(entry, name, False)}
    if "__call__" not in dir(entry):
        raise Mistake(
            f"{module.shown}:{line}: class `{name}` needs a `__call__` method, "
            "which is given each document"
        )
    found = {"start": signature(entry, name, False)}
    for part in ("call", "finish"):
        method = getattr(entry, _METHODS[part], None)
        if method is not None:
            static = inspect.getattr_static(entry, _METHODS[part])
            takes_self = not isinstance(static, (staticmethod, classmethod))
            found[part] = signature(method, f"{name}.{_METHODS[part]}", takes_self)
    return found


def _as_text(annotation: object) -> ast.expr:
    import inspect

    is_text = isinstance(annotation, str)
    return ast.Constant(str(annotation) if is_text else inspect.formatannotation(annotation))
