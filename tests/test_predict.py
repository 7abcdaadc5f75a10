"""`levada predict` on workflows: what it samples, counts and names."""

import json
import sys
from pathlib import Path

import pytest

from predicting import counts, predict, reasons
from shipped import MINUTES, copy_example

CHAIN = """
    inputs:
      texts: in/*.txt
    steps:
      double:
        each: {text: texts}
        run: note "$key"; cat "$text" "$text"
      count:
        each: {text: double}
        run: wc -c < "$text"
      total:
        all: {counts: count}
        run: xargs cat < "$counts.list"
    outputs:
      total: total
"""


@pytest.fixture
def chain(project):
    project.workflow(CHAIN)
    project.files({f"in/{number}.txt": "x" * 1000 * number for number in range(1, 21)})
    return project


def test_with_no_history_steps_are_named_and_nothing_is_made(chain):
    said = predict(chain)
    assert (said["seconds"], said["complete"]) == (None, False)
    assert list(reasons(said)) == ["double", "count", "total"]
    assert counts(said) == {"double": 20, "count": 20, "total": 1}
    assert said["steps"]["double"]["busy_seconds"] is None
    text = chain.levada("predict").stdout
    assert "double cannot be predicted: no run" in text
    assert "--sample" in text
    assert not chain.home.exists()
    assert chain.ledger() == []


def test_a_sample_has_different_sizes_and_the_real_run_reuses_it(chain):
    said = predict(chain, "--sample", 4)
    assert sorted(map(int, chain.ledger())) == [3, 8, 13, 18]
    assert not (chain.root / "results").exists()
    assert said["complete"]
    assert 0 < said["low"] < said["seconds"] < said["high"]
    double = said["steps"]["double"]
    assert (double["reused"], double["observations"], double["basis"]) == (4, 4, "same_step")
    assert double["read_bytes"] == 1000 * (210 - 42)
    assert double["disk_bytes"] == pytest.approx(2 * double["read_bytes"], rel=0.01)
    parts = (double[f"{part}_seconds"] for part in ("read", "compute", "write", "metadata"))
    assert sum(parts) == pytest.approx(double["busy_seconds"])
    assert [stretch["step"] for stretch in said["critical_path"]] == ["double", "count", "total"]
    assert predict(chain) == said

    assert chain.run().executed == counts(said) == {"double": 16, "count": 16, "total": 1}
    assert len(chain.ledger()) == 20
    again = predict(chain)
    assert again["complete"]
    assert set(counts(again).values()) == {0}


def test_a_sample_is_not_shown_as_a_whole_run(chain):
    predict(chain, "--sample", 2)
    assert "only a sample of the inputs" in chain.levada("status").stdout
    assert chain.levada("status", "--json").json["sample"]
    chain.run()
    assert "only a sample" not in chain.levada("status").stdout
    assert [run["sample"] for run in chain.levada("runs", "--json").json] == [False, True, True]
    assert chain.levada("runs").stdout.count("done, sample") == 2


def test_a_sample_disturbs_no_result_dataset_or_stored_document(chain):
    chain.edit("levada.yaml", "inputs:", "name: first\ninputs:")
    chain.run()
    results = chain.results()
    predict(chain, "--sample", 2)
    assert chain.results() == results
    chain.levada("gc")
    chain.write(
        "second.yaml",
        """
        inputs: {doubled: {dataset: first/double}}
        steps: {size: {each: {text: doubled}, run: wc -l < "$text"}}
        """,
    )
    assert chain.run("second.yaml").executed == {"size": 20}


def test_a_changed_step_is_predicted_from_its_last_version_and_a_new_one_is_named(chain):
    chain.run()
    chain.edit("levada.yaml", "wc -c", "wc -m")
    said = predict(chain)
    assert counts(said) == {"double": 0, "count": 20, "total": 1}
    assert said["steps"]["count"]["basis"] == "earlier_version"

    chain.edit("levada.yaml", "  total:\n    all: {counts: count}", NEW_STEP)
    said = predict(chain)
    assert not said["complete"]
    assert reasons(said) == {
        "new": "no run in the journal has executed it",
        "total": "its inputs come from `new`",
    }
    assert said["seconds"] > 0
    assert "without those steps" in chain.levada("predict").stdout


NEW_STEP = "  new: {each: {x: count}, run: cat $x}\n  total:\n    all: {counts: new}"


def test_fan_out_loops_and_conditions_are_counted_from_the_sample(project):
    project.files({f"in/{number}.txt": "line\n" * 2 * number for number in range(1, 13)})
    project.write(
        "steps.py",
        """
        import levada
        def lines(text: str, key):
            for number, line in enumerate(text.splitlines()):
                yield levada.emit(f"{key} {number:03}", meta={"even": number % 2 == 0})
        def echo(line: str): return line
        def seed(): return 0
        def grow(text: str, key, before: int): return f"{key} {before}"
        def close(texts, before: int): return levada.emit(before + 1, meta={"round": before + 1})
        """,
    )
    project.workflow("""
        inputs: {texts: in/*.txt}
        steps:
          lines: {each: {text: texts}, python: "steps.py:lines"}
          even: {each: {line: lines}, when: meta.even, python: "steps.py:echo"}
          seed: {python: "steps.py:seed"}
          grow: {each: {text: texts}, with: {before: [seed, close]}, python: "steps.py:grow"}
          close:
            all: {texts: grow}
            with: {before: [seed, close]}
            python: steps.py:close
            until: meta.round >= 3
    """)
    said = predict(project, "--sample", 4)
    assert said["complete"]
    executed = project.run().executed
    assert [said["steps"][step]["activations"] for step in ("lines", "close")] == [8, 3]
    assert said["steps"]["even"]["activations"] == pytest.approx(executed["even"], abs=4)
    # It cannot know that later rounds will repeat the sample's.
    assert executed["grow"] <= said["steps"]["grow"]["activations"] <= 3 * 12


