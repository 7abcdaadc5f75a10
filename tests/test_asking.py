"""`ask:` steps, answered from the shell."""

import getpass
import json
import random
import signal
import sqlite3
from contextlib import closing

import pytest

from harness import wait_until
from storage import gc

REVIEW = """
    params: {unrelated: 1}
    inputs: {slides: slides/*.txt}
    steps:
      mask: {each: {x: slides}, run: 'tr a-z A-Z < $x'}
      size: {each: {x: slides}, run: 'wc -c < $x'}
      review:
        each: {image: mask}
        ask: {role: pathologist, prompt: "Is it good?", form: <form>, assign: <assign>}
        <more>
      segment:
        each: {image: mask, verdict: review}
        when: verdict.meta.accept
        run: cat $image; echo $unrelated
    outputs: {segments: segment, verdicts.csv: review}
"""
ASK = "{each: {x: x}, ask: {role: r, form: {ok: boolean}}}"


def review(project, form="{accept: boolean, note: text}", assign="claim", more="", keys="abc"):
    project.files({f"slides/{key}.txt": f"{key}\n" * 30 for key in keys})
    project.workflow(REVIEW, form=form, assign=assign, more=more)
    return project


def tasks(project, *options):
    return {task["key"]: task for task in project.levada("tasks", "--json", *options).json}


def answer(project, key, *fields, code=0):
    return project.levada("answer", tasks(project)[key]["id"], *fields, code=code)


def answer_all(project, *fields):
    for task in tasks(project).values():
        project.levada("answer", task["id"], *fields)


def test_a_run_does_all_it_can_and_the_next_goes_on(project):
    first = review(project).run(code=3).says("3 tasks for pathologist")
    assert (first.json["status"], first.executed) == ("waiting", {"mask": 3, "size": 3})
    assert project.levada("status", "--json").json["steps"]["review"]["waiting"] == 3
    listed = tasks(project)
    assert {(it["step"], it["role"]) for it in listed.values()} == {("review", "pathologist")}
    assert "waits for any pathologist" in project.levada("why", "review", "a").stdout

    answer(project, "a", "accept=yes", "note==1+1")
    answer(project, "b", "Accept=FALSE")
    assert project.run(code=3).executed == {"review": 2, "segment": 1}
    assert list(project.results()) == ["segments/a.txt"]
    assert tasks(project)["c"]["id"] == listed["c"]["id"]
    runs = project.levada("runs", "--json").json
    assert [run["status"] for run in runs] == ["waiting", "continued"]

    answer(project, "c", "accept=true")
    assert project.run().counts("segment") == (1, 1, 1, 0)
    assert json.loads(project.cat("review", "b")) == {"accept": False, "note": ""}
    assert "'=1+1" in project.results()["verdicts.csv"]
    assert f"answered by {getpass.getuser()} at 20" in project.levada("why", "review", "a").stdout
    assert tasks(project, "--all")["a"]["answered_by"] == getpass.getuser()
    assert (project.run().executed, tasks(project)) == ({}, {})


def test_an_answer_stands_while_its_documents_do(project):
    review(project).run(code=3)
    answer_all(project, "accept=true")
    project.run()
    project.edit("levada.yaml", "role: pathologist", "role: surgeon")
    assert project.run("-p", "unrelated=2").executed == {"segment": 3}
    project.write("slides/a.txt", "other\n")
    project.run(code=3)
    assert list(tasks(project)) == ["a"]
    stale = tasks(project)["a"]["id"]

    review(project)
    assert project.run().executed == {}
    assert tasks(project) == {}
    project.levada("answer", stale, "accept=true", code=1).says("withdrawn")


def test_equal_documents_and_equal_steps_are_each_asked_about(project):
    project.files({"in/a.txt": "same", "in/b.txt": "same"})
    project.workflow("""
        inputs: {xs: in/*.txt}
        steps:
          one: &asking {each: {x: xs}, ask: {role: reader}}
          two: *asking
    """)
    project.run(code=3)
    assert len(project.levada("tasks", "--json").json) == 4


