"""Checkpoint periods and `keep`, as the supervisor chooses and `levada set` changes them."""

import math

import pytest

from fleet import kill
from harness import wait_until

# Counts its own starts until it is told to go, and saves whenever it is asked to.
COUNTER = """
    steps:
      count:
        checkpoint: <checkpoint>
        run: |
          starts=$(( $(cat "$checkpoint/starts" 2>/dev/null || echo 0) + 1 ))
          save() {
            echo $starts > "$checkpoint/starts"; touch "$checkpoint.saved"; note saved $starts
          }
          trap save USR1
          note started $starts
          until [ "$(noted go)" -gt 0 ]; do sleep 0.02; done
          echo $starts
    outputs: {count: count}
"""
BULKY_AND_SLOW = """
    name: w
    params: {edition: 1}
    keep: auto
    steps:
      bulky: {run: note bulky; head -c 20M /dev/zero}
      slow: {run: note slow; sleep 0.1; head -c 100 /dev/zero}
      both: {each: {a: bulky, b: slow}, run: 'cat "$a" "$b" | wc -c; echo $edition'}
    outputs: {both: both}
"""
GATED = """
    inputs: {ns: {values: [1, 2]}}
    params: {edition: 1}
    steps:
      gate: {each: {n: ns}, run: note gate $n; await_note "open $n"; echo $n}
      make: {each: {g: gate}, run: note make $key; head -c 1M /dev/zero; echo $key}
      use: {each: {x: make}, run: note use $key; wc -c < "$x"; echo $edition}
    outputs: {use: use}
"""


def choice(project, step, name, *options):
    """Empty until it has been made."""
    outcome = project.levada("why", step, "--json", *options, code=None)
    return outcome.json.get(name, {}) if outcome.code == 0 else {}


def await_period(project, holds, *options):
    """Returns the choice of which it holds."""
    seen = []

    def is_due():
        seen.append(choice(project, "count", "period", *options))
        return seen[-1] and holds(seen[-1])

    wait_until(is_due, "the period is as expected")
    return seen[-1]


def failures(period):
    return period["reliability"]["average"]["evidence"]["failures"]


def daly(period):
    cost, mtbf = period["checkpoint"] or 1, period["mtbf"]
    z = cost / (2 * mtbf)
    return math.sqrt(2 * cost * mtbf) * (1 + math.sqrt(z) / 3 + z / 9) - cost if z < 1 else mtbf


def test_the_period_follows_the_rate_at_which_workers_are_killed(project, fleet):
    project.workflow(COUNTER, checkpoint="auto")
    run, _ = fleet.start()
    assert await_period(project, bool)["seconds"] == 60
    project.levada("set", "count", "period=100ms")
    for life in (1, 2, 3, 4):
        worker = fleet.worker(shared=True)
        # It is asked again only once the first is durable.
        project.await_note(f"saved {life}", 2)
        kill(worker)
    project.levada("set", "count", "period=auto")
    stormy = await_period(project, lambda it: it["by"] == "supervisor" and failures(it) == 4)
    assert stormy["mtbf"] < 60 and stormy["checkpoint"] and stormy["restart"]
    assert stormy["seconds"] == pytest.approx(max(daly(stormy), 0.1))
    assert "4 failures" in project.levada("why", "count").stdout

    fleet.worker(shared=True)
    project.await_note("saved 5", 2)
    await_period(project, lambda it: it["mtbf"] > stormy["mtbf"])
    # A quiet year, as other servers' workers would report it.
    project.levada("history", "workers/uptime", "--censored", "--add", "365d")
    calm = await_period(project, lambda it: it["mtbf"] > 86400)
    assert calm["seconds"] == pytest.approx(daly(calm)) and calm["seconds"] > 10 * stormy["seconds"]
    project.note("go")
    run.wait()
    assert project.results() == {"count.txt": "5\n"}
    periods = project.levada("history", "steps/project/count/period", "--json").json[0]["values"]
    assert periods[0] == 60 and {stormy["seconds"], calm["seconds"]} <= set(periods)


def test_set_changes_the_period_of_a_running_command(project):
    project.workflow(COUNTER, checkpoint="1d")
    run = project.start()
    project.await_note("started 1")
    assert await_period(project, bool)["by"] == "workflow"
    project.levada("set", "count", "period=100ms")
    project.await_note("saved 1", 3)
    assert await_period(project, lambda it: it["checkpoint"])["by"] == "user"
    assert "as `levada set` asked" in project.levada("why", "count").stdout
    for words, complaint in [
        (["count", "period=0s"], "shortest"),
        (["count", "period=soon"], "not a duration"),
        (["count", "keep=some"], "all, needed, auto"),
        (["count", "perido=1s"], "period"),
        (["cuont", "keep=all"], "count"),
    ]:
        project.levada("set", *words, code=2).says(complaint)
    project.note("go")
    run.wait()
    assert project.results() == {"count.txt": "1\n"}
    project.levada("set", "count", "period=1s", code=2).says("only a live run")


