"""CWL on the engine: streaming, failing, resuming, workers and servers."""

import shutil
import signal

import pytest

import cwl
from cwl import file, shell, step, texts, workflow
from cwl_workflows import PIPELINE, PIPELINE_RESULTS, chain, run, words
from fleet import LISTEN, MIB, hiding
from harness import wait_until
from servers import Servers


@pytest.mark.parametrize("is_nested", [False, True])
def test_an_item_goes_on_before_its_step_has_ended(project, is_nested):
    process = chain("grep -q ab $1 || await_note second; cat $1", "note second; cat $1")
    if is_nested:
        for outer in (process["steps"]["upper"], process["steps"]["back"]):
            inner = {"only": step(outer["run"], f="f")}
            outer["run"] = workflow({"f": "File"}, inner, out="only/out")
    words(project, process, "ab", "cd")

    assert texts(cwl.run(project, "-j", 2).json["joined"]) == "ab\ncd\n"


def test_streams_are_paired_by_position(project):
    number, pair = {"n": "Any"}, {"a": "File", "b": "File"}
    inner = {
        "left": step(shell("echo $1", number), "n", n="ns"),
        "pair": step(shell("echo $(cat $@)", pair), ["a", "b"], a="left/out", b="bs"),
    }
    inner["pair"]["scatterMethod"] = "dotproduct"
    steps = {
        "right": step(shell("echo $1", number), "n", n="letters"),
        "rows": step(
            workflow({"ns": "int[]", "bs": "File[]"}, inner, out="pair/out"),
            "ns",
            ns="rows",
            bs="right/out",
        ),
    }
    process = workflow({"rows": "Any", "letters": "string[]"}, steps, out="rows/out")
    rows, letters = [list(range(12)), list(range(20, 8, -1))], list("lkjihgfedcba")
    cwl.write(project, process, rows=rows, letters=letters)

    expected = [[f"{n} {letter}\n" for n, letter in zip(row, letters, strict=True)] for row in rows]
    assert texts(cwl.run(project).json["out"]) == expected

    for row in ([1, 2], list(range(13))):
        cwl.write(project, process, rows=[row], letters=letters)
        failed = cwl.run(project, code=1).says("`dotproduct` needs equal lengths")
        assert "unmatched" not in failed.stderr

    cwl.write(project, process, rows=[[]], letters=letters)
    assert cwl.run(project).json["out"] == [[]]


def test_loading_the_start_of_a_file_does_not_hold_all_of_it(project):
    with open(project.write("large", "start"), "r+b") as large:
        large.truncate(200 * MIB)
    tool = {
        "cwlVersion": "v1.0",
        "class": "ExpressionTool",
        "requirements": {"InlineJavascriptRequirement": {}},
        "inputs": {"f": {"type": "File", "inputBinding": {"loadContents": True}}},
        "outputs": {"length": "int"},
        "expression": "$({length: inputs.f.contents.length})",
    }
    steps = {"read": step(tool, out=["length"], f="f")}
    cwl.write(project, workflow({"f": "File"}, steps, length="read/length"), f=file("large"))

    _, peak = project.run_measured("main.cwl", "job.json")

    assert project.results() == {"length.json": "65536"}
    assert peak < 200


def test_a_killed_run_resumes(project, fleet):
    first = "note upper $(cat $1); tr a-z A-Z < $1"
    words(project, chain(first, "await_note go; rev $1"), "ab")
    running = project.spawn("cwl", "--outdir", "out", "main.cwl", "job.json")
    fleet.await_executed("upper", 1)
    running.signal(signal.SIGKILL)
    running.wait(code=None)
    project.assert_no_process_is_left()
    project.note("go")

    assert texts(cwl.run(project).json["joined"]) == "BA\n"
    assert project.ledger() == ["upper ab", "go"]


