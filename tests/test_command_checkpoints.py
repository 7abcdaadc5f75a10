"""Checkpoints of commands: asked for by a signal, and found again on any worker."""

import random
import signal
from pathlib import Path

import pytest

from fleet import kill
from harness import wait_until
from test_checkpoints import await_stop, crash, stored

ROUNDS = 6
# Waits in each round until it has been asked to save, and all is stored.
COUNTER = """
    n=$(cat "$checkpoint/n" 2>/dev/null || echo 0)
    trap 'asked=yes' USR1
    while ((n < <rounds>)); do
        n=$((n + 1))
        echo "round $n" >> <outside>/ledger
        echo "half" > "$checkpoint/n"
        if [[ " <stops> " = *" $n "* ]] && mkdir <outside>/stopped-$n 2>/dev/null; then <stop>; fi
        until [[ $asked ]]; do sleep 0.01; done
        echo $n > "$checkpoint/n"
        mkdir -p "$checkpoint/logs/empty" && echo $n >> "$checkpoint/logs/all"
        asked=
        : > "$checkpoint.saved"
        while [[ -e $checkpoint.saved ]]; do sleep 0.01; done
    done
    test -d "$checkpoint/logs/empty"
    cat "$checkpoint/logs/all"
"""
ALL = [str(n) for n in range(1, ROUNDS + 1)]


def prepare(project, stops, stop="sleep 600", run="bash count.sh", more=""):
    project.write("count.sh", COUNTER, rounds=ROUNDS, stops=" ".join(map(str, stops)), stop=stop)
    step = f"run: '{run}', files: [count.sh], checkpoint: 1ms, {more}"
    project.workflow(f"steps: {{count: {{{step}}}}}")


def assert_each_round_counted_once(project, stops):
    assert project.lines("count") == ALL
    rounds = sorted([*range(1, ROUNDS + 1), *stops])
    assert project.ledger() == [f"round {n}" for n in rounds]
    assert stored(project) == []


@pytest.mark.parametrize("run", ["bash count.sh", 'trap "rm -f x" EXIT; bash count.sh | cat'])
def test_a_killed_command_finds_its_last_whole_checkpoint(project, run):
    stops = random.Random(run).sample(range(1, ROUNDS + 1), 4)
    prepare(project, stops, "kill -9 $$", run)
    project.run().says("resumes from a checkpoint")
    assert_each_round_counted_once(project, stops)
    assert "[resumed from a checkpoint]" in project.levada("logs", "count").stdout


def test_a_killed_run_goes_on_from_the_checkpoint(project):
    prepare(project, [2, 5])
    crash(project, 2)
    crash(project, 5)
    assert len(stored(project)) == 3
    project.run()
    assert_each_round_counted_once(project, [2, 5])


@pytest.mark.parametrize("shared", [False, True])
def test_a_command_moves_from_worker_to_worker(project, fleet, shared):
    stops = [2, 3, 5, 6] if shared else [4]
    prepare(project, stops)
    run, _ = fleet.start()
    for n in stops:
        worker = fleet.worker(shared=shared)
        await_stop(project, n)
        kill(worker)
    fleet.worker(shared=shared)
    run.wait()
    assert_each_round_counted_once(project, stops)


def test_a_worker_saves_with_the_coordinator_that_follows_a_killed_one(project, fleet):
    prepare(project, [3, 5], "await_note go-$n")
    run, [worker] = fleet.start(workers=1, shared=True)
    await_stop(project, 3)
    fleet.await_workers(1)
    kill(run)
    run, _ = fleet.start()
    run.await_message("has joined")
    project.note("go-3")
    await_stop(project, 5)
    kill(worker)
    fleet.worker()
    run.wait()
    assert project.lines("count") == ALL
    assert [project.ledger().count(f"round {n}") for n in (4, 5)] == [1, 2]


# Ends only when it is started from a checkpoint, and saves only when it is asked.
WAITS_TO_BE_ASKED = """
steps:
  wait:
    checkpoint: 1h
    run: |
      [ -e "$checkpoint/state" ] && exec cat "$checkpoint/state"
      trap 'echo saved > "$checkpoint/state"; touch "$checkpoint.saved"' USR1
      echo ready >> <outside>/ledger
      while :; do sleep 0.01; done
"""