def test_joined_inputs_are_sampled_together_and_references_stay_whole(project):
    for number in range(1, 11):
        project.files({f"a/{number}.txt": "a" * number, f"b/{number}.txt": "b" * (20 - number)})
    project.files({f"refs/{number}.txt": f"{number}" for number in range(5)})
    project.workflow("""
        inputs: {a: a/*.txt, b: b/*.txt, refs: refs/*.txt}
        steps:
          pair: {each: {a: a, b: b}, all: {refs: refs}, run: 'cat "$a" "$b" "$refs"/*'}
    """)
    assert counts(predict(project, "--sample", 3)) == {"pair": 7}
    assert project.run().counts("pair") == (7, 3, 0, 0)


@pytest.mark.parametrize("source", ["{lines: in.csv}", "{rows: in.csv}"])
def test_lines_and_rows_are_sampled(project, source):
    project.write("in.csv", "".join(f"{'x' * number}\n" for number in range(1, 12)))
    steps = "steps: {echo: {each: {x: xs}, run: 'note ran; cat $x'}}"
    project.workflow(f"inputs: {{xs: {source}}}\n{steps}")
    said = predict(project, "--sample", 3)
    assert len(project.ledger()) == 3
    assert project.run().executed == counts(said)


def test_dropped_documents_that_must_be_rebuilt_are_counted(chain):
    chain.edit("levada.yaml", "    run: note", "    keep: needed\n    run: note")
    chain.run()
    chain.edit("levada.yaml", "wc -c", "wc -m")
    said = predict(chain)
    assert said["complete"]
    assert counts(said) == {"double": 20, "count": 20, "total": 1}


def test_inner_workflows_groups_and_stateful_filters_are_counted(project):
    project.files({f"in/{number % 3}_{number}.txt": "x" * number for number in range(1, 13)})
    project.write(
        "inner.yaml",
        """
        inputs: {text: "*.txt"}
        steps: {twice: {each: {text: text}, run: cat $text $text}}
        outputs: {twice: twice}
        """,
    )
    project.write(
        "steps.py",
        """
        class Running:
            total = 0
            def __call__(self, text: str):
                self.total += len(text)
                return self.total
        """,
    )
    project.workflow("""
        inputs: {texts: "in/{site}_{number}.txt"}
        steps:
          inner: {each: {text: texts}, workflow: inner.yaml}
          site: {group: {texts: inner.twice}, by: site, run: xargs cat < "$texts.list"}
          running: {each: {text: inner.twice}, python: "steps.py:Running"}
          show: {each: {total: running}, run: cat $total; echo $key}
    """)
    said = predict(project, "--sample", 4)
    assert said["complete"]
    # The sample happens to be all of one site.
    assert counts(said) == {"inner": 0, "inner/twice": 8, "site": 2, "running": 1, "show": 12}
    executed = project.run().executed
    assert (executed["inner/twice"], executed["site"]) == (8, 2)


def test_a_cwl_scatter_is_counted_from_a_smaller_job(project):
    project.write(
        "echo.cwl",
        """
        cwlVersion: v1.2
        class: Workflow
        requirements: {ScatterFeatureRequirement: {}}
        inputs: {words: "string[]"}
        outputs: {said: {type: "File[]", outputSource: say/said}}
        steps:
          say:
            scatter: word
            in: {word: words}
            out: [said]
            run:
              class: CommandLineTool
              baseCommand: echo
              inputs: {word: {type: string, inputBinding: {}}}
              outputs: {said: stdout}
        """,
    )
    for job, count in [("two", 2), ("five", 5), ("many", 30)]:
        project.write(
            f"{job}.json", json.dumps({"words": [f"{count:02}{n:02}" for n in range(count)]})
        )
    project.run("echo.cwl", "two.json")
    project.run("echo.cwl", "five.json")
    said = predict(project, "echo.cwl", "many.json")
    assert said["complete"]
    assert counts(said)["say"] == project.run("echo.cwl", "many.json").executed["say"] == 30


def test_a_failing_sample_says_so(chain):
    chain.edit("levada.yaml", 'wc -c < "$text"', "exit 7")
    outcome = chain.levada("predict", "--json", "--sample", 2, code=1).says("exit status 7")
    assert list(reasons(outcome.json)) == ["count", "total"]


def test_a_step_that_waits_is_named(project):
    project.workflow("""
        steps:
          go: {wait: go}
          after: {with: {go: go}, run: echo}
    """)
    assert "waits for a person" in reasons(predict(project))["go"]


def test_a_gather_of_tiny_documents_is_not_expected_to_need_gigabytes(project):
    project.write("f.py", "def total(xs): return sum(map(int, xs))")
    project.write("numbers.txt", "".join(f"{n}\n" for n in range(5000)))
    project.workflow("""
        inputs: {numbers: {lines: numbers.txt}}
        steps: {total: {all: {xs: numbers}, python: "f.py:total"}}
    """)
    assert predict(project, "--sample", 4)["steps"]["total"]["memory_bytes"] < 64 << 20


def test_every_step_of_the_tissue_example_is_predicted(project):
    copy_example("tissue", project.root)
    project.edit("levada.yaml", "pip: [numpy, pillow]\n", "")
    path = f"{Path(sys.executable).parent}:{project.env['PATH']}"
    said = predict(project, "--sample", 2, env={"PATH": path}, timeout=MINUTES)
    assert said["complete"]
    assert [counts(said)[step] for step in ("mask", "target", "segment")] == [6, 1, 8]
    assert counts(said)["tissue_sums"] == 8 * counts(said)["tissue_model"]
