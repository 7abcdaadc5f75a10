"""Arguments are matched by name to a step's inputs and to the params."""

import re
from collections import Counter
from collections.abc import Iterable


def count_words(text: str) -> dict[str, int]:
    return dict(Counter(re.findall(r"\w+", text)))


def commonest(counts: Iterable[dict[str, int]], top: int) -> str:
    total: Counter[str] = Counter()
    for count in counts:
        total.update(count)
    return "".join(f"{word} {times}\n" for word, times in total.most_common(top))
