"""Each form of input, and the keys and meta that it gives."""

import json

import openpyxl
import pytest

SHOW = """
    inputs:
      docs: <source>
    steps:
      show:
        each: {doc: docs}
        run: <run>
"""


def shown(project, source, run, *args):
    project.workflow(SHOW, source=source, run=run)
    project.run(*args)
    return project.lines("show")


@pytest.mark.parametrize(
    ("pattern", "files", "expected"),
    [
        ("d/*.png", ["d/a.png", "d/b.png", "d/c.txt"], ["a in/doc/a.png", "b in/doc/b.png"]),
        ("d/ref.fa", ["d/ref.fa", "d/other.fa"], ["ref in/doc/ref.fa"]),
        ("d/*/x.txt", ["d/a/x.txt", "d/b/x.txt"], ["a/x in/doc/a/x.txt", "b/x in/doc/b/x.txt"]),
        ("d/s*.txt", ["d/s1.txt"], ["s1 in/doc/s1.txt"]),
        ("d/*", ["d/a.b.txt", "d/plain"], ["a.b in/doc/a.b.txt", "plain in/doc/plain"]),
        *[("d/*", [f"d/a.fq.{z}"], [f"a in/doc/a.fq.{z}"]) for z in ("gz", "bz2", "xz", "zst")],
    ],
)
def test_a_pattern_gives_keys_and_extensions(project, pattern, files, expected):
    project.files(dict.fromkeys(files, "x"))
    assert shown(project, pattern, 'echo "$key $doc"') == expected


def test_a_pattern_that_ends_in_a_slash_gives_directories(project):
    project.files({"runs/a/1": "A", "runs/a/in/2": "B", "runs/b/1": "C", "runs/b/in/2": "D"})
    project.write("runs/file.txt", "not a directory")
    assert shown(project, "runs/*/", 'echo "$key $(cat $doc/1 $doc/in/2)"') == ["a AB", "b CD"]


def test_captures_become_meta_and_the_key(project):
    project.files({"fq/p1_L2_R1.fq.gz": "A", "fq/p1_L2_R2.fq.gz": "B", "fq/08_L1_R1.fq.gz": "C"})
    run = 'echo "$key $meta_sample $meta_lane $(cat $doc)"'
    assert shown(project, '"fq/{sample}_L{lane}_R1.fq.gz"', run) == ["08/1 08 1 C", "p1/2 p1 2 A"]


def workbook(path, rows):
    book = openpyxl.Workbook()
    for row in rows:
        book.active.append(row)
    book.save(path)


@pytest.mark.parametrize(
    ("name", "content"),
    [
        pytest.param("s.csv", b"sample,site\na,x y\nb,z\n", id="clean"),
        pytest.param("s.tsv", b"sample\tsite\na\tx y\nb\tz\n", id="tsv"),
        pytest.param(
            "s.jsonl", b'{"sample":"a","site":"x y"}\n{"sample":"b","site":"z"}\n', id="jsonl"
        ),
        pytest.param("s.xlsx", [["sample", "site"], ["a", "x y"], ["b", "z"]], id="xlsx"),
        pytest.param("s.csv", b" Sample , SITE\na,x y\nb,z\n", id="untidy-header"),
        pytest.param("s.csv", b"\xef\xbb\xbfsample,site\na,x y\nb,z\n", id="byte-order-mark"),
        pytest.param("s.csv", b"sample,site\r\na,x y\r\nb,z\r\n", id="crlf"),
        pytest.param("s.csv", b"sample;site\na;x y\nb;z\n", id="semicolons"),
        pytest.param("s.csv", b"sample,site\n\na,x y\n,\nb,z\n\n", id="blank-rows"),
        pytest.param("s.csv", b"My study,\n\nsample,site\na,x y\nb,z", id="title"),
        pytest.param(
            "s.xlsx", [["My study"], [], ["Sample", "Site"], ["a", "x y"], ["b", "z"]], id="titled"
        ),
    ],
)
def test_a_sheet_gives_the_same_documents_however_it_was_saved(project, name, content):
    if isinstance(content, list):
        workbook(project.root / name, content)
    else:
        project.write(name, content)
    run = 'echo "$key|$meta_site|$doc|$(cat $doc)"'
    rows = [line.split("|") for line in shown(project, f"{{rows: {name}, key: sample}}", run)]
    assert [(*row[:3], json.loads(row[3])) for row in rows] == [
        ("a", "x y", "in/doc/a.json", {"sample": "a", "site": "x y"}),
        ("b", "z", "in/doc/b.json", {"sample": "b", "site": "z"}),
    ]


@pytest.mark.parametrize(
    ("key", "expected"), [("", ["1 b", "2 a"]), (", key: [sample, lane]", ["a/1 a", "b/2 b"])]
)
def test_rows_are_keyed_by_columns_or_by_number(project, key, expected):
    project.write("s.csv", "sample,lane\nb,2\na,1\n")
    assert shown(project, f"{{rows: s.csv{key}}}", 'echo "$key $meta_sample"') == expected


