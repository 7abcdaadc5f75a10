"""The commands that look at runs."""

import os
import re
import signal
import subprocess
from pathlib import Path

import pytest

from harness import wait_until

WORDS = """
    params: {suffix: x}
    inputs: {docs: in/*.txt}
    steps:
      tag:
        each: {doc: docs}
        run: |
          echo "reading $key" >&2
          if grep -q bad "$doc"; then exit 3; fi
          printf %s "$(cat "$doc")$suffix"
      join:
        all: {tags: tag}
        run: xargs cat < "$tags.list"
      compare:
        each: {own: tag}
        with: {whole: join}
        run: cat "$own" "$whole"
"""

LOOP = """
    inputs: {start: start.json}
    steps:
      halve:
        each: {x: [start, halve]}
        python: f.py:halve
        until: meta.left == 1
"""

HALVE = """
    import levada
    def halve(x: int):
        print("halving", x)
        return levada.emit(x // 2, meta={"left": x // 2})
"""


@pytest.fixture
def words(project):
    project.files({"in/s1.txt": "a", "in/s2.txt": "b", "in/s10.txt": "c", "levada.yaml": WORDS})
    project.env["TMPDIR"] = str(project.outside)
    project.run()
    return project


def why(project, *args):
    return project.levada("why", "--json", *args).json


def reasons(project, *args):
    return {reason["kind"]: reason["text"] for reason in why(project, *args)["reasons"]}


def walk(node):
    yield node
    for binding in node["inputs"]:
        for parent in binding["documents"]:
            yield from walk(parent)


def test_before_any_run(project):
    assert project.levada("runs", "--json").json == []
    project.levada("status", code=2).says("levada run")
    assert not project.home.exists()


def test_runs_and_status(words):
    words.write("in/s2.txt", "bad")
    words.run(code=1)
    runs = words.levada("runs", "--json").json
    assert [(run["run"], run["status"]) for run in runs] == [(2, "failed"), (1, "done")]
    assert words.levada("status", "--json").counts("tag") == (0, 2, 0, 1)
    assert words.levada("status", "--json", "--run", 1).counts("tag") == (3, 0, 0, 0)
    words.run(code=1)
    status = words.levada("status", "--run", 2).stdout
    assert "| reading s2" in status
    assert "levada reproduce tag s2 --run 2" in status
    words.levada("status", "--run", 9, code=2).says("the latest is 3")


def test_ls_and_cat_go_in_key_order(words):
    listed = words.levada("ls", "docs", "--json").json
    assert [(doc["key"], doc["size"]) for doc in listed] == [("s1", 1), ("s2", 1), ("s10", 1)]
    assert [line.split()[0] for line in words.levada("ls", "tag").stdout.splitlines()] == [
        "s1",
        "s2",
        "s10",
    ]
    assert words.cat("tag") == "ax\nbx\ncx\n"
    assert (words.cat("tag", "s2"), words.cat("docs", "s2"), words.cat("join")) == (
        "bx",
        "b",
        "axbxcx",
    )


def test_cat_keeps_large_and_binary_documents_whole(project):
    large = bytes(range(256)) * 8192 + b"\n"
    project.files({"in/a.bin": large, "in/b.bin": b"", "in/c.bin": large[:300]})
    project.workflow("""{inputs: {d: in/*.bin}, steps: {copy: {each: {d: d}, run: 'cat "$d"'}}}""")
    project.run()
    assert project.levada("cat", "copy", "a").data == large
    assert project.levada("cat", "copy").data == large + b"\n" + large[:300] + b"\n"
    command = [project.binary, "cat", "copy"]
    with subprocess.Popen(command, cwd=project.root, stdout=-1, stderr=-1) as reader:
        reader.stdout.close()
        assert (reader.stderr.read(), reader.wait()) == (b"", 0)


def test_named_streams_and_directories(project):
    project.workflow("""
        steps:
          make:
            run: mkdir d; echo 1 > d/f; echo 2 > t.txt
            out: {folder: d/, text: t.txt}
    """)
    project.run()
    listed = project.levada("ls", "make", "--json").json
    assert {doc["stream"]: doc["directory"] for doc in listed} == {
        "make.folder": True,
        "make.text": False,
    }
    assert project.cat("make.text") == "2\n"
    project.levada("cat", "make", code=2).says("make.text")
    project.levada("cat", "make.folder", code=2).says("directory")


