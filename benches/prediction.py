"""How well and how fast `levada predict` foresees runs that it was not fitted on."""

import csv
import gzip
import json
import os
import random
import shutil
import subprocess
import tempfile
import time
from collections import defaultdict
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from statistics import median
from typing import Any

from common import ROOT, new_parser
from recovery import ENVIRONMENT, make_images

Json = dict[str, Any]


@dataclass(frozen=True)
class Bench:
    binary: Path
    data: Path
    scratch: Path
    scale: float

    def levada(self, folder: Path, *words: object) -> Any:
        command = [str(word) for word in (self.binary, *words)]
        done = subprocess.run(command, cwd=folder, env=ENVIRONMENT, capture_output=True, text=True)
        if done.returncode != 0:
            raise SystemExit(f"{' '.join(command)} failed:\n{done.stderr}")
        return json.loads(done.stdout)

    def fresh(self, name: str) -> Path:
        shutil.rmtree(self.scratch / name, ignore_errors=True)
        (self.scratch / name).mkdir()
        return self.scratch / name


def busy_seconds(trace: Json) -> dict[str, float]:
    """For each step of a WfFormat trace, the sum of its tasks' run times, unless that is 0."""
    busy: dict[str, float] = defaultdict(float)
    for task in trace["workflow"]["execution"]["tasks"]:
        busy[task["command"]["program"]] += task["runtimeInSeconds"]
    return {step: seconds for step, seconds in busy.items() if seconds > 0}


def error(predicted: float, actual: float) -> float:
    return abs(predicted / actual - 1)


