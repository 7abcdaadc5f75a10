"""Servers, and runs that wait for people, events and timers."""

import hashlib
import shutil
from concurrent.futures import ThreadPoolExecutor

import pytest

from fleet import kill
from harness import wait_until
from servers import Servers

REVIEW = """
    name: review
    params: {case: one}
    steps:
      make: {run: note make $case; head -c 500 /dev/urandom}
      look: {each: {x: make}, ask: {role: reader, prompt: Good, form: {good: boolean, scan: file}}}
      lab: {wait: result}
      end:
        each: {x: make, look: look, scan: look.scan, lab: lab}
        run: note end $case; echo $meta_good $meta_level $(cat "$scan") $(sha256sum < "$x")
    outputs: {end: end}
"""


@pytest.fixture
def review(project):
    project.workflow(REVIEW)
    project.write("scan.txt", "scanned")


def tasks(servers, name, *options):
    return servers.ask(name, "tasks", "--json", *options).json


def answer(servers, name, run=1):
    [task] = tasks(servers, name, "--run", run)
    servers.call(name, "answer", task["id"], "good=true", "scan=scan.txt")


def assert_ends_well(servers, name, run=1):
    servers.await_status(name, run, status="done")
    made = hashlib.sha256(servers.ask(name, "cat", "make", "--run", run).data).hexdigest()
    assert servers.ask(name, "cat", "end", "--run", run).stdout == f"true 7 scanned {made} -\n"


def test_a_waiting_run_is_held_by_no_server_until_it_is_answered(project, servers, review):
    servers.start("a", "-j", "1")
    assert servers.ask("a", "submit", "--wait", "--json", code=3).json["status"] == "waiting"
    assert servers.ask("a", "servers", "--json").json[0]["runs"] == []
    servers.ask("a", "move", 1, "a", code=2).says("only waits")
    servers.ask("a", "gc", "--max-size", "0")
    answer(servers, "a")
    servers.call("a", "signal", "result", "level=7")
    assert_ends_well(servers, "a")
    assert project.ledger() == ["make one", "end one"]


def test_an_acknowledged_answer_and_event_survive_a_kill(project, alone, review):
    alone.start("a", "-j", "1")
    alone.ask("a", "submit", "--wait", code=3)
    answer(alone, "a")
    kill(alone.running["a"])
    # With no worker, it cannot finish before it is killed.
    alone.start("a")
    alone.call("a", "signal", "result", "level=7")
    kill(alone.running["a"])
    alone.start("a", "-j", "1")
    assert_ends_well(alone, "a")
    assert project.ledger() == ["make one", "end one"]


def test_an_acknowledged_answer_and_event_survive_a_failover(project, several, review):
    several.start("a", "-j", "1")
    several.ask("a", "publish")
    several.ask("a", "start", "review", "--wait", code=3)
    answer(several, "a")
    kill(several.running["a"])
    # Neither has a worker, so the run is still held when its server dies.
    several.start("b"), several.start("c")
    several.call("b", "signal", "result", "level=7")
    wait_until(lambda: several.status("b")["steps"]["end"]["queued"] == 1, "it wants a worker")
    holder = several.status("b")["server"]
    kill(several.running[holder])
    [other] = {"b", "c"} - {holder}
    several.worker(other, shared=True)
    assert_ends_well(several, other)
    assert project.ledger() == ["make one", "end one"]


def test_no_event_is_missed_while_runs_are_being_unloaded(project, servers):
    project.workflow("""
        name: chain
        params: {n: 0}
        steps:
          a: {wait: a}
          b: {with: {x: a}, wait: b}
          c: {with: {x: b}, wait: c}
    """)
    names = ["x", "y"] if servers.shared else ["x"]
    for name in names:
        servers.start(name)
    servers.ask("x", "publish")
    project.write("ns.txt", "".join(f"{n}\n" for n in range(8)))
    runs = servers.ask("x", "start", "chain", "--each", "n=ns.txt", "--json").json["runs"]

    def feed(run):
        for event in "abc":
            servers.call(names[run % len(names)], "signal", event, "--run", run, f"run={run}")

    feed(runs[0])
    with ThreadPoolExecutor(3) as pool:
        list(pool.map(feed, runs[1:]))
    for run in runs:
        servers.await_status("x", run, status="done")
    assert servers.ask("x", "cat", "c", "--run", 5).json == {"run": 5}