def test_a_failed_item_costs_only_itself(project):
    words(project, chain("grep -v cd $1"), "ab", "cd", "ef")

    failed = run(project, code=1).says("upper", "main.cwl:", "exit status 1")
    assert failed.executed == {"upper": 2, "back": 2}
    project.levada("reproduce", "upper", "1", code=1, env={"TMPDIR": str(project.outside)})
    assert [path.read_text() for path in project.outside.glob("levada-*/in/0/*")] == ["cd\n"]

    project.write("in/cd", "gh\n")
    assert run(project).executed["back"] == 1


def test_an_update_in_place_makes_a_new_version(project):
    listing = [{"entry": "$(inputs.f)", "writable": True}]
    requirements = {
        "InitialWorkDirRequirement": {"listing": listing},
        "InplaceUpdateRequirement": {"inplaceUpdate": True},
    }
    tail = shell("tail -c 8 $1", {"f": "File"})
    steps = {
        "append": step(shell("echo new >> $1", {"f": "File"}, requirements=requirements), f="f"),
        "after": step(tail, f="f", wait="append/out"),
        "beside": step(tail, f="f"),
    }
    original = b"x" * (2 * MIB) + b"old\n"
    project.write("data", original)
    process = workflow({"f": "File"}, steps, after="after/out", beside="beside/out")
    cwl.write(project, process, f=file("data"))

    for _ in range(2):
        outputs = cwl.run(project).json
        assert texts([outputs["after"], outputs["beside"]]) == ["old\nnew\n", "xxxxold\n"]
    assert (project.root / "data").read_bytes() == original
    project.levada("verify")


def test_a_pipeline_with_records_secondary_files_and_directories(project):
    project.files(PIPELINE)

    assert "note:" not in run(project).stderr
    assert project.results() == PIPELINE_RESULTS
    outputs = cwl.run(project).json

    assert [it["basename"] for it in outputs["indexed"]["secondaryFiles"]] == ["g.idx"]
    assert [it["basename"] for it in outputs["reports"][1]["listing"]] == ["empty", "reads", "size"]
    assert project.results() == PIPELINE_RESULTS

    project.edit("align.sh", "> reads", "> reads # changed")
    assert run(project).executed == {"each": 2, "each/align": 2}
    assert "each/align" in project.levada("graph", "main.cwl", "--format", "dot").stdout
    project.levada("check", "main.cwl", "job.json").says("is valid")

    project.levada("gc")
    shutil.rmtree(project.root / "results")
    assert run(project).executed == {}
    assert project.results() == PIPELINE_RESULTS


@pytest.mark.parametrize("is_shared", [False, True])
def test_workers_run_cwl(project, fleet, is_shared):
    project.files(PIPELINE)
    project.edit("main.cwl", "outputs:\n", "outputs:\n  same: {type: File, outputSource: genome}\n")
    running = project.start("main.cwl", "job.json", *LISTEN)
    for _ in range(2):
        fleet.worker(shared=is_shared)
    running.wait()

    assert project.results() == PIPELINE_RESULTS | {"same/g.fa": "A" * (2 * MIB)}
    assert run(project).executed == {}
    project.levada("verify")


def test_a_server_that_does_not_see_the_project_gets_the_files_of_the_job(project, fleet):
    project.files(PIPELINE)
    servers = Servers(project, fleet, None)
    servers.start("a", "-j", "2", wrapper=hiding(project.root))

    servers.ask("a", "submit", "--wait", "main.cwl", "job.json")
    servers.ask("a", "results", "1")

    assert project.results() == PIPELINE_RESULTS

    with open(project.root / "data/r2", "r+b") as large:
        large.truncate(300 * MIB)
    servers.ask("a", "submit", "--wait", "main.cwl", "job.json", code=1).says("data/r", "No such")


def test_an_interruption_ends_the_tool(project):
    cwl.write(project, shell("note started; sleep 600"))
    running = project.spawn("cwl", "main.cwl")
    wait_until(project.ledger, "the tool has started")

    running.signal(signal.SIGINT)

    assert running.wait(code=130).stdout == ""
    project.assert_no_process_is_left()
