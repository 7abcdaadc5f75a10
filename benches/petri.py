"""A Petri net, built and queried by `levada prove` and by Storm. Needs `stormpy` 2."""

import json
import math
import statistics
import subprocess
import time
from pathlib import Path
from xml.etree import ElementTree

import stormpy  # type: ignore[import-not-found]
import stormpy.gspn  # type: ignore[import-not-found]

from common import ROOT, new_parser

# For each net, its queries in DS3 and in Storm's language.
QUERIES = {
    "kanban_4": {
        "P(F dead)": 'P=? [F "deadlock"]',
        "T(out4)": "T=? [F out4>0]",
        "P(F<=10 out4)": "P=? [F<=10 out4>0]",
    },
    "philosophers_12": {
        "T(dead)": 'T=? [F "deadlock"]',
        "P(F eat0)": "P=? [F eat0>0]",
        "P(F<=2 dead)": 'P=? [F<=2 "deadlock"]',
    },
}


def storm(net: Path, rates: Path, queries: list[str], bound: int) -> list[float]:
    """Storm has its default precision, and is told the bound so that it can pack its markings."""
    tree, rate_of = ElementTree.parse(net), json.loads(rates.read_text())
    builder = stormpy.gspn.GspnBuilder()
    builder.set_gspn_name("net")
    for place in tree.iterfind(".//{*}place"):
        tokens = int(place.findtext("{*}initialMarking/{*}text", "0"))
        builder.add_place(bound, tokens, place.attrib["id"])
    for name, rate in rate_of.items():
        builder.add_timed_transition(0, rate, name)
    for arc in tree.iterfind(".//{*}arc"):
        weight = int(arc.findtext("{*}inscription/{*}text", "1"))
        builder.add_normal_arc(arc.attrib["source"], arc.attrib["target"], weight)
    program, _ = stormpy.gspn.build_jani_model(builder.build_gspn())
    properties = stormpy.parse_properties(";".join(queries), program)
    model = stormpy.build_model(program, properties)
    results = [stormpy.model_checking(model, it, only_initial_states=True) for it in properties]
    return [model.nr_states, *(result[model.initial_states[0]] for result in results)]


def levada(binary: Path, net: Path, rates: Path, queries: list[str]) -> list[float]:
    command = [str(binary), "prove", str(net), *queries, "--rates", str(rates), "--json"]
    report = json.loads(subprocess.check_output(command))
    return [report["states"], *(answer["value"] for answer in report["answers"])]


def main() -> None:
    parser = new_parser(__doc__)
    parser.add_argument("net", nargs="?", choices=QUERIES, default="kanban_4")
    parser.add_argument("--shared", type=Path, default=ROOT.parent / "shared")
    parser.add_argument("--rounds", type=int, default=5)
    args = parser.parse_args()
    folder, queries = args.shared / "data/known-answers/nets", QUERIES[args.net]
    net, rates = folder / f"{args.net}.pnml", folder / f"{args.net}.rates.json"
    bound = json.loads((folder / "expected.json").read_text())[args.net]["bound"]
    seconds: dict[str, list[float]] = {"Levada": [], "Storm": []}
    for _ in range(args.rounds):
        start = time.perf_counter()
        ours = levada(args.levada, net, rates, list(queries))
        middle = time.perf_counter()
        theirs = storm(net, rates, list(queries.values()), bound)
        seconds["Levada"].append(middle - start)
        seconds["Storm"].append(time.perf_counter() - middle)
        agree = all(math.isclose(a, b, rel_tol=1e-4) for a, b in zip(ours, theirs, strict=True))
        assert agree, f"{ours} differs from {theirs}"
    for name, times in seconds.items():
        print(f"{name}: {statistics.median(times):.3f} s ({min(times):.3f} to {max(times):.3f})")
    ratio = statistics.median(seconds["Storm"]) / statistics.median(seconds["Levada"])
    print(f"{args.net}: {ratio:.1f}x faster (goal: 2x); markings and values: {ours}")


if __name__ == "__main__":
    main()
