"""What being recoverable costs, and what a crash costs. Needs NumPy and Pillow."""

import json
import os
import random
import shutil
import statistics
import subprocess
import sys
import tempfile
import time
from contextlib import suppress
from pathlib import Path

from PIL import Image

from common import ROOT, new_parser

TISSUE = ROOT / "examples/tissue"
# When the first, second and third fault come, as shares of an undisturbed run's time.
MOMENTS = {"early": (0.1, 0.15, 0.2), "midway": (0.45, 0.5, 0.55), "late": (0.8, 0.85, 0.9)}
# The pools get the settings that Levada gives its filters, so that only the engines differ. One row
# shows what those for the allocator are worth.
ALLOCATOR = {"MALLOC_MMAP_THRESHOLD_": "33554432", "MALLOC_TRIM_THRESHOLD_": "268435456"}
ENVIRONMENT = {
    "PATH": f"{Path(sys.executable).parent}:{os.defpath}",
    "OMP_NUM_THREADS": "1",
    "OPENBLAS_NUM_THREADS": "1",
    **ALLOCATOR,
    "PYTHONDONTWRITEBYTECODE": "1",
}
# Added to the `small` workflow: its first function says when a process first calls it.
FIRST_CALL = """
import functools
@functools.cache
def announce(marker): open(marker, "w").close()
def first(line: str, marker):
    announce(marker)
    return parse(line)
"""


def make_images(tiles: Path, folder: Path, count: int) -> None:
    """Each is a tile, turned or mirrored, and cut at a place that no other is."""
    folder.mkdir(parents=True)
    sources, chance = sorted(tiles.glob("*.png")), random.Random(1)
    for number, place in enumerate(chance.sample(range(48 * 48), count)):
        with Image.open(sources[number % len(sources)]) as tile:
            turned = tile.convert("RGB").transpose(chance.choice(list(Image.Transpose)))
        left, top = divmod(place, 48)
        cut = turned.resize(turned.size, box=(left, top, left + 464, top + 464))
        cut.save(folder / f"{number:04}.png", compress_level=1)


def timed(command: list[str], folder: Path, kill_after: float | None = None) -> float:
    environment = ENVIRONMENT | {"PYTHONPATH": f"{folder}:{ROOT / 'python'}"}
    began = time.perf_counter()
    # `timeout` ends the process with SIGKILL.
    with suppress(subprocess.TimeoutExpired):
        used = environment if sys.executable in command else ENVIRONMENT
        subprocess.run(command, cwd=folder, env=used, check=True, timeout=kill_after)
    return time.perf_counter() - began


class Tissue:
    def __init__(self, levada: Path, images: Path, folder: Path) -> None:
        self.folder = folder
        self.levada = [str(levada), "run", "-q", "-j", "2", "-i", f"slides={images}/*.png"]
        self.pool = [sys.executable, str(ROOT / "benches/tissue_pool.py"), str(images)]
        self.results: dict[str, bytes] = {}

    def run(self, command: list[str], kills: tuple[float, ...] = ()) -> float:
        """The whole time to the results, with a kill at each of these seconds since the start."""
        shutil.rmtree(self.folder, ignore_errors=True)
        shutil.copytree(TISSUE, self.folder, ignore=shutil.ignore_patterns("results", ".levada"))
        # Both use the packages of this interpreter.
        workflow = self.folder / "levada.yaml"
        workflow.write_text(workflow.read_text().replace("pip: [numpy, pillow]\n", ""))
        os.sync()
        seconds = 0.0
        for kill in kills:
            seconds += timed(command, self.folder, kill - seconds)
        seconds += timed(command, self.folder)
        results = {path.name: path.read_bytes() for path in (self.folder / "results").iterdir()}
        self.results = self.results or results
        if results != self.results:
            sys.exit(f"the results in {self.folder} differ from those of the first run")
        return seconds


