"""Which edits make a step run again. In each project, `EDIT` is 1 and then 2."""

import pytest

HELPER = "def used(): return 0\ndef unused(): return EDIT"
USED = "def used(): return EDIT"

COUNTS = {
    "its own body": ["def f(x): return EDIT"],
    "a default": ["N = EDIT\ndef f(x, n=N): return n"],
    "a callee's callee": ["def h(): return EDIT\ndef g(): return h()\ndef f(x): return g()"],
    "a constant": ["A = EDIT\nB = A + 1\ndef f(x): return B"],
    "a decorator": ["def d(g): return EDIT\n@d\ndef f(x): pass"],
    "a base class": ["class A: n = EDIT\nclass B(A): pass\ndef f(x): return B.n"],
    "an effect": ["import random\nrandom.seed(EDIT)\ndef f(x): pass"],
    "an effect that is assigned": ["import random\n_ = random.seed(EDIT)\ndef f(x): pass"],
    "a later change": ["T = {}\nT['a'] = EDIT\ndef f(x): return T"],
    "a conditional binding": ["try: N = EDIT\nexcept OSError: N = 0\ndef f(x): return N"],
    "a registered function": [
        "T = []\ndef add(g): T.append(g)\n@add\ndef g(): return EDIT\ndef f(x): return T[0]()"
    ],
    "a global set at import": [
        "def setup():\n global N\n N = EDIT\ndone = setup()\ndef g(): return done\n"
        "def f(x): return N"
    ],
    "a subclass that is looked up": [
        "class A: pass\nclass B(A): n = EDIT\ndef f(x): return A.__subclasses__()"
    ],
    "a global beside a comprehension": ["n = EDIT\ndef f(x): return [n for n in x] + [n]"],
    "a global that is assigned too": ["n = EDIT\ndef f(x):\n global n\n n = n + 1"],
    "globals()": ["def g(): return EDIT\ndef f(x): return globals()[x]()"],
    "eval": ["def g(): return EDIT\ndef f(x): return eval(x)"],
    "sys.modules": ["import sys, a\ndef f(x): return sys.modules[x]", {"a": HELPER}],
    "an attribute of a module": ["import a\ndef f(x): return a.used()", {"a": USED}],
    "an imported name": ["from a import used as u\ndef f(x): return u()", {"a": USED}],
    "a local import": ["def f(x):\n from a import used\n return used()", {"a": USED}],
    "a star import": ["from a import *\ndef f(x): return used()", {"a": USED}],
    "a module as a value": ["import a\ndef f(x): return getattr(a, x)", {"a": HELPER}],
    "an imported module's effect": ["from a import g\ndef f(x): pass", {"a": "g = 0\nprint(EDIT)"}],
    "a package's export": [
        "import p\ndef f(x): return p.used()",
        {"p/__init__": "from .a import used", "p/a": USED},
    ],
    "a submodule": [
        "import p.a\ndef f(x): return p.a.used()",
        {"p/__init__": "from . import a", "p/a": USED},
    ],
    "a namespace package": ["from p import a\ndef f(x): return a.used()", {"p/a": USED}],
    "a circular import": [
        "import a\nN = EDIT\ndef f(x): return a.g()",
        {"a": "import filters\ndef g(): return filters.N"},
    ],
}

DOES_NOT_COUNT = {
    "a comment": ["def f(x): pass  # EDIT"],
    "the module's docstring": ["'EDIT'\ndef f(x): pass"],
    "another function": ["def g(): return EDIT\ndef f(x): pass"],
    "a caller": ["def f(x): pass\ndef g(): return f(EDIT)"],
    "a function with an argument's name": ["def x(): return EDIT\ndef f(x): return x"],
    "a function with a local's name": ["def n(): return EDIT\ndef f(x):\n n = 1\n return n"],
    "another's table": ["T = list(range(EDIT))\ndef g(): return T\ndef f(x): pass"],
    "another's cached function": [
        "import functools\n@functools.cache\ndef g(): return EDIT\ndef f(x): return functools"
    ],
    "a sibling class": [
        "class A: pass\nclass B(A): n = EDIT\nclass C(A): pass\ndef f(x): return C"
    ],
    "the main block": ["def f(x): pass\nif __name__ == '__main__': print(EDIT)"],
    "a module's other function": ["import a\ndef f(x): return a.used()", {"a": HELPER}],
    "another imported name": ["from a import used, unused\ndef f(x): return used()", {"a": HELPER}],
    "a submodule's other function": [
        "from p import a\ndef f(x): return a.used()",
        {"p/__init__": "from . import a", "p/a": HELPER},
    ],
}


@pytest.mark.parametrize("case", [*COUNTS, *DOES_NOT_COUNT])
def test_edit(described, case):
    code, *modules = {**COUNTS, **DOES_NOT_COUNT}[case]

    def reached(edit):
        others = {
            name: text.replace("EDIT", edit) for each in modules for name, text in each.items()
        }
        return described(code.replace("EDIT", edit), **others)["python"]["code"]

    assert (reached("1") != reached("2")) == (case in COUNTS)


def test_only_reached_packages_count(described):
    code = "import json, pytest, absent\ndef f(x): return json, pytest\ndef g(x): return absent"
    found = described(code)["python"]
    assert found["packages"]["pytest"] == f"pytest-{pytest.__version__}"
    assert "pluggy" in found["packages"] and "absent" not in found["packages"]
    assert not found["open_ended"]
    assert described(code, name="g")["python"]["open_ended"]


def test_a_module_is_traced_to_a_distribution_of_another_name(described):
    found = described("import _pytest\ndef f(x): return _pytest")["python"]
    assert found["packages"]["_pytest"] == f"pytest-{pytest.__version__}"
