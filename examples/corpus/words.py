"""The steps of the corpus workflow."""

import hashlib
import math
import re
from collections import Counter
from collections.abc import Iterable, Iterator

import levada


def words(text: str) -> list[str]:
    return re.findall(r"\w+", text.casefold())


def split(text: str) -> Iterator[object]:
    """Paragraphs with the same words get the same digest."""
    for paragraph in re.split(r"\n\s*\n", text):
        if spelt := " ".join(words(paragraph)):
            digest = hashlib.sha256(spelt.encode()).hexdigest()[:32]
            yield levada.emit(paragraph, meta={"digest": digest})


def first_copy(copies: Iterator[levada.Document]) -> object:
    """A group keeps only the meta that all its members share, so the title is set again."""
    first = next(copies)
    return levada.emit(first.text, meta={"title": first.meta["title"]})


def count(paragraphs: Iterable[str]) -> dict[str, int]:
    return Counter(word for paragraph in paragraphs for word in words(paragraph))


class Rarity:
    """Each word's inverse document frequency."""

    def __init__(self) -> None:
        self.texts = 0
        self.texts_with: Counter[str] = Counter()

    def __call__(self, counts: dict[str, int]) -> None:
        self.texts += 1
        self.texts_with.update(counts.keys())

    def finish(self) -> dict[str, float]:
        return {word: math.log(self.texts / having) for word, having in self.texts_with.items()}


def keywords(counts: dict[str, int], rarity: dict[str, float], top: int) -> list[dict[str, object]]:
    total = sum(counts.values())
    scores = {word: times / total * rarity[word] for word, times in counts.items()}
    ranked = sorted(scores, key=lambda word: (-scores[word], word))
    return [{"word": w, "count": counts[w], "tf_idf": round(scores[w], 4)} for w in ranked[:top]]
