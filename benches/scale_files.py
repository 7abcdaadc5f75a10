"""The cases of `scale.py` that have many files, many steps or many past runs."""

import json
import os
import subprocess
import tempfile
from collections.abc import Callable
from pathlib import Path

from scale_cases import Case

#: A million files take a minute to make and 4 GB of disk, so they are kept for the next time.
PLATES = Path(os.environ.get("LEVADA_BENCH_FILES", Path(tempfile.gettempdir(), "levada-plates")))
WELLS = 1000
#: The documents that go through each of many steps, or each of many runs.
FEW = 10
SOME = 100

FUNCTIONS = """
def length(text: str):
    return len(text)

def total(lengths):
    return sum(lengths)
"""
MORE = """
def more#(text: str):
    return str(int(text) + 1)
"""
# `#` is the step's number, so that no two steps share their work.
ACTIONS = {
    "commands": """run: "awk -v step=# '{ print $1 + 1 }' \\"$text\\"" """,
    "python": 'python: "steps.py:more#"',
}
SUM = """xargs cat < "$parts.list" | awk '{ s += $1 } END { print s }'"""
LOOKING = ("check", "graph", "predict", "runs", "gc", "verify")


def _write(folder: Path, inputs: str, steps: list[str], output: str) -> None:
    lines = [f"inputs: {{texts: '{inputs}'}}", "steps:", *(f"  {step}" for step in steps)]
    (folder / "levada.yaml").write_text("\n".join([*lines, f"outputs: {{x: {output}}}", ""]))
    (folder / "steps.py").write_text(FUNCTIONS)


def _numbers(folder: Path, count: int, first: int = 0, stride: int = 1) -> None:
    folder.mkdir(parents=True, exist_ok=True)
    for at in range(count):
        (folder / f"{at}.txt").write_text(f"{first + at * stride:09}")


def _files(folder: Path, count: int, _: Path) -> None:
    (folder / "in").mkdir()
    for number in range(count // WELLS):
        plate, draft = PLATES / f"p{number}", PLATES / "draft"
        if not plate.exists():
            _numbers(draft, WELLS, number * WELLS)
            draft.rename(plate)
        # Into the page cache, where a smaller case's files are too.
        for well in plate.iterdir():
            well.read_bytes()
        (folder / "in" / plate.name).symlink_to(plate.resolve())
    steps = [
        'length: {each: {text: texts}, python: "steps.py:length"}',
        'total: {all: {lengths: length}, python: "steps.py:total"}',
    ]
    _write(folder, "in/{plate}/{well}.txt", steps, "total")


def _has_total(folder: Path, total: int) -> bool:
    [result] = (folder / "results").glob("x.*")
    return int(result.read_text()) == total


def _steps(shape: str, kind: str) -> Case:
    def lay_out(folder: Path, count: int, _: Path) -> None:
        _numbers(folder / "in", FEW, stride=1_000_000)
        steps = []
        for number in range(count):
            source = f"s{number - 1}" if shape == "chain" and number else "texts"
            action = ACTIONS[kind].replace("#", str(number))
            steps.append(f"s{number}: {{each: {{text: {source}}}, {action}}}")
        _write(folder, "in/*.txt", steps, f"s{count - 1}")
        (folder / "steps.py").write_text("".join(MORE.replace("#", str(n)) for n in range(count)))

    def is_right(folder: Path, count: int) -> bool:
        added = count if shape == "chain" else 1
        return int((folder / "results/x/1.txt").read_text()) == 1_000_000 + added

    return Case(f"{shape}-{kind}", 1000, lay_out, is_right, lambda n: [f"s{n - 1}", "1"], LOOKING)


def _past(failing_every: int) -> Callable[[Path, int, Path], None]:
    def lay_out(folder: Path, count: int, binary: Path) -> None:
        """Each past run had one input changed."""
        steps = [
            """picky: {each: {text: texts}, run: 'grep -v no "$text"'}""",
            f"total: {{all: {{parts: picky}}, run: {json.dumps(SUM)}}}",
        ]
        _write(folder, "in/*.txt", steps, "total")
        _numbers(folder / "in", SOME)
        environment = {"PATH": os.defpath, "LEVADA_LOOK_AHEAD_SECONDS": "0"}
        for number in range(1, count + 1):
            fails = failing_every > 0 and number % failing_every == 0
            (folder / "in/0.txt").write_text(f"no {number}" if fails else str(SOME + number))
            ended = subprocess.run(
                [binary, "run"], cwd=folder, env=environment, capture_output=True, check=False
            )
            if ended.returncode != fails:
                raise SystemExit(f"past run {number} went wrong:\n{ended.stderr.decode()}")
        (folder / "in/0.txt").write_text("-1")

    return lay_out


def _is_past_right(folder: Path, _: int) -> bool:
    return _has_total(folder, sum(range(SOME)) - 1)


CASES = [
    Case(
        "files",
        1_000_000,
        _files,
        lambda folder, count: _has_total(folder, count // WELLS * WELLS * 9),
        lambda count: ["length", f"p{count // WELLS - 1}/500"],
    ),
    *(_steps(shape, kind) for shape in ("chain", "fan") for kind in ACTIONS),
    Case("past-runs", 1000, _past(0), _is_past_right, lambda _: ["picky", "0"], LOOKING),
    Case("past-failures", 1000, _past(10), _is_past_right, lambda _: ["picky", "0"], LOOKING),
]