def test_gc_takes_neither_answers_nor_what_is_being_asked_about(project):
    review(project, form="{accept: boolean, fixed: file}")
    project.write("levada.yaml", "keep: needed\n" + (project.root / "levada.yaml").read_text())
    project.run(code=3)
    fixed = project.write("../outside/fixed.bin", random.Random(1).randbytes(5 << 20))
    answer(project, "a", "accept=true", f"fixed={fixed}")
    content = fixed.read_bytes()
    fixed.unlink()
    gc(project, "--max-size", 0)
    project.levada("tasks", "open", tasks(project)["b"]["id"], "--into", "fetched")
    assert (project.root / "fetched/image/b.txt").read_text() == "B\n" * 30

    answer_all(project, "accept=false")
    project.run()
    gc(project, "--max-size", 0)
    project.run()
    assert project.levada("cat", "review.fixed", "a").data == content
    assert tasks(project) == {}


def test_a_bad_answer_names_the_cause_and_changes_nothing(project):
    form = "{accept: boolean, score: {type: number, max: 5}, grade: [low, high], scan: file}"
    review(project, form=form).run(code=3)
    good = ["accept=true", "score=2", "grade=low"]
    for fields, cause in [
        (good[1:], "`accept` needs a value"),
        (["accept=perhaps", *good[1:]], "true or false"),
        ([*good, "score=3"], "twice"),
        ([good[0], "score=6", good[2]], "at most 5"),
        ([*good[:2], "grade=mid"], "one of low, high"),
        ([*good, "extra=1"], "no field `extra`"),
        ([*good, "scan=absent.png"], "absent.png"),
    ]:
        answer(project, "a", *fields, code=2).says(cause)
    project.levada("answer", 99, *good, code=2).says("no task 99")
    assert answer(project, "a", *good, "--json").json["answer"]["score"] == 2


def test_of_many_who_answer_at_once_one_wins_and_the_others_are_told(project):
    review(project).run(code=3)
    task = tasks(project)["a"]["id"]
    racing = [project.spawn("answer", task, "accept=true", f"note={n}") for n in range(6)]
    outcomes = [running.wait(None) for running in racing]
    assert sorted(outcome.code for outcome in outcomes) == [0, 1, 1, 1, 1, 1]
    assert all("already answered by" in it.stderr for it in outcomes if it.code)
    project.run(code=3)
    winner = [outcome.code for outcome in outcomes].index(0)
    assert json.loads(project.cat("review", "a"))["note"] == str(winner)


def test_a_run_that_stays_takes_answers_while_other_documents_flow(project):
    review(project)
    project.edit("levada.yaml", "wc -c < $x", "await_note go; wc -c < $x")
    project.edit("levada.yaml", "cat $image;", "note segment $key; cat $image;")
    running = project.start("--wait", "-j", 8)
    wait_until(lambda: len(tasks(project)) == 3, "all are asked")
    answer(project, "b", "accept=true")
    project.await_note("segment b")
    project.note("go")
    answer_all(project, "accept=false")
    assert running.wait().counts("segment") == (1, 0, 2, 0)


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGKILL])
def test_tasks_outlast_a_run_that_is_stopped(project, number):
    running = review(project).start("--wait")
    wait_until(lambda: len(tasks(project)) == 3, "all are asked")
    running.signal(number)
    running.wait(130 if number == signal.SIGINT else None)
    answer_all(project, "accept=true")
    assert project.run().counts("segment") == (3, 0, 0, 0)


def test_a_failure_elsewhere_is_status_1_and_leaves_the_tasks_open(project):
    review(project).edit("levada.yaml", "wc -c < $x", "false")
    project.run(code=1)
    assert len(tasks(project)) == 3


