"""Cycles closed by `until`."""

import json

import pytest

HALVING = """
    inputs: {ns: {values: [<values>]}}
    steps:
      start: {each: {n: ns}, run: echo $n}
      halve:
        each: {n: [start, halve]}
        run: |
          half=$(( $(cat $n) / 2 ))
          note $key $half
          echo "{\\"n\\": $half}" > .meta.json
          echo $half
        until: meta.n <= 2
        <more>
      after: {each: {n: halve}, run: echo $key $meta_n $(cat $n)}
      whole: {all: {ns: halve}, run: xargs cat < $ns.list}
    outputs: {last: halve}
"""


def test_each_key_leaves_in_its_own_round_and_others_see_only_the_last(project):
    project.workflow(HALVING, values="3, 40", more="")
    assert project.run().executed == {"start": 2, "halve": 5, "after": 2, "whole": 1}
    assert sorted(project.ledger()) == ["3 1", "40 10", "40 2", "40 20", "40 5"]
    assert project.lines("after") == ["3 1 1", "40 2 2"]
    assert project.lines("whole") == project.lines("halve") == ["1", "2"]
    assert project.results() == {"last/3.txt": "1\n", "last/40.txt": "2\n"}


def test_rounds_are_reused(project):
    project.workflow(HALVING, values="3, 40", more="")
    project.run()
    again = project.run()
    assert (again.executed, again.counts("halve")) == ({}, (0, 5, 0, 0))
    project.edit("levada.yaml", "meta.n <= 2", "meta.n <= 1")
    assert project.run().executed == {"halve": 1, "after": 1, "whole": 1}
    assert project.lines("after") == ["3 1 1", "40 1 1"]


def test_a_rejected_draw_does_not_stand_for_later_rounds(project):
    project.workflow("""
        steps:
          start: {run: echo}
          draw:
            each: {last: [start, draw]}
            run: |
              note draw
              [ $(noted draw) -ge 5 ] && good=true || good=false
              echo "{\\"good\\": $good}" > .meta.json
            until: meta.good
            max_rounds: 3
    """)
    project.run(code=1).says("max_rounds")
    project.edit("levada.yaml", "max_rounds: 3", "max_rounds: 9")
    assert project.run().counts("draw") == (2, 3, 0, 0)
    assert project.run().counts("draw") == (0, 5, 0, 0)


def test_reaching_max_rounds_fails_that_key_alone(project):
    project.workflow(HALVING, values="16, 32", more="max_rounds: 3")
    run = project.run(code=1).says("halve", "32", "max_rounds")
    assert run.counts("halve")[3] == 1
    assert sorted(project.ledger()) == ["16 2", "16 4", "16 8", "32 16", "32 4", "32 8"]
    assert (project.lines("after"), run.counts("whole")[0]) == (["16 2 2"], 0)


@pytest.mark.parametrize(("goal", "code"), [(100, 0), (101, 1)])
def test_a_loop_has_a_hundred_rounds_by_default(project, goal, code):
    filters = """
        import levada
        def zero(): return 0
        def count(n: int): return levada.emit(n + 1, meta={"n": n + 1})
    """
    project.write("f.py", filters)
    project.workflow("""
        params: {goal: 0}
        steps:
          zero: {python: "f.py:zero"}
          count: {each: {n: [zero, count]}, python: "f.py:count", until: meta.n == params.goal}
    """)
    assert project.run("-p", f"goal={goal}", code=code).counts("count")[3] == code


def test_a_cycle_may_have_several_feedbacks_and_streams_from_outside(project):
    filters = """
        import levada
        def same(x): return x
        def zero(x): return 0
        def add(a: int, b: int, unit: int):
            return levada.emit(a + b, meta={"done": a + b >= 10 * unit})
    """
    project.write("f.py", filters)
    project.workflow("""
        inputs: {units: {values: [1, 3]}}
        steps:
          zero: {each: {x: units}, python: "f.py:zero"}
          one: {each: {x: units}, python: "f.py:same"}
          older: {each: {x: [one, newer]}, python: "f.py:same"}
          total: {each: {a: [zero, older], b: [one, newer], unit: one}, python: "f.py:add"}
          newer: {each: {x: total}, python: "f.py:same", until: meta.done}
          last: {each: {a: older, b: newer}, run: echo $key $(cat $a) $(cat $b)}
    """)
    project.run()
    assert project.lines("last") == ["1 8 13", "3 24 39"]
    assert project.run().executed == {}


