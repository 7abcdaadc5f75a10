"""Python functions, generators and classes as steps."""

import json
import venv
import zipfile

import pytest

HEADER = """
from collections.abc import Iterable
from pathlib import Path
import os, signal, sys
import levada
"""

ONE = """
    inputs: {docs: <source>}
    steps:
      do: {<takes>: {x: docs}, python: "f.py:f"<more>}
    outputs: {o: <output>}
"""


def prepare(project, code, source="{values: [k]}", takes="each", more="", output="do"):
    path = project.write("f.py", code)
    path.write_text(HEADER + path.read_text())
    project.workflow(ONE, source=source, takes=takes, more=more, output=output)


def parsed(project):
    return {name: json.loads(text) for name, text in project.results("o").items()}


def test_arguments_are_matched_by_name(project):
    project.write("s.csv", "id,site\nk,a\n")
    project.write("f.py", "def f(meta, rate, maybe, key, n, ref, row, own=5): return locals()")
    project.workflow("""
        params: {rate: 0.5, unused: 1}
        inputs: {rows: {rows: s.csv, key: id}, ns: {values: [7]}}
        steps:
          word: {run: printf hello}
          never: {when: params.rate > 1, run: "true"}
          do:
            each: {row: rows}
            with: {n: ns, ref: word, maybe: {in: never, optional: true}}
            python: f.py:f
    """)
    project.run()
    row = {"id": "k", "site": "a"}
    expected = {"meta": row, "rate": 0.5, "maybe": None, "key": "k", "n": 7, "ref": "hello"}
    assert json.loads(project.cat("do", "k")) == {**expected, "row": row, "own": 5}


@pytest.mark.parametrize(
    ("name", "content", "annotation", "look", "expected"),
    [
        ("k.txt", "12", ": bytes", "x", "b'12'"),
        ("k.json", '"é"', ": str", "x", "'\"é\"'"),
        ("k.txt", "12\n", ": int", "x", "12"),
        ("k.txt", "12\n", ": float", "x", "12.0"),
        ("k.txt", '{"a": 1}', ": dict", "x", "{'a': 1}"),
        ("k.txt", "[1]", ": list", "x", "[1]"),
        ("k.txt", "[1]", ": 'list[int]'", "x", "[1]"),
        ("k.txt", "12", ": Path", "(x.suffix, x.read_text())", "('.txt', '12')"),
        ("k.txt", "12", ": levada.Document", "(x.key, dict(x.meta))", "('k', {})"),
        ("k.txt", "12", "", "x", "'12'"),
        ("k.json", "[1]", "", "x", "[1]"),
        ("k.json", "[1]", ": 'nowhere.Thing'", "x", "[1]"),
        ("k.xyz", "12", "", "(isinstance(x, Path), x.read_text())", "(True, '12')"),
    ],
)
def test_an_annotation_or_else_the_extension_picks_the_decoding(
    project, name, content, annotation, look, expected
):
    project.write(f"d/{name}", content)
    prepare(project, f"def f(x{annotation}): return repr({look})", "d/*")
    project.run()
    assert project.results("o") == {"k.txt": expected}


@pytest.mark.parametrize(
    ("value", "more", "expected"),
    [
        ("b'raw'", "", {"k": "raw"}),
        ("b'raw'", ", ext: .png", {"k.png": "raw"}),
        ("'é'", "", {"k.txt": "é"}),
        ("''", "", {"k.txt": ""}),
        ("0", "", {"k.json": "0"}),
        ("1.5", "", {"k.json": "1.5"}),
        ("False", "", {"k.json": "false"}),
        ("[]", "", {"k.json": "[]"}),
        ("{}", "", {"k.json": "{}"}),
        ("Path('made.csv').write_text('a,b') and Path('made.csv')", "", {"k.csv": "a,b"}),
        ("None", "", {}),
    ],
)
def test_a_value_is_encoded_by_its_type(project, value, more, expected):
    prepare(project, f"def f(x): return {value}", more=more)
    project.run()
    assert project.results("o") == expected


@pytest.mark.parametrize("size", [3, 300_000])
def test_arrays_arrive_read_only_and_not_copied(project, size):
    filters = """
        import numpy
        def make(size): return numpy.arange(size * 2, dtype="<i4").reshape(2, size).T
        def look(a: numpy.ndarray):
            return [a.shape, str(a.dtype), a[1].tolist(), a.flags.writeable, a.flags.owndata]
    """
    project.write("f.py", filters)
    project.workflow("""
        params: {size: 0}
        steps:
          make: {python: "f.py:make"}
          look: {each: {a: make}, python: "f.py:look"}
        outputs: {array: make}
    """)
    expected = [[size, 2], "int32", [1, size + 1], False, False]
    for options in ([], ["--force", "look"]):
        project.run("-p", f"size={size}", *options)
        assert json.loads(project.cat("look")) == expected
    assert (project.root / "results/array.npy").read_bytes().startswith(b"\x93NUMPY")


