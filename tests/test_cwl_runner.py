"""`levada cwl` as a `cwl-runner`: its options, its output directory, its errors and its limits."""

import pytest

import cwl
from cwl import file, globbed, shell, step, texts, workflow
from harness import files_under

TOOL = """
    cwlVersion: v1.2
    class: CommandLineTool
    baseCommand: echo
    inputs:
      word:
        type: string
        inputBinding: {position: 1}
    outputs: {out: stdout}
"""
WORKFLOW = """
    cwlVersion: v1.2
    class: Workflow
    inputs: {word: string}
    outputs:
      said: {type: File, outputSource: say/out}
    steps:
      say:
        run: tool.cwl
        in: {word: word}
        out: [out]
"""


def script(code):
    requirements = {"InlineJavascriptRequirement": {}}
    process = {"class": "ExpressionTool", "requirements": requirements, "expression": code}
    return {**process, "inputs": {}, "outputs": {"out": "Any"}}


def test_inputs_as_flags(project):
    inputs = {"f": "File", "n": "int", "on": "boolean", "tags": "string[]", "quiet": "string"}
    tool = shell('cat $1; shift; echo "$@"', inputs)
    tool["inputs"]["on"]["inputBinding"]["prefix"] = "-x"
    cwl.write(project, tool, n=1, quiet="no")
    project.write("a.txt", "text\n")
    flags = ["--f", "a.txt", "--n=-2", "--on", "--tags", "7", "--tags", "$(x); y", "--quiet", "z"]

    outcome = project.levada("cwl", "--quiet", "main.cwl", "job.json", *flags)

    assert texts(outcome.json["out"]) == "text\n-2 -x 7 $(x); y z\n"
    assert outcome.stderr == ""
    project.levada("cwl", "main.cwl", "--tag", "1", code=2).says("did you mean `tags`?")
    project.levada("cwl", "main.cwl", code=2).says("input `f`", "required")
    assert project.levada("cwl", "--version").stdout.startswith("levada ")


def test_validating_runs_nothing(project):
    project.files({"main.cwl": WORKFLOW, "tool.cwl": TOOL})

    assert "is valid" in project.levada("cwl", "--validate", "main.cwl").stdout
    assert not project.home.exists()


def test_no_file_in_the_output_directory_is_lost(project):
    tool = shell("sort $1 > data", {"f": "File"}, {"out": "stdout", "sorted": globbed("data")})
    cwl.write(project, tool, f=file("out/data"))
    project.files({"out/data": "b\na\n", "out/out.txt": "mine"})

    cwl.run(project, "--quiet").says("out.txt.~1~")
    assert cwl.run(project, "--quiet").stderr == ""

    expected = {"data": b"b\na\n", "2/data": b"a\nb\n", "out.txt": b"", "out.txt.~1~": b"mine"}
    assert files_under(project.root / "out") == expected


def test_no_output_displaces_what_the_run_was_made_from(project):
    names = ["tool.cwl", "job.json", ".levada"]
    tool = shell(f"touch {' '.join(names)}", {"d": "Directory"}, {"out": globbed(names, "File[]")})
    cwl.write(project, tool, "tool.cwl")
    process = workflow({"d": "Directory"}, {"s": step("tool.cwl", d="d")}, out="s/out")
    cwl.write(project, process, d={"class": "Directory", "path": "2"})
    project.write("2/mine")

    made = project.levada("cwl", "main.cwl", "job.json").json["out"]

    assert [it["path"] for it in made] == [str(project.root / "3" / name) for name in names]
    assert not list(project.root.glob("*.~1~"))


def test_the_format_of_an_output_may_come_from_an_input(project):
    process = workflow({"f": "File", "kind": "string"}, {}, same="f")
    process["outputs"]["same"]["format"] = "urn:$(inputs.kind)"
    cwl.write(project, process, f=file("main.cwl"), kind="text")

    assert cwl.run(project).json["same"]["format"] == "urn:text"


@pytest.mark.parametrize(
    ("command", "said"),
    [
        ("ln -s <outside>/ledger made", "outside the tool's directories"),
        ("mkfifo made", "not a regular file"),
        ("mkdir made; ln -s . made/a; ln -s . made/b", "may lead in a circle"),
    ],
)
def test_only_plain_outputs_are_loaded(project, command, said):
    binding = {"glob": "made", "loadContents": True, "loadListing": "deep_listing"}
    output = {"type": "string", "outputBinding": binding | {"outputEval": "$(self[0].contents)"}}
    cwl.write(project, shell(command, outputs={"out": output}))

    cwl.run(project, code=1).says(said)