K_MEANS = """
    import levada

    def seed(xs):
        return [0.0, 1.0]

    def nearest(x, centroids):
        return min(range(len(centroids)), key=lambda i: abs(centroids[i] - x))

    def partial_sums(x, centroids):
        return [nearest(x, centroids), x]

    def update(sums, old):
        sums = list(sums)
        members = [[x for owner, x in sums if owner == i] for i in range(len(old))]
        new = [sum(xs) / len(xs) for xs in members]
        moved = max(abs(a - b) for a, b in zip(new, old))
        return levada.emit(new, meta={"moved": moved, "seen": len(sums)})
"""


def test_gathers_on_a_cycle_see_one_round(project):
    project.write("km.py", K_MEANS)
    project.workflow("""
        params: {tolerance: 0.01}
        inputs: {pixels: {values: [0, 2, 10, 12]}}
        steps:
          seed: {all: {xs: pixels}, python: "km.py:seed"}
          partial:
            each: {x: pixels}
            with: {centroids: [seed, update]}
            python: km.py:partial_sums
          update:
            all: {sums: partial}
            with: {old: [seed, update]}
            python: km.py:update
            until: meta.moved < params.tolerance
          classify:
            each: {x: pixels}
            with: {centroids: update}
            python: km.py:nearest
          seen: {each: {x: update}, run: echo $meta_seen}
    """)
    # The centroids go from [0, 1] through [0, 8] to [1, 11], where a third round leaves them.
    expected = {"seed": 1, "partial": 12, "update": 3, "classify": 4, "seen": 1}
    assert project.run().executed == expected
    assert json.loads(project.cat("update")) == [1, 11]
    assert project.lines("classify") == ["0", "0", "1", "1"]
    assert project.lines("seen") == ["4"]
    assert project.run().executed == {}
    assert project.run("-p", "tolerance=5").counts("update") == (0, 2, 0, 0)


def test_a_failed_round_resumes_where_it_stopped(project):
    project.workflow(HALVING, values="40", more="")
    project.edit("levada.yaml", "note $key", "[ $half != 5 ] || [ $(noted fixed) = 1 ]; note $key")
    assert project.run(code=1).counts("halve") == (2, 0, 0, 1)
    project.note("fixed")
    assert project.run().counts("halve") == (2, 2, 0, 0)
    assert project.lines("after") == ["40 2 2"]


def test_until_with_a_missing_field_is_an_error(project):
    project.workflow(HALVING, values="40", more="")
    project.edit("levada.yaml", "meta.n <= 2", "meta.absent <= 2")
    project.run(code=1).says("halve", "absent")
    assert project.ledger() == ["40 20"]


def test_a_cycle_without_until_is_refused(project):
    project.workflow(HALVING, values="40", more="")
    project.edit("levada.yaml", "until: meta.n <= 2", "")
    project.run(code=2).says("halve", "until")


def test_a_skip_on_a_cycle_skips_that_key_after_it(project):
    project.workflow(HALVING, values="3, 40", more="when: key == '3'")
    assert project.run().counts("after") == (1, 0, 1, 0)
    assert project.lines("whole") == ["1"]


def test_groups_on_a_cycle_leave_in_their_own_rounds(project):
    project.write("s.csv", "id,site,n\na,x,1\nb,x,2\nc,y,10\n")
    filters = """
        import levada
        def zero(rows): return 0
        def add(row, before: int): return int(row["n"]) + before
        def total(parts):
            total = sum(parts)
            return levada.emit(total, meta={"total": total})
    """
    project.write("f.py", filters)
    project.workflow("""
        inputs: {rows: {rows: s.csv, key: id}}
        steps:
          zero: {group: {rows: rows}, by: site, python: "f.py:zero"}
          add:
            each: {row: rows}
            lookup: {before: {in: [zero, total], key: site}}
            python: f.py:add
          total: {group: {parts: add}, by: site, python: "f.py:total", until: meta.total >= 20}
          after: {each: {n: total}, run: echo $key $(cat $n)}
    """)
    project.run()
    assert project.lines("after") == ["x 21", "y 20"]
