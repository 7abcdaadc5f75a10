"""Counts, groups by several fields, and the members of a collection whose keys have parts."""

import pytest

GRID = """
    params: {seeds: 2}
    inputs: {a: {values: [1, 10]}, b: {values: [x, y]}, seed: {count: params.seeds}}
    steps:
      trial: {cross: {a: a, b: b, seed: seed}, run: echo $a$b$seed}
      pool: <pool>
"""
JOIN = "run: echo $key $(xargs cat < $xs.list)"


def test_a_group_by_several_fields_is_keyed_by_all_of_them(project):
    project.workflow(GRID, pool=f"{{group: {{xs: trial}}, by: [b, meta.a], {JOIN}}}")
    assert project.run().json["warnings"] == []
    assert project.lines("pool") == [
        "x/1 1x1 1x2",
        "x/10 10x1 10x2",
        "y/1 1y1 1y2",
        "y/10 10y1 10y2",
    ]
    assert project.run("-p", "seeds=3").executed == {"trial": 4, "pool": 4}
    assert "group by b, a" in project.levada("graph", "--format", "dot").stdout


def test_a_stateful_filter_has_an_instance_for_each_combination(project):
    project.write(
        "f.py",
        """
        class Last:
            def __call__(self, x: str):
                self.last = x

            def finish(self):
                return self.last
        """,
    )
    project.workflow(GRID, pool="{each: {x: trial}, by: [a, b], python: 'f.py:Last'}")
    project.run()
    assert project.lines("pool") == ["1x2", "1y2", "10x2", "10y2"]
    assert project.cat("pool", "10/y") == "10y2\n"


def test_only_the_failed_combination_blocks_its_group(project):
    project.workflow(GRID, pool=f"{{group: {{xs: trial}}, by: [a, b], {JOIN}}}")
    project.edit("levada.yaml", "echo $a$b$seed", "test $a$b$seed != 1y2")
    assert project.run(code=1).executed["pool"] == 3
    assert "trial [1/y/2]" in project.levada("why", "pool", "1/y").stdout


def test_fields_that_would_run_together_are_refused(project):
    project.write("s.csv", "p,q\na/b,c\na,b/c\n")
    project.workflow("""
        inputs: {rows: {rows: s.csv}}
        steps: {pool: {group: {xs: rows}, by: [p, q], run: note ran}}
    """)
    project.run(code=1).says("`meta.p` holds a `/`")
    assert project.ledger() == []


def test_a_glob_over_nested_members_gets_a_hint(project):
    project.workflow(GRID, pool="{group: {xs: trial}, by: a, run: cat $xs/*}")
    project.run(code=1, env={"LC_ALL": "C"}).says('"$xs.list" has each member')


def test_a_count_gives_numbers_from_one(project):
    project.workflow("""
        inputs: {n: {count: 11}, none: {count: 0, optional: true}}
        steps: {twice: {cross: {n: n}, when: meta.n > 9, run: expr $n + $n}}
    """)
    project.run()
    assert project.lines("twice") == ["20", "22"]


@pytest.mark.parametrize(
    ("source", "message"),
    [
        ("{count: 0}", "a whole number, 1 or more"),
        ("{count: 2.5}", "a whole number, 1 or more"),
        ("{count: params.path}", "a whole number, 1 or more"),
        ("{count: params.paht}", "did you mean `path`"),
        ("{count: 100001}", "goes up to 100000"),
        ("params.path", "-i n=PATH"),
        ("{rows: params.path}", "-i n=PATH"),
    ],
)
def test_a_wrong_input_is_explained(project, source, message):
    workflow = "params: {path: a.csv}\ninputs: {n: <source>}\nsteps: {s: {each: {n: n}, run: id}}"
    project.workflow(workflow, source=source)
    project.levada("check", code=2).says(message)


def test_a_group_keeps_the_spelling_of_a_swept_number(project):
    project.workflow("""
        inputs: {lr: {values: [1e-3, 0.10, 0.5]}, fold: {count: 2}}
        steps:
          fit: {cross: {lr: lr, fold: fold}, run: echo $key}
          mean: {group: {xs: fit}, by: lr, run: echo $key $(xargs cat < $xs.list)}
          final: {each: {m: mean, lr: lr}, run: cat $m}
    """)
    project.run()
    assert sorted(project.lines("final")) == [f"{n} {n}/1 {n}/2" for n in ("0.10", "0.5", "1e-3")]


def test_another_sweep_does_not_spell_a_groups_key(project):
    project.workflow("""
        inputs: {coarse: {values: [0.1]}, fine: {values: [0.10]}, fold: {count: 2}}
        steps:
          fit: {cross: {lr: coarse, fold: fold}, run: echo $key}
          other: {cross: {lr: fine, fold: fold}, run: echo $key}
          mean: {group: {xs: fit}, by: lr, run: echo $key}
          final: {each: {m: mean, lr: coarse}, run: cat $m}
    """)
    project.run()
    assert project.lines("final") == ["0.1"]


@pytest.mark.parametrize(("stream", "value"), [("lr", "$p"), ("prepare", "$(cat $p)")])
def test_a_lookup_finds_a_swept_number_however_it_is_spelt(project, stream, value):
    workflow = """
        inputs: {lr: {values: [1e-3, 0.10, 0.5]}, fold: {count: 1}}
        steps:
          prepare: {each: {lr: lr}, run: echo $lr}
          fit: {cross: {lr: lr, fold: fold}, run: echo $key}
          use: {each: {f: fit}, lookup: {p: {in: <stream>, key: lr}}, run: echo $key <value>}
    """
    project.workflow(workflow, stream=stream, value=value)
    project.run()
    found = {key: float(value) for key, value in map(str.split, project.lines("use"))}
    assert found == {"1e-3/1": 0.001, "0.10/1": 0.1, "0.5/1": 0.5}