def overhead(tissue: Tissue, rounds: int) -> float:
    turns = [
        ("levada", tissue.levada),
        ("pool that stores", [*tissue.pool, "--store"]),
        ("pool", tissue.pool),
        ("pool with malloc's defaults", ["env", *(f"-u{it}" for it in ALLOCATOR), *tissue.pool]),
    ]
    times: dict[str, list[float]] = {name: [] for name, _ in turns}
    for _ in range(rounds):
        turns.reverse()
        for name, command in turns:
            times[name].append(tissue.run(command))
    for name, seconds in times.items():
        median, spread = statistics.median(seconds), f"{min(seconds):.2f}-{max(seconds):.2f}"
        extra = median / statistics.median(times["pool"]) - 1
        print(f"{name}: {median:.2f} s ({spread}), {extra:+.1%}", flush=True)
    return statistics.median(times["levada"])


def faults(tissue: Tissue, undisturbed: float) -> None:
    print("| faults | " + " | ".join(MOMENTS) + " |\n" + "| --- " * 4 + "|")
    for count in (1, 2, 3):
        cells = []
        for shares in MOMENTS.values():
            seconds = tissue.run(tissue.levada, tuple(s * undisturbed for s in shares[:count]))
            cells.append(f"{seconds:.1f} s ({seconds / undisturbed - 1:+.1%})")
        print(f"| {count} | " + " | ".join(cells) + " |", flush=True)


def resume(levada: Path, folder: Path, done: int) -> None:
    """The time to the first call after a kill that came when `done` documents were through."""
    (folder / "in").mkdir(parents=True)
    with (folder / "in/records.jsonl").open("w") as records:
        for number in range(done + done // 4):
            records.write(json.dumps({"id": number, "text": f"record {number:08} " * 62}) + "\n")
    workflows, marker = ROOT / "benches/workflows", folder.parent / "called"
    (folder / "small.py").write_text((workflows / "small.py").read_text() + FIRST_CALL)
    workflow = (workflows / "small.yaml").read_text().replace(":parse", ":first")
    (folder / "levada.yaml").write_text(f"params: {{marker: {marker}}}\n{workflow}")

    def start() -> subprocess.Popen[bytes]:
        return subprocess.Popen([levada, "run", "-q", "-j", "2"], cwd=folder, env=ENVIRONMENT)

    def executed() -> int:
        status = subprocess.run([levada, "status", "--json"], cwd=folder, capture_output=True)
        steps = json.loads(status.stdout or "{}").get("steps", {})
        return int(steps.get("measure", {}).get("executed", 0))

    with start() as run:
        while run.poll() is None and executed() < done:
            time.sleep(0.05)
        run.kill()
    before = executed()
    time.sleep(0.2)
    marker.unlink()
    began = time.perf_counter()
    with start() as run:
        while run.poll() is None and not marker.exists():
            time.sleep(0.002)
        seconds = time.perf_counter() - began
    if run.returncode != 0 or not marker.exists():
        sys.exit("the resumed run failed, or the kill came too late")
    print(f"first call after a kill with {before:,} documents done: {seconds:.2f} s", flush=True)


def main() -> None:
    parser = new_parser(__doc__)
    parser.add_argument("part", choices=["overhead", "faults", "resume"])
    parser.add_argument("--tiles", type=Path, default=ROOT.parent / "shared/data/histology/tiles")
    parser.add_argument("--images", type=int, default=866)
    parser.add_argument("--documents", type=int, default=1_000_000)
    parser.add_argument("--rounds", type=int, default=3)
    args = parser.parse_args()
    with tempfile.TemporaryDirectory() as name:
        scratch, levada = Path(name), args.levada
        if args.part == "resume":
            return resume(levada, scratch / "project", args.documents)
        make_images(args.tiles, scratch / "images", args.images)
        tissue = Tissue(levada, scratch / "images", scratch / "project")
        undisturbed = overhead(tissue, args.rounds)
        if args.part == "faults":
            faults(tissue, undisturbed)


if __name__ == "__main__":
    main()