def test_cells_stay_text_unless_typed(project):
    project.write("s.csv", "n,x,ok,text\n3,0.5,true,007\n")
    source = "{rows: s.csv, types: {n: int, x: float, ok: boolean}}"
    row = json.loads("".join(shown(project, source, "cat $doc")))
    assert row == {"n": 3, "x": 0.5, "ok": True, "text": "007"}
    assert [type(row[name]) for name in ("n", "x", "ok")] == [int, float, bool]


def test_file_columns_are_streams_relative_to_the_sheet(project):
    project.files({"data/fq/a1.fq": "A1", "data/fq/a2.fq": "A2", "data/fq/b1.fq": "B1"})
    project.write("data/s.csv", "sample,r1,r2\na,fq/a1.fq,fq/a2.fq\nb,fq/b1.fq,\n")
    project.workflow("""
        inputs:
          samples: {rows: data/s.csv, key: sample, files: [r1, r2]}
        steps:
          single: {each: {r1: samples.r1}, run: echo "$meta_sample $r1 $(cat $r1)"}
          paired: {each: {r1: samples.r1, r2: samples.r2}, run: cat $r1 $r2}
        outputs: {paired: paired}
    """)
    assert project.run().counts("paired") == (1, 0, 1, 0)
    assert project.lines("single") == ["a in/r1/a.fq A1", "b in/r1/b.fq B1"]
    assert project.results() == {"paired/a.txt": "A1A2"}


def test_lines_lose_their_newline_and_count_from_one(project):
    project.write("r.txt", "first\n  second é\nlast")
    run = 'echo "$key [$(cat $doc)] $(wc -c < $doc)"'
    expected = ["1 [first] 5", "2 [  second é] 11", "3 [last] 4"]
    assert shown(project, "{lines: r.txt}", run) == expected


def test_an_empty_line_is_a_document_too(project):
    project.write("r.txt", "a\n\nc\n")
    assert shown(project, "{lines: r.txt}", 'echo "$key=$(cat $doc)"') == ["1=a", "2=", "3=c"]


def test_a_blank_line_of_json_lines_only_keeps_its_number(project):
    project.write("r.jsonl", "1\r\n \r\n3\r\n\r\n")
    assert shown(project, "{lines: r.jsonl}", 'echo "$key=$(cat $doc)"') == ["1=1", "3=3"]


def test_values_are_keyed_by_their_text_and_given_as_they_are(project):
    expected = ["0.1=0.1", "7=7", "a b=a b"]
    assert shown(project, "{values: [7, 0.1, a b]}", 'echo "$key=$doc"') == expected


@pytest.mark.parametrize(
    ("source", "files", "words"),
    [
        ("d/*.png", {"d/a.txt": ""}, ["docs", "d/*.png"]),
        ("ref.fa", {}, ["ref.fa"]),
        ("d/*", {"d/x.txt": "", "d/x.csv": ""}, ["x.txt", "x.csv"]),
        ("{lines: r.txt}", {}, ["r.txt"]),
        ("{values: [twin, twin]}", {}, ["twin"]),
        ("{rows: s.csv, key: id}", {"s.csv": "id\ntwin\nb\ntwin\n"}, ["s.csv", "twin"]),
        ("{rows: s.csv, key: sample}", {"s.csv": "id\na\n"}, ["s.csv", "sample"]),
        ("{rows: s.csv, types: {n: int}}", {"s.csv": "n\n1\nmany\n"}, ["s.csv", "many"]),
        ("{rows: s.csv, files: [r1]}", {"s.csv": "r1\ngone.fq\n"}, ["gone.fq"]),
        ("{dataset: never/ran}", {}, ["never"]),
    ],
)
def test_a_bad_input_is_refused_before_anything_runs(project, source, files, words):
    project.files(files)
    project.workflow(SHOW, source=source, run="note ran")
    project.run(code=2).says(*words)
    assert project.ledger() == []


def test_an_optional_input_may_be_empty_and_the_run_says_so(project):
    project.workflow("""
        inputs:
          docs: {path: d/*.png, optional: true}
        steps:
          copy: {each: {doc: docs}, run: cat $doc}
          count: {all: {xs: copy}, run: echo "$(ls $xs | wc -l) $(wc -l < $xs.list)"}
    """)
    assert project.run().says("copy").executed == {"count": 1}
    assert project.cat("count") == "0 0\n"


def test_dash_i_replaces_a_pattern_or_a_path(project):
    project.files({"d/a.txt": "", "other/b.txt": "", "other/r.csv": "id\nc\n"})
    project.workflow("""
        inputs:
          docs: d/*.txt
          table: {rows: absent.csv, key: id}
        steps:
          show: {each: {doc: [docs, table]}, run: echo $key}
    """)
    project.run("-i", "docs=other/*.txt", "-i", "table=other/r.csv")
    assert project.lines("show") == ["b", "c"]
    project.run("-i", "dosc=other/*.txt", code=2).says("dosc")


