"""How a step takes its streams."""

import json
import signal

import pytest


@pytest.fixture
def sides(project):
    project.files({"l/a.txt": "la", "l/b.txt": "lb", "r/a.txt": "ra", "r/b.txt": "rb"})
    return project


def test_each_fires_as_soon_as_a_document_exists(project):
    project.workflow("""
        inputs: {xs: {values: [fast, slow]}}
        steps:
          one: {each: {x: xs}, run: '[ $x = fast ] || await_note "two fast"; echo $x'}
          two: {each: {x: one}, run: note two $key; cat $x}
    """)
    assert project.run("-j", 2).executed == {"one": 2, "two": 2}
    assert project.ledger() == ["two fast", "two slow"]


JOIN = """
    inputs: {left: l/*.txt, right: r/*.txt}
    steps:
      both:
        each: {a: left, b: <right>}
        run: echo "$key $(cat $a) [$(cat ${b:-/dev/null})]"
        <more>
"""


def test_an_and_join_pairs_by_key(sides):
    sides.workflow(JOIN, right="right", more="")
    assert sides.run().counts("both") == (2, 0, 0, 0)
    assert sides.lines("both") == ["a la [ra]", "b lb [rb]"]


def test_unmatched_keys_are_listed_as_failures(sides):
    sides.files({"l/only_left.txt": "", "r/only_right.txt": ""})
    sides.workflow(JOIN, right="right", more="")
    run = sides.run(code=1).says("both", "only_left", "only_right")
    assert (run.json["status"], run.counts("both")) == ("failed", (2, 0, 0, 2))


def test_unmatched_keys_can_be_skipped(sides):
    sides.files({"l/c.txt": "", "r/d.txt": ""})
    sides.workflow(JOIN, right="right", more="unmatched: skip")
    assert sides.run().counts("both") == (2, 0, 2, 0)
    assert sides.lines("both") == ["a la [ra]", "b lb [rb]"]


def test_an_optional_stream_fires_without_its_document(sides):
    sides.write("l/c.txt", "lc")
    sides.workflow(JOIN, right="{in: right, optional: true}", more="")
    assert sides.run().counts("both") == (3, 0, 0, 0)
    assert sides.lines("both") == ["a la [ra]", "b lb [rb]", "c lc []"]


def test_a_slow_branch_loses_no_document(project):
    project.write("n.txt", "".join(f"{n}\n" for n in range(1, 21)))
    project.workflow("""
        inputs: {ns: {lines: n.txt}}
        steps:
          gate: {run: await_note fast 20}
          fast: {each: {n: ns}, run: note fast; cat $n}
          slow: {each: {n: ns}, with: {gate: gate}, run: cat $n}
          both: {each: {a: fast, b: slow}, run: echo "$(cat $a)=$(cat $b)"}
    """)
    project.run("-j", 2)
    assert project.lines("both") == [f"{n}={n}" for n in range(1, 21)]


MERGE = """
    inputs: {left: l/*.txt, right: r/*.txt}
    steps:
      either: {each: {x: [left, right]}, run: echo "$key $(cat $x)"}
"""


def test_a_merge_fires_for_the_documents_of_either(project):
    project.files({"l/a.txt": "1", "r/b.txt": "2", "l/c.txt": "3"})
    project.workflow(MERGE)
    project.run()
    assert project.lines("either") == ["a 1", "b 2", "c 3"]


def test_a_key_on_both_sides_of_a_merge_is_an_error(project):
    project.files({"l/twin.txt": "1", "r/twin.txt": "2"})
    project.workflow(MERGE)
    project.run(code=1).says("either", "twin")


RACE = """
    inputs: {xs: {values: [k]}}
    steps:
      hare: {each: {x: xs}, run: note hare; await_note snail; echo hare}
      snail: {each: {x: xs}, run: note snail; await_note release; note finished; echo snail}
      pick: {first: {x: [snail, hare]}, run: cat $x}
      <more>
"""


def test_first_withdraws_the_loser_and_does_not_start_it_again(project):
    project.workflow(RACE, more="")
    run = project.run("-j", 2)
    assert (run.executed, run.counts("snail")[3]) == ({"hare": 1, "pick": 1}, 0)
    assert project.cat("pick", "k") == "hare\n"
    project.assert_no_process_is_left()
    project.note("release")
    assert project.run("-j", 2).executed == {}
    assert project.cat("pick", "k") == "hare\n"
    assert sorted(project.ledger()) == ["hare", "release", "snail"]


