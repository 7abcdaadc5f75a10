"""What a failure blocks, how it is reported, and how it is retried."""

import pytest

SOME_FAIL = """
    inputs: {xs: {values: [good, bad_one, bad_two]}}
    steps:
      work:
        each: {x: xs}
        run: |
          [ $x = good ] || [ $(noted fixed) = 1 ] || { echo "last" "words" >&2; exit 42; }
          echo $x
        <more>
      next: {each: {x: work}, run: cat $x}
      joined: {each: {x: xs, y: next}, run: cat $y}
      whole: {all: {xs: next}, run: xargs cat < $xs.list}
      apart: {each: {x: xs}, run: echo $x}
"""


def test_a_failure_blocks_only_its_dependants_and_the_next_run_goes_on(project):
    project.workflow(SOME_FAIL, more="")
    run = project.run(code=1).says("work", "bad_one", "bad_two", "42", "last words")
    assert run.json["status"] == "failed"
    assert run.executed == {"work": 1, "next": 1, "joined": 1, "apart": 3}
    assert [run.counts(step)[3] for step in ("work", "next", "joined", "whole")] == [2, 0, 0, 0]
    project.note("fixed")
    assert project.run().executed == {"work": 2, "next": 2, "joined": 2, "whole": 1}
    assert project.lines("whole") == ["bad_one", "bad_two", "good"]


def test_allowed_failures_are_listed_and_gathers_go_on(project):
    project.workflow(SOME_FAIL, more="allow_failures: 2")
    run = project.run().says("bad_one", "bad_two")
    assert (run.json["status"], run.counts("work")) == ("done", (1, 0, 0, 2))
    assert project.lines("whole") == ["good"]
    project.note("fixed")
    project.run()
    assert project.lines("whole") == ["bad_one", "bad_two", "good"]


def test_one_failure_too_many_blocks_the_gather(project):
    project.workflow(SOME_FAIL, more="allow_failures: 1")
    assert project.run(code=1).counts("whole")[0] == 0


def test_a_failure_blocks_only_its_own_group(project):
    project.write("s.csv", "id,site\na,x\nb,y\nc,y\n")
    project.workflow("""
        inputs: {rows: {rows: s.csv, key: id}}
        steps:
          work: {each: {row: rows}, run: test $key != c}
          sites: {group: {xs: work}, by: site, run: note $key}
    """)
    project.run(code=1)
    assert project.ledger() == ["x"]


def test_first_goes_on_when_one_side_fails(project):
    project.workflow("""
        steps:
          broken: {run: note broken; exit 1}
          sound: {run: await_note broken; sleep 0.2; echo sound}
          pick: {first: {x: [broken, sound]}, run: cat $x}
    """)
    assert project.run("-j", 2, code=None).counts("pick") == (1, 0, 0, 0)
    assert project.cat("pick") == "sound\n"


THIRD_TIME = """
    steps:
      flaky:
        run: note try; echo attempt $(noted try) >> o.txt; [ $(noted try) = 3 ]
        out: o.txt
        <more>
"""


@pytest.mark.parametrize(("more", "tries"), [("", 1), ("retries: 1", 2)])
def test_retries_are_bounded(project, more, tries):
    project.workflow(THIRD_TIME, more=more)
    assert project.run(code=1).counts("flaky") == (0, 0, 0, 1)
    assert project.ledger() == ["try"] * tries


def test_a_retry_starts_clean_and_its_success_is_reused(project):
    project.workflow(THIRD_TIME, more="retries: 5")
    assert project.run().counts("flaky") == (1, 0, 0, 0)
    assert project.cat("flaky") == "attempt 3\n"
    assert project.run().counts("flaky") == (0, 1, 0, 0)
    assert project.ledger() == ["try"] * 3


@pytest.mark.parametrize("action", ["run: sleep 600 & sleep 600", "python: 'f.py:hang'"])
def test_a_timeout_ends_the_step_and_is_named(project, action):
    project.write("f.py", "import time\ndef hang(): time.sleep(600)")
    project.workflow("steps: {hang: {timeout: 300ms, <action>}}", action=action)
    assert project.run(code=1).says("hang", "timeout", "300").counts("hang") == (0, 0, 0, 1)
    project.assert_no_process_is_left()


def test_the_half_written_output_of_a_killed_step_is_never_used(project):
    project.workflow("""
        steps:
          write:
            run: printf half > o; [ $(noted fixed) = 1 ] || kill -KILL $$; printf ' whole' >> o
            out: o
          read: {each: {x: write}, run: note "$(cat $x)"}
    """)
    assert project.run(code=1).executed == {}
    project.note("fixed")
    project.run()
    assert project.ledger() == ["fixed", "half whole"]


def test_fail_fast_stops_what_runs_and_starts_no_more(project):
    project.workflow("""
        inputs: {ns: {values: [1, 2, 3, 4, 5, 6, 7, 8]}}
        steps:
          work: {each: {n: ns}, run: "note started; [ $n != 1 ] || exit 1; sleep 600"}
    """)
    run = project.run("--fail-fast", "-j", 2, code=1)
    assert (run.json["status"], run.counts("work")) == ("failed", (0, 0, 0, 1))
    assert len(project.ledger()) <= 3
    project.assert_no_process_is_left()


@pytest.mark.parametrize(
    ("step", "words"),
    [
        ("bad: {each: {x: maks}, run: 'true'}", ["maks", "did you mean `mask`"]),
        ("bad: {eech: {x: mask}, run: 'true'}", ["eech", "each"]),
        ("bad: {each: {x: mask}}", ["run"]),
        ("Bad: {run: 'true'}", ["Bad"]),
        ("xs: {run: 'true'}", ["xs"]),
        ("bad: {timeout: soon, run: 'true'}", ["soon"]),
        ("bad: {group: {x: mask}, run: 'true'}", ["by"]),
        ("bad: {when: 1 +, run: 'true'}", ["1 +"]),
        ("bad: {python: 'absent.py:f'}", ["absent.py"]),
        ("bad: {run: 'true', out: ../up.txt}", ["../up.txt"]),
    ],
)
def test_a_mistake_in_the_file_shows_its_line_before_anything_runs(project, step, words):
    workflow = """
        inputs: {xs: {values: [1]}}
        steps:
          mask: {each: {x: xs}, run: note ran}
          <step>
    """
    project.workflow(workflow, step=step)
    project.run(code=2).says("levada.yaml:4", *words)
    assert project.ledger() == []


def test_the_reported_command_reproduces_a_failure(project):
    project.workflow(SOME_FAIL, more="")
    project.run(code=1).says("levada reproduce work bad_one")
    again = project.levada("reproduce", "work", "bad_one", code=42, env={"TMPDIR": project.outside})
    again.says("last words")
