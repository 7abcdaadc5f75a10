"""Runs to look at, and `levada why` as data."""

import pytest

WORDS = """
    params: {suffix: x}
    inputs: {docs: in/*.txt}
    steps:
      tag:
        each: {doc: docs}
        run: |
          echo "reading $key" >&2
          if grep -q bad "$doc"; then exit 3; fi
          printf %s "$(cat "$doc")$suffix"
      join:
        all: {tags: tag}
        run: xargs cat < "$tags.list"
      compare:
        each: {own: tag}
        with: {whole: join}
        run: cat "$own" "$whole"
"""

LOOP = """
    inputs: {start: start.json}
    steps:
      halve:
        each: {x: [start, halve]}
        python: f.py:halve
        until: meta.left == 1
"""

HALVE = """
    import levada
    def halve(x: int):
        print("halving", x)
        return levada.emit(x // 2, meta={"left": x // 2})
"""


@pytest.fixture
def words(project):
    project.files({"in/s1.txt": "a", "in/s2.txt": "b", "in/s10.txt": "c", "levada.yaml": WORDS})
    project.env["TMPDIR"] = str(project.outside)
    project.run()
    return project


def why(project, *args):
    return project.levada("why", "--json", *args).json


def reasons(project, *args):
    return {reason["kind"]: reason["text"] for reason in why(project, *args)["reasons"]}


def walk(node):
    yield node
    for binding in node["inputs"]:
        for parent in binding["documents"]:
            yield from walk(parent)


DROPPING = """
    params: {count: 100}
    inputs: {n: {values: [a, b]}}
    steps:
      early:
        each: {n: n}
        keep: needed
        run: test ! -e "$OUTSIDE/broken"; echo $n; seq $count
      late:
        each: {x: early}
        run: wc -l < $x; <ending>
"""
