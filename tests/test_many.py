"""What is done differently for many documents gives what it does for few."""

import random

import pytest

from storage import gc

GATHER = """
    inputs: {lines: {lines: lines.txt}}
    steps:
      copy:
        each: {line: lines}
        python: f.py:copy
      gather:
        all: {parts: copy}
        run: |
          xargs cat < "$parts.list"
          echo
          find "$parts" -printf '%y %m %n\\n' | sort | uniq -c | grep -v ' d ' | tr -s ' '
          find "$parts" -type d | wc -l
          <afterwards>
"""


def gather(project, lines, afterwards=""):
    project.write("lines.txt", "".join(f"{line}\n" for line in lines))
    project.write("f.py", "def copy(line: str): return line")
    project.workflow(GATHER, afterwards=afterwards)
    project.run(wrapper=["sh", "-c", 'umask 022; exec "$@"', "sh"])
    assert project.lines("gather") == ["".join(lines), f" {len(lines)} f 644 1", "1"]


@pytest.mark.parametrize(
    "harm",
    [
        "cd in/parts; printf xxx > 2.txt; chmod +x 3.txt; rm 4.txt; ln -f 5.txt 6.txt; touch new;"
        "ln -sf <outside>/own/1.txt 7.txt; mkdir -p a/b; rm 8.txt 9.txt; mkdir 8.txt; mkfifo 9.txt",
        "rm -r in/parts; ln -s <outside>/own in/parts",
        "rm -r in; ln -s <outside>/above in",
    ],
    ids=["files", "folder", "parent"],
)
def test_a_gather_never_sees_what_the_last_one_did_to_its_inputs(project, harm):
    own = [
        project.write(project.outside / name / "1.txt", "own") for name in ("own", "above/parts")
    ]
    lines = ["abc"] * 600
    gather(project, lines, harm)
    gather(project, ["new", *lines[:-50]])
    assert [file.read_text() for file in own] == ["own", "own"]


def test_a_large_collection_is_kept_until_gc(project):
    lines = ["abc"] * 600
    gather(project, lines)
    [kept] = project.home.glob("cache/collections/*/2.txt")
    stamp = kept.stat().st_ctime_ns
    gather(project, ["new", *lines])
    [kept] = project.home.glob("cache/collections/*/2.txt")
    assert kept.stat().st_ctime_ns == stamp
    gc(project)
    assert list(project.home.glob("cache/collections")) == []


@pytest.mark.parametrize("is_shuffled", [False, True])
def test_a_key_is_found_among_many_pages(project, is_shuffled):
    rows = [(f"p{plate}", f"w{well}") for plate in range(60) for well in range(100)]
    if is_shuffled:
        random.Random(1).shuffle(rows)
    project.write("rows.csv", "plate,well\n" + "".join(f"{a},{b}\n" for a, b in rows))
    project.write(
        "f.py",
        """
        def name(row: dict):
            assert row != {"plate": "p31", "well": "w7"}
            return row["plate"] + row["well"]
        def same(text: str): return text
        def count(rows): return sum(1 for _ in rows)
        """,
    )
    project.workflow("""
        inputs: {rows: {rows: rows.csv, key: [plate, well]}}
        steps:
          name: {each: {row: rows}, python: f.py:name}
          same: {each: {text: name}, python: f.py:same}
          count: {all: {rows: rows}, python: f.py:count}
    """)
    project.run(code=1)
    for plate, well in rows[::997]:
        assert project.cat("same", f"{plate}/{well}") == plate + well

    def ask(*words):
        return project.levada(*words, "--json").json

    assert [one["key"] for one in ask("ls", "same", "p5")] == [f"p5/w{n}" for n in range(100)]
    assert ask("why", "name")["key"] == "p31/w7"
    assert "name [p31/w7] failed" in ask("why", "same", "p31/w7")["reasons"][0]["text"]
    [members] = ask("why", "count")["lineage"]["inputs"]
    assert [one["key"] for one in members["documents"]][:2] == ["p0/w0", "p0/w1"]
    project.levada("why", "same", "p59/w99.txt", code=2).says("did you mean `p59/w99`")
