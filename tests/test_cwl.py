"""CWL on the engine: streaming, reuse, resuming, workers and `cwl:` steps."""

import json
import shutil
import signal

import pytest

import cwl
from cwl import file, globbed, shell, step, texts, workflow
from fleet import LISTEN, MIB, hiding
from harness import files_under, wait_until
from servers import Servers


def chain(first="tr a-z A-Z < $1", second="rev $1"):
    """Two scattered steps, and one that takes all their outputs."""
    steps = {
        "upper": step(shell(first, {"f": "File"}), "f", f="files"),
        "back": step(shell(second, {"f": "File"}), "f", f="upper/out"),
        "join": step(shell('cat "$@"', {"all": "File[]"}), all="back/out"),
    }
    return workflow({"files": "File[]"}, steps, joined="join/out")


def words(project, process, *names):
    for name in names:
        if not (project.root / f"in/{name}").exists():
            project.write(f"in/{name}", f"{name}\n")
    cwl.write(project, process, files=[file(f"in/{name}") for name in names])


def run(project, *options, **where):
    return project.run("main.cwl", "job.json", *options, **where)


@pytest.mark.parametrize("is_nested", [False, True])
def test_an_item_goes_on_before_its_step_has_ended(project, is_nested):
    process = chain("grep -q ab $1 || await_note second; cat $1", "note second; cat $1")
    if is_nested:
        for outer in (process["steps"]["upper"], process["steps"]["back"]):
            inner = {"only": step(outer["run"], f="f")}
            outer["run"] = workflow({"f": "File"}, inner, out="only/out")
    words(project, process, "ab", "cd")

    assert texts(cwl.run(project, "-j", 2).json["joined"]) == "ab\ncd\n"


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


INDEX = """
    class: CommandLineTool
    cwlVersion: v1.0
    requirements:
      InitialWorkDirRequirement: {listing: [$(inputs.genome)]}
    baseCommand: [sh, -c, 'wc -c < "$0" > "${0%.fa}.idx"']
    arguments: [
        $(inputs.genome.basename)
    ]
    inputs: {genome: File}
    outputs:
      indexed: {type: File, secondaryFiles: [^.idx], outputBinding: {glob: "*.fa"}}
"""
SAMPLE = """
    class: Workflow
    cwlVersion: v1.2
    requirements:
      - $import: types.yml
      - class: StepInputExpressionRequirement
    inputs:
      sample: types.yml#Sample
      genome: {type: File, secondaryFiles: [^.idx]}
    outputs:
      report: {type: Directory, outputSource: align/report}
    steps:
      align:
        in:
          genome: genome
          name: {source: sample, valueFrom: $(self.name)}
          reads: {source: sample, valueFrom: $(self.reads)}
        out: [report]
        run:
          class: CommandLineTool
          requirements:
            InitialWorkDirRequirement:
              listing: [{class: File, location: align.sh}]
          baseCommand: [sh, align.sh]
          inputs:
            name: {type: string, inputBinding: {position: 1}}
            genome: {type: File, secondaryFiles: [^.idx], inputBinding: {position: 2}}
            reads: {type: "File[]", inputBinding: {position: 3}}
          outputs:
            report: {type: Directory, outputBinding: {glob: $(inputs.name)}}
"""
PIPELINE = {
    "index.cwl": INDEX,
    "sample.cwl": SAMPLE,
    "align.sh": 'mkdir -p $1/empty; cp "${2%.fa}.idx" $1/size; cd $1; shift 2; cat "$@" > reads',
    "types.yml": """
        class: SchemaDefRequirement
        types:
          - {name: Sample, type: record, fields: {name: string, reads: "File[]", skip: boolean?}}
    """,
    "main.cwl": """
        class: Workflow
        cwlVersion: v1.2
        requirements:
          - $import: types.yml
          - class: ScatterFeatureRequirement
          - class: SubworkflowFeatureRequirement
          - class: InlineJavascriptRequirement
        inputs:
          genome: File
          samples: types.yml#Sample[]
        outputs:
          indexed: {type: File, outputSource: index/indexed}
          reports: {type: "Directory[]", outputSource: each/report, pickValue: all_non_null}
        steps:
          each:
            run: sample.cwl
            scatter: sample
            when: $(!inputs.sample.skip)
            in: {sample: samples, genome: index/indexed}
            out: [report]
          index: {run: index.cwl, in: {genome: genome}, out: [indexed]}
    """,
    "job.json": json.dumps(
        {
            "genome": file("data/g.fa"),
            "samples": [
                {"name": "a", "reads": [file("data/r 1"), file("data/r2")]},
                {"name": "b", "reads": [], "skip": True},
                {"name": "c", "reads": [file("data/r2")]},
            ],
        }
    ),
    "data/g.fa": "A" * (2 * MIB),
    "data/r 1": "one\n",
    "data/r2": "two\n",
}
PIPELINE_RESULTS = {
    "indexed/g.fa": "A" * (2 * MIB),
    "indexed/g.idx": f"{2 * MIB}\n",
    "reports/a/reads": "one\ntwo\n",
    "reports/a/size": f"{2 * MIB}\n",
    "reports/c/reads": "two\n",
    "reports/c/size": f"{2 * MIB}\n",
}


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


