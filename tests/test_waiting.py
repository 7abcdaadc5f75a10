"""`wait:` steps: events and timers."""

import json
import random
import sqlite3
from contextlib import closing

import pytest

SCANS = """
    inputs: {samples: in/*.txt}
    steps:
      scanned: {each: {x: samples}, wait: scan}
      report: {each: {x: samples, scan: scanned}, run: 'echo $meta_dose'}
    outputs: {reports: report}
"""
RACE = """
    inputs: {samples: in/*.txt}
    steps:
      reply: {each: {x: samples}, wait: reply}
      patience: {each: {x: samples}, wait: 3d, default: {text: none}}
      outcome: {first: {x: [<order>]}, run: 'echo $meta_text'}
    outputs: {outcomes: outcome}
"""
DAY_MICROS = 86_400_000_000


@pytest.fixture
def samples(project):
    project.files({f"in/{key}.txt": key for key in "abc"})
    return project


def send(project, *words):
    report = project.levada("signal", "--json", *words).json
    if report["is_late"]:
        return "late"
    return "repeated" if report["is_repeated"] else report["delivered"]


def pass_days(project, days):
    """Moves all that the tasks and events recorded into the past."""
    shift = days * DAY_MICROS
    with closing(sqlite3.connect(project.home / "journal.db")) as journal, journal:
        for table, column in [
            ("tasks", "opened"),
            ("tasks", "deadline"),
            ("tasks", "settled"),
            ("awaits", "due"),
            ("events", "arrived"),
        ]:
            is_a_time = f"{column} BETWEEN 1 AND {2**62}"
            journal.execute(f"UPDATE {table} SET {column} = {column} - {shift} WHERE {is_a_time}")


def test_an_event_is_for_one_key_or_for_all(samples):
    samples.workflow(SCANS)
    samples.run(code=3).says("awaits 3 events")
    assert samples.levada("tasks", "--json").json == []
    assert len(samples.levada("tasks", "--waits", "--json").json) == 3
    assert send(samples, "scan", "--key", "b", "dose=2") == 1
    assert samples.run(code=3).executed == {"scanned": 1, "report": 1}
    assert send(samples, "scan", "dose=7") == 2
    samples.run()
    assert samples.results("reports") == {"a.txt": "7\n", "b.txt": "2\n", "c.txt": "7\n"}
    assert samples.run().executed == {}


@pytest.mark.parametrize("seed", range(4))
def test_events_that_come_early_or_twice_are_handled_once(samples, seed):
    samples.workflow(SCANS)
    moves, first = [*"aabbcc", "run", "run"], {}
    random.Random(seed).shuffle(moves)
    for number, move in enumerate(moves):
        if move == "run":
            samples.run(code=0 if len(first) == 3 else 3)
        else:
            is_repeated = send(samples, "scan", "--key", move, f"dose={number}") == "repeated"
            assert is_repeated == (move in first)
            first.setdefault(move, number)
    samples.run()
    assert samples.results("reports") == {f"{key}.txt": f"{n}\n" for key, n in first.items()}


def test_an_old_event_does_not_answer_for_a_changed_document(samples):
    samples.workflow(SCANS)
    send(samples, "scan", "dose=1", "--id", "one")
    samples.run()
    samples.write("in/a.txt", "changed")
    samples.run(code=3)
    assert send(samples, "scan", "dose=1", "--id", "one") == "repeated"
    assert send(samples, "scan", "dose=2", "--id", "two") == 1
    samples.run()
    assert samples.results("reports") == {"a.txt": "2\n", "b.txt": "1\n", "c.txt": "1\n"}


def test_an_event_for_all_keys_ends_with_its_run(samples):
    samples.workflow(SCANS)
    send(samples, "scan", "dose=1")
    samples.run()
    samples.write("in/d.txt", "d")
    samples.run(code=3)


def test_a_payload_keeps_its_types_and_its_text(project):
    project.workflow("steps: {go: {wait: go}}")
    project.write("more.json", b'\xef\xbb\xbf{"deep": {"a": [1]}}\r\n')
    long = "1" * 30
    fields = ["n=1.5", "ok=True", "code=007", f"long={long}", 'quoted="1"', "t=a=b c"]
    send(project, "go", "--payload", "more.json", *fields)
    project.run()
    assert json.loads(project.cat("go")) == {
        "deep": {"a": [1]},
        **{"n": 1.5, "ok": True, "code": "007", "long": long, "quoted": "1", "t": "a=b c"},
    }