def test_first_lets_a_needed_loser_finish_and_keeps_its_choice(project):
    more = """free: {each: {x: pick}, run: note release}
  other: {each: {x: snail}, run: cat $x}"""
    project.workflow(RACE, more=more)
    assert project.run("-j", 2).counts("pick") == (1, 0, 0, 0)
    assert (project.cat("pick", "k"), project.cat("other", "k")) == ("hare\n", "snail\n")
    # Now both are at hand at once, and the loser is listed first.
    assert project.run("-j", 2).executed == {}
    assert project.cat("pick", "k") == "hare\n"


def test_a_resume_keeps_the_choice_of_first(project):
    project.workflow(RACE, more="last: {each: {x: pick}, run: note last; await_note end; cat $x}")
    running = project.start("-j", 3)
    project.await_note("last")
    running.signal(signal.SIGINT)
    running.wait(130)
    project.note("release")
    project.note("end")
    assert project.run("-j", 3).executed == {"last": 1}
    assert project.cat("last", "k") == "hare\n"


def test_cross_fires_for_each_combination(project):
    project.files({"d/p.txt": "P", "d/q.txt": "Q"})
    project.workflow("""
        inputs: {docs: d/*.txt, rates: {values: [1, 2]}}
        steps:
          sweep:
            cross: {rate: rates, doc: docs}
            run: echo "$key $meta_rate $meta_doc $rate $(cat $doc)"
    """)
    project.run()
    assert project.lines("sweep") == ["1/p 1 p 1 P", "1/q 1 q 1 Q", "2/p 2 p 2 P", "2/q 2 q 2 Q"]


@pytest.fixture
def scans(project):
    project.files({"d/p1_s10.txt": "c", "d/p1_s2.txt": "b", "d/p2_s1.txt": "d"})
    return project


def test_group_fires_for_each_value(scans):
    scans.workflow("""
        inputs: {scans: "d/{patient}_{scan}.txt"}
        steps:
          sum:
            group: {xs: scans}
            by: patient
            run: echo $key $meta_patient $(cat $xs.list) $(xargs cat < $xs.list)
    """)
    scans.run()
    assert scans.lines("sum") == [
        "p1 p1 in/xs/p1/s2.txt in/xs/p1/s10.txt bc",
        "p2 p2 in/xs/p2/s1.txt d",
    ]
    scans.write("d/p2_s2.txt", "e")
    assert scans.run().counts("sum") == (1, 1, 0, 0)


def test_group_joins_with_each_by_key(scans):
    scans.files({"notes/p1.txt": "N1", "notes/p2.txt": "N2"})
    scans.workflow("""
        inputs: {scans: "d/{patient}_{scan}.txt", notes: notes/*.txt}
        steps:
          sum:
            each: {text: notes}
            group: {xs: scans}
            by: patient
            run: echo $key $(cat $text) $(xargs cat < $xs.list)
    """)
    scans.run()
    assert scans.lines("sum") == ["p1 N1 bc", "p2 N2 d"]


def test_grouping_by_a_missing_field_is_an_error(scans):
    scans.workflow("""
        inputs: {scans: d/*.txt}
        steps:
          copy: {each: {x: scans}, run: cat $x}
          sum: {group: {xs: copy}, by: ward, run: note ran}
    """)
    scans.run(code=1).says("sum", "ward")
    assert scans.ledger() == []


def test_a_document_that_fits_no_group_names_those_that_it_holds_back(project):
    rows = [{"ward": "b"}, {"ward": "a"}, {"bed": 1}, {"ward": "b"}]
    project.write("s.jsonl", "\n".join(map(json.dumps, rows)))
    project.workflow("""
        inputs: {rows: {rows: s.jsonl}}
        steps: {sum: {group: {xs: rows}, by: ward, run: note ran}}
    """)
    project.run(code=1).says("`ward`, which this document lacks", "so none is run: `a`, `b`\n")
    assert project.ledger() == []


def test_a_collection_is_in_key_order_with_digits_as_numbers(project):
    keys = ["2", "10", "S3", "s01", "s1", "s2", "s2b", "s10", "t"]
    project.files({f"d/{key}.txt": f"{key}\n" for key in keys})
    project.workflow("""
        inputs: {docs: d/*.txt}
        steps:
          copy: {each: {x: docs}, run: cat $x}
          whole: {all: {xs: copy}, run: 'echo "[$key] $xs"; xargs cat < $xs.list'}
    """)
    assert project.run().counts("whole") == (1, 0, 0, 0)
    assert project.lines("whole") == ["[] in/xs", *keys]
    assert project.lines("copy") == keys


def test_files_of_one_name_both_reach_a_gather(project):
    project.files({"d/a/x.txt": "1", "d/b/x.txt": "2"})
    project.workflow("""
        inputs: {docs: d/*/x.txt}
        steps:
          whole: {all: {xs: docs}, run: cat $xs.list; xargs cat < $xs.list}
    """)
    project.run()
    assert project.lines("whole") == ["in/xs/a/x.txt", "in/xs/b/x.txt", "12"]


