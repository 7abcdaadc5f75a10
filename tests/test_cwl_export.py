"""Looking at a run of CWL, and exporting it."""

import json

import pytest

import cwl
from cwl import file, shell
from cwl_workflows import PIPELINE, chain, run, words
from harness import files_under


def test_a_crate_has_all_documents_of_a_workflow(project):
    project.files(PIPELINE)
    run(project)

    project.levada("export", "ro-crate", "--no-data", "-o", "crate")

    crate = files_under(project.root / "crate")
    documents = {f"workflow/{name}" for name in PIPELINE if name.endswith((".cwl", ".yml"))}
    assert set(crate) == documents | {"ro-crate-metadata.json"}
    entities = {it["@id"]: it for it in json.loads(crate["ro-crate-metadata.json"])["@graph"]}
    language = entities["workflow/main.cwl"]["programmingLanguage"]["@id"]
    assert entities[language]["name"] == "Common Workflow Language"


@pytest.mark.parametrize("command", ["cwl", "run"])
def test_a_crate_has_the_users_files_and_what_is_imported(project, command):
    project.files({"a.txt": "a\n", "script.sh": "cat $1"})
    number = {"type": "int", "outputBinding": {"outputEval": "$(inputs.f.size)"}}
    project.write("number.yml", json.dumps(number))
    outputs = {"out": "stdout", "size": {"$import": "number.yml"}}
    tool = shell({"$include": "script.sh"}, {"f": "File"}, outputs)
    cwl.write(project, tool, f=file("a.txt"))
    project.levada(command, "main.cwl", "job.json")

    project.levada("export", "ro-crate", "-o", "crate")
    project.levada("export", "ro-crate", "--no-data", "-o", "bare")

    crate = files_under(project.root / "crate")
    entities = {it["@id"]: it for it in json.loads(crate.pop("ro-crate-metadata.json"))["@graph"]}
    data = {"inputs/f/a.txt": "a\n", "outputs/out/out.txt": "a\n", "outputs/size.json": "2"}
    code = {f"workflow/{name}" for name in ("main.cwl", "script.sh", "number.yml")}
    assert set(crate) == code | set(data)
    assert {name: crate[name].decode() for name in data} == data
    results = {it["@id"]: entities[it["@id"]] for it in entities["#run"]["result"]}
    assert set(results) == {"outputs/out/", "outputs/size.json"}
    assert entities[results["outputs/out/"]["exampleOfWork"]["@id"]]["name"] == "out"
    assert entities["inputs/f/"]["contentSize"] == "2"
    assert set(files_under(project.root / "bare")) == code | {"ro-crate-metadata.json"}


def test_cat_prints_a_value_that_is_one_file(project):
    words(project, chain(), "ab", "cd")
    run(project)

    assert project.cat("upper.out") == "AB\nCD\n"
    assert project.cat("back.out", 1) == "DC\n"


def test_a_trace_has_the_sizes_of_the_users_files(project):
    words(project, chain(), "ab", "cdef")
    run(project)

    files = project.levada("export", "wfformat").json["workflow"]["specification"]["files"]

    sizes = {it["id"]: it["sizeInBytes"] for it in files}
    assert [sizes[name] for name in ("files#3Aitems:0", "upper.out:1", "join.out:")] == [3, 5, 8]