@pytest.mark.parametrize("is_remote", [False, True])
def test_an_interrupted_run_asks_for_a_checkpoint_first(project, fleet, is_remote):
    project.workflow(WAITS_TO_BE_ASKED)
    run = fleet.start(workers=1)[0] if is_remote else project.start()
    project.await_note("ready")
    run.signal(signal.SIGINT)
    run.wait(code=130)
    project.run()
    assert project.cat("wait") == "saved\n"


def test_a_worker_that_is_told_to_stop_asks_for_a_checkpoint_first(project, fleet):
    project.workflow(WAITS_TO_BE_ASKED)
    run, [worker] = fleet.start(workers=1)
    project.await_note("ready")
    worker.signal(signal.SIGTERM)
    worker.wait()
    fleet.worker()
    run.wait()
    assert project.cat("wait") == "saved\n"


def test_a_worker_near_its_time_limit_asks_for_a_checkpoint_first(project, fleet):
    project.workflow(WAITS_TO_BE_ASKED)
    run, _ = fleet.start()
    # On a slow machine, a worker's time may be over before it gets that far.
    for seconds in (2, 6, 20):
        fleet.worker("--time-limit", f"{seconds}s").wait(code=None)
        if stored(project) and (stored(project)[0].parent / "manifest").exists():
            break
    fleet.worker()
    run.wait()
    assert project.cat("wait") == "saved\n"


def test_a_command_that_handles_no_signal_gets_none_and_can_poll(project):
    project.workflow("""
        steps:
          poll:
            checkpoint: 1ms
            run: |
              [ -e "$checkpoint/state" ] && exec cat "$checkpoint/state"
              until [ -e "$checkpoint.wanted" ]; do sleep 0.01; done
              sleep 0.1 | cat
              echo polled > "$checkpoint/state"
              touch "$checkpoint.saved"
              note once
              kill -9 $$
    """)
    project.run()
    assert (project.cat("poll"), project.ledger()) == ("polled\n", ["once"])


def test_files_that_changed_after_the_commands_word_are_not_stored(project):
    project.workflow("""
        steps:
          late:
            checkpoint: 1h
            run: |
              note ready && await_note go
              touch "$checkpoint.saved"
              until [ "$checkpoint/state" -nt "$checkpoint.saved" ]; do
                  echo half > "$checkpoint/state"
              done
              note written
              exit 1
    """)
    run = project.start()
    project.await_note("ready")
    run.signal(signal.SIGSTOP)
    wait_until(lambda: is_stopped(run.process.pid), "the run has stopped")
    project.note("go")
    project.await_note("written")
    run.signal(signal.SIGCONT)
    run.wait(code=1).says("changed after it said that it had saved")
    assert stored(project) == []


def is_stopped(pid):
    threads = Path(f"/proc/{pid}/task").glob("*/stat")
    return all(stat.read_text().rpartition(") ")[2].startswith("T") for stat in threads)


def test_outputs_that_are_refused_take_their_checkpoint_along(project):
    prepare(project, [], more="check: 'false; true'")
    project.run(code=1)
    assert stored(project) == []


def test_a_failure_keeps_the_checkpoint_and_says_how_to_drop_it(project):
    prepare(project, [3, 4], "exit 1")
    project.run(code=1)
    project.run(code=1).says("`--force count` starts it afresh")
    project.run()
    assert_each_round_counted_once(project, [3, 4])


def test_a_workflow_keeps_its_own_use_of_the_name(project):
    project.workflow("""
        checkpoint: 1h
        params: {checkpoint: model.pt}
        steps: {show: {run: 'test -d "$LEVADA_CHECKPOINT" && echo $checkpoint'}}
    """)
    project.run()
    assert project.cat("show") == "model.pt\n"


def test_a_checkpoint_outlasts_its_server_and_its_worker(project, several):
    prepare(project, [4])
    several.start("a")
    several.submit("a")
    worker = several.worker("a")
    await_stop(project, 4)
    several.start("b")
    kill(several.running["a"])
    kill(worker)
    several.worker("b")
    several.await_status("b", status="done")
    assert several.ask("b", "cat", "count").stdout.split() == ALL
    assert project.ledger().count("round 1") == 1


SAVE = 'touch "$checkpoint.saved"; while [ -e "$checkpoint.saved" ]; do sleep 0.01; done'
# Notes what it found, saves, and fails.
LEAVES_A_CHECKPOINT = """
steps:
  job:
    checkpoint: 1h
    retries: 1
    cache: <cache>
    run: |
      n=$(cat "$checkpoint/n" 2>/dev/null || echo 0)
      note found $n
      echo $((n + 1)) > "$checkpoint/n"
      <save>
      exit 1
outputs: {job: job}
"""


