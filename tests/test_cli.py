"""The commands that need no earlier run, and what `run` shows."""

import fcntl
import json
import os
import pty
import re
import shutil
import signal
import struct
import subprocess
import termios
from contextlib import suppress
from xml.etree import ElementTree

import pytest

from harness import files_under

SIMPLE = """
    inputs:
      n: {values: [1, 2, 3]}
    steps:
      double:
        each: {n: n}
        run: echo $((n * 2))
      total:
        all: {xs: double}
        run: cat "$xs"/*
    outputs:
      total: total
"""

TANGLED = """
    inputs:
      n: {values: [8]}
    steps:
      halve:
        each: {x: [n, halve]}
        run: echo "<a> & 'b'" '\\N'
        until: meta.small
      inner:
        each: {x: halve}
        workflow: inner.yaml
      total:
        all: {xs: inner}
        with: {n: n}
        run: echo
    outputs:
      total: total
"""

INNER = """
    inputs:
      x: x.txt
    steps:
      copy:
        each: {x: x}
        run: cat "$x"
    outputs:
      copy: copy
"""


def test_init_makes_a_project_that_runs(project):
    project.levada("init", "new").says("cd new")
    folder = project.root / "new"
    assert project.run(cwd=folder).executed == {"lower": 2, "count": 2, "commonest": 1}
    assert (folder / "results/commonest.txt").read_text().startswith("the 9\n")
    schema = re.search(r"\$schema=(\S+)", (folder / "levada.yaml").read_text())[1]
    assert json.loads((folder / schema).read_text()) == project.levada("schema").json


def test_init_overwrites_nothing(project):
    project.write("filters.py", "mine")
    project.levada("init", code=2).says("filters.py")
    assert files_under(project.root) == {"filters.py": b"mine"}


def test_check_counts_inputs_and_writes_nothing(project):
    project.workflow(SIMPLE)
    assert project.levada("check").says("is valid", "3 documents").stdout == ""
    report = project.levada("check", "--json").json
    assert (report["valid"], report["inputs"]) == (True, {"n": 3})
    assert os.listdir(project.root) == ["levada.yaml"]


def test_check_gives_a_mistake_with_its_line(project):
    project.workflow(SIMPLE.replace("xs: double", "xs: doubel"))
    report = project.levada("check", "--json", code=2).says("did you mean `double`").json
    assert (report["valid"], report["errors"][0]["line"]) == (False, 8)


def test_without_a_workflow_init_is_suggested(project):
    project.levada("run", code=2).says("levada init")


@pytest.mark.parametrize(
    ("args", "word"),
    [
        (["-p", "x"], "="),
        (["-j", "0"], "--jobs"),
        (["--memory-tier", "lots"], "lots"),
        (["--until", "duoble"], "did you mean `double`"),
        (["--force", "zzz"], "double, total"),
    ],
)
def test_bad_usage_runs_nothing(project, args, word):
    project.workflow(SIMPLE)
    project.run(*args, code=2).says(word)
    assert not project.home.exists()


def test_the_home_is_in_the_current_directory(project):
    project.write("deep/levada.yaml", SIMPLE)
    project.run("deep")
    assert (project.root / "deep/results/total.txt").exists()
    assert project.run("deep/levada.yaml").executed == {}
    assert (project.home.exists(), (project.root / "deep/.levada").exists()) == (True, False)
    assert project.run("deep", env={"LEVADA_HOME": "other"}).executed == {"double": 3, "total": 1}
    assert project.run("deep", "--home", "other", env={"LEVADA_HOME": "third"}).executed == {}


def test_a_run_reports_on_standard_error_alone(project):
    project.workflow(SIMPLE)
    run = project.levada("run").says("1 written", "done in")
    assert run.stdout == ""
    assert re.search(r"^double +3 +0 +0 +0$", run.stderr, re.MULTILINE)
    assert "\x1b" not in run.stderr
    assert project.levada("run", "--quiet").stderr == ""


def test_a_dry_run_names_the_due_keys(project):
    project.workflow(SIMPLE)
    project.run()
    project.edit("levada.yaml", "3]", "3, 10, 4]")
    steps = project.run("--dry-run").json["steps"]
    assert (steps["double"]["due"], steps["double"]["due_keys"]) == (2, ["4", "10"])
    assert (steps["total"]["due"], steps["total"]["complete"]) == (0, False)
    assert "4, 10" in project.levada("run", "-n").stdout


