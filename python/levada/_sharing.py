"""Finds the steps that would change a module's state behind another step's back."""

from __future__ import annotations

import ast
from functools import cache

from ._modules import DEFINITIONS, dotted

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Iterator

    from ._reach import Reach

_CHANGING_METHODS = frozenset(
    {"add", "append", "appendleft", "clear", "discard", "extend", "fill", "insert", "pop"}
    | {"popitem", "remove", "reverse", "seed", "setdefault", "sort", "update"}
)


def disturbs(reach: Reach, steps: list[Reach]) -> bool:
    """Whether it changes a value that another step reads, by code which that one cannot reach."""
    for statement, module in reach.statements.items() if len(steps) > 1 else ():
        for chain in _changed(statement) if isinstance(statement, DEFINITIONS) else ():
            for node in reach.binders_of(module, statement, chain):
                if any(node in it.statements and statement not in it.statements for it in steps):
                    return True
    return False


@cache
def _changed(definition: ast.stmt) -> set[tuple[str, ...]]:
    return {chain for node in ast.walk(definition) for chain in _changed_by(node)}


def _changed_by(node: ast.AST) -> Iterator[tuple[str, ...]]:
    target: ast.AST
    if isinstance(node, ast.Global):
        yield from ((name,) for name in node.names)
        return
    if isinstance(node, (ast.Attribute, ast.Subscript)) and not isinstance(node.ctx, ast.Load):
        target = node
    elif isinstance(node, ast.Attribute) and node.attr in _CHANGING_METHODS:
        target = node.value
    else:
        return
    while not dotted(target) and isinstance(target, (ast.Attribute, ast.Subscript)):
        target = target.value
    if chain := dotted(target):
        yield chain