@pytest.mark.parametrize(
    ("annotation", "item", "expected"),
    [
        (": Iterable[int]", "item", [2, 10]),
        (": Iterable[levada.Document]", "item.key", ["s2", "s10"]),
        (": Iterable[Path]", "item.read_text()", ["2", "10"]),
        ("", "item", ["2", "10"]),
    ],
)
def test_a_collection_is_iterated_in_key_order(project, annotation, item, expected):
    project.files({"d/s10.txt": "10", "d/s2.txt": "2"})
    prepare(project, f"def f(x{annotation}): return [{item} for item in x]", "d/*", "all")
    project.run()
    assert json.loads(project.results()["o.json"]) == expected


def test_a_collection_is_read_lazily(project):
    project.files({"d/a.txt": "1", "d/b.txt": "not a number"})
    prepare(project, "def f(x: Iterable[int]): return next(iter(x))", "d/*", "all")
    project.run()
    assert project.results() == {"o.json": "1"}


@pytest.mark.parametrize(
    ("body", "expected"),
    [
        ("yield 'a'; yield 'b'", {"k/1.txt": "a", "k/2.txt": "b"}),
        ("yield levada.emit('a', key='own')", {"k/own.txt": "a"}),
        ("yield from ()", {}),
    ],
)
def test_a_generator_yields_many(project, body, expected):
    prepare(project, f"def f(x): {body}")
    assert project.run().counts("do") == (1, 0, 0, 0)
    assert project.results("o") == expected


def test_emit_adds_meta_and_chooses_a_stream(project):
    filters = """
        import levada
        def split(x):
            yield levada.emit("main", key="a", meta={"n": 1})
            yield levada.emit("aside", key="a", meta={"n": 2}, to="rest")
    """
    project.write("f.py", filters)
    project.workflow("""
        inputs: {xs: {values: [k]}}
        steps:
          split: {each: {x: xs}, python: "f.py:split"}
          main: {each: {x: split}, run: echo $key $meta_n $(cat $x)}
          rest: {each: {x: split.rest}, run: echo $key $meta_n $(cat $x)}
    """)
    project.run()
    assert (project.cat("main"), project.cat("rest")) == ("k/a 1 main\n", "k/a 2 aside\n")


RUNNING_TOTAL = """
    class f:
        def __init__(self):
            self.seen = []
        def __call__(self, x, meta):
            self.seen.append(int(meta["n"]))
            return sum(self.seen)
        def finish(self):
            return self.seen
"""


@pytest.mark.parametrize(
    ("more", "expected"),
    [
        ("", {"s1": 1, "s2": 3, "s10": 7, "": [1, 2, 4]}),
        (", by: site, checkpoint: auto", {"s1": 1, "s2": 2, "s10": 5, "a": [1, 4], "b": [2]}),
    ],
)
def test_a_class_is_fed_in_key_order_and_finished(project, more, expected):
    project.write("s.csv", "id,site,n\ns10,a,4\ns2,b,2\ns1,a,1\n")
    prepare(project, RUNNING_TOTAL, "{rows: s.csv, key: id}", more=more)
    project.edit("levada.yaml", "outputs: {o: do}", "  show: {each: {x: do}, python: 'g.py:g'}")
    project.write("g.py", "import json\ndef g(x, key): return json.dumps([key, x])")
    project.run()
    assert dict(map(json.loads, project.lines("show"))) == expected
    assert project.run().executed == {}


def test_a_changed_document_changes_the_later_state_of_a_class(project):
    project.write("s.csv", "id,site,n\ns1,a,1\ns2,a,2\ns3,a,4\n")
    prepare(project, RUNNING_TOTAL, "{rows: s.csv, key: id}", more=", by: site")
    project.run()
    project.edit("s.csv", "s2,a,2", "s2,a,20")
    project.run()
    assert parsed(project) == {"s1.json": 1, "s2.json": 21, "s3.json": 25, "a.json": [1, 20, 4]}


def test_one_process_serves_many_documents(project):
    prepare(project, "def f(x): return os.getpid()", "{values: [1, 2, 3, 4, 5]}")
    project.run("-j", 1)
    pids = list(parsed(project).values())
    assert pids == [pids[0]] * 5


def test_prints_go_to_the_log_and_standard_input_is_empty(project):
    code = """
        print("while importing")
        def f(x):
            print("said", x)
            print("warned", x, file=sys.stderr)
            os.system("echo from a child")
            os.write(1, b"\\0\\xff raw\\n")
            return x + sys.stdin.read()
    """
    prepare(project, code, "{values: [a, b]}")
    project.run()
    assert project.results("o") == {"a.txt": "a", "b.txt": "b"}
    log = project.levada("logs", "do", "b").stdout
    assert [text for text in ("said b", "warned b", "from a child", "raw") if text not in log] == []
    assert "said a" not in log


