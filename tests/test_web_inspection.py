"""The endpoints that show one run."""

import gzip
import io
import random
from functools import partial

import numpy as np
import pytest
from PIL import Image

from api import review
from harness import wait_until

SAMPLES = """
    inputs:
      samples: {rows: samples.csv, key: [id], types: {depth: int}}
    steps:
      copy: {each: {row: samples}, python: "f.py:copy"}
      by_site: {group: {rows: copy}, by: site, python: "f.py:count"}
      total: {all: {rows: copy}, python: "f.py:count"}
      share: {each: {row: copy}, with: {whole: total}, python: "f.py:copy"}
"""
FILTERS = """
    def copy(row: dict):
        return row

    def count(rows):
        return len(list(rows))
"""


def keys(listing):
    return [item["key"] for item in listing["items"]]


def names(documents):
    return [(document["stream"], document["key"]) for document in documents]


def users(lineage):
    """For each step that took a document: how often, and under which keys first."""
    return {
        use["step"]: (use["count"], sorted(one["key"] for one in use["activations"]))
        for use in lineage["used_by"]
    }


def write_samples(project, count):
    chance = random.Random(count)
    rows = [(f"s{n}", chance.choice(["Évora", "Faro"]), chance.randrange(20)) for n in range(count)]
    lines = [",".join(map(str, row)) for row in chance.sample(rows, count)]
    project.files({"samples.csv": "\n".join(["id,site,depth", *lines]), "f.py": FILTERS})
    project.workflow(SAMPLES)
    return rows


def test_documents_are_paged_in_key_order_and_found_by_key_and_meta(project, site):
    rows = write_samples(project, 3000)
    project.run()
    site.serve()
    searches = {
        "": lambda key, place, depth: True,
        "S29": lambda key, place, depth: "s29" in key,
        "évora s1": lambda key, place, depth: place == "Évora" and "s1" in key,
        "site=faro depth>=9": lambda key, place, depth: place == "Faro" and depth >= 9,
        "depth!=3 depth<5": lambda key, place, depth: depth != 3 and depth < 5,
        "colour=red": lambda key, place, depth: False,
    }
    for stream in ("samples", "share"):
        for search, fits in searches.items():
            expected = [row[0] for row in rows if fits(*row)]
            listing = site.get("runs/1/documents", stream=stream, q=search, offset=50, limit=70)
            assert (listing["total"], keys(listing)) == (len(expected), expected[50:120]), search
    listing = site.get("runs/1/activations", step="copy", state="executed", q="s299", offset=9)
    assert (listing["total"], keys(listing)) == (11, ["s2998", "s2999"])

    whole = site.get("runs/1/timeline", buckets=50)
    [row] = whole["rows"]
    assert (row["activations"], row["bars"]) == (6003, [])
    load = sum(value for step in row["load"] for value in step["values"])
    width = (whole["to"] - whole["from"]) / 50
    assert load * width == pytest.approx(row["busy_seconds"], abs=0.1 * width)


def test_lineage_leads_both_ways(project, site):
    rows = write_samples(project, 20)
    project.run()
    site.serve()
    one = site.get("runs/1/lineage", stream="copy", key="s7")
    assert names(one["made_by"]["inputs"][0]["documents"]) == [("samples", "s7")]
    assert users(one) == {"by_site": (1, [rows[7][1]]), "total": (1, [""]), "share": (1, ["s7"])}
    total = site.get("runs/1/lineage", stream="total")
    [taken] = total["made_by"]["inputs"]
    assert (taken["count"], names(taken["documents"])[:2]) == (20, [("copy", "s0"), ("copy", "s1")])
    assert users(total)["share"][0] == 20
    assert "samples.csv" in site.get("runs/1/lineage", stream="samples", key="s7")["source"]


def test_lineage_follows_rounds_and_inner_workflows(project, site):
    project.workflow("""
        inputs: {start: {values: [a, b]}}
        steps:
          grow:
            each: {x: [start, grow]}
            run: |
              (cat "$x" || echo "$x") > out; echo more >> out
              echo "{\\"lines\\": $(wc -l < out)}" > .meta.json
            out: out
            until: meta.lines == 4
          split: {each: {x: grow}, run: 'split -l 2 "$x" part-', out: "part-*"}
          inner: {each: {x: grow}, workflow: per_key.yaml}
    """)
    project.write(
        "per_key.yaml",
        """
        steps:
          cut: {each: {x: x}, run: 'split -l 2 "$x" part-', out: "part-*"}
          sum: {all: {xs: cut}, run: 'wc -l < "$xs.list"'}
        """,
    )
    project.run()
    site.serve()

    def lineage(stream, key, **query):
        return site.get("runs/1/lineage", stream=stream, key=key, **query)

    listed = site.get("runs/1/documents", stream="grow")["items"]
    assert [(it["key"], it["round"]) for it in listed] == [("a", 3), ("b", 3)]
    assert users(lineage("grow", "a", round=1)) == {"grow": (1, ["a"])}
    last = lineage("grow", "a")
    assert last["made_by"]["inputs"][0]["documents"][0]["round"] == 2
    assert (set(users(last)), names(last["aliases"])) == ({"split"}, [("inner/x", "a")])
    assert names([lineage("inner/x", "a")["alias_of"]]) == [("grow", "a")]
    assert users(lineage("inner/cut", "b/part-ab")) == {"inner/sum": (1, ["b"])}
    inner_sum = lineage("inner/sum", "b")
    parts = [("inner/cut", "b/part-aa"), ("inner/cut", "b/part-ab")]
    assert names(inner_sum["made_by"]["inputs"][0]["documents"]) == parts
    assert names(inner_sum["aliases"]) == [("inner", "b")]