def test_cwl_steps_exchange_documents_with_other_steps(project):
    project.files({"index.cwl": INDEX, "g.fa": "ACGT", "r/s1.txt": "a\n", "r/s2.txt": "b\nc\n"})
    inputs = {"reads": "File", "genome": "File", "label": "string", "times": "int"}
    script = 'echo $(basename $1) $(cat "${2%.fa}.idx") $3 $4; split -l 1 $1 part'
    outputs = {"out": "stdout", "theParts": globbed("part*", "File[]")}
    tool = shell(script, inputs, outputs)
    tool["inputs"]["genome"]["secondaryFiles"] = "^.idx"
    cwl.write(project, tool, "count.cwl")
    cwl.write(project, shell('cat "$@"', {"texts": "File[]"}), "join.cwl")
    project.workflow("""
        params: {label: first}
        inputs: {reads: r/*.txt, genome: g.fa}
        steps:
          index: {each: {genome: genome}, cwl: index.cwl}
          count:
            each: {reads: reads}
            with: {genome: index}
            cwl: count.cwl
            params: {times: 3}
          join: {all: {texts: count.out}, cwl: join.cwl}
          loud: {each: {part: count.theparts}, run: tr a-z A-Z < "$part"}
        outputs: {all: join, loud: loud}
    """)

    assert "warning" not in project.run().stderr
    assert project.results() == {
        "all.txt": "s1.txt 4 first 3\ns2.txt 4 first 3\n",
        "loud/s1/partaa.txt": "A\n",
        "loud/s2/partaa.txt": "B\n",
        "loud/s2/partab.txt": "C\n",
    }
    assert project.run("-p", "label=second").executed["count/count"] == 2

    project.edit("levada.yaml", "times", "time")
    project.run(code=2).says("levada.yaml:8", "did you mean `times`?")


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


def test_the_file_that_stdin_names_counts_for_reuse(project):
    cwl.write(project, shell("cat", stdin=str(project.outside / "text")))

    for text in ("first", "second"):
        (project.outside / "text").write_text(text)
        assert texts(cwl.run(project).json["out"]) == text


def test_each_output_of_a_cwl_step_is_a_stream_of_its_own(project):
    outputs = {"none": "string[]", "no-files": "File[]"}
    tool = shell("""echo '{"none": [], "no-files": []}' > cwl.output.json""", outputs=outputs)
    cwl.write(project, tool)
    project.workflow("steps: {s: {cwl: main.cwl}}\noutputs: {none: s.none, files: s.no_files}")

    project.run()
    assert project.results() == {"none.json": "[]"}

    cwl.write(project, tool | {"outputs": outputs | {"No_files": "File[]"}})
    project.run(code=2).says("`no-files` and `No_files` would both be `no_files`")


def test_an_interruption_ends_the_tool(project):
    cwl.write(project, shell("note started; sleep 600"))
    running = project.spawn("cwl", "main.cwl")
    wait_until(project.ledger, "the tool has started")

    running.signal(signal.SIGINT)

    assert running.wait(code=130).stdout == ""
    project.assert_no_process_is_left()
