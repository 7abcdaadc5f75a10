"""`workflow:` as a step."""

import pytest

COUNT_WORDS = """
    inputs: {text: example.txt}
    steps:
      split:
        each: {text: text}
        run: n=0; for word in $(cat $text); do n=$((n + 1)); echo $word > w$n; done
        out: "w*"
      loud: {each: {word: split}, run: 'test $(cat $word) != bad; shout < $word'}
      count: {all: {words: loud}, run: wc -l < $words.list}
    outputs: <outputs>
"""
CALLER = """
    inputs: {docs: d/*.txt}
    steps:
      words: {each: {text: docs}, workflow: inner/words.yaml}
      after: {each: {n: <stream>}, run: echo $key $(cat $n)}
"""


@pytest.fixture
def texts(project):
    project.files({"d/a.txt": "x y", "d/b.txt": "z"})
    project.write("inner/bin/shout", "#!/bin/sh\ntr a-z A-Z\n", executable=True)
    project.write("inner/words.yaml", COUNT_WORDS, outputs="{total: count}")
    project.workflow(CALLER, stream="words")
    return project


def test_the_inner_workflow_runs_once_for_each_firing(texts):
    run = texts.run()
    assert [run.counts(f"words/{step}")[0] for step in ("split", "loud", "count")] == [2, 3, 2]
    assert texts.lines("after") == ["a 2", "b 1"]
    assert texts.cat("words/count", "a") == "2\n"
    assert texts.results() == {}
    assert not (texts.root / "inner/results").exists()


def test_several_inner_outputs_are_named_streams_under_the_firings_key(texts):
    texts.write("inner/words.yaml", COUNT_WORDS, outputs="{total: count, parts: loud}")
    texts.workflow(CALLER, stream="[words.total, words.parts]")
    texts.run()
    assert texts.lines("after") == ["a 2", "a/w1 X", "a/w2 Y", "b 1", "b/w1 Z"]


def test_inner_steps_are_reused_one_by_one(texts):
    texts.run()
    assert texts.run().executed == {}
    texts.write("d/a.txt", "x new")
    assert texts.run().executed == {"words": 1, "words/split": 1, "words/loud": 1, "words/count": 1}


def test_an_inner_failure_blocks_that_firing_alone(texts):
    texts.write("d/a.txt", "x bad")
    assert texts.run(code=1).says("words/loud", "a/w2").counts("words/loud") == (2, 0, 0, 1)
    assert texts.lines("after") == ["b 1"]


def test_a_skipped_firing_skips_what_follows(texts):
    texts.edit("levada.yaml", "workflow:", "when: key == 'b', workflow:")
    assert texts.run().counts("after") == (1, 0, 1, 0)
    assert texts.lines("after") == ["b 1"]


def test_a_collection_replaces_an_inner_input_and_the_others_stay(project):
    project.files({"d/p_1.txt": "a", "d/p_2.txt": "b", "d/q_1.txt": "c", "inner/edge.txt": "|"})
    inner = """
        params: {mark: "!"}
        inputs: {scans: absent/*.txt, edge: edge.txt}
        steps:
          wrap: {each: {x: scans}, with: {edge: edge}, run: cat $x $edge}
          join: {all: {xs: wrap}, run: echo "$(xargs cat < $xs.list)$mark"}
        outputs: {joined: join}
    """
    project.write("inner/w.yaml", inner)
    project.workflow("""
        inputs: {scans: "d/{patient}_{n}.txt"}
        steps:
          each_patient: {group: {scans: scans}, by: patient, workflow: inner/w.yaml}
        outputs: {o: each_patient}
    """)
    project.run()
    assert project.results("o") == {"p.txt": "a|b|!\n", "q.txt": "c|!\n"}


def test_inner_workflows_nest_and_may_loop(project):
    halving = """
        inputs: {start: start.txt}
        steps:
          halve:
            each: {n: [start, halve]}
            run: n=$(( $(cat $n) / 2 )); echo "{\\"n\\":$n}" > .meta.json; echo $n
            until: meta.n < 4
        outputs: {last: halve}
    """
    middle = """
        inputs: {n: n.txt}
        steps: {deep: {each: {start: n}, workflow: halving.yaml}}
        outputs: {last: deep}
    """
    project.files({"halving.yaml": halving, "middle.yaml": middle, "d/a.txt": "24", "d/b.txt": "4"})
    project.workflow("""
        inputs: {ns: d/*.txt}
        steps: {top: {each: {n: ns}, workflow: middle.yaml}}
        outputs: {o: top}
    """)
    assert project.run().counts("top/deep/halve") == (4, 0, 0, 0)
    assert project.results("o") == {"a.txt": "3\n", "b.txt": "2\n"}


def test_a_workflow_that_calls_itself_is_refused(project):
    project.workflow("steps: {again: {workflow: levada.yaml}}")
    project.run(code=2).says("levada.yaml", "again")