@pytest.mark.parametrize("key", ["plain", "-dash", "it's $(x) ;", "esc\x1b[2J\nline"])
def test_the_command_in_a_failure_can_be_pasted(project, key):
    project.write(f"in/{key}.txt", "the input")
    project.workflow("""
        inputs: {docs: in/*.txt}
        steps:
          work: {each: {doc: docs}, run: 'cat "$doc" >&2; exit 7'}
    """)
    run = project.levada("run", "--home", "my home", code=1).says("exit status 7", "| the input")
    assert "\x1b" not in run.stderr
    command = re.search(r"levada reproduce .*", run.stderr)[0]
    path = f"{project.binary.parent}{os.pathsep}{project.env['PATH']}"
    env = {**project.env, "PATH": path, "TMPDIR": str(project.outside)}
    again = subprocess.run(["bash", "-c", command], cwd=project.root, env=env, capture_output=True)
    assert (again.returncode, b"the input" in again.stderr) == (7, True)


def test_a_hang_up_is_ignored_under_nohup(project):
    project.workflow("steps: {wait: {run: note started; await_note go}}")
    running = project.start(wrapper=["nohup"])
    project.await_note("started")
    running.signal(signal.SIGHUP)
    project.note("go")
    assert running.wait().json["status"] == "done"


def test_live_progress_fits_a_small_terminal(project):
    steps = "".join(f"  a_step_with_a_long_name_{n}: {{run: sleep 0.1 {n}e-9}}\n" for n in range(9))
    project.workflow(f"steps:\n{steps}")
    screen, terminal = pty.openpty()
    fcntl.ioctl(terminal, termios.TIOCSWINSZ, struct.pack("4H", 5, 30, 0, 0))
    env = {**project.env, "TERM": "xterm"}
    shown = b""
    with subprocess.Popen(
        [project.binary, "run", "-j1"], cwd=project.root, env=env, stderr=terminal
    ):
        os.close(terminal)
        with suppress(OSError):
            while data := os.read(screen, 4096):
                shown += data
    os.close(screen)
    *frames, summary = shown.decode().split("\x1b[J")
    frames = [re.sub(r"\x1b\[\d*[AK]|\r", "", frame).splitlines() for frame in frames]
    assert max(map(len, frames)) == 4
    assert max(len(line) for frame in frames for line in frame) < 30
    assert "done in" in summary


def test_a_closed_pipe_does_not_hide_a_failure(project):
    project.workflow("steps: {work: {run: exit 1}}")
    reader, writer = os.pipe()
    os.close(reader)
    command = [project.binary, "run", "--json"]
    assert subprocess.call(command, cwd=project.root, stdout=writer, stderr=writer) == 1
    os.close(writer)


@pytest.fixture
def tangled(project):
    project.files({"levada.yaml": TANGLED, "inner.yaml": INNER})
    return project


def test_the_svg_shows_steps_keywords_and_loops(tangled):
    tangled.levada("graph", "-o", "g.svg")
    picture = ElementTree.parse(tangled.root / "g.svg")
    texts = {text.text for text in picture.iterfind(".//{*}text")}
    assert {"n", "halve", "inner/copy", "results/total", "all", "with"} <= texts
    assert {"each, next round", "until meta.small", "echo \"<a> & 'b'\" '\\N'"} <= texts


def test_the_format_follows_the_extension(tangled):
    for name, start in [("g.dot", "digraph"), ("g.mmd", "flowchart")]:
        tangled.levada("graph", "-o", name)
        drawing = (tangled.root / name).read_text()
        assert drawing.startswith(start)
        assert (drawing.count("subgraph"), "<a>" in drawing) == (2, False)
    assert tangled.levada("graph", "--format", "mermaid").stdout == drawing
    tangled.levada("graph", "-o", "g.png", code=2).says("--format")


@pytest.mark.parametrize("shell", ["bash", "zsh", "fish"])
def test_completions(project, shell):
    script = project.levada("completions", shell).stdout
    assert "fail-fast" in script
    if shell == "bash":
        subprocess.run([shutil.which(shell), "-n"], input=script, text=True, check=True)


def due(project, step, *args):
    reasons = project.run("--dry-run", *args).json["steps"][step]["reasons"]
    return {reason["kind"]: reason["text"] for reason in reasons}