@pytest.mark.parametrize("command", ["logs", "ls", "cat", "why", "reproduce"])
def test_did_you_mean(words, command):
    words.levada(command, "tga", code=2).says("did you mean `tag`")
    words.levada(command, "tag", "s10.txt", code=2).says("did you mean `s10`")


def test_logs_of_reused_and_failed_activations(words):
    words.write("in/s2.txt", "bad")
    words.run(code=1)
    assert words.levada("logs", "tag", "s1").stdout == "reading s1\n"
    assert words.levada("logs", "tag", "s2").stdout == "reading s2\nfailed: exit status 3\n"
    logs = words.levada("logs", "tag", "--json").json
    assert [(log["key"], log["state"]) for log in logs] == [
        ("s1", "reused"),
        ("s2", "failed"),
        ("s10", "reused"),
    ]
    words.levada("cat", "tag", "s2", code=2).says("failed", "levada why tag s2")


def test_keys_and_logs_cannot_drive_the_terminal(project):
    project.write("in/a\x1b]0;title\x07.txt", "\x1b[2J\x9b2J")
    project.workflow(
        """{inputs: {d: in/*}, steps: {s: {each: {d: d}, run: 'cat "$d" >&2; false'}}}"""
    )
    shown = project.levada("run", code=1).stderr
    for command in (["status"], ["logs", "s"], ["ls", "d"], ["why", "s"], ["run", "-n"]):
        shown += project.levada(*command).stdout
    assert set(shown) & set("\x1b\x07\x9b") == set()
    assert project.levada("logs", "s", "--json").json[0]["log"] == "\x1b[2J\x9b2J"


def test_looking_at_a_live_run_and_a_killed_one(project):
    project.workflow("""
        inputs: {n: {values: [1, 2]}}
        steps:
          slow: {each: {n: n}, run: 'echo "at $n" >&2; [ $n = 1 ] || await_note go'}
          after: {all: {xs: slow}, run: echo}
    """)
    running = project.start("-j", 2)
    wait_until(
        lambda: project.levada("logs", "slow", code=None).stdout.count("at ") == 2, "both log"
    )
    status = project.levada("status", "--json").json
    assert (status["status"], status["running"]) == ("running", [{"step": "slow", "key": "2"}])
    assert why(project, "slow", "2")["state"] == "running"
    assert "all of `slow`" in reasons(project, "after")["waits"]
    running.signal(signal.SIGKILL)
    running.wait(None)
    assert project.levada("status", "--json").json["status"] == "interrupted"
    assert "stopped" in reasons(project, "after")


def test_why_traces_to_input_files(words):
    answer = why(words, "compare", "s1", "--members", 3)
    nodes = list(walk(answer["lineage"]))
    assert sorted(node["source"] for node in nodes if node["source"]) == [
        "in/s1.txt",
        "in/s10.txt",
        "in/s2.txt",
    ]
    assert [(node["name"], node["key"]) for node in nodes if node["shown_above"]] == [("tag", "s1")]
    assert (
        nodes[0]["document"]["digest"]
        == words.levada("ls", "compare", "s1", "--json").json[0]["digest"]
    )
    assert "and 1 more" in words.levada("why", "join").stdout


def test_why_names_what_changed(words):
    assert list(reasons(words, "tag", "s1")) == ["first_run"]
    words.run("-p", "suffix=y")
    assert reasons(words, "tag", "s1") == {
        "ingredient": 'since run 1, param suffix changed from "x" to "y"'
    }
    words.files({"in/s1.txt": "new", "in/s3.txt": "d"})
    (words.root / "in/s2.txt").unlink()
    words.run("-p", "suffix=y")
    assert "docs [s1]" in reasons(words, "tag", "s1")["input"]
    assert list(reasons(words, "tag", "s3")) == ["new_key"]
    assert "run 2" in reasons(words, "tag", "s10")["reused"]
    assert "1 changed (s1), 1 added (s3), 1 removed (s2)" in reasons(words, "join")["input"]
    words.edit("levada.yaml", "xargs cat", "xargs cat -u")
    words.run("-p", "suffix=y", "--force", "tag")
    assert list(reasons(words, "tag", "s1")) == ["forced"]
    assert "+ xargs cat -u" in reasons(words, "join")["ingredient"]


