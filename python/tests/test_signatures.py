"""What a step takes, read from its text."""

import pytest

PRELUDE = """
import typing as t, numpy as np, levada
from pathlib import Path as P
from collections.abc import Iterable, Iterator, Sequence
from shapes import Mask
Record = dict[str, t.Any]
Loop = Loop
class Document: pass
if t.TYPE_CHECKING:
    from numpy.typing import NDArray
    Pixels = NDArray[np.uint8]
"""
SHAPES = "import numpy\nMask = numpy.ndarray"


def argument(described, annotation, **options):
    step = described(f"{PRELUDE}def f(x: {annotation}): pass", shapes=SHAPES, **options)
    return step["python"]["parts"]["call"][0]


@pytest.mark.parametrize(
    ("annotation", "form"),
    [
        ("bytes", "bytes"),
        ("memoryview", "memoryview"),
        ("list[int]", "json"),
        ("Record", "json"),
        ("t.Optional[int]", "int"),
        ("'None | float'", "float"),
        ("t.Union[P, None]", "path"),
        ("t.Annotated[bool, 'note']", "bool"),
        ("np.ndarray", "array"),
        ("'Pixels'", "array"),
        ("Mask", "array"),
        ("levada.Document", "document"),
        ("Document", "auto"),
        ("int | str", "auto"),
        ("t.Any", "auto"),
        ("Loop", "auto"),
        ("'not python'", "auto"),
    ],
)
def test_form_of_a_document(described, annotation, form):
    assert argument(described, annotation)["form"] == form


@pytest.mark.parametrize(
    ("annotation", "form", "shape"),
    [
        ("Iterable[int]", "int", "lazy"),
        ("Sequence['Pixels']", "array", "lazy"),
        ("Iterator[Record]", "json", "iterator"),
        ("t.Optional[t.List[P]]", "path", "list"),
        ("tuple[str, ...]", "str", "tuple"),
        ("dict[str, bytes]", "bytes", "dict"),
        ("list", "auto", "list"),
        ("t.Any", "auto", "lazy"),
    ],
)
def test_form_of_a_collection(described, annotation, form, shape):
    found = argument(described, annotation, collections=["x"])
    assert (found["form"], found["shape"]) == (form, shape)


def test_only_what_is_taken_is_needed(described):
    needs = described("def f(x, b, other=1): pass", inputs=["x", "y"], params=["a", "b"])["call"]
    assert [given["name"] for given in needs["inputs"]] == ["x"]
    assert (needs["params"], needs["key"], needs["meta"]) == (["b"], False, False)
    assert not needs["inputs"][0]["key"]


@pytest.mark.parametrize(
    ("code", "message"),
    [
        ("\n\ndef f(x, treshold): pass", "filters.py:3: the argument `treshold` of `f`"),
        ("def f(x, treshold): pass", "did you mean `threshold`?"),
        ("def f(other): pass", "did you mean `x`?"),
        ("def f(x, zzz): pass", "it could take `key`, `meta`, `threshold`"),
        ("def f(a=1, x=2, /): pass", "positional-only"),
        ("def ff(x): pass", "no function or class `f`; did you mean `ff`?"),
        ("def f(x):\n  return (", "filters.py:2:"),
        ("def f(x): pass\nreturn", "filters.py:2: 'return' outside function"),
        ("async def f(x): pass", "is async"),
        ("def f(x: int): pass", "`x` is a collection"),
        ("class f:\n def __init__(s, x): pass\n def __call__(s): pass", "only `__call__`"),
    ],
)
def test_mistakes(described, code, message):
    assert message in described(code, params=["threshold"], collections=["x"])["error"]


def test_a_mistake_in_an_imported_module_names_that_file(described):
    assert described("import a\ndef f(x): pass", a="def (")["error"].startswith("a.py:1:")
