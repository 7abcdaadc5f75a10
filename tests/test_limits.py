"""Input past a limit of docs/limits.md is refused by name, in bounded time and memory."""

import json
import struct
import sys
import zipfile

import pytest

MIB = 1 << 20
STEP = "steps: {s: {run: 'true'}}\n"


def refused(project, *args, code=2, mebibytes=256):
    """Runs under caps on memory and processor time, which other load does not affect."""
    caps = ["prlimit", f"--data={mebibytes * MIB}", "--cpu=20"]
    return project.run("-j", 1, *args, code=code, wrapper=caps)


def reading(source):
    return f"inputs: {{xs: {source}}}\nsteps: {{s: {{each: {{x: xs}}, run: 'true'}}}}"


def aliases(levels, width):
    lines = (f"x-{n}: &a{n} [{f'*a{n - 1},' * width}]\n" for n in range(1, levels))
    return "x-0: &a0 x\n" + "".join(lines)


YAML = {
    "size": ("#" * (4 * MIB + 1), "limit of 4 MiB"),
    "block nesting": ("- " * 100_000, "limit of 64"),
    "flow nesting": ("[" * 100 + "]" * 100, "limit of 64"),
    "endless flow nesting": ("[" * 1_000_000, "limit"),
    "nesting by aliases": (aliases(100, 1), "limit of 64"),
    "aliases": (aliases(12, 10), "1000000 values"),
    "aliases of long text": (f"x-a: &a {'x' * MIB}\nx-b: [{'*a,' * 1000}]", "1000000 values"),
}


@pytest.mark.parametrize("case", YAML)
@pytest.mark.parametrize("file", ["levada.yaml", "params.yaml"])
def test_yaml(project, file, case):
    text, message = YAML[case]
    project.files({"levada.yaml": STEP, "params.yaml": "{}", file: text.encode()})
    refused(project, "--params", "params.yaml").says(message)


def when(condition):
    return f"steps: {{s: {{run: 'true', when: '{condition}'}}}}"


WORKFLOWS = {
    "name": (f"steps: {{{'s' * 101}: {{run: x}}}}", "100 characters"),
    "condition length": (when("1 + " * 5000 + "1 > 0"), "16384 bytes"),
    "condition nesting": (when("(" * 5000 + "true" + ")" * 5000), "32"),
    "condition prefixes": (when("not " * 4000 + "true"), "32"),
    "value as key": (reading(f"{{values: [{'k' * 1025}]}}"), "1024 bytes"),
    "pattern length": (reading("a" + "*b" * 2048), "4096 bytes"),
    "pattern combinations": (reading(f"'{'{a,b}' * 40}'"), "1024"),
    "steps": ("steps:\n" + "".join(f" s{n}: {{run: x}}\n" for n in range(10_001)), "10000 steps"),
    "params times steps": (
        f"params: {{p: {'x' * 32_000}}}\nsteps:\n"
        + "".join(f" s{n}: {{run: x}}\n" for n in range(5000)),
        "4000000 values",
    ),
}


@pytest.mark.parametrize("case", WORKFLOWS)
def test_workflow(project, case):
    text, message = WORKFLOWS[case]
    project.workflow(text)
    refused(project).says(message)


@pytest.mark.parametrize(
    ("width", "depth", "padding", "message"),
    [(1, 9, 0, "limit of 8"), (30, 7, 0, "10000 steps"), (30, 2, 5, "4000000 values")],
    ids=["depth", "steps", "values"],
)
def test_inner_workflows(project, width, depth, padding, message):
    for level in range(depth):
        calls = "".join(f" s{n}: {{workflow: {level + 1}.yaml}}\n" for n in range(width))
        project.write(f"{level}.yaml", f"steps:\n{calls}")
    project.write(f"{depth}.yaml", aliases(padding, 10) + STEP)
    refused(project, "0.yaml").says(message)


def test_a_pattern_that_invites_backtracking_ends(project):
    project.write("a" * 200)
    project.workflow(reading("'" + "a*" * 40 + "b'"))
    refused(project).says("optional")


def test_a_pattern_whose_repeated_captures_invite_backtracking_ends(project):
    project.write("a" * 200)
    captures = "".join(f"{{c{n}}}" for n in range(10))
    project.workflow(reading(f"'{captures}{captures}b*'"))
    refused(project).says("limit of 100000")


SHEETS = {
    "row": ("s.csv", lambda: "id\n" + "x" * (16 * MIB + 1), "16 MiB"),
    "open quote": ("s.csv", lambda: 'id\n"' + ("x" * 1023 + "\n") * 17_000, "16 MiB"),
    "columns": ("s.csv", lambda: "id" + ",x" * 16_384, "16384 columns"),
    "header": ("s.csv", lambda: "a,b\n" * 200 + "id,n\n1,2\n", "no column `id`"),
    "key": ("s.csv", lambda: "id\n" + "k" * 1025, "1024 bytes"),
    "JSON row": ("s.jsonl", lambda: '{"id": "' + "x" * 16 * MIB + '"}', "16 MiB"),
    "JSON nesting": ("s.jsonl", lambda: '{"id": ' + "[" * MIB + "]" * MIB + "}", "limit"),
}


@pytest.mark.parametrize("case", SHEETS)
def test_sheet(project, case):
    name, text, message = SHEETS[case]
    project.write(name, text().encode())
    project.workflow(reading(f"{{rows: {name}, key: id}}"))
    refused(project).says(name, message)


def test_the_last_place_for_a_header(project):
    project.write("s.csv", "a,b\n" * 199 + "id,n\n1,2\n")
    project.workflow(reading("{rows: s.csv, key: id}"))
    assert project.run().executed == {"s": 1}


