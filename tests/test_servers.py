"""`levada serve`, alone and as one of several."""

import signal
import time
from collections import Counter

import pytest

from fleet import hiding, kill
from harness import files_under, wait_until

HELD = """
    inputs: {ns: {values: [1, 2]}}
    steps:
      make: {each: {n: ns}, cache: <cache>, run: note make $n; head -c 2M /dev/urandom}
      hold: {each: {x: make}, run: note hold $key; await_note go; sha256sum < "$x"}
      same: {each: {x: make, s: hold}, run: 'sha256sum < "$x" | cmp - "$s"; echo $key'}
      total: {all: {xs: same}, run: xargs cat < $xs.list}
    outputs: {total: total}
"""
ONCE_EACH = Counter(["make 1", "make 2", "hold 1", "hold 2", "go"])


@pytest.fixture
def holding(project, several):
    """Server `a` holds run 1, and a worker is in the middle of it. Server `b` stands by."""
    project.workflow(HELD, cache="false")
    several.hold_with_a_standby()
    several.worker("a", jobs=2)
    project.await_note("hold 1"), project.await_note("hold 2")
    several.fleet.await_executed("make", 2, "--server", several.join("b"))
    return several


def assert_ends_with_nothing_repeated(project, servers, name):
    project.note("go")
    status = servers.await_status(name, status="done")
    assert Counter(project.ledger()) == ONCE_EACH
    assert [step["executed"] for step in status["steps"].values()] == [2, 2, 2, 1]
    assert project.results() == {"total.txt": "1\n2\n"}
    assert servers.ask(name, "verify", "--json").json["ok"]


def test_one_server_needs_no_database_and_no_worker(project, alone):
    project.workflow(HELD, cache="true")
    project.note("go")
    alone.start("a", "-j", "2")
    assert alone.ask("a", "submit", "--wait", "--json").executed["hold"] == 2
    assert alone.ask("a", "submit", "--wait", "--json").executed == {}
    assert project.results() == {"total.txt": "1\n2\n"}
    assert alone.ask("a", "cat", "total").stdout == "1\n2\n"
    assert "no step" in alone.ask("a", "cat", "nothing", code=2).stderr
    assert project.levada("runs", "--json", "--home", alone.join("a").parent).json[0]["run"] == 2


def test_a_server_that_is_started_again_goes_on_with_its_runs(project, alone):
    project.workflow(HELD, cache="true")
    alone.start("a")
    alone.submit("a")
    alone.worker("a", jobs=2)
    project.await_note("hold 1"), project.await_note("hold 2")
    kill(alone.running["a"])
    alone.start("a")
    assert_ends_with_nothing_repeated(project, alone, "a")


def test_a_failed_run_gives_its_exit_status(project, alone):
    project.workflow("steps: {bad: {run: exit 3}}")
    alone.start("a", "-j", "1")
    alone.ask("a", "submit", "--wait", code=1).says("exit status 3")


def test_a_server_that_does_not_see_the_project_gets_its_code_and_inputs(project, alone):
    project.files({"d/a.txt": "a", "d/b.txt": "b", "f.py": "def up(x: str): return x.upper()"})
    project.workflow("""
        inputs: {docs: d/*.txt}
        steps: {up: {each: {x: docs}, python: "f.py:up"}}
        outputs: {up: up}
    """)
    alone.start("a", "-j", "1", wrapper=hiding(project.root))
    alone.ask("a", "submit", "--wait").says("levada results 1")
    alone.ask("a", "results", "1")
    assert files_under(project.root / "results") == {"up/a.txt": b"A", "up/b.txt": b"B"}
    alone.ask("a", "results", "1", code=2).says("not empty")


def test_a_run_keeps_the_code_that_was_submitted(project, alone):
    project.write("f.py", "def word(): return 'before'")
    project.workflow("steps: {word: {python: 'f.py:word'}}\noutputs: {word: word}")
    alone.start("a")
    alone.submit("a")
    kill(alone.running["a"])
    project.edit("f.py", "before", "after")
    alone.start("a", "-j", "1")
    alone.await_status("a", status="done")
    assert project.results() == {"word.txt": "before"}


def test_submitting_with_no_server_says_so(project):
    project.workflow("steps: {hi: {run: echo hi}}")
    project.levada("submit", code=2).says("levada serve")


def test_a_shared_journal_needs_a_shared_store(project, postgres):
    project.levada("serve", "--journal", postgres.new_database(), code=2).says("--store")


@pytest.mark.parametrize("how", [signal.SIGKILL, signal.SIGTERM])
def test_when_a_server_goes_another_takes_its_run(project, holding, how):
    holding.running["a"].signal(how)
    holding.await_status("b", server="b")
    assert_ends_with_nothing_repeated(project, holding, "b")


def test_a_live_run_can_be_moved_there_and_back(project, holding):
    holding.ask("b", "move", "1", "c", code=2).says("a, b")
    for name in "bab":
        holding.ask("a", "move", "1", name)
        assert holding.status("a")["server"] == name
    assert [server["runs"] for server in holding.ask("a", "servers", "--json").json] == [[], [1]]
    assert_ends_with_nothing_repeated(project, holding, "a")


