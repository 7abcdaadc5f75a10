"""The manual against the real binary.

A block marked `title=NAME` is a file, and a `console` block is typed into one shell, in order.
Its output must be as shown, apart from times and memory; `…` stands for anything.
"""

import json
import os
import re
import shlex
import subprocess

import pytest

from manual import Page, pages

REFERENCE = pages("docs/*.md")
ALL = [*pages("*.md", "examples/*/README.md", "benches/*.md", "fuzz/*.md"), *REFERENCE]
SESSIONS = [page for page in ALL if "```console" in page.text]
YAML = [
    block
    for page in ALL
    for block in page.blocks()
    if block.language == "yaml" and page not in SESSIONS
]
END_OF_BLOCK = "--- end of block ---\n"


def steady(output):
    """Leaves out what differs from run to run."""
    output = re.sub(r", peak [\d.]+ \w+", "", output)
    return re.sub(r"\b[\d.]+ (µs|ms|s)\b", "TIME", output)


def as_pattern(shown):
    pieces = re.split(r"(?m)^…\n|…", steady(shown))
    return re.compile(".*".join(map(re.escape, pieces)), re.DOTALL)


@pytest.mark.parametrize("page", SESSIONS, ids=repr)
def test_a_session_prints_what_the_page_shows(project, page):
    script, expected = ["exec 2>&1\n"], []
    for block in page.blocks():
        if block.file:
            script.append(f"printf %s {shlex.quote(block.text)} > {block.file}\n")
        elif block.language == "console":
            lines = block.text.splitlines(keepends=True)
            script += [line[2:] for line in lines if line.startswith("$ ")]
            script.append(f"echo {END_OF_BLOCK}")
            expected.append((block, "".join(line for line in lines if not line.startswith("$ "))))
    project.write(project.outside / "session", "".join(script).encode())
    (project.outside / "levada").symlink_to(project.binary)
    path = f"{project.outside}{os.pathsep}{project.env['PATH']}"
    env = {"PATH": path, "TMPDIR": str(project.outside), "LC_ALL": "C.UTF-8"}
    printed = project.levada(wrapper=["bash", project.outside / "session"], env=env).stdout

    for (block, shown), output in zip(expected, printed.split(END_OF_BLOCK)[:-1], strict=True):
        assert as_pattern(shown).fullmatch(steady(output)), f"{block.place} printed:\n{output}"


# What the fragments take for granted.
STREAMS = "slides mask pixels urls texts letters bams records reads index"
INPUTS = {name: "slides/*.png" for name in STREAMS.split()}
INPUTS["samples"] = "{rows: samples.csv, files: [r1]}"
[FILTER] = [
    it.text for page in pages("docs/filters.md") for it in page.blocks() if it.language == "python"
]
FILES = {
    "slides/a.png": "",
    "fastq/a_R1.fq.gz": "",
    "samples.csv": "sample,lane,r1,r2,dose\na,1,slides/a.png,slides/a.png,0.5\n",
    "records.jsonl": "{}\n",
    "environment.yml": "dependencies: [python]\n",
    "data/adapters.fa": "",
    "align/levada.yaml": "params: {quality: 1}\nsteps: {s: {each: {x: reads}, run: id $quality}}",
    "tools/align.cwl": """
        cwlVersion: v1.2
        class: CommandLineTool
        baseCommand: id
        inputs: {reads: File, genome: File, quality: int, adapters: File}
        outputs: {bam: stdout}
    """,
}


def completed(fragment):
    """An indented fragment is some steps. Whatever section it lacks is supplied."""
    text = f"steps:\n{fragment}" if fragment.startswith(" ") else fragment
    steps = re.findall(r"(?m)^  (\w+):", text)
    inputs = ", ".join(f"{name}: {it}" for name, it in INPUTS.items() if name not in steps)
    sections = {"steps": "s: {run: id}", "inputs": inputs, "params": "tolerance: 0.1"}
    for name, content in sections.items():
        if not re.search(f"(?m)^{name}:", text):
            text += f"{name}: {{{content}}}\n"
    return re.sub(r"s3://\S+", "slides/*.png", text)


