"""S3 as the place of inputs, results and the store, against a real server."""

import collections
import hashlib
import random
import shutil
import signal
import ssl
import subprocess
import time
from concurrent.futures import ThreadPoolExecutor

import pytest

from harness import files_under, wait_until
from s3 import HOST, KEY_ID, PUBLIC_BUCKET, SECRET, Bucket
from storage import FILL, MIB, STOCK, add_step, assert_intact, filled, flip, gc, size_of, stock

UPPER = """
    name: demo
    inputs: {texts: "<texts>"}
    steps:
      upper: {each: {x: texts}, run: tr a-z A-Z < $x}
    outputs: {upper: upper}
"""
# More than two parts.
LARGE = random.Random(1).randbytes(17 * MIB)


def upper(project, texts):
    project.workflow(UPPER, texts=texts)


def outputs(project, folder="upper"):
    """Maps each result's key to its text."""
    return {name.removesuffix(".txt"): text for name, text in project.results(folder).items()}


def downloads(relay):
    return [path.rpartition("/")[2] for path in relay.take("GET") if "list-type" not in path]


def sha256(data):
    return hashlib.sha256(data).hexdigest()


def settings(project, **values):
    project.write("levada.toml", "".join(f'{name} = "{url}"\n' for name, url in values.items()))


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


@pytest.mark.parametrize("use", ["input", "store", "results"])
def test_wrong_access_is_refused_before_any_work(project, bucket, relay, use):
    def refusal(url, **env):
        project.write("a.txt", "a")
        upper(project, f"{url}/*.txt" if use == "input" else "*.txt")
        settings(project, **({} if use == "input" else {use: url}))
        outcome = project.run(code=2, env=env)
        assert not project.home.exists()
        assert "hush" not in outcome.stderr + outcome.stdout
        return outcome

    refusal(bucket.url, AWS_ACCESS_KEY_ID="", AWS_SECRET_ACCESS_KEY="").says("no S3 credentials")
    refusal(bucket.url, AWS_ENDPOINT_URL=f"http://me:hush@{HOST}:{relay.port}").says("endpoint")
    assert relay.requests == []
    refusal(bucket.url, AWS_SECRET_ACCESS_KEY="hush").says("403", "credentials")
    refusal("s3://no-such-bucket").says("NoSuchBucket")
    refusal(f"gs://{bucket.name}").says("gs://", "s3://")
    relay.close()
    refusal(bucket.url).says(f"no answer from {relay.endpoint}")


def test_profiles_and_anonymous_access(project, bucket):
    public = Bucket(bucket.port, PUBLIC_BUCKET)
    public.put({"a.txt": "open"})
    bucket.put({"a.txt": "closed"})
    project.env |= {"AWS_ACCESS_KEY_ID": "", "AWS_SECRET_ACCESS_KEY": ""}
    keys = f"[lab]\naws_access_key_id = {KEY_ID}\naws_secret_access_key = {SECRET}\n"
    project.write(project.env["AWS_SHARED_CREDENTIALS_FILE"], keys)
    upper(project, f"{bucket.url}/a.txt")
    project.run(env={"AWS_PROFILE": "lab"})
    assert project.lines("upper") == ["CLOSED"]

    project.write("levada.toml", f'[s3]\nendpoint = "{bucket.endpoint}"\nanonymous = true\n')
    project.run(code=2).says("403")
    project.run("-i", f"texts={public.url}/a.txt")
    assert project.lines("upper") == ["OPEN"]


def test_https_needs_a_trusted_certificate(project, bucket, relay):
    key, certificate = project.outside / "key.pem", project.outside / "certificate.pem"
    request = f"""
        openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -subj /CN=test
        -addext subjectAltName=IP:{HOST} -addext basicConstraints=critical,CA:FALSE
    """
    subprocess.run([*request.split(), "-keyout", key, "-out", certificate], check=True)
    relay.tls = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    relay.tls.load_cert_chain(certificate, key)
    bucket.admit(project, relay.endpoint.replace("http:", "https:"))
    bucket.put({"a.txt": "one"})
    upper(project, f"{bucket.url}/*.txt")
    project.run(code=2).says("certificate")
    project.run(env={"SSL_CERT_FILE": str(certificate)})
    assert outputs(project) == {"a": "ONE"}


