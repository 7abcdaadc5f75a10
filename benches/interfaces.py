"""The same work through each way of starting it, and the API's lists among many runs."""

import json
import statistics
import subprocess
import tempfile
import time
from collections.abc import Callable
from contextlib import ExitStack
from functools import partial
from pathlib import Path

from cluster import LISTEN
from common import new_parser, wait_until
from waiting import Server

WORKFLOW = """
name: echoes
params: {word: a}
inputs: {ns: {lines: n.txt}}
steps:
  say: {each: {n: ns}, run: echo $word $n}
  count: {all: {lines: say}, run: echo $word}
outputs: {count: count}
"""
LISTS = ["runs", "runs?limit=1000", "runs?workflow=echoes", "runs/1", "tasks", "tasks?limit=1000"]
LISTS += ["tasks/count", "workflows", "workers", "servers"]


def report(label: str, work: Callable[[], object], rounds: int) -> None:
    times = []
    for _ in range(rounds):
        began = time.perf_counter()
        work()
        times.append(time.perf_counter() - began)
    print(f"| {label} | {statistics.median(times) * 1000:,.1f} ms |", flush=True)


class Ways:
    """Each run has a param of its own, so nothing is reused."""

    def __init__(self, server: Server, stack: ExitStack) -> None:
        self.server, self.stack, self.runs = server, stack, 0

    def word(self) -> str:
        self.runs += 1
        return f"w{self.runs}"

    def spawn(self, *words: object) -> subprocess.Popen[bytes]:
        command = [str(word) for word in (self.server.levada, *words)]
        process = subprocess.Popen(command, cwd=self.server.folder, stderr=subprocess.DEVNULL)
        self.stack.callback(process.kill)
        return process

    def run(self) -> None:
        self.server.command("run", "--home", "local", "-p", f"word={self.word()}")

    def submit(self) -> None:
        self.server.command("submit", "--wait", "-p", f"word={self.word()}")

    def api(self) -> None:
        body = {"params": {"word": self.word()}}
        run = json.loads(self.server.request("/api/workflows/echoes/runs", body))["run"]
        began = time.perf_counter()
        while (status := self.server.get(f"/api/runs/{run}")["status"]) == "running":
            time.sleep(0.002 + (time.perf_counter() - began) / 50)
        assert status == "done", status

    def two_workers(self) -> None:
        word = self.word()
        run = self.spawn("run", *LISTEN, "--home", word, "-p", f"word={word}")
        join = self.server.folder / word / "join"
        wait_until(join.exists)
        for name in "ab":
            self.spawn("worker", "--join", join, "--home", f"{word}{name}", "-j", 1)
        assert run.wait() == 0


def main() -> None:
    parser = new_parser(__doc__)
    parser.add_argument("--commands", type=int, nargs="*", default=[1, 10_000])
    parser.add_argument("--runs", type=int, default=10_000, help="waiting ones, for the lists")
    parser.add_argument("--rounds", type=int, default=3)
    args = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder, ExitStack() as stack:
        server = Server(args.levada, Path(folder), ["-j", "2"])
        stack.callback(server.process.wait)
        stack.callback(server.process.terminate)
        server.connect()
        (server.folder / "levada.yaml").write_text(WORKFLOW)
        ways = Ways(server, stack)
        for count in args.commands:
            (server.folder / "n.txt").write_text("".join(f"{n}\n" for n in range(count)))
            server.command("publish")
            for way in (ways.run, ways.submit, ways.api, ways.two_workers):
                report(f"{count:,} commands, {way.__name__}", way, args.rounds)
        if args.runs:
            server.fill(args.runs)
            for path in [*(f"/api/{it}" for it in LISTS), "/metrics"]:
                report(f"GET {path}", partial(server.request, path), args.rounds)


if __name__ == "__main__":
    main()
