"""Traces in WfFormat, as the tests of import and export read them."""

import json

import jsonschema
import pytest


def trace(tasks, name="w", system="Pegasus"):
    """WfFormat for tasks given as `id: (step, parents, inputs, outputs)`."""
    names = sorted({file for *_, reads, writes in tasks.values() for file in reads + writes})
    specified = [
        {"name": f"{step}-name", "id": id, "parents": parents, "children": []}
        | {"inputFiles": reads, "outputFiles": writes}
        for id, (step, parents, reads, writes) in tasks.items()
    ]
    executed = [
        {"id": id, "runtimeInSeconds": 1.5, "command": {"program": step}}
        | {"memoryInBytes": 2048, "machines": ["node-7"]}
        for id, (step, *_) in tasks.items()
    ]
    files = [{"id": file, "sizeInBytes": 100 * len(file)} for file in names]
    execution = {"makespanInSeconds": 9, "executedAt": "20200401T060508+0000", "tasks": executed}
    workflow = {"specification": {"tasks": specified, "files": files}, "execution": execution}
    heading = {"schemaVersion": "1.5", "runtimeSystem": {"name": system, "version": "1"}}
    return json.dumps({"name": name, **heading, "workflow": workflow})


# `merge` follows itself, `merge` and `sort` form a cycle, and `e` reads nothing of its parent.
KNOTTED = {
    "a": ("merge", [], ["raw"], ["one"]),
    "b": ("merge", ["a"], ["one"], ["second"]),
    "c": ("sort", ["b"], ["second"], ["/the/third"]),
    "d": ("merge", ["c"], ["/the/third"], ["last"]),
    "e": ("tidy", ["d"], [], []),
}


SMALL = """
    name: w
    inputs: {n: {values: [1, 2]}}
    steps:
      merge: {each: {n: n}, run: 'echo $n'}
"""


def tasks_of(document, part="specification"):
    return {task["id"]: task for task in document["workflow"][part]["tasks"]}


def parents_of(document):
    return {id: set(task["parents"]) for id, task in tasks_of(document).items()}


def sizes_of(document):
    files = document["workflow"]["specification"]["files"]
    return {file["id"]: file["sizeInBytes"] for file in files}


def export(project, format, *args):
    return project.levada("export", format, *args).json


@pytest.fixture(scope="session")
def wfformat_schema(shared):
    schema = json.loads((shared / "data/traces/wfformat/wfcommons-schema.json").read_text())
    return jsonschema.Draft7Validator(schema)
