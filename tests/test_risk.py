"""`levada risk`, and what `levada run` does about risks."""

import contextlib
import json
import os
import signal
from pathlib import Path

import pytest
from playwright.sync_api import expect

from harness import wait_until

SAMPLES = """
    params: {kmer: 31}
    inputs: {sample: in/*.txt}
    steps:
      trim:
        each: {x: sample}
        cache: <cache>
        run: note trim $key; cat $x
      assemble:
        each: {x: trim}
        run: note assemble $key $kmer; <test>
      polish: {each: {x: assemble}, run: echo $key}
      report: {all: {xs: polish}, run: cat $xs/*}
"""


def samples(project, test, names="abcdef", cache="true"):
    project.files({f"in/{name}.txt": f"{name}\n" for name in names})
    project.workflow(SAMPLES, test=test, cache=cache)


def risk(project, *args):
    report = project.levada("risk", "--json", *args).json
    report["by_name"] = {(row["step"], row["key"]): row for row in report["activations"]}
    return report


def own(project, step, *args):
    rows = risk(project, *args)["activations"]
    return {row["key"]: row["own"] for row in rows if row["step"] == step}


@pytest.mark.slow
def test_a_hundred_runs_of_montage(project, shared):
    known = json.loads((shared / "data/known-answers/montage.json").read_text().lower())
    jobs = known["graphs"]["montage_100"]["activations"]
    steps = {}
    for job, (_, _, _, parents) in jobs.items():
        reads = {f"in{at}": parent for at, parent in enumerate(parents.split())}
        first = {"run": f"test ! -e <outside>/{job}", "cache": False}
        steps[job] = {"each": reads, "run": f"echo {job}"} if reads else first
    project.workflow(json.dumps({"steps": steps}))
    # They come last, so that only a few runs take the time to look ahead.
    failing = dict(enumerate((f"id0000{job}" for job in "3323323323"), 90))
    for run in range(known["runs"]):
        flag = project.outside / failing.get(run, "none")
        flag.touch()
        project.levada("run", "-q", code=int(run in failing))
        flag.unlink()

    report = risk(project)
    causes = [(it["step"], it["failures"], it["tries"]) for it in report["causes"]]
    assert causes == [("id00003", 7, 100), ("id00002", 3, 100)]
    totals = {row["step"]: row["total"] for row in report["activations"]}
    assert totals == {job: pytest.approx(1 - row[2], abs=0.003) for job, row in jobs.items()}
    assert sum(total == 0 for total in totals.values()) == 63
    assert report["run_fails"] == pytest.approx(0.0979, abs=0.003)
    assert not any("flagged" in row for row in report["activations"])


def test_nothing_is_risky_without_failures(project):
    samples(project, "true")
    report = risk(project)
    assert (report["run_fails"], report["causes"], len(report["activations"])) == (0, [], 19)
    assert "never run" in project.levada("risk").stdout
    assert not project.home.exists()
    assert project.run("--skip-risky").json["warnings"] == []
    assert risk(project)["activations"] == []


def test_a_bad_param_is_blamed_for_samples_never_seen(project):
    samples(project, "test $kmer -lt 100")
    project.run()
    project.run("-p", "kmer=127", code=1)
    project.write("in/new.txt", "new")
    assert own(project, "assemble")["new"] < 0.2
    report = risk(project, "-p", "kmer=127")
    assert report["by_name"]["assemble", "new"]["own"] > 0.8
    assert report["by_name"]["polish", "new"]["inherited"] > 0.8
    assert report["by_name"]["polish", "new"]["own"] == 0
    evidence = next(it["evidence"] for it in report["causes"] if it["key"] == "new")
    assert "failed 6 of 6 times with `kmer=127`, exit status 1" in evidence
    left_out = project.run("-p", "kmer=127", "--skip-risky", code=1).json["left_out"]
    assert [it["key"] for it in left_out["risky"]] == [*"abcdef", "new"]
    assert project.run("-p", "kmer=63", "--skip-risky").counts("assemble")[0] == 7


def test_large_inputs_are_blamed(project):
    samples(project, "test $(wc -c < $x) -lt 5000", "abcdefgh")
    project.files({f"in/big{n}.txt": str(n) * 9000 for n in range(5)})
    project.run(code=1)
    project.files({"in/huge.txt": "x" * 100_000, "in/tiny.txt": "y\n"})
    chances = own(project, "assemble")
    assert chances["huge"] > 0.7 and chances["tiny"] < 0.15
    assert "with inputs of 8 to 16 KiB" in project.levada("risk").stdout


