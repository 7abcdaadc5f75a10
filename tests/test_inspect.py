"""`status`, `runs`, `ls`, `cat` and `logs`."""

import signal
import subprocess
from pathlib import Path

import pytest

from harness import wait_until
from inspecting import HALVE, LOOP, reasons, walk, why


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
