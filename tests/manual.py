"""Reads the Markdown pages: their code blocks, command lines, headings and links."""

import re
from dataclasses import dataclass
from pathlib import Path

from harness import REPOSITORY

FENCE = re.compile(r"^( *)```(\w*)(?: title=(\S+))?\n(.*?)^\1```$", re.MULTILINE | re.DOTALL)


@dataclass
class Block:
    place: str
    language: str
    file: str | None
    text: str


class Page:
    def __init__(self, path: Path):
        self.path = path
        self.name = str(path.relative_to(REPOSITORY))
        self.text = path.read_text()
        self.prose = FENCE.sub("", self.text)

    def __repr__(self):
        return self.name

    def blocks(self):
        for found in FENCE.finditer(self.text):
            line = self.text.count("\n", 0, found.start()) + 1
            yield Block(f"{self.name}:{line}", *found.group(2, 3, 4))

    def code_spans(self):
        return re.findall(r"`([^`]+)`", self.prose)

    def command_lines(self):
        """The words after `levada`, wherever a command starts with it."""
        lines = [span.replace("\n", " ") for span in self.code_spans()]
        for block in self.blocks():
            own = block.text.replace("\\\n", " ").splitlines()
            if block.language == "sh":
                lines += [line.split(" #")[0] for line in own]
            else:
                lines += [line[2:] for line in own if line.startswith("$ ")]
        for line in lines:
            for words in re.findall(r"(?:^|[\s(])levada +([^|;&)>]+)", line):
                yield re.sub(r"[][]", "", words).split()

    def anchors(self):
        """As GitHub makes them from the headings."""
        headings = re.findall(r"^#+ (.+)", self.prose, re.MULTILINE)
        return {re.sub(r"[^\w -]", "", text.lower()).replace(" ", "-") for text in headings}

    def relative_links(self):
        targets = re.findall(r"\]\(([^)\s]+)\)", re.sub(r"`[^`]+`", "", self.prose))
        return [target for target in targets if "://" not in target]


def pages(*patterns):
    return [Page(path) for pattern in patterns for path in sorted(REPOSITORY.glob(pattern))]
