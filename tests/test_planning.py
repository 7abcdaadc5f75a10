"""`levada plan`. Following a plan on a cluster is tested with Slurm and Kubernetes."""

import json
from xml.etree import ElementTree

import pytest

NODE = ["--cpus", 1, "--price", 3600]
WIDE_NARROW_WIDE = """
    inputs: {ns: {values: <values>}}
    steps:
      first: {each: {n: ns}, run: 'sleep 0.05; echo $n', memory: 100M}
      middle: {all: {xs: first}, run: 'echo done'}
      last: {each: {n: ns}, with: {m: middle}, run: 'sleep 0.05; echo $n'}
"""


def plan_phases(project, phases, *args, **options):
    project.write("phases.json", json.dumps(phases))
    return project.levada("plan", "--phases", "phases.json", *args, **options)


def test_the_known_answers(project, shared):
    known = json.loads((shared / "data/known-answers/performance.json").read_text())
    model = known["phases"]
    times = zip(model["phases"], model["job_seconds"], strict=True)
    phases = [{"jobs": phase["J"], "seconds": seconds} for phase, seconds in times]
    for case in known["allocation"]["cases"]:
        node = ["--cpus", model["P"], "--price", 3600, "--granularity", f"{case['granularity']}s"]
        node += ["--max-nodes", known["allocation"]["max_nodes"], "--json"]
        by_time = plan_phases(project, phases, *node, "--deadline", f"{case['deadline']}s").json
        by_cost = plan_phases(project, phases, *node, "--budget", case["budget_node_seconds"]).json
        for found, expected in [(by_time, case["cheapest"]), (by_cost, case["fastest"])]:
            assert found["plan"]["seconds"] == expected["makespan"]
            assert found["plan"]["billed_node_seconds"] == expected["billed_node_seconds"]
        assert by_time["fixed"]["cost"] == case["cheapest_fixed_size"]["billed_node_seconds"]


def test_node_types_compete_and_the_picture_keeps_names_as_text(project):
    project.write(
        "levada.toml",
        """
        [nodes."<slow> & cheap"]
        cpus = 2
        price = 1
        [nodes.fast]
        cpus = 2
        price = 10
        speed = 4
        boot = "10s"
        """,
    )
    phases = [{"jobs": 8, "seconds": 400}, {"jobs": 1, "seconds": 400}]
    relaxed = plan_phases(project, phases, "--deadline", "15m", "--picture", "a.svg", "--json").json
    assert (relaxed["plan"]["node"], relaxed["plan"]["nodes"]) == ("<slow> & cheap", [4, 1])
    texts = list(ElementTree.parse(project.root / "a.svg").getroot().itertext())
    assert "chosen: <slow> & cheap, with 4, 1" in texts
    hurried = plan_phases(project, phases, "--deadline", "210s", "--json").json
    assert (hurried["plan"]["node"], hurried["plan"]["seconds"]) == ("fast", 210)

    late = plan_phases(project, phases, "--deadline", "209s", "--save", "plan.json", code=1)
    assert late.stdout.startswith("not feasible")
    assert not (project.root / "plan.json").exists()
    poor = plan_phases(project, phases, "--budget", 1, "--node", "fast", "--json", code=1).json
    assert (poor["feasible"], poor["plan"], poor["nearest"]["node"]) == (False, None, "fast")


def test_a_workflow_is_planned_from_its_history_and_checked_in_simulation(project):
    project.workflow(WIDE_NARROW_WIDE, values=[1, 2, 3, 4])
    project.levada("plan", *NODE, code=2).says("first", "--sample")
    project.run()
    assert "no node is needed" in project.levada("plan", *NODE, "--deadline", "1s").stdout

    project.workflow(WIDE_NARROW_WIDE, values=list(range(100, 164)))
    node = [*NODE, "--granularity", "1ms", "--boot", "10ms", "--json"]
    alone = project.levada("plan", *node, "--max-nodes", 1, "--deadline", "1d").json["plan"]
    assert [phase["steps"] for phase in alone["phases"]] == [["first"], ["middle"], ["last"]]
    assert alone["simulated"]["seconds"] == pytest.approx(alone["simulated"]["cost"], abs=0.01)

    node += ["--max-nodes", 16]
    fastest = project.levada("plan", *node, "--budget", 1e9).json["plan"]
    deadline = (alone["simulated"]["seconds_p90"] + fastest["simulated"]["seconds_p90"]) / 2
    found = project.levada("plan", *node, "--deadline", f"{deadline:.6f}s", "--save", "p.json").json
    plan, fixed = found["plan"], found["fixed"]
    assert plan["simulated"]["seconds"] <= plan["simulated"]["seconds_p90"] <= deadline + 1e-6
    assert plan["simulated"]["cost_p90"] <= fixed["simulated"]["cost_p90"]
    assert found["curve"][0]["nodes"] == [16, 1, 16]
    saved = json.loads((project.root / "p.json").read_text())
    assert [phase["nodes"] for phase in saved["phases"]] == plan["held"]

    project.levada("plan", *NODE, "--memory", "50M", code=2).says("`first` needs 100.0 MiB")


@pytest.mark.parametrize(
    ("args", "words"),
    [
        ([], "say what nodes there are"),
        (["--cpus", 4], "--price"),
        (["--node", "big"], "no `[nodes.big]`"),
        ([*NODE, "--budget", "$5"], "no currency"),
        ([*NODE, "--budget", 5, "--deadline", "1h"], "cannot be used with"),
        ([*NODE, "--speed", 0], "`speed`"),
        ([*NODE, "--max-nodes", 10001], "at most 10000"),
        ([*NODE, "--picture", "a.png"], ".svg"),
    ],
)
def test_mistakes_are_named(project, args, words):
    plan_phases(project, [{"jobs": 1, "seconds": 1}], *args, code=2).says(words)


@pytest.mark.parametrize(
    ("phases", "words"),
    [
        ([{"steps": ["gone"], "nodes": 1}], "no step `gone`"),
        ([{"steps": ["only"], "nodes": 0}], "1 to 10000"),
        ([], "no phases"),
        ([{"steps": ["only"], "node": 1}], "unknown field `node`"),
    ],
)
def test_a_plan_that_cannot_be_followed_is_refused_before_any_job(project, phases, words):
    project.workflow("steps: {only: {run: 'true'}}")
    project.write("p.json", "\ufeff" + json.dumps({"cpus": 1, "phases": phases}))
    project.run("--on", "slurm", "--follow", "p.json", code=2).says(words)
    assert not project.home.exists()
