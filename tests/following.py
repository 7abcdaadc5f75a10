"""A run that follows a plan, on either kind of cluster."""

import json

from harness import wait_until
from testbed import UNTIL_GO

# The activations of a wide phase wait for one another, so each needs a node of its own.
WORKFLOW = """
    inputs: {ns: {values: [1, 2]}}
    steps:
      first:
        each: {n: ns}
        keep: needed
        run: note first; <both first>; seq $n 400000
      middle: {all: {xs: first}, run: 'note middle; <pause>; cat "$xs"/* | wc -l'}
      last:
        each: {x: first}
        with: {m: middle}
        run: note last; <both last>; cat "$m"; head -n 1 "$x"
"""


def grow_and_shrink(cluster, live_jobs):
    project = cluster.project
    waits = {
        f"both {step}": f"until [ $(noted {step}) -ge 2 ]; do sleep 0.2; done"
        for step in ("first", "last")
    }
    project.workflow(WORKFLOW, pause=UNTIL_GO, **waits)
    phases = [("first", 2), ("middle", 1), ("last", 2)]
    phases = [{"steps": [step], "nodes": nodes} for step, nodes in phases]
    project.write("plan.json", json.dumps({"cpus": 1, "phases": phases}))
    running = cluster.start("--follow", "plan.json")
    wait_until(lambda: "middle" in project.ledger(), "the narrow phase has begun")
    wait_until(lambda: len(live_jobs()) == 1, "one node has left")
    project.note("go")
    outcome = running.wait().says("phase 2 of 3 of the plan: 1 node", "phase 3 of 3")
    assert outcome.json["warnings"] == []
    assert project.lines("last") == ["799999", "1", "799999", "2"]
    # What only the leaving node held was handed over, and not made again.
    assert project.ledger().count("first") == 2
    cluster.assert_nothing_is_left()
    assert cluster.run("--follow", "plan.json").executed == {}