@pytest.mark.parametrize("block", YAML, ids=lambda block: block.place)
def test_a_workflow_is_valid(project, block):
    project.files(FILES)
    project.write("records", f"#!/usr/bin/env python3\n{FILTER}", executable=True)
    functions = re.findall(r"(\w+\.py):(\w+)", block.text)
    definitions = "".join(f"def {name}(**given): ...\n" for _, name in functions)
    project.files({file: definitions for file, _ in functions})
    project.workflow(completed(block.text).encode())
    project.levada("check")


@pytest.fixture(scope="module")
def options(levada):
    """Maps each command, as a tuple of words, to the spellings of each of its options."""
    found = {}

    def visit(*command):
        text = subprocess.check_output([levada, *command, "-h"], text=True)
        spellings = re.findall(r"(?m)^ {2,6}(?:(-\w)(?:, )?|(?=--))(--[\w-]+)?", text)
        found[command] = [set(filter(None, pair)) for pair in spellings]
        listed = text.partition("Commands:\n")[2].partition("\n\n")[0]
        for name in re.findall(r"(?m)^  (?!help )(\w[\w-]*)", listed):
            visit(*command, name)

    visit()
    return found


def test_every_command_line_has_real_commands_and_options(options):
    lines = [(page, words) for page in ALL for words in page.command_lines()]
    assert len(lines) > 150
    wrong = []
    for page, words in lines:
        command = max((it for it in options if tuple(words[: len(it)]) == it), key=len)
        if command == ("cwl",):  # What follows the document is its inputs.
            words = " ".join(words).partition("DOCUMENT")[0].partition(".cwl")[0].split()
        given = {word.split("=")[0] for word in words if re.match("--?[a-z]", word)}
        is_unknown = not command and words[0][0].islower()
        if is_unknown or not given <= set().union(*options[command]):
            wrong.append(f"{page}: levada {' '.join(words)}")
    assert wrong == []


def code_words(page):
    code = [*page.code_spans(), *(block.text for block in page.blocks())]
    return set(re.findall(r"[\w-]+", " ".join(code)))


def test_every_command_and_option_is_in_the_reference(options):
    words = [code_words(page) for page in REFERENCE]
    [overview] = [code_words(page) for page in pages("docs/cli.md")]
    missing = [command[0] for command in options if command and command[0] not in overview]
    for command, own in options.items():
        about = set().union(*(it for it in words if it.issuperset(command)))
        assert len(own) >= 4, command
        unshared = [it for it in own if not command or it not in options[()]]
        missing += [" ".join([*command, *it]) for it in unshared if not it & about]
    assert not missing, "\n".join(missing)


def property_names(schema):
    if isinstance(schema, dict):
        yield from schema.get("properties", ())
        schema = list(schema.values())
    if isinstance(schema, list):
        for part in schema:
            yield from property_names(part)


def test_every_key_of_a_workflow_is_in_the_reference(project):
    keys = set(property_names(json.loads(project.levada("schema").stdout)))
    assert {"each", "retry_on", "prompt"} <= keys
    about = pages("docs/workflow.md", "docs/inputs.md", "docs/commands.md", "docs/people.md")
    assert keys.difference(*map(code_words, about)) == set()


def test_every_link_leads_somewhere():
    broken = []
    for page in ALL:
        for link in page.relative_links():
            file, _, anchor = link.partition("#")
            target = (page.path.parent / file).resolve() if file else page.path
            if not target.exists() or (anchor and anchor not in Page(target).anchors()):
                broken.append(f"{page}: {link}")
    assert broken == []


def test_the_readme_lists_every_page():
    [readme] = pages("README.md")
    listed = {link.partition("#")[0] for link in readme.relative_links()}
    assert [page for page in REFERENCE if page.name not in listed] == []
