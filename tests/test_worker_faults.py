"""Workers and coordinators that die, leave, or are cut off."""

import os
import random
import signal
import time
from collections import Counter

import pytest

from fleet import LISTEN, kill
from harness import wait_until

HELD = """
    keep: <keep>
    inputs: {ns: {values: [1, 2]}}
    steps:
      make:
        each: {n: ns}
        run: note make $n $(printenv USER); await_note both; echo $n; head -c 2M /dev/zero
      hold: {each: {x: make}, run: note hold $key $(printenv USER); await_note go; sha256sum < "$x"}
      total: {all: {xs: hold}, run: xargs cat < $xs.list | wc -l}
    outputs: {total: total}
"""


def started(project):
    return Counter(" ".join(line.split()[:2]) for line in project.ledger() if " " in line)


@pytest.fixture(params=["all", "needed"])
def holding(request, project, fleet):
    """Two workers, each in the middle of a step on a document that it has just made."""
    project.workflow(HELD, keep=request.param)
    run, workers = fleet.start(workers=2)
    wait_until(lambda: len(project.ledger()) == 2, "both make")
    project.note("both")
    wait_until(lambda: len(started(project)) == 4, "both hold")
    fleet.await_executed("make", 2)
    return run, workers, request.param


def key_on(project, worker):
    return next(line.split()[1] for line in project.ledger() if line.endswith(worker))


def test_a_lost_worker_costs_only_what_it_alone_held(project, holding):
    run, workers, keep = holding
    lost, other = key_on(project, "w1"), key_on(project, "w2")
    kill(workers[0])
    project.note("go")
    run.wait().says("was lost")
    remade = 1 + (keep == "needed")
    expected = {f"make {lost}": remade, f"hold {lost}": 2, f"make {other}": 1, f"hold {other}": 1}
    assert (started(project), project.results()) == (expected, {"total.txt": "2\n"})
    assert project.levada("verify", "--json").json["ok"]


def test_a_worker_that_is_told_to_stop_hands_over_its_documents(project, holding):
    run, workers, _ = holding
    workers[0].signal(signal.SIGTERM)
    workers[0].wait()
    project.note("go")
    run.wait()
    assert [started(project)[f"make {n}"] for n in (1, 2)] == [1, 1]


@pytest.mark.parametrize("how", [signal.SIGKILL, signal.SIGHUP])
def test_the_next_coordinator_collects_what_runs(project, fleet, holding, how):
    run, _, _ = holding
    run.signal(how)
    run.wait(code=None)
    run, _ = fleet.start()
    wait_until(lambda: fleet.status().get("run") == 2 and fleet.status()["running"], "it waits")
    project.note("go")
    assert run.wait().executed == {"hold": 2, "total": 1}
    assert set(started(project).values()) == {1}
    assert project.results() == {"total.txt": "2\n"}


def test_the_next_coordinator_collects_what_ended_meanwhile(project, fleet, holding):
    run, _, _ = holding
    kill(run)
    project.note("go")
    time.sleep(0.3)
    assert fleet.start()[0].wait().executed == {"hold": 2, "total": 1}
    assert set(started(project).values()) == {1}


def test_work_for_an_edited_step_is_not_collected(project, fleet, holding):
    run, _, _ = holding
    kill(run)
    project.edit("levada.yaml", 'await_note go; sha256sum < "$x"', 'wc -c < "$x"; echo again')
    fleet.start()[0].wait()
    assert project.results() == {"total.txt": "4\n"}


def test_a_second_fault_during_recovery(project, fleet, holding):
    run, workers, _ = holding
    kill(workers[0])
    kill(run)
    run, _ = fleet.start()
    wait_until(lambda: fleet.status().get("run") == 2 and fleet.status()["running"], "it waits")
    kill(workers[1])
    project.note("go")
    fleet.worker()
    run.wait()
    assert project.results() == {"total.txt": "2\n"}


def test_ctrl_c_ends_the_work_and_the_workers(project, holding):
    run, workers, _ = holding
    run.signal(signal.SIGINT)
    run.wait(code=130)
    assert [worker.wait().code for worker in workers] == [0, 0]
    project.assert_no_process_is_left()


