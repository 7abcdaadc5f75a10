"""The store in S3, against a real server."""

import shutil

import pytest

from harness import files_under
from s3_projects import drop_cache, settings
from storage import FILL, STOCK, add_step, assert_intact, filled, gc, size_of, stock


@pytest.fixture
def stocked(project, bucket):
    settings(project, store=f"{bucket.url}/store")
    return stock(project)


def test_the_local_store_is_only_a_cache(stocked, bucket, relay):
    project, sums = stocked, stocked.results()
    drop_cache(project)
    assert project.run("--dry-run").counts("sum")[1] == 3
    assert not (project.home / "store").exists()
    shutil.rmtree(project.root / "results")
    assert project.run().executed == {}
    assert project.results() == sums
    assert project.cat("small", "b") == filled("small b one", 10000)
    assert project.cat("large", "b") == filled("large b one", 1200000)

    for path in (project.home / "store").rglob("*"):
        if path.is_file() and path.stat().st_size:
            path.write_bytes(bytes(path.stat().st_size))
    assert project.cat("small", "b") == filled("small b one", 10000)
    assert project.cat("large", "b") == filled("large b one", 1200000)

    drop_cache(project)
    add_step(project, "size: {each: {d: folder}, run: cat $d/x $d/y | wc -c}")
    assert project.run().executed == {"size": 3}
    assert project.lines("size", "a") == ["1210000"]


def test_a_rerun_does_not_ask_for_each_document(project, bucket, relay):
    settings(project, store=bucket.url)
    project.workflow(
        """
        inputs: {n: {values: <values>}}
        steps: {large: {each: {n: n}, run: printf %1100000s $n}}
        """,
        values=list(range(24)),
    )
    project.run()
    relay.take("HEAD")
    assert project.run().executed == {}
    assert len(relay.take("HEAD")) < 12


def holders(bucket, text):
    keys = (f"store/{name}" for name in bucket.sizes("store/"))
    return [key for key in keys if text.encode() in bucket.get(key)]


def test_verify_looks_at_s3_and_a_run_mends_it(stocked, bucket):
    project, sums = stocked, stocked.results()
    assert_intact(project)
    [missing], [damaged] = holders(bucket, "large a one"), holders(bucket, "large b one")
    [pack] = holders(bucket, "small c one")
    bucket.delete(missing)
    bucket.put({damaged: bytes(1200000), pack: bucket.get(pack).replace(b"small c", b"small x")})
    assert len(project.levada("verify", "--json", code=1).json["problems"]) == 3
    assert project.run().executed == {"large": 2, "small": 1}
    drop_cache(project)
    assert_intact(project)
    assert project.results() == sums

    bucket.delete(missing)
    assert project.run().executed == {"large": 1}


def test_gc_frees_s3_and_the_cache(stocked, bucket):
    project = stocked
    strangers = {"store/notes.txt": "mine", "store/other/1-0.pack": "mine", "store/draft-1": "mine"}
    bucket.put(strangers)
    project.edit("levada.yaml", "salt: one", "salt: two")
    project.run()
    before = bucket.sizes()
    gc(project, "--dry-run")
    assert bucket.sizes() == before
    gc(project)
    assert holders(bucket, " one\n") == []
    assert strangers.keys() <= bucket.sizes().keys()
    assert size_of(project.home / "store") == 0
    assert project.run().executed == {}
    assert_intact(project)


def test_gc_compacts_packs(project, bucket):
    settings(project, store=f"{bucket.url}/store")
    project.write("bin/fill", FILL, executable=True)
    project.workflow(
        """
        steps:
          both:
            run: fill kept 1000 > a; fill spare 50000 > b
            out: {a: a, b: b}
        """
    )
    project.run()
    gc(project, "--max-size", "10K")
    assert [size < 2000 for name, size in bucket.sizes().items() if ".compact" in name] == [True]
    assert holders(bucket, "spare") == []
    assert project.run().executed == {}
    assert project.cat("both.a") == filled("kept", 1000)
    assert_intact(project)


@pytest.mark.parametrize("place", ["s3", "folder"])
def test_a_store_belongs_to_one_journal(project, bucket, place):
    other, store = ["--home", project.outside / "other"], project.outside / "store"
    project.write("bin/fill", FILL, executable=True)
    project.workflow(STOCK)
    project.run(*other)
    settings(project, store=bucket.url if place == "s3" else store)
    project.run()
    contents = bucket.sizes if place == "s3" else lambda: files_under(store)
    before = contents()
    for command in ("run", "gc", "verify"):
        refused = project.levada(command, *other, code=None).says("belongs to another journal")
        assert refused.code != 0
    bucket.delete("owner") if place == "s3" else (store / "owner").unlink()
    project.levada("run", *other, code=1).says("does not say whose")
    del before["owner"]
    assert contents() == before


def test_a_newer_format_is_refused(project, bucket):
    bucket.put({"format-2": ""})
    settings(project, store=bucket.url)
    project.workflow("steps: {hello: {run: echo hello}}")
    project.run(code=2).says("a newer Levada", bucket.url)