def test_a_deadline_gives_the_default_and_refuses_a_late_answer(project):
    review(project, more="timeout: 1d\n    default: {accept: false}").run(code=3)
    listed = tasks(project)
    answer(project, "a", "accept=true")
    project.edit("levada.yaml", "1d", "1ms")
    assert project.run().counts("segment") == (1, 0, 2, 0)
    project.levada("answer", listed["b"]["id"], "accept=true", code=1).says("deadline")
    assert "default" in project.levada("logs", "review", "b").stdout
    assert project.run().executed == {}


def test_a_deadline_with_no_default_fails_and_the_next_run_asks_again(project):
    review(project, more="timeout: 1ms").run("--wait", code=1).says("no answer came")
    project.edit("levada.yaml", "1ms", "1d")
    project.run(code=3)
    assert len(tasks(project)) == 3


def test_a_timeout_for_all_steps_is_no_deadline_for_people(project):
    review(project)
    project.write("levada.yaml", "timeout: 1h\n" + (project.root / "levada.yaml").read_text())
    project.run(code=3)
    assert tasks(project)["a"]["deadline"] is None


def test_force_asks_again_and_the_old_answer_stays_gone(project):
    review(project, keys="a").run(code=3)
    answer(project, "a", "accept=true")
    project.run()
    project.run("--force", "review", code=3)
    project.run(code=3)
    answer(project, "a", "accept=false")
    assert project.run().counts("segment") == (0, 0, 1, 0)


def test_an_uncached_answer_lasts_until_a_run_is_done(project):
    review(project, more="cache: false", keys="ab").run(code=3)
    answer(project, "a", "accept=true")
    project.run(code=3)
    answer(project, "b", "accept=true")
    project.run()
    project.run(code=3)
    assert sorted(tasks(project)) == ["a", "b"]


def test_an_uncached_step_stands_while_its_run_waits(project):
    project.workflow("""
        steps:
          fetch: {run: date +%s%N, cache: false}
          look: {with: {x: fetch}, ask: {role: reader}}
    """)
    project.run(code=3)
    project.run(code=3)
    answer(project, "")
    assert project.run().executed == {"look": 1}
    assert project.run(code=3).executed == {"fetch": 1}


def test_an_inner_workflow_on_a_loop_asks_in_each_round(project):
    project.write("inner.yaml", "inputs: {x: x.txt}\noutputs: {q: q}\nsteps:\n  q: <q>\n", q=ASK)
    project.workflow("""
        inputs: {xs: {values: [a]}}
        steps:
          draft: {each: {x: xs, last: [xs, decide]}, run: echo $x}
          check: {each: {x: draft}, workflow: inner.yaml}
          decide: {each: {verdict: check}, run: echo, until: verdict.meta.ok}
    """)
    project.run(code=3)
    answer(project, "a", "ok=no")
    project.run(code=3)
    assert list(tasks(project, "--step", "check")) == ["a"]


def test_open_keeps_an_edit_within_a_directory(project):
    project.workflow(f"steps: {{x: {{run: mkdir d; seq 2 | tee d/a > d/b, out: d/}}, q: {ASK}}}")
    project.run(code=3)
    edit = ["--with", 'edit() { echo 3 >> "$1/a"; }; edit']
    project.levada("tasks", "open", 1, "ok=y", *edit, code=2, env={"TMPDIR": str(project.outside)})
    assert [it.read_text() for it in project.outside.glob("levada-task-*/*/a")] == ["1\n2\n3\n"]


def test_a_rejection_sends_the_work_round_again(project):
    project.files({"in/a.txt": "a\n", "in/b.txt": "b\n"})
    project.workflow("""
        inputs: {xs: in/*.txt}
        steps:
          draft: {each: {x: xs, notes: [xs, review]}, run: cat $x}
          review:
            each: {x: draft}
            ask: {role: editor, form: {accept: boolean}}
            until: meta.accept
        outputs: {texts: draft}
    """)
    project.run(code=3)
    answer(project, "a", "accept=true")
    answer(project, "b", "accept=false")
    project.run(code=3)
    assert {key: task["round"] for key, task in tasks(project).items()} == {"b": 2}
    answer(project, "b", "accept=true")
    project.run()
    assert project.results("texts") == {"a.txt": "a\n", "b.txt": "b\n"}


