"""`levada predict` and `levada plan` with steps that ask, fail, lose a race or are reused."""

import pytest

from predicting import counts, predict, reasons

NODE = ["--cpus", 1, "--price", 1]
REVIEW = """
    inputs: {ns: {values: [1, 2, 3, 4, 5, 6]}}
    steps:
      make: {each: {n: ns}, run: echo $n}
      review: {all: {xs: make}, ask: {role: me, prompt: ok, form: {accept: boolean}}}
      after: {each: {x: review}, run: cat $x}
"""


def test_a_sample_opens_no_task_and_withdraws_none(project):
    project.workflow(REVIEW)
    assert "--sample" in project.levada("predict").stdout
    nothing = project.levada("tasks", "--all", "--json").json
    assert predict(project, "--sample", 2)["steps"]["make"]["reused"] == 2
    assert project.levada("tasks", "--all", "--json").json == nothing
    assert "--sample" not in project.levada("predict").stdout
    assert "--sample" not in project.levada("plan", *NODE, code=2).stderr

    project.run(code=3)
    tasks = project.levada("tasks", "--all", "--json").json
    assert tasks != nothing
    predict(project, "--sample", 6)
    assert project.levada("tasks", "--all", "--json").json == tasks


def test_no_sample_is_run_of_a_workflow_that_only_waits(project):
    project.workflow("steps: {go: {wait: go}}")
    assert "No sample is run" in project.levada("predict", "--sample", 2).stderr


@pytest.mark.parametrize("loses", ["sleep 600", "exit 1"])
def test_a_first_is_predicted_from_the_branch_that_wins(project, loses):
    project.workflow(
        """
        inputs: {ns: {values: [1]}}
        steps:
          loser: {each: {n: ns}, run: <loses>, allow_failures: 1}
          tail: {each: {x: loser}, run: cat $x}
          winner: {each: {n: ns}, run: echo $n, cache: false}
          either: {first: {x: [tail, winner]}, run: cat $x, cache: false}
        """,
        loses=loses,
    )
    project.run("-j", 2)
    said = predict(project)
    assert said["complete"]
    assert counts(said) == {"loser": 0, "tail": 0, "winner": 1, "either": 1}
    project.levada("plan", *NODE)

    project.edit("levada.yaml", loses, "echo mended")
    assert "loser" in reasons(predict(project))


def test_a_step_that_only_failed_is_said_to(project):
    project.workflow("steps: {bad: {run: exit 1}}")
    said = project.levada("predict", "--sample", 1, code=1).stdout
    assert "bad cannot be predicted: it has only failed so far" in said
    assert "--sample" not in said


def test_with_nothing_due_no_time_is_negative_and_no_plan_is_written(project):
    project.workflow("steps: {only: {run: echo}}")
    project.run()
    assert "-0" not in project.levada("predict").stdout
    assert "-0.0" not in project.levada("predict", "--json").stdout
    files = ["--save", "plan.json", "--picture", "plan.svg"]
    said = project.levada("plan", *NODE, "--deadline", "1h", *files).stderr
    assert "plan.json is not written" in said and "plan.svg is not written" in said
