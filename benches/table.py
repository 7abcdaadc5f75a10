"""Measurements as a Markdown table of medians, with each ratio beside its goal."""

from dataclasses import dataclass
from statistics import median

from goals import INSERT_MEMORY_MIB, WORKLOADS, Workload
from trials import Measurement

HEADINGS = ["workload", "N", "engine", "seconds", "range", "CPU s", "MiB", "ratio", "goal"]


@dataclass(frozen=True)
class Result:
    workload: str
    n: int
    rounds: dict[str, list[Measurement]]  # by engine

    @property
    def goals(self) -> Workload:
        return WORKLOADS[self.workload.partition(",")[0]]

    def values(self, engine: str, field: str) -> list[float]:
        return [one[field] for one in self.rounds[engine] if one.get(field) is not None]

    def typical(self, engine: str, field: str) -> str:
        values = self.values(engine, field)
        return _number(median(values)) if values else ""


def render(results: list[Result]) -> str:
    shown = [each for result in results for each in (result, *_one_changed(result))]
    rows = [HEADINGS, *(_row(result, engine) for result in shown for engine in result.rounds)]
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    rows.insert(1, ["-" * width for width in widths])
    lines = ["| " + " | ".join(map(str.ljust, row, widths)) + " |" for row in rows]
    lines += ["", "Figures are medians. `ratio` is that engine's time divided by Levada's.", ""]
    for result in results:
        if details := WORKLOADS[result.workload].details:
            for engine in result.rounds:
                figures = (f"{field} {result.typical(engine, field)}" for field in details)
                lines.append(f"- {result.workload}, {engine}: {', '.join(figures)}")
    return "\n".join(lines).rstrip()


def _one_changed(result: Result) -> list[Result]:
    """The last run of `rerun`, as a workload of its own. Only its time is measured."""
    if result.workload != "rerun":
        return []
    rounds = {
        engine: [{"seconds": seconds} for seconds in result.values(engine, "seconds_one_changed")]
        for engine in result.rounds
    }
    return [Result("rerun, one changed", result.n, rounds)]


def _row(result: Result, engine: str) -> list[str]:
    seconds = result.values(engine, "seconds")
    ratio = None
    rival = result.goals.rivals.get(engine, "levada")
    if engine != rival and rival in result.rounds:
        ratio = median(seconds) / median(result.values(rival, "seconds"))
    return [
        result.workload,
        f"{result.n:,}",
        engine,
        result.typical(engine, "seconds"),
        f"{_number(min(seconds))}-{_number(max(seconds))}",
        result.typical(engine, "cpu_seconds"),
        result.typical(engine, "peak_rss_mib"),
        "" if ratio is None else f"{ratio:.2f}{rival.removeprefix('levada')}",
        _verdict(result, engine, ratio),
    ]


def _verdict(result: Result, engine: str, ratio: float | None) -> str:
    workload = result.goals
    least = workload.peers.get(engine)
    if result.workload == "insert":
        goal = f"1 per step, under {INSERT_MEMORY_MIB} MiB"
        met = set(result.values(engine, "most_executed_by_a_step")) == {1} and all(
            peak < INSERT_MEMORY_MIB for peak in result.values(engine, "peak_rss_mib")
        )
    elif least is not None and ratio is not None:
        goal, met = f"{least:g}", ratio >= least
    else:
        return ""
    if result.n != workload.n:
        return f"{goal} at N = {workload.n:,}"
    return f"{goal}: {'met' if met else 'MISSED'}"


def _number(value: float) -> str:
    return f"{value:,.0f}" if value >= 100 else f"{value:.3g}"
