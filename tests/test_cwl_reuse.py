"""What makes a CWL tool run again."""

import shutil

import pytest

import cwl
from cwl import file, shell, texts, workflow
from cwl_workflows import chain, run, words


def test_an_inserted_item_reruns_only_itself(project):
    words(project, chain(), "ab", "cd", "ef")
    assert run(project).executed == {"upper": 3, "back": 3, "join": 1, ":outputs": 1}
    assert run(project).executed == {}

    words(project, chain(), "xy", "ab", "cd", "ef")

    assert run(project).executed == {"upper": 1, "back": 1, "join": 1, ":outputs": 1}
    assert project.results() == {"joined/out.txt": "YX\nBA\nDC\nFE\n"}
    assert "files:items" in project.levada("why", "back", "0").stdout


def test_a_tool_is_its_document_and_its_program(project):
    program = project.write("tools/greet", "#!/bin/sh\necho hello\n", executable=True)
    project.env["PATH"] += f":{program.parent}"
    tool = shell("") | {"baseCommand": "greet"}
    cwl.write(project, tool)
    run(project)

    cwl.write(project, tool | {"doc": "Greets.", "hints": {"ResourceRequirement": {"ramMin": 9}}})
    assert run(project).executed == {}

    project.edit("tools/greet", "hello", "hallo")
    assert run(project).executed["main"] == 1
    assert project.results() == {"out/out.txt": "hallo\n"}

    cwl.write(project, tool | {"requirements": {"WorkReuse": {"enableReuse": False}}})
    assert run(project).executed == {"main": 1}


@pytest.mark.parametrize("way", ["interpreter", "later word", "own PATH", "written script"])
def test_a_tool_runs_again_when_the_code_that_it_names_changes(project, way):
    program = project.write("tools/greet", "#!/bin/sh\necho hello\n", executable=True)
    own_path = {"EnvVarRequirement": {"envDef": {"PATH": str(program.parent)}}}
    script = {"InitialWorkDirRequirement": {"listing": [{"entryname": "a.sh", "entry": "greet"}]}}
    fields = {
        "interpreter": {"baseCommand": ["sh", str(program)]},
        "later word": {"baseCommand": ["sh", "-ec", "greet"]},
        "own PATH": {"baseCommand": "greet", "requirements": own_path},
        "written script": {"baseCommand": ["sh", "a.sh"], "requirements": script},
    }
    if way in ("later word", "written script"):
        project.env["PATH"] += f":{program.parent}"
    cwl.write(project, shell("") | fields[way])
    run(project)
    assert run(project).executed == {}

    project.edit("tools/greet", "hello", "hallo")

    assert texts(cwl.run(project).json["out"]) == "hallo\n"


def test_resources_count_however_javascript_reaches_them(project):
    library = {"expressionLib": ["function ram(unit, given) { return given.ram / unit; }"]}
    for ram in (10, 20):
        needs = {"InlineJavascriptRequirement": library, "ResourceRequirement": {"ramMin": ram}}
        cwl.write(project, shell("echo $1", arguments=["$(ram(2, runtime))"], requirements=needs))

        assert texts(cwl.run(project).json["out"]) == f"{ram // 2}\n"


def test_a_file_that_is_passed_on_may_move(project):
    process = workflow({"f": "File"}, {}, same="f")
    project.write("old/a.txt", "some words, more than are kept inline\n")
    cwl.write(project, process, f=file("old/a.txt"))
    run(project)

    (project.root / "old").rename(project.root / "new")
    shutil.rmtree(project.root / "results")
    cwl.write(project, process, f=file("new/a.txt"))
    run(project)

    assert project.results() == {"same/a.txt": "some words, more than are kept inline\n"}


def test_the_file_that_stdin_names_counts_for_reuse(project):
    cwl.write(project, shell("cat", stdin=str(project.outside / "text")))

    for text in ("first", "second"):
        (project.outside / "text").write_text(text)
        assert texts(cwl.run(project).json["out"]) == text
