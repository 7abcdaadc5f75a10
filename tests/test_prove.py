"""`levada prove`, `levada export pnml`, and what `levada check` finds by the same analysis."""

import json
from xml.etree import ElementTree

import pytest

NETS = "race fork_join retry_loop deadlock unbounded workflow_dag philosophers_12 kanban_4"


def prove(project, *args, **options):
    return project.levada("prove", *args, "--json", **options).json


def values(report):
    return [answer["value"] for answer in report["answers"]]


def near(value):
    return value if isinstance(value, bool | str) else pytest.approx(value, rel=1e-8, abs=0)


@pytest.mark.parametrize("name", NETS.split())
def test_the_known_answers_of_a_net(project, shared, name):
    nets = shared / "data/known-answers/nets"
    known = json.loads((nets / "expected.json").read_text())[name]
    net, rates = nets / f"{name}.pnml", nets / f"{name}.rates.json"
    report = prove(project, net, *(query["query"] for query in known["queries"]), "--rates", rates)
    assert values(report) == [near(query["value"]) for query in known["queries"]]
    assert report["value"] == values(report)[0]
    assert report["deadlock"] == (known["dead_markings"] > 0)
    for field in known.keys() - {"about", "queries", "parallel"}:
        assert report[field] == known[field], field
    for one, other, answer in known["parallel"]:
        assert prove(project, net, "--parallel", one, other)["parallel"] is answer


@pytest.mark.parametrize("name", ["Montage_25", "Montage_50", "Montage_100"])
def test_the_known_answers_of_montage(project, shared, name):
    known = json.loads((shared / "data/known-answers/montage.json").read_text())
    graph = known["graphs"][name]
    jobs, rates = graph["activations"], {}
    for job, failures in known["own_failures"].items():
        seconds = known["runs"] * jobs[job][1]
        rates |= {f"ok0_{job}": (known["runs"] - failures) / seconds}
        rates |= {f"fail0_{job}": failures / seconds}
    expected = {f"P(F done_{job})": row[2] for job, row in jobs.items()}
    expected[f"P(<*> ({' & '.join(f'done_{job}' for job in jobs)}))"] = graph["run_succeeds"]
    closed = len(expected)
    for field in graph:
        if field.startswith("next_firing_is_"):
            expected[f"P(<{field.removeprefix('next_firing_is_')}> true)"] = graph[field]
    project.write("rates.json", json.dumps(rates))
    dax = shared / f"data/traces/dax/{name}.xml"
    report = prove(project, dax, *expected, "--rates", "rates.json")
    assert values(report) == [near(value) for value in expected.values()]
    assert {answer["method"] for answer in report["answers"][:closed]} == {"closed form"}
    assert (report["deadlock"], report["live"], report["bound"]) == (False, False, 1)
    assert name != "Montage_25" or report["states"] == 1303


def test_rates_and_retries_come_from_the_journal(project):
    project.workflow("""
        inputs: {n: {values: [1, 2, 3, 4]}}
        steps:
          flaky:
            each: {n: n}
            retries: 1
            retry_delay: 1ms
            run: |
              echo >> <outside>/tries_$n
              test $n -le 2 || test $n -eq 3 -a $(wc -l < <outside>/tries_$n) -eq 2
          after: {each: {x: flaky}, run: echo $key}
    """)
    project.run(code=1)
    queries = ["P(<ok0_flaky> true)", "P(F failed_flaky)", "P(F done_after)", "T(done_after)"]
    report = prove(project, "levada.yaml", *queries)
    assert values(report) == [near(0.5), near(0.25), near(0.75), "inf"]
    assert (report["deadlock"], report["warnings"]) == (False, [])

    project.levada("export", "pnml", "-o", "net.pnml")
    exported = prove(project, "net.pnml", *queries)
    assert values(exported) == [near(value) for value in values(report)]
    assert exported["states"] == report["states"] == 5

    project.edit("levada.yaml", "echo >>", "echo mended >>")
    assert prove(project, "levada.yaml", "P(F failed_flaky)")["value"] == 0


def test_a_loop_goes_round_as_often_as_it_did(project):
    project.workflow("""
        steps:
          seed: {run: echo 1}
          grow:
            each: {x: [seed, grow]}
            run: cat $x $x
            until: x.size >= 16
            max_rounds: 4
          last: {each: {x: grow}, run: cat $x}
    """)
    project.run()
    report = prove(project, "levada.yaml", "P(F done_last)", "[*] (done_last | failed_grow)")
    assert values(report) == [near(1 - 0.75**4), True]


BRANCHES = """
    params: {least: 2}
    inputs: {rows: {rows: rows.csv, key: id, types: {depth: int}}}
    steps:
      copy: {each: {row: rows}, run: echo $key}
      deep: {each: {row: rows}, when: meta.depth >= params.least, run: echo $key}
      other: {each: {row: rows}, when: "<when>", run: echo $key}
      both: {<takes>, run: echo $key}
"""


def branches(project, when, takes):
    project.write("rows.csv", "id,depth\na,1\nb,2\nc,3\nd,4\n")
    project.workflow(BRANCHES, when=when, takes=takes)
    return project.levada("check", "--json").json["warnings"]


def test_an_or_join_of_opposite_conditions_always_fires(project):
    assert branches(project, "meta.depth < 2", "first: {x: [deep, other]}") == []
    project.run()
    report = prove(project, "levada.yaml", "P(F done_deep)", "P(F done_both)", "[*] done_both")
    assert values(report) == [near(0.75), 1, True]


