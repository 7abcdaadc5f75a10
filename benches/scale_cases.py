"""The cases of `scale.py` that have many rows, or gather many documents."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass
from pathlib import Path


@dataclass(frozen=True)
class Case:
    name: str
    size: int
    #: Makes a project of so many items in an empty folder. It is given the binary too.
    lay_out: Callable[[Path, int, Path], None]
    #: Whether the results for so many items are right.
    is_right: Callable[[Path, int], bool]
    #: What `levada why` is asked about, for so many items.
    why: Callable[[int], list[str]]
    #: Further subcommands to time, after the two runs.
    also: tuple[str, ...] = ()


FUNCTIONS = """
def score(row: dict):
    return {"site": row["site"], "score": int(row["depth"]) * 2}

def measure(line: str):
    return {"site": "", "score": int(line.split(",")[2]) * 2}

def total(scores):
    return sum(score["score"] for score in scores)

def share(row: dict, total: int):
    return {"site": row["site"], "score": int(row["depth"]) * 2 if total else 0}

def pair(row: dict, share: dict):
    return {"site": row["site"], "score": share["score"]}
"""
ROWS = "inputs: {rows: {rows: rows.csv}}"
KEYED = "inputs: {rows: {rows: rows.csv, key: [id]}}"
SCORE = 'score: {each: {row: rows}, python: "steps.py:score"}'
TOTAL = 'total: {all: {scores: score}, python: "steps.py:total"}'
SHARE = 'share: {each: {row: rows}, with: {total: total}, python: "steps.py:share"}'


def _key(number: int) -> str:
    """They differ, and are in no order."""
    return f"s{number * 2654435761 % 2**32:08x}"


def _rows(count: int) -> Iterable[str]:
    return (f"{_key(n)},site{n % 1000},{n % 997},lot{n // 4}\n" for n in range(count))


def _total(count: int) -> int:
    return sum(n % 997 * 2 for n in range(count))


def _project(inputs: str, *steps: str, output: str) -> Callable[[Path, int, Path], None]:
    def lay_out(folder: Path, count: int, _: Path) -> None:
        lines = [inputs, "steps:", *(f"  {step}" for step in steps), f"outputs: {{{output}}}"]
        (folder / "levada.yaml").write_text("\n".join(lines) + "\n")
        (folder / "steps.py").write_text(FUNCTIONS)
        with (folder / "rows.csv").open("w") as file:
            file.write("" if "lines:" in inputs else "id,site,depth,lot\n")
            file.writelines(_rows(count))

    return lay_out


def _table_adds_up(folder: Path, count: int) -> bool:
    with (folder / "results/x.csv").open() as table:
        next(table)
        return sum(int(line.rpartition(",")[2]) for line in table) == _total(count)


def _total_is_right(folder: Path, count: int) -> bool:
    (result,) = (folder / "results").glob("x*")
    return int(result.read_text()) == _total(count)


def _grouped(name: str, field: str, group: str) -> Case:
    step = f'sums: {{group: {{scores: score}}, by: {field}, python: "steps.py:total"}}'
    project = _project(KEYED, SCORE, step, output="x.csv: sums")
    return Case(name, 1_000_000, project, _table_adds_up, lambda _: ["sums", group])


CASES = [
    Case(
        "rows",
        10_000_000,
        _project(ROWS, SCORE, output="x.csv: score"),
        _table_adds_up,
        lambda count: ["score", str(count)],
    ),
    Case(
        "keyed-rows",
        10_000_000,
        _project(KEYED, SCORE, output="x.csv: score"),
        _table_adds_up,
        lambda count: ["score", _key(count - 1)],
    ),
    Case(
        "lines",
        10_000_000,
        _project(
            "inputs: {rows: {lines: rows.csv}}",
            'score: {each: {line: rows}, python: "steps.py:measure"}',
            output="x.csv: score",
        ),
        _table_adds_up,
        lambda count: ["score", str(count)],
    ),
    Case(
        "gather",
        1_000_000,
        _project(KEYED, SCORE, TOTAL, output="x: total"),
        _total_is_right,
        lambda _: ["total"],
    ),
    Case(
        "gather-command",
        1_000_000,
        _project(
            KEYED,
            SCORE,
            """total:
    all: {scores: score}
    run: xargs awk -F'[:}]' '{print $3}' < "$scores.list" | awk '{s += $1} END {printf "%d", s}'""",
            output="x: total",
        ),
        _total_is_right,
        lambda _: ["total"],
    ),
    _grouped("large-groups", "site", "site0"),
    _grouped("small-groups", "lot", "lot0"),
    Case(
        "late-with",
        1_000_000,
        _project(KEYED, SCORE, TOTAL, SHARE, output="x.csv: share"),
        _table_adds_up,
        lambda count: ["share", _key(count - 1)],
    ),
    Case(
        "late-join",
        1_000_000,
        _project(
            KEYED,
            SCORE,
            TOTAL,
            SHARE,
            'pair: {each: {row: rows, share: share}, python: "steps.py:pair"}',
            output="x.csv: pair",
        ),
        _table_adds_up,
        lambda count: ["pair", _key(count - 1)],
    ),
]
