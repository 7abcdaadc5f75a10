"""A step's secrets stay out of the journal, the logs and the exports."""

import base64
import json

import pytest

from harness import files_under

# Each spelling of this that is given away still has the word `horse` in it, except Base64.
AWKWARD = "correct horse'\"\\/é+battery\n"
PLAIN = "correct-horse"


def journal(project):
    return b"".join(path.read_bytes() for path in project.home.glob("journal.db*"))


def assert_hidden(project, *outcomes):
    assert [name for name, data in files_under(project.home).items() if b"horse" in data] == []
    assert [outcome for outcome in outcomes if "horse" in outcome.stdout + outcome.stderr] == []


def test_what_python_prints_and_raises_is_hidden_in_each_spelling(project):
    project.write(
        "f.py",
        """
        import base64, json, os, urllib.parse as url
        def leak():
            token = os.environ["TOKEN"]
            for it in (token, token.strip()):
                print(repr(it), it.encode(), json.dumps(it), json.dumps(it, ensure_ascii=False))
                print(url.quote(it), url.quote(it, safe=""), url.urlencode({"k": it}))
            for user in ("ab", "abc", "abcd"):
                print("Basic", base64.b64encode(f"{user}:{token.strip()}".encode()).decode())
            raise KeyError(token)
        """,
    )
    project.workflow("steps: {do: {python: f.py:leak, secrets: [TOKEN]}}")
    run = project.run(code=1, env={"TOKEN": AWKWARD}).says("KeyError: '[secret]'")
    logs = project.levada("logs", "do")
    assert_hidden(project, run, logs)
    basics = [line for line in logs.stdout.splitlines() if "Basic" in line]
    assert [line.count("[secret]") for line in basics] == [1, 1, 1]
    assert base64.b64encode(b"horse'")[:6].decode() not in logs.stdout


def test_a_trace_of_the_shell_and_single_lines_of_a_key_are_hidden(project):
    project.workflow("""
        secrets: [TOKEN, KEY]
        steps:
          do:
            run: set -x; test -n "$TOKEN"; echo $KEY >&2; tail -n 1 <<< "$KEY" >&2; false
    """)
    secrets = {"TOKEN": AWKWARD.strip(), "KEY": "first horse line\nsecond horse line"}
    run = project.run(code=1, env=secrets).says("test -n", "[secret]")
    assert_hidden(project, run, project.levada("logs", "do"))


def test_the_words_of_a_filter_that_cannot_start_are_hidden(project):
    project.write("f.py", 'import os\nraise ValueError(os.environ["TOKEN"])\n@print\ndef do(): ...')
    project.write("program", '#!/bin/sh\necho "no $TOKEN" >&2; exit 1', executable=True)
    for action in ("python: f.py:do", "filter: ./program"):
        project.workflow(f"steps: {{do: {{{action}, secrets: [TOKEN]}}}}")
        run = project.run(code=None, env={"TOKEN": PLAIN}).says("[secret]")
        assert run.code != 0
        assert_hidden(project, run)


def test_the_error_of_a_rust_filter_is_hidden(project, records_program):
    project.write("r.jsonl", json.dumps({"id": PLAIN, "text": ""}))
    project.workflow(f"""
        inputs: {{lines: {{lines: r.jsonl}}}}
        steps: {{do: {{each: {{x: lines}}, filter: {records_program} parse, secrets: [TOKEN]}}}}
    """)
    assert_hidden(project, project.run(code=1, env={"TOKEN": PLAIN}).says("[secret]"))


def test_a_path_that_is_a_secret_is_depended_on_but_not_recorded(project):
    project.write(project.outside / "horse.key", "one")
    project.write("f.py", 'import os\ndef do(): return len(open(os.environ["KEY"]).read())')
    project.workflow("steps: {do: {python: f.py:do, secrets: [KEY]}}")
    project.env["KEY"] = str(project.outside / "horse.key")
    assert (project.run().executed, project.run().executed) == ({"do": 1}, {})
    project.write(project.outside / "horse.key", "three")
    project.run()
    assert project.cat("do").strip() == "5"
    assert_hidden(project)


@pytest.mark.parametrize("place", ["here", "on a worker"])
def test_an_output_with_a_secret_is_neither_in_the_journal_nor_exported(project, fleet, place):
    project.workflow("""
        steps:
          short: {run: echo $TOKEN, secrets: [TOKEN]}
          long: {run: seq 1000; echo $TOKEN, secrets: [TOKEN]}
          clean: {with: {x: short}, run: wc -c < $x, secrets: [TOKEN]}
        outputs: {short: short, long: long, clean: clean}
    """)
    project.env["TOKEN"] = PLAIN
    (project.start() if place == "here" else fleet.start(workers=1)[0]).wait()
    assert project.results()["short.txt"] == f"{PLAIN}\n"
    assert b"horse" not in journal(project)
    assert project.run().executed == {}
    project.levada("export", "ro-crate", "-o", "crate").says("hold a secret", "described: 2")
    crate = files_under(project.root / "crate")
    assert crate["outputs/clean.txt"] == b"14\n"
    assert [name for name, data in crate.items() if b"horse" in data] == []


def test_a_file_that_is_named_after_a_secret_is_refused(project):
    project.workflow("steps: {do: {run: mkdir d; touch d/$TOKEN, out: d/, secrets: [TOKEN]}}")
    assert_hidden(project, project.run(code=1, env={"TOKEN": PLAIN}).says("the secret `TOKEN`"))


def test_a_submission_leaves_out_a_secret_that_another_step_names(project):
    project.workflow("""
        steps:
          declares: {run: test -n $TOKEN, secrets: [TOKEN]}
          names: {run: 'echo ${#TOKEN} $TOKEN | cut -c1'}
    """)
    project.spawn("serve", "-j", 1, env={"TOKEN": "other"}).await_message("its join file")
    project.levada("submit", "--wait", env={"TOKEN": PLAIN})
    assert project.cat("names") == "5\n"
    assert_hidden(project)