def test_a_live_run_is_followed_with_its_logs(project, site):
    project.workflow("""
        inputs: {numbers: {values: [3, 1, 2]}}
        steps:
          work:
            each: {n: numbers}
            run: |
              echo "at $n" >&2
              until [ "$(noted "go $n")" = 1 ]; do sleep 0.01; done
              test "$n" != 2
    """)
    site.serve()
    project.note("go 3")
    run = project.start("-j", "3")

    def documents():
        return keys(site.get("runs/1/documents", stream="work"))

    def running():
        return [one["key"] for one in site.get("runs/1/overview")["running"]]

    wait_until(lambda: site.get("runs")["runs"], "the run has begun")
    wait_until(lambda: documents() == ["3"] and "1" in running(), "one is done")
    wait_until(
        lambda: "at 1" in str(site.get("runs/1/activation", step="work", key="1")["log"]),
        "its log shows",
    )
    assert site.get("workers")["workers"] == [{"name": "", "runs": [1]}]
    project.note("go 1")
    project.note("go 2")
    run.wait(1)
    assert documents() == ["1", "3"]
    [failed] = site.get("runs/1/activations", step="work", state="failed", logs="true")["items"]
    assert (failed["key"], failed["log"]["text"]) == ("2", "at 2\n")
    [row] = site.get("runs/1/timeline")["rows"]
    bars = {bar["key"]: bar for bar in row["bars"]}
    assert {key: bar["failed"] for key, bar in bars.items()} == {"1": False, "2": True, "3": False}


def test_an_index_starts_over_with_its_run(project, site):
    review(project)
    owner = site.serve(jobs=1).server.owner
    project.levada("submit", "--server", project.home / "join")

    def is_unloaded(tasks):
        run = site.get("runs/1/overview")
        waiting = run["steps"][1]["waiting"]
        return (run["status"], run["server"], waiting) == ("waiting", None, tasks)

    def states(step):
        return [one["state"] for one in site.get("runs/1/activations", step=step)["items"]]

    # Each time that the run is loaded, it writes its lineage anew.
    for tasks, key in [(2, "a"), (1, "b")]:
        wait_until(partial(is_unloaded, tasks), "the run only waits")
        assert states("keep") == ["skipped"] * (2 - tasks)
        task = owner.tasks()[key]
        assert site.get(f"tasks/{task}/documents/0/preview")["text"].startswith(key)
        owner.post(f"/api/tasks/{task}/answer", {"accept": key == "b"})
    owner.await_status(1, "done")
    assert states("keep") == ["skipped", "executed"]
    told = [project.levada("logs", "mask", key, "--json").json[0]["state"] for key in "ab"]
    assert states("mask") == told
    assert keys(site.get("runs/1/documents", stream="keep")) == ["b"]
    assert sum(row["activations"] for row in site.get("runs/1/timeline")["rows"]) == 3


def test_a_cluster_s_run_shows_its_workers(project, servers, site):
    write_samples(project, 5)
    site.serve("--name", "a", *servers.shared, home=servers.join("a").parent)
    servers.submit("a")
    wait_until(lambda: site.get("workers")["waits"], "the lack of a worker is told")
    servers.worker("a", shared=True)
    servers.await_status("a", status="done")
    fleet = site.get("workers")
    [machine], [row] = fleet["machines"], site.get("runs/1/timeline")["rows"]
    assert machine["machine"] == row["machine"] != ""
    assert machine["attempts"] == len(row["bars"]) == 13
    assert users(site.get("runs/1/lineage", stream="total"))["share"][0] == 5
    assert site.get("runs/1/preview", stream="total")["text"] == "5"


def npy(array):
    file = io.BytesIO()
    np.save(file, array)
    return file.getvalue()