def test_an_inner_workflow_can_ask_about_what_its_caller_does_not_keep(project):
    project.write("inner.yaml", "inputs: {x: x.txt}\nsteps: {ok: {each: {x: x}, ask: {role: r}}}\n")
    project.edit("inner.yaml", "steps:", "outputs: {ok: ok}\nsteps:")
    project.workflow("""
        keep: needed
        inputs: {ns: {values: [100, 200]}}
        steps:
          make: {each: {n: ns}, run: seq $n}
          check: {each: {x: make}, workflow: inner.yaml}
    """)
    project.run(code=3)
    project.levada("tasks", "open", tasks(project)["100"]["id"], "--into", "got")
    assert (project.root / "got/x/100.txt").read_text().split()[-1] == "100"
    answer_all(project)
    project.run()


@pytest.mark.parametrize("policy", ["least_busy", "round robin", "random", "claim"])
def test_tasks_are_assigned_by_policy(project, policy):
    review(project, keys="z").run(code=3)
    with closing(sqlite3.connect(project.home / "journal.db")) as journal, journal:
        members = [("pathologist", "p1"), ("pathologist", "p2"), ("surgeon", "s1")]
        journal.executemany("INSERT INTO members (role, name) VALUES (?, ?)", members)
    task = tasks(project)["z"]["id"]
    project.levada("tasks", "assign", task, "s1", code=2).says("does not have the role")
    project.levada("tasks", "assign", task, "p1")
    project.levada("tasks", "claim", task, code=1).says("assigned to p1")

    review(project, assign=policy, keys=[f"k{n}" for n in range(41)]).run(code=3)
    assignees = [task["assignee"] for task in tasks(project).values()]
    loads = {name: assignees.count(name) for name in set(assignees)}
    if policy == "random":
        assert set(loads) == {"p1", "p2"}
    else:
        assert loads == ({"p1": 1, None: 41} if policy == "claim" else {"p1": 21, "p2": 21})


def test_open_hands_back_the_edited_file(project):
    review(project, form="{accept: boolean, fixed: file}").run(code=3)
    project.env["TMPDIR"] = str(project.outside)
    a, b = (tasks(project)[key]["id"] for key in "ab")
    project.levada("tasks", "open", a, "accept=true", "--with", "sed -i s/A/x/")
    project.levada("tasks", "open", b, "--with", "true", code=2).says("no file was changed")
    project.levada("tasks", "open", b, "--with", "false", code=1).says("`false` ended")
    project.levada("tasks", "open", b, env={"LEVADA_OPENER": "sed -i s/B/y/"}, code=2).says(
        "`accept` needs a value", "Your files stay in"
    )
    [kept] = project.outside.glob("levada-task-*/image/b.txt")
    assert kept.read_text() == "y\n" * 30
    project.run(code=3)
    assert project.cat("review.fixed", "a") == "x\n" * 30
    assert project.cat("mask", "a") == "A\n" * 30


@pytest.mark.parametrize(
    ("step", "cause"),
    [
        ("ask: {prompt: p}", "needs a `role`"),
        ("ask: {role: r, form: {a: bool}}", "boolean"),
        ("ask: {role: r, form: {a: choice}}", "needs its options"),
        ("ask: {role: r, assign: fastest}", "least_busy"),
        ("ask: {role: r}, default: {}", "needs a `timeout`"),
        ("ask: {role: r, form: {a: number}}, timeout: 1d, default: {a: x}", "takes a number"),
        ("ask: {role: r}, cpus: 2", "does not go with `ask`"),
        ("wait: 3 weeks", "3 weeks"),
        ("wait: 3d, timeout: 1d", "timer cannot"),
        ("run: ls, default: {}", "only `ask` and `wait`"),
    ],
)
def test_a_mistake_in_a_question_is_named(project, step, cause):
    project.workflow(f"steps: {{s: {{{step}}}}}")
    project.levada("check", code=2).says(cause)
