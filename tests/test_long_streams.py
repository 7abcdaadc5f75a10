"""Streams so long that what waits in gathers, joins and results is packed."""

import csv

import pytest

# More than twice as many as are kept loose.
COUNT = 17_000
KEYS = [n * 7919 % COUNT for n in range(COUNT)]


@pytest.fixture
def rows(project):
    project.write("rows.csv", "id,lot\n" + "".join(f"r{n},{n % 3}\n" for n in KEYS))
    project.write("rates.csv", "id\nr5\n")
    project.write(
        "steps.py",
        """
        from levada import Document

        def number(row: dict):
            return int(row["id"][1:])

        def listed(numbers: list[Document]):
            return " ".join(f"{it.key}:{it.meta['lot']}" for it in numbers)

        def ends(numbers, meta):
            return f"{meta} {len(numbers)} {numbers[0]} {numbers[5000]} {numbers[-1]}"

        def pair(number: int, rate, late: str, meta):
            return {"lot": meta["lot"], "number": number, "rated": bool(rate)}
        """,
    )
    return project


def test_gathers_keep_their_order_and_meta_and_are_reused(rows):
    rows.workflow("""
        inputs: {rows: {rows: rows.csv, key: [id]}}
        steps:
          number: {each: {row: rows}, python: "steps.py:number"}
          listed: {all: {numbers: number}, python: "steps.py:listed"}
          ends: {group: {numbers: number}, by: lot, python: "steps.py:ends"}
        outputs: {listed: listed, ends: ends}
    """)
    rows.run()
    expected = {"listed.txt": " ".join(f"r{n}:{n % 3}" for n in range(COUNT))}
    for lot in range(3):
        own = range(lot, COUNT, 3)
        expected[f"ends/{lot}.txt"] = f"{{'lot': '{lot}'}} {len(own)} {lot} {own[5000]} {own[-1]}"
    assert rows.results() == expected

    rows.write("rows.csv", "id,lot\n" + "".join(f"r{n},{n % 3}\n" for n in range(COUNT)))
    assert rows.run().executed == {}


def test_a_join_with_a_short_side_gives_a_table_in_key_order(rows):
    rows.workflow("""
        inputs: {rows: {rows: rows.csv, key: [id]}, rates: {rows: rates.csv, key: [id]}}
        steps:
          number: {each: {row: rows}, python: "steps.py:number"}
          late: {all: {rates: rates}, run: echo late}
          pair:
            each: {number: number, rate: {in: rates, optional: true}}
            with: {late: late}
            python: steps.py:pair
        outputs: {pairs.csv: pair}
    """)
    rows.run()
    assert list(csv.reader(rows.results()["pairs.csv"].splitlines())) == [
        ["key", "lot", "number", "rated"],
        *([f"r{n}", str(n % 3), str(n), str(n == 5).lower()] for n in range(COUNT)),
    ]
