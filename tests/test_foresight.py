"""What a run makes of earlier ones: time left, the order of work, and learned memory."""

import json
import sqlite3
from contextlib import closing

from harness import wait_until
from test_resources import most_at_once

GATED = """
    params: {round: 1}
    inputs: {ns: {values: [1, 2, 3, 4]}}
    steps:
      work: {each: {n: ns}, run: 'note start $round; await_note "go $round"; sleep 0.3; echo $n'}
      sum: {all: {xs: work}, run: 'echo $round'}
"""


def status_while_gated(project, round_):
    running = project.start("-j", 2, "-p", f"round={round_}")
    project.await_note(f"start {round_}", 2)
    wait_until(lambda: project.levada("status", "--json").json["running"], "the journal knows")
    status = project.levada("status", "--json").json
    project.note(f"go {round_}")
    return status, running.wait()


def test_a_second_run_says_the_time_left_and_then_predicted_beside_actual(project):
    project.workflow(GATED)
    status, first = status_while_gated(project, 1)
    assert (status["seconds_left"], first.json["predicted_seconds"]) == (None, None)

    status, second = status_while_gated(project, 2)
    assert status["seconds_left"] is not None
    assert not status["seconds_left_is_lower_bound"]
    times = second.json["step_times"]
    assert second.json["seconds_left"] is None
    assert second.json["predicted_seconds"] >= 0.6
    before = first.json["step_times"]["work"]["busy_seconds"]
    assert times["work"]["predicted_busy_seconds"] >= 0.99 * before >= 1.18
    assert times["work"]["busy_seconds"] >= 1.2
    assert project.levada("status", "--json").json["step_times"] == times


def test_the_longest_path_goes_first_once_it_is_known(project):
    project.workflow("""
        steps:
          head: {cpus: 2, cache: false, run: 'note head'}
          tail: {cpus: 2, cache: false, each: {x: head}, run: 'sleep 0.4'}
          other: {cpus: 2, cache: false, run: 'note other'}
    """)
    times = project.run("-j", 2).json["step_times"]
    head, tail, other = (times[step]["busy_seconds"] for step in ("head", "tail", "other"))
    project.run("-j", 2)
    # On a busy machine even `other` may have been the longest.
    expected = (
        ["head", "other"] if int((head + tail) * 1e3) > int(other * 1e3) else ["other", "head"]
    )
    assert project.ledger() == ["other", "head", *expected]


def test_priorities_let_no_documents_pile_up(project):
    project.workflow(
        """
        inputs: {ns: {values: <values>}}
        steps:
          make: {each: {n: ns}, cache: false, cpus: 2, run: 'note start; sleep 0.03; echo $n'}
          use: {each: {x: make}, cache: false, cpus: 2, run: 'note end'}
          slow: {all: {xs: make}, cache: false, run: 'sleep 0.3'}
        """,
        values=list(range(12)),
    )
    project.run("-j", 2)
    project.run("-j", 2)
    assert most_at_once(project.ledger()) <= 3


HUNGRY = """
    inputs: {ns: {values: [1, 2, 3]}}
    steps:
      work:
        each: {n: ns}
        cache: false
        <stated>
        run: |
          note start; echo "${memory:-unset}"
          python3 -c "import time; held = b'x' * (<size> << 20); time.sleep(0.1)"
          <wait>; note end
"""


def test_learned_memory_packs_activations_without_running_out(project, memory_limit):
    project.workflow(HUNGRY, size=250, stated="", wait="true")
    wrapper = memory_limit(500)
    project.run("-j", 1, wrapper=wrapper)
    run = project.run("-j", 3, wrapper=wrapper)
    assert run.executed == {"work": 3}
    assert run.stderr.count("state its `memory:` to override") == 1
    assert project.ledger() == ["start", "end"] * 6
    assert project.lines("work") == ["unset"] * 3


def test_stated_memory_overrides_what_was_learned(project, memory_limit):
    project.workflow(HUNGRY, size=250, stated="", wait="true")
    project.run("-j", 1)
    project.workflow(HUNGRY, size=1, stated="memory: 10M", wait="await_note start 6")
    project.run("-j", 3, wrapper=memory_limit(500))
    assert most_at_once(project.ledger()) == 3


def test_a_rerun_leaves_the_lessons_and_a_run_does_without_damaged_ones(project):
    def query(sql):
        with closing(sqlite3.connect(project.home / "journal.db")) as journal, journal:
            return journal.execute(sql).fetchall()

    project.workflow("steps: {only: {run: 'echo 1'}}")
    project.run()
    lessons = query("SELECT * FROM lessons")
    assert (project.run().executed, query("SELECT * FROM lessons")) == ({}, lessons)
    query("UPDATE lessons SET lessons = '[oops'")
    assert project.run("--force", "only").executed == {"only": 1}
    assert query("SELECT json_valid(lessons) FROM lessons") == [(1,)]


SHARING = """
import mmap

kept = []

def spike(x):
    return str(len(b"x" * (200 << 20)))

def hoard(x):
    kept.append(b"x" * (200 << 20))
    return "hoarded"

def mapper(x):
    with open(<index>, "rb") as file:
        kept.append(mmap.mmap(file.fileno(), 0, prot=mmap.PROT_READ))
    return str(kept[-1].find(b"x"))

def modest(x):
    return x
"""


def test_a_function_learns_neither_other_steps_memory_nor_mapped_files(project):
    index = project.outside / "index"
    with index.open("wb") as file:
        file.truncate(200 << 20)
    project.write("steps.py", SHARING.replace("<index>", repr(str(index))))
    project.workflow("""
        inputs: {ns: {values: [1]}}
        steps:
          spike: {each: {x: ns}, python: 'steps.py:spike'}
          mapper: {each: {x: spike}, python: 'steps.py:mapper'}
          hoard: {each: {x: mapper}, python: 'steps.py:hoard'}
          modest: {each: {x: hoard}, python: 'steps.py:modest'}
    """)
    project.run("-j", 1)
    with closing(sqlite3.connect(project.home / "journal.db")) as journal:
        lessons = json.loads(journal.execute("SELECT lessons FROM lessons").fetchone()[0])
    hungry = {step for step, lesson in lessons.items() if lesson["most_memory"] > 150 << 20}
    assert hungry == {"spike", "hoard"}
