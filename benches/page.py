"""How quickly the web page's questions are answered about a large run."""

import http.client
import json
import statistics
import subprocess
import tempfile
import time
import urllib.parse
from pathlib import Path
from typing import Any

from common import memory_mib, new_parser

WORKFLOW = """
inputs:
  samples: {rows: samples.csv, key: [id], types: {depth: int}}
steps:
  score: {each: {row: samples}, python: "score.py:score", allow_failures: 1000}
  total: {all: {scores: score}, python: "score.py:total"}
"""
FILTERS = """
def score(row: dict):
    if row["id"].endswith("7777"):
        raise ValueError(row["id"])
    return row["depth"] * 2

def total(scores):
    return sum(scores)
"""


class Client:
    def __init__(self, port: int, token: str) -> None:
        self.connection = http.client.HTTPConnection("127.0.0.1", port)
        self.headers = {"Authorization": f"Bearer {token}"}

    def ask(self, what: str, **query: object) -> Any:
        path = f"/api/runs/1/{what}?{urllib.parse.urlencode(query)}"
        self.connection.request("GET", path, headers=self.headers)
        response = self.connection.getresponse()
        answer = json.load(response)
        assert response.status == 200, answer
        return answer

    def measure(self, label: str, what: str, **query: object) -> Any:
        times = []
        for _ in range(8):
            began = time.perf_counter()
            answer = self.ask(what, **query)
            times.append((time.perf_counter() - began) * 1000)
        print(f"| {label} | {times[0]:,.0f} ms | {statistics.median(times[1:]):,.0f} ms |")
        return answer


def browse(client: Client, count: int) -> None:
    print("| question | the first time | afterwards |\n| --- | --- | --- |")
    client.measure("the counts", "overview")
    client.measure("the graph", "graph")
    failed = sum(f"{number:07}".endswith("7777") for number in range(count))
    page: dict[str, Any] = {"what": "documents", "stream": "score", "limit": 60}
    assert client.measure("a stream's first page", **page)["total"] == count - failed
    last = client.measure("its last page", **page, offset=count - failed - 60)
    assert len(last["items"]) == 60
    key = last["items"][0]["key"]
    assert client.measure("a search by key", **page, q=key)["total"] == 1
    assert client.measure("a search by meta", **page, q="site=site3 depth>900")["total"] > 0
    client.measure("a preview", "preview", stream="score", key=key)
    lineage = client.measure("a document's lineage", "lineage", stream="score", key=key)
    assert [use["step"] for use in lineage["used_by"]] == ["total"]
    client.measure("an input's lineage", "lineage", stream="samples", key=key)
    failures = client.measure(
        "the failures", "activations", step="score", state="failed", logs="true"
    )
    assert failures["total"] == failed
    whole = client.measure("the timeline", "timeline", buckets=400)
    assert sum(row["activations"] for row in whole["rows"]) == count + 1
    start = whole["to"] / 4
    client.measure("a millisecond of it", "timeline", **{"from": start, "to": start + 0.001})


def main() -> None:
    parser = new_parser(__doc__)
    parser.add_argument("--n", type=int, default=1_000_000, help="documents in each of two streams")
    options = parser.parse_args()
    levada = options.levada
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        (folder / "levada.yaml").write_text(WORKFLOW)
        (folder / "score.py").write_text(FILTERS)
        # The keys come out of order, and no two neighbours have the same meta.
        numbers = (at * 1_000_003 % options.n for at in range(options.n))
        rows = (f"s{number:07},site{number % 7},{number % 997}\n" for number in numbers)
        (folder / "samples.csv").write_text("id,site,depth\n" + "".join(rows))
        subprocess.run([levada, "run", "-q"], cwd=folder, check=True, capture_output=True)
        server = subprocess.Popen([levada, "serve", "-j0"], cwd=folder, stderr=subprocess.DEVNULL)
        try:
            while not (folder / ".levada/join").exists():
                assert server.poll() is None, "the server has ended"
                time.sleep(0.05)
            token = subprocess.check_output([levada, "tokens", "add"], cwd=folder, text=True)
            port = json.loads((folder / ".levada/web").read_text())["port"]
            browse(Client(port, token.strip()), options.n)
            print(f"\nThe server's peak memory: {memory_mib(server.pid):.0f} MiB")
        finally:
            server.terminate()
            server.wait()


if __name__ == "__main__":
    main()
