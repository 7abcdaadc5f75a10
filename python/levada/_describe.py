"""Tells the worker, before a run, what each step takes and which code it depends on."""

from __future__ import annotations

import os
import sys

from . import _mentions, _sharing, _signatures
from ._annotations import decoding
from ._imports import Importer, is_installed, location
from ._inputs import FORM_OF_EXTENSION
from ._links import below
from ._modules import Mistake, Project
from ._observe import Observer
from ._packages import Packages
from ._reach import Reach
from ._uses import stamp_of
from ._wire import VERSION
from ._workdir import Workdir

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Iterable
    from typing import Any

    from ._modules import Module
    from ._signatures import Parameter, Signature, Signatures
    from ._wire import Head


_TIMES = {"getmtime", "st_mtime", "st_mtime_ns"}


def describe(request: Head) -> Head:
    describer = Describer(request["python"])
    steps = []
    for step in request["steps"]:
        try:
            steps.append(describer.step(step))
        except Mistake as mistake:
            steps.append({"error": str(mistake).encode(errors="replace").decode()})
    reaches = [reach for _, reach in describer.reaches]
    for recipe, reach in describer.reaches:
        recipe["alone"] = _sharing.disturbs(reach, reaches)
    is_open_ended = any(step["python"]["open_ended"] for step in steps if "python" in step)
    python = {
        **describer.snapshot(),
        "version": "{}.{}".format(*sys.version_info),
        "packages": describer.packages.versions(also_by_module=is_open_ended),
        "imported": describer.importer is not None,
    }
    return {
        "op": "description",
        "version": VERSION,
        "originals": True,
        "holds": True,
        "steps": steps,
        "python": python,
    }


class Describer:
    def __init__(self, python: Head) -> None:
        self._python = python
        self._project = Project(python["folder"], python["roots"])
        self.packages = Packages()
        self.importer: Importer | None = None
        self.reaches: list[tuple[Head, Reach]] = []

    def snapshot(self) -> Head:
        modules = self._project.modules()
        return {
            "sources": {module.path: module.source for module in modules},
            "stamps": {module.path: module.stamp for module in modules},
            "modules": {module.name: module.path for module in modules},
        }

    def step(self, step: Head) -> Head:
        module, name = self._project.entry(step["python"]["file"]), step["python"]["name"]
        if not any(binder in module.binders for binder in (name, "*", "__getattr__")):
            raise _no_such_function(module, name)
        reach = Reach.of(self._project, module, name)
        signatures = self._signatures(module, name, step)
        parts = {part: self._match(signature, step, part) for part, signature in signatures.items()}
        declared = {
            each.name
            for signature in signatures.values()
            for each in signature.parameters
            if each.kind != "VAR_KEYWORD"
        }
        given = {argument["name"] for arguments in parts.values() for argument in arguments}
        outside = sorted(top for top in reach.outside if not self._project.is_standard(top))
        versions, extras, are_all_known = self._versions(outside)
        needs = {part: _needs(arguments) for part, arguments in parts.items()}
        taken = {param for need in needs.values() for param in need["params"]}
        params = {param: step["python"]["params"][param] for param in taken}
        # The standard library tells of the files that it opens.
        opens_unseen = outside or reach.imports_dynamically or "ctypes" in reach.outside
        python = {
            "module": module.name,
            "file": module.path,
            "name": name,
            "parts": parts,
            "defaulted": sorted(declared - given),
            "lines": reach.lines(),
            "open_ended": reach.imports_dynamically or not are_all_known,
            "code": reach.code(),
            "packages": versions,
            "versioned": sorted(versions),
            "extras": sorted(extras),
            "paths": _mentions.paths(reach, params, self._python["folder"]) if opens_unseen else [],
            "variables": _mentions.variables(reach),
            "reads_times": bool(reach.words() & _TIMES),
        }
        self.reaches.append((python, reach))
        return {**needs, "python": python}

    def _versions(self, modules: list[str]) -> tuple[dict[str, str], set[str], bool]:
        """Also gives the packages that they might use, and whether each module has a version."""
        versions: dict[str, str] = {}
        providers: list[str] = []
        are_all_known = True
        for module in modules:
            path = location(module) or ""
            found = self.packages.providers(module) if is_installed(path) else []
            providers += found
            are_all_known &= bool(found)
            # Without a version its files are observed, which says nothing of another copy.
            place = below(path, self._python["folder"]) or path
            if not found and is_installed(path) and os.path.isfile(path):
                place = str(stamp_of(path))
            versions[module] = self.packages.version(found) or place
        needed, extras = self.packages.requirements(providers)
        for name in needed.difference(providers):
            versions.setdefault(name, self.packages.version([name]))
        return versions, extras, are_all_known

    def _signatures(self, module: Module, name: str, step: Head) -> Signatures:
        may_import = self._python["may_import"]
        found = _signatures.from_text(module, name, may_guess=not may_import)
        if found is not None:
            return found
        if not may_import:
            everything = _signatures.Parameter("", "VAR_KEYWORD", None, True)
            return {"call": _signatures.Signature(module, 1, name, [everything])}
        return _signatures.from_object(self._project, module, name, self._import(module, name))

    def _import(self, module: Module, name: str) -> Any:
        if self.importer is None:
            python = {**self._python, **self.snapshot()}
            observer = Observer(python, [], Workdir(python, os.pardir, lambda: None))
            self.importer = Importer(python, observer)
        self.importer.sources.update(self.snapshot()["sources"])
        try:
            self.importer.entry(module.name, module.path, "__name__")
        except BaseException as error:
            from ._tracebacks import explain

            reason = explain(error, self.importer.sources)
            raise Mistake(f"cannot import {module.shown}:\n{reason}") from None
        if not hasattr(sys.modules[module.name], name):
            raise _no_such_function(module, name)
        return getattr(sys.modules[module.name], name)

    def _match(self, signature: Signature, step: Head, part: str) -> list[Head]:
        """Says for each argument where its value comes from."""
        inputs = {given["name"]: given for given in step["inputs"]}
        sources = {"key": "key", "meta": "meta", **dict.fromkeys(step["params"], "param")}
        sources.update(
            (name, "input") for name, given in inputs.items() if part == "call" or given["shared"]
        )
        arguments: list[Head] = []

        def take(name: str, parameter: Parameter, positional: bool) -> None:
            argument = {"name": name, "source": sources.pop(name), "positional": positional}
            if argument["source"] == "input":
                is_collection = inputs[name]["collection"]
                how = decoding(self._project, signature.module, parameter.annotation, is_collection)
                if how is None:
                    raise Mistake(
                        f"{signature.place}: `{name}` is a collection; "
                        "annotate it as `Iterable[...]` or `list[...]`"
                    )
                argument["form"], argument["shape"] = how
            arguments.append(argument)

        in_order = True
        for parameter in signature.parameters:
            if parameter.kind == "VAR_KEYWORD":
                for name in list(sources):
                    take(name, parameter, positional=False)
            elif parameter.name in sources and (in_order or parameter.kind != "POSITIONAL_ONLY"):
                take(parameter.name, parameter, in_order and parameter.kind != "KEYWORD_ONLY")
            elif parameter.optional and parameter.name not in sources:
                in_order = False
            else:
                raise _unmatched(signature, parameter.name, inputs, sources)
        return arguments