def test_a_join_file_carries_answers_and_events_but_no_files(project, servers, review):
    servers.start("a", "-j", "1")
    servers.ask("a", "submit", "--wait", code=3)
    [task] = tasks(servers, "a")
    servers.ask("a", "answer", task["id"], "good=true", "scan=scan.txt", code=2).says("web page")
    servers.ask("a", "answer", task["id"], "good=true")
    servers.ask("a", "signal", "result")
    servers.await_status("a", 1, status="done")


def test_a_deadline_wakes_a_run(project, servers):
    project.workflow("""
        steps:
          rest: {wait: 700ms}
          look: {with: {x: rest}, ask: {role: r, form: {a: number}}, timeout: 1s, default: {a: 4}}
          end: {each: {x: look}, run: echo $meta_a}
    """)
    servers.start("a", "-j", "1")
    servers.submit("a")
    assert servers.await_status("a", status="done")["seconds"] >= 1.7
    assert servers.ask("a", "cat", "end").stdout == "4\n"


def test_cancelling_a_waiting_run_withdraws_its_tasks(project, servers, review):
    servers.start("a", "-j", "1")
    servers.ask("a", "submit", "--wait", code=3)
    servers.ask("a", "cancel", 1).says("interrupted")
    assert tasks(servers, "a", "--waits") == []
    assert [task["state"] for task in tasks(servers, "a", "--all")] == ["withdrawn"]
    servers.ask("a", "cancel", 1, code=2).says("has ended")


def test_a_local_run_takes_what_was_answered_through_a_server(project, fleet, review):
    servers = Servers(project, fleet, None)
    home = ["--home", servers.join("a").parent]
    project.run(*home, code=3)
    servers.start("a")
    answer(servers, "a")
    servers.call("a", "signal", "result", "level=7")
    project.run(*home)
    assert_ends_well(servers, "a", run=2)


def test_a_backup_moves_a_live_server_to_postgresql_and_back(project, alone, several, review):
    alone.start("a", "-j", "1")
    alone.ask("a", "publish")
    alone.ask("a", "users", "add", "ann", "--role", "reader")
    alone.ask("a", "start", "review", "--wait", code=3)
    answer(alone, "a")
    first, second = project.outside / "first", project.outside / "second"
    project.levada("backup", first, "--home", alone.join("a").parent)
    kill(alone.running["a"])

    home = ["--home", several.join("b").parent]
    project.levada("restore", first, *home, *several.shared)
    project.levada("restore", first, "--home", "new", *several.shared, code=2).says("already")
    several.start("b", "-j", "1")
    several.ask("b", "start", "review", "-p", "case=two", "--wait", code=3)
    answer(several, "b", run=2)
    project.levada("backup", second, *home, code=2).says("--journal")
    project.levada("backup", second, *several.shared)
    kill(several.running["b"])
    shutil.rmtree(project.outside / "store")

    project.levada("restore", second, "--home", alone.join("c").parent)
    alone.start("c", "-j", "1")
    for run in (1, 2):
        alone.call("c", "signal", "result", "level=7", "--run", run)
        assert_ends_well(alone, "c", run)
    assert "ann" in alone.ask("c", "users").stdout
    assert project.ledger() == ["make one", "make two", "end one", "end two"]


def test_a_run_that_cannot_be_woken_keeps_waiting_until_it_can(project, servers):
    project.workflow("""
        name: w
        inputs: {cases: null}
        steps: {look: {each: {x: cases}, ask: {role: r, form: {ok: boolean}}}}
    """)
    project.files({"in/a.txt": "a", "in/b.txt": "b"})
    for name in ["a", "b"] if servers.shared else ["a"]:
        servers.start(name)
    servers.ask("a", "publish")
    servers.ask("a", "start", "w", "-i", "cases=in/*.txt", "--wait", code=3)
    first, second = (task["id"] for task in tasks(servers, "a"))

    (project.root / "in").rename(project.root / "away")
    servers.ask("a", "answer", first, "ok=yes")
    wait_until(lambda: servers.status("a")["error"], "the fault shows")
    status = servers.status("a")
    assert (status["status"], status["steps"]["look"]["waiting"]) == ("waiting", 2)
    assert "in/*.txt" in status["error"] and "7 days" in status["error"]
    assert [task["id"] for task in tasks(servers, "a")] == [second]

    (project.root / "away").rename(project.root / "in")
    servers.await_status("a", status="waiting", error=None)
    servers.ask("a", "answer", second, "ok=no")
    servers.await_status("a", status="done", error=None)
    assert {servers.ask("a", "cat", "look", key).json["ok"] for key in "ab"} == {True, False}
