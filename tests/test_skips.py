"""Conditions, and what becomes of a skipped key."""

import pytest

WHEN = """
    params: {limit: 2, wanted: [a, c]}
    inputs:
      rows: {rows: s.csv, key: id, types: {n: int, ok: boolean}}
    steps:
      some:
        each: {row: rows}
        when: "<when>"
        run: echo $key
"""
SHEET = "id,n,ok,site\na,1,true,x\nb,2,false,y\nc,3,true,y\n"


@pytest.mark.parametrize(
    ("when", "keys"),
    [
        ("key == 'b'", "b"),
        ("meta.n >= params.limit", "bc"),
        ("meta.n * 2 - 1 < 4", "ab"),
        ("meta.n / 2 == 1.5", "c"),
        ("row.meta.ok", "ac"),
        ("not meta.ok or meta.n == 1", "ab"),
        ("meta.ok and meta.site != 'x'", "c"),
        ("key in params.wanted", "ac"),
        ("meta.site not in ['y', 'z']", "a"),
    ],
)
def test_when_chooses_keys(project, when, keys):
    project.write("s.csv", SHEET)
    project.workflow(WHEN, when=when)
    assert project.run().counts("some") == (len(keys), 0, 3 - len(keys), 0)
    assert project.lines("some") == list(keys)


@pytest.mark.parametrize(
    ("when", "word"), [("meta.absent == 1", "absent"), ("meta.n", "meta.n"), ("key", "key")]
)
def test_a_missing_field_or_a_result_that_is_not_boolean_is_an_error(project, when, word):
    project.write("s.csv", SHEET)
    project.workflow(WHEN, when=when)
    assert project.run(code=1).says("some", word).counts("some") == (0, 0, 0, 3)


@pytest.mark.parametrize(
    ("stream", "how"),
    [
        pytest.param("some", "when: key != 'b', run: printf $x", id="when"),
        pytest.param("some", "python: 'f.py:not_b'", id="none"),
        pytest.param(
            "some.o",
            "run: 'test $x = b || printf $x > o', out: {o: {file: o, optional: true}}",
            id="optional-output",
        ),
        pytest.param("sheet.file", "run: 'true'", id="empty-cell"),
    ],
)
def test_a_skip_is_left_out_of_collections_and_skips_what_needs_it(project, stream, how):
    project.files({"s.csv": "id,file\na,a\nb,\nc,c\n", "a": "a", "c": "c"})
    project.write("f.py", "def not_b(x): return None if x == 'b' else x")
    workflow = """
        inputs:
          xs: {values: [a, b, c]}
          sheet: {rows: s.csv, key: id, files: [file]}
        steps:
          some: {each: {x: xs}, <how>}
          next: {each: {x: <stream>}, run: cat $x}
          joined: {each: {x: xs, y: next}, run: cat $y}
          found: {each: {row: sheet}, lookup: {y: {in: next, key: id}}, run: cat $y}
          maybe: {each: {x: xs, y: {in: next, optional: true}}, run: echo "$x=$y"}
          whole: {all: {ys: next}, run: xargs cat < $ys.list}
    """
    project.workflow(workflow, how=how, stream=stream)
    for executed, reused in [(2, 0), (0, 2)]:
        run = project.run()
        for step in ("next", "joined", "found"):
            assert (step, run.counts(step)) == (step, (executed, reused, 1, 0))
        assert project.lines("whole") == ["ac"]
        assert [line == "b=" for line in project.lines("maybe")] == [False, True, False]


@pytest.mark.parametrize("keyword", ["each", "first"])
def test_merges_and_first_leave_a_skip_out(project, keyword):
    workflow = """
        inputs: {ns: {values: [1, 2, 3]}}
        steps:
          small: {each: {n: ns}, when: key == '1', run: echo small $n}
          large: {each: {n: ns}, when: key == '3', run: echo large $n}
          either: {<keyword>: {x: [small, large]}, run: cat $x}
    """
    project.workflow(workflow, keyword=keyword)
    assert project.run().executed == {"small": 1, "large": 1, "either": 2}
    assert project.lines("either") == ["small 1", "large 3"]


def test_a_skip_before_a_one_to_many_step_skips_its_parts_in_a_join(project):
    project.workflow("""
        inputs: {xs: {values: [a, b]}}
        steps:
          some: {each: {x: xs}, when: key == 'a', run: echo $x}
          few: {each: {x: some}, run: echo $key > p1; echo $key > p2, out: "p*"}
          many: {each: {x: xs}, run: echo $key > p1; echo $key > p2, out: "p*"}
          joined: {each: {x: few, y: many}, run: echo $key}
    """)
    assert project.run().counts("joined") == (2, 0, 2, 0)
    assert project.lines("joined") == ["a/p1", "a/p2"]


def test_a_skipped_reference_skips_every_activation(project):
    project.workflow("""
        params: {use: false}
        inputs: {xs: {values: [a, b]}}
        steps:
          ref: {when: params.use, run: echo ref}
          needs: {each: {x: xs}, with: {ref: ref}, run: cat $ref}
          wants: {each: {x: xs}, with: {ref: {in: ref, optional: true}}, run: echo "$x=$ref"}
    """)
    run = project.run()
    assert (run.counts("ref"), run.counts("needs")) == ((0, 0, 1, 0), (0, 0, 2, 0))
    assert project.lines("wants") == ["a=", "b="]
    assert project.run("-p", "use=true").executed == {"ref": 1, "needs": 2, "wants": 2}


def test_a_group_leaves_a_skip_out(project):
    project.write("s.csv", SHEET)
    gather = "      sites: {group: {xs: some}, by: site, run: echo $key $(xargs cat < $xs.list)}"
    project.workflow(WHEN + gather, when="meta.ok")
    project.run()
    assert project.lines("sites") == ["x a", "y c"]
