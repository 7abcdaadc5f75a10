"""Times `levada risk` on a large run, and draws the calibration plot of a job log."""

import json
import subprocess
import tempfile
import time
from pathlib import Path

from common import new_parser
from recovery import ENVIRONMENT

WORKFLOW = """
inputs: {lines: {lines: lines.txt}}
steps:
  parse: {each: {line: lines}, python: "steps.py:parse"}
  double: {each: {line: parse}, python: "steps.py:double"}
  count: {all: {lines: double}, python: "steps.py:count"}
"""
STEPS = """
def parse(line: str) -> str:
    if line.startswith("old") and len(line) > 100:
        raise ValueError("too long")
    return line

def double(line: str) -> str:
    return line * 2

def count(lines: list[str]) -> str:
    return str(len(lines))
"""
SIDE, MARGIN = 320, 56


def timed(binary: Path, folder: Path, *words: str) -> float:
    began = time.perf_counter()
    with (folder / "out.json").open("w") as out:
        done = subprocess.run(
            [binary, *words, "--json"],
            cwd=folder,
            env=ENVIRONMENT,
            stdout=out,
            stderr=subprocess.PIPE,
        )
    if done.returncode != (words[0] == "run"):
        raise SystemExit(done.stderr.decode())
    return time.perf_counter() - began


def time_risk(binary: Path, activations: int) -> None:
    """One line in 100 fails in a first run of a tenth of the size. Then every line is new."""

    def write_lines(prefix: str, count: int) -> None:
        lines = (f"{prefix}{n}{'x' * 100 * (n % 100 == 0)}\n" for n in range(count))
        (folder / "lines.txt").write_text("".join(lines))

    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        (folder / "levada.yaml").write_text(WORKFLOW)
        (folder / "steps.py").write_text(STEPS)
        write_lines("old", activations // 20)
        timed(binary, folder, "run")
        write_lines("new", activations // 2)
        seconds = timed(binary, folder, "risk")
        report = json.loads((folder / "out.json").read_text())
    expected = report["steps"]["parse"]["expected_failures"]
    print(f"{len(report['activations']):,} activations in {seconds:.1f} s")
    print(
        f"expected failures: {expected:,.0f}; lines like those that failed: {activations // 200:,}"
    )


def draw_calibration(binary: Path, log: Path) -> str:
    def x(share: float) -> float:
        return round(MARGIN + share * SIDE, 1)

    def y(share: float) -> float:
        return round(16 + (1 - share) * SIDE, 1)

    scores = json.loads(subprocess.check_output([binary, "risk", "--replay", log, "--json"]))
    parts = ['<rect width="100%" height="100%" fill="white"/>']
    for tick in (tenths / 10 for tenths in range(0, 11, 2)):
        grid = f"M{x(tick)} {y(0)}V{y(1)}M{x(0)} {y(tick)}H{x(1)}"
        parts.append(f'<path d="{grid}" stroke="#e3e3e3"/>')
        parts.append(f'<text x="{x(tick)}" y="{y(0) + 16}" text-anchor="middle">{tick}</text>')
        parts.append(f'<text x="{x(0) - 6}" y="{y(tick) + 4}" text-anchor="end">{tick}</text>')
    parts.append(f'<path d="M{x(0)} {y(0)}L{x(1)} {y(1)}" stroke="#888" stroke-dasharray="4"/>')
    for tenth in scores["calibration"]:
        if tenth["jobs"]:
            across, up = x(tenth["predicted"]), y(tenth["observed"])
            parts.append(f'<circle cx="{across}" cy="{up}" r="4" fill="#1d5fbf"/>')
            parts.append(f'<text x="{across + 8}" y="{up + 8}">{tenth["jobs"]:,} jobs</text>')
    middle = 'text-anchor="middle"'
    parts.append(f'<text x="{x(0.5)}" y="{y(0) + 36}" {middle}>predicted chance of failing</text>')
    parts.append(
        f'<text transform="translate(18 {y(0.5)}) rotate(-90)" {middle}>share that failed</text>'
    )
    size = f'width="{SIDE + 2 * MARGIN + 8}" height="{SIDE + MARGIN + 8}"'
    head = (
        f'<svg xmlns="http://www.w3.org/2000/svg" {size} font-family="sans-serif" font-size="11">'
    )
    return "\n".join([head, *parts, "</svg>"])


def main() -> None:
    parser = new_parser(__doc__)
    parser.add_argument("--activations", type=int, default=1_000_000)
    parser.add_argument("--plot", type=Path, metavar="LOG", help="print this log's plot as SVG")
    options = parser.parse_args()
    if options.plot:
        print(draw_calibration(options.levada, options.plot))
    else:
        time_risk(options.levada, options.activations)


if __name__ == "__main__":
    main()
