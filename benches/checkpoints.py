"""What checkpoints cost a stateful filter and a command, by period and by the size of the state."""

import shutil
import statistics
import subprocess
import tempfile
import time
from functools import partial
from pathlib import Path

from common import ENVIRONMENT, new_parser

FILTER = """
import os

class Sum:
    def __init__(self, mebibytes):
        self.total, self.ballast = 0, bytearray(os.urandom(mebibytes << 20))

    def __call__(self, n: int, work):
        self.total += n + sum(range(work)) * 0
        self.ballast[:1] = self.ballast[:1] and bytes([n % 256])
        return self.total

    def finish(self):
        return self.total
"""
# It computes for a fixed number of rounds, and saves whenever it has been asked.
COMMAND = """
import os, signal, sys

folder, asked = os.environ.get("checkpoint"), []
signal.signal(signal.SIGUSR1, lambda *_: asked.append(1))
count, work, mebibytes = map(int, sys.argv[1:])
ballast, total = os.urandom(mebibytes << 20), 0
for n in range(count):
    total += n + sum(range(work)) * 0
    if asked:
        asked.clear()
        with open(f"{folder}/state", "wb") as state:
            state.writelines([b"%d %d " % (n, total), ballast])
        open(f"{folder}.saved", "w").close()
print(total, end="")
"""
WORKFLOWS = {
    "filter": "inputs: {{n: {{lines: n.txt}}}}\nparams: {{work: {work}, mebibytes: {mebibytes}}}\n"
    "steps: {{sum: {{each: {{n: n}}, python: 'f.py:Sum', checkpoint: {period}}}}}",
    "command": "steps: {{sum: {{run: python3 c.py {count} {work} {mebibytes}, files: [c.py], "
    "checkpoint: {period}}}}}",
}


def timed(levada: Path, folder: Path, count: int) -> float:
    shutil.rmtree(folder / ".levada", ignore_errors=True)
    call = partial(subprocess.run, cwd=folder, env=ENVIRONMENT, check=True, capture_output=True)
    began = time.perf_counter()
    call([str(levada), "run"])
    seconds = time.perf_counter() - began
    total = call([str(levada), "cat", "sum"]).stdout.split()[0]
    assert int(total) == count * (count - 1) // 2
    return seconds


def main() -> None:
    parser = new_parser(__doc__)
    parser.add_argument("--n", type=int, default=40_000, help="documents, or a command's rounds")
    parser.add_argument("--work", type=int, default=3000, help="additions for each of them")
    parser.add_argument("--rounds", type=int, default=3)
    args = parser.parse_args()
    settings = {0: ["off", "auto", "1s", "100ms"], 64: ["off", "1s"]}
    print("| step | state | checkpoint | seconds | against off |\n| --- | --- | --- | --- | --- |")
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        (folder / "n.txt").write_text("".join(f"{n}\n" for n in range(args.n)))
        (folder / "f.py").write_text(FILTER)
        (folder / "c.py").write_text(COMMAND)
        for kind, workflow in WORKFLOWS.items():
            for mebibytes, periods in settings.items():
                times: dict[str, list[float]] = {period: [] for period in periods}
                for period in periods * args.rounds:
                    holes = {"count": args.n, "work": args.work, "mebibytes": mebibytes}
                    (folder / "levada.yaml").write_text(workflow.format(period=period, **holes))
                    times[period].append(timed(args.levada, folder, args.n))
                medians = {period: statistics.median(own) for period, own in times.items()}
                for period, median in medians.items():
                    state, ratio = (
                        f"{mebibytes} MiB" if mebibytes else "small",
                        median / medians["off"],
                    )
                    print(
                        f"| {kind} | {state} | {period} | {median:.2f} | {ratio:.2f}x |", flush=True
                    )


if __name__ == "__main__":
    main()