def test_a_broken_runtime_is_asked_once_and_named(project):
    docker = project.write("tools/docker", "#!/bin/sh\nnote asked; echo down >&2; exit 1", True)
    project.env["PATH"] = f"{docker.parent}:{project.env['PATH']}"
    tool = shell("echo 1", hints={"DockerRequirement": {"dockerPull": "localhost/none"}})
    cwl.write(project, workflow({}, {name: step(tool) for name in "abc"}))

    outcome = cwl.run(project, "--quiet", env={"LEVADA_CONTAINER_RUNTIME": "docker"})

    outcome.says("run without one", "`docker` does not work: down")
    assert project.ledger() == ["asked"]


def test_outputs_of_one_name_stay_apart(project):
    steps = {"say": step(shell("echo $1", {"n": "int"}), "n", n="numbers")}
    cwl.write(project, workflow({"numbers": "int[]"}, steps, all="say/out"), numbers=[3, 1, 2, 3])

    assert texts(cwl.run(project).json["all"]) == ["3\n", "1\n", "2\n", "3\n"]


def test_several_run_at_once_in_one_folder(project):
    cwl.write(project, shell("note here; await_note here 3; echo $1", {"n": "int"}))

    runs = [project.spawn("cwl", "--outdir", n, "main.cwl", "--n", n) for n in range(3)]

    assert [texts(run.wait().json["out"]) for run in runs] == ["0\n", "1\n", "2\n"]


def test_a_read_only_folder_stays_as_it_is(project):
    cwl.write(project, shell("echo 1"))
    project.root.chmod(0o555)

    outcome = project.levada("cwl", "--outdir", project.outside, "main.cwl")

    assert texts(outcome.says("keeps nothing").json["out"]) == "1\n"
    assert not project.home.exists()


def test_what_cannot_be_given_has_status_33(project):
    docker = {"DockerRequirement": {"dockerPull": "localhost/none"}}
    tool = shell("echo on the host") | {"baseCommand": ["/bin/echo", "on the host"]}
    no_runtime = {"PATH": str(project.outside)}

    cwl.write(project, tool | {"requirements": {"Teleport": {}}})
    cwl.run(project, code=33).says("`Teleport` is not supported", "main.cwl:")
    cwl.write(project, tool | {"requirements": docker})
    cwl.run(project, "--no-container", code=33).says("requires a container")
    cwl.run(project, code=33, env=no_runtime).says("nothing to run the container with")

    cwl.write(project, tool | {"hints": docker | {"Teleport": {}}})
    assert texts(cwl.run(project, env=no_runtime).json["out"]) == "on the host\n"


@pytest.mark.parametrize(
    ("name", "old", "new", "said"),
    [
        ("tool.cwl", "type: string", "type: strng", ["tool.cwl:6", "did you mean `string`?"]),
        ("tool.cwl", "position", "positon", ["tool.cwl:7", "did you mean `position`?"]),
        ("tool.cwl", "position: 1", "valueFrom: $(self", ["tool.cwl:7", "not closed"]),
        ("tool.cwl", "echo", "a: b: c", ["tool.cwl:3", "not YAML"]),
        ("main.cwl", "word: word", "word: wort", ["main.cwl:9", "did you mean `word`?"]),
        ("main.cwl", "word: word", "other: word", ["main.cwl:9", "needs the input `word`"]),
        ("main.cwl", "word: word", "word: say/out", ["main.cwl:7", "wait for each other"]),
        ("main.cwl", "[out]", "[out, err]", ["main.cwl:10", "no output `err`"]),
        ("main.cwl", "tool.cwl", "gone.cwl", ["main.cwl:8", "cannot read gone.cwl"]),
        ("job.json", "hello", "[1]", ["job.json:2", "expected string, but got an array"]),
    ],
)
def test_mistakes_point_at_their_line(project, name, old, new, said):
    project.files({"main.cwl": WORKFLOW, "tool.cwl": TOOL, "job.json": "# A job.\nword: hello"})
    project.edit(name, old, new)

    cwl.run(project, code=2).says(*said)


def aliases():
    lines = [f"a{n + 1}: &a{n + 1} [{', '.join([f'*a{n}'] * 10)}]" for n in range(12)]
    return "\n".join(["a0: &a0 x", *lines])


def recursive_types():
    types = [
        f"{{name: t{n}, type: record, fields: {{a: t{n + 1}, b: t{n + 1}}}}}" for n in range(2)
    ]
    required = f"requirements: {{SchemaDefRequirement: {{types: [{', '.join(types)}]}}}}"
    return TOOL.replace("string", "t0") + f"    {required.replace('t2', 't0')}"


