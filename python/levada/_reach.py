"""Finds the code that a step can reach. In doubt, a statement counts."""

from __future__ import annotations

import ast
from functools import cache

from ._modules import DEFINITIONS, IMPORTS, at_import, dotted

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Iterable, Iterator

    from ._modules import Module, Project

#: With these, code can use a name that it does not spell.
_REFLECTION = {"globals", "vars", "getattr", "eval", "exec", "__globals__", "f_globals"}
_DYNAMIC_IMPORTS = {"__import__", "import_module", "importlib", "runpy", "pickle", "eval", "exec"}
_SUBCLASS_HOOKS = ("__init_subclass__", "__subclasses__", "metaclass")
_EFFECTS = (ast.AugAssign, ast.Assert, ast.Delete, ast.Raise, ast.For, ast.While, ast.With)


def _names_in_text(text: str) -> Iterator[str]:
    """Libraries look these up in their caller: `@LIMIT` in a query, or any name in a formula."""
    if "@" in text or "~" in text:
        import re

        yield from re.findall(r"[^\W\d]\w*" if "~" in text else r"(?<!\w)@([^\W\d]\w*)", text)


def _chains(node: ast.AST) -> Iterator[tuple[str, ...]]:
    """Each `a.b.c` that is read in the node, less the names that are local to a function."""
    chain = dotted(node)
    if _is_text(node):
        return
    if isinstance(node, ast.AugAssign) and isinstance(node.target, ast.Name):
        yield (node.target.id,)
    if isinstance(node, ast.Name) and isinstance(node.ctx, ast.Store):
        return
    if chain:
        yield chain
    elif isinstance(node, ast.Constant) and isinstance(node.value, str):
        yield from ((name,) for name in _names_in_text(node.value))
    elif isinstance(node, (ast.FunctionDef, ast.AsyncFunctionDef)):
        outside = (*node.decorator_list, node.args, *filter(None, [node.returns]))
        for part in outside:
            yield from _chains(part)
        arguments = {arg.arg for arg in ast.walk(node.args) if isinstance(arg, ast.arg)}
        local = (arguments | set(_assigned(node.body))) - set(_declared_global(node))
        for statement in node.body:
            yield from (chain for chain in _chains(statement) if chain[0] not in local)
    else:
        for child in ast.iter_child_nodes(node):
            yield from _chains(child)


@cache
def _reads(node: ast.AST) -> set[tuple[str, ...]]:
    return set(_chains(node))


@cache
def _words(node: ast.AST) -> set[str]:
    """The names and attributes that it reads."""
    attributes = {part.attr for part in ast.walk(node) if isinstance(part, ast.Attribute)}
    return attributes | {chain[0] for chain in _reads(node)}


@cache
def _imports(node: ast.AST, also_deferred: bool) -> list[ast.Import | ast.ImportFrom]:
    parts = ast.walk(node) if also_deferred else at_import(node)
    return [part for part in parts if isinstance(part, IMPORTS)]


_dump = cache(ast.dump)


def _assigned(nodes: Iterable[ast.AST]) -> Iterator[str]:
    """The names that statements assign in their own scope."""
    for node in nodes:
        if isinstance(node, ast.Name) and isinstance(node.ctx, ast.Store):
            yield node.id
        elif not isinstance(node, (*DEFINITIONS, ast.Lambda, ast.comprehension)):
            yield from _assigned(ast.iter_child_nodes(node))


def _declared_global(node: ast.AST) -> Iterator[str]:
    for part in ast.walk(node):
        if isinstance(part, ast.Global):
            yield from part.names


def _name_of(statement: ast.stmt) -> str | None:
    if isinstance(statement, ast.Assign):
        return getattr(statement.targets[0], "id", None)
    if isinstance(statement, ast.AnnAssign):
        return getattr(statement.target, "id", None)
    return statement.name if isinstance(statement, DEFINITIONS) else None


def _is_text(node: ast.AST) -> bool:
    return isinstance(node, ast.Expr) and isinstance(node.value, ast.Constant)


@cache
def _has_effect(statement: ast.stmt) -> bool:
    """Whether it plainly does more than bind names."""
    for node in at_import(statement):
        if isinstance(node, _EFFECTS) or (isinstance(node, ast.Expr) and not _is_text(node)):
            return True
        if isinstance(node, (ast.Attribute, ast.Subscript)) and isinstance(node.ctx, ast.Store):
            return True
        if isinstance(node, ast.ImportFrom) and (
            node.module == "__future__" or node.names[0].name == "*"
        ):
            return True
    return False


