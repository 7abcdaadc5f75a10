"""Writes a random reference, and the reads that samples.csv names, with known variants."""

import csv
import gzip
import random
from pathlib import Path

HERE = Path(__file__).parent
GENOME, FRAGMENT, READ, PAIRS = 3000, 300, 100, 400
ERROR_RATE = 0.002
COMPLEMENT = str.maketrans("ACGT", "TGCA")

# For each sample: a position from 1, and how many of its two copies have another base there.
PLANTED: dict[str, dict[int, int]] = {
    "wild": {},
    "m2": {700: 2, 1500: 1},
    "m10": {700: 1, 1100: 2, 2300: 1},
}


def chromosome(reference: str, variants: dict[int, int], copy: int) -> str:
    bases = list(reference)
    for position, copies in variants.items():
        if copy < copies:
            bases[position - 1] = bases[position - 1].translate(COMPLEMENT)
    return "".join(bases)


def record(name: str, bases: str, chance: random.Random) -> str:
    read = "".join(chance.choice("ACGT") if chance.random() < ERROR_RATE else b for b in bases)
    return f"@{name}\n{read}\n+\n{'I' * len(read)}\n"


def write_lane(row: dict[str, str], reference: str) -> None:
    lane = f"{row['sample']}.{row['lane']}"
    chance = random.Random(lane)
    copies = [chromosome(reference, PLANTED.get(row["sample"], {}), copy) for copy in (0, 1)]
    records: dict[str, list[str]] = {"r1": [], "r2": []}
    for pair in range(PAIRS):
        start = chance.randrange(GENOME - FRAGMENT + 1)
        fragment = chance.choice(copies)[start : start + FRAGMENT]
        reverse = fragment.translate(COMPLEMENT)[::-1]
        for column, strand in zip(records, chance.sample([fragment, reverse], 2)):
            records[column].append(record(f"{lane}.{pair}", strand[:READ], chance))
    for column, texts in records.items():
        if row[column]:
            (HERE / row[column]).write_bytes(gzip.compress("".join(texts).encode(), mtime=0))


def main() -> None:
    reference = "".join(random.Random(1).choices("ACGT", k=GENOME))
    (HERE / "data").mkdir(exist_ok=True)
    (HERE / "data/reference.fa").write_text(f">chr1\n{reference}\n")
    with open(HERE / "samples.csv", newline="") as sheet:
        for row in csv.DictReader(sheet):
            write_lane(row, reference)


if __name__ == "__main__":
    main()
