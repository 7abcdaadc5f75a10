"""`levada reproduce`, and the commands that messages advise."""

import os
import re
import subprocess
from pathlib import Path

import pytest

from inspecting import DROPPING, HALVE, LOOP, walk, why


def test_reproduce_gives_a_gather_its_members(words):
    assert words.levada("reproduce", "join").stdout == "axbxcx"
    folder = Path(words.levada("reproduce", "compare", "s2", "--no-run").stdout.strip())
    assert (folder / "work/in/own/s2.txt").read_text() == "bx"
    assert os.access(folder / "run.sh", os.X_OK)
    words.levada("reproduce", "tag", code=2).says("several keys")


def test_reproduce_feeds_a_class_with_the_code_of_today(project):
    project.env["TMPDIR"] = str(project.outside)
    project.workflow(
        "{inputs: {n: {values: [1, 2]}}, steps: {sum: {each: {n: n}, python: 'f.py:Sum'}}}"
    )
    project.write(
        "f.py",
        """
        class Sum:
            total = 0
            def __call__(self, n: int):
                self.total += n
            def finish(self):
                raise ValueError(f"total {self.total}")
        """,
    )
    project.run(code=1)
    project.levada("reproduce", "sum", code=1).says("ValueError: total 3")
    project.edit("f.py", "raise ValueError", "print")
    again = project.levada("reproduce", "sum")
    assert "total 3" in again.stdout + again.stderr


def test_a_gather_in_an_inner_workflow_has_only_its_own_firing(project):
    project.env["TMPDIR"] = str(project.outside)
    project.files({"in/a.txt": "1\n2\n", "in/b.txt": "3\n4\n5\n"})
    project.workflow("{inputs: {d: in/*}, steps: {call: {each: {x: d}, workflow: inner.yaml}}}")
    project.write(
        "inner.yaml",
        """
        inputs: {x: x.txt}
        steps:
          cut: {each: {x: x}, run: split -l1 $x part, out: "part*"}
          glue: {all: {parts: cut}, run: xargs tac < $parts.list}
        outputs: {glue: glue}
        """,
    )
    project.run()
    assert project.levada("reproduce", "call/glue", "b").stdout == "3\n4\n5\n"
    assert {node["source"] for node in walk(why(project, "call", "b")["lineage"])} == {
        None,
        "in/b.txt",
    }


def paste(project, outcome):
    """Gives a shell the `levada run` line that a message ends in."""
    command = re.search(r"levada run .*", outcome.stderr)[0]
    path = f"{project.binary.parent}{os.pathsep}{project.env['PATH']}"
    env = {**project.env, "PATH": path, "TMPDIR": str(project.outside)}
    shell = ["bash", "-c", command]
    return subprocess.run(shell, cwd=project.root, env=env, capture_output=True, text=True)


@pytest.mark.parametrize("source", ["report", "reproduce"])
def test_a_failure_with_dropped_inputs_gives_commands_that_work(project, source):
    project.write("my flow.yaml", DROPPING, ending="exit 7")
    told = project.levada("run", "my flow.yaml", "-p", "count=200", "--home", "h", code=1)
    if source == "reproduce":
        told = project.levada("reproduce", "late", "a", "--home", "h", code=1)
        told.says("early [a] was not kept", "--keep-all")
    again = paste(project, told)
    assert (again.returncode, again.stdout) == (7, "201\n"), again.stderr


@pytest.mark.parametrize("dropped_by", ["keep", "gc"])
@pytest.mark.parametrize("command", [("reproduce", "late", "b"), ("cat", "early", "b")])
def test_the_advice_on_a_dropped_document_works(project, command, dropped_by):
    project.env["TMPDIR"] = str(project.outside)
    project.workflow(DROPPING, ending="true")
    if dropped_by == "gc":
        project.run("--keep-all")
        project.levada("gc", "--step", "early")
    else:
        project.run()
    assert paste(project, project.levada(*command, code=1).says("early [b]")).returncode == 0
    assert project.levada(*command).stdout.splitlines()[-1] in ("100", "101")


def test_reproduce_with_no_key_means_the_empty_one(project):
    project.env["TMPDIR"] = str(project.outside)
    project.workflow("""
        inputs: {n: {values: [1, 2]}}
        steps:
          count: {each: {n: n}, when: key != '1', python: 'f.py:Count'}
    """)
    project.write(
        "f.py", "class Count:\n    def __call__(self, n: int):\n        print('fed', n)\n"
    )
    assert project.run().counts("count") == (1, 0, 1, 0)
    again = project.levada("reproduce", "count")
    assert "fed 2" in again.stdout + again.stderr


def test_reproduce_shows_a_failure_that_no_attempt_repeats(project):
    project.env["TMPDIR"] = str(project.outside)
    project.files({"start.json": "64", "f.py": HALVE})
    project.workflow(LOOP + "        max_rounds: 2\n")
    project.run(code=1)
    project.levada("reproduce", "halve", code=1).says("max_rounds")
    assert Path(project.levada("reproduce", "halve", "--no-run").stdout.strip()).is_dir()