def test_meta_is_blamed(project):
    def sheet(count):
        rows = [f"s{n},{'old' if n % 4 == 0 else 'new'}\n" for n in range(count)]
        project.write("sheet.csv", "id,kit\n" + "".join(rows))

    project.workflow("""
        inputs: {rows: {rows: sheet.csv, key: id}}
        steps:
          call: {each: {row: rows}, run: echo $key; test $meta_kit = new}
    """)
    sheet(24)
    project.run(code=1)
    sheet(26)
    chances = own(project, "call")
    assert chances["s24"] > 0.7 and chances["s25"] < 0.1
    assert "`kit=old`" in project.levada("risk").stdout


def test_an_edit_or_a_new_input_discounts_old_failures(project):
    samples(project, "! grep -q c $x")
    for _ in range(5):
        project.run(code=1)
    report = risk(project)
    assert report["causes"][0]["evidence"].startswith("failed 5 of 5 times with `kmer=31`")
    assert report["causes"][0]["retry"] == "does_not_cure"
    assert report["by_name"]["assemble", "c"]["flagged"]
    project.edit("levada.yaml", "grep -q", "grep -qw")
    assert 0.1 < own(project, "assemble")["c"] <= 0.25
    project.edit("levada.yaml", "grep -qw", "grep -q")
    project.write("in/c.txt", "mended")
    assert project.run("--skip-risky").json["left_out"]["risky"] == []


def test_retries_help_only_where_they_have_cured(project):
    project.workflow("""
        inputs: {n: {values: [1, 2, 3, 4, 5, 6]}}
        steps:
          flaky:
            each: {n: n}
            cache: false
            retries: 0
            run: note $n; test $(( $(noted $n) % 2 )) = 0
          broken: {retries: 0, run: exit 3}
    """)
    for _ in range(4):
        project.run(code=1)
    before = risk(project)
    project.edit("levada.yaml", "retries: 0", "retries: 2")
    after = risk(project)["by_name"]
    assert {it["step"]: it["retry"] for it in before["causes"]} == {
        "flaky": "cures",
        "broken": "does_not_cure",
    }
    assert before["by_name"]["flaky", "1"]["own"] > 0.3 > 0.05 > after["flaky", "1"]["own"]
    assert after["broken", ""]["own"] > 0.8


def test_allowed_failures_do_not_doom_the_run(project):
    samples(project, "! grep -q c $x")
    project.edit("levada.yaml", "each: {x: trim}", "each: {x: trim}\n    allow_failures: 1")
    for _ in range(5):
        project.run()
    assert risk(project)["run_fails"] == 0
    project.run("--skip-risky", code=1).says("left out: assemble")


def test_a_run_warns_and_starts_with_what_is_risky(project):
    samples(project, "! grep -q e $x", cache="false")
    assert project.run(code=1).json["warnings"] == []
    earlier = len(project.ledger())
    project.run("-j", 1, code=1).says("the chance that this one fails", "failed 1 of 1 times")
    assert project.ledger()[earlier:][:2] == ["trim e", "assemble e 31"]


@pytest.mark.parametrize(
    ("name", "old", "new"),
    [
        ("in/c.txt", "c", "mended"),
        ("levada.yaml", "cat $x\n", "tr c z < $x\n"),
        ("levada.yaml", "kmer: 31", "kmer: 21"),
        ("levada.yaml", "! grep -q c $x", "true"),
    ],
)
def test_a_run_does_not_warn_of_what_was_mended(project, name, old, new):
    samples(project, "test $kmer = 21 || ! grep -q c $x")
    project.run(code=1)
    project.run(code=1).says("the chance that this one fails")
    project.edit(name, old, new)
    assert project.run().json["warnings"] == []
    project.write("in/new.txt", "new")
    assert project.run().json["warnings"] == []


def test_a_success_ends_the_warning(project):
    samples(project, "noted mended | grep -q 1", "a")
    project.run(code=1)
    project.note("mended")
    project.run().says("the chance that this one fails")
    assert project.run("--force", "assemble").json["warnings"] == []


def test_a_risky_key_at_the_end_of_a_long_input_is_not_left_for_last(project):
    project.write("lines.txt", "".join(f"{n}\n" for n in range(20_000)))
    project.write(
        "steps.py", "def parse(line: str) -> str:\n    return str(1 / (int(line) - 19_990))\n"
    )
    project.workflow("""
        inputs: {lines: {lines: lines.txt}}
        steps:
          parse: {each: {line: lines}, cache: false, python: "steps.py:parse"}
    """)
    project.run(code=1)
    assert project.run("-j", 1, "--fail-fast", code=1).counts("parse")[0] < 19_990


def test_skipping_takes_five_failures_and_is_no_success(project):
    samples(project, "! grep -q c $x")
    for _ in range(5):
        assert project.run("--skip-risky", code=1).json["left_out"]["risky"] == []
    outcome = project.run("--skip-risky", code=1).says("left out: assemble", "5 of 5", "polish")
    assert project.ledger().count("assemble c 31") == 5
    left_out = outcome.json["left_out"]
    assert [(it["step"], it["key"]) for it in left_out["risky"]] == [("assemble", "c")]
    assert left_out["dependants"] == [{"step": "polish", "key": "c"}, {"step": "report", "key": ""}]
    assert outcome.json["status"] == "failed"
    project.run("--skip-risky", "0.9", code=1)
    project.run(code=1)
    assert project.ledger().count("assemble c 31") == 7
    project.levada("run", "--skip-risky", "60", code=2).says("from 0 to below 1")


