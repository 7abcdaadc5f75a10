"""What workers and servers cost, all on this machine. `failover` and `network` need root."""

import itertools
import json
import os
import shutil
import signal
import subprocess
import sys
import tempfile
import time
from contextlib import ExitStack
from pathlib import Path
from typing import Any

from common import ROOT, new_parser, wait_until

MIB = 1 << 20
LISTEN = ["--listen", "127.0.0.1", "-j", "0"]
# The first step holds the rest back until all workers have joined.
GATE = "  gate: {run: 'until [ -e %s/open ]; do sleep 0.005; done'}\n"


class Bench:
    def __init__(self, levada: Path, folder: Path, stack: ExitStack) -> None:
        self.levada, self.folder, self.stack = levada, folder, stack
        self.project = folder / "project"
        self.project.mkdir()

    def start(self, *words: object, hidden: bool = False) -> subprocess.Popen[bytes]:
        hide = ["unshare", "--mount", "sh", "-c", 'mount -t tmpfs none "$0" && exec "$@"']
        command = [*([*hide, self.project] if hidden else []), self.levada, *words]
        process = subprocess.Popen(
            list(map(str, command)),
            cwd=self.folder if hidden else self.project,
            stdout=subprocess.PIPE,
            stderr=subprocess.DEVNULL,
        )
        self.stack.callback(process.kill)
        return process

    def status(self, *words: object) -> Any:
        return json.loads(self.start("status", "--json", *words).communicate()[0] or "{}")

    def run(self, workflow: str, workers: int, hidden: bool = False) -> tuple[float, list[Any]]:
        """The seconds from when all workers are there to the run's exit, and what each moved."""
        (self.project / "levada.yaml").write_text(workflow + GATE % self.folder)
        run, join = self.start("run", *LISTEN), self.project / ".levada/join"
        wait_until(join.exists)
        (self.folder / "join").write_bytes(join.read_bytes())
        words = ["worker", "--join", self.folder / "join", "-j", 1, "--json"]
        crew = [self.start(*words, hidden=hidden) for _ in range(workers)]
        wait_until(lambda: len(self.status().get("workers", [])) == workers)
        time.sleep(1)
        began = time.perf_counter()
        (self.folder / "open").touch()
        if run.wait() != 0:
            sys.exit("the run failed")
        seconds = time.perf_counter() - began
        return seconds, [json.loads(worker.communicate()[0])["bytes"] for worker in crew]

    def lines(self, count: int) -> str:
        (self.project / "n.txt").write_text("".join(f"{n}\n" for n in range(count)))
        return "inputs: {ns: {lines: n.txt}}\nsteps:\n"


def sleeping(bench: Bench) -> None:
    step = "  nap: {each: {n: ns}, with: {g: gate}, run: sleep 1}\n"
    seconds, _ = bench.run(bench.lines(200) + step, 20)
    print(f"200 naps of 1 s on 20 workers: {seconds:.2f} s, {10 / seconds:.1%} of the ideal rate")


def handing_out(bench: Bench) -> None:
    (bench.project / "f.py").write_text("def nothing(n: bytes, g: bytes):\n    return b''\n")
    step = "  nothing: {each: {n: ns}, with: {g: gate}, python: 'f.py:nothing'}\n"
    seconds, _ = bench.run(bench.lines(1_000_000) + step, 4)
    print(f"1,000,000 empty calls on 4 workers: {seconds:.2f} s, {1e6 / seconds:,.0f} a second")


def network(bench: Bench) -> None:
    """Counts all bytes on loopback, so nothing else may use it meanwhile."""
    steps = """
  make: {each: {n: ns}, with: {g: gate}, run: head -c 16M /dev/urandom}
  first: {each: {x: make}, run: cat "$x"; echo 1}
  second: {each: {x: first}, run: cat "$x"; echo 2}
  size: {each: {x: second}, run: wc -c < "$x"}
"""
    counter, made = Path("/sys/class/net/lo/statistics/tx_bytes"), 60 * 3 * 16 * MIB
    for keep in ("needed", "all"):
        (bench.folder / "open").unlink(missing_ok=True)
        shutil.rmtree(bench.project / ".levada", ignore_errors=True)
        before = int(counter.read_text())
        seconds, moved = bench.run(f"keep: {keep}\n{bench.lines(60)}{steps[1:]}", 3, hidden=True)
        sent = int(counter.read_text()) - before
        to_steps = sum(each["from_workers"] + each["from_coordinator"] for each in moved)
        print(
            f"keep: {keep}, {made // MIB} MiB made in {seconds:.1f} s: {to_steps / made:.1%} was "
            f"fetched for a step, and {sent / made:.1%} crossed the network in all"
        )


def failover(bench: Bench) -> None:
    sys.path.insert(0, str(ROOT / "tests"))
    database = __import__("postgres").Postgres()
    bench.stack.callback(database.close)
    shared = ["--journal", database.new_database(), "--store", bench.folder / "store", "-j", 0]
    log = bench.folder / "log"
    step = f"  nap: {{each: {{n: ns}}, run: 'echo $key $(date +%s.%N) >> {log}; sleep 0.05'}}\n"
    (bench.project / "levada.yaml").write_text(bench.lines(400) + step)
    servers = {
        name: bench.start("serve", "--name", name, "--home", bench.folder / name, *shared)
        for name in "ab"
    }
    wait_until(lambda: all((bench.folder / name / "join").exists() for name in servers))
    time.sleep(3)
    bench.start("worker", "--join", bench.folder / "a/join", "-j", 4)
    submit = bench.start("submit", "--wait", "--server", bench.folder / "b/join")
    wait_until(lambda: log.exists() and len(log.read_text().splitlines()) > 100)
    servers[bench.status("--server", bench.folder / "a/join")["server"]].send_signal(signal.SIGKILL)
    if submit.wait() != 0:
        sys.exit("the run failed")
    starts = [line.split() for line in log.read_text().splitlines()]
    times = sorted(float(when) for _, when in starts)
    gap = max(later - earlier for earlier, later in itertools.pairwise(times))
    print(f"a killed server: no activation started for {gap:.2f} s; {len(starts) - 400} ran twice")


PARTS = {part.__name__: part for part in (sleeping, handing_out, network, failover)}


def main() -> None:
    parser = new_parser(__doc__)
    parser.add_argument("parts", nargs="*", metavar="|".join(PARTS))
    args = parser.parse_args()
    os.environ["PATH"] = f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"
    for name in args.parts or PARTS:
        with tempfile.TemporaryDirectory() as folder, ExitStack() as stack:
            PARTS[name](Bench(args.levada, Path(folder), stack))


if __name__ == "__main__":
    main()