@pytest.mark.parametrize(
    ("text", "said"),
    [
        ("$import: other.cwl", "imports itself"),
        ("- " * 5000, "nested more than"),
        (aliases(), "with aliases and imports expanded"),
        ("$include: /dev/zero", "over 64 MiB"),
        (WORKFLOW.replace("tool.cwl", "main.cwl").replace("said", "out"), "runs itself"),
        (recursive_types(), "holds itself"),
    ],
    ids=["import cycle", "nesting", "aliases", "size", "workflow cycle", "type cycle"],
)
def test_documents_have_limits(project, text, said):
    project.files({"main.cwl": text, "other.cwl": "$import: main.cwl"})

    project.levada("cwl", "--validate", "main.cwl", code=2).says(said)


@pytest.mark.parametrize(
    ("code", "said"),
    [
        ("${ for (;;); }", "longer than 1 s"),
        ("${ var all = []; for (;;) all.push(new ArrayBuffer(1 << 28)); }", "out of memory"),
        ("${ return require('fs'); }", "require is not defined"),
        ("$({out: {class: 'File', location: 'file:///etc/hostname'}})", "not among the step's"),
        ("$({out: {class: 'File', basename: '../x', contents: ''}})", "cannot be the name"),
    ],
)
def test_javascript_has_limits(project, code, said):
    cwl.write(project, script(code))

    cwl.run(project, "--eval-timeout", 1 if "longer" in said else 60, code=1).says(said)


def test_a_tool_gets_only_the_standard_variables(project):
    cwl.write(project, shell("") | {"baseCommand": "env"})

    printed = texts(cwl.run(project, env={"LANG": "C", "TOKEN": "t"}).json["out"])

    names = {line.split("=")[0] for line in printed.splitlines()}
    assert names == {"HOME", "TMPDIR", "PATH", "LEVADA_GROUP"}


def test_a_directory_input_leaves_out_the_home(project):
    cwl.write(project, shell("ls -A $1", {"d": "Directory"}), d={"class": "Directory", "path": "."})

    assert texts(cwl.run(project).json["out"]) == "job.json\nmain.cwl\n"


def test_brackets_and_quotes_may_be_indented_too_little(project):
    project.files({"main.cwl": TOOL, "job.json": "word: c"})
    project.edit("main.cwl", "echo", "[echo,\na\n]\narguments:\n  - valueFrom: 'it''s\n  b'")

    assert texts(cwl.run(project).json["out"]) == "a it's b c\n"


def test_force_executes_what_could_be_reused(project):
    cwl.write(project, shell("note ran"))
    cwl.run(project)
    cwl.run(project)
    assert len(project.ledger()) == 1

    cwl.run(project, "--force")

    assert len(project.ledger()) == 2


@pytest.mark.parametrize("name", ["err.txt", "out.txt"])
def test_a_failure_shows_the_end_of_redirected_stderr(project, name):
    cwl.write(project, shell("seq 100000 >&2; echo bo''om >&2; exit 3", stderr=name))

    cwl.run(project, code=1).says("boom")

    assert "100000\nboom\n" in project.levada("logs", "main").stdout


def test_an_empty_basename_gets_a_generated_name(project):
    listing = "[{class: 'File', basename: '', contents: 'text'}]"
    folder = f"{{class: 'Directory', basename: '', listing: {listing}}}"
    cwl.write(project, script(f"$({{out: {folder}}})"))

    made = cwl.run(project).json["out"]

    assert made["basename"]
    assert texts(made["listing"]) == ["text"]


@pytest.mark.parametrize("listing", ["no_listing", "deep_listing"])
def test_a_broken_link_in_a_directory_is_named(project, listing):
    project.write("d/a.txt")
    (project.root / "d/link").symlink_to("nowhere")
    tool = shell("true") | {"inputs": {"d": {"type": "Directory", "loadListing": listing}}}
    cwl.write(project, tool, d={"class": "Directory", "path": "d"})

    said = cwl.run(project, code=2).stderr

    assert said.count("d/link is a broken link") == 1
    assert "os error" not in said


def test_the_job_may_come_from_standard_input(project):
    project.write("a.txt", "piped\n")
    cwl.write(project, shell("cat $1", {"f": "File"}))

    running = project.spawn("cwl", "main.cwl", "-")
    running.process.stdin.write(b"f: {class: File, path: a.txt}")
    running.process.stdin.close()

    assert texts(running.wait().json["out"]) == "piped\n"


def test_help_after_the_document_lists_its_inputs(project):
    inputs = {"reads": {"type": "File", "doc": "What to align"}, "n": {"type": "int", "default": 3}}
    cwl.write(project, shell("true") | {"inputs": inputs})

    lines = project.levada("cwl", "main.cwl", "--help").stdout.splitlines()

    assert lines[-2:] == ["  --reads  File  What to align", "  --n      int [default: 3]"]


def test_a_misspelt_field_is_named_when_its_input_is_missing(project):
    project.files({"main.cwl": TOOL, "job.json": "other: 1\nwrod: a"})

    cwl.run(project, code=2).says("there is no input `wrod`; did you mean `word`?")