def test_all_and_with_are_given_to_every_activation(sides):
    sides.workflow("""
        inputs: {left: l/*.txt, right: r/*.txt}
        steps:
          once: {run: printf ref}
          use:
            each: {x: left}
            all: {ys: right}
            with: {ref: once}
            run: echo $key $(cat $x) $(xargs cat < $ys.list) $ref $(cat $ref)
    """)
    sides.run()
    assert sides.lines("use") == ["a la rarb in/ref/ref.txt ref", "b lb rarb in/ref/ref.txt ref"]


def test_with_needs_exactly_one_document(sides):
    sides.workflow("""
        inputs: {left: l/*.txt}
        steps:
          several: {each: {x: left}, run: cat $x}
          use: {with: {ref: several}, run: note ran}
    """)
    sides.run(code=1).says("use", "several")
    assert sides.ledger() == []


LOOKUP = """
    inputs: {tiles: l/*.txt, pairs: {rows: pairs.csv}}
    steps:
      copy: {each: {x: tiles}, run: cat $x}
      diff:
        each: {pair: pairs}
        lookup: {left: {in: copy, key: plus}, right: {in: copy, key: minus}}
        run: echo $key $(cat $left)-$(cat $right)
"""


def test_lookup_finds_documents_by_a_meta_field(sides):
    sides.write("pairs.csv", "plus,minus\na,b\nb,a\na,a\n")
    sides.workflow(LOOKUP)
    sides.run()
    assert sides.lines("diff") == ["1 la-lb", "2 lb-la", "3 la-la"]
    sides.write("l/b.txt", "new")
    assert sides.run().counts("diff") == (2, 1, 0, 0)


def test_looking_up_an_unknown_key_fails_that_activation(sides):
    sides.write("pairs.csv", "plus,minus\na,b\na,nowhere\n")
    sides.workflow(LOOKUP)
    assert sides.run(code=1).says("diff", "nowhere").counts("diff") == (1, 0, 0, 1)


def test_as_places_documents_side_by_side(sides):
    sides.workflow("""
        inputs: {left: l/*.txt, right: r/*.txt}
        steps:
          one:
            each: {a: {in: left, as: "{key}.fits"}, b: {in: right, as: "{key}_area.fits"}}
            run: echo $a $b $(cat $key.fits "$key"_area.fits)
          many:
            all: {a: {in: left, as: "d/{key}.fits"}, b: {in: right, as: "d/{key}_area.fits"}}
            run: echo $(LC_ALL=C ls d) $(cat d/b.fits d/b_area.fits)
    """)
    sides.run()
    assert sides.lines("one") == ["a.fits a_area.fits lara", "b.fits b_area.fits lbrb"]
    assert sides.lines("many") == ["a.fits a_area.fits b.fits b_area.fits lbrb"]


def test_outputs_inherit_the_meta_that_is_agreed_and_add_their_own(project):
    project.files({"l.csv": "id,site,side,l\nk,a,L,1\n", "r.csv": "id,site,side,r\nk,a,R,2\n"})
    project.write("ref.csv", "given\nyes\n")
    project.write("f.py", "def show(x, meta): return dict(meta)")
    project.workflow("""
        inputs:
          left: {rows: l.csv, key: id}
          right: {rows: r.csv, key: id}
          ref: {rows: ref.csv}
        steps:
          both:
            each: {a: left, b: right}
            with: {ref: ref}
            run: |
              echo '{"own": 1.5, "l": "mine"}' > .meta.json
          whole: {all: {xs: left}, run: "true"}
          show: {each: {x: both}, python: "f.py:show"}
          show_whole: {each: {x: whole}, python: "f.py:show"}
    """)
    project.run()
    expected = {"id": "k", "site": "a", "l": "mine", "r": "2", "own": 1.5}
    assert json.loads(project.cat("show", "k")) == expected
    assert json.loads(project.cat("show_whole")) == {}


@pytest.mark.parametrize(
    "action",
    ['python: "f.py:tag"', """run: 'echo "{\\"id\\": 1000000000000000000000$n}" > .meta.json'"""],
)
def test_long_integers_in_meta_keep_their_groups_apart(project, action):
    project.write(
        "f.py", "import levada\ndef tag(n): return levada.emit(n, meta={'id': 10**22 + n})"
    )
    project.workflow(f"""
        inputs: {{n: {{count: 3}}}}
        steps:
          tag: {{each: {{n: n}}, {action}}}
          group: {{group: {{xs: tag}}, by: id, run: echo "$key"}}
    """)
    project.run()
    assert project.lines("group") == [str(10**22 + n) for n in (1, 2, 3)]
