"""How well checkpoint periods follow failures, and what monitoring costs."""

import argparse
import json
import os
import random
import sqlite3
import subprocess
import tempfile
import time
from collections.abc import Callable, Iterator
from contextlib import closing
from pathlib import Path
from typing import Any

from common import ROOT, new_parser

DAY = 86_400
MACHINES = 400
# A machine, and the start and end of its fault in seconds.
Fault = tuple[str, float, float]

FOLLOWED = """
inputs: {ns: {lines: numbers.txt}}
steps:
  total: {each: {n: ns}, python: "total.py:Total"}
outputs: {total: total}
"""
TOTAL = """
import os, time
class Total:
    def __init__(self):
        self.sum, self.ballast = 0, os.urandom(2 << 20)
    def __call__(self, n: int):
        time.sleep(0.01)
        self.sum += n
    def finish(self):
        return self.sum
"""
# Each phase's share of the time, and the mean life of a worker in it.
PHASES = [(0.2, 2.5), (0.45, float("inf")), (0.35, 2.5)]


def real_faults(trace: Path) -> list[Fault]:
    faults: list[Fault] = []
    began: dict[str, list[float]] = {}
    for event in json.loads(trace.read_text()):
        node, moment = event["node_id"], event["event_time"] * DAY
        if event["event_type"] == "fault_start":
            began.setdefault(node, []).append(moment)
        else:
            faults.append((node, began[node].pop(0), moment))
    return faults


def scenarios(faults: list[Fault]) -> Iterator[tuple[str, list[Fault]]]:
    """The log, and three ways in which its rate can shift tenfold midway, each up and down."""
    middle, chance = max(end for _, _, end in faults) / 2, random.Random(1)

    def warped(first: float, second: float) -> list[Fault]:
        def at(moment: float) -> float:
            return min(moment, middle) * first + max(moment - middle, 0) * second

        return [(node, at(start), at(end)) for node, start, end in faults]

    def thinned(dense: list[Fault], rises: bool) -> list[Fault]:
        return [it for it in dense if (it[1] > middle) == rises or chance.random() < 0.1]

    moments = [chance.uniform(0, 2 * middle) for _ in range(1060)]
    independent = [(str(chance.randrange(MACHINES)), start, start + 3600) for start in moments]
    yield "as logged", faults
    yield "second half ten times as fast", warped(1, 0.1)
    yield "first half ten times as fast", warped(0.1, 1)
    yield "independent faults, rising tenfold", thinned(independent, rises=True)
    yield "independent faults, falling tenfold", thinned(independent, rises=False)
    yield "first half thinned to a tenth", thinned(faults, rises=True)
    yield "second half thinned to a tenth", thinned(faults, rises=False)


def replay(args: argparse.Namespace, folder: Path) -> None:
    trace = args.shared / "data/traces/infinitehbd/fault_trace.json"
    for name, faults in scenarios(real_faults(trace)):
        rows = (f"{node},{start},{end}\n" for node, start, end in faults)
        (folder / "faults.csv").write_text("node,start,end\n" + "".join(rows))
        print(f"\n{name}: {len(faults)} faults", flush=True)
        options = ["--machines", str(MACHINES), "--replay", "8,64,256"]
        subprocess.run([args.levada, "import", "faults.csv", *options], cwd=folder, check=True)


class Cluster:
    """A run in `folder`, and one worker at a time."""

    def __init__(self, levada: Path, folder: Path) -> None:
        self.levada, self.folder = levada, folder
        self.run = self.start("run", "--listen", "127.0.0.1", "-j", "0")
        while not (folder / ".levada/join").exists() and self.run.poll() is None:
            time.sleep(0.01)
        self.worker = self.new_worker()

    def start(self, *words: str) -> subprocess.Popen[bytes]:
        return subprocess.Popen([self.levada, *words], cwd=self.folder, stderr=subprocess.DEVNULL)

    def new_worker(self) -> subprocess.Popen[bytes]:
        return self.start("worker", "--join", ".levada/join", "--home", "worker", "-j", "1")

    def replace_worker(self) -> None:
        self.worker.kill()
        self.worker.wait()
        self.worker = self.new_worker()

    def ask(self, *words: str) -> str:
        command = [str(self.levada), *words]
        return subprocess.run(command, cwd=self.folder, capture_output=True, text=True).stdout

    def close(self) -> None:
        for process in (self.run, self.worker):
            process.kill()
            process.wait()