def _calls_at_import(module: Module, statement: ast.stmt) -> Iterator[ast.AST]:
    """The parts of a binding statement that run other code, which might change shared state."""
    for node in at_import(statement):
        if isinstance(node, ast.Call):
            yield node
        elif isinstance(node, DEFINITIONS):
            yield from node.decorator_list
        if isinstance(node, ast.ClassDef) and node.bases:
            yield from node.bases if any(hook in module.source for hook in _SUBCLASS_HOOKS) else ()


def _can_change(statement: ast.stmt) -> bool:
    """Whether what it binds may be changed by code that merely refers to it."""
    if isinstance(statement, (ast.FunctionDef, ast.AsyncFunctionDef)):
        return bool(statement.decorator_list)
    if isinstance(statement, (ast.Assign, ast.AnnAssign)):
        return not isinstance(statement.value, ast.Constant)
    return not isinstance(statement, IMPORTS)


# These three are the same for every step of a module, which may have a thousand.
@cache
def _positions(module: Module) -> dict[ast.stmt, int]:
    return {statement: at for at, statement in enumerate(module.statements)}


@cache
def _on_import(module: Module) -> tuple[list[ast.stmt], list[str]]:
    """The statements that are there for their effects, and the modules that it loads."""
    effects = list(filter(_has_effect, module.statements))
    read = {chain[0] for node in module.statements for chain in _reads(node)}
    # An import or a call whose result nothing here reads may be there for its effect.
    for name, binders in module.binders.items():
        for binder in binders if name not in read else ():
            is_call = isinstance(binder, ast.Assign) and isinstance(binder.value, ast.Call)
            if is_call or isinstance(binder, ast.Import):
                effects.append(binder)
    imports = (node for statement in module.statements for node in _imports(statement, False))
    return effects, [loaded for node in imports for _, _, loaded in module.imports(node)]


@cache
def _meddlers(project: Project, module: Module) -> list[ast.stmt]:
    return [node for node in module.statements if _touched(project, module, node).statements]