def test_a_bad_event_is_refused(project):
    project.workflow("steps: {go: {wait: go}}")
    project.run(code=3)
    project.write("list.json", "[1]")
    project.write("huge.json", json.dumps({"x": "y" * (2 << 20)}))
    for words, cause in [
        (["Go!"], "only a-z"),
        (["go", "--key", ""], "key is empty"),
        (["go", "--run", 9], "no run 9"),
        (["go", "--payload", "list.json"], "JSON object"),
        (["go", "--payload", "huge.json"], "1 MiB"),
    ]:
        project.levada("signal", *words, code=2).says(cause)
    project.run(code=3)


def test_an_event_that_two_workflows_await_must_name_its_run(project):
    for name in ("one", "two"):
        project.write(f"{name}.yaml", "steps: {go: {wait: go}}")
        project.run(f"{name}.yaml", code=3)
    project.levada("signal", "go", code=2).says("several runs")
    assert send(project, "go", "--run", 2) == 1
    project.run("two.yaml")
    project.run("one.yaml", code=3)


def test_a_timer_counts_across_runs(project):
    project.workflow("steps: {rest: {wait: 3d}, after: {with: {x: rest}, run: echo rested}}")
    project.run(code=3).says("time is next up at")
    pass_days(project, 2)
    project.run(code=3)
    pass_days(project, 2)
    assert project.run().executed == {"rest": 1, "after": 1}


def test_a_run_that_stays_sits_out_a_timer(project):
    project.workflow("steps: {rest: {wait: 300ms}}")
    assert project.run("--wait").executed == {"rest": 1}


@pytest.mark.parametrize("order", ["reply, patience", "patience, reply"])
def test_a_reply_or_three_days_is_decided_by_when_they_came(samples, order):
    samples.workflow(RACE, order=order)
    samples.run(code=3)
    send(samples, "reply", "--key", "a", "text=early")
    pass_days(samples, 4)
    send(samples, "reply", "--key", "b", "text=late")
    samples.run()
    assert send(samples, "reply", "--key", "c", "text=later") == "late"
    decided = {"a.txt": "early\n", "b.txt": "none\n", "c.txt": "none\n"}
    assert samples.results("outcomes") == decided
    assert samples.levada("tasks", "--waits", "--json").json == []
    assert (samples.run().executed, samples.results("outcomes")) == ({}, decided)


def test_the_losing_task_of_a_race_is_withdrawn(project):
    project.workflow("""
        steps:
          person: {ask: {role: operator}}
          machine: {wait: done}
          either: {first: {x: [person, machine]}, run: cat $x}
    """)
    project.run(code=3)
    [task] = project.levada("tasks", "--json").json
    send(project, "done")
    assert project.run().counts("person") == (0, 0, 1, 0)
    project.levada("answer", task["id"], code=1).says("withdrawn")


def test_a_step_calls_another_system_and_awaits_its_reply(samples):
    samples.workflow("""
        inputs: {samples: in/*.txt}
        steps:
          order:
            each: {x: samples}
            run: |
              note ordered $key
              echo "{\\"ticket\\": \\"T-$key\\"}" > .meta.json
          result: {each: {x: order}, wait: {event: sequenced, key: ticket}}
    """)
    send(samples, "sequenced", "--key", "T-a", "reads=1")
    assert samples.run(code=3).counts("result") == (1, 0, 0, 0)
    for key in "bc":
        assert send(samples, "sequenced", "--key", f"T-{key}", "reads=2") == 1
    samples.run()
    assert sorted(samples.ledger()) == ["ordered a", "ordered b", "ordered c"]
    assert json.loads(samples.cat("result", "c")) == {"reads": 2}


def test_a_missing_ticket_fails_its_key(samples):
    samples.workflow(SCANS.replace("wait: scan", "wait: {event: scan, key: ticket}"))
    samples.run(code=1).says("meta.ticket")


def test_a_call_with_other_params_awaits_its_own_reply(project):
    project.workflow("""
        params: {case: 1, style: plain}
        steps:
          call: {run: note $case}
          reply: {with: {x: call}, wait: reply}
          show: {with: {x: reply}, run: echo $style}
    """)
    send(project, "reply")
    project.run()
    assert project.run("-p", "style=bold").executed == {"show": 1}
    project.run("-p", "case=2", code=3)