def _shows_keys(form: str, shape: str | None) -> bool:
    """The paths of a collection are named by key, or its members could not be told apart."""
    return form == "document" or shape == "dict" or (form == "path" and shape is not None)


def _needs(arguments: list[Head]) -> Head:
    """What the worker must send, in the protocol's terms."""
    sources = {argument["source"] for argument in arguments}
    inputs = [
        {
            "name": argument["name"],
            "key": _shows_keys(argument["form"], argument["shape"]),
            "meta": argument["form"] == "document",
            "copy": argument["form"] in ("path", "auto"),
            "except": list(FORM_OF_EXTENSION) if argument["form"] == "auto" else [],
        }
        for argument in arguments
        if argument["source"] == "input"
    ]
    params = [argument["name"] for argument in arguments if argument["source"] == "param"]
    return {"inputs": inputs, "params": params, "key": "key" in sources, "meta": "meta" in sources}


def _suggestion(name: str, known: Iterable[str]) -> str:
    import difflib

    close = difflib.get_close_matches(name, list(known), n=1)
    return f"; did you mean `{close[0]}`?" if close else ""


def _no_such_function(module: Module, name: str) -> Mistake:
    hint = _suggestion(name, module.binders)
    return Mistake(f"{module.shown} has no function or class `{name}`{hint}")


def _unmatched(signature: Signature, name: str, inputs: Head, unused: Head) -> Mistake:
    start = f"{signature.place}: the argument `{name}` of `{signature.name}`"
    if name in unused:
        return Mistake(f"{start} is positional-only, and follows one that is not given")
    if name in inputs:
        return Mistake(f"{start} differs from call to call, so only `__call__` can take it")
    later = {parameter.name for parameter in signature.parameters}
    free = [other for other in unused if other not in later]
    free_inputs = [other for other in free if other in inputs]
    hint = _suggestion(name, free)
    if not hint and len(free_inputs) == 1:
        hint = f"; did you mean `{free_inputs[0]}`?"
    hint = hint or "; it could take " + ", ".join(f"`{other}`" for other in free or ["a default"])
    return Mistake(f"{start} is not an input, a param, `key` or `meta`{hint}")