class Reach:
    """Top-level statements of the project, and the outside modules that they import."""

    def __init__(self, project: Project) -> None:
        self._project = project
        self.statements: dict[ast.stmt, Module] = {}
        #: The first part of each imported name that is not the project's.
        self.outside: set[str] = set()
        self.imports_dynamically = False
        self._loaded: dict[Module, None] = {}
        self._whole: set[Module] = set()
        self._used: set[tuple[Module, tuple[str, ...]]] = set()
        self._pending: list[tuple[Module, ast.AST]] = []

    @classmethod
    def of(cls, project: Project, module: Module, name: str) -> Reach:
        reach = cls(project)
        reach._load_with_parents(module.name)
        reach._use(module, (name,))
        reach._settle()
        while reach._widen_if_dynamic() or reach._add_meddlers():
            reach._settle()
        return reach

    def code(self) -> dict[str, str]:
        """The reached statements without comments or layout: by name, and each file's in order."""
        code: dict[str, str] = {}
        for module in sorted(self._loaded, key=lambda module: module.shown):
            own = (node for node, home in self.statements.items() if home is module)
            for node in sorted(own, key=_positions(module).__getitem__):
                name, text = _name_of(node), _dump(node)
                if name:
                    place = f"{module.shown}:{name}"
                    code[place] = code.get(place, "") + text
                code[module.shown] = f"{code.get(module.shown, '')}{name or text}\n"
        return code

    def words(self) -> set[str]:
        return {word for statement in self.statements for word in _words(statement)}

    def binders_of(
        self, module: Module, statement: ast.stmt, chain: tuple[str, ...]
    ) -> list[ast.stmt]:
        """The project's statements that make what a dotted name in the statement stands for."""
        is_global = chain[0] in _declared_global(statement)
        if not is_global and all(read[0] != chain[0] for read in _reads(statement)):
            return []
        found = _Touched(self._project)
        found._use(module, chain)
        return [node for node in found.statements if not isinstance(node, IMPORTS)]

    def lines(self) -> dict[str, list[tuple[int, int]]]:
        lines: dict[str, list[tuple[int, int]]] = {}
        for node, module in self.statements.items():
            first = min(part.lineno for part in (node, *getattr(node, "decorator_list", ())))
            lines.setdefault(module.path, []).append((first, node.end_lineno or first))
        return lines

    def _add(self, module: Module, statement: ast.stmt) -> None:
        if statement not in self.statements:
            self.statements[statement] = module
            self._pending.append((module, statement))

    def _settle(self) -> None:
        while self._pending:
            self._follow(*self._pending.pop())

    def _load_with_parents(self, name: str) -> None:
        parts = name.split(".")
        for end in range(1, len(parts) + 1):
            module = self._project.module(".".join(parts[:end]))
            if module and module not in self._loaded:
                self._load(module)

    def _load(self, module: Module) -> None:
        """Importing a module runs its effects, and those of the modules that it imports."""
        self._loaded[module] = None
        effects, loaded = _on_import(module)
        for statement in effects:
            self._add(module, statement)
        for name in loaded:
            self._load_with_parents(name)

    def _follow(self, module: Module, statement: ast.AST) -> None:
        chains, words = _reads(statement), _words(statement)
        for node in _imports(statement, True):
            self._follow_import(module, node, chains, is_top=node is statement)
        if words & _DYNAMIC_IMPORTS or {"sys", "modules"} <= words:
            self.imports_dynamically = True
        if words & _REFLECTION:
            self._widen(module)
        for chain in chains:
            self._use(module, chain)

    def _follow_import(
        self,
        module: Module,
        node: ast.Import | ast.ImportFrom,
        chains: set[tuple[str, ...]],
        is_top: bool,
    ) -> None:
        for bound, target, loaded in module.imports(node):
            self._load_with_parents(loaded)
            parts = loaded.split(".")
            prefixes = (".".join(parts[:end]) for end in range(1, len(parts) + 1))
            if not any(map(self._project.module, prefixes)):
                self.outside.add(parts[0])
                self.imports_dynamically |= parts[0] in _DYNAMIC_IMPORTS
            elif bound == "*":
                self._use_imported(tuple(parts[:-1]))
            elif not is_top:
                for chain in chains:
                    if chain[0] == bound:
                        self._use_imported((*target.split("."), *chain[1:]))

    def _use(self, module: Module, chain: tuple[str, ...]) -> None:
        if (module, chain) in self._used:
            return
        self._used.add((module, chain))
        if chain[0] == "__doc__":
            self._widen(module)
        binders = module.binders.get(chain[0], [])
        for statement in binders or module.binders.get("__getattr__", []):
            self._add(module, statement)
            for node in _imports(statement, False):
                for bound, target, _ in module.imports(node):
                    if bound == chain[0]:
                        self._use_imported((*target.split("."), *chain[1:]))

    def _use_imported(self, chain: tuple[str, ...]) -> None:
        """Follows `package.module.name`. A module that is used as a value counts as a whole."""
        for end in range(1, len(chain) + 1):
            module = self._project.module(".".join(chain[:end]))
            if module is None:
                continue
            self._load_with_parents(module.name)
            if end == len(chain) or chain[end] == "__dict__":
                self._widen(module)
            elif self._project.module(".".join(chain[: end + 1])):
                # `from . import part` binds the name too, and leads back here.
                self._use(module, chain[end : end + 2])
            else:
                self._use(module, chain[end:])

    def _widen(self, module: Module) -> None:
        if module not in self._whole:
            self._whole.add(module)
            for statement in module.statements:
                self._add(module, statement)
            for name in module.binders:
                self._use(module, (name,))

    def _widen_if_dynamic(self) -> bool:
        """Code that imports by a computed name can get at all of any module that is loaded."""
        for module in list(self._loaded) if self.imports_dynamically else ():
            self._widen(module)
        return bool(self._pending)

    def _add_meddlers(self) -> bool:
        """Adds statements like `@register def f()`, whose calls can change what was reached."""
        changeable = {node for node in self.statements if _can_change(node)}
        names = {(module, chain[0]) for module, chain in self._used}
        meddlers = [
            (module, statement, _touched(self._project, module, statement))
            for module in self._loaded
            for statement in _meddlers(self._project, module)
        ]
        is_seeded = any(it.seeds for _, _, it in meddlers)
        for module, statement, it in meddlers:
            if it.statements & changeable or it.assigned & names or (is_seeded and it.may_draw):
                self._add(module, statement)
        return bool(self._pending)


class _Touched(Reach):
    """What some calls reach by name, without the effects of the modules around them."""

    def _load(self, module: Module) -> None:
        self._loaded[module] = None


class _Meddling:
    """What the calls of a top-level statement can change."""

    def __init__(self, project: Project, module: Module, statement: ast.stmt) -> None:
        calls = list(_calls_at_import(module, statement))
        reach = _Touched(project)
        reach._pending = [(module, call) for call in calls]
        reach._settle()
        #: The statements that they reach, and the globals that those assign.
        self.statements = set(reach.statements)
        found = reach.statements.items()
        self.assigned = {(home, name) for node, home in found for name in _declared_global(node)}
        # After `random.seed(1)`, each draw decides the later ones. Any package may draw.
        self.may_draw = not isinstance(statement, (ast.FunctionDef, ast.AsyncFunctionDef)) and any(
            top == "random" or not project.is_standard(top) for top in reach.outside
        )
        run = (node for part in (*calls, *self.statements) for node in ast.walk(part))
        called = (dotted(node.func) or ("",) for node in run if isinstance(node, ast.Call))
        self.seeds = self.may_draw and any("seed" in chain[-1] for chain in called)


_touched = cache(_Meddling)
