"""What the public API looks like from outside."""

import ast
import inspect
import subprocess
import sys

from foresight import api
from foresight.algorithms.registry import ALGORITHMS
from tests.runs import ROOT


def test_the_api_imports_and_plays_without_torch():
    program = "import sys; from foresight.api import *; play('IPD', 'scripted'); print('torch' in sys.modules)"
    assert subprocess.check_output([sys.executable, "-c", program], cwd=ROOT, text=True) == "False\n"


def test_a_library_that_a_call_imports_does_not_keep_its_seed():
    program = """
import sys
from foresight.runtime.library_call import library_call
assert "numpy" not in sys.modules
with library_call():
    import numpy
    numpy.random.seed(0)
assert numpy.random.rand() != numpy.random.RandomState(0).rand()
"""
    subprocess.run([sys.executable, "-c", program], cwd=ROOT, check=True)


def public_docstrings():
    for name in api.__all__:
        thing = getattr(api, name)
        if not (inspect.isclass(thing) or inspect.isfunction(thing)) or not thing.__module__.startswith("foresight"):
            continue
        yield name, thing.__doc__
        ours = [kind for kind in getattr(thing, "__mro__", ()) if kind.__module__.startswith("foresight")]
        for member in {member for kind in ours for member in vars(kind) if not member.startswith("_")}:
            found = getattr(thing, member, None)
            if inspect.isroutine(found) or isinstance(found, property):
                owner = next(kind for kind in reversed(ours) if member in vars(kind))
                yield f"{owner.__name__}.{member}", inspect.getdoc(found)  # an override inherits its description


def test_every_public_name_has_a_docstring():
    described = list(public_docstrings())
    assert {"Experiment.train", "Game.resolve", "Sample.next_turn", "play"} <= dict(described).keys()
    assert sorted({name for name, text in described if not text}) == []


def compared_strings(source):
    for node in ast.walk(ast.parse(source)):
        is_test = isinstance(node, ast.Call) and getattr(node.func, "attr", "") in ("startswith", "endswith")
        if is_test or isinstance(node, ast.Compare | ast.MatchValue):
            yield from (inner.value for inner in ast.walk(node) if isinstance(inner, ast.Constant))


def test_no_algorithm_is_chosen_by_its_name_outside_the_registry():
    assert {"ppo", "fopo"} <= set(compared_strings("x == 'ppo' or x in ('fopo',)"))
    files = set((ROOT / "foresight").rglob("*.py")) - {ROOT / "foresight/algorithms/registry.py"}
    assert [(path, s) for path in files for s in compared_strings(path.read_text()) if s in ALGORITHMS] == []
