"""Users' text stays text, and a step harms nothing but its own directory."""

import csv
import io
import json
import os
import sys

import pytest

from harness import files_under

LOOK_LIKE_OTHER_TYPES = ["08", "1e5", "no", "2024-01-02"]
AWKWARD = ["a;b", "a #b", "$(note ran)", "`note ran`", "it's", 'a "b"', "a b", "-n", "*", "é"]

BUMP = """
import mmap, sys
with open(sys.argv[1], "r+b") as file, mmap.mmap(file.fileno(), 0) as mapped:
    print(mapped[0])
    mapped[0] += 1
"""

ECHO = """
    params: {label: x}
    inputs: {rows: {rows: s.csv, key: id}}
    steps:
      command:
        each: {row: rows}
        run: test -f "$row"; printf '%s|' "$key" "$meta_text" "$label"
      filter: {each: {row: rows}, python: "f.py:f"}
      whole: {all: {xs: command}, run: find in/xs/ -type f -printf x}
    outputs: {command: command, filter.jsonl: filter, whole: whole}
"""


def prepare(project, rows):
    sheet = io.StringIO()
    csv.writer(sheet).writerows([("id", "text"), *rows])
    project.write("s.csv", sheet.getvalue().encode())
    project.write("f.py", "def f(row, key, meta): return {'seen': [key, meta['text'], row['id']]}")
    project.workflow(ECHO)


@pytest.mark.parametrize("texts", [LOOK_LIKE_OTHER_TYPES, AWKWARD])
def test_keys_and_meta_stay_text(project, texts):
    prepare(project, [(text, text) for text in texts])
    project.run()
    assert project.results("command") == {f"{text}.txt": f"{text}|{text}|x|" for text in texts}
    rows = map(json.loads, project.results()["filter.jsonl"].splitlines())
    assert {row["key"]: row["seen"] for row in rows} == {text: [text] * 3 for text in texts}
    assert project.results()["whole.txt"] == "x" * len(texts)
    assert project.ledger() == []


def test_a_param_stays_text(project):
    label = "\n".join([*AWKWARD, "../up"])
    prepare(project, [("k", "../up")])
    project.run("-p", f"label={label}")
    assert project.results("command") == {"k.txt": f"k|../up|{label}|"}
    assert project.ledger() == []


def test_values_keep_their_text_as_keys(project):
    workflow = """
        inputs: {xs: {values: [<values>]}}
        steps: {show: {each: {x: xs}, run: printf %s "$key"}}
        outputs: {o: show}
    """
    project.workflow(workflow, values=", ".join(LOOK_LIKE_OTHER_TYPES))
    project.run()
    assert project.results("o") == {f"{text}.txt": text for text in LOOK_LIKE_OTHER_TYPES}


@pytest.mark.parametrize("key", ["../up", "../../../outside/up", "..", "<outside>/up", "a\nb"])
def test_a_key_that_is_no_file_name_stays_text_and_inside_its_folder(project, key):
    key = key.replace("<outside>", str(project.outside))
    prepare(project, [(key, "t")])
    project.run()
    assert list(project.results("command").values()) == [f"{key}|t|x|"]
    assert project.results()["whole.txt"] == "x"
    names = {path.name for path in (project.root / "results").iterdir()}
    assert names == {"command", "filter.jsonl", "whole.txt"}
    assert list(files_under(project.outside)) == ["ledger"]


SCRIBBLES = {
    "append": "run: chmod -R u+w in || true; echo scribble >> $x || true",
    "overwrite": "run: printf scribble 1<> $x || true",
    "python": "python: 'f.py:scribble'",
}


@pytest.mark.parametrize("size", [10, 100_000, 3_000_000])
@pytest.mark.parametrize("action", SCRIBBLES.values(), ids=SCRIBBLES)
def test_writing_to_an_input_harms_neither_the_users_file_nor_the_store(project, action, size):
    original = project.write("d/k.bin", b"o" * size)
    filters = """
        from contextlib import suppress
        from pathlib import Path
        def scribble(x: Path):
            with suppress(OSError), x.open("r+b") as file:
                file.write(b"scribble")
            return ""
    """
    project.write("f.py", filters)
    workflow = """
        inputs: {docs: d/*.bin}
        steps:
          copy: {each: {x: docs}, run: tr o c < $x}
          on_input: {each: {x: docs}, <action>}
          on_stored: {each: {x: copy}, <action>}
          after:
            each: {a: docs, b: copy, c: on_input, d: on_stored}
            run: cat $a $b | tr -s oc
    """
    project.workflow(workflow, action=action)
    project.run()
    assert original.read_bytes() == b"o" * size
    assert project.levada("cat", "copy", "k").data == b"c" * size
    assert project.cat("after", "k") == "oc"


@pytest.mark.parametrize(
    ("run", "out", "result"),
    [
        ("mkdir o; ln -s <outside>/target o/link", "o/", "o/link"),
        ("ln -s <outside>/target o.txt", "o.txt", "o.txt"),
    ],
)
def test_an_output_that_links_outside_stands_alone_or_fails(project, run, out, result):
    target = project.write(project.outside / "target", "content")
    project.workflow("steps: {do: {run: <r>, out: <o>}}\noutputs: {o: do}", r=run, o=out)
    first = project.run(code=None)
    assert target.read_text() == "content"
    target.unlink()
    if first.code:
        assert first.says("link").counts("do") == (0, 0, 0, 1)
    else:
        (project.root / "results" / result).unlink()
        assert (project.run().executed, project.results()) == ({}, {result: "content"})


@pytest.mark.parametrize("file_system", ["own", "tmpfs"])
def test_a_write_through_a_mapping_does_not_reach_the_next_command(project, file_system):
    if file_system == "tmpfs" and os.geteuid() != 0:
        pytest.skip("mounting needs root")
    project.write("reference.bin", bytes(2 << 20))
    project.write("bump.py", BUMP)
    project.workflow(f"""
        inputs: {{reference: reference.bin, turns: {{count: 5}}}}
        steps:
          bump:
            each: {{turn: turns}}
            with: {{x: reference}}
            files: [bump.py]
            run: {sys.executable} bump.py "$x" "$turn"
        outputs: {{seen: bump}}
    """)
    mount = 'mkdir -p "$0" && mount -t tmpfs none "$0" && exec "$@"'
    wrapper = ["unshare", "--mount", "sh", "-c", mount, project.home]
    project.run("-j", 1, wrapper=wrapper if file_system == "tmpfs" else ())
    assert list(project.results().values()) == ["0\n"] * 5