def test_a_dry_run_says_what_changed(project):
    project.files({"in/a.txt": "1", "in/b.txt": "2"})
    project.workflow("""
        params: {top: 5}
        inputs: {docs: in/*.txt}
        steps:
          cut: {each: {doc: docs}, run: 'grep -v bad "$doc" && echo "$top"'}
          now: {run: echo 1, cache: false}
    """)
    assert list(due(project, "cut")) == ["first_run"]
    project.run()
    project.run("--until", "now")
    assert (due(project, "cut"), list(due(project, "now"))) == ({}, ["uncached"])
    assert list(due(project, "cut", "--force", "cut")) == ["forced"]
    change = "since run 1, param top changed from 5 to 2"
    assert due(project, "cut", "-p", "top=2") == {"ingredient": change}
    assert f"cut is due, because\n  - {change}" in project.levada("run", "-np", "top=2").stdout
    project.files({"in/a.txt": "bad", "in/c.txt": "3"})
    reasons = due(project, "cut")
    assert {kind: text[-3:] for kind, text in reasons.items()} == {"input": "[a]", "new_key": "[c]"}
    project.run(code=1)
    assert due(project, "cut") == {"unfinished": "it failed in run 3 [a]"}
    project.edit("levada.yaml", "grep -v", "grep -iv")
    project.edit("levada.yaml", "now:", "later:")
    assert "+ grep -iv" in due(project, "cut")["ingredient"]
    assert "new_step" in due(project, "later")


def test_a_dry_run_blames_an_opened_file_only_when_it_changed(project):
    project.files({"table.txt": "1", "in/a.txt": "a"})
    project.workflow("{inputs: {d: in/*}, steps: {read: {each: {d: d}, python: 'f.py:read'}}}")
    project.write("f.py", "def read(d: str):\n    return d + open('table.txt').read()\n")
    project.run()
    project.write("table.txt", "2")
    assert "table.txt changed" in due(project, "read")["fact"]
    project.run()
    project.write("in/a.txt", "new")
    assert list(due(project, "read")) == ["input"]
    project.edit("f.py", "d + ", "d * 2 + ")
    assert "f.py" in due(project, "read")["ingredient"]


def test_a_dry_run_tells_a_rebuild_from_a_changed_input(project):
    project.files({"in/a.txt": "100", "in/b.txt": "200"})
    project.workflow("""
        inputs: {d: in/*}
        steps:
          early: {each: {d: d}, run: seq $(cat $d), keep: needed}
          late: {each: {x: early}, run: wc -l < $x}
    """)
    project.run()
    project.edit("levada.yaml", "wc -l", "wc -w")
    project.write("in/b.txt", "300")
    reasons = due(project, "early")
    assert {kind: text[-3:] for kind, text in reasons.items()} == {"rebuilt": "[a]", "input": "[b]"}
    project.run()
    project.edit("levada.yaml", "steps:", "outputs: {early: early}\nsteps:")
    assert list(due(project, "early")) == ["rebuilt"]


def test_a_dry_run_keeps_workflows_of_one_name_apart(project):
    project.write(
        "inner.yaml", "{inputs: {x: x}, steps: {s: {each: {x: x}, run: cat $x}}, outputs: {s: s}}"
    )
    for folder in "ab":
        project.write(
            f"{folder}/levada.yaml",
            """
            name: same
            steps:
              first: {run: echo <word>}
              call: {each: {x: first}, workflow: ../inner.yaml}
            """,
            word=folder,
        )
    project.run("a")
    assert list(due(project, "first", "b")) == ["first_run"]
    assert list(due(project, "call/s", "a", "--force", "call")) == ["forced"]


def test_warnings_are_shown_however_quiet(project):
    project.workflow("steps: {big: {run: echo 1, memory: 1000TB}}")
    for command in (["check"], ["run", "-n"], ["run", "-q"]):
        project.levada(*command).says("warning:", "big")
        assert "big" in project.levada(*command, "--json").json["warnings"][0]


def test_a_failed_run_names_the_results_of_an_earlier_one(project):
    project.files({"in/a.txt": "1", "in/b.txt": "2"})
    project.workflow("""
        inputs: {d: in/*}
        steps:
          pass: {each: {d: d}, run: grep -v bad $d}
          whole: {all: {xs: pass}, run: cat $xs/*}
        outputs: {whole.txt: whole}
    """)
    assert project.run().json["results"]["outdated"] == []
    project.write("in/b.txt", "bad")
    run = project.run("-q", code=1).says("left from an earlier run", "results/whole.txt")
    assert run.json["results"]["outdated"] == [str(project.root / "results/whole.txt")]


def test_errors_are_given_as_json_too(project):
    for command in (["status"], ["ls", "x"], ["logs", "x"], ["why", "x"]):
        assert "no runs" in project.levada(*command, "--json", code=2).json["error"]
    project.workflow("steps: {a: {rnu: echo}}")
    report = project.run(code=2).says("rnu").json
    assert (report["status"], "rnu" in report["error"]) == ("invalid", True)
    assert "rnu" in project.levada("check", "--json", code=2).json["error"]
    assert project.levada("run", code=2).stdout == ""