def test_paths_are_relative_to_the_file_but_to_the_current_directory_on_the_command_line(project):
    project.files({"sub/d/a.txt": "inner", "d/a.txt": "outer"})
    project.write("sub/w.yaml", SHOW + "    outputs: {o: show}", source="d/*.txt", run="cat $doc")
    project.run("sub/w.yaml")
    assert (project.root / "sub/results/o/a.txt").read_text() == "inner"
    project.run("sub/w.yaml", "-i", "docs=d/*.txt")
    assert (project.root / "sub/results/o/a.txt").read_text() == "outer"


@pytest.mark.parametrize(
    ("where", "expected"),
    [("", ["s1 a ONE", "s2 b TWO"]), (", where: \"meta.site == 'a'\"", ["s1 a ONE"])],
)
def test_a_dataset_is_what_an_earlier_run_stored(project, where, expected):
    project.write("s.csv", "id,site,word\ns1,a,one\ns2,b,two\n")
    earlier = """
        name: tissue
        inputs:
          rows: {rows: s.csv, key: id}
        steps:
          mask: {each: {row: rows}, run: echo $meta_word | tr a-z A-Z}
    """
    project.run(project.write("earlier.yaml", earlier))
    run = 'echo "$key $meta_site $(cat $doc)"'
    assert shown(project, f"{{dataset: tissue/mask{where}}}", run) == expected
    assert project.run().executed == {}


SECTIONS = """[Header]
FileFormatVersion,2

[BCLConvert_Data]
Sample_ID,Lane
a,1
b,2

[Cloud_Settings]
GeneratedVersion,1.2

[Cloud_Data]
Sample_ID,ProjectName,LibraryName
c,p,l
"""


@pytest.mark.parametrize("line_end", ["\n", ",,\r\n"])
def test_a_sheet_in_sections_gives_the_one_that_has_the_named_columns(project, line_end):
    project.write("s.csv", SECTIONS.replace("\n", line_end).encode())
    workflow = """
        inputs: {rows: {rows: s.csv, key: <key>}}
        steps: {show: {each: {row: rows}, run: echo $key}}
    """
    for key, expected in [("[sample_id, lane]", ["a/1", "b/2"]), ("libraryname", ["l"])]:
        project.workflow(workflow, key=key)
        project.run()
        assert project.lines("show") == expected
    project.workflow(workflow, key="sample_id")
    project.run(code=2).says("`[BCLConvert_Data]` or `[Cloud_Data]` could be the table")


def test_a_row_in_brackets_does_not_end_a_section_unnoticed(project):
    project.workflow("""
        inputs: {rows: {rows: s.csv, key: id}}
        steps: {show: {each: {row: rows}, run: echo "$key"}}
    """)
    project.write("s.csv", "[Data],\nid,index\na,AC\n[blank],\nb,GT\n[Cloud_Settings],\nx,1\n")
    project.run(code=2).says("line 4 has only `[blank]`", "a row or the heading")
    project.edit("s.csv", "[blank],", "[blank],TT")
    for heading in ("[Cloud_Settings],", "[notes]"):
        project.edit("s.csv", "[Cloud_Settings],", heading)
        project.run()
        assert sorted(project.lines("show")) == ["[blank]", "a", "b"]


@pytest.mark.parametrize("how", ["cp new.csv s.csv", "head -9 new.csv > s.csv", "mv new.csv s.csv"])
def test_a_sheet_that_is_saved_during_a_run_never_gives_a_mix(project, how):
    for name, version in ("s", "old"), ("new", "new"):
        project.write(f"{name}.csv", "id,v\n" + "".join(f"r{n},{version}\n" for n in range(60_000)))
    save = f"os.system('cd {project.root} && {how}')"
    project.write(
        "f.py", f"import os\ndef f(row):\n if row['id'] == 'r0': {save}\n return row['v']"
    )
    project.workflow("""
        inputs: {rows: {rows: s.csv, key: id}}
        steps: {v: {each: {row: rows}, python: "f.py:f"}}
    """)
    if how.startswith("mv"):
        project.run("-j", 1)
        assert set(project.lines("v")) == {"old"}
    else:
        project.run("-j", 1, code=2).says("s.csv changed while it was read")


def test_a_command_that_names_nothing_finds_its_row(project):
    project.write("s.csv", "id\na\n")
    project.workflow("""
        inputs: {rows: {rows: s.csv}}
        steps: {found: {each: {row: rows}, run: find . -type f | xargs cat}}
    """)
    project.run()
    assert project.cat("found", "1") == '{"id":"a"}'
