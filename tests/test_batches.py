"""Whatever batch a call falls into, its document and what the next function sees are the same."""

import json

import pytest

#: The first batches of a step are too small to be handed over as pickles.
CALLS = 900

VALUES = """
import collections, enum, math, random, struct

class Colour(enum.IntEnum):
    RED = 1

def number(rng):
    bits = struct.unpack("d", rng.randbytes(8))[0]
    return rng.choice([
        bits if math.isfinite(bits) else -0.0,
        2.0 ** rng.randint(-1074, 1023),
        rng.choice([1, -7, rng.random()]) * 10.0 ** rng.randint(-8, 24),
        rng.choice([1, -1]) * (rng.getrandbits(rng.choice([7, 16, 32, 64, 70, 3000]))),
        rng.choice([1, -1]) * 2 ** rng.randint(0, 130) - rng.randint(0, 1),
    ])

def text(rng):
    odd = rng.choice(["", "", chr(rng.randrange(200)), "\\u2028", "\\U0001f600"])
    return "a" * rng.choice([0, 3, 300]) + odd

def value(rng, depth, is_plain):
    if depth == 0 or rng.random() < 0.4:
        return rng.choice([number(rng), number(rng), text(rng), None, True, False])
    parts = [value(rng, depth - 1, is_plain) for _ in range(rng.randrange(6))]
    parts += parts[:1]
    keys = [text(rng) + str(at) for at in range(len(parts))]
    odd = [] if is_plain else [tuple(parts), dict(zip([number(rng), None, True], parts))]
    return rng.choice([parts, dict(zip(keys, parts)), *odd])

def make(n: int):
    rng = random.Random(n)
    made = {"n": n, "value": value(rng, 3, is_plain=<plain>)}
    if n % 100 == 0:
        made["long"] = [list(range(2001)), {str(at): at for at in range(1001)}]
    if not <plain> and n % 200 == 199:
        made["rare"] = rng.choice([Colour.RED, collections.OrderedDict(a=1), "b" * 70_000])
    return made

def mark(value):
    # Would show in the other place, if two parts were one object.
    for part in value.values() if isinstance(value, dict) else value:
        if isinstance(part, (dict, list)):
            mark(part)
    if isinstance(value, list):
        value.append("seen")
    return value

def as_value(x: dict): return ascii(mark(x))
def with_key(x: dict, key): return ascii(mark(x))
def as_bytes(x: bytes): return x
"""


@pytest.mark.parametrize(
    ("reader", "plain"),
    [("as_value", True), ("as_value", False), ("with_key", True), ("as_bytes", True)],
)
def test_documents_and_values_are_those_of_standard_json(project, reader, plain):
    code = {}
    exec(project.write("f.py", VALUES, plain=plain).read_text(), code)
    project.write("n.txt", "".join(f"{n}\n" for n in range(CALLS)))
    project.workflow(
        """
        inputs: {numbers: {lines: n.txt}}
        steps:
          make: {each: {n: numbers}, python: "f.py:make"}
          read: {each: {x: make}, python: "f.py:<reader>", ext: .txt}
        outputs: {made: make, read: read}
        """,
        reader=reader,
    )
    project.run("-j1")
    made, read = project.results("made"), project.results("read")
    for n in range(CALLS):
        text = json.dumps(code["make"](n), ensure_ascii=False, separators=(",", ":"))
        assert made[f"{n + 1}.json"] == text
        seen = text if reader == "as_bytes" else code["as_value"](json.loads(text))
        assert read[f"{n + 1}.txt"] == seen


def test_what_json_cannot_hold_fails_its_own_call(project):
    project.write(
        "f.py",
        """
        import levada
        loop = []
        loop.append(loop)
        BAD = [float("nan"), b"x", {(1,): 2}, "\\ud800", 10**5000, {1}, loop]
        def f(n: int):
            if n == 30:
                return levada.emit(b"\\x80\\x03N.", ext=".json")
            return [BAD[n - 40] if 40 <= n < 47 else n]
        """,
    )
    project.write("n.txt", "".join(f"{n}\n" for n in range(1, 101)))
    project.workflow("""
        inputs: {numbers: {lines: n.txt}}
        steps: {do: {each: {n: numbers}, python: "f.py:f", allow_failures: 7}}
        outputs: {o: do}
    """)
    outcome = project.run("-j1")
    assert outcome.says("JSON has no NaN", "a bytes cannot be", "not tuple", "surrogates")
    made = {path.stem: path.read_bytes() for path in (project.root / "results/o").iterdir()}
    expected = {str(n): b"[%d]" % n for n in range(1, 101) if not 40 <= n < 47}
    assert made == {**expected, "30": b"\x80\x03N."}


SHARING = """
TEXT = "the same object " * 3
shared, inner, last = {}, [], {}

def fresh(n: int): return {"n": n, "text": TEXT}
def refills(n: int):
    shared.update(n=n, text=TEXT)
    return shared
def spoils_the_last(n: int):
    global last
    last["n"] = "spoilt"
    last = {"n": n, "text": TEXT}
    return last
def shares_a_part(n: int):
    inner[:] = [n]
    return {"n": inner, "text": TEXT}
def skips_some(n: int):
    return None if n % 50 == 0 else {"n": n, "text": TEXT}

def change(x: dict):
    x["seen"] = x.get("seen", 0) + 1
    return x
def change_with_key(x: dict, key): return change(x)
def show(x: dict): return {**x, "text": x["text"] is TEXT}
"""


@pytest.mark.parametrize("changer", ["change", "change_with_key"])
@pytest.mark.parametrize(
    "maker", ["fresh", "refills", "spoils_the_last", "shares_a_part", "skips_some"]
)
def test_a_value_that_is_handed_on_is_as_good_as_a_copy(project, maker, changer):
    project.write("f.py", SHARING)
    project.write("n.txt", "".join(f"{n}\n" for n in range(1, CALLS + 1)))
    project.workflow(
        """
        inputs: {numbers: {lines: n.txt}}
        steps:
          make: {each: {n: numbers}, python: "f.py:<maker>"}
          aside: {each: {x: make}, python: "f.py:<changer>"}
          change: {each: {x: make}, python: "f.py:<changer>"}
          show: {each: {x: change}, python: "f.py:show"}
        outputs: {aside: aside, show: show}
        """,
        maker=maker,
        changer=changer,
    )
    project.run("-j1")
    numbers = [n for n in range(1, CALLS + 1) if maker != "skips_some" or n % 50]
    expected = {f"{n}.json": ([n] if maker == "shares_a_part" else n, 1) for n in numbers}
    for output in ("aside", "show"):
        made = {name: json.loads(text) for name, text in project.results(output).items()}
        assert {name: (it["n"], it["seen"]) for name, it in made.items()} == expected
    # Only a value that was never copied still has the module's own text.
    assert any(it["text"] for it in made.values()) == (maker in ("fresh", "skips_some"))
