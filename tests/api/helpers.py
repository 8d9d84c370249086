"""What the tests of the public API share."""

import json

from tests.runs import _QUICK, ROOT, as_flags

EXAMPLES = ROOT / "examples"
# With legal replies only, even an untrained model plays whole games, and its turns have advantages.
SETTINGS = _QUICK | {"chat.legal_only": "true", "online.validate_every": 0, "eval.partner": "scripted"}


def flags_for(out):
    return ["--preset=smoke", f"--out={out}", *as_flags(SETTINGS)]


def manifest(folder):
    return json.loads((folder / "manifest.json").read_text())


def edit(path, old, new):
    assert old in path.read_text()
    path.write_text(path.read_text().replace(old, new))


def steady(metrics):
    return [step | {"tokens_per_second": 0} for step in metrics]


def notebook(cells, **variables):
    """Runs code as a notebook does, in a `__main__` of which no file holds the text, and returns its variables."""
    variables["__name__"] = "__main__"
    exec(compile(cells, "<cell>", "exec"), variables)
    return variables