def test_line(project):
    with project.write("long.txt").open("wb") as file:
        file.truncate(4096 * MIB)
    project.workflow(reading("{lines: long.txt}"))
    refused(project, mebibytes=768).says("line 1", "256 MiB")


def write_workbook(project, rows, strings=(b"<sst/>",)):
    kinds = "http://schemas.openxmlformats.org/officeDocument/2006/relationships"
    link = '<Relationships><Relationship Id="r" Type="{}/{}" Target="{}"/></Relationships>'
    parts = {
        "_rels/.rels": link.format(kinds, "officeDocument", "xl/workbook.xml"),
        "xl/_rels/workbook.xml.rels": link.format(kinds, "worksheet", "worksheets/s.xml"),
        "xl/workbook.xml": '<workbook><sheets><sheet name="s" r:id="r"/></sheets></workbook>',
        "xl/worksheets/s.xml": f"<worksheet><sheetData>{rows}</sheetData></worksheet>",
    }
    project.workflow(reading("{rows: s.xlsx}"))
    path = project.root / "s.xlsx"
    with zipfile.ZipFile(path, "w", zipfile.ZIP_DEFLATED, compresslevel=1) as archive:
        for name, xml in parts.items():
            archive.writestr(name, xml)
        with archive.open("xl/sharedStrings.xml", "w") as part:
            part.writelines(strings)
    return path


@pytest.mark.parametrize("stated_size", ["true", "false"])
def test_zip_bomb(project, stated_size):
    path = write_workbook(project, "", [b"<sst><si><t>", *[b"x" * MIB] * 257, b"</t></si></sst>"])
    if stated_size == "false":
        data = bytearray(path.read_bytes())
        struct.pack_into("<I", data, data.rindex(b"PK\x01\x02") + 24, 100)
        path.write_bytes(data)
    refused(project).says("s.xlsx", "256 MiB" if stated_size == "true" else "workbook")


def test_a_false_count_of_shared_strings_reserves_no_memory(project):
    write_workbook(project, "", [b'<sst count="4000000000" uniqueCount="4000000000"></sst>'])
    refused(project).says("s.xlsx")


def test_cells(project):
    rows = (f'<row r="{n}"><c r="XFD{n}"><v>1</v></c></row>' for n in range(1, 10_000))
    write_workbook(project, "".join(rows))
    refused(project).says("5000000 cells")


def test_variable(project):
    project.workflow(f"params: {{p: {'x' * 128 * 1024}}}\nsteps: {{s: {{run: 'echo $p'}}}}")
    refused(project, code=1).says("128 KiB")


def test_meta_file(project):
    project.workflow("steps: {s: {run: truncate --size 4G .meta.json}}")
    refused(project, code=1).says(".meta.json", "1 MiB")


def test_key_from_a_step(project):
    project.write("f.py", "import levada\ndef f():\n    yield levada.emit('x', key='k' * 1025)\n")
    project.workflow("steps: {s: {python: 'f.py:f'}}")
    refused(project, code=1).says("1024 bytes")


def test_a_command_of_many_lines_takes_little_memory(project):
    project.workflow("steps:\n s:\n  run: |\n" + "   no_such_program\n" * 50_000)
    refused(project, code=1).says("too long")


FILTER = """
    #!<python>
    import json, struct

    requests, replies = open(3, "rb"), open(4, "wb", buffering=0)

    def frame(head, table=b""):
        return b"LVDA" + struct.pack("<3I", len(head), len(table), 0) + head + table

    while header := requests.read(16):
        head, _, _ = map(requests.read, struct.unpack("<3I", header[4:]))
        op = json.loads(head)["op"]
        if op == "<at>":
            replies.write(<reply>)
        elif op == "describe":
            replies.write(frame(b'{"op": "description", "version": 1, "steps": [{"call": {}}]}'))
"""
RESULTS = """frame(b'{"op": "results", "calls": %d, "last": true}' % """
REPLIES = {
    "size": ("b'LVDA' + b'\\xff' * 12", "64 MiB"),
    "text": ("b'usage: filter FILE'", "usag"),
    "nesting": ("""frame(b'{"a":' + b'[' * 1_000_000)""", "limit"),
    "calls": (RESULTS + "2**62)", "filter"),
    "outputs": (RESULTS + "1, struct.pack('<2Q', 1, 2**62))", "filter"),
    "output size": (RESULTS + "1, struct.pack('<3Q', 1, 1, 2**62))", "filter"),
}


@pytest.mark.parametrize("case", REPLIES)
@pytest.mark.parametrize("at", ["describe", "call"])
def test_frame(project, at, case):
    reply, message = REPLIES[case]
    project.write("filter", FILTER, executable=True, python=sys.executable, at=at, reply=reply)
    project.workflow("steps: {s: {filter: ./filter}}")
    refused(project, code=2 if at == "describe" else 1).says(message)


def test_any_filter_keeps_the_digits_of_a_long_integer_in_meta(project):
    meta = {"a": -(2**63) - 1, "b": 2**64 - 1, "c": [10**400, f'\\"{10**30}', 1.5e300]}
    head = {"op": "results", "calls": 1, "last": True, "others": [[0, {"meta": meta}]]}
    reply = f"frame({json.dumps(head).encode()!r}, struct.pack('<3Q', 1, 1, 0))"
    project.write("filter", FILTER, executable=True, python=sys.executable, at="call", reply=reply)
    project.workflow("steps: {s: {filter: ./filter}}")
    project.run()
    [document] = project.levada("ls", "s", "--json").json
    meta["a"], meta["c"][0] = str(meta["a"]), str(meta["c"][0])
    assert document["meta"] == meta