@pytest.mark.parametrize("when", ["meta.depth < 2", "not 1 <= meta.depth", "meta.depth in [0, 1]"])
def test_check_reports_a_join_that_can_never_fire(project, when):
    [warning] = branches(project, when, "each: {x: deep, y: other}")
    assert "`both` can never fire" in warning and when in warning
    assert prove(project, "levada.yaml", "<*> done_both")["value"] is False
    assert project.run().json["steps"]["both"]["executed"] == 0


@pytest.mark.parametrize(
    ("when", "takes"),
    [
        ("meta.depth <= 2", "each: {x: deep, y: other}"),
        ("meta.depth < 2 or key == 'd'", "each: {x: deep, y: other}"),
        ("meta.depth < 2", "each: {x: deep, y: {in: other, optional: true}}"),
        ("meta.depth < 2", "each: {x: [deep, other], y: copy}"),
        ("meta.depth < 2", "cross: {x: deep, y: other}"),
    ],
)
def test_check_is_silent_on_a_join_that_fires(project, when, takes):
    assert branches(project, when, takes) == []
    assert project.run().json["steps"]["both"]["executed"] > 0


def test_a_step_between_two_conditions_may_set_the_meta_but_keeps_the_key(project):
    project.workflow("""
        inputs: {rows: {rows: rows.csv, key: id, types: {d: int}}}
        steps:
          b:
            each: {v: rows}
            when: meta.d >= 2 and key == 'a'
            run: |
              echo '{"d": 0}' > .meta.json
          c: {each: {v: b}, when: meta.d < 2, run: echo}
          d: {each: {v: b}, when: key == 'b', run: echo}
    """)
    project.write("rows.csv", "id,d\na,5\n")
    [warning] = project.levada("check", "--json").json["warnings"]
    assert "`d` can never fire" in warning
    assert project.run().executed["c"] == 1
    assert prove(project, "levada.yaml", "P(F done_c)")["value"] == 1


@pytest.mark.parametrize(
    "takes", ["cross: {x: deep, y: other}", "each: {x: deep}, with: {y: other}"]
)
def test_opposite_conditions_are_independent_for_different_keys(project, takes):
    assert branches(project, "meta.depth < 2", takes) == []
    assert project.run().executed["both"] == 3
    assert prove(project, "levada.yaml", "P(F done_both)")["value"] == near(0.75 * 0.25)


def test_a_gather_after_an_or_join_leaves_its_branches_exclusive(project):
    branches(project, "meta.depth < 2", "first: {x: [deep, other]}")
    project.edit("levada.yaml", "  both:", "  sum: {all: {x: both}, run: echo}\n  both:")
    assert prove(project, "levada.yaml", "P(F done_both)")["value"] == near(1)


def test_a_timer_takes_its_time_and_an_event_has_no_rate(project):
    project.workflow("""
        steps:
          timer: {wait: 2ms}
          event: {wait: go, timeout: 1ms, default: {a: 1}}
    """)
    project.levada("run", "--wait")
    report = prove(project, "levada.yaml", "T(done_timer)", "T(done_event)")
    assert values(report) == [near(0.002), near(1)]
    [warning] = report["warnings"]
    assert "event" in warning and "timer" not in warning


def test_check_reports_keys_that_never_meet_and_loops_that_cannot_end(project):
    project.workflow("""
        params: {enough: false}
        inputs: {n: {values: [1, 2]}}
        steps:
          index: {run: echo}
          align: {each: {n: n, index: index}, run: echo}
          spin: {each: {x: [n, spin]}, run: echo, until: params.enough}
          turn: {each: {x: [n, turn]}, run: echo, until: meta.x > 2 and meta.x < 1}
    """)
    found = project.levada("check")
    assert "`align` can never fire" in found.stderr and "`spin` cannot end" in found.stderr
    assert "`turn` cannot end" in found.stderr
    assert "`spin`" not in project.levada("check", "-p", "enough=true").stderr


def test_inner_workflows_are_part_of_the_net(project):
    project.write("inner.yaml", "steps:\n  trim: {each: {x: x}, run: cat $x}\n")
    project.workflow("""
        steps:
          seed: {run: echo}
          call: {each: {x: seed}, workflow: inner.yaml}
          last: {each: {x: call}, run: cat $x}
    """)
    project.write("rates.json", '\ufeff{"ok0_call/trim": 3, "fail0_call/trim": 1}\r\n')
    report = prove(project, ".", "P(F done_last)", "T(done_seed)", "--rates", "rates.json")
    assert values(report) == [near(0.75), near(1)]
    project.write("net.pnml", project.levada("export", "pnml").stdout)
    assert prove(project, "net.pnml", 'T("done_call/trim")')["value"] == near(2)


def test_a_net_is_drawn_and_mistakes_are_pointed_at(project):
    project.workflow("steps: {a: {run: echo}, b: {each: {x: a}, run: echo}}")
    assert "deadlock  no" in project.levada("prove", "--draw", "net.svg").stdout
    drawn = {element.text for element in ElementTree.parse(project.root / "net.svg").iter()}
    assert {"e_a_b", "ok_a", "done_b"} <= drawn

    project.write("bad.pnml", "<pnml><net>\n<arc source='x' target='y'/></net></pnml>")
    project.write("rates.json", '{"ok0_a": -1}')
    for args, words in [
        (["levada.yaml", "P(F dome_b)"], "column 5: the net has no place `dome_b`; did you mean"),
        (["bad.pnml"], "bad.pnml: line 2, column 1"),
        (["missing.pnml"], "missing.pnml"),
        (["--rates", "rates.json"], "`ok0_a` has -1"),
    ]:
        assert words in project.levada("prove", *args, code=2).stderr
    assert project.levada("prove", "--draw", "net.png", code=2).stderr.strip().endswith(".mmd")
