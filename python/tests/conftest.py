import textwrap

import pytest

from levada._describe import describe


@pytest.fixture
def described(tmp_path):
    """Writes a project and describes `filters.py:f` in it, without importing anything."""

    def run(code, *, name="f", inputs=("x",), collections=(), params=(), **modules):
        for module, text in {"filters": code, **modules}.items():
            path = tmp_path / f"{module}.py"
            path.parent.mkdir(exist_ok=True)
            path.write_text(textwrap.dedent(text))
        offered = [
            {"name": given, "collection": given in collections, "shared": False} for given in inputs
        ]
        entry = {"file": "filters.py", "name": name, "params": dict.fromkeys(params)}
        step = {"inputs": offered, "params": params, "python": entry}
        python = {"folder": str(tmp_path), "roots": [str(tmp_path)], "may_import": False}
        return describe({"python": python, "steps": [step]})["steps"][0]

    return run