@pytest.mark.parametrize(
    ("fault", "words"),
    [
        ("raise ValueError('no ' + 'tissue')", ["ValueError: no tissue", 'f.py", line 7']),
        ("return object()", ["object"]),
        ("sys.exit(3)", ["3"]),
        ("os._exit(3)", ["3"]),
        ("os.kill(os.getpid(), signal.SIGSEGV)", ["SEGV"]),
    ],
)
def test_one_bad_document_fails_alone(project, fault, words):
    values = ", ".join(map(str, range(100, 140)))
    code = f"def f(x):\n    if x == 123: {fault}\n    return x"
    prepare(project, code, f"{{values: [{values}]}}")
    assert project.run(code=1).says("123", *words).counts("do") == (39, 0, 0, 1)
    assert project.lines("do") == [str(n) for n in range(100, 140) if n != 123]
    assert project.run(code=1).counts("do") == (0, 39, 0, 1)


@pytest.mark.parametrize(
    ("code", "words"),
    [
        ("def f(x) return 1", ["f.py:6", "def f(x) return 1"]),
        ("import not_installed\ndef f(x): return 1", ["not_installed"]),
        ("def other(x): return 1", ["f.py", "`f`"]),
        ("def f(x, mystery): return 1", ["mystery"]),
        ("def f(x):\n for _ in 'ab': yield levada.emit(1, key='twin')", ["twin"]),
        ("def f(x):\n yield 1\n raise OSError('half' + 'way')", ["halfway"]),
    ],
)
def test_a_filter_that_cannot_work_says_why_and_yields_nothing(project, code, words):
    prepare(project, code)
    assert project.run(code=None).says(*words).code in (1, 2)
    assert project.results() == {}


@pytest.mark.parametrize("count", [1, 300], ids=["written by Python", "pickled"])
@pytest.mark.parametrize(
    ("value", "key"),
    [
        ("{1: 0, '1': 0}", "1"),
        ("{'a': [{'null': 0, 'b': {2: 0}, None: 0}]}", "null"),
        ("[{'-2.5': 0, -2.5: 0}]", "-2.5"),
    ],
)
def test_keys_that_json_spells_alike_fail_their_call(project, value, key, count):
    fine = "{1: {'1': 0}, 2: 0}" if value[0] == "{" else "[{1: 0}, {'1': 0}]"
    code = f"def f(x): return {value} if x == {count} else {fine}"
    prepare(project, code, f"{{count: {count}}}")
    outcome = project.run("-j", 1, code=1).says(f'two keys of a dict are both "{key}" in JSON')
    assert outcome.counts("do") == (count - 1, 0, 0, 1)


def test_a_filter_needs_no_installed_package(project):
    bare = project.outside / "bare"
    venv.create(bare, symlinks=True)
    prepare(project, "def f(x): return levada.emit(sys.prefix)")
    project.run(env={"PATH": f"{bare}/bin:{project.env['PATH']}"})
    assert project.results("o") == {"k.txt": str(bare)}


def test_pip_builds_an_environment_once(project):
    wheel = project.outside / "greeting-1.0-py3-none-any.whl"
    with zipfile.ZipFile(wheel, "w") as archive:
        info = "greeting-1.0.dist-info"
        archive.writestr("greeting.py", "WORD = 'hello'")
        archive.writestr(
            f"{info}/METADATA", "Metadata-Version: 2.1\nName: greeting\nVersion: 1.0\n"
        )
        archive.writestr(
            f"{info}/WHEEL", "Wheel-Version: 1.0\nRoot-Is-Purelib: true\nTag: py3-none-any\n"
        )
        archive.writestr(f"{info}/RECORD", "")
    project.write("f.py", "import greeting\ndef f(): return greeting.WORD")
    workflow = """
        pip: [<wheel>]
        steps:
          filter: {python: "f.py:f"}
          command: {run: python3 -c "import greeting; print(greeting.WORD)"}
    """
    project.workflow(workflow, wheel=wheel)
    project.env["PIP_NO_INDEX"] = "1"
    project.run()
    assert project.lines("filter") == project.lines("command") == ["hello"]
    [installed] = project.home.rglob("greeting.py")
    installed_at = installed.stat().st_ctime_ns
    assert project.run().executed == {}
    assert project.run("--force", "filter").executed == {"filter": 1}
    assert installed.stat().st_ctime_ns == installed_at


def test_a_call_that_changes_a_shared_json_input_does_not_affect_the_next(project):
    project.write(
        "f.py",
        """
        def model(): return {"seen": [0.5]}
        def use(n: int, model: dict):
            model["seen"].append(n)
            return len(model["seen"])
        """,
    )
    project.workflow(
        """
        inputs: {ns: {values: <values>}}
        steps:
          model: {python: "f.py:model"}
          use: {each: {n: ns}, with: {model: model}, python: "f.py:use"}
        """,
        values=list(range(200)),
    )
    project.run()
    assert set(project.lines("use")) == {"2"}
