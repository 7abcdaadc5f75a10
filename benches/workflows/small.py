import json
from collections.abc import Iterable
from typing import Any

Record = dict[str, Any]


def parse(line: str) -> Record:
    record: Record = json.loads(line)
    return record


def shout(record: Record) -> Record:
    return {"id": record["id"], "text": record["text"].upper()}


def measure(record: Record) -> int:
    return int(record["id"] + record["text"].count("E"))


def total(values: Iterable[int]) -> str:
    numbers = list(values)
    return f"{len(numbers)} {sum(numbers)}"