def test_results_are_kept_in_step(project, bucket, relay):
    project.files({"a.txt": "one", "b b.txt": "two", "c.txt": "three", "d.txt": "four"})
    upper(project, "*.txt")
    settings(project, results=f"{bucket.url}/out")
    project.run()
    assert bucket.texts("out/demo/") == project.results() != {}
    a, b, c, d = (f"out/demo/{name}" for name in project.results())
    relay.take("PUT")
    project.run()
    assert [method for method, _ in relay.requests if method != "GET"] == []
    shutil.rmtree(project.home / "cache")
    project.run()
    assert relay.take("PUT") == []

    bucket.delete(a)
    bucket.put({d: "edited", "out/demo/notes": "mine"})
    project.write("b b.txt", "new")
    (project.root / "c.txt").unlink()
    (project.root / "d.txt").unlink()
    project.run()
    assert bucket.texts() == {a: "ONE", b: "NEW", d: "edited", "out/demo/notes": "mine"}

    bucket.put({c: "mine too"})
    project.write("c.txt", "three")
    project.run(code=1).says(f"{bucket.url}/{c}", "did not write it")
    assert bucket.get(c) == b"mine too"
    bucket.delete(c)
    assert project.run().executed == {}
    assert bucket.get(c) == b"THREE"


def test_only_a_whole_run_of_their_author_removes_results(project, bucket):
    project.files({"a.txt": "one", "b.txt": "two"})
    upper(project, "*.txt")
    settings(project, results=bucket.url)
    project.run()
    before = bucket.texts()
    (project.root / "b.txt").unlink()
    project.run("--until", "upper")
    project.run("--home", project.outside / "other")
    assert bucket.texts() == before
    project.run()
    assert list(bucket.texts().values()) == ["ONE"]


@pytest.fixture
def stocked(project, bucket):
    settings(project, store=f"{bucket.url}/store")
    return stock(project)


def drop_cache(project):
    shutil.rmtree(project.home / "store")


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


def test_every_request_may_fail_once(project, bucket, relay):
    bucket.put({"in/large.bin": LARGE, "in/small.bin": LARGE[:1000]})
    settings(project, store=f"{bucket.url}/store", results=f"{bucket.url}/out")
    project.workflow(
        """
        name: demo
        inputs: {data: <url>/in/*.bin}
        steps: {copy: {each: {x: data}, run: cat $x > c.bin, out: c.bin}}
        outputs: {copy: copy}
        """,
        url=bucket.url,
    )
    seen = collections.Counter()

    def meddle(method, path):
        seen[method, path] += 1
        faults = ["busy", "cut", "drop"] if method == "GET" else ["busy", "lose"]
        return dict(enumerate(faults, 1)).get(seen[method, path])

    relay.meddle = meddle
    project.run()
    assert sha256(bucket.get("out/demo/copy/large.bin")) == sha256(LARGE)
    drop_cache(project)
    seen.clear()
    assert sha256(project.levada("cat", "copy", "large").data) == sha256(LARGE)


WAITING = """
    steps:
      first: {run: note begun; await_note go; printf %5000s first; note made}
"""


def test_an_outage_pauses_the_run(project, bucket, relay):
    settings(project, store=f"{bucket.url}/store")
    project.workflow(WAITING)
    running = project.start()
    project.await_note("begun")
    relay.close()
    project.note("go")
    project.await_note("made")
    time.sleep(3)
    assert running.process.poll() is None
    relay.listen()
    running.wait().says("waiting up to 10 minutes")
    drop_cache(project)
    assert project.cat("first") == "first".rjust(5000)


@pytest.mark.parametrize(("method", "fault"), [("PUT", "drop"), ("PUT", "hang"), ("GET", "busy")])
def test_an_interruption_ends_an_outage(project, bucket, relay, method, fault):
    bucket.put({"in/a.txt": "a" * 100})
    settings(project, store=f"{bucket.url}/store")
    upper(project, f"{bucket.url}/in/*.txt")

    def is_hit(kind, path):
        return kind == method and path.endswith((".pack", ".txt"))

    relay.meddle = lambda *request: is_hit(*request) and fault
    running = project.start()
    wait_until(lambda: any(is_hit(*request) for request in relay.requests), "the outage is met")
    running.signal(signal.SIGINT)
    running.wait(130)
    relay.meddle = lambda *_: None
    assert project.run().executed == {"upper": 1}
