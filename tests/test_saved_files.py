"""Workflows, params and sheets as people, Windows and spreadsheets save them."""

import datetime
import io
import json

import openpyxl
import pytest

SAVED = {
    "plain": str.encode,
    "crlf": lambda text: text.replace("\n", "\r\n").encode(),
    "cr": lambda text: text.replace("\n", "\r").encode(),
    "mark": lambda text: text.encode("utf-8-sig"),
    "utf-16": lambda text: text.encode("utf-16"),
    "no last newline": lambda text: text.rstrip("\n").encode(),
}
ECHO = 'steps:\n  s:\n    run: |\n      printf %s "$p"\n'
NUMBERS = ["1.10", "007", "1_000", "0x1F", "1e5", "1234e56", "1e-999", ".inf", ".nan", "+1", ".5"]
NUMBERS += ["9" * 30, "9007199254740993", "0.12345678901234567890123"]


def given(project, *args):
    project.run(*args)
    return project.cat("s")


@pytest.mark.parametrize("saved", SAVED)
def test_workflow_and_params_files(project, saved):
    project.write("levada.yaml", SAVED[saved]("params:\n  p: größe\n" + ECHO))
    project.write("p.yaml", SAVED[saved]("---\n# note\np: maß\n"))
    project.write("p.json", SAVED[saved]('{\n\t"p":"a\\/b"\n}\n'))
    assert given(project) == "größe"
    assert given(project, "--params", "p.yaml") == "maß"
    assert given(project, "--params", "p.json") == "a/b"


def test_json_escapes(project):
    text = 'é 😀 \\ud83d\\ude00 "\\😀'
    project.workflow("params: {p: a}\n" + ECHO)
    project.write("p.json", json.dumps({"p": text}))
    assert given(project, "--params", "p.json") == text


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("", "is empty"),
        ("p:\n", "keep its default"),
        ("p:\u00a0b\nq: 1\n", "no-break space"),
        ("```yaml\np: b\n```\n", "remove the ```"),
    ],
)
def test_unusable_params_files(project, text, message):
    project.workflow("params: {p: a}\n" + ECHO)
    project.write("p.yaml", text)
    project.run("--params", "p.yaml", code=2).says(message)


def test_commands_get_numbers_as_written(project):
    names = [f"p{n}" for n in range(len(NUMBERS))]
    step = f"steps: {{s: {{run: echo ${' $'.join(names)}}}}}"
    written = "".join(f"  {name}: {text}\n" for name, text in zip(names, NUMBERS, strict=True))
    project.workflow(f"params:\n{written}{step}")
    assert given(project).split() == NUMBERS

    project.workflow(f"params: {{{', '.join(names)}}}\n{step}")
    project.write("p.yaml", written)
    assert given(project, "--params", "p.yaml").split() == NUMBERS
    options = [f"-p{name}={text}" for name, text in zip(names, NUMBERS, strict=True)]
    assert given(project, *options).split() == NUMBERS


def test_values_keep_their_spelling_or_their_number(project):
    inputs = f"inputs: {{vs: {{values: [{', '.join(NUMBERS)}]}}}}\n"
    project.workflow(inputs + "steps: {s: {each: {v: vs}, run: echo $key $v}}")
    found = dict(line.split() for line in given(project).splitlines())
    assert found == {**{text: text for text in NUMBERS}, "+1": "1", ".5": "0.5"}


def test_a_new_spelling_is_a_change(project):
    project.workflow("params: {p: 1.1}\n" + ECHO + "    when: params.p == 1.1\n")
    assert [given(project), given(project, "-p", "p=1.10")] == ["1.1", "1.10"]


@pytest.mark.parametrize(
    ("default", "text", "received"),
    [("1", "007", "007"), ("1", "12.0", "12"), ("[1]", "3.9,3.10", "[3.9,3.10]")],
)
def test_typed_params(project, default, text, received):
    project.workflow(f"params: {{p: {default}}}\n" + ECHO)
    assert given(project, "-p", f"p={text}") == received