def test_previews_suit_what_a_document_holds(project, site):
    colours = np.random.default_rng(1).integers(256, size=(30, 50, 3), dtype=np.uint8)
    ramp = np.arange(-600, 600, dtype=">i2").reshape(30, 40)
    png = io.BytesIO()
    Image.fromarray(colours).save(png, "PNG")
    files = {
        "excel.CSV": '\ufeffname;"a,b"\r\n"x;y";1,5\r\n'.encode(),
        "utf16.tsv": "é\tb\n1\t2\n".encode("utf-16"),
        "long.csv.gz": gzip.compress(b"n\n" + b"1\n" * 100_000),
        "lines.jsonl": b'{"a": 1}\n{"b": "x"}\n',
        "latin.txt": "café".encode("cp1252"),
        "binary.dat": bytes(range(256)),
        "unnamed": png.getvalue(),
        "colours.npy": npy(colours),
        "by_column.npy": npy(np.asfortranarray(colours)),
        "ramp.npy": npy(ramp),
        "small.npy": npy(np.array([[1.5, -2], [3, np.nan]], order="F")),
        "page.html": b"<script>alert(1)</script>",
    }
    project.files({f"in/{name}": content for name, content in files.items()})
    project.workflow("""
        inputs: {files: "in/*"}
        steps:
          folder: {run: "mkdir -p out/a; echo inside > out/a/b.txt", out: out/}
          reader: {each: {x: files}, run: "true"}
          passing: {run: "seq 100", keep: needed}
          last: {with: {x: passing}, run: "true"}
    """)
    project.run()
    site.serve()

    def preview(key):
        return site.get("runs/1/preview", stream="files", key=key)

    def table(key):
        return [preview(key)["columns"], *preview(key)["rows"]]

    def picture(key, **query):
        answer = site.fetch("runs/1/picture", stream="files", key=key, **query)
        assert answer.headers["Content-Type"] == "image/png"
        return np.asarray(Image.open(io.BytesIO(answer.data)))

    assert table("excel") == [["name", "a,b"], ["x;y", "1,5"]]
    assert table("utf16") == [["é", "b"], ["1", "2"]]
    assert table("long") == [["n"], *[["1"]] * 200]
    assert table("lines") == [["a", "b"], ["1", ""], ["", "x"]]
    assert table("small") == [["0", "1"], ["1.5", "-2.0"], ["3.0", "NaN"]]
    assert (preview("latin")["text"], preview("binary")["kind"]) == ("caf\ufffd", "none")
    for key in ("unnamed", "colours", "by_column"):
        assert preview(key)["kind"] == "picture"
        assert (picture(key) == colours).all(), key
    for key in ("colours", "by_column"):
        assert (picture(key, side=20) == colours[::3, ::3]).all(), key
    assert np.abs(picture("ramp")[:, :, 0] - (ramp + 600) / 1199 * 255).max() < 0.51

    html = site.fetch("runs/1/content", stream="files", key="page")
    assert (html.headers.get_content_type(), html.data) == ("text/plain", files["page.html"])
    assert "sandbox" in html.headers["Content-Security-Policy"]
    assert site.get("runs/1/preview", stream="folder")["files"] == [{"path": "a/b.txt", "size": 7}]
    assert site.fetch("runs/1/content", stream="folder", path="a/b.txt").data == b"inside\n"
    site.fetch("runs/1/content", 404, stream="folder", path="../../levada.yaml")
    assert "not kept" in site.get("runs/1/preview", 404, stream="passing")["error"]
    project.write("in/latin.txt", "since then something else")
    assert "changed" in site.get("runs/1/content", 404, stream="files", key="latin")["error"]


def test_bad_questions_and_strangers_are_refused(project, site):
    write_samples(project, 2)
    project.run()
    site.serve()
    for path, status, query, cause in [
        ("runs/2/graph", 404, {}, "no run 2"),
        ("runs/1/documents", 404, {"stream": "x"}, "no stream `x`"),
        ("runs/1/documents", 400, {"stream": "copy", "limit": 1001}, "at most 1000"),
        ("runs/1/documents", 400, {"stream": "copy", "offset": -1}, "offset"),
        ("runs/1/documents", 400, {"stream": "copy", "q": "a " * 17}, "16 terms"),
        ("runs/1/lineage", 404, {"stream": "copy", "key": "s9"}, "copy [s9]"),
        ("runs/1/activations", 400, {"step": "copy", "state": "x"}, "executed, reused"),
        ("runs/1/timeline", 400, {"from": "NaN"}, "seconds"),
        ("runs/1/timeline", 400, {"buckets": 0}, "from 1"),
        ("runs/1/picture", 404, {"stream": "total"}, "not a picture"),
        ("runs/1/content", 400, {}, "stream"),
    ]:
        assert cause in site.get(path, status, **query)["error"]
    for query in ({"from": 1e300}, {"to": -1e300}, {"from": -1e300, "to": 1e300}):
        assert len(site.get("runs/1/timeline", **query)["rows"]) == 1

    ann = site.add_user("ann", "pathologist")
    site.fetch("workers", 403, ann)
    site.fetch("history", 403, ann)
    endpoints = "overview graph timeline activations activation documents lineage preview picture"
    for endpoint in [*endpoints.split(), "content"]:
        refusal = site.get(f"runs/1/{endpoint}", 404, ann, stream="total", step="total")
        assert "no task in it" in refusal["error"]