def test_why_names_a_file_that_a_filter_opened(project):
    project.files({"table.txt": "1", "levada.yaml": "steps: {read: {python: 'f.py:read'}}"})
    project.write("f.py", "def read():\n    return open('table.txt').read()\n")
    project.run()
    project.write("table.txt", "2")
    project.run()
    assert "table.txt" in reasons(project, "read")["fact"]


def test_why_finds_the_failure_that_blocks(words):
    words.write("in/s2.txt", "bad")
    words.run(code=1)
    assert why(words, "tag")["key"] == "s2"
    assert why(words, "compare", "s1")["state"] == "blocked"
    assert reasons(words, "compare", "s1") == {"failure": "tag [s2] failed: exit status 3"}
    words.levada("reproduce", "join", code=2).says("never started")


def test_why_finds_where_a_skip_began(project):
    project.workflow("""
        inputs: {n: {values: [1, 2]}}
        steps:
          some: {each: {n: n}, when: "key == '1'", run: echo $n}
          more: {each: {x: some}, run: cat $x}
          last: {each: {x: more}, run: cat $x}
    """)
    project.run()
    assert "key == '1'" in reasons(project, "some", "2")["when"]
    assert reasons(project, "last", "2")["skip"].startswith("some [2] was skipped")


def test_a_loop_is_seen_by_rounds(project):
    project.files({"levada.yaml": LOOP, "f.py": HALVE, "start.json": "1024"})
    project.run()
    assert (project.cat("halve", "start").strip(), project.cat("halve", "--round", 2).strip()) == (
        "1",
        "256",
    )
    assert project.levada("logs", "halve", "start", "--round", 3).stdout == "halving 256\n"
    lineage = why(project, "halve")["lineage"]
    assert [(node["name"], node["round"]) for node in walk(lineage)] == [
        ("halve", 10),
        ("halve", 1),
        ("start", 0),
    ]
    assert lineage["inputs"][0]["rounds_left_out"] == [2, 9]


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


def test_a_rebuilt_document_replaces_the_dropped_one(project):
    project.workflow("""
        steps:
          early: {run: seq 100, keep: needed}
          late: {each: {x: early}, run: wc -l < $x}
    """)
    project.run()
    project.edit("levada.yaml", "wc -l", "wc -w")
    assert project.run().executed == {"early": 1, "late": 1}
    states = [node["activation"]["state"] for node in walk(why(project, "late")["lineage"])]
    assert (states, list(reasons(project, "early"))) == (["executed", "rebuilt"], ["rebuilt"])


DROPPING = """
    params: {count: 100}
    inputs: {n: {values: [a, b]}}
    steps:
      early:
        each: {n: n}
        keep: needed
        run: test ! -e "$OUTSIDE/broken"; echo $n; seq $count
      late:
        each: {x: early}
        run: wc -l < $x; <ending>
"""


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


def test_a_failed_rebuild_is_not_called_reused(project):
    project.workflow(DROPPING + "      last: {each: {x: late}, run: cat $x}", ending="seq 100")
    project.edit("levada.yaml", "params:", "keep: needed\nparams:")
    project.run()
    project.edit("levada.yaml", "cat $x", "tac $x")
    (project.outside / "broken").touch()
    project.run(code=1)
    assert [why(project, step, "a")["state"] for step in ("early", "late")] == ["failed", "blocked"]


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


def test_a_step_that_a_run_lacks_is_found_in_another(words):
    words.run("--until", "tag")
    words.levada("ls", "join").says("left out of run 2", "`--run 1`")
    words.levada("cat", "compare", "s1", code=2).says("left out of run 2", "`--run 1`")
    words.write("other.yaml", "steps: {hello: {run: echo hello}}")
    words.run("other.yaml")
    words.levada("ls", "tag", code=2).says("run 2 of levada.yaml has it")
    words.levada("ls", "join", code=2).says("`--run 1`")
    files = [Path(run["file"]).name for run in words.levada("runs", "--json").json]
    assert files == ["other.yaml", "levada.yaml", "levada.yaml"]
    assert "other.yaml" in words.levada("runs").stdout


def test_why_names_a_meta_field_that_a_variable_respells(project):
    project.write("rows.csv", "id,read-length\na,50\n")
    project.workflow("""
        inputs: {rows: {rows: rows.csv, key: id}}
        steps:
          show: {each: {row: rows}, run: echo $meta_read_length}
    """)
    project.run()
    project.edit("rows.csv", "50", "75")
    project.run()
    assert re.search(
        "read_length changed from .?50.? to .?75", reasons(project, "show", "a")["meta"]
    )
