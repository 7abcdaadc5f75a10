"""A server's memory with very many waiting runs, and how long it takes to answer one of them.

Each run is started by name, loaded, asks a person and is unloaded, like any other. After its answer
it runs a command.
"""

import http.client
import json
import random
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from typing import Any
from urllib.parse import urlsplit

from common import memory_mib, new_parser, wait_until

FEW = 100
WORKFLOW = """
name: claim
params: {case: [0]}
inputs: {cases: {values: params.case}}
steps:
  review: {each: {x: cases}, ask: {role: clerk, prompt: Pay it, form: {pay: boolean}}}
  settle: {each: {x: cases, verdict: review}, run: echo $x $meta_pay}
"""


class Server:
    def __init__(self, levada: Path, folder: Path, options: list[str]) -> None:
        self.levada, self.folder, self.started = levada, folder, 0
        self.waiting: list[int] = []
        (folder / "levada.yaml").write_text(WORKFLOW)
        self.process = subprocess.Popen(
            [levada, "serve", *options], cwd=folder, stderr=subprocess.DEVNULL
        )

    def connect(self) -> None:
        wait_until((self.folder / ".levada/join").exists)
        self.command("publish")
        self.token = self.command("tokens", "add").strip()
        self.address = urlsplit(self.command("users", "link").strip()).netloc

    def command(self, *words: str) -> str:
        done = subprocess.run([self.levada, *words], cwd=self.folder, capture_output=True)
        if done.returncode != 0:
            sys.exit(done.stderr.decode())
        return done.stdout.decode()

    def request(self, path: str, body: object = None) -> bytes:
        connection = http.client.HTTPConnection(self.address)
        headers = {"Authorization": f"Bearer {self.token}", "Content-Type": "application/json"}
        method, text = ("GET", None) if body is None else ("POST", json.dumps(body))
        connection.request(method, path, text, headers)
        answer = connection.getresponse()
        data = answer.read()
        connection.close()
        if answer.status >= 300:
            sys.exit(f"{path}: {answer.status} {data!r}")
        return data

    def get(self, path: str) -> Any:
        return json.loads(self.request(path))

    def fill(self, count: int) -> None:
        """Returns once so many runs wait."""
        new, began = count - len(self.waiting), time.perf_counter()
        cases = range(self.started, self.started + new)
        (self.folder / "cases").write_text("".join(f"{case}\n" for case in cases))
        self.waiting += map(int, self.command("start", "claim", "--each", "case=cases").split())
        self.started, accepted = self.started + new, time.perf_counter() - began
        while self.get(f"/api/runs/{self.waiting[-1]}")["status"] == "running":
            time.sleep(0.2)
        wait_until(lambda: not self.get("/api/servers")[0]["runs"])
        if self.get("/api/tasks/count")["count"] != count:
            sys.exit("not every run has asked its question")
        asked = time.perf_counter() - began
        print(f"{new} runs started in {accepted:.1f} s; all had asked after {asked:.1f} s")

    def answer(self, run: int) -> tuple[float, float]:
        """The seconds until the answer is acknowledged, and until the run is done."""
        [task] = self.get(f"/api/tasks?run={run}")["tasks"]
        began = time.perf_counter()
        self.request(f"/api/tasks/{task['id']}/answer", {"pay": True})
        acknowledged = time.perf_counter() - began
        while (status := self.get(f"/api/runs/{run}")["status"]) in ("waiting", "running"):
            time.sleep(0.002)
        if status != "done":
            sys.exit(f"run {run} is {status}")
        return acknowledged, time.perf_counter() - began

    def measure(self, samples: int) -> list[float]:
        print(f"with {len(self.waiting)} waiting: ", end="")
        random.Random(1).shuffle(self.waiting)
        times = [self.answer(self.waiting.pop()) for _ in range(samples)]
        medians = [statistics.median(column) * 1000 for column in zip(*times, strict=True)]
        now, peak = memory_mib(self.process.pid, "VmRSS"), memory_mib(self.process.pid)
        print(
            f"answer acknowledged in {medians[0]:.1f} ms, run done in {medians[1]:.1f} ms; "
            f"the server has {now:.0f} MiB, and had at most {peak:.0f}"
        )
        return medians


def main() -> None:
    parser = new_parser(__doc__)
    parser.add_argument("--runs", type=int, default=100_000)
    parser.add_argument("--samples", type=int, default=30, choices=range(1, FEW), metavar="N")
    parser.add_argument("--journal", help="an empty PostgreSQL database [default: SQLite]")
    args = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        shared = ["--journal", args.journal, "--store", ".store"] if args.journal else []
        server = Server(args.levada, Path(folder), shared)
        try:
            server.connect()
            server.fill(FEW)
            few = server.measure(args.samples)
            server.fill(max(args.runs, FEW))
            many = server.measure(args.samples)
            print(f"ratios: {many[0] / few[0]:.2f} acknowledged, {many[1] / few[1]:.2f} done")
            for command in ("status", "runs"):
                began = time.perf_counter()
                server.command(command)
                print(f"levada {command}: {(time.perf_counter() - began) * 1000:.0f} ms")
        finally:
            server.process.terminate()
            server.process.wait()


if __name__ == "__main__":
    main()