def test_a_server_that_was_cut_off_and_comes_back_changes_nothing(project, holding):
    holding.running["a"].signal(signal.SIGSTOP)
    holding.await_status("b", server="b")
    assert_ends_with_nothing_repeated(project, holding, "b")
    before = holding.status("b")
    holding.running["a"].signal(signal.SIGCONT)
    assert holding.ask("a", "cat", "total").stdout == "1\n2\n"
    holding.running["a"].signal(signal.SIGTERM)
    holding.running["a"].wait()
    assert holding.status("b") == before


def test_a_crash_of_the_database_pauses_a_run(project, holding, postgres):
    postgres.crash()
    project.note("go")
    time.sleep(4)
    postgres.start()
    holding.await_status("b", status="done")
    assert Counter(project.ledger()) == ONCE_EACH
    assert project.results() == {"total.txt": "1\n2\n"}


def test_a_second_fault_during_failover(project, holding, postgres):
    kill(holding.running["a"])
    holding.await_status("b", server="b")
    postgres.crash()
    kill(holding.running["b"])
    postgres.start()
    holding.start("a")
    holding.await_status("a", server="a")
    assert_ends_with_nothing_repeated(project, holding, "a")


def test_any_server_cancels_a_run_and_its_work_ends(project, holding):
    before = len(project.processes())
    holding.ask("b", "cancel", "1")
    assert holding.status("b")["status"] == "interrupted"
    wait_until(lambda: len(project.processes()) < before - 1, "the steps have ended")
    holding.ask("a", "cancel", "1", code=2).says("has ended")
    holding.ask("a", "cancel", "7", code=2).says("no run 7")


def test_gc_leaves_a_live_run_alone(project, holding):
    assert holding.ask("b", "gc", "--json", "--max-size", "0").json["dropped"] == 0
    assert_ends_with_nothing_repeated(project, holding, "a")


def test_a_server_that_does_not_see_the_inputs_leaves_the_run_to_one_that_does(project, several):
    project.files({"in/a.txt": "a", "in/b.txt": "b"})
    project.workflow("""
        inputs: {docs: {files: in/*.txt, optional: true}}
        steps: {count: {all: {xs: docs}, run: await_note go; wc -l < $xs.list}}
        outputs: {count: count}
    """)
    several.start("a", "-j", "1")
    several.submit("a")
    several.await_status("a", server="a")
    several.start("b", wrapper=hiding(project.root))
    several.ask("a", "move", "1", "b", code=1).says("could not take")
    kill(several.running["a"])
    several.running["b"].await_message("taken from a")
    project.note("go")
    several.start("a", "-j", "1")
    several.await_status("b", status="done")
    assert project.results() == {"count.txt": "2\n"}


def test_a_server_with_another_store_is_refused(project, several):
    several.start("a")
    journal = several.shared[:2]
    project.levada("serve", *journal, "--store", "other", code=2).says("not the store")


def test_a_request_is_refused_while_the_database_is_away(project, several, postgres):
    project.workflow("steps: {hi: {site: nowhere, run: echo hi}}")
    several.start("a")
    postgres.crash()
    time.sleep(1.5)
    try:
        several.ask("a", "submit", code=1).says("cannot reach its journal")
    finally:
        postgres.start()
    several.running["a"].await_message("answers again")
    assert several.submit("a") == 1
    several.await_status("a", waits=["step `hi` waits for a worker at the site `nowhere`"])
    assert "site `nowhere`" in several.ask("a", "why", "hi").stdout


def test_a_run_follows_its_steps_site(project, several):
    project.workflow("""
        steps:
          scan: {site: clinic, run: await_note scanned}
          train: {with: {x: scan}, site: centre, run: await_note trained}
    """)
    for name, site in [("a", "centre"), ("b", "clinic")]:
        several.start(name, "--site", site, "-j", "1")
    several.submit("a")
    several.await_status("a", server="b")
    project.note("scanned")
    several.await_status("a", server="a")
    project.note("trained")
    several.await_status("a", status="done")


@pytest.mark.parametrize(("priority", "least", "most"), [(0, 0.3, 0.7), (2, 0.7, 0.92)])
def test_runs_on_two_servers_share_a_worker_by_priority(project, several, priority, least, most):
    project.workflow(
        """
        params: {who: x}
        inputs: {ns: {values: <values>}}
        steps: {work: {each: {n: ns}, run: await_note go; note $who; sleep 0.05; echo $n}}
        """,
        values=list(range(200)),
    )
    several.start("a"), several.start("b")
    several.submit("a", "-p", "who=low")
    several.submit("a", "-p", "who=high", "--priority", priority)
    several.worker("a")
    for run in (1, 2):
        wait_until(lambda run=run: several.status("a", run).get("workers"), "the worker has joined")
    assert {several.status("a", run)["server"] for run in (1, 2)} == {"a", "b"}
    project.note("go")
    wait_until(lambda: min(Counter(project.ledger())[who] for who in ("low", "high")) > 1, "both")
    start = len(project.ledger())
    wait_until(lambda: len(project.ledger()) >= start + 50, "fifty more have run")
    assert least <= project.ledger()[start : start + 50].count("high") / 50 <= most