def test_a_worker_that_was_cut_off_and_comes_back_changes_nothing(project, fleet):
    project.workflow("""
        steps:
          draw: {run: note draw; await_note go; head -c 2M /dev/urandom}
          sum: {each: {x: draw}, run: sha256sum < "$x"}
          again: {each: {x: draw, s: sum}, run: note again; await_note end; sha256sum < "$x"}
    """)
    run, (frozen,) = fleet.start(workers=1)
    project.await_note("draw")
    frozen.signal(signal.SIGSTOP)
    fleet.worker()
    project.note("go")
    project.await_note("again")
    frozen.signal(signal.SIGCONT)
    fleet.await_workers(2)
    project.note("end")
    run.wait().says("silent")
    assert project.cat("sum") == project.cat("again")
    assert project.levada("verify", "--json").json["ok"]


def test_a_worker_that_fails_everything_is_set_aside(project, fleet):
    project.workflow(
        """
        inputs: {ns: {values: <values>}}
        steps:
          work: {each: {n: ns}, run: 'await_note go; [ $(printenv USER) != w1 ]; echo $n'}
        """,
        values=list(range(40)),
    )
    run, _ = fleet.start(workers=2)
    fleet.await_workers(2)
    project.note("go")
    assert run.wait().says("set aside").executed == {"work": 40}


def test_an_activation_that_outlasts_every_worker_names_the_limit(project, fleet):
    project.workflow("steps: {long: {run: sleep 60}}")
    run, _ = fleet.start()
    for _ in range(3):
        fleet.worker("--time-limit", "2s").wait()
    run.wait(code=1).says("time limit of 2 s")


def test_a_worker_that_cannot_run_the_workflow_says_why(project, fleet):
    project.write("f.py", "def word(): return 'hi'")
    project.workflow("steps: {word: {python: 'f.py:word'}}")
    run, _ = fleet.start()
    fleet.worker(shared=True, env={"PATH": "/nowhere"}).wait(code=2).says("no `python3`")
    fleet.worker()
    run.wait().says("cannot run this workflow", "no `python3`")


def test_an_output_that_fits_on_no_worker_fails_and_names_the_disk(project, fleet):
    project.workflow("steps: {big: {run: head -c 30M /dev/zero}}")
    run, _ = fleet.start()
    home = project.outside / "w1"
    home.mkdir()
    small = ["unshare", "--mount", "sh", "-ec", 'mount -t tmpfs -o size=8m none "$0"; exec "$@"']
    fleet.worker(wrapper=[*small, home])
    run.wait(code=1).says("No space left")


@pytest.mark.slow
def test_a_draining_worker_hands_what_it_runs_to_the_next_coordinator(project, fleet):
    project.workflow("steps: {long: {run: note began; await_note go}}")
    run, _ = fleet.start()
    worker = fleet.worker("--time-limit", "24s")
    project.await_note("began")
    worker.await_message("leaving")
    kill(run)
    run, _ = fleet.start()
    worker.await_message("working on run 2")
    project.note("go")
    run.wait()
    assert project.ledger() == ["began", "go"]


STORM = """
    keep: <keep>
    inputs: {ns: {values: <values>}}
    steps:
      draw: {each: {n: ns}, run: head -c $((n * n * 3000 + 1)) /dev/urandom; sleep 0.02}
      left: {each: {x: draw}, run: cat "$x"; sleep 0.02}
      right: {each: {x: draw}, run: sha256sum < "$x"}
      same: {each: {a: left, b: right}, run: 'sha256sum < "$a" | cmp - "$b"; echo $key'}
      total: {all: {xs: same, ys: left}, run: xargs cat < $xs.list | wc -l; wc -l < $ys.list}
    outputs: {total: total}
"""


@pytest.mark.parametrize("seed", range(int(os.environ.get("STORMS", 4))))
def test_random_kills_never_mix_two_versions_of_a_document(project, fleet, seed):
    chance = random.Random(seed)
    project.workflow(STORM, keep=["all", "needed"][seed % 2], values=list(range(30)))
    run, workers = fleet.start(workers=3)
    for kills in range(4):
        time.sleep(chance.uniform(0.05, 0.5))
        if run.process.poll() is not None or not (project.home / "join").exists():
            break
        # A third loss under one activation would be blamed on it.
        if kills % 2:
            kill(run)
            run = project.start(*LISTEN)
        else:
            kill(workers.pop(chance.randrange(len(workers))))
    fleet.worker(shared=True)
    run.wait()
    assert project.results() == {"total.txt": "30\n30\n"}
    assert project.levada("verify", "--json").json["ok"]