def follow(args: argparse.Namespace, folder: Path) -> None:
    count, chance = int(args.seconds * 75), random.Random(1)
    (folder / "levada.yaml").write_text(FOLLOWED)
    (folder / "total.py").write_text(TOTAL)
    (folder / "numbers.txt").write_text("".join(f"{n}\n" for n in range(1, count + 1)))
    print("second  life  kills  MTBF s  cost ms  period s")
    with closing(Cluster(args.levada, folder)) as cluster:
        began, kills, phase_end, shown = time.monotonic(), 0, 0.0, 0.0
        for share, life in PHASES:
            phase_end += share * args.seconds
            death = time.monotonic() + life * chance.uniform(0.8, 1.4)
            while (now := time.monotonic() - began) < phase_end and cluster.run.poll() is None:
                if time.monotonic() >= death:
                    cluster.replace_worker()
                    kills, death = kills + 1, time.monotonic() + life * chance.uniform(0.8, 1.4)
                if now >= shown + args.seconds / 30:
                    shown = now
                    why = json.loads(cluster.ask("why", "total", "--json"))
                    print(f"{now:6.0f} {life:5.1f} {kills:6} {figures(why)}", flush=True)
                time.sleep(0.02)
        if cluster.run.wait() != 0:
            raise SystemExit(f"the run failed:\n{cluster.ask('status')}")
        total = int(cluster.ask("cat", "total"))
        print(cluster.ask("history", "steps"), end="")
    if total != count * (count + 1) // 2:
        raise SystemExit(f"the sum of 1 to {count} came out as {total}")
    print(f"the sum of 1 to {count} is right after {kills} kills")


def figures(why: dict[str, Any]) -> str:
    if not (period := why.get("period")):
        return ""
    cost, seconds = (period["checkpoint"] or 0) * 1000, period["seconds"]
    return f"{period['mtbf']:7.1f} {cost:8.1f} {seconds:9.2f}  {'#' * min(40, round(seconds * 10))}"


def cpu_seconds(process: int, thread_name: str | None = None) -> float:
    threads = Path(f"/proc/{process}/task").iterdir()
    named = (it for it in threads if thread_name in (None, (it / "comm").read_text().strip()))
    return sum(int((it / "schedstat").read_text().split()[0]) for it in named) / 1e9


def overhead(args: argparse.Namespace, folder: Path) -> None:
    """With full rings, and an ARMA fit due for each, which is the dearest that it gets."""
    (folder / "levada.yaml").write_text("steps: {idle: {run: sleep 1000, checkpoint: 1d}}")
    chance, machine = random.Random(1), f"machines/{os.uname().nodename.split('.')[0]}"
    loads = [f"{machine}/{name}" for name in ("cpu", "memory", "disk-free")]
    for path in [*loads, f"{machine}/uptime", "workers/uptime"]:
        for count in (1024, 63):
            values = (str(chance.random() * (1 if path in loads else 1e6)) for _ in range(count))
            subprocess.run([args.levada, "history", path, "--add", *values], cwd=folder, check=True)
    with closing(Cluster(args.levada, folder)) as cluster:
        time.sleep(0.5)
        gauges = {
            "the supervisor's thread": (cluster.run.pid, "supervisor"),
            "the whole coordinator": (cluster.run.pid, None),
            "the whole worker": (cluster.worker.pid, None),
        }
        before = {name: cpu_seconds(*gauge) for name, gauge in gauges.items()}
        time.sleep(args.seconds)
        for name, gauge in gauges.items():
            print(f"{name}: {(cpu_seconds(*gauge) - before[name]) / args.seconds:.3%} of a core")
    with closing(sqlite3.connect(folder / ".levada/journal.db")) as journal:
        for path, size in journal.execute("SELECT path, length(ring) FROM elements"):
            print(f"{path}: {size:,} bytes")


def main() -> None:
    measures: dict[str, Callable[[argparse.Namespace, Path], None]]
    measures = {"replay": replay, "follow": follow, "overhead": overhead}
    parser = new_parser(__doc__)
    parser.add_argument("measure", choices=measures)
    parser.add_argument("--shared", type=Path, default=ROOT.parent / "shared")
    parser.add_argument("--seconds", type=float, default=100, help="for `follow` and `overhead`")
    args = parser.parse_args()
    args.shared = args.shared.resolve()
    with tempfile.TemporaryDirectory() as folder:
        measures[args.measure](args, Path(folder))


if __name__ == "__main__":
    main()