def traces(bench: Bench) -> None:
    print("From the smaller half of each family's runs to the larger half")
    from_smaller_runs(bench, lambda count: count // 2)
    print("\nFrom all other runs to the largest")
    from_smaller_runs(bench, lambda count: count - 1)


def from_smaller_runs(bench: Bench, known: Callable[[int], int]) -> None:
    """Imports so many of each family's runs, and predicts each of the rest."""
    folder, families = bench.data / "traces/wfformat", defaultdict(list)
    with open(folder / "index.tsv") as index:
        for row in sorted(csv.DictReader(index, delimiter="\t"), key=lambda row: int(row["tasks"])):
            families[row["family"]].append(folder / row["family"] / row["file"])
    del families["nf-core"]  # Eight different pipelines, with one run of each.
    errors: dict[str, list[tuple[float, float, bool]]] = defaultdict(list)
    for family, runs in sorted(families.items()):
        home = bench.fresh("traces")
        bench.levada(home, "import", "--json", *runs[: known(len(runs))])
        for run in runs[known(len(runs)) :]:
            steps = bench.levada(home, "predict", "--json", run)["steps"]
            text = gzip.decompress(run.read_bytes()) if run.suffix == ".gz" else run.read_bytes()
            for name, actual in busy_seconds(json.loads(text)).items():
                step = steps[name]
                ours, plain = step["busy_seconds"], step["baseline_busy_seconds"]
                held = step["low"] <= actual <= step["high"]
                errors[family].append((error(ours, actual), error(plain, actual), held))
    errors["all"] = [one for family in errors.values() for one in family]
    print("| family | steps | median error | least squares | in range |\n" + "| --- " * 5 + "|")
    for family, own in errors.items():
        ours, plain, held = zip(*own, strict=True)
        figures = f"{median(ours):.1%} | {median(plain):.1%} | {sum(held) / len(held):.0%}"
        print(f"| {family} | {len(own)} | {figures} |")


def lay_out(bench: Bench, name: str) -> tuple[Path, list[str], int]:
    """Makes a project with its inputs. Gives the options that name them, and how many there are."""
    folder = bench.fresh(name)
    if name == "copies":
        shutil.copy(ROOT / "benches/workflows/copies.yaml", folder / "levada.yaml")
        count, chance = round(60 * bench.scale), random.Random(1)
        (folder / "blocks").mkdir()
        for number in range(count):
            (folder / f"blocks/{number}.bin").write_bytes(os.urandom(chance.randint(4, 24) << 20))
        return folder, [], count
    ignored = shutil.ignore_patterns("results", ".levada", "slides")
    shutil.copytree(ROOT / "examples" / name, folder, ignore=ignored, dirs_exist_ok=True)
    if name == "montage":
        data = bench.data / "montage"
        return folder, ["-i", f"tiles={data}/tiles/*.fits", "-i", f"header={data}/region.hdr"], 20
    workflow, count = folder / "levada.yaml", round(300 * bench.scale)
    # It uses the packages of this interpreter.
    workflow.write_text(workflow.read_text().replace("pip: [numpy, pillow]\n", ""))
    make_images(bench.data / "histology/tiles", folder / "slides", count)
    return folder, [], count


def real_runs(bench: Bench, names: list[str]) -> None:
    """Predicts from a sample of a tenth of the inputs, then runs the rest."""
    errors = []
    for name in names:
        folder, inputs, count = lay_out(bench, name)
        for slots in (1, 2):
            for made in (".levada", "results"):
                shutil.rmtree(folder / made, ignore_errors=True)
            os.sync()
            options = ["--json", "-j", slots, *inputs]
            said = bench.levada(folder, "predict", "--sample", max(2, count // 10), *options)
            os.sync()
            done = bench.levada(folder, "run", *options)
            print(f"\n{name}, {count} inputs, {slots} slots")
            compare_steps(said, done, bench.levada(folder, "export", "trace"))
            ours, plain, actual = said["seconds"], said["baseline_seconds"], done["seconds"]
            errors.append((error(ours, actual), error(plain, actual)))
            off = ours / actual - 1
            print(
                f"makespan: predicted {ours:.2f} s ({said['low']:.2f} to {said['high']:.2f}),"
                f" simple model {plain:.2f} s, actual {actual:.2f} s, error {off:+.1%}",
                flush=True,
            )
        shutil.rmtree(folder)
    ours, plain = map(median, zip(*errors, strict=True))
    print(f"\nmedian makespan error {ours:.1%}, simple model {plain:.1%}")


def compare_steps(said: Json, done: Json, timeline: Json) -> None:
    busy: dict[str, float] = defaultdict(float)
    for event in timeline["traceEvents"]:
        if event["ph"] == "X":
            busy[event["name"]] += event["dur"] / 1e6
    print(f"{'step':16} {'predicted':>19} {'actual':>19}")
    for name, step in said["steps"].items():
        foreseen = f"{step['activations'] or 0:6} in {step['busy_seconds'] or 0:7.3f} s"
        print(f"{name:16} {foreseen} {done['steps'][name]['executed']:6} in {busy[name]:7.3f} s")


def speed(bench: Bench) -> None:
    """Times predictions of two commands for each of 10,000 files, and a sum."""
    folder, count = bench.fresh("speed"), round(10_000 * bench.scale)
    shutil.copy(ROOT / "benches/workflows/commands.yaml", folder / "levada.yaml")
    (folder / "in").mkdir()
    for number in range(count):
        (folder / f"in/{number}.txt").write_text(f"{number} " * (100 + number % 200))
    bench.levada(folder, "predict", "--json", "--sample", 20)
    for slots in (2, 64):
        seconds = []
        for _ in range(5):
            began = time.perf_counter()
            said = bench.levada(folder, "predict", "--json", "--slots", slots)
            seconds.append(time.perf_counter() - began)
        activations = sum(step["activations"] for step in said["steps"].values())
        print(f"{activations} activations on {slots} slots: predicted in {median(seconds):.3f} s")


def main() -> None:
    parser = new_parser(__doc__)
    parser.add_argument("what", choices=["traces", "runs", "speed"])
    parser.add_argument("--shared", type=Path, default=ROOT.parent / "shared")
    parser.add_argument("--scale", type=float, default=1, help="a factor on the number of inputs")
    parser.add_argument("--only", choices=(workflows := ["tissue", "montage", "copies"]))
    args = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        data = args.shared.resolve() / "data"
        bench = Bench(args.levada, data, Path(scratch), args.scale)
        if args.what == "runs":
            real_runs(bench, [args.only] if args.only else workflows)
        else:
            {"traces": traces, "speed": speed}[args.what](bench)


if __name__ == "__main__":
    main()