def test_looking_ahead_has_a_budget_unless_it_is_asked_for(project):
    samples(project, "false", "a")
    project.run(code=1)
    hurry = {"LEVADA_LOOK_AHEAD_SECONDS": "0"}
    assert project.run(code=1, env=hurry).json["warnings"] == []
    project.run("--skip-risky", code=1, env=hurry).says("the chance that this one fails")
    project.run(code=2, env={"LEVADA_LOOK_AHEAD_SECONDS": "soon"}).says("seconds, not `soon`")


def failure_then_a_huge_input(project):
    project.write("in/a.txt", "a")
    project.workflow("""
        inputs: {sample: in/*.txt}
        steps:
          broken: {run: note broken; false}
          read: {each: {x: sample}, run: echo}
    """)
    project.run(code=1)
    huge = project.write("in/huge.txt")
    os.truncate(huge, 1 << 40)
    return huge


def test_a_run_starts_before_its_new_inputs_are_hashed(project):
    huge = failure_then_a_huge_input(project)
    running = project.start(env={"LEVADA_LOOK_AHEAD_SECONDS": ""})
    project.await_note("broken", 2)
    running.signal(signal.SIGINT)
    running.wait(code=130)
    huge.unlink()


@pytest.mark.parametrize("args", [(), ("--skip-risky",)])
def test_looking_ahead_can_be_interrupted(project, args):
    huge = failure_then_a_huge_input(project)
    running = project.start(*args)
    opened = Path(f"/proc/{running.process.pid}/fd")

    def is_hashing():
        with contextlib.suppress(FileNotFoundError):
            return any(file.samefile(huge) for file in opened.iterdir())

    wait_until(is_hashing, "the input is hashed")
    running.signal(signal.SIGINT)
    assert running.wait(code=130).json["status"] == "interrupted"
    assert project.ledger() == ["broken"]
    huge.unlink()


def test_a_late_failure_that_is_never_retried_stays_a_chance(project):
    project.workflow("""
        steps:
          odd: {retries: 2, run: note x; test $(( $(noted x) % 2 )) = 0, out: missing.txt}
    """)
    project.run(code=1)
    assert 0.3 < own(project, "odd")[""] <= 1


LOOP = """
    inputs: {x: {values: [1]}}
    steps:
      seed: {each: {x: x}, run: echo 0}
      grow:
        each: {v: [seed, grow]}
        cache: <cache>
        run: n=$(( $(cat $v) + 1 )); echo $n; echo "{\\"n\\":$n}" > .meta.json
        until: meta.n >= 5
        max_rounds: 3
      end: {each: {v: grow}, run: cat $v}
"""


@pytest.mark.parametrize("cache", ["true", "false"])
def test_running_out_of_rounds_counts_while_the_loop_is_unchanged(project, cache):
    project.workflow(LOOP, cache=cache)
    for _ in range(2):
        project.run(code=1).says("still false")
    report = risk(project)
    assert report["run_fails"] > 0.9 and report["uncounted"] and not report["exact"]
    assert [(it["step"], "`max_rounds`" in it["evidence"]) for it in report["causes"]] == [
        ("grow", True)
    ]
    for old, new in [("max_rounds: 3", "max_rounds: 20"), (">= 5", ">= 3")]:
        project.edit("levada.yaml", old, new)
        report = risk(project)
        assert (report["run_fails"], report["causes"]) == (0, [])
        project.edit("levada.yaml", new, old)


def test_failures_in_a_sample_do_not_count(project):
    project.workflow("""
        inputs: {x: {values: [1, 2, 3, 4, 5, 6, 7, 8]}}
        steps:
          part: {each: {x: x}, run: echo $x}
          whole: {all: {xs: part}, run: test $(ls $xs | wc -l) = 8}
    """)
    project.levada("predict", "--sample", 4, code=1)
    assert risk(project)["run_fails"] == 0
    assert project.run().json["warnings"] == []


def test_the_page_colours_the_graph_by_risk(project, site, visitor):
    samples(project, "false")
    project.run(code=1)
    site.serve()
    page = visitor()
    page.goto(f"{site.server.url.rstrip('/')}/#/runs/1/graph")
    expect(page.locator("[data-step=assemble]")).to_have_attribute("data-risk", "high")
    expect(page.locator("[data-step=assemble] title")).to_contain_text("failed 6 of 6 times")
    expect(page.locator("[data-risk]")).to_have_count(1)