@pytest.mark.parametrize(
    ("default", "text", "fix"),
    [
        ("2", "0.5", "`2.0`"),
        ("2", "1e5", "write `100000`"),
        ("2", "9" * 30, "64 bits"),
        ("2", "1_000", "plain decimal"),
        ("0.5", "1e-999", "64 bits"),
        ("0.5", ".nan", "takes a number"),
    ],
)
def test_params_that_do_not_fit(project, default, text, fix):
    project.workflow(f"params: {{p: {default}}}\n" + ECHO)
    project.run("-p", f"p={text}", code=2).says(fix)


ROWS = [
    {"id": "007", "dose": 0.5, "day": "2024-01-02", "note": "größe, two"},
    {"id": "1.10", "dose": None, "day": "2024-03-14", "note": "no"},
]
CSV = 'id,dose,day,note\n007,0.5,2024-01-02,"größe, two"\n1.10,,2024-03-14,no\n'
TSV = "id\tdose\tday\tnote\n007\t0.5\t2024-01-02\tgröße, two\n1.10\t\t2024-03-14\tno\n"
JSONL = "".join(json.dumps(row) + "\n" for row in ROWS)


def workbook():
    book, file = openpyxl.Workbook(), io.BytesIO()
    book.active.append(["Samples of March"])
    book.active.append([" ID ", "Dose", "Day", "Note"])
    for row in ROWS:
        book.active.append([*{**row, "day": datetime.date.fromisoformat(row["day"])}.values()])
    book.create_sheet("Notes", 0).append(["Ask before use"])
    book.save(file)
    return file.getvalue()


SHEETS = {
    **{f"{name}.csv": save(CSV) for name, save in SAVED.items()},
    "utf-16.tsv": SAVED["utf-16"](TSV),
    "mark.jsonl": SAVED["mark"](JSONL),
    "number as key.jsonl": JSONL.replace('"1.10"', "1.10"),
    "semicolons.csv": TSV.replace("\t", ";").replace("0.5", "0,5"),
    "title and blank rows.csv": f"Samples,,,\n,,,\n{CSV},,,\n\n",
    "from R.csv": CSV.replace(",,", ",NA,"),
    "book.xlsx": workbook(),
}


@pytest.mark.parametrize("name", SHEETS)
def test_sheets_as_input_and_as_output(project, name):
    project.write(name, SHEETS[name])
    project.workflow(
        """
        inputs:
          rows: {rows: <sheet>, key: id, types: {dose: float}}
        steps:
          read: {each: {row: rows}, run: cat "$row"}
          made:
            files: [<sheet>]
            run: cp "<sheet>" "copy <sheet>"
            out: {rows: copy <sheet>, key: id, types: {dose: float}}
        """,
        sheet=name,
    )
    project.run()
    for step in ["read", "made"]:
        assert [json.loads(project.cat(step, row["id"])) for row in ROWS] == ROWS


def test_long_identifiers_in_json_lines_keep_their_digits(project):
    project.write("s.jsonl", f'{{"id": {"9" * 30}}}')
    project.workflow(
        "{inputs: {r: {rows: s.jsonl}}, steps: {s: {each: {r: r}, run: echo $meta_id}}}"
    )
    assert given(project) == "9" * 30 + "\n"


@pytest.mark.parametrize(
    ("name", "text", "words"),
    [
        ("s.csv", 'id,dose\na,"1,234"\n', ["line 2", "1,234"]),
        ("s.csv", "id,dose\na,1\nb,2\nTotal,3\n", ["line 4", "totals"]),
        ("s.csv", "id,dose\né,1\n".encode("cp1252"), ["line 2", "UTF-8"]),
        ("s.jsonl", '{"id": "a", "dose": 1, "dose": 2}', ["line 1", "two columns"]),
    ],
)
def test_ambiguous_sheets_are_refused(project, name, text, words):
    project.write(name, text)
    project.workflow(
        "inputs: {r: {rows: <sheet>, key: id, types: {dose: float}}}\n"
        "steps: {s: {each: {r: r}, run: cat $r}}",
        sheet=name,
    )
    project.run(code=2).says(name, *words)
