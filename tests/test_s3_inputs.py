"""Inputs in S3, against a real server."""

import shutil
from concurrent.futures import ThreadPoolExecutor

from harness import files_under
from s3_projects import outputs, upper
from storage import flip


def downloads(relay):
    return [path.rpartition("/")[2] for path in relay.take("GET") if "list-type" not in path]


def test_only_changed_objects_are_downloaded_and_rerun(project, bucket, relay):
    bucket.put({"raw/a.txt": "one", "raw/b.txt": "two", "raw/c.csv": "no", "raw/d/e.txt": "no"})
    upper(project, f"{bucket.url}/raw/*.txt")
    assert project.run().executed == {"upper": 2}
    assert outputs(project) == {"a": "ONE", "b": "TWO"}
    assert sorted(downloads(relay)) == ["a.txt", "b.txt"]

    assert project.run().executed == {}
    assert downloads(relay) == []

    bucket.put({"raw/b.txt": "new"})
    assert project.run().executed == {"upper": 1}
    assert outputs(project) == {"a": "ONE", "b": "NEW"}
    assert downloads(relay) == ["b.txt"]
    assert sorted(files_under(project.home / "cache/s3").values()) == [b"new", b"one"]

    [copy] = (project.home / "cache/s3").rglob("a.txt")
    flip(copy, 0)
    assert project.run().executed == {}
    assert downloads(relay) == ["a.txt"]


def test_odd_keys_empty_objects_and_markers(project, bucket):
    names = ["a b", "50%25", "x+y", "é雪", "a..b", "q?#&=;$(id)", "sub/deep", "scan[1]"]
    bucket.put({f"raw/{name}.txt": name for name in names})
    bucket.put({"raw/": "", "raw/hollow/": "", "raw/empty.txt": "", "raw/.hidden.txt": "no"})
    upper(project, "local/*")
    assert project.run("-i", f"texts={bucket.url}/raw/**").counts("upper")[0] == len(names) + 1
    for name in names:
        assert project.cat("texts", name) == name
    assert project.cat("texts", "empty") == ""
    for pattern, count in [("raw/*", len(names)), ("raw/scan[1].txt", 1), ("raw/empty.txt", 1)]:
        assert sum(project.run("-i", f"texts={bucket.url}/{pattern}").counts("upper")) == count


def test_a_listing_of_several_pages(project, bucket):
    with ThreadPoolExecutor(4) as pool:
        list(pool.map(bucket.put, ({f"n/{number}.txt": ""} for number in range(1010))))
    project.workflow(
        """
        inputs: {numbers: <url>/n/*.txt}
        steps: {count: {all: {xs: numbers}, run: ls $xs | wc -l}}
        """,
        url=bucket.url,
    )
    project.run()
    assert project.lines("count") == ["1010"]


def test_captures_and_directories(project, bucket):
    bucket.put({"runs/r1/s1_R1.fq": "a", "runs/r1/x/note": "b", "runs/r2/s2_R1.fq": "c"})
    bucket.put({"runs/r2/hollow/": "", "runs/r2/empty": ""})
    project.workflow(
        """
        inputs:
          reads: "<url>/runs/{run}/{sample}_R1.fq"
          runs: <url>/runs/*/
          one: <url>/runs/r1
          whole: <url>
        steps:
          name: {each: {x: reads}, run: echo $meta_sample $(cat $x)}
          list: {each: {d: runs}, run: cd $d; find . -type f | sort}
          note: {each: {d: one}, run: cat $d/x/note}
          top: {each: {d: whole}, run: ls $d}
        """,
        url=bucket.url,
    )
    project.run()
    assert project.lines("name", "r2/s2") == ["s2 c"]
    assert project.lines("list", "r1") == ["./s1_R1.fq", "./x/note"]
    assert project.lines("list", "r2") == ["./empty", "./s2_R1.fq"]
    assert project.cat("note", "r1") == "b"
    assert project.lines("top") == ["runs"]
    bucket.put({"runs/r2/more": "d"})
    assert project.run().executed == {"list": 1, "top": 1}


def test_sheets_and_lines(project, bucket, relay):
    sheet = f"id,reads\nnear,../fq/a.fq\nfar,{bucket.url}/fq/b.fq\n"
    bucket.put({"in/s.csv": sheet, "fq/a.fq": "aa", "fq/b.fq": "bb", "in/l.txt": "x\ny\n"})
    project.files({"local.csv": f"id,reads\nhere,c.fq\nthere,{bucket.url}/fq/b.fq\n", "c.fq": "cc"})
    project.workflow(
        """
        inputs:
          samples: {rows: <url>/in/s.csv, key: id, files: [reads]}
          mixed: {rows: local.csv, key: id, files: [reads]}
          words: {lines: <url>/in/l.txt}
          absent: {lines: <url>/in/none.txt, optional: true}
        steps:
          one: {each: {x: samples.reads}, run: cat $x}
          two: {each: {x: mixed.reads}, run: cat $x $x}
          three: {each: {x: words}, run: cat $x}
        """,
        url=bucket.url,
    )
    project.levada("check")
    project.run("--dry-run")
    assert not project.home.exists()
    project.run()
    assert [project.cat("one", key) for key in ("near", "far")] == ["aa", "bb"]
    assert [project.cat("two", key) for key in ("here", "there")] == ["cccc", "bbbb"]
    assert project.cat("three", "2") == "y"
    downloads(relay)
    assert project.run().executed == {}
    assert downloads(relay) == []

    for cell, complaint in [
        ("gone.fq", f"{bucket.url}/in/gone.fq does not exist"),
        ("../../other/a.fq", "out of the bucket"),
        (project.root / "c.fq", "local file"),
    ]:
        bucket.put({"in/s.csv": f"id,reads\nbad,{cell}\n"})
        project.run(code=2).says(f"{bucket.url}/in/s.csv, line 2", complaint)


def test_a_dry_run_downloads_nothing_and_knows_what_changed(project, bucket, relay):
    bucket.put({"a.txt": "one", "b.txt": "two"})
    upper(project, f"{bucket.url}/*.txt")
    project.run()
    shutil.rmtree(project.home / "cache")
    bucket.put({"b.txt": "new"})
    downloads(relay)
    assert project.run("--dry-run").counts("upper")[1] == 1
    assert downloads(relay) == []
    assert not (project.home / "cache/s3").exists()


def test_an_object_that_changes_after_the_listing(project, bucket, relay):
    bucket.put({"a.txt": "one"})
    relay.meddle = lambda _, path: path.endswith("a.txt") and bucket.put({"a.txt": "two"})
    upper(project, f"{bucket.url}/*.txt")
    project.run(code=2).says(f"{bucket.url}/a.txt changed")
    project.run()
    assert outputs(project) == {"a": "TWO"}
