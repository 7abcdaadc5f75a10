"""`check:` accepts or refuses each output of a command or a filter."""

import pytest

ECHO = pytest.mark.parametrize("action", ["run: 'cat \"$x\"'", "python: 'f.py:f'"])


def echo(project, action, check, more=""):
    """A step that passes on the files `a`, `b` and `c`, and one that reads what it made."""
    project.files({"d/a.txt": "good a", "d/b.txt": "bad b", "d/c.txt": "good c"})
    project.write("f.py", "def f(x: str):\n    print('made', x)\n    return x")
    project.workflow(
        """
        params: {word: good, other: 1}
        inputs: {d: 'd/*.txt'}
        steps:
          make:
            each: {x: d}
            <action>
            check: |
              <check>
            <more>
          use: {each: {x: make}, run: 'note "used $(cat "$x")"'}
        """,
        action=action,
        check=check,
        more=more,
    )


@ECHO
@pytest.mark.parametrize("check", ['grep -q "$word"', 'grep -q good "$out"', "[[ $(cat) = g* ]]"])
def test_a_refused_output_fails_its_activation_and_is_never_used(project, action, check):
    echo(project, action, check)
    outcome = project.run(code=1).says("`check:` refused the output `b`", "status 1")
    assert outcome.counts("make") == (2, 0, 0, 1)
    assert project.run(code=1).counts("make") == (0, 2, 0, 1)
    assert sorted(project.ledger()) == ["used good a", "used good c"]


def test_what_a_check_prints_follows_the_steps_own_log(project):
    echo(project, "python: 'f.py:f'", "echo looking; echo unfit >&2; [ $key != b ] || exit 7")
    project.run(code=1).says("exit status 7")
    assert "made bad b\nlooking\nunfit\n" in project.levada("logs", "make", "b").stdout


@ECHO
def test_a_check_cannot_alter_an_output(project, action):
    echo(project, action, 'echo spoilt > "$out"')
    project.run()
    assert sorted(project.ledger()) == ["used bad b", "used good a", "used good c"]


@ECHO
def test_a_step_depends_on_all_that_its_check_reaches(project, action):
    echo(project, action, 'accept "$word" rules.txt', "files: [rules.txt]")
    project.write("bin/accept", '#!/bin/sh\ntest -s "$2" # one', executable=True)
    project.write("rules.txt", "one")
    project.run()
    assert project.run().executed == {}
    project.edit("levada.yaml", "other: 1", "other: 2")
    assert project.run().executed == {}
    for edit in [
        ("levada.yaml", "word: good", "word: fine"),
        ("levada.yaml", "accept ", "accept  "),
        ("bin/accept", "one", "two"),
        ("rules.txt", "one", "two"),
    ]:
        project.edit(*edit)
        assert project.run().executed == {"make": 3}, edit


@pytest.mark.parametrize("action", ["run: 'cat < \"$x\"'", "python: 'f.py:f'"])
def test_an_acceptance_is_not_reused_under_another_key(project, action):
    echo(project, action, '[ "$key" != z ]')
    project.run()
    project.write("d/z.txt", "good a")
    assert project.run(code=1).counts("make") == (0, 3, 0, 1)


def test_a_check_sees_each_outputs_key_and_meta_and_depends_on_them(project):
    project.write("s.csv", "id,site,age\ns1,north,3\n")
    project.workflow("""
        inputs: {s: {rows: s.csv, key: id}}
        steps:
          split:
            each: {row: s}
            run: touch p1.txt p2.txt "$key"; mkdir d; touch d/inner
            out: {parts: 'p{n}.txt', folder: d/}
            check: note $key $meta_site ${meta_n:-$(ls "$out")}
    """)
    project.run()
    assert sorted(project.ledger()) == ["s1 north inner", "s1/1 north 1", "s1/2 north 2"]
    project.edit("s.csv", "3", "4")
    assert project.run().executed == {}
    project.edit("s.csv", "north", "south")
    assert project.run().executed == {"split": 1}


def test_a_stateful_filters_outputs_are_checked_under_their_calls_keys(project):
    echo(project, "python: 'f.py:f'", 'note "saw $key"')
    project.write("f.py", "class f:\n    def __call__(self, x: str): return x")
    project.run()
    assert project.ledger()[:3] == ["saw a", "saw b", "saw c"]


def test_a_check_that_hangs_meets_the_timeout(project):
    project.workflow("steps: {s: {run: echo, check: sleep 600, timeout: 500ms}}")
    project.run(code=1).says("`check:` could not judge", "timeout")
    project.assert_no_process_is_left()
