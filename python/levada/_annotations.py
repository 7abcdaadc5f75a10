"""Reads from an annotation's text how its argument is to be decoded."""

from __future__ import annotations

import ast

from ._modules import IMPORTS, dotted

TYPE_CHECKING = False
if TYPE_CHECKING:
    from ._modules import Module, Project

    #: A type's last name, and the last of its parameters if it has any.
    Type = tuple[str, "Type | None"]

_UNKNOWN: Type = ("", None)
#: Aliases are followed this far, since they may be circular.
_MAX_DEPTH = 16

_SHAPES = {
    **dict.fromkeys(("", "Iterable", "Sequence", "Collection", "Reversible"), "lazy"),
    **dict.fromkeys(("Iterator", "Generator"), "iterator"),
    **dict.fromkeys(("list", "List", "MutableSequence"), "list"),
    **dict.fromkeys(("tuple", "Tuple"), "tuple"),
    **dict.fromkeys(("set", "Set"), "set"),
    **dict.fromkeys(("dict", "Dict", "Mapping", "MutableMapping"), "dict"),
}
_FORMS = {
    **{name: name for name in ("bytes", "str", "int", "float", "bool", "memoryview")},
    **{name: "json" for name, shape in _SHAPES.items() if shape in ("list", "dict")},
    **dict.fromkeys(("ndarray", "NDArray"), "array"),
    **dict.fromkeys(("Path", "PosixPath", "PathLike"), "path"),
    "Document": "document",
}


def decoding(
    project: Project, module: Module, annotation: ast.expr | None, is_collection: bool
) -> tuple[str, str | None] | None:
    """The form of each document and the shape of a collection; None if it cannot hold one."""
    name, item = _resolve(project, module, annotation, _MAX_DEPTH)
    if not is_collection:
        return _FORMS.get(name, "auto"), None
    if name in _FORMS and name not in _SHAPES:
        return None
    return _FORMS.get((item or _UNKNOWN)[0], "auto"), _SHAPES.get(name, "lazy")


def _resolve(project: Project, module: Module, node: ast.expr | None, depth: int) -> Type:
    def inner(part: ast.expr) -> Type:
        return _resolve(project, module, part, depth - 1)

    def optional(parts: list[ast.expr]) -> Type:
        types = {inner(part) for part in parts} - {("None", None)}
        return types.pop() if len(types) == 1 else _UNKNOWN

    if node is None or depth == 0:
        return _UNKNOWN
    if isinstance(node, ast.Constant):
        try:
            is_text = isinstance(node.value, str)
            return (
                inner(ast.parse(str(node.value), mode="eval").body) if is_text else ("None", None)
            )
        except SyntaxError:
            return _UNKNOWN
    if isinstance(node, ast.BinOp):
        return optional([node.left, node.right])
    if isinstance(node, ast.Subscript):
        name = inner(node.value)[0]
        parts = node.slice.elts if isinstance(node.slice, ast.Tuple) else [node.slice]
        if name in ("Optional", "Union"):
            return optional(parts)
        if name == "Annotated":
            return inner(parts[0])
        return name, inner(parts[-1 if _SHAPES.get(name) == "dict" else 0]) if parts else None
    chain = dotted(node)
    return _named(project, module, chain, depth) if chain else _UNKNOWN


def _named(project: Project, module: Module, chain: tuple[str, ...], depth: int) -> Type:
    binders = module.typing_binders(chain[0]) or module.binders.get(chain[0])
    if not binders or depth == 0:
        return chain[-1], None
    for node in ast.walk(binders[-1]):
        for bound, target, _ in module.imports(node) if isinstance(node, IMPORTS) else ():
            if bound == chain[0]:
                *parents, name = (*target.split("."), *chain[1:])
                home = project.module(".".join(parents)) if parents else None
                if home:
                    return _named(project, home, (name,), depth - 1)
                is_foreign = name == "Document" and parents != ["levada"]
                return _UNKNOWN if is_foreign else (name, None)
    alias = getattr(binders[-1], "value", None)
    return _resolve(project, module, alias, depth - 1)