def test_set_reaches_a_run_on_another_server_and_outlives_that(project, several):
    project.workflow(COUNTER, checkpoint="1d")
    several.hold_with_a_standby()
    worker = several.worker("a", shared=True)
    project.await_note("started 1")
    several.ask("b", "set", "count", "period=100ms")
    project.await_note("saved 1", 2)
    several.ask("b", "move", 1, "b")
    kill(worker)
    several.worker("b", shared=True)
    project.await_note("saved 2")
    project.note("go")
    several.await_status("b", status="done")


def test_the_prior_and_an_imported_log_set_the_first_period(project):
    project.workflow(COUNTER, checkpoint="auto")
    project.note("go")
    project.write("levada.toml", 'mtbf = "30d"')
    project.levada("history", "steps/project/count/checkpoint", "--add", "60s")
    project.run()
    first = choice(project, "count", "period")
    assert first["mtbf"] == pytest.approx(30 * 86400, rel=0.01)
    assert first["seconds"] == pytest.approx(daly(first)) and first["checkpoint"] == 60
    project.write("log.csv", "node,start\n" + "".join(f"a,{n * 7200}\n" for n in range(1, 40)))
    project.levada("import", "log.csv")
    project.run()
    assert choice(project, "count", "period")["mtbf"] == pytest.approx(7200, rel=0.01)


def test_keep_auto_stores_what_is_dearer_to_rebuild(project):
    project.workflow(BULKY_AND_SLOW)
    # So slow that no load on this machine can turn the answers round.
    project.levada("history", "store/bytes-per-second", "--add", 100_000)
    project.run()
    project.run("--force", "bulky", "--force", "slow")
    bulky, slow, both = (choice(project, step, "keep") for step in ("bulky", "slow", "both"))
    assert (bulky["stored"], slow["stored"], both["must_be_stored"]) == (False, True, True)
    assert bulky["stakes"]["bytes"] == 20 << 20 and slow["stakes"]["rebuild"] >= 0.1
    assert "storing an activation's 20.0 MiB takes" in project.levada("why", "bulky").stdout

    project.edit("levada.yaml", "20M", "21M"), project.edit("levada.yaml", "100", "101")
    project.run()
    assert project.run("-p", "edition=2").executed == {"bulky": 1, "both": 1}
    assert project.results() == {"both.txt": f"{(21 << 20) + 101}\n2\n"}
    for step in ("bulky", "slow"):
        needs = project.levada("history", f"steps/w/{step}/needed-again", "--json").json
        assert needs[0]["values"] == [0, 0, 0, 1]


def test_keep_auto_measures_the_store(project):
    project.workflow(BULKY_AND_SLOW)
    project.run()
    [speed] = project.levada("history", "store", "--json").json
    assert [choice(project, "slow", "keep")["stakes"]["bytes_per_second"]] == speed["values"]


def test_set_changes_what_a_live_run_stores(project):
    project.workflow(GATED)
    run = project.start("-j", "2")
    project.note("open 1")
    project.await_note("use 1")
    project.levada("set", "make", "period=1s", code=2).says("takes no checkpoints")
    project.levada("set", "use", "keep=needed")
    project.levada("set", "make", "keep=needed")
    wait_until(lambda: choice(project, "make", "keep"), "the run has changed")
    project.note("open 2")
    run.wait()
    assert choice(project, "use", "keep")["stored"]
    assert project.run("-p", "edition=2").executed == {"make": 1, "use": 2}
    assert [project.ledger().count(f"make {n}") for n in (1, 2)] == [1, 2]


def test_keep_auto_prices_all_the_makers_of_a_fan_in(project):
    project.workflow("""
        name: w
        inputs: {ns: {values: [1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12]}}
        steps:
          make: {each: {n: ns}, run: sleep 0.02; echo $n, keep: needed}
          gather: {all: {xs: make}, run: echo gathered, keep: auto}
          use: {each: {x: gather}, run: cat "$x"}
        outputs: {use: use}
    """)
    project.run()
    past = project.levada("history", "steps/w/make", "--json").json
    past = {it["element"].split("/")[-1]: it["values"][0] for it in past}
    assert past["activations"] == 12
    assert choice(project, "gather", "keep")["stakes"]["rebuild"] > 10 * past["time"]