@pytest.mark.parametrize(
    ("own", "callers", "options", "found"),
    [
        ("true", "true", [], "0123"),
        ("false", "true", [], "0101"),
        ("true", "false", [], "0101"),
        ("true", "true", ["--force", "call"], "0101"),
    ],
)
def test_what_is_not_reused_resumes_only_within_its_run(project, own, callers, options, found):
    project.write("inner.yaml", LEAVES_A_CHECKPOINT, cache=own, save=SAVE)
    project.workflow("steps: {call: {workflow: inner.yaml, cache: <cache>}}", cache=callers)
    project.run(code=1)
    project.run(*options, code=1)
    assert project.ledger() == [f"found {n}" for n in found]


@pytest.mark.parametrize("is_remote", [False, True])
def test_links_within_a_checkpoint_come_back_as_links(project, fleet, is_remote):
    text = """
        steps:
          train:
            checkpoint: 1h
            run: |
              echo outer > outer
              work=$PWD
              cd "$checkpoint"
              if [ ! -e c1 ]; then
                mkdir c1 && echo 1 > c1/n
                ln -s c1 latest; ln -s "$checkpoint/c1/n" c1/full; ln -s nope gone; ln -s . self
                ln -s "$work/outer" copied
                <save>
                kill -9 $$
              fi
              readlink latest c1/full gone self
              mkdir c2 && echo 2 > c2/n && ln -sfn c2 latest
              cat latest/n c1/full copied
    """
    project.workflow(text, save=SAVE)
    (fleet.start(workers=1)[0] if is_remote else project.start()).wait()
    assert project.lines("train") == ["c1", "../c1/n", "nope", ".", "2", "1", "outer"]


def test_a_link_to_a_directory_outside_is_refused(project):
    text = """
        steps:
          train:
            checkpoint: 1h
            run: ln -s "$PWD" "$checkpoint/latest"; <save>; exit 1
    """
    project.workflow(text, save=SAVE)
    project.run(code=1).says("the link `latest` leads out of the checkpoint's directory")
    assert stored(project) == []


def test_a_workers_margin_comes_from_costs_that_it_has_not_seen(project, fleet):
    project.workflow("steps: {long: {run: sleep 600, checkpoint: 1h}}")
    project.levada("history", "steps/project/long/checkpoint", "--add", 0.7)
    fleet.start()
    # On a slow machine, a worker's time may be over before it has started the step.
    limits = (f"{seconds}s" for seconds in (7, 14, 20))
    logs = (fleet.worker("--time-limit", it).wait(code=None).stderr for it in limits)
    assert any("with a margin of 2.1 s" in log for log in logs)


def test_work_between_the_request_and_the_saving_is_no_cost(project):
    text = """
        steps:
          slow:
            checkpoint: 1ms
            run: |
              until [ -e "$checkpoint.wanted" ]; do sleep 0.01; done
              sleep 0.5
              date +%s.%N
              echo 1 > "$checkpoint/n"
              sleep 0.2
              <save>
              date +%s.%N
    """
    project.workflow(text, save=SAVE)
    project.run()
    began, ended = map(float, project.lines("slow"))
    [costs] = project.levada("history", "steps/project/slow/checkpoint", "--json").json
    assert 0.1 < costs["values"][0] < ended - began + 0.1


def test_a_command_that_never_saves_is_warned_of(project):
    project.workflow("""
        steps:
          deaf:
            checkpoint: 1ms
            run: until [ -e "$checkpoint.wanted" ]; do sleep 0.01; done; sleep 1.5
    """)
    project.run().says("keeps being asked for a checkpoint and has saved none")


@pytest.mark.parametrize("saves", [False, True])
def test_a_preempted_worker_has_failed_if_it_lost_work(project, fleet, saves):
    unable = "steps: {wait: {run: note ready; await_note go, keep: auto}}"
    project.workflow(WAITS_TO_BE_ASKED if saves else unable)
    run, [worker] = fleet.start(workers=1)
    project.await_note("ready")
    worker.signal(signal.SIGTERM)
    worker.wait()
    project.note("go")
    fleet.worker()
    run.wait()
    [uptime] = project.levada("history", "workers/uptime", "--json").json
    assert uptime["censored"].count(False) == (0 if saves else 1)
